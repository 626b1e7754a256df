"""The cost of a turn, from the provider's reply to the run's JSON."""

import json

import pytest

from tests.support.fake_provider import build_json_response, stream_text

SPEC = {"prompt": "hi", "retries": 0}
MILLION = 1_000_000


def build_chat_reply(model="", service_tier=None, **usage):
    choice = {"message": {"content": "Hi"}, "finish_reason": "stop"}
    usage = {"prompt_tokens": MILLION, "completion_tokens": 0} | usage
    return {"model": model, "service_tier": service_tier, "choices": [choice], "usage": usage}


def build_anthropic_reply(**usage):
    usage = {"input_tokens": 0, "output_tokens": 0} | usage
    return {"type": "message", "content": [], "stop_reason": "end_turn", "usage": usage}


@pytest.fixture
def run_turn(api, provider, configure):
    def execute_turn(preset, model, reply, dialect="openai-chat"):
        configure(provider.to_toml(preset=preset, dialect=dialect))
        provider.set_replies(build_json_response(reply))
        return api.finish_run(SPEC | {"models": [f"lab/{model}"]})["lanes"][0]["turns"][0]

    return execute_turn


def test_cohere_cost_uses_billed_units(run_turn):
    usage = {
        "tokens": {"input_tokens": 1546, "output_tokens": 38},
        "billed_units": {"input_tokens": 87, "output_tokens": 24},
        "cached_tokens": 1024,
    }
    reply = {"finish_reason": "COMPLETE", "message": {}, "usage": usage}
    turn = run_turn("cohere", "command-a-03-2025", reply, "cohere")
    assert turn["cost"] == pytest.approx(0.0004575)
    assert turn["usage"] == {"input": 1546, "output": 38}
    assert turn["usage_details"].keys() == {"cache_read", "cache_write", "reasoning", "cost"}


@pytest.mark.parametrize(
    ("preset", "requested_model", "response_model", "priced_model"),
    [
        ("mistral", "mistral-large-latest", "mistral-large-latest", "mistral-large-4"),
        ("mistral", "mistral-large-latest", "mistral-large-2512", "mistral-large-2512"),
        ("azure", "my-deployment", "gpt-4o-mini-2024-07-18", "gpt-4o-mini"),
        ("openai-chat", "gpt-4o-mini", "unlisted", "gpt-4o-mini"),
    ],
)
def test_cost_uses_response_model(run_turn, preset, requested_model, response_model, priced_model):
    expected_cost = run_turn(preset, priced_model, build_chat_reply())["cost"]
    assert expected_cost
    turn = run_turn(preset, requested_model, build_chat_reply(response_model))
    assert turn["cost"] == expected_cost


@pytest.mark.parametrize(("is_byok", "expected_cost"), [(True, 0.26), (False, 0.01)])
def test_openrouter_byok_cost_includes_upstream_cost(run_turn, is_byok, expected_cost):
    details = {"upstream_inference_cost": 0.25}
    reply = build_chat_reply(cost=0.01, is_byok=is_byok, cost_details=details)
    assert run_turn("openrouter", "a/b", reply)["cost"] == pytest.approx(expected_cost)


def test_xai_cost_uses_reported_ticks(run_turn):
    reply = build_chat_reply(cost_in_usd_ticks=2_500_000_000)
    assert run_turn("xai", "grok-4.3", reply)["cost"] == pytest.approx(0.25)


def test_cost_uses_service_tier(run_turn):
    standard, flex = (
        run_turn("openai-chat", "gpt-5", build_chat_reply(service_tier=tier))["cost"]
        for tier in ("default", "flex")
    )
    assert flex == pytest.approx(standard / 2)


def test_anthropic_cost_includes_one_hour_cache_writes_and_searches(run_turn):
    reply = build_anthropic_reply(
        cache_creation_input_tokens=1000,
        cache_creation={"ephemeral_1h_input_tokens": 1000},
        server_tool_use={"web_search_requests": 2},
    )
    turn = run_turn("anthropic", "claude-sonnet-4-5", reply, "anthropic")
    assert turn["cost"] == pytest.approx(0.006 + 0.02)


def test_configured_prices_apply_to_cost_and_estimate(api, provider, configure):
    configure(
        provider.to_toml()
        + '[providers.lab.prices]\n"*" = {input = 100, output = 100}\n'
        + '"qwen*" = {input = 2, output = 10, cache_read = 0.5}\n'
        + "qwen-free = {input = 0, output = 0}\n"
    )
    usage = {"completion_tokens": MILLION, "prompt_tokens_details": {"cached_tokens": MILLION // 2}}
    provider.set_replies(build_json_response(build_chat_reply(**usage)))
    spec = SPEC | {"models": ["lab/qwen3", "lab/other", "lab/qwen-free"]}
    assert [lane["turns"][0]["cost"] for lane in api.finish_run(spec)["lanes"]] == [11.25, 200, 0]
    estimate = api.post("/api/estimate", spec).json()
    assert (estimate["cost"] > 0, estimate["unpriced"]) == (True, [])


def test_saved_connection_stores_prices(api, provider):
    prices = {"m": {"input": 1000, "output": 0}}
    draft = {"dialect": "openai-chat", "base_url": provider.url, "prices": prices}
    assert api.send_request("PUT", "/api/providers/saved", draft).status_code < 300
    provider.set_replies(stream_text("Hi"))
    [lane] = api.finish_run(SPEC | {"models": ["saved/m"]})["lanes"]
    assert lane["turns"][0]["cost"] == pytest.approx(0.061)
    assert api.get("/api/providers").json()["connections"][0]["options"]["prices"] == prices


@pytest.mark.parametrize("price", ["{input = -1, output = 1}", "{input = 1}", "2"])
def test_invalid_price_error_names_the_model(api, provider, configure, price):
    configure(provider.to_toml() + f"prices.qwen3 = {price}")
    assert "prices.qwen3" in json.dumps(api.get("/api/providers").json()["problem"])
