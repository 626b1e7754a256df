import json

import pytest
from playwright.sync_api import expect

from tests.runs.test_mcp_sessions import ADD_X, ADD_Y, AUTOMATIC, COMMAND, SPEC, script_calls

pytestmark = pytest.mark.browser


def test_columns_report_shared_state_and_replay_a_lost_session(page, server, provider):
    server.write_config(f"{provider.to_toml()}[mcp.notes]\ncommand = {json.dumps(COMMAND)}\n")
    script_calls(provider, ADD_X, None, ("exit", {}), model="a")
    script_calls(provider, ADD_Y, model="b")
    run = server.finish_run(SPEC, AUTOMATIC)
    page.goto(run["url"])
    expect(page.get_by_text("Shares an MCP server's state")).to_have_count(2)

    server.post(f"/api/runs/{run['id']}/messages", {"prompt": "Exit."})
    server.wait_for_run(run)
    page.reload()
    expect(page.get_by_role("button", name="Start all lanes over")).to_have_count(2)
    page.get_by_role("button", name="Replay 2 calls").first.click()
    expect(page.get_by_text("Replayed 2 calls")).to_have_count(2)
    expect(page.locator(".lost-state")).to_have_count(0)


def test_approval_on_an_isolated_server_states_the_call_count(page, server, provider):
    mcp_toml = f"[mcp.notes]\ncommand = {json.dumps(COMMAND)}\nisolate_lanes = true\n"
    server.write_config(provider.to_toml() + mcp_toml)
    for model in ("a", "b"):
        script_calls(provider, ADD_X, model=model)
    run = server.finish_run(SPEC)
    page.goto(run["url"])
    page.get_by_role("button", name="Run 2 times, once in each lane").first.dblclick()
    expect(page.get_by_role("button", name="Approve on notes")).to_have_count(0)
    lanes = server.wait_for_run(run)["lanes"]
    assert [len(lane["session"]["executed_calls"]) for lane in lanes] == [1, 1]
