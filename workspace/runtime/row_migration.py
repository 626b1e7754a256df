"""Rewrites large tables in a data migration, with little extra disk space."""

from collections.abc import Callable
from itertools import chain
from typing import Any

from django.db import connections, transaction
from django.db.models import QuerySet
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

# The WAL must hold a whole batch, and a checkpoint lets the next one reuse its space.
_BATCH_BYTES = 512 * 1024
_MIN_ROW_BYTES = 1024


def migrate_rows(rows: QuerySet[Any, Any], migrate_row: Callable[[Any], int], label: str) -> None:
    """Call `migrate_row` on each of `rows` in small transactions, with a progress bar on stderr.

    `migrate_row` returns the approximate size in bytes of the data that it replaced. It must be
    idempotent, because an interrupted migration runs again. The migration needs `atomic = False`.
    """
    primary_keys = list(rows.values_list("pk", flat=True))
    if not primary_keys:
        return
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as progress:
        task_id = progress.add_task(label, total=len(primary_keys))
        remaining_keys = iter(primary_keys)
        for first_key in remaining_keys:
            if (connection := connections[rows.db]).vendor == "sqlite":
                connection.cursor().execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
            batch_bytes = 0
            with transaction.atomic(rows.db):
                for primary_key in chain([first_key], remaining_keys):
                    batch_bytes += max(migrate_row(rows.get(pk=primary_key)), _MIN_ROW_BYTES)
                    progress.advance(task_id)
                    if batch_bytes >= _BATCH_BYTES:
                        break
