"""Moves the large parts of the JSON that version 0.1.0 stored inline to the content store.

Inline JSON is valid stored text, so a database is consistent after each batch.
"""

import logging
from functools import partial
from typing import Any

from django.apps.registry import Apps
from django.db import OperationalError, migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.models import F, QuerySet

from workspace.common import json_text
from workspace.content import store
from workspace.content.splitting import split_value
from workspace.runtime.row_migration import migrate_rows

logger = logging.getLogger(__name__)

# Each model's progress label, the lookup prefix of its referrer, and its content columns.
TABLES = {
    "runs.Run": ("runs", "", ["spec"]),
    "runs.Turn": ("turns", "lane__run__", ["input", "reply", "native", "request"]),
    "runs.Answer": ("tool results", "run__", ["result"]),
    "suites.Result": ("suite results", "", ["defaults"]),
    "suites.ResultCase": ("suite cases", "result__", ["fields"]),
}


def convert_row(table: QuerySet[Any], columns: list[str], row: dict[str, Any]) -> int:
    """Return the length of the text that was replaced."""
    referrer = store.Referrer(row["referrer_owner_id"], row["referrer_id"])
    stored_texts = {}
    for column in columns:
        if store.REFERENCE_DELIMITER not in row[column]:
            parts = split_value(json_text.loads(row[column]))
            if store.list_nodes(parts):
                stored_texts[column] = store.store_parts(parts, referrer, table.db)
    if stored_texts:
        table.filter(pk=row["pk"]).update(**stored_texts)
    return sum(len(row[column]) for column in stored_texts)


def vacuum_table(editor: BaseDatabaseSchemaEditor, table_name: str) -> None:
    """Return PostgreSQL's dead rows to the file system. It needs space for the live rows only."""
    try:
        editor.execute(f"VACUUM FULL {editor.quote_name(table_name)}")
    except OperationalError as error:
        logger.warning("Run VACUUM FULL %s to return its unused space: %s", table_name, error)


def convert_tables(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    for model_label, (label, referrer_prefix, columns) in TABLES.items():
        table = apps.get_model(model_label).objects.using(editor.connection.alias)
        rows = table.values(
            "pk",
            *columns,
            referrer_owner_id=F(f"{referrer_prefix}owner_id"),
            referrer_id=F(f"{referrer_prefix}id"),
        )
        migrate_rows(rows, partial(convert_row, table, columns), f"Upgrading {label}")
        if editor.connection.vendor == "postgresql" and table.exists():
            vacuum_table(editor, table.model._meta.db_table)


class Migration(migrations.Migration):
    atomic = False

    # The data migrations among these read the columns as inline JSON.
    dependencies = [
        ("content", "0001_initial"),
        ("gateway", "0005_rename_cached_reply"),
        ("history", "0003_rejudge_lanes"),
        ("runs", "0003_rename_lane_pending_messages"),
        ("suites", "0004_recount_attempts"),
    ]

    operations = [migrations.RunPython(convert_tables)]
