"""Save as test and Why retain a run's environment, and run no call without approval."""

import pytest

from tests.runs.environments.conftest import pay, script_turns
from tests.support.shop_environment import build_shop_toml
from workspace.common import documents

SPEC = {"models": ["lab/m"], "prompt": "Pay 30.", "environment": "shop"}
PAYMENT = {"name": "pay", "arguments": {"amount": 30}}


@pytest.fixture
def finish_payment(shop, provider, configure):
    def finish(auto_approve, **fields):
        configure(provider.to_toml() + build_shop_toml(auto_approve=auto_approve))
        provider.set_replies(script_turns([pay(30)], "Paid."))
        run = shop.api.finish_run(SPEC | fields, "" if auto_approve else "?run_tools=true")
        return run, f"/api/runs/{run['id']}/lanes/{run['lanes'][0]['id']}/why/plan"

    return finish


def test_saved_test_retains_the_environment_without_mock_results(api, finish_payment):
    run, _ = finish_payment(auto_approve=True)
    [test] = api.get(f"/api/runs/{run['id']}/tests").json()["tests"]
    suite = documents.load_document(test["source"])
    assert (suite["environment"]["name"], suite.get("results")) == ("shop", None)
    assert suite["cases"][0]["expect"] == [PAYMENT]


@pytest.mark.parametrize(("auto_approve", "status"), [(True, 200), (False, 400)])
def test_experiment_on_a_state_requires_auto_approve(api, finish_payment, auto_approve, status):
    _, path = finish_payment(auto_approve, expect={"state": {"balance": 1}})
    response = api.post(path, {})
    assert (response.status_code, b"auto_approve" in response.content) == (status, not auto_approve)


def test_experiment_omits_an_environment_that_needs_approval(api, finish_payment):
    _, path = finish_payment(auto_approve=False, expect=[PAYMENT])
    plan = api.post(path, {}).json()
    assert plan["max_requests"] == plan["attempts"]
