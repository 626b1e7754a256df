"""The incremental parser for a text format, and a wrapper to apply it to a dialect's decoder."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

from workspace.common import json_text
from workspace.llm.dialects.base import Decoder
from workspace.llm.events import (
    ArgumentsDelta,
    CallMalformed,
    CallStarted,
    Event,
    NativeMessage,
    Stopped,
    TextDelta,
    TextRetracted,
)
from workspace.llm.textformats.cursor import ParseStep, TextCursor
from workspace.llm.textformats.description import ParseContext, Shape, TextFormat
from workspace.llm.textformats.output import EventBuffer
from workspace.llm.types import Failure, Tool

_PLACEHOLDER = "~sidecall-marker-{}~"


class TextReader:
    """Parses arbitrarily chunked text into text, reasoning and call events."""

    def __init__(self, text_format: TextFormat, tools: Iterable[Tool], prompt: str = "") -> None:
        self._format = text_format
        self._tools = tuple(tools)
        self._cursor = TextCursor()
        self._output = EventBuffer(self._tools)
        self._parser = self._parse_text()
        self._chunks: list[str] = []
        # Many chat templates end the prompt with the opening reasoning marker.
        if prompt.rstrip().endswith(text_format.thinking[0]):
            self._chunks.append(text_format.thinking[0])
            self._cursor.append_chunk(text_format.thinking[0])

    def feed(self, text: str) -> list[Event]:
        self._chunks.append(text)
        self._cursor.append_chunk(text)
        next(self._parser, None)
        events, self._output.events = self._output.events, []
        return events

    def close(self) -> list[Event]:
        """Return the final events. Reparse the text if a server-side template opened reasoning."""
        text = "".join(self._chunks)
        reasoning_end = self._find_unopened_reasoning_end(text)
        if reasoning_end is None:
            return self._read_remainder("")
        reader = TextReader(self._format, self._tools)
        reader._output.call_count = self._output.call_count
        reader._output.emit_reasoning(text[:reasoning_end])
        retraction = TextRetracted(tuple(range(self._output.call_count)))
        return [retraction, *reader._read_remainder(text[reasoning_end:])]

    def _read_remainder(self, text: str) -> list[Event]:
        self._cursor.is_eof = True
        return self.feed(text)

    def _find_unopened_reasoning_end(self, text: str) -> int | None:
        """Return the offset of the first reasoning end marker that has no start marker, or None.

        Ignore a marker that is quoted, or is inside a call's arguments.
        """
        opening, closing = self._format.thinking
        if closing not in text or self._output.has_reasoning:
            return None
        pattern = re.compile(re.escape(closing))
        # Parse with each marker replaced by its offset, to find those inside a call's arguments.
        numbered = pattern.sub(lambda match: _PLACEHOLDER.format(match.start()), text)
        events = TextReader(self._format, self._tools)._read_remainder(numbered)
        arguments = "".join(_iter_well_formed_arguments(events))
        offsets_in_arguments = set(re.findall(_PLACEHOLDER.format(r"(\d+)"), arguments))
        for match in pattern.finditer(text):
            start, end = match.span()
            is_quoted = text[start - 1 : start] + text[end : end + 1] in ("``", '""', "''")
            if not is_quoted and str(start) not in offsets_in_arguments:
                return start if text[:start].strip() and opening not in text[:start] else None
        return None

    def _parse_text(self) -> ParseStep[None]:
        text_format, cursor, output = self._format, self._cursor, self._output
        # If the request has no tools, unmarked JSON or Python is always plain text.
        markers = text_format.markers_or_bare if output.schemas else text_format.markers
        while marker := (yield from cursor.stream_until(markers, output.emit_text)):
            if marker in text_format.bare_shapes:
                context = ParseContext(cursor, output, text_format.stops, is_tentative=True)
                yield from text_format.bare_shapes[marker].syntax.parse_calls(context)
                continue
            cursor.consume_characters(len(marker))
            if marker in text_format.openers:
                yield from self._parse_marked_calls(text_format.openers[marker])
            elif marker in text_format.thinking and output.has_text:
                output.emit_text(marker)
            elif marker != text_format.thinking[0]:
                output.record_markup()
            else:
                output.record_markup()
                yield from cursor.stream_until(text_format.end_of_thinking, output.emit_reasoning)
        output.flush_whitespace()

    def _parse_marked_calls(self, shapes: list[Shape]) -> ParseStep[None]:
        cursor, output, stops = self._cursor, self._output, self._format.stops
        yield from cursor.read_whitespace()
        initial = yield from cursor.peek_character()
        candidates = (shape for shape in shapes if initial and initial in shape.syntax.initials)
        shape = next(candidates, None) or next(
            (s for s in shapes if not s.syntax.initials), shapes[0]
        )
        call_count = output.call_count
        output.record_markup()
        yield from shape.syntax.parse_calls(ParseContext(cursor, output, stops))
        if not shape.close or output.call_count == call_count:
            return
        # Text before the closing marker is part of the call. Without that marker, it is plain text.
        rest, marker = yield from cursor.read_until(stops)
        if rest.strip() and marker == shape.close.strip():
            output.emit_arguments(rest.strip())
            output.mark_malformed("There is more between the call's markers than the call.")
        else:
            output.emit_text(rest if rest.strip() else "")


def _iter_well_formed_arguments(events: list[Event]) -> Iterator[str]:
    fragments: defaultdict[int, list[str]] = defaultdict(list)
    for event in events:
        if isinstance(event, ArgumentsDelta):
            fragments[event.index].append(event.text)
    malformed_indexes = {event.index for event in events if isinstance(event, CallMalformed)}
    for index in fragments.keys() - malformed_indexes:
        with suppress(ValueError):
            json_text.loads(arguments := "".join(fragments[index]))
            yield arguments


def drop_retracted(events: list[Event]) -> list[Event]:
    """Return the `events` after a `TextRetracted` event, or all of them if there is none."""
    starts = (index + 1 for index, event in enumerate(events) if isinstance(event, TextRetracted))
    return events[next(starts, 0) :]


class TextCallDecoder:
    """Wraps a decoder, and converts the calls in its text events to call events."""

    def __init__(self, decoder: Decoder, reader: TextReader) -> None:
        self._decoder = decoder
        self._reader: TextReader | None = reader
        # Server-parsed calls and text calls share one index sequence.
        self._indexes: dict[tuple[bool, int], int] = {}
        self._has_text_calls = False

    def feed(self, chunk: bytes) -> list[Event]:
        return self._convert_events(self._decoder.feed(chunk))

    def close(self) -> list[Event]:
        return self._convert_events(self._decoder.close()) + self._flush_reader()

    def _convert_events(self, events: list[Event]) -> list[Event]:
        converted: list[Event] = []
        for event in events:
            if isinstance(event, TextDelta) and self._reader:
                converted += self._renumber_calls(self._reader.feed(event.text), in_text=True)
                continue
            if isinstance(event, NativeMessage | Stopped | Failure):
                converted += self._flush_reader()
            if self._has_text_calls and event == Stopped("end"):
                event = Stopped("tool_calls")
            # Drop the native message: it has the calls as text, so a tool result cannot refer to
            # them.
            if not (self._has_text_calls and isinstance(event, NativeMessage)):
                converted += self._renumber_calls([event], in_text=False)
        return converted

    def _flush_reader(self) -> list[Event]:
        reader, self._reader = self._reader, None
        return self._renumber_calls(reader.close(), in_text=True) if reader else []

    def _renumber_calls(self, events: list[Event], *, in_text: bool) -> list[Event]:
        for event in events:
            if isinstance(event, CallStarted | ArgumentsDelta | CallMalformed):
                event.index = self._indexes.setdefault((in_text, event.index), len(self._indexes))
                self._has_text_calls |= in_text
            elif isinstance(event, TextRetracted):
                event.call_indexes = tuple(
                    self._indexes[True, index] for index in event.call_indexes
                )
                self._has_text_calls = False
        return events
