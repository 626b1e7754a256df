"""Deleted text is absent from the bytes of the data directory and of later backups."""

import secrets
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from django.contrib.auth.models import User
from django.db import connection

from tests.support.fake_provider import stream_text
from tests.support.servers import run_sidecall, wait_until
from tests.support.shared_data import ROOT
from tests.support.team import create_api_client, create_member
from workspace.content.models import Content
from workspace.gateway import retention
from workspace.history.erasure import compact_database, resume_erasure
from workspace.runs.services import create_run
from workspace.runtime import sqlite_files, tasks
from workspace.spec.models import parse_spec

MARKER = "zq7marker"
# The search index stores a term without the prefix that it shares with the previous term.
MARKER_SUFFIX = MARKER[2:].encode()
SPEC = {"models": ["lab/a"], "prompt": f"Find {MARKER}."}
requires_sqlite = pytest.mark.skipif(connection.vendor != "sqlite", reason="reads SQLite's files")


def find_files_with_marker(directory):
    paths = Path(directory).glob("*.sqlite3*")
    return [path.name for path in paths if MARKER_SUFFIX in path.read_bytes()]


def read_backup(data_directory, target):
    assert run_sidecall(data_directory, "backup", target).returncode == 0
    with zipfile.ZipFile(target) as archive:
        return archive.read("sidecall.sqlite3")


def create_run_with_link(server):
    run = server.finish_run(SPEC | {"prompt": "Hello."})
    server.post(f"/api/runs/{run['id']}/messages", {"prompt": MARKER})
    server.wait_for_run(run)
    server.post(f"/api/runs/{run['id']}/share")
    return [f"/api/history/{run['id']}"]


def create_capture(server):
    body = {"model": "lab/a", "stream": True, "messages": [{"role": "user", "content": MARKER}]}
    server.post("/v1/chat/completions", body)
    [run] = wait_until(lambda: server.get("/api/history?kind=capture").json()["runs"])
    return [f"/api/history/{server.wait_for_run(run)['id']}"]


def create_toolset(server):
    toolset = server.post("/api/toolsets", {"name": "Tools", "tools": [{"name": MARKER}]}).json()
    return [f"/api/toolsets/{toolset['id']}"]


def create_suite_with_result(server):
    source = f"models: [lab/a]\ncases: [{{prompt: {MARKER}, expect: []}}]"
    suite_path = "/api/suites/" + server.post("/api/suites", {"source": source}).json()["id"]
    result_path = "/api/suite-results/" + server.post(f"{suite_path}/results", {}).json()["id"]
    wait_until(lambda: server.get(result_path).json()["status"] == "done")
    server.post(f"{result_path}/share")
    return [result_path, suite_path]


def test_deletion_erases_text_from_data_directory_and_backup(start_server, provider, tmp_path):
    provider.set_replies(stream_text(f"Found {MARKER}."))
    server = start_server(provider.to_toml())
    for create in (create_run_with_link, create_capture, create_toolset, create_suite_with_result):
        paths = create(server)
        assert find_files_with_marker(server.data_dir)
        assert [server.http.delete(path).status_code for path in paths] == [204] * len(paths)
        wait_until(lambda: not find_files_with_marker(server.data_dir), 5)
    assert MARKER_SUFFIX not in read_backup(server.data_dir, tmp_path / "backup.zip")


def test_backup_and_upgrade_erase_text_that_a_release_deleted(tmp_path):
    data_directory = shutil.copytree(ROOT / "tests/released/0.1.0", tmp_path / "data")
    with closing(sqlite3.connect(data_directory / "sidecall.sqlite3")) as database:
        for state in (MARKER, ""):
            with database:
                database.execute("UPDATE history_entry SET state = ?", [state])
    assert MARKER_SUFFIX not in read_backup(data_directory, tmp_path / "backup.zip")
    assert find_files_with_marker(data_directory)
    assert run_sidecall(data_directory, "token").returncode == 0
    assert find_files_with_marker(data_directory) == []


@pytest.fixture
def large_database(monkeypatch):
    """Disables VACUUM, as the size of a large database does."""
    monkeypatch.setattr("workspace.history.erasure.MAX_ONLINE_VACUUM_BYTES", 0)


def create_marked_run(user, **options):
    return create_run(user, parse_spec({"models": ["demo/plain"], "prompt": MARKER}), **options).run


def wait_until_erased(settings):
    wait_until(lambda: not find_files_with_marker(settings.DATA_DIR), 5)


