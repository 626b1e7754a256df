"""Writes the fixture of the version in pyproject.toml: `make release-fixture`.

It populates a workspace through the API, records the API's responses, and adds a backup and an
export. Later releases must open all three and return the same responses.
"""

import json
import shutil
import signal
import sqlite3
import tomllib
from contextlib import closing
from pathlib import Path

from tests.support.fake_provider import FakeProvider, build_json_response, stream_calls, stream_text
from tests.support.samples import OSLO, WEATHER, build_spec
from tests.support.servers import Server, run_sidecall, wait_until
from tests.support.shared_data import ROOT

KEY = "sk-not-a-real-key-0123456789"
SUITE = {"models": ["lab/a"], "tools": [WEATHER], "cases": [{"prompt": "Oslo?", "expect": []}]}


def populate_workspace(server, provider):
    """Create sample data, and return the API paths that read it."""

    def send_request(method, path, body=None):
        response = server.http.request(method, path, content=json.dumps(body or {}))
        assert response.is_success, (path, response.text)
        return response.json() if response.content else None

    send_request(
        "PUT",
        "/api/providers/lab",
        {"dialect": "openai-chat", "base_url": provider.url, "key": KEY},
    )
    provider.set_replies(
        stream_calls(OSLO), stream_text("Привет \0 \ud800"), stream_calls(OSLO), model="a"
    )
    provider.set_replies(stream_calls(("get_weather", {"city": 2**64})), model="b")
    provider.set_replies(build_json_response({"error": {"message": "No such model."}}, 404))
    run = server.finish_run(build_spec("lab/a", "lab/b", "lab/c"))
    run_path = f"/api/runs/{run['id']}"
    send_request(
        "POST",
        f"{run_path}/results",
        {"lane": run["lanes"][0]["id"], "call": "call_0", "result": 4},
    )
    server.wait_for_run(run)
    link = send_request("POST", f"{run_path}/share")["url"].removeprefix(server.url)
    toolset = send_request("POST", "/api/toolsets", {"name": "Weather", "tools": [WEATHER]})

    send_request("PUT", "/api/arena/pool", {"models": ["lab/a", "lab/b"]})
    battle = (
        "/api/battles/"
        + send_request("POST", "/api/battles", {"prompt": "Oslo?", "tools": [WEATHER]})["id"]
    )
    wait_until(lambda: server.get(battle).json()["status"] == "ready")
    send_request("POST", f"{battle}/vote", {"winner": "a"})
    server.http.post("/api/arena/sources?name=old", content="model_a,model_b,winner\nx,y,tie\n")

    suite = send_request("POST", "/api/suites", {"name": "Weather", "source": json.dumps(SUITE)})
    result = (
        "/api/suite-results/" + send_request("POST", f"/api/suites/{suite['id']}/results")["id"]
    )
    wait_until(lambda: server.get(result).json()["status"] == "done")

    body = {"model": "lab/a", "messages": [{"role": "user", "content": "Oslo?"}]}
    capture = server.post("/v1/chat/completions", body).headers["x-sidecall-run"].rpartition("/")[2]
    send_request("PATCH", f"/api/history/{capture}", {"pinned": True})
    return [
        *(run_path, f"{run_path}/turns/{run['lanes'][0]['turns'][0]['id']}", f"{link}/run.json"),
        *(f"/api/runs/{capture}", "/api/history?q=oslo", f"/api/toolsets/{toolset['id']}"),
        *(battle, "/api/leaderboard", f"/api/suites/{suite['id']}", result),
    ]


def create_shared_content(server, provider):
    """Create a run and captures that repeat large values. Return the run's path and all paths."""
    tools = [
        {"name": f"read_{number}", "description": f"Reads section {number} of the report. " * 20}
        for number in range(3)
    ]
    provider.set_replies(stream_text("The report is complete. " * 30), model="long")
    messages, runs = [], []
    for number in range(3):
        messages.append({"role": "user", "content": f"Check paragraph {number}, Привет. " * 40})
        functions = [{"type": "function", "function": tool} for tool in tools]
        body = {"model": "lab/long", "tools": functions, "messages": messages}
        response = server.post("/v1/chat/completions", body).raise_for_status()
        messages.append(response.json()["choices"][0]["message"])
        runs.append({"id": response.headers["x-sidecall-run"].rpartition("/")[2]})
    spec = {"models": ["lab/long"], "repeats": 2, "tools": tools, "messages": messages[:-1]}
    runs.append(server.start_run(spec))
    paths = []
    for run in map(server.wait_for_run, runs):
        run_path = f"/api/runs/{run['id']}"
        paths += [run_path, f"{run_path}/turns/{run['lanes'][0]['turns'][0]['id']}"]
    link = server.post(f"{run_path}/share").json()["url"].removeprefix(server.url)
    return run_path, [*paths, f"{link}/run.json"]


def fetch_json(server, path):
    return json.loads(server.get(path).raise_for_status().text.replace(server.url, ""))


def main():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    directory = Path(__file__).parent / version
    shutil.rmtree(directory, ignore_errors=True)
    provider = FakeProvider()
    server = Server(directory, run_sidecall(directory, "token").stdout.strip())
    try:
        paths = populate_workspace(server, provider)
        exported_path, content_paths = create_shared_content(server, provider)
        responses = {path: fetch_json(server, path) for path in paths + content_paths}
        export = server.get(f"{exported_path}/export").raise_for_status()
        (directory / "export.json").write_bytes(export.content)
    finally:
        server.stop_process(signal.SIGTERM)
        provider.close()
    with closing(sqlite3.connect(directory / "sidecall.sqlite3", isolation_level=None)) as database:
        for table in ("runs_lane", "suites_result"):  # they name the machine
            database.execute(f"UPDATE {table} SET process = ''")
        database.execute("VACUUM")
    run_sidecall(directory, "backup", directory / "backup.zip").check_returncode()
    for leftover in ("server.log", "migrate.lock"):
        (directory / leftover).unlink(missing_ok=True)
    expected = {"token": server.token, "said": responses, "exported": exported_path}
    (directory / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
