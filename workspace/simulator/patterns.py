"""Generate a short string that matches a regular expression."""

import re
import string
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from re import _parser  # type: ignore[attr-defined]
from typing import Any

MAX_STEPS = 2000
_ALPHABET = string.ascii_letters + "1234567890" + string.punctuation + " "
_CATEGORIES = {"DIGIT": r"\d", "WORD": r"\w", "SPACE": r"\s"}


def _is_in_character_class(items: list[tuple[Any, Any]], character: str) -> bool:
    def matches_item(op: str, operand: Any) -> bool:
        if op == "CATEGORY":
            matches = re.match(_CATEGORIES[operand.name.rpartition("_")[2]], character)
            return bool(matches) != ("NOT" in operand.name)
        low, high = operand if op == "RANGE" else (operand, operand)
        return op != "NEGATE" and ord(character) in range(low, high + 1)

    negated: bool = items[0][0].name == "NEGATE"
    return any(matches_item(op.name, operand) for op, operand in items) != negated


def _iter_fragments(parsed: Any) -> Iterator[str]:
    for op, operand in parsed:
        # Yield on every step, so that the caller's `MAX_STEPS` limit bounds the work.
        yield ""
        match op.name:
            case "LITERAL":
                yield chr(operand)
            case "ANY" | "NOT_LITERAL":
                yield "b" if operand == ord("a") else "a"
            case "IN":
                yield next(
                    (
                        character
                        for character in _ALPHABET
                        if _is_in_character_class(operand, character)
                    ),
                    "",
                )
            case "BRANCH":
                yield from _iter_fragments(operand[1][0])
            case "SUBPATTERN":
                yield from _iter_fragments(operand[3])
            case "MAX_REPEAT" | "MIN_REPEAT":
                for _ in range(operand[0]):
                    yield ""
                    yield from _iter_fragments(operand[2])


@lru_cache(maxsize=64)
def generate_example(pattern: str) -> str:
    """Return a short match for `pattern`, or "" if Python's `re` cannot parse it."""
    try:
        return "".join(islice(_iter_fragments(_parser.parse(pattern)), MAX_STEPS))
    except (re.error, RecursionError, OverflowError):
        return ""
