"""Calls in Python syntax. Only literal arguments are accepted, and nothing is executed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from workspace.common.json_text import Json
from workspace.llm.assembler import get_replay_arguments
from workspace.llm.textformats.cursor import ParseStep
from workspace.llm.textformats.description import ParseContext, spaced_json
from workspace.llm.textformats.output import TRUNCATED_CALL
from workspace.llm.textformats.values import PYTHON_QUOTES, parse_literal, scan_value
from workspace.llm.types import ToolCall

# Broader than Python identifiers, because tools and arguments have names such as `from` or `a-b`.
_NAME = re.compile(r"[\w.\-]*")
_KEY = re.compile(r"""[^\s=(){}\[\],"'<]*""")
_SEPARATORS = re.compile(r"[\s,]*")


@dataclass(frozen=True)
class PythonCalls:
    listed: bool = True
    suffix: str = ""  # written after each name, as in `search.call(…)`
    code_tool: str = ""  # the tool that receives non-call text as its `code` argument
    initials: str = "["

    def render_calls(self, calls: Sequence[ToolCall]) -> list[str]:
        rendered = []
        for call in calls:
            pairs = (
                f"{key}={_to_python_literal(value)}"
                for key, value in get_replay_arguments(call).items()
            )
            rendered.append(f"{call.name}{self.suffix}({', '.join(pairs)})")
        return [f"[{', '.join(rendered)}]"] if self.listed else rendered

    def parse_calls(self, context: ParseContext) -> ParseStep[None]:
        cursor = context.cursor
        is_list = (yield from cursor.peek_character()) == "["
        prefix = (
            cursor.consume_characters() + (yield from cursor.read_whitespace()) if is_list else ""
        )
        is_confirmed = not context.is_tentative
        while (yield from self._parse_call(context, prefix, is_confirmed)):
            if not is_list and self.suffix:
                return
            prefix, is_confirmed = "", True
            yield from cursor.read_while(_SEPARATORS)
            next_char = yield from cursor.peek_character()
            if next_char == "]":
                cursor.consume_characters()
                return
            if not next_char or (yield from cursor.peek_marker(context.stops)):
                return

    def _parse_call(
        self, context: ParseContext, prefix: str, is_confirmed: bool
    ) -> ParseStep[bool]:
        cursor, output = context.cursor, context.output
        name = yield from cursor.read_while(_NAME)
        prefix += name
        is_known_tool = name in output.schemas
        if (
            name
            and (yield from cursor.peek_character()) == "("
            and (is_known_tool or name.endswith(self.suffix))
        ):
            prefix += cursor.consume_characters() + (yield from cursor.read_whitespace())
            key, consumed = yield from _parse_key(context)
            # Prose and code often resemble calls, so accept an unknown tool name only at the start
            # of the reply, and only if call syntax follows it.
            has_call_syntax = key is not None or (
                not consumed and (yield from cursor.peek_character()) == ")"
            )
            if is_confirmed or is_known_tool or (has_call_syntax and not output.has_text):
                output.start_call(name if is_known_tool else name.removesuffix(self.suffix))
                return (yield from _parse_arguments(context, key, consumed))
            prefix += consumed
        if not is_confirmed:
            output.emit_text(prefix)
            return False
        rest, marker = yield from cursor.read_until(context.stops)
        if self.code_tool:
            output.start_call(self.code_tool)
            output.emit_value({"code": prefix + rest})
        elif (prefix + rest).strip("[] \n"):
            output.start_call(name if is_known_tool else "")
            output.emit_arguments(prefix + rest)
            output.mark_malformed(
                "This is not a call in Python's syntax." if marker or rest else TRUNCATED_CALL
            )
        return False


def _parse_key(context: ParseContext) -> ParseStep[tuple[str | None, str]]:
    """Return the argument name (None unless `name=` is next), and the consumed text."""
    cursor = context.cursor
    key = yield from cursor.read_while(_KEY)
    consumed = key + (yield from cursor.read_whitespace())
    if key and (yield from cursor.peek_character()) == "=":
        return key, consumed + cursor.consume_characters()
    return None, consumed


def _parse_arguments(context: ParseContext, key: str | None, consumed: str) -> ParseStep[bool]:
    cursor, output = context.cursor, context.output
    is_first = True
    problem = ""
    while consumed or (yield from cursor.peek_character()) != ")":
        chunks = [] if key else [consumed]
        is_complete = yield from _scan_expression(context, chunks)
        text = "".join(chunks).strip()
        if key is None:
            problem = problem or "Every argument of a call needs a name."
            output.emit_arguments(("" if is_first else ",") + text)
        else:
            output.emit_key(key, is_first=is_first)
            try:
                output.emit_value(parse_literal(text))
            except ValueError:
                problem = problem or f"The value of {key} is not a literal."
                output.emit_arguments(text)
        is_first = False
        next_char = yield from cursor.peek_character()
        if not is_complete or next_char not in ",)":
            output.mark_malformed(
                "The call's brackets or quotes do not match." if next_char else TRUNCATED_CALL
            )
            yield from cursor.stream_until(context.stops, output.emit_arguments)
            return False
        yield from cursor.read_while(_SEPARATORS)
        key, consumed = yield from _parse_key(context)
    cursor.consume_characters()
    if problem:
        output.mark_malformed(problem)
    else:
        output.emit_arguments("{}" if is_first else "}")
    return True


def _scan_expression(context: ParseContext, chunks: list[str]) -> ParseStep[bool]:
    """Consume text into `chunks`, up to the comma or bracket that ends the argument."""
    while (yield from scan_value(context.cursor, context.stops, PYTHON_QUOTES, chunks.append)):
        if (next_char := (yield from context.cursor.peek_character())) in ",)]}":
            return bool(next_char)
    return False


def _to_python_literal(value: Json) -> str:
    return spaced_json(value) if isinstance(value, str) else repr(value)
