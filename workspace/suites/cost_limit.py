"""Keep a result under `max_cost` by reserving each request's cost before it is sent."""

import asyncio
from collections import defaultdict

from workspace.common.formatting import format_cost

# Absorbs floating-point error, so that five requests at $0.30 fit a limit of $1.50.
_TOLERANCE = 1e-9


class CostLimitReached(Exception):
    """The request would exceed the cost limit even with no open reservations."""


class CostLimit:
    def __init__(self, max_cost: float, spent: float, highest_costs: dict[str, float]) -> None:
        self.max_cost = max_cost
        # By model: the highest cost of one request so far.
        self.highest_costs = highest_costs
        # By model: held during a request that has no known upper bound on its cost.
        self.model_locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._spent = spent
        self._reservations: list[float | None] = []
        self._queue_lock = asyncio.Lock()
        self._released = asyncio.Event()

    @property
    def committed_cost(self) -> float:
        return self._spent + sum(map(self._resolve_amount, self._reservations))

    def _resolve_amount(self, amount: float | None) -> float:
        """An unknown `amount` counts as the highest cost seen so far on any model."""
        return max(self.highest_costs.values(), default=0.0) if amount is None else amount

    async def reserve_cost(self, amount: float | None) -> None:
        """Wait until `amount` is within the limit. None (unknown) requires a positive remainder."""
        async with self._queue_lock:
            while True:
                resolved_amount = self._resolve_amount(amount)
                required = max(resolved_amount - _TOLERANCE, _TOLERANCE)
                if self.committed_cost + required <= self.max_cost:
                    break
                if self._spent + required > self.max_cost:
                    raise CostLimitReached(self._describe_shortfall(resolved_amount))
                self._released.clear()
                await self._released.wait()
            self._reservations.append(amount)

    def try_charge(self, cost: float) -> bool:
        """Add `cost` to the total, unless that plus the open reservations exceeds the limit."""
        if self.committed_cost + cost - _TOLERANCE > self.max_cost:
            return False
        self._spent += cost
        return True

    def release_reservation(self, amount: float | None, cost: float) -> None:
        """Replace a reservation of `amount` with the request's `cost`."""
        self._reservations.remove(amount)
        self._spent += cost
        self._released.set()

    def _describe_shortfall(self, amount: float) -> str:
        message = f"Reached the cost limit of {format_cost(self.max_cost)}"
        if amount:
            remaining = format_cost(max(self.max_cost - self._spent, 0.0))
            message += (
                f": the next request could cost {format_cost(amount)}, and {remaining} is left"
            )
        return f"{message}."
