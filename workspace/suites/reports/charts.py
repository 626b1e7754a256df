"""Build the heat map rows and the accuracy plot of a result's page."""

from collections.abc import Callable, Iterable, Sequence
from math import log10
from typing import Literal, NotRequired

from typing_extensions import TypedDict

from workspace.common.formatting import format_cost, format_duration
from workspace.sharing.snapshots import format_lane_anchor
from workspace.suites import attempts
from workspace.suites.attempts import Attempt, Outcome
from workspace.suites.models import Result, ResultCase
from workspace.suites.reports.types import ModelScore

WIDTH, HEIGHT = 520, 260
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, WIDTH - 40, 16, HEIGHT - 44

FILTERS: dict[str, tuple[str, Callable[[list[Attempt]], bool]]] = {
    "all": ("All", lambda case_attempts: True),
    "failed": (
        "Failed",
        lambda case_attempts: any(attempt.outcome == "failed" for attempt in case_attempts),
    ),
    "differ": (
        "Models differ",
        lambda case_attempts: (
            len({attempt.behaviour for attempt in case_attempts if attempt.outcome != "outage"}) > 1
        ),
    ),
    "outage": (
        "Provider errors",
        lambda case_attempts: any(attempt.outcome == "outage" for attempt in case_attempts),
    ),
}


class HeatmapCell(TypedDict):
    """A pending cell has only `state`."""

    state: Outcome | Literal["pending", "mixed"]
    score: NotRequired[str]
    outages: NotRequired[int]
    invalid: NotRequired[bool]
    model_judged: NotRequired[bool]
    reason: NotRequired[str]
    anchor: NotRequired[str]


class HeatmapRow(TypedDict):
    position: int
    name: str
    link: str | None
    cells: list[HeatmapCell]


class AxisTick(TypedDict):
    at: int
    text: str


class PlotPoint(TypedDict):
    """`x`, `y`, `low` and `high` are SVG coordinates."""

    number: int
    label: str
    x: int
    y: int
    low: int
    high: int


class AccuracyPlot(TypedDict):
    axis: str
    x_ticks: list[AxisTick]
    y_ticks: list[AxisTick]
    points: list[PlotPoint]
    left_out: list[str]


def group_positions_by_filter(result: Result) -> dict[str, list[int]]:
    """Return the positions of the cases that match each key of `FILTERS`."""
    positions: dict[str, list[int]] = {key: [] for key in FILTERS}
    for position, stored_attempts in result.cases.values_list("position", "attempts").iterator(500):
        case_attempts = attempts.load_attempts(stored_attempts)
        for key, (_, predicate) in FILTERS.items():
            if predicate(case_attempts):
                positions[key].append(position)
    return positions


def _build_heatmap_cell(column: int, case_attempts: list[Attempt]) -> HeatmapCell:
    outcomes = [attempt.outcome for attempt in case_attempts]
    passed, failed = outcomes.count("passed"), outcomes.count("failed")
    worst = min(
        case_attempts,
        key=lambda attempt: ("failed", "outage", "passed").index(attempt.outcome),
        default=None,
    )
    if worst is None:
        return {"state": "pending"}
    return {
        "state": "mixed" if passed and failed else "passed" if passed else worst.outcome,
        "score": f"{passed}/{passed + failed}"
        if len(case_attempts) > 1 and passed + failed
        else "",
        "outages": outcomes.count("outage") if passed + failed else 0,
        "invalid": any(attempt.valid_calls < attempt.calls for attempt in case_attempts),
        "model_judged": any(attempt.judge_reason for attempt in case_attempts),
        "reason": worst.reason or worst.judge_reason,
        "anchor": format_lane_anchor(column, worst.repeat),
    }


def build_heatmap_rows(cases: Iterable[ResultCase], column_count: int) -> list[HeatmapRow]:
    rows: list[HeatmapRow] = []
    for case in cases:
        by_column: list[list[Attempt]] = [[] for _ in range(column_count)]
        for attempt in attempts.load_attempts(case.attempts):
            by_column[attempt.column].append(attempt)
        rows.append(
            {
                "position": case.position,
                "name": case.name,
                "link": f"/runs/{case.run_id}#" if case.run_id else None,
                "cells": [
                    _build_heatmap_cell(column, case_attempts)
                    for column, case_attempts in enumerate(by_column)
                ],
            }
        )
    return rows


def build_accuracy_plot(models: Sequence[ModelScore]) -> AccuracyPlot | None:
    """Plot accuracy against cost per correct call, or median latency if no cost is known.

    Return None with fewer than two scored models, or if no x value is positive.
    """
    scored = [
        (number, model) for number, model in enumerate(models, 1) if model["accuracy"] is not None
    ]
    has_costs = any(model["cost_per_correct"] for _, model in scored)
    values = {
        number: (0.0 if model["local"] else model["cost_per_correct"])
        if has_costs
        else model["p50"]
        for number, model in scored
    }
    plotted_values = {number: value for number, value in values.items() if value is not None}
    if len(scored) < 2 or not any(plotted_values.values()):
        return None
    min_value, max_value = min(filter(None, plotted_values.values())), max(plotted_values.values())
    # Prices span orders of magnitude. A log axis cannot show 0, which is placed at the left.
    start = _LEFT + (80 if 0 in plotted_values.values() else 0)

    def scale_x(value: float) -> int:
        fraction = (
            log10(value / min_value) / log10(max_value / min_value)
            if value and max_value > min_value
            else 0.5
        )
        return round(start + fraction * (_RIGHT - start)) if value else _LEFT

    def scale_y(fraction: float) -> int:
        return round(_BOTTOM - fraction * (_BOTTOM - _TOP))

    format_value = format_cost if has_costs else format_duration
    tick_values = {
        min(plotted_values.values()),
        min_value,
        (min_value * max_value) ** 0.5,
        max_value,
    }
    return {
        "axis": "Cost for a correct call" if has_costs else "Median latency (no price is known)",
        "x_ticks": [
            {"at": position, "text": text}
            for position, text in {
                scale_x(value): format_value(value) for value in tick_values
            }.items()
        ],
        "y_ticks": [{"at": scale_y(step / 4), "text": f"{step * 25}%"} for step in range(5)],
        "points": [
            {
                "number": number,
                "label": model["label"],
                "x": scale_x(plotted_values[number]),
                "y": scale_y(model["accuracy"]),
                "low": scale_y(model["low"]),
                "high": scale_y(model["high"]),
            }
            for number, model in scored
            if number in plotted_values and model["accuracy"] is not None
        ],
        "left_out": [model["label"] for number, model in scored if number not in plotted_values],
    }
