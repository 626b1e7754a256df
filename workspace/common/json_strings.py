"""Iterates over and transforms the strings in a nested JSON value."""

from collections.abc import Callable, Iterator

from workspace.common.json_text import Json


def iter_strings(value: Json, *, include_keys: bool) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from iter_strings(item, include_keys=include_keys)
    elif isinstance(value, dict):
        if include_keys:
            yield from value
        for item in value.values():
            yield from iter_strings(item, include_keys=include_keys)


def map_strings(value: Json, transform: Callable[[str], str]) -> Json:
    """Return a copy of `value` with `transform` applied to every string, including keys."""
    if isinstance(value, str):
        return transform(value)
    if isinstance(value, list):
        return [map_strings(item, transform) for item in value]
    if isinstance(value, dict):
        return {transform(key): map_strings(item, transform) for key, item in value.items()}
    return value
