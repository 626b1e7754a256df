"""Checks connections by sending small requests to their providers, stored as ordinary runs."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from django.contrib.auth.models import User

from workspace.client import model_listing
from workspace.common.errors import BadInput
from workspace.common.json_text import JsonObject
from workspace.comparison.verdicts import get_validity, summarize_turns
from workspace.providers import services as providers
from workspace.run_types import SerializedLane
from workspace.runs import serializers, services
from workspace.runs.execution import run_executor
from workspace.runtime import tasks
from workspace.spec.models import Spec, parse_spec

_LOCATION_SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}},
    "required": ["city"],
}
_BASE_SPEC: JsonObject = {
    "prompt": "What is the weather in Oslo?",
    "max_tokens": 1024,
    "max_turns": 2,
    "retries": 0,
}
_WEATHER_TOOL = {
    "name": "get_weather",
    "description": "The weather in a city.",
    "parameters": _LOCATION_SCHEMA,
}
# A dot in the name, a reference and an optional field are what presets most often rewrite.
_EDGE_CASE_TOOL = _WEATHER_TOOL | {
    "name": "weather.get",
    "parameters": {
        "type": "object",
        "properties": {"place": {"$ref": "#/$defs/place"}, "days": {"type": "integer"}},
        "required": ["place"],
        "$defs": {"place": _LOCATION_SCHEMA},
    },
}
CHECKS: dict[str, JsonObject] = {
    "a streamed call and its result": {
        "tools": [_WEATHER_TOOL],
        "results": {"get_weather": {"result": {"celsius": 4}}},
    },
    "a forced strict call, not streamed": {
        "tools": [_EDGE_CASE_TOOL],
        "tool_choice": {"name": "weather.get"},
        "strict": True,
        "parallel": False,
        "stream": False,
    },
}
MAX_REQUESTS_PER_MODEL = 3


@dataclass(frozen=True, slots=True)
class DiagnosticResult:
    model: str
    check: str
    error: str | None = None  # the request was rejected, or the response was unparsable
    warning: str | None = None  # the request succeeded, but the reply was not as expected


def list_default_models(owner: User) -> list[str]:
    """Return the first model of each correctly configured connection."""
    ready_offers = (
        offer
        for offer in providers.list_picker_entries(owner)
        if not offer.provider.configuration_error
    )
    return [
        f"{offer.provider.name}/{offer.preferred[0]}" for offer in ready_offers if offer.preferred
    ]


def _build_check_specs(models: Sequence[str]) -> dict[str, Spec]:
    return {
        name: parse_spec(_BASE_SPEC | fields | {"models": list(models), "title": f"Doctor: {name}"})
        for name, fields in CHECKS.items()
    }


def check_models(owner: User, models: Sequence[str]) -> Iterator[DiagnosticResult]:
    specs = _build_check_specs(models)
    endpoints = [providers.resolve_endpoint(owner, model) for model in models]

    async def fetch_model_lists() -> list[list[str] | BaseException]:
        return await asyncio.gather(
            *map(model_listing.list_models, endpoints), return_exceptions=True
        )

    for model, model_ids in zip(models, tasks.run_blocking(fetch_model_lists()), strict=True):
        if isinstance(model_ids, BadInput):
            yield DiagnosticResult(model, "the model list", error=str(model_ids))
        elif isinstance(model_ids, BaseException):
            raise model_ids
        else:
            is_missing = model.partition("/")[2] not in model_ids
            yield DiagnosticResult(
                model, "the model list", warning="Model not listed." if is_missing else None
            )
    for name, spec in specs.items():
        claimed = services.create_run(owner, spec, claim=True)
        tasks.run_blocking(run_executor.execute_claimed_lanes(claimed))
        yield from (_evaluate_lane(name, lane) for lane in serializers.serialize_lanes(claimed.run))


def _evaluate_lane(check_name: str, lane: SerializedLane) -> DiagnosticResult:
    error = lane["error"]
    if error and error["kind"] != "bad_call":
        return DiagnosticResult(lane["model"], check_name, error=error["message"])
    validity = get_validity(summarize_turns(lane))
    warnings = (
        (error, "The model wrote a malformed call."),
        (validity == "no_call", "The model made no call."),
        (validity != "valid", "The model's call was invalid."),
        (not all(turn["usage"] for turn in lane["turns"]), "The response had no token usage."),
    )
    return DiagnosticResult(
        lane["model"],
        check_name,
        warning=next((message for applies, message in warnings if applies), None),
    )
