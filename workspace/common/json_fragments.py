"""Immutable JSON containers that are encoded and hashed once, and an encoder that splices them.

A fragment compares, iterates and serializes as a plain dict or list. Only its top level rejects
mutation; its nested values must not be mutated either. `dict(fragment)`, `fragment | other` and
`copy.deepcopy(fragment)` return plain containers.
"""

import hashlib
from functools import cached_property
from typing import Any, NoReturn

from workspace.common import json_text
from workspace.common.json_text import Json
from workspace.common.memoization import Memo

# Request bodies have fragments down to `toolConfig.tools`.
_MAX_SPLICE_DEPTH = 2


class Fragment:
    def __init__(self, items: Any = ()) -> None:
        super().__init__(items)  # type: ignore[call-arg]
        self.memo: Memo = {}

    @cached_property
    def encoded(self) -> bytes:
        """The result of `json_text.dump_bytes(self)`."""
        return _splice_children(self, _MAX_SPLICE_DEPTH)

    @cached_property
    def digest(self) -> bytes:
        """The SHA-256 digest of `encoded`."""
        return hashlib.sha256(self.encoded).digest()

    def _reject_mutation(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(f"{type(self).__name__} is immutable. Copy it first.")

    __setitem__ = __delitem__ = pop = clear = _reject_mutation


class FrozenDict(Fragment, dict[str, Any]):
    __ior__ = popitem = setdefault = update = Fragment._reject_mutation

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class FrozenList(Fragment, list[Any]):
    __iadd__ = __imul__ = append = extend = Fragment._reject_mutation
    insert = remove = reverse = sort = Fragment._reject_mutation

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def freeze(value: Json) -> Json:
    """Return a plain dict or list as a fragment, and any other value unchanged."""
    if type(value) is dict:
        return FrozenDict(value)
    return FrozenList(value) if type(value) is list else value


def encode_json(value: Json, max_depth: int = _MAX_SPLICE_DEPTH) -> bytes:
    """Return `json_text.dump_bytes(value)`, reusing the bytes of fragments down to `max_depth`."""
    return value.encoded if isinstance(value, Fragment) else _splice_children(value, max_depth)


def _splice_children(value: Json, max_depth: int) -> bytes:
    if not _contains_fragment(value, max_depth):
        return json_text.dump_bytes(value)
    if isinstance(value, list):
        items = [encode_json(item, max_depth - 1) for item in value]
        return b"".join((b"[", b",".join(items), b"]"))
    chunks: list[bytes] = []
    for key, item in value.items():
        chunks += (b",", json_text.dump_bytes(key), b":", encode_json(item, max_depth - 1))
    return b"".join((b"{", *chunks[1:], b"}"))


def _contains_fragment(value: Json, max_depth: int) -> bool:
    if max_depth == 0 or not isinstance(value, (dict, list)):
        return False
    return any(
        isinstance(child, Fragment) or _contains_fragment(child, max_depth - 1)
        for child in (value.values() if isinstance(value, dict) else value)
    )
