"""Stream encoders for each dialect, with the envelopes that real providers send around a delta."""

import json
import struct
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

from benchmarks.workloads import JsonObject

NOTE_TOOL_NAME = "take_note"
NOTE_CALL = {
    "id": "call_1",
    "type": "function",
    "function": {"name": NOTE_TOOL_NAME, "arguments": '{"note": "short"}'},
}
_PLACEHOLDER = "\u2400"
_ARGUMENTS_PREFIX, _ARGUMENTS_SUFFIX = '{"note": "', '"}'
_SSE_DONE = b"data: [DONE]\n\n"
_CHAT_ENVELOPE = {
    "id": "chatcmpl-B9MHDbslfkBeAs8l4bebGdFOJ6PeG",
    "object": "chat.completion.chunk",
    "created": 1799000000,
    "model": "paced",
    "system_fingerprint": "fp_44709d6fcb",
}


@dataclass(frozen=True)
class StreamFormat:
    start: bytes
    encode_delta: Callable[[str], bytes]
    encode_end: Callable[[int], bytes]
    content_type: str = "text/event-stream"


def _encode_sse(payload: JsonObject, event_name: str = "") -> bytes:
    event_line = f"event: {event_name}\n" if event_name else ""
    return f"{event_line}data: {json.dumps(payload, separators=(',', ':'))}\n\n".encode()


def encode_typed_event(event_type: str, type_key: str = "type", /, **fields: object) -> bytes:
    return _encode_sse({type_key: event_type, **fields}, event_type)


def _build_format(
    start: bytes,
    encode_delta: Callable[[str], bytes],
    encode_end: Callable[[int], bytes],
    is_call: bool,
) -> StreamFormat:
    # Encode the envelope once, to minimize the mock provider's CPU time per delta.
    prefix, suffix = encode_delta(_PLACEHOLDER).split(json.dumps(_PLACEHOLDER)[1:-1].encode())
    last_delta = encode_delta(_ARGUMENTS_SUFFIX) if is_call else b""
    return StreamFormat(
        start + (encode_delta(_ARGUMENTS_PREFIX) if is_call else b""),
        lambda text: prefix + text.encode() + suffix,
        lambda token_count: last_delta + encode_end(token_count),
    )


def _build_chat_usage(token_count: int) -> JsonObject:
    return {"prompt_tokens": 20, "completion_tokens": token_count, "total_tokens": 20 + token_count}


def encode_chat_chunk(delta: JsonObject, finish_reason: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish_reason}
    return _encode_sse(_CHAT_ENVELOPE | {"choices": [choice]})


def encode_chat_end(finish_reason: str, token_count: int) -> bytes:
    usage = _encode_sse(_CHAT_ENVELOPE | {"choices": [], "usage": _build_chat_usage(token_count)})
    return encode_chat_chunk({}, finish_reason) + usage + _SSE_DONE


def build_chat_completion(model: str, tool_call: JsonObject) -> JsonObject:
    message = {"role": "assistant", "content": None, "tool_calls": [tool_call]}
    return {
        **{"id": "chatcmpl-1", "object": "chat.completion", "created": 1799000000, "model": model},
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}],
        "usage": _build_chat_usage(9),
    }


def _build_chat_format(is_call: bool) -> StreamFormat:
    def encode_delta(text: str) -> bytes:
        call_delta = {"index": 0, "function": {"arguments": text}}
        return encode_chat_chunk({"tool_calls": [call_delta]} if is_call else {"content": text})

    def encode_end(token_count: int) -> bytes:
        return encode_chat_end("tool_calls" if is_call else "stop", token_count)

    call_start = {"index": 0, **NOTE_CALL, "function": {"name": NOTE_TOOL_NAME, "arguments": ""}}
    content: JsonObject = {"tool_calls": [call_start]} if is_call else {"content": ""}
    start = encode_chat_chunk({"role": "assistant"} | content)
    return _build_format(start, encode_delta, encode_end, is_call)


