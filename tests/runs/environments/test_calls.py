import json

import pytest

from tests.runs.environments.conftest import pay, script_turns
from tests.support.servers import wait_until
from tests.support.shop_environment import build_shop_toml


def test_lane_executes_its_calls_in_order_on_its_own_instance(shop, provider):
    provider.set_replies(script_turns([pay(10), pay(10), pay(5)], "Paid."))
    run = shop.finish_run("?run_tools=true", repeats=3, expect={"state": {"balance": 75}})
    for lane in run["lanes"]:
        results = lane["turns"][1]["input"][0]["results"]
        assert [result["content"]["balance"] for result in results] == [90, 80, 75]
        assert (lane["state"], lane["passed"]) == ({"balance": 75}, True)
        assert lane["session"]["lost_reason"] is None
    assert len(shop.list_payments()) == 9


def test_lane_without_calls_has_the_initial_state(shop, provider):
    provider.set_replies(script_turns("No."))
    [lane] = shop.finish_run(expect={"state": {"balance": 90}})["lanes"]
    assert (lane["state"], lane["passed"]) == ({"balance": 100}, False)


@pytest.mark.parametrize(("balance", "passed"), [(90, True), (100, False)])
def test_state_is_not_judged_while_a_call_awaits_approval(shop, provider, balance, passed):
    provider.set_replies(script_turns([pay(10)], "Paid."))
    run = shop.finish_run(expect={"state": {"balance": balance}})
    [lane] = run["lanes"]
    assert (lane["passed"], "awaits approval" in lane["failures"][0]) == (None, True)
    [lane] = shop.finish_action(run, "approve", call=lane["waiting"][0])["lanes"]
    assert lane["passed"] is passed


def test_estimate_includes_the_imported_tools(shop):
    spec = {"models": ["openai/gpt-4o"], "prompt": "Pay."}
    without_tools, with_tools = (
        shop.api.post("/api/estimate", spec | fields).json()["cost"]
        for fields in ({}, {"environment": "shop"})
    )
    assert with_tools > without_tools


def test_spec_definition_and_mock_result_take_precedence(auto_shop, provider):
    provider.set_replies(script_turns([pay(1), pay(2)], "Paid."))
    tool = {"name": "pay", "description": "Mine.", "parameters": {"type": "object"}}
    results = {"pay": [{"when": {"amount": 1}, "result": "mocked"}]}
    auto_shop.finish_run(tools=[tool], results=results)
    sent_tools = {t["function"]["name"]: t["function"] for t in provider.requests[0].body["tools"]}
    assert sent_tools["pay"]["description"] == "Mine."
    assert "crash" in sent_tools
    assert auto_shop.list_payments() == [2]


def test_calls_wait_for_approval_in_order_and_per_lane(shop, provider):
    provider.set_replies(script_turns([pay(10), pay(20)], "Paid."))
    run = shop.finish_run(repeats=2)
    first, second = run["lanes"][0]["waiting"]
    assert shop.list_payments() == []
    assert shop.post_action(run, "approve", call=second).status_code == 409
    run = shop.finish_action(run, "approve", call=first)
    assert shop.post_action(run, "approve", call=first).status_code == 409
    assert [lane["state"]["balance"] for lane in run["lanes"]] == [90, 100]
    assert run["lanes"][0]["call_states"][first]["status"] == "done"
    run = shop.finish_action(run, "results", call=second, error="Denied.")
    assert [len(lane["turns"]) for lane in run["lanes"]] == [2, 1]
    assert shop.list_payments() == [10]


def test_approval_runs_the_call_in_all_listed_lanes(shop, provider):
    provider.set_replies(script_turns([pay(10)], "Paid."))
    run = shop.finish_run(repeats=3)
    run = shop.finish_action(
        run, "approve", call=run["lanes"][0]["waiting"][0], other_lanes=[run["lanes"][2]["id"]]
    )
    assert [lane["state"]["balance"] for lane in run["lanes"]] == [90, 100, 90]


