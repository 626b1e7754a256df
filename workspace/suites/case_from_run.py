"""Convert a lane's conversation into a test case that runs without user input."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from workspace.common.json_text import Json, JsonObject
from workspace.llm import importers
from workspace.llm.types import Message, Reply, Text, ToolCall, ToolMessage, ToolResult, UserMessage
from workspace.runs import turns
from workspace.runs.models import Lane
from workspace.spec import matchers
from workspace.spec.judging import find_step_ranges
from workspace.spec.models import Spec


class _Exchange(NamedTuple):
    input_messages: tuple[Message, ...]
    reply: Reply


@dataclass(frozen=True, slots=True)
class ReplayCase:
    fields: JsonObject  # a spec; if it has `steps`, they have no `expect`
    replies_by_step: tuple[tuple[Reply, ...], ...]  # the lane's replies to each sent step

    @property
    def replies(self) -> list[Reply]:
        return [reply for step_replies in self.replies_by_step for reply in step_replies]

    @property
    def calls(self) -> list[ToolCall]:
        return [call for reply in self.replies for call in reply.tool_calls]

    def to_expected_calls(self) -> list[JsonObject]:
        """Return an `expect` list for the whole conversation."""
        return [call for replies in self.replies_by_step for call in self._list_calls(replies)]

    def to_test_fields(self) -> JsonObject:
        """Return a spec that expects the lane's calls, each in the step in which it was made."""
        if not self.fields.get("steps"):
            return self.fields | {"expect": self.to_expected_calls()}
        steps = list(self.fields["steps"])
        for index, replies in enumerate(self.replies_by_step):
            steps[index] = steps[index] | {"expect": self._list_calls(replies)}
        return _omit_fields(self.fields, "expect") | {"steps": steps}

    def _list_calls(self, replies: Sequence[Reply]) -> list[JsonObject]:
        """An invalid call contributes only its name."""
        tool_names = {tool["name"] for tool in self.fields.get("tools", ())}
        defined_calls = [
            call for reply in replies for call in reply.tool_calls if call.name in tool_names
        ]
        # An invalid call is omitted if the model corrected it in another turn.
        corrected_names = (
            {call.name for call in defined_calls if call.valid} if len(replies) > 1 else ()
        )
        return [
            {"name": call.name}
            | ({"arguments": matchers.escape_literal(call.arguments)} if call.valid else {})
            for call in defined_calls
            if call.valid or call.name not in corrected_names
        ]


def is_replayed_from_start(spec: Spec) -> bool:
    """Return whether `messages` cannot replace earlier turns, which have a script or a state."""
    return bool(spec.steps or spec.simulated_user or spec.environment)


def build_replay_case(spec: Spec, lane: Lane, *, follow_ups_as_steps: bool = False) -> ReplayCase:
    """Build a case from `lane`'s conversation.

    Manually entered tool results become mock rules in `results`. Unless `is_replayed_from_start`,
    inherited turns become `messages`, and so do the turns before a follow-up that is not a step.
    """
    path = turns.load_path(lane)
    exchanges = [_Exchange(turns.get_input(turn), turns.get_reply(turn)) for turn in path]
    fields = _omit_fields(spec.to_json(), "title")
    history = list(spec.initial_messages)
    if not is_replayed_from_start(spec):
        inherited_count = sum(bool(turn.inherited) for turn in path)
        start_index = _find_start_index(history, exchanges, inherited_count, follow_ups_as_steps)
        history = _build_history(history, exchanges, start_index)
        exchanges = exchanges[start_index:]
        if len(history) > len(spec.initial_messages):
            # These fields apply only to the first user message.
            fields = _replace_messages(_omit_fields(fields, "prompt", "expect"), history)
            if start_index:
                fields.pop("tool_choice", None)
    # An environment executes the calls again, which a mock rule would prevent.
    if not spec.environment:
        _add_mock_rules(fields, spec, exchanges)
    replies = tuple(reply for _, reply in exchanges)
    if spec.simulated_user or not (opening_prompt := _get_plain_prompt(history[-1])):
        return ReplayCase(fields, (replies,))
    prompts, replies_by_step = _split_steps(opening_prompt, exchanges)
    sent_count = len(find_step_ranges(spec, (exchange.input_messages for exchange in exchanges)))
    prompts += (step.prompt for step in spec.steps[max(sent_count, 1) :])
    if spec.steps or len(prompts) > 1:
        if not (spec.steps or fields.get("prompt")):
            fields = _replace_messages(fields, history[:-1])
        fields = _omit_fields(fields, "prompt") | {"steps": [{"prompt": text} for text in prompts]}
    return ReplayCase(fields, replies_by_step)


