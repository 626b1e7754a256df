"""Decode Gemini Interactions responses, streaming or not, into events."""

from workspace.common.json_text import Json, JsonObject
from workspace.llm.dialects import activities, failures
from workspace.llm.dialects.decoding import FrameDecoder
from workspace.llm.dialects.encoding import omit_empty
from workspace.llm.dialects.json_access import (
    MalformedReplyError,
    as_arguments,
    as_index,
    as_list,
    as_object,
    as_objects,
    as_text,
    get_count,
    get_string,
)
from workspace.llm.events import ArgumentsDelta, ReasoningDelta, TextDelta
from workspace.llm.placeholders import CallArguments, CallId, append_fragment
from workspace.llm.types import Billing, Failure, Stop, Usage

_STOP_REASONS: dict[str, Stop] = {
    "requires_action": "tool_calls",
    "incomplete": "length",
    "budget_exceeded": "length",
    "requires_continuation": "paused",
}
_CONVERSATION_STEP_TYPES = (
    "model_output",
    "thought",
    "function_call",
    "user_input",
    "function_result",
)


class InteractionsDecoder(FrameDecoder):
    IDENTIFYING_KEYS = frozenset(("event_type", "steps", "status"))

    def __init__(self) -> None:
        super().__init__()
        self._steps: list[JsonObject] = []
        self._open_steps: dict[int | None, JsonObject] = {}
        self._call_indexes: dict[int | None, int] = {}
        self._usage: Json = None
        self._billing = Billing()
        self._continuation_token = ""
        self._failure: Failure | None = None

    def handle_frame(self, frame: JsonObject) -> None:
        kind = frame.get("event_type")
        if kind == "step.delta":
            self._handle_delta(as_index(frame.get("index")), as_object(frame.get("delta")))
        elif kind == "step.start":
            self._start_step(as_index(frame.get("index")), as_object(frame.get("step")))
        elif kind == "step.stop":
            self._close_step(as_index(frame.get("index")))
            self._usage = frame.get("usage") or self._usage
        elif kind == "interaction.completed":
            self._handle_interaction(as_object(frame.get("interaction")))
        elif kind is None and "status" in frame:
            self._handle_interaction(frame)

    def flush_pending(self) -> None:
        for index in list(self._open_steps):
            self._close_step(index)

    def get_usage(self) -> Usage | None:
        usage = self._usage
        if not usage:
            return None
        reasoning_tokens = get_count(usage, "total_thought_tokens")
        return Usage(
            input=get_count(usage, "total_input_tokens")
            + get_count(usage, "total_tool_use_tokens"),
            output=get_count(usage, "total_output_tokens") + reasoning_tokens,
            cache_read=get_count(usage, "total_cached_tokens"),
            reasoning=reasoning_tokens,
            billing=self._billing,
        )

    def build_native_message(self) -> Json:
        return {"items": self._steps} | omit_empty(continuation=self._continuation_token)

    def _handle_interaction(self, interaction: JsonObject) -> None:
        if not self._steps:
            for step in as_objects(interaction.get("steps")):
                if step.get("type") not in ("user_input", "function_result"):
                    self._start_step(None, step)
        self.flush_pending()
        self._usage = interaction.get("usage") or self._usage
        self._billing = Billing(
            get_string(interaction, "model"), get_string(interaction, "service_tier")
        )
        status = as_text(interaction.get("status")) or "completed"
        if status == "requires_continuation":
            self._continuation_token = get_string(interaction, "continuation_token")
        if status == "completed" or status in _STOP_REASONS:
            self.finish_reply(
                self._failure or _STOP_REASONS.get(status) or self.infer_stop_reason()
            )
        elif errors := as_list(interaction.get("errors")):
            self.finish_reply(failures.parse_json_error(errors[0]))
        else:
            message = f"The interaction ended with the status {status!r}."
            self.finish_reply(self._failure or Failure("provider", message))

    def _start_step(self, index: int | None, step: JsonObject) -> None:
        self._close_step(index)
        self._steps.append(step)
        self._open_steps[index] = step
        kind = step.get("type")
        if kind == "function_call":
            arguments = as_arguments(step.get("arguments") or None)
            call = self.start_call(as_text(step.get("id")), as_text(step.get("name")), arguments)
            self._call_indexes[index] = call
            step |= {"id": CallId(call), "arguments": CallArguments(call, as_text=False)}
            if not step.get("signature"):
                step.pop("signature", None)
        elif kind == "model_output":
            for content in as_objects(step.get("content")):
                if text := as_text(content.get("text")):
                    self.events.append(TextDelta(text))
                self.events += map(activities.build_citation, as_list(content.get("annotations")))
        elif kind == "thought":
            thoughts = (get_string(content, "text") for content in as_list(step.get("summary")))
            self.events += map(ReasoningDelta, filter(None, thoughts))

    def _handle_delta(self, index: int | None, delta: JsonObject) -> None:
        step = self._open_steps.get(index)
        if step is None:
            raise MalformedReplyError(f"received a delta for step {index}, which is not open")
        kind = delta.get("type")
        if kind == "text":
            if text := as_text(delta.get("text")):
                append_fragment(_ensure_last_text_part(step, "content"), "text", text)
                self.events.append(TextDelta(text))
        elif kind == "arguments_delta":
            if index in self._call_indexes and (text := as_arguments(delta.get("arguments"))):
                self.events.append(ArgumentsDelta(self._call_indexes[index], text))
        elif kind == "thought_summary":
            if text := get_string(delta, "content", "text"):
                append_fragment(_ensure_last_text_part(step, "summary"), "text", text)
                self.events.append(ReasoningDelta(text))
        elif kind == "thought_signature":
            step["signature"] = as_text(delta.get("signature"))
        elif kind == "text_annotation_delta":
            annotations = as_list(delta.get("annotations"))
            _ensure_list(_ensure_last_text_part(step, "content"), "annotations").extend(annotations)
            self.events += map(activities.build_citation, annotations)
        elif step.get("type") == "model_output":
            _ensure_list(step, "content").append(delta)
        elif step.get("type") not in _CONVERSATION_STEP_TYPES:
            step |= {key: value for key, value in delta.items() if key != "type"}

    def _close_step(self, index: int | None) -> None:
        step = self._open_steps.pop(index, None)
        self._call_indexes.pop(index, None)
        if step is None:
            return
        if step.get("type") not in _CONVERSATION_STEP_TYPES:
            self.events.append(activities.build_activity(get_string(step, "type"), step))
        elif step.get("error"):
            self._failure = failures.parse_json_error(step["error"])


def _ensure_list(parent: JsonObject, key: str) -> list[Json]:
    parent[key] = items = as_list(parent.get(key))
    return items


def _ensure_last_text_part(step: JsonObject, key: str) -> JsonObject:
    contents = _ensure_list(step, key)
    if not contents or as_object(contents[-1]).get("type") != "text":
        contents.append({"type": "text", "text": ""})
    return as_object(contents[-1])
