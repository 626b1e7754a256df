"""Encode a `Request` as an OpenAI Responses API request."""

from dataclasses import replace

from workspace.common import json_text
from workspace.common.json_fragments import FrozenList, encode_json
from workspace.common.json_text import Json, JsonObject
from workspace.common.memoization import memoize
from workspace.llm import media_types
from workspace.llm.assembler import get_replay_arguments_text
from workspace.llm.dialects.base import EncodedRequest
from workspace.llm.dialects.encoding import (
    concatenate_tools,
    encode_message,
    encode_system_message,
    encode_unflagged_result,
    iter_messages,
    omit_empty,
    serialize_content,
)
from workspace.llm.dialects.json_access import get_nested, get_string
from workspace.llm.dialects.openai_chat.encode import encode_named_schema
from workspace.llm.profile import Profile
from workspace.llm.types import (
    AssistantMessage,
    Features,
    File,
    Notice,
    Part,
    Request,
    ResponseFormat,
    Text,
    Tool,
    ToolCall,
    ToolMessage,
    ToolResult,
    UserMessage,
)


def encode_request(request: Request, profile: Profile) -> EncodedRequest:
    notices: list[Notice] = []
    features = _adapt_tool_search(request, notices)
    effort, response_format = request.reasoning_effort, request.response_format
    system, items = request.system, _encode_input(request, notices)
    if system and response_format and response_format.schema is None:
        # JSON mode requires the word "JSON" in `input`, and does not search `instructions`.
        system, items = "", encode_system_message(request) + items
    body: JsonObject = {"model": request.model, **omit_empty(instructions=system), "input": items}
    user_tools, tool_notices = _encode_user_tools(request.tools, features.programmatic)
    notices += tool_notices
    if tools := concatenate_tools(user_tools, _encode_server_tools(features)):
        body |= omit_empty(
            tools=tools,
            tool_choice=_encode_tool_choice(request),
            parallel_tool_calls=None if request.parallel else False,
        )
    body |= omit_empty(
        stream=request.stream,
        store=False,
        # With `store` false, reasoning can be replayed only in encrypted form. A model without
        # reasoning rejects this option.
        include=["reasoning.encrypted_content"] if profile.capabilities.efforts else None,
        reasoning=omit_empty(effort=effort, summary=None if effort in (None, "none") else "auto"),
        max_output_tokens=request.max_tokens,
        temperature=request.temperature,
        top_p=request.top_p,
        text=response_format and {"format": _encode_response_format(response_format, notices)},
    )
    return EncodedRequest("/responses", body, notices=tuple(notices))


def _encode_response_format(response_format: ResponseFormat, notices: list[Notice]) -> JsonObject:
    if response_format.schema is None:
        return {"type": "json_object"}
    return {
        "type": "json_schema",
        **encode_named_schema(response_format, notices),
        "strict": response_format.strict,
    }


def _adapt_tool_search(request: Request, notices: list[Notice]) -> Features:
    features, pointer = request.features, "/features/tool_search"
    if not features.tool_search:
        return features
    if not any(tool.defer_loading for tool in request.tools):
        reason = "Tool search was omitted: this API requires a tool with “defer_loading”."
        notices.append(Notice("unavailable", pointer, reason))
        return replace(features, tool_search=None)
    reason = (
        f"This API has one kind of tool search, which is used in place of {features.tool_search}."
    )
    notices.append(Notice("tool-search-kind", pointer, reason))
    return features


@memoize
def _encode_user_tools(
    user_tools: tuple[Tool, ...], programmatic: bool
) -> tuple[list[JsonObject], list[Notice]]:
    notices: list[Notice] = []
    tools: list[JsonObject] = []
    members: dict[str, list[JsonObject]] = {}
    for tool in user_tools:
        encoded = _encode_tool(tool, programmatic)
        if (namespace := tool.namespace) is None:
            tools.append(encoded)
        elif namespace.name in members:
            members[namespace.name].append(encoded)
        else:
            members[namespace.name] = [encoded]
            description = namespace.description or namespace.name
            if not namespace.description:
                reason = (
                    f"The namespace “{description}” needs a description here, so its name was sent."
                )
                notices.append(Notice("namespace-described", "/tools", reason))
            namespace_tool = {
                "type": "namespace",
                "name": namespace.name,
                "description": description,
            }
            tools.append(namespace_tool | {"tools": members[namespace.name]})
    return FrozenList(tools), notices


def _encode_tool(tool: Tool, programmatic: bool) -> JsonObject:
    encoded = omit_empty(
        type="custom" if tool.grammar else "function",
        name=tool.name,
        description=tool.description,
        defer_loading=tool.defer_loading or None,
        allowed_callers=["programmatic"] if programmatic else None,
    )
    if tool.grammar is None:
        # If `strict` is omitted, this API enables strict mode wherever it can.
        return encoded | {"parameters": tool.parameters, "strict": bool(tool.strict)}
    if tool.grammar.syntax != "text":
        grammar = {"syntax": tool.grammar.syntax, "definition": tool.grammar.definition}
        encoded["format"] = {"type": "grammar"} | grammar
    return encoded


