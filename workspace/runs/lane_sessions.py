"""Reads and updates `Lane.session`, the record of the calls that belong to one lane.

The state itself is in the memory of one process. The record says which process that is, and which
calls produced the state, so that its loss is detected and the calls can be replayed.
"""

from collections.abc import Mapping

from django.conf import settings

from workspace.llm.types import ToolCall, ToolResult
from workspace.run_types import SerializedCallState, SerializedSession, StoredSession
from workspace.runs import turns
from workspace.runs.models import Lane
from workspace.runtime import leases

PROCESS_EXITED_REASON = "the Sidecall process that held it has stopped"
INTERRUPTED_CALL_MESSAGE = "No result was received before the call was interrupted."


def build_session(
    executed: list[list[str]] | None = None, lost_reason: str | None = None
) -> StoredSession:
    return {
        "id": "",
        "process": "",
        "executed": executed or [],
        "lost_reason": lost_reason if executed else None,
        "has_state": False,
        "turn": "",
        "calls": {},
        "approved_call": None,
        "is_replay_approved": False,
        "replay": None,
        "tracebacks": [],
    }


def describe_failed_call(error: str) -> str:
    return f"{error} The call may or may not have run."


def describe_interrupted_call() -> str:
    return describe_failed_call(INTERRUPTED_CALL_MESSAGE)


def copy_session(source: Lane, turn_ids: Mapping[str, str], reason: str) -> StoredSession:
    """Return the record of a copy of `source`. `turn_ids` maps each copied turn to its copy."""
    executed = source.session["executed"] if source.session else []
    copied = [[turn_ids[turn_id], call_id] for turn_id, call_id in executed if turn_id in turn_ids]
    return build_session(copied, reason)


def mark_lost(session: StoredSession, reason: str) -> None:
    """Record the first `reason`. A session that has executed no call has nothing to lose."""
    if session["executed"]:
        session["lost_reason"] = session["lost_reason"] or reason
    session["id"] = session["process"] = ""


def discard_state(lane: Lane, reason: str) -> None:
    """Like `mark_lost`, when the stored `state` no longer matches the conversation either."""
    if lane.session:
        mark_lost(lane.session, reason)
        lane.state, lane.session["has_state"] = None, False


def is_process_reachable(process: str) -> bool:
    is_cluster_node = settings.CLUSTER and not leases.is_process_dead(process)
    return process == leases.PROCESS_ID or is_cluster_node


def get_holding_process(lane: Lane) -> str | None:
    """Return the process that holds the lane's state, unless it is known to have stopped."""
    process = lane.session["process"] if lane.session else ""
    return process if process and is_process_reachable(process) else None


def get_lost_reason(lane: Lane) -> str | None:
    if not (session := lane.session):
        return None
    if session["lost_reason"] or not session["executed"] or lane.claim:
        return session["lost_reason"]
    return None if get_holding_process(lane) else PROCESS_EXITED_REASON


def get_call_states(lane: Lane) -> dict[str, SerializedCallState]:
    """Return the states of the last turn's calls, by call id."""
    if not (session := lane.session) or session["turn"] != str(lane.head):
        return {}
    if lane.status in Lane.ACTIVE:
        return dict(session["calls"])
    interrupted: SerializedCallState = {"status": "failed", "error": describe_interrupted_call()}
    return {
        call_id: interrupted if state["status"] == "running" else state
        for call_id, state in session["calls"].items()
    }


def find_result(lane: Lane, call: ToolCall) -> ToolResult | None:
    if not (session := lane.session) or session["turn"] != str(lane.head):
        return None
    state = session["calls"].get(call.id)
    return turns.parse_tool_result(state["result"]) if state and "result" in state else None


def select_last_turn(lane: Lane) -> StoredSession:
    """Return the lane's record, after discarding the call states of an earlier turn."""
    session = lane.session = lane.session or build_session()
    if session["turn"] != str(lane.head):
        session["turn"], session["calls"] = str(lane.head), {}
    return session


def record_result(lane: Lane, result: ToolResult) -> None:
    state: SerializedCallState = {"status": "done", "result": turns.to_json(result)}
    select_last_turn(lane)["calls"][result.call_id] = state


def serialize_session(lane: Lane, session: StoredSession) -> SerializedSession:
    return {
        "lost_reason": get_lost_reason(lane),
        "executed_calls": [{"turn": turn, "call": call} for turn, call in session["executed"]],
        "replay": session["replay"],
        "tracebacks": session["tracebacks"],
    }
