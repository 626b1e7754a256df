"""Publishes a lane's changes to websockets in batches, and writes them to its database log."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from typing import Any, assert_never
from uuid import UUID

from channels.layers import get_channel_layer

from workspace.common import json_text
from workspace.common.json_fragments import encode_json
from workspace.comparison.verdicts import build_verdict
from workspace.llm.events import (
    ArgumentsDelta,
    CallMalformed,
    CallStarted,
    Event,
    NativeMessage,
    ReasoningDelta,
    RefusalDelta,
    Stopped,
    TextDelta,
    TextRetracted,
)
from workspace.llm.types import Activity, Failure, Notice, Usage
from workspace.run_types import SerializedCall, SerializedNotice, SerializedTurn
from workspace.runs.models import Lane, LogEntry
from workspace.runs.streaming.messages import RunMessage
from workspace.runs.streaming.patches import Change
from workspace.runs.turns import to_json
from workspace.runtime import db_executor, tasks
from workspace.runtime.runtime import Component, get_runtime

BATCH_SECONDS = 0.05
LOG_SECONDS = 0.2
# A turn with more notices starts in its own frame, or one frame could be many megabytes.
_MAX_BATCHED_NOTICES = 20
_NOTICES_DEPTH = 3  # batch, change, fields
_RUNNING_STATE = {"status": "running", "verdict": build_verdict("running")}

logger = logging.getLogger(__name__)


def get_group_name(run_id: UUID) -> str:
    return f"run.{run_id.hex}"


def notify_run_stored(run_id: UUID) -> None:
    """Tell the subscribers of `run_id` to reload it from the database. Thread-safe."""
    publisher = get_runtime().get_component(Publisher)
    message: RunMessage = {"type": "run.stored"}
    tasks.call_soon(publisher.post_message, get_group_name(run_id), message)


class Publisher(Component):
    """The outbox and the timers that all runs of this process share. Use it on the event loop."""

    def __init__(self) -> None:
        self.send_timer = BatchTimer(BATCH_SECONDS, _flush_feeds)
        self.log_timer = BatchTimer(LOG_SECONDS, _schedule_log_write)
        self._outbox: deque[tuple[str, RunMessage]] = deque()
        self._delivery_task: asyncio.Task[None] | None = None

    def post_message(self, group_name: str, message: RunMessage) -> None:
        self._outbox.append((group_name, message))
        if self._delivery_task is None or self._delivery_task.done():
            self._delivery_task = tasks.spawn_task(self._deliver_messages())

    async def _deliver_messages(self) -> None:
        layer, outbox = get_channel_layer(), self._outbox
        try:
            while outbox:
                await layer.group_send(*outbox[0])
                outbox.popleft()
        except Exception as error:  # Subscribers time out, and read the log instead.
            logger.warning("Failed to send to the channel layer: %s", type(error).__name__)
        finally:
            outbox.clear()


class BatchTimer:
    """Passes the added items to `handle_batch` every `interval_seconds`.

    All runs share one timer, because one wake-up of the event loop per run costs much more.
    """

    def __init__(self, interval_seconds: float, handle_batch: Callable[[list[Any]], None]) -> None:
        self._interval_seconds, self._handle_batch = interval_seconds, handle_batch
        self._pending: list[Any] = []

    def add_item(self, item: Any) -> None:
        if not self._pending:
            loop = asyncio.get_running_loop()
            loop.call_later(
                self._interval_seconds - loop.time() % self._interval_seconds, self._flush_items
            )
        self._pending.append(item)

    def _flush_items(self) -> None:
        items, self._pending = self._pending, []
        self._handle_batch(items)


class RunFeed:
    """Publishes the pending changes of a run's lanes in one channel layer message."""

    def __init__(self, run_id: UUID) -> None:
        self.publisher = get_runtime().get_component(Publisher)
        self.group_name = get_group_name(run_id)
        self.lanes: list[LaneFeed] = []
        self.changed_lanes: list[LaneFeed] = []

    def mark_changed(self, lane: "LaneFeed") -> None:
        if not self.changed_lanes:
            self.publisher.send_timer.add_item(self)
        self.changed_lanes.append(lane)

    def flush_changes(self) -> None:
        if self.changed_lanes:
            self.post_batches([lane.pop_batch() for lane in self.changed_lanes])
            self.changed_lanes.clear()

    def post_batches(self, batches: list[tuple[str, int, str]], run_ended: bool = False) -> None:
        # A subscriber that has reached these sequence numbers can skip the final database read.
        ended_at = {lane.lane_id: lane.seq for lane in self.lanes} if run_ended else None
        message: RunMessage = {"type": "run.changes", "batches": batches, "ended_at": ended_at}
        self.publisher.post_message(self.group_name, message)


