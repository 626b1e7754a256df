"""Typed access to user-written JSON. A type mismatch raises BadInput with the field's pointer."""

from collections.abc import Iterator
from functools import lru_cache
from typing import TypeVar, cast

from workspace.common import json_pointer
from workspace.common.errors import BadInput
from workspace.common.json_text import Json, JsonObject
from workspace.llm.schema.error_messages import preview_json

T = TypeVar("T")

_TYPE_LABELS: dict[type, str] = {
    str: "a string",
    bool: "true or false",
    int: "an integer",
    float: "a number",
    list: "a list",
    dict: "an object",
}


def build_input_error(pointer: str, message: str) -> BadInput:
    return BadInput(f"At {pointer}: {message}" if pointer else message, pointer=pointer)


def require_type(value: Json, expected_type: type[T], pointer: str) -> T:
    is_instance = isinstance(value, (int, float) if expected_type is float else expected_type)
    if not is_instance or (type(value) is bool and expected_type is not bool):
        raise build_input_error(
            pointer, f"Expected {_TYPE_LABELS[expected_type]}, got {preview_json(value)}."
        )
    return cast(T, value)


@lru_cache(1024)
def _to_camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)


class FieldReader:
    """Reads a JSON object's fields. Null counts as absent, and names also match in camelCase."""

    def __init__(self, value: Json, pointer: str) -> None:
        self.value: JsonObject = require_type(value, dict, pointer)
        self.pointer = pointer
        self._consumed_keys: set[str] = set()

    def find_key(self, *names: str) -> str | None:
        """Return the first of `names` that has a non-null value, and mark it as read."""
        for name in names:
            for key in (name, _to_camel_case(name)) if "_" in name else (name,):
                if self.value.get(key) is not None:
                    self._consumed_keys.add(key)
                    return key
        return None

    def get_pointer(self, *names: str) -> str:
        return json_pointer.append_key(self.pointer, self.find_key(*names) or names[0])

    def get_value(self, *names: str) -> Json:
        key = self.find_key(*names)
        return None if key is None else self.value[key]

    def get_typed(self, expected_type: type[T], *names: str) -> T | None:
        value = self.get_value(*names)
        return (
            None if value is None else require_type(value, expected_type, self.get_pointer(*names))
        )

    def get_text(self, *names: str) -> str:
        return self.get_typed(str, *names) or ""

    def require_text(self, *names: str) -> str:
        if not (text := self.get_text(*names)).strip():
            raise build_input_error(self.pointer, f"“{names[0]}” is missing.")
        return text

    def get_object(self, *names: str) -> "FieldReader":
        """Return a reader for the object under one of `names`, or for {} if there is none."""
        return FieldReader(self.get_typed(dict, *names) or {}, self.get_pointer(*names))

    def iter_items(self, *names: str) -> Iterator[tuple[Json, str]]:
        pointer = self.get_pointer(*names)
        return (
            (item, f"{pointer}/{i}") for i, item in enumerate(self.get_typed(list, *names) or ())
        )

    def get_strings(self, *names: str) -> tuple[str, ...]:
        return tuple(require_type(item, str, pointer) for item, pointer in self.iter_items(*names))

    def get_unread_fields(self) -> JsonObject:
        return {
            k: v for k, v in self.value.items() if k not in self._consumed_keys and v is not None
        }

    def mark_unread(self, *names: str) -> None:
        self._consumed_keys -= {*names, *map(_to_camel_case, names)}
