"""Decode OpenAI Responses API responses, streaming or not, into events.

An item may arrive as deltas, in its `done` event, in the terminal event, or in all three. For each
later copy, only the content that has not been emitted yet is emitted.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from workspace.common.json_text import Json, JsonObject
from workspace.llm.assembler import join_fragments
from workspace.llm.dialects import activities, failures
from workspace.llm.dialects.decoding import FrameDecoder
from workspace.llm.dialects.json_access import (
    as_arguments,
    as_index,
    as_list,
    as_object,
    as_objects,
    as_text,
    get_count,
    get_nested,
    get_string,
)
from workspace.llm.dialects.openai_chat.decode import parse_billing, parse_reported_cost
from workspace.llm.events import ArgumentsDelta, Event, ReasoningDelta, RefusalDelta, TextDelta
from workspace.llm.placeholders import CallArguments, CallId, Fragments
from workspace.llm.types import Billing, CallKind, Failure, Notice, Stop, Usage

_CALL_ITEM_TYPES: dict[
    str, tuple[CallKind, str, str]
] = {  # item type: kind, id field, arguments field
    "function_call": ("function", "call_id", "arguments"),
    "custom_tool_call": ("custom", "call_id", "input"),
    "mcp_approval_request": ("approval", "id", "arguments"),
}
_TEXT_EVENTS: dict[str, Callable[[str], Event]] = {
    "response.output_text.delta": TextDelta,
    "response.refusal.delta": RefusalDelta,
    "response.reasoning_summary_text.delta": ReasoningDelta,
    "response.reasoning_text.delta": ReasoningDelta,
    "response.reasoning.delta": ReasoningDelta,
}
_ARGUMENT_EVENTS = (
    "response.function_call_arguments.delta",
    "response.custom_tool_call_input.delta",
)
_TERMINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed", "response.done")
_INCOMPLETE_REASONS: dict[str, Stop] = {
    "": "length",
    "max_output_tokens": "length",
    "content_filter": "refusal",
}


@dataclass(slots=True)
class _OutputItemState:
    """An output item and the content already emitted for it."""

    item: JsonObject = field(default_factory=dict)
    emitted_text: dict[object, Fragments] = field(default_factory=dict)
    arguments: Fragments = field(default_factory=Fragments)
    call: int | None = None
    done: bool = False


class ResponsesDecoder(FrameDecoder):
    IDENTIFYING_KEYS = frozenset(("type", "output"))

    def __init__(self) -> None:
        super().__init__()
        self._states: list[_OutputItemState] = []
        self._state_by_key: dict[int | str | None, _OutputItemState] = {}
        self._usage: Json = None
        self._billing = Billing()
        self._has_refusal = False

    def handle_frame(self, frame: JsonObject) -> None:
        kind = as_text(frame.get("type"))
        if event_type := _TEXT_EVENTS.get(kind):
            if text := as_text(frame.get("delta")):
                self._emit_text(self._get_or_create_state(frame), event_type, text)
        elif kind in _ARGUMENT_EVENTS:
            self._add_arguments(self._get_or_create_state(frame), as_text(frame.get("delta")))
        elif kind == "response.output_item.added":
            self._update_item(
                self._get_or_create_state(frame, starts_item=True), as_object(frame.get("item"))
            )
        elif kind == "response.output_item.done":
            self._complete_item(self._get_or_create_state(frame), as_object(frame.get("item")))
        elif kind == "response.function_call_arguments.done":
            self._finalize_arguments(
                self._get_or_create_state(frame), as_arguments(frame.get("arguments"))
            )
        elif kind == "response.reasoning_summary_part.added":
            if ReasoningDelta in self._get_or_create_state(frame).emitted_text:
                self.events.append(ReasoningDelta("\n\n"))
        elif kind in _TERMINAL_EVENTS:
            self._handle_response(as_object(frame.get("response")), kind.removeprefix("response."))
        elif kind in ("error", "response.error"):
            self.finish_reply(failures.parse_json_error(frame))
        elif "output" in frame and not kind.startswith("response."):
            self._handle_response(frame, "completed")

    def handle_error_frame(self, frame: JsonObject) -> None:
        if "output" in frame:
            self._handle_response(frame, "failed")

    def get_usage(self) -> Usage | None:
        usage = self._usage
        if not usage:
            return None
        return Usage(
            input=get_count(usage, "input_tokens"),
            output=get_count(usage, "output_tokens"),
            cache_read=get_count(usage, "input_tokens_details", "cached_tokens"),
            cache_write=get_count(usage, "input_tokens_details", "cache_write_tokens"),
            reasoning=get_count(usage, "output_tokens_details", "reasoning_tokens"),
            cost=parse_reported_cost(usage),
            billing=self._billing,
        )

    def build_native_message(self) -> Json:
        # An incomplete item cannot be replayed, so the neutral message is used instead.
        if all(state.done for state in self._states):
            return {"items": [_build_native_item(state) for state in self._states]}
        return None

    def _get_or_create_state(
        self, frame: JsonObject, *, starts_item: bool = False
    ) -> _OutputItemState:
        # Prefer the index, because some hosts give an item a new id in every event.
        key: int | str | None = as_index(frame.get("output_index"))
        if key is None:
            key = get_string(frame, "item_id") or get_string(frame, "item", "id") or None
        state = self._state_by_key.get(key)
        if state is None or (starts_item and state.item):
            state = self._state_by_key[key] = self._state_by_key[None] = _OutputItemState()
            self._states.append(state)
        return state

    def _emit_text(
        self, state: _OutputItemState, event_type: Callable[[str], Event], text: str
    ) -> None:
        if event_type not in state.emitted_text:
            state.emitted_text[event_type] = Fragments()
            self._has_refusal |= event_type is RefusalDelta
        state.emitted_text[event_type].append(text)
        self.events.append(event_type(text))

    def _emit_remaining_text(
        self, state: _OutputItemState, event_type: Callable[[str], Event], full_text: str
    ) -> None:
        emitted = join_fragments(state.emitted_text.get(event_type, ()))
        if len(full_text) > len(emitted) and full_text.startswith(emitted):
            self._emit_text(state, event_type, full_text[len(emitted) :])

    def _add_arguments(self, state: _OutputItemState, text: str) -> None:
        if text:
            state.arguments.append(text)
            if state.call is not None:
                self.events.append(ArgumentsDelta(state.call, text))

    def _finalize_arguments(self, state: _OutputItemState, full_text: str) -> None:
        # A differing copy is emitted as a snapshot, which the assembler resolves and reports.
        if not state.arguments or state.arguments[-1] != full_text:
            self._add_arguments(state, full_text.removeprefix(join_fragments(state.arguments)))

    def _update_item(
        self, state: _OutputItemState, item: JsonObject, *, is_final: bool = False
    ) -> None:
        state.item = item
        call_fields = _CALL_ITEM_TYPES.get(as_text(item.get("type")))
        if call_fields and state.call is None and (item.get("name") or is_final):
            kind, id_field, _ = call_fields
            call_id, name = as_text(item.get(id_field)), as_text(item.get("name"))
            state.call = self.start_call(call_id, name, join_fragments(state.arguments), kind)

    def _complete_item(self, state: _OutputItemState, item: JsonObject) -> None:
        if state.done:
            if item.get("encrypted_content") and not state.item.get("encrypted_content"):
                state.item["encrypted_content"] = item["encrypted_content"]
            return
        self._update_item(state, item, is_final=True)
        state.done = True
        kind = as_text(item.get("type"))
        if kind in _CALL_ITEM_TYPES:
            self._finalize_arguments(state, as_arguments(item.get(_CALL_ITEM_TYPES[kind][2])))
            if kind == "mcp_approval_request":
                self.events.append(activities.build_activity(kind, item))
        elif kind == "message":
            parts = as_objects(item.get("content"))
            self._emit_remaining_text(
                state, TextDelta, join_fragments(as_text(part.get("text")) for part in parts)
            )
            self._emit_remaining_text(
                state, RefusalDelta, join_fragments(get_string(part, "refusal") for part in parts)
            )
            for part in parts:
                self.events += map(activities.build_citation, as_list(part.get("annotations")))
        elif kind == "reasoning":
            parts = as_list(item.get("summary")) or as_list(item.get("content"))
            if ReasoningDelta not in state.emitted_text:
                thoughts = "\n\n".join(filter(None, (get_string(part, "text") for part in parts)))
                self._emit_remaining_text(state, ReasoningDelta, thoughts)
        else:
            summary_source = item.get("error") or item.get("name") if kind == "mcp_call" else None
            self.events.append(activities.build_activity(kind, item, summary_source=summary_source))

    def _handle_response(self, response: JsonObject, status: str) -> None:
        self._usage, self._billing = response.get("usage"), parse_billing(response)
        self._reconcile_final_items(as_objects(response.get("output")))
        if response.get("input_transformations"):
            message = "The provider reports that it changed or discarded part of the history."
            self.events.append(Notice("input-transformed", "", message))
        status = as_text(response.get("status")) or status
        if response.get("error"):
            self.finish_reply(failures.parse_json_error(response))
        elif status == "incomplete":
            reason = get_string(response, "incomplete_details", "reason")
            if reason not in _INCOMPLETE_REASONS:
                message = (
                    f"The provider left the reply incomplete, with the reason {reason[:80]!r}."
                )
                self.events.append(Notice("stop-unknown", "", message))
            self.finish_reply(_INCOMPLETE_REASONS.get(reason, "length"))
        elif status == "completed" or status == "done":
            self.finish_reply(
                "refusal" if self._has_refusal and not self.call_count else self.infer_stop_reason()
            )
        else:
            self.finish_reply(
                Failure("provider", f"The response ended with the status {status!r}.")
            )

    def _reconcile_final_items(self, output: list[JsonObject]) -> None:
        """Match the terminal event's `output` to streamed items by id, else by type and order."""
        by_id = {
            _get_item_key(state.item): state for state in self._states if _get_item_key(state.item)
        }
        final_keys = {_get_item_key(item) for item in output} - {""}
        unmatched: dict[str, list[_OutputItemState]] = {}
        for streamed in reversed(self._states):
            if _get_item_key(streamed.item) not in final_keys:
                unmatched.setdefault(_infer_item_type(streamed), []).append(streamed)
        for item in output:
            state = by_id.pop(_get_item_key(item), None)
            if state is None and (same_type := unmatched.get(get_string(item, "type"))):
                state = same_type.pop()
            if state is None:
                state = _OutputItemState()
                self._states.append(state)
            self._complete_item(state, item)


def _get_item_key(item: JsonObject) -> str:
    item_id = get_string(item, "call_id") or get_string(item, "id")
    return item_id and f"{get_string(item, 'type')} {item_id}"


def _infer_item_type(state: _OutputItemState) -> str:
    if state.item:
        return get_string(state.item, "type")
    if state.arguments:
        return "function_call"
    return "reasoning" if ReasoningDelta in state.emitted_text else "message"


def _build_native_item(state: _OutputItemState) -> JsonObject:
    if state.call is None or get_nested(state.item, "type") not in (
        "function_call",
        "custom_tool_call",
    ):
        return state.item
    placeholders: JsonObject = {"call_id": CallId(state.call)}
    if state.item["type"] == "function_call":
        placeholders["arguments"] = CallArguments(state.call, as_text=True)
    return state.item | placeholders
