import json

from tests.support.arena import SPEC, run_battle
from tests.support.fake_provider import stream_text

MODELS = ["paid/gpt-4o", "paid/gpt-4o-mini", "paid/gpt-4-turbo"]


def test_battle_estimate_covers_most_expensive_pair_and_names_no_model(
    api, provider, configure, monkeypatch
):
    monkeypatch.setenv("PAID_KEY", "test-key")
    connection = f'preset = "openai"\nbase_url = "{provider.url}/v1"\napi_key_env = "PAID_KEY"'
    pool = json.dumps([*MODELS, "paid/unpriced"])
    configure(f"[providers.paid]\n{connection}\n[arena]\nmodels = {pool}\n")
    provider.set_replies(stream_text("Hi"))
    expected_cost = api.post("/api/estimate", SPEC | {"models": MODELS[::2]}).json()["cost"]
    response = api.post("/api/arena/estimate", SPEC)
    assert (response.json()["lanes"], response.json()["cost"]) == (2, expected_cost)
    assert expected_cost > 0 and "paid/" not in response.text
    assert api.get(f"/api/battles/{run_battle(api)['id']}/estimate").json() == response.json()
