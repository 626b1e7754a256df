"""Builds the side-by-side conversation view: rows, their agreement and the first divergence."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import cast

from workspace.common.json_text import Json, JsonObject
from workspace.common.text import truncate_text
from workspace.comparison.alignment import CallSlot, align_behaviours, index_slots, locate_calls
from workspace.comparison.behaviours import (
    Behaviour,
    CanonicalCall,
    Ending,
    canonicalize_call,
    extract_behaviour,
    find_skipped_messages,
    has_answered,
    iter_turns,
)
from workspace.comparison.conversation_types import (
    AlignedConversation,
    CellDifference,
    CollapsedRange,
    ConversationCell,
    ConversationRow,
    LaneLayout,
)
from workspace.comparison.finding import MAX_NAME_LENGTH, join_names
from workspace.comparison.grouping import BehaviourGroup
from workspace.comparison.row_layout import CellContent, Row, RowLayout
from workspace.comparison.states import build_state_diff
from workspace.comparison.user_messages import (
    MessageScript,
    count_user_messages,
    get_message_text,
)
from workspace.run_types import BaseLane, SerializedCall, SerializedUserMessage

MAX_ROWS = 1000
MAX_CELLS = 50_000  # the row count times the lane count


@dataclass(eq=False)
class _AlignedLane:
    """`is_compared` is false for a lane that failed or is active: it has rows but no marks."""

    lane: BaseLane
    behaviour_index: int
    behaviour: Behaviour
    is_compared: bool
    cells: dict[Row, CellContent]

    @cached_property
    def skipped_messages(self) -> set[int]:
        return set(find_skipped_messages(self.lane))

    @cached_property
    def message_count(self) -> int:
        return count_user_messages(self.lane)

    @cached_property
    def endings(self) -> dict[int, Ending]:
        return {step.message_index: step.ending for step in self.behaviour if step.ending}

    @cached_property
    def first_recent_turn(self) -> int:
        """The last two turns never collapse, if they reply to the lane's last message."""
        turn_indexes = [
            turn_index
            for message_index, turn_index, _ in iter_turns(self.lane)
            if message_index == self.message_count - 1
        ]
        return min(turn_indexes[-2:], default=0)

    def get_call(self, row: Row) -> SerializedCall | None:
        location = self.cells[row].call if row in self.cells else None
        return self.lane["turns"][location[0]]["tool_calls"][location[1]] if location else None

    def get_user_message(self, row: Row) -> SerializedUserMessage | None:
        if row not in self.cells or not (location := self.cells[row].input):
            return None
        return cast(SerializedUserMessage, self.lane["turns"][location[0]]["input"][location[1]])

    def get_collapse_key(self, row: Row) -> tuple[CanonicalCall | None, list[Json]] | None:
        """Return what must be equal in all lanes for `row` to collapse, or None if it must not."""
        cell, call = self.cells.get(row, CellContent()), self.get_call(row)
        turns = cast(list[JsonObject], self.lane["turns"])
        results = [
            turns[turn]["input"][item]["results"][index] for turn, item, index in cell.results
        ]
        last_turn = cell.call[0] if cell.call else max(cell.turns, default=-1)
        if (
            last_turn >= self.first_recent_turn
            or row.message_index in self.endings
            or row.message_index in self.skipped_messages
            or (call and not call["valid"])
            or any(result["is_error"] for result in results)
        ):
            return None
        contents = [[result["content"], result.get("images")] for result in results]
        return canonicalize_call(call) if call else None, contents


def _is_streaming(lane: BaseLane) -> bool:
    turns = lane["turns"]
    return lane["status"] in ("queued", "running") and bool(turns) and not turns[-1]["stop"]


def _omit_streaming_calls(lane: BaseLane) -> BaseLane:
    """Calls cannot be matched until their arguments are complete."""
    if not _is_streaming(lane):
        return lane
    *finished_turns, last_turn = lane["turns"]
    return cast(BaseLane, {**lane, "turns": [*finished_turns, {**last_turn, "tool_calls": []}]})


