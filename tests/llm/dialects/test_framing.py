import json
import random

import pytest

from tests.support.dialects.translation import encode_aws_frame, encode_aws_stream, split_randomly
from workspace.llm.dialects.framing import DONE, AutoDetectFramer
from workspace.llm.dialects.json_access import MalformedReplyError

ESCAPED_OBJECT = {"text": 'é \\" }{ ] \\', "inner": {"list": [{}]}}
LINE = json.dumps(ESCAPED_OBJECT, ensure_ascii=False)


def parse_frames(chunks):
    frames = []
    framing = AutoDetectFramer(frames.append)
    for chunk in chunks:
        framing.feed(chunk)
    framing.close()
    return frames


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"id: 1\r\nevent: x\r\ndata: {LINE}\r\n\r\ndata: [DONE]", [ESCAPED_OBJECT, DONE]),
        (f"data: {LINE}\ndata: {LINE}\n", [ESCAPED_OBJECT, ESCAPED_OBJECT]),
        ('data: {"a":\r\ndata: 1}\r\n\r\n', [{"a": 1}]),
        ("event: ping\ndata: alive\n\nevent: error\ndata: Busy\n\n", [{"error": "Busy"}]),
        (
            f"data: {LINE}\n\n{json.dumps(ESCAPED_OBJECT, indent=1)}",
            [ESCAPED_OBJECT, ESCAPED_OBJECT],
        ),
        (f"{LINE}\r\n\n{LINE}", [ESCAPED_OBJECT, ESCAPED_OBJECT]),
        (f"\n \n{json.dumps(ESCAPED_OBJECT, indent=1)}\n", [ESCAPED_OBJECT]),
        (
            f"[{LINE}\r\n,\r\n{json.dumps(ESCAPED_OBJECT, indent=1)}]",
            [ESCAPED_OBJECT, ESCAPED_OBJECT],
        ),
        (encode_aws_stream({"a": ESCAPED_OBJECT}, {"b": {}}), [{"a": ESCAPED_OBJECT}, {"b": {}}]),
        (
            encode_aws_frame(
                {":message-type": "error", ":error-code": "X", ":error-message": "No"}, b""
            ),
            [{"error": {"code": "X", "message": "No"}}],
        ),
    ],
)
def test_framer_output_is_independent_of_chunk_boundaries(body, expected):
    data = body if isinstance(body, bytes) else body.encode()
    for offset in range(len(data)):
        assert parse_frames([data[:offset], b"", data[offset:]]) == expected
    assert parse_frames(split_randomly(data, random.Random(1))) == expected


@pytest.mark.parametrize("offset", [3, 9, 20, -8, -1])
def test_framer_rejects_corrupt_binary_frame(offset):
    data = bytearray(encode_aws_stream({"a": ESCAPED_OBJECT}))
    data[offset] ^= 1
    with pytest.raises(MalformedReplyError):
        parse_frames([bytes(data)])
