"""Stores each repeated value of a JSON object once, in a `content` array, and reverses that.

`{"$content": 3}` is a reference to `content[3]`. An entry references only earlier entries, so
there are no cycles. A data key that matches `_RESERVED_KEY` is escaped with one more `$`.
"""

import hashlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from workspace.common import json_text
from workspace.common.errors import BadInput
from workspace.common.json_text import Json, JsonObject

CONTENT_KEY = "content"
REFERENCE_KEY = "$content"
# A shorter value stays inline: a reference would save little, and is harder to read.
MIN_ENTRY_LENGTH = 128

_RESERVED_KEY = re.compile(r"\$+content")


def _escape_key(key: str) -> str:
    return f"${key}" if key.startswith("$") and _RESERVED_KEY.fullmatch(key) else key


def _unescape_key(key: str) -> str:
    return key[1:] if key.startswith("$$") and _RESERVED_KEY.fullmatch(key) else key


@dataclass(eq=False, slots=True)
class _Node:
    """A distinct long value. The long members or items of `value` are nodes too."""

    value: Json
    reference_count: int = 0
    content_index: int | None = None


def _list_children(value: Json) -> Iterable[Json]:
    return value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()


def _map_children(value: Json, transform: Callable[[Json], Json]) -> Json:
    if isinstance(value, dict):
        return {key: transform(child) for key, child in value.items()}
    return [transform(child) for child in value] if isinstance(value, list) else value


def _identify_child(child: Json) -> Json:
    return {REFERENCE_KEY: id(child)} if isinstance(child, _Node) else child


class _Packer:
    def __init__(self, inline_values: Iterable[Json]) -> None:
        self.content: list[Json] = []
        self._inline_ids = set(map(id, inline_values))
        self._nodes_by_key: dict[object, _Node] = {}
        # The document outlives the packer, so no id is reused.
        self._nodes_by_id: dict[int, _Node] = {}

    def intern_value(self, value: Json) -> tuple[Json, int]:
        """Return the node of `value`, or its escaped copy if it is short, and its length.

        The length is an estimate of the JSON text's, and is capped at `MIN_ENTRY_LENGTH`.
        """
        if isinstance(value, str):
            if len(value) < MIN_ENTRY_LENGTH:
                return value, len(value) + 2
            return self._nodes_by_key.setdefault(value, _Node(value)), MIN_ENTRY_LENGTH
        if not isinstance(value, dict | list | tuple):
            return value, 4
        if node := self._nodes_by_id.get(id(value)):
            return node, MIN_ENTRY_LENGTH

        length = 2
        interned: Json
        if isinstance(value, dict):
            interned = {}
            for key, child in value.items():
                interned[_escape_key(key)], child_length = self.intern_value(child)
                length += len(key) + child_length + 4
        else:
            interned = []
            for child in value:
                item, child_length = self.intern_value(child)
                interned.append(item)
                length += child_length + 1
        if length < MIN_ENTRY_LENGTH:
            return interned, length
        node = self._nodes_by_id[id(value)] = self._add_node(id(value), interned)
        return node, MIN_ENTRY_LENGTH

    def _add_node(self, value_id: int, container: Json) -> _Node:
        # Compare JSON text, because `==` ignores key order and equates 1, 1.0 and True.
        text = json_text.dump_bytes(_map_children(container, _identify_child))
        key = value_id if value_id in self._inline_ids else hashlib.sha256(text).digest()
        if key not in self._nodes_by_key:
            self._nodes_by_key[key] = _Node(container)
            for child in _list_children(container):
                if isinstance(child, _Node):
                    child.reference_count += 1
        return self._nodes_by_key[key]

    def emit_value(self, node: Json) -> Json:
        """Convert a result of `intern_value` to JSON, and append repeated nodes to `content`."""
        if not isinstance(node, _Node):
            return node
        if node.content_index is None:
            value = _map_children(node.value, self.emit_value)
            if node.reference_count <= 1:
                return value
            node.content_index = len(self.content)
            self.content.append(value)
        return {REFERENCE_KEY: node.content_index}


def pack_document(document: Json, inline_values: Iterable[Json] = ()) -> JsonObject:
    """Return the object `document` with a `content` member that holds its repeated values.

    The result depends only on the JSON text of `document`. The containers in `inline_values`, which
    must each occur once in `document`, are never replaced by references.
    """
    packer = _Packer(inline_values)
    root, _ = packer.intern_value(document)
    packed: JsonObject = packer.emit_value(root)
    return packed | {CONTENT_KEY: packer.content}


def _get_entry_index(reference: JsonObject, entry_count: int) -> int:
    index = reference[REFERENCE_KEY]
    if len(reference) > 1 or type(index) is not int:
        raise BadInput(
            f'Invalid reference: expected {{"{REFERENCE_KEY}": integer}} with no other key.'
        )
    if not 0 <= index < entry_count:
        raise BadInput(
            f"Missing or cyclic reference: `{REFERENCE_KEY}` is {index}, but {entry_count:,} "
            "entries are defined here. An entry of `content` can reference only earlier entries."
        )
    return index


def unpack_document(packed: JsonObject) -> JsonObject:
    """Reverse `pack_document`. References to one entry share one object: do not mutate it."""
    entries: list[Json] = []

    def unpack_value(value: Json) -> Json:
        if isinstance(value, list):
            return [unpack_value(item) for item in value]
        if not isinstance(value, dict):
            return value
        if REFERENCE_KEY in value:
            return entries[_get_entry_index(value, len(entries))]
        return {_unescape_key(key): unpack_value(child) for key, child in value.items()}

    for entry in packed[CONTENT_KEY]:
        entries.append(unpack_value(entry))
    document: JsonObject = unpack_value(omit_content(packed))
    return document


def omit_content(packed: JsonObject) -> JsonObject:
    return {key: value for key, value in packed.items() if key != CONTENT_KEY}


class UnpackedSize(NamedTuple):
    byte_count: int
    value_count: int
    depth: int


class SizeCalculator:
    """Validates untrusted references, and computes unpacked sizes without unpacking."""

    def __init__(self, content: list[Json], max_depth: int) -> None:
        self._max_depth = max_depth
        self._entry_sizes: list[UnpackedSize] = []
        for index, entry in enumerate(content):
            try:
                self._entry_sizes.append(self.compute_size(entry))
            except BadInput as error:
                pointer = f"/{CONTENT_KEY}/{index}"
                raise BadInput(f"{pointer}: {error}", pointer=pointer) from None

    def compute_size(self, packed_value: Json) -> UnpackedSize:
        byte_count, value_count, max_depth = len(json_text.dump_bytes(packed_value)), 0, 0
        level, depth = [packed_value], 0
        while level:
            value_count += len(level)
            containers = [item for item in level if isinstance(item, dict | list)]
            level = []
            for item in containers:
                if isinstance(item, dict) and REFERENCE_KEY in item:
                    size = self._entry_sizes[_get_entry_index(item, len(self._entry_sizes))]
                    byte_count += size.byte_count
                    value_count += size.value_count - 1
                    max_depth = max(max_depth, depth + size.depth)
                else:
                    level += _list_children(item)
                    max_depth = max(max_depth, depth + 1)
            depth += 1
        if max_depth > self._max_depth:
            raise BadInput(f"The unpacked value is nested more than {self._max_depth} levels deep.")
        return UnpackedSize(byte_count, value_count, max_depth)
