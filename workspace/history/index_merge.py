"""Merges SQLite's search index into one segment, which removes the terms of deleted entries.

FTS5 drops those terms only if the merge writes to the index's last level. SQLite 3.40 also adds
levels with each full merge, and cannot read an index that has more than 2,000. Both are solved by
resetting the empty levels in the structure record, whose format is documented in
https://sqlite.org/fts5.html#structure_record_format. A `rebuild` would block writers throughout.
"""

import re
import sqlite3
import time
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from pathlib import Path

from workspace.runtime.sqlite_files import LOCK_PAUSE_SECONDS, open_database

_MERGE_STEP_PAGES = 100
_STRUCTURE_ROW_ID = 10
_COOKIE_LENGTH = 4
_VARINT = re.compile(rb"[\x80-\xff]*[\x00-\x7f]")
_VARINTS_PER_SEGMENT = 3
_EMPTY_LEVEL = b"\0\0"
# New segments fill these levels, so that automatic merges rarely rewrite the merged segment.
_LEADING_LEVEL_COUNT = 8
_COMMAND = "INSERT INTO history_search (history_search, rank) VALUES (?, ?)"


@dataclass(frozen=True)
class _Structure:
    """The encoded parts of a structure record."""

    cookie: bytes
    counters: bytes
    nonempty_levels: list[bytes]

    @property
    def is_merging(self) -> bool:
        """A level starts with the number of its segments that an unfinished merge is reading."""
        return any(level[0] for level in self.nonempty_levels)


def _read_structure(database: sqlite3.Connection) -> _Structure:
    query = "SELECT block FROM history_search_data WHERE id = ?"
    [(record,)] = database.execute(query, [_STRUCTURE_ROW_ID])
    varints = iter(_VARINT.findall(record, _COOKIE_LENGTH))
    _level_count, *counters = islice(varints, 3)
    levels = []
    for merge_count, segment_count in zip(varints, varints, strict=True):
        if decoded_count := reduce(lambda value, byte: value << 7 | byte & 0x7F, segment_count, 0):
            segments = islice(varints, decoded_count * _VARINTS_PER_SEGMENT)
            levels.append(b"".join([merge_count, segment_count, *segments]))
    return _Structure(record[:_COOKIE_LENGTH], b"".join(counters), levels)


def _reset_empty_levels(database: sqlite3.Connection) -> None:
    """Call before `database` first uses the index, because FTS5 caches the record."""
    structure = _read_structure(database)
    levels = [_EMPTY_LEVEL] * _LEADING_LEVEL_COUNT + structure.nonempty_levels
    # Segment sizes grow geometrically with the level, so the count fits a one-byte varint.
    record = b"".join([structure.cookie, bytes([len(levels)]), structure.counters, *levels])
    update = "UPDATE history_search_data SET block = ? WHERE id = ?"
    database.execute(update, [record, _STRUCTURE_ROW_ID])


def _add_segment(database: sqlite3.Connection) -> None:
    """FTS5 does not merge a single segment, even if it has deleted terms."""
    database.executescript("""
        BEGIN IMMEDIATE;
        INSERT INTO history_search (rowid, terms) VALUES (0, '0');
        INSERT INTO history_search (history_search, rowid, terms) VALUES ('delete', 0, '0');
        COMMIT;
    """)


def merge_search_index(database_path: Path) -> None:
    """Merge in short transactions. An interrupted merge leaves the index valid."""
    with open_database(database_path) as database:
        # With the default of 4, a few new segments would make `merge` stop before it has finished.
        database.execute(_COMMAND, ["usermerge", 2])
        _add_segment(database)
    with open_database(database_path) as database:
        database.execute("BEGIN IMMEDIATE")
        _reset_empty_levels(database)
        # A negative page count starts a full merge, and a positive one continues it.
        database.execute(_COMMAND, ["merge", -_MERGE_STEP_PAGES])
        database.execute("COMMIT")
        while _read_structure(database).is_merging:
            time.sleep(LOCK_PAUSE_SECONDS)
            database.execute(_COMMAND, ["merge", _MERGE_STEP_PAGES])
