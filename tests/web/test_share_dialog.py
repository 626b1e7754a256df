import pytest
from playwright.sync_api import expect

from tests.sharing.conftest import TOOL
from tests.support.browsers import click_button
from tests.support.fake_provider import stream_calls, stream_text

pytestmark = pytest.mark.browser


def test_share_dialog_labels_links_and_anchors_only_the_current_one(server, provider, page):
    provider.set_replies(stream_text("How many?"), stream_calls(("book", {"seats": "two"})))
    run = server.finish_run({"models": ["lab/a"], "prompt": "Book.", "tools": [TOOL]})
    old_link = server.post(f"/api/runs/{run['id']}/share").json()
    server.post(f"/api/runs/{run['id']}/messages", {"prompt": "Two."})
    page.goto(server.wait_for_run(run)["url"])
    click_button(page, "Share")
    expect(page.get_by_label("Link", exact=True)).to_have_value(old_link["url"])

    click_button(page, "Create link")
    rows = page.get_by_role("dialog").get_by_role("listitem")
    expect(rows).to_contain_text(["Current", "Earlier snapshot"])
    expect(rows.last.locator("time")).to_have_attribute("datetime", old_link["created"])
    expect(rows.last.get_by_label("Link", exact=True)).to_have_value(old_link["url"])
    page.goto(rows.first.get_by_label("Link", exact=True).input_value())
    expect(page.locator(":target")).to_contain_text("two")


def test_share_dialog_downloads_json_or_shows_the_error(server, provider, page):
    provider.set_replies(stream_text("Hi"))
    run = server.finish_run({"models": ["lab/a"], "prompt": "Book."})
    page.goto(run["url"])
    click_button(page, "Share")
    with page.expect_download() as download:
        click_button(page, "Export JSON")
    assert download.value.suggested_filename == "book.sidecall.json"
    assert download.value.path().read_bytes() == server.get(f"/api/runs/{run['id']}/export").content

    page.route("**/export", lambda route: route.fulfill(status=409, json={"detail": "Too large."}))
    click_button(page, "Export JSON")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("Too large.")
