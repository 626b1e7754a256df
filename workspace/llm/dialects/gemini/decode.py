"""Decode generateContent responses into events. Chunks and complete responses share one format."""

from workspace.common import json_text
from workspace.common.json_text import Json, JsonObject
from workspace.llm.dialects import activities, failures
from workspace.llm.dialects.decoding import FrameDecoder
from workspace.llm.dialects.encoding import omit_empty
from workspace.llm.dialects.gemini.partial_args import PartialArguments
from workspace.llm.dialects.json_access import (
    as_arguments,
    as_list,
    as_object,
    as_objects,
    as_text,
    get_count,
    get_nested,
    get_string,
)
from workspace.llm.events import ArgumentsDelta, ReasoningDelta, RefusalDelta, TextDelta
from workspace.llm.placeholders import CallArguments, CallId, Fragments
from workspace.llm.types import Billing, ErrorKind, Failure, Notice, Stop, Usage

_FILTER_REASONS = (
    *("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR"),
    *("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION", "ESCALATION"),
)
_STOP_REASONS: dict[str, Stop] = {"MAX_TOKENS": "length", "CONTINUATION": "paused"}
# Finish reasons for which a retry would fail again.
_PERMANENT_FAILURES: dict[str, ErrorKind] = {
    "MISSING_THOUGHT_SIGNATURE": "bad_request",
    "PUP_LIMITED_DISABLED": "auth",
}
# Part key of a server tool step -> the suffix of the type name passed to `build_activity`.
_ACTIVITY_PARTS = {
    "executableCode": "code_execution",
    "codeExecutionResult": "code_execution_result",
    "toolCall": "",
    "toolResponse": "_result",
    "inlineData": "generated_media",
}


