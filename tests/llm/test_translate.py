from dataclasses import replace

import pytest

from tests.support.dialects.samples import make_chat_chunk, make_chat_fragment
from tests.support.dialects.translation import (
    WEATHER,
    decode_with_events,
    encode_sse,
    get_notice_codes,
    make_request,
    prepare_dialect_request,
)
from workspace.common.errors import BadInput
from workspace.llm import translate
from workspace.llm.events import CallStarted
from workspace.llm.types import Failure

HERMES = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Oslo"}}\n</tool_call>'
CONNECTION_FAILURE = Failure("connection", "The connection broke.")


def test_raw_fields_merge_last_and_report_overrides():
    raw = {"options": {"num_ctx": 8192, "temperature": 1}, "keep_alive": 0}
    prepared = prepare_dialect_request("ollama", temperature=0, seed=1, raw=raw)
    assert prepared.body["options"] == {"temperature": 1, "seed": 1, "num_ctx": 8192}
    assert prepared.body["keep_alive"] == 0
    assert get_notice_codes(prepared) == ["raw-override"]


@pytest.mark.parametrize(
    "raw",
    [
        *({key: []} for key in ("model", "Model", "messages", "input", "contents", "tools")),
        {"system_instruction": ""},
        {"toolConfig": {"tools": []}},
        {"additionalModelRequestFields": {"messages": []}},
    ],
)
def test_raw_fields_reject_protected_keys(raw):
    with pytest.raises(BadInput, match="cannot replace") as raised:
        prepare_dialect_request("bedrock", raw=raw)
    assert raised.value.pointer.startswith("/raw/")


def test_wire_options_are_applied():
    quirks = {
        "body": {"provider": {"a": 1}},
        "stream_body": {"provider": {"b": 2}},
        "tools_body": {"tool_stream": True},
        "effort_body": {"none": {"enable_thinking": False}},
        "efforts": ["none"],
        "strict_path": "/beta",
        "key_header": "api-key",
    }
    prepared = prepare_dialect_request(
        "openai-chat", quirks=quirks, reasoning_effort="none", strict=True
    )
    added = {"provider": {"a": 1, "b": 2}, "tool_stream": True, "enable_thinking": False}
    assert prepared.body == prepare_dialect_request("openai-chat", strict=True).body | added
    assert prepared.path == "/beta/chat/completions"
    assert translate.build_auth_headers(prepared.profile, "k") == {"api-key": "k"}


def test_model_id_is_escaped_in_path():
    assert (
        prepare_dialect_request("bedrock", model="a:b/../c").path
        == "/model/a%3Ab%2F..%2Fc/converse-stream"
    )
    path = prepare_dialect_request("gemini", model="models/a/b?c", stream=False).path
    assert path == "/v1beta/models/a%2Fb%3Fc:generateContent"


def test_events_and_calls_use_original_tool_name():
    tools = (replace(WEATHER, name="sky.get"),)
    prepared = prepare_dialect_request(None, preset="groq", tools=tools)
    alias = prepared.body["tools"][0]["function"]["name"]
    body = encode_sse(
        make_chat_fragment(0, "a", alias, '{"city": 1}'), make_chat_chunk("tool_calls")
    )
    reply, events = decode_with_events(prepared, [body])
    assert alias != "sky.get"
    assert events[0] == CallStarted(0, "a", "sky.get")
    assert (reply.tool_calls[0].name, reply.tool_calls[0].valid) == ("sky.get", False)


def test_call_in_text_is_parsed_with_text_format_or_reported():
    body = encode_sse(make_chat_chunk("stop", content=HERMES))
    without_format = prepare_dialect_request("openai-chat")
    assert get_notice_codes(decode_with_events(without_format, [body])[0]) == ["leaked-call"]
    with_format = translate.prepare_request(
        make_request(), replace(without_format.profile, text_format="hermes")
    )
    reply, _ = decode_with_events(with_format, [body])
    assert (reply.stop, reply.notices) == ("tool_calls", ())
    assert reply.tool_calls[0].arguments == {"city": "Oslo"}


def test_connection_failure_retains_partial_reply():
    reader = translate.ReplyReader(prepare_dialect_request("openai-chat"), 200, {})
    reader.feed(
        encode_sse(make_chat_chunk(content="So"), make_chat_fragment(0, "a", "get_weather", '{"ci'))
    )
    assert reader.close_with_failure(CONNECTION_FAILURE)[-1] == CONNECTION_FAILURE
    reply = reader.get_reply()
    assert (reply.text, reply.tool_calls[0].arguments_text, reply.error) == (
        "So",
        '{"ci',
        CONNECTION_FAILURE,
    )


def test_connection_failure_after_end_marker_is_ignored():
    reader = translate.ReplyReader(prepare_dialect_request("openai-chat"), 200, {})
    reader.feed(encode_sse(make_chat_chunk("stop", content="Hi"), "[DONE]"))
    reader.close_with_failure(CONNECTION_FAILURE)
    assert (reader.get_reply().stop, reader.get_reply().error) == ("end", None)


def test_reply_over_size_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(translate, "MAX_REPLY_BYTES", 1000)
    reply, _ = decode_with_events(
        prepare_dialect_request("openai-chat"), [encode_sse(make_chat_chunk(content="a"))] * 100
    )
    assert reply.error.kind == "too_large"
    assert 0 < len(reply.text) < 10
