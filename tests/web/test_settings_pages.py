import pytest
from playwright.sync_api import expect

from tests.support.browsers import click_button
from tests.support.fake_provider import build_json_response
from tests.support.team import PASSWORD

pytestmark = pytest.mark.browser

KEY = "sk-live-0123456789abcdefghij"
MARKUP = "<img src=x onerror=alert(1)>"


def test_providers_page_adds_tests_edits_and_removes_connection(page, provider):
    provider.set_replies(build_json_response({"data": [{"id": "qwen3"}, {"id": MARKUP}]}))
    page.goto("/providers")
    page.get_by_role("button", name="Any compatible server").click()
    page.get_by_label("Base URL").fill("no scheme")
    page.get_by_label("API key").fill(KEY)
    click_button(page, "Save and test")
    expect(page.get_by_role("alert")).to_contain_text("starts with http://")
    page.get_by_label("Base URL").fill(f"{provider.url}/v1")
    page.keyboard.press("Enter")
    expect(page.get_by_text("lists 2 models")).to_be_visible()
    expect(page.get_by_text(MARKUP)).to_be_visible()

    click_button(page, "Edit server")
    page.get_by_text("Advanced").click()
    page.get_by_label("Headers").fill("X-Team: a: b")
    page.get_by_label("Text format").select_option("hermes")
    with page.expect_response("**/test"):
        click_button(page, "Save and test")
    headers = provider.requests[-1].headers
    assert (headers["authorization"], headers["x-team"]) == (f"Bearer {KEY}", "a: b")
    click_button(page, "Edit server")
    expect(page.get_by_label("Text format")).to_have_value("hermes")
    expect(page.get_by_label("API key")).to_have_value("")
    assert KEY not in page.content()
    page.keyboard.press("Escape")

    click_button(page, "Remove server")
    click_button(page, "Remove")
    expect(page.get_by_role("button", name="Edit server")).to_have_count(0)


def test_team_page_invites_grants_connection_and_removes_member(page, new_page, server):
    page.goto("/team")
    click_button(page, "Invite")
    page.get_by_label("Who is it for?").fill(MARKUP)
    click_button(page, "Create link")
    link = page.get_by_role("textbox", name="Link to send").input_value()
    expect(page.get_by_text(MARKUP)).to_be_visible()

    member = new_page(server, signed_in=False)
    member.goto(link)
    member.get_by_label("Username").fill("mia")
    member.get_by_label("Password", exact=True).fill(PASSWORD)
    member.get_by_label("Password confirmation").fill(PASSWORD)
    click_button(member, "Create my account")
    member.get_by_role("link", name="Account").click()
    click_button(member, "New token")
    member.get_by_label("Name").fill("CI")
    click_button(member, "Create token")
    token = member.get_by_role("textbox", name="Your new token").input_value()
    as_member = {"authorization": f"Bearer {token}"}
    assert server.http.get("/api/team", headers=as_member).status_code == 403

    page.reload()
    page.get_by_role("listitem").filter(has_text="mia").get_by_text("Share a connection").click()
    click_button(page, "Share")
    expect(page.get_by_text("$0.00 of $5.00")).to_be_visible()
    member.goto("/providers")
    expect(member.get_by_text("shared with you")).to_be_visible()

    click_button(page, "Remove mia")
    click_button(page, "Remove")
    expect(page.get_by_role("heading", name="mia", exact=True)).to_have_count(0)
    member.reload()
    expect(member.get_by_role("heading", name="Sign in")).to_be_visible()
    assert server.http.get("/api/models", headers=as_member).status_code == 401
