"""Removes deleted content from this process's caches. Other processes' entries expire."""

from workspace.llm.schema import cache as schema_cache
from workspace.runtime import tasks
from workspace.runtime.owner_cache import content_cache

_EXPIRY_INTERVAL_SECONDS = 60


def evict_owner(owner_id: int) -> None:
    content_cache.evict_owner(owner_id)
    schema_cache.clear_memos()


async def _expire_entries() -> None:
    content_cache.enforce_limits()
    schema_cache.clear_memos()


async def expire_periodically() -> None:
    await tasks.run_periodically(_EXPIRY_INTERVAL_SECONDS, _expire_entries)
