import json
import sys

import psutil
import pytest

from tests.support.fake_provider import FakeProvider, stream_calls, stream_text
from tests.support.servers import wait_until
from tests.support.shared_data import ROOT
from tests.support.stateful_mcp_server import NOTE_TOOLS, NotesHttpServer
from tests.support.suite_samples import wait_for_result
from workspace.comparison import compare_lanes
from workspace.executors import mcp_executor
from workspace.executors.mcp_pool import SessionPool
from workspace.runs.executors import McpRuntime
from workspace.runtime import tasks
from workspace.runtime.runtime import get_runtime

COMMAND = [sys.executable, "-I", str(ROOT / "tests" / "support" / "stateful_mcp_server.py")]
NOTE_FIELDS = {
    "tools": NOTE_TOOLS,
    "mcp": [{"server": "notes", "tools": [tool["name"] for tool in NOTE_TOOLS]}],
}
SPEC = {"models": ["lab/a", "lab/b"], "prompt": "Take notes.", **NOTE_FIELDS}
AUTOMATIC = "?run_tools=true"
ADD_X, ADD_Y, READ = ("add", {"text": "x"}), ("add", {"text": "y"}), ("read", {})
with_isolation = pytest.mark.parametrize("isolate_lanes", [False, True])


@pytest.fixture
def notes(provider, configure):
    """A stateful HTTP server. `configure_connection` writes its settings."""
    host, server = FakeProvider(), NotesHttpServer()
    host.set_replies(server.handle_request)
    server.url = host.url

    def configure_connection(**fields):
        fields = fields if "command" in fields else {"url": host.url, **fields}
        lines = "".join(f"{name} = {json.dumps(value)}\n" for name, value in fields.items())
        configure(f"{provider.to_toml()}[mcp.notes]\n{lines}")

    server.configure_connection = configure_connection
    configure_connection()
    yield server
    close_sessions()
    host.close()


def close_sessions():
    mcp_runtime = get_runtime().get_component(McpRuntime)
    tasks.submit_coroutine(mcp_runtime.close_connections()).result()


def script_calls(provider, *calls, model=None):
    """Make one call in each turn. A follow-up continues with the next call after a `None`."""

    def build_reply(request):
        index = sum(message["role"] == "assistant" for message in request.body["messages"])
        call = calls[index] if index < len(calls) else None
        return stream_calls(call) if call else stream_text("Done.")

    provider.set_replies(build_reply, model=model)


def list_results(run):
    return [
        [
            result["content"]
            for turn in lane["turns"]
            for message in turn["input"]
            for result in message.get("results", ())
        ]
        for lane in run["lanes"]
    ]


def get_lost_reason(lane):
    return (lane.get("session") or lane.get("shared_session") or {}).get("lost_reason")


def post_action(api, run, action, lane_index=0, **body):
    target = {} if action in ("messages", "fork") else {"lane": run["lanes"][lane_index]["id"]}
    response = api.post(f"/api/runs/{run['id']}/{action}", target | body)
    assert response.status_code < 300, response.content
    return api.wait_for_run(response.json() if action == "fork" else run)


@with_isolation
@pytest.mark.parametrize("transport", [{}, {"command": COMMAND}], ids=["http", "stdio"])
def test_call_sees_the_state_of_earlier_calls(api, provider, notes, transport, isolate_lanes):
    notes.configure_connection(isolate_lanes=isolate_lanes, **transport)
    script_calls(provider, ADD_X, READ)
    for _ in range(2):  # the second run has its own sessions
        run = api.finish_run(SPEC, AUTOMATIC)
        assert list_results(run) == [["x", "x"]] * 2
    assert notes.call_count == (0 if transport else 8 if isolate_lanes else 4)
    assert compare_lanes(run["lanes"])["lanes_sharing_state"] == []


