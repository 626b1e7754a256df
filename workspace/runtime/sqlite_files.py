"""Maintenance of SQLite's files. Each function opens its own connection to `database_path`."""

import errno
import math
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

# A blocked writer polls for the lock every 25 ms at most for its first 128 ms. It acquires the lock
# only if a series of transactions pauses for longer than that interval.
LOCK_PAUSE_SECONDS = 0.03
_RELEASE_STEP_PAGES = 250
_AUTO_VACUUM_INCREMENTAL = 2
_MAX_IN_MEMORY_COPY_BYTES = 128 * 1024 * 1024
_WAL_OVERHEAD_FACTOR = 1.02


@contextmanager
def open_database(database_path: Path) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(database_path, 15, isolation_level=None)) as database:
        database.execute("PRAGMA secure_delete = ON")
        yield database


def _read_pragma(database: sqlite3.Connection, name: str) -> int:
    return int(database.execute(f"PRAGMA {name}").fetchone()[0])


def measure_used_bytes(database_path: Path) -> int:
    """Return the size of the database without its free pages."""
    with open_database(database_path) as database:
        page_count = _read_pragma(database, "page_count") - _read_pragma(database, "freelist_count")
        return page_count * _read_pragma(database, "page_size")


def has_incremental_vacuum(database_path: Path) -> bool:
    with open_database(database_path) as database:
        return _read_pragma(database, "auto_vacuum") == _AUTO_VACUUM_INCREMENTAL


def vacuum_database(database_path: Path) -> None:
    """Rewrite the database with incremental vacuum enabled. This blocks writers throughout.

    Raises `OSError` without writing if the disk has no space for a temporary copy and the WAL.
    """
    with suppress(sqlite3.OperationalError):
        truncate_wal(database_path)
    used_bytes = measure_used_bytes(database_path)
    is_copy_in_memory = used_bytes <= _MAX_IN_MEMORY_COPY_BYTES
    required_bytes = used_bytes * (_WAL_OVERHEAD_FACTOR + (0 if is_copy_in_memory else 1))
    if shutil.disk_usage(database_path).free < required_bytes:
        required_mb = math.ceil(required_bytes / 1e6)
        raise OSError(errno.ENOSPC, f"VACUUM needs {required_mb} MB of free disk space")
    with open_database(database_path) as database:
        database.execute(f"PRAGMA temp_store = {'MEMORY' if is_copy_in_memory else 'FILE'}")
        database.executescript("PRAGMA auto_vacuum = INCREMENTAL; VACUUM")


def release_free_pages(database_path: Path) -> None:
    """Return free pages to the file system, in short transactions."""
    if not has_incremental_vacuum(database_path):
        return
    with open_database(database_path) as database:
        while _read_pragma(database, "freelist_count"):
            # `execute` would stop after the first page.
            database.executescript(f"PRAGMA incremental_vacuum({_RELEASE_STEP_PAGES})")
            time.sleep(LOCK_PAUSE_SECONDS)


def truncate_wal(database_path: Path) -> None:
    """Raises `sqlite3.OperationalError` if another connection is using the WAL."""
    with open_database(database_path) as database:
        # TRUNCATE blocks writers while it waits for readers, so PASSIVE does the copying first.
        database.execute("PRAGMA busy_timeout = 50")
        for mode in ("PASSIVE", "TRUNCATE"):
            busy, frame_count, copied_count = database.execute(
                f"PRAGMA wal_checkpoint({mode})"
            ).fetchone()
            if busy or copied_count < frame_count:
                raise sqlite3.OperationalError("The WAL is in use by another connection.")
