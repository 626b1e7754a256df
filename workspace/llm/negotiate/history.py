"""Adapt the conversation history to a provider's constraints.

Each message's adaptation depends only on earlier messages, so it is identical in later requests.
"""

from dataclasses import replace
from functools import partial

from workspace.common.memoization import get_or_compute, get_token, memoize
from workspace.llm.negotiate.assistant_messages import AssistantMessageAdapter
from workspace.llm.negotiate.choice import has_tool_results
from workspace.llm.negotiate.plan import NegotiationPlan
from workspace.llm.negotiate.tools import AdaptedTool
from workspace.llm.types import AssistantMessage, Message, ToolCall, ToolMessage, UserMessage

_FILLER_ASSISTANT_TEXT = "I have the results."
_POINTER = "/messages"


def adapt_history(
    plan: NegotiationPlan, aliases: dict[str, str], tools: dict[str, AdaptedTool]
) -> None:
    messages = plan.request.messages
    if all(isinstance(message, UserMessage) for message in messages):
        return
    adapter = _HistoryAdapter(plan, aliases, tools)
    for original in messages:
        adapter.add_message(original)
    adapter.report_unanswered_calls()
    plan.request = replace(plan.request, messages=tuple(adapter.adapted_messages))
    # A native assistant message is last only after a pause, and the provider then expects it.
    last = adapter.adapted_messages[-1] if adapter.adapted_messages else None
    if isinstance(last, AssistantMessage) and not (
        last.native or plan.capabilities.final_assistant
    ):
        message = "This model rejects a conversation that ends with an assistant message."
        plan.add_rejection_notice("final_assistant", "history-refused", _POINTER, message)
    if plan.capabilities.history_needs_tools and not tools and has_tool_results(plan.request):
        message = "This provider rejects tool calls in the history if the request has no tools."
        plan.add_rejection_notice("history_needs_tools", "history-refused", _POINTER, message)


class _HistoryAdapter:
    def __init__(
        self, plan: NegotiationPlan, aliases: dict[str, str], tools: dict[str, AdaptedTool]
    ) -> None:
        self.adapted_messages: list[Message] = []
        self._plan, binding, origin = plan, plan.compute_binding(), plan.origin
        self._create_adapter = partial(AssistantMessageAdapter, plan, binding, aliases, tools)
        # `aliases` and `tools` are cached together with the wire tools.
        tools_token = get_token(plan.request.tools) if plan.original_request.tools else None
        self._settings_key = (
            *(origin.provider, origin.dialect, origin.model),
            *(binding, get_token(plan.capabilities), tools_token),
        )
        self._call_count = 0
        self._used_ids: set[str] = set()
        self._pending_calls: dict[str, ToolCall] = {}  # original call id -> adapted call
        self._reported_messages: set[str] = set()

    def add_message(self, message: Message) -> None:
        if isinstance(message, ToolMessage):
            if (adapted := self._adapt_results(message)).results:
                self.adapted_messages.append(adapted)
            return
        if self._pending_calls:
            self.report_unanswered_calls()
        if isinstance(message, AssistantMessage):
            message = self._register_assistant_message(message)
        elif (
            not self._plan.capabilities.user_after_results
            and self.adapted_messages
            and isinstance(self.adapted_messages[-1], ToolMessage)
        ):
            reason = (
                "This model rejects a user message after tool results, so an assistant message "
                f'was inserted: "{_FILLER_ASSISTANT_TEXT}"'
            )
            self._add_notice_once("turn-added", reason)
            self.adapted_messages.append(AssistantMessage(_FILLER_ASSISTANT_TEXT))
        self.adapted_messages.append(message)

    def report_unanswered_calls(self) -> None:
        for call in self._pending_calls.values():
            message = f"The call to “{call.name}” in the history has no result."
            self._plan.add_advice(
                "call-unanswered", _POINTER, f"{message} Most providers reject such a request."
            )
        self._pending_calls = {}

    def _add_notice_once(self, code: str, message: str) -> None:
        if message not in self._reported_messages:
            self._reported_messages.add(message)
            self._plan.record_change(code, _POINTER, message)

    def _register_assistant_message(self, message: AssistantMessage) -> AssistantMessage:
        reused_ids = tuple([call.id for call in message.tool_calls if call.id in self._used_ids])
        adapted = get_or_compute(
            message,
            (self._settings_key, self._call_count, reused_ids),
            lambda: self._create_adapter(self._call_count, reused_ids).adapt_message(message),
        )
        for code, reason in adapted.changes:
            self._add_notice_once(code, reason)
        self._call_count += len(message.tool_calls)
        self._used_ids |= adapted.used_ids
        self._pending_calls = adapted.pending_calls.copy()
        return adapted.message

    def _adapt_results(self, message: ToolMessage) -> ToolMessage:
        targets: list[tuple[str, str] | None] = []
        is_changed = False
        for result in message.results:
            for source in result.redactions:
                notice = f"In the result of “{result.name}”, a value from {source} was redacted."
                self._add_notice_once("result-redacted", notice)
            original = (result.call_id, result.name)
            if call := self._pending_calls.pop(result.call_id, None):
                targets.append((call.id, call.name))
            else:
                targets.append(None if result.call_id in self._used_ids else original)
            is_changed = is_changed or targets[-1] != original
        return _retarget_results(message, *targets) if is_changed else message


@memoize
def _retarget_results(message: ToolMessage, *targets: tuple[str, str] | None) -> ToolMessage:
    """Set each result's call id and name to its target. Omit a result whose target is None."""
    pairs = zip(message.results, targets, strict=True)
    return ToolMessage(
        tuple(
            replace(result, call_id=target[0], name=target[1]) for result, target in pairs if target
        )
    )
