"""`sidecall local` as `make run-local` installs it, with the real Granite."""

import json
import re
import subprocess
from importlib.util import find_spec
from types import SimpleNamespace

import psutil
import pytest

from tests.support.servers import build_environment, run_sidecall, wait_until
from tests.support.shared_data import ROOT, skip_or_fail

COMMAND = ROOT / ".venv-local/bin/sidecall"


@pytest.mark.skipif(bool(find_spec("torch")), reason="the extra is installed")
def test_missing_extra_error_has_install_command(tmp_path):
    result = run_sidecall(tmp_path, "local")
    assert (result.returncode, "make run-local" in result.stderr) == (2, True)


@pytest.fixture
def command():
    if not COMMAND.exists():
        skip_or_fail("the local extra is not installed in .venv-local")
    return [COMMAND, "local", "--no-browser", "--port", "0"]


@pytest.mark.real_model
def test_model_with_remote_code_is_rejected(command, data_dir, tmp_path):
    config = {"model_type": "acme", "auto_map": {"AutoConfig": "acme.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "acme.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (tmp_path / "chat_template.jinja").write_text("{{ messages }}")
    (tmp_path / "model.safetensors").touch()
    result = subprocess.run(
        [*command, tmp_path],
        env=build_environment(data_dir),
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (result.returncode, (tmp_path / "ran").exists()) == (2, False)
    assert "requires custom Python code" in result.stderr


@pytest.fixture
def local_server(command, data_dir):
    with subprocess.Popen(
        command, env=build_environment(data_dir), stdout=subprocess.PIPE
    ) as process:
        links = (re.search(r"http\S+", line.decode()) for line in process.stdout)
        link = next(filter(None, links))[0]
        yield SimpleNamespace(url=link.partition("/sign-in")[0], link=link, process=process)
        process.kill()


@pytest.mark.real_model
@pytest.mark.browser
def test_sign_in_link_opens_example_run_with_valid_call(local_server, new_page):
    page = new_page(local_server, signed_in=False)
    page.goto(local_server.link)
    path = page.url.replace("/runs/", "/api/runs/")
    run = wait_until(
        lambda: (now := page.request.get(path).json())["status"] == "done" and now, 300
    )
    first, second = run["lanes"][0]["turns"]
    [call] = first["tool_calls"]
    assert (call["name"], call["arguments"], call["valid"]) == (
        "get_weather",
        {"city": "Oslo"},
        True,
    )
    assert (second["stop"], "4" in second["text"]) == ("end", True)
    page.get_by_text(second["text"]).first.wait_for()

    page.close()
    children = psutil.Process(local_server.process.pid).children()
    local_server.process.kill()
    assert children
    wait_until(lambda: not any(map(_is_alive, children)))


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
