"""Exports and imports the record of a lane's executed calls. Tracebacks are never exported."""

from collections.abc import Callable, Sequence
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from workspace.llm.types import ToolResult
from workspace.run_types import (
    ReplayReport,
    SerializedCallState,
    SerializedLane,
    SerializedSession,
    SerializedToolResult,
    StoredSession,
)
from workspace.runs import lane_sessions, turns
from workspace.runs.models import Turn
from workspace.sharing.redaction import Scrubber
from workspace.sharing.types import ExportedSession

IMPORT_REASON = "an imported run has only the conversation"


def export_session(
    lane: SerializedLane,
    session: SerializedSession,
    scrubber: Scrubber,
    redact_result: Callable[[SerializedToolResult], SerializedToolResult],
) -> ExportedSession:
    def redact_state(state: SerializedCallState) -> SerializedCallState:
        if "result" in state:
            return {"status": "done", "result": redact_result(state["result"])}
        error = state.get("error") or lane_sessions.describe_interrupted_call()
        return {"status": "failed", "error": scrubber.redact_error(error)}

    turn_indexes = {turn["id"]: index for index, turn in enumerate(lane["turns"])}
    return {
        "executed_calls": [
            {"turn": turn_indexes[call["turn"]], "call": scrubber.redact_content(call["call"])}
            for call in session["executed_calls"]
            if call["turn"] in turn_indexes
        ],
        "call_states": {
            scrubber.redact_content(call_id): redact_state(state)
            for call_id, state in lane["call_states"].items()
        },
        "replay": scrubber.redact_error(session["replay"]),
    }


class _ExecutedCallRecord(BaseModel, defer_build=True):
    turn: int
    call: str


class _ResultRecord(BaseModel, defer_build=True):
    status: Literal["done"]
    result: ToolResult


class _FailureRecord(BaseModel, defer_build=True):
    status: Literal["failed"]
    error: str


class SessionRecord(BaseModel, defer_build=True):
    executed_calls: list[_ExecutedCallRecord] = []
    call_states: dict[
        str, Annotated[_ResultRecord | _FailureRecord, Field(discriminator="status")]
    ] = {}
    replay: ReplayReport | None = None


def import_session(record: SessionRecord, path: Sequence[Turn], has_state: bool) -> StoredSession:
    """Return a session whose state is lost. Each call of `path` is listed at most once."""
    calls_by_position = {
        (index, call["id"]): [str(turn.id), call["id"]]
        for index, turn in enumerate(path)
        for call in turn.reply["tool_calls"]
    }
    positions = dict.fromkeys((item.turn, item.call) for item in record.executed_calls)
    executed = [calls_by_position[key] for key in positions if key in calls_by_position]
    session = lane_sessions.build_session(executed, IMPORT_REASON)
    session["has_state"], session["replay"] = has_state, record.replay
    session["turn"] = str(path[-1].id) if path else ""
    for call_id, state in record.call_states.items():
        session["calls"][call_id] = (
            {"status": "done", "result": turns.to_json(state.result)}
            if isinstance(state, _ResultRecord)
            else {"status": "failed", "error": state.error}
        )
    return session
