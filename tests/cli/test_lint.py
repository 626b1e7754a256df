import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from tests.support.shared_data import ROOT
from workspace.cli.main import sidecall
from workspace.llm import catalog

TOO_MANY_TOOLS = json.dumps([{"name": f"t{i}"} for i in range(129)])


@pytest.fixture
def run_lint(tmp_path, monkeypatch):
    monkeypatch.setenv("SIDECALL_DATA_DIR", str(tmp_path))
    return lambda text, *options: CliRunner().invoke(sidecall, ["lint", "-", *options], input=text)


def parse_columns(result):
    return {column["model"]: column for column in json.loads(result.stdout)["columns"]}


def test_lint_checks_every_preset_by_default(run_lint):
    result = run_lint("name: cal.list", "--json")
    assert result.exit_code == 0
    assert [model.partition("/")[0] for model in parse_columns(result)] == list(
        catalog.load_presets()
    )
    (notice,) = parse_columns(result)["vllm"]["notices"]
    assert (notice["code"], notice["pointer"]) == ("tool-renamed", "/tools/0/name")


def test_lint_fails_only_if_selected_provider_rejects(run_lint):
    rejected = run_lint(TOO_MANY_TOOLS, "--model", "groq", "--model", "gemini")
    assert rejected.exit_code == 1
    assert "would reject\n  refusal too-many-tools" in rejected.stdout
    assert run_lint(TOO_MANY_TOOLS, "--model", "gemini").exit_code == 0


def test_lint_applies_connection_quirks(run_lint, tmp_path):
    (tmp_path / "providers.toml").write_text(
        '[providers.lab]\npreset = "vllm"\nquirks.max_tools = 2'
    )
    assert parse_columns(run_lint(TOO_MANY_TOOLS, "--json", "--model", "lab/qwen3"))["lab/qwen3"][
        "refused"
    ]


def test_lint_checks_spec_columns(run_lint):
    spec = "models: [{model: ollama/a, strict: true}, ollama/b]\ntools: [{name: f}]\nprompt: Hi"
    columns_by_model = parse_columns(run_lint(spec, "--json"))
    assert [len(columns_by_model[model]["notices"]) for model in ("ollama/a", "ollama/b")] == [1, 0]


@pytest.mark.parametrize(
    ("text", "options", "expected_message"),
    [("{", (), "line 1"), ("", (), "no tools"), ("name: f", ("-m", "nope"), 'no provider "nope"')],
)
def test_lint_exits_with_2_on_bad_input(run_lint, text, options, expected_message):
    result = run_lint(text, *options)
    assert (result.exit_code, result.stdout) == (2, "")
    assert expected_message in result.stderr


def test_lint_escapes_control_characters_in_names(run_lint):
    assert "a\\x1b]0;x" in run_lint('{"name": "a\\u001b]0;x"}').stdout


def test_lint_imports_no_django_and_writes_no_files(tmp_path):
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "manage.py", "lint", "-"],
        input='{"name": "f"}',
        env=os.environ | {"SIDECALL_DATA_DIR": str(tmp_path / "data")},
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "click" in imported
    assert imported.isdisjoint({"django", "pydantic", "httpx", "botocore"})
    assert not (tmp_path / "data").exists()
