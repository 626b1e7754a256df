"""The state that the lanes of one run share while they execute together."""

import asyncio
from uuid import UUID

from workspace.runs.models import Lane
from workspace.runs.streaming.publisher import RunFeed

_MAX_LANES_PER_ITERATION = 4


class SiblingLanes:
    def __init__(self, run_id: UUID, lanes: list[Lane]) -> None:
        self.feed = RunFeed(run_id)
        self._lanes = lanes
        self._iteration_semaphore = asyncio.Semaphore(_MAX_LANES_PER_ITERATION)

    def has_active_lane(self) -> bool:
        return any(lane.status in Lane.ACTIVE for lane in reversed(self._lanes))

    async def yield_to_event_loop(self) -> None:
        """Resume only a few of these lanes in each iteration of the event loop.

        An iteration runs every ready task before it polls again. Without this limit, 1,000 lanes
        that start or end together would block all other streams.
        """
        if len(self._lanes) > _MAX_LANES_PER_ITERATION:
            async with self._iteration_semaphore:
                await asyncio.sleep(0)
