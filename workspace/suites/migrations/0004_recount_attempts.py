"""Recount stored results: a rejected case is a failure, and every turn counts towards the cost."""

from collections import Counter
from typing import Any

from django.db import migrations

from workspace.common import json_text
from workspace.comparison.error_causes import counts_against_model
from workspace.suites.usage import LaneUsage, sum_turns

# Indexes into a stored attempt.
COLUMN, REPEAT, OUTCOME, REASON, COST = 0, 1, 2, 3, 7
MAX_REASON_LENGTH = 1000
COUNTER_NAMES = {"passed": "passed", "failed": "failed", "outage": "outages"}


def update_outcome(attempt: list[Any], lane: Any) -> None:
    error = json_text.loads(lane.error)
    if error and error["kind"] != "bad_call":
        outcome, reason = "failed" if counts_against_model(error) else "outage", error["message"]
    else:
        outcome = "passed" if lane.passed else "failed"
        reason = " ".join(json_text.loads(lane.failures))
    attempt[OUTCOME], attempt[REASON] = outcome, reason[:MAX_REASON_LENGTH]


def recount_case(case: Any, lanes: list[Any]) -> tuple[list[list[Any]], dict[str, LaneUsage]]:
    attempts = {(row[COLUMN], row[REPEAT]): row for row in json_text.loads(case.attempts)}
    usage = {}
    for lane in lanes:
        turns = (
            (cost, json_text.loads(reply), json_text.loads(response))
            for cost, reply, response in lane.turns.values_list("cost", "reply", "response")
        )
        usage[str(lane.id)], cost = sum_turns(lane.column, turns)
        attempt = attempts.get((lane.column, lane.repeat))
        if attempt and lane.status in ("done", "failed"):
            update_outcome(attempt, lane)
            attempt[COST] = cost
        else:
            attempts.pop((lane.column, lane.repeat), None)
    if lanes:
        return list(attempts.values()), usage
    # The run was deleted, so only the attempts remain, with the error's message but not its kind.
    for index, attempt in enumerate(attempts.values()):
        is_error = attempt[OUTCOME] == "outage"
        is_unpriced = attempt[COST] is None and not is_error
        usage[str(index)] = LaneUsage(attempt[COLUMN], 1, int(is_unpriced), attempt[COST] or 0.0)
        if is_error and counts_against_model({"kind": "provider", "message": attempt[REASON]}):
            attempt[OUTCOME], attempt[COST] = "failed", attempt[COST] or 0.0
    return list(attempts.values()), usage


def recount_results(apps: Any, schema_editor: Any) -> None:
    database = schema_editor.connection.alias
    all_lanes = apps.get_model("runs", "Lane").objects.using(database)
    for result in apps.get_model("suites", "Result").objects.using(database).iterator(100):
        totals: list[Any] = [Counter() for _ in json_text.loads(result.columns)]
        default_repeats = json_text.loads(result.defaults).get("repeats", 1)
        for case in result.cases.iterator(100):
            lanes = list(all_lanes.filter(run_id=case.run_id)) if case.run_id else []
            attempts, usage = recount_case(case, lanes)
            outcomes = [attempt[OUTCOME] for attempt in attempts]
            expected_count = len(totals) * json_text.loads(case.fields).get(
                "repeats", default_repeats
            )
            case.judged = len(outcomes) == expected_count and "outage" not in outcomes
            case.attempts, case.usage = json_text.dumps(attempts), json_text.dumps(usage)
            case.save(update_fields=["attempts", "usage", "judged"])
            for attempt in attempts:
                counts = totals[attempt[COLUMN]]
                counts[COUNTER_NAMES[attempt[OUTCOME]]] += 1
                counts["cost"] += attempt[COST] or 0.0
                counts["unpriced"] += attempt[COST] is None and attempt[OUTCOME] != "outage"
            for lane_usage in usage.values():
                totals[lane_usage.column].update(
                    requests=lane_usage.requests,
                    requests_without_cost=lane_usage.requests_without_cost,
                    spent=lane_usage.cost,
                )
        result.totals = json_text.dumps(totals)
        result.save(update_fields=["totals"])


class Migration(migrations.Migration):
    dependencies = [("runs", "0001_initial"), ("suites", "0003_cost_limit_and_usage")]

    operations = [migrations.RunPython(recount_results, migrations.RunPython.noop)]
