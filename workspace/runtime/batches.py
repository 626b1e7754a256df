"""Reads and deletes large querysets without blocking other writers on SQLite."""

import time
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import TypeVar

from django.db import connection
from django.db.models import Model, QuerySet

from workspace.runtime import db_executor
from workspace.runtime.sqlite_files import LOCK_PAUSE_SECONDS

ModelT = TypeVar("ModelT", bound=Model)

_BATCH_SECONDS = 0.03
# A smaller batch is no faster: most of its time is spent building the cascade's queries.
_MIN_BATCH_SIZE = 5
_MAX_BATCH_SIZE = 200
_MAX_PAUSE_SECONDS = 0.11  # exceeds SQLite's longest polling interval


def iterate_in_batches(queryset: QuerySet[ModelT], batch_size: int = 500) -> Iterator[ModelT]:
    """Yield the rows of `queryset` in order, with one completed query for each batch.

    Use it instead of `QuerySet.iterator()` if the consumer writes, or may stop early. On SQLite an
    open cursor pins its connection to a snapshot: once another connection commits, every write
    fails immediately with "database is locked", and the WAL cannot be truncated.
    """
    primary_keys = list(queryset.values_list("pk", flat=True))
    for start in range(0, len(primary_keys), batch_size):
        yield from queryset.filter(pk__in=primary_keys[start : start + batch_size])


def _measure_deletion_seconds(queryset: QuerySet[ModelT]) -> float:
    start_time = time.perf_counter()
    queryset.only("pk").delete()
    return time.perf_counter() - start_time


def delete_in_batches(queryset: QuerySet[ModelT]) -> None:
    """Delete the rows of `queryset`, in transactions sized to take `_BATCH_SECONDS` each.

    Each batch is queued behind the pending writes of live streams, which would otherwise time out.
    """
    primary_keys = iter(list(queryset.values_list("pk", flat=True)))
    batch_size = _MIN_BATCH_SIZE
    while batch_keys := list(islice(primary_keys, batch_size)):
        batch = queryset.model._base_manager.filter(pk__in=batch_keys)
        start_time = time.perf_counter()
        elapsed_seconds = db_executor.write_and_wait(partial(_measure_deletion_seconds, batch))
        scale = min(_BATCH_SECONDS / elapsed_seconds, 2)
        batch_size = max(_MIN_BATCH_SIZE, min(round(batch_size * scale), _MAX_BATCH_SIZE))
        if connection.vendor == "sqlite":
            # The longer a writer has been blocked, the less often it polls for the lock.
            blocked_seconds = time.perf_counter() - start_time
            time.sleep(max(LOCK_PAUSE_SECONDS, min(blocked_seconds, _MAX_PAUSE_SECONDS)))