def _omit_fields(fields: JsonObject, *keys: str) -> JsonObject:
    return {key: value for key, value in fields.items() if key not in keys}


def _get_plain_prompt(message: Message) -> str | None:
    """Return the text of a user message that a step can send, or None for any other message."""
    match message:
        case UserMessage(parts=[Text(text=text)]) if text.strip():
            return text
    return None


def _find_start_index(
    initial_messages: list[Message],
    exchanges: Sequence[_Exchange],
    inherited_count: int,
    follow_ups_as_steps: bool,
) -> int:
    """Return the index of the first turn to request again. Every later follow-up is a step."""
    follow_up_indexes = [
        index
        for index, (input_messages, _) in enumerate(exchanges)
        if UserMessage in map(type, input_messages)
    ]
    start_index = max(0, min(inherited_count, len(exchanges) - 1))
    for index in follow_up_indexes:
        if index <= start_index:
            continue
        opening_message = (exchanges[start_index].input_messages or initial_messages)[-1]
        # A step is sent only after a reply without calls, so it never accompanies a result.
        input_messages = exchanges[index].input_messages
        is_step = len(input_messages) == 1 and _get_plain_prompt(input_messages[0])
        if not (follow_ups_as_steps and is_step and _get_plain_prompt(opening_message)):
            start_index = index
    return start_index


def _build_history(
    initial_messages: list[Message], exchanges: Sequence[_Exchange], turn_index: int
) -> list[Message]:
    """Return the messages of the request for the turn at `turn_index`."""
    history = list(initial_messages)
    for index, (input_messages, reply) in enumerate(exchanges[: turn_index + 1]):
        history += input_messages if index == turn_index else (*input_messages, reply.as_message())
    return history


def _replace_messages(fields: JsonObject, history: Sequence[Message]) -> JsonObject:
    system_messages = [
        message for message in fields.get("messages") or () if message["role"] == "system"
    ]
    messages = [*system_messages, *importers.serialize_messages(tuple(history))]
    return fields | {"messages": messages} if messages else _omit_fields(fields, "messages")


def _split_steps(
    opening_prompt: str, exchanges: Sequence[_Exchange]
) -> tuple[list[str], tuple[tuple[Reply, ...], ...]]:
    """Return the prompt and the replies of each step."""
    prompts = [opening_prompt]
    replies_by_step: list[list[Reply]] = [[]]
    for index, (input_messages, reply) in enumerate(exchanges):
        texts = list(filter(None, map(_get_plain_prompt, input_messages))) if index else []
        if texts:
            prompts.append("\n\n".join(texts))
            replies_by_step.append([])
        replies_by_step[-1].append(reply)
    return prompts, tuple(map(tuple, replies_by_step))


def _add_mock_rules(fields: JsonObject, spec: Spec, exchanges: Sequence[_Exchange]) -> None:
    resolved_tool_names = {
        *spec.results,
        *(name for source in spec.mcp for name in source.tools or ()),
    }
    for (_, reply), (input_messages, _) in pairwise(exchanges):
        calls = {call.id: call for call in reply.tool_calls}
        tool_messages = (message for message in input_messages if isinstance(message, ToolMessage))
        for result in (result for message in tool_messages for result in message.results):
            call = calls.get(result.call_id)
            if (
                call
                and call.valid
                and call.kind != "approval"
                and call.name not in resolved_tool_names
            ):
                rules = fields.setdefault("results", {}).setdefault(call.name, [])
                rules.append(_build_mock_rule(call.arguments, result))


def _build_mock_rule(arguments: Json, result: ToolResult) -> JsonObject:
    rule = {"when": arguments, "error" if result.is_error else "result": result.content}
    return rule | ({"images": [image.url for image in result.images]} if result.images else {})
