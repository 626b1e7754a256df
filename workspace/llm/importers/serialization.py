"""Serializes provider-neutral values in the spec's JSON format. The parsers invert this."""

from collections.abc import Iterable
from dataclasses import asdict, fields
from itertools import chain

from workspace.common import json_text
from workspace.common.json_fragments import FrozenDict, FrozenList
from workspace.common.json_text import Json, JsonObject
from workspace.common.memoization import memoize
from workspace.llm.types import (
    AssistantMessage,
    File,
    Message,
    Part,
    Request,
    ResponseFormat,
    Text,
    Tool,
    ToolCall,
    ToolChoice,
    ToolResult,
    UserMessage,
)

_SETTINGS = (
    *("parallel", "strict", "inline_refs", "stream", "reasoning_effort"),
    *("max_tokens", "temperature", "top_p", "seed"),
)


@memoize
def serialize_tools(tools: Iterable[Tool]) -> list[JsonObject]:
    """Return an immutable list of immutable tools."""
    return FrozenList(FrozenDict(_serialize_tool(tool)) for tool in tools)


def serialize_tool_choice(choice: ToolChoice) -> Json:
    if choice.name:
        return {"name": choice.name}
    if choice.allowed:
        return {"allowed": list(choice.allowed)} | (
            {} if choice.mode == "auto" else {"mode": choice.mode}
        )
    return choice.mode


def serialize_messages(messages: Iterable[Message]) -> list[JsonObject]:
    """Return `messages` as immutable OpenAI Chat messages, without provider-native state."""
    return list(chain.from_iterable(map(_serialize_message, messages)))


@memoize
def _serialize_message(message: Message) -> list[JsonObject]:
    if isinstance(message, UserMessage):
        return [FrozenDict({"role": "user", "content": _serialize_content(message.parts)})]
    if isinstance(message, AssistantMessage):
        calls = [_serialize_call(call) for call in message.tool_calls]
        extras = _omit_empty(reasoning=message.reasoning, tool_calls=calls)
        return [FrozenDict({"role": "assistant", "content": message.text, **extras})]
    return [FrozenDict(_serialize_result(result)) for result in message.results]


def serialize_request(request: Request) -> JsonObject:
    """Return the spec fields of `request` that differ from the defaults, without `models`."""
    messages = serialize_messages(request.messages)
    prompt = None
    if messages and messages[-1]["role"] == "user" and isinstance(messages[-1]["content"], str):
        prompt = messages.pop()["content"]
    default = Request("", ())
    features = {
        field.name: list(value) if isinstance(value, tuple) else value
        for field in fields(request.features)
        # The URL and headers of `remote_mcp` are connection secrets.
        if field.name != "remote_mcp" and (value := getattr(request.features, field.name))
    }
    return _omit_empty(
        system=request.system,
        messages=messages,
        prompt=prompt,
        tools=serialize_tools(request.tools),
        tool_choice=request.tool_choice != ToolChoice()
        and serialize_tool_choice(request.tool_choice),
        stop=list(request.stop),
        response_format=request.response_format
        and _serialize_response_format(request.response_format),
        features=features,
        raw=request.raw,
    ) | {
        name: getattr(request, name)
        for name in _SETTINGS
        if getattr(request, name) != getattr(default, name)
    }


def _omit_empty(**values: Json) -> JsonObject:
    return {name: value for name, value in values.items() if value}


def _serialize_tool(tool: Tool) -> JsonObject:
    serialized: JsonObject = {"name": tool.name, "description": tool.description}
    serialized |= (
        {"grammar": asdict(tool.grammar)} if tool.grammar else {"parameters": tool.parameters}
    )
    if tool.strict is not None:
        serialized["strict"] = tool.strict
    return serialized | _omit_empty(
        input_examples=list(tool.input_examples),
        defer_loading=tool.defer_loading,
        namespace=tool.namespace and asdict(tool.namespace),
    )


def _serialize_response_format(response_format: ResponseFormat) -> JsonObject:
    return {
        "json_schema": response_format.schema,
        "name": response_format.name,
        "strict": response_format.strict,
    }


def _serialize_content(parts: tuple[Part, ...]) -> Json:
    if len(parts) == 1 and isinstance(parts[0], Text):
        return parts[0].text
    return [_serialize_part(part) for part in parts]


def _serialize_part(part: Part) -> JsonObject:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    if isinstance(part, File):
        return {"type": "file", "file": _omit_empty(filename=part.name, file_data=part.url)}
    return {"type": "image_url", "image_url": {"url": part.url}}


def _serialize_call(call: ToolCall) -> JsonObject:
    if call.kind == "custom":
        custom = {"name": call.name, "input": call.arguments["input"]}
        return {"id": call.id, "type": "custom", "custom": custom}
    text = call.arguments_text if call.arguments is None else json_text.dumps(call.arguments)
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": text}}


def _serialize_result(result: ToolResult) -> JsonObject:
    content = result.content
    if content is None or isinstance(content, list):  # these would parse as absent, or as blocks
        content = json_text.dumps(content) if content is None else [{"json": content}]
    images = _serialize_content(result.images) if result.images else None
    extras = _omit_empty(is_error=result.is_error, parts=images)
    return {"role": "tool", "tool_call_id": result.call_id, "content": content, **extras}
