"""Cost calculation in US dollars. An unknown price is None, never zero."""

from datetime import UTC, datetime, timedelta

from workspace.client import token_bounds
from workspace.common import json_text
from workspace.connections.endpoint import MAX_TURN_SECONDS, Endpoint, TokenPrices
from workspace.llm import importers
from workspace.llm.translate import PreparedRequest
from workspace.llm.types import Request, Usage

_CHARACTERS_PER_TOKEN = 3.5
_DEFAULT_OUTPUT_TOKENS = 500
_TOKENS_PER_PRICE_UNIT = 1_000_000


def has_price_source(endpoint: Endpoint) -> bool:
    """Whether `endpoint` has configured prices, or a provider in the price list."""
    return endpoint.prices is not None or endpoint.price_provider is not None


def is_billable(status: int | None, error_kind: str | None) -> bool:
    """Return False for a request that got an HTTP error or never reached the provider."""
    if error_kind == "bad_call":
        return True  # The model generated tokens before the provider rejected them.
    return (status or 200) < 300 and error_kind not in ("connection", "setup", "budget")


def calculate_cost(
    endpoint: Endpoint, usage: Usage | None, timestamp: datetime | None = None
) -> float | None:
    """Use the configured prices, else the reported cost, else the list price at `timestamp`."""
    if usage is None or endpoint.simulated:
        return None
    billed_usage = _get_billed_usage(usage)
    if endpoint.prices is not None:
        return _calculate_configured_cost(endpoint.prices, billed_usage)
    if usage.cost is not None:
        return usage.cost
    if endpoint.price_provider is None:
        return None
    profile = endpoint.profile
    models = [profile.capabilities.priced_as or profile.model]
    # Some providers echo the requested alias, which `priced_as` resolves.
    if usage.billing.model not in ("", profile.model):
        models.insert(0, usage.billing.model)
    for model in models:
        if cost := _calculate_list_cost(endpoint.price_provider, model, billed_usage, timestamp):
            return cost
    return None


def _get_billed_usage(usage: Usage) -> Usage:
    billing = usage.billing
    return Usage(*billing.tokens, billing=billing) if billing.tokens else usage


def _calculate_configured_cost(prices: TokenPrices, usage: Usage) -> float:
    uncached_count = max(usage.input - usage.cache_read - usage.cache_write, 0)
    total = (
        uncached_count * prices.input
        + usage.cache_read * prices.cache_read
        + usage.cache_write * prices.cache_write
        + usage.output * prices.output
    )
    return total / _TOKENS_PER_PRICE_UNIT


def _calculate_list_cost(
    provider_id: str, model: str, usage: Usage, timestamp: datetime | None
) -> float:
    """Return 0 if the price list lacks `model`, or has no figures for it."""
    import genai_prices

    billing = usage.billing
    try:
        calculation = genai_prices.calc_price(
            genai_prices.Usage(
                input_tokens=usage.input,
                output_tokens=usage.output,
                cache_read_tokens=usage.cache_read,
                cache_write_tokens=usage.cache_write,
                cache_write_1h_tokens=min(billing.cache_write_1h, usage.cache_write),
                web_searches=billing.web_search_count,
            ),
            model,
            provider_id=provider_id,
            genai_request_timestamp=timestamp,
            price_context={"service_tier": billing.service_tier, "speed": billing.speed},
        )
    except (LookupError, ValueError):
        return 0
    return float(calculation.total_price)


def _measure_request_size(request: Request) -> int:
    serialized = [
        importers.serialize_tools(request.tools),
        importers.serialize_messages(request.messages),
    ]
    return len(json_text.dump_bytes([request.system, serialized, request.features.documents]))


def estimate_cost(
    endpoint: Endpoint, request: Request, output_tokens: int | None = None
) -> float | None:
    """Estimate the cost of an unsent request. `output_tokens` defaults to a typical reply's."""
    if not has_price_source(endpoint):
        return None
    typical_output = min(request.max_tokens or _DEFAULT_OUTPUT_TOKENS, _DEFAULT_OUTPUT_TOKENS)
    output = min(output_tokens or typical_output, token_bounds.MAX_OUTPUT_TOKENS)
    return calculate_cost(
        endpoint, Usage(round(_measure_request_size(request) / _CHARACTERS_PER_TOKEN), output)
    )


def calculate_max_cost(endpoint: Endpoint, prepared: PreparedRequest) -> float | None:
    """Return an upper bound on the cost of sending `prepared` once, or None if none is known."""
    if not has_price_source(endpoint):
        return None
    if endpoint.prices is None and endpoint.profile.capabilities.price_varies_by_route:
        return None
    max_usage = token_bounds.get_max_usage(prepared)
    if max_usage is None:
        return None
    input_count, output_count = max_usage.input, max_usage.output
    usages = (
        max_usage,
        Usage(input_count, output_count, cache_read=input_count),
        Usage(input_count, output_count, cache_write=input_count),
    )
    # A list price can depend on the time of day, and so change during the turn.
    now = datetime.now(UTC)
    timestamps = (now, now + timedelta(seconds=MAX_TURN_SECONDS))
    costs = (
        calculate_cost(endpoint, usage, timestamp) for usage in usages for timestamp in timestamps
    )
    return max((cost for cost in costs if cost is not None), default=None)
