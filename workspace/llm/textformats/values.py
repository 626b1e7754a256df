"""Scans JSON and Python values in streamed text, and converts value text to JSON values."""

import ast
import warnings
from collections.abc import Iterator
from urllib.parse import unquote

from workspace.common import json_pointer, json_text
from workspace.common.json_text import Json
from workspace.llm.textformats.cursor import Markers, ParseStep, Sink, TextCursor, extend_markers

_JSON_KEYWORDS = {"true": True, "false": False, "null": None}
_TYPE_NAMES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}
JSON_QUOTES = ('"',)
PYTHON_QUOTES = ('"', "'", '"""', "'''")


def scan_value(
    cursor: TextCursor, stops: Markers, quotes: tuple[str, ...], sink: Sink
) -> ParseStep[bool]:
    """Consume one value by matching brackets and quotes. Return False if it is truncated."""
    markers = extend_markers(stops, *quotes, *"{}[](),")
    depth = 0
    while True:
        marker = yield from cursor.stream_until(markers, sink)
        if not marker or marker in stops.literals:
            return False
        if depth == 0 and marker in "}]),":
            return True
        sink(cursor.consume_characters(len(marker)))
        if marker in quotes:
            if not (yield from scan_string(cursor, stops, marker, sink)):
                return False
        elif marker != ",":
            depth += 1 if marker in "{[(" else -1
        if depth == 0:
            return True


def scan_string(cursor: TextCursor, stops: Markers, quote: str, sink: Sink) -> ParseStep[bool]:
    """Consume the rest of a string, treating markers as text. Return False if it is unterminated.

    A valid string has no raw newline and does not end the reply. A marker after or directly before
    a newline, or at the end of the input, therefore implies a missing quote and ends the call.
    """
    markers = extend_markers(stops, quote, "\\", "\n")
    is_single_line = len(quote) == 1
    has_line_break = False
    while True:
        marker = yield from cursor.stream_until(markers, sink)
        if not marker or (has_line_break and marker in stops.literals):
            return False
        if (
            marker in stops.literals
            and is_single_line
            and (yield from cursor.peek_character(len(marker))) in ("", "\n")
        ):
            return False
        sink(cursor.consume_characters(len(marker)))
        if marker == quote:
            return True
        if marker == "\\" and (yield from cursor.peek_character()):
            sink(cursor.consume_characters())
        has_line_break = has_line_break or (marker == "\n" and is_single_line)


def parse_literal(text: str) -> Json:
    """Parse a JSON or Python literal without evaluating it. Raise ValueError for other text."""
    text = text.strip()
    try:
        return json_text.loads(text)
    except ValueError:
        pass
    try:
        with warnings.catch_warnings(action="ignore"):
            value = _convert_literal_node(ast.parse(text, mode="eval").body)
        json_text.dumps(value)
    except (SyntaxError, RecursionError, MemoryError, TypeError) as error:
        raise ValueError("expected a JSON or Python literal") from error
    return value


def _convert_literal_node(node: ast.expr | None) -> Json:
    match node:
        case ast.Constant(value=value):
            return value
        case ast.Name(id=word) if word in _JSON_KEYWORDS:
            return _JSON_KEYWORDS[word]
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(n) | float(n))):
            return -n
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_convert_literal_node(item) for item in items]
        case ast.Dict(keys=keys, values=items):
            return {
                _convert_literal_node(key): _convert_literal_node(item)
                for key, item in zip(keys, items, strict=True)
            }
    raise ValueError("expected a JSON or Python literal")


def coerce_value(text: str, types: frozenset[str]) -> Json:
    """Convert `text` to a value of one of `types` if possible.

    Return `text` unchanged if it does not parse, or if only a string would match `types`.
    """
    # Templates render lists, objects and booleans in Python syntax, but "1,000" is not a tuple.
    is_python_literal = text.lstrip().startswith(("[", "{")) or text.strip() in (
        "True",
        "False",
        "None",
    )
    try:
        value = parse_literal(text) if is_python_literal else json_text.loads(text)
    except ValueError:
        return text
    json_type = _TYPE_NAMES[type(value)]
    if json_type == "string":
        return text
    allowed = json_type in types or (json_type == "integer" and "number" in types)
    return value if allowed or "string" not in types else text


def get_allowed_types(schema: Json, key: str) -> frozenset[str]:
    """Return the JSON types that `schema` declares for the argument `key`, if any."""
    parents = list(_iter_branches(schema, [schema]))
    declared = [
        parent["properties"][key]
        for parent in parents
        if isinstance(parent.get("properties"), dict) and key in parent["properties"]
    ]
    types: set[str] = set()
    for node in _iter_branches(
        schema, declared or [parent.get("additionalProperties") for parent in parents]
    ):
        declared_type = node.get("type")
        types.update(
            t
            for t in (declared_type if isinstance(declared_type, list) else [declared_type])
            if isinstance(t, str)
        )
        options = [node["const"]] if "const" in node else node.get("enum")
        if isinstance(options, list):
            types.update(_TYPE_NAMES[type(option)] for option in options)
        if node.get("nullable") is True:
            types.add("null")
    return frozenset(types)


def _iter_branches(root: Json, nodes: list[Json]) -> Iterator[json_text.JsonObject]:
    """Yield `nodes` and the schemas reachable through `$ref`, `anyOf`, `oneOf` and `allOf`."""
    seen: set[int] = set()
    while nodes:
        node = nodes.pop()
        if not isinstance(node, dict) or id(node) in seen:
            continue
        seen.add(id(node))
        yield node
        for keyword in ("anyOf", "oneOf", "allOf"):
            if isinstance(node.get(keyword), list):
                nodes.extend(node[keyword])
        if isinstance(node.get("$ref"), str):
            nodes.append(json_pointer.resolve_prefix(root, unquote(node["$ref"]))[1])
