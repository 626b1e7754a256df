"""JSON codec that preserves key order, integers of any size, NUL and lone surrogates.

The standard library defines the result, because faster parsers reject lone surrogates.
"""

import json
import math
from typing import Any, NoReturn, TypeAlias

import msgspec

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]


def _reject_number(literal: str) -> NoReturn:
    raise ValueError(f"{literal} is not a valid JSON number")


def _parse_finite_float(literal: str) -> float:
    number = float(literal)
    return number if math.isfinite(number) else _reject_number(literal)


_decoder = json.JSONDecoder(parse_constant=_reject_number, parse_float=_parse_finite_float)
_encoder = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False)


def loads(text: str) -> Json:
    """Parse `text`. Raise ValueError for invalid JSON, including NaN and Infinity."""
    try:
        return _decoder.decode(text)
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def load_bytes(data: bytes) -> Json:
    """Like `loads`, several times faster. Invalid UTF-8 in `data` is replaced by U+FFFD."""
    try:
        return msgspec.json.decode(data)
    except (ValueError, RecursionError):
        # Providers can split a surrogate pair between two events, which msgspec rejects.
        return loads(data.decode("utf-8", "replace"))


def dump_bytes(value: Json) -> bytes:
    # UTF-8 cannot encode a lone surrogate. `backslashreplace` produces its JSON escape.
    return _encoder.encode(value).encode("utf-8", "backslashreplace")


def sanitize_for_database(text: str) -> str:
    """Replace NUL and lone surrogates, which database text columns reject."""
    return text.replace("\0", " ").encode(errors="replace").decode()


def dumps(value: Json) -> str:
    """Serialize `value` as compact JSON, with NUL and lone surrogates escaped."""
    return dump_bytes(value).decode()


def count_characters(value: Json) -> int:
    """Return the length of `value` as stored JSON text."""
    return len(dumps(value))
