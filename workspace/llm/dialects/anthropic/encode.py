"""Encode a `Request` as an Anthropic Messages request."""

from typing import NamedTuple

from workspace.common.json_fragments import FrozenList
from workspace.common.json_text import JsonObject
from workspace.common.memoization import memoize
from workspace.llm import media_types
from workspace.llm.assembler import get_replay_arguments
from workspace.llm.dialects.base import EncodedRequest
from workspace.llm.dialects.encoding import (
    build_turn,
    concatenate_tools,
    encode_flagged_result,
    encode_history,
    encode_tools,
    merge_turns,
    omit_empty,
    parse_data_url,
)
from workspace.llm.profile import Profile
from workspace.llm.types import (
    AssistantMessage,
    Effort,
    Features,
    File,
    Message,
    Notice,
    Part,
    RemoteMcp,
    Request,
    Text,
    Tool,
    ToolResult,
    UserMessage,
)

# The version that compatible servers support, and the last that accepts sampling parameters.
VERSION_HEADER = {"anthropic-version": "2023-06-01"}
_MCP_HEADER = {"anthropic-beta": "mcp-client-2025-11-20"}
_LATEST_TOOL_VERSIONS = {
    "web_search": "20260318",
    "web_fetch": "20260318",
    "code_execution": "20260521",
    "tool_search_tool_regex": "20251119",
    "tool_search_tool_bm25": "20251119",
}


def encode_request(request: Request, profile: Profile) -> EncodedRequest:
    notices: list[Notice] = []
    features, reasoning = request.features, encode_thinking(request, profile)
    tools = _encode_tools(request, _LATEST_TOOL_VERSIONS | profile.wire.server_tools)
    schema = request.response_format and request.response_format.schema
    body = {"model": request.model} | omit_empty(
        max_tokens=request.max_tokens, system=request.system
    )
    body["messages"] = merge_turns(encode_history(request, notices, _encode_message), "content")
    body |= omit_empty(
        tools=tools,
        tool_choice=_encode_tool_choice(request) if tools else None,
        mcp_servers=[_encode_mcp_server(server, notices) for server in features.remote_mcp],
        container=_find_container_id(request),
        stream=request.stream,
        temperature=request.temperature,
        top_p=request.top_p,
        stop_sequences=list(request.stop),
        thinking=reasoning.config,
        output_config=omit_empty(
            effort=reasoning.effort,
            format=None if schema is None else {"type": "json_schema", "schema": schema},
        ),
    )
    headers = VERSION_HEADER | (_MCP_HEADER if features.remote_mcp else {})
    return EncodedRequest("/v1/messages", body, headers, tuple(notices))


class ThinkingSettings(NamedTuple):
    config: JsonObject | None = None
    effort: Effort | None = None


def encode_thinking(request: Request, profile: Profile) -> ThinkingSettings:
    effort = request.reasoning_effort
    if effort is None:
        return ThinkingSettings()
    if effort == "none":
        return ThinkingSettings({"type": "disabled"})
    if budget := profile.capabilities.thinking_budgets.get(effort):
        return ThinkingSettings({"type": "enabled", "budget_tokens": budget})
    return ThinkingSettings({"type": "adaptive", "display": "summarized"}, effort)


def _encode_tools(request: Request, versions: dict[str, str]) -> list[JsonObject]:
    features = request.features
    caller = f"code_execution_{versions['code_execution']}" if features.programmatic else ""
    tools = concatenate_tools(
        _encode_server_tools(features, versions), encode_tools(request.tools, _encode_tool, caller)
    )
    return _add_cache_mark(tools) if features.cache_tools else tools


@memoize
def _add_cache_mark(tools: list[JsonObject]) -> list[JsonObject]:
    # A deferred tool is outside the cached prefix, and must not have `cache_control`.
    last = next((tool for tool in reversed(tools) if not tool.get("defer_loading")), None)
    mark = {"cache_control": {"type": "ephemeral"}}
    return FrozenList(tool | mark if tool is last else tool for tool in tools)


