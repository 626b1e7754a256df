"""Encode a `Request` as a Gemini generateContent request."""

from dataclasses import replace
from mimetypes import types_map
from posixpath import splitext
from urllib.parse import quote

from workspace.common.json_fragments import FrozenDict, FrozenList
from workspace.common.json_text import Json, JsonObject
from workspace.common.memoization import memoize
from workspace.llm import media_types
from workspace.llm.assembler import get_replay_arguments
from workspace.llm.dialects.base import EncodedRequest
from workspace.llm.dialects.encoding import (
    build_turn,
    concatenate_tools,
    encode_message,
    iter_inline_images,
    iter_messages,
    merge_turns,
    omit_empty,
    parse_data_url,
    report_moved_images,
    serialize_content,
)
from workspace.llm.dialects.gemini.history import extract_continuation, get_placeholder_signature
from workspace.llm.dialects.json_access import get_string
from workspace.llm.profile import Profile
from workspace.llm.types import (
    AssistantMessage,
    Effort,
    File,
    Message,
    Notice,
    Part,
    Request,
    Text,
    Tool,
    ToolMessage,
    ToolResult,
    UserMessage,
)


def encode_request(request: Request, profile: Profile) -> EncodedRequest:
    notices: list[Notice] = []
    request, token = extract_continuation(request)
    response_format, effort = request.response_format, request.reasoning_effort
    config = omit_empty(
        maxOutputTokens=request.max_tokens,
        temperature=request.temperature,
        topP=request.top_p,
        seed=request.seed,
        stopSequences=list(request.stop),
        thinkingConfig=effort and _encode_thinking(effort, profile),
        responseMimeType=response_format and "application/json",
        responseJsonSchema=response_format and response_format.schema,
    )
    tools = _encode_tools(request)
    body = {"contents": _encode_contents(request, profile, notices)} | omit_empty(
        systemInstruction=request.system and {"parts": [{"text": request.system}]},
        tools=tools,
        toolConfig=omit_empty(
            functionCallingConfig=_encode_function_calling_config(request, notices),
            # Server tools can be combined with functions only if their steps are in the history.
            includeServerSideToolInvocations=True if request.tools and len(tools) > 1 else None,
        ),
        generationConfig=config,
        continuationToken=token,
    )
    return EncodedRequest(_build_path(request), body, notices=tuple(notices))


def _build_path(request: Request) -> str:
    collection = "tunedModels/" if request.model.startswith("tunedModels/") else "models/"
    model = quote(request.model.removeprefix(collection), safe="", errors="replace")
    method = "streamGenerateContent?alt=sse" if request.stream else "generateContent"
    return f"/v1beta/{collection}{model}:{method}"


def _encode_thinking(effort: Effort, profile: Profile) -> JsonObject:
    if effort == "none":
        return {"thinkingBudget": 0}
    if budget := profile.capabilities.thinking_budgets.get(effort):
        return {"thinkingBudget": budget, "includeThoughts": True}
    return {"thinkingLevel": effort.upper(), "includeThoughts": True}


@memoize
def _encode_functions(tools: tuple[Tool, ...]) -> list[JsonObject]:
    declarations = [
        omit_empty(name=tool.name, description=tool.description)
        | {"parametersJsonSchema": tool.parameters}
        for tool in tools
    ]
    return FrozenList([FrozenDict({"functionDeclarations": declarations})] if tools else [])


def _encode_tools(request: Request) -> list[JsonObject]:
    features = request.features
    candidates: tuple[tuple[object, JsonObject], ...] = (
        (features.web_search, {"googleSearch": {}}),
        (features.web_fetch, {"urlContext": {}}),
        (features.code_execution, {"codeExecution": {}}),
    )
    server_tools = [tool for enabled, tool in candidates if enabled]
    return concatenate_tools(_encode_functions(request.tools), server_tools)


