"""Adapt tool names, strict mode and schemas to a model, and check its tool limits."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

from workspace.common.json_text import Json, JsonObject
from workspace.common.limits import MAX_INLINED_CHARACTERS
from workspace.common.memoization import MemoizedTuple, get_or_compute, get_token
from workspace.llm import names
from workspace.llm.capabilities import SchemaRules
from workspace.llm.negotiate.choice import ToolSelection
from workspace.llm.negotiate.features import adapt_tool_options
from workspace.llm.negotiate.plan import NegotiationPlan
from workspace.llm.schema.adaptation import AdaptedSchema, SchemaSummary, adapt_schema
from workspace.llm.schema.arguments import ArgumentMapper
from workspace.llm.schema.cache import SchemaMemo, get_memo
from workspace.llm.schema.error_messages import join_words
from workspace.llm.types import Features, Notice, Request, Tool

# One tool gets at most `MAX_INLINED_CHARACTERS` divided by this for inlining subschemas.
_MIN_BUDGET_DIVISOR = 16
_SCHEMA_LIMITS = {
    "depth": "levels of nesting",
    "properties": "properties",
    "enum_values": "enum values",
    "enum_characters": "characters in one large enum",
    "characters": "characters in names and enums",
}


@dataclass(slots=True)
class AdaptedTool:
    pointer: str
    original: Tool
    wire: Tool
    memo: SchemaMemo
    adapted: AdaptedSchema | None = None
    strict: bool = False

    def to_wire_arguments(self, arguments: Json) -> Json:
        """Return `arguments` with each property name replaced by its wire alias."""
        if not (self.adapted and self.adapted.aliases):
            return arguments
        return ArgumentMapper(
            self.memo.schema, self.adapted.aliases, drop_nulls=False
        ).map_arguments(arguments)


class _AdaptedToolList(NamedTuple):
    by_name: dict[str, AdaptedTool]  # keyed by original name
    wire: tuple[Tool, ...]
    notices: list[Notice]
    strict: bool
    needs_validated_mode: bool


def adapt_tools(
    plan: NegotiationPlan, aliases: dict[str, str], selection: ToolSelection
) -> dict[str, AdaptedTool]:
    """Adapt the tools in `selection`, and return them keyed by original name."""
    request, features = plan.request, plan.request.features
    # The adaptation sees only these fields, so the cache key cannot omit one of its inputs.
    settings: JsonObject = {
        "strict": request.strict,
        "inline_refs": request.inline_refs,
        "reasoning_effort": request.reasoning_effort,
    }
    tool_features: JsonObject = {
        "tool_search": features.tool_search,
        "programmatic": features.programmatic,
    }

    def adapt_in_isolation() -> _AdaptedToolList:
        isolated = Request(
            "", (), tools=request.tools, features=Features(**tool_features), **settings
        )
        return _adapt_tool_list(NegotiationPlan(isolated, plan.profile), aliases, selection)

    key = (
        *(get_token(plan.capabilities), selection.included_names, selection.strict),
        *(*settings.values(), *tool_features.values()),
    )
    adapted = get_or_compute(request.tools, key, adapt_in_isolation)
    if adapted.needs_validated_mode:
        features = replace(features, validated=True)
    plan.notices += adapted.notices
    plan.request = replace(request, tools=adapted.wire, strict=adapted.strict, features=features)
    return adapted.by_name


def _adapt_tool_list(
    plan: NegotiationPlan, aliases: dict[str, str], selection: ToolSelection
) -> _AdaptedToolList:
    tools_by_name = {}
    for index, tool in enumerate(plan.request.tools):
        if selection.included_names is None or tool.name in selection.included_names:
            pointer = f"/tools/{index}"
            tools_by_name[tool.name] = AdaptedTool(
                pointer, tool, adapt_tool_options(plan, tool, pointer), get_memo(tool.parameters)
            )
    functions = [tool for tool in tools_by_name.values() if not tool.wire.grammar]
    expandable_count = sum(tool.memo.get_or_compute(SchemaSummary).can_expand for tool in functions)
    inline_budget = MAX_INLINED_CHARACTERS // max(expandable_count, _MIN_BUDGET_DIVISOR)
    _apply_strict_mode(plan, functions, selection.strict, inline_budget)
    rules = _get_schema_rules(plan, plan.capabilities.schema)
    for function in functions:
        function.adapted = function.adapted or function.memo.get_or_compute(
            adapt_schema, rules, f"{function.pointer}/parameters", inline_budget
        )
    wire = MemoizedTuple[Tool](
        _build_wire_tool(plan, tool, aliases.get(name, name))
        for name, tool in tools_by_name.items()
    )
    _check_tool_limits(plan, tools_by_name.values())
    is_strict = any(tool.strict for tool in wire)
    return _AdaptedToolList(
        tools_by_name, wire, plan.notices, is_strict, plan.request.features.validated
    )


def _get_schema_rules(plan: NegotiationPlan, rules: SchemaRules) -> SchemaRules:
    return replace(rules, references="no") if plan.request.inline_refs else rules


def _apply_strict_mode(
    plan: NegotiationPlan, tools: list[AdaptedTool], forced: bool, inline_budget: int
) -> None:
    capabilities, default = plan.capabilities, plan.request.strict or forced
    strict_tools = [
        t for t in tools if (default if t.original.strict is None else t.original.strict)
    ]
    if not strict_tools or capabilities.strict == "always":
        return
    pointer = (
        "/strict"
        if plan.request.strict
        else "/tool_choice"
        if forced
        else f"{strict_tools[0].pointer}/strict"
    )
    if capabilities.strict == "validated":
        message = "This provider has no strict tools, so its validated mode constrains every call."
        features = replace(plan.request.features, validated=True)
        plan.record_change("strict-emulated", pointer, message, features=features)
        return
    if capabilities.strict == "no" or plan.disables_tool_controls:
        reason = "Programmatic calling" if plan.disables_tool_controls else "This model"
        plan.record_change(
            "unavailable",
            pointer,
            f"{reason} does not support strict mode. Calls are still validated.",
        )
        return
    if capabilities.strict == "all" and len(strict_tools) < len(tools):
        message = "This provider makes every tool strict or none, so all of them are strict."
        plan.record_change("strict-widened", pointer, message)
        strict_tools = tools
    rules = _get_schema_rules(plan, capabilities.strict_schema)
    totals = dict.fromkeys(("tools", "properties", "optional", "unions"), 0)
    over_limit: dict[str, list[AdaptedTool]] = {}
    for tool in strict_tools:
        adapted = tool.memo.get_or_compute(
            adapt_schema, rules, f"{tool.pointer}/parameters", inline_budget
        )
        if adapted.strict_dropped_notice:
            plan.notices.append(adapted.strict_dropped_notice)
        elif reason := _reserve_strict_quota(plan, adapted, totals):
            over_limit.setdefault(reason, []).append(tool)
        else:
            tool.adapted, tool.strict = adapted, True
        if capabilities.strict == "all" and not tool.strict:
            message = "This provider makes every tool strict or none, so no tool is strict."
            plan.record_change("strict-dropped", pointer, message)
            for strict_tool in strict_tools:
                strict_tool.adapted, strict_tool.strict = None, False
            break
    for reason, (first, *others) in over_limit.items():
        if others:
            tool_names = join_words(
                (f"“{t.original.name}”" for t in (first, *others)), max_words=len(tools)
            )
            plan.record_change(
                "strict-dropped", "/tools", f"Strict mode was disabled for {tool_names}: {reason}."
            )
        else:
            plan.record_change(
                "strict-dropped",
                first.pointer,
                f"Strict mode was disabled for this tool: {reason}.",
            )


def _reserve_strict_quota(
    plan: NegotiationPlan, adapted: AdaptedSchema, totals: dict[str, int]
) -> str:
    """Add the schema's counts to `totals` and return "", or return why it cannot be strict."""
    capabilities, measures = plan.capabilities, adapted.size_metrics
    if capabilities.strict_needs_required and not adapted.schema.get("required"):
        return "this provider requires a strict tool to have a required parameter"
    quotas = (
        ("tools", 1, capabilities.max_strict_tools, "strict tools"),
        (
            "properties",
            measures.properties,
            capabilities.max_strict_properties,
            "strict properties",
        ),
        (
            "optional",
            measures.optional,
            capabilities.max_strict_optional,
            "optional strict parameters",
        ),
        (
            "unions",
            measures.unions,
            capabilities.max_strict_unions,
            "strict parameters with unions",
        ),
    )
    for name, amount, limit, unit in quotas:
        if limit is not None and totals[name] + amount > limit:
            return f"this provider accepts at most {limit} {unit} in one request"
    for name, amount, _, _ in quotas:
        totals[name] += amount
    return ""


