"""The side-by-side conversation view on the run page, a shared page and a ballot."""

import pytest
from playwright.sync_api import expect

from tests.runs.environments.conftest import pay, script_turns
from tests.support.browsers import click_button
from tests.support.compare_page import locate_column, locate_finding
from tests.support.diverging_run import FINDING, QUESTION, script_diverging_run
from tests.support.fake_provider import HANG, stream_text
from tests.support.shop_environment import build_shop_toml

pytestmark = pytest.mark.browser


def get_top(locator):
    return locator.bounding_box()["y"]


def assert_diverging_run_is_aligned(page):
    expect(page.locator(".row-heading.message")).to_contain_text(["Pay for my", "It is A114."])
    assert len({get_top(page.locator(f"#c{column}-t2-k0")) for column in range(3)}) == 1
    assert get_top(page.locator(".row-heading.divergence")) < get_top(page.locator("#c2-t2-k0"))
    expect(page.locator(".aligned-cell.differs")).to_contain_text(["90"])
    expect(locate_column(page, 2).locator(".state-value.differs code")).to_have_text(
        ["/balance", "5"]
    )
    expect(page.locator(".state-value.differs")).to_have_count(1)

    question = locate_column(page, 0).get_by_text(QUESTION, exact=True)
    expect(question).to_be_hidden()
    page.locator("summary", has_text="all reply in text").press("Enter")
    expect(question).to_be_visible()

    expect(page.locator("#c1-t1-k0")).to_be_hidden()
    page.goto(f"{page.url}#c1-t1-k0/amount")
    expect(page.locator('[id="c1-t1-k0/amount"]')).to_be_in_viewport()


def test_conversation_view(start_server, new_page, provider):
    server = start_server(provider.to_toml() + build_shop_toml())
    page, spec = new_page(server), script_diverging_run(provider)
    run = server.finish_run(spec, "?run_tools=true")
    page.goto(run["url"])
    expect(locate_finding(page)).to_have_text(FINDING)
    assert_diverging_run_is_aligned(page)
    locate_column(page, 0).focus()
    page.keyboard.press("j")
    expect(locate_column(page, 1)).to_be_focused()

    page.goto(server.http.post(f"/api/runs/{run['id']}/share").json()["url"])
    assert_diverging_run_is_aligned(page)

    # A column streams in its row, beside the approval that another column waits for.
    provider.set_replies(script_turns(QUESTION, [pay(5)], "Paid."))
    provider.set_replies(stream_text(QUESTION), stream_text("Let me", HANG), model="hasty")
    page.goto(server.start_run(spec)["url"])
    expect(page.locator(".row-heading.message")).to_contain_text(["Step 1", "Step 2"])
    expect(locate_column(page, 2)).to_contain_text("Let me")
    expect(locate_column(page, 2)).not_to_contain_text("It is A114.")
    assert get_top(page.locator("#c2-t1")) == get_top(page.locator("#c0-t1"))
    click_button(locate_column(page, 0), "Approve on shop")
    expect(locate_column(page, 0).locator(".fold", has_text="Whole state")).to_be_visible()
    expect(locate_column(page, 0)).to_contain_text("Paid.")
    expect(locate_column(page, 2)).to_contain_text("Let me")
    click_button(locate_column(page, 2), "Stop this column")
    expect(locate_finding(page)).to_contain_text("hasty was stopped.")
