"""Idle timeout for provider responses. A read timeout would create a timer for every token."""

import asyncio
import time


class IdleTimeout:
    """Expire `deadline` if `last_activity` is not updated for `seconds`."""

    def __init__(self, seconds: float, deadline: asyncio.Timeout) -> None:
        self._seconds, self.deadline = seconds, deadline
        self.last_activity = time.monotonic()
        self.has_expired = False

    def __enter__(self) -> "IdleTimeout":
        self._schedule_check()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()

    def _schedule_check(self) -> None:
        loop = asyncio.get_running_loop()
        remaining_seconds = self.last_activity + self._seconds - time.monotonic()
        self._timer = loop.call_later(
            max(remaining_seconds, 0),
            self._schedule_check if remaining_seconds > 0 else self._expire_deadline,
        )

    def _expire_deadline(self) -> None:
        if not self.deadline.expired():
            self.has_expired = True
            self.deadline.reschedule(asyncio.get_running_loop().time())
