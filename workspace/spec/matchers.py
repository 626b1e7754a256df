"""Matchers for expected values. A literal matches itself, and `$` keywords define the rest."""

import difflib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Final, TypeAlias

from pydantic_core import SchemaError, SchemaValidator, core_schema

from workspace.common.errors import BadInput
from workspace.common.json_pointer import append_key
from workspace.common.json_text import Json, JsonObject, dumps
from workspace.common.text import truncate_text
from workspace.llm.schema.subschemas import UNCONSTRAINED, Subschema

MISSING: Final = object()
MAX_PREVIEW_LENGTH = 120
MAX_MATCHING_SIZE = 256

# Takes a value (or MISSING) and its pointer, and yields a message for each mismatch.
DifferenceFinder: TypeAlias = Callable[[Json, str], Iterator[str]]


@dataclass(frozen=True, slots=True)
class Matcher:
    description: str
    iter_differences: DifferenceFinder

    def matches_value(self, value: Json) -> bool:
        return next(self.iter_differences(value, ""), None) is None


MatcherParser: TypeAlias = Callable[[Json, str, Subschema], Matcher]


def preview_value(value: Json) -> str:
    if value is MISSING:
        return "nothing"
    return truncate_text(dumps(value), MAX_PREVIEW_LENGTH)


def build_expect_error(pointer: str, cause: str) -> BadInput:
    return BadInput(f"{pointer}: {cause}.", pointer=pointer)


def find_maximum_matching(candidates: Sequence[Sequence[int]]) -> dict[int, int]:
    """Return a maximum bipartite matching, as {left index: right index}.

    `candidates[left]` lists the right indexes that `left` may be matched with.
    """
    right_by_left: dict[int, int] = {}
    left_by_right: dict[int, int] = {}
    for start in range(len(candidates)):
        predecessors, right = _find_augmenting_path(candidates, left_by_right, start)
        while right is not None:
            left = predecessors[right]
            previous_right = right_by_left.get(left)
            right_by_left[left], left_by_right[right] = right, left
            right = previous_right
    return right_by_left


def _find_augmenting_path(
    candidates: Sequence[Sequence[int]], left_by_right: dict[int, int], start: int
) -> tuple[dict[int, int], int | None]:
    """Search breadth-first from `start`. Return predecessors and an unmatched right index."""
    predecessors: dict[int, int] = {}
    queue = deque([start])
    while queue:
        left = queue.popleft()
        for right in candidates[left]:
            if right not in predecessors:
                predecessors[right] = left
                if right not in left_by_right:
                    return predecessors, right
                queue.append(left_by_right[right])
    return predecessors, None


def parse_matcher(expected: Json, pointer: str, schema: Subschema = UNCONSTRAINED) -> Matcher:
    """Build a matcher. An absent value equals its `default` in `schema`, except under `$exact`."""
    matcher = _dispatch_keyword(expected, pointer, schema)
    # The operands of `$one_of` and `$not` apply the default themselves.
    if find_keyword(expected) in ("$exact", "$one_of", "$not"):
        return matcher

    def find_differences(value: Json, path: str) -> Iterator[str]:
        if not (value is MISSING and any(map(matcher.matches_value, schema.defaults))):
            yield from matcher.iter_differences(value, path)

    return Matcher(matcher.description, find_differences)


def parse_subset_matcher(expected: JsonObject, pointer: str, schema: Subschema) -> Matcher:
    """Like `parse_matcher`, but an object without a keyword also matches one with more keys."""
    if find_keyword(expected):
        return parse_matcher(expected, pointer, schema)
    _reject_misspelled_keyword(expected, pointer)
    return _parse_contains(expected, pointer, schema)


def find_keyword(expected: Json) -> str | None:
    """Return the matcher keyword of `expected`, or None if it is not a matcher object."""
    if not isinstance(expected, dict):
        return None
    if expected.keys() == {"$not"}:
        return "$not"
    return next((key for key in expected if key in _RESERVED_KEYS), None)


def _dispatch_keyword(expected: Json, pointer: str, schema: Subschema) -> Matcher:
    if not isinstance(expected, dict):
        return _parse_literal(expected, pointer, parse_matcher, schema)
    if not (keyword := find_keyword(expected)):
        _reject_misspelled_keyword(expected, pointer)
        return _parse_literal(expected, pointer, parse_matcher, schema)
    if "$about" in expected or "$within" in expected:
        return _parse_tolerance(expected, pointer)
    if len(expected) > 1:
        raise build_expect_error(
            pointer, f"{keyword} must be the object's only key. {_ESCAPE_HINT}"
        )
    return _PARSERS[keyword](expected[keyword], append_key(pointer, keyword), schema)


