import pytest

from tests.runs.environments.conftest import pay, script_turns
from tests.support.servers import wait_until
from workspace.runs.execution.session_registry import get_session_registry
from workspace.runs.executors import get_environment_pool
from workspace.runs.models import Lane
from workspace.runtime import tasks

TWO_PAYMENTS = script_turns([pay(10)], "Paid.", [pay(20)], "Paid.")


def evict_instances(shop, run):
    def close_instances():
        for instance in list(get_environment_pool()._instances):
            instance.close("it was idle for 1800 seconds")

    tasks.call_soon(close_instances)
    wait_until(lambda: shop.api.get_run(run)["lanes"][0]["session"]["lost_reason"])
    return run


def restart_process(shop, run):
    """Leave the stored lane as a process that was killed would."""
    lane = Lane.objects.get(run=run["id"])
    lane.session["process"] = "other-host|1|0"
    lane.save()
    tasks.call_soon(get_session_registry().close_lane, lane.id)
    return run


def fork_run(shop, run):
    body = {"turn": run["lanes"][0]["turns"][-1]["id"]}
    return shop.api.wait_for_run(shop.api.post(f"/api/runs/{run['id']}/fork", body).json())


def export_and_import(shop, run):
    exported = shop.api.get(f"/api/runs/{run['id']}/export")
    response = shop.api.post("/api/imports", exported.getvalue())
    assert response.status_code == 201, response.content
    return shop.api.get_run(response.json())


@pytest.mark.parametrize("lose_state", [evict_instances, restart_process, fork_run])
def test_lost_state_blocks_calls_until_replay_is_approved(auto_shop, provider, lose_state):
    provider.set_replies(TWO_PAYMENTS)
    run = lose_state(auto_shop, auto_shop.finish_run(expect={"state": {"balance": 70}}))
    assert auto_shop.api.get_run(run)["lanes"][0]["session"]["lost_reason"]

    run = auto_shop.finish_action(run, "messages", prompt="Again.")
    [lane] = run["lanes"]
    assert (lane["error"]["kind"], lane["verdict"]["code"]) == ("state_lost", "error")
    assert auto_shop.post_action(run, "approve", call=lane["waiting"][0]).status_code == 409
    assert auto_shop.list_payments() == [10]

    run = auto_shop.finish_action(run, "replay")
    [lane] = run["lanes"]
    assert (lane["state"], lane["passed"]) == ({"balance": 70}, True)
    assert lane["session"]["lost_reason"] is None
    assert lane["session"]["replay"] == {"call_count": 1, "difference_count": 0, "differences": []}
    assert auto_shop.post_action(run, "replay").status_code == 409
    assert auto_shop.list_payments() == [10, 10, 20]


def test_fork_without_calls_has_no_state_and_is_not_judged(auto_shop, provider):
    provider.set_replies(TWO_PAYMENTS)
    run = fork_run(auto_shop, auto_shop.finish_run(expect={"state": {"balance": 90}}))
    assert (run["lanes"][0]["state"], run["lanes"][0]["passed"]) == (None, None)
    assert auto_shop.finish_action(run, "replay")["lanes"][0]["passed"]


def test_fork_before_the_first_call_loses_nothing(auto_shop, provider):
    provider.set_replies(script_turns("Hello.", [pay(10)], "Paid."))
    run = auto_shop.finish_action(auto_shop.finish_run(), "messages", prompt="Pay.")
    body = {"turn": run["lanes"][0]["turns"][1]["id"]}
    fork = auto_shop.api.post(f"/api/runs/{run['id']}/fork", body).json()
    assert auto_shop.api.wait_for_run(fork)["lanes"][0]["state"] == {"balance": 90}


def test_imported_run_and_its_fork_never_auto_approve(auto_shop, provider):
    provider.set_replies(TWO_PAYMENTS)
    run = export_and_import(auto_shop, auto_shop.finish_run())
    assert run["lanes"][0]["state"] == {"balance": 90}
    assert "imported" in run["lanes"][0]["session"]["lost_reason"]
    auto_shop.finish_action(run, "replay")
    assert auto_shop.finish_action(run, "messages", prompt="Again.")["lanes"][0]["waiting"]
    repeated = auto_shop.api.post(f"/api/runs/{run['id']}/again").json()
    assert auto_shop.api.wait_for_run(repeated)["lanes"][0]["waiting"]
    assert auto_shop.list_payments() == [10, 10]


