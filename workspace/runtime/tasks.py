"""Schedules background tasks, whose lifetime is independent of any request or websocket."""

import asyncio
import concurrent.futures
import contextvars
import logging
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from django.db import transaction

from workspace.runtime import db_executor
from workspace.runtime.runtime import get_runtime

T = TypeVar("T")
logger = logging.getLogger(__name__)


def call_soon(callback: Callable[..., object], *arguments: object) -> None:
    """Schedule `callback` on the runtime's event loop. Thread-safe."""
    get_runtime().tasks.get_loop().call_soon_threadsafe(callback, *arguments)


def spawn_task(coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Start a task that outlives the request and is drained at shutdown. Call it on the loop."""
    return get_runtime().tasks.spawn_task(coroutine)


def submit_coroutine(coroutine: Coroutine[Any, Any, T]) -> concurrent.futures.Future[T]:
    """Schedule `coroutine` on the runtime's event loop, and return its future. Thread-safe."""
    loop = get_runtime().tasks.get_loop()
    return contextvars.Context().run(asyncio.run_coroutine_threadsafe, coroutine, loop)


def spawn_on_commit(job: Callable[..., Coroutine[Any, Any, Any]], *arguments: Any) -> None:
    """Start `job` in this process after the current transaction commits. Thread-safe."""
    transaction.on_commit(lambda: call_soon(lambda: spawn_task(job(*arguments))))


async def run_periodically(
    interval_seconds: float, periodic_task: Callable[[], Awaitable[object]]
) -> None:
    """Run `periodic_task` every `interval_seconds`, continuing after any error."""
    while True:
        try:
            await periodic_task()
        except db_executor.UNAVAILABLE_ERRORS:
            pass
        except Exception:
            logger.exception("A periodic task failed")
        await asyncio.sleep(interval_seconds)


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run `coroutine` and return its result. On Ctrl+C, cancel it and wait for its cleanup."""
    finished = threading.Event()

    async def run_and_clean_up() -> T:
        try:
            return await coroutine
        finally:
            if get_runtime().tasks.is_idle:
                await get_runtime().close_connections()
            finished.set()

    future = submit_coroutine(run_and_clean_up())
    try:
        return future.result()
    except KeyboardInterrupt:
        future.cancel()
        with suppress(KeyboardInterrupt):
            finished.wait()
        raise
