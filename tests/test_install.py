"""The package as a user installs it: in a clean environment, outside the checkout."""

import json
import subprocess
import sys

import pytest

from tests.support.samples import build_spec
from tests.support.servers import Server
from tests.support.shared_data import ROOT

pytestmark = [pytest.mark.install, pytest.mark.browser]


def build_wheel(directory):
    subprocess.run([sys.executable, "-m", "build", "--outdir", directory, ROOT], check=True)
    return next(directory.glob("*.whl"))


def get_git_url(_):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [build_wheel, get_git_url])
def test_installed_package_serves_and_runs(source, tmp_path, new_page):
    from playwright.sync_api import expect

    bin_directory = tmp_path / "environment" / "bin"
    subprocess.run([sys.executable, "-m", "venv", bin_directory.parent], check=True)
    subprocess.run([bin_directory / "pip", "install", "--quiet", source(tmp_path)], check=True)
    server = Server(tmp_path / "data", command=[bin_directory / "sidecall"])
    try:
        page = new_page(server)
        page.goto("/")
        page.keyboard.press("Control+Enter")
        expect(page.get_by_text("valid", exact=False).first).to_be_visible()
        page.wait_for_url("**/runs/*")
        for path in ("/arena", "/suites", "/history", "/providers", "/reference", "/api/docs"):
            assert page.goto(path, wait_until="networkidle").ok
        page.close()  # A request to the stopped server would be a console error.
    finally:
        server.stop_process()
    (tmp_path / "spec.json").write_text(
        json.dumps(build_spec("demo/plain", prompt="Weather in Oslo?"))
    )
    command = [bin_directory / "sidecall", "run", "spec.json", "--json"]
    [lane] = json.loads(subprocess.check_output(command, cwd=tmp_path, env=server.env))["lanes"]
    assert lane["turns"][0]["tool_calls"][0]["arguments"] == {"city": "Oslo"}

    subprocess.run(
        [bin_directory / "sidecall", "example"], cwd=tmp_path, env=server.env, check=True
    )
    command = [bin_directory / "sidecall", "test", "support.sidecall.yaml", "--pass-rate", "0.5"]
    command += ["--environment", "store=store.py:Store", "--run-tools"]
    subprocess.run(command, cwd=tmp_path / "support", env=server.env, check=True)
