"""Split a byte stream into JSON frames, in linear time and independently of chunk boundaries.

Each framer passes a frame to its callback once complete, so an error loses no earlier frames.
"""

import re
import struct
from binascii import crc32
from collections.abc import Callable
from functools import lru_cache
from typing import Final, Protocol, TypeAlias

from workspace.common import json_text
from workspace.common.json_text import Json
from workspace.llm.dialects.json_access import MalformedReplyError, make_excerpt

DONE: Final = object()  # the frame for `data: [DONE]`
FrameCallback: TypeAlias = Callable[[Json], None]

_BOM = b"\xef\xbb\xbf"
_HEARTBEATS = (b"ping", b"keepalive", b"keep-alive", b"heartbeat")
_HEARTBEAT = b"(?:%b)" % b"|".join(_HEARTBEATS)
_KEEP_ALIVE_LINE = re.compile(
    rb"(?::|id:|retry:).*|(?:event|data): ?%b|data: ?(?:\{\})?"
    rb'|data: ?\{.*"(?:type": ?"%b"|choices": ?\[\]|delta": ?\{\}).*|' % (_HEARTBEAT, _HEARTBEAT)
)


def is_keep_alive(chunk: bytes) -> bool:
    """Return True if `chunk` has only whitespace, SSE comments, pings or empty deltas."""
    return all(_KEEP_ALIVE_LINE.fullmatch(line.strip()) for line in chunk.splitlines())


class Framer(Protocol):
    def feed(self, chunk: bytes) -> None: ...

    def close(self) -> None: ...


def parse_frame(data: bytes) -> Json:
    try:
        return json_text.load_bytes(data)
    except ValueError as error:
        data_excerpt = make_excerpt(data[:4000].decode("utf-8", "replace"))
        raise MalformedReplyError(f"invalid JSON ({error}): {data_excerpt}") from None


class _LineSplitter:
    """Splits on CR, LF and CRLF only, because a JSON string may contain an unescaped U+2028."""

    def __init__(self) -> None:
        self._partial_line: list[bytes] = []
        self._after_cr = False

    def split_chunk(self, chunk: bytes) -> list[bytes]:
        if self._after_cr and chunk:
            self._after_cr = False
            chunk = chunk.removeprefix(b"\n")
        if not chunk:
            return []
        lines = chunk.splitlines()
        last = chunk[-1]
        self._after_cr = last == 13
        remainder = None if last == 10 or last == 13 else lines.pop()
        if self._partial_line and lines:
            lines[0] = self.pop_remainder() + lines[0]
        if remainder:
            self._partial_line.append(remainder)
        return lines

    def pop_remainder(self) -> bytes:
        remainder = b"".join(self._partial_line)
        self._partial_line.clear()
        return remainder


class SseFramer:
    def __init__(self, emit: FrameCallback) -> None:
        self._emit = emit
        self._lines = _LineSplitter()
        self._event = b""
        self._data: list[bytes] = []
        self._non_sse_lines: list[bytes] = []
        self._is_stream = False

    def feed(self, chunk: bytes) -> None:
        for line in self._lines.split_chunk(chunk):
            if line.startswith(b"data:"):
                self._is_stream = True
                self._handle_data_line(line[5:])
            elif not line:
                if self._data:
                    self._dispatch_event()
                self._event = b""
            elif line.startswith(b"event:"):
                self._is_stream = True
                self._event = line[6:].strip()
            elif not line.startswith((b":", b"id:", b"retry:")):
                self._non_sse_lines.append(line)

    def close(self) -> None:
        self.feed(b"\n")
        non_sse_data = b"\n".join(self._non_sse_lines)
        if non_sse_data and not self._is_stream and not b"data:event:".count(non_sse_data):
            raise MalformedReplyError(
                "expected JSON or SSE, got: "
                f"{make_excerpt(non_sse_data.decode('utf-8', 'replace'))}"
            )
        # Buffered data is truncated, so discard it. Gemini ends a failed stream with bare JSON.
        if non_sse_data.startswith(b"{"):
            try:
                frame = parse_frame(non_sse_data)
            except MalformedReplyError:
                return
            self._emit(frame)

    def _handle_data_line(self, data: bytes) -> None:
        # A complete JSON value cannot be continued, so emit it without waiting for the blank line.
        if not self._data:
            try:
                frame = parse_frame(data)
            except MalformedReplyError:
                if data.strip() == b"[DONE]":
                    self._emit(DONE)
                    return
            else:
                self._emit_frame(frame)
                return
        self._data.append(data)

    def _dispatch_event(self) -> None:
        data = b"\n".join(self._data).strip()
        self._data.clear()
        if not data or self._event in _HEARTBEATS or data in _HEARTBEATS:
            return
        try:
            frame = parse_frame(data)
        except MalformedReplyError:
            if self._event != b"error":
                raise
            frame = data.decode("utf-8", "replace")
        self._emit_frame(frame)

    def _emit_frame(self, frame: Json) -> None:
        if self._event == b"error" and not (type(frame) is dict and frame.get("error")):
            frame = {"error": frame or "The provider reported an error and gave no reason."}
        if type(frame) is dict or self._event not in _HEARTBEATS:
            self._emit(frame)


