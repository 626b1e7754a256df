"""Buffers the stream events that the text format parsers emit."""

from collections.abc import Iterable

from workspace.common import json_text
from workspace.common.json_text import Json
from workspace.llm.events import (
    ArgumentsDelta,
    CallMalformed,
    CallStarted,
    Event,
    ReasoningDelta,
    TextDelta,
)
from workspace.llm.types import Tool

TRUNCATED_CALL = "The text ended before the call did."


class EventBuffer:
    def __init__(self, tools: Iterable[Tool]) -> None:
        self.schemas = {tool.name: tool.parameters for tool in tools}
        self.events: list[Event] = []
        self.call_count = 0
        self.has_text = False
        self.has_reasoning = False
        self._has_markup = False
        # Whitespace that only separates markup is not output, so buffer it until more text follows.
        self._text_space: list[str] = []
        self._reasoning_space: list[str] = []

    def emit_text(self, chunk: str) -> None:
        if self._has_markup and not self.has_text:
            self._text_space.clear()
            chunk = chunk.lstrip()
        if text := _buffer_trailing_space(self._text_space, chunk):
            self.has_text = True
            self.events.append(TextDelta(text))

    def emit_reasoning(self, chunk: str) -> None:
        if text := _buffer_trailing_space(
            self._reasoning_space, chunk if self.has_reasoning else chunk.lstrip()
        ):
            self.has_reasoning = True
            self.events.append(ReasoningDelta(text))

    def record_markup(self) -> None:
        self._has_markup = True

    def start_call(self, name: str, call_id: str = "") -> None:
        self._has_markup = True
        self.events.append(CallStarted(self.call_count, call_id, name))
        self.call_count += 1

    def emit_arguments(self, chunk: str) -> None:
        if chunk:
            self.events.append(ArgumentsDelta(self.call_count - 1, chunk))

    def emit_key(self, name: str, *, is_first: bool) -> None:
        """Emit a JSON object key, for formats whose arguments are not written as JSON."""
        self.emit_arguments(("{" if is_first else ",") + json_text.dumps(name) + ":")

    def emit_value(self, value: Json) -> None:
        self.emit_arguments(json_text.dumps(value))

    def mark_malformed(self, reason: str) -> None:
        self.events.append(CallMalformed(self.call_count - 1, reason))

    def flush_whitespace(self) -> None:
        if self._text_space and not self._has_markup:
            self.events.append(TextDelta("".join(self._text_space)))


def _buffer_trailing_space(buffer: list[str], chunk: str) -> str:
    """Return `buffer` plus `chunk` without trailing whitespace, which is moved to `buffer`."""
    text = chunk.rstrip()
    tail = chunk[len(text) :]
    if text and buffer:
        text = "".join(buffer) + text
        buffer.clear()
    if tail:
        buffer.append(tail)
    return text
