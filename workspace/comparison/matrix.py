"""The argument matrix: argument paths by columns, with disagreements first."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from typing import TypeAlias

from workspace.common import json_pointer
from workspace.common.text import truncate_text
from workspace.comparison.alignment import CallSlot, index_slots, locate_calls
from workspace.comparison.behaviours import (
    ArgumentPath,
    CanonicalCall,
    canonicalize_call,
    find_skipped_messages,
)
from workspace.comparison.grouping import BehaviourGroup
from workspace.comparison.types import (
    AlignedCall,
    ArgumentMatrix,
    CellState,
    CellValue,
    MatrixCell,
    MatrixRow,
)
from workspace.comparison.verdicts import list_non_inherited_turns

MAX_ROWS = 200
MAX_VALUES = 5  # in one cell
MAX_VALUE_LENGTH = 200

# A lane's content in one row: a state and, for "value", the value's JSON.
CellEntry: TypeAlias = tuple[CellState, str]


def _iter_row_paths(slot: CallSlot, group_count: int) -> Iterator[tuple[ArgumentPath | None, bool]]:
    """Yield `(path, agree)` per argument. `path` is None for a row about the call itself,
    which is added if the call is missing, reordered or has no arguments."""
    first, *others = (version.leaves for version in dict.fromkeys(slot.calls.values()))
    agreed = dict.fromkeys(first, True)
    for leaves in others:
        agreed |= {path: False for path, _ in first.items() ^ leaves.items() if path in first}
        agreed |= {path: False for path in leaves if path not in first}
    all_called = len(slot.calls) == group_count and not slot.reordered
    if not (all_called and agreed):
        yield None, all_called
    yield from agreed.items()


def _get_cell_entry(slot: CallSlot, group_index: int, path: ArgumentPath | None) -> CellEntry:
    arguments = slot.calls.get(group_index)
    if arguments is None:
        return "no-call", ""
    if path is None:
        return "other-turn" if group_index in slot.reordered else "called", ""
    if path not in arguments.leaves:
        return "absent", ""
    return "value" if arguments.call.parsed else "unparsed", arguments.leaves[path]


def _find_invalid_pointers(group: BehaviourGroup) -> set[tuple[CanonicalCall, str]]:
    invalid = set()
    for turn in list_non_inherited_turns(group.lanes[0]):
        for call in turn["tool_calls"]:
            if problems := call.get("problems"):
                invalid |= set(
                    product([canonicalize_call(call)], (item["pointer"] for item in problems))
                )
    return invalid


def _build_cell(
    counts: Counter[CellEntry], reference: CellEntry | None, invalid: set[CellEntry]
) -> MatrixCell:
    top_entries = counts.most_common(MAX_VALUES)
    values: list[CellValue] = [
        {
            "state": entry[0],
            "text": truncate_text(entry[1], MAX_VALUE_LENGTH),
            "count": count,
            "odd": reference is not None and entry != reference,
            "invalid": entry in invalid,
        }
        for entry, count in top_entries
    ]
    return {"values": values, "others": counts.total() - sum(count for _, count in top_entries)}


class MatrixBuilder:
    """Builds the matrix rows and each lane's aligned calls, relative to the first group."""

    def __init__(self, groups: Sequence[BehaviourGroup], slots: Sequence[CallSlot]) -> None:
        self._groups, self._slots = groups, slots
        self._problems = [_find_invalid_pointers(group) for group in groups]
        skipped_messages = {
            lane["id"]: find_skipped_messages(lane) for group in groups for lane in group.lanes
        }
        # By message index, then group index: the lanes in each column that answered the message.
        self._lane_counts: dict[int, dict[int, Counter[int]]] = {}
        for message_index in {slot.message_index for slot in slots}:
            counts = (
                Counter(
                    lane["column"]
                    for lane in group.lanes
                    if message_index not in skipped_messages[lane["id"]]
                )
                for group in groups
            )
            self._lane_counts[message_index] = {
                group_index: count for group_index, count in enumerate(counts) if count
            }
        self._row_keys = [
            (slot_index, path, agree)
            for slot_index, slot in enumerate(slots)
            for path, agree in _iter_row_paths(slot, len(self._lane_counts[slot.message_index]))
        ]
        self._row_keys.sort(key=lambda row_key: row_key[2])

    def _get_reference_entry(self, slot: CallSlot, path: ArgumentPath | None) -> CellEntry:
        return _get_cell_entry(slot, next(iter(self._lane_counts[slot.message_index])), path)

    def _build_row(
        self, columns: Sequence[int], slot_index: int, path: ArgumentPath | None, agree: bool
    ) -> MatrixRow:
        slot = self._slots[slot_index]
        pointer = None if path is None else json_pointer.join_keys(path)
        cells: dict[int, Counter[CellEntry]] = {column: Counter() for column in columns}
        invalid_entries: set[CellEntry] = set()
        for group_index, lane_counts in self._lane_counts[slot.message_index].items():
            arguments, entry = slot.calls.get(group_index), _get_cell_entry(slot, group_index, path)
            if arguments and (arguments.call, pointer) in self._problems[group_index]:
                invalid_entries.add(entry)
            for column, count in lane_counts.items():
                cells[column][entry] += count
        reference_entry = None if agree else self._get_reference_entry(slot, path)
        return {
            "slot": slot_index,
            "message": slot.message_index,
            "turn": slot.turn,
            "tool": truncate_text(slot.tool, MAX_VALUE_LENGTH),
            "call": slot.number,
            "pointer": pointer,
            "agree": agree,
            "cells": [
                _build_cell(counts, reference_entry, invalid_entries) for counts in cells.values()
            ],
        }

    def build_rows(self, columns: Sequence[int]) -> ArgumentMatrix:
        return {
            "rows": [self._build_row(columns, *row_key) for row_key in self._row_keys[:MAX_ROWS]],
            "omitted": max(0, len(self._row_keys) - MAX_ROWS),
        }

    def build_calls(self) -> dict[str, list[AlignedCall]]:
        """By lane ID: each call's slot, and the pointers of its values that the rows mark."""
        differing_pointers: dict[tuple[int, int], list[str]] = {}
        for slot_index, path, agree in self._row_keys[:MAX_ROWS]:
            if agree or path is None:
                continue
            slot = self._slots[slot_index]
            reference_entry, pointer = (
                self._get_reference_entry(slot, path),
                json_pointer.join_keys(path),
            )
            for group_index, arguments in slot.calls.items():
                if (
                    path in arguments.leaves
                    and _get_cell_entry(slot, group_index, path) != reference_entry
                ):
                    differing_pointers.setdefault((group_index, slot_index), []).append(pointer)
        slots_by_group = index_slots(self._slots)
        return {
            lane["id"]: [
                {
                    "turn": turn_index,
                    "call": call_index,
                    "slot": slot_index,
                    "differs": differing_pointers.get((group_index, slot_index), []),
                }
                for turn_index, call_index, slot_index in locate_calls(
                    lane, group_index, slots_by_group[group_index]
                )
            ]
            for group_index, group in enumerate(self._groups)
            for lane in group.lanes
        }
