"""A command error prints one line and exits with 2, because 1 means that a test failed."""

import pytest

from tests.support.servers import run_sidecall


def assert_command_error(process, cause):
    assert (process.returncode, process.stdout) == (2, "")
    assert cause in process.stderr
    assert "Traceback" not in process.stderr


def test_command_reports_uncreatable_data_directory(tmp_path):
    (existing_file := tmp_path / "taken").touch()
    assert_command_error(run_sidecall(existing_file, "token"), str(existing_file))


def test_command_reports_corrupt_database_without_modifying_it(tmp_path):
    (tmp_path / "secret_key").write_text("k" * 50)
    (corrupt_file := tmp_path / "sidecall.sqlite3").write_text("no database " * 100)
    assert_command_error(run_sidecall(tmp_path, "token"), "not a database")
    assert corrupt_file.read_text() == "no database " * 100


@pytest.mark.parametrize("command", [("arena", "remove"), ("export", "turns", "--model")])
def test_non_utf8_argument_matches_nothing(data_dir, command):
    process = run_sidecall(data_dir, *command, "caf\udce9")
    assert process.stderr.startswith(("Error: Import ", "Error: There is nothing"))
