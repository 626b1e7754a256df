"""A cursor for parsing streamed text incrementally.

A parser is a generator that yields when it needs more input. It never backtracks, and buffers only
a possible marker prefix, so parsing takes linear time for any chunking.
"""

import re
from collections.abc import Callable, Generator, Iterable
from functools import lru_cache
from typing import TypeAlias, TypeVar

T = TypeVar("T")
ParseStep: TypeAlias = Generator[None, None, T]
Sink: TypeAlias = Callable[[str], object]

_WHITESPACE = re.compile(r"\s*")


class Markers:
    """A set of literal strings to search for. At the same offset, the longest one matches."""

    def __init__(self, markers: Iterable[str]) -> None:
        self.literals = tuple(
            sorted({marker for marker in markers if marker}, key=len, reverse=True)
        )
        self.max_length = len(self.literals[0]) if self.literals else 0
        self.prefixes = {marker[:n] for marker in self.literals for n in range(1, len(marker))}
        self.pattern = re.compile("|".join(map(re.escape, self.literals)) or "(?!)")
        initials = "".join({re.escape(marker[0]) for marker in self.literals})
        self.first_character = re.compile(f"[{initials}]" if initials else "(?!)")


NO_MARKERS = Markers(())


@lru_cache(maxsize=256)
def extend_markers(stops: Markers, *extra: str) -> Markers:
    return Markers((*stops.literals, *extra))


class TextCursor:
    def __init__(self) -> None:
        self.text = ""
        self.offset = 0
        self.is_eof = False

    def append_chunk(self, chunk: str) -> None:
        self.text = self.text[self.offset :] + chunk
        self.offset = 0

    def peek_character(self, skip: int = 0) -> ParseStep[str]:
        """Return the character `skip` positions ahead, or "" at the end of the input."""
        while self.offset + skip >= len(self.text) and not self.is_eof:
            yield
        return self.text[self.offset + skip : self.offset + skip + 1]

    def consume_characters(self, count: int = 1) -> str:
        self.offset += count
        return self.text[self.offset - count : self.offset]

    def stream_while(self, pattern: re.Pattern[str], sink: Sink) -> ParseStep[None]:
        """Consume characters while they match the class `pattern`, and pass them to `sink`."""
        while True:
            match = pattern.match(self.text, self.offset)
            if match and match.end() > self.offset:
                self.offset = match.end()
                sink(match.group())
            if self.offset < len(self.text) or self.is_eof:
                return
            yield

    def read_while(self, pattern: re.Pattern[str]) -> ParseStep[str]:
        chunks: list[str] = []
        yield from self.stream_while(pattern, chunks.append)
        return "".join(chunks)

    def read_whitespace(self) -> ParseStep[str]:
        return self.read_while(_WHITESPACE)

    def peek_marker(self, markers: Markers) -> ParseStep[str]:
        """Return the marker at the current offset without consuming it, or "" if there is none."""
        while not self.is_eof and (
            self.offset == len(self.text) or self._is_at_partial_marker(markers)
        ):
            yield
        match = markers.pattern.match(self.text, self.offset)
        return match.group() if match else ""

    def consume_marker(self, markers: Markers) -> ParseStep[str]:
        return self.consume_characters(len((yield from self.peek_marker(markers))))

    def stream_until(self, markers: Markers, sink: Sink) -> ParseStep[str]:
        """Pass the text before the next marker to `sink`.

        Return the marker without consuming it, or "" at the end of the input.
        """
        while True:
            match = markers.pattern.search(self.text, self.offset)
            stop = match.start() if match else len(self.text)
            if not self.is_eof:
                stop = self._find_partial_marker(markers, stop)
            if stop > self.offset:
                sink(self.consume_characters(stop - self.offset))
            if self.is_eof or (
                match and match.start() == stop and not self._is_at_partial_marker(markers)
            ):
                return match.group() if match else ""
            yield

    def read_until(self, markers: Markers) -> ParseStep[tuple[str, str]]:
        """Return the text before the next marker, and that marker, which is not consumed."""
        chunks: list[str] = []
        marker = yield from self.stream_until(markers, chunks.append)
        return "".join(chunks), marker

    def _is_at_partial_marker(self, markers: Markers) -> bool:
        remaining = len(self.text) - self.offset
        return remaining < markers.max_length and self.text[self.offset :] in markers.prefixes

    def _find_partial_marker(self, markers: Markers, stop: int) -> int:
        """Return the offset of the first incomplete marker before `stop`, or else `stop`."""
        start = max(self.offset, len(self.text) - markers.max_length + 1)
        for initial in markers.first_character.finditer(self.text, start, stop):
            if self.text[initial.start() :] in markers.prefixes:
                return initial.start()
        return stop