def test_follow_up_uses_the_same_instance(auto_shop, provider):
    provider.set_replies(script_turns([pay(10)], "Paid.", [pay(20)], "Paid."))
    run = auto_shop.finish_action(auto_shop.finish_run(), "messages", prompt="Again.")
    assert run["lanes"][0]["state"] == {"balance": 70}


def test_turning_off_run_tools_overrides_auto_approve(auto_shop, provider):
    provider.set_replies(script_turns("Hello.", [pay(20)], "Paid."))
    run = auto_shop.finish_run()
    assert run["auto_approve"]
    auto_shop.api.send_request("PATCH", f"/api/runs/{run['id']}", {"run_tools": False})
    assert auto_shop.finish_action(run, "messages", prompt="Pay.")["lanes"][0]["waiting"]
    assert auto_shop.list_payments() == []


def test_exception_is_an_error_result_without_its_traceback(auto_shop, provider):
    provider.set_replies(script_turns([pay(500)], "Sorry."))
    [lane] = auto_shop.finish_run()["lanes"]
    assert lane["status"] == "done"
    assert "in pay" in lane["session"]["tracebacks"][0]["text"]
    sent_result = provider.requests[1].body["messages"][-1]["content"]
    assert "insufficient funds" in sent_result
    assert "shop_environment" not in sent_result


def test_crash_fails_only_its_lane_and_the_call_can_be_retried(auto_shop, provider):
    provider.set_replies(script_turns([("crash", "{}"), pay(1)], "Done."), model="a")
    provider.set_replies(script_turns([pay(10)], "Paid."), model="b")
    run = auto_shop.finish_run(models=["lab/a", "lab/b"], expect={"state": {"balance": 90}})
    crashed, other = run["lanes"]
    assert (crashed["error"]["kind"], crashed["verdict"]["code"]) == ("tool", "error")
    [(call_id, state)] = crashed["call_states"].items()
    assert "may or may not have run" in state["error"]
    assert other["passed"]
    run = auto_shop.finish_action(run, "approve", call=call_id)
    assert run["lanes"][0]["call_states"][call_id]["status"] == "failed"
    assert auto_shop.list_payments() == [10]


@pytest.mark.parametrize("first_turn", ["Hello.", [pay(1)]])
def test_constructor_error_fails_the_lane(auto_shop, provider, first_turn):
    provider.set_replies(script_turns(first_turn))
    [lane] = auto_shop.finish_run(environment={"name": "shop", "config": {"balance": -1}})["lanes"]
    assert "must not be negative" in lane["error"]["message"]
    assert "in __init__" in lane["session"]["tracebacks"][0]["text"]
    assert lane["call_states"] == {}


def test_stopped_lane_stores_the_running_call_and_skips_the_next(auto_shop, provider, tmp_path):
    path = tmp_path / "release"
    wait_call = ("wait_for_file", json.dumps({"path": str(path)}))
    provider.set_replies(script_turns([wait_call, pay(10)], "Paid."))
    api = auto_shop.api
    run = api.start_run(auto_shop.build_spec())
    wait_until((tmp_path / "release.started").exists)
    [lane] = api.post(f"/api/runs/{run['id']}/cancel").json()["lanes"]
    assert lane["call_states"][lane["waiting"][0]] == {"status": "running"}
    path.touch()
    [lane] = api.wait_for_run(run)["lanes"]
    assert lane["status"] == "cancelled"
    assert [state["result"]["content"] for state in lane["call_states"].values()] == ["found"]
    assert auto_shop.list_payments() == []
    run = auto_shop.finish_action(run, "approve", call=lane["waiting"][0])
    assert run["lanes"][0]["state"] == {"balance": 90}


def test_spec_cannot_name_a_target(shop):
    for environment in ("os:system", {"name": "shop", "target": "os:system"}):
        response = shop.api.post("/api/runs", shop.build_spec(environment=environment))
        assert response.status_code == 400


def test_removed_auto_approve_applies_to_an_existing_run(auto_shop, provider, configure):
    provider.set_replies(script_turns("Hello.", [pay(20)], "Paid."))
    run = auto_shop.finish_run()
    configure(provider.to_toml() + build_shop_toml())
    assert auto_shop.finish_action(run, "messages", prompt="Pay.")["lanes"][0]["waiting"]
