"""A lane's behaviour: its calls in a canonical form that can be compared with `==`."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, TypeAlias

from workspace.common import json_text
from workspace.common.json_text import Json
from workspace.run_types import BaseLane, BaseTurn, SerializedCall

# "skipped": the request for this user message failed, and a follow-up was sent instead of a retry.
Ending: TypeAlias = Literal["", "refusal", "length", "bad_call", "skipped"]
ArgumentPath: TypeAlias = tuple[str | int, ...]


def _collect_leaves(value: Json, path: ArgumentPath, leaves: dict[ArgumentPath, str]) -> None:
    if value and isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            _collect_leaves(child, (*path, key), leaves)
    elif type(value) in (int, float):
        leaves[path] = repr(value)  # equals its JSON, and is 10x faster than the encoder
    elif path or value != {}:
        leaves[path] = json_text.dumps(value)


@dataclass(frozen=True, order=True)
class CanonicalCall:
    name: str
    arguments: str  # canonical JSON, or the raw text if `parsed` is false
    parsed: bool

    @cached_property
    def leaves(self) -> dict[ArgumentPath, str]:
        """The JSON text of each scalar or empty container in the arguments, by path."""
        if not self.parsed:
            return {(): self.arguments}
        leaves: dict[ArgumentPath, str] = {}
        _collect_leaves(json.loads(self.arguments), (), leaves)
        return leaves


@dataclass(frozen=True)
class BehaviourStep:
    """One turn's calls and ending. Text is excluded, because wording always differs."""

    calls: tuple[CanonicalCall, ...]
    ending: Ending = ""
    message_index: int = 0  # the user message that it replies to; 0 is the prompt
    turn_index: int = field(default=0, compare=False, repr=False)
    # `calls` as they sorted before redaction. Empty unless redaction changed their order.
    reordered_calls: tuple[CanonicalCall, ...] = field(default=(), compare=False, repr=False)


Behaviour: TypeAlias = tuple[BehaviourStep, ...]


def _normalize_number(literal: str) -> int | float:
    number = float(literal)
    return int(number) if number.is_integer() else number


def to_canonical_json(value: Json) -> str:
    """Serialize `value` with sorted keys and 1.0 as 1. `true` remains distinct from 1."""
    normalized = json.loads(json.dumps(value), parse_float=_normalize_number)
    return json.dumps(normalized, sort_keys=True, ensure_ascii=False, separators=(",", ":"))


def canonicalize_call(call: SerializedCall) -> CanonicalCall:
    if call["arguments"] is None:
        return CanonicalCall(call["name"], call.get("arguments_text", "").strip(), parsed=False)
    return CanonicalCall(call["name"], to_canonical_json(call["arguments"]), parsed=True)


def _has_malformed_call_error(lane: BaseLane) -> bool:
    return (error := lane.get("error")) is not None and error["kind"] == "bad_call"


def has_answered(lane: BaseLane) -> bool:
    """Return whether `lane` is done or wrote a malformed call. Provider errors do not count."""
    return lane["status"] == "done" or _has_malformed_call_error(lane)


def iter_turns(lane: BaseLane) -> Iterator[tuple[int, int, BaseTurn]]:
    """Yield `(message_index, turn_index, turn)`. Each follow-up increments `message_index`."""
    message_index = 0
    for turn_index, turn in enumerate(lane["turns"]):
        message_index += sum(message["role"] == "user" for message in turn.get("input", ()))
        yield message_index, turn_index, turn


def find_skipped_messages(lane: BaseLane) -> list[int]:
    """Return the indexes of user messages that the lane's model was sent but has no turn for."""
    skipped_indexes: list[int] = []
    next_index = 0
    for message_index, _, turn in iter_turns(lane):
        if not turn.get("inherited"):
            skipped_indexes += range(next_index, message_index)
        next_index = message_index + 1
    return skipped_indexes


def get_skipped_messages(steps: Behaviour) -> frozenset[int]:
    return frozenset(step.message_index for step in steps if step.ending == "skipped")


def get_call_order(turn: BaseTurn) -> list[int]:
    """Return the indexes of the turn's calls in the order that breaks ties in their alignment.

    A redacted turn has `call_order` if its placeholders sort unlike the values that they replace.
    """
    calls = [canonicalize_call(call) for call in turn["tool_calls"]]
    return turn.get("call_order") or sorted(range(len(calls)), key=calls.__getitem__)


def _build_step(message_index: int, turn_index: int, turn: BaseTurn) -> BehaviourStep:
    calls = [canonicalize_call(call) for call in turn["tool_calls"]]
    reordered_calls = tuple(calls[index] for index in turn.get("call_order", ()))
    stop = turn.get("stop")
    ending: Ending = stop if stop in ("refusal", "length") else ""
    return BehaviourStep(tuple(sorted(calls)), ending, message_index, turn_index, reordered_calls)


def extract_behaviour(lane: BaseLane) -> Behaviour:
    steps = [
        _build_step(message_index, turn_index, turn)
        for message_index, turn_index, turn in iter_turns(lane)
        if not turn.get("inherited")
    ]
    if _has_malformed_call_error(lane):
        steps[-1:] = [replace(steps[-1] if steps else BehaviourStep(()), ending="bad_call")]
    steps += (
        BehaviourStep((), "skipped", message_index) for message_index in find_skipped_messages(lane)
    )
    # Text-only turns are omitted: their number depends on which calls the user has answered.
    significant_steps = (step for step in steps if step.calls or step.ending)
    return tuple(sorted(significant_steps, key=lambda step: step.message_index))