def _build_responses_format(is_call: bool) -> StreamFormat:
    item = {"type": "message", "id": "msg_1", "role": "assistant", "content": []}
    if is_call:
        item = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": NOTE_TOOL_NAME}
    delta_type = f"response.{'function_call_arguments' if is_call else 'output_text'}.delta"

    def encode_delta(text: str) -> bytes:
        return encode_typed_event(
            delta_type, sequence_number=7, item_id=item["id"], output_index=0, delta=text
        )

    def encode_end(token_count: int) -> bytes:
        usage = {"input_tokens": 20, "output_tokens": token_count}
        response = {"status": "completed", "usage": usage}
        return encode_typed_event("response.completed", response=response)

    start = encode_typed_event("response.output_item.added", output_index=0, item=item)
    return _build_format(start, encode_delta, encode_end, is_call)


def encode_anthropic_start() -> bytes:
    message = {
        **{"id": "msg_1", "type": "message", "role": "assistant", "model": "paced", "content": []},
        "usage": {"input_tokens": 20, "output_tokens": 1},
    }
    return encode_typed_event("message_start", message=message)


def encode_anthropic_end(stop_reason: str, token_count: int) -> bytes:
    message_delta = encode_typed_event(
        "message_delta", delta={"stop_reason": stop_reason}, usage={"output_tokens": token_count}
    )
    return message_delta + encode_typed_event("message_stop")


def _build_anthropic_format(is_call: bool) -> StreamFormat:
    block: JsonObject = {"type": "text", "text": ""}
    if is_call:
        block = {"type": "tool_use", "id": "toolu_1", "name": NOTE_TOOL_NAME, "input": {}}
    delta_type, key = ("input_json_delta", "partial_json") if is_call else ("text_delta", "text")

    def encode_delta(text: str) -> bytes:
        delta = {"type": delta_type, key: text}
        return encode_typed_event("content_block_delta", index=0, delta=delta)

    def encode_end(token_count: int) -> bytes:
        block_stop = encode_typed_event("content_block_stop", index=0)
        return block_stop + encode_anthropic_end("tool_use" if is_call else "end_turn", token_count)

    block_start = encode_typed_event("content_block_start", index=0, content_block=block)
    return _build_format(encode_anthropic_start() + block_start, encode_delta, encode_end, is_call)


def _build_gemini_format(_is_call: bool) -> StreamFormat:
    def encode_chunk(text: str, token_count: int = 1, **fields: str) -> bytes:
        candidate = {"content": {"parts": [{"text": text}], "role": "model"}, "index": 0, **fields}
        usage = {"promptTokenCount": 20, "candidatesTokenCount": token_count}
        return _encode_sse(
            {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "paced"}
        )

    def encode_end(token_count: int) -> bytes:
        return encode_chunk("", token_count, finishReason="STOP")

    return _build_format(b"", encode_chunk, encode_end, is_call=False)


def _build_interactions_format(is_call: bool) -> StreamFormat:
    step = {"type": "model_output"}
    if is_call:
        step = {"type": "function_call", "id": "c1", "name": NOTE_TOOL_NAME}
    delta_type, key = ("arguments_delta", "arguments") if is_call else ("text", "text")

    def encode_event(event_type: str, **fields: object) -> bytes:
        return encode_typed_event(event_type, "event_type", **fields)

    def encode_delta(text: str) -> bytes:
        return encode_event("step.delta", index=0, delta={"type": delta_type, key: text})

    def encode_end(token_count: int) -> bytes:
        usage = {"total_input_tokens": 20, "total_output_tokens": token_count}
        interaction = {"status": "requires_action" if is_call else "completed", "usage": usage}
        completion = encode_event("interaction.completed", interaction=interaction)
        return encode_event("step.stop", index=0) + completion + _SSE_DONE

    start = encode_event("step.start", index=0, step=step)
    return _build_format(start, encode_delta, encode_end, is_call)


