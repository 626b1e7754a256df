"""Lists the calls that produced a lane's state, and compares their results after a replay."""

from collections.abc import Iterator, Sequence

from workspace.common.text import truncate_text
from workspace.comparison import to_canonical_json
from workspace.llm.dialects.encoding import serialize_content
from workspace.llm.types import ToolCall, ToolMessage, ToolResult
from workspace.run_types import ReplayDifference, ReplayReport
from workspace.runs import lane_sessions, turns
from workspace.runs.models import Lane

_MAX_EXCERPT_LENGTH = 500
_MAX_DIFFERENCES = 20


def list_executed_calls(lane: Lane) -> list[tuple[ToolCall, ToolResult | None]]:
    """Return each executed call of the conversation with its result, in order of execution."""
    path = turns.load_path(lane)
    next_inputs = [*(turn.input for turn in path[1:]), lane.pending_messages or []]

    def iter_calls() -> Iterator[tuple[tuple[str, str], tuple[ToolCall, ToolResult | None]]]:
        for turn, next_input in zip(path, next_inputs, strict=False):
            results = {
                result.call_id: result
                for message in turns.parse_messages(next_input)
                if isinstance(message, ToolMessage)
                for result in message.results
            }
            for call in turns.get_reply(turn).tool_calls:
                unsent_result = lane_sessions.find_result(lane, call) if turn is path[-1] else None
                yield (str(turn.id), call.id), (call, results.get(call.id, unsent_result))

    calls = dict(iter_calls())
    executed = lane.session["executed"] if lane.session else []
    return [calls[key] for turn_id, call_id in executed if (key := (turn_id, call_id)) in calls]


def _format_result(result: ToolResult) -> str:
    text = serialize_content(result.content)
    return truncate_text(f"Error: {text}" if result.is_error else text, _MAX_EXCERPT_LENGTH)


def compare_results(original: ToolResult | None, replayed: ToolResult) -> ReplayDifference | None:
    def to_comparable(result: ToolResult) -> object:
        return to_canonical_json(result.content), result.is_error, result.images

    if original is None or to_comparable(original) == to_comparable(replayed):
        return None
    return {
        "call_id": replayed.call_id,
        "name": replayed.name,
        "original": _format_result(original),
        "replayed": _format_result(replayed),
    }


def build_report(results: Sequence[tuple[ToolResult | None, ToolResult]]) -> ReplayReport:
    """`results` has the original and the replayed result of each call."""
    differences = [difference for pair in results if (difference := compare_results(*pair))]
    return {
        "call_count": len(results),
        "difference_count": len(differences),
        "differences": differences[:_MAX_DIFFERENCES],
    }
