"""Rows of release 0.1.0 that the providers and gateway migrations rewrite."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.support.servers import run_sidecall


def test_migrate_updates_captures_and_retains_spending(tmp_path):
    data_directory = shutil.copytree(Path(__file__).parent / "0.1.0", tmp_path / "data")
    [database_path] = data_directory.glob("*.sqlite3")
    with closing(sqlite3.connect(database_path)) as database, database:
        query = "SELECT id, owner_id, spec FROM runs_run WHERE kind = 'capture'"
        [(run_id, owner_id, spec_text)] = database.execute(query)
        spec = json.loads(spec_text)
        old_spec_text = json.dumps(spec | {"raw": {"user": "u-17"}})
        database.execute("UPDATE runs_run SET spec = ? WHERE id = ?", [old_spec_text, run_id])
        database.execute(
            "INSERT INTO providers_loan (id, borrower_id, provider, daily_dollars, daily_requests)"
            " VALUES (99, ?, 'lab', 1, 1)",
            [owner_id],
        )
        database.execute(
            "INSERT INTO providers_spending (loan_id, day, nanodollars, requests)"
            " VALUES (99, '2027-01-01', 500, 3)"
        )

    process = run_sidecall(data_directory, "token")
    assert process.returncode == 0, process.stderr

    with closing(sqlite3.connect(database_path)) as database:
        [(spec_text,)] = database.execute("SELECT spec FROM runs_run WHERE id = ?", [run_id])
        cached_turns = database.execute("SELECT run_id FROM gateway_keptturn").fetchall()
        query = "SELECT borrower_id, provider, nanodollars, requests FROM providers_spending"
        assert database.execute(query).fetchall() == [(owner_id, "lab", 500, 3)]
    assert cached_turns == [(run_id,)]
    column = spec["models"][0] | {"raw": {"user": "u-17"}}
    assert json.loads(spec_text) == spec | {"models": [column]}
