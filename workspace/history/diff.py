"""Diffs two runs: their requests, and each column's behaviour."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal, TypeAlias

from typing_extensions import TypedDict

from workspace.common.formatting import sum_if_complete
from workspace.common.json_text import JsonObject
from workspace.comparison import compare_lanes, to_canonical_json
from workspace.comparison.types import Comparison
from workspace.comparison.verdicts import list_non_inherited_turns
from workspace.history.changes import ValueChange, index_tools_by_name, list_changes
from workspace.history.conversation_changes import collect_tool_results, describe_conversation
from workspace.run_types import SerializedLane
from workspace.runs.models import Run
from workspace.runs.serializers import serialize_lanes
from workspace.runs.services import get_spec
from workspace.spec.models import Spec

ColumnChange: TypeAlias = Literal["same", "changed", "added", "removed", "unanswered"]


class ColumnSummary(TypedDict):
    """One column of one run. `duration` is the median over its lanes, in seconds."""

    attempts: int
    answered: int
    valid: int
    summary: str
    duration: float | None


class ColumnDiff(TypedDict):
    """`comparison` is null unless `verdict` is `changed`."""

    label: str
    simulated: bool
    verdict: ColumnChange
    before: ColumnSummary | None
    after: ColumnSummary | None
    comparison: Comparison | None


class RunDiff(TypedDict):
    spec: list[ValueChange]
    spec_omitted: int
    columns: list[ColumnDiff]


@dataclass(frozen=True, eq=False)
class _RunColumn:
    settings: JsonObject  # its entry in the spec's `models`
    lanes: list[SerializedLane]

    @property
    def name(self) -> str:
        return str(self.settings.get("label") or self.settings["model"])

    @property
    def label(self) -> str:
        return str(self.lanes[0]["label"])


_ColumnPair: TypeAlias = tuple[_RunColumn | None, _RunColumn | None]
# From the strictest match to the loosest. A generated label depends on the run's other columns.
_PAIRING_KEYS: tuple[Callable[[_RunColumn], str], ...] = (
    lambda column: to_canonical_json(column.settings),
    lambda column: column.name,
    lambda column: column.settings["model"],
    lambda column: column.label,
)


def _dump_spec_with_defaults(spec: Spec) -> JsonObject:
    """Include defaults, so that setting a field to its default is not reported as a change."""
    serialized = Spec().model_dump() | spec.to_json()
    del serialized["title"]
    return serialized | {"tools": index_tools_by_name(serialized["tools"])}


def _list_columns(settings: JsonObject, lanes: list[SerializedLane]) -> list[_RunColumn]:
    columns = [_RunColumn(column_settings, []) for column_settings in settings["models"]]
    for lane in lanes:
        columns[lane["column"]].lanes.append(lane)
    return columns


def _pair_columns(before: list[_RunColumn], after: list[_RunColumn]) -> list[_ColumnPair]:
    """Match columns by `_PAIRING_KEYS`. A removed or added column is paired with `None`."""
    matches: dict[_RunColumn, _RunColumn] = {}
    unmatched = list(after)
    for get_key in _PAIRING_KEYS:
        candidates = defaultdict(list)
        for column in unmatched:
            candidates[get_key(column)].append(column)
        for column in before:
            if column not in matches and (same_key := candidates[get_key(column)]):
                matches[column] = same_key.pop(0)
                unmatched.remove(matches[column])
    return [*((old, matches.get(old)) for old in before), *((None, new) for new in unmatched)]


def _index_models_by_name(pairs: list[_ColumnPair]) -> tuple[JsonObject, JsonObject]:
    """Return each run's `models` keyed by name. Duplicate names are numbered alike in both."""
    sides: tuple[JsonObject, JsonObject] = ({}, {})
    name_counts: Counter[str] = Counter()
    for pair in pairs:
        name_counts.update({column.name for column in pair if column})
        for side, column in zip(sides, pair, strict=True):
            if column:
                number = name_counts[column.name]
                side[column.name if number == 1 else f"{column.name} ({number})"] = column.settings
    return sides


