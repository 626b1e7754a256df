"""Deviations of OpenAI models and compatible hosts from the standard wire format."""

import pytest

from tests.support.adapted_schemas import STRING, build_object
from tests.support.dialects import oracles
from tests.support.dialects.translation import (
    WEATHER,
    decode_reply,
    encode_json_body,
    encode_sse,
    get_notice_codes,
    prepare_dialect_request,
)
from workspace.llm import catalog
from workspace.llm.dialects.listing import parse_openai_page
from workspace.llm.types import Features, Namespace, Tool, ToolChoice


def prepare_for_model(target, **settings):
    preset, _, model = target.partition("/")
    return prepare_dialect_request(
        catalog.load_presets()[preset].dialect, preset=preset, model=model, **settings
    )


def decode_chat_reply(choice, **rest):
    return decode_reply(
        "openai-chat", encode_json_body({"choices": [{"finish_reason": "stop"} | choice]} | rest)
    )


class TestReplies:
    def test_empty_delta_does_not_override_complete_message(self):
        blank = {"role": "assistant", "content": ""}
        assert decode_chat_reply({"message": {"content": "Oslo."}, "delta": blank}).text == "Oslo."

    def test_cumulative_message_is_not_duplicated(self):
        steps = (("", "", None), ("Os", "Os", None), ("lo", "Oslo", None), ("", "Oslo", "stop"))
        frames = [
            {"choices": [{"delta": {"content": d}, "message": {"content": m}, "finish_reason": f}]}
            for d, m, f in steps
        ]
        assert decode_reply("openai-chat", encode_sse(*frames)).text == "Oslo"

    def test_empty_custom_call_does_not_override_function(self):
        function = {"name": "get_weather", "arguments": '{"city":"Oslo"}'}
        entry = {"id": "a", "custom": {"name": "", "input": ""}, "function": function}
        (call,) = decode_chat_reply({"message": {"tool_calls": [entry]}}).tool_calls
        assert (call.kind, call.name, call.valid) == ("function", "get_weather", True)

    @pytest.mark.parametrize(
        ("details", "output", "reasoning"),
        [
            ({}, 9, 7),
            ({"completion_tokens_details": {"reasoning_tokens": 7}}, 9, 7),
            ({"completion_tokens_details": {"reasoning_tokens": 0}}, 2, 0),
            ({"prompt_audio_seconds": 0}, 2, 0),
        ],
    )
    def test_total_token_surplus_counts_as_reasoning_only_if_consistent(
        self, details, output, reasoning
    ):
        counts = {"prompt_tokens": 11, "completion_tokens": 2, "total_tokens": 20}
        usage = decode_chat_reply({"message": {"content": "Hi"}}, usage=counts | details).usage
        assert (usage.output, usage.reasoning) == (output, reasoning)

    @pytest.mark.parametrize(
        ("reason", "notice_count"), [("max_output_tokens", 0), ("max_messages", 1)]
    )
    def test_unknown_incomplete_reason_produces_notice(self, reason, notice_count):
        body = {"output": [], "status": "incomplete", "incomplete_details": {"reason": reason}}
        reply = decode_reply("openai-responses", encode_json_body(body))
        assert reply.stop == "length"
        assert sum(reason in notice.message for notice in reply.notices) == notice_count

    def test_model_list_excludes_non_chat_models(self):
        listed = [{"id": kind, "type": kind} for kind in ("chat", "video", "embedding", "model")]
        assert parse_openai_page("https://host.example/models", listed).models == ("chat", "model")


