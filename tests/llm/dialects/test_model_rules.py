"""Model-specific capabilities of Anthropic, Google, Cohere and Bedrock models."""

import base64

import pytest

from tests.llm.dialects.test_requests import IMAGE, PNG_BASE64, build_history
from tests.support.dialects import oracles
from tests.support.dialects.translation import (
    QUESTION,
    WEATHER,
    build_result_history,
    decode_reply,
    decode_with_events,
    encode_json_body,
    get_notice_codes,
    prepare_dialect_request,
)
from workspace.llm.types import AssistantMessage, Features, ResponseFormat, Tool, ToolChoice

WEB = Features(web_search=True, web_fetch=True)
NOVA = "us.amazon.nova-2-lite-v1:0"
LLAMA = "us.meta.llama4-maverick-17b-instruct-v1:0"
SONNET_4_5 = [
    ("anthropic", "claude-sonnet-4-5"),
    ("bedrock", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"),
]


def prepare_validated(dialect, model, **settings):
    prepared = prepare_dialect_request(dialect, model=model, **{"max_tokens": 20_000} | settings)
    oracles.check_request(dialect, prepared.body)
    return prepared


def list_notices(prepared):
    return [(notice.code, notice.pointer) for notice in prepared.notices]


def list_rejections(prepared):
    return [notice.pointer for notice in prepared.notices if notice.level == "refusal"]


def get_thinking_config(prepared):
    return prepared.body.get("additionalModelRequestFields", prepared.body).get("thinking")


@pytest.mark.parametrize(("dialect", "model"), SONNET_4_5)
class TestOlderClaude:
    def test_top_p_is_dropped_when_temperature_is_set(self, dialect, model):
        both = prepare_validated(dialect, model, temperature=0, top_p=0.5)
        assert both.body == prepare_validated(dialect, model, temperature=0).body
        assert list_notices(both) == [("unavailable", "/top_p")]
        assert prepare_validated(dialect, model, top_p=0.5).notices == ()

    @pytest.mark.parametrize(
        ("max_tokens", "budget"), [(12_001, 12_000), (12_000, 4096), (1025, 1024)]
    )
    def test_thinking_budget_is_below_max_tokens_and_reported(
        self, dialect, model, max_tokens, budget
    ):
        prepared = prepare_validated(dialect, model, reasoning_effort="high", max_tokens=max_tokens)
        assert get_thinking_config(prepared) == {"type": "enabled", "budget_tokens": budget}
        assert not prepared.body.keys() & {"output_config", "outputConfig"}
        assert list_notices(prepared) == [("effort-emulated", "/reasoning_effort")]
        assert f"{budget:,}" in prepared.notices[0].message

    def test_max_tokens_below_all_budgets_predicts_rejection(self, dialect, model):
        assert list_rejections(
            prepare_validated(dialect, model, reasoning_effort="low", max_tokens=1024)
        ) == ["/max_tokens"]

    def test_whitespace_stop_sequence_predicts_rejection(self, dialect, model):
        assert list_rejections(prepare_validated(dialect, model, stop=("END", "\n"))) == ["/stop"]


@pytest.mark.parametrize("dialect", ["anthropic", "bedrock"])
class TestNewerClaude:
    def test_sonnet_5_5_encodes_effort_none_as_between_tools(self, dialect):
        prepared = prepare_validated(dialect, "claude-sonnet-5-5", reasoning_effort="none")
        assert (get_thinking_config(prepared), prepared.notices) == ({"type": "between_tools"}, ())

    def test_opus_5_5_requests_summarized_thinking(self, dialect):
        assert (
            get_thinking_config(prepare_validated(dialect, "claude-opus-5-5"))["display"]
            == "summarized"
        )
        assert get_thinking_config(prepare_validated(dialect, "claude-opus-4-8")) is None

    def test_assistant_prefill_predicts_rejection(self, dialect):
        messages = (QUESTION, AssistantMessage("It is"))
        assert list_rejections(
            prepare_validated(dialect, "claude-sonnet-4-6", messages=messages)
        ) == ["/messages"]
        assert (
            list_rejections(prepare_validated(dialect, "claude-sonnet-4-5", messages=messages))
            == []
        )


def build_signed_history(model):
    content = [
        {"type": "thinking", "thinking": "Hm.", "signature": "sealed"},
        {"type": "tool_use", "id": "t1", "name": "get_weather", "input": {"city": "Oslo"}},
    ]
    body = encode_json_body({"type": "message", "content": content, "stop_reason": "tool_use"})
    return build_result_history(
        decode_with_events(prepare_validated("anthropic", model), [body])[0]
    )


@pytest.mark.parametrize("change", [{"system": "Be brief."}, {"strict": True}, {"features": WEB}])
def test_reasoning_bound_to_different_request_is_dropped(change):
    def get_first_block(model, **settings):
        prepared = prepare_validated(
            "anthropic", model, messages=build_signed_history(model), **settings
        )
        dropped = "state-dropped" in get_notice_codes(prepared)
        return prepared.body["messages"][1]["content"][0]["type"], dropped

    assert get_first_block("claude-opus-5-5", **change) == ("tool_use", True)
    assert get_first_block("claude-opus-5-5", reasoning_effort="low") == ("thinking", False)
    assert get_first_block("claude-opus-5", **change) == ("thinking", False)


@pytest.mark.parametrize(
    ("model", "versions"),
    [
        ("claude-haiku-4-5-20251001", ["web_search_20250305", "web_fetch_20250910"]),
        ("claude-sonnet-4-6", ["web_search_20260318", "web_fetch_20260318"]),
    ],
)
def test_claude_web_tool_versions_depend_on_model(model, versions):
    tools = prepare_validated("anthropic", model, tools=(), features=WEB).body["tools"]
    assert [tool["type"] for tool in tools] == versions


def test_haiku_4_5_drops_programmatic_calling():
    prepared = prepare_validated(
        "anthropic", "claude-haiku-4-5", features=Features(programmatic=True)
    )
    assert list_notices(prepared) == [("unavailable", "/features/programmatic")]


def test_tools_over_strict_limit_share_one_notice():
    settings = {"tools": tuple(Tool(f"t{i}") for i in range(30)), "strict": True}
    prepared = prepare_validated("anthropic", "claude-opus-5-5", **settings)
    (dropped,) = (notice for notice in prepared.notices if notice.code == "strict-dropped")
    assert [i for i in range(30) if f"“t{i}”" in dropped.message] == list(range(20, 30))
    higher_limit = prepare_validated("anthropic", "claude-opus-5-6", preset="anthropic", **settings)
    assert all(tool["strict"] for tool in higher_limit.body["tools"])


def test_emulated_forced_call_omits_unsupported_strict_mode():
    prepared = prepare_validated(
        "bedrock", "anthropic.claude-fable-5-1", tool_choice=ToolChoice("required")
    )
    assert list_notices(prepared) == [("forced-emulated", "/tool_choice")]
    assert "strict" not in prepared.notices[0].message


@pytest.mark.parametrize(
    ("dialect", "model", "settings", "notice"),
    [
        ("bedrock", NOVA, {"features": Features(cache_tools=True)}, "unavailable"),
        ("bedrock", NOVA, {"response_format": ResponseFormat({})}, "format-emulated"),
        ("bedrock", LLAMA, {"tool_choice": ToolChoice("required")}, "forced-emulated"),
        ("bedrock", "openai.gpt-oss-120b-1:0", {"stop": ("END",)}, "unavailable"),
        ("bedrock", "us.openai.gpt-6-sol", {"temperature": 0.5}, "unavailable"),
        ("bedrock", "anthropic.claude-3-5-haiku", {"reasoning_effort": "low"}, "unavailable"),
        ("bedrock", LLAMA, {"messages": (*build_history(), QUESTION)}, "turn-added"),
        ("cohere", "command-a-03-2025", {"response_format": ResponseFormat()}, "format-emulated"),
        ("gemini", "gemini-2.5-pro", {"response_format": ResponseFormat()}, "format-emulated"),
        ("gemini", "gemini-2.0-flash", {"reasoning_effort": "low"}, "unavailable"),
        ("gemini", "gemini-3.5-flash-lite", {"temperature": 0.5}, "unavailable"),
        ("gemini", "models/gemini-2.5-pro", {"reasoning_effort": "low"}, "effort-emulated"),
        ("gemini", "gemini-3.8-flash", {"stop": tuple("abcdef")}, "over-limit"),
    ],
)
def test_unsupported_setting_produces_notice(dialect, model, settings, notice):
    assert get_notice_codes(prepare_validated(dialect, model, **settings)) == [notice]


@pytest.mark.parametrize(
    ("model", "fields"),
    [
        (NOVA, {"reasoningConfig": {"type": "enabled", "maxReasoningEffort": "low"}}),
        ("openai.gpt-oss-120b-1:0", {"reasoning_effort": "low"}),
        ("us.openai.gpt-6-sol", {"reasoning": {"effort": "low"}}),
        ("qwen.qwen3-32b-v1:0", {"reasoning_config": "low"}),
    ],
)
def test_bedrock_effort_encoding_depends_on_model_family(model, fields):
    body = prepare_validated("bedrock", model, reasoning_effort="low").body
    assert (body["additionalModelRequestFields"], body.get("outputConfig")) == (fields, None)


def test_bedrock_replaces_empty_result():
    prepared = prepare_validated("bedrock", NOVA, messages=build_history(" "))
    assert prepared.body["messages"][2]["content"][0]["toolResult"]["content"][0]["text"].strip()
    assert get_notice_codes(prepared) == ["empty-result"]


@pytest.mark.parametrize(
    ("dialect", "model", "keys"),
    [
        ("gemini", "gemini-2.5-flash", ("contents", "parts")),
        ("bedrock", "moonshotai.kimi-k2.5", ("messages", "content")),
    ],
)
def test_unsupported_result_images_move_after_results(dialect, model, keys):
    prepared = prepare_validated(dialect, model, messages=build_history(images=(IMAGE,)))
    blocks = prepared.body[keys[0]][2][keys[1]]
    assert [PNG_BASE64 in str(block) for block in blocks] == [False, False, False, True]
    assert "images-moved" in get_notice_codes(prepared)


def test_gemini_server_tools_combine_with_functions_only_from_v3():
    newer = prepare_validated("gemini", "gemini-3.8-flash", features=WEB)
    assert newer.body["toolConfig"] == {"includeServerSideToolInvocations": True}
    older = prepare_validated("gemini", "gemini-2.5-flash", features=WEB)
    assert older.body == prepare_validated("gemini", "gemini-2.5-flash").body
    assert get_notice_codes(older) == ["unavailable", "unavailable"]
    assert prepare_validated("gemini", "gemini-2.5-flash", features=WEB, tools=()).notices == ()


def test_gemini_server_tool_choice_is_sent_or_reported():
    settings = {"tools": (), "features": WEB, "tool_choice": ToolChoice("none")}
    assert list_notices(prepare_validated("gemini", "m", **settings)) == [
        ("unavailable", "/tool_choice")
    ]
    config = prepare_validated("gemini-interactions", "m", **settings).body["generation_config"]
    assert config["tool_choice"] == "none"


def test_interactions_adds_placeholder_signature_to_first_foreign_call():
    steps = prepare_validated("gemini-interactions", "m", messages=build_history()).body["input"]
    (signed,) = (step for step in steps if "signature" in step)
    assert signed["id"] == "a"
    assert base64.b64decode(signed["signature"]) == b"skip_thought_signature_validator"


def encode_gemini_body(part, **candidate_fields):
    return encode_json_body({"candidates": [{"content": {"parts": [part]}, **candidate_fields}]})


def test_gemini_call_without_id_produces_no_notice():
    call = {"functionCall": {"name": WEATHER.name, "args": {"city": "Oslo"}}}
    reply = decode_reply("gemini", encode_gemini_body(call, finishReason="STOP"))
    assert (bool(reply.tool_calls[0].id), reply.notices) == (True, ())


def test_gemini_missing_signature_is_bad_request():
    reply = decode_reply("gemini", encode_gemini_body({}, finishReason="MISSING_THOUGHT_SIGNATURE"))
    assert reply.error.kind == "bad_request"


def test_gemini_retry_delay_is_parsed_from_error_body():
    details = [{"links": []}, {"retryDelay": "7.5s"}]
    body = encode_json_body({"error": {"code": 429, "message": "Quota", "details": details}})
    assert decode_reply("gemini", body, 429).error.retry_after == 7.5


@pytest.mark.parametrize(
    ("dialect", "model", "body"),
    [
        (
            "gemini",
            "gemini-4-argon",
            encode_gemini_body({"text": "So"}, finishReason="CONTINUATION", continuationToken="t"),
        ),
        (
            "anthropic",
            "claude-opus-5-5",
            encode_json_body(
                {"content": [{"type": "text", "text": "So"}], "stop_reason": "pause_turn"}
            ),
        ),
    ],
)
def test_paused_reply_resumes_without_notice(dialect, model, body):
    reply, _ = decode_with_events(prepare_validated(dialect, model), [body])
    assert reply.stop == "paused"
    assert prepare_validated(dialect, model, messages=(QUESTION, reply.as_message())).notices == ()


def test_cohere_reasoning_model_receives_plan_as_thinking():
    non_reasoning = prepare_validated("cohere", "command-a-03-2025", messages=build_history())
    assert non_reasoning.body["messages"][1]["tool_plan"] == "Looking."
    reasoning = prepare_validated("cohere", "command-a-plus-05-2026", messages=build_history())
    turn = reasoning.body["messages"][1]
    assert ("tool_plan" in turn, turn["content"][0]["thinking"]) == (False, "Looking.")
    assert get_notice_codes(reasoning) == ["text-as-thinking"]
