import json

import pytest

from workspace.llm.dialects.failures import parse_http_error

GROQ = {"code": "tool_use_failed", "message": "No match", "failed_generation": "f(1"}
UPSTREAM = {"raw": json.dumps({"error": {"message": "Too many tools"}})}


@pytest.mark.parametrize(
    ("status", "body", "kind", "message"),
    [
        (429, {"error": {"message": "Wait"}}, "rate_limit", "Wait"),
        (529, {"type": "error", "error": {"message": "Overloaded"}}, "provider", "Overloaded"),
        (401, {"detail": "Who?"}, "auth", "Who?"),
        (400, {"code": "x", "error": "Incorrect API key"}, "auth", "Incorrect API key"),
        (400, {"code": 20012, "message": "No model", "data": None}, "bad_request", "No model"),
        (404, [{"error": {"code": 404, "message": "Gone"}}], "not_found", "Gone"),
        (403, {"Message": "Denied"}, "auth", "Denied"),
        (
            422,
            {"message": {"detail": [{"loc": ["body", "seed"], "msg": "Extra input"}]}},
            "bad_request",
            "body.seed: Extra input",
        ),
        (400, {"error": GROQ}, "bad_call", "No match\nThe model wrote: f(1"),
        (500, {"error": "error parsing tool call: x"}, "bad_call", "error parsing tool call: x"),
        (
            400,
            {"error": {"message": "Provider returned error", "metadata": UPSTREAM}},
            "bad_request",
            "Provider returned error: Too many tools",
        ),
        (502, b"<html><title>Bad gateway</title><body>nginx", "provider", "Bad gateway"),
        (404, b"404 page not found\n", "not_found", "404 page not found"),
        (503, b"", "provider", "The provider answered HTTP 503 Service Unavailable."),
    ],
)
def test_parse_http_error_extracts_message_and_classifies_kind(status, body, kind, message):
    failure = parse_http_error(
        status, body if isinstance(body, bytes) else json.dumps(body).encode()
    )
    assert (failure.kind, failure.message, failure.status) == (kind, message, status)