@pytest.mark.parametrize(
    ("target", "requested", "sent"),
    [
        ("openai/gpt-5.4", "minimal", "low"),
        ("openai/gpt-5.5", "max", "xhigh"),
        ("openai/gpt-5.5-pro", "low", "medium"),
        ("openai/gpt-5.2-chat-latest", "high", "medium"),
        ("openai/gpt-5-chat-latest", "high", None),
        ("xai/grok-4.7", "none", "low"),
        ("xai/grok-4.20-reasoning", "high", None),
        ("mistral/mistral-large-latest", "none", "low"),
        ("mistral/mistral-small-latest", "medium", "high"),
        ("mistral/mistral-small-2506", "high", None),
        ("groq/qwen/qwen3-32b", "high", None),
        ("groq/llama-3.3-70b-versatile", "low", None),
        ("fireworks/accounts/fireworks/models/gpt-oss-120b", "none", "low"),
    ],
)
def test_unsupported_effort_is_replaced_or_dropped(target, requested, sent):
    prepared = prepare_for_model(target, reasoning_effort=requested)
    body = prepared.body
    assert body.get("reasoning", {}).get("effort", body.get("reasoning_effort")) == sent
    assert [notice.pointer for notice in prepared.notices] == ["/reasoning_effort"]


@pytest.mark.parametrize(
    ("target", "is_supported"),
    [
        ("openai-chat/gpt-6-luna", False),
        ("openai-chat/gpt-4.1", True),
        ("xai/grok-latest", False),
        ("xai/grok-4.20-non-reasoning", True),
    ],
)
def test_stop_is_sent_only_to_supporting_models(target, is_supported):
    prepared = prepare_for_model(target, stop=("END",), tools=())
    assert ("stop" in prepared.body, get_notice_codes(prepared)) == (
        is_supported,
        [] if is_supported else ["unavailable"],
    )


def test_openrouter_omits_fields_that_prevent_routing():
    prepared = prepare_for_model(
        "openrouter/openai/gpt-6.2-sol", max_tokens=50, parallel=False, temperature=0
    )
    assert prepared.body["provider"] == {"require_parameters": True}
    assert prepared.body["max_tokens"] == 50
    assert prepared.body.keys().isdisjoint(("parallel_tool_calls", "temperature"))
    assert get_notice_codes(prepared) == ["unavailable", "parallel-emulated"]


@pytest.mark.parametrize("parallel", [True, False])
def test_dashscope_always_receives_parallel_tool_calls(parallel):
    assert (
        prepare_for_model("dashscope/qwen3.8-max", parallel=parallel).body["parallel_tool_calls"]
        is parallel
    )


@pytest.mark.parametrize("target", ["vllm/openai/gpt-oss-20b", "together/deepseek-ai/DeepSeek-V4"])
def test_unsupported_forced_call_is_emulated(target):
    prepared = prepare_for_model(target, tool_choice=ToolChoice("required"))
    assert "tool_choice" not in prepared.body
    assert get_notice_codes(prepared) == ["forced-emulated"]


def test_gpt_oss_schema_references_are_inlined():
    tool = Tool("f", parameters=build_object(a={"$ref": "#/$defs/A"}) | {"$defs": {"A": STRING}})
    (sent,) = prepare_for_model("groq/openai/gpt-oss-120b", tools=(tool,)).body["tools"]
    assert sent["function"]["parameters"] == build_object(a=STRING)


class TestResponses:
    def test_encrypted_reasoning_is_requested_only_for_reasoning_models(self):
        assert "include" not in prepare_for_model("azure/gpt-4.1").body
        assert prepare_for_model("azure/gpt-6-luna").body["include"] == [
            "reasoning.encrypted_content"
        ]

    def test_tool_search_is_dropped_without_deferred_tools(self):
        prepared = prepare_for_model("openai/gpt-6-luna", features=Features(tool_search="bm25"))
        assert [tool["name"] for tool in prepared.body["tools"]] == [WEATHER.name]
        assert get_notice_codes(prepared) == ["unavailable"]

    def test_namespace_description_defaults_to_name(self):
        prepared = prepare_for_model(
            "openai/gpt-6-luna", tools=(Tool("f", namespace=Namespace("crm")),)
        )
        assert prepared.body["tools"][0]["description"] == "crm"
        assert get_notice_codes(prepared) == ["namespace-described"]
        oracles.check_request("openai-responses", prepared.body)


def test_effort_converted_to_budget_produces_notice():
    prepared = prepare_for_model("siliconflow/zai-org/GLM-5.2", reasoning_effort="medium")
    assert (prepared.body["thinking_budget"], get_notice_codes(prepared)) == (
        4096,
        ["effort-emulated"],
    )
