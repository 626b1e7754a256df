"""Builds the voter's view from an allow-list, so that new lane fields cannot leak. No I/O.

Call ids, key order, spacing, number forms, stop reasons, reasoning, usage, notices, error wording
and timings all identify providers, so none of them is copied.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import assert_never, cast

from workspace.arena.types import (
    BattleQuestion,
    BlindAnswer,
    BlindAnswers,
    BlindCall,
    BlindText,
    BlindToolMessage,
    BlindToolResult,
    BlindTurn,
    BlindUserMessage,
    Contender,
    QuestionMessage,
)
from workspace.common import json_pointer, json_strings, json_text
from workspace.common.formatting import sum_if_complete
from workspace.common.json_text import Json
from workspace.comparison import compare_lanes, has_answered, to_canonical_json
from workspace.comparison.alignment import align_behaviours, index_slots, locate_calls
from workspace.comparison.behaviours import (
    canonicalize_call,
    extract_behaviour,
    get_skipped_messages,
)
from workspace.comparison.conversation_types import AlignedConversation
from workspace.comparison.identity_leaks import (
    IdentityLeakDetector,
    build_call_id_masker,
    strip_inline_reasoning,
)
from workspace.comparison.verdicts import (
    TurnSummary,
    are_lane_calls_valid,
    compute_verdict,
    list_non_inherited_turns,
)
from workspace.llm import importers
from workspace.llm.types import AssistantMessage, Message, Text, ToolMessage, UserMessage
from workspace.run_types import (
    BaseLane,
    BaseTurn,
    SerializedCall,
    SerializedLane,
    SerializedMessage,
)
from workspace.spec.models import Spec

# Some providers forward a malformed call and others only report it, so all are shown as this.
MALFORMED_CALL: BlindCall = {
    "name": "malformed call",
    "arguments": None,
    "arguments_text": "",
    "valid": False,
    "problems": [{"pointer": "", "rule": "json", "message": "The model wrote a malformed call."}],
}
# Replaces the name of the model that answered a turn before a fork.
INHERITED_FROM = "an earlier run"
# Replaces refusal text, which often comes from a provider's content filter.
REFUSAL_TEXT = "[The request was declined.]"

IDENTITY_LEAK_REASON = "A model revealed its identity."
# Stored in `Battle.void` and compared later, so this text must not change.
CANCELLED_REASON = "It was stopped before both sides had answered."
PROVIDER_ERROR_REASONS = {
    "auth": "A provider rejected its API key.",
    "not_found": "A provider did not find the requested model.",
    "bad_request": "A provider rejected the request.",
    "rate_limit": "A provider's rate limit was reached.",
    "connection": "A provider could not be reached.",
    "timeout": "A request to a provider timed out.",
    "cut": "A provider's reply was truncated.",
    "setup": "A provider is not configured, so no request was sent to it.",
    "tool": "A tool returned no result.",
    "state_lost": "The state of the tools was lost.",
    "budget": "A shared connection has exhausted its budget.",
}


def build_question(spec: Spec) -> BattleQuestion:
    return {
        "system": "\n\n".join(filter(None, [spec.system, _get_history_system_prompt(spec)])),
        "messages": [
            item for message in spec.initial_messages for item in _iter_question_messages(message)
        ],
        "tools": importers.serialize_tools(spec.neutral_tools),
    }


def _get_history_system_prompt(spec: Spec) -> str:
    return importers.parse_messages(spec.messages)[0] if spec.messages else ""


def _iter_question_messages(message: Message) -> Iterator[QuestionMessage]:
    match message:
        case UserMessage(parts=parts):
            text = "\n".join(
                part.text if isinstance(part, Text) else f"[{part.type}]" for part in parts
            )
            yield {"role": "user", "text": text}
        case AssistantMessage(text=text, tool_calls=calls):
            call_texts = (f"{call.name}({to_canonical_json(call.arguments)})" for call in calls)
            yield {"role": "assistant", "text": "\n".join(filter(None, [text, *call_texts]))}
        case ToolMessage(results=results):
            for result in results:
                yield {
                    "role": "tool",
                    "text": f"{result.name}: {to_canonical_json(result.content)}",
                }
        case _:
            assert_never(message)


def anonymize_lane(lane: SerializedLane) -> list[BlindTurn]:
    """Return the anonymized turns of `lane`, which must satisfy `has_answered`."""
    mask_call_ids = build_call_id_masker(
        call["id"] for turn in lane["turns"] for call in turn["tool_calls"]
    )
    turns = [
        _anonymize_turn(turn, mask_call_ids if index else str)
        for index, turn in enumerate(lane["turns"])
    ]
    if not turns:
        turns.append({"input": [], "text": "", "tool_calls": []})
    if lane["error"] and MALFORMED_CALL not in turns[-1]["tool_calls"]:
        turns[-1]["tool_calls"].append(MALFORMED_CALL)
    return turns


def _anonymize_turn(turn: BaseTurn, mask_ids: Callable[[str], str]) -> BlindTurn:
    is_refusal = turn["refusal"] or turn["stop"] == "refusal"
    parts = strip_inline_reasoning(turn["text"]), REFUSAL_TEXT if is_refusal else ""
    calls = [_anonymize_call(call, mask_ids) for call in turn["tool_calls"]]
    blind_turn: BlindTurn = {
        "input": [_anonymize_input(message, mask_ids) for message in turn["input"]],
        "text": mask_ids("\n\n".join(filter(None, parts))),
        "tool_calls": sorted(
            calls,
            key=lambda call: (
                call is MALFORMED_CALL,
                canonicalize_call(cast(SerializedCall, call)),
            ),
        ),
    }
    if turn.get("inherited"):
        blind_turn["inherited"] = INHERITED_FROM
    return blind_turn


def _anonymize_call(call: SerializedCall, mask_ids: Callable[[str], str]) -> BlindCall:
    if call["arguments"] is None:
        return MALFORMED_CALL
    arguments = json_strings.map_strings(
        json_text.loads(to_canonical_json(call["arguments"])), mask_ids
    )
    problems = sorted((p["pointer"], p["rule"], mask_ids(p["message"])) for p in call["problems"])
    return {
        "name": call["name"],
        "arguments": arguments,
        "arguments_text": to_canonical_json(arguments),
        "valid": call["valid"],
        "problems": [
            {"pointer": pointer, "rule": rule, "message": text} for pointer, rule, text in problems
        ],
    }


def _anonymize_input(
    message: SerializedMessage, mask_ids: Callable[[str], str]
) -> BlindUserMessage | BlindToolMessage:
    if message["role"] == "user":
        texts: list[BlindText] = [
            {"text": part["text"] if part["type"] == "text" else "[image]"}
            for part in message["parts"]
        ]
        blind_message: BlindUserMessage = {"role": "user", "parts": texts}
        return blind_message | {"simulated": True} if message.get("simulated") else blind_message
    results: list[BlindToolResult] = [
        {
            "name": result["name"],
            "content": json_strings.map_strings(result["content"], mask_ids),
            "is_error": result["is_error"],
        }
        for result in message["results"]
    ]
    return {"role": "tool", "results": sorted(results, key=to_canonical_json)}


def compare_answers(a: Sequence[BlindTurn], b: Sequence[BlindTurn]) -> BlindAnswers:
    """Return both answers, with `differs` and `unmatched` set on each tool call."""
    # Alignment reads only the fields that a blind turn has.
    lanes = [cast(BaseLane, {"turns": turns}) for turns in (a, b)]
    behaviours = [extract_behaviour(lane) for lane in lanes]
    slots = align_behaviours(behaviours)
    slots_by_side = index_slots(slots)

    def mark_differences(side: int) -> BlindAnswer:
        turns: list[BlindTurn] = [
            {
                **turn,
                "tool_calls": [
                    {**call, "differs": [], "unmatched": False} for call in turn["tool_calls"]
                ],
            }
            for turn in (a, b)[side]
        ]
        unanswered_messages = get_skipped_messages(behaviours[1 - side])
        for turn_index, call_index, index in locate_calls(lanes[side], side, slots_by_side[side]):
            slot, call = slots[index], turns[turn_index]["tool_calls"][call_index]
            if other := slot.calls.get(1 - side):
                leaves = slot.calls[side].leaves.items()
                paths = (path for path, value in leaves if other.leaves.get(path) != value)
                call["differs"] = list(map(json_pointer.join_keys, paths))
            else:
                call["unmatched"] = slot.message_index not in unanswered_messages
        # Stop reasons and expectations are withheld, so the verdict depends on the calls alone.
        non_inherited_turns = [
            TurnSummary("end", [call["valid"] for call in turn["tool_calls"]])
            for turn in list_non_inherited_turns(lanes[side])
        ]
        return {"turns": turns, "verdict": compute_verdict({"status": "done"}, non_inherited_turns)}

    return {"a": mark_differences(0), "b": mark_differences(1)}


def align_answers(answers: BlindAnswers) -> AlignedConversation | None:
    """Return the rows of a ballot. They are computed from `answers`, so they reveal nothing more.

    Nothing is collapsed, since a voter also judges wording, and neither side is the reference.
    """
    lanes = [
        cast(BaseLane, {"id": side, "label": side, "column": column, "status": "done", **answer})
        for column, (side, answer) in enumerate((("a", answers["a"]), ("b", answers["b"])))
    ]
    if conversation := compare_lanes(lanes)["conversation"]:
        conversation["collapsed"], conversation["diverging_labels"] = [], ""
        for layout in conversation["lanes"].values():
            layout["cells"] = [cell | {"difference": None} for cell in layout["cells"]]
    return conversation


def build_leak_detector(spec: Spec, lanes: Sequence[SerializedLane]) -> IdentityLeakDetector:
    """Return a detector of the lanes' model names, excluding words in the user's input."""
    user_input: list[Json] = [build_question(spec), [column.system for column in spec.models]]
    for lane in lanes:
        for message in (message for turn in lane["turns"] for message in turn["input"]):
            if message.get("simulated"):  # it can repeat a name that the model has revealed
                continue
            if message["role"] == "user":
                user_input += [part["text"] for part in message["parts"] if part["type"] == "text"]
            else:
                # An error result may be a validation message that quotes the model's output.
                user_input += [r["content"] for r in message["results"] if not r["is_error"]]
    return IdentityLeakDetector(
        {lane["model"] for lane in lanes},
        "\n".join(json_strings.iter_strings(user_input, include_keys=True)),
    )


def get_void_reason(lane: SerializedLane, leak_detector: IdentityLeakDetector) -> str:
    """Return why `lane` cannot be voted on, without identifying its model, or "" if it can."""
    if not has_answered(lane):
        if lane["status"] != "failed":
            return CANCELLED_REASON
        return PROVIDER_ERROR_REASONS.get(
            lane["error"]["kind"] if lane["error"] else "", "A provider failed."
        )
    model_output = [
        [turn["text"], [[call["name"], call["arguments"]] for call in turn["tool_calls"]]]
        for turn in anonymize_lane(lane)
    ]
    texts = set(json_strings.iter_strings(model_output, include_keys=True))
    return IDENTITY_LEAK_REASON if any(map(leak_detector.contains_leak, texts)) else ""


def build_contender(lane: SerializedLane) -> Contender:
    """Return the identity and measurements of `lane`, which are revealed after the vote."""
    non_inherited_turns = list_non_inherited_turns(lane)
    return {
        "model": lane["model"],
        "label": lane["label"],
        "local": lane["local"],
        "valid": False if lane["error"] else are_lane_calls_valid(lane),
        "duration": sum_if_complete(turn["duration"] for turn in non_inherited_turns),
        "cost": sum_if_complete(turn["cost"] for turn in non_inherited_turns),
    }
