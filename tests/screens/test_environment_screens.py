import pytest
from playwright.sync_api import expect

from tests.runs.environments.conftest import pay, script_turns
from tests.support.browsers import click_button
from tests.support.shop_environment import build_shop_toml
from tests.support.team import join_workspace

pytestmark = [pytest.mark.browser, pytest.mark.screens]

BROKEN_TOML = '[environments.billing]\ntarget = "billing.py:Billing"\n'


def test_environment_pages_render(start_server, new_page, provider, check_screen):
    server = start_server(provider.to_toml() + build_shop_toml() + BROKEN_TOML)
    (server.data_dir / "billing.py").write_text("import missing_dependency\n")
    page = new_page(server)
    page.goto("/providers")
    page.get_by_text("Traceback", exact=True).click()
    check_screen(page, "providers")

    join_workspace(server, "member").close()
    page.goto("/team")
    page.get_by_label("shop").click()
    expect(page.get_by_label("shop")).to_be_checked()
    check_screen(page, "team")

    provider.set_replies(script_turns([pay(10), pay(20)]))
    spec = {"models": ["lab/a", "lab/b"], "prompt": "Pay.", "environment": "shop"}
    check_screen(page, "approval", server.finish_run(spec)["url"])
    click_button(page, "Environment: shop")
    check_screen(page, "dialog")

    provider.set_replies(script_turns([pay(500), pay(10), ("crash", "{}")]), model="a")
    provider.set_replies(script_turns([("read_clock", "{}")], "Done."), model="b")
    run = server.finish_run(spec, "?run_tools=true")
    server.restart_process()
    page.goto(run["url"])
    check_screen(page, "lost")
    click_button(page, "Replay 1 call")
    expect(page.get_by_text("1 different result")).to_be_visible()
    check_screen(page, "replayed")
