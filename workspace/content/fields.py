"""A JSON model field whose large parts are in the content store."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, models, transaction
from django.db.models.query_utils import DeferredAttribute
from typing_extensions import override

from workspace.common import json_text
from workspace.content import store
from workspace.content.shared_values import load_shared_values
from workspace.content.splitting import split_value
from workspace.runtime.json_field import JsonTextField

_Value = TypeVar("_Value")
_Row = TypeVar("_Row", bound="ContentModel")


@dataclass(frozen=True, slots=True)
class StoredText:
    """A column's text before its references are loaded. It is valid only for its own referrer."""

    text: str


class ContentModel(models.Model):
    """The base class of models that have a `ContentField`."""

    class Meta:
        abstract = True

    @override
    def save(self, **options: Any) -> None:
        with transaction.atomic(savepoint=False):
            super().save(**options)

    def get_content_referrer(self) -> store.Referrer:
        raise NotImplementedError


def load_content(
    rows: Iterable[_Row], *field_names: str, share_objects: bool = False
) -> list[_Row]:
    """Load the named fields of `rows` together, or by default all that are not deferred.

    With `share_objects`, repeated content is parsed once, and the values must not be mutated.
    """
    rows = list(rows)
    unloaded = [
        (row, name, value.text)
        for row in rows
        for name, value in vars(row).items()
        if isinstance(value, StoredText) and (name in field_names or not field_names)
    ]
    if unloaded:
        using = rows[0]._state.db or DEFAULT_DB_ALIAS
        stored_texts = [text for _, _, text in unloaded]
        values = (
            load_shared_values(stored_texts, using)
            if share_objects
            else map(json_text.loads, store.load_texts(stored_texts, using))
        )
        for (row, name, _), value in zip(unloaded, values, strict=True):
            setattr(row, name, value)
    return rows


class _ContentAttribute(DeferredAttribute):
    @override
    def __get__(self, instance: Any, cls: Any = None) -> Any:
        if isinstance(super().__get__(instance, cls), StoredText):
            load_content([instance], self.field.attname)
        return super().__get__(instance, cls)

    def __set__(self, instance: ContentModel, value: object) -> None:
        vars(instance)[self.field.attname] = value


class ContentField(JsonTextField[_Value]):
    """The attribute loads its content on first access, so use `load_content` for many rows.

    `values()` returns a `StoredText` for a column with references. Saving or inserting a row stores
    its content, whereas `update()` writes the value inline.
    """

    descriptor_class = _ContentAttribute

    @override
    def pre_save(self, model_instance: Any, add: bool) -> Any:
        parts = split_value(getattr(model_instance, self.attname))
        if store.list_nodes(parts):
            return StoredText(store.store_parts(parts, model_instance.get_content_referrer()))
        return StoredText(b"".join(part for part in parts if isinstance(part, bytes)).decode())

    @override
    def get_prep_value(self, value: Any) -> str:
        return value.text if isinstance(value, StoredText) else super().get_prep_value(value)

    @override
    def from_db_value(self, text: str | None, *_: object) -> Any:
        if text and store.REFERENCE_DELIMITER in text:
            return StoredText(text)
        return super().from_db_value(text)
