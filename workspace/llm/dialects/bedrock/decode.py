"""Decode Bedrock Converse responses, streaming or not, into events."""

import base64
import binascii

from workspace.common.json_text import Json, JsonObject
from workspace.llm.assembler import join_fragments, parse_object_or_empty
from workspace.llm.dialects import activities
from workspace.llm.dialects.decoding import FrameDecoder
from workspace.llm.dialects.json_access import (
    MalformedReplyError,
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
from workspace.llm.events import ArgumentsDelta, ReasoningDelta, TextDelta
from workspace.llm.placeholders import CallArguments, CallId, Fragments, append_fragment
from workspace.llm.types import Billing, Failure, Stop, Usage

_STOP_REASONS: dict[str, Stop | Failure] = {
    "end_turn": "end",
    "stop_sequence": "end",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "guardrail_intervened": "refusal",
    "content_filtered": "refusal",
    "refusal": "refusal",
    "malformed_tool_use": Failure(
        "bad_call", "The model produced a malformed call (malformed_tool_use)."
    ),
    "malformed_model_output": Failure(
        "provider", "The model's output could not be parsed (malformed_model_output)."
    ),
}


class _PendingContentBlock:
    """A content block being streamed. Text and reasoning blocks have no start event."""

    __slots__ = ("call", "draft", "redacted", "server_input", "text")

    def __init__(self) -> None:
        self.draft: JsonObject = {}
        self.text = Fragments()
        self.call: int | None = None
        self.server_input: list[str] = []
        self.redacted = bytearray()


class ConverseDecoder(FrameDecoder):
    IDENTIFYING_KEYS = frozenset(
        ("messageStart", "contentBlockStart", "contentBlockDelta", "stopReason")
    )

    def __init__(self) -> None:
        super().__init__()
        self._content: list[JsonObject] = []
        self._open_blocks: dict[int | None, _PendingContentBlock] = {}
        self._usage: Json = None

    def handle_frame(self, frame: JsonObject) -> None:
        if event := as_object(frame.get("contentBlockDelta")):
            self._handle_delta(self._get_or_create_block(event), as_object(event.get("delta")))
        elif event := as_object(frame.get("contentBlockStart")):
            self._start_block(self._get_or_create_block(event), as_object(event.get("start")))
        elif event := as_object(frame.get("contentBlockStop")):
            self._close_block(as_index(event.get("contentBlockIndex")))
        elif event := as_object(frame.get("messageStop")):
            self.outcome = self.map_stop_reason(as_text(event.get("stopReason")), _STOP_REASONS)
        elif "metadata" in frame:
            self._usage = get_nested(frame, "metadata", "usage") or self._usage
        elif "stopReason" in frame:
            for content in as_objects(get_nested(frame, "output", "message", "content")):
                self._handle_complete_block(content)
            self._usage = frame.get("usage")
            self.finish_reply(self.map_stop_reason(as_text(frame["stopReason"]), _STOP_REASONS))

    def flush_pending(self) -> None:
        for index in list(self._open_blocks):
            self._close_block(index)

    def get_usage(self) -> Usage | None:
        usage = self._usage
        if not usage:
            return None
        cache_read, cache_write = (
            get_count(usage, "cacheReadInputTokens"),
            get_count(usage, "cacheWriteInputTokens"),
        )
        details = usage.get("cacheDetails") if isinstance(usage, dict) else None
        one_hour_count = sum(
            get_count(detail, "inputTokens")
            for detail in (details if isinstance(details, list) else ())
            if get_nested(detail, "ttl") == "1h"
        )
        return Usage(
            input=get_count(usage, "inputTokens") + cache_read + cache_write,
            output=get_count(usage, "outputTokens"),
            cache_read=cache_read,
            cache_write=cache_write,
            billing=Billing(cache_write_1h=one_hour_count),
        )

    def build_native_message(self) -> Json:
        # Models emit blank text blocks, which the API rejects on replay.
        non_blank = [block for block in self._content if block and not _is_blank_text(block)]
        return {"role": "assistant", "content": non_blank}

    def _get_or_create_block(self, event: JsonObject) -> _PendingContentBlock:
        index = as_index(event.get("contentBlockIndex"))
        block = self._open_blocks.get(index)
        if block is None:
            block = self._open_blocks[index] = _PendingContentBlock()
            self._content.append(block.draft)
        return block

    def _handle_complete_block(self, content: JsonObject) -> None:
        block = self._get_or_create_block({})
        self._start_block(block, content)
        cited = content.get("citationsContent")
        texts = [content, *as_objects(get_nested(cited, "content"))]
        self.events += map(TextDelta, filter(None, (as_text(part.get("text")) for part in texts)))
        self.events += map(activities.build_citation, as_list(get_nested(cited, "citations")))
        if reasoning := get_string(content, "reasoningContent", "reasoningText", "text"):
            self.events.append(ReasoningDelta(reasoning))
        self._close_block(None)

    def _start_block(self, block: _PendingContentBlock, start: JsonObject) -> None:
        tool_use = as_object(start.get("toolUse"))
        block.draft |= start
        if tool_use and tool_use.get("type") != "server_tool_use":
            call_id, name = as_text(tool_use.get("toolUseId")), as_text(tool_use.get("name"))
            block.call = call = self.start_call(call_id, name, as_arguments(tool_use.get("input")))
            tool_use |= {"toolUseId": CallId(call), "input": CallArguments(call, as_text=False)}

    def _handle_delta(self, block: _PendingContentBlock, delta: JsonObject) -> None:
        if text := as_text(delta.get("text")):
            block.text.append(text)
            self.events.append(TextDelta(text))
        elif tool_use := as_object(delta.get("toolUse")):
            if not block.draft.get("toolUse"):
                raise MalformedReplyError("received arguments for a tool call with no start event")
            text = as_arguments(tool_use.get("input"))
            if block.call is None:
                block.server_input.append(text)
            elif text:
                self.events.append(ArgumentsDelta(block.call, text))
        elif reasoning := as_object(delta.get("reasoningContent")):
            self._handle_reasoning_delta(block, reasoning)
        elif results := as_list(delta.get("toolResult")):
            _ensure_object(block.draft, "toolResult").setdefault("content", [])
            as_list(block.draft["toolResult"]["content"]).extend(results)
        elif citation := delta.get("citation"):
            self.events.append(activities.build_citation(citation))

    def _handle_reasoning_delta(self, block: _PendingContentBlock, reasoning: JsonObject) -> None:
        if redacted := as_text(reasoning.get("redactedContent")):
            try:
                block.redacted += base64.b64decode(redacted)
            except (binascii.Error, ValueError):
                raise MalformedReplyError("`redactedContent` is not valid base64") from None
            return
        draft = _ensure_object(_ensure_object(block.draft, "reasoningContent"), "reasoningText")
        text = as_text(reasoning.get("text"))
        append_fragment(draft, "text", text)
        if text:
            self.events.append(ReasoningDelta(text))
        if signature := as_text(reasoning.get("signature")):
            append_fragment(draft, "signature", signature)

    def _close_block(self, index: int | None) -> None:
        block = self._open_blocks.pop(index, None)
        if block is None:
            return
        draft = block.draft
        if block.redacted:
            draft["reasoningContent"] = {
                "redactedContent": base64.b64encode(block.redacted).decode()
            }
        if block.text and not draft:
            draft["text"] = join_fragments(block.text)
        elif block.text:  # a block holds one kind of content
            self._content.append({"text": join_fragments(block.text)})
        if block.call is None and (tool_use := draft.get("toolUse")):
            tool_use["input"] = tool_use.get("input") or parse_object_or_empty(block.server_input)
            self.events.append(
                activities.build_activity(
                    get_string(tool_use, "name"), tool_use, summary_source=tool_use["input"]
                )
            )
        elif isinstance(result := draft.get("toolResult"), dict):
            self.events.append(
                activities.build_activity(get_string(result, "type") or "tool_result", result)
            )


def _ensure_object(parent: JsonObject, key: str) -> JsonObject:
    parent[key] = child = as_object(parent.get(key))
    return child


def _is_blank_text(block: JsonObject) -> bool:
    return "text" in block and not get_string(block, "text").strip()