def _find_difference(
    row: Row, lane: _AlignedLane, reference: _AlignedLane, slots: Sequence[CallSlot]
) -> CellDifference | None:
    if row.kind == "reply":
        endings = (item.endings.get(row.message_index) for item in (lane, reference))
        return "ending" if len(set(endings)) > 1 else None
    if row.slot_index is None:
        return None
    slot = slots[row.slot_index]
    call, reference_call = (slot.calls.get(item.behaviour_index) for item in (lane, reference))
    if (row in lane.cells) != (row in reference.cells):
        if call and reference_call:
            return "moved"
        if call:
            return "extra"
        return "missing" if row.message_index < lane.message_count else "unreached"
    if row not in lane.cells:
        return None
    if call is not reference_call:
        return "arguments"
    return "other-turn" if lane.behaviour_index in slot.reordered else None


class _ConversationBuilder:
    def __init__(
        self,
        lanes: Sequence[BaseLane],
        groups: Sequence[BehaviourGroup],
        slots: Sequence[CallSlot],
        script: MessageScript,
    ) -> None:
        self._script = script
        uncompared = [_omit_streaming_calls(lane) for lane in lanes if not has_answered(lane)]
        all_groups = [*groups, *(BehaviourGroup(extract_behaviour(x), [x]) for x in uncompared)]
        # A later behaviour never changes how earlier ones pair up, so the matrix's pairs hold.
        self._slots = (
            align_behaviours([group.behaviour for group in all_groups]) if uncompared else slots
        )
        slots_by_group = index_slots(self._slots)
        layout = RowLayout()
        self._lanes: list[_AlignedLane] = []
        for index, group in enumerate(all_groups):
            for lane in group.lanes:
                locations = locate_calls(lane, index, slots_by_group[index])
                cells = layout.add_lane(
                    lane, {(turn, call): slot for turn, call, slot in locations}
                )
                self._lanes.append(
                    _AlignedLane(lane, index, group.behaviour, index < len(groups), cells)
                )
        self._rows = layout.list_rows()

    def exceeds_limits(self) -> bool:
        return len(self._rows) > MAX_ROWS or len(self._rows) * len(self._lanes) > MAX_CELLS

    def _find_differences(self, row: Row) -> dict[_AlignedLane, CellDifference]:
        """The reference is the first compared lane that did not skip the row's message."""
        lanes = [
            lane
            for lane in self._lanes
            if lane.is_compared and row.message_index not in lane.skipped_messages
        ]
        return {
            lane: difference
            for lane in lanes[1:]
            if (difference := _find_difference(row, lane, lanes[0], self._slots))
        }

    def _serialize_row(self, row: Row, agree: bool) -> ConversationRow:
        title, text = "", None
        if row.kind == "message":
            title = self._script.format_name(row.message_index).capitalize()
            texts = {
                None if message.get("simulated") else get_message_text(message)
                for lane in self._lanes
                if (message := lane.get_user_message(row))
            }
            text = texts.pop() if len(texts) == 1 else None
        elif call := next(filter(None, (lane.get_call(row) for lane in self._lanes)), None):
            title = truncate_text(call["name"], MAX_NAME_LENGTH)
        return {
            "kind": row.kind,
            "message": row.message_index,
            "title": title,
            "text": text,
            "agree": agree,
        }

    def _list_collapsed_ranges(
        self, rows: Sequence[Row], serialized_rows: Sequence[ConversationRow]
    ) -> list[CollapsedRange]:
        row_indexes = {row: index for index, row in enumerate(rows)}
        last_rows = {
            lane: max((row_indexes[row] for row in lane.cells), default=-1) for lane in self._lanes
        }
        # By row: the number of lanes that agree on it, or 0 if it stays expanded.
        lane_counts: list[int] = []
        for index, row in enumerate(rows):
            lanes = [lane for lane in self._lanes if last_rows[lane] >= index]
            # A reply is collapsed only with the row above it, or if it has no calls above it.
            follows_open_call = (
                row.kind == "reply" and rows[index - 1].kind == "call" and not lane_counts[-1]
            )
            keys = (
                [lane.get_collapse_key(row) for lane in lanes]
                if row.kind != "message" and serialized_rows[index]["agree"]
                else []
            )
            is_collapsed = (
                len(keys) > 1
                and not follows_open_call
                and all(key is not None and key == keys[0] for key in keys)
            )
            lane_counts.append(len(lanes) if is_collapsed else 0)

        ranges: list[CollapsedRange] = []
        for lane_count, items in groupby(range(len(rows)), lane_counts.__getitem__):
            if lane_count:
                indexes = list(items)
                tools = [serialized_rows[i]["title"] for i in indexes if rows[i].kind == "call"]
                subject = "all" if lane_count == len(self._lanes) else "all that got this far"
                action = f"call {join_names(tools)}" if tools else "reply in text"
                ranges.append(
                    {"start": indexes[0], "end": indexes[-1] + 1, "summary": f"{subject} {action}"}
                )
        return ranges

    def build_conversation(self) -> AlignedConversation:
        rows: list[Row] = []
        serialized_rows: list[ConversationRow] = []
        diverging_labels = ""
        cells: dict[_AlignedLane, list[ConversationCell]] = {lane: [] for lane in self._lanes}
        for row in self._rows:
            differences = self._find_differences(row)
            lanes = [lane for lane in self._lanes if row in lane.cells or lane in differences]
            if not lanes and row.kind != "message":
                continue
            if differences and not diverging_labels:
                diverging_labels = join_names(lane.lane["label"] for lane in differences)
            for lane in lanes:
                content = lane.cells.get(row, CellContent())
                cells[lane].append(
                    {
                        "row": len(rows),
                        "input": content.input,
                        "turns": content.turns,
                        "call": list(content.call) if content.call else None,
                        "results": content.results,
                        "difference": differences.get(lane),
                    }
                )
            rows.append(row)
            serialized_rows.append(self._serialize_row(row, not differences))
        layouts: dict[str, LaneLayout] = {
            item.lane["id"]: {
                "turn_ids": [cast(JsonObject, turn).get("id") for turn in item.lane["turns"]],
                "is_streaming": _is_streaming(item.lane),
                "cells": lane_cells,
            }
            for item, lane_cells in cells.items()
        }
        divergences = (index for index, row in enumerate(serialized_rows) if not row["agree"])
        return {
            "rows": serialized_rows,
            "lanes": layouts,
            "collapsed": self._list_collapsed_ranges(rows, serialized_rows),
            "first_divergence": next(divergences, None),
            "diverging_labels": diverging_labels,
            "states": None,
        }


def build_conversation(
    lanes: Sequence[BaseLane],
    groups: Sequence[BehaviourGroup],
    slots: Sequence[CallSlot],
    script: MessageScript,
) -> AlignedConversation | None:
    """Return None for one column, and for a single turn with no state: those need no rows.

    `groups` and `slots` are those of the finding and the matrix.
    """
    if len({lane["column"] for lane in lanes}) < 2:
        return None
    states = build_state_diff([lane for group in groups for lane in group.lanes])
    if not states and all(
        len(lane["turns"]) <= 1 and count_user_messages(lane) == 1 for lane in lanes
    ):
        return None
    call_count = sum(len(turn["tool_calls"]) for lane in lanes for turn in lane["turns"])
    if call_count <= MAX_CELLS:
        builder = _ConversationBuilder(lanes, groups, slots, script)
        if not builder.exceeds_limits():
            return builder.build_conversation() | {"states": states}
    return {
        "rows": [],
        "lanes": {},
        "collapsed": [],
        "first_divergence": None,
        "diverging_labels": "",
        "states": states,
    }