@requires_sqlite
@pytest.mark.usefixtures("large_database")
def test_member_removal_erases_text(api, settings):
    member = create_member()
    create_marked_run(member)
    create_api_client(member).post("/api/toolsets", {"name": MARKER, "tools": [{"name": "f"}]})
    assert api.delete(f"/api/members/{member.pk}").status_code == 204
    assert not User.objects.filter(pk=member.pk).exists()
    wait_until_erased(settings)


@requires_sqlite
@pytest.mark.usefixtures("large_database")
def test_rename_and_revocation_erase_the_old_title(api, lab, settings):
    lab.set_replies(stream_text("Hello."))
    run = api.finish_run(SPEC | {"prompt": "Hello.", "title": MARKER})
    api.post(f"/api/runs/{run['id']}/share")
    api.send_request("PATCH", f"/api/history/{run['id']}", {"title": "Greeting"})
    assert find_files_with_marker(settings.DATA_DIR)
    api.delete(f"/api/runs/{run['id']}/share")
    wait_until_erased(settings)


@requires_sqlite
@pytest.mark.usefixtures("large_database")
def test_retention_erases_text(api, owner, settings):
    run = create_marked_run(owner, kind="capture")
    type(run).objects.update(created=run.created.replace(year=run.created.year - 4))
    purging = tasks.submit_coroutine(retention.purge_periodically())
    wait_until_erased(settings)
    purging.cancel()


@requires_sqlite
def test_erasure_outlasts_a_reader_without_blocking_writers(api, owner, settings, monkeypatch):
    monkeypatch.setattr("workspace.history.erasure.RESPONSE_TIMEOUT_SECONDS", 0.2)
    run = create_marked_run(owner)
    with closing(sqlite3.connect(connection.settings_dict["NAME"])) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM runs_run").fetchall()
        assert api.delete(f"/api/history/{run.id}").status_code == 204
        assert api.post("/api/toolsets", {"name": "T", "tools": [{"name": "f"}]}).status_code == 201
        assert find_files_with_marker(settings.DATA_DIR)
    wait_until_erased(settings)


@requires_sqlite
def test_resume_erasure_finishes_an_interrupted_erasure(api, owner, settings):
    create_marked_run(owner).delete()
    assert find_files_with_marker(settings.DATA_DIR)
    (settings.DATA_DIR / "erasure_pending").touch()
    resume_erasure()
    wait_until_erased(settings)


@requires_sqlite
@pytest.mark.usefixtures("large_database")
def test_deletion_returns_space_and_next_start_vacuums(api, owner, settings):
    compact_database()
    database_path = Path(connection.settings_dict["NAME"])
    initial_bytes = database_path.stat().st_size
    spec = {"models": ["demo/plain"], "prompt": "Hello.", "system": secrets.token_hex(400_000)}
    run = create_run(owner, parse_spec(spec)).run
    sqlite_files.truncate_wal(database_path)
    assert database_path.stat().st_size > initial_bytes + 400_000
    assert api.delete(f"/api/history/{run.id}").status_code == 204
    wait_until(lambda: database_path.stat().st_size < initial_bytes + 50_000, 5)
    assert database_path.with_name("vacuum_pending").exists()
    resume_erasure()
    assert not database_path.with_name("vacuum_pending").exists()


def test_resume_erasure_finishes_an_interrupted_collection(api, owner, monkeypatch):
    spec = {"models": ["demo/plain"], "prompt": "Hello.", "system": MARKER * 100}
    run = create_run(owner, parse_spec(spec)).run
    with monkeypatch.context() as patch:
        patch.setattr("workspace.content.collection.collect_garbage", lambda: None)
        run.delete()
    assert Content.objects.exists()
    resume_erasure()
    assert not Content.objects.exists()


@requires_sqlite
@pytest.mark.usefixtures("large_database")
def test_deletion_erases_compressed_content(api, owner):
    spec = {"models": ["demo/plain"], "prompt": "Hello.", "system": secrets.token_hex(1000)}
    run = create_run(owner, parse_spec(spec)).run
    compressed_sample = bytes(Content.objects.order_by("id")[0].data)[100:130]

    def is_stored():
        paths = Path(connection.settings_dict["NAME"]).parent.glob("*.sqlite3*")
        return any(compressed_sample in path.read_bytes() for path in paths)

    assert is_stored()
    assert api.delete(f"/api/history/{run.id}").status_code == 204
    wait_until(lambda: not is_stored(), 5)
