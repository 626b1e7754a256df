"""Initializes Django and the database for a command."""

import gc
import os
import signal
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from django.contrib.auth.models import User


def set_settings_module() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "workspace.settings"


def open_workspace() -> "User":
    """Set up Django, apply pending migrations, and return the owner."""
    import django

    # Objects created at startup are never freed, so exclude them from garbage collection.
    gc.disable()
    set_settings_module()
    django.setup()

    from workspace.accounts.services import get_or_create_owner

    _apply_migrations()
    # Treat SIGTERM as Ctrl+C, so a cancelled CI job stores partial output. Servers override this.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc.freeze()
    gc.set_threshold(4000, 3, 60)  # frequent young collections, and rare full ones
    gc.enable()
    return get_or_create_owner()


def _apply_migrations() -> None:
    from django.conf import settings
    from django.core.management import call_command
    from django.db import connection
    from django.db.migrations.executor import MigrationExecutor
    from filelock import FileLock

    # Without these locks, concurrent commands on any node would both apply the migrations.
    with FileLock(settings.DATA_DIR / "migrate.lock"):
        if settings.CLUSTER:
            connection.cursor().execute("SELECT pg_advisory_lock(-1)")
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", interactive=False, verbosity=0, skip_checks=True)
        if settings.CLUSTER:
            connection.cursor().execute("SELECT pg_advisory_unlock(-1)")
