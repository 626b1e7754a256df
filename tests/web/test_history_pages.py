import pytest
from playwright.sync_api import expect

from tests.support.fake_provider import stream_calls

pytestmark = pytest.mark.browser

SPEC = {"models": ["lab/m"], "tools": [{"name": "book"}]}


def test_history_page_searches_renames_pins_diffs_imports_and_deletes(
    server, provider, page, tmp_path
):
    provider.set_replies(stream_calls(("book", {"seats": 2})), stream_calls(("book", {"seats": 3})))
    older, _ = (server.finish_run(SPEC | {"prompt": f"Quokka {n}"}) for n in ("two", "three"))
    page.goto("/history")
    page.get_by_role("searchbox", name="Search").fill("quokk")
    titles, rows = page.locator(".entry-text > a"), page.locator(".entry")
    expect(titles).to_have_text(["Quokka three", "Quokka two"])

    rows.last.get_by_role("button", name="Rename").click()
    page.get_by_label("Title").fill("Baseline")
    page.keyboard.press("Enter")
    expect(titles.last).to_have_text("Baseline")
    rows.last.get_by_role("button", name="Pin").click()
    expect(rows.last.get_by_role("button", name="Unpin")).to_be_visible()

    for box in page.get_by_role("checkbox").all():
        box.check()
    page.get_by_role("link", name="See what changed").click()
    expect(page.get_by_role("row", name="book/seats")).to_contain_text("differs")

    file = tmp_path / "run.json"
    file.write_bytes(server.get(f"/api/runs/{older['id']}/export").content)
    page.goto("/history")
    expect(titles.first).to_have_text("Baseline")
    rows.first.get_by_role("button", name="Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(titles.first).to_have_text("Quokka three")
    page.locator("input[type=file]").set_input_files(file)
    expect(page.locator(".lane .argument")).to_contain_text("seats")


def test_toolset_dialog_saves_and_loads_earlier_version(server, page):
    server.post("/api/toolsets", {"name": "Wombat", "tools": [{"name": "first_draft"}]})
    page.goto("/")
    page.get_by_role("button", name="Tool sets").click()
    page.get_by_role("combobox", name="Save these tools as").fill("Wombat")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Saved as version 2")).to_be_visible()
    expect(page.get_by_label("Version of Wombat")).to_have_value("2")
    page.get_by_label("Version of Wombat").select_option("1")
    page.get_by_role("button", name="Use Wombat").click()
    expect(page.locator(".cm-content").first).to_contain_text("first_draft")
