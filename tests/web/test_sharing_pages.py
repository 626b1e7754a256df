import pytest
from playwright.sync_api import expect

from tests.support.fake_provider import (
    MockResponse,
    build_json_response,
    encode_call_chunk,
    encode_chunk,
    encode_final_chunk,
    stream_calls,
    stream_text,
)

pytestmark = pytest.mark.browser

TOOL = {
    "name": "book",
    "parameters": {"type": "object", "properties": {"seats": {"type": "integer"}}},
}
SPEC = {"models": ["lab/good", "lab/bad"], "prompt": "Book two seats.", "tools": [TOOL]}
MARKUP = '"></title></style><img src=x class=evil><b class=evil> ![a](x) [b](javascript:a)'


def test_share_link_opens_anonymously_until_revoked(server, provider, page, new_page):
    provider.set_replies(stream_calls(("book", {"seats": 2})), model="good")
    provider.set_replies(stream_calls(("book", {"seats": "two"})), model="bad")
    page.goto(server.finish_run(SPEC)["url"])
    page.get_by_role("button", name="Share", exact=True).click()
    expect(page.frame_locator("iframe").get_by_text("bad differs at /seats")).to_be_visible()
    page.get_by_role("button", name="Create link").click()
    url = page.get_by_label("Link", exact=True).input_value()

    anonymous_page = new_page(server, signed_in=False, java_script_enabled=False)
    anonymous_page.goto(url)
    expect(anonymous_page.locator(":target")).to_contain_text("two")
    expect(anonymous_page.locator(":target .problem")).to_contain_text("integer")

    page.goto(url)
    page.get_by_role("link", name="Open in my workspace").click()
    page.get_by_role("button", name="Copy to my workspace").click()
    expect(page.locator(".lane")).to_have_count(2)

    page.goto("/links")
    page.get_by_role("listitem").first.get_by_role("button", name="Revoke").click()
    expect(page.locator(f'a[href="{url.partition("#")[0]}"]')).to_have_count(0)
    assert anonymous_page.reload().status == 404


def test_share_dialog_confirms_revocation(server, provider, page):
    provider.set_replies(stream_calls(("book", {"seats": 2})))
    page.goto(server.finish_run(SPEC)["url"])
    for name in ("Share", "Create link", "Revoke"):
        page.get_by_role("button", name=name, exact=True).click()
    expect(page.get_by_role("dialog")).to_contain_text("The link was revoked")
    expect(page.get_by_label("Link", exact=True)).to_have_count(0)


def test_shared_pages_escape_markup(server, provider, page, tmp_path):
    first = [encode_chunk({"reasoning_content": MARKUP, "content": f"**Bold** {MARKUP}"})]
    first += [encode_call_chunk("book", {MARKUP: MARKUP, "seats": MARKUP}, id=MARKUP)]
    first += [encode_call_chunk(MARKUP, MARKUP, 1), encode_final_chunk("tool_calls")]
    provider.set_replies(MockResponse(first), stream_text(MARKUP), model="good")
    provider.set_replies(build_json_response({"error": {"message": MARKUP}}, 400), model="bad")
    spec = {
        "models": [{"model": "lab/good", "label": MARKUP}, "lab/bad"],
        **dict.fromkeys(("title", "system", "prompt"), MARKUP),
        "tools": [TOOL | {"description": MARKUP}],
    }
    run, other = server.finish_run(spec), server.finish_run(SPEC)
    server.post(f"/api/runs/{run['id']}/messages", {"prompt": MARKUP})
    server.wait_for_run(run)
    file = tmp_path / "run.html"
    file.write_bytes(server.get(f"/api/runs/{run['id']}/export?format=html").content)
    link = server.post(f"/api/runs/{run['id']}/share").json()["url"]
    toolset = server.post("/api/toolsets", {"name": MARKUP, "tools": spec["tools"]}).json()

    pages = [link, f"{link}/open", "/links", "/history", f"/runs/{other['id']}/diff/{run['id']}"]
    pages += ["/toolsets", f"/toolsets/{toolset['id']}/1", file.as_uri()]
    for url in pages:
        page.goto(url)
        expect(page.locator("main")).to_contain_text("<b class=evil>")
        assert page.locator('.evil, [src="x"], [href^=javascript]').count() == 0
    expect(page.locator(".prose strong")).to_have_text("Bold")
    assert page.locator("link, script").count() == 0
    expect(page.locator(".lanes")).to_have_css("display", "grid")
