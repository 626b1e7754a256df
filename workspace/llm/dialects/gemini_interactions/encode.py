"""Encode a `Request` as a Gemini Interactions request."""

from workspace.common.json_text import Json, JsonObject
from workspace.llm import media_types
from workspace.llm.assembler import get_replay_arguments
from workspace.llm.dialects.base import EncodedRequest
from workspace.llm.dialects.encoding import (
    concatenate_tools,
    encode_history,
    encode_tools,
    omit_empty,
    parse_data_url,
    serialize_content,
)
from workspace.llm.dialects.gemini.history import extract_continuation, get_placeholder_signature
from workspace.llm.profile import Profile
from workspace.llm.types import (
    AssistantMessage,
    File,
    Message,
    Notice,
    Part,
    Request,
    Text,
    Tool,
    ToolResult,
    UserMessage,
)


def encode_request(request: Request, profile: Profile) -> EncodedRequest:
    notices: list[Notice] = []
    request, token = extract_continuation(request)
    response_format, effort = request.response_format, request.reasoning_effort
    tools = _encode_tools(request)
    config = omit_empty(
        tool_choice=_encode_tool_choice(request) if tools else None,
        max_output_tokens=request.max_tokens,
        temperature=request.temperature,
        top_p=request.top_p,
        seed=request.seed,
        stop_sequences=list(request.stop),
        thinking_level=effort,
        thinking_summaries=effort and "auto",
    )
    steps = encode_history(request, notices, _encode_message)
    body = {"model": request.model, "input": steps} | omit_empty(
        system_instruction=request.system,
        tools=tools,
        generation_config=config,
        response_format=response_format
        and omit_empty(type="text", mime_type="application/json", schema=response_format.schema),
        stream=request.stream,
        store=False,
        continuation_token=token,
    )
    return EncodedRequest("/v1beta/interactions", body, notices=tuple(notices))


def _encode_tools(request: Request) -> list[JsonObject]:
    features = request.features
    candidates = (
        (features.web_search, "google_search"),
        (features.web_fetch, "url_context"),
        (features.code_execution, "code_execution"),
    )
    server_tools = [{"type": kind} for enabled, kind in candidates if enabled]
    return concatenate_tools(encode_tools(request.tools, _encode_tool), server_tools)


def _encode_tool(tool: Tool) -> JsonObject:
    function = omit_empty(type="function", name=tool.name, description=tool.description)
    return function | {"parameters": tool.parameters}


def _encode_tool_choice(request: Request) -> Json:
    choice = request.tool_choice
    if choice.mode == "none":
        return "none"
    unforced_mode = "validated" if request.features.validated else "auto"
    mode = "any" if choice.name or choice.mode == "required" else unforced_mode
    if names := [choice.name] if choice.name else list(choice.allowed):
        return {"allowed_tools": {"mode": mode, "tools": names}}
    return None if mode == "auto" else mode


def _encode_message(message: Message, pointer: str, notices: list[Notice]) -> list[JsonObject]:
    if isinstance(message, UserMessage):
        return [{"type": "user_input", "content": [_encode_part(part) for part in message.parts]}]
    if isinstance(message, AssistantMessage):
        return _encode_model_steps(message, pointer, notices)
    return [_encode_tool_result(result) for result in message.results]


def _encode_part(part: Part) -> JsonObject:
    if isinstance(part, Text):
        return {"type": "text", "text": part.text}
    kind = "document" if isinstance(part, File) else "image"
    if inline := parse_data_url(part):
        return {"type": kind, "mime_type": inline[0], "data": inline[1]}
    if isinstance(part, File):
        return {"type": kind, "mime_type": media_types.PDF, "uri": part.url}
    return {"type": kind, "uri": part.url}


def _encode_model_steps(
    message: AssistantMessage, pointer: str, notices: list[Notice]
) -> list[Json]:
    if message.native:
        return list(message.native.message["items"])
    steps: list[JsonObject] = []
    if message.text:
        steps.append({"type": "model_output", "content": [_encode_part(Text(message.text))]})
    for call in message.tool_calls:
        arguments = get_replay_arguments(call)
        steps.append(
            {"type": "function_call", "id": call.id, "name": call.name, "arguments": arguments}
        )
    if message.tool_calls:
        steps[-len(message.tool_calls)]["signature"] = get_placeholder_signature(pointer, notices)
    return steps


def _encode_tool_result(result: ToolResult) -> JsonObject:
    text = serialize_content(result.content)
    parts: tuple[Part, ...] = (Text(text), *result.images) if text else result.images
    return {
        "type": "function_result",
        "call_id": result.call_id,
        "name": result.name,
        "result": [_encode_part(part) for part in parts] if result.images else text,
    } | omit_empty(is_error=result.is_error or None)
