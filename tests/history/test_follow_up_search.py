"""Search finds the user messages that were sent after a run's prompt."""

import shutil
import sqlite3
from contextlib import closing

from tests.support.fake_provider import build_json_response, stream_text
from tests.support.servers import run_sidecall
from tests.support.shared_data import ROOT

SPEC = {"models": ["lab/a"], "prompt": "Book a table."}


def search_ids(api, query):
    return [run["id"] for run in api.get(f"/api/history?q={query}").json()["runs"]]


def test_search_finds_follow_ups_in_runs_forks_and_imports(api, lab):
    lab.set_replies(stream_text("Pelican."))
    run = api.finish_run(SPEC)
    api.post(f"/api/runs/{run['id']}/messages", {"prompt": "In Zanzibar?"})
    last_turn = api.wait_for_run(run)["lanes"][0]["turns"][-1]
    assert search_ids(api, "table zanzibar") == [run["id"]]

    lab.set_replies(build_json_response({"error": {"message": "No such model."}}, 404))
    body = {"turn": last_turn["id"], "prompt": "Or Tromsø?"}
    fork = api.wait_for_run(api.post(f"/api/runs/{run['id']}/fork", body).json())
    imported = api.post("/api/imports", api.get(f"/api/runs/{fork['id']}/export").content).json()
    assert search_ids(api, "zanzibar") == [imported["id"], fork["id"], run["id"]]
    assert search_ids(api, "troms") == [imported["id"], fork["id"]]
    assert search_ids(api, "pelican") == []


def test_migration_indexes_follow_ups_of_a_released_data_directory(tmp_path):
    data_directory = shutil.copytree(ROOT / "tests/released/0.1.0", tmp_path / "data")
    follow_up = '[{"parts":[{"text":"In Zanzibar?","type":"text"}],"role":"user"}]'
    with closing(sqlite3.connect(data_directory / "sidecall.sqlite3")) as database, database:
        database.execute("UPDATE runs_turn SET input = ? WHERE parent IS NOT NULL", [follow_up])
    assert run_sidecall(data_directory, "token").returncode == 0
    with closing(sqlite3.connect(data_directory / "sidecall.sqlite3")) as database:
        assert len(database.execute("SELECT rowid FROM history_search('zanzibar')").fetchall()) == 1
