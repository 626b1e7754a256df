"""Parses a conversation in any dialect's format.

The dialects' content blocks do not overlap, so one parser handles them all.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from workspace.common import documents, json_text
from workspace.common.json_text import Json
from workspace.common.memoization import get_or_compute, get_token
from workspace.llm.assembler import generate_call_ids
from workspace.llm.importers.attachments import parse_attachment, parse_base64_image
from workspace.llm.importers.fields import FieldReader, build_input_error, require_type
from workspace.llm.schema.error_messages import preview_json
from workspace.llm.types import (
    AssistantMessage,
    File,
    Image,
    Message,
    Part,
    Text,
    ToolCall,
    ToolMessage,
    ToolResult,
    UserMessage,
)

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human", "user_input"), "user"),
    **dict.fromkeys(("assistant", "model", "model_output"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_CALL_TYPES = ("tool_use", "function_call", "custom_tool_call")
_RESULT_TYPES = (
    "tool_result",
    "function_call_output",
    "custom_tool_call_output",
    "function_result",
)
_REASONING_TYPES = ("thinking", "redacted_thinking", "reasoning", "thought")
_CALL_ID_KEYS = ("tool_call_id", "call_id", "tool_use_id", "id")
_FILE_ROLE_ERROR = "Files are allowed only in user messages."


def parse_messages(value: Json, pointer: str = "/messages") -> tuple[str, tuple[Message, ...]]:
    """Return the system prompt and the message history."""
    documents.check_nesting(value)
    return parse_history(value, pointer)


def parse_history(value: Json, pointer: str) -> tuple[str, tuple[Message, ...]]:
    """`parse_messages` for a `value` whose nesting the caller has checked."""
    history = _HistoryBuilder()
    items = [value] if isinstance(value, str) else require_type(value, list, pointer)
    starts = [index for index, item in enumerate(items) if index and _starts_assistant_turn(item)]
    for start, end in pairwise((0, *starts, len(items)) if items else ()):
        history.add_turn(items[start:end], pointer, start)
    return "\n\n".join(filter(None, history.system_prompts)), history.build_messages()


def _starts_assistant_turn(item: Json) -> bool:
    if not isinstance(item, dict):
        return False
    if (kind := item.get("type")) in (None, "message"):
        return item.get("role") in ("assistant", "model")
    return kind in _CALL_TYPES or kind in _REASONING_TYPES


def find_cache_marks(value: Json) -> Iterator[str]:
    """Yield the name of each cache mark on the messages and content blocks in `value`."""
    if isinstance(value, list):
        for item in value:
            yield from find_cache_marks(item)
    elif isinstance(value, dict):
        yield from (name for name in ("cache_control", "cachePoint") if value.get(name))
        yield from find_cache_marks(value.get("content"))


def extract_text(parent: FieldReader, *names: str) -> str:
    """Return the text of a field that is a string, a list of blocks or an object with `parts`."""
    value = parent.get_value(*names)
    if isinstance(value, dict) and "parts" in value:
        return extract_text(parent.get_object(*names), "parts")
    return "\n\n".join(
        filter(None, (block.get_text("text") for block in _get_blocks(parent, *names)))
    )


def _get_blocks(parent: FieldReader, *names: str) -> list[FieldReader]:
    value, pointer = parent.get_value(*names), parent.get_pointer(*names)
    items = [(value, pointer)] if isinstance(value, str | dict) else parent.iter_items(*names)
    return [
        FieldReader({"text": item} if isinstance(item, str) else item, pointer)
        for item, pointer in items
    ]


class _ParsedTurn(NamedTuple):
    system_prompts: list[str]
    messages: tuple[Message, ...]
    generated_id_count: int  # including those of earlier turns
    ends_with_assistant: bool


class _HistoryBuilder:
    def __init__(self, generated_id_count: int = 0) -> None:
        self.system_prompts: list[str] = []
        self._messages: list[Message] = []
        self._role = ""
        self._parts: list[Part] = []
        self._reasoning: list[str] = []
        self._calls: list[ToolCall] = []
        self._results: list[ToolResult] = []
        self._pending_calls: dict[str, ToolCall] = {}
        self._ids_by_name: defaultdict[str, deque[str]] = defaultdict(deque)
        self._generated_id_count = generated_id_count

    def add_turn(self, items: list[Json], pointer: str, start: int) -> None:
        """Add the items from one assistant turn up to the next. `start` is the first one's index.

        A turn resets the pending calls, so its result can be cached on its first item, unless it
        merges with an adjacent assistant message.
        """
        if self._role != "assistant":
            key = (_ParsedTurn, self._generated_id_count, *map(get_token, items[1:]))
            turn = get_or_compute(items[0], key, partial(self._parse_turn, items, pointer, start))
            if not turn.ends_with_assistant:
                self._switch_role("")
                self.system_prompts += turn.system_prompts
                self._messages += turn.messages
                self._generated_id_count = turn.generated_id_count
                return
        self._add_items(items, pointer, start)

    def _parse_turn(self, items: list[Json], pointer: str, start: int) -> _ParsedTurn:
        builder = _HistoryBuilder(self._generated_id_count)
        builder._add_items(items, pointer, start)
        ends_with_assistant = builder._role == "assistant"
        return _ParsedTurn(
            builder.system_prompts,
            builder.build_messages(),
            builder._generated_id_count,
            ends_with_assistant,
        )

    def _add_items(self, items: list[Json], pointer: str, start: int) -> None:
        for index, item in enumerate(items, start):
            message = {"role": "user", "content": item} if isinstance(item, str) else item
            self._add_item(FieldReader(message, f"{pointer}/{index}"))

    def _add_item(self, item: FieldReader) -> None:
        kind = item.get_text("type")
        if kind in _REASONING_TYPES:
            self._switch_role("assistant")
        if kind in (*_CALL_TYPES, *_RESULT_TYPES, *_REASONING_TYPES):
            self._add_block(item, "assistant")
            return
        role_name = item.get_text("role") or kind or ("user" if item.find_key("parts") else "")
        role = _ROLES.get(role_name.lower())
        if role is None:
            cause = f"Unknown role {preview_json(role_name)}" if role_name else "“role” is missing"
            raise build_input_error(item.pointer, f"{cause}. Use system, user, assistant or tool.")
        if role == "system":
            self.system_prompts.append(extract_text(item, "content", "parts"))
        elif role == "tool" and (item.find_key("content") or not item.find_key("parts")):
            self._add_result(item)
        else:
            self._add_message(item, role)

    def build_messages(self) -> tuple[Message, ...]:
        self._switch_role("")
        return tuple(self._messages)

    def _add_message(self, item: FieldReader, role: str) -> None:
        if role == self._role and (role == "user" or (self._parts and not self._calls)):
            self._switch_role("")
        if role == "assistant":
            self._add_reasoning(extract_text(item, "reasoning", "reasoning_content", "thinking"))
        blocks = _get_blocks(item, "tool_plan") + _get_blocks(item, "content", "parts", "refusal")
        if role == "user" and not item.find_key("content", "parts", "images"):
            raise build_input_error(item.pointer, "“content” is missing.")
        for block in blocks:
            self._add_block(block, role)
        for data in item.get_strings("images"):
            self._add_part(parse_base64_image(data), role)
        for call, pointer in item.iter_items("tool_calls"):
            self._add_call(FieldReader(call, pointer))
        if item.find_key("function_call"):
            self._add_call(item.get_object("function_call"))

    def _add_block(self, block: FieldReader, role: str) -> None:
        kind = block.get_text("type")
        if kind in _CALL_TYPES:
            self._add_call(block)
        elif key := block.find_key("function_call", "tool_use"):
            self._add_call(block.get_object(key))
        elif kind in _RESULT_TYPES:
            self._add_result(block)
        elif key := block.find_key("function_response", "tool_result"):
            self._add_result(block.get_object(key))
        elif kind in _REASONING_TYPES or block.get_value("thought") is True:
            self._add_reasoning(extract_text(block, "thinking", "text", "content", "summary"))
        elif block.find_key("reasoning_content"):
            self._add_reasoning(
                block.get_object("reasoning_content").get_object("reasoning_text").get_text("text")
            )
        elif part := _parse_part(block):
            if isinstance(part, File) and role == "assistant":
                raise build_input_error(block.pointer, _FILE_ROLE_ERROR)
            if isinstance(part, Image) and role == "assistant":
                raise build_input_error(
                    block.pointer, "Images are allowed only in user and tool messages."
                )
            self._add_part(part, "assistant" if role == "assistant" else "user")

    def _switch_role(self, role: str) -> None:
        """If `role` differs from the current role, finalize the current message and start one."""
        if role == self._role:
            return
        if self._role == "user":
            self._messages.append(UserMessage(tuple(self._parts)))
        elif self._role == "tool":
            self._messages.append(ToolMessage(tuple(self._results)))
        elif self._role == "assistant":
            text = "".join(part.text for part in self._parts if isinstance(part, Text))
            reasoning = "\n\n".join(filter(None, self._reasoning))
            self._messages.append(AssistantMessage(text, tuple(self._calls), reasoning))
        if role == "assistant":
            self._pending_calls, self._ids_by_name = {}, defaultdict(deque)
        self._role = role
        self._parts, self._reasoning, self._calls, self._results = [], [], [], []

    def _add_part(self, part: Part, role: str) -> None:
        self._switch_role(role)
        self._parts.append(part)

    def _add_reasoning(self, text: str) -> None:
        self._switch_role("assistant")
        self._reasoning.append(text)

    def _add_call(self, entry: FieldReader) -> None:
        self._switch_role("assistant")
        function = (
            entry.get_object("function", "custom")
            if entry.find_key("function", "custom")
            else entry
        )
        call_id = entry.get_text(*_CALL_ID_KEYS) or self._generate_call_id()
        if call_id in self._pending_calls:
            raise build_input_error(
                entry.pointer, f"Two calls in one message have the id {preview_json(call_id)}."
            )
        raw_arguments = function.get_value("arguments", "args", "input")
        call = ToolCall(call_id, function.require_text("name"), None)
        if entry.get_text("type").startswith("custom"):
            text = function.get_text("input")
            call = replace(call, arguments={"input": text}, arguments_text=text, kind="custom")
        else:
            text = (
                raw_arguments
                if isinstance(raw_arguments, str)
                else json_text.dumps(raw_arguments or {})
            )
            call = replace(call, arguments_text=text, valid=False)
            with suppress(ValueError):
                arguments = json_text.loads(text.strip() or "{}")
                documents.check_nesting(arguments)
                call = replace(call, arguments=arguments, valid=True)
        self._calls.append(call)
        self._pending_calls[call_id] = call
        for name in (call.name, ""):
            self._ids_by_name[name].append(call_id)

    def _generate_call_id(self) -> str:
        self._generated_id_count += 1
        return next(generate_call_ids(self._generated_id_count))

    def _find_pending_call_id(self, name: str) -> str:
        """Return the id of the first pending call to `name` (any tool if empty), or an empty id."""
        ids = self._ids_by_name[name]
        while ids and ids[0] not in self._pending_calls:
            ids.popleft()
        return ids[0] if ids else ""

    def _add_result(self, entry: FieldReader) -> None:
        call_id, name = entry.get_text(*_CALL_ID_KEYS), entry.get_text("name", "tool_name")
        call = self._pending_calls.pop(call_id or self._find_pending_call_id(name), None)
        if call is None:
            message = f"No pending call matches the result {preview_json(call_id or name)}."
            raise build_input_error(
                entry.pointer, f"{message} The call is missing or already has a result."
            )
        is_error = bool(entry.get_typed(bool, "is_error")) or entry.get_value("status") == "error"
        content, parts = _parse_result_content(entry)
        if entry.find_key("response") and isinstance(content, dict) and len(content) == 1:
            is_error = "error" in content
            content = content.get("output", content.get("error", content))
        extra = (_parse_result_part(block) for block in _get_blocks(entry, "parts"))
        images = tuple(part for part in (*parts, *extra) if isinstance(part, Image))
        self._switch_role("tool")
        self._results.append(ToolResult(call.id, call.name, content, is_error, images))


def _parse_result_content(entry: FieldReader) -> tuple[Json, list[Part]]:
    key = entry.find_key("content", "output", "result", "response")
    content = entry.value[key] if key else ""
    if not (key and isinstance(content, list) and content and all(map(_is_content_block, content))):
        return content, []
    values: list[Json] = []
    images: list[Part] = []
    for block in _get_blocks(entry, key):
        if block.find_key("json"):
            values.append(block.get_value("json"))
        elif block.find_key("document"):
            values.append(block.get_object("document").get_value("data"))
        elif isinstance(part := _parse_result_part(block), Image):
            images.append(part)
        elif part:
            values.append(part.text)
    if all(isinstance(value, str) for value in values):
        return "\n".join(values), images
    return values[0] if len(values) == 1 else values, images


def _is_content_block(value: Json) -> bool:
    """Distinguish a content block from an item of a result that is itself a list of objects."""
    kinds = ("text", "input_text", "image", "image_url", "input_image", "input_file", "document")
    return isinstance(value, dict) and (
        value.get("type") in kinds or list(value) in (["text"], ["json"], ["image"])
    )


def _parse_part(block: FieldReader) -> Part | None:
    kind = block.get_text("type")
    if block.find_key("text", "refusal"):
        return Text(block.get_text("text", "refusal"))
    if attachment := parse_attachment(block):
        return attachment
    if block.find_key("cache_point", "thought_signature"):
        return None
    block_type = preview_json(kind or next(iter(block.value), ""))
    raise build_input_error(
        block.pointer,
        f"Unsupported content block {block_type}. Use text, images, files, calls or results.",
    )


def _parse_result_part(block: FieldReader) -> Text | Image | None:
    part = _parse_part(block)
    if isinstance(part, File):
        raise build_input_error(block.pointer, _FILE_ROLE_ERROR)
    return part
