"""Finds the lanes whose tool results may depend on the calls of other lanes."""

from collections.abc import Iterable, Iterator, Sequence

from workspace.comparison.behaviours import to_canonical_json
from workspace.run_types import BaseLane, SerializedCall, SerializedMessage

SHARED_STATE_SENTENCE = (
    "The lanes share the state of an MCP server and made different calls to it, "
    "so one lane's calls may have changed another's results."
)


def list_shared_results(messages: Iterable[SerializedMessage]) -> set[str]:
    """Return the call ids of the results in `messages` that came from shared state."""
    return {
        result["call_id"]
        for message in messages
        if message["role"] == "tool"
        for result in message["results"]
        if result.get("shared_state")
    }


def _iter_shared_calls(lane: BaseLane) -> Iterator[tuple[int, SerializedCall]]:
    """Yield the turn index and the call of each result that `lane` received from shared state."""
    lane_turns = lane["turns"]
    for index in range(len(lane_turns) - 1):
        if call_ids := list_shared_results(lane_turns[index + 1].get("input", ())):
            yield from ((index, c) for c in lane_turns[index]["tool_calls"] if c["id"] in call_ids)


def list_lanes_sharing_state(lanes: Sequence[BaseLane]) -> list[str]:
    """Return the ids of the lanes that received such results, if their calls differ."""
    calls_by_lane = {
        lane["id"]: calls
        for lane in lanes
        if len(lane["turns"]) > 1
        and (
            calls := frozenset(
                (index, call["name"], to_canonical_json(call["arguments"]))
                for index, call in _iter_shared_calls(lane)
                if not lane["turns"][index].get("inherited")
            )
        )
    }
    if len(calls_by_lane) < 2:
        return []
    # A lane that is still running has not diverged just because it has made fewer calls so far.
    longest = max(calls_by_lane.values(), key=len)
    active_ids = {lane["id"] for lane in lanes if lane["status"] in ("queued", "running")}
    has_diverged = any(
        not calls <= longest if lane_id in active_ids else calls != longest
        for lane_id, calls in calls_by_lane.items()
    )
    return list(calls_by_lane) if has_diverged else []
