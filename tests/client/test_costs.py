import pytest

from workspace.client import costs
from workspace.connections.connection_settings import Provider, ProviderOptions
from workspace.connections.endpoint import Endpoint
from workspace.llm import catalog, translate
from workspace.llm.types import (
    AssistantMessage,
    Features,
    Image,
    Native,
    Request,
    Text,
    ToolCall,
    ToolMessage,
    ToolResult,
    Usage,
    UserMessage,
)


def build_endpoint(model, price_provider="anthropic"):
    profile = catalog.get_profile("anthropic", model, preset="anthropic")
    return Endpoint(profile, "", "anthropic", price_provider=price_provider)


def test_calculate_cost_discounts_cached_tokens():
    sonnet = build_endpoint("claude-sonnet-4-5")
    assert costs.calculate_cost(sonnet, Usage(1000, 100)) == pytest.approx(0.0045)
    assert costs.calculate_cost(sonnet, Usage(1000, 100, cache_read=1000)) == pytest.approx(0.0018)


def test_calculate_cost_returns_none_for_unknown_price():
    assert costs.calculate_cost(build_endpoint("no-such-model"), Usage(10, 10)) is None
    assert costs.calculate_cost(build_endpoint("claude-sonnet-4-5", None), Usage(10, 10)) is None
    assert costs.calculate_cost(build_endpoint("claude-sonnet-4-5"), None) is None


def test_calculate_cost_prefers_reported_cost():
    assert costs.calculate_cost(build_endpoint("claude-sonnet-4-5"), Usage(10, 10, cost=0.5)) == 0.5


QUESTION = UserMessage((Text("字" * 5000),))
IMAGE = Image("https://images.example/a.png")


def get_max_cost(preset, model, prices=None, **settings):
    options = ProviderOptions(preset=preset, prices=prices or {})
    target = Provider(preset, options, "file", preset, True, key="key").build_endpoint(model)
    request = Request(**{"model": model, "messages": (QUESTION,), "max_tokens": 2000} | settings)
    return costs.calculate_max_cost(target, translate.prepare_request(request, target.profile))


def test_max_cost_covers_cache_writes_and_default_max_tokens():
    max_cost = costs.calculate_cost(
        build_endpoint("claude-sonnet-4-5"), Usage(17_000, 16_000, cache_write=17_000)
    )
    assert get_max_cost("anthropic", "claude-sonnet-4-5", max_tokens=None) >= max_cost


def test_max_cost_covers_replayed_reasoning():
    sonnet = build_endpoint("claude-sonnet-4-5")
    thinking = {"type": "redacted_thinking", "data": "x" * 100_000}
    answer = AssistantMessage("Hi", native=Native(sonnet.profile.origin, {"content": [thinking]}))
    max_cost = get_max_cost("anthropic", "claude-sonnet-4-5", messages=(QUESTION, answer, QUESTION))
    assert max_cost >= costs.calculate_cost(sonnet, Usage(100_000, 2000))


def test_max_cost_covers_images_in_tool_results():
    call = AssistantMessage(tool_calls=(ToolCall("a", "f", {}),))
    results = ToolMessage((ToolResult("a", "f", "", images=(IMAGE,) * 10),))
    max_cost = get_max_cost("openai", "gpt-4o-mini", messages=(QUESTION, call, results))
    assert max_cost >= costs.calculate_cost(
        build_endpoint("gpt-4o-mini", "openai"), Usage(481_690, 2000)
    )


@pytest.mark.parametrize(
    ("preset", "model", "settings"),
    [
        ("openai", "gpt-4o", {"max_tokens": None}),
        ("openai", "gpt-4o", {"raw": {"service_tier": "priority"}}),
        ("openai", "gpt-4o", {"features": Features(web_search=True)}),
        ("openai", "unlisted", {}),
        ("openai-chat", "gpt-4o-search-preview", {}),
        ("openrouter", "openai/gpt-4o", {}),
        ("xai", "grok-4.3", {}),
        ("gemini", "gemini-2.5-flash", {"messages": (UserMessage((IMAGE,)),)}),
    ],
)
def test_max_cost_is_none_without_token_bound(preset, model, settings):
    assert get_max_cost(preset, model, **settings) is None


def test_max_cost_uses_configured_prices():
    prices = {"*": {"input": 0, "output": 500}}
    assert get_max_cost("openrouter", "a/b", prices) == 1
