"""Decode the same sample reply in every dialect, streaming and non-streaming."""

import json

import pytest

from tests.support.dialects import oracles, samples
from tests.support.dialects.samples import SAMPLE_REPLIES
from tests.support.dialects.translation import (
    DIALECTS,
    decode_reply,
    decode_with_events,
    encode_aws_frame,
    encode_json_body,
    encode_stream,
    prepare_dialect_request,
)
from workspace.llm.events import ArgumentsDelta, CallStarted, Stopped, TextDelta

pytestmark = pytest.mark.parametrize("dialect", DIALECTS)


def test_sample_matches_vendor_sdk_types(dialect):
    frames, body = SAMPLE_REPLIES[dialect]
    oracles.check_reply(dialect, body)
    for frame in frames:
        oracles.check_frame(dialect, frame)


def test_streaming_and_non_streaming_replies_are_equal(dialect):
    frames, body = SAMPLE_REPLIES[dialect]
    replies = [
        decode_reply(dialect, encode_stream(dialect, frames)),
        decode_reply(dialect, encode_json_body(body)),
    ]
    for reply in replies:
        assert (reply.reasoning, reply.text) == (samples.REASONING, samples.TEXT)
        assert [(call.id, call.arguments, call.valid) for call in reply.tool_calls] == [
            (call_id, arguments, True) for call_id, arguments, _ in samples.CALLS
        ]
        assert (reply.stop, reply.usage.input, reply.usage.output) == ("tool_calls", 30, 12)
        assert (reply.error, reply.notices, reply.activities) == (None, (), ())
    assert replies[0].native == replies[1].native
    assert json.loads(json.dumps(replies[0].native.message)) == replies[0].native.message


def test_events_are_emitted_in_frame_order(dialect):
    frames, _ = SAMPLE_REPLIES[dialect]
    _, events = decode_with_events(
        prepare_dialect_request(dialect), [encode_stream(dialect, [frame]) for frame in frames]
    )
    assert [event.text for event in events if type(event) is TextDelta] == [
        *samples.split_in_two(samples.TEXT)
    ]
    started = []
    for event in events:
        if type(event) is CallStarted:
            started.append(event.index)
        elif type(event) is ArgumentsDelta:
            assert event.index in started
    assert started == [0, 1]
    assert events[-1] == Stopped("tool_calls")


def test_truncated_reply_is_error(dialect):
    frames, body = SAMPLE_REPLIES[dialect]
    # In these dialects usage follows the stop reason, so the reply is complete without it.
    required_frames = frames[:-1] if dialect in ("openai-chat", "bedrock") else frames
    prepared = prepare_dialect_request(dialect)
    for data in (encode_stream(dialect, required_frames), encode_json_body(body)):
        for size in range(0, len(data.rstrip()), 7):
            reply, _ = decode_with_events(prepared, [data[:size]])
            assert (reply.stop, reply.error.kind, reply.native) == ("error", "cut", None), size
            assert samples.TEXT.startswith(reply.text)


def test_error_in_200_stream_retains_partial_reply(dialect):
    if dialect == "bedrock":
        headers = {":message-type": "exception", ":exception-type": "throttlingException"}
        error = encode_aws_frame(headers, b'{"message": "Slow down"}')
    else:
        error = encode_stream(
            dialect, [{"error": {"type": "rate_limit_error", "message": "Slow down"}}]
        )
    frames, _ = SAMPLE_REPLIES[dialect]
    reply = decode_reply(dialect, encode_stream(dialect, frames[:-2]) + error)
    assert (reply.stop, reply.text) == ("error", samples.TEXT)
    assert (reply.error.kind, reply.error.message) == ("rate_limit", "Slow down")


@pytest.mark.parametrize(
    "body", [b"<html><body>Sign in</body></html>", b'{"greeting": "Sign in"}', b'{"Sign in"}']
)
def test_unrecognized_body_is_quoted_in_error(dialect, body):
    error = decode_reply(dialect, body).error
    assert error.kind == "bad_reply"
    assert "Sign in" in error.message