def escape_literal(value: Json) -> Json:
    """Return an expected value that matches only `value`, wrapping `$` keys in `$exact`."""
    if isinstance(value, list):
        return [escape_literal(item) for item in value]
    if not isinstance(value, dict):
        return value
    if any(key.startswith("$") for key in value):
        return {"$exact": value}
    return {key: escape_literal(item) for key, item in value.items()}


def is_literal(expected: Json) -> bool:
    """Return whether `expected` has no `$` key at any depth."""
    return bool(escape_literal(expected) == expected)


def _reject_misspelled_keyword(expected: JsonObject, pointer: str) -> None:
    for key in expected:
        if key.startswith("$") and (
            suggestions := difflib.get_close_matches(key, _RESERVED_KEYS, 1, 0.8)
        ):
            raise build_expect_error(
                append_key(pointer, key), f"did you mean {suggestions[0]}? {_ESCAPE_HINT}"
            )


def _format_difference(path: str, description: str, value: Json) -> str:
    return f"{path + ': ' if path else ''}expected {description}, got {preview_value(value)}"


def _build_predicate_matcher(description: str, predicate: Callable[[Json], bool]) -> Matcher:
    def iter_differences(value: Json, path: str) -> Iterator[str]:
        if not predicate(value):
            yield _format_difference(path, description, value)

    return Matcher(description, iter_differences)


def _parse_exact(expected: Json, pointer: str, schema: Subschema = UNCONSTRAINED) -> Matcher:
    return _parse_literal(expected, pointer, _parse_exact, UNCONSTRAINED)


def _parse_fields(
    expected: JsonObject, pointer: str, parse: MatcherParser, schema: Subschema
) -> dict[str, Matcher]:
    return {
        key: parse(item, append_key(pointer, key), schema.get_property(key))
        for key, item in expected.items()
    }


def _is_default_value(value: Json, schema: Subschema) -> bool:
    return any(_parse_exact(default, "").matches_value(value) for default in schema.defaults)


def _parse_literal(
    expected: Json, pointer: str, parse: MatcherParser, schema: Subschema
) -> Matcher:
    if isinstance(expected, dict):
        fields = _parse_fields(expected, pointer, parse, schema)
        return _build_object_matcher(preview_value(expected), fields, schema, is_closed=True)
    if isinstance(expected, list):
        items = [
            parse(item, append_key(pointer, index), schema.get_item(index))
            for index, item in enumerate(expected)
        ]
        return _build_array_matcher(preview_value(expected), items)
    # As in JSON Schema, 2 equals 2.0, but true does not equal 1.
    return _build_predicate_matcher(
        preview_value(expected),
        lambda value: value == expected and isinstance(value, bool) == isinstance(expected, bool),
    )


def _build_object_matcher(
    description: str, fields: dict[str, Matcher], schema: Subschema, *, is_closed: bool
) -> Matcher:
    def iter_differences(value: Json, path: str) -> Iterator[str]:
        if not isinstance(value, dict):
            yield _format_difference(path, description, value)
            return
        for key, matcher in fields.items():
            yield from matcher.iter_differences(value.get(key, MISSING), append_key(path, key))
        if is_closed:
            extra_keys = (
                key
                for key in value
                if key not in fields and not _is_default_value(value[key], schema.get_property(key))
            )
            yield from (
                _format_difference(append_key(path, key), "nothing", value[key])
                for key in extra_keys
            )

    return Matcher(description, iter_differences)


def _build_array_matcher(description: str, items: list[Matcher]) -> Matcher:
    def iter_differences(value: Json, path: str) -> Iterator[str]:
        if not isinstance(value, list) or len(value) != len(items):
            yield _format_difference(path, description, value)
            return
        for index, matcher in enumerate(items):
            yield from matcher.iter_differences(value[index], append_key(path, index))

    return Matcher(description, iter_differences)


def _parse_list(expected: Json, pointer: str, schema: Subschema) -> list[Matcher]:
    if not isinstance(expected, list) or not expected:
        raise build_expect_error(
            pointer, f"expected a non-empty list, got {preview_value(expected)}"
        )
    return [
        parse_matcher(item, append_key(pointer, index), schema)
        for index, item in enumerate(expected)
    ]


def _parse_one_of(expected: Json, pointer: str, schema: Subschema) -> Matcher:
    choices = _parse_list(expected, pointer, schema)
    return _build_predicate_matcher(
        "one of " + ", ".join(choice.description for choice in choices),
        lambda value: any(choice.matches_value(value) for choice in choices),
    )


