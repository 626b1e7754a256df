"""Judges a lane's whole conversation against the `expect` of its spec and of each step."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from workspace.common.json_text import Json
from workspace.llm.types import AssistantMessage, Message, Reply, Text, UserMessage
from workspace.spec.expectations import (
    Expectation,
    RubricVerdict,
    Trajectory,
    evaluate_expectation,
)
from workspace.spec.models import Spec

MAX_LANE_FAILURES = 50


@dataclass(frozen=True, slots=True)
class Conversation:
    """A lane's replies, of which a fork inherited the first `inherited_count`."""

    replies: Sequence[Reply]
    inherited_count: int = 0
    step_ranges: Sequence[range] = ()  # for each step that was sent, the indexes of its replies
    state: Json = None  # the environment's final state; None if it is unavailable
    step_states: Mapping[int, Json] = field(default_factory=dict)  # at each step's end, by index
    verdicts: Mapping[str, RubricVerdict] = field(default_factory=dict)  # by rubric pointer


class RubricRequest(NamedTuple):
    """A rubric that needs a verdict on the turns at `turn_range`. Earlier turns are context."""

    pointer: str
    text: str
    step_index: int | None
    turn_range: range


class Judgement(NamedTuple):
    """If `passed` is None, `failures` explains why, or is empty if the spec has no `expect`."""

    passed: bool | None
    failures: list[str]
    pending_rubrics: list[RubricRequest]  # empty if no verdict can change `passed`


class _Scope(NamedTuple):
    expectation: Expectation
    step_index: int | None
    turn_range: range
    state: Json


def split_turn_inputs(history: Iterable[Message]) -> Iterator[list[Message]]:
    """Yield the messages that precede each reply in `history`."""
    messages: list[Message] = []
    for message in history:
        if isinstance(message, AssistantMessage):
            yield messages
            messages = []
        else:
            messages.append(message)


def find_step_ranges(spec: Spec, turn_inputs: Iterable[Sequence[Message]]) -> list[range]:
    """Return the turn indexes of each sent step, given the messages that each turn added.

    Any other user message is a follow-up, whose turns belong to no step.
    """
    if not spec.steps:
        return []
    ranges: list[range] = []
    is_in_step = False
    for index, messages in enumerate(turn_inputs):
        user_parts = [message.parts for message in messages if isinstance(message, UserMessage)]
        has_next_prompt = (
            len(ranges) < len(spec.steps) and (Text(spec.steps[len(ranges)].prompt),) in user_parts
        )
        if index == 0 or has_next_prompt:
            ranges.append(range(index, index + 1))
            is_in_step = True
        elif is_in_step := is_in_step and not user_parts:
            ranges[-1] = range(ranges[-1].start, index + 1)
    return ranges


def judge_conversation(spec: Spec, conversation: Conversation) -> Judgement:
    """The lane passes if it was sent every step and meets every `expect`."""
    failures: list[str] = []
    undecided: list[str] = []
    pending_rubrics: list[RubricRequest] = []
    for scope in _iter_scopes(spec, conversation):
        first_index = max(scope.turn_range.start, conversation.inherited_count)
        judged_range = range(first_index, scope.turn_range.stop)
        evaluation = evaluate_expectation(
            scope.expectation, _build_trajectory(conversation, scope, judged_range)
        )
        prefix = "" if scope.step_index is None else f"Step {scope.step_index + 1}: "
        failures += (prefix + message for message in evaluation.failures)
        undecided += (prefix + message for message in evaluation.undecided)
        pending_rubrics += (
            RubricRequest(*rubric, scope.step_index, judged_range)
            for rubric in evaluation.pending_rubrics
        )
    del failures[MAX_LANE_FAILURES:]
    if (sent_count := len(conversation.step_ranges)) < len(spec.steps):
        failures.append(_describe_unsent_step(sent_count, len(spec.steps), conversation.replies))
    if failures:
        return Judgement(False, failures, [])
    if undecided:
        return Judgement(None, undecided[:MAX_LANE_FAILURES], pending_rubrics)
    return Judgement(True if spec.has_expectations else None, [], [])


def _iter_scopes(spec: Spec, conversation: Conversation) -> Iterator[_Scope]:
    """Yield each `expect` with its turns, except that of a step whose turns are all inherited."""
    turn_count = len(conversation.replies)
    steps = zip(spec.step_expectations, conversation.step_ranges, strict=False)
    for index, (expectation, turn_range) in enumerate(steps):
        if expectation and turn_range.stop > conversation.inherited_count:
            is_last = turn_range.stop == turn_count
            state = conversation.state if is_last else conversation.step_states.get(index)
            yield _Scope(expectation, index, turn_range, state)
    if spec.expectation:
        yield _Scope(spec.expectation, None, range(turn_count), conversation.state)


def _build_trajectory(conversation: Conversation, scope: _Scope, judged_range: range) -> Trajectory:
    replies = conversation.replies
    return Trajectory(
        replies[judged_range.start : judged_range.stop],
        replies[scope.turn_range.start : judged_range.start],
        scope.state,
        any(reply.tool_calls for reply in replies[: conversation.inherited_count]),
        conversation.verdicts,
    )


def _describe_unsent_step(sent_count: int, step_count: int, replies: Sequence[Reply]) -> str:
    message = f"Step {sent_count + 1} of {step_count} was not sent"
    if replies and replies[-1].tool_calls:
        name = replies[-1].tool_calls[0].name
        return f"{message}: the conversation ended at a call to {name}."
    return f"{message}."