def _build_wire_tool(plan: NegotiationPlan, tool: AdaptedTool, name: str) -> Tool:
    wire, capabilities = tool.wire, plan.capabilities
    if name != wire.name and capabilities.tool_names:
        message = (
            f"“{wire.name}” is sent as “{name}”, because names must match "
            f"{names.compile_pattern(capabilities.tool_names).pattern}. Calls are mapped back."
        )
        plan.record_change("tool-renamed", f"{tool.pointer}/name", message)
    if tool.adapted is None:
        tool.wire = replace(wire, name=name, strict=None)
        return tool.wire
    plan.notices += tool.adapted.notices
    tool.wire = Tool(
        name,
        wire.description,
        tool.adapted.schema,
        tool.strict or (False if capabilities.strict_unless_told else None),
        tuple(map(tool.to_wire_arguments, wire.input_examples)),
        wire.defer_loading,
        wire.namespace,
    )
    return tool.wire


def _check_tool_limits(plan: NegotiationPlan, tools: Collection[AdaptedTool]) -> None:
    capabilities, count = plan.capabilities, len(tools)
    loaded = sum(not tool.wire.defer_loading for tool in tools)
    if capabilities.max_tools is not None and count > capabilities.max_tools:
        message = f"This provider accepts at most {capabilities.max_tools} tools, got {count}."
        plan.add_rejection_notice("max_tools", "too-many-tools", "/tools", message)
    elif capabilities.recommended_tools is not None and loaded > capabilities.recommended_tools:
        message = (
            f"This vendor recommends at most {capabilities.recommended_tools} tools at a time, and "
            f"there are {loaded}. Tool selection may be less accurate."
        )
        plan.add_advice("many-tools", "/tools", message)
    if tools and plan.is_reasoning and not capabilities.tools_while_reasoning:
        remedy = "Set the effort to “none”, or use" if "none" in capabilities.efforts else "Use"
        message = (
            f"This API rejects tools when this model's reasoning is enabled. {remedy} the "
            "Responses API."
        )
        plan.add_rejection_notice("tools_while_reasoning", "tools-refused", "/tools", message)
    for tool in tools:
        max_length = capabilities.max_description
        if max_length is not None and len(tool.wire.description) > max_length:
            message = f"This provider accepts descriptions of at most {max_length:,} characters."
            plan.add_rejection_notice(
                "max_description", "over-limit", f"{tool.pointer}/description", message
            )
        if tool.strict and tool.adapted:
            _check_schema_size(plan, tool.adapted, f"{tool.pointer}/parameters")


def _check_schema_size(plan: NegotiationPlan, adapted: AdaptedSchema, pointer: str) -> None:
    for name, unit in _SCHEMA_LIMITS.items():
        size = getattr(adapted.size_metrics, name)
        limit = getattr(plan.capabilities.strict_schema, f"max_{name}")
        if limit is not None and size > limit:
            message = f"Strict mode accepts at most {limit:,} {unit}, and this schema has {size:,}."
            plan.add_rejection_notice(f"strict_schema.max_{name}", "over-limit", pointer, message)
