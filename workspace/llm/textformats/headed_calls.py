"""Call syntax in which a header contains the tool name, and JSON arguments follow it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from string import Template

from workspace.llm.assembler import get_replay_arguments
from workspace.llm.textformats.cursor import Markers, ParseStep, extend_markers
from workspace.llm.textformats.description import ParseContext, spaced_json
from workspace.llm.textformats.output import TRUNCATED_CALL
from workspace.llm.textformats.values import JSON_QUOTES, scan_value
from workspace.llm.types import ToolCall

_FENCE = Markers(["```"])
_MAX_HEADER_LENGTH = 500


@dataclass(frozen=True)
class HeadedCalls:
    """`layout` is the template for rendering, and may use $name, $id, $index and $arguments.

    `header` is a regular expression that must match all text before the arguments. It has a group
    `name`, and may have a group `id`.
    """

    layout: str
    header: str
    initials: str = ""

    def render_calls(self, calls: Sequence[ToolCall]) -> list[str]:
        return _render_layout(self.layout, calls)

    def parse_calls(self, context: ParseContext) -> ParseStep[None]:
        cursor, output = context.cursor, context.output
        header, delimiter = yield from cursor.read_until(extend_markers(context.stops, "{"))
        match = len(header) < _MAX_HEADER_LENGTH and re.fullmatch(self.header, header.strip())
        if not match:
            rest, marker = yield from cursor.read_until(context.stops)
            output.start_call("")
            output.emit_arguments(_strip_special_tokens(header + rest))
            output.mark_malformed(
                "The call's header is not as its format has it." if marker else TRUNCATED_CALL
            )
            return
        output.start_call(match["name"], match.groupdict().get("id") or "")
        if delimiter == "{":
            yield from _stream_arguments(context)
        elif not delimiter:
            output.mark_malformed(TRUNCATED_CALL)
        if "```" in header:
            yield from cursor.read_whitespace()
            yield from cursor.consume_marker(_FENCE)


_MESSAGE = "<|message|>"
_RECIPIENT = re.compile(r"to=(?:functions\.)?([^\s<]+)")


@dataclass(frozen=True)
class HarmonyMessages:
    """Harmony syntax. A message is a call only if its header has a recipient (`to=`)."""

    header_prefix: str = ""  # the part of the header that served as the opening marker
    initials: str = ""

    def render_calls(self, calls: Sequence[ToolCall]) -> list[str]:
        layout = f"assistant to=functions.$name<|channel|>commentary json{_MESSAGE}$arguments"
        return _render_layout(layout, calls)

    def parse_calls(self, context: ParseContext) -> ParseStep[None]:
        cursor, output = context.cursor, context.output
        header, delimiter = yield from cursor.read_until(_END_OF_HEADER)
        cursor.consume_characters(len(delimiter))
        if recipient := _RECIPIENT.search(self.header_prefix + header):
            output.start_call(recipient[1])
            if delimiter == _MESSAGE:
                yield from cursor.read_whitespace()
                yield from _stream_arguments(context)
            else:
                output.mark_malformed(
                    "The call has a header but no message." if delimiter else TRUNCATED_CALL
                )
        elif "analysis" in header:
            yield from cursor.stream_until(_END_OF_MESSAGE, output.emit_reasoning)


_END_OF_MESSAGE = Markers(["<|end|>", "<|call|>", "<|return|>", "<|start|>"])
_END_OF_HEADER = Markers([_MESSAGE, *_END_OF_MESSAGE.literals])


def _stream_arguments(context: ParseContext) -> ParseStep[None]:
    if not (
        yield from scan_value(
            context.cursor, context.stops, JSON_QUOTES, context.output.emit_arguments
        )
    ):
        marker = yield from context.cursor.peek_character()
        context.output.mark_malformed(
            "The call's arguments are not complete JSON." if marker else TRUNCATED_CALL
        )


def _strip_special_tokens(text: str) -> str:
    return re.sub(r"<[|｜][^<>]{1,40}[|｜]>|\[[A-Z_]{1,20}\]", " ", text).strip()


def _render_layout(layout: str, calls: Sequence[ToolCall]) -> list[str]:
    return [
        Template(layout).substitute(
            name=call.name,
            id=call.id,
            index=index,
            arguments=spaced_json(get_replay_arguments(call)),
        )
        for index, call in enumerate(calls)
    ]
