import pytest
from playwright.sync_api import expect

from tests.runs.environments.conftest import pay, script_turns
from tests.support.browsers import click_button
from tests.support.compare_page import choose_models, locate_column, run_comparison
from tests.support.shop_environment import build_shop_toml

pytestmark = pytest.mark.browser


def test_compare_page_chooses_an_environment_approves_and_replays(page, server, provider):
    page.goto("/")
    expect(page.get_by_role("button", name="From MCP")).to_be_visible()
    expect(page.get_by_role("button", name="Use an environment")).to_have_count(0)
    server.write_config(provider.to_toml() + build_shop_toml())
    provider.set_replies(script_turns([pay(10)], "Paid."))
    page.goto("/")
    click_button(page, "Use an environment")
    page.get_by_label("Config").fill('{"balance": 50}')
    page.get_by_role("button", name="Use", exact=True).click()
    expect(page.get_by_role("button", name="Environment: shop")).to_be_visible()
    choose_models(page, "lab/a", "lab/b")
    run_comparison(page)
    locate_column(page, 0).get_by_role("button", name="Run 2 times, once in each lane").click()

    run = {"id": page.url.rpartition("/")[2]}
    expect(page.get_by_role("button", name="Approve on shop")).to_have_count(0)
    lanes = server.wait_for_run(run)["lanes"]
    assert [lane["state"] for lane in lanes] == [{"balance": 40}] * 2

    fork = server.post(f"/api/runs/{run['id']}/fork", {"turn": lanes[0]["turns"][-1]["id"]}).json()
    page.goto(f"/runs/{fork['id']}")
    expect(page.get_by_text("a fork copies only the conversation")).to_be_visible()
    click_button(page, "Replay 1 call")
    expect(page.get_by_text("Replayed 1 call, with the same results.")).to_be_visible()
