import threading

import pytest
from playwright.sync_api import expect

from tests.support import compare_page
from tests.support.fake_provider import stream_calls
from tests.support.servers import run_sidecall, wait_until
from tests.support.suite_samples import SUITE, configure_replies, get_prompt, reply_correctly
from workspace.common import documents

pytestmark = pytest.mark.browser


def save_and_download_test(page, path):
    page.get_by_role("button", name="Save the test").click()
    with page.expect_download() as download:
        page.get_by_role("link", name=f"Download {path.name}").click()
    download.value.save_as(path)
    page.keyboard.press("Escape")


def test_saved_test_fails_until_experiment_fix_is_applied(page, server, provider, tmp_path):
    def build_poor_reply(request):
        return stream_calls(
            ("weather", {"city": "Oslo" if b"Only the name" in request.content else "Oslo, NO"})
        )

    configure_replies(provider)
    provider.set_replies(build_poor_reply, model="poor")
    spec = {"models": ["lab/good", "lab/poor"], "prompt": "Oslo"}
    run = server.finish_run(spec | {"tools": documents.load_document(SUITE)["tools"]})
    page.goto(f"/runs/{run['id']}")
    page.get_by_role("button", name="Save as test").click()
    save_and_download_test(page, saved := tmp_path / "weather.yaml")

    page.get_by_role("button", name="Details").last.click()
    page.get_by_role("tab", name="Why").click()
    expect(page.get_by_label("Description to edit")).to_have_value("weather › city")
    page.get_by_label("Description", exact=True).fill("Only the name")
    page.get_by_label("Attempts per change").fill("8")
    expect(page.get_by_label("The edited description")).to_be_checked()
    page.get_by_role("button", name="Find out why").click()
    page.get_by_role("dialog").get_by_role("button", name="requests").click()
    expect(page.get_by_text("The edited description fixes it: 8 of 8")).to_be_visible()
    page.reload()
    page.get_by_role("button", name="Details").last.click()
    page.get_by_role("tab", name="Why").click()
    expect(page.get_by_text("weather › city: Only the name")).to_be_visible()
    page.get_by_role("button", name="Apply: The edited description").click()
    expect(page.locator(".cm-content").first).to_contain_text("Only the name")
    assert run_sidecall(server.data_dir, "test", saved).returncode == 1

    compare_page.run_comparison(page)
    page.get_by_role("button", name="Save as test").click()
    page.get_by_label("Save in").select_option(label="weather")
    page.get_by_label("Update the suite's tools").check()
    save_and_download_test(page, saved)
    assert len(documents.load_document(saved.read_text())["cases"]) == 1
    assert run_sidecall(server.data_dir, "test", saved).returncode == 0


def test_candidate_tests_list_experiment_goal_first(server, provider):
    configure_replies(provider)
    tools = documents.load_document(SUITE)["tools"]
    run = server.finish_run(
        {"models": ["lab/poor"] * 2 + ["lab/good"], "prompt": "Lima", "tools": tools}
    )
    run_path = f"/api/runs/{run['id']}"
    assert "Oslo" in server.get(f"{run_path}/tests").json()["tests"][0]["summary"]
    experiment_path = f"{run_path}/lanes/{run['lanes'][0]['id']}/why"
    server.post(experiment_path, {"attempts": 1})
    wait_until(lambda: server.get(experiment_path).json()["experiment"]["status"] == "done")
    assert "Lima" in server.get(f"{run_path}/tests").json()["tests"][0]["summary"]


def test_imported_suite_updates_heatmap_while_running(page, provider):
    def build_upload(name, text):
        return {"name": name, "mimeType": "text/plain", "buffer": text.encode("utf-16")}

    configure_replies(provider)
    release = threading.Event()
    provider.set_replies(
        lambda request: (
            (get_prompt(request) != "Rome" or release.wait(30)) and reply_correctly(request)
        ),
        model="good",
    )
    page.goto("/suites")
    page.get_by_role("button", name="Import").click()
    page.locator("[name=file]").set_input_files(build_upload("s.yaml", SUITE))
    page.get_by_role("dialog").get_by_role("button", name="Import").click()
    page.get_by_label("Add cases", exact=True).set_input_files(
        build_upload("c.csv", "prompt;tool\nRome;wether")
    )
    expect(page.get_by_role("alert")).to_contain_text("c.csv, line 2, /tool")
    page.get_by_label("Add cases", exact=True).set_input_files(
        build_upload("c.csv", "prompt;tool\nRome;weather")
    )
    expect(page.get_by_text("6 attempts")).to_be_visible()
    page.get_by_role("button", name="Run", exact=True).click()

    expect(page.locator("td.passed")).to_have_count(4)
    expect(page.get_by_role("button", name="Stop")).to_be_visible()
    release.set()
    expect(page.get_by_text("The data cannot separate")).to_be_visible()
    page.get_by_role("button", name="Code").click()
    expect(page.locator(".program")).to_contain_text("from openai import OpenAI")
    page.keyboard.press("Escape")
    page.locator("td.failed a").click()
    expect(page.get_by_text('expected "Lima", got "Oslo"').first).to_be_visible()
