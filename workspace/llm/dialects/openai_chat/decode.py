"""Decode Chat Completions responses, streaming or not, into events."""

from workspace.common.json_text import Json, JsonObject
from workspace.llm.dialects import activities, failures
from workspace.llm.dialects.decoding import FrameDecoder
from workspace.llm.dialects.encoding import omit_empty
from workspace.llm.dialects.json_access import (
    as_list,
    as_object,
    as_objects,
    as_text,
    get_count,
    get_nested,
    get_string,
)
from workspace.llm.dialects.openai_chat.calls import CallTracker
from workspace.llm.events import ReasoningDelta, RefusalDelta, TextDelta
from workspace.llm.placeholders import Fragments, append_fragment
from workspace.llm.types import Billing, Failure, Notice, Request, Stop, Usage

_REASONING_TEXT_KEYS = ("reasoning_content", "reasoning", "reasoning_text")
_OPAQUE_STATE_KEYS = ("reasoning_opaque", "encrypted_content", "extra_content", "thought_signature")
REASONING_KEYS = (*_REASONING_TEXT_KEYS, *_OPAQUE_STATE_KEYS, "reasoning_details")
_COMMON_KEYS = frozenset(("role", "content", "tool_calls"))
_MAX_COST = 10**6
_TICKS_PER_DOLLAR = 10**10  # xAI's unit

STOP_REASONS: dict[str, Stop | Failure] = {
    "stop": "end",
    "eos": "end",
    "end_turn": "end",
    "stop_sequence": "end",
    "tool_calls": "tool_calls",
    "tool_use": "tool_calls",
    "function_call": "tool_calls",
    "length": "length",
    "max_tokens": "length",
    "max_output_tokens": "length",
    "model_length": "length",
    "model_context_window_exceeded": "length",
    "content_filter": "refusal",
    "refusal": "refusal",
    "sensitive": "refusal",
    **{
        reason: Failure("provider", f"The provider ended the reply with the reason {reason!r}.")
        for reason in ("error", "abort", "aborted", "insufficient_system_resource", "network_error")
    },
}


def parse_billing(response: Json) -> Billing:
    return Billing(get_string(response, "model"), get_string(response, "service_tier"))


def parse_usage(usage: Json, response: Json = None) -> Usage | None:
    if (
        get_nested(usage, "prompt_tokens") is None
        and get_nested(usage, "completion_tokens") is None
    ):
        return None
    prompt, output = get_count(usage, "prompt_tokens"), get_count(usage, "completion_tokens")
    reasoning = get_count(usage, "completion_tokens_details", "reasoning_tokens")
    # xAI and Google leave reasoning out of the completion count, but not out of the total.
    # Other hosts' totals have a surplus too: Mistral's is audio, and Cerebras's a stop sequence.
    surplus = get_count(usage, "total_tokens") - prompt - output
    lacks_details = {"completion_tokens_details", "prompt_audio_seconds"}.isdisjoint(
        key for key, value in usage.items() if value is not None
    )
    if surplus > 0 and (lacks_details or reasoning == surplus):
        output += surplus
        reasoning = surplus
    return Usage(
        input=prompt,
        output=output,
        cache_read=get_count(usage, "prompt_tokens_details", "cached_tokens")
        or get_count(usage, "prompt_cache_hit_tokens")
        or get_count(usage, "cached_tokens"),
        cache_write=get_count(usage, "prompt_tokens_details", "cache_write_tokens"),
        reasoning=reasoning or get_count(usage, "reasoning_tokens"),
        cost=parse_reported_cost(usage),
        billing=parse_billing(response),
    )


def parse_reported_cost(usage: Json) -> float | None:
    if tick_count := _parse_amount(
        get_nested(usage, "cost_in_usd_ticks"), _MAX_COST * _TICKS_PER_DOLLAR
    ):
        return tick_count / _TICKS_PER_DOLLAR
    cost = _parse_amount(
        get_nested(usage, "cost", "total_cost") or get_nested(usage, "cost"), _MAX_COST
    )
    if get_nested(usage, "is_byok") is not True:
        return cost
    # With a user-supplied upstream key (BYOK), `cost` is only OpenRouter's fee.
    upstream_cost = _parse_amount(
        get_nested(usage, "cost_details", "upstream_inference_cost"), _MAX_COST
    )
    return None if upstream_cost is None else upstream_cost + (cost or 0)


