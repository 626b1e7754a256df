"""Extracts the request content that is not in a run's spec, for diffing."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from workspace.common.json_text import Json, JsonObject
from workspace.comparison import to_canonical_json
from workspace.run_types import SerializedCall, SerializedLane, SerializedMessage, list_tool_results
from workspace.runs.models import Run


def _enumerate_items(items: Iterable[Json]) -> JsonObject:
    return {str(number): item for number, item in enumerate(items, 1)}


def _list_follow_ups(
    lane: SerializedLane, pending_messages: list[SerializedMessage] | None, step_prompts: list[str]
) -> list[str]:
    """Return the lane's user messages, without `step_prompts`, which the spec already has."""
    messages = [message for turn in lane["turns"] for message in turn["input"]]
    # An active lane's pending messages are also the input of its unfinished turn.
    if not (lane["turns"] and lane["turns"][-1]["stop"] is None):
        messages += pending_messages or ()
    texts = [
        "\n".join(
            part["text"] if part["type"] == "text" else part["url"] for part in message["parts"]
        )
        for message in messages
        if message["role"] == "user"
    ]
    for prompt in step_prompts:
        if prompt in texts:
            texts.remove(prompt)
    return texts


def _list_inherited_turns(lane: SerializedLane) -> list[JsonObject]:
    return [
        {
            "text": turn["text"],
            "calls": [
                {"name": call["name"], "arguments": call["arguments"]}
                for call in turn["tool_calls"]
            ],
        }
        for turn in lane["turns"]
        if turn["inherited"]
    ]


def describe_conversation(run: Run, lanes: Sequence[SerializedLane]) -> JsonObject:
    """Return the follow-ups and a fork's inherited turns, both numbered from 1."""
    pending_by_lane = {
        str(lane_id): pending_messages
        for lane_id, pending_messages in run.lanes.values_list("id", "pending_messages")
    }
    step_prompts = [step["prompt"] for step in run.spec.get("steps", ())[1:]]
    follow_ups = max(
        (_list_follow_ups(lane, pending_by_lane[lane["id"]], step_prompts) for lane in lanes),
        key=len,
    )
    inherited_turns = max(map(_list_inherited_turns, lanes), key=len)
    return {
        "follow_ups": _enumerate_items(follow_ups),
        "inherited_turns": _enumerate_items(inherited_turns),
    }


def collect_tool_results(lanes: Sequence[SerializedLane]) -> dict[str, list[Json]]:
    """Return the distinct results that each call received, keyed by `name(arguments)`."""
    results: dict[str, dict[str, Json]] = defaultdict(dict)
    for lane in lanes:
        calls: dict[str, SerializedCall] = {}
        for turn in lane["turns"]:
            for result in list_tool_results(turn):
                if call := calls.get(result["call_id"]):
                    value = (
                        {"error": result["content"]} if result["is_error"] else result["content"]
                    )
                    signature = f"{call['name']}({to_canonical_json(call['arguments'])})"
                    results[signature][to_canonical_json(value)] = value
            calls = {call["id"]: call for call in turn["tool_calls"]}
    return {
        signature: [values[key] for key in sorted(values)] for signature, values in results.items()
    }
