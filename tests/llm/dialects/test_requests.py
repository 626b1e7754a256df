"""Validate encoded request bodies against the vendors' SDK types."""

import pytest

from tests.support.dialects import oracles
from tests.support.dialects.translation import (
    ANY_OBJECT_TOOL,
    DIALECTS,
    QUESTION,
    WEATHER,
    get_notice_codes,
    prepare_dialect_request,
)
from workspace.common import json_text
from workspace.llm.types import (
    AssistantMessage,
    Image,
    ResponseFormat,
    Text,
    ToolCall,
    ToolChoice,
    ToolMessage,
    ToolResult,
    UserMessage,
)

pytestmark = pytest.mark.parametrize("dialect", DIALECTS)

PNG_BASE64 = "iVBORw0KGgo="
IMAGE = Image(f"data:image/png;base64,{PNG_BASE64}")


def build_history(content="ok", **result):
    calls = (ToolCall("a", "get_weather", {"city": "Oslo"}), ToolCall("b", "f", {}))
    results = (ToolResult("a", "get_weather", content, **result), ToolResult("b", "f", [1]))
    return (QUESTION, AssistantMessage("Looking.", calls), ToolMessage(results))


SETTINGS = {
    "system": {"system": "Be brief."},
    "whole": {"stream": False},
    "required": {"tool_choice": ToolChoice("required")},
    "none": {"tool_choice": ToolChoice("none")},
    "named": {"tool_choice": ToolChoice("required", "f")},
    "subset": {"tool_choice": ToolChoice(allowed=("f",))},
    "required-subset": {"tool_choice": ToolChoice("required", allowed=("f",))},
    "serial": {"parallel": False},
    "strict": {"strict": True},
    "temperature": {"temperature": 0.0},
    "top-p": {"top_p": 0.5},
    "seed": {"seed": 0},
    "stop": {"stop": ("END",)},
    "cap": {"max_tokens": 99},
    "effort": {"reasoning_effort": "high"},
    "no-effort": {"reasoning_effort": "none"},
    "any-json": {"response_format": ResponseFormat()},
    "json-schema": {"response_format": ResponseFormat(WEATHER.parameters, strict=True)},
    "image": {"messages": (UserMessage((Text("Where?"), IMAGE)),)},
    "linked-image": {"messages": (UserMessage((Text("?"), Image("https://a.example/b.png"))),)},
    "history": {"messages": (*build_history(), AssistantMessage("Cold."), QUESTION)},
    "empty-error": {"messages": build_history("", is_error=True)},
    "no-tools": {"tools": ()},
}


def prepare_validated(dialect, **settings):
    prepared = prepare_dialect_request(dialect, **{"tools": (WEATHER, ANY_OBJECT_TOOL)} | settings)
    oracles.check_request(dialect, prepared.body)
    return prepared


@pytest.mark.parametrize("name", SETTINGS)
def test_setting_passes_sdk_validation_and_is_sent_or_reported(dialect, name):
    baseline, prepared = prepare_validated(dialect), prepare_validated(dialect, **SETTINGS[name])
    sent = (prepared.path, prepared.body) != (baseline.path, baseline.body)
    assert sent or set(prepared.notices) - set(baseline.notices)


def test_default_request_has_no_extra_fields(dialect):
    expected = {
        "openai-chat": "model messages stream stream_options",
        "openai-responses": "model input stream store include",
        "anthropic": "model messages stream max_tokens",
        "gemini": "contents",
        "gemini-interactions": "model input stream store",
        "cohere": "model messages stream",
        "bedrock": "messages",
        "ollama": "model messages stream truncate",
    }
    body = prepare_validated(dialect, tools=()).body
    assert body.keys() == set(expected[dialect].split())
    assert not body.get("store")


def test_error_result_is_flagged_or_reported(dialect):
    prepared = prepare_validated(dialect, messages=build_history("Boom", is_error=True))
    flag = {
        "anthropic": '"content":"Boom","is_error":true',
        "gemini": '"response":{"error":"Boom"}',
        "gemini-interactions": '"result":"Boom","is_error":true',
        "bedrock": '"content":[{"text":"Boom"}],"status":"error"',
    }.get(dialect)
    assert (flag or r'"{\"error\":\"Boom\"}"') in json_text.dumps(prepared.body)
    assert ("error-as-content" in get_notice_codes(prepared)) == (flag is None)


def test_result_image_is_sent(dialect):
    prepared = prepare_validated(dialect, messages=build_history(images=(IMAGE,)))
    assert PNG_BASE64 in json_text.dumps(prepared.body)
    assert ("images-moved" in get_notice_codes(prepared)) == (dialect in ("openai-chat", "cohere"))
    if "images-moved" in get_notice_codes(prepared):
        assert [message["role"] for message in prepared.body["messages"][2:]] == [
            "tool",
            "tool",
            "user",
        ]


def test_sdk_oracle_rejects_malformed_body(dialect):
    text = json_text.dumps(prepare_validated(dialect, messages=build_history()).body)
    as_object, as_text = '{"city":"Oslo"}', r'"{\"city\":\"Oslo\"}"'
    swap = (as_text, as_object) if as_text in text else (as_object, as_text)
    if dialect == "bedrock":  # Bedrock accepts any JSON as arguments
        swap = ('"toolUseId"', '"id"')
    for malformed in (text.replace(*swap), text.replace("{", '{"stray":1,', 1)):
        with pytest.raises(oracles.SdkValidationError):
            oracles.check_request(dialect, json_text.loads(malformed))
