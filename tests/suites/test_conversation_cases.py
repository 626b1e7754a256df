"""Steps and rubrics in suites, estimates, saved tests, experiments, History and exports."""

from itertools import product
from math import prod

import pytest

from tests.runs.test_estimates import priced_lab  # noqa: F401
from tests.runs.test_verdict_consistency import (
    PROVIDER_ERROR,
    get_comparison,
    get_shared_page,
    post_and_wait,
)
from tests.support.fake_provider import stream_calls, stream_text
from tests.support.samples import OSLO, WEATHER, build_spec
from tests.support.suite_samples import start_suite, wait_for_result
from workspace.common import documents
from workspace.common.errors import BadInput
from workspace.history.diff import compute_run_diff
from workspace.runs.models import Run
from workspace.suites import definition, formats
from workspace.suites.attempts import Attempt, CaseAttempts
from workspace.suites.reports import scorecard, terminal
from workspace.suites.significance import PassCount

OSLO_CALL = {"name": "get_weather", "arguments": {"city": "Oslo"}}
STEPS = [{"prompt": "Hello", "expect": []}, {"prompt": "Zanzibar?", "expect": [OSLO_CALL]}]
RESULTS = {"get_weather": {"result": 4}}


def validate_file(name, source):
    return definition.validate_suite(formats.parse_suite(formats.SourceFile(name, source)))


def get_saved_test(api, run, index=0):
    source = api.get(f"/api/runs/{run['id']}/tests").json()["tests"][index]["source"]
    validate_file("test.yaml", source)
    return documents.load_document(source)


def test_case_prompt_replaces_default_steps():
    cases = [{"name": "default"}, {"prompt": "Hi", "expect": []}, {"steps": STEPS[::-1]}]
    source = documents.dump_yaml({"tools": [WEATHER], "steps": STEPS, "cases": cases})
    suite = validate_file("a.yaml", source)
    assert [case.name for case in suite.cases] == ["default", "Hi", "Zanzibar?"]
    assert suite.cases[1].fields["steps"] is None


def test_spec_with_steps_is_a_single_case():
    [case] = validate_file(
        "a.yaml", documents.dump_yaml({"tools": [WEATHER], "steps": STEPS})
    ).cases
    assert case.fields == {"steps": STEPS}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"steps": [{"prompt": "a"}]}', "line 2, /expect: `expect` is required"),
        ('{"steps": [{"prompt": "a", "expect": {"state": 1}}]}', "line 2, /steps/0/expect/state"),
        ('{"steps": "a"}', "line 2, /steps: "),
    ],
)
def test_json_lines_step_error_has_its_line(line, message):
    with pytest.raises(BadInput, match=message):
        validate_file("a.jsonl", '{"prompt": "a", "expect": []}\n' + line)


def test_estimate_covers_steps_simulated_user_and_judge(api, priced_lab):  # noqa: F811
    def estimate_case(**case):
        head = {"models": ["lab/gpt-4o"], "tools": [WEATHER], "max_turns": 3, "judge": "lab/gpt-4o"}
        source = documents.dump_yaml(head | {"cases": [{"expect": {}} | case]})
        suite_id = api.post("/api/suites", {"source": source}).json()["id"]
        return api.post(f"/api/suites/{suite_id}/estimate", {}).json()

    single = estimate_case(prompt="Hello")
    steps = estimate_case(steps=STEPS, results=RESULTS)
    assert (steps["min_requests"], steps["max_requests"]) == (2, 6)
    assert steps["cost_high"] > 3 * steps["cost"] > 6 * single["cost"]
    judged = estimate_case(prompt="Hello", expect={"rubric": "Polite"})
    assert (judged["max_requests"], judged["cost"]) == (2, single["cost"])
    assert judged["cost_high"] > 2 * single["cost"]
    user = {"model": "lab/unlisted", "instructions": "Ask.", "max_messages": 4}
    simulated = estimate_case(prompt="Hello", simulated_user=user)
    assert (simulated["max_requests"], simulated["unpriced"]) == (9, ["lab/unlisted"])
    assert priced_lab.requests == []


def test_save_as_test_converts_follow_ups_to_steps(api, lab):
    lab.set_replies(stream_text("Which city?"), stream_calls(OSLO))
    run = api.finish_run(build_spec(prompt="Hello", tool_choice="auto"))
    run = post_and_wait(api, run, "messages", {"prompt": "Zanzibar?"})
    assert get_saved_test(api, run)["cases"] == [{"name": "Hello", "steps": STEPS}]


