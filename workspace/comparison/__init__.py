"""Compares serialized lanes. No I/O."""

from collections import Counter
from collections.abc import Sequence

from workspace.common.json_text import JsonObject
from workspace.common.statistics import compute_wilson_interval
from workspace.comparison.alignment import CallSlot, align_behaviours, index_slots
from workspace.comparison.behaviours import extract_behaviour, has_answered, to_canonical_json
from workspace.comparison.conversation import build_conversation
from workspace.comparison.differences import list_differences
from workspace.comparison.finding import (
    Departure,
    build_departure,
    build_finding,
    describe_behaviour,
)
from workspace.comparison.grouping import BehaviourGroup, group_lanes, has_no_invalid_calls
from workspace.comparison.matrix import MatrixBuilder
from workspace.comparison.shared_state import SHARED_STATE_SENTENCE, list_lanes_sharing_state
from workspace.comparison.types import BehaviourSummary, Comparison, Proportion
from workspace.comparison.user_messages import MessageScript, build_message_script
from workspace.comparison.verdicts import get_verdict
from workspace.run_types import BaseLane

__all__ = ["compare_lanes", "extract_behaviour", "get_verdict", "has_answered", "to_canonical_json"]


def _list_departures(
    groups: Sequence[BehaviourGroup], slots: Sequence[CallSlot], script: MessageScript
) -> list[Departure | None]:
    """Return how each of `groups[1:]` differs from `groups[0]`, using the matrix's `slots`."""
    slots_by_group = index_slots(slots)
    departures = []
    for group_index, group in enumerate(groups[1:], 1):
        reference, other = groups[0].behaviour, group.behaviour
        pair_slots = dict(slots_by_group[0] + slots_by_group[group_index]).values()
        differences = list_differences(reference, other, pair_slots, group_index)
        departures.append(build_departure(groups[0], group, differences, script))
    return departures


def _build_proportion(count: int, total: int) -> Proportion:
    low, high = compute_wilson_interval(count, total)
    return {"count": count, "of": total, "low": round(low, 4), "high": round(high, 4)}


def compare_lanes(
    lanes: Sequence[BaseLane], baseline_column: int | None = None, *, spec: JsonObject | None = None
) -> Comparison:
    """Return the finding, behaviours, matrix and conversation, as specified in docs/comparison.md.

    `baseline_column` supplies the reference when the results do not decide it. With the run's
    `spec`, messages that are steps are named as steps.
    """
    groups = group_lanes(lanes, baseline_column)
    slots = align_behaviours([group.behaviour for group in groups])
    matrix = MatrixBuilder(groups, slots)
    labels = {lane["column"]: lane["label"] for lane in lanes}
    attempts = Counter(lane["column"] for lane in lanes)
    judged = Counter(lane["column"] for group in groups for lane in group.lanes)

    script = build_message_script(lanes, spec or {})
    departures = _list_departures(groups, slots, script)
    # The reference's values are those that differ from the next most common behaviour.
    reference_values = next((item.reference_values for item in departures if item), [])

    def summarize_group(
        group: BehaviourGroup, group_departure: Departure | None
    ) -> BehaviourSummary:
        by_column = Counter(lane["column"] for lane in group.lanes)
        return {
            "summary": describe_behaviour(group.behaviour),
            "departure": group_departure.singular_text if group_departure else None,
            "values": group_departure.values
            if group_departure
            else reference_values
            if group is groups[0]
            else [],
            "valid": has_no_invalid_calls(group.lanes[0]),
            "verdict": get_verdict(group.lanes[0] | {"passed": None}),
            "lanes": [lane["id"] for lane in group.lanes],
            **_build_proportion(len(group.lanes), judged.total()),
            "columns": [
                {"column": column, **_build_proportion(count, judged[column])}
                for column, count in by_column.items()
            ],
        }

    finding = build_finding(lanes, groups, departures, script)
    if lanes_sharing_state := list_lanes_sharing_state(lanes):
        finding += f" {SHARED_STATE_SENTENCE}"
    return {
        "finding": finding,
        "lanes_sharing_state": lanes_sharing_state,
        "agree": len(groups) == 1 if judged.total() > 1 else None,
        "columns": [
            {
                "column": column,
                "label": label,
                "attempts": attempts[column],
                "answered": judged[column],
            }
            for column, label in labels.items()
        ],
        "behaviours": list(map(summarize_group, groups, [None, *departures])),
        "matrix": matrix.build_rows(list(labels)),
        "calls": matrix.build_calls(),
        "conversation": build_conversation(lanes, groups, slots, script),
    }
