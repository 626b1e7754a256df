"""Adapt one assistant message of the history: its reasoning, call ids, names and arguments."""

from dataclasses import replace
from typing import NamedTuple

from workspace.common import json_text
from workspace.llm import names
from workspace.llm.negotiate.plan import NegotiationPlan
from workspace.llm.negotiate.tools import AdaptedTool
from workspace.llm.types import AssistantMessage, ToolCall


class AdaptedAssistantMessage(NamedTuple):
    message: AssistantMessage
    pending_calls: dict[str, ToolCall]  # original call id -> adapted call
    used_ids: set[str]
    changes: list[tuple[str, str]]  # each notice's code and message


class AssistantMessageAdapter:
    """Adapts a single message without changing `plan`, so that the result can be cached.

    `call_index` counts the calls of earlier messages. `reused_ids` are this message's call ids that
    earlier messages also have.
    """

    def __init__(
        self,
        plan: NegotiationPlan,
        binding: str,
        aliases: dict[str, str],
        tools: dict[str, AdaptedTool],
        call_index: int,
        reused_ids: tuple[str, ...],
    ) -> None:
        self._plan, self._binding, self._aliases, self._tools = plan, binding, aliases, tools
        self._call_index = call_index
        self._used_ids = set(reused_ids)
        self._changes: list[tuple[str, str]] = []

    def adapt_message(self, message: AssistantMessage) -> AdaptedAssistantMessage:
        native = message.native
        is_same_origin = native is not None and native.origin == self._plan.origin
        if is_same_origin and native and native.bound_to not in ("", self._binding):
            is_same_origin = False
            reason = (
                "Earlier reasoning was omitted: it was signed for another system prompt or tools."
            )
            self._record_change("state-dropped", reason)
        elif not is_same_origin and (native or message.reasoning):
            reason = "Reasoning and signatures from a different model were omitted."
            self._record_change("state-dropped", reason)
        calls, pending_calls = [], {}
        for call in message.tool_calls:
            wire_call = call if call.kind == "approval" else self._adapt_call(call, is_same_origin)
            self._used_ids.add(wire_call.id)
            self._call_index += 1
            if call.kind == "approval" and not is_same_origin:
                reason = "Approval requests from another provider were omitted."
                self._record_change("state-dropped", reason)
            else:
                pending_calls[call.id] = wire_call
                calls.append(wire_call)
        adapted = (
            replace(message, tool_calls=tuple(calls))
            if is_same_origin
            else AssistantMessage(message.text, tuple(calls))
        )
        return AdaptedAssistantMessage(adapted, pending_calls, self._used_ids, self._changes)

    def _record_change(self, code: str, message: str) -> None:
        self._changes.append((code, message))

    def _adapt_call(self, call: ToolCall, is_same_origin: bool) -> ToolCall:
        tool = self._tools.get(call.name)
        wire_call = replace(
            call,
            name=self._adapt_tool_name(call.name),
            id=call.id if is_same_origin else self._adapt_call_id(call.id),
        )
        if call.kind == "custom" and (is_same_origin or (tool and tool.wire.grammar)):
            return wire_call
        arguments = call.arguments
        if not isinstance(arguments, dict):
            reason = "Arguments that were not a JSON object are replayed as {}."
            self._record_change("arguments-replaced", reason)
            arguments = {}
        elif tool and tool.wire.grammar and isinstance(arguments.get("input"), str):
            return replace(wire_call, kind="custom", arguments_text=arguments["input"])
        elif tool:
            arguments = tool.to_wire_arguments(arguments)
        text = json_text.dumps(arguments)
        return replace(wire_call, kind="function", arguments=arguments, arguments_text=text)

    def _adapt_tool_name(self, name: str) -> str:
        rule = self._plan.capabilities.tool_names
        if name in self._aliases or rule is None or names.compile_pattern(rule).fullmatch(name):
            return self._aliases.get(name, name)
        wire_names = {tool.wire.name for tool in self._tools.values()}
        alias = names.generate_alias(name, rule, wire_names)
        self._record_change("tool-renamed", f"An earlier call to “{name}” is sent as “{alias}”.")
        return alias

    def _adapt_call_id(self, call_id: str) -> str:
        rule = self._plan.capabilities.call_ids
        is_valid = rule is None or names.compile_pattern(rule).fullmatch(call_id)
        if is_valid and call_id not in self._used_ids:
            return call_id
        reason = "Call ids that this provider would reject were replaced in calls and results."
        self._record_change("ids-remapped", reason)
        length = min(rule.length, 24) if rule else 24
        return names.compute_digest(f"{self._call_index} {call_id}", length)
