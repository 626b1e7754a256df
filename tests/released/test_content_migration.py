"""The conversion of a 0.1.0 database to the content store survives `kill -9` and a full disk."""

import json
import random
import resource
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from tests.support.servers import SIDECALL, build_environment, run_sidecall
from workspace.common import json_text

CAPTURE_COUNT = 70
# Prints each spec and request as the product reads it.
DUMP_SCRIPT = """
import json
from workspace.runs.models import Run, Turn
values = {run.id.hex: run.spec for run in Run.objects.all()}
print(json.dumps(values | {turn.id.hex: turn.request for turn in Turn.objects.all()}))
"""


def connect(data_directory):
    return closing(sqlite3.connect(data_directory / "sidecall.sqlite3"))


def insert_copy(database, table, row, **changes):
    values = [*(dict(row) | changes).values()]
    database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(values))})", values)


def add_agent_captures(database):
    """Copy the fixture's capture, each time with a longer history."""
    database.row_factory = sqlite3.Row
    [run] = database.execute("SELECT * FROM runs_run WHERE kind = 'capture'")
    [lane] = database.execute("SELECT * FROM runs_lane WHERE run_id = ?", [run["id"]])
    [turn] = database.execute("SELECT * FROM runs_turn WHERE lane_id = ?", [lane["id"]])
    rng, messages = random.Random(0), []
    for _ in range(CAPTURE_COUNT):
        text = rng.randbytes(1000).hex() + "Привет \0 \x01 \ud800"
        messages.append({"role": "user", "content": text, "z": 2**70, "a": 1.0})
        run_id, lane_id, turn_id = (rng.randbytes(16).hex() for _ in range(3))
        spec = json_text.dumps(json.loads(run["spec"]) | {"messages": messages})
        request = json_text.dumps(json.loads(turn["request"]) | {"body": {"messages": messages}})
        insert_copy(database, "runs_run", run, id=run_id, spec=spec)
        insert_copy(database, "runs_lane", lane, id=lane_id, run_id=run_id, head=turn_id)
        insert_copy(database, "runs_turn", turn, id=turn_id, lane_id=lane_id, request=request)


@pytest.fixture
def data_directory(tmp_path):
    directory = shutil.copytree(Path(__file__).parent / "0.1.0", tmp_path / "data")
    with connect(directory) as database, database:
        add_agent_captures(database)
    return directory


def read_inline_values(data_directory):
    query = "SELECT id, spec FROM runs_run UNION ALL SELECT id, request FROM runs_turn"
    with connect(data_directory) as database:
        return {row_id: json.dumps(json.loads(text)) for row_id, text in database.execute(query)}


def read_upgraded_values(data_directory):
    process = run_sidecall(data_directory, "shell", "-v", "0", "-c", DUMP_SCRIPT)
    assert process.returncode == 0, process.stderr
    return {row_id: json.dumps(value) for row_id, value in json.loads(process.stdout).items()}


def count_converted_rows(data_directory):
    query = """SELECT (SELECT count(*) FROM runs_run WHERE instr(spec, char(1)))
                    + (SELECT count(*) FROM runs_turn WHERE instr(request, char(1)))"""
    with connect(data_directory) as database:
        return database.execute(query).fetchone()[0]


def limit_file_size(max_bytes):
    return partial(resource.setrlimit, resource.RLIMIT_FSIZE, (max_bytes, max_bytes))


def test_upgrade_resumes_after_a_kill_and_a_full_disk(data_directory):
    expected_values = read_inline_values(data_directory)
    database_path = data_directory / "sidecall.sqlite3"
    initial_bytes = database_path.stat().st_size

    with subprocess.Popen([*SIDECALL, "token"], env=build_environment(data_directory)) as process:
        while process.poll() is None and not count_converted_rows(data_directory):
            time.sleep(0.005)
        process.kill()
    converted_count = count_converted_rows(data_directory)
    assert 0 < converted_count < 2 * CAPTURE_COUNT

    stopped = run_sidecall(data_directory, "token", preexec_fn=limit_file_size(1_000_000))
    assert (stopped.returncode, "Traceback" in stopped.stderr) == (2, False)
    assert "No data was lost. If the disk is full" in stopped.stderr
    assert converted_count <= count_converted_rows(data_directory) < 2 * CAPTURE_COUNT

    resumed = run_sidecall(
        data_directory, "token", preexec_fn=limit_file_size(initial_bytes + 500_000)
    )
    assert resumed.returncode == 0, resumed.stderr
    assert "Upgrading turns" in resumed.stderr and "Upgrading" not in resumed.stdout
    assert read_upgraded_values(data_directory) == expected_values
    assert database_path.stat().st_size < initial_bytes / 10


def test_migration_is_rolled_back_if_its_record_cannot_be_written(tmp_path):
    directory = shutil.copytree(Path(__file__).parent / "0.1.0", tmp_path / "data")
    with connect(directory) as database:
        database.execute("""
            CREATE TRIGGER reject_record BEFORE INSERT ON django_migrations
            WHEN new.app = 'content' BEGIN SELECT raise(ABORT, 'record rejected'); END
        """)
    assert "record rejected" in run_sidecall(directory, "token").stderr
    with connect(directory) as database:
        query = "SELECT name FROM sqlite_master WHERE name LIKE 'content%'"
        assert database.execute(query).fetchall() == []
