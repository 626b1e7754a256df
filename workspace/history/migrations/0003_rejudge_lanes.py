"""Version 0.1.0 judged forks on inherited turns, and counted incomplete calls as invalid."""

from contextlib import suppress
from typing import Any

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.models import Q

from workspace.common import json_text
from workspace.common.errors import BadInput
from workspace.comparison.verdicts import are_calls_valid
from workspace.history.terms import build_tag
from workspace.runs import turns
from workspace.runs.execution import lane_state
from workspace.spec.forks import find_fork_failures
from workspace.spec.models import parse_spec


def rejudge_lane(lane: Any, spec_text: str) -> None:
    path: list[Any] = turns.find_path(lane.head, lane.turns.defer(*turns.RAW_EXCHANGE_FIELDS))
    for turn in path:
        turn.reply, turn.native = json_text.loads(turn.reply), json_text.loads(turn.native)
    replies = [turns.get_reply(turn) for turn in path]
    inherited_count = sum(bool(turn.inherited) for turn in path)
    error_kind = (json_text.loads(lane.error) or {}).get("kind")
    lane.valid = are_calls_valid(
        lane_state.summarize_replies(replies[inherited_count:]), error_kind
    )
    if inherited_count and lane.status == "done" and lane.passed is False:
        # If the spec is no longer accepted, the stored result stands.
        with suppress(BadInput):
            if expectation := parse_spec(json_text.loads(spec_text)).expectation:
                failures = find_fork_failures(expectation, replies, inherited_count)
                lane.passed, lane.failures = not failures, json_text.dumps(failures)
    lane.save(update_fields=["valid", "passed", "failures"])


def rejudge_lanes(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    runs, lanes, all_turns, entries = (
        apps.get_model(label).objects.using(editor.connection.alias)
        for label in ("runs.Run", "runs.Lane", "runs.Turn", "history.Entry")
    )
    inherited_turns = all_turns.exclude(inherited="")
    is_fork = Q(id__in=inherited_turns.values("lane_id"))
    affected_lanes = lanes.filter(is_fork | (Q(valid=False) & ~Q(status="done")))
    for run_id in set(affected_lanes.values_list("run_id", flat=True)):
        run: Any = runs.get(id=run_id)
        for lane in run.lanes.all():
            rejudge_lane(lane, run.spec)
        run.outcome = lane_state.compute_outcome(
            run.lanes.values_list("status", "valid", "passed")
        ).value
        run.save(update_fields=["outcome"])
        entries.filter(run_id=run_id).update(outcome=build_tag("outcome", run.outcome))


class Migration(migrations.Migration):
    dependencies = [("history", "0002_index_follow_ups")]

    operations = [migrations.RunPython(rejudge_lanes, migrations.RunPython.noop)]
