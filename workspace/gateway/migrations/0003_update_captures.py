"""Link cached turns to their captures, and scope each capture's raw fields to its column."""

import json
from collections import defaultdict
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from workspace.runtime.row_migration import migrate_rows


def link_cached_turns(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    """A turn was cached when its reply ended, so match by that time within the conversation."""
    alias = schema_editor.connection.alias
    # The type checker knows only current models, and this one was renamed later.
    cached_turn_model = apps.get_model("gateway", "KeptTurn")  # type: ignore[misc]
    cached_turns = cached_turn_model.objects.using(alias)
    captured_turns = (
        apps.get_model("runs", "Turn")
        .objects.using(alias)
        .filter(lane__run__kind="capture", parent=None)
        .values_list("lane__run__conversation", "lane__run_id", "started", "duration")
    )
    end_times: defaultdict[UUID | None, dict[UUID, datetime]] = defaultdict(dict)
    for conversation, run_id, started, duration in captured_turns:
        end_times[conversation][run_id] = started + timedelta(seconds=duration or 0)
    for pk, conversation, created in list(
        cached_turns.values_list("pk", "conversation", "created")
    ):
        ended_runs = [(end, run) for run, end in end_times[conversation].items() if end <= created]
        if ended_runs:
            cached_turns.filter(pk=pk).update(run_id=max(ended_runs)[1])


def move_raw_fields(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    runs: Any = apps.get_model("runs", "Run").objects.using(schema_editor.connection.alias)

    def move_raw_field(run: Any) -> int:
        spec = json.loads(run.spec)
        if "raw" not in spec:
            return 0
        spec["models"][0]["raw"] = spec.pop("raw")
        runs.filter(id=run.id).update(spec=json.dumps(spec))
        return len(run.spec)

    captures = runs.filter(kind="capture", spec__contains='"raw"')
    migrate_rows(captures, move_raw_field, "Upgrading captures")


class Migration(migrations.Migration):
    atomic = False

    dependencies = [("gateway", "0002_add_kept_turn_run")]

    operations = [
        migrations.RunPython(link_cached_turns, atomic=True),
        migrations.RunPython(move_raw_fields),
    ]
