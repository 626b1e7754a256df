"""Call syntax in which each call is a JSON object with a name and arguments."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from workspace.common import json_text
from workspace.llm.assembler import get_replay_arguments
from workspace.llm.textformats.cursor import NO_MARKERS, Markers, ParseStep, extend_markers
from workspace.llm.textformats.description import ParseContext, spaced_json
from workspace.llm.textformats.output import TRUNCATED_CALL
from workspace.llm.textformats.values import JSON_QUOTES, scan_string, scan_value
from workspace.llm.types import ToolCall

_ARGUMENTS_KEYS = ("arguments", "parameters")
_METADATA_KEYS = ("name", "id", "type")
_NAME_FIELD = re.compile(r"""["']name["']\s{0,9}:\s{0,9}["']([\w.\-]{1,128})["']""")
_SEPARATORS = re.compile(r"[\s,;]*")
_BACKTICKS = re.compile("`*")
_LANGUAGE = Markers(["json"])
_WRAPPER = Markers(['{"tool_calls":'])
_MALFORMED = "The call is not a JSON object with a name and arguments."


@dataclass(frozen=True)
class JsonCalls:
    """Parses `arguments` or `parameters`, in one object or a list. The fields control rendering."""

    arguments_key: str = "arguments"
    listed: bool = False
    with_id: bool = False
    initials: str = "{["

    def render_calls(self, calls: Sequence[ToolCall]) -> list[str]:
        objects = [
            {"name": call.name, self.arguments_key: get_replay_arguments(call)}
            | ({"id": call.id} if self.with_id else {})
            for call in calls
        ]
        return (
            [spaced_json(objects)]
            if self.listed
            else [spaced_json(call_object) for call_object in objects]
        )

    def parse_calls(self, context: ParseContext) -> ParseStep[None]:
        cursor, output = context.cursor, context.output
        # A code fence or "tool_calls" key is markup if it wraps calls, and plain text otherwise.
        fence = yield from cursor.read_while(_BACKTICKS)
        prefix = fence
        if len(fence) >= 3:
            prefix += (yield from cursor.consume_marker(_LANGUAGE)) + (
                yield from cursor.read_whitespace()
            )
        elif fence and context.is_tentative:
            output.emit_text(fence)
            return
        wrapper = yield from cursor.consume_marker(_WRAPPER)
        prefix += wrapper + (yield from cursor.read_whitespace())
        is_list = (yield from cursor.peek_character()) == "[" and not (
            yield from cursor.peek_marker(context.stops)
        )
        if is_list:
            prefix += cursor.consume_characters() + (yield from cursor.read_whitespace())
            if not context.is_tentative and (yield from cursor.peek_character()) == "]":
                cursor.consume_characters()
                return
        while (yield from _JsonCallParser(context, prefix).parse_call()):
            prefix = yield from cursor.read_while(_SEPARATORS)
            if (yield from cursor.peek_character()) != "{":
                break
        else:
            return
        for closer in ("]" if is_list else "", "}" if wrapper else "", fence):
            if closer and (yield from cursor.consume_marker(extend_markers(NO_MARKERS, closer))):
                prefix = yield from cursor.read_whitespace()
        output.emit_text(
            prefix if context.is_tentative and ";" not in prefix else prefix.lstrip(",;")
        )


class _JsonCallParser:
    """Parses one call object, and streams its arguments as soon as its name is known."""

    def __init__(self, context: ParseContext, prefix: str) -> None:
        self.context = context
        self.prefix = prefix
        self.raw_chunks: list[str] = []
        self.metadata: dict[str, str] = {}
        self.buffered_arguments: list[str] | None = None
        self.is_started = False
        self.has_unknown_key = False

    def parse_call(self) -> ParseStep[bool]:
        """Return True if a well-formed call was parsed."""
        cursor, output = self.context.cursor, self.context.output
        is_well_formed = yield from self._parse_members()
        name = self.metadata.get("name")
        is_known_tool = name in output.schemas
        if name is not None and not self.is_started:
            if self.buffered_arguments is not None:
                self._start_call("".join(self.buffered_arguments))
            elif (
                is_well_formed
                and not self.has_unknown_key
                and (is_known_tool or not self.context.is_tentative)
            ):
                self._start_call("{}")
        if self.is_started and is_well_formed:
            return True
        if (
            self.context.is_tentative
            and not self.is_started
            and not (is_known_tool and cursor.is_eof and not is_well_formed)
        ):
            output.emit_text(self.prefix + "".join(self.raw_chunks))
            return False
        rest, marker = yield from cursor.read_until(self.context.stops)
        if self.is_started:
            output.emit_arguments(rest.rstrip())
        else:
            source = ("".join(self.raw_chunks) + rest).strip()
            name_match = _NAME_FIELD.search(source)
            output.start_call(name_match[1] if name_match else "")
            output.emit_arguments(source)
        output.mark_malformed(_MALFORMED if marker or rest else TRUNCATED_CALL)
        return False

    def _parse_members(self) -> ParseStep[bool]:
        cursor, stops = self.context.cursor, self.context.stops
        if not (yield from self._consume_expected("{")):
            return False
        while (yield from self._consume_expected('"')):
            chunks = ['"']
            closed = yield from scan_string(cursor, stops, '"', chunks.append)
            self.raw_chunks.extend(chunks[1:])
            key = _parse_string(chunks)
            if not closed or not (yield from self._consume_expected(":")):
                return False
            if key not in _ARGUMENTS_KEYS + _METADATA_KEYS and not self.is_started:
                self.has_unknown_key = True
                if self.context.is_tentative:
                    self.metadata.clear()
                    return False
            self.raw_chunks.append((yield from cursor.read_whitespace()))
            if not (yield from self._parse_value(key)):
                return False
            if not (yield from self._consume_expected(",")):
                return (yield from self._consume_expected("}"))
        return False

    def _parse_value(self, key: str | None) -> ParseStep[bool]:
        cursor, stops = self.context.cursor, self.context.stops
        if key in _ARGUMENTS_KEYS and "name" in self.metadata and not self.is_started:
            self._start_call("")
            return (
                yield from scan_value(
                    cursor, stops, JSON_QUOTES, self.context.output.emit_arguments
                )
            )
        chunks: list[str] = []
        is_complete = yield from scan_value(cursor, stops, JSON_QUOTES, chunks.append)
        self.raw_chunks.extend(chunks)
        if key in _ARGUMENTS_KEYS:
            self.buffered_arguments = chunks
        elif key in _METADATA_KEYS and (value := _parse_string(chunks)) is not None:
            self.metadata[key] = value
        return is_complete

    def _consume_expected(self, character: str) -> ParseStep[bool]:
        cursor = self.context.cursor
        self.raw_chunks.append((yield from cursor.read_whitespace()))
        if (yield from cursor.peek_character()) != character or (
            yield from cursor.peek_marker(self.context.stops)
        ):
            return False
        self.raw_chunks.append(cursor.consume_characters())
        return True

    def _start_call(self, arguments: str) -> None:
        self.is_started = True
        self.context.output.start_call(self.metadata["name"], self.metadata.get("id", ""))
        self.context.output.emit_arguments(arguments)


def _parse_string(chunks: list[str]) -> str | None:
    try:
        value = json_text.loads("".join(chunks))
    except ValueError:
        return None
    return value if isinstance(value, str) else None
