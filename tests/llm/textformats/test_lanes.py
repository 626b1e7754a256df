"""Text formats in a complete run, over Chat Completions, and in the browser."""

import re

import pytest

from tests.support.fake_provider import (
    MockResponse,
    build_json_response,
    encode_call_chunk,
    encode_chunk,
    encode_final_chunk,
    stream_text,
)

CALL = '<tool_call>\n{"name": "get_weather", "arguments": {"city": "Oslo"}}\n</tool_call>'
TOOL = {"name": "get_weather", "parameters": {"type": "object"}}
SPEC = {"prompt": "Weather?", "tools": [TOOL]}
HERMES_SPEC = SPEC | {"models": [{"model": "lab/m", "text_format": "hermes"}]}


def test_text_call_is_replayed_as_native_call_with_result(api, lab):
    lab.set_replies(stream_text("Looking. ", *CALL), stream_text("Cold."))
    run = api.finish_run(HERMES_SPEC | {"results": {"get_weather": {"result": 4}}})
    first, second = run["lanes"][0]["turns"]
    assert (first["text"], first["stop"], second["text"]) == ("Looking.", "tool_calls", "Cold.")
    _, assistant, result = lab.requests[1].body["messages"]
    assert assistant["content"] == "Looking."
    assert [call["id"] for call in assistant["tool_calls"]] == [result["tool_call_id"]]


def test_lane_retains_text_calls_and_native_calls(api, lab):
    chunks = [
        encode_chunk({"content": CALL}),
        encode_call_chunk("get_weather", {"city": "Rome"}),
        encode_final_chunk(),
    ]
    lab.set_replies(MockResponse(chunks))
    [turn] = api.finish_run(HERMES_SPEC)["lanes"][0]["turns"]
    assert [call["arguments"]["city"] for call in turn["tool_calls"]] == ["Oslo", "Rome"]


def test_truncated_stream_flushes_buffered_text(api, lab):
    lab.set_replies(MockResponse([encode_chunk({"content": "So <tool"})], disconnect=True))
    [lane] = api.finish_run(HERMES_SPEC | {"retries": 0})["lanes"]
    assert (lane["status"], lane["turns"][0]["text"]) == ("failed", "So <tool")


@pytest.mark.browser
def test_column_suggests_text_format_and_drawer_shows_prompt(page, server, provider):
    template = "{{ tools | tojson }}\n<turn>{{ messages[0].content }}</turn>"
    server.write_config(provider.to_toml(dialect="completions", chat_template=template))
    provider.set_replies(
        build_json_response({"choices": [{"text": CALL, "finish_reason": "stop"}]})
    )
    run = server.finish_run(SPEC | {"models": ["lab/m"]})
    assert run["lanes"][0]["turns"][0]["tool_calls"] == []
    page.goto(f"/runs/{run['id']}")
    page.get_by_text("--tool-call-parser hermes").first.wait_for()
    page.get_by_role("button", name="Read it as hermes").click()
    page.get_by_text("Oslo", exact=True).first.wait_for()
    page.get_by_role("button", name="Details").click()
    page.get_by_role("tab", name="Request").click()
    prompt_element = page.locator("pre", has_text=re.compile(r"\]\n<turn>"))
    assert prompt_element.text_content() == provider.requests[-1].body["prompt"]