def test_import_retains_the_results_of_a_partly_approved_turn(shop, provider):
    provider.set_replies(script_turns([pay(10), pay(20)], "Paid."))
    run = shop.finish_run()
    first, second = run["lanes"][0]["waiting"]
    run = export_and_import(shop, shop.finish_action(run, "approve", call=first))
    assert run["lanes"][0]["call_states"][first]["result"]["content"] == {"balance": 90}
    shop.finish_action(run, "replay")
    assert shop.finish_action(run, "approve", call=second)["lanes"][0]["state"] == {"balance": 70}


def test_replay_skips_denied_calls_and_reports_a_different_result(shop, provider):
    provider.set_replies(script_turns([pay(10), ("read_clock", "{}")], "Done."))
    run = shop.finish_run()
    payment, clock = run["lanes"][0]["waiting"]
    shop.finish_action(run, "results", call=payment, error="Denied.")
    evict_instances(shop, shop.finish_action(run, "approve", call=clock))
    [difference] = shop.finish_action(run, "replay")["lanes"][0]["session"]["replay"]["differences"]
    assert difference["name"] == "read_clock"
    assert int(difference["original"]) < int(difference["replayed"])
    link = shop.api.post(f"/api/runs/{run['id']}/share").json()["url"]
    assert b"1 different result" in shop.api.client.get(link).getvalue()
    assert shop.list_payments() == []


def test_restart_sends_the_first_message_to_a_new_instance(auto_shop, provider):
    provider.set_replies(TWO_PAYMENTS)
    run = auto_shop.finish_action(auto_shop.finish_run(), "messages", prompt="Again.")
    assert auto_shop.post_action(run, "restart").status_code == 409
    [lane] = auto_shop.finish_action(evict_instances(auto_shop, run), "restart")["lanes"]
    assert (len(lane["turns"]), lane["state"]) == (2, {"balance": 90})
    assert lane["session"]["lost_reason"] is None


def test_regenerate_loses_the_state_only_if_it_removes_executed_calls(shop, provider):
    provider.set_replies(script_turns([pay(10)], [pay(20), pay(30)], "Paid."))
    run = shop.finish_run()
    run = shop.finish_action(run, "approve", call=run["lanes"][0]["waiting"][0])
    run = shop.finish_action(run, "retry")
    assert run["lanes"][0]["session"]["lost_reason"] is None
    shop.finish_action(run, "approve", call=run["lanes"][0]["waiting"][0])
    [lane] = shop.finish_action(run, "retry")["lanes"]
    assert (lane["error"]["kind"], lane["state"]) == ("state_lost", None)
    [lane] = shop.finish_action(run, "replay")["lanes"]
    assert (lane["state"], len(lane["waiting"])) == ({"balance": 90}, 2)
    assert shop.list_payments() == [10, 20, 10]


def test_crash_loses_the_state_and_replay_does_not_repeat_the_failed_call(auto_shop, provider):
    provider.set_replies(script_turns([pay(10), ("crash", "{}")], "Done."))
    run = auto_shop.finish_run()
    assert run["lanes"][0]["state"] is None
    assert run["lanes"][0]["session"]["lost_reason"]
    [lane] = auto_shop.finish_action(run, "replay")["lanes"]
    assert lane["state"] == {"balance": 90}
    assert lane["call_states"][lane["waiting"][0]]["status"] == "failed"


def test_deleting_a_run_closes_its_instances(auto_shop, provider):
    provider.set_replies(TWO_PAYMENTS)
    run = auto_shop.finish_run()
    assert get_session_registry().groups
    auto_shop.api.delete(f"/api/history/{run['id']}")
    wait_until(lambda: not get_session_registry().groups)
