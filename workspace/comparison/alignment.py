"""Aligns the calls of several behaviours: by user message, then by matching call."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from workspace.comparison.behaviours import (
    ArgumentPath,
    Behaviour,
    CanonicalCall,
    canonicalize_call,
    iter_turns,
)
from workspace.run_types import BaseLane

# Above this many candidate pairs, calls without an exact match are paired in order.
MAX_PAIRS = 2500


@dataclass(eq=False)
class DistinctCall:
    """One distinct call, however many lanes made it."""

    call: CanonicalCall

    @property
    def leaves(self) -> dict[ArgumentPath, str]:
        return self.call.leaves

    def count_equal_leaves(self, other: "DistinctCall") -> int:
        return len(self.leaves.items() & other.leaves.items())


@dataclass(eq=False)
class CallSlot:
    """A set of aligned calls, at most one per behaviour. Mappings are keyed by behaviour index."""

    message_index: int
    turn: int  # in the first behaviour that made the call
    tool: str
    sort_key: tuple[int, int]  # within the message
    number: int = 0  # among the calls to this tool in reply to this message
    calls: dict[int, DistinctCall] = field(default_factory=dict)
    # Among the behaviour's steps in reply to this message.
    step_offsets: dict[int, int] = field(default_factory=dict)
    # Behaviours that made the same calls as the first behaviour, but this one in another step.
    reordered: set[int] = field(default_factory=set)

    @property
    def first_call(self) -> DistinctCall:
        return next(iter(self.calls.values()))


def _match_calls(calls: dict[int, DistinctCall], slots: Sequence[CallSlot]) -> dict[int, CallSlot]:
    """Map keys of `calls` to distinct slots: equal calls first, then the most similar."""
    # Equal calls at the same index come first, or one changed call would shift all repeated ones.
    same_index_pairs = zip(calls, slots, strict=True) if len(calls) == len(slots) else ()
    matches = {key: slot for key, slot in same_index_pairs if calls[key] is slot.first_call}
    used_slots = set(matches.values())
    slots_by_call: dict[DistinctCall, deque[CallSlot]] = defaultdict(deque)
    for slot in slots:
        if slot not in used_slots:
            slots_by_call[slot.first_call].append(slot)
    for key, call in calls.items():
        if key not in matches and slots_by_call[call]:
            matches[key] = slots_by_call[call].popleft()
    used_slots = set(matches.values())
    unmatched_keys = [key for key in calls if key not in matches]
    free_slots = [slot for slot in slots if slot not in used_slots]
    if 1 < len(unmatched_keys) * len(free_slots) <= MAX_PAIRS:
        pairs = [(key, slot) for key in unmatched_keys for slot in free_slots]
        pairs.sort(key=lambda pair: -calls[pair[0]].count_equal_leaves(pair[1].first_call))
    else:
        pairs = list(zip(unmatched_keys, free_slots, strict=False))
    for key, slot in pairs:
        if key not in matches and slot not in used_slots:
            matches[key] = slot
            used_slots.add(slot)
    return matches


class _MessageAligner:
    """Builds the slots of one user message, from one behaviour at a time."""

    def __init__(self) -> None:
        self.slots_by_tool: dict[str, list[CallSlot]] = defaultdict(list)
        self._distinct_calls: dict[CanonicalCall, DistinctCall] = {}
        self._reference_slot_count = 0

    def add_steps(self, behaviour_index: int, steps: Behaviour) -> None:
        step_offsets = [offset for offset, step in enumerate(steps) for _ in step.calls]
        calls = [
            self._distinct_calls.setdefault(call, DistinctCall(call))
            for step in steps
            for call in step.reordered_calls or step.calls
        ]
        matches = self._match_slots(calls)
        # A call without a slot sorts after the latest call that has one, as in a diff.
        previous_key = (-1, 0)
        for call_index, (offset, call) in enumerate(zip(step_offsets, calls, strict=True)):
            if call_index not in matches:
                step, tool_slots = steps[offset], self.slots_by_tool[call.call.name]
                after_previous = (previous_key[0], previous_key[1] + 1)
                sort_key = after_previous if behaviour_index else (call_index, 0)
                matches[call_index] = CallSlot(
                    step.message_index, step.turn_index, call.call.name, sort_key
                )
                tool_slots.append(matches[call_index])
            slot = matches[call_index]
            slot.calls[behaviour_index], slot.step_offsets[behaviour_index] = call, offset
            previous_key = max(previous_key, slot.sort_key)
        if behaviour_index == 0:
            self._reference_slot_count = len(calls)
        elif len(calls) == self._reference_slot_count:
            self._mark_reordered(behaviour_index, list(matches.values()))

    def _match_slots(self, calls: Sequence[DistinctCall]) -> dict[int, CallSlot]:
        """Match the reference's slots first, so that a third behaviour cannot change a pair."""
        calls_by_tool: dict[str, dict[int, DistinctCall]] = defaultdict(dict)
        for call_index, call in enumerate(calls):
            calls_by_tool[call.call.name][call_index] = call
        matches: dict[int, CallSlot] = {}
        for tool, tool_calls in calls_by_tool.items():
            slots = self.slots_by_tool[tool]
            matches |= _match_calls(tool_calls, [slot for slot in slots if 0 in slot.calls])
            if unmatched := {key: call for key, call in tool_calls.items() if key not in matches}:
                matches |= _match_calls(unmatched, [slot for slot in slots if 0 not in slot.calls])
        return matches

    def _mark_reordered(self, behaviour_index: int, slots: Sequence[CallSlot]) -> None:
        if all(slot.calls.get(0) is slot.calls[behaviour_index] for slot in slots):
            for slot in slots:
                if slot.step_offsets[0] != slot.step_offsets[behaviour_index]:
                    slot.reordered.add(behaviour_index)


