"""Request encoding functions shared by several dialects."""

import base64
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter
from urllib.parse import unquote_to_bytes

from workspace.common import json_text
from workspace.common.json_fragments import FrozenDict, FrozenList, freeze
from workspace.common.json_text import Json, JsonObject
from workspace.common.memoization import get_or_compute, get_token, memoize
from workspace.llm import media_types
from workspace.llm.types import (
    AssistantMessage,
    File,
    Image,
    Message,
    Notice,
    Request,
    Tool,
    ToolCall,
    ToolMessage,
    ToolResult,
)

# Takes `(message, pointer, notices, *options)`, and returns the message's items in the wire format.
MessageEncoder = Callable[..., list[JsonObject]]


def omit_empty(**fields: Json) -> JsonObject:
    """Return `fields` without None and empty values. Zero and False are retained."""
    return {key: value for key, value in fields.items() if value or isinstance(value, int | float)}


def merge_objects(base: JsonObject, extra: JsonObject) -> JsonObject:
    """Return a copy of `base` with `extra` merged in recursively. Non-object values replace."""
    result = dict(base)
    for key, value in extra.items():
        are_objects = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = merge_objects(result[key], value) if are_objects else value
    return result


def build_bearer_header(key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {key}"}


def iter_messages(request: Request) -> Iterator[tuple[str, Message]]:
    """Yield the JSON pointer and message for each item of `request.messages`.

    Tool results are sorted into call order, because some servers match them by position only.
    """
    calls: tuple[ToolCall, ...] = ()
    for index, message in enumerate(request.messages):
        if isinstance(message, AssistantMessage):
            calls = message.tool_calls
        elif isinstance(message, ToolMessage) and len(message.results) > 1:
            message = _sort_results(message, *[call.id for call in calls])
        yield f"/messages/{index}", message


@memoize
def _sort_results(message: ToolMessage, *call_ids: str) -> ToolMessage:
    call_indexes = {call_id: index for index, call_id in enumerate(call_ids)}
    results = sorted(message.results, key=lambda result: call_indexes.get(result.call_id, 0))
    return ToolMessage(tuple(results))


@memoize
def encode_message(
    message: Message, pointer: str, encode: MessageEncoder, *options: Hashable
) -> tuple[list[JsonObject], list[Notice]]:
    """Return the immutable items and the notices from `encode`, which must be a pure function."""
    notices: list[Notice] = []
    return list(map(freeze, encode(message, pointer, notices, *options))), notices


def encode_history(
    request: Request, notices: list[Notice], encode: MessageEncoder, *options: Hashable
) -> list[JsonObject]:
    """Encode the messages of `request` for a dialect that encodes each independently."""
    history: list[JsonObject] = []
    for pointer, message in iter_messages(request):
        items, message_notices = encode_message(message, pointer, encode, *options)
        history += items
        notices += message_notices
    return history


def encode_system_message(request: Request) -> list[JsonObject]:
    return [FrozenDict({"role": "system", "content": request.system})] if request.system else []


@memoize
def encode_tools(
    tools: tuple[Tool, ...], encode: Callable[..., JsonObject], *options: Hashable
) -> list[JsonObject]:
    """Return an immutable list of `encode(tool, *options)`, which must be a pure function."""
    return FrozenList(FrozenDict(encode(tool, *options)) for tool in tools)


def concatenate_tools(*groups: list[JsonObject]) -> list[JsonObject]:
    """Concatenate `groups`. A single non-empty group is returned as is, to reuse its encoding."""
    non_empty = [group for group in groups if group]
    if len(non_empty) == 1:
        return non_empty[0]
    return FrozenList(tool for group in non_empty for tool in group)


def encode_function_tool(tool: Tool) -> JsonObject:
    """Encode `tool` in the Chat Completions format, which Cohere and Ollama also use."""
    function = omit_empty(name=tool.name, description=tool.description)
    return {"type": "function", "function": function | {"parameters": tool.parameters}}


def serialize_content(content: Json) -> str:
    return content if isinstance(content, str) else json_text.dumps(content)


def encode_unflagged_result(result: ToolResult, pointer: str, notices: list[Notice]) -> str:
    """Serialize `result` for an API with no error flag, wrapping an error in `{"error": ...}`."""
    if not result.is_error:
        return serialize_content(result.content)
    reason = (
        f'This API has no error flag, so the error from {result.name} was sent as {{"error": …}}.'
    )
    notices.append(Notice("error-as-content", pointer, reason))
    return json_text.dumps({"error": result.content})


def encode_flagged_result(result: ToolResult, pointer: str, notices: list[Notice]) -> str:
    """Serialize `result` for an API that has an error flag and rejects an empty error."""
    text = serialize_content(result.content)
    if text.strip() or not result.is_error:
        return text
    reason = f"This API rejects empty errors, so the error from {result.name} was sent as “Error”."
    notices.append(Notice("empty-error", pointer, reason))
    return "Error"


def report_moved_images(result: ToolResult, pointer: str, notices: list[Notice]) -> str:
    """Add an `images-moved` notice, and return the caption for the images of `result`."""
    reason = (
        f"This API does not support images in tool results, so those from {result.name} follow in "
        "a "
        "user message."
    )
    notices.append(Notice("images-moved", pointer, reason))
    return f"Images returned by {result.name} (call {result.call_id}):"


def parse_data_url(part: Image | File) -> tuple[str, str] | None:
    """Return the media type and base64 data of `part`, or None if it is not a data: URL."""
    if not media_types.is_data_url(part.url):
        return None
    header, _, data = part.url[5:].partition(",")
    media_type, *options = header.lower().split(";")
    if "base64" not in options:
        data = base64.b64encode(unquote_to_bytes(data.encode("utf-8", "replace"))).decode()
    return media_type, data


def iter_inline_images(
    images: Iterable[Image], pointer: str, notices: list[Notice]
) -> Iterator[tuple[str, str]]:
    """Yield the media type and base64 data of each data: URL. Drop other images with a notice."""
    for image in images:
        if inline := parse_data_url(image):
            yield inline
        else:
            reason = "This API cannot fetch image URLs, so the image was omitted. Use a data: URL."
            notices.append(Notice("image-dropped", pointer, reason))


def build_turn(role: str, key: str, blocks: list[Json]) -> list[JsonObject]:
    """Return a list of one turn, or an empty list for APIs that reject a turn without `blocks`."""
    return [{"role": role, key: blocks}] if blocks else []


def merge_turns(turns: list[JsonObject], key: str) -> list[JsonObject]:
    """Merge adjacent turns that have the same role, for APIs that require alternating roles."""
    merged = []
    for _, group in groupby(turns, itemgetter("role")):
        first, *others = group
        if others:
            merge = partial(_concatenate_turns, (first, *others), key)
            first = get_or_compute(first, (merge_turns, *map(get_token, others)), merge)
        merged.append(first)
    return merged


def _concatenate_turns(turns: tuple[JsonObject, ...], key: str) -> JsonObject:
    return FrozenDict(turns[0] | {key: [block for turn in turns for block in turn[key]]})