def test_save_as_test_retains_history_before_an_interrupting_follow_up(api, lab):
    lab.set_replies(stream_calls(OSLO), stream_text("Which city?"), stream_calls(OSLO))
    run = api.finish_run(build_spec())
    for step in STEPS:
        run = post_and_wait(api, run, "messages", {"prompt": step["prompt"]})
    [case] = get_saved_test(api, run)["cases"]
    assert case["steps"] == STEPS
    assert [message["role"] for message in case["messages"]] == ["user", "assistant", "tool"]


def test_run_with_unsent_step_retains_its_steps_everywhere(api, lab):
    lab.set_replies(stream_calls(OSLO))
    run = api.finish_run(build_spec(prompt=None, steps=STEPS, judge="lab/j"))
    [lane] = run["lanes"]
    assert (run["title"], lane["passed"]) == ("Hello", False)
    assert lane["failures"][-1].startswith("Step 2 of 2 was not sent")
    assert get_saved_test(api, run)["cases"][0]["steps"] == STEPS
    assert get_saved_test(api, run, 1)["cases"][0]["steps"] == [
        {"prompt": "Hello", "expect": [OSLO_CALL]},
        {"prompt": "Zanzibar?"},
    ]
    assert [entry["id"] for entry in api.get("/api/history?q=zanzibar").json()["runs"]] == [
        run["id"]
    ]
    assert "Zanzibar?" in get_shared_page(api, run)
    lane_path = f"/api/runs/{run['id']}/lanes/{lane['id']}"
    assert "only the first of the 2 `steps`" in api.get(f"{lane_path}/code").json()["python"]
    plan = api.post(f"{lane_path}/why/plan", {"attempts": 1}).json()
    assert plan["min_requests"] == 2 * plan["attempts"]
    assert "forced" not in [change["key"] for change in plan["changes"]]
    other = api.finish_run(
        build_spec(prompt=None, steps=[STEPS[0], STEPS[1] | {"prompt": "B"}], judge="lab/j")
    )
    changes = compute_run_diff(*(Run.objects.get(id=item["id"]) for item in (run, other)))["spec"]
    assert [change["pointer"] for change in changes] == ["/steps/1/prompt"]


def test_lane_without_a_verdict_is_unjudged(api, lab):
    lab.set_replies(stream_text("Hello."), model="m")
    lab.set_replies(PROVIDER_ERROR, model="j")
    fields = {"judge": "lab/j", "expect": {"rubric": "Polite"}, "retries": 0}
    run = api.finish_run(build_spec(**fields))
    [lane] = run["lanes"]
    assert (lane["passed"], lane["verdict"]["code"]) == (None, "unjudged")
    assert Run.objects.get(id=run["id"]).outcome == "error"
    assert get_comparison(api, run)["finding"].startswith("1 could not be judged.")
    assert "Not judged" in get_shared_page(api, run)
    result = wait_for_result(api, start_suite(api, documents.dump_yaml(build_spec(**fields))))
    assert [entry["outcome"] for entry in result["results"]] == ["outage"]
    assert result["passed"] is False


@pytest.mark.parametrize("k", [2, 3, 4])
def test_pass_hat_k_is_unbiased(k):
    mean = sum(
        prod(0.7 if passed else 0.3 for passed in outcomes)
        * PassCount(sum(outcomes), 4).estimate_pass_hat_k(k)
        for outcomes in product([True, False], repeat=4)
    )
    assert mean == pytest.approx(0.7**k)


def test_scorecard_reports_pass_hat_k_for_the_most_common_repeats():
    def build_model(*cases):
        outcomes = {"p": "passed", "f": "failed", "o": "outage"}
        rows = [
            CaseAttempts(
                "", "", [Attempt(0, index, outcomes[key]) for index, key in enumerate(case)]
            )
            for case in cases
        ]
        column = {"label": "A", "unjudged": 0, "conclusive": True, "meets_bar": True}
        return scorecard.build_scorecard([column | {"local": True, "simulated": False}], rows)[
            "models"
        ][0]

    model = build_model("ppp", "ppf", "ppo", "pppf", "p")
    assert model["pass_hat_k"] == {"k": 3, "rate": pytest.approx(1.25 / 3), "cases": 3}
    assert build_model("p", "f")["pass_hat_k"] is None
    columns = {
        column.header: list(column.cells) for column in terminal._build_score_table([model]).columns
    }
    assert columns["pass^3"] == ["42%"]


def test_decision_card_shows_pass_hat_k(api, lab, owner):
    lab.set_replies(stream_text("Hello."))
    source = documents.dump_yaml(build_spec(expect=[], repeats=2))
    result = wait_for_result(api, start_suite(api, source))
    assert result["models"][0]["pass_hat_k"] == {"k": 2, "rate": 1, "cases": 1}
    api.client.force_login(owner)
    assert "pass^2</th>" in api.get(result["url"]).content.decode()
