"""Detects tool calls in a reply's text, and identifies their format."""

import re
from collections.abc import Sequence

from workspace.llm.events import CallMalformed, CallStarted, TextDelta
from workspace.llm.textformats.description import TextFormat
from workspace.llm.textformats.formats import FORMATS
from workspace.llm.textformats.reader import TextReader, drop_retracted
from workspace.llm.textformats.registry import load_plugins
from workspace.llm.types import Notice, Tool, ToolCall

# Parse only this many characters around the first candidate call, to bound the cost.
_WINDOW_BEFORE, _WINDOW_AFTER = 200, 8000
_BARE_NAME = re.compile(r'"name"\s{0,9}:\s{0,9}"([^"\n]{1,128})"|\[\s{0,9}([\w.\-]{1,128})\(')


def detect(text: str, tools: Sequence[Tool]) -> TextFormat | None:
    """Return the format that best parses the calls in `text`, or None if it has no call."""
    names = {tool.name for tool in tools}
    name_matches = (match for match in _BARE_NAME.finditer(text) if (match[1] or match[2]) in names)
    bare_offset = next((match.start() for match in name_matches), -1)
    best_format, best_score = None, None
    for text_format in (*FORMATS, *load_plugins().values()):
        offsets = [offset for opener in text_format.openers if (offset := text.find(opener)) >= 0]
        if not offsets and not (text_format.bare_shapes and bare_offset >= 0):
            continue
        offset = min(offsets, default=bare_offset)
        score = _score_format(
            text_format,
            text[max(offset - _WINDOW_BEFORE, 0) : offset + _WINDOW_AFTER],
            tools,
            bool(offsets),
        )
        if score and (best_score is None or score > best_score):
            best_format, best_score = text_format, score
    return best_format


def _score_format(
    text_format: TextFormat, text: str, tools: Sequence[Tool], has_marker: bool
) -> tuple[int, ...] | None:
    """Return a sort key (higher is a better parse), or None if `text_format` finds no call."""
    reader = TextReader(text_format, tools)
    events = drop_retracted(reader.feed(text) + reader.close())
    names = {tool.name for tool in tools}
    malformed_indexes = {event.index for event in events if isinstance(event, CallMalformed)}
    calls = [event for event in events if isinstance(event, CallStarted)]
    known_tool_count = sum(call.name in names for call in calls)
    well_formed_count = sum(call.index not in malformed_indexes for call in calls)
    if not known_tool_count and not (has_marker and well_formed_count):
        return None
    text_length = sum(len(event.text) for event in events if isinstance(event, TextDelta))
    return (
        known_tool_count,
        well_formed_count,
        has_marker,
        -text_length,
        _score_similarity(text_format, text),
    )


def _score_similarity(text_format: TextFormat, text: str) -> int:
    """Score how closely `text` matches what `text_format` renders.

    This breaks ties, because formats parse more variants than they render.
    """
    call, compact_text = ToolCall("", "¤", {}), "".join(text.split())
    best_score = 0
    for shape in text_format.shapes:
        sample = shape.open + shape.syntax.render_calls([call])[0]
        opening = "".join(sample.partition(call.name)[0].split())
        if opening in compact_text:
            best_score = max(best_score, len(opening) + (shape.close.strip() in compact_text))
    return best_score


def leaked(text: str, tools: Sequence[Tool]) -> Notice | None:
    """Return a `leaked-call` notice if `text` contains a call that the server did not parse."""
    text_format = detect(text, tools) if tools and text else None
    if text_format is None:
        return None
    parser_name = text_format.vllm_parser
    server_hint = (
        f" To fix it on the server, start vLLM with --enable-auto-tool-choice --tool-call-parser "
        f"{parser_name}, or llama.cpp with --jinja."
    )
    return Notice(
        "leaked-call",
        "/text_format",
        f"The model wrote a call as text, in the {text_format.title} format, so it is not counted "
        f"as a call. Set text_format to {text_format.name} to parse it."
        + (server_hint if parser_name else ""),
        "advice",
        suggestion=text_format.name,
    )
