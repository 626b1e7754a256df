"""Diffs two JSON values, such as two specs or two versions of a tool set."""

from collections.abc import Iterator
from itertools import islice

from typing_extensions import TypedDict

from workspace.common import json_pointer, json_text
from workspace.common.json_text import Json, JsonObject
from workspace.comparison import to_canonical_json

MAX_CHANGES = 200
_ABSENT = object()


class ValueChange(TypedDict):
    """The values at `pointer` as JSON text: null on the side that has no such value."""

    pointer: str
    before: str | None
    after: str | None


def index_tools_by_name(tools: list[JsonObject]) -> JsonObject:
    """Key `tools` by name, so that an insertion does not show all later tools as changed."""
    return {tool["name"]: tool for tool in tools}


def _is_object_list(value: Json) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)


def _iter_changes(before: Json, after: Json, pointer: str) -> Iterator[ValueChange]:
    if _is_object_list(before) and _is_object_list(after):
        before, after = dict(enumerate(before)), dict(enumerate(after))
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            child_pointer = json_pointer.append_key(pointer, key)
            yield from _iter_changes(
                before.get(key, _ABSENT), after.get(key, _ABSENT), child_pointer
            )
    elif (
        before is _ABSENT
        or after is _ABSENT
        or to_canonical_json(before) != to_canonical_json(after)
    ):
        texts = [None if side is _ABSENT else json_text.dumps(side) for side in (before, after)]
        yield {"pointer": pointer, "before": texts[0], "after": texts[1]}


def list_changes(before: Json, after: Json) -> tuple[list[ValueChange], int]:
    """Return the first `MAX_CHANGES` changes, and the number of omitted ones."""
    all_changes = _iter_changes(before, after, "")
    return list(islice(all_changes, MAX_CHANGES)), sum(1 for _ in all_changes)
