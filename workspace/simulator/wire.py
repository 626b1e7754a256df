"""Encode a simulated reply in four real wire formats, streaming and non-streaming."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from workspace.common.json_text import Json, JsonObject
from workspace.llm.dialects.openai_chat.reply_encoding import ChatReplyEncoder, encode_data_frame
from workspace.llm.events import ArgumentsDelta, CallStarted, TextDelta
from workspace.llm.types import Reply, Usage

MAX_TOKENS_STREAMED = 40  # per text or call, to bound the streaming time
REPLY_ID = "simulated"


@dataclass(frozen=True, slots=True)
class SimulatedReply:
    model: str
    reply: Reply
    usage: Usage


def _split_tokens(text: str) -> list[str]:
    words = re.findall(r"\W*\w+|\W+", text)
    size = len(words) // MAX_TOKENS_STREAMED + 1
    return ["".join(words[index : index + size]) for index in range(0, len(words), size)]


def _encode_sse_event(kind: str, **fields: Json) -> bytes:
    return f"event: {kind}\n".encode() + encode_data_frame({"type": kind, **fields})


def _encode_chat_body(simulated: SimulatedReply) -> JsonObject:
    return ChatReplyEncoder(REPLY_ID, simulated.model, 0).encode_completion(simulated.reply)


def _encode_chat_stream(simulated: SimulatedReply) -> Iterator[bytes]:
    encoder = ChatReplyEncoder(REPLY_ID, simulated.model, 0)
    yield encoder.encode_stream_start()
    yield from (
        encoder.encode_event(TextDelta(token)) for token in _split_tokens(simulated.reply.text)
    )
    for index, call in enumerate(simulated.reply.tool_calls):
        yield encoder.encode_event(CallStarted(index, call.id, call.name))
        yield from (
            encoder.encode_event(ArgumentsDelta(index, t))
            for t in _split_tokens(call.arguments_text)
        )
    yield encoder.encode_stream_end(simulated.reply, include_usage=True)


def _encode_responses_body(simulated: SimulatedReply) -> JsonObject:
    reply, usage = simulated.reply, simulated.usage
    items: list[JsonObject] = []
    if reply.text:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        items.append({"type": "message", "id": "msg_1", "role": "assistant", "content": [part]})
    for call in reply.tool_calls:
        custom = call.kind == "custom"
        items.append(
            {
                "type": "custom_tool_call" if custom else "function_call",
                "id": call.id.replace("call", "ctc" if custom else "fc"),
                "call_id": call.id,
                "name": call.name,
                "input" if custom else "arguments": call.arguments_text,
            }
        )
    return {
        "id": REPLY_ID,
        "object": "response",
        "created_at": 0,
        "model": simulated.model,
        "status": "completed",
        "output": [item | {"status": "completed"} for item in items],
        "usage": {
            "input_tokens": usage.input,
            "output_tokens": usage.output,
            "total_tokens": usage.input + usage.output,
        },
    }


def _encode_responses_stream(simulated: SimulatedReply) -> Iterator[bytes]:
    body = _encode_responses_body(simulated)
    initial: JsonObject = body | {"status": "in_progress", "output": [], "usage": None}
    yield _encode_sse_event("response.created", response=initial)
    for index, item in enumerate(body["output"]):
        item_ref = {"output_index": index, "item_id": item["id"]}
        field = next(name for name in ("content", "input", "arguments") if name in item)
        empty = item | {field: type(item[field])(), "status": "in_progress"}
        yield _encode_sse_event("response.output_item.added", output_index=index, item=empty)
        if field == "content":
            kind, text = "output_text", simulated.reply.text
            item_ref["content_index"] = 0
            part = item["content"][0] | {"text": ""}
            yield _encode_sse_event("response.content_part.added", **item_ref, part=part)
        else:
            kind, text = f"{item['type']}_{field}", item[field]
        yield from (
            _encode_sse_event(f"response.{kind}.delta", **item_ref, delta=t)
            for t in _split_tokens(text)
        )
        yield _encode_sse_event("response.output_item.done", output_index=index, item=item)
    yield _encode_sse_event("response.completed", response=body)


def _encode_anthropic_body(simulated: SimulatedReply) -> JsonObject:
    reply = simulated.reply
    blocks: list[JsonObject] = []
    if reply.reasoning:
        blocks.append({"type": "thinking", "thinking": reply.reasoning, "signature": REPLY_ID})
    if reply.text:
        blocks.append({"type": "text", "text": reply.text})
    for call in reply.tool_calls:
        blocks.append(
            {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        )
    return {
        "id": REPLY_ID,
        "type": "message",
        "role": "assistant",
        "model": simulated.model,
        "content": blocks,
        "stop_reason": "tool_use" if reply.tool_calls else "end_turn",
        "usage": {"input_tokens": simulated.usage.input, "output_tokens": simulated.usage.output},
    }


def _encode_anthropic_stream(simulated: SimulatedReply) -> Iterator[bytes]:
    body = _encode_anthropic_body(simulated)
    arguments = {call.id: call.arguments_text for call in simulated.reply.tool_calls}
    yield _encode_sse_event("message_start", message=body | {"content": [], "stop_reason": None})
    for index, block in enumerate(body["content"]):
        kind = block["type"]
        if kind == "tool_use":
            empty = block | {"input": {}}
            tokens = _split_tokens(arguments[block["id"]])
            deltas = [{"type": "input_json_delta", "partial_json": token} for token in tokens]
        else:
            empty = dict.fromkeys(block, "") | {"type": kind}
            deltas = [
                {"type": f"{kind}_delta", kind: token} for token in _split_tokens(block[kind])
            ]
        if kind == "thinking":
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        yield _encode_sse_event("content_block_start", index=index, content_block=empty)
        yield from (_encode_sse_event("content_block_delta", index=index, delta=d) for d in deltas)
        yield _encode_sse_event("content_block_stop", index=index)
    final_delta = {"stop_reason": body["stop_reason"]}
    yield _encode_sse_event("message_delta", delta=final_delta, usage=body["usage"])
    yield _encode_sse_event("message_stop")


def _build_gemini_chunk(
    simulated: SimulatedReply, parts: list[JsonObject], *, is_last: bool
) -> JsonObject:
    candidate: JsonObject = {"content": {"role": "model", "parts": parts}, "index": 0}
    chunk = {"candidates": [candidate], "modelVersion": simulated.model, "responseId": REPLY_ID}
    if not is_last:
        return chunk
    candidate["finishReason"] = "STOP"
    usage = {
        "promptTokenCount": simulated.usage.input,
        "candidatesTokenCount": simulated.usage.output,
        "totalTokenCount": simulated.usage.input + simulated.usage.output,
    }
    return chunk | {"usageMetadata": usage}


def _build_gemini_parts(reply: Reply, texts: list[str]) -> list[JsonObject]:
    calls = [{"functionCall": {"name": c.name, "args": c.arguments}} for c in reply.tool_calls]
    return [*({"text": text} for text in texts if text), *calls]


def _encode_gemini_body(simulated: SimulatedReply) -> JsonObject:
    return _build_gemini_chunk(
        simulated, _build_gemini_parts(simulated.reply, [simulated.reply.text]), is_last=True
    )


def _encode_gemini_stream(simulated: SimulatedReply) -> Iterator[bytes]:
    parts = _build_gemini_parts(simulated.reply, _split_tokens(simulated.reply.text))
    for count, part in enumerate(parts, 1):
        yield encode_data_frame(_build_gemini_chunk(simulated, [part], is_last=count == len(parts)))


ENCODERS: dict[
    str, tuple[Callable[[SimulatedReply], JsonObject], Callable[[SimulatedReply], Iterator[bytes]]]
] = {
    "openai-chat": (_encode_chat_body, _encode_chat_stream),
    "openai-responses": (_encode_responses_body, _encode_responses_stream),
    "anthropic": (_encode_anthropic_body, _encode_anthropic_stream),
    "gemini": (_encode_gemini_body, _encode_gemini_stream),
}
