"""Costs of recorded replies, against the usage extractors of genai-prices."""

import json
from dataclasses import replace

import genai_prices
import pytest

from tests.support.dialects import recordings
from tests.support.dialects.translation import decode_with_events, prepare_dialect_request
from workspace.client import costs
from workspace.connections.endpoint import Endpoint
from workspace.llm import catalog


def get_usage_document(case):
    """Return the JSON object of the response that holds its final usage, or None."""
    body = case["response"].get("body", "")
    lines = [line[5:] for line in body.splitlines() if line.startswith("data:") and "{" in line]
    if not lines:
        document = json.loads(body or "{}")
        return document if isinstance(document, dict) and document else None
    merged = {}
    for frame in map(json.loads, lines):
        for document in (frame, *map(frame.get, ("message", "response", "delta", "x_groq"))):
            for key, value in document.items() if isinstance(document, dict) else ():
                if value and key == "usage" and case["dialect"] == "anthropic":
                    merged[key] = merged.get(key, {}) | value
                elif value:
                    merged[key] = value
    return merged


@pytest.mark.parametrize(
    ("dialect", "recorded_provider", "provider_id", "api_flavor"),
    [
        ("openai-chat", "openai", "openai", "chat"),
        ("openai-chat", "azure", "azure", "chat"),
        ("openai-chat", "groq", "groq", "default"),
        ("openai-chat", "mistral", "mistral", "default"),
        ("openai-chat", "deepseek", "deepseek", "chat"),
        ("openai-chat", "xai", "x-ai", "chat"),
        ("openai-responses", "openai", "openai", "responses"),
        ("openai-responses", "xai", "x-ai", "responses"),
        ("anthropic", "anthropic", "anthropic", "default"),
        ("gemini", "google", "google", "default"),
        ("cohere", "cohere", "cohere", "default"),
        ("bedrock", "bedrock", "aws", "default"),
    ],
)
def test_price_matches_extractor(dialect, recorded_provider, provider_id, api_flavor):
    actual_costs, expected_costs = {}, {}
    for case in recordings.load_cases(dialect):
        if case["provider"] != recorded_provider or not case["expect"]["usage"]:
            continue
        if not (document := get_usage_document(case)):
            continue
        usage = decode_with_events(
            prepare_dialect_request(dialect), [recordings.get_response_body(case)]
        )[0].usage
        try:
            extracted = genai_prices.extract_usage(
                {"model": case["model"]} | document, provider_id=provider_id, api_flavor=api_flavor
            )
        except LookupError:  # the model is not in the price list
            continue
        profile = catalog.get_profile("lab", case["model"], dialect=dialect)
        endpoint = Endpoint(profile, "", "lab", price_provider=provider_id)
        context = {"service_tier": document.get("service_tier", "")}
        actual_costs[case["id"]] = costs.calculate_cost(endpoint, replace(usage, cost=None))
        expected_costs[case["id"]] = float(extracted.calc_price(price_context=context).total_price)
    assert expected_costs
    assert actual_costs == pytest.approx(expected_costs)
