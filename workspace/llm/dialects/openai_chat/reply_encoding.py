"""Encode a `Reply` as a Chat Completions response or as a stream of chunks."""

from dataclasses import dataclass
from functools import cached_property

from workspace.common import json_text
from workspace.common.json_text import Json, JsonObject
from workspace.llm.events import (
    ArgumentsDelta,
    CallStarted,
    Event,
    ReasoningDelta,
    RefusalDelta,
    TextDelta,
)
from workspace.llm.types import Reply, Stop, Usage

DONE = b"data: [DONE]\n\n"

_FINISH_REASONS: dict[Stop, str] = {
    "tool_calls": "tool_calls",
    "length": "length",
    "refusal": "content_filter",
}


def encode_data_frame(payload: Json) -> bytes:
    return b"data: " + json_text.dump_bytes(payload) + b"\n\n"


def _encode_usage(usage: Usage | None) -> JsonObject | None:
    if usage is None:
        return None
    return {
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.input + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cache_read},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
    }


def _encode_tool_call(call_id: str, name: str, arguments: str) -> JsonObject:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _get_finish_reason(reply: Reply) -> str:
    # OpenAI reports a refusal with text as "stop", and one without text as "content_filter".
    return "stop" if reply.refusal else _FINISH_REASONS.get(reply.stop, "stop")


@dataclass(frozen=True)
class ChatReplyEncoder:
    id: str
    model: str
    created: int

    def encode_completion(self, reply: Reply) -> JsonObject:
        message: JsonObject = {
            "role": "assistant",
            "content": reply.text or (None if reply.tool_calls or reply.refusal else ""),
            "refusal": reply.refusal or None,
        }
        if reply.reasoning:
            message["reasoning_content"] = reply.reasoning
        if reply.tool_calls:
            message["tool_calls"] = [
                _encode_tool_call(c.id, c.name, c.arguments_text) for c in reply.tool_calls
            ]
        choice = {"index": 0, "message": message, "finish_reason": _get_finish_reason(reply)}
        return self._build_envelope("chat.completion", [choice]) | {
            "usage": _encode_usage(reply.usage)
        }

    def encode_stream_start(self) -> bytes:
        return self._encode_chunk({"role": "assistant", "content": None})

    def encode_event(self, event: Event) -> bytes:
        """Return the SSE chunk for `event`, or b"" if this format has no equivalent."""
        match event:
            case TextDelta(text):
                return self._encode_chunk({"content": text})
            case ArgumentsDelta(index, text):
                entry = {"index": index, "function": {"arguments": text}}
                return self._encode_chunk({"tool_calls": [entry]})
            case ReasoningDelta(text):
                return self._encode_chunk({"reasoning_content": text})
            case RefusalDelta(text):
                return self._encode_chunk({"refusal": text})
            case CallStarted(index, call_id, name):
                return self._encode_chunk(
                    {"tool_calls": [{"index": index, **_encode_tool_call(call_id, name, "")}]}
                )
        return b""

    def encode_stream_end(self, reply: Reply, *, include_usage: bool) -> bytes:
        frames = self._encode_chunk({}, _get_finish_reason(reply))
        if include_usage and reply.usage:
            totals = self._build_envelope("chat.completion.chunk", []) | {
                "usage": _encode_usage(reply.usage)
            }
            frames += encode_data_frame(totals)
        return frames + DONE

    @cached_property
    def _chunk_prefix(self) -> bytes:
        """The start of every chunk, up to its first choice."""
        envelope = self._build_envelope("chat.completion.chunk", [])
        return b"data: " + json_text.dump_bytes(envelope).removesuffix(b"]}")

    def _encode_chunk(self, delta: JsonObject, finish_reason: str | None = None) -> bytes:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return b"%b%b]}\n\n" % (self._chunk_prefix, json_text.dump_bytes(choice))

    def _build_envelope(self, kind: str, choices: list[JsonObject]) -> JsonObject:
        return {
            "id": self.id,
            "object": kind,
            "created": self.created,
            "model": self.model,
            "choices": choices,
        }