def _parse_not(expected: Json, pointer: str, schema: Subschema) -> Matcher:
    operand = parse_matcher(expected, pointer, schema)
    description = (
        "a value" if find_keyword(expected) == "$absent" else f"anything but {operand.description}"
    )
    return _build_predicate_matcher(description, lambda value: not operand.matches_value(value))


def _parse_any_order(expected: Json, pointer: str, schema: Subschema) -> Matcher:
    items = _parse_list(expected, pointer, schema.get_item(None))
    if len(items) > MAX_MATCHING_SIZE:
        raise build_expect_error(
            pointer, f"{len(items)} values exceed the limit of {MAX_MATCHING_SIZE}"
        )

    def matches_any_order(value: Json) -> bool:
        if not isinstance(value, list) or len(value) != len(items):
            return False
        candidates = [
            [index for index, actual in enumerate(value) if item.matches_value(actual)]
            for item in items
        ]
        return len(find_maximum_matching(candidates)) == len(items)

    return _build_predicate_matcher(f"{preview_value(expected)} in any order", matches_any_order)


def _parse_pattern(expected: Json, pointer: str, schema: Subschema) -> Matcher:
    if not isinstance(expected, str):
        raise build_expect_error(pointer, f"expected a string, got {preview_value(expected)}")
    # pydantic-core's regex engine runs in linear time, so no pattern can block the server.
    try:
        validator = SchemaValidator(core_schema.str_schema(pattern=expected, strict=True))
    except (SchemaError, UnicodeError) as error:
        cause = str(error).strip().rpartition("error: ")[2]
        raise build_expect_error(pointer, f"invalid regular expression: {cause}") from None
    return _build_predicate_matcher(f"text that matches /{expected}/", validator.isinstance_python)


def _parse_contains(expected: Json, pointer: str, schema: Subschema) -> Matcher:
    if isinstance(expected, str):
        description = f"text that contains {preview_value(expected)}"
        return _build_predicate_matcher(
            description, lambda value: isinstance(value, str) and expected in value
        )
    if not isinstance(expected, dict):
        raise build_expect_error(
            pointer,
            "expected a substring, or an object with the keys to match, "
            f"got {preview_value(expected)}",
        )
    fields = _parse_fields(expected, pointer, parse_matcher, schema)
    return _build_object_matcher(
        f"an object with {preview_value(expected)}", fields, schema, is_closed=False
    )


def _is_number(value: Json) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _parse_tolerance(expected: JsonObject, pointer: str) -> Matcher:
    if expected.keys() != {"$about", "$within"} or not all(map(_is_number, expected.values())):
        raise build_expect_error(
            pointer, "expected two numbers, as in {$about: 59.9, $within: 0.1}"
        )
    # Use exact decimal arithmetic: in binary floating point, 1.1 - 1 is greater than 0.1.
    center, tolerance = (Fraction(str(expected[key])) for key in ("$about", "$within"))
    if tolerance < 0:
        raise build_expect_error(
            append_key(pointer, "$within"),
            f"a tolerance cannot be negative, got {expected['$within']}",
        )
    return _build_predicate_matcher(
        f"{expected['$about']} ± {expected['$within']}",
        lambda value: _is_number(value) and abs(Fraction(str(value)) - center) <= tolerance,
    )


def _build_flag_parser(matcher: Matcher) -> MatcherParser:
    def parse_flag(expected: Json, pointer: str, schema: Subschema) -> Matcher:
        if expected is not True:
            raise build_expect_error(pointer, f"expected true, got {preview_value(expected)}")
        return matcher

    return parse_flag


ANYTHING = _build_predicate_matcher("anything", lambda value: True)

_PARSERS: dict[str, MatcherParser] = {
    "$exact": _parse_exact,
    "$one_of": _parse_one_of,
    "$not": _parse_not,
    "$pattern": _parse_pattern,
    "$contains": _parse_contains,
    "$any_order": _parse_any_order,
    "$absent": _build_flag_parser(
        _build_predicate_matcher("nothing", lambda value: value is MISSING)
    ),
    "$ignore": _build_flag_parser(ANYTHING),
}
# `$not` is also an operator of query languages, so beside other keys it is a literal key.
_RESERVED_KEYS = (*(keyword for keyword in _PARSERS if keyword != "$not"), "$about", "$within")
_ESCAPE_HINT = "To match an object with this literal key, wrap it in $exact"
