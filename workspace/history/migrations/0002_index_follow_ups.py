from itertools import groupby
from operator import itemgetter

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from workspace.common import json_text
from workspace.history.follow_ups import USER_MESSAGE_JSON, add_follow_up_terms


def index_follow_ups(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    entries, turns, lanes = (
        apps.get_model(label).objects.using(editor.connection.alias)
        for label in ("history.Entry", "runs.Turn", "runs.Lane")
    )
    sent = turns.filter(input__contains=USER_MESSAGE_JSON).values_list("lane__run_id", "input")
    unsent = lanes.filter(inbox__contains=USER_MESSAGE_JSON).values_list("run_id", "inbox")
    for inputs in (sent.order_by("lane__run_id"), unsent.order_by("run_id")):
        for run_id, rows in groupby(inputs.distinct().iterator(), itemgetter(0)):
            if entry := entries.filter(run_id=run_id).first():
                message_lists = (json_text.loads(text) for _, text in rows)
                entry.terms = add_follow_up_terms(entry.terms, message_lists)
                entry.save(update_fields=["terms"])


class Migration(migrations.Migration):
    dependencies = [("history", "0001_initial")]

    operations = [migrations.RunPython(index_follow_ups, migrations.RunPython.noop)]
