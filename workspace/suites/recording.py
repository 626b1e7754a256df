"""Copy the state of a case's run into its result. Call these inside a transaction."""

from collections import defaultdict
from collections.abc import Collection
from uuid import UUID

from django.db.models import F

from workspace.comparison.error_causes import is_judged
from workspace.content.fields import load_content
from workspace.runs import serializers, turns
from workspace.runs.models import Lane, Turn
from workspace.runtime.runtime import Component, get_runtime
from workspace.suites import attempts
from workspace.suites.models import Result, ResultCase
from workspace.suites.reports import result_json
from workspace.suites.usage import LaneUsage, list_auxiliary_usage, load_usage, sum_turns

_CASES_PER_QUERY = 200


class ExecutingRuns(Component):
    """Runs that a suite job of this process is executing. The job records these, in batches."""

    def __init__(self) -> None:
        self.run_ids: set[UUID] = set()


def get_executing_run_ids() -> set[UUID]:
    return get_runtime().get_component(ExecutingRuns).run_ids


def record_cases(result_id: UUID, case_ids: Collection[int]) -> None:
    """Update the attempts and usage of `case_ids`, and the result's totals to match."""
    result = Result.objects.filter(id=result_id)
    # The UPDATE comes first because it locks the row against a concurrent recorder.
    if not case_ids or not result.update(revision=F("revision") + 1):
        return
    stored_totals, revision = result.values_list("totals", "revision").get()
    totals = result_json.load_totals(stored_totals)
    ordered_ids = sorted(case_ids)
    for start in range(0, len(ordered_ids), _CASES_PER_QUERY):
        batch_ids = ordered_ids[start : start + _CASES_PER_QUERY]
        cases = list(ResultCase.objects.filter(id__in=batch_ids).defer("fields"))
        lanes_by_run = _read_lanes([case.run_id for case in cases if case.run_id])
        for case in cases:
            # A case keeps its scores when its run is deleted.
            if case.run_id and (lanes := lanes_by_run.get(case.run_id)):
                _record_case(case, lanes, totals, revision)
    result.update(totals=result_json.dump_totals(totals))


def _record_case(
    case: ResultCase,
    lanes: list[tuple[attempts.LaneWithCost, LaneUsage]],
    totals: list[attempts.ColumnTotals],
    revision: int,
) -> None:
    lane_views = [view for view, _ in lanes]
    new_attempts = attempts.build_attempts(lane_views)
    old_usage = load_usage(case.usage)
    # Entries for the lanes of a deleted run remain, since those requests were paid for.
    new_usage = old_usage | {view["id"]: usage for view, usage in lanes}
    for view in lane_views:
        new_usage |= list_auxiliary_usage(view)
    for sign, case_attempts, usage_by_lane in (
        (-1, attempts.load_attempts(case.attempts), old_usage),
        (1, new_attempts, new_usage),
    ):
        for attempt in case_attempts:
            totals[attempt.column].add_attempt(attempt, sign)
        for key, usage in usage_by_lane.items():
            if role := key.partition(":")[2]:
                totals[usage.column].add_auxiliary_usage(role, usage, sign)
            else:
                totals[usage.column].add_usage(usage, sign)
    ResultCase.objects.filter(id=case.id).update(
        attempts=new_attempts,
        usage=new_usage,
        judged=all(map(is_judged, lane_views)),
        revision=revision,
    )


def _read_lanes(run_ids: list[UUID]) -> dict[UUID, list[tuple[attempts.LaneWithCost, LaneUsage]]]:
    """Return each run's lane views, with `cost` added, and their usage, in three queries."""
    # Lanes are read first, so that the turn named by each `head` is among the turns.
    lanes = list(Lane.objects.filter(run__in=run_ids))
    turns_by_lane = defaultdict(list)
    stored_turns = Turn.objects.filter(lane__run__in=run_ids).defer("native", "request", "raw")
    for turn in load_content(stored_turns):
        turns_by_lane[turn.lane_id].append(turn)
    lanes_by_run: dict[UUID, list[tuple[attempts.LaneWithCost, LaneUsage]]] = defaultdict(list)
    for lane in lanes:
        lane_turns = turns_by_lane[lane.id]
        usage, cost = sum_turns(
            lane.column, ((turn.cost, turn.reply, turn.response) for turn in lane_turns)
        )
        view = serializers.serialize_lane(lane, turns.find_path(lane.head, lane_turns))
        lanes_by_run[lane.run_id].append(({**view, "cost": cost}, usage))
    return lanes_by_run


def record_finished_run(run_id: UUID, **signal: object) -> None:
    if run_id not in get_executing_run_ids():
        record_run(run_id)


def record_run(run_id: UUID, **signal: object) -> None:
    """Update the case, if any, whose run was regenerated, continued or interrupted."""
    case_keys = ResultCase.objects.filter(run_id=run_id).order_by().values_list("id", "result_id")
    for case_id, result_id in case_keys:
        result = Result.objects.only("claim", "lease", "process").get(id=result_id)
        case_ids = {case_id}
        if result.claim and not result.running:
            # The job crashed, possibly before it recorded the last runs that it had finished.
            unjudged_cases = result.cases.filter(judged=False, run__isnull=False)
            case_ids.update(unjudged_cases.values_list("id", flat=True))
            Result.objects.filter(id=result_id, claim=result.claim).update(claim=None, lease=None)
        record_cases(result_id, case_ids)
