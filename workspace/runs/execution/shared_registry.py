"""This process's MCP sessions that a run's lanes share. Use it on the event loop."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from uuid import UUID, uuid4

from workspace.common.errors import BadInput
from workspace.executors.interface import (
    CONNECTION_CHANGED_REASON,
    SessionContext,
    SessionExecutor,
    SessionLost,
    ToolSession,
)
from workspace.llm.types import ToolCall, ToolResult
from workspace.run_types import ReplayReport, StoredSharedSession
from workspace.runs import shared_sessions
from workspace.runs.execution import lane_state, replay
from workspace.runtime import db_executor, leases, tasks
from workspace.runtime.runtime import Component, get_runtime

_OTHER_PROCESS_REASON = "another Sidecall process holds its MCP session"


def build_lost_error(server_name: str, reason: str) -> SessionLost:
    return SessionLost(
        f'The session that the lanes share on the MCP server "{server_name}" was lost: {reason}. '
        "Replay its calls, or start over.",
        reason,
    )


class SharedSession:
    """A run's session on one server. It is replaced only after a replay or a restart."""

    def __init__(self, run_id: UUID, server_name: str, on_unused: Callable[[], object]) -> None:
        self.run_id, self.server_name = run_id, server_name
        self.id = uuid4().hex
        self.lost_reason: str | None = None
        self.is_recorded = False  # `record_call` has been committed
        self._on_unused = on_unused
        self._session: ToolSession | None = None
        self._session_pin = ExitStack()
        self._pin_count = 0
        self._lock = asyncio.Lock()

    @contextmanager
    def pin(self) -> Iterator["SharedSession"]:
        """Prevent eviction. Call the other methods only inside this block."""
        self._pin_count += 1
        if self._pin_count == 1 and self._session:
            self._session_pin.enter_context(self._session.pin())
        try:
            yield self
        finally:
            self._pin_count -= 1
            if not self._pin_count:
                self._session_pin.close()
                self._release_if_unused()

    def _release_if_unused(self) -> None:
        has_state = self._session and self._session.is_stateful and not self.lost_reason
        if not (self._pin_count or has_state):
            self._reset_session()
            self._on_unused()

    def _reset_session(self) -> None:
        if self._session:
            self._session.close()
        self._session_pin.close()
        self._session, self.id, self.lost_reason, self.is_recorded = None, uuid4().hex, None, False

    def _get_session(self, executor: SessionExecutor) -> ToolSession:
        if self._session is None:
            self._session = executor.open_session(SessionContext(self.run_id, self.close))
            self._session_pin.enter_context(self._session.pin())
        return self._session

    def close(self, reason: str) -> None:
        """Close the session, and record the loss if it has state."""
        if not self._session or self.lost_reason:
            return
        if self._session.is_stateful:
            self.lost_reason = reason
            self._session.close()
            tasks.spawn_task(self._store_loss(self.id, reason))
        else:
            self._reset_session()
        self._release_if_unused()

    async def _store_loss(self, session_id: str, reason: str) -> None:
        def write_loss() -> None:
            lane_state.lock_run(self.run_id)
            with shared_sessions.edit_records(self.run_id) as records:
                if (record := records.get(self.server_name)) and record["id"] == session_id:
                    record["lost_reason"] = record["lost_reason"] or reason

        # If this fails, the next call detects the loss.
        with suppress(*db_executor.UNAVAILABLE_ERRORS):
            await db_executor.run_write(write_loss)

    def record_call(self, session_id: str, round_: int, call: ToolCall) -> None:
        """Append a call that `session_id` executed. Runs on the writer thread, in the run lock."""
        with shared_sessions.edit_records(self.run_id) as records:
            new_record = shared_sessions.build_record(session_id, leases.PROCESS_ID)
            record = records.setdefault(self.server_name, new_record)
            record["executed"].append(shared_sessions.describe_call(round_, call))
            if record["id"] != session_id:
                record["lost_reason"] = "its calls were executed in two different MCP sessions"
            record["lost_reason"] = record["lost_reason"] or self.lost_reason

    def _check_record(self, session_id: str, lost_reason: str | None) -> StoredSharedSession | None:
        """Store a loss that is not recorded yet. Return the record, and consume its approval."""
        lane_state.lock_run(self.run_id)
        with shared_sessions.edit_records(self.run_id) as records:
            if not (record := records.get(self.server_name)):
                return None
            if record["id"] != session_id:
                is_local = record["process"] == leases.PROCESS_ID
                lost_reason = "its MCP session was closed" if is_local else _OTHER_PROCESS_REASON
            record["lost_reason"] = shared_sessions.get_lost_reason(record) or lost_reason
            result = record.copy()
            record["is_replay_approved"] = False
        return result

    async def prepare(self, executor: SessionExecutor) -> None:
        """Wait until a call can be sent, after any approved replay. Raise `SessionLost` if lost."""
        # Stopping one lane must not cancel a replay that the other lanes need.
        if error := await asyncio.shield(tasks.spawn_task(self._synchronize_record(executor))):
            raise error
        try:
            session = self._get_session(executor)
        except BadInput:
            return  # the connection was removed, which `call` reports as the call's error
        await session.start()

    async def _synchronize_record(self, executor: SessionExecutor) -> SessionLost | None:
        with self.pin():
            async with self._lock:
                if self._session and not self._session.matches_executor(executor):
                    self.close(CONNECTION_CHANGED_REASON)
                was_recorded = self.is_recorded
                record = await db_executor.run_write(self._check_record, self.id, self.lost_reason)
                if record is None and was_recorded:  # the user has started over
                    self._reset_session()
                reason = (record["lost_reason"] if record else None) or self.lost_reason
                if record and reason and record["is_replay_approved"]:
                    reason = await self._replay_calls(executor, record)
                elif reason:
                    self.close(reason)
                return build_lost_error(self.server_name, reason) if reason else None

    async def _replay_calls(
        self, executor: SessionExecutor, record: StoredSharedSession
    ) -> str | None:
        """Execute the calls of `record` in a new session. Return the reason if that fails."""
        calls = await db_executor.run_read(shared_sessions.list_executed_calls, self.run_id, record)
        self._reset_session()
        report = reason = None
        try:
            report = replay.build_report(
                [(original, await self.call(executor, call)) for call, original in calls]
            )
        except BadInput as error:
            reason = f"the replay failed ({str(error).rstrip('.')})"
            self._reset_session()
        await db_executor.run_write(self._store_replay, report, reason)
        self.is_recorded = True
        return reason

    def _store_replay(self, report: ReplayReport | None, lost_reason: str | None) -> None:
        lane_state.lock_run(self.run_id)
        with shared_sessions.edit_records(self.run_id) as records:
            if record := records.get(self.server_name):
                record["id"], record["process"] = self.id, leases.PROCESS_ID
                record["lost_reason"], record["replay"] = lost_reason, report
                record["is_replay_approved"] = False

    async def call(self, executor: SessionExecutor, call: ToolCall) -> ToolResult:
        return (await self._get_session(executor).call(call)).result


class SharedSessionRegistry(Component):
    def __init__(self) -> None:
        self._sessions: dict[tuple[UUID, str], SharedSession] = {}

    def get_session(self, run_id: UUID, server_name: str) -> SharedSession:
        """Pin the result before the next `await`."""
        key = (run_id, server_name)
        if key not in self._sessions:
            self._sessions[key] = SharedSession(*key, lambda: self._sessions.pop(key, None))
        return self._sessions[key]

    def close_run(self, run_id: UUID, reason: str = "its run was deleted") -> None:
        for session in [item for item in self._sessions.values() if item.run_id == run_id]:
            session.close(reason)


def get_shared_registry() -> SharedSessionRegistry:
    return get_runtime().get_component(SharedSessionRegistry)


@contextmanager
def pin_sessions(
    run_id: UUID, executors: Iterable[SessionExecutor], *, is_final: bool
) -> Iterator[None]:
    """Pin the run's shared sessions while its lanes execute. With `is_final`, then close them."""
    with ExitStack() as stack:
        for executor in executors:
            if executor.scope == "run":
                session = get_shared_registry().get_session(run_id, executor.name)
                stack.enter_context(session.pin())
                if is_final:
                    stack.callback(session.close, "it was released when the run ended")
        yield
