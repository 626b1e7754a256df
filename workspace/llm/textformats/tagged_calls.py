"""Call syntax in which each argument is in XML-like tags, untyped and unescaped."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from workspace.common import json_text
from workspace.llm.assembler import get_replay_arguments
from workspace.llm.textformats.cursor import Markers, ParseStep, Sink, extend_markers
from workspace.llm.textformats.description import ParseContext, spaced_json
from workspace.llm.textformats.output import TRUNCATED_CALL
from workspace.llm.textformats.values import coerce_value, get_allowed_types
from workspace.llm.types import ToolCall


@dataclass(frozen=True)
class TaggedCalls:
    """`name`, `key` and `value` are (prefix, suffix) pairs around that part of a call.

    Whitespace around a tag is optional when parsing. One newline inside a value's tags is padding
    if `value` includes it, and content otherwise.
    """

    name: tuple[str, str]
    key: tuple[str, str]
    value: tuple[str, str]
    end: str = ""  # if empty, the shape's closing marker ends the call
    initials: str = ""

    def render_calls(self, calls: Sequence[ToolCall]) -> list[str]:
        return [
            call.name.join(self.name)
            + "".join(
                key.join(self.key)
                + (value if isinstance(value, str) else spaced_json(value)).join(self.value)
                for key, value in get_replay_arguments(call).items()
            )
            + self.end
            for call in calls
        ]

    def parse_calls(self, context: ParseContext) -> ParseStep[None]:
        cursor, output = context.cursor, context.output
        tags = extend_markers(context.stops, self._key_open, self.end)
        yield from cursor.consume_marker(self._name_open)
        name, tag = yield from cursor.read_until(extend_markers(tags, self.name[1].strip()))
        if tag == self.name[1].strip():
            cursor.consume_characters(len(tag))
        name = name.strip()
        is_valid_name = len(name.split()) == 1 and "{" not in name
        output.start_call(name if is_valid_name else "")
        if not is_valid_name:
            output.emit_arguments(name)
        is_first = True
        while is_valid_name:
            yield from cursor.read_whitespace()
            tag = yield from cursor.peek_marker(tags)
            if tag == self._key_open:
                cursor.consume_characters(len(tag))
                if not (yield from self._parse_argument(context, tags, name, is_first)):
                    break
                is_first = False
            elif tag and (tag == self.end or not self.end):
                cursor.consume_characters(len(self.end))
                output.emit_arguments("{}" if is_first else "}")
                return
            else:
                break
        rest, marker = yield from cursor.read_until(context.stops)
        output.emit_arguments(rest.replace(self.end, "").strip())
        output.mark_malformed(
            "The call's tags are not as its format has them." if marker else TRUNCATED_CALL
        )

    def _parse_argument(
        self, context: ParseContext, tags: Markers, tool_name: str, is_first: bool
    ) -> ParseStep[bool]:
        cursor, output = context.cursor, context.output
        key, tag = yield from cursor.read_until(extend_markers(tags, self.key[1].strip()))
        if tag != self.key[1].strip():
            return False
        cursor.consume_characters(len(tag))
        if self._value_open.literals:
            yield from cursor.read_whitespace()
            if not (yield from cursor.consume_marker(self._value_open)):
                return False
        if self.value[0].endswith("\n") and (yield from cursor.peek_character()) == "\n":
            cursor.consume_characters()
        key = key.strip()
        output.emit_key(key, is_first=is_first)
        types = get_allowed_types(output.schemas.get(tool_name), key)
        if types == {"string"}:
            output.emit_arguments('"')
            is_complete = yield from self._stream_value(
                context, tags, lambda chunk: output.emit_arguments(json_text.dumps(chunk)[1:-1])
            )
            output.emit_arguments('"')
            return is_complete
        chunks: list[str] = []
        is_complete = yield from self._stream_value(context, tags, chunks.append)
        output.emit_value(coerce_value("".join(chunks), types))
        return is_complete

    def _stream_value(self, context: ParseContext, tags: Markers, sink: Sink) -> ParseStep[bool]:
        """Pass an unescaped value to `sink`. A closing tag ends it only if another tag follows."""
        cursor = context.cursor
        markers = extend_markers(context.stops, *self._value_close)
        while tag := (yield from cursor.stream_until(markers, sink)):
            is_closing = tag in self._value_close
            if not is_closing and not (yield from cursor.peek_character(len(tag))):
                return False
            cursor.consume_characters(len(tag))
            space = (yield from cursor.read_whitespace()) if is_closing else ""
            if is_closing and (
                (yield from cursor.peek_marker(tags)) or not (yield from cursor.peek_character())
            ):
                return True
            sink(tag + space)
        return False

    @cached_property
    def _name_open(self) -> Markers:
        return Markers([self.name[0].strip()])

    @cached_property
    def _key_open(self) -> str:
        return self.key[0].strip()

    @cached_property
    def _value_open(self) -> Markers:
        return Markers([self.value[0].strip()])

    @cached_property
    def _value_close(self) -> tuple[str, str]:
        return self.value[1].rstrip(), self.value[1].strip()
