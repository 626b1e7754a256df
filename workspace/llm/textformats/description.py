"""The types that define a text format, for built-in formats and plugins."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from string import Template
from typing import Protocol

from workspace.common import json_text
from workspace.llm.dialects.encoding import serialize_content
from workspace.llm.textformats.cursor import Markers, ParseStep, TextCursor
from workspace.llm.textformats.output import EventBuffer
from workspace.llm.types import ToolCall, ToolResult


@dataclass(frozen=True, slots=True)
class ParseContext:
    """The state passed to `CallSyntax.parse_calls`."""

    cursor: TextCursor
    output: EventBuffer
    stops: Markers  # markers that end a call, whether or not it is complete
    # True if no opening marker was seen. Text that is not a call must go to `output.emit_text`.
    is_tentative: bool = False


class CallSyntax(Protocol):
    """Parses and renders the text between a call's opening and closing markers."""

    @property
    def initials(self) -> str:
        """The characters that a call can start with. Empty means any character."""

    def parse_calls(self, context: ParseContext) -> ParseStep[None]:
        """Consume one call or one list of calls, and stop before the closing marker."""

    def render_calls(self, calls: Sequence[ToolCall]) -> list[str]:
        """Return one string for each pair of opening and closing markers."""


@dataclass(frozen=True)
class Shape:
    """A call syntax and its markers. Whitespace around a marker is optional when parsing."""

    open: str  # empty if calls have no opening marker
    syntax: CallSyntax
    close: str = ""


@dataclass(frozen=True)
class Results:
    """How to render tool results. `each` may use $content, $json (content as JSON), $id, $name."""

    each: str
    between: str = ""
    open: str = ""
    close: str = ""


@dataclass(frozen=True)
class TextFormat:
    name: str
    title: str
    shapes: tuple[Shape, ...]  # all are parsed; the first is used for rendering
    results: Results
    between: str = ""
    section: tuple[str, str] = ("", "")  # markers around all of a turn's calls
    noise: tuple[str, ...] = ()  # other markers, which are discarded outside calls
    thinking: tuple[str, str] = ("<think>", "</think>")
    vllm_parser: str = ""  # the value for --tool-call-parser, if there is one

    def write_calls(self, calls: Sequence[ToolCall]) -> str:
        if not calls:
            return ""
        shape = self.shapes[0]
        rendered = (shape.open + body + shape.close for body in shape.syntax.render_calls(calls))
        return self.section[0] + self.between.join(rendered) + self.section[1]

    def write_results(self, results: Sequence[ToolResult]) -> str:
        rendered = (
            Template(self.results.each).substitute(
                content=serialize_content(result.content),
                json=spaced_json(result.content),
                id=result.call_id,
                name=result.name,
            )
            for result in results
        )
        return self.results.open + self.results.between.join(rendered) + self.results.close

    @cached_property
    def openers(self) -> dict[str, list[Shape]]:
        shapes_by_opener: dict[str, list[Shape]] = {}
        for shape in self.shapes:
            if shape.open:
                shapes_by_opener.setdefault(shape.open.strip(), []).append(shape)
        return shapes_by_opener

    @cached_property
    def bare_shapes(self) -> dict[str, Shape]:
        """The shapes that have no opening marker, keyed by first character."""
        unmarked = (shape for shape in self.shapes if not shape.open)
        return {initial: shape for shape in unmarked for initial in shape.syntax.initials}

    @cached_property
    def stops(self) -> Markers:
        closers = (shape.close.strip() for shape in self.shapes)
        return Markers((*self.openers, *closers, *map(str.strip, self.section), *self.noise))

    @cached_property
    def markers(self) -> Markers:
        return Markers((*self.stops.literals, *self.thinking))

    @cached_property
    def markers_or_bare(self) -> Markers:
        return Markers((*self.markers.literals, *self.bare_shapes))

    @cached_property
    def end_of_thinking(self) -> Markers:
        return Markers(self.thinking[1:])


def spaced_json(value: json_text.Json) -> str:
    """Serialize `value` with the separators that chat templates use, to match training data."""
    return json.dumps(value, ensure_ascii=False)
