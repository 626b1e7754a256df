"""The open sessions of this process's lanes, which outlive each execution of a lane."""

import asyncio
from collections.abc import Callable, Hashable
from contextlib import ExitStack, suppress
from uuid import UUID, uuid4
from weakref import WeakValueDictionary

from django.db import transaction

from workspace.executors.interface import (
    CONNECTION_CHANGED_REASON,
    SessionContext,
    SessionExecutor,
    SessionLost,
    ToolSession,
)
from workspace.runs import lane_sessions
from workspace.runs.execution import lane_state
from workspace.runs.models import Lane
from workspace.runs.streaming import publisher
from workspace.runtime import db_executor, tasks
from workspace.runtime.runtime import Component, get_runtime


class SessionGroup:
    """The sessions of one lane, one per executor. They are lost and replayed together."""

    def __init__(self, run_id: UUID, lane_id: UUID, on_close: Callable[[], None]) -> None:
        self.id = uuid4().hex
        self.run_id, self.lane_id = run_id, lane_id
        self.lost_reason: str | None = None
        self._on_close = on_close
        self._sessions: dict[Hashable, ToolSession] = {}
        self._pins: ExitStack | None = None

    def get_session(self, executor: SessionExecutor) -> ToolSession:
        """Return the session of `executor`, opening it on first use. Call `pin` first."""
        assert self._pins is not None
        if executor.key not in self._sessions:
            session = executor.open_session(
                SessionContext(self.run_id, self._handle_loss, self.lane_id)
            )
            self._sessions[executor.key] = session
            self._pins.enter_context(session.pin())
        elif not self._sessions[executor.key].matches_executor(executor):
            self._handle_loss(CONNECTION_CHANGED_REASON)
            raise SessionLost("", CONNECTION_CHANGED_REASON)
        return self._sessions[executor.key]

    def pin(self) -> ExitStack:
        """Prevent eviction until the result is closed."""
        self._pins = pins = ExitStack()
        for session in self._sessions.values():
            pins.enter_context(session.pin())
        return pins

    def close(self, reason: str = "it was discarded") -> None:
        if self.lost_reason is None:
            self.lost_reason = reason
            for session in self._sessions.values():
                session.close()
            self._on_close()

    def _handle_loss(self, reason: str) -> None:
        if self.lost_reason is None:
            self.close(reason)
            tasks.spawn_task(self._store_loss(reason))

    async def _store_loss(self, reason: str) -> None:
        # If this fails, the lane's next execution finds the loss.
        with suppress(*db_executor.UNAVAILABLE_ERRORS):
            await db_executor.run_write(self._mark_idle_lane, reason)

    def _mark_idle_lane(self, reason: str) -> None:
        """A claimed lane is skipped, because its executor records the loss."""
        lane_state.lock_run(self.run_id)
        idle_lane = Lane.objects.filter(id=self.lane_id, claim=None)
        if (lane := idle_lane.first()) and lane.session and lane.session["id"] == self.id:
            lane_sessions.mark_lost(lane.session, reason)
            idle_lane.update(session=lane.session, seq=lane.seq + 1)
            transaction.on_commit(lambda: publisher.notify_run_stored(self.run_id))


class SessionRegistry(Component):
    """Use it on the event loop."""

    def __init__(self) -> None:
        self.groups: dict[UUID, SessionGroup] = {}  # by lane id
        self.retains_idle_sessions = True  # false in a process that exits when its lanes end
        self.has_held_sessions = False  # if so, lanes may be reserved for this process
        self._semaphores: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()

    def create_group(self, run_id: UUID, lane_id: UUID) -> SessionGroup:
        self.close_lane(lane_id)
        self.has_held_sessions = True

        def remove_group() -> None:
            del self.groups[lane_id]

        group = self.groups[lane_id] = SessionGroup(run_id, lane_id, remove_group)
        return group

    def close_lane(self, lane_id: UUID) -> None:
        if group := self.groups.get(lane_id):
            group.close()

    def close_run(self, run_id: UUID) -> None:
        for group in [group for group in self.groups.values() if group.run_id == run_id]:
            group.close()

    def get_semaphore(self, model: str, limit: int) -> asyncio.Semaphore:
        """Return the semaphore that limits the working lanes of `model` that have an instance."""
        return self._semaphores.setdefault((model, limit), asyncio.Semaphore(limit))


def get_session_registry() -> SessionRegistry:
    return get_runtime().get_component(SessionRegistry)