class JsonLinesFramer:
    """Parses one JSON value per line, or one multi-line value if the first line is incomplete."""

    def __init__(self, emit: FrameCallback) -> None:
        self._emit = emit
        self._lines = _LineSplitter()
        self._document: list[bytes] = []
        self._is_line_delimited = False

    def feed(self, chunk: bytes) -> None:
        for line in self._lines.split_chunk(chunk):
            if self._document:
                self._document.append(line)
            elif line and not line.isspace():
                try:
                    frame = parse_frame(line)
                except MalformedReplyError:
                    if self._is_line_delimited:
                        raise
                    self._document.append(line)
                else:
                    self._is_line_delimited = True
                    self._emit(frame)

    def close(self) -> None:
        remainder = b"\n".join([*self._document, self._lines.pop_remainder()]).strip()
        try:
            frame = parse_frame(remainder)
        except MalformedReplyError:
            # Unbalanced braces mean truncation, which the decoder reports as a missing end marker.
            if remainder.endswith(b"}") and remainder.count(b"{") <= remainder.count(b"}"):
                raise
        else:
            self._emit(frame)


class JsonArrayFramer:
    """Parses a streamed JSON array, emitting each object as soon as it is complete."""

    _DELIMITER = re.compile(rb'[{}"\\]')

    def __init__(self, emit: FrameCallback) -> None:
        self._emit = emit
        self._partial_element: list[bytes] = []
        self._depth = 0
        self._in_string = False
        self._escaped_offset = -1  # offset of the byte after a backslash

    def feed(self, chunk: bytes) -> None:
        start = 0
        for match in self._DELIMITER.finditer(chunk):
            delimiter, offset = match[0], match.start()
            if offset == self._escaped_offset:
                continue
            if delimiter == b'"':
                self._in_string = not self._in_string
            elif self._in_string:
                if delimiter == b"\\":
                    self._escaped_offset = offset + 1
            elif delimiter == b"{":
                self._depth += 1
                if self._depth == 1:
                    start = offset
            elif delimiter == b"}" and self._depth:
                self._depth -= 1
                if not self._depth:
                    element = b"".join([*self._partial_element, chunk[start : offset + 1]])
                    self._partial_element.clear()
                    self._emit(parse_frame(element))
        self._escaped_offset -= len(chunk)
        if self._depth:
            self._partial_element.append(chunk[start:])

    def close(self) -> None:
        """Discard an incomplete final object. The decoder reports the truncation."""


class AwsEventStreamFramer:
    """Parses AWS event stream frames into `{event type: payload}`, the form that the AWS SDK uses.

    botocore parses the headers. Its buffer is not used, because it copies itself on every chunk.
    """

    _PRELUDE = struct.Struct(">III")  # the frame's length, the headers' length, their checksum

    def __init__(self, emit: FrameCallback) -> None:
        self._emit = emit
        self._buffer = bytearray()

    def feed(self, chunk: bytes) -> None:
        buffer = self._buffer
        buffer += chunk
        while len(buffer) >= 12:
            size, headers_size, checksum = self._PRELUDE.unpack_from(buffer)
            if crc32(buffer[:8]) != checksum or size < headers_size + 16:
                raise MalformedReplyError("AWS event stream frame has an invalid prelude")
            if len(buffer) < size:
                return
            frame = bytes(buffer[:size])
            del buffer[:size]
            if crc32(frame[:-4]) != int.from_bytes(frame[-4:]):
                raise MalformedReplyError("AWS event stream frame has an invalid checksum")
            headers = _parse_aws_headers(frame[12 : 12 + headers_size])
            payload = frame[12 + headers_size : -4] or b"{}"
            if event := headers.get(":event-type"):
                self._emit({event: parse_frame(payload)})
            else:
                code = headers.get(":exception-type") or headers.get(":error-code")
                message = headers.get(":error-message") or parse_frame(payload) or code
                self._emit({"error": {"code": code, "message": message}})

    def close(self) -> None:
        """Discard an incomplete final frame. The decoder reports the truncation."""


@lru_cache(maxsize=16)
def _parse_aws_headers(data: bytes) -> dict[str, str]:
    from botocore.eventstream import EventStreamHeaderParser, ParserError

    try:
        headers = EventStreamHeaderParser().parse(data)
    except (ParserError, struct.error, KeyError, ValueError):
        raise MalformedReplyError("AWS event stream frame has invalid headers") from None
    return {name: str(value) for name, value in headers.items()}


class AutoDetectFramer:
    """Selects a framer by the first byte, as servers mislabel content types or ignore `stream`."""

    def __init__(self, emit: FrameCallback) -> None:
        self._emit = emit
        self._head = b""
        self._framer: Framer | None = None

    def feed(self, chunk: bytes) -> None:
        if self._framer is None:
            self._head += chunk
            if _BOM.startswith(self._head):
                return
            chunk, self._head = self._head.removeprefix(_BOM).lstrip(), b""
            if not chunk:
                return
            self._framer = _FRAMER_BY_FIRST_BYTE.get(chunk[:1], SseFramer)(self._emit)
        self._framer.feed(chunk)

    def close(self) -> None:
        if self._framer is not None:
            self._framer.close()


_FRAMER_BY_FIRST_BYTE: dict[bytes, Callable[[FrameCallback], Framer]] = {
    b"{": JsonLinesFramer,
    b"[": JsonArrayFramer,
    b"\0": AwsEventStreamFramer,
}
