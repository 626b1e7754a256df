"""Adapt or emulate `tool_choice` and `parallel`, and check replies against them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from workspace.llm.negotiate.plan import NegotiationPlan
from workspace.llm.schema.error_messages import join_words
from workspace.llm.types import Features, Notice, Request, Stop, ToolCall, ToolChoice, ToolMessage

_POINTER = "/tool_choice"


@dataclass(slots=True)
class ToolSelection:
    """The original names of the tools to send (None for all), and whether to make them strict."""

    included_names: tuple[str, ...] | None = None
    strict: bool = False


def adapt_tool_choice(plan: NegotiationPlan, aliases: dict[str, str]) -> ToolSelection:
    choice, capabilities = plan.request.tool_choice, plan.capabilities
    selection = ToolSelection()
    if choice.mode == "none":
        return _adapt_choice_none(plan)
    if not _has_tools(plan.request):
        if choice.mode == "required":
            message = "`tool_choice` was not sent: the request has no tools."
            plan.record_change("unavailable", _POINTER, message)
        plan.request = replace(plan.request, tool_choice=ToolChoice(), parallel=True)
        return selection
    unsupported_reason = _explain_unforceable_call(plan) if choice.mode == "required" else ""
    if choice.allowed and (unsupported_reason or not capabilities.subset):
        message = "This model does not support a tool subset, so only allowed tools are sent."
        plan.record_change("subset-emulated", _POINTER, message)
        selection.included_names, choice = choice.allowed, ToolChoice(choice.mode)
    if choice.name and (unsupported_reason or not capabilities.named):
        if not (unsupported_reason and capabilities.strict_when_forced):
            suffix = "" if unsupported_reason else ", and a call is required"
            message = (
                f"A named tool choice is unsupported, so only “{choice.name}” is sent{suffix}."
            )
            plan.record_change("named-emulated", _POINTER, message)
            selection.included_names = (choice.name,)
        choice = ToolChoice("required", choice.name if unsupported_reason else None)
    name = choice.name and aliases.get(choice.name, choice.name)
    if unsupported_reason:
        can_be_strict = capabilities.strict != "no" and not plan.disables_tool_controls
        selection.strict = capabilities.strict_when_forced and can_be_strict
        fallback = "“auto” with strict tools" if selection.strict else "“auto”"
        target = f"the tool {name}" if name else "at least one of the tools"
        instruction = f"You must call {target} before you answer."
        reason = f"{unsupported_reason}. The choice becomes {fallback}"
        plan.add_instruction(
            "forced-emulated", _POINTER, reason, instruction, tool_choice=ToolChoice()
        )
    else:
        allowed = tuple(aliases.get(tool_name, tool_name) for tool_name in choice.allowed)
        is_satisfied = plan.request.choice_met
        choice = (
            ToolChoice(allowed=allowed) if is_satisfied else ToolChoice(choice.mode, name, allowed)
        )
        plan.request = replace(plan.request, tool_choice=choice)
    if not plan.request.parallel and (plan.disables_tool_controls or not capabilities.parallel_off):
        reason = "This model does not support disabling parallel calls"
        instruction = "Call at most one tool in each reply."
        plan.add_instruction("parallel-emulated", "/parallel", reason, instruction, parallel=True)
    return selection


def _has_tools(request: Request) -> bool:
    return bool(request.tools) or _has_vendor_tools(request.features)


def _has_vendor_tools(features: Features) -> bool:
    searches = features.web_search or features.web_fetch or features.file_search
    return bool(searches or features.code_execution or features.remote_mcp)


def _explain_unforceable_call(plan: NegotiationPlan) -> str:
    if not plan.capabilities.required:
        return "This model does not support forced tool calls"
    if plan.is_reasoning and not plan.capabilities.forced_while_reasoning:
        return "This model does not support forced tool calls with reasoning enabled"
    return (
        "Programmatic calling does not support forced calls" if plan.disables_tool_controls else ""
    )


def _adapt_choice_none(plan: NegotiationPlan) -> ToolSelection:
    plan.request = replace(plan.request, parallel=True)
    if not _has_tools(plan.request):
        plan.request = replace(plan.request, tool_choice=ToolChoice())
    elif not plan.capabilities.none:
        reason = "This provider does not support the tool choice “none”"
        if plan.capabilities.history_needs_tools and has_tool_results(plan.request):
            reason += ", and requires tools if the history has a call"
            plan.add_instruction(
                "none-emulated", _POINTER, reason, "Do not call any tool.", tool_choice=ToolChoice()
            )
        else:
            message = f"{reason}, so the tools are not sent."
            plan.record_change("none-emulated", _POINTER, message, tool_choice=ToolChoice())
            return ToolSelection(included_names=())
    return ToolSelection()


def has_tool_results(request: Request) -> bool:
    return any(isinstance(message, ToolMessage) for message in request.messages)


def iter_control_violations(
    request: Request, sent_features: Features, calls: Sequence[ToolCall], stop: Stop
) -> Iterator[Notice]:
    choice = request.tool_choice
    if request.choice_met and choice.mode == "required":
        choice = ToolChoice(allowed=choice.allowed)
    # A server tool also satisfies `required`, and does not appear in `calls`.
    must_call = choice.name or (request.tools and not _has_vendor_tools(sent_features))
    called = list(dict.fromkeys(call.name for call in calls))
    permitted = (choice.name,) if choice.name else choice.allowed
    if choice.mode == "none" and called:
        yield _make_violation_notice(
            _POINTER, f"`tool_choice` is “none”, but the model called {_quote_names(called)}."
        )
    elif permitted and (disallowed := [name for name in called if name not in permitted]):
        allowed_names = _quote_names(permitted)
        yield _make_violation_notice(
            _POINTER,
            f"`tool_choice` allows only {allowed_names}, "
            f"but the model called {_quote_names(disallowed)}.",
        )
    elif choice.mode == "required" and not called and stop == "end" and must_call:
        expected = f"“{choice.name}”" if choice.name else "a tool"
        yield _make_violation_notice(
            _POINTER, f"`tool_choice` requires {expected}, but the model made no call."
        )
    if not request.parallel and len(calls) > 1:
        yield _make_violation_notice(
            "/parallel", f"`parallel` is false, but the model made {len(calls)} calls."
        )


def _quote_names(names: Sequence[str]) -> str:
    return join_words(f"“{name}”" for name in names)


def _make_violation_notice(pointer: str, message: str) -> Notice:
    return Notice("disobeyed", pointer, message, "advice")
