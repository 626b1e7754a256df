from playwright.sync_api import expect

from tests.support.browsers import click_button
from tests.support.fake_provider import stream_text


def test_connection_form_saves_and_restores_prices(page, server, provider):
    provider.set_replies(stream_text("Hi"))
    page.goto("/providers")
    page.get_by_role("button", name="Any compatible server").click()
    page.get_by_label("Base URL").fill(f"{provider.url}/v1")
    page.get_by_label("Name").fill("priced")
    page.get_by_text("Advanced").click()
    page.get_by_label("Prices").fill("qwen3 0,5 1")
    click_button(page, "Save and test")
    expect(page.get_by_role("alert")).to_contain_text("Prices, line 1")
    prices = "qwen3:8b 1000 2000\n* 1 2 0.1 1.25"
    page.get_by_label("Prices").fill(prices)
    with page.expect_response("**/test"):
        click_button(page, "Save and test")
    click_button(page, "Edit priced")
    page.get_by_text("Advanced").click()
    expect(page.get_by_label("Prices")).to_have_value(prices)
    run = server.finish_run({"models": ["priced/qwen3:8b"], "prompt": "hi"})
    server.http.delete("/api/providers/priced")
    assert run["lanes"][0]["turns"][0]["cost"] == 0.095
