"""Type-checked access to a provider's JSON.

The `as_*` functions treat null as empty, and raise `MalformedReplyError` for another wrong type.
"""

from workspace.common import json_text
from workspace.common.json_text import Json, JsonObject

_MAX_COUNT = 2**31 - 1


class MalformedReplyError(Exception):
    """The reply does not follow its wire format."""


def make_excerpt(text: str, length: int = 200) -> str:
    """Return `text` with whitespace collapsed, truncated to `length` characters."""
    line = " ".join(text[: length * 20].split())
    return line if len(line) <= length else line[: length - 1] + "…"


def _make_type_error(value: Json, expected_type: str) -> MalformedReplyError:
    return MalformedReplyError(
        f"expected {expected_type}, got {make_excerpt(json_text.dumps(value), 80)}"
    )


def as_object(value: Json) -> JsonObject:
    if type(value) is dict:
        return value
    if value is None:
        return {}
    raise _make_type_error(value, "an object")


def as_list(value: Json) -> list[Json]:
    if type(value) is list:
        return value
    if value is None:
        return []
    raise _make_type_error(value, "a list")


def as_objects(value: Json) -> list[JsonObject]:
    return [as_object(item) for item in as_list(value)]


def as_text(value: Json) -> str:
    if type(value) is str:
        return value
    if value is None:
        return ""
    raise _make_type_error(value, "a string")


def as_index(value: Json) -> int | None:
    if value is None or type(value) is int:
        return value
    raise _make_type_error(value, "an integer index")


def as_arguments(value: Json) -> str:
    """Return call arguments as JSON text, serializing `value` if it is not already a string."""
    if type(value) is str:
        return value
    return "" if value is None else json_text.dumps(value)


def get_nested(value: Json, *keys: str) -> Json:
    """Return the value at the path `keys`, or None. Malformed metadata must not fail the reply."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def get_count(value: Json, *keys: str) -> int:
    """Return the token count at the path `keys`, or 0 if it is missing or out of range."""
    number = get_nested(value, *keys)
    return int(number) if type(number) in (int, float) and 0 <= number <= _MAX_COUNT else 0


def get_string(value: Json, *keys: str) -> str:
    """Return the string at the path `keys`, or "" if it is missing or has another type."""
    text = get_nested(value, *keys)
    return text if type(text) is str else ""
