"""Lists the differences between two behaviours."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

from workspace.common import json_pointer
from workspace.comparison.alignment import CallSlot, align_behaviours
from workspace.comparison.behaviours import Behaviour, Ending, get_skipped_messages


@dataclass(frozen=True, slots=True)
class BehaviourDifference:
    """`missing` and `extra` are calls that the second side lacks and adds."""

    kind: Literal["argument", "missing", "extra", "unparsed", "reordered", "ending"]
    message_index: int
    step_offset: int  # within the message: the second side's, or the first's if only it has one
    tool: str = ""
    pointer: str = ""
    values: tuple[str | None, str | None] = (None, None)  # each side's JSON for an argument


def _iter_slot_differences(slot: CallSlot, behaviour_index: int) -> Iterator[BehaviourDifference]:
    before, after = slot.calls.get(0), slot.calls.get(behaviour_index)
    step_offset = slot.step_offsets[behaviour_index if after else 0]
    build_difference = partial(
        BehaviourDifference,
        message_index=slot.message_index,
        step_offset=step_offset,
        tool=slot.tool,
    )
    if before is None or after is None:
        yield build_difference("missing" if before else "extra")
    elif before is after:
        if behaviour_index in slot.reordered:
            yield build_difference("reordered")
    elif not after.call.parsed:
        yield build_difference("unparsed")
    else:
        old, new = before.leaves, after.leaves
        for path in old | new:
            values = old.get(path), new.get(path)
            if values[0] != values[1]:
                yield build_difference(
                    "argument", pointer=json_pointer.join_keys(path), values=values
                )


def _get_endings(behaviour: Behaviour) -> dict[int, tuple[Ending, int]]:
    """Return `(ending, step_offset)` by message index, for replies that did not end normally."""
    step_counts: dict[int, int] = defaultdict(int)
    endings: dict[int, tuple[Ending, int]] = {}
    for step in behaviour:
        if step.ending:
            endings[step.message_index] = step.ending, step_counts[step.message_index]
        step_counts[step.message_index] += 1
    return endings


def list_differences(
    reference: Behaviour, other: Behaviour, slots: Iterable[CallSlot], behaviour_index: int
) -> list[BehaviourDifference]:
    """Compare `other` with `reference` in the messages that both answered, earliest first.

    `slots` are those that either has a call in. `other` is `behaviour_index` in their alignment.
    """
    old, new = _get_endings(reference), _get_endings(other)
    differences = [
        BehaviourDifference("ending", message_index, step_offset)
        for message_index, (_, step_offset) in (old | new).items()
        if not (message_index in old and message_index in new)
        or old[message_index][0] != new[message_index][0]
    ]
    differences += (
        difference for slot in slots for difference in _iter_slot_differences(slot, behaviour_index)
    )
    skipped_messages = get_skipped_messages(reference) | get_skipped_messages(other)
    return sorted(
        (item for item in differences if item.message_index not in skipped_messages),
        key=lambda item: (item.message_index, item.step_offset),
    )


def diff_behaviours(first: Behaviour, second: Behaviour) -> list[BehaviourDifference]:
    """Return the differences in the replies to the messages that both behaviours answered."""
    return list_differences(first, second, align_behaviours([first, second]), 1)
