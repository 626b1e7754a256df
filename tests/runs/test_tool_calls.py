import json
import os
import socket
import subprocess
import sys

import pytest

from tests.support.fake_provider import stream_calls, stream_text
from tests.support.samples import OSLO
from tests.support.servers import wait_until
from tests.support.shared_data import ROOT
from workspace.runs.models import Answer

SERVER = [sys.executable, str(ROOT / "tests" / "support" / "mcp_server.py")]
SPEC = {"models": ["lab/a", "lab/b"], "prompt": "Oslo?", "mcp": [{"server": "weather"}]}


@pytest.fixture(scope="module")
def http_server(tmp_path_factory, unused_tcp_port_factory):
    port, calls_path = unused_tcp_port_factory(), tmp_path_factory.mktemp("mcp") / "calls"
    process = subprocess.Popen(
        [*SERVER, str(port)], env=os.environ | {"CALLS_FILE": str(calls_path)}
    )

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(is_listening, 60)
    yield f"http://127.0.0.1:{port}/mcp", calls_path
    process.kill()
    process.wait()


@pytest.fixture
def calls_file(http_server, provider, configure):
    """The file in which the MCP server records each call that it executes."""
    url, calls_path = http_server
    calls_path.write_text("")
    configure(f'{provider.to_toml()}[mcp.weather]\nurl = "{url}"\ntimeout = 2\n')
    return calls_path


def queue_call_replies(provider, *tool_calls):
    for model in "ab":
        provider.set_replies(stream_calls(*tool_calls), stream_text("Done."), model=model)


def get_sent_results(lane):
    return lane["turns"][1]["input"][0]["results"]


def test_approved_call_runs_once_for_all_lanes(api, provider, calls_file):
    queue_call_replies(provider, OSLO)
    run = api.finish_run(SPEC)
    assert (run["lanes"][0]["waiting"], calls_file.read_text()) == (["call_0"], "")
    approval = {"lane": run["lanes"][0]["id"], "call": "call_0"}
    assert api.post(f"/api/runs/{run['id']}/approve", approval).status_code == 200
    assert [get_sent_results(lane)[0]["content"] for lane in api.wait_for_run(run)["lanes"]] == [
        {"celsius": 4}
    ] * 2
    assert api.post(f"/api/runs/{run['id']}/approve", approval).status_code == 409
    assert calls_file.read_text() == "Oslo\n"


def test_run_tools_executes_only_valid_calls(api, provider, calls_file):
    atlantis, invalid = ("get_weather", {"city": "Atlantis"}), ("get_weather", {"city": 7})
    queue_call_replies(provider, OSLO, atlantis, invalid, ("draw", {}), ("hang", {}))
    lanes = api.finish_run(SPEC, "?run_tools=true")["lanes"]
    assert sorted(calls_file.read_text().split()) == ["Atlantis", "Oslo"]
    assert get_sent_results(lanes[0]) == get_sent_results(lanes[1])
    assert [result["is_error"] for result in get_sent_results(lanes[0])] == [
        False,
        True,
        True,
        False,
        True,
    ]
    drawn, hung = get_sent_results(lanes[0])[3:]
    assert drawn["images"][0]["url"] == "data:image/png;base64,cGljdHVyZQ=="
    assert "did not answer in 2 seconds" in hung["content"]


def test_mcp_imports_named_tools_and_rejects_unknown_name(api, provider, calls_file):
    queue_call_replies(provider, OSLO)
    spec_tool = {"name": "draw", "description": "My own words."}
    mcp_sources = [{"server": "weather", "tools": ["get_weather", "draw"]}]
    api.finish_run(SPEC | {"tools": [spec_tool], "mcp": mcp_sources})
    sent = {
        tool["function"]["name"]: tool["function"] for tool in provider.list_bodies("a")[0]["tools"]
    }
    assert (list(sent), sent["draw"]["description"]) == (["draw", "get_weather"], "My own words.")
    assert sent["get_weather"]["parameters"]["required"] == ["city"]
    rejected = api.post("/api/runs", SPEC | {"mcp": [{"server": "weather", "tools": ["wether"]}]})
    assert (rejected.status_code, rejected.json()["pointer"]) == (400, "/mcp/0/tools")


def test_approve_rejects_invalid_call(api, provider, calls_file):
    queue_call_replies(provider, ("get_weather", {"city": 7}))
    run = api.finish_run(SPEC)
    approval = {"lane": run["lanes"][0]["id"], "call": "call_0"}
    assert api.post(f"/api/runs/{run['id']}/approve", approval).status_code == 400
    assert calls_file.read_text() == ""


def test_stdio_server_crash_fails_only_the_call(api, provider, configure):
    configure(f"{provider.to_toml()}[mcp.weather]\ncommand = {json.dumps(SERVER)}\n")
    queue_call_replies(provider, ("die", {}))
    tool_fields = {"tools": [{"name": "die"}], "mcp": [{"server": "weather", "tools": ["die"]}]}
    lane = api.finish_run(SPEC | tool_fields, "?run_tools=true")["lanes"][0]
    [result] = get_sent_results(lane)
    assert result["is_error"] and 'MCP server "weather" failed' in result["content"]
    assert lane["status"] == "done"


def test_queued_calls_do_not_run_after_cancel(api, provider, calls_file):
    hanging = [("hang", {"n": number}) for number in range(12)]
    provider.set_replies(stream_calls(*hanging))
    run = api.start_run(SPEC | {"models": ["lab/a"]}, "?run_tools=true")
    wait_until(lambda: Answer.objects.count() == 8)
    api.post(f"/api/runs/{run['id']}/cancel")
    wait_until(lambda: not Answer.objects.filter(result=None).exists())
    assert api.wait_for_run(run)["lanes"][0]["status"] == "cancelled"
    assert Answer.objects.count() == 8
