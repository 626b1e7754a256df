"""Decode Anthropic Messages responses, streaming or not, into events."""

from workspace.common.json_text import Json, JsonObject
from workspace.llm.assembler import parse_object_or_empty
from workspace.llm.dialects import activities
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
from workspace.llm.events import ArgumentsDelta, ReasoningDelta, RefusalDelta, TextDelta
from workspace.llm.placeholders import CallArguments, CallId, append_fragment
from workspace.llm.types import Billing, Failure, Stop, Usage

_STOP_REASONS: dict[str, Stop | Failure] = {
    "end_turn": "end",
    "stop_sequence": "end",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "paused",
    "compaction": "paused",
    "refusal": "refusal",
    "server_timeout": Failure("timeout", "The provider timed out (server_timeout)."),
    "schema_enforcement_failed": Failure(
        "bad_call", "The model's output did not follow the schema (schema_enforcement_failed)."
    ),
}
_MODEL_BLOCK_TYPES = ("text", "thinking", "redacted_thinking", "tool_use")


class MessagesDecoder(FrameDecoder):
    IDENTIFYING_KEYS = frozenset(("type", "content"))

    def __init__(self) -> None:
        super().__init__()
        self._blocks: list[JsonObject] = []
        self._open_blocks: dict[int | None, JsonObject] = {}
        self._call_indexes: dict[int | None, int] = {}
        self._server_input: dict[int | None, list[str]] = {}
        self._usage: JsonObject = {}
        self._model = ""
        self._container = ""
        self._pending_outcome: Stop | Failure | None = None

    def handle_frame(self, frame: JsonObject) -> None:
        kind = frame.get("type")
        if kind == "content_block_delta":
            self._handle_delta(as_index(frame.get("index")), as_object(frame.get("delta")))
        elif kind == "content_block_start":
            self._start_block(as_index(frame.get("index")), as_object(frame.get("content_block")))
        elif kind == "content_block_stop":
            self._close_block(as_index(frame.get("index")))
        elif kind == "message_start":
            self._handle_message(as_object(frame.get("message")))
        elif kind == "message_delta":
            self._handle_message(as_object(frame.get("delta")) | {"usage": frame.get("usage")})
        elif kind == "message_stop":
            self.finish_reply(self._pending_outcome or self.infer_stop_reason())
        elif kind == "message" or (kind is None and "content" in frame):
            self._handle_message(frame)
            self.finish_reply(self._pending_outcome or self.infer_stop_reason())

    def flush_pending(self) -> None:
        for index in list(self._open_blocks):
            self._close_block(index)

    def get_usage(self) -> Usage | None:
        usage = self._usage
        if not usage:
            return None
        cache_read = get_count(usage, "cache_read_input_tokens")
        cache_write = get_count(usage, "cache_creation_input_tokens")
        return Usage(
            input=get_count(usage, "input_tokens") + cache_read + cache_write,
            output=get_count(usage, "output_tokens"),
            cache_read=cache_read,
            cache_write=cache_write,
            reasoning=get_count(usage, "output_tokens_details", "thinking_tokens"),
            billing=Billing(
                self._model,
                speed=get_string(usage, "speed"),
                cache_write_1h=get_count(usage, "cache_creation", "ephemeral_1h_input_tokens"),
                web_search_count=get_count(usage, "server_tool_use", "web_search_requests"),
            ),
        )

    def build_native_message(self) -> Json:
        # The API emits empty text blocks, but rejects them on replay.
        blocks = [
            block for block in self._blocks if block.get("type") != "text" or block.get("text")
        ]
        return {"content": blocks} | omit_empty(container=self._container)

    def _handle_message(self, message: JsonObject) -> None:
        """Handle a complete message, `message_start` or `message_delta`.

        `message_start` has content when a programmatic call resumes.
        """
        for block in as_objects(message.get("content")):
            self._start_block(None, block)
            self._close_block(None)
        # Token counts are cumulative.
        counts = as_object(message.get("usage"))
        self._usage |= {key: value for key, value in counts.items() if value is not None}
        self._model = get_string(message, "model") or self._model
        self._container = get_string(message, "container", "id") or self._container
        if reason := as_text(message.get("stop_reason")):
            self._pending_outcome = self.map_stop_reason(reason, _STOP_REASONS)
            if reason == "refusal" and (
                explanation := get_string(message, "stop_details", "explanation")
            ):
                self.events.append(RefusalDelta(explanation))

    def _start_block(self, index: int | None, block: JsonObject) -> None:
        self._close_block(index)
        self._blocks.append(block)
        self._open_blocks[index] = block
        kind = as_text(block.get("type"))
        if kind == "tool_use":
            arguments = as_arguments(block.get("input") or None)
            call = self.start_call(as_text(block.get("id")), as_text(block.get("name")), arguments)
            self._call_indexes[index] = call
            block |= {"id": CallId(call), "input": CallArguments(call, as_text=False)}
        elif kind == "text":
            if text := as_text(block.get("text")):
                self.events.append(TextDelta(text))
            self.events += map(activities.build_citation, as_list(block.get("citations")))
        elif kind == "thinking" and (text := as_text(block.get("thinking"))):
            self.events.append(ReasoningDelta(text))

    def _handle_delta(self, index: int | None, delta: JsonObject) -> None:
        block = self._open_blocks.get(index)
        if block is None:
            raise MalformedReplyError(
                f"received a delta for content block {index}, which is not open"
            )
        kind = delta.get("type")
        if kind == "text_delta":
            if text := as_text(delta.get("text")):
                append_fragment(block, "text", text)
                self.events.append(TextDelta(text))
        elif kind == "input_json_delta":
            if text := as_text(delta.get("partial_json")):
                if index in self._call_indexes:
                    self.events.append(ArgumentsDelta(self._call_indexes[index], text))
                else:
                    self._server_input.setdefault(index, []).append(text)
        elif kind == "thinking_delta":
            if text := as_text(delta.get("thinking")):
                append_fragment(block, "thinking", text)
                self.events.append(ReasoningDelta(text))
        elif kind == "signature_delta":
            block["signature"] = as_text(delta.get("signature"))
        elif kind == "citations_delta":
            block["citations"] = as_list(block.get("citations"))
            block["citations"].append(delta.get("citation"))
            self.events.append(activities.build_citation(delta.get("citation")))
        elif kind == "compaction_delta":
            block |= {key: value for key, value in delta.items() if key != "type"}

    def _close_block(self, index: int | None) -> None:
        block = self._open_blocks.pop(index, None)
        self._call_indexes.pop(index, None)
        fragments = self._server_input.pop(index, None)
        if block is None or block.get("type") in _MODEL_BLOCK_TYPES:
            return
        if fragments:
            block["input"] = parse_object_or_empty(fragments)
        if block.get("type") == "server_tool_use":
            name = get_string(block, "name")
            self.events.append(
                activities.build_activity(name, block, summary_source=block.get("input"))
            )
        else:
            self.events.append(activities.build_activity(get_string(block, "type"), block))
