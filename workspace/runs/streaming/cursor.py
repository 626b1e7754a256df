"""Delivers a run's changes to one subscriber exactly once and in order, despite lost messages."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from uuid import UUID

from workspace.common import json_text
from workspace.runs import serializers
from workspace.runs.execution import run_executor
from workspace.runs.models import Lane
from workspace.runs.streaming.messages import RunMessage
from workspace.runtime import db_executor

_GAP_RETRY_SECONDS = 0.05
_MAX_GAP_RETRIES = 10
# Bounds the memory of a snapshot, and the time for which sending it blocks the event loop.
_LANES_PER_READ = 20


class RunCursor:
    """Tracks the last sequence number sent for each lane. Do not call its methods concurrently."""

    def __init__(self, run_id: UUID, send: Callable[[str], Awaitable[None]]) -> None:
        self.run_id = run_id
        self.has_ended = False
        self._send = send
        self._seq_by_lane: dict[str, int] = {}
        self._out_of_order: defaultdict[str, dict[int, str]] = defaultdict(dict)

    async def handle_message(self, message: RunMessage) -> None:
        if message["type"] == "run.stored":
            await self.sync_changes()
            return
        await self._forward_batches(message["batches"])
        if message["ended_at"] == self._seq_by_lane:
            self.has_ended = True
        elif message["ended_at"] or self._out_of_order:
            await self.sync_changes()

    async def _forward_batches(self, batches: list[tuple[str, int, str]]) -> None:
        entries = []
        for lane, seq, changes in batches:
            expected = self._seq_by_lane.get(lane, 0) + 1
            if seq == expected:
                self._seq_by_lane[lane] = seq
                entries.append(f'"{lane}":{changes}')
            elif seq > expected:
                self._out_of_order[lane][seq] = changes
        if entries:
            await self._send(f'{{"type":"changes","lanes":{{{",".join(entries)}}}}}')

    async def sync_changes(self) -> None:
        published_seqs = {}
        for executor in run_executor.list_lane_executors(self.run_id):
            published_seqs[executor.feed.lane_id] = executor.feed.seq
            self._out_of_order[executor.feed.lane_id] |= executor.feed.get_unlogged_batches()
        await self._send_missed_changes()
        for _ in range(_MAX_GAP_RETRIES):
            if not (
                self._out_of_order
                or any(
                    self._seq_by_lane.get(lane, seq) < seq for lane, seq in published_seqs.items()
                )
            ):
                break
            # The missing batches are still being written to the log.
            await asyncio.sleep(_GAP_RETRY_SECONDS)
            await self._send_missed_changes()

    async def _send_missed_changes(self) -> None:
        frames, stale_lanes, has_ended = await db_executor.run_read(self._read_missed_frames)
        while frames:
            for frame in frames:
                await self._send(frame)
            page, stale_lanes = stale_lanes[:_LANES_PER_READ], stale_lanes[_LANES_PER_READ:]
            frames = await db_executor.run_read(self._read_lane_frames, page) if page else []
        self.has_ended = has_ended
        out_of_order, self._out_of_order = self._out_of_order, defaultdict(dict)
        for lane, batches in out_of_order.items():
            for seq in sorted(batches):
                await self._forward_batches([(lane, seq, batches[seq])])

    def _read_missed_frames(self) -> tuple[list[str], list[Lane], bool]:
        """Return the first frames, the lanes that remain to be sent, and whether the run ended."""
        stale_lanes, active_seqs = self._find_stale_lanes()
        frames, missed_changes = self._read_lane_frames(stale_lanes[:_LANES_PER_READ]), {}
        for lane_id, batches in serializers.read_logged_changes(active_seqs).items():
            if batches:
                self._seq_by_lane[str(lane_id)] += len(batches)
                missed_changes[str(lane_id)] = [change for batch in batches for change in batch]
        if missed_changes:
            frames.append(json_text.dumps({"type": "changes", "lanes": missed_changes}))
        is_running = active_seqs or any(lane.status in Lane.ACTIVE for lane in stale_lanes)
        return frames, stale_lanes[_LANES_PER_READ:], not is_running

    def _find_stale_lanes(self) -> tuple[list[Lane], dict[UUID, int]]:
        """Return the lanes to send complete, and the last sent `seq` of each other active lane."""
        if not self._seq_by_lane:
            return Lane.objects.list_for_run(self.run_id), {}
        stale_lane_ids, active_seqs = [], {}
        lanes = Lane.objects.filter(run_id=self.run_id)
        for lane_id, seq, status in lanes.values_list("id", "seq", "status"):
            if seq > self._seq_by_lane[str(lane_id)]:
                stale_lane_ids.append(lane_id)
            elif status in Lane.ACTIVE:
                active_seqs[lane_id] = self._seq_by_lane[str(lane_id)]
        return list(lanes.filter(id__in=stale_lane_ids)) if stale_lane_ids else [], active_seqs

    def _read_lane_frames(self, lanes: list[Lane]) -> list[str]:
        frames = []
        for view, seq in serializers.serialize_lanes_with_seq(self.run_id, lanes):
            self._seq_by_lane[view["id"]] = seq
            frames.append(json_text.dumps({"type": "lane", "lane": view}))
        return frames
