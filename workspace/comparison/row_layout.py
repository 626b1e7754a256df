"""Assigns each lane's messages, turns, calls and results to rows that all lanes share."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import groupby
from typing import TypeAlias

from workspace.comparison.behaviours import iter_turns
from workspace.comparison.conversation_types import RowKind
from workspace.run_types import BaseLane, BaseTurn

# `(slot_index,)` for a lane's own call, and `(-1, turn_index, call_index)` for an inherited one.
CallKey: TypeAlias = tuple[int, ...]
CallLocation: TypeAlias = tuple[int, int]  # turn index, call index


@dataclass(eq=False, slots=True)
class Row:
    kind: RowKind
    message_index: int
    call_key: CallKey = ()

    @property
    def slot_index(self) -> int | None:
        return self.call_key[0] if len(self.call_key) == 1 else None


@dataclass(slots=True)
class CellContent:
    """The fields are those of `ConversationCell`."""

    input: list[int] | None = None
    turns: list[int] = field(default_factory=list)
    call: CallLocation | None = None
    results: list[list[int]] = field(default_factory=list)


class _MessageRows:
    """The rows of one user message. Each lane's calls remain in the order of its turns."""

    def __init__(self, message_index: int) -> None:
        self.message_row = Row("message", message_index)
        self.reply_row = Row("reply", message_index)
        self.call_rows: list[Row] = []
        self._rows_by_sequence: dict[object, dict[CallKey, Row]] = {}

    def assign_rows(self, keys_by_turn: Sequence[Sequence[CallKey]]) -> dict[CallKey, Row]:
        """Return each call's row, in row order. A call that is out of order gets a new row."""
        sequence = tuple(tuple(sorted(keys)) for keys in keys_by_turn)
        if sequence not in self._rows_by_sequence:
            self._rows_by_sequence[sequence] = self._merge_sequence(sequence)
        return self._rows_by_sequence[sequence]

    def _merge_sequence(self, sequence: Sequence[Sequence[CallKey]]) -> dict[CallKey, Row]:
        existing_keys = [row.call_key for row in self.call_rows]
        indexes = {key: index for index, key in reversed(list(enumerate(existing_keys)))}
        # The order of parallel calls is no difference, so they take the order of existing rows.
        keys = [
            key
            for turn_keys in sequence
            for key in sorted(turn_keys, key=lambda key: indexes.get(key, len(existing_keys)))
        ]
        merged_rows: list[Row] = []
        lane_rows: list[Row] = []
        matcher = SequenceMatcher(None, existing_keys, keys, autojunk=False)
        for operation, old_start, old_end, new_start, new_end in matcher.get_opcodes():
            merged_rows += self.call_rows[old_start:old_end]
            if operation == "equal":
                lane_rows += self.call_rows[old_start:old_end]
            else:
                message_index = self.message_row.message_index
                new_rows = [Row("call", message_index, key) for key in keys[new_start:new_end]]
                merged_rows += new_rows
                lane_rows += new_rows
        self.call_rows = merged_rows
        return dict(zip(keys, lane_rows, strict=True))


class RowLayout:
    """Lanes that are added earlier decide the order of the rows."""

    def __init__(self) -> None:
        self._messages: list[_MessageRows] = []

    def _get_message_rows(self, message_index: int) -> _MessageRows:
        while len(self._messages) <= message_index:
            self._messages.append(_MessageRows(len(self._messages)))
        return self._messages[message_index]

    def list_rows(self) -> list[Row]:
        return [
            row
            for rows in self._messages
            for row in (rows.message_row, *rows.call_rows, rows.reply_row)
        ]

    def add_lane(
        self, lane: BaseLane, slot_indexes: Mapping[CallLocation, int]
    ) -> dict[Row, CellContent]:
        """Return the lane's content by row. `slot_indexes` has each of its non-inherited calls."""
        cells: dict[Row, CellContent] = defaultdict(CellContent)
        previous_calls: list[CellContent] = []
        next_message_index = 1
        for message_index, items in groupby(iter_turns(lane), lambda item: item[0]):
            turns = {turn_index: turn for _, turn_index, turn in items}
            rows = self._get_message_rows(message_index)
            call_cells = _add_calls(cells, rows, turns, slot_indexes)
            # A turn's text goes above the next call, or into the reply row if none follows.
            text_cells, next_cell = {}, None
            for turn_index in reversed(turns):
                next_cell = next(iter(call_cells[turn_index]), next_cell) or cells[rows.reply_row]
                text_cells[turn_index] = next_cell
            for turn_index, turn in turns.items():
                text_cells[turn_index].turns.append(turn_index)
                for input_index, message in enumerate(turn.get("input", ())):
                    if message["role"] == "user":
                        message_row = self._messages[next_message_index].message_row
                        cells[message_row].input = [turn_index, input_index]
                        next_message_index += 1
                _add_results(lane, turn_index, previous_calls, text_cells[turn_index])
                previous_calls = call_cells[turn_index]
        return dict(cells)


def _add_calls(
    cells: dict[Row, CellContent],
    rows: _MessageRows,
    turns: Mapping[int, BaseTurn],
    slot_indexes: Mapping[CallLocation, int],
) -> dict[int, list[CellContent]]:
    """Put the calls of `turns` into `cells`. Return each turn's cells, in row order."""
    locations: dict[CallKey, CallLocation] = {}
    keys_by_turn: dict[int, list[CallKey]] = defaultdict(list)
    for turn_index, turn in turns.items():
        for call_index in range(len(turn["tool_calls"])):
            location = turn_index, call_index
            key = (slot_indexes[location],) if location in slot_indexes else (-1, *location)
            locations[key] = location
            keys_by_turn[turn_index].append(key)
    call_cells: dict[int, list[CellContent]] = defaultdict(list)
    for call_key, row in rows.assign_rows(list(keys_by_turn.values())).items():
        cells[row].call = locations[call_key]
        call_cells[locations[call_key][0]].append(cells[row])
    return call_cells


def _add_results(
    lane: BaseLane, turn_index: int, call_cells: Sequence[CellContent], default_cell: CellContent
) -> None:
    """Put each result in the turn's input under its call, which is in `call_cells`.

    A ballot has no call ids, so its results go under the last call to the same tool.
    """
    cells_by_call: dict[tuple[str | None, str], CellContent] = {}
    for cell in call_cells:
        if cell.call:
            call = lane["turns"][cell.call[0]]["tool_calls"][cell.call[1]]
            cells_by_call[call.get("id"), call["name"]] = cell
    for input_index, message in enumerate(lane["turns"][turn_index].get("input", ())):
        for result_index, result in enumerate(
            message["results"] if message["role"] == "tool" else ()
        ):
            cell = cells_by_call.get((result.get("call_id"), result["name"])) or (
                call_cells[-1] if call_cells else default_cell
            )
            cell.results.append([turn_index, input_index, result_index])
