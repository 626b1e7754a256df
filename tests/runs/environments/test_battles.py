import json

from tests.runs.environments.conftest import pay, script_turns
from tests.support.arena import POOL, cast_vote, find_side, run_battle
from tests.support.shop_environment import build_shop_toml


def test_battle_runs_steps_on_separate_instances_and_stays_blind(api, shop, provider, configure):
    arena_toml = f"[arena]\nmodels = {json.dumps(POOL)}\n"
    configure(provider.to_toml() + build_shop_toml(auto_approve=True) + arena_toml)
    provider.set_replies(script_turns("How much?", [pay(10)], "Paid."), model="kestrel-7b")
    provider.set_replies(script_turns("How much?", [pay(70)], "Overpaid."), model="osprey-9b")
    spec = shop.build_spec(steps=[{"prompt": "Pay."}, {"prompt": "Ten."}])
    del spec["models"], spec["prompt"]

    battle = run_battle(api, spec)
    assert (battle["status"], sorted(shop.list_payments())) == ("ready", [10, 70])
    assert not any(model.removeprefix("lab/") in json.dumps(battle) for model in POOL)

    run_url = cast_vote(api, battle, find_side(battle, "Paid.")).json()["run"]
    lanes = api.get_run({"id": run_url.rpartition("/")[2]})["lanes"]
    assert {lane["model"]: lane["state"]["balance"] for lane in lanes} == {POOL[0]: 90, POOL[1]: 30}
