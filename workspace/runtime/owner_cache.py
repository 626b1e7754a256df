"""A process-wide cache of users' content, partitioned by owner and bounded in bytes and age.

Entries of one owner refer to each other through their memos, so a partition is evicted as a unit.
"""

import threading
import time
from collections.abc import Hashable
from typing import Any

# Counts content as JSON text. With its parsed and encoded forms, it uses about ten times as much.
_MAX_BYTES = 24 * 1024 * 1024
_MAX_AGE_SECONDS = 540
_ENTRY_OVERHEAD_BYTES = 200


class CachePartition:
    """One owner's entries. Use it for a single request, because it may be evicted afterwards."""

    def __init__(self) -> None:
        self.created_at = time.monotonic()
        self.size_bytes = 0
        self._entries: dict[Hashable, Any] = {}
        self.get = self._entries.get

    def put(self, key: Hashable, value: object, size_bytes: int) -> None:
        self._entries[key] = value
        self.size_bytes += size_bytes + _ENTRY_OVERHEAD_BYTES


class OwnerCache:
    """Thread-safe. It exceeds `max_bytes` only by what requests have added since the last call."""

    def __init__(self, max_bytes: int, max_age_seconds: float) -> None:
        self._max_bytes, self._max_age_seconds = max_bytes, max_age_seconds
        self._partitions: dict[int, CachePartition] = {}
        self._lock = threading.Lock()

    def get_partition(self, owner_id: int) -> CachePartition:
        self.enforce_limits()
        with self._lock:
            return self._partitions.setdefault(owner_id, CachePartition())

    def evict_owner(self, owner_id: int) -> None:
        with self._lock:
            self._partitions.pop(owner_id, None)

    def clear(self) -> None:
        with self._lock:
            self._partitions.clear()

    def enforce_limits(self) -> None:
        """Evict expired partitions, and then the largest until the total is within `max_bytes`."""
        cutoff, total_bytes = time.monotonic() - self._max_age_seconds, 0
        with self._lock:
            by_size = sorted(self._partitions.items(), key=lambda item: item[1].size_bytes)
            for owner_id, partition in by_size:
                total_bytes += partition.size_bytes
                if partition.created_at <= cutoff or total_bytes > self._max_bytes:
                    del self._partitions[owner_id]
                    total_bytes -= partition.size_bytes


content_cache = OwnerCache(_MAX_BYTES, _MAX_AGE_SECONDS)
