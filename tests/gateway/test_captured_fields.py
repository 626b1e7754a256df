"""Request fields that only some providers accept."""

import json

import pytest
import yaml

from tests.support.fake_provider import stream_text
from tests.support.samples import WEATHER

USER_MESSAGE = {"role": "user", "content": "Oslo?"}
OPENAI_FIELDS = {"user": "u-17", "presence_penalty": 0.5, "metadata": {"team": "a"}}
CACHE_MARK = {"cache_control": {"type": "ephemeral"}}
MARKED_CONTENT = [{"type": "text", "text": "Rules."} | CACHE_MARK]
CALL = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
RESULT = {"role": "tool", "tool_call_id": "a", "content": "4"}


@pytest.fixture
def post_completion(server, provider):
    server.write_config(provider.to_toml() + provider.to_toml("claude", "anthropic"))
    provider.set_replies(stream_text("Hi"))

    def post_request(**fields):
        body = {"model": "lab/m", "messages": [USER_MESSAGE]} | fields
        return server.post("/v1/chat/completions", body)

    return post_request


@pytest.fixture
def capture(server, provider, post_completion):
    run_id = post_completion(**OPENAI_FIELDS).headers["x-sidecall-run"].rpartition("/")[2]
    provider.requests.clear()
    return server.get_run({"id": run_id})


def get_openai_fields(provider, model):
    [body] = provider.list_bodies(model)
    return {name: body[name] for name in OPENAI_FIELDS if name in body}


def get_notice_pointers(response):
    notices = json.loads(response.headers.get("x-sidecall-notices", "[]"))
    return [notice["pointer"] for notice in notices if notice["code"] == "unavailable"]


def test_compare_page_sends_captured_fields_only_to_captured_model(page, server, provider, capture):
    page.goto(f"/?from={capture['id']}")
    page.get_by_role("button", name="Add a model").click()
    page.keyboard.type("claude/c")
    page.keyboard.press("Enter")
    with page.expect_response("**/api/runs") as response:
        page.keyboard.press("Control+Enter")
    server.wait_for_run(response.value.json())
    assert get_openai_fields(provider, "m") == OPENAI_FIELDS
    assert get_openai_fields(provider, "c") == {}


def test_fork_sends_captured_fields_only_to_captured_model(server, provider, capture):
    turn_id = capture["lanes"][0]["turns"][0]["id"]
    for models in ({}, {"models": ["claude/c"]}):
        server.wait_for_run(
            server.post(f"/api/runs/{capture['id']}/fork", {"turn": turn_id} | models).json()
        )
    assert get_openai_fields(provider, "m") == OPENAI_FIELDS
    assert get_openai_fields(provider, "c") == {}


def test_saved_test_scopes_captured_fields_to_captured_model(capture, server):
    [choice, *_] = server.get(f"/api/runs/{capture['id']}/tests").json()["tests"]
    suite = yaml.safe_load(choice["source"])
    assert "raw" not in suite
    assert suite["models"] == [{"model": "lab/m", "raw": OPENAI_FIELDS}]


@pytest.mark.parametrize(
    ("fields", "expected_pointer"),
    [
        (
            {"messages": [{"role": "system", "content": MARKED_CONTENT}, USER_MESSAGE]},
            "/messages/0/content/0/cache_control",
        ),
        (
            {"model": "claude/c", "messages": [{"role": "user", "content": MARKED_CONTENT}]},
            "/messages/0/content/0/cache_control",
        ),
        ({"messages": [USER_MESSAGE | CACHE_MARK]}, "/messages/0/cache_control"),
        ({"messages": [USER_MESSAGE | {"a/b": 1}]}, "/messages/0/a~1b"),
        (
            {
                "messages": [
                    USER_MESSAGE,
                    {"role": "assistant", "tool_calls": [CALL | CACHE_MARK]},
                    RESULT,
                ]
            },
            "/messages/1/tool_calls/0/cache_control",
        ),
        (
            {"tools": [{"type": "function", "function": WEATHER} | CACHE_MARK]},
            "/features/cache_tools",
        ),
        ({"include": ["usage"]}, "/include"),
    ],
)
def test_omitted_field_has_notice(post_completion, fields, expected_pointer):
    assert get_notice_pointers(post_completion(**fields)) == [expected_pointer]


def test_echoed_sdk_message_has_no_notice(post_completion):
    message = {"role": "assistant", "content": None, "refusal": None, "annotations": []}
    message |= {"reasoning_content": "Hm.", "tool_calls": [CALL | {"index": 1}]}
    assert get_notice_pointers(post_completion(messages=[USER_MESSAGE, message, RESULT])) == []


def test_pasted_request_reports_omitted_cache_mark(server):
    request = {"system": MARKED_CONTENT, "messages": [USER_MESSAGE]}
    response = server.post("/api/tools/read", {"text": json.dumps(request)})
    assert "Left out: cache_control" in response.text