def _encode_server_tools(features: Features) -> list[JsonObject]:
    stores = list(features.file_search)
    candidates: tuple[tuple[object, JsonObject], ...] = (
        (features.web_search, {"type": "web_search"}),
        (stores, {"type": "file_search", "vector_store_ids": stores}),
        (features.code_execution, {"type": "code_interpreter", "container": {"type": "auto"}}),
        (features.tool_search, {"type": "tool_search"}),
        (features.programmatic, {"type": "programmatic_tool_calling"}),
    )
    servers = (
        omit_empty(
            type="mcp",
            server_label=server.name,
            server_url=server.url,
            headers=server.headers,
            require_approval="always" if server.require_approval else "never",
        )
        for server in features.remote_mcp
    )
    return [*(tool for enabled, tool in candidates if enabled), *servers]


def _encode_tool_choice(request: Request) -> Json:
    choice = request.tool_choice
    custom_names = {tool.name for tool in request.tools if tool.grammar}

    def encode_tool_reference(name: str) -> JsonObject:
        return {"type": "custom" if name in custom_names else "function", "name": name}

    if choice.name:
        return encode_tool_reference(choice.name)
    if choice.allowed and choice.mode != "none":
        allowed = [encode_tool_reference(name) for name in choice.allowed]
        return {"type": "allowed_tools", "mode": choice.mode, "tools": allowed}
    return None if choice.mode == "auto" else choice.mode


def _encode_input(request: Request, notices: list[Notice]) -> list[JsonObject]:
    items: list[JsonObject] = []
    items_by_id: dict[str, JsonObject] = {}
    namespaces = {tool.name: tool.namespace.name for tool in request.tools if tool.namespace}
    for pointer, message in iter_messages(request):
        if isinstance(message, ToolMessage):
            calls = [encode_json(items_by_id.get(result.call_id)) for result in message.results]
            turn, turn_notices = encode_message(message, pointer, _encode_tool_message, *calls)
        elif isinstance(message, AssistantMessage):
            names = [namespaces.get(call.name) for call in message.tool_calls]
            turn, turn_notices = encode_message(message, pointer, _encode_assistant_message, *names)
            items_by_id |= {_get_item_id(item): item for item in turn}
        else:
            turn, turn_notices = encode_message(message, pointer, _encode_user_message)
        items += turn
        notices += turn_notices
    return items


@memoize
def _get_item_id(item: JsonObject) -> str:
    return get_string(item, "call_id") or get_string(item, "id")


def _encode_user_message(
    message: UserMessage, pointer: str, notices: list[Notice]
) -> list[JsonObject]:
    return [{"role": "user", "content": [_encode_part(part) for part in message.parts]}]


def _encode_assistant_message(
    message: AssistantMessage, pointer: str, notices: list[Notice], *namespaces: str | None
) -> list[JsonObject]:
    if message.native:
        return _drop_trailing_reasoning(message.native.message["items"], pointer, notices)
    text_items = [{"role": "assistant", "content": message.text}] if message.text else []
    return [*text_items, *map(_encode_tool_call, message.tool_calls, namespaces)]


def _encode_tool_message(
    message: ToolMessage, pointer: str, notices: list[Notice], *encoded_calls: bytes
) -> list[JsonObject]:
    """`encoded_calls` has each result's call item as JSON text, which can be a cache key."""
    return [
        _encode_tool_result(result, json_text.loads(call.decode()), pointer, notices)
        for result, call in zip(message.results, encoded_calls, strict=True)
    ]


def _drop_trailing_reasoning(
    output: list[JsonObject], pointer: str, notices: list[Notice]
) -> list[JsonObject]:
    items = list(output)
    while items and items[-1].get("type") == "reasoning":
        items.pop()
    if len(items) < len(output):
        reason = "Trailing reasoning was omitted: the API rejects it without a following item."
        notices.append(Notice("reasoning-dropped", pointer, reason))
    return items


def _encode_part(part: Part) -> JsonObject:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    if isinstance(part, File):
        if not media_types.is_data_url(part.url):
            return {"type": "input_file", "file_url": part.url}
        filename = media_types.get_filename(part)
        return {"type": "input_file", "filename": filename, "file_data": part.url}
    return {"type": "input_image", "image_url": part.url, "detail": "auto"}


def _encode_tool_call(call: ToolCall, namespace: str | None) -> JsonObject:
    item = {"call_id": call.id, "name": call.name} | omit_empty(namespace=namespace)
    if call.kind == "custom":
        return {
            "type": "custom_tool_call",
            **item,
            "input": serialize_content(call.arguments["input"]),
        }
    return {"type": "function_call", **item, "arguments": get_replay_arguments_text(call)}


def _encode_tool_result(
    result: ToolResult, call: Json, pointer: str, notices: list[Notice]
) -> JsonObject:
    kind = get_nested(call, "type")
    if kind == "mcp_approval_request":
        # The API takes a reason only with a denial.
        reason = serialize_content(result.content) if result.is_error and result.content else None
        return omit_empty(
            type="mcp_approval_response",
            approval_request_id=result.call_id,
            approve=not result.is_error,
            reason=reason,
        )
    text = encode_unflagged_result(result, pointer, notices)
    parts: tuple[Part, ...] = (Text(text), *result.images)
    return {
        "type": "custom_tool_call_output" if kind == "custom_tool_call" else "function_call_output",
        "call_id": result.call_id,
        "output": [_encode_part(part) for part in parts] if result.images else text,
    } | omit_empty(caller=get_nested(call, "caller"))
