"""Encode a `Request` as a Bedrock Converse request."""

import re
from collections.abc import Sequence
from urllib.parse import quote

from workspace.common import json_text
from workspace.common.json_text import Json, JsonObject
from workspace.llm import media_types
from workspace.llm.assembler import get_replay_arguments
from workspace.llm.dialects.anthropic.encode import encode_thinking
from workspace.llm.dialects.base import EncodedRequest
from workspace.llm.dialects.encoding import (
    build_turn,
    concatenate_tools,
    encode_flagged_result,
    encode_history,
    encode_tools,
    encode_unflagged_result,
    iter_inline_images,
    merge_turns,
    omit_empty,
    parse_data_url,
    report_moved_images,
)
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
    ToolResult,
    UserMessage,
)

_EMPTY_RESULT_TEXT = "(no text)"

_FILE_CAPTION = "See the attached file."
_MAX_FILENAME_LENGTH = 180  # the API allows 200 characters, including the suffix


def encode_request(request: Request, profile: Profile) -> EncodedRequest:
    notices: list[Notice] = []
    reasoning = encode_thinking(request, profile)
    wire = profile.wire
    turns = encode_history(
        request, notices, _encode_message, wire.result_images, wire.result_status
    )
    body = {"messages": merge_turns(turns, "content")} | omit_empty(
        system=request.system and [{"text": request.system}],
        toolConfig=_encode_tool_config(request) if request.tools else None,
        inferenceConfig=omit_empty(
            maxTokens=request.max_tokens,
            temperature=request.temperature,
            topP=request.top_p,
            stopSequences=list(request.stop),
        ),
        outputConfig=omit_empty(
            effort=reasoning.effort,
            textFormat=request.response_format and _encode_response_format(request.response_format),
        ),
        additionalModelRequestFields=omit_empty(thinking=reasoning.config),
    )
    model = quote(request.model, safe="", errors="replace")
    method = "converse-stream" if request.stream else "converse"
    return EncodedRequest(f"/model/{model}/{method}", body, notices=tuple(notices))


def _encode_response_format(response_format: ResponseFormat) -> JsonObject | None:
    if response_format.schema is None:
        return None
    schema = {"name": response_format.name, "schema": json_text.dumps(response_format.schema)}
    return {"type": "json_schema", "structure": {"jsonSchema": schema}}


def _encode_tool_config(request: Request) -> JsonObject:
    cache_points = [{"cachePoint": {"type": "default"}}] if request.features.cache_tools else []
    tools = concatenate_tools(encode_tools(request.tools, _encode_tool), cache_points)
    choice = request.tool_choice
    if choice.name:
        return {"tools": tools, "toolChoice": {"tool": {"name": choice.name}}}
    return omit_empty(tools=tools, toolChoice={"any": {}} if choice.mode == "required" else None)


def _encode_tool(tool: Tool) -> JsonObject:
    spec = omit_empty(
        name=tool.name,
        description=tool.description,
        inputSchema={"json": tool.parameters},
        strict=tool.strict,
    )
    return {"toolSpec": spec}


def _encode_message(
    message: Message, pointer: str, notices: list[Notice], result_images: bool, result_status: bool
) -> list[JsonObject]:
    if isinstance(message, UserMessage):
        return build_turn("user", "content", _encode_parts(message.parts, pointer, notices))
    if isinstance(message, AssistantMessage):
        return build_turn("assistant", "content", _encode_assistant_message(message))
    blocks = [
        _encode_tool_result(result, result_images, result_status, pointer, notices)
        for result in message.results
    ]
    for result in message.results:
        if result.images and not result_images:
            caption = Text(report_moved_images(result, pointer, notices))
            blocks += _encode_parts((caption, *result.images), pointer, notices)
    return build_turn("user", "content", blocks)


def _encode_parts(parts: Sequence[Part], pointer: str, notices: list[Notice]) -> list[JsonObject]:
    blocks: list[JsonObject] = []
    for index, part in enumerate(parts):
        if isinstance(part, File):
            blocks.append(_encode_file(part, index, pointer, notices))
        elif not isinstance(part, Text):
            for media_type, data in iter_inline_images([part], pointer, notices):
                kind = media_type.removeprefix("image/").replace("jpg", "jpeg")
                blocks.append({"image": {"format": kind, "source": {"bytes": data}}})
        elif part.text.strip():
            blocks.append({"text": part.text})
    block_types = {block_type for block in blocks for block_type in block}
    if "document" in block_types and "text" not in block_types:
        reason = f"This API requires text with a file, so “{_FILE_CAPTION}” was added."
        notices.append(Notice("text-added", pointer, reason))
        blocks.append({"text": _FILE_CAPTION})
    return blocks


def _encode_file(file: File, part_index: int, pointer: str, notices: list[Notice]) -> JsonObject:
    """Encode an inline `file`. Its message and part indexes make its name unique in the request."""
    inline = parse_data_url(file)
    assert inline, "negotiation removes file URLs"
    words = re.findall(r"[a-zA-Z0-9()\[\]-]+", file.name[:_MAX_FILENAME_LENGTH]) or ["document"]
    name = f"{' '.join(words)} ({pointer.rpartition('/')[2]}-{part_index})"
    if file.name:
        reason = f"This API requires unique filenames without punctuation, so one became “{name}”."
        notices.append(Notice("file-renamed", pointer, reason))
    extension = media_types.EXTENSIONS_BY_MEDIA_TYPE.get(inline[0], inline[0].partition("/")[2])
    return {"document": {"format": extension, "name": name, "source": {"bytes": inline[1]}}}


def _encode_assistant_message(message: AssistantMessage) -> list[Json]:
    if message.native:
        return list(message.native.message["content"])
    calls = [
        {"toolUse": {"toolUseId": call.id, "name": call.name, "input": get_replay_arguments(call)}}
        for call in message.tool_calls
    ]
    return [{"text": message.text}, *calls] if message.text.strip() else calls


def _encode_tool_result(
    result: ToolResult,
    result_images: bool,
    result_status: bool,
    pointer: str,
    notices: list[Notice],
) -> JsonObject:
    text = (encode_flagged_result if result_status else encode_unflagged_result)(
        result, pointer, notices
    )
    images = result.images if result_images else ()
    content = _encode_parts((Text(text), *images), pointer, notices)
    if not content:
        reason = (
            f"This API rejects empty results, so the result of {result.name} was sent as "
            f"“{_EMPTY_RESULT_TEXT}”."
        )
        notices.append(Notice("empty-result", pointer, reason))
    encoded = {"toolUseId": result.call_id, "content": content or [{"text": _EMPTY_RESULT_TEXT}]}
    if result.is_error and result_status:
        encoded["status"] = "error"
    return {"toolResult": encoded}
