"""Save as test previews the change to a suite, and saves exactly that."""

import pytest
from playwright.sync_api import expect

from tests.support.fake_provider import stream_calls
from tests.support.suite_samples import SUITE, TOOLS
from workspace.common import documents

EXPECT = [{"name": "weather", "arguments": {"city": "Oslo"}}]
TEST = {"models": ["lab/good"], "retries": 0, "tools": TOOLS, "prompt": "Oslo", "expect": EXPECT}


def create_suite(client, source=SUITE):
    return "/api/suites/" + client.post("/api/suites", {"source": source}).json()["id"]


def add_test(api, source, **fields):
    body = {"source": documents.dump_yaml(TEST | fields)}
    return api.post(f"{create_suite(api, source)}/cases?update_tools=true", body).json()["source"]


def test_update_applies_strict_at_suite_level(api):
    assert add_test(api, SUITE, strict=True) == SUITE.replace("cases:", "strict: true\ncases:")


def test_update_applies_other_settings_to_the_matching_case(api):
    source = SUITE.replace("  - name: lima", "    stream: true\n  # Peru\n  - name: lima")
    updated = add_test(api, source, stream=False, tool_choice="required")
    assert updated == source.replace("stream: true", "stream: false\n    tool_choice: required")


def test_update_applies_column_settings_and_retains_other_columns(api):
    source = SUITE.replace("lab/good,", "{model: lab/good, label: A, strict: false, seed: 1},")
    updated = add_test(api, source, models=[{"model": "lab/good", "strict": True}, "lab/new"])
    column = {"model": "lab/good", "label": "A", "strict": True, "seed": 1}
    assert documents.load_document(updated)["models"] == [column, "lab/poor"]


def test_update_applies_settings_to_a_suite_without_a_cases_list(api):
    updated = add_test(api, documents.dump_yaml(TEST), stream=False)
    assert documents.load_document(updated) == TEST | {"stream": False}


def test_preview_returns_the_change_without_saving_it(api):
    path = create_suite(api)
    body = {"source": documents.dump_yaml(TEST | {"strict": True})}
    preview = api.post(f"{path}/cases/preview?update_tools=true", body).json()
    assert [line for line in preview["diff"] if line[0] in "+-"] == ["+strict: true"]
    assert (api.get(path).json()["source"], preview["version"]) == (SUITE, 1)
    assert api.post(f"{path}/cases?update_tools=true", body).json()["source"] == preview["source"]
    assert api.post(f"{path}/cases/preview?update_tools=true", body).json()["diff"] == []
    assert api.post(f"{path}/cases?update_tools=true", body).json()["version"] == 2


def test_preview_omits_changes_of_yaml_style(api):
    body = {"source": documents.dump_yaml(TEST | {"tools": [TOOLS[0] | {"description": "New"}]})}
    diff = api.post(f"{create_suite(api)}/cases/preview?update_tools=true", body).json()["diff"]
    changed_lines = [line for line in diff if line[0] in "+-"]
    assert changed_lines == ["-  description: The weather.", "+  description: New"]


def open_save_dialog(page, title):
    page.get_by_role("button", name="Save as test").click()
    page.get_by_label("Save in").select_option(label=title)
    page.get_by_label("Update the suite's tools").check()


@pytest.mark.browser
def test_save_directly_after_apply_writes_the_previewed_draft(page, server, provider):
    def build_reply(request):
        function = request.body["tools"][0]["function"]
        is_fixed = function.get("strict") or b"Only the name" in request.content
        return stream_calls(("weather", {"city": "Oslo" if is_fixed else "Oslo, NO"}))

    provider.set_replies(build_reply)
    path = create_suite(server, SUITE.replace("title: Weather", "title: After Apply"))
    page.goto(f"/runs/{server.finish_run(TEST)['id']}")
    page.get_by_role("button", name="Details").click()
    page.get_by_role("tab", name="Why").click()
    page.get_by_label("Description", exact=True).fill("Only the name")
    page.get_by_label("Attempts per change").fill("2")
    expect(page.get_by_label("The edited description")).to_be_checked()
    page.get_by_role("button", name="Find out why").click()

    for change, added in (
        ("Strict on", "strict: true"),
        ("The edited description", "Only the name"),
    ):
        page.get_by_role("button", name=f"Apply: {change}").click()
        open_save_dialog(page, "After Apply")
        expect(page.get_by_label("Changes to the suite")).to_contain_text(added)
        assert added not in server.get(path).json()["source"]
        page.get_by_role("button", name="Save the test").click()
        expect(page.get_by_text("Saved in")).to_be_visible()
        assert added in server.get(path).json()["source"]
        page.keyboard.press("Escape")
        page.get_by_role("button", name="Details").click()
        page.get_by_role("tab", name="Why").click()
    assert server.get(path).json()["cases"] == 2


@pytest.mark.browser
def test_save_is_disabled_without_a_change_and_rejects_a_stale_preview(page, server, provider):
    provider.set_replies(stream_calls(("weather", {"city": "Oslo"})))
    source = SUITE.replace("title: Weather", "title: Unchanged")
    path = create_suite(server, source)
    page.goto(f"/runs/{server.finish_run(TEST)['id']}")
    open_save_dialog(page, "Unchanged")
    save_button = page.get_by_role("button", name="Save the test")
    expect(page.get_by_text("Nothing to save")).to_be_visible()
    expect(save_button).to_be_disabled()

    page.get_by_label("Update the suite's tools").uncheck()
    expect(save_button).to_be_enabled()
    server.post(f"{path}/cases", {"name": "c.csv", "source": "prompt,tool\nElsewhere,"})
    save_button.click()
    expect(page.get_by_role("alert")).to_contain_text("changed elsewhere")
    assert server.get(path).json()["cases"] == 3
    save_button.click()
    expect(page.get_by_text("Saved in")).to_be_visible()
    suite = server.get(path).json()
    assert (suite["cases"], "Elsewhere" in suite["source"]) == (4, True)