class GenerateContentDecoder(FrameDecoder):
    IDENTIFYING_KEYS = frozenset(("candidates", "promptFeedback", "usageMetadata"))

    def __init__(self) -> None:
        super().__init__()
        self._parts: list[JsonObject] = []
        self._open_text_part: tuple[bool, Fragments] | None = (
            None  # last part, if text can be appended
        )
        self._streaming_call: tuple[JsonObject, PartialArguments] | None = None
        self._candidate: JsonObject = {}
        self._usage: Json = None
        self._usage_frame: Json = None

    def handle_frame(self, frame: JsonObject) -> None:
        usage = frame.get("usageMetadata")
        if type(usage) is dict and "promptTokenCount" in usage:
            self._usage, self._usage_frame = usage, frame
        for candidate in as_list(frame.get("candidates")):
            if as_object(candidate).get("index"):
                message = "The provider sent several candidates; only the first is shown."
                self.events.append(Notice("choices-dropped", "", message))
            elif candidate:
                for part in as_list(as_object(candidate.get("content")).get("parts")):
                    self._handle_part(as_object(part))
                self._candidate |= {key: value for key, value in candidate.items() if value}
                if reason := candidate.get("finishReason"):
                    self._handle_finish_reason(
                        as_text(reason), get_string(candidate, "finishMessage")
                    )
        if "promptFeedback" in frame and (
            block_reason := get_string(frame, "promptFeedback", "blockReason")
        ):
            message = get_string(frame, "promptFeedback", "blockReasonMessage")
            self.events.append(RefusalDelta(message or f"The prompt was blocked ({block_reason})."))
            self.outcome = "refusal"

    def flush_pending(self) -> None:
        self._end_streaming_call(is_complete=False)
        if self.outcome == "end":
            self.outcome = self.infer_stop_reason()
        # This metadata is cumulative, so only the last copy is used.
        candidate = self._candidate
        grounding = candidate.get("groundingMetadata")
        if queries := get_nested(grounding, "webSearchQueries"):
            self.events.append(activities.build_activity("web_search", {"queries": queries}))
        if pages := get_nested(candidate, "urlContextMetadata", "urlMetadata"):
            self.events.append(activities.build_activity("url_context", {"urls": pages}))
        cited = candidate.get("citationMetadata")
        sources = get_nested(cited, "citationSources") or get_nested(cited, "citations")
        for group in (get_nested(grounding, "groundingChunks"), sources):
            if isinstance(group, list):
                self.events += (
                    activities.build_citation(get_nested(source, "web") or source)
                    for source in group
                )

    def get_usage(self) -> Usage | None:
        usage = self._usage
        if not usage:
            return None
        reasoning_tokens = get_count(usage, "thoughtsTokenCount")
        return Usage(
            input=get_count(usage, "promptTokenCount")
            + get_count(usage, "toolUsePromptTokenCount"),
            output=get_count(usage, "candidatesTokenCount") + reasoning_tokens,
            cache_read=get_count(usage, "cachedContentTokenCount"),
            reasoning=reasoning_tokens,
            billing=Billing(
                get_string(self._usage_frame, "modelVersion"), get_string(usage, "serviceTier")
            ),
        )

    def build_native_message(self) -> Json:
        token = get_string(self._candidate, "continuationToken") if self.outcome == "paused" else ""
        return {"parts": self._parts} | omit_empty(continuation=token)

    def _handle_finish_reason(self, reason: str, finish_message: str) -> None:
        if reason == "STOP":
            self._end_streaming_call(is_complete=True)
            self.outcome = self.outcome or "end"
        elif reason in _STOP_REASONS:
            self.outcome = _STOP_REASONS[reason]
        elif reason in _FILTER_REASONS:
            self.events.append(RefusalDelta(finish_message or f"The reply was blocked ({reason})."))
            self.outcome = "refusal"
        elif reason != "FINISH_REASON_UNSPECIFIED":
            message = finish_message or f"The provider ended the reply with the reason {reason}."
            kind = (
                "bad_call"
                if failures.is_bad_call_code(reason)
                else _PERMANENT_FAILURES.get(reason, "provider")
            )
            self.outcome = Failure(kind, message)

    def _handle_part(self, part: JsonObject) -> None:
        text, thought = as_text(part.get("text")), bool(part.get("thought"))
        if text:
            self.events.append(ReasoningDelta(text) if thought else TextDelta(text))
        if len(part) == ("text" in part) + ("thought" in part):
            # Merge adjacent plain text. A signed part is retained unchanged, even if it is empty.
            if self._open_text_part and self._open_text_part[0] == thought:
                self._open_text_part[1].append(text)
            elif text:
                self._open_text_part = thought, Fragments([text])
                self._parts.append(part | {"text": self._open_text_part[1]})
            return
        self._open_text_part = None
        if "functionCall" in part:
            self._handle_function_call(part, as_object(part["functionCall"]))
            return
        self._parts.append(part)
        for key, name in _ACTIVITY_PARTS.items():
            if step := as_object(part.get(key)):
                detail = {key: step[key] for key in step if key != "data"}
                self.events.append(
                    activities.build_activity(get_string(step, "toolType") + name, detail)
                )

    def _handle_function_call(self, part: JsonObject, call: JsonObject) -> None:
        name, call_id = as_text(call.get("name")), as_text(call.get("id"))
        if name:
            self._end_streaming_call(is_complete=True)
            index = self.start_call(call_id, name, as_arguments(call.get("args")))
            draft = omit_empty(id=call_id and CallId(index), name=name)
            if "args" in call or call.get("willContinue") or call.get("partialArgs"):
                draft["args"] = CallArguments(index, as_text=False)
            self._parts.append(part | {"functionCall": draft})
            if not call.get("args") and (call.get("willContinue") or call.get("partialArgs")):
                self._streaming_call = self._parts[-1], PartialArguments()
        if self._streaming_call:
            draft, arguments = self._streaming_call
            draft |= omit_empty(thoughtSignature=part.get("thoughtSignature"))
            for entry in as_objects(call.get("partialArgs")):
                arguments.add_entry(entry)
            if not call.get("willContinue"):
                self._end_streaming_call(is_complete=True)

    def _end_streaming_call(self, *, is_complete: bool) -> None:
        if self._streaming_call:
            (_, arguments), self._streaming_call = self._streaming_call, None
            text = json_text.dumps(arguments.build_arguments())
            # Omit the closing brace of truncated arguments, so that they fail to parse.
            self.events.append(
                ArgumentsDelta(self.call_count - 1, text if is_complete else text[:-1])
            )