def _encode_function_calling_config(request: Request, notices: list[Notice]) -> JsonObject | None:
    choice = request.tool_choice
    if not request.tools:
        if choice.mode != "auto":
            reason = "`tool_choice` was not sent: Gemini does not apply it to server tools."
            notices.append(Notice("unavailable", "/tool_choice", reason))
        return None
    names = [choice.name] if choice.name else list(choice.allowed)
    if choice.mode == "none":
        return {"mode": "NONE"}
    if choice.name or choice.mode == "required":
        return omit_empty(mode="ANY", allowedFunctionNames=names)
    if names and not request.features.validated:
        reason = "Gemini supports a tool subset only in VALIDATED mode, so that mode was used."
        notices.append(Notice("subset-validated", "/tool_choice", reason))
    if names or request.features.validated:
        return omit_empty(mode="VALIDATED", allowedFunctionNames=names)
    return None


def _encode_contents(request: Request, profile: Profile, notices: list[Notice]) -> list[JsonObject]:
    turns: list[JsonObject] = []
    sent_ids: set[str] = set()
    for pointer, message in iter_messages(request):
        results = message.results if isinstance(message, ToolMessage) else ()
        matched_ids = frozenset(
            [result.call_id for result in results if result.call_id in sent_ids]
        )
        items, message_notices = encode_message(
            message, pointer, _encode_message, profile.wire.result_images, matched_ids
        )
        if items and isinstance(message, AssistantMessage):
            sent_ids |= _collect_call_ids(items[0])
        turns += items
        notices += message_notices
    return merge_turns(turns, "parts")


@memoize
def _collect_call_ids(turn: JsonObject) -> set[str]:
    return {get_string(part, "functionCall", "id") for part in turn["parts"]}


def _encode_message(
    message: Message,
    pointer: str,
    notices: list[Notice],
    result_images: bool,
    sent_ids: frozenset[str],
) -> list[JsonObject]:
    if isinstance(message, UserMessage):
        parts = [_encode_part(part) for part in message.parts if part != Text("")]
        return build_turn("user", "parts", parts)
    if isinstance(message, AssistantMessage):
        return build_turn("model", "parts", _encode_model_parts(message, pointer, notices))
    parts = []
    image_parts: list[Part] = []
    for result in message.results:
        if result.images and not result_images:
            caption = Text(report_moved_images(result, pointer, notices))
            image_parts += [caption, *result.images]
            result = replace(result, images=())
        parts.append(_encode_tool_result(result, result.call_id in sent_ids, pointer, notices))
    return build_turn("user", "parts", [*parts, *map(_encode_part, image_parts)])


def _encode_part(part: Part) -> JsonObject:
    if isinstance(part, Text):
        return {"text": part.text}
    if inline := parse_data_url(part):
        return {"inlineData": {"mimeType": inline[0], "data": inline[1]}}
    if isinstance(part, File):
        return {"fileData": {"fileUri": part.url, "mimeType": media_types.PDF}}
    suffix = splitext(part.url.partition("?")[0])[1].lower()
    return {"fileData": omit_empty(fileUri=part.url, mimeType=types_map.get(suffix))}


def _encode_model_parts(
    message: AssistantMessage, pointer: str, notices: list[Notice]
) -> list[Json]:
    if message.native:
        return list(message.native.message["parts"])
    calls: list[JsonObject] = [
        {"functionCall": {"id": call.id, "name": call.name, "args": get_replay_arguments(call)}}
        for call in message.tool_calls
    ]
    if calls:
        calls[0]["thoughtSignature"] = get_placeholder_signature(pointer, notices)
    return [{"text": message.text}, *calls] if message.text else calls


def _encode_tool_result(
    result: ToolResult, with_id: bool, pointer: str, notices: list[Notice]
) -> JsonObject:
    content = result.content
    if not isinstance(content, str) and '"$ref":' in serialize_content(content):
        content = serialize_content(content)
        reason = f"Gemini treats $ref as a media link, so {result.name}'s result was sent as text."
        notices.append(Notice("result-as-text", pointer, reason))
    response = {"error" if result.is_error else "output": content}
    media = [
        {"mimeType": media_type, "data": data, "displayName": f"{result.call_id}-{number}"}
        for number, (media_type, data) in enumerate(
            iter_inline_images(result.images, pointer, notices)
        )
    ]
    response |= omit_empty(images=[{"$ref": blob["displayName"]} for blob in media])
    # The result of a call without an id is matched by name and position.
    encoded = omit_empty(
        id=result.call_id if with_id else None,
        name=result.name,
        response=response,
        parts=[{"inlineData": blob} for blob in media],
    )
    return {"functionResponse": encoded}
