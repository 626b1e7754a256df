"""The user's actions on calls that belong to one lane, and on a lane whose state is lost.

Change a lane only with its run locked. The lane's executor performs the approved work.
"""

import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from uuid import UUID

from workspace.common.errors import Conflict
from workspace.executors import tool_results
from workspace.executors.interface import SessionExecutor, find_executor
from workspace.llm.types import ToolCall, ToolResult
from workspace.runs import call_states, lane_sessions
from workspace.runs.execution import lane_state, waiting_lanes
from workspace.runs.models import Lane, Run

_POLL_SECONDS = 0.02


def select_other_lanes(
    run: Run,
    lane: Lane,
    call: ToolCall,
    executor: SessionExecutor,
    lane_ids: Collection[UUID] | None = None,
) -> list[tuple[Lane, ToolCall]]:
    """Return the idle lanes among `lane_ids` that wait for an identical call, each with that call.

    If `lane_ids` is None, `executor.shares_approval` selects all lanes or none.
    """
    if not (executor.shares_approval if lane_ids is None else lane_ids):
        return []
    key = tool_results.compute_call_key(call)
    matches = []
    for other, _, reply in waiting_lanes.list_waiting_lanes(run):
        waiting_calls = (item for item in reply.tool_calls if item.id in other.waiting)
        match = next((c for c in waiting_calls if tool_results.compute_call_key(c) == key), None)
        is_selected = other.id != lane.id and (lane_ids is None or other.id in lane_ids)
        if match and is_selected and other.status == Lane.Status.DONE:
            matches.append((other, match))
    return matches


def build_running_conflict(lane: Lane) -> Conflict:
    return Conflict(f"{lane.label} is still running. Wait for it, or stop it.")


def _find_approval_conflict(
    lane: Lane, call: ToolCall, executors: Sequence[SessionExecutor]
) -> Conflict | None:
    if lane.status in Lane.ACTIVE:
        return build_running_conflict(lane)
    if reason := lane_sessions.get_lost_reason(lane):
        return Conflict(
            f"The state of {lane.label} was lost: {reason}. Replay its calls, or start over."
        )
    for earlier in call_states.read_last_reply(lane)[1].tool_calls:
        if earlier.id == call.id:
            break
        executor = find_executor(executors, earlier)
        if earlier.id in lane.waiting and executor and executor.scope == "lane":
            return Conflict(
                f'The calls of {lane.label} run in order. Approve or deny "{earlier.name}" first.'
            )
    return None


def _requeue_for_work(lane: Lane) -> None:
    """Queue `lane` without sending a request first. Its calls remain waiting."""
    session = lane_sessions.select_last_turn(lane)
    session["calls"] = lane_sessions.get_call_states(lane)
    lane_state.requeue_lane(lane, keep_waiting=True)


def approve_calls(
    lane: Lane,
    call: ToolCall,
    others: Iterable[tuple[Lane, ToolCall]],
    executors: Sequence[SessionExecutor],
) -> None:
    """Queue `lane` to execute `call`, and each of `others` that can execute its call now."""
    if conflict := _find_approval_conflict(lane, call, executors):
        raise conflict
    approvable = [pair for pair in others if not _find_approval_conflict(*pair, executors)]
    for approved_lane, approved_call in [(lane, call), *approvable]:
        _requeue_for_work(approved_lane)
        session = lane_sessions.select_last_turn(approved_lane)
        session["approved_call"] = approved_call.id
        session["calls"][approved_call.id] = {"status": "running"}
        approved_lane.save(update_fields=["session"])


def wait_for_approved_call(lane_id: UUID, call_id: str) -> None:
    """Poll, because another process may execute the call. Call it outside a transaction."""
    sessions = Lane.objects.filter(id=lane_id, status__in=Lane.ACTIVE).values_list("session")
    while any(session and session["approved_call"] == call_id for (session,) in sessions.all()):
        time.sleep(_POLL_SECONDS)


def approve_replay(lane: Lane) -> None:
    reason = lane_sessions.get_lost_reason(lane)
    if not (lane.session and reason):
        raise Conflict(f"{lane.label} has not lost its state, so there is nothing to replay.")
    lane_sessions.mark_lost(lane.session, reason)
    _requeue_for_work(lane)
    lane_sessions.select_last_turn(lane)["is_replay_approved"] = True
    lane.save(update_fields=["session"])


def restart_lane(lane: Lane) -> None:
    """Queue `lane` to send the spec's first request again, with new sessions."""
    lane.head, lane.state, lane.session = None, None, lane.session and lane_sessions.build_session()
    lane_state.requeue_lane(lane, ())


def record_results(lane_calls: Iterable[tuple[Lane, ToolCall]], result: ToolResult) -> None:
    """Store a result that the user supplied. It is not executed, so it is never replayed."""
    for lane, call in lane_calls:
        if lane.claim or lane.status == Lane.Status.QUEUED:
            raise build_running_conflict(lane)
        lane_sessions.record_result(lane, replace(result, call_id=call.id))
        lane.save(update_fields=["session"])
