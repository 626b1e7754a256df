"""Limit the concurrency and the request rate of a suite's requests to one provider."""

import asyncio
import heapq
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import count
from math import ceil


class ProviderRateLimiter:
    """Divides `concurrency` among busy columns, so that a hanging column cannot hold every slot."""

    def __init__(
        self, concurrency: int, requests_per_minute: float | None, stopping: asyncio.Event
    ) -> None:
        self.concurrency = concurrency
        self._busy_column_count = 1
        self._open_counts: Counter[int] = Counter()
        # For each column, a heap of (priority, arrival order, future).
        self._waiters: dict[int, list[tuple[int, int, asyncio.Future[None]]]] = defaultdict(list)
        self._arrivals = count()
        self._interval_seconds = 60 / requests_per_minute if requests_per_minute else 0.0
        self._stopping = stopping
        self._start_lock = asyncio.Lock()
        self._next_start_time = 0.0

    def set_busy_column_count(self, column_count: int) -> None:
        self._busy_column_count = max(1, column_count)
        self._admit_waiters()

    @asynccontextmanager
    async def acquire_slot(self, column: int, priority: int) -> AsyncIterator[None]:
        """Hold one concurrency slot for `column`. The lowest `priority` is admitted first."""
        admission: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiters[column], (priority, next(self._arrivals), admission))
        self._admit_waiters()
        try:
            await admission
            yield
        finally:
            if not admission.cancelled():
                self._open_counts[column] -= 1
                self._admit_waiters()

    def _admit_waiters(self) -> None:
        column_limit = ceil(self.concurrency / self._busy_column_count)
        while self._open_counts.total() < self.concurrency:
            candidates = [
                (waiters[0], column)
                for column, waiters in self._waiters.items()
                if waiters and self._open_counts[column] < column_limit
            ]
            if not candidates:
                return
            _, column = min(candidates)
            *_, admission = heapq.heappop(self._waiters[column])
            if not admission.cancelled():
                self._open_counts[column] += 1
                admission.set_result(None)

    async def wait_for_rate_limit(self) -> None:
        """Return when the next request may be sent, or when the suite stops."""
        if self._interval_seconds:
            # Measured from the previous actual start, so that a stall is not followed by a burst.
            async with self._start_lock:
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(self._next_start_time):
                        await self._stopping.wait()
                self._next_start_time = asyncio.get_running_loop().time() + self._interval_seconds
