"""A semaphore that serves groups of waiters in rotation."""

import asyncio
from collections import deque
from collections.abc import Callable, Hashable


class FairSemaphore:
    """Round-robin between groups and FIFO within one, so a large run cannot starve a small one."""

    def __init__(self, capacity: int, on_wait: Callable[[], None]) -> None:
        self.free_count = capacity
        self.waiter_count = 0
        self._on_wait = on_wait
        self._queues: dict[Hashable, deque[asyncio.Future[None]]] = {}

    def try_acquire(self) -> bool:
        if not self.free_count:
            return False
        self.free_count -= 1
        return True

    async def acquire(self, group: Hashable) -> None:
        if self.try_acquire():
            return
        waiter = asyncio.get_running_loop().create_future()
        self._queues.setdefault(group, deque()).append(waiter)
        self.waiter_count += 1
        self._on_wait()
        try:
            await waiter
        except asyncio.CancelledError:
            if waiter.cancelled():
                self.waiter_count -= 1  # `release` skips the cancelled future
            else:
                self.release()
            raise

    def release(self) -> None:
        while self._queues:
            group = next(iter(self._queues))
            queue = self._queues.pop(group)
            waiter = queue.popleft()
            if queue:
                self._queues[group] = queue
            if not waiter.cancelled():
                self.waiter_count -= 1
                waiter.set_result(None)
                return
        self.free_count += 1
