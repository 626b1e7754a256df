"""Database access for async code: one writer thread with group commit, and two reader threads."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, ParamSpec, TypeVar

from django.db import InterfaceError, OperationalError, connection, transaction

from workspace.runtime.runtime import Component, get_runtime

P = ParamSpec("P")
T = TypeVar("T")
_Write = tuple[Callable[[], Any], Future[Any]]

UNAVAILABLE_ERRORS = (OperationalError, InterfaceError)
# Other processes wait for SQLite's lock while a batch runs.
_MAX_BATCH_SIZE = 100


class DatabaseExecutor(Component):
    """The database threads, and the writes that wait for the next batch."""

    def __init__(self) -> None:
        self.readers = ThreadPoolExecutor(2, "reader")
        self._writer = ThreadPoolExecutor(1, "writer")
        self._pending_writes: list[_Write] = []
        self._pending_lock = threading.Lock()

    def enqueue_write(self, change: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()
        with self._pending_lock:
            self._pending_writes.append((change, future))
            if len(self._pending_writes) == 1:
                self._writer.submit(self._commit_pending_writes)
        return future

    def _commit_pending_writes(self) -> None:
        with self._pending_lock:
            writes, self._pending_writes = self._pending_writes, []
        for start in range(0, len(writes), _MAX_BATCH_SIZE):
            _commit_batch(writes[start : start + _MAX_BATCH_SIZE])


def _get_executor() -> DatabaseExecutor:
    return get_runtime().get_component(DatabaseExecutor)


def run_write(change: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> asyncio.Future[T]:
    """Queue `change`, and return a future for its commit. Writes run in order, awaited or not.

    `change` runs again if another write in its batch raises, so it must be idempotent.
    """
    return asyncio.wrap_future(_get_executor().enqueue_write(partial(change, *args, **kwargs)))


def write_and_wait(change: Callable[[], T]) -> T:
    """Run `change` on the writer thread, or in the current transaction, and return its result.

    Request threads use it because, under load, threads polling for SQLite's lock starve each other.
    """
    if connection.in_atomic_block:
        return change()
    return _get_executor().enqueue_write(change).result()


def _close_connection(initial_connection: object) -> bool:
    """Close this thread's connection. Return True if the server dropped `initial_connection`."""
    # `atomic` replaces a connection on which it cannot roll back.
    was_dropped = initial_connection is not None and (
        connection.connection is not initial_connection or not connection.is_usable()
    )
    connection.close()
    return was_dropped


def _commit_batch(batch: list[_Write]) -> None:
    initial_connection, is_committing = connection.connection, False
    try:
        with transaction.atomic():
            results = [change() for change, _ in batch]
            is_committing = True
    except Exception as error:
        is_unavailable = isinstance(error, UNAVAILABLE_ERRORS)
        # A transaction that failed before its COMMIT has certainly had no effect.
        if is_unavailable and _close_connection(initial_connection) and not is_committing:
            _commit_batch(batch)
            return
        for pending_write in batch:
            if is_unavailable or len(batch) == 1:
                pending_write[1].set_exception(error)
            else:
                _commit_batch([pending_write])
    else:
        for (_, future), result in zip(batch, results, strict=True):
            future.set_result(result)


def run_read(query: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> asyncio.Future[T]:
    def query_with_reconnect() -> T:
        initial_connection = connection.connection
        try:
            return query(*args, **kwargs)
        except UNAVAILABLE_ERRORS:
            if not _close_connection(initial_connection):
                raise
        return query(*args, **kwargs)

    return asyncio.get_running_loop().run_in_executor(_get_executor().readers, query_with_reconnect)