def _encode_tool(tool: Tool, caller: str) -> JsonObject:
    return (
        omit_empty(name=tool.name, description=tool.description)
        | {"input_schema": tool.parameters}
        | omit_empty(
            strict=tool.strict,
            input_examples=list(tool.input_examples),
            defer_loading=tool.defer_loading or None,
            allowed_callers=[caller] if caller else None,
        )
    )


def _encode_server_tools(features: Features, versions: dict[str, str]) -> list[JsonObject]:
    candidates = (
        (features.web_search, "web_search"),
        (features.web_fetch, "web_fetch"),
        (features.code_execution or features.programmatic, "code_execution"),
        (features.tool_search, f"tool_search_tool_{features.tool_search}"),
    )
    return [
        *(
            {"type": f"{name}_{versions[name]}", "name": name}
            for enabled, name in candidates
            if enabled
        ),
        *({"type": "mcp_toolset", "mcp_server_name": mcp.name} for mcp in features.remote_mcp),
    ]


def _encode_mcp_server(server: RemoteMcp, notices: list[Notice]) -> JsonObject:
    encoded = {"type": "url", "url": server.url, "name": server.name}
    for name, value in server.headers.items():
        scheme, _, token = value.partition(" ")
        if name.lower() == "authorization" and scheme.lower() == "bearer":
            encoded["authorization_token"] = token
        else:
            reason = (
                f"Header {name} was omitted: Anthropic sends only a bearer token to MCP servers."
            )
            notices.append(Notice("mcp-header-dropped", "/features/remote_mcp", reason))
    return encoded


def _encode_tool_choice(request: Request) -> JsonObject | None:
    choice = request.tool_choice
    if choice.mode == "none":
        return {"type": "none"}
    if choice.mode == "auto" and not choice.name and request.parallel:
        return None
    kind = "tool" if choice.name else "any" if choice.mode == "required" else "auto"
    disable_parallel = None if request.parallel else True
    return omit_empty(type=kind, name=choice.name, disable_parallel_tool_use=disable_parallel)


def _find_container_id(request: Request) -> str | None:
    """Return the latest container id since the last user message. Older ones may have expired."""
    for message in reversed(request.messages):
        if isinstance(message, UserMessage):
            break
        if isinstance(message, AssistantMessage) and message.native:
            container: str | None = message.native.message.get("container")
            if container:
                return container
    return None


def _encode_message(message: Message, pointer: str, notices: list[Notice]) -> list[JsonObject]:
    if isinstance(message, AssistantMessage):
        return build_turn("assistant", "content", _encode_assistant_message(message))
    if isinstance(message, UserMessage):
        blocks = [_encode_part(part) for part in message.parts if part != Text("")]
    else:
        blocks = [_encode_tool_result(result, pointer, notices) for result in message.results]
    return build_turn("user", "content", blocks)


def _encode_part(part: Part) -> JsonObject:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    source = {"type": "url", "url": part.url}
    if inline := parse_data_url(part):
        source = {"type": "base64", "media_type": inline[0], "data": inline[1]}
    if not isinstance(part, File):
        return {"type": "image", "source": source}
    if inline and inline[0] == "text/plain":
        text = media_types.decode_text(inline[1])
        source |= {"type": "text", "data": text}
    return omit_empty(type="document", source=source, title=part.name)


def _encode_assistant_message(message: AssistantMessage) -> list[JsonObject]:
    if message.native:
        return list(message.native.message["content"])
    calls = [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": get_replay_arguments(call)}
        for call in message.tool_calls
    ]
    return [_encode_part(Text(message.text)), *calls] if message.text.strip() else calls


def _encode_tool_result(result: ToolResult, pointer: str, notices: list[Notice]) -> JsonObject:
    text = encode_flagged_result(result, pointer, notices)
    parts: tuple[Part, ...] = (Text(text), *result.images) if text else result.images
    content = [_encode_part(part) for part in parts] if result.images else text
    block = {"type": "tool_result", "tool_use_id": result.call_id, "content": content}
    return block | omit_empty(is_error=result.is_error or None)
