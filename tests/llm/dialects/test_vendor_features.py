"""Server-side vendor features: request encoding, activity decoding and replay."""

from dataclasses import replace

import pytest

from tests.support.dialects import oracles, samples, vendor_replies
from tests.support.dialects.translation import (
    QUESTION,
    WEATHER,
    build_result_history,
    decode_reply,
    encode_json_body,
    encode_sse,
    prepare_dialect_request,
)
from tests.support.dialects.vendor_replies import REPLIES, URL
from workspace.common import json_text
from workspace.llm.types import Features, Grammar, Namespace, RemoteMcp, Tool, ToolChoice

SQL = Tool("sql", grammar=Grammar("lark", 'start: "SELECT"'))
DEFERRED = replace(WEATHER, defer_loading=True)
DOCS = RemoteMcp("docs", URL, {"Authorization": "Bearer t"}, require_approval=False)
PRESETS = {"openai-responses": "openai"}


def enable_features(**features):
    return {"features": Features(**features)}


def prepare_validated(dialect, **settings):
    prepared = prepare_dialect_request(dialect, preset=PRESETS.get(dialect), **settings)
    oracles.check_request(dialect, prepared.body)
    return prepared


@pytest.mark.parametrize(
    ("dialect", "settings", "expected"),
    [
        ("openai-responses", {"tools": (SQL,)}, '"format":{"type":"grammar","syntax":"lark"'),
        (
            "openai-responses",
            {"tools": (replace(SQL, grammar=Grammar("regex", "a+")),)},
            '"syntax":"regex","definition":"a+"',
        ),
        (
            "openai-responses",
            {"tools": (replace(WEATHER, namespace=Namespace("sky", "Above")),)},
            '"type":"namespace","name":"sky","description":"Above","tools":[{"type":"function"',
        ),
        (
            "openai-responses",
            enable_features(tool_search="bm25") | {"tools": (DEFERRED,)},
            '"tool_search"',
        ),
        (
            "openai-responses",
            {"tools": (WEATHER, SQL), "tool_choice": ToolChoice(allowed=("sql",))},
            '"allowed_tools","mode":"auto","tools":[{"type":"custom","name":"sql"}]',
        ),
        ("openai-responses", enable_features(web_search=True), '{"type":"web_search"}'),
        ("openai-responses", enable_features(file_search=("vs",)), '"vector_store_ids":["vs"]'),
        ("openai-responses", enable_features(code_execution=True), '"container":{"type":"auto"}'),
        (
            "openai-responses",
            enable_features(remote_mcp=(RemoteMcp("d", URL),)),
            '"require_approval":"always"',
        ),
        (
            "openai-responses",
            enable_features(programmatic=True),
            '"allowed_callers":["programmatic"]',
        ),
        (
            "anthropic",
            {"tools": (replace(WEATHER, input_examples=({"city": "Oslo"},)),)},
            '"input_examples":[{"city":"Oslo"}]',
        ),
        ("anthropic", enable_features(cache_tools=True), '"cache_control":{"type":"ephemeral"}}]'),
        ("anthropic", enable_features(web_search=True), '"name":"web_search"'),
        ("anthropic", enable_features(web_fetch=True), '"name":"web_fetch"'),
        ("anthropic", enable_features(code_execution=True), '"name":"code_execution"'),
        (
            "anthropic",
            enable_features(tool_search="regex") | {"tools": (DEFERRED,)},
            '"defer_loading":true',
        ),
        ("anthropic", enable_features(tool_search="bm25"), '"name":"tool_search_tool_bm25"'),
        ("anthropic", enable_features(programmatic=True), '"allowed_callers":["code_execution_'),
        ("anthropic", enable_features(remote_mcp=(DOCS,)), '"authorization_token":"t"'),
        ("gemini", enable_features(validated=True), '"mode":"VALIDATED"'),
        (
            "gemini",
            enable_features(web_search=True, web_fetch=True, code_execution=True),
            '"urlContext":{}',
        ),
        ("gemini-interactions", enable_features(validated=True), '"tool_choice":"validated"'),
        (
            "gemini-interactions",
            enable_features(web_search=True, web_fetch=True, code_execution=True),
            '{"type":"url_context"}',
        ),
        (
            "cohere",
            enable_features(documents=({"title": "A"},)),
            '"documents":[{"data":{"title":"A"}}]',
        ),
        (
            "bedrock",
            enable_features(cache_tools=True) | {"model": "anthropic.claude-x"},
            '"cachePoint"',
        ),
    ],
)
def test_feature_encoding_matches_vendor_sdk(dialect, settings, expected):
    assert expected in json_text.dumps(prepare_validated(dialect, **settings).body)


def test_remote_mcp_sets_anthropic_beta_header():
    assert (
        "mcp-client"
        in prepare_validated("anthropic", **enable_features(remote_mcp=(DOCS,))).headers[
            "anthropic-beta"
        ]
    )


@pytest.mark.parametrize("name", REPLIES)
def test_vendor_activity_is_reported_and_replayed(name):
    dialect, frames, body, expected_activities = REPLIES[name]
    oracles.check_reply(dialect, body)
    for frame in frames:
        oracles.check_frame(dialect, frame)
    reply, unstreamed = (
        decode_reply(dialect, encode_sse(*frames)),
        decode_reply(dialect, encode_json_body(body)),
    )
    assert [
        (activity.kind, activity.summary) for activity in reply.activities
    ] == expected_activities
    assert "sealed" not in json_text.dumps([activity.detail for activity in reply.activities])
    assert (reply.activities, reply.native) == (unstreamed.activities, unstreamed.native)
    next_body = prepare_validated(dialect, messages=build_result_history(reply)).body
    if dialect == "anthropic":
        assert next_body["messages"][1]["content"] == body["content"]
    elif dialect == "openai-responses":
        assert next_body["input"][1 : len(body["output"]) + 1] == body["output"]


