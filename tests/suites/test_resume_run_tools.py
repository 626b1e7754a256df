"""A resumed result executes MCP calls only if its `run_tools`, which the page shows, is true."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.booking_server import BOOKING_FIELDS
from tests.support.browsers import click_button
from tests.support.fake_provider import build_json_response, stream_calls, stream_text
from tests.support.servers import run_sidecall
from tests.support.suite_samples import wait_for_result


@pytest.fixture
def result(server, provider, booking):
    """A result with `run_tools` that a 401 stopped. One case has a run, and the others none."""
    server.write_config(provider.to_toml() + booking.get_toml())
    booking.release_calls()
    provider.set_replies(build_json_response({"error": {"message": "Invalid key."}}, 401))
    cases = [{"name": seat, "prompt": seat, "expect": [{"name": "book"}]} for seat in "ABCDEF"]
    fields = {"models": ["lab/m"], "concurrency": 1, "cases": cases, **BOOKING_FIELDS}
    suite = server.post("/api/suites", {"source": json.dumps(fields)}).json()
    started = server.post(f"/api/suites/{suite['id']}/results?run_tools=true", {}).json()
    wait_for_result(server, f"/api/suite-results/{started['id']}")

    def book_seat(request):
        message = request.body["messages"][-1]
        if message["role"] == "tool":
            return stream_text("Done.")
        return stream_calls(("book", {"seat": message["content"]}))

    provider.set_replies(book_seat)
    return started


@pytest.mark.browser
@pytest.mark.parametrize(("is_checked", "expected_calls"), [(True, "ABCDEF"), (False, "")])
def test_page_shows_and_controls_run_tools(page, booking, result, is_checked, expected_calls):
    page.goto(result["url"])
    expect(page.get_by_label("Run tool calls")).to_be_checked()
    page.get_by_label("Run tool calls").set_checked(is_checked)
    click_button(page, "Resume")
    expect(page.locator("#progress")).to_contain_text("Passed")
    assert sorted(booking.list_calls()) == list(expected_calls)


def test_api_keeps_run_tools_if_omitted(server, booking, result):
    path = f"/api/suite-results/{result['id']}"
    server.post(f"{path}/resume")
    assert wait_for_result(server, path)["passed"]
    assert len(booking.list_calls()) == 6


def test_no_run_tools_option_overrides_stored_setting(server, booking, result):
    process = run_sidecall(server.data_dir, "test", "--resume", result["id"], "--no-run-tools")
    assert process.returncode == 0, process.stdout + process.stderr
    assert booking.list_calls() == []
