"""A model field that stores JSON in a text column.

`models.JSONField` is jsonb on PostgreSQL, which reorders keys and rejects NUL and surrogates.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from django.db import models
from typing_extensions import override

from workspace.common import json_text

_Value = TypeVar("_Value")

if TYPE_CHECKING:

    class _Field(models.Field[_Value, _Value]): ...

else:

    class _Field(models.Field, Generic[_Value]):
        """`models.Field` is generic only in its type stubs."""


class JsonTextField(_Field[_Value]):
    """Attributes, `values()`, `update()` and exact lookups all use the decoded value.

    Loading a row decodes the column, so `defer()` a large one that the caller does not read.
    `None` is stored as `null_text`, never as SQL NULL. Migrations see a `TextField`, so a data
    migration reads and writes the JSON text.
    """

    empty_strings_allowed = False

    def __init__(self, *, null_text: str = "null", **options: Any) -> None:
        self.null_text = null_text
        super().__init__(**options)

    @override
    def get_internal_type(self) -> str:
        return "TextField"

    @override
    def get_prep_value(self, value: Any) -> str:
        return self.null_text if value is None else json_text.dumps(value)

    def from_db_value(self, text: str | None, *_: object) -> Any:
        # `text` is None in an outer join that matched no row.
        return None if text is None or text == self.null_text else json_text.loads(text)

    @override
    def deconstruct(self) -> tuple[str, str, Sequence[Any], dict[str, Any]]:
        name, _, args, options = super().deconstruct()
        if self.has_default():
            options["default"] = self.get_prep_value(self.get_default())
        return name, "django.db.models.TextField", args, options

    @override
    def clone(self) -> Any:
        """Return the field for the migration state."""
        _, _, args, options = self.deconstruct()
        return models.TextField(*args, **options)
