"""Scorecards, baseline comparisons, JUnit reports and experiments built from stored results."""

import json
import re
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from tests.support.fake_provider import build_json_response, stream_calls
from tests.support.servers import run_sidecall, wait_until
from tests.support.suite_samples import (
    SUITE,
    TOOLS,
    build_city_suite,
    configure_replies,
    get_prompt,
    reply_correctly,
    start_suite,
    wait_for_result,
)
from workspace.common import json_text
from workspace.sharing import pages
from workspace.suites.attempts import ColumnTotals
from workspace.suites.models import Result
from workspace.suites.reports import publishing, result_json

UNAVAILABLE = build_json_response({"error": {"message": "Down."}}, 503)
WRONG_CALL = stream_calls(("weather", {"city": "Nowhere"}))


def build_partial_responder(case_count, other_reply=WRONG_CALL):
    return lambda request: (
        reply_correctly(request) if int(get_prompt(request)[1:]) < case_count else other_reply
    )


def build_suite(case_count, models):
    return build_city_suite(case_count).replace("[lab/good, lab/poor]", models)


@pytest.mark.browser
def test_code_dialog_does_not_preselect_failing_model(page, server, provider):
    for model, pass_count in {"poor": 1, "close": 6, "good": 7}.items():
        provider.set_replies(build_partial_responder(pass_count), model=model)
    result = wait_for_result(
        server, start_suite(server, build_suite(7, "[lab/poor, lab/close, lab/good]"))
    )
    page.goto(result["url"])
    page.get_by_role("button", name="Code").click()
    expect(page.get_by_role("dialog").get_by_label("Model")).to_have_value("2")
    expect(page.get_by_role("dialog")).to_contain_text("recommends no model")
    card = page.get_by_label("Decision card")
    expect(card).to_contain_text("cannot separate lab/good from lab/close in accuracy. About")
    expect(card).to_contain_text("5 percentage points")
    expect(card).to_contain_text("excludes a deficit of over 5 points")
    assert result["choice"] is None
    assert '"good"' in server.get(f"/api/suite-results/{result['id']}/code").json()["python"]


def test_model_with_many_errors_is_not_chosen_and_does_not_pass(api, lab):
    lab.set_replies(build_partial_responder(2, UNAVAILABLE))
    result = wait_for_result(api, start_suite(api, "pass_rate: 0.2\n" + build_suite(10, "[lab/a]")))
    assert (result["choice"], result["passed"]) == (None, False)
    assert "100%" not in result["verdict"]
    assert "lab/a has 8 unjudged attempts" in " ".join(result["notes"])


def test_junit_reports_attempts_that_were_not_run(api, lab):
    lab.set_replies(reply_correctly)
    wait_for_result(api, path := start_suite(api))
    Result.objects.get().cases.filter(name="lima").update(attempts=[], judged=False)
    Result.objects.update(totals=result_json.dump_totals([ColumnTotals(passed=1)] * 2))
    document = ElementTree.fromstring(api.get(f"{path}?format=junit").content)
    assert document.get("errors") == "2"
    assert document.find(".//error").get("message") == "1 attempt did not run."


@pytest.mark.parametrize("pass_count", [0, 2])
def test_compare_reports_passes_that_became_errors(api, lab, client, owner, pass_count):
    lab.set_replies(reply_correctly)
    earlier = wait_for_result(api, start_suite(api, build_city_suite(6)))
    lab.set_replies(build_partial_responder(pass_count, UNAVAILABLE), model="poor")
    later = wait_for_result(api, path := start_suite(api, build_city_suite(6)))
    good, poor = api.get(f"{path}?compare={earlier['id']}").json()["changes"]
    assert good["summary"] == "Nothing changed in 6 cases."
    assert "Nothing changed" not in poor["summary"]
    assert poor["summary"].startswith(f"{6 - pass_count} cases went from passing to provider err")
    assert [case["case"] for case in poor["errored"]] == [f"c{n}" for n in range(pass_count, 6)]
    client.force_login(owner)
    assert "Provider error: c5" in client.get(f"{later['url']}?compare={earlier['id']}").text


def test_compare_matches_columns_by_model(api, lab):
    def run_with_labels(*labels):
        columns = [
            {"model": model, "label": label}
            for model, label in zip(("lab/good", "lab/poor"), labels, strict=True)
        ]
        return wait_for_result(api, start_suite(api, build_suite(2, json_text.dumps(columns))))[
            "id"
        ]

    configure_replies(lab)
    earlier, later = run_with_labels("A", "B"), run_with_labels("B", "C")
    changes = api.get(f"/api/suite-results/{later}?compare={earlier}").json()["changes"]
    assert [(change["earlier_label"], change["label"], change["broke"]) for change in changes] == [
        ("A", "B", []),
        ("B", "C", []),
    ]


