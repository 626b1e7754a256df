"""Executes the calls that belong to one lane, in order, and tracks the state that they change."""

import asyncio
from collections.abc import Coroutine, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

from workspace.common.errors import BadInput
from workspace.common.json_text import Json
from workspace.common.limits import MAX_ENVIRONMENT_PROCESSES
from workspace.executors.interface import (
    ExecutionFailure,
    SessionExecutor,
    SessionLost,
    ToolSession,
    find_executor,
)
from workspace.llm.types import Failure, ToolCall, ToolResult
from workspace.run_types import ToolTraceback
from workspace.runs import lane_sessions
from workspace.runs.execution import replay
from workspace.runs.execution.session_registry import SessionGroup, get_session_registry
from workspace.runs.models import Lane, Run
from workspace.runtime import db_executor, leases
from workspace.spec.models import Spec

T = TypeVar("T")

# A lane keeps its process while it waits for its provider. A run's models share this many, so that
# a model that hangs can block neither the others nor other runs.
_MAX_WORKING_INSTANCES = MAX_ENVIRONMENT_PROCESSES * 3 // 4
_MAX_TRACEBACKS = 10


class LaneTools:
    """Exists for one execution of a claimed lane. Call `close` when that ends.

    With `is_final`, the sessions are closed as soon as the lane ends, as for a suite's attempt.
    """

    def __init__(
        self,
        run: Run,
        spec: Spec,
        lane: Lane,
        executors: Sequence[SessionExecutor],
        *,
        is_final: bool,
    ) -> None:
        self._run, self._spec, self._lane = run, spec, lane
        self._executors = executors
        self._state_executor = next((item for item in executors if item.reports_state), None)
        self._session = lane.session = lane.session or lane_sessions.build_session()
        self._registry = get_session_registry()
        self._is_final = is_final or run.blind or not self._registry.retains_idle_sessions
        self._resources = ExitStack()
        self._group: SessionGroup | None = None
        self._has_permit = False
        self._planned_calls: list[ToolCall] = []
        self._stored_state = lane.state
        self._resume_group()

    @property
    def has_new_state(self) -> bool:
        """Storing a state costs as much as a call, so it waits until the lane ends."""
        return self._lane.state is not self._stored_state and self._lane.status not in Lane.ACTIVE

    def mark_state_stored(self) -> None:
        if self.has_new_state:
            self._stored_state = self._lane.state

    def _resume_group(self) -> None:
        group = self._registry.groups.get(self._lane.id)
        if group and group.id == self._session["id"]:
            self._group, self._has_permit = group, True
            self._resources.enter_context(group.pin())
            return
        self._registry.close_lane(self._lane.id)
        was_local = self._session["process"] == leases.PROCESS_ID
        reason = "it was evicted" if was_local else lane_sessions.PROCESS_EXITED_REASON
        lane_sessions.mark_lost(self._session, reason)

    def close(self) -> None:
        if self._group and self._group.id != self._session["id"]:
            self._group.close()
        self._resources.close()

    def discard_sessions(self) -> None:
        if self._group:
            self._group.close()

    def accept_approval(self, last_calls: Sequence[ToolCall]) -> bool:
        """Return whether the lane was queued to execute a call or a replay, not a request."""
        call_id = self._session["approved_call"]
        self._planned_calls = [call for call in last_calls if call.id == call_id]
        return bool(self._planned_calls) or self._session["is_replay_approved"]

    def plan_work(self, unanswered: Sequence[ToolCall], *, has_turns: bool) -> bool:
        """Mark the calls that need no approval as running. Return whether to call `execute_work`.

        It runs in the commit that precedes the calls, so a crash cannot hide that they started.
        """
        session = lane_sessions.select_last_turn(self._lane)
        self._cancel_planned_calls()
        own_calls = [
            (call, executor)
            for call in unanswered
            if (executor := find_executor(self._executors, call)) and executor.scope == "lane"
        ]
        if session["lost_reason"]:
            return bool(own_calls)
        for call, executor in own_calls if has_turns else ():
            is_allowed = self._run.run_tools or (self._run.auto_approve and executor.auto_approve)
            if not is_allowed or call.id in session["calls"]:  # a failed call needs a new approval
                self._update_verdict_for_approval(call)
                break
            session["calls"][call.id] = {"status": "running"}
            self._planned_calls.append(call)
        # An imported run's `config` reaches the constructor only with an approved call.
        can_start = self._state_executor is not None and not self._run.is_imported
        return bool(self._planned_calls) or (can_start and not session["has_state"])

    def _update_verdict_for_approval(self, call: ToolCall) -> None:
        """The state is not final while `call` waits, so it can neither pass nor fail the lane."""
        lane = self._lane
        reason = f"The call to {call.name} awaits approval. Approve it, or use `--run-tools`."
        if self._spec.needs_final_state:
            lane.passed, lane.failures = None, [reason]
        elif lane.failures and self._state_executor and reason not in lane.failures:
            lane.failures = [*lane.failures, reason]

    def prepare_commit(self) -> None:
        """Update the record from the sessions and the lane's new status. Idempotent."""
        self._session["approved_call"], self._session["is_replay_approved"] = None, False
        if self._group and self._group.lost_reason:
            lane_sessions.mark_lost(self._session, self._group.lost_reason)
        if self._lane.status not in Lane.ACTIVE:
            self._cancel_planned_calls()
            if self._is_final or not self._session["executed"]:
                lane_sessions.mark_lost(self._session, "it was released when the lane ended")

    def _cancel_planned_calls(self) -> None:
        calls = self._session["calls"]
        for call in self._planned_calls:
            if calls.get(call.id) == {"status": "running"}:
                del calls[call.id]
        self._planned_calls = []

    async def execute_work(self) -> Failure | None:
        """Replay if that is approved, then execute the planned calls or read the initial state."""
        try:
            if self._session["is_replay_approved"]:
                await self._replay_calls()
            if reason := self._session["lost_reason"]:
                raise SessionLost("", reason)
            while self._planned_calls:
                await self._execute_call(self._planned_calls[0])
                del self._planned_calls[0]
            if self._state_executor and not self._session["has_state"]:
                await self._read_initial_state(self._state_executor)
        except BadInput as error:
            return self._convert_error(error)
        return None

    def _convert_error(self, error: BadInput) -> Failure:
        if isinstance(error, SessionLost):
            lane_sessions.mark_lost(self._session, error.reason)
            return Failure(
                "state_lost",
                f"The state of this lane's tools was lost: {error.reason}. "
                "Replay its calls, or start over.",
            )
        if isinstance(error, ExecutionFailure):
            self._add_traceback(None, error.traceback)
        return Failure("tool", str(error))

    def _add_traceback(self, call_id: str | None, text: str) -> None:
        if text and self._run.owner.is_superuser:
            tracebacks = [*self._session["tracebacks"], ToolTraceback(call_id=call_id, text=text)]
            self._session["tracebacks"] = tracebacks[-_MAX_TRACEBACKS:]

    def _set_state(self, state: Json) -> None:
        self._lane.state, self._session["has_state"] = state, True

    async def _start_session(self, executor: SessionExecutor) -> ToolSession:
        if executor.reports_state and not self._has_permit:
            model_count = len({column.model for column in self._spec.models})
            limit = max(_MAX_WORKING_INSTANCES // model_count, 1)
            semaphore = self._registry.get_semaphore(self._lane.model, limit)
            await semaphore.acquire()
            self._resources.callback(semaphore.release)
            self._has_permit = True
        if self._group and (reason := self._group.lost_reason) and self._session["id"]:
            raise SessionLost("", reason)
        if self._group is None or self._group.lost_reason:
            self._group = self._registry.create_group(self._run.id, self._lane.id)
            self._resources.enter_context(self._group.pin())
        session = self._group.get_session(executor)
        await session.start()
        return session

    async def _read_initial_state(self, executor: SessionExecutor) -> None:
        self._set_state((await self._start_session(executor)).state)
        if not self._session["executed"]:  # nothing is lost, so free the process for other lanes
            self.discard_sessions()
            self._resources.close()
            self._has_permit = False

    def _get_executor(self, call: ToolCall) -> SessionExecutor:
        executor = find_executor(self._executors, call)
        if executor is None or executor.scope != "lane":
            raise BadInput(f'The tool "{call.name}" no longer has a session for each lane.')
        return executor

    def _record_session_location(self) -> None:
        assert self._group is not None
        self._session["id"], self._session["process"] = self._group.id, leases.PROCESS_ID

    async def _execute_call(self, call: ToolCall) -> None:
        executor = self._get_executor(call)
        session = await self._start_session(executor)
        await _finish_before_cancellation(self._call_and_record(executor, session, call))

    async def _call_and_record(
        self, executor: SessionExecutor, session: ToolSession, call: ToolCall
    ) -> None:
        try:
            outcome = await session.call(call)
        except SessionLost:
            raise
        except BadInput as error:
            message = lane_sessions.describe_failed_call(str(error))
            calls = lane_sessions.select_last_turn(self._lane)["calls"]
            calls[call.id] = {"status": "failed", "error": message}
            if self._group and self._group.lost_reason:
                lane_sessions.discard_state(self._lane, f"the call to {call.name} failed")
            raise
        lane_sessions.record_result(self._lane, outcome.result)
        if session.is_stateful:
            self._session["executed"].append([str(self._lane.head), call.id])
            self._record_session_location()
        self._add_traceback(call.id, outcome.traceback)
        if executor.reports_state:
            self._set_state(session.state)

    async def _replay_calls(self) -> None:
        """Execute the recorded calls in new sessions. The state stays lost unless all return."""
        executed_calls = await db_executor.run_read(replay.list_executed_calls, self._lane)
        state_session = None
        if self._state_executor:
            state_session = await self._start_session(self._state_executor)
        results = [(original, await self._replay_call(call)) for call, original in executed_calls]
        self._session["lost_reason"], self._session["replay"] = None, replay.build_report(results)
        if self._group:
            self._record_session_location()
        if state_session:
            self._set_state(state_session.state)

    async def _replay_call(self, call: ToolCall) -> ToolResult:
        if self._group and (reason := self._group.lost_reason):
            raise SessionLost("", reason)
        session = await self._start_session(self._get_executor(call))
        outcome = await _finish_before_cancellation(session.call(call))
        return outcome.result


async def _finish_before_cancellation(coroutine: Coroutine[Any, Any, T]) -> T:
    """Await `coroutine` to its end even if cancelled: a call's real result must be recorded."""
    task = asyncio.create_task(coroutine)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.gather(task, return_exceptions=True)
        raise
