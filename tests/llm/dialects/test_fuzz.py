"""Fuzz the decoders: a mutated response must yield a serializable, replayable reply."""

import json
import random

import pytest
from pydantic import TypeAdapter

from tests.support.dialects import recordings, vendor_replies
from tests.support.dialects.samples import SAMPLE_REPLIES
from tests.support.dialects.translation import (
    DIALECTS,
    build_result_history,
    decode_with_events,
    encode_json_body,
    encode_sse,
    encode_stream,
    prepare_dialect_request,
    split_randomly,
)
from workspace.common import json_text
from workspace.common.errors import BadInput
from workspace.llm import dialects
from workspace.llm.events import Stopped
from workspace.llm.types import Failure, Reply

pytestmark = pytest.mark.parametrize("dialect", DIALECTS)

DEEP = json.loads("[" * 150 + "]" * 150)
INVALID_VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    10**400,
    "",
    "x",
    "\0é",
    [],
    [None],
    ["x"],
    [[]],
    [{}],
    {},
    DEEP,
]
REPLY = TypeAdapter(Reply)


def iter_locations(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from iter_locations(value[key])


def mutate_frames(frames, rng):
    frames = json.loads(json.dumps(frames))
    locations = [location for frame in frames for location in iter_locations(frame)]
    for parent, key in rng.choices(locations, k=rng.randint(1, 3)) if locations else ():
        other, other_key = rng.choice(locations)
        value = rng.choice(INVALID_VALUES) if rng.random() < 0.7 else other[other_key]
        # In some cases, store the value under a key from another location.
        moved = rng.random() < 0.3 and isinstance(parent, dict) and isinstance(other_key, str)
        parent[other_key if moved else key] = json.loads(json.dumps(value))
    match rng.randrange(6):
        case 0:
            frames.insert(rng.randrange(len(frames)), rng.choice(frames))
        case 1:
            del frames[rng.randrange(len(frames))]
        case 2:
            rng.shuffle(frames)
    return frames


def mutate_bytes(body, rng):
    data = bytearray(body)
    for _ in range(rng.randint(1, 4)):
        offset = rng.randrange(len(data) + 1)
        random_bytes = rng.choice(
            [b"", b"\n", b"\r", b'"', b"\\", b"{", b"[" * 2000, rng.randbytes(2)]
        )
        data[offset : offset + rng.choice((0, 1, 30))] = random_bytes
    return bytes(data)


def assert_decodes_safely(prepared, body, rng, status=200):
    reply, events = decode_with_events(prepared, [body], status)
    assert decode_with_events(prepared, split_randomly(body, rng), status)[0] == reply, body
    assert isinstance(events[-1], Stopped | Failure)
    assert (reply.stop == "error") == bool(reply.error and reply.error.message), body
    assert len({call.id for call in reply.tool_calls} - {""}) == len(reply.tool_calls)
    json_text.dumps(REPLY.dump_python(reply, warnings="error"))
    json_text.dumps(
        prepare_dialect_request(prepared.profile.dialect, messages=build_result_history(reply)).body
    )


def fuzz_decoder(dialect, samples, round_count):
    rng, prepared = random.Random(dialect), prepare_dialect_request(dialect)
    for _ in range(round_count):
        frames, body = rng.choice(samples)
        assert_decodes_safely(prepared, encode_stream(dialect, mutate_frames(frames, rng)), rng)
        assert_decodes_safely(prepared, mutate_bytes(encode_stream(dialect, frames), rng), rng)
        for changed in mutate_frames([body], rng)[:1]:
            assert_decodes_safely(
                prepared, encode_json_body(changed), rng, rng.choice((200, 200, 200, 400))
            )


def get_samples(dialect):
    return [SAMPLE_REPLIES[dialect], *vendor_replies.list_samples(dialect)]


def test_decoder_handles_mutated_samples(dialect):
    fuzz_decoder(dialect, get_samples(dialect), 40)


def test_parse_model_page_handles_mutated_pages(dialect):
    rng = random.Random(dialect)
    models = [{"id": "a", "name": "a", "modelId": "a", "capabilities": ["tools"]}]
    page = dict.fromkeys(("data", "models", "modelSummaries"), models) | {"has_more": True}
    page |= dict.fromkeys(("last_id", "nextPageToken", "next_page_token", "nextToken"), "t")
    for _ in range(50):
        for body in mutate_frames([page], rng):
            try:
                listed = dialects.get_dialect(dialect).parse_model_page(
                    "https://host.example/models", body
                )
            except BadInput:
                continue
            assert all(type(name) is str and name for name in listed.models)


@pytest.mark.fuzz
def test_decoder_handles_mutated_samples_extended(dialect):
    fuzz_decoder(dialect, get_samples(dialect), 1500)


def extract_frames(body):
    for text in (body, *body.splitlines()):
        try:
            value = json.loads(text.removeprefix(b"data:"))
        except ValueError:
            continue
        yield from value if isinstance(value, list) else [value]
        if text is body:
            return


@pytest.mark.fuzz
def test_decoder_handles_mutated_recordings(dialect):
    rng, prepared = random.Random(dialect), prepare_dialect_request(dialect)
    for case in recordings.load_cases(dialect):
        body, status = recordings.get_response_body(case), case["response"]["status"]
        frames = [frame for frame in extract_frames(body) if isinstance(frame, dict)]
        frames[20:-20] = []
        for _ in range(10):
            assert_decodes_safely(prepared, mutate_bytes(body, rng), rng, status)
            if frames:
                assert_decodes_safely(
                    prepared, encode_sse(*mutate_frames(frames, rng)), rng, status
                )
