"""Decode recorded provider responses, and compare follow-up requests with the recorded ones."""

import base64
import binascii
import random

import pytest

from tests.support.dialects import recordings
from tests.support.dialects.translation import (
    DIALECTS,
    build_result_history,
    decode_with_events,
    prepare_dialect_request,
    split_randomly,
)

pytestmark = pytest.mark.parametrize("dialect", DIALECTS)

_SIGNATURE_KEYS = ("signature", "thoughtSignature", "thought_signature", "encrypted_content")
_REASONING_KEYS = (
    *_SIGNATURE_KEYS,
    "reasoning_content",
    "reasoning",
    "reasoning_opaque",
    "thinking",
    "tool_plan",
)
_REASONING_KEYS += ("redactedContent", "data", "fingerprint")
_HISTORY_KEYS = ("messages", "input", "contents")


def decode_recording(case, chunks):
    return decode_with_events(
        prepare_dialect_request(case["dialect"]), chunks, case["response"]["status"]
    )


def test_recordings_decode_with_random_chunking(dialect):
    mismatches = {}
    for case in recordings.load_cases(dialect):
        body, rng = recordings.get_response_body(case), random.Random(case["id"])
        reply, events = decode_recording(case, [body])
        if mismatch := recordings.diff_reply(case, reply):
            mismatches[case["id"]] = mismatch
        for _ in range(3):
            assert decode_recording(case, split_randomly(body, rng)) == (reply, events), case["id"]
    assert not mismatches


@pytest.mark.fuzz
def test_recordings_decode_byte_by_byte(dialect):
    for case in recordings.load_cases(dialect):
        body = recordings.get_response_body(case)
        single_bytes = [body[offset : offset + 1] for offset in range(len(body))]
        assert decode_recording(case, single_bytes) == decode_recording(case, [body]), case["id"]


def iter_reasoning_state(value, key=""):
    """Yield each reasoning text and signature in `value`, base64-decoding thought signatures."""
    if isinstance(value, dict):
        if key in ("input", "args", "arguments", "inlineData", "inline_data", "source"):
            return
        for name, inner in value.items():
            is_reasoning = name == "text" and (
                key in _REASONING_KEYS or key.startswith("reasoning")
            )
            yield from iter_reasoning_state(inner, "thinking" if is_reasoning else name)
    elif isinstance(value, list):
        for item in value:
            yield from iter_reasoning_state(item, key)
    elif isinstance(value, str) and value and key in _REASONING_KEYS:
        yield decode_signature(value) if key.lower().startswith("thought") else value


def decode_signature(signature):
    try:
        return base64.urlsafe_b64decode(signature + "==")
    except binascii.Error:
        return signature


def get_history(body):
    return next(body[key] for key in _HISTORY_KEYS if key in body)


def list_result_call_ids(value):
    """Return the call id of each tool result in `value`, or the tool name if it has no id."""
    if isinstance(value, list):
        return [result for item in value for result in list_result_call_ids(item)]
    if not isinstance(value, dict) or value.get("role") == "assistant":
        return []
    if result := value.get("functionResponse") or value.get("toolResult"):
        return [result.get("id") or result.get("toolUseId") or result["name"]]
    if value.get("type") in ("function_call_output", "function_result"):
        return [value["call_id"]]
    call_id = value.get("tool_call_id") or value.get("tool_use_id")
    if call_id and (value.get("role") == "tool" or value.get("type") == "tool_result"):
        return [call_id]
    return list_result_call_ids(value.get("content") or value.get("parts"))


def test_next_request_has_all_results_and_reasoning_state(dialect):
    checked = 0
    for case in recordings.load_cases(dialect):
        if case["expect"]["stop"] != "tool_calls":
            continue
        reply, _ = decode_recording(case, [recordings.get_response_body(case)])
        history = get_history(
            prepare_dialect_request(dialect, messages=build_result_history(reply)).body
        )
        by_name = dialect == "gemini"
        assert list_result_call_ids(history) == [
            call.name if by_name and not recorded["id"] else call.id
            for call, recorded in zip(reply.tool_calls, case["expect"]["tool_calls"], strict=True)
        ], case["id"]
        if case["next_request"]:
            earlier = set(iter_reasoning_state(get_history(case["request"] or {"input": []})))
            echoed = set(iter_reasoning_state(get_history(case["next_request"]))) - earlier
            # One recording's client lost the first fragment of what it echoed.
            replayed = set(iter_reasoning_state(history))
            for state in echoed - replayed:
                texts = (candidate for candidate in replayed if type(candidate) is type(state))
                assert any(candidate.endswith(state) for candidate in texts), case["id"]
        checked += 1
    assert checked