@pytest.mark.parametrize(
    ("isolate_lanes", "is_stateful", "is_shared"),
    [(False, True, True), (True, True, False), (True, False, True)],
)
def test_finding_reports_shared_state(api, provider, notes, isolate_lanes, is_stateful, is_shared):
    notes.is_stateful = is_stateful
    notes.configure_connection(isolate_lanes=isolate_lanes)
    script_calls(provider, ADD_X, model="a")
    script_calls(provider, ADD_Y, model="b")
    run = api.finish_run(SPEC, AUTOMATIC)
    export = api.get(f"/api/runs/{run['id']}/export").json()
    imported = api.get_run(api.post("/api/imports", export).json())
    for lanes in (run["lanes"], imported["lanes"]):
        comparison = compare_lanes(lanes)
        assert len(comparison["lanes_sharing_state"]) == 2 * is_shared
        assert ("share the state" in comparison["finding"]) == is_shared
    link = api.post(f"/api/runs/{run['id']}/share", {}).json()
    page_html = api.get(link["url"]).content.decode()
    assert page_html.count("state with other lanes") == 2 * is_shared
    assert bool(get_lost_reason(imported["lanes"][0])) == is_stateful


@with_isolation
@pytest.mark.parametrize("cause", ["HTTP 404", "changed", "idle", "has stopped"])
def test_lost_session_is_reported_and_replayed(
    api, provider, notes, monkeypatch, cause, isolate_lanes
):
    notes.configure_connection(isolate_lanes=isolate_lanes)
    script_calls(provider, ADD_X, None, READ)
    with monkeypatch.context() as patch:
        patch.setattr(mcp_executor, "MCP_IDLE_TIMEOUT_SECONDS", 0 if cause == "idle" else 60)
        run = api.finish_run(SPEC | {"models": ["lab/a"]}, AUTOMATIC)
        if cause == "idle":
            wait_until(lambda: get_lost_reason(api.get_run(run)["lanes"][0]))
    if cause == "HTTP 404":
        notes.sessions.clear()
    elif cause == "changed":
        notes.configure_connection(url=f"{notes.url}/other", isolate_lanes=not isolate_lanes)
    elif cause == "has stopped":
        close_sessions()
    [lane] = post_action(api, run, "messages", prompt="Read them.")["lanes"]
    assert (lane["status"], lane["error"]["kind"], notes.call_count) == ("failed", "state_lost", 1)
    assert cause in get_lost_reason(lane)

    run = post_action(api, run, "replay")
    assert (list_results(run), notes.call_count) == ([["x", "x"]], 3)
    assert (run["lanes"][0]["status"], get_lost_reason(run["lanes"][0])) == ("done", None)


def test_approved_call_waits_for_replay_of_lost_session(api, provider, notes):
    script_calls(provider, ADD_X, READ)
    run = post_action(api, api.finish_run(SPEC), "approve", call="call_0")
    notes.sessions.clear()
    run = post_action(api, run, "approve", call="call_0")
    for lane in run["lanes"]:
        assert (lane["waiting"], lane["call_states"]) == (["call_0"], {})
        assert lane["shared_session"]["call_summaries"] == ['add {"text":"x"}']
    approval = {"lane": run["lanes"][0]["id"], "call": "call_0"}
    assert api.post(f"/api/runs/{run['id']}/approve", approval).status_code == 409

    run = post_action(api, run, "replay")
    [report] = run["lanes"][1]["shared_session"]["replays"]
    assert (report["call_count"], report["difference_count"], notes.call_count) == (1, 0, 2)
    assert list_results(post_action(api, run, "approve", call="call_0")) == [["x", "x"]] * 2


def test_restart_executes_all_lanes_in_a_new_session(api, provider, notes):
    script_calls(provider, ADD_X, READ)
    run = api.finish_run(SPEC, AUTOMATIC)
    close_sessions()
    wait_until(lambda: get_lost_reason(api.get_run(run)["lanes"][0]))
    run = post_action(api, run, "restart")
    assert (list_results(run), notes.call_count) == ([["x", "x"]] * 2, 4)
    assert not any(map(get_lost_reason, run["lanes"]))


@with_isolation
def test_fork_needs_a_replay(api, provider, notes, isolate_lanes):
    notes.configure_connection(isolate_lanes=isolate_lanes)
    script_calls(provider, ADD_X, READ)
    run = api.finish_run(SPEC | {"models": ["lab/a"]}, AUTOMATIC)
    fork = post_action(api, run, "fork", turn=run["lanes"][0]["turns"][1]["id"])
    assert "fork" in get_lost_reason(fork["lanes"][0])
    fork = post_action(api, post_action(api, fork, "replay"), "approve", call="call_0")
    assert (list_results(fork), notes.call_count) == ([["x", "x"]], 4)


