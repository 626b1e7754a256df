"""The suite and result pages: duplicate starts, the large-run confirmation and the cost limit."""

import pytest
from playwright.sync_api import expect

from tests.support.browsers import click_button
from tests.support.fake_provider import HANG, MockResponse
from tests.support.servers import wait_until
from tests.support.suite_samples import (
    build_city_suite,
    build_priced_reply,
    reply_correctly,
    start_suite,
)

pytestmark = pytest.mark.browser


def open_suite(page, server, case_count):
    page.goto(server.post("/api/suites", {"source": build_city_suite(case_count)}).json()["url"])
    expect(page.get_by_text(f"{2 * case_count} attempts")).to_be_visible()


def test_second_shortcut_does_not_start_suite_again(page, server, provider):
    provider.set_replies(reply_correctly)
    open_suite(page, server, 2)
    # A 204 cancels the navigation, which leaves the page open as a slow network does.
    page.route("**/suites/results/*", lambda route: route.fulfill(status=204))
    result_urls = set()
    for _ in range(2):
        with page.expect_request("**/suites/results/*") as navigation:
            page.keyboard.press("Control+Enter")
        result_urls.add(navigation.value.url)
    assert len(result_urls) == 1
    wait_until(lambda: len(provider.requests) == 4)


def test_large_suite_is_confirmed_limited_and_resumed(page, server, provider):
    provider.set_replies(build_priced_reply(0.1))
    open_suite(page, server, 12)
    page.get_by_label("Cost limit").fill("0,25")
    click_button(page, "Run")
    expect(page.get_by_role("alert")).to_contain_text("Cost limit")
    page.get_by_label("Cost limit").fill("0.25")
    click_button(page, "Run")
    click_button(page, "Cancel")
    assert not provider.requests
    click_button(page, "Run")
    click_button(page, "Send 24 requests")
    expect(page.get_by_text("Reached the cost limit of $0.25")).to_be_visible()
    expect(page.locator("#progress")).to_contain_text("2 requests")
    expect(page.get_by_label("Cost limit")).to_have_value("0.25")

    click_button(page, "Share")
    click_button(page, "Create link")
    stopped_url = page.locator("dialog pre").inner_text()
    click_button(page, "Close")

    page.get_by_label("Cost limit").fill("5")
    click_button(page, "Resume")
    click_button(page, "Send 22 requests")
    expect(page.locator("#progress")).to_contain_text("Passed")
    assert len(provider.requests) == 24
    click_button(page, "Share")
    click_button(page, "Share the current result")
    assert page.locator("dialog pre").inner_text() != stopped_url
    assert server.get(stopped_url).status_code == 200


def test_answers_appear_while_a_model_hangs_and_stop_ends_it(page, server, provider):
    provider.set_replies(reply_correctly, model="good")
    provider.set_replies(MockResponse([HANG]), model="poor")
    page.goto(server.get(start_suite(server, build_city_suite(9))).json()["url"])
    expect(page.locator("td.passed")).to_have_count(9)
    click_button(page, "Stop")
    expect(page.locator("#progress")).to_contain_text("Stopped")
    expect(page.get_by_role("button", name="Delete the result")).to_be_visible()
