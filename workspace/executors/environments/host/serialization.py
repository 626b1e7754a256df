"""Serializes return values and states as JSON, and rejects values that JSON cannot represent."""

from __future__ import annotations

import dataclasses
import datetime
import json
import math
from collections import deque
from collections.abc import Mapping, Sequence, Set, ValuesView
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from .errors import HostError, format_message

_MAX_DEPTH = 64  # leaves room for the enclosing run within Sidecall's nesting limit
_SCALAR_TYPES = {str, int, bool, type(None)}
_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"))


class UnserializableValue(Exception):
    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.keys: deque[object] = deque()


def serialize_value(value: object, label: str, max_bytes: int) -> str:
    """Return `value` as JSON text. Raise HostError, with a message that starts with `label`."""
    try:
        text = _ENCODER.encode(to_json(value))
    except UnserializableValue as error:
        pointer = "".join(f"/{key}" for key in list(error.keys)[:8])
        location = f" at {pointer}" if pointer else ""
        raise HostError(f"{label} is not JSON-serializable{location}: {error}.") from None
    except Exception as error:
        raise HostError(f"{label} is not JSON-serializable. {format_message(error)}") from error
    if len(text.encode(errors="surrogatepass")) > max_bytes:
        raise HostError(f"{label} exceeds {max_bytes >> 20} MB of JSON.")
    return text


def to_json(value: Any, depth: int = 0) -> Any:
    if depth > _MAX_DEPTH:
        raise UnserializableValue(f"it is circular, or nested more than {_MAX_DEPTH} levels deep")
    if isinstance(value, dict):
        return _convert_dict(value, depth + 1)
    if isinstance(value, list):
        return _convert_list(value, depth + 1)
    if isinstance(value, float):
        if not math.isfinite(value):
            raise UnserializableValue(f"{value} is not a finite number")
        return float(value)
    if isinstance(value, Enum):
        return to_json(value.value, depth + 1)
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, Set):
        return sorted(to_json(list(value), depth), key=_get_sort_key)
    return to_json(_convert_object(value), depth)


# These two loops visit the whole state after every call, so they inline the common types.
def _convert_dict(value: dict[Any, Any], depth: int) -> dict[str, Any]:
    converted = {}
    try:
        for key, item in value.items():
            name = key if type(key) is str else _convert_key(key)
            converted[name] = item if type(item) in _SCALAR_TYPES else to_json(item, depth)
    except UnserializableValue as error:
        error.keys.appendleft(key)
        raise
    if len(converted) < len(value):
        raise UnserializableValue("two keys have the same JSON form")
    return converted


def _convert_list(value: list[Any], depth: int) -> list[Any]:
    converted = []
    try:
        for item in value:
            converted.append(item if type(item) in _SCALAR_TYPES else to_json(item, depth))
    except UnserializableValue as error:
        error.keys.appendleft(len(converted))
        raise
    return converted


def _convert_key(key: object) -> str:
    converted = to_json(key)
    if isinstance(converted, (dict, list)):
        raise UnserializableValue(f"a key has the type {type(key).__name__}")
    return converted if isinstance(converted, str) else json.dumps(converted)


def _get_sort_key(value: object) -> tuple[float, str]:
    if isinstance(value, (int, float)):
        return value, ""
    return math.inf, value if isinstance(value, str) else json.dumps(value)


def _convert_object(value: Any) -> Any:
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, (Decimal, UUID, PurePath)):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, (Sequence, ValuesView)) and not isinstance(value, (bytes, bytearray)):
        return list(value)
    if hasattr(type(value), "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(type(value), "__fields__") and hasattr(value, "json"):  # Pydantic 1
        return json.loads(value.json())
    if dataclasses.is_dataclass(type(value)):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    raise UnserializableValue(f"the type {type(value).__name__} is not supported")