def test_compare_reports_earlier_cases_that_did_not_run(api, lab):
    lab.set_replies(reply_correctly)
    earlier = wait_for_result(api, start_suite(api, build_suite(3, "[lab/a]")))
    wait_for_result(api, path := start_suite(api, build_suite(1, "[lab/a]")))
    [change] = api.get(f"{path}?compare={earlier['id']}").json()["changes"]
    assert change["summary"].endswith("2 earlier cases did not run.")


def test_snapshot_without_recommendation_fields_renders(api, lab):
    """Links that 0.1.0 published have none of these fields."""
    configure_replies(lab)
    wait_for_result(api, start_suite(api))
    snapshot = publishing.build_result_snapshot(Result.objects.get())
    result = snapshot.data["result"]
    for field in ("notes", "candidate", "margin", "additional_cases"):
        del result[field]
    del result["against"][0]["low"]
    for model in result["models"]:
        del model["unjudged"], model["conclusive"]
    html = pages.render_offline_html(snapshot)
    assert "The leader, case by case" in html and "it wins 1 and loses 0" in html
    assert "unjudged" not in html and "paired interval" not in html


def get_baseline_id(page, result):
    page.goto(result["url"])
    return page.get_by_label("Earlier result").input_value()


@pytest.mark.browser
def test_baseline_is_previous_result_of_same_saved_suite(page, server, provider):
    def run_suite():
        result = server.post(f"{suite_path}/results", {}).json()
        return wait_for_result(server, f"/api/suite-results/{result['id']}")

    configure_replies(provider)
    suite = server.post("/api/suites", {"source": SUITE}).json()
    suite_path = f"/api/suites/{suite['id']}"
    first = run_suite()
    same_title = wait_for_result(server, start_suite(server))
    assert get_baseline_id(page, same_title) == ""
    assert get_baseline_id(page, run_suite()) == first["id"]


@pytest.mark.browser
def test_baseline_is_previous_result_of_same_file(page, server, provider, tmp_path):
    def run_file(name, source=SUITE):
        (tmp_path / name).write_text(source)
        return json.loads(run_sidecall(server.data_dir, "test", tmp_path / name, "--json").stdout)

    configure_replies(provider)
    first, same_title = run_file("a.yaml"), run_file("b.yaml")
    assert get_baseline_id(page, same_title) == ""
    retitled = run_file("a.yaml", SUITE.replace("title: Weather", "title: Forecast"))
    assert get_baseline_id(page, retitled) == first["id"]


@pytest.mark.parametrize("status", [401, 503])
def test_experiment_is_inconclusive_when_variants_only_error(api, lab, status):
    def build_reply(request):
        is_strict = request.body["tools"][0]["function"].get("strict")
        error = build_json_response({"error": {"message": "Rejected."}}, status)
        return error if is_strict else stream_calls(("weather", {"days": "two"}))

    lab.set_replies(build_reply)
    run = api.finish_run({"models": ["lab/a"], "prompt": "Oslo", "tools": TOOLS, "retries": 0})
    path = f"/api/runs/{run['id']}/lanes/{run['lanes'][0]['id']}/why"
    skip = ["forced", "no_stream", "reasoning_on", "reasoning_off"]
    api.post(path, {"attempts": 3, "skip": skip})
    wait_until(lambda: api.get(path).json()["experiment"]["status"] != "running")
    experiment = api.get(path).json()["experiment"]
    # A 401 stops the experiment if any attempt has not started yet.
    if status == 401 and experiment["status"] == "stopped":
        assert experiment["verdict"] is None and "Rejected." in experiment["error"]
    else:
        expected = "No conclusion. Not tested, because of provider errors: strict on."
        assert experiment["verdict"] == expected


@pytest.mark.browser
def test_experiment_confirms_size_and_hides_apply_without_baseline(page, server, provider):
    def build_reply(request):
        is_strict = request.body["tools"][0]["function"].get("strict")
        return reply_correctly(request) if is_strict else UNAVAILABLE

    provider.set_replies(stream_calls(("weather", {"days": "two"})))
    run = server.finish_run({"models": ["lab/a"], "prompt": "Oslo", "tools": TOOLS, "retries": 0})
    provider.set_replies(build_reply)
    page.goto(f"/runs/{run['id']}")
    page.get_by_role("button", name="Details").click()
    page.get_by_role("tab", name="Why").click()
    page.get_by_role("button", name="Find out why").click()
    confirm_button = page.get_by_role("button", name=re.compile(r"Send \d+ requests"))
    expect(confirm_button).to_be_visible()
    assert len(provider.requests) == 1
    confirm_button.click()
    expect(page.get_by_text("The provider did not answer")).to_be_visible()
    expect(page.get_by_role("button", name="Apply: Strict on")).to_have_count(0)
