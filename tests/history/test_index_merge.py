"""A merge removes deleted terms from any index structure, and leaves the index valid."""

import random
import sqlite3
from contextlib import closing

import pytest

from workspace.history import index_merge


@pytest.fixture
def database_path(tmp_path, monkeypatch):
    monkeypatch.setattr(index_merge, "LOCK_PAUSE_SECONDS", 0)
    monkeypatch.setattr(index_merge, "_MERGE_STEP_PAGES", 1)
    return tmp_path / "index.sqlite3"


@pytest.fixture
def database(database_path):
    with closing(sqlite3.connect(database_path, isolation_level=None)) as database:
        database.executescript("""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = OFF;
            CREATE VIRTUAL TABLE history_search USING fts5(terms, content='', detail=none);
        """)
        yield database


def add_row(database, row_id, terms):
    database.execute("INSERT INTO history_search (rowid, terms) VALUES (?, ?)", [row_id, terms])


def delete_row(database, row_id, terms):
    statement = "INSERT INTO history_search (history_search, rowid, terms) VALUES ('delete', ?, ?)"
    database.execute(statement, [row_id, terms])


def read_index_bytes(database):
    return b"".join(block for (block,) in database.execute("SELECT block FROM history_search_data"))


def test_merge_removes_deleted_terms_after_any_sequence_of_writes(database, database_path):
    rng, live_rows, row_id = random.Random(0), {}, 0
    for _ in range(40):
        for _ in range(rng.choice([1, 2, 8, 20])):
            row_id += 1
            words = [f"w{rng.randrange(10**6)}" for _ in range(rng.choice([0, 0, 1000]))]
            live_rows[row_id] = " ".join([f"{row_id}marker{row_id}x", "common", *words])
            add_row(database, row_id, live_rows[row_id])
        deleted_ids = rng.sample(list(live_rows), rng.choice([1, len(live_rows)]))
        for deleted_id in deleted_ids:
            delete_row(database, deleted_id, live_rows.pop(deleted_id))
        index_merge.merge_search_index(database_path)
        index_bytes = read_index_bytes(database)
        assert not any(b"marker%dx" % deleted_id in index_bytes for deleted_id in deleted_ids)
        matches = database.execute("SELECT rowid FROM history_search('comm*')").fetchall()
        assert matches == [(live_id,) for live_id in live_rows]
    database.execute("INSERT INTO history_search (history_search) VALUES ('integrity-check')")


def test_merge_finishes_under_continuous_writes(database, database_path, monkeypatch):
    add_row(database, 1, " ".join(f"w{number}" for number in range(5000)))
    add_row(database, 2, "marker")
    delete_row(database, 2, "marker")
    added_ids = []

    def add_rows(_seconds):
        assert len(added_ids) < 1000
        for _ in range(3):
            added_ids.append(len(added_ids) + 3)
            add_row(database, added_ids[-1], "concurrent")

    monkeypatch.setattr(index_merge, "_MERGE_STEP_PAGES", 4)
    monkeypatch.setattr(index_merge.time, "sleep", add_rows)
    index_merge.merge_search_index(database_path)
    assert b"marker" not in read_index_bytes(database)
    [(match_count,)] = database.execute("SELECT count(*) FROM history_search('concurrent')")
    assert match_count == len(added_ids) > 0


def test_repeated_merges_do_not_add_levels(database, database_path):
    record_lengths = set()
    for row_id in range(1, 30):
        add_row(database, row_id, " ".join(f"w{row_id}x{number}" for number in range(300)))
        index_merge.merge_search_index(database_path)
        query = "SELECT length(block) FROM history_search_data WHERE id = 10"
        record_lengths.add(database.execute(query).fetchone()[0])
    assert max(record_lengths) - min(record_lengths) < 10
