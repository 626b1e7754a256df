"""Copies a SQLite workspace into an empty PostgreSQL database, in one transaction."""

from collections.abc import Iterator

from django.apps import apps
from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import connection, connections, transaction
from django.db.models import Model
from django.db.utils import ConnectionHandler

from workspace.accounts import backups
from workspace.common.errors import BadInput
from workspace.runs.models import Lane
from workspace.runtime import leases, sql

SOURCE_ALIAS = "sqlite"
_BATCH_SIZE = 500


def _list_models_to_copy() -> list[type[Model]]:
    """Return the models to copy. Django regenerates permissions and content types, both unused."""
    project_models = [
        model for model in apps.get_models() if model.__module__.startswith("workspace.")
    ]
    return [User, apps.get_model("sessions.Session"), *project_models]


def _open_source() -> None:
    path = settings.DATA_DIR / backups.DATABASE_FILE
    if not path.exists():
        raise BadInput(f"No SQLite database was found at {path}. Set SIDECALL_DATA_DIR.")
    key_file = settings.DATA_DIR / backups.SECRET_KEY_FILE
    if key_file.exists() and key_file.read_text().strip() != settings.SECRET_KEY:
        raise BadInput(
            f"Set SIDECALL_SECRET_KEY to the contents of {key_file}, to decrypt saved keys."
        )
    sqlite = {"ENGINE": "django.db.backends.sqlite3", "NAME": path}
    connections.settings[SOURCE_ALIAS] = ConnectionHandler({"default": sqlite}).settings["default"]
    for app in {model._meta.app_label for model in _list_models_to_copy()}:
        call_command("migrate", app, database=SOURCE_ALIAS, verbosity=0, skip_checks=True)
    lease_owners = (
        Lane.objects.using(SOURCE_ALIAS).filter(lease__isnull=False).values_list("process")
    )
    if not all(leases.is_process_dead(process) for (process,) in lease_owners.distinct()):
        raise BadInput(f"A run is in progress in {path}. Stop its server first.")


def _copy_table(model: type[Model]) -> None:
    """Copy column values: model instances would update timestamps and store their content again."""
    fields = model._meta.concrete_fields
    columns = ", ".join(f'"{field.column}"' for field in fields)
    rows = model._base_manager.using(SOURCE_ALIAS).order_by("pk").values_list()
    placeholders = sql.format_placeholders(len(fields))

    def prepare_values(row: tuple[object, ...]) -> list[object]:
        pairs = zip(fields, row, strict=True)
        return [field.get_db_prep_save(value, connection) for field, value in pairs]

    with connection.cursor() as cursor:
        cursor.executemany(
            f"INSERT INTO {model._meta.db_table} ({columns}) VALUES ({placeholders})",
            map(prepare_values, rows.iterator(_BATCH_SIZE)),  # type: ignore[arg-type]
        )


def copy_database() -> Iterator[tuple[str, int]]:
    """Copy every table, yielding its name and row count. The SQLite data is retained."""
    _open_source()
    models = _list_models_to_copy()
    with transaction.atomic(), transaction.atomic(using=SOURCE_ALIAS):
        # Node startup creates the owner, so one user with no other rows counts as empty.
        if User.objects.count() > 1 or any(model._base_manager.exists() for model in models[1:]):
            raise BadInput("The PostgreSQL database already holds a workspace. Use an empty one.")
        User.objects.all().delete()
        for model in models:
            _copy_table(model)
            yield model._meta.db_table, model._base_manager.count()
        with connection.cursor() as cursor:
            for statement in connection.ops.sequence_reset_sql(no_style(), models):
                cursor.execute(statement)
