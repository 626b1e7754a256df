"""Splits the JSON text of a value into a tree of content-addressed nodes.

Joining the parts, with each node expanded, gives exactly `json_text.dump_bytes(value)`. A node is
split only on request, so the parts of a node that is already stored are never computed.
"""

import hashlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from itertools import groupby, pairwise
from typing import NamedTuple, TypeAlias

from workspace.common import json_text
from workspace.common.json_fragments import Fragment, encode_json
from workspace.common.json_text import Json, JsonObject

# The first part of a node whose remaining parts expand to the unescaped content of a JSON string.
ESCAPE_MARKER = b"\x02"

# Exceeds the maximum length of a title, so that renaming a run leaves no copy of the old title.
_MIN_STRING_LENGTH = 400
_MIN_LIST_BYTES = 400
_MIN_OBJECT_BYTES = 1024
_MIN_EMBEDDED_JSON_LENGTH = 16 * 1024
# The mean size of a group of list items, and the mean child count of a group of groups.
_GROUP_BYTES = 2048
_FAN_OUT = 6
# These bound the CPU time per byte. A deeper value, or one with many tiny items, is not split.
_MAX_DEPTH = 12
_MAX_TINY_ITEMS = 256
_TINY_ITEM_BYTES = 24
# A spec and a request have their large values in the first two levels of objects.
_ENVELOPE_DEPTH = 2
_DATA_URL_PREFIX = re.compile(rb"data:[\w/+.-]{1,100};base64,")


@dataclass(frozen=True, slots=True)
class Node:
    """Nodes with equal `digest` expand to equal text."""

    digest: bytes
    get_parts: Callable[[], list["Part"]]


Part: TypeAlias = bytes | Node


class _Level(NamedTuple):
    """Group `i` contains items `offsets[i]` to `offsets[i + 1]` of the level below."""

    offsets: list[int]
    digests: list[bytes]


def split_value(value: Json) -> list[Part]:
    """Split a column's value. The outer object, or each object of an outer list, stays inline."""
    if isinstance(value, dict):
        return _split_members(value, 0)
    if isinstance(value, list):
        return [b"[", *_join_parts(map(split_value, value)), b"]"]
    return _split(value, 0)


def _compute_digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def _build_leaf(text: bytes) -> Node:
    return Node(_compute_digest(text), lambda: [text])


def _join_parts(items: Iterable[list[Part]]) -> list[Part]:
    parts: list[Part] = []
    for item_parts in items:
        parts += (b",", *item_parts)
    return parts[1:]


def _is_atomic(value: Json) -> bool:
    """Return whether `value` is a short string, another scalar or an empty container."""
    if isinstance(value, str):
        return len(value) < _MIN_STRING_LENGTH
    return not (value and isinstance(value, dict | list))


def _split(value: Json, depth: int) -> list[Part]:
    if _is_atomic(value):
        return [json_text.dump_bytes(value)]
    if isinstance(value, str):
        return _split_string(value, depth)
    if depth >= _MAX_DEPTH or _has_many_tiny_items(value):
        text = encode_json(value)
        return [text if len(text) < _MIN_LIST_BYTES else _build_leaf(text)]
    return _split_object(value, depth) if isinstance(value, dict) else _split_list(value, depth)


def _has_many_tiny_items(value: JsonObject | list[Json]) -> bool:
    return (
        len(value) > _MAX_TINY_ITEMS
        and not isinstance(next(iter(value)), Fragment)
        and len(encode_json(value)) < len(value) * _TINY_ITEM_BYTES
    )


def _split_string(value: str, depth: int) -> list[Part]:
    """Share a string's node with the other forms that it has in specs and providers' requests."""
    text = json_text.dump_bytes(value)[1:-1]
    if len(value) >= _MIN_EMBEDDED_JSON_LENGTH and value[0] in "{[":
        # Without the marker, a string that needs no escapes would have its own child's digest.
        digest = _compute_digest(ESCAPE_MARKER + text)
        return [b'"', Node(digest, partial(_split_embedded, value, depth)), b'"']
    prefix = match[0] if (match := _DATA_URL_PREFIX.match(text)) else b""
    return [b'"' + prefix, _build_leaf(text[len(prefix) :]), b'"']


