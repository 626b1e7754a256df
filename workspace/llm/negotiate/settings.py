"""Adapt reasoning effort, `max_tokens` and sampling parameters to a model's capabilities."""

from typing import get_args

from workspace.llm.capabilities import SamplingSetting
from workspace.llm.negotiate.plan import NegotiationPlan
from workspace.llm.types import Effort

_EFFORTS: tuple[Effort, ...] = get_args(Effort)


def adapt_settings(plan: NegotiationPlan) -> None:
    _adapt_reasoning_effort(plan)
    _adapt_max_tokens(plan)
    _adapt_thinking_budget(plan)
    _adapt_sampling(plan)


def _adapt_reasoning_effort(plan: NegotiationPlan) -> None:
    requested, supported = plan.request.reasoning_effort, plan.capabilities.efforts
    if requested is None or requested in supported:
        return
    rank = _EFFORTS.index(requested)
    levels = [effort for effort in _EFFORTS if effort in supported and effort != "none"]
    nearest = min(levels, key=lambda effort: abs(_EFFORTS.index(effort) - rank), default=None)
    if nearest is None or (requested == "none" and not plan.capabilities.reasons_by_default):
        message = (
            f"The reasoning effort “{requested}” was not sent: this model does not support it."
        )
        plan.record_change("unavailable", "/reasoning_effort", message, reasoning_effort=None)
    else:
        message = (
            f"Reasoning effort “{requested}” is unsupported, so the nearest, “{nearest}”, was sent."
        )
        plan.record_change("effort-changed", "/reasoning_effort", message, reasoning_effort=nearest)


def _adapt_max_tokens(plan: NegotiationPlan) -> None:
    max_tokens, capabilities = plan.request.max_tokens, plan.capabilities
    if max_tokens is None and (default := capabilities.default_max_tokens):
        message = f"This provider requires `max_tokens`, so {default:,} was sent."
        plan.record_change("max-tokens-default", "/max_tokens", message, max_tokens=default)
    elif max_tokens is not None and max_tokens < (minimum := capabilities.min_max_tokens or 0):
        message = f"`max_tokens` was raised from {max_tokens} to the provider's minimum, {minimum}."
        plan.record_change("max-tokens-raised", "/max_tokens", message, max_tokens=minimum)


def _adapt_thinking_budget(plan: NegotiationPlan) -> None:
    requested, budgets = plan.request.reasoning_effort, plan.capabilities.thinking_budgets
    if requested is None or requested not in budgets:
        return
    effort, reason = requested, "This model takes a thinking budget instead of an effort"
    max_tokens = plan.request.max_tokens
    if (
        plan.capabilities.cap_above_budget
        and max_tokens is not None
        and max_tokens <= budgets[requested]
    ):
        if eligible := [level for level in budgets if budgets[level] < max_tokens]:
            effort = max(eligible, key=budgets.__getitem__)
            reason += f", and the budget for “{requested}” is not below `max_tokens`"
        else:
            message = f"Reasoning requires `max_tokens` above {min(budgets.values()):,}."
            plan.add_rejection_notice("cap_above_budget", "over-limit", "/max_tokens", message)
    message = f"{reason}, so {budgets[effort]:,} tokens were sent."
    plan.record_change("effort-emulated", "/reasoning_effort", message, reasoning_effort=effort)


def _adapt_sampling(plan: NegotiationPlan) -> None:
    capabilities = plan.capabilities
    blocked = plan.is_reasoning and not capabilities.sampling_while_reasoning
    for name in get_args(SamplingSetting):
        if getattr(plan.request, name) in (None, ()):
            continue
        if name not in capabilities.settings or (blocked and name in ("temperature", "top_p")):
            condition = " with reasoning enabled" if name in capabilities.settings else ""
            message = f"“{name}” was not sent: this model does not support it{condition}."
            plan.record_change(
                "unavailable", f"/{name}", message, **{name: () if name == "stop" else None}
            )
    temperature, max_temperature = plan.request.temperature, capabilities.max_temperature
    if None not in (temperature, plan.request.top_p) and not capabilities.temperature_with_top_p:
        message = "“top_p” was not sent: this model does not support it with “temperature”."
        plan.record_change("unavailable", "/top_p", message, top_p=None)
    if temperature is not None and max_temperature is not None and temperature > max_temperature:
        message = (
            f"`temperature` {temperature:g} exceeds this provider's maximum of {max_temperature:g}."
        )
        plan.add_rejection_notice("max_temperature", "over-limit", "/temperature", message)
    if capabilities.max_stops is not None and len(plan.request.stop) > capabilities.max_stops:
        message = f"This provider accepts at most {capabilities.max_stops} stop sequences."
        plan.add_rejection_notice("max_stops", "over-limit", "/stop", message)
    if not capabilities.blank_stops and any(sequence.isspace() for sequence in plan.request.stop):
        message = "This model rejects a whitespace-only stop sequence."
        plan.add_rejection_notice("blank_stops", "over-limit", "/stop", message)
