"""Builds template contexts that render lanes like the JavaScript Lane component."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Literal, TypeAlias, TypedDict

from workspace.common import json_pointer, json_text
from workspace.common.formatting import sum_if_complete
from workspace.common.json_text import Json
from workspace.common.text import format_count
from workspace.comparison.types import Comparison
from workspace.comparison.verdicts import get_verdict, list_non_inherited_turns
from workspace.run_types import BaseLane, BaseTurn, SerializedCall, SerializedProblem

MAX_ROWS = 300
MAX_INDENT = 8
MAX_VISIBLE_ATTEMPTS = 5  # in one column

_INCOMPLETE_STOPS = (None, "error", "length")


# Only templates read these values.
TemplateContext: TypeAlias = dict[str, object]
_RowKind: TypeAlias = Literal["string", "number", "word", "muted"]


class _ArgumentRow(TypedDict):
    pointer: str
    key: object
    depth: int
    kind: _RowKind
    text: str


def _iter_rows(
    value: Json, pointer: str = "", key: object = "", depth: int = -1
) -> Iterator[_ArgumentRow]:
    def build_row(kind: _RowKind, text: str) -> _ArgumentRow:
        indent = min(max(depth, 0), MAX_INDENT)
        return {"pointer": pointer, "key": key, "depth": indent, "kind": kind, "text": text}

    if isinstance(value, str):
        yield build_row("string", value)
        return
    if not isinstance(value, dict | list):
        yield build_row("number" if type(value) in (int, float) else "word", json_text.dumps(value))
        return
    if pointer or isinstance(value, list):
        size = format_count(len(value), "item") if isinstance(value, list) else ""
        yield build_row("muted", size if value else json_text.dumps(value))
    for child_key, child in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _iter_rows(
            child, json_pointer.append_key(pointer, child_key), child_key, depth + 1
        )


def _list_rows(call: SerializedCall, limit: int) -> list[_ArgumentRow]:
    return [] if call["arguments"] is None else list(islice(_iter_rows(call["arguments"]), limit))


def _build_problem_context(problem: SerializedProblem) -> TemplateContext:
    """Add the pointer to display. For a missing argument, it is the parent object's."""
    pointer = problem["pointer"]
    return {
        **problem,
        "place": pointer.rpartition("/")[0] if problem["rule"] == "required" else pointer,
    }


def _build_call_context(
    call: SerializedCall, differing_pointers: Collection[str]
) -> TemplateContext:
    problems: dict[str, list[SerializedProblem]] = defaultdict(list)
    for problem in call["problems"]:
        problems[problem["pointer"]].append(problem)
    rows = _list_rows(call, MAX_ROWS + 1)
    marked_rows = [
        {
            **row,
            "problems": problems.pop(row["pointer"], []),
            "odd": row["pointer"] in differing_pointers,
        }
        for row in rows[:MAX_ROWS]
    ]
    return {
        **call,
        "unread": call["arguments"] is None,
        "rows": marked_rows,
        "more": len(rows) > MAX_ROWS,
        "other_problems": [
            _build_problem_context(problem) for group in problems.values() for problem in group
        ],
    }


def build_lane_context(lane: BaseLane, comparison: Comparison | None) -> TemplateContext:
    aligned_calls = comparison["calls"].get(lane["id"], ()) if comparison else ()
    differing_pointers = {(call["turn"], call["call"]): call["differs"] for call in aligned_calls}

    def build_calls(turn_index: int, turn: BaseTurn) -> list[TemplateContext]:
        return [
            _build_call_context(call, differing_pointers.get((turn_index, call_index), ()))
            | {"unfinished": call["arguments"] is None and turn["stop"] in _INCOMPLETE_STOPS}
            for call_index, call in enumerate(turn["tool_calls"])
        ]

    non_inherited_turns = list_non_inherited_turns(lane)
    timed = [turn for turn in non_inherited_turns if turn["duration"] is not None]
    notices = {
        n["pointer"] + n["message"]: n for turn in non_inherited_turns for n in turn["notices"]
    }
    verdict = get_verdict(lane)
    if verdict["code"] == "running":  # a snapshot does not progress, so it has no spinner
        verdict |= {"label": "unfinished", "icon": "clock"}
    return {
        **lane,
        "verdict": verdict,
        "first_token": non_inherited_turns[0]["first_token"] if non_inherited_turns else None,
        "turns": [
            {**turn, "tool_calls": build_calls(index, turn)}
            for index, turn in enumerate(lane["turns"])
        ],
        "notices": list(notices.values()),
        "measured": bool(timed),
        "duration": sum_if_complete(turn["duration"] for turn in timed),
        "cost": sum_if_complete(turn["cost"] for turn in timed),
        "tokens": [
            sum_if_complete(turn["usage"]["input"] if turn["usage"] else None for turn in timed),
            sum_if_complete(turn["usage"]["output"] if turn["usage"] else None for turn in timed),
        ],
    }


def build_column_contexts(
    lanes: Sequence[BaseLane], comparison: Comparison, attempt: str = ""
) -> list[TemplateContext]:
    """Return each column, with one attempt per combination of behaviour and verdict.

    The lane whose id is `attempt`, and the first failure, are preferred as representatives.
    """
    behaviour_indexes = {
        lane_id: index
        for index, group in enumerate(comparison["behaviours"])
        for lane_id in group["lanes"]
    }
    groups: dict[int, dict[object, list[BaseLane]]] = defaultdict(lambda: defaultdict(list))
    for lane in lanes:
        group_key = behaviour_indexes.get(lane["id"]), get_verdict(lane)["code"]
        groups[lane["column"]][group_key].append(lane)
    preferred_ids = (attempt, (find_first_failure(lanes) or [""])[0])

    def build_column(column_groups: list[list[BaseLane]]) -> TemplateContext:
        attempts = sum(map(len, column_groups))
        representatives = [
            (
                next(
                    (lane for id_ in preferred_ids for lane in group if lane["id"] == id_), group[0]
                ),
                group,
            )
            for group in sorted(column_groups, key=len, reverse=True)
        ]
        visible = [
            (lane, len(group))
            for index, (lane, group) in enumerate(representatives)
            if index < MAX_VISIBLE_ATTEMPTS or lane["id"] in preferred_ids
        ]
        return {
            "lanes": [
                build_lane_context(lane, comparison) | {"count": count, "attempts": attempts}
                for lane, count in visible
            ],
            "others": attempts - sum(count for _, count in visible),
        }

    return [build_column(list(column_groups.values())) for column_groups in groups.values()]


def find_first_failure(lanes: Sequence[BaseLane]) -> tuple[str, str] | None:
    """Return the first failure's lane id, and the id of the closest HTML element, or None."""
    for lane in lanes:
        for turn_index, turn in enumerate(lane["turns"]):
            if turn["inherited"] or turn["stop"] in (None, "error"):
                continue
            for call_index, call in enumerate(turn["tool_calls"]):
                if call["valid"] is False:
                    problem_pointers = {problem["pointer"] for problem in call["problems"]}
                    row_pointers = (row["pointer"] for row in _list_rows(call, MAX_ROWS))
                    marked = (pointer for pointer in row_pointers if pointer in problem_pointers)
                    return lane["id"], f"{lane['id']}-t{turn_index}-k{call_index}{next(marked, '')}"
    failed = (lane["id"] for lane in lanes if lane["error"] or lane["passed"] is False)
    return next(((lane_id, lane_id) for lane_id in failed), None)