def _parse_amount(value: Json, limit: int) -> float | None:
    return float(value) if type(value) in (int, float) and 0 <= value < limit else None


class ChatCompletionsDecoder(FrameDecoder):
    IDENTIFYING_KEYS = frozenset(("choices",))

    def __init__(self, request: Request) -> None:
        super().__init__()
        self._calls = CallTracker(self, (tool.name for tool in request.tools))
        self._text = Fragments()
        self._chunks: list[JsonObject] = []  # Mistral's content, once it has more than text
        self._state: JsonObject = {}
        self._reasoning_details: list[JsonObject] = []
        self._usage: Json = None
        self._usage_frame: Json = None
        self._has_choice = False
        # Unless `n` > 1 was requested, a non-zero index is Copilot's numbering of content blocks.
        self._expects_multiple_choices = request.raw.get("n", 1) != 1

    def handle_frame(self, frame: JsonObject) -> None:
        if usage := frame.get("usage"):
            self._usage, self._usage_frame = usage, frame
        for choice in as_list(frame.get("choices")):
            if as_object(choice).get("index") and self._expects_multiple_choices:
                message = "The provider sent several choices; only the first is shown."
                self.events.append(Notice("choices-dropped", "", message))
            elif choice:
                self._handle_choice(choice)
        if groq := frame.get("x_groq"):
            self._usage, self._usage_frame = self._usage or get_nested(groq, "usage"), frame
            if error := get_nested(groq, "error"):
                self.finish_reply(failures.parse_json_error(error))
        if "choices" not in frame and (frame.get("message") or frame.get("detail")):
            self.finish_reply(failures.parse_json_error(frame))

    def handle_error_frame(self, frame: JsonObject) -> None:
        self._usage = frame.get("usage") or self._usage

    def handle_done_marker(self) -> None:
        if self.outcome is None and self._has_choice and not self._calls.ends_mid_call():
            message = "The stream ended with [DONE] but had no `finish_reason`."
            self.events.append(Notice("stop-missing", "", message))
            self.flush_pending()
            self.outcome = self.infer_stop_reason()
        self.finish_reply()

    def flush_pending(self) -> None:
        self._calls.flush_pending()
        if "refusal" in self._state and self.outcome == "end":
            self.outcome = "refusal"

    def get_usage(self) -> Usage | None:
        return parse_usage(self._usage, self._usage_frame)

    def build_native_message(self) -> Json:
        calls = self._calls.build_native_calls()
        content = self._chunks or self._text or (None if calls else "")
        extras = omit_empty(reasoning_details=self._reasoning_details, tool_calls=calls)
        return {"role": "assistant", "content": content} | self._state | extras

    def _handle_choice(self, choice: JsonObject) -> None:
        self._has_choice = True
        delta = choice.get("delta")
        is_complete = "message" in choice and (
            delta is None or self._is_empty_first_delta(as_object(delta))
        )
        self._handle_message(as_object(choice["message"] if is_complete else delta), is_complete)
        if error := choice.get("error"):
            self.finish_reply(failures.parse_json_error(error))
        elif reason := choice.get("finish_reason"):
            self._handle_finish_reason(as_text(reason), get_string(choice, "native_finish_reason"))
        elif is_complete and delta is None:
            self.flush_pending()
            self.outcome = self.infer_stop_reason()

    def _is_empty_first_delta(self, delta: JsonObject) -> bool:
        """Return True if `delta` has no content and no output has been emitted yet.

        Perplexity sends a cumulative `message` with each delta, and an empty delta with a complete
        one.
        """
        has_output = self._text or self._state or self.call_count
        return not (has_output or any(value for key, value in delta.items() if key != "role"))

    def _handle_finish_reason(self, reason: str, upstream: str) -> None:
        self.flush_pending()
        if failures.is_bad_call_code(reasons := f"{reason} {upstream}".strip()):
            self.outcome = Failure("bad_call", f"The model produced a malformed call ({reasons}).")
        elif STOP_REASONS.get(upstream.lower()) == "length" and reason in ("stop", "tool_calls"):
            message = f"The host reported {reason!r}, but the upstream model reached max tokens."
            self.events.append(Notice("stop-corrected", "", message))
            self.outcome = "length"
        elif self.outcome in (None, "end") or reason != "stop":
            self.outcome = self.map_stop_reason(reason.lower(), STOP_REASONS)

    def _handle_message(self, message: JsonObject, is_complete: bool) -> None:
        if not _COMMON_KEYS.issuperset(message):
            self._handle_extra_fields(message, is_complete)
        if content := message.get("content"):
            if type(content) is str:
                self._add_text(content)
            else:
                for chunk in as_objects(content):
                    self._add_chunk(chunk)
        if entries := message.get("tool_calls"):
            for entry in as_list(entries):
                self._calls.add_fragment(as_object(entry), is_complete=is_complete)

    def _handle_extra_fields(self, message: JsonObject, is_complete: bool) -> None:
        reasoning = ""
        for key in _REASONING_TEXT_KEYS:
            if (fragment := message.get(key)) and type(fragment) is str:
                append_fragment(self._state, key, fragment)
                reasoning = fragment  # servers that use two of these keys put the same text in both
        if details := message.get("reasoning_details"):
            detail_text = "".join(
                [self._add_reasoning_detail(detail, is_complete) for detail in as_objects(details)]
            )
            reasoning = reasoning or detail_text
        if reasoning:
            self.events.append(ReasoningDelta(reasoning))
        for key in _OPAQUE_STATE_KEYS:
            if state := message.get(key):
                self._state[key] = state
        if refusal := message.get("refusal"):
            append_fragment(self._state, "refusal", as_text(refusal))
            self.events.append(RefusalDelta(refusal))
        if (function := message.get("function_call")) and not message.get("tool_calls"):
            self._calls.add_fragment({"function": function}, is_complete=is_complete)
        if annotations := message.get("annotations"):
            self.events += map(activities.build_citation, as_list(annotations))

    def _add_text(self, text: str) -> None:
        self.events.append(TextDelta(text))
        self._text.append(text)
        if self._chunks:
            append_fragment(self._ensure_last_chunk("text"), "text", text)

    def _add_chunk(self, chunk: JsonObject) -> None:
        kind = chunk.get("type")
        if kind == "text":
            if text := as_text(chunk.get("text")):
                self._add_text(text)
            return
        if self._text and not self._chunks:
            self._chunks.append({"type": "text", "text": Fragments(self._text)})
        if kind == "thinking":
            thinking = chunk.get("thinking")
            if type(thinking) is not str:
                thinking = "".join(as_text(part.get("text")) for part in as_objects(thinking))
            block = self._ensure_last_chunk("thinking")
            append_fragment(block.setdefault("thinking", [{"type": "text"}])[0], "text", thinking)
            block |= {key: value for key, value in chunk.items() if key != "thinking" and value}
        else:
            self._chunks.append(chunk)
            # Databricks serves Claude's and gpt-oss's reasoning as summaries.
            thinking = "".join(get_string(part, "text") for part in as_list(chunk.get("summary")))
        if thinking:
            self.events.append(ReasoningDelta(thinking))

    def _ensure_last_chunk(self, kind: str) -> JsonObject:
        if not self._chunks or self._chunks[-1].get("type") != kind:
            self._chunks.append({"type": kind})
        return self._chunks[-1]

    def _add_reasoning_detail(self, detail: JsonObject, is_complete: bool) -> str:
        """Merge `detail` into `reasoning_details` and return its text.

        OpenRouter streams one detail as fragments that share a type and an index.
        """
        key = "summary" if detail.get("type") == "reasoning.summary" else "text"
        fragment = get_string(detail, key)
        last = self._reasoning_details[-1] if self._reasoning_details and not is_complete else None
        if (
            last is None
            or "data" in detail
            or any(
                last.get(identity_key) != detail.get(identity_key)
                for identity_key in ("type", "index")
            )
            or (fragment and last.get("signature"))
        ):
            self._reasoning_details.append(dict(detail))
        else:
            last |= {name: value for name, value in detail.items() if name != key and value}
            append_fragment(last, key, fragment)
        return fragment
