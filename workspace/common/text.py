"""String helpers for user-facing messages."""

import re

# Control codes, line separators, direction overrides and lone surrogates. The joiners and special
# spaces used in Persian, Chinese and emoji are harmless, and are not matched.
UNPRINTABLE = re.compile(
    "[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


def truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def format_count(count: int, noun: str) -> str:
    """Return `count` and `noun`, pluralized: "1 tool", "1,200 tools"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def to_single_line(text: str) -> str:
    """Replace newlines and control characters with spaces.

    The result cannot move a terminal's cursor, end a code comment or inject a CI log line.
    """
    return UNPRINTABLE.sub(" ", text).replace("\n", " ")
