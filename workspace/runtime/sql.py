"""Raw SQL for the QuerySet methods on the hot path.

The ORM takes ten times as long to build one of these statements as the database takes to run it.
A QuerySet method that uses this module ignores the queryset's filters, so call it on `objects`.
"""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connections, transaction
from django.db.models import Model, QuerySet

from workspace.runtime.json_field import JsonTextField

ModelT = TypeVar("ModelT", bound=Model)

_PRIMITIVE_TYPES = frozenset((str, int, float, bool, type(None)))


def adapt_parameters(values: Iterable[Any]) -> list[Any]:
    """Convert UUIDs to hex strings if the database has no UUID type."""
    is_native = connections[DEFAULT_DB_ALIAS].features.has_native_uuid_field
    return [value.hex if type(value) is UUID and not is_native else value for value in values]


def format_placeholders(count: int) -> str:
    return ", ".join(["%s"] * count)


def execute_statement(statement: str, *parameters: Any) -> int:
    """Return the number of affected rows."""
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        cursor.execute(statement, adapt_parameters(parameters))
        return int(cursor.rowcount)


def fetch_rows(statement: str, *parameters: Any) -> list[Any]:
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        cursor.execute(statement, adapt_parameters(parameters))
        return list(cursor.fetchall())


class FastInsertQuerySet(QuerySet[ModelT]):
    def insert_rows(self, *rows: ModelT) -> None:
        """A faster `bulk_create` that does not read back an auto-incremented primary key."""
        connection, meta = connections[DEFAULT_DB_ALIAS], self.model._meta
        fields = [field for field in meta.concrete_fields if field is not meta.auto_field]
        columns = ", ".join(f'"{field.column}"' for field in fields)
        placeholders = format_placeholders(len(fields))

        def prepare_values(row: ModelT) -> Iterator[Any]:
            for field in fields:
                value = field.pre_save(row, add=True)
                if type(value) in _PRIMITIVE_TYPES and not isinstance(field, JsonTextField):
                    yield value
                else:
                    yield field.get_db_prep_save(value, connection)

        # `pre_save` can write other rows.
        with transaction.atomic(savepoint=False), connection.cursor() as cursor:
            cursor.executemany(
                f"INSERT INTO {meta.db_table} ({columns}) VALUES ({placeholders})",
                [[*prepare_values(row)] for row in rows],
            )
        for row in rows:
            row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS
