import pytest

from tests.support.adapted_schemas import INTEGER, STRING, build_object, negotiate_request
from tests.support.dialects import oracles
from tests.support.dialects.translation import (
    decode_reply,
    encode_json_body,
    get_notice_codes,
    prepare_dialect_request,
)
from workspace.llm.types import ResponseFormat

OPENAI, CLAUDE = "openai/gpt-6-luna", "anthropic/claude-opus-5-5"
COUNT = build_object("n", n=INTEGER | {"minimum": 1})
CLOSED = {"additionalProperties": False}


def get_notice_pointers(negotiated):
    return {
        (notice.code, notice.pointer.removeprefix("/response_format"))
        for notice in negotiated.notices
    }


@pytest.mark.parametrize(
    ("model", "strict"), [(OPENAI, False), ("gemini", True), ("ollama", True), ("xai", True)]
)
def test_supported_schema_is_sent_unchanged(model, strict):
    response_format = ResponseFormat(build_object(a=STRING), strict=strict)
    negotiated = negotiate_request(model, response_format=response_format)
    assert (negotiated.request.response_format, negotiated.notices) == (response_format, ())


def test_strict_schema_disallows_additional_properties():
    negotiated = negotiate_request(OPENAI, response_format=ResponseFormat(COUNT, strict=True))
    assert negotiated.request.response_format == ResponseFormat(COUNT | CLOSED, strict=True)
    assert get_notice_pointers(negotiated) == {("object-closed", "/json_schema")}


@pytest.mark.parametrize(
    ("schema", "pointer"),
    [
        (build_object(a=STRING), "/properties/a"),
        (build_object("a", a={"type": "object"}), "/properties/a"),
        ({"type": "array", "items": STRING}, ""),
    ],
)
def test_incompatible_schema_drops_strict_mode(schema, pointer):
    negotiated = negotiate_request(OPENAI, response_format=ResponseFormat(schema, strict=True))
    assert negotiated.request.response_format == ResponseFormat(schema)
    assert get_notice_pointers(negotiated) == {("strict-dropped", f"/json_schema{pointer}")}


def test_claude_uses_strict_schema_or_instruction():
    negotiated = negotiate_request(CLAUDE, response_format=ResponseFormat(COUNT))
    assert negotiated.request.response_format.schema == build_object("n", n=INTEGER) | CLOSED
    assert ("keyword-dropped", "/json_schema/properties/n/minimum") in get_notice_pointers(
        negotiated
    )

    negotiated = negotiate_request(CLAUDE, response_format=ResponseFormat(build_object("a", a={})))
    assert negotiated.request.response_format is None
    assert '"required":["a"]' in negotiated.request.system
    assert get_notice_codes(negotiated) == ["strict-dropped", "format-emulated"]


@pytest.mark.parametrize("model", ["openai-chat/gpt-5.4", "deepseek", "dashscope"])
def test_json_mode_adds_json_mention_to_system_prompt(model):
    negotiated = negotiate_request(model, response_format=ResponseFormat())
    assert "JSON" in negotiated.request.system
    assert get_notice_codes(negotiated) == ["format-requested"]
    assert (
        negotiate_request(model, response_format=ResponseFormat(), system="Use json.").notices == ()
    )


def test_responses_json_mode_moves_system_prompt_to_input():
    body = prepare_dialect_request(
        "openai-responses", response_format=ResponseFormat(), system="Use JSON."
    ).body
    assert body["input"][0] == {"role": "system", "content": "Use JSON."}
    assert "instructions" not in body
    oracles.check_request("openai-responses", body)


@pytest.mark.parametrize("dialect", ["openai-chat", "openai-responses"])
def test_invalid_format_name_is_aliased(dialect):
    prepared = prepare_dialect_request(dialect, response_format=ResponseFormat(COUNT, "Head count"))
    assert "'name': 'Head_count'" in str(prepared.body)
    assert get_notice_pointers(prepared) == {("format-renamed", "/name")}


@pytest.mark.parametrize(
    ("schema", "text", "finish", "expected_message"),
    [
        (COUNT, '{"n": 1}', "stop", ""),
        (COUNT, '{"n": 0}', "stop", "at /n: 0 is less than the minimum of 1."),
        (COUNT, "One.", "stop", "is not valid JSON"),
        (COUNT, '{"n":', "length", ""),
        (None, "[1]", "stop", "requires a JSON object"),
    ],
)
def test_final_answer_is_validated_against_format(schema, text, finish, expected_message):
    body = encode_json_body({"choices": [{"message": {"content": text}, "finish_reason": finish}]})
    reply = decode_reply("openai-chat", body, response_format=ResponseFormat(schema))
    assert get_notice_pointers(reply) == ({("disobeyed", "")} if expected_message else set())
    assert all(expected_message in notice.message for notice in reply.notices)


def test_format_incompatible_with_tools_is_emulated():
    quirks, response_format = {"format_with_tools": False}, ResponseFormat(COUNT)
    assert (
        negotiate_request(OPENAI, quirks, response_format=response_format, tools=()).notices == ()
    )
    negotiated = negotiate_request(OPENAI, quirks, response_format=response_format)
    assert (negotiated.request.response_format, get_notice_codes(negotiated)) == (
        None,
        ["format-emulated"],
    )
