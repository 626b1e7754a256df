import re

import httpx
import pytest
from playwright.sync_api import expect

from tests.support.compare_page import (
    build_weather_server_toml,
    choose_models,
    import_weather_tool,
    locate_column,
    locate_finding,
    open_run,
    run_comparison,
    set_options,
)
from tests.support.samples import build_spec

pytestmark = [pytest.mark.browser, pytest.mark.real_model]

PATHS = {"ollama": "", "openai-chat": "/v1", "openai-responses": "/v1", "anthropic": ""}
SLOW_MS = 120_000


def build_granite_toml(url):
    return "".join(
        f'[providers.via-{dialect}]\ndialect = "{dialect}"\nbase_url = "{url}{path}"\n'
        for dialect, path in PATHS.items()
    )


def expect_four_valid_calls(page):
    expect(page.locator(".verdict")).to_have_text(["valid"] * 4)
    for number in range(4):
        expect(locate_column(page, number).locator(".call")).to_contain_text("get_weather")
        expect(locate_column(page, number).locator(".call")).to_contain_text("Oslo")


def test_granite_run_in_four_dialects_persists_across_restart(start_server, new_page, granite_url):
    server = start_server(build_granite_toml(granite_url))
    page = new_page(server)
    page.goto("/")
    choose_models(page, *(f"via-{dialect}/granite" for dialect in PATHS))
    page.get_by_role("button", name="One call").click()
    set_options(page, Temperature="0")
    run_comparison(page)
    expect_four_valid_calls(page)
    link = server.post(f"/api{page.evaluate('location.pathname')}/share").json()["url"]

    server.restart_process()
    page.reload()
    expect_four_valid_calls(page)
    guest = new_page(server, signed_in=False)
    guest.goto(link)
    expect_four_valid_calls(guest)


def test_granite_reply_uses_mcp_result(start_server, new_page, granite_url, tmp_path):
    calls_file = tmp_path / "calls"
    page = new_page(
        start_server(build_granite_toml(granite_url) + build_weather_server_toml(calls_file))
    )
    page.goto("/")
    choose_models(page, "via-ollama/granite")
    import_weather_tool(page)
    page.get_by_label("Prompt", exact=True).fill("What is the weather in Oslo?")
    set_options(page, Temperature="0")
    run_comparison(page)
    page.get_by_role("button", name="Approve on weather").click()
    answer = page.locator("#c0-t1 > :is(.plain, .prose)").last
    expect(answer).to_contain_text("4", timeout=SLOW_MS)
    expect(locate_finding(page)).to_be_visible(timeout=SLOW_MS)
    assert calls_file.read_text() == "Oslo\n"


@pytest.fixture
def small_context_model(granite_url):
    """Granite with a context of 2,048 tokens."""
    with httpx.Client(base_url=granite_url, trust_env=False) as ollama:
        body = {"model": "cramped", "from": "granite", "parameters": {"num_ctx": 2048}}
        ollama.post("/api/create", json=body).raise_for_status()
        yield "cramped"
        ollama.request("DELETE", "/api/delete", json={"model": "cramped"})


def test_prompt_truncation_is_reported(start_server, new_page, granite_url, small_context_model):
    server = start_server(build_granite_toml(granite_url))
    page = new_page(server)
    models = [f"via-{dialect}/{small_context_model}" for dialect in ("ollama", "openai-chat")]
    open_run(page, server, build_spec(*models, system="Be brief. " * 700, max_tokens=5))
    expect(locate_column(page, 1)).to_contain_text("exactly 2,048 input tokens", timeout=SLOW_MS)
    page.get_by_role("button", name="Run with more context").click()
    expect(page.locator(".lane-foot")).to_have_text(
        [re.compile(r"2,[1-9]\d\d in")], timeout=SLOW_MS
    )
