"""The data migrations that import product code, run by a real upgrade of a 0.1.0 database.

The expected values are literals, so a change to that code which alters an upgrade fails here.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.servers import Server

RELEASE_DIRECTORY = Path(__file__).parent / "0.1.0"
FOLLOW_UP = '[{"parts":[{"text":"And Trondheim?","type":"text"}],"role":"user"}]'
REJECTION = '{"kind":"bad_request","message":"The prompt is too long."}'
OUTAGE_ATTEMPTS = '[[0,0,"outage","The prompt is too long.",0,0,0.1,null,"e656ff70639f"]]'


def get_run_id(database, kind):
    return database.execute("SELECT id FROM runs_run WHERE kind = ?", [kind]).fetchone()[0]


def store_failed_fork(database):
    """Reduce the compare run to one lane: an inherited invalid call, then the expected call."""
    run_id = get_run_id(database, "compare")
    query = """SELECT reply FROM runs_turn JOIN runs_lane ON lane_id = runs_lane.id
               WHERE run_id = ? AND parent IS NULL ORDER BY "column" """
    valid_reply, invalid_reply, _ = (reply for (reply,) in database.execute(query, [run_id]))
    query = "SELECT id, head FROM runs_lane WHERE run_id = ? AND label = 'a'"
    lane_id, head = database.execute(query, [run_id]).fetchone()
    database.executescript(f"""
        DELETE FROM runs_turn WHERE lane_id IN
            (SELECT id FROM runs_lane WHERE run_id = '{run_id}' AND id <> '{lane_id}');
        DELETE FROM runs_lane WHERE run_id = '{run_id}' AND id <> '{lane_id}';
        UPDATE runs_turn SET inherited = 'lab/b' WHERE lane_id = '{lane_id}' AND parent IS NULL;
        UPDATE runs_turn SET input = '{FOLLOW_UP}' WHERE id = '{head}';
        UPDATE runs_lane SET valid = 0, passed = 0, failures = '["Invalid."]'
            WHERE id = '{lane_id}';
        UPDATE runs_run SET outcome = 'invalid', spec = json_set(spec,
            '$.models', json('[{{"model":"lab/a"}}]'),
            '$.expect', json('[{{"name":"get_weather"}}]'))
            WHERE id = '{run_id}';
    """)
    query = "UPDATE runs_turn SET reply = iif(parent IS NULL, ?, ?) WHERE lane_id = ?"
    database.execute(query, [invalid_reply, valid_reply, lane_id])


def store_rejection_as_outage(database):
    run_id = get_run_id(database, "suite")
    database.executescript(f"""
        UPDATE runs_lane SET status = 'failed', error = '{REJECTION}' WHERE run_id = '{run_id}';
        UPDATE runs_turn SET cost = 0.25 WHERE lane_id IN
            (SELECT id FROM runs_lane WHERE run_id = '{run_id}');
        UPDATE suites_resultcase SET attempts = '{OUTAGE_ATTEMPTS}', judged = 0;
        UPDATE suites_result
            SET totals = '[{{"passed":0,"failed":0,"outages":1,"cost":0.0,"unpriced":0}}]';
    """)


def store_owner_vote_in_excluded_link(database):
    database.execute(
        "UPDATE arena_source SET kind = 'links', owner_id = 1, counted = 0 WHERE kind = 'battles'"
    )


@pytest.fixture(scope="module")
def upgraded_server(tmp_path_factory):
    data_directory = shutil.copytree(RELEASE_DIRECTORY, tmp_path_factory.mktemp("upgrade") / "data")
    with closing(sqlite3.connect(data_directory / "sidecall.sqlite3")) as database, database:
        store_failed_fork(database)
        store_rejection_as_outage(database)
        store_owner_vote_in_excluded_link(database)
    token = json.loads((RELEASE_DIRECTORY / "expected.json").read_text())["token"]
    server = Server(data_directory, token)
    yield server
    server.stop_process()


def test_fork_is_rejudged(upgraded_server):
    [entry] = upgraded_server.get("/api/history?outcome=ok").json()["runs"]
    [lane] = upgraded_server.get(f"/api/runs/{entry['id']}").json()["lanes"]
    assert (entry["outcome"], lane["passed"], lane["failures"]) == ("ok", True, [])


def test_follow_up_is_indexed(upgraded_server):
    assert len(upgraded_server.get("/api/history?q=trondheim").json()["runs"]) == 1


def test_rejection_is_recounted_as_a_failure(upgraded_server):
    stored_paths = json.loads((RELEASE_DIRECTORY / "expected.json").read_text())["said"]
    [path] = (path for path in stored_paths if path.startswith("/api/suite-results/"))
    result = upgraded_server.get(path).json()
    [attempt] = result["results"]
    assert (attempt["outcome"], attempt["reason"]) == ("failed", "The prompt is too long.")
    assert (result["outages"], result["requests"], result["cost"]) == (0, 1, 0.25)


def test_owner_vote_is_moved_out_of_the_link(upgraded_server):
    models = upgraded_server.get("/api/leaderboard?source=battles").json()["models"]
    assert [(row["model"], row["votes"], row["valid_rate"]) for row in models] == [
        ("lab/b", 1, 0),
        ("lab/a", 1, 1),
    ]
    assert upgraded_server.get("/api/leaderboard?source=links").json()["models"] == []
