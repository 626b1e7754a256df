"""Compares the final states of lanes' environments by JSON pointer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from workspace.common import json_pointer, json_text
from workspace.common.json_text import Json
from workspace.common.text import truncate_text
from workspace.comparison.behaviours import ArgumentPath, has_answered, to_canonical_json
from workspace.comparison.conversation_types import LaneStateDiff, StateDiff
from workspace.run_types import BaseLane

MAX_POINTERS = 50
MAX_VALUE_LENGTH = 200

_ABSENT: Json = object()


def get_final_state(lane: BaseLane) -> Json:
    """Return the lane's state, or None if it is unknown or a pending call can still change it."""
    return lane.get("state") if has_answered(lane) and not lane.get("waiting") else None


def group_by_state(lanes: Sequence[BaseLane]) -> list[list[BaseLane]]:
    """Group the lanes that have a final state, in the order of each group's first lane."""
    canonical_by_text: dict[bytes, str] = {}
    groups: dict[str, list[BaseLane]] = defaultdict(list)
    for lane in lanes:
        if (state := get_final_state(lane)) is not None:
            if (text := json_text.dump_bytes(state)) not in canonical_by_text:
                canonical_by_text[text] = to_canonical_json(state)
            groups[canonical_by_text[text]].append(lane)
    return list(groups.values())


def _are_equal(first: Json, second: Json) -> bool:
    # `==` alone equates `true` with 1. Canonical JSON is exact but slow, so it comes last.
    return first is second or (
        first == second
        and (
            json_text.dump_bytes(first) == json_text.dump_bytes(second)
            or to_canonical_json(first) == to_canonical_json(second)
        )
    )


def iter_state_differences(
    values: Sequence[Json], path: ArgumentPath = ()
) -> Iterator[tuple[str, Sequence[Json]]]:
    """Yield `(pointer, values)` for each deepest location at which `values` are not all equal."""
    if all(_are_equal(values[0], value) for value in values[1:]):
        return
    if all(isinstance(value, dict) for value in values):
        for key in sorted(set().union(*values)):
            children = [value.get(key, _ABSENT) for value in values]
            yield from iter_state_differences(children, (*path, key))
    elif all(isinstance(value, list) for value in values):
        for index in range(max(map(len, values))):
            children = [value[index] if index < len(value) else _ABSENT for value in values]
            yield from iter_state_differences(children, (*path, index))
    else:
        yield json_pointer.join_keys(path), values


def _format_value(value: Json) -> str | None:
    return None if value is _ABSENT else truncate_text(json_text.dumps(value), MAX_VALUE_LENGTH)


def build_state_diff(lanes: Sequence[BaseLane]) -> StateDiff | None:
    """Compare with the first of `lanes` that has a final state. Return None if none has one."""
    groups = group_by_state(lanes)
    if not groups:
        return None
    states = [get_final_state(group[0]) for group in groups]
    differences = list(islice(iter_state_differences(states), MAX_POINTERS + 1))
    lane_diffs: dict[str, LaneStateDiff] = {}
    for index, group in enumerate(groups):
        lane_diff: LaneStateDiff = {
            "differs": index > 0,
            "values": [
                {
                    "text": _format_value(values[index]),
                    "differs": not _are_equal(values[0], values[index]),
                }
                for _, values in differences[:MAX_POINTERS]
            ],
        }
        lane_diffs |= {lane["id"]: lane_diff for lane in group}
    return {
        "pointers": [pointer for pointer, _ in differences[:MAX_POINTERS]],
        "is_truncated": len(differences) > MAX_POINTERS,
        "lanes": lane_diffs,
    }