def _summarize_column(lanes: Sequence[SerializedLane]) -> ColumnSummary | None:
    if not lanes:
        return None
    behaviours = compare_lanes(lanes)["behaviours"]
    times = (
        sum_if_complete(turn["duration"] for turn in list_non_inherited_turns(lane))
        for lane in lanes
    )
    durations = [time for time in times if time is not None]
    return {
        "attempts": len(lanes),
        "answered": sum(group["count"] for group in behaviours),
        "valid": sum(group["count"] for group in behaviours if group["valid"]),
        "summary": behaviours[0]["summary"] if behaviours else "gives no answer",
        "duration": median(durations) if durations else None,
    }


def _diff_column(
    label: str, before: list[SerializedLane], after: list[SerializedLane]
) -> ColumnDiff:
    # A fork's inherited turns are included, or its source would seem to have made extra calls.
    comparison = compare_lanes(
        [
            lane
            | {"column": column, "label": name}
            | {"turns": [turn | {"inherited": None} for turn in lane["turns"]]}
            for column, (name, lanes) in enumerate((("Before", before), ("After", after)))
            for lane in lanes
        ],
        baseline_column=0,
    )
    verdict: ColumnChange
    if not (before and after):
        verdict = "removed" if before else "added"
    elif not all(column["answered"] for column in comparison["columns"]):
        verdict = "unanswered"
    else:
        # A column is unchanged if each behaviour has the same proportion in both runs.
        shares = [{c["count"] / c["of"] for c in b["columns"]} for b in comparison["behaviours"]]
        is_on_both_sides = all(len(group["columns"]) == 2 for group in comparison["behaviours"])
        verdict = "same" if is_on_both_sides and all(len(s) == 1 for s in shares) else "changed"
    return {
        "label": label,
        "simulated": any(lane["simulated"] for lane in before + after),
        "verdict": verdict,
        "before": _summarize_column(before),
        "after": _summarize_column(after),
        "comparison": comparison if verdict == "changed" else None,
    }


def _diff_column_pair(before: _RunColumn | None, after: _RunColumn | None) -> ColumnDiff:
    labels = [column.label for column in (before, after) if column]
    same_model = before and after and before.settings["model"] == after.settings["model"]
    label = labels[-1] if same_model else " → ".join(dict.fromkeys(labels))
    return _diff_column(label, before.lanes if before else [], after.lanes if after else [])


def compute_run_diff(before: Run, after: Run) -> RunDiff:
    old_lanes, new_lanes = serialize_lanes(before), serialize_lanes(after)
    old = describe_conversation(before, old_lanes) | _dump_spec_with_defaults(get_spec(before))
    new = describe_conversation(after, new_lanes) | _dump_spec_with_defaults(get_spec(after))
    old_columns, new_columns = _list_columns(old, old_lanes), _list_columns(new, new_lanes)
    pairs = _pair_columns(old_columns, new_columns)
    if len(old_columns) == len(new_columns) == 1:  # one model against another
        pairs = [(old_columns[0], new_columns[0])]
    old["models"], new["models"] = _index_models_by_name(pairs)
    # A tool or a call that only one run has is already reported, so only shared ones count here.
    old_results, new_results = collect_tool_results(old_lanes), collect_tool_results(new_lanes)
    for request, other, results in ((old, new, old_results), (new, old, new_results)):
        request["tool_order"] = [name for name in request["tools"] if name in other["tools"]]
        request["tool_results"] = {
            call: results[call] for call in old_results if call in new_results
        }
    request_changes, omitted_count = list_changes(old, new)
    return {
        "spec": request_changes,
        "spec_omitted": omitted_count,
        "columns": [_diff_column_pair(*pair) for pair in pairs],
    }
