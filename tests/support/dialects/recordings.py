"""Load recorded provider responses, and compare decoded replies with their expected values."""

import base64
import json
from functools import cache

from tests.support.shared_data import get_shared_path


@cache
def load_cases(dialect):
    lines = get_shared_path(f"recordings/{dialect}.jsonl").read_bytes().splitlines()
    return [json.loads(line) for line in lines]


def get_response_body(case):
    response = case["response"]
    if "body_base64" in response:
        return base64.b64decode(response["body_base64"])
    return response["body"].encode()


def diff_reply(case, reply):
    """Return `{field: (actual, expected)}` for each difference between `reply` and `case`."""
    expect = case["expect"]
    recorded_ids = {call["id"] for call in expect["tool_calls"]}
    actual = {
        "text": reply.text,
        "tool_calls": [
            {
                "id": call.id if call.id in recorded_ids else None,
                "name": call.name,
                "arguments": call.arguments,
            }
            for call in reply.tool_calls
        ],
        "stop": reply.stop,
        "usage": reply.usage and {"input": reply.usage.input, "output": reply.usage.output},
        "error": reply.error and reply.error.message,
    }
    # The decoder appends the upstream cause or failed generation to the provider's message.
    if expect["error"] and (actual["error"] or "").startswith(expect["error"]):
        actual["error"] = expect["error"]
    return {key: (actual[key], expect[key]) for key in actual if actual[key] != expect[key]}
