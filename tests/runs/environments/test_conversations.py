import json

from tests.runs.environments.conftest import pay, script_turns
from tests.support.conversations import SERVER_ERROR, stream_verdict
from tests.support.suite_samples import start_suite, wait_for_result

STEPS = [
    {"prompt": "Pay 1.", "expect": {"state": {"balance": 99}}},
    {"prompt": "Pay 2.", "expect": {"state": {"balance": 97}}},
]
TURNS = script_turns([pay(1)], "Paid.", [pay(2)], "Paid.")


def test_steps_continue_after_approvals_and_retain_step_states(shop, provider):
    provider.set_replies(TURNS)
    run = shop.finish_run(prompt=None, steps=STEPS)
    for _ in STEPS:
        assert run["lanes"][0]["passed"] is False
        run = shop.finish_action(run, "approve", call=run["lanes"][0]["waiting"][0])
    assert (run["lanes"][0]["failures"], run["lanes"][0]["passed"]) == ([], True)


def test_resume_judges_without_repeating_calls(auto_shop, provider, api):
    provider.set_replies(TURNS)
    provider.set_replies(SERVER_ERROR, stream_verdict(True), model="judge")
    suite = auto_shop.build_spec(judge="lab/judge", retries=0)
    del suite["prompt"]
    suite["cases"] = [{"steps": STEPS, "expect": {"rubric": "It pays."}}]
    path = start_suite(api, json.dumps(suite), models=["lab/a"])
    assert wait_for_result(api, path)["outages"] == 1
    api.post(f"{path}/resume", {})
    assert (wait_for_result(api, path)["passed"], auto_shop.list_payments()) == (True, [1, 2])