@pytest.mark.parametrize(("tool", "reason"), [("exit", "exited"), ("hang", "timeout")])
def test_failed_process_is_not_replaced(api, provider, notes, tool, reason):
    notes.configure_connection(command=COMMAND)
    script_calls(provider, ADD_X, None, (tool, {}), READ)
    run = api.finish_run(SPEC, AUTOMATIC)
    notes.configure_connection(command=COMMAND, timeout=0.3 if tool == "hang" else 30)
    run = post_action(api, run, "messages", prompt="Continue.")
    assert [lane["error"]["kind"] for lane in run["lanes"]] == ["state_lost"] * 2
    assert reason in get_lost_reason(run["lanes"][0])


@with_isolation
def test_stateless_server_has_no_session_to_lose(api, provider, notes, isolate_lanes):
    notes.is_stateful = False
    notes.configure_connection(isolate_lanes=isolate_lanes)
    script_calls(provider, ADD_X, None, ADD_Y)
    run = api.finish_run(SPEC, AUTOMATIC)
    close_sessions()
    run = post_action(api, run, "messages", prompt="Add another.")
    assert list_results(run) == [["x", "y"]] * 2
    assert not any(map(get_lost_reason, run["lanes"]))


@pytest.fixture
def small_pool(monkeypatch):
    pools = get_runtime().get_component(McpRuntime).pools
    monkeypatch.setattr(pools, "default_factory", lambda: SessionPool(max_holders=2))
    pools.clear()
    yield
    pools.clear()


def test_lanes_can_outnumber_the_pool(api, provider, small_pool, notes):
    notes.configure_connection(isolate_lanes=True)
    script_calls(provider, ADD_X, READ)
    run = api.finish_run(SPEC | {"repeats": 5}, AUTOMATIC)
    assert list_results(run) == [["x", "x"]] * 10
    wait_until(lambda: len(notes.sessions) == 2)


@with_isolation
def test_suite_cases_have_own_sessions_and_close_them(
    api, provider, small_pool, notes, isolate_lanes
):
    notes.configure_connection(isolate_lanes=isolate_lanes)

    def build_reply(request):
        results = [item["content"] for item in request.body["messages"] if item["role"] == "tool"]
        return stream_text(results[1]) if results[1:] else stream_calls(READ if results else ADD_X)

    provider.set_replies(build_reply)
    expectation = {"text": {"$pattern": "^x$"}}
    cases = [{"name": f"c{i}", "prompt": "Add.", "expect": expectation} for i in range(12)]
    source = {"models": ["lab/a"], "concurrency": 12, "cases": cases, **NOTE_FIELDS}
    suite = api.post("/api/suites", {"source": json.dumps(source)}).json()
    started = api.post(f"/api/suites/{suite['id']}/results{AUTOMATIC}", {}).json()
    assert wait_for_result(api, f"/api/suite-results/{started['id']}")["passed"]
    assert notes.call_count == 24
    wait_until(lambda: not notes.sessions)


@with_isolation
def test_deleting_a_run_closes_its_sessions(api, provider, notes, isolate_lanes):
    saved = api.send_request(
        "PUT", "/api/mcp/saved", {"url": notes.url, "isolate_lanes": isolate_lanes}
    )
    assert saved.status_code == 204
    script_calls(provider, ADD_X)
    run = api.finish_run(SPEC | {"mcp": [{"server": "saved", "tools": ["add"]}]}, AUTOMATIC)
    assert len(notes.sessions) == (2 if isolate_lanes else 1)
    api.delete(f"/api/history/{run['id']}")
    wait_until(lambda: not notes.sessions)


def test_server_process_exits_after_sigkill(start_server, provider):
    command = json.dumps([*COMMAND, "--ignore-eof"])
    server = start_server(f"{provider.to_toml()}[mcp.notes]\ncommand = {command}\n")
    script_calls(provider, ("pid", {}))
    run = server.finish_run(SPEC, AUTOMATIC)
    process = psutil.Process(int(list_results(run)[0][0]))
    server.stop_process()
    server.start_process()
    wait_until(lambda: not process.is_running() or process.status() == psutil.STATUS_ZOMBIE)
    assert "has stopped" in get_lost_reason(server.get_run(run)["lanes"][0])
