"""The event loop for background work, and the tasks that shutdown has to wait for."""

import asyncio
import contextvars
import logging
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")
logger = logging.getLogger(__name__)


class TaskManager:
    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._loop_lock = threading.Lock()
        self._tasks: set[asyncio.Task[Any]] = set()

    @property
    def is_idle(self) -> bool:
        return not self._tasks

    def set_loop(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop

    def get_loop(self) -> asyncio.AbstractEventLoop:
        """Return the loop from `set_loop`, or else start one in a daemon thread."""
        with self._loop_lock:
            if self._loop is None or self._loop.is_closed():
                # Not uvloop: in a daemon thread, its callbacks crash an exiting interpreter.
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._loop.run_forever, name="jobs", daemon=True).start()
            return self._loop

    def spawn_task(self, coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        # Use an empty context: a request's context has an executor that ends with the request.
        task = asyncio.get_running_loop().create_task(coroutine, context=contextvars.Context())
        self._tasks.add(task)
        task.add_done_callback(self._remove_task)
        return task

    def _remove_task(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            logger.error("A background job failed", exc_info=error)

    async def wait_for_all(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def cancel_all(self) -> None:
        for task in self._tasks:
            task.cancel()
        await self.wait_for_all()
