import pytest

from tests.support.fake_provider import stream_calls, stream_text
from tests.support.samples import OSLO, build_spec


@pytest.fixture
def priced_lab(provider, configure):
    configure(provider.to_toml(preset="openai", api_key_env="PATH"))
    return provider


def estimate_action(api, run, action, **body):
    return api.post(f"/api/runs/{run['id']}/estimate", {"action": action, **body}).json()


def test_estimate_counts_the_lanes_that_an_action_sends(api, lab):
    lab.set_replies(stream_calls(OSLO), model="a")
    lab.set_replies(stream_text("No."), model="b")
    run = api.finish_run(build_spec("lab/a", "lab/b", repeats=2))
    lane = run["lanes"][0]
    bodies = {
        "again": {},
        "messages": {"prompt": "More?"},
        "continue": {},
        "retry": {"lane": lane["id"]},
        "results": {"lane": lane["id"], "call": "call_0"},
        "fork": {"turn": lane["turns"][0]["id"], "models": ["lab/x", "lab/y", "lab/z"]},
    }
    counts = [estimate_action(api, run, name, **body)["lanes"] for name, body in bodies.items()]
    assert (counts, len(lab.requests)) == ([4, 4, 0, 1, 2, 6], 4)


def test_follow_up_estimate_includes_the_conversation(api, priced_lab):
    priced_lab.set_replies(stream_text("word " * 20_000))
    run = api.finish_run(build_spec("lab/gpt-4o"))
    first_cost = estimate_action(api, run, "again")["cost"]
    assert estimate_action(api, run, "messages", prompt="More?")["cost"] > 10 * first_cost


def test_estimate_is_a_range_when_results_are_automatic(api, priced_lab):
    single_turn, with_results = (
        api.post("/api/estimate", build_spec("lab/gpt-4o", max_turns=4, **fields)).json()
        for fields in ({}, {"results": {"get_weather": {"result": 4}}})
    )
    assert single_turn["cost_high"] == single_turn["cost"] == with_results["cost"]
    assert with_results["cost_high"] >= 4 * with_results["cost"]


def test_follow_up_estimate_skips_a_removed_connection(api, provider, configure):
    configure(provider.to_toml() + provider.to_toml("removed"))
    provider.set_replies(stream_text("Hi."))
    run = api.finish_run(build_spec("lab/a", "removed/b"))
    configure(provider.to_toml())
    assert estimate_action(api, run, "messages", prompt="More?")["lanes"] == 1
