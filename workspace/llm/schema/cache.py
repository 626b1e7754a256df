"""Caches results derived from a schema, so that all lanes and turns that use it share them."""

import marshal
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from workspace.common.json_text import Json
from workspace.llm.schema.walk import ReferenceResolver

T = TypeVar("T")

# Counts serialized schemas only. Their derived results use tens of times more memory.
_MAX_CACHE_BYTES = 4 * 1024 * 1024
_MAX_RESULTS = 32


class SchemaMemo:
    """A private copy of one schema and the results derived from it. Treat both as immutable."""

    def __init__(self, schema: Json) -> None:
        self.schema = schema
        self._results: dict[Hashable, Any] = {}

    def get_or_compute(self, derive: Callable[..., T], *arguments: Hashable) -> T:
        """Return `derive(self, *arguments)`, cached by function and arguments."""
        key = (derive, arguments)
        result: T | None = self._results.get(key)
        if result is None:
            if len(self._results) >= _MAX_RESULTS:
                self._results.clear()
            result = self._results[key] = derive(self, *arguments)
        return result


class _MemoCache(dict[bytes, SchemaMemo]):
    size_bytes = 0

    def __missing__(self, key: bytes) -> SchemaMemo:
        if self.size_bytes > _MAX_CACHE_BYTES:
            clear_memos()
        self.size_bytes += len(key) + 200
        memo = self[key] = SchemaMemo(marshal.loads(key))
        return memo


_memo_cache = _MemoCache()


def get_memo(schema: Json) -> SchemaMemo:
    # marshal is several times faster than JSON. Version 2 is the last in which equal values
    # serialize to equal bytes.
    return _memo_cache[marshal.dumps(schema, 2)]


def clear_memos() -> None:
    _memo_cache.clear()
    _memo_cache.size_bytes = 0


def build_resolver(memo: SchemaMemo) -> ReferenceResolver:
    return ReferenceResolver(memo.schema)
