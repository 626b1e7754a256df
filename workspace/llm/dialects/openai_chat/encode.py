"""Encode a `Request` as a Chat Completions request."""

from collections.abc import Sequence

from workspace.common.json_text import Json, JsonObject
from workspace.llm import media_types, names
from workspace.llm.assembler import get_replay_arguments_text
from workspace.llm.capabilities import NameRule
from workspace.llm.dialects.base import EncodedRequest
from workspace.llm.dialects.encoding import (
    encode_function_tool,
    encode_history,
    encode_system_message,
    encode_tools,
    encode_unflagged_result,
    omit_empty,
    report_moved_images,
    serialize_content,
)
from workspace.llm.dialects.openai_chat.decode import REASONING_KEYS
from workspace.llm.profile import Profile
from workspace.llm.types import (
    AssistantMessage,
    File,
    Message,
    Notice,
    Part,
    Request,
    ResponseFormat,
    Text,
    Tool,
    ToolCall,
    ToolMessage,
    UserMessage,
)

_FORMAT_NAME_RULE = NameRule("a-zA-Z0-9_-", 64)


def encode_request(request: Request, profile: Profile) -> EncodedRequest:
    wire = profile.wire
    notices: list[Notice] = []
    history = encode_history(
        request,
        notices,
        _encode_message,
        wire.replay_reasoning,
        wire.required_reasoning_field,
        wire.file_part_type,
    )
    body = {"model": request.model, "messages": encode_system_message(request) + history}
    if request.tools:
        is_default = request.parallel and wire.parallel_by_default
        body |= omit_empty(
            tools=encode_tools(request.tools, _encode_tool),
            tool_choice=_encode_tool_choice(request),
            parallel_tool_calls=None if is_default else request.parallel,
        )
    body |= omit_empty(
        stream=request.stream,
        stream_options={"include_usage": True} if request.stream and wire.include_usage else None,
        temperature=request.temperature,
        top_p=request.top_p,
        stop=list(request.stop),
        reasoning_effort=request.reasoning_effort,
        response_format=request.response_format
        and _encode_response_format(request.response_format, notices),
        **{wire.max_tokens_field: request.max_tokens, wire.seed_field: request.seed},
    )
    return EncodedRequest("/chat/completions", body, notices=tuple(notices))


def _encode_tool(tool: Tool) -> JsonObject:
    if tool.grammar is None:
        encoded = encode_function_tool(tool)
        encoded["function"] |= omit_empty(strict=tool.strict)
        return encoded
    custom = omit_empty(name=tool.name, description=tool.description)
    if tool.grammar.syntax != "text":
        grammar = {"syntax": tool.grammar.syntax, "definition": tool.grammar.definition}
        custom["format"] = {"type": "grammar", "grammar": grammar}
    return {"type": "custom", "custom": custom}


def _encode_tool_choice(request: Request) -> Json:
    choice = request.tool_choice
    custom_names = {tool.name for tool in request.tools if tool.grammar}

    def encode_tool_reference(name: str) -> JsonObject:
        kind = "custom" if name in custom_names else "function"
        return {"type": kind, kind: {"name": name}}

    if choice.name:
        return encode_tool_reference(choice.name)
    if choice.allowed and choice.mode != "none":
        allowed = {
            "mode": choice.mode,
            "tools": [encode_tool_reference(name) for name in choice.allowed],
        }
        return {"type": "allowed_tools", "allowed_tools": allowed}
    return None if choice.mode == "auto" else choice.mode


def _encode_response_format(response_format: ResponseFormat, notices: list[Notice]) -> JsonObject:
    if response_format.schema is None:
        return {"type": "json_object"}
    schema = encode_named_schema(response_format, notices) | omit_empty(
        strict=response_format.strict or None
    )
    return {"type": "json_schema", "json_schema": schema}


def encode_named_schema(response_format: ResponseFormat, notices: list[Notice]) -> JsonObject:
    name = names.build_aliases([response_format.name], _FORMAT_NAME_RULE).get(
        response_format.name, response_format.name
    )
    if name != response_format.name:
        pattern = names.compile_pattern(_FORMAT_NAME_RULE).pattern
        reason = (
            f"The format “{response_format.name}” is sent as “{name}”, "
            f"because names must match {pattern}."
        )
        notices.append(Notice("format-renamed", "/response_format/name", reason))
    return {"name": name, "schema": response_format.schema}


def _encode_message(
    message: Message,
    pointer: str,
    notices: list[Notice],
    replay_reasoning: bool,
    reasoning_field: str | None,
    file_part_type: str,
) -> list[JsonObject]:
    if isinstance(message, UserMessage):
        return [encode_user_message(message.parts, file_part_type)]
    if isinstance(message, ToolMessage):
        return encode_tool_messages(message, pointer, notices)
    encoded = _encode_assistant_message(message)
    if not replay_reasoning and not encoded.keys().isdisjoint(REASONING_KEYS):
        encoded = {key: value for key, value in encoded.items() if key not in REASONING_KEYS}
        reason = "This provider rejects reasoning in the history, so it was omitted."
        notices.append(Notice("reasoning-dropped", pointer, reason))
    if reasoning_field:
        encoded.setdefault(reasoning_field, message.reasoning)
    return [encoded]


def encode_user_message(parts: Sequence[Part], file_part_type: str = "file") -> JsonObject:
    if len(parts) == 1 and isinstance(parts[0], Text):
        return {"role": "user", "content": parts[0].text}
    return {"role": "user", "content": [_encode_part(part, file_part_type) for part in parts] or ""}


def _encode_part(part: Part, file_part_type: str) -> JsonObject:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if not isinstance(part, File):
        return {"type": "image_url", "image_url": {"url": part.url}}
    if file_part_type == "document_url":
        return omit_empty(type="document_url", document_url=part.url, document_name=part.name)
    file = {"filename": media_types.get_filename(part), "file_data": part.url}
    return {"type": "file", "file": file}


def encode_tool_call(call: ToolCall) -> JsonObject:
    if call.kind == "custom":
        custom = {"name": call.name, "input": serialize_content(call.arguments["input"])}
        return {"id": call.id, "type": "custom", "custom": custom}
    function = {"name": call.name, "arguments": get_replay_arguments_text(call)}
    return {"id": call.id, "type": "function", "function": function}


def encode_tool_messages(
    message: ToolMessage, pointer: str, notices: list[Notice]
) -> list[JsonObject]:
    messages = []
    image_parts: list[Part] = []
    for result in message.results:
        content = encode_unflagged_result(result, pointer, notices)
        messages.append({"role": "tool", "tool_call_id": result.call_id, "content": content})
        if result.images:
            image_parts += [Text(report_moved_images(result, pointer, notices)), *result.images]
    return [*messages, encode_user_message(image_parts)] if image_parts else messages


def _encode_assistant_message(message: AssistantMessage) -> JsonObject:
    if message.native:
        return dict(message.native.message)
    calls = [encode_tool_call(call) for call in message.tool_calls]
    content = message.text or (None if calls else "")
    return {"role": "assistant", "content": content} | omit_empty(tool_calls=calls)