class LaneFeed:
    """Batches a lane's changes under sequence numbers, and logs them for late subscribers."""

    def __init__(self, run: RunFeed, lane: Lane) -> None:
        self.run = run
        run.lanes.append(self)
        self.lane = lane
        self.seq = lane.seq
        self.unlogged: list[str] = []
        self.has_logged = False
        self.lane_id = str(lane.id)
        self._pending: list[Change] = []
        self.notices_at_start: list[SerializedNotice] = []
        self._notices: list[SerializedNotice] = []

    def add_changes(self, *changes: Change) -> None:
        if not self._pending:
            self.run.mark_changed(self)
        self._pending += changes

    def start_turn(self, turn: SerializedTurn, lane_notices: list[SerializedNotice]) -> None:
        self.notices_at_start = self._notices = turn["notices"]
        self.add_changes(["lane", _RUNNING_STATE | {"notices": lane_notices}], ["turn", turn])
        if len(lane_notices) > _MAX_BATCHED_NOTICES:
            self.run.flush_changes()

    def add_events(self, events: list[Event]) -> None:
        pending = self._pending
        was_empty = not pending
        for event in events:
            match event:
                case TextDelta():
                    pending.append(["text", event.text])
                case ArgumentsDelta():
                    pending.append(["arguments", event.index, event.text])
                case ReasoningDelta():
                    pending.append(["reasoning", event.text])
                case RefusalDelta():
                    pending.append(["refusal", event.text])
                case CallStarted():
                    call: SerializedCall = {
                        "id": event.id,
                        "name": event.name,
                        "kind": event.kind,
                        "arguments": None,
                        "arguments_text": "",
                        "valid": None,
                        "problems": [],
                    }
                    pending.append(["call", call])
                case Activity():
                    pending.append(["activity", to_json(event)])
                case Notice():
                    self._notices = [*self._notices, to_json(event)]
                    pending.append(["set", {"notices": self._notices}])
                case TextRetracted():  # Retracted calls are removed with the turn's end.
                    pending.append(["set", {"text": ""}])
                case Usage() | CallMalformed() | NativeMessage() | Stopped() | Failure():
                    pass  # published after the turn is committed
                case _:
                    assert_never(event)
        if was_empty and pending:
            self.run.mark_changed(self)

    def pop_batch(self) -> tuple[str, int, str]:
        pending, self._pending = self._pending, []
        # Only a turn's start has fragments, and searching other batches would slow every event.
        if pending[0][0] == "lane":
            text = encode_json(pending, _NOTICES_DEPTH).decode()
        else:
            text = json_text.dumps(pending)
        self.seq += 1
        if not self.unlogged:
            self.run.publisher.log_timer.add_item(self)
        self.unlogged.append(text)
        return self.lane_id, self.seq, text

    def get_unlogged_batches(self) -> dict[int, str]:
        return dict(enumerate(self.unlogged, self.seq - len(self.unlogged) + 1))

    def reserve_stored_batch(self) -> int:
        """Flush pending changes, drop unlogged ones, and return the next commit's `seq`."""
        if self._pending:
            self.run.flush_changes()
        self.unlogged.clear()
        self.seq += 1
        return self.seq

    def send_stored_batch(self, changes: list[Change], *, run_ended: bool = False) -> None:
        self.run.post_batches([(self.lane_id, self.seq, json_text.dumps(changes))], run_ended)


def _flush_feeds(feeds: list[RunFeed]) -> None:
    for feed in feeds:
        feed.flush_changes()


def _schedule_log_write(feeds: list[LaneFeed]) -> None:
    if any(feed.unlogged for feed in feeds):
        tasks.spawn_task(store_logs(feeds))


async def store_logs(feeds: list[LaneFeed]) -> None:
    rows = []
    for feed in feeds:
        if batches := feed.unlogged:
            first = feed.seq - len(batches) + 1
            rows.append((feed.lane.id, first, feed.seq, f"[{','.join(batches)}]"))
            feed.unlogged, feed.has_logged = [], True
    try:
        await db_executor.run_write(LogEntry.objects.insert_encoded, rows)
    except db_executor.UNAVAILABLE_ERRORS as error:
        # The turn's commit stores the complete output, and reports the error if it persists.
        logger.warning("Partial output was not stored: %s", error)
