"""Django's `migrate`, made resumable after a crash or a full disk, and followed by compaction."""

from contextlib import ExitStack
from typing import Any

from django.core.management.commands import migrate
from django.db import DEFAULT_DB_ALIAS, OperationalError, connections, transaction
from typing_extensions import override

from workspace.common.errors import BadInput
from workspace.history.erasure import compact_database


class Command(migrate.Command):
    @override
    def handle(self, *args: Any, **options: Any) -> None:
        self._connection = connections[options["database"]]
        self._has_started = False
        try:
            with ExitStack() as self._migration_contexts:
                super().handle(*args, **options)
        except OperationalError as error:
            if not self._has_started:
                raise
            raise BadInput(
                f"The database upgrade stopped: {error}. No data was lost. If the disk is full, "
                "free some space. Run the command again to resume."
            ) from None
        if self._has_started and self._connection.alias == DEFAULT_DB_ALIAS:
            compact_database()

    @override
    def migration_progress_callback(
        self, action: str, migration: Any = None, fake: bool = False
    ) -> None:
        """Commit a migration together with its record in `django_migrations`.

        Django records one that creates an index in a second transaction. If only the first one
        commits, every later attempt fails with "table already exists".
        """
        if action == "apply_start":
            self._has_started = True
            if migration.atomic:
                # SQLite's schema editor cannot disable foreign keys inside a transaction.
                contexts = self._migration_contexts
                contexts.enter_context(self._connection.constraint_checks_disabled())
                contexts.enter_context(transaction.atomic(self._connection.alias))
        elif action == "apply_success":
            self._migration_contexts.close()
        super().migration_progress_callback(action, migration, fake)
