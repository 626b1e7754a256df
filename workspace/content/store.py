"""Writes and reads stored text: JSON text in which `\\x01ID\\x01` stands for a `Content` row.

JSON escapes all control characters, so no value can contain a reference, and plain JSON text is
valid stored text.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, TypeVar
from uuid import UUID

import zstandard
from django.db import DEFAULT_DB_ALIAS, connections, transaction
from django.db.backends.utils import CursorWrapper

from workspace.common import json_text
from workspace.common.errors import Conflict
from workspace.common.json_text import Json
from workspace.content.splitting import ESCAPE_MARKER, Node, Part, split_value
from workspace.runtime.sql import format_placeholders

REFERENCE_DELIMITER = "\x01"

_DELIMITER_BYTES = REFERENCE_DELIMITER.encode()
_DIGEST_BYTES = 16
_MAX_PARAMETERS = 900

T = TypeVar("T")


class Referrer(NamedTuple):
    """The run or suite result that keeps content stored until it is deleted."""

    owner_id: int
    id: UUID


class ContentDeleted(Conflict):
    """A row's referrer was deleted after the row was read, and before its content was."""


def _iter_batches(values: Iterable[T], size: int = _MAX_PARAMETERS) -> Iterator[list[T]]:
    iterator = iter(values)
    while batch := list(islice(iterator, size)):
        yield batch


def list_nodes(parts: Iterable[Part]) -> list[Node]:
    return [part for part in parts if isinstance(part, Node)]