def _build_cohere_format(is_call: bool) -> StreamFormat:
    block_type = "tool-call" if is_call else "content"

    def encode_event(phase: str, text: str, **function_fields: str) -> bytes:
        message: JsonObject = {"content": {"text": text}}
        if is_call:
            function = {"arguments": text, **function_fields}
            message = {"tool_calls": {"id": "c1", "function": function}}
        return encode_typed_event(f"{block_type}-{phase}", index=0, delta={"message": message})

    def encode_end(token_count: int) -> bytes:
        usage = {"tokens": {"input_tokens": 20, "output_tokens": token_count}}
        delta = {"finish_reason": "TOOL_CALL" if is_call else "COMPLETE", "usage": usage}
        block_end = encode_typed_event(f"{block_type}-end", index=0)
        return block_end + encode_typed_event("message-end", delta=delta)

    start = encode_event("start", "", name=NOTE_TOOL_NAME)
    return _build_format(start, lambda text: encode_event("delta", text), encode_end, is_call)


def _build_ollama_format(_is_call: bool) -> StreamFormat:
    def encode_line(text: str, **fields: object) -> bytes:
        envelope = {"model": "paced", "created_at": "2027-01-04T10:00:00.000000Z", "done": False}
        message = {"role": "assistant", "content": text}
        return json.dumps({**envelope, "message": message, **fields}).encode() + b"\n"

    def encode_end(token_count: int) -> bytes:
        return encode_line(
            "", done=True, done_reason="stop", prompt_eval_count=20, eval_count=token_count
        )

    stream_format = _build_format(b"", encode_line, encode_end, is_call=False)
    return replace(stream_format, content_type="application/x-ndjson")


def _encode_aws_frame(event_type: str, **payload: object) -> bytes:
    headers = {
        ":event-type": event_type,
        ":content-type": "application/json",
        ":message-type": "event",
    }
    header_bytes = b"".join(
        struct.pack(
            f">B{len(name)}sBH{len(value)}s",
            len(name),
            name.encode(),
            7,  # The type code of a string value.
            len(value),
            value.encode(),
        )
        for name, value in headers.items()
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(header_bytes) + len(body), len(header_bytes))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + header_bytes + body
    return message + struct.pack(">I", zlib.crc32(message))


def _build_bedrock_format(is_call: bool) -> StreamFormat:
    def encode_delta(text: str) -> bytes:
        delta = {"toolUse": {"input": text}} if is_call else {"text": text}
        return _encode_aws_frame("contentBlockDelta", contentBlockIndex=0, delta=delta)

    def encode_end(token_count: int) -> bytes:
        stop = _encode_aws_frame("messageStop", stopReason="tool_use" if is_call else "end_turn")
        usage = {"inputTokens": 20, "outputTokens": token_count}
        last_delta = encode_delta(_ARGUMENTS_SUFFIX) if is_call else b""
        return last_delta + stop + _encode_aws_frame("metadata", usage=usage)

    start = _encode_aws_frame("messageStart", role="assistant")
    if is_call:
        tool_use = {"toolUse": {"toolUseId": "t1", "name": NOTE_TOOL_NAME}}
        start += _encode_aws_frame("contentBlockStart", contentBlockIndex=0, start=tool_use)
        start += encode_delta(_ARGUMENTS_PREFIX)
    return StreamFormat(start, encode_delta, encode_end, "application/vnd.amazon.eventstream")


STREAM_FORMATS = {
    "openai-chat": cache(_build_chat_format),
    "openai-responses": cache(_build_responses_format),
    "anthropic": cache(_build_anthropic_format),
    "gemini": cache(_build_gemini_format),
    "gemini-interactions": cache(_build_interactions_format),
    "cohere": cache(_build_cohere_format),
    "ollama": cache(_build_ollama_format),
    "bedrock": cache(_build_bedrock_format),
}
DIALECTS_WITHOUT_ARGUMENT_DELTAS = ("gemini", "ollama")
