"""Runs the manual's examples, in the order of each page, against a live server."""

import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import click
import pytest
from markdown_it import MarkdownIt

from tests.support.samples import build_spec
from tests.support.shared_data import ROOT
from workspace.cli.main import DJANGO_COMMANDS, sidecall
from workspace.common import documents
from workspace.connections import config

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
# Examples that install, download or never end. Their commands' options are still checked here.
RUN_ELSEWHERE = {
    "make run": "tests/test_install.py and tests/local/test_command.py",
    "make bench": "benchmarks/",
    "sidecall serve": "every test that has a server, and tests/accounts/test_hosting.py",
    "--bfcl": "the suites' BFCL tests",
    "bfcl-eval": "tests/examples/test_bfcl_multi_turn.py",
    "sidecall export": "tests/training/, which first makes something to export",
    "from transformers": "tests/training/",
}
parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def list_examples(page):
    fences = (token for token in MarkdownIt().parse(page.read_text()) if token.type == "fence")
    return [(*fence.info.partition(" file=")[::2], fence.content) for fence in fences]


def list_runnable_examples(page):
    candidates = [
        example
        for example in list_examples(page)
        if not any(text in example[2] for text in RUN_ELSEWHERE)
    ]
    return (
        candidates
        if any(language in ("sh", "console", "python") for language, *_ in candidates)
        else []
    )


@pytest.mark.parametrize(
    "page", [*filter(list_runnable_examples, PAGES)], ids=lambda page: page.name
)
def test_doc_examples_run(page, start_server, tmp_path):
    server = start_server()
    run = server.finish_run(build_spec("demo/plain", prompt="Weather in Oslo?"))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = server.env | {"PATH": path, "RUN": run["id"], "NO_PROXY": "*"}

    def run_shell(script):
        process = subprocess.run(
            ["bash", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert process.returncode == 0, f"{script}\n{process.stdout}\n{process.stderr}"
        return process.stdout

    for language, name, source in list_runnable_examples(page):
        text = re.sub(r"(http://)?(127\.0\.0\.1|localhost):8000", server.url, source)
        if name:
            (tmp_path / name).write_text(text)
        elif language == "sh":
            run_shell(text)
        elif language == "console":
            command, _, expected_output = text.partition("\n")
            assert run_shell(command.removeprefix("$ ")) == expected_output
        elif language == "python":
            run_shell(f"python -c {shlex.quote(text)}")


@parametrize_pages
def test_doc_data_examples_parse(page, tmp_path):
    parsers = {"json": json.loads, "yaml": documents.load_document, "toml": tomllib.loads}
    for language, _, text in list_examples(page):
        if language in parsers:
            assert parsers[language](text)
        if language == "toml" and "[providers." in text:
            (tmp_path / "providers.toml").write_text(text)
            assert config.load_config(tmp_path / "providers.toml").providers


@parametrize_pages
def test_documented_commands_exist(page):
    text = page.read_text().replace("\\\n", " ")
    for line in re.findall(r"(?<![\w/.-])sidecall ([a-z][^`\n|)#]*)", text):
        command, words = sidecall, line.split()
        if words[0] in DJANGO_COMMANDS:
            continue
        while isinstance(command, click.Group) and words:
            command = command.commands[words.pop(0)]
        options = {option for parameter in command.params for option in parameter.opts}
        assert set(re.findall(r"--[a-z-]+", " ".join(words))) <= options | {"--help"}, line
    targets = re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"`make ([a-z-]+)", text)) <= set(targets)


@parametrize_pages
def test_doc_links_resolve(page):
    for target, _, heading in (
        link.partition("#") for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text())
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
