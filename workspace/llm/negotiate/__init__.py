"""Adapt a request to a profile's capabilities, with a notice for every change."""

import difflib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from workspace.common import documents
from workspace.common.errors import BadInput
from workspace.common.json_text import JsonObject
from workspace.common.memoization import memoize
from workspace.llm import names
from workspace.llm.capabilities import NameRule
from workspace.llm.negotiate.answer_format import adapt_response_format, iter_format_violations
from workspace.llm.negotiate.choice import adapt_tool_choice, iter_control_violations
from workspace.llm.negotiate.features import adapt_features
from workspace.llm.negotiate.files import adapt_files
from workspace.llm.negotiate.history import adapt_history
from workspace.llm.negotiate.plan import NegotiationPlan
from workspace.llm.negotiate.settings import adapt_settings
from workspace.llm.negotiate.tools import AdaptedTool, adapt_tools
from workspace.llm.profile import Profile
from workspace.llm.schema import validation
from workspace.llm.schema.arguments import ArgumentMapper
from workspace.llm.schema.error_messages import join_words, preview_json
from workspace.llm.types import Notice, Problem, Request, Stop, Tool, ToolCall


@dataclass(frozen=True, slots=True)
class ToolChange:
    name: str
    wire_name: str
    diff: str  # unified diff of the schema; empty if only the name changed


class NegotiationResult:
    def __init__(
        self, plan: NegotiationPlan, aliases: dict[str, str], tools: dict[str, AdaptedTool]
    ) -> None:
        self.request = plan.request
        self.notices = tuple(plan.notices)
        self.compute_binding = plan.compute_binding
        self._original_request, self._tools = plan.original_request, tools
        self._nulls_mean_absent = plan.capabilities.strict_schema.all_required
        self._original_names = {alias: name for name, alias in aliases.items()}

    def get_original_name(self, wire_name: str) -> str:
        return self._original_names.get(wire_name, wire_name)

    def has_argument_mapping(self, name: str) -> bool:
        """Return True if `restore_call` may change the arguments of the original tool `name`."""
        tool = self._tools.get(name)
        if tool is None or tool.adapted is None:
            return False
        return bool(tool.adapted.aliases) or (tool.strict and self._nulls_mean_absent)

    def restore_call(self, call: ToolCall) -> tuple[ToolCall, tuple[Notice, ...]]:
        """Map `call` back to the original names, and validate it against the original schema."""
        call = replace(call, name=self.get_original_name(call.name))
        tool = next((tool for tool in self._original_request.tools if tool.name == call.name), None)
        if tool is None:
            return _mark_invalid(
                call, "unknown-tool", f"Unknown tool {preview_json(call.name)}."
            ), ()
        if not isinstance(call.arguments, dict):
            if call.problems:
                return replace(call, valid=False), ()
            expected = "valid JSON" if call.arguments is None else "a JSON object"
            return _mark_invalid(call, "json", f"The arguments are not {expected}."), ()
        try:
            documents.check_nesting(call.arguments)
        except BadInput as error:
            return _mark_invalid(replace(call, arguments=None), "nesting", str(error)), ()
        arguments, notices = self._restore_arguments(call.name, call.arguments)
        problems = (*call.problems, *validation.find_problems(tool.parameters, arguments))
        valid = call.valid and not problems
        return replace(call, arguments=arguments, valid=valid, problems=problems), notices

    def check_tool_controls(self, calls: Sequence[ToolCall], stop: Stop) -> tuple[Notice, ...]:
        """Return a notice for each violation of `tool_choice` or `parallel`.

        `calls` must have their original names, as `restore_call` returns them.
        """
        tool_calls = [call for call in calls if call.kind != "approval"]
        return tuple(
            iter_control_violations(self._original_request, self.request.features, tool_calls, stop)
        )

    def check_response_format(self, answer: str) -> tuple[Notice, ...]:
        """Return a notice if the final `answer` violates the requested `response_format`."""
        response_format = self._original_request.response_format
        return tuple(iter_format_violations(response_format, answer)) if response_format else ()

    def list_tool_changes(self) -> tuple[ToolChange, ...]:
        return tuple(
            ToolChange(
                name, tool.wire.name, _diff_schemas(tool.original.parameters, tool.wire.parameters)
            )
            for name, tool in self._tools.items()
            if name != tool.wire.name or tool.original.parameters != tool.wire.parameters
        )

    def _restore_arguments(
        self, name: str, wire_arguments: JsonObject
    ) -> tuple[JsonObject, tuple[Notice, ...]]:
        tool = self._tools.get(name)
        if not (tool and tool.adapted and self.has_argument_mapping(name)):
            return wire_arguments, ()
        drop_nulls = tool.strict and self._nulls_mean_absent
        originals = {alias: name for name, alias in tool.adapted.aliases.items()}
        mapper = ArgumentMapper(tool.memo.schema, originals, drop_nulls=drop_nulls)
        arguments = mapper.map_arguments(wire_arguments)
        if not mapper.dropped_pointers:
            return arguments, ()
        pointers = join_words(mapper.dropped_pointers)
        message = f"In the call to “{name}”, null at {pointers} was treated as absent."
        return arguments, (Notice("null-as-absent", f"{tool.pointer}/parameters", message),)


def adapt_request(request: Request, profile: Profile) -> NegotiationResult:
    plan = NegotiationPlan(request, profile)
    aliases = _build_tool_aliases(request.tools, profile.capabilities.tool_names)
    if request.has_cache_marks:
        message = "Cache marks (`cache_control`, `cachePoint`) inside messages were not sent."
        plan.record_change("unavailable", "/messages", message)
    adapt_features(plan)
    adapt_files(plan)
    adapt_settings(plan)
    adapt_response_format(plan)
    tools = adapt_tools(plan, aliases, adapt_tool_choice(plan, aliases))
    adapt_history(plan, aliases, tools)
    return NegotiationResult(plan, aliases, tools)


@memoize
def _build_tool_aliases(tools: tuple[Tool, ...], rule: NameRule | None) -> dict[str, str]:
    return names.build_aliases((tool.name for tool in tools), rule)


def _mark_invalid(call: ToolCall, rule: str, message: str) -> ToolCall:
    return replace(call, valid=False, problems=(*call.problems, Problem("", rule, message)))


def _diff_schemas(before: JsonObject, after: JsonObject) -> str:
    old, new = (json.dumps(s, indent=2, ensure_ascii=False).split("\n") for s in (before, after))
    return "\n".join(difflib.unified_diff(old, new, "yours", "sent", lineterm=""))
