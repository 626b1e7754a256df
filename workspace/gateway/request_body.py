"""Parses a request body, reusing the tool lists and messages that its owner has sent before.

msgspec only finds the boundaries of values. `documents` parses them and reports every error.
"""

from collections.abc import Sized
from contextlib import suppress
from typing import TypeVar

import msgspec

from workspace.common import documents
from workspace.common.json_fragments import FrozenList, freeze
from workspace.common.json_text import Json, JsonObject
from workspace.llm.importers.requests import HISTORY_KEYS
from workspace.runtime.owner_cache import CachePartition

_Container = TypeVar("_Container", bound=Sized)

# Each value has a fixed cost in time and memory, so a body with more is parsed as a whole.
_MAX_SPLIT_VALUES = 20_000


class _FieldName:
    """Compared by identity, so that the decoder retains duplicate keys."""

    def __init__(self, text: str) -> None:
        self.text = text


_split_object = msgspec.json.Decoder(
    dict[_FieldName, msgspec.Raw], dec_hook=lambda _, text: _FieldName(text)
).decode
_split_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


def parse_body(source: bytes, cache: CachePartition) -> Json:
    """Return `documents.load_document(source)`, with tools and messages as shared fragments."""
    # The errors mean that `source` is invalid, or is a document that msgspec rejects: YAML, UTF-16,
    # or JSON with a lone surrogate. Too many values also raise one.
    with suppress(ValueError, RecursionError):
        return _parse_fields(source, cache)
    return documents.load_document(source)


def _parse_fields(source: bytes, cache: CachePartition) -> JsonObject:
    body: JsonObject = {}
    for name, raw in _require_few_values(_split_object(source)).items():
        if name.text in body:
            raise ValueError(f"Duplicate key {name.text!r}.")
        if name.text == "tools":
            body[name.text] = _parse_cached(bytes(raw), cache)
        elif name.text in HISTORY_KEYS and memoryview(raw)[0] == ord("["):
            items = map(bytes, _require_few_values(_split_array(raw)))
            body[name.text] = FrozenList([_parse_cached(item, cache) for item in items])
        else:
            body[name.text] = documents.load_json(bytes(raw).decode())
    documents.check_nesting(body)
    return body


def _require_few_values(values: _Container) -> _Container:
    if len(values) > _MAX_SPLIT_VALUES:
        raise ValueError(f"Expected at most {_MAX_SPLIT_VALUES} values, got {len(values)}.")
    return values


def _parse_cached(source: bytes, cache: CachePartition) -> Json:
    value = cache.get(source)
    if value is None:
        value = freeze(documents.load_json(source.decode()))
        cache.put(source, value, len(source))
    return value
