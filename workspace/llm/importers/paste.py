"""Parses pasted tools, a JSON Schema, a request or Python source, with or without a code fence."""

import re
from dataclasses import dataclass, replace

from workspace.common import documents
from workspace.common.errors import BadInput
from workspace.common.json_text import Json, JsonObject
from workspace.common.text import format_count
from workspace.llm.importers.messages import find_cache_marks
from workspace.llm.importers.requests import HISTORY_KEYS, parse_request
from workspace.llm.importers.tools import ToolCollector, is_bare_schema
from workspace.llm.schema.error_messages import join_words
from workspace.llm.types import Features, Request

_FENCE = re.compile(r"^(?:`{3,}|~{3,})[^\n`]*$", re.MULTILINE)
_PYTHON_START = re.compile(
    r"(?:[ \t\r]*+(?:#[^\n]*+)?\n)*+\s*+"
    r"""(?:(?:async\s)?def\s\w|class\s\w|import \w|from [\w.]+ import |@\w|\"\"\"|'''"""
    r"|\w++(?:: [\w\[\], .]++| *+)= )"
)
_REQUEST_KEYS = frozenset(
    {*HISTORY_KEYS, "prompt", "model", "models", "system", "tool_choice", "strict", "parallel"}
)
_FORMAT_SUFFIXES = {"Sidecall": "", "JSON Schema": " from a JSON Schema", "MCP": " from MCP"}


@dataclass(frozen=True, slots=True)
class ParsedPaste:
    summary: str  # a sentence that describes the parsed content
    request: Request
    document: Json = None  # the parsed source


def parse_paste(source: bytes | str) -> ParsedPaste:
    text = _strip_code_fence(documents.decode_text(source))
    if _PYTHON_START.match(text):
        from workspace.llm.importers.python import parse_python_source

        value = parse_python_source(text)
        return _parse_document(value, " from Python")
    value = documents.load_document(text)
    try:
        return _parse_document(value)
    except BadInput as error:
        error.line, error.column = documents.locate_pointer(text, error.pointer)
        raise


def _strip_code_fence(text: str) -> str:
    """Return the content of the code fence in `text`, if any, preserving line numbers."""
    fences = list(_FENCE.finditer(text)) or list(_FENCE.finditer(text.lstrip(" \t")))
    if not fences:
        return text
    text = fences[0].string
    if len(fences) > 2:
        line = text.count("\n", 0, fences[2].start()) + 1
        raise BadInput(
            f"A second code block starts at line {line}. Paste one.", line=line, column=1
        )
    start, end = fences[0].end(), fences[1].start() if fences[1:] else len(text)
    if not fences[1:] and not text[start:].strip():  # only the closing fence was copied
        return text[: fences[0].start()]
    return "\n" * text.count("\n", 0, start) + text[start:end]


def _parse_document(value: Json, origin: str = "") -> ParsedPaste:
    if value is None or value == {}:
        return ParsedPaste("No tools yet.", Request("", ()))
    if not isinstance(value, dict | list):
        raise BadInput("This is plain text. Paste tools, a JSON Schema, a request or a function.")
    if _is_conversation(value):
        return _parse_pasted_request({"messages": value}, is_message_list=True)
    if isinstance(value, dict) and _is_request(value):
        return _parse_pasted_request(value)
    reader = ToolCollector()
    reader.collect_tools(value, "")
    request = Request(
        "", (), tools=tuple(reader.tools.values()), features=Features(**reader.features)
    )
    formats = reader.formats
    if not origin and len(formats) == 1:
        origin = _FORMAT_SUFFIXES.get(formats[0], f" in the {formats[0]} shape")
    elif not origin and formats:
        origin = " in several shapes"
    paging_note = " This is one page of a longer list." if _has_next_page(value) else ""
    return ParsedPaste(
        f"{format_count(len(request.tools), 'tool')}{origin}.{paging_note}", request, value
    )


def _is_conversation(value: Json) -> bool:
    return isinstance(value, list) and any(isinstance(m, dict) and "role" in m for m in value[:1])


def _is_request(value: JsonObject) -> bool:
    is_tool = "name" in value and "tools" not in value
    is_tool = is_tool or "function" in value or "parameters" in value or is_bare_schema(value)
    return not is_tool and not _REQUEST_KEYS.isdisjoint(value)


def _has_next_page(value: Json) -> bool:
    page = value.get("result", value) if isinstance(value, dict) else None
    return isinstance(page, dict) and page.get("nextCursor") is not None


def _parse_pasted_request(body: JsonObject, *, is_message_list: bool = False) -> ParsedPaste:
    try:
        request = parse_request(body)
    except BadInput as error:
        error.pointer = (
            error.pointer.removeprefix("/messages") if is_message_list else error.pointer
        )
        raise
    contents = [
        format_count(len(request.tools), "tool"),
        format_count(len(request.messages), "message"),
    ]
    if request.system:
        contents.append("a system prompt")
    summary = f"A request with {join_words(contents)}."
    # Omit vendor-specific fields, which other providers would reject.
    history = [body.get(name) for name in ("system", "messages", "input")]
    if omitted_fields := dict.fromkeys([*request.raw, *find_cache_marks(history)]):
        summary += f" Left out: {join_words(omitted_fields)}."
    stream = request.stream if "stream" in body else True
    return ParsedPaste(summary, replace(request, raw={}, stream=stream), body)