def align_behaviours(behaviours: Sequence[Behaviour]) -> list[CallSlot]:
    """Return the slots in conversation order. The first behaviour is the reference."""
    aligners: dict[int, _MessageAligner] = defaultdict(_MessageAligner)
    for behaviour_index, behaviour in enumerate(behaviours):
        for message_index, steps in groupby(behaviour, lambda step: step.message_index):
            aligners[message_index].add_steps(behaviour_index, tuple(steps))
    slots: list[CallSlot] = []
    for aligner in aligners.values():
        for tool_slots in aligner.slots_by_tool.values():
            for number, slot in enumerate(sorted(tool_slots, key=lambda slot: slot.sort_key)):
                slot.number = number
                slots.append(slot)
    return sorted(slots, key=lambda slot: (slot.message_index, slot.sort_key))


def index_slots(slots: Sequence[CallSlot]) -> dict[int, list[tuple[int, CallSlot]]]:
    """Map each behaviour index to the `(slot_index, slot)` pairs of its calls."""
    slots_by_behaviour: dict[int, list[tuple[int, CallSlot]]] = defaultdict(list)
    for slot_index, slot in enumerate(slots):
        for behaviour_index in slot.calls:
            slots_by_behaviour[behaviour_index].append((slot_index, slot))
    return slots_by_behaviour


def locate_calls(
    lane: BaseLane, behaviour_index: int, indexed_slots: Sequence[tuple[int, CallSlot]]
) -> Iterator[tuple[int, int, int]]:
    """Yield `(turn_index, call_index, slot_index)` for each non-inherited call of the lane.

    `indexed_slots` is the entry of `index_slots` for the lane's behaviour.
    """
    slot_indexes: dict[tuple[int, CanonicalCall], deque[int]] = defaultdict(deque)
    for index, slot in sorted(
        indexed_slots, key=lambda item: item[1].step_offsets[behaviour_index]
    ):
        slot_indexes[slot.message_index, slot.calls[behaviour_index].call].append(index)
    for message_index, turn_index, turn in iter_turns(lane):
        for call_index, call in enumerate(() if turn.get("inherited") else turn["tool_calls"]):
            yield (
                turn_index,
                call_index,
                slot_indexes[message_index, canonicalize_call(call)].popleft(),
            )
