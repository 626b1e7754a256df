"""Erases deleted text from SQLite's files: the search index, unused page space and the WAL.

`PRAGMA secure_delete` zeroes a deleted row. The remaining copies are erased here, on a background
thread, in steps that each hold the write lock only briefly. Free pages return to the file system.
"""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from django.db import connection

from workspace.content import collection
from workspace.history.index_merge import merge_search_index
from workspace.runtime import sqlite_files
from workspace.runtime.runtime import Component, get_runtime

logger = logging.getLogger(__name__)

RESPONSE_TIMEOUT_SECONDS = 2.0
# VACUUM holds the write lock for about 10 ms per MB. These limit it while serving and at startup.
MAX_ONLINE_VACUUM_BYTES = 8 * 1024 * 1024
MAX_STARTUP_VACUUM_BYTES = 512 * 1024 * 1024
_MAX_RETRY_SECONDS = 30.0


def _get_erasure_marker(database_path: Path) -> Path:
    """This file exists while an erasure is pending, so that the next server start resumes it."""
    return database_path.with_name("erasure_pending")


def _get_vacuum_marker(database_path: Path) -> Path:
    """This file exists if rows have been deleted since the last VACUUM."""
    return database_path.with_name("vacuum_pending")


def _vacuum_if_small(database_path: Path, max_bytes: int) -> None:
    """Page rebalancing can leave a copy of a row in space that `secure_delete` does not zero."""
    marker_path = _get_vacuum_marker(database_path)
    marker_path.touch()
    if sqlite_files.measure_used_bytes(database_path) <= max_bytes:
        with suppress(OSError):  # The disk is nearly full, so the marker remains.
            sqlite_files.vacuum_database(database_path)
            marker_path.unlink(missing_ok=True)


def _retry_step(step: Callable[[Path], None], database_path: Path) -> None:
    """Retries while the database is locked or full."""
    delay_seconds = 0.05
    while True:
        try:
            return step(database_path)
        except sqlite3.OperationalError as error:
            if delay_seconds == _MAX_RETRY_SECONDS:
                logger.warning("Deleted text has not been erased yet: %s", error)
            time.sleep(delay_seconds)
            delay_seconds = min(delay_seconds * 1.5, _MAX_RETRY_SECONDS)


def _erase_deleted_text(database_path: Path) -> None:
    steps: list[Callable[[Path], None]] = [
        merge_search_index,
        sqlite_files.release_free_pages,
        partial(_vacuum_if_small, max_bytes=MAX_ONLINE_VACUUM_BYTES),
        sqlite_files.truncate_wal,
    ]
    try:
        for step in steps:
            _retry_step(step, database_path)
    except (sqlite3.Error, OSError):
        logger.exception("Deleted text could not be erased")


class ErasureWorker(Component):
    """A thread that runs while an erasure is pending."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._next_completion: threading.Event | None = None
        self._is_running = False

    def schedule_erasure(self, database_path: Path) -> threading.Event:
        """Return an event that is set when an erasure that starts after this call has finished."""
        with self._lock:
            _get_erasure_marker(database_path).touch()
            self._next_completion = self._next_completion or threading.Event()
            if not self._is_running:
                self._is_running = True
                threading.Thread(
                    target=self._run_erasures, args=[database_path], daemon=True
                ).start()
            return self._next_completion

    def _run_erasures(self, database_path: Path) -> None:
        while True:
            with self._lock:
                completion, self._next_completion = self._next_completion, None
                if completion is None:
                    self._is_running = False
                    _get_erasure_marker(database_path).unlink(missing_ok=True)
                    return
            _erase_deleted_text(database_path)
            completion.set()


def request_erasure(timeout_seconds: float = 0) -> None:
    """Call after a deletion is committed. Waits up to `timeout_seconds` for the erasure.

    Requests that arrive during an erasure share the next one. Does nothing on PostgreSQL.
    """
    if connection.vendor != "sqlite":
        return
    worker = get_runtime().get_component(ErasureWorker)
    worker.schedule_erasure(Path(connection.settings_dict["NAME"])).wait(timeout_seconds)


def compact_database() -> None:
    """Run a pending VACUUM. It blocks writers, so call it only before serving.

    A new or 0.1.0 database needs one to enable incremental vacuum, whatever its size. A failure is
    logged, and the next server start tries again. Does nothing on PostgreSQL.
    """
    if connection.vendor != "sqlite":
        return
    database_path = Path(connection.settings_dict["NAME"])
    try:
        if not sqlite_files.has_incremental_vacuum(database_path):
            merge_search_index(database_path)  # Version 0.1.0 kept the terms of deleted entries.
            sqlite_files.vacuum_database(database_path)
        elif _get_vacuum_marker(database_path).exists():
            _vacuum_if_small(database_path, MAX_STARTUP_VACUUM_BYTES)
    except (sqlite3.OperationalError, OSError) as error:
        logger.warning("The database will be compacted at the next server start: %s", error)
    with suppress(sqlite3.OperationalError):  # Another process is reading.
        sqlite_files.truncate_wal(database_path)


def resume_erasure() -> None:
    """Finishes the erasure that the previous process left pending. Call before serving."""
    has_garbage = collection.collect_batch() > 0
    collection.collect_garbage()
    compact_database()
    if has_garbage or _get_erasure_marker(Path(connection.settings_dict["NAME"])).exists():
        request_erasure()