class _NodeWriter:
    """Inserts the nodes that an owner does not have, with one lookup for each level of the tree."""

    def __init__(self, cursor: CursorWrapper, owner_id: int) -> None:
        self._cursor = cursor
        self._owner_id = owner_id
        self._ids: dict[bytes, int] = {}
        self._new_parts: dict[bytes, list[Part]] = {}
        self._edges: list[tuple[int, int]] = []

    def write_parts(self, parts: list[Part], referrer_id: UUID) -> bytes:
        nodes = list_nodes(parts)
        while nodes:
            nodes = self._split_missing_nodes(nodes)
        text, content_ids = self._render_parts(parts)
        for edges in _iter_batches(self._edges, _MAX_PARAMETERS // 2):
            self._cursor.execute(
                "INSERT INTO content_reference (parent_id, content_id) "
                f"VALUES {', '.join(['(%s, %s)'] * len(edges))}",
                [content_id for edge in edges for content_id in edge],
            )
        for batch in _iter_batches(content_ids):
            self._cursor.execute(
                "INSERT INTO content_reference (referrer_id, content_id) "
                "SELECT %s, id FROM content_content "
                f"WHERE id IN ({format_placeholders(len(batch))}) "
                "AND NOT EXISTS (SELECT 1 FROM content_reference "
                "WHERE referrer_id = %s AND content_id = content_content.id)",
                [referrer_id.hex, *batch, referrer_id.hex],
            )
        return text

    def _split_missing_nodes(self, nodes: list[Node]) -> list[Node]:
        """Look up `nodes`, and return the children of those that are not stored."""
        nodes_by_key = {
            key: node
            for node in nodes
            if (key := node.digest[:_DIGEST_BYTES]) not in self._ids and key not in self._new_parts
        }
        # The lock keeps the collector from deleting a row. One that it is deleting is not reused.
        lock = "FOR KEY SHARE SKIP LOCKED" if self._cursor.db.vendor == "postgresql" else ""
        for keys in _iter_batches(nodes_by_key):
            self._cursor.execute(
                "SELECT digest, id FROM content_content "
                f"WHERE owner_id = %s AND digest IN ({format_placeholders(len(keys))}) {lock}",
                [self._owner_id, *keys],
            )
            self._ids.update(self._cursor.fetchall())
        children = []
        for key, node in nodes_by_key.items():
            if key not in self._ids:
                self._new_parts[key] = node.get_parts()
                children += list_nodes(self._new_parts[key])
        return children

    def _render_parts(self, parts: list[Part]) -> tuple[bytes, set[int]]:
        """Return the stored text of `parts` and the IDs that it references."""
        chunks, content_ids = [], set()
        for part in parts:
            if isinstance(part, Node):
                key = part.digest[:_DIGEST_BYTES]
                content_id = self._ids.get(key) or self._insert_node(key)
                content_ids.add(content_id)
                part = b"%b%d%b" % (_DELIMITER_BYTES, content_id, _DELIMITER_BYTES)
            chunks.append(part)
        return b"".join(chunks), content_ids

    def _insert_node(self, key: bytes) -> int:
        text, child_ids = self._render_parts(self._new_parts[key])
        is_sqlite = self._cursor.db.vendor == "sqlite"  # has no RETURNING before version 3.35
        self._cursor.execute(
            "INSERT INTO content_content (owner_id, digest, data) VALUES (%s, %s, %s)"
            + ("" if is_sqlite else " RETURNING id"),
            [self._owner_id, key, zstandard.compress(text)],
        )
        content_id: int = self._cursor.lastrowid if is_sqlite else self._cursor.fetchone()[0]
        self._ids[key] = content_id
        self._edges += [(content_id, child_id) for child_id in child_ids]
        return content_id


def store_parts(parts: list[Part], referrer: Referrer, using: str = DEFAULT_DB_ALIAS) -> str:
    """Store the nodes among `parts`, and return the stored text.

    Call it in the transaction that writes the text to a row of `referrer`.
    """
    with transaction.atomic(using, savepoint=False), connections[using].cursor() as cursor:
        return _NodeWriter(cursor, referrer.owner_id).write_parts(parts, referrer.id).decode()


def store_value(value: Json, referrer: Referrer, using: str = DEFAULT_DB_ALIAS) -> str:
    """Split `value`, and store it with `store_parts`."""
    return store_parts(split_value(value), referrer, using)


def _fetch_trees(root_ids: Collection[int], using: str) -> dict[int, list[bytes]]:
    """Return `root_ids` and their descendants, each as alternating text and referenced IDs."""
    segments_by_id = {}
    with connections[using].cursor() as cursor:
        for batch in _iter_batches(root_ids):
            cursor.execute(
                f"""WITH RECURSIVE tree (id) AS (
                      SELECT id FROM content_content WHERE id IN ({format_placeholders(len(batch))})
                      UNION
                      SELECT content_id FROM content_reference JOIN tree ON parent_id = tree.id
                    ) SELECT id, (SELECT data FROM content_content WHERE id = tree.id) FROM tree""",
                batch,
            )
            for content_id, data in cursor.fetchall():
                segments_by_id[content_id] = zstandard.decompress(data).split(_DELIMITER_BYTES)
    return segments_by_id


def _expand_segments(
    segments: list[bytes], segments_by_id: dict[int, list[bytes]], chunks: list[bytes]
) -> None:
    """Append the JSON text of `segments` to `chunks`."""
    start = len(chunks)
    for index, segment in enumerate(segments):
        if index % 2:
            _expand_segments(segments_by_id[int(segment)], segments_by_id, chunks)
        else:
            chunks.append(segment)
    if segments[0].startswith(ESCAPE_MARKER):
        chunks[start:] = [json_text.dump_bytes(b"".join(chunks[start:])[1:].decode())[1:-1]]


def join_segments(segments: list[bytes], segments_by_id: dict[int, list[bytes]]) -> str:
    """Return the JSON text of `segments`, with every reference expanded."""
    chunks: list[bytes] = []
    _expand_segments(segments, segments_by_id, chunks)
    return b"".join(chunks).decode()


def fetch_segments(
    stored_texts: Sequence[str], using: str
) -> tuple[list[list[bytes]], dict[int, list[bytes]]]:
    """Return the segments of each of `stored_texts`, and those of every referenced row by ID."""
    columns = [text.encode().split(_DELIMITER_BYTES) for text in stored_texts]
    root_ids = {int(segment) for segments in columns for segment in segments[1::2]}
    segments_by_id = _fetch_trees(root_ids, using) if root_ids else {}
    if not root_ids <= segments_by_id.keys():
        raise ContentDeleted("The run or suite result was deleted while it was being read.")
    return columns, segments_by_id


def load_texts(stored_texts: Sequence[str], using: str = DEFAULT_DB_ALIAS) -> Iterator[str]:
    """Yield the JSON text of each of `stored_texts`, with one query for up to 900 references."""
    columns, segments_by_id = fetch_segments(stored_texts, using)
    return (join_segments(segments, segments_by_id) for segments in columns)
