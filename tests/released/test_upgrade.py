"""The data directory of each earlier release opens intact in this version."""

import json
import shutil
from pathlib import Path

import pytest
from django.core.management import call_command

from tests.released.create_data_directory import KEY, fetch_json
from tests.support.servers import Server, run_sidecall

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json"))


def select_recorded_fields(actual, recorded):
    """Restrict `actual` to the keys in `recorded`, because later releases may add fields."""
    if isinstance(actual, dict) and isinstance(recorded, dict):
        return {
            key: select_recorded_fields(actual[key], recorded[key])
            for key in recorded
            if key in actual
        }
    if isinstance(actual, list) and isinstance(recorded, list) and len(actual) == len(recorded):
        return [select_recorded_fields(*pair) for pair in zip(actual, recorded, strict=True)]
    if isinstance(actual, float) and actual == pytest.approx(recorded):
        return recorded
    return actual


def assert_data_intact(release, directory, env=None):
    expected = json.loads((release / "expected.json").read_text())
    server = Server(directory, expected["token"], env)
    try:
        for path, recorded in expected["said"].items():
            assert select_recorded_fields(fetch_json(server, path), recorded) == recorded, path
        assert server.post("/api/toolsets", {"name": "New", "tools": [{"name": "f"}]}).is_success
    finally:
        server.stop_process()
    show_key = (
        "from workspace.providers.services import *; "
        "print(get_provider(get_or_create_owner(), 'lab').key)"
    )
    assert (
        run_sidecall(directory, "shell", "-v", "0", "-c", show_key, env=env).stdout.strip() == KEY
    )


def test_release_fixtures_exist():
    assert RELEASES


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_released_data_directory_upgrades_intact(release, tmp_path):
    assert_data_intact(release, shutil.copytree(release, tmp_path / "data"))


def list_releases_with(file_name):
    return [release for release in RELEASES if (release / file_name).exists()]


@pytest.mark.parametrize("release", list_releases_with("backup.zip"), ids=lambda path: path.name)
def test_released_backup_restores_intact(release, tmp_path):
    process = run_sidecall(tmp_path, "restore", release / "backup.zip")
    assert process.returncode == 0, process.stderr
    assert_data_intact(release, tmp_path)


@pytest.mark.parametrize("release", list_releases_with("export.json"), ids=lambda path: path.name)
def test_released_export_imports_intact(release, api):
    expected = json.loads((release / "expected.json").read_text())
    run_path = expected["exported"]
    recorded_run = expected["said"][run_path]
    recorded_turn = recorded_run["lanes"][0]["turns"][0]
    recorded_request = expected["said"][f"{run_path}/turns/{recorded_turn['id']}"]["request"]

    run = api.get_run(api.post("/api/imports", (release / "export.json").read_bytes()).json())

    turn = run["lanes"][0]["turns"][0]
    request = api.get(f"/api/runs/{run['id']}/turns/{turn['id']}").json()["request"]
    assert (len(run["lanes"]), turn["text"]) == (len(recorded_run["lanes"]), recorded_turn["text"])
    assert select_recorded_fields(run["spec"], recorded_run["spec"]) == recorded_run["spec"]
    assert json.dumps(request["body"]) == json.dumps(recorded_request["body"])


def test_models_have_no_missing_migration(db):
    call_command("makemigrations", check=True, dry_run=True, verbosity=0, skip_checks=True)
