"""Encode response bodies in each framing, and decode them with `ReplyReader`."""

import json
import struct
import zlib

from workspace.llm import catalog, dialects, translate
from workspace.llm.types import Request, Text, Tool, ToolMessage, ToolResult, UserMessage

DIALECTS = [name for name in dialects.NAMES if name != "completions"]
WEATHER = Tool(
    "get_weather",
    "The weather in a city.",
    {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)
ANY_OBJECT_TOOL = Tool("f", parameters={"type": "object"})
QUESTION = UserMessage((Text("Weather in Oslo?"),))


def make_request(**settings):
    return Request(**{"model": "m", "messages": (QUESTION,), "tools": (WEATHER,)} | settings)


def prepare_dialect_request(dialect, *, preset=None, quirks=None, **settings):
    request = make_request(**settings)
    profile = catalog.get_profile(
        "lab", request.model, dialect=dialect, preset=preset, quirks=quirks
    )
    return translate.prepare_request(request, profile)


def decode_with_events(prepared, chunks, status=200):
    reader = translate.ReplyReader(prepared, status, {})
    events = [event for chunk in chunks for event in reader.feed(chunk)]
    events += reader.close()
    return reader.get_reply(), events


def decode_reply(dialect, body, status=200, **settings):
    """Decode `body` to a reply, asserting that byte-by-byte decoding gives the same result."""
    prepared = prepare_dialect_request(dialect, **{"tools": (WEATHER, ANY_OBJECT_TOOL)} | settings)
    unchunked = decode_with_events(prepared, [body], status)
    assert (
        decode_with_events(prepared, [body[i : i + 1] for i in range(len(body))], status)
        == unchunked
    )
    return unchunked[0]


def build_result_history(reply, content="ok", **result):
    """Return a history of the question, `reply`, and a result with `content` for each call."""
    results = tuple(ToolResult(call.id, call.name, content, **result) for call in reply.tool_calls)
    return (QUESTION, reply.as_message(), ToolMessage(results))


def split_randomly(body, rng):
    max_size = rng.choice((3, 40, 2000))
    chunks, offset = [], 0
    while offset < len(body):
        # Occasionally emit a large chunk, because more small ones in a long body add no coverage.
        size = rng.randint(1, max_size) if rng.random() < 0.97 else len(body) // 8 + 1
        chunks.append(body[offset : offset + size])
        offset += size
    return chunks


def get_notice_codes(result):
    return [notice.code for notice in result.notices]


def encode_json_body(value):
    return json.dumps(value, indent=1).encode()


def encode_sse(*frames):
    lines = (frame if isinstance(frame, str) else json.dumps(frame) for frame in frames)
    return "".join(f"data: {line}\n\n" for line in lines).encode()


def encode_ndjson(*frames):
    return "".join(json.dumps(frame) + "\n" for frame in frames).encode()


def encode_aws_frame(headers, payload):
    packed = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in headers.items()
    )
    lengths = struct.pack(">II", len(packed) + len(payload) + 16, len(packed))
    frame = lengths + struct.pack(">I", zlib.crc32(lengths)) + packed + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


def encode_aws_stream(*frames):
    return b"".join(
        encode_aws_frame(
            {":message-type": "event", ":event-type": name}, json.dumps(payload).encode()
        )
        for frame in frames
        for name, payload in frame.items()
    )


def encode_stream(dialect, frames):
    return {"bedrock": encode_aws_stream, "ollama": encode_ndjson}.get(dialect, encode_sse)(*frames)
