"""Builds template contexts that render a conversation like the JavaScript AlignedBody component."""

from collections.abc import Mapping, Sequence
from typing import cast

from workspace.common.json_text import JsonObject
from workspace.comparison.conversation_types import (
    AlignedConversation,
    CellDifference,
    ConversationCell,
    ConversationRow,
)
from workspace.sharing.presentation import TemplateContext

# Differing arguments are marked in the call itself.
_DIFFERENCE_LABELS: dict[CellDifference | None, str] = {
    "extra": "extra call",
    "missing": "no call",
    "moved": "called in a different order",
    "other-turn": "called in a different turn",
    "ending": "ends differently",
    "unreached": "not reached",
}


def _get_grid_line(row_index: int) -> int:
    """Return the line of a row's cells, as `getGridLine` does. Its heading is on the one before."""
    return 2 * row_index + 4


def _has_shared_text(row: ConversationRow) -> bool:
    return row["kind"] == "message" and (row["message"] == 0 or row["text"] is not None)


def _build_cell(cell: ConversationCell, turns: Sequence[JsonObject]) -> TemplateContext:
    context: TemplateContext = {
        "line": _get_grid_line(cell["row"]),
        "difference": cell["difference"],
        "label": _DIFFERENCE_LABELS.get(cell["difference"]),
        "turns": [(index, turns[index]) for index in cell["turns"]],
        "results": [
            turns[turn]["input"][message]["results"][index]
            for turn, message, index in cell["results"]
        ],
    }
    if location := cell["input"]:
        context["message"] = turns[location[0]]["input"][location[1]]
    if location := cell["call"]:
        context |= {"call": turns[location[0]]["tool_calls"][location[1]], "location": location}
    return context


def _align_lane(
    lane: JsonObject, conversation: AlignedConversation, range_starts: Mapping[int, int]
) -> TemplateContext:
    rows, states = conversation["rows"], conversation["states"]
    layout = conversation["lanes"].get(lane["id"])
    context = lane | {
        "is_aligned": True,
        "has_layout": layout is not None,
        "cells": [
            _build_cell(cell, lane["turns"]) | {"range": range_starts.get(cell["row"])}
            for cell in (layout["cells"] if layout else ())
            if not _has_shared_text(rows[cell["row"]])
        ],
    }
    if states:
        first_line, diff = _get_grid_line(len(rows)), states["lanes"].get(lane["id"])
        values = diff["values"] if diff else []
        context["state_diff"] = {
            "is_final": diff is not None,
            "has_hidden_difference": diff
            and diff["differs"]
            and not any(value["differs"] for value in values),
            "line": first_line + len(states["pointers"]),
            "entries": [
                {**value, "pointer": states["pointers"][index], "line": first_line + index}
                for index, value in enumerate(values)
            ],
        }
    return context


def _list_headings(conversation: AlignedConversation, prompt: str | None) -> list[TemplateContext]:
    rows = conversation["rows"]
    ranges = {item["start"]: item for item in conversation["collapsed"]}
    headings: list[TemplateContext] = []
    for index, row in enumerate(rows):
        line = _get_grid_line(index) - 1
        if index == conversation["first_divergence"]:
            headings.append(
                {"kind": "divergence", "line": line, "labels": conversation["diverging_labels"]}
            )
        elif row["kind"] == "message":
            headings.append(
                {
                    "kind": "message",
                    "line": line,
                    "title": row["title"],
                    "text": row["text"] if row["message"] else prompt,
                    "range": ranges.pop(index + 1, None) if _has_shared_text(row) else None,
                }
            )
        elif index in ranges:
            headings.append({"kind": "range", "line": line, "range": ranges[index]})
    if states := conversation["states"]:
        headings.append(
            {"kind": "final-state", "line": _get_grid_line(len(rows)) - 1, "states": states}
        )
    return headings


def build_conversation_context(
    columns: Sequence[TemplateContext], conversation: AlignedConversation, prompt: str | None
) -> TemplateContext:
    """Give each visible attempt of `columns`, from `build_column_contexts`, its own grid column."""
    range_starts = {
        index: item["start"]
        for item in conversation["collapsed"]
        for index in range(item["start"], item["end"])
    }
    pointers = conversation["states"]["pointers"] if conversation["states"] else ()
    return {
        "lanes": [
            _align_lane(lane, conversation, range_starts) | {"others": column["others"]}
            for column in columns
            for lane in cast(list[JsonObject], column["lanes"])
        ],
        "headings": _list_headings(conversation, prompt),
        "collapsed": conversation["collapsed"],
        "line_count": _get_grid_line(len(conversation["rows"])) + len(pointers) + 2,
    }
