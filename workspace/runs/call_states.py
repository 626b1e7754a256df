"""Reads the stored state of calls whose results have not been sent to the model yet."""

from collections.abc import Sequence
from uuid import UUID

from workspace.executors import tool_results
from workspace.llm.types import Reply, ToolCall, ToolResult
from workspace.run_types import SerializedCallState
from workspace.runs import lane_sessions, turns
from workspace.runs.models import Answer, Lane


def read_last_reply(lane: Lane) -> tuple[int, Reply]:
    """Return the lane's round number and its last reply."""
    path = turns.load_path(lane)
    last_reply = turns.get_reply(path[-1]) if path else Reply("error")
    return turns.compute_round(turns.build_history(path)), last_reply


def find_answers(run_id: UUID, round_: int, calls: Sequence[ToolCall]) -> dict[str, Answer]:
    """Return the stored `Answer` rows (shared tool results) of `calls`, keyed by call id."""
    stored = {answer.call: answer for answer in Answer.objects.filter(run_id=run_id, round=round_)}
    if not stored:
        return {}
    return {
        call.id: stored[key]
        for call in calls
        if (key := tool_results.compute_call_key(call)) in stored
    }


def get_error_message(answer: Answer) -> str:
    """Return the error message of an `answer` whose status is `failed`."""
    return lane_sessions.describe_failed_call(
        answer.error or lane_sessions.INTERRUPTED_CALL_MESSAGE
    )


def build_error_result(call: ToolCall, answer: Answer) -> ToolResult:
    return ToolResult(call.id, call.name, get_error_message(answer), is_error=True)


def _serialize_answer(call_id: str, answer: Answer) -> SerializedCallState:
    state: SerializedCallState = {"status": answer.status}
    if answer.result is not None:
        state["result"] = answer.result | {"call_id": call_id}
    elif answer.status == "failed":
        state["error"] = get_error_message(answer)
    return state


def read_call_states(lane: Lane) -> dict[str, SerializedCallState]:
    """Return each call's state by call id, while the lane's last turn lacks a result."""
    if not lane.waiting:
        return {}
    round_, last_reply = read_last_reply(lane)
    answers = find_answers(lane.run_id, round_, last_reply.tool_calls)
    shared = {call_id: _serialize_answer(call_id, answer) for call_id, answer in answers.items()}
    return shared | lane_sessions.get_call_states(lane)
