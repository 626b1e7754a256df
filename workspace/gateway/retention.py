"""Deletes captures and cached turns that are older than the retention period."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.utils import timezone

from workspace.gateway.models import CachedReply
from workspace.history import erasure
from workspace.runs import cache_eviction
from workspace.runs.models import Run
from workspace.runtime import db_executor, tasks

# Small enough that lanes' writes never wait long behind a purge.
_BATCH_SIZE = 100
_PURGE_INTERVAL_SECONDS = 3600
_CACHED_TURN_DAYS = 30  # used if `CAPTURE_DAYS` is 0, which retains captures forever


def purge_batch() -> int:
    """Delete a batch of expired cached turns and unpinned captures. Return the row count."""
    cutoff = timezone.now() - timedelta(days=settings.CAPTURE_DAYS or _CACHED_TURN_DAYS)
    deleted_count = _delete_batch(CachedReply.objects.filter(created__lt=cutoff))
    if settings.CAPTURE_DAYS:
        # Filtering by owner lets the database use the `run_history` index.
        captures = Run.objects.filter(owner__in=User.objects.all(), kind=Run.Kind.CAPTURE)
        deleted_count += _delete_batch(captures.filter(created__lt=cutoff, pinned=False))
    return deleted_count


def _delete_batch(expired_rows: QuerySet[Any]) -> int:
    owner_ids = dict(expired_rows.values_list("pk", "owner")[:_BATCH_SIZE])
    deleted_count = expired_rows.filter(pk__in=owner_ids).only("pk").delete()[0]
    for owner_id in set(owner_ids.values()):
        cache_eviction.evict_owner(owner_id)
    return deleted_count


async def _purge_expired() -> None:
    deleted_count = 0
    while batch_count := await db_executor.run_write(purge_batch):
        deleted_count += batch_count
    if deleted_count:
        erasure.request_erasure()


async def purge_periodically() -> None:
    await tasks.run_periodically(_PURGE_INTERVAL_SECONDS, _purge_expired)