def decode_vendor_reply(name, **settings):
    return decode_reply(REPLIES[name].dialect, encode_sse(*REPLIES[name].frames), **settings)


@pytest.mark.parametrize("denied", [False, True])
def test_approval_call_result_encodes_as_approval_response(denied):
    reply = decode_vendor_reply("responses-mcp")
    (call,) = reply.tool_calls
    assert (call.kind, call.name, call.arguments, call.valid) == (
        "approval",
        "lookup",
        {"q": 1},
        True,
    )
    body = prepare_validated(
        "openai-responses", messages=build_result_history(reply, "No", is_error=denied)
    ).body
    expected = {"type": "mcp_approval_response", "approval_request_id": call.id}
    assert body["input"][-1] == expected | (
        {"approve": False, "reason": "No"} if denied else {"approve": True}
    )


def test_custom_call_has_text_input_and_custom_output():
    reply = decode_vendor_reply("responses-custom", tools=(SQL,), preset="openai")
    (call,) = reply.tool_calls
    assert (call.arguments, call.valid) == ({"input": "SELECT * FROM sky"}, True)
    body = prepare_validated(
        "openai-responses", tools=(SQL,), messages=build_result_history(reply)
    ).body
    assert body["input"][-1] == {"type": "custom_tool_call_output", "call_id": "a", "output": "ok"}


def test_truncated_custom_call_is_invalid():
    frames = REPLIES["responses-custom"].frames[:2]
    (call,) = decode_reply(
        "openai-responses", encode_sse(*frames), tools=(SQL,), preset="openai"
    ).tool_calls
    assert (call.arguments, call.valid) == ({"input": "SELECT * "}, False)


def test_programmatic_call_result_includes_caller():
    body = prepare_validated(
        "openai-responses", messages=build_result_history(decode_vendor_reply("responses-program"))
    ).body
    assert body["input"][-1]["caller"] == vendor_replies.PROGRAM_CALLER


def test_container_is_sent_only_while_program_runs():
    messages = build_result_history(decode_vendor_reply("anthropic-program"))
    assert prepare_validated("anthropic", messages=messages).body["container"] == "box"
    assert "container" not in prepare_validated("anthropic", messages=(*messages, QUESTION)).body


def test_paused_turn_is_resent_without_new_message():
    reply = decode_vendor_reply("anthropic-web-fetch")
    assert reply.stop == "paused"
    body = prepare_validated(
        "anthropic", messages=(QUESTION, reply.as_message(), reply.as_message())
    ).body
    assert [turn["role"] for turn in body["messages"]] == ["user", "assistant"]
    assert body["messages"][1]["content"] == REPLIES["anthropic-web-fetch"].body["content"] * 2


@pytest.mark.parametrize(
    ("dialect", "field", "body"),
    [
        (
            "gemini",
            "continuationToken",
            samples.make_gemini_chunk(
                [{"text": "So"}], "CONTINUATION", continuationToken="bmV4dA=="
            ),
        ),
        (
            "gemini-interactions",
            "continuation_token",
            samples.make_interaction([], "requires_continuation", continuation_token="bmV4dA=="),
        ),
    ],
)
def test_gemini_continuation_resends_request_with_token(dialect, field, body):
    oracles.check_reply(dialect, body)
    reply = decode_reply(dialect, encode_json_body(body))
    assert reply.stop == "paused"
    resent = prepare_validated(dialect, messages=(QUESTION, reply.as_message()))
    assert resent.body == prepare_validated(dialect).body | {field: "bmV4dA=="}
    assert not [notice for notice in resent.notices if notice.level == "refusal"]


def test_vertex_partial_arguments_are_assembled_by_path():
    frames = vendor_replies.PARTIAL_CALL
    (call,) = decode_reply("gemini", encode_sse(*frames)).tool_calls
    assert call.arguments == {"city": "Oslo", "days": [{"at": 1}, {"a.b": False}], "unit": None}
    (truncated,) = decode_reply("gemini", encode_sse(*frames[:3])).tool_calls
    assert (truncated.arguments, truncated.arguments_text) == (None, '{"city":"Oslo"')


def test_hosted_reasoning_is_merged_with_signatures():
    reply = decode_reply("openai-chat", encode_sse(*vendor_replies.HOSTED_REASONING))
    assert (reply.reasoning, reply.text) == ("Hm, well", "Cold")
    assistant = prepare_dialect_request(
        "openai-chat", messages=(QUESTION, reply.as_message())
    ).body["messages"][1]
    assert assistant["content"] == [
        {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}], "signature": "s"},
        {"type": "text", "text": "Cold"},
    ]
    assert assistant["reasoning_details"] == [
        {"type": "reasoning.text", "index": 0, "text": ", well", "signature": "t"},
        {"type": "reasoning.encrypted", "index": 0, "data": "u"},
    ]


def test_responses_terminal_event_completes_items():
    frames, body = samples.SAMPLE_REPLIES["openai-responses"]
    sparse = [frame for frame in frames if not frame["type"].endswith(("done", "arguments.delta"))]
    assert decode_reply("openai-responses", encode_sse(*sparse)) == decode_reply(
        "openai-responses", encode_json_body(body)
    )