def _split_embedded(value: str, depth: int) -> list[Part]:
    """Split a string that may be a serialized tool result in the same way as that result."""
    try:
        embedded = json_text.loads(value)
        if json_text.dumps(embedded) == value:
            return [ESCAPE_MARKER, *_split(embedded, depth + 1)]
    except (ValueError, RecursionError):
        pass
    return [json_text.dump_bytes(value)[1:-1]]


def _split_members(value: JsonObject, depth: int) -> list[Part]:
    members: list[list[Part]] = []
    for is_atomic, group in groupby(value.items(), lambda member: _is_atomic(member[1])):
        if is_atomic:  # One call to the encoder for adjacent members, not two for each.
            members.append([json_text.dump_bytes(dict(group))[1:-1]])
        else:
            members += (
                [json_text.dump_bytes({key: 0})[1:-2], *_split(member, depth + 1)]
                for key, member in group
            )
    return [b"{", *_join_parts(members), b"}"]


def _split_object(value: JsonObject, depth: int) -> list[Part]:
    if depth >= _ENVELOPE_DEPTH and len(text := encode_json(value)) < _MIN_LIST_BYTES:
        return [text]
    parts = _split_members(value, depth)
    if sum(len(part) for part in parts if isinstance(part, bytes)) < _MIN_OBJECT_BYTES:
        return parts
    text = b"".join(part if isinstance(part, bytes) else b"\0" + part.digest for part in parts)
    return [Node(_compute_digest(text), lambda: parts)]


def _split_list(value: list[Json], depth: int) -> list[Part]:
    if isinstance(value, Fragment) and len(value) > 1 and len(value.encoded) >= _MIN_LIST_BYTES:
        return [Node(value.digest, lambda: _split_items(value, depth))]
    return _split_items(value, depth)


def _split_items(values: list[Json], depth: int) -> list[Part]:
    """Build a tree whose group boundaries depend only on the items' content.

    Appending, editing or removing an item then changes only the groups above it. This loops over a
    whole history for each request, so it computes only digests, and creates nodes on demand.
    """
    if len(values) == 1:
        return [b"[", *_split(values[0], depth + 1), b"]"]
    digests, sizes = [], []
    for value in values:
        is_fragment = isinstance(value, Fragment)
        text = value.encoded if is_fragment else encode_json(value)
        digests.append(value.digest if is_fragment else _compute_digest(text))
        sizes.append(len(text))
    if sum(sizes) < _MIN_LIST_BYTES:
        return [encode_json(values)]
    levels = [_group_items(digests, sizes, _GROUP_BYTES, _MIN_LIST_BYTES)]
    while len(digests := levels[-1].digests) > 1:
        levels.append(_group_items(digests, [1] * len(digests), _FAN_OUT, 2))
    return [b"[", _build_group_node(values, depth, levels, 0), b"]"]


def _group_items(digests: list[bytes], sizes: list[int], mean_size: int, min_size: int) -> _Level:
    """End a group after an item with a probability of `size / mean_size`, by its digest."""
    offsets, group_size = [0], 0
    for end, size in enumerate(sizes[:-1], 1):
        group_size += size
        if group_size >= min_size and (
            digests[end - 1][0] * mean_size < size * 256 or group_size >= 4 * mean_size
        ):
            offsets.append(end)
            group_size = 0
    offsets.append(len(sizes))
    # JSON text contains no NUL, so a group's digest differs from the digest of any text.
    group_digests = [
        _compute_digest(b"\0" + b"".join(digests[start:end])) for start, end in pairwise(offsets)
    ]
    return _Level(offsets, group_digests)


def _build_group_node(values: list[Json], depth: int, levels: list[_Level], index: int) -> Node:
    """Return the node for group `index` of the last of `levels`."""
    *lower_levels, level = levels
    children = range(*level.offsets[index : index + 2])
    if lower_levels and len(children) == 1:
        return _build_group_node(values, depth, lower_levels, children[0])

    def split_child(child: int) -> list[Part]:
        if lower_levels:
            return [_build_group_node(values, depth, lower_levels, child)]
        return _split(values[child], depth + 1)

    return Node(level.digests[index], lambda: _join_parts(map(split_child, children)))
