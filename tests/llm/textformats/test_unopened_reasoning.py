"""The server's chat template opened the reasoning, so the reply has only the closing marker."""

import pytest

from tests.support.fake_provider import (
    MockResponse,
    encode_call_chunk,
    encode_chunk,
    encode_final_chunk,
    stream_text,
)
from tests.support.text_formats import build_tool, list_calls, parse_reply_text
from workspace.llm import textformats
from workspace.llm.types import ToolCall

TOOLS = (build_tool(k={"type": "string"}),)
SPEC = {"models": ["lab/m"], "prompt": "Go", "text_format": "hermes", "tools": [{"name": "f"}]}


def write_call(value, format_name="hermes"):
    return textformats.get(format_name).write_calls([ToolCall("abcdefghi", "f", {"k": value})])


@pytest.mark.parametrize("name", sorted(set(textformats.names()) - {"openai"}))
def test_text_before_unopened_closing_marker_is_reasoning(name):
    marker = textformats.get(name).thinking[1]
    reasoning = f"Maybe {write_call('draft', name)} but no."
    reply = parse_reply_text(name, f"{reasoning}\n{marker}\n\n{write_call('final', name)}", TOOLS)
    assert (reply.reasoning, reply.text, list_calls(reply)) == (
        reasoning,
        "",
        [("f", {"k": "final"})],
    )
    assert not [notice for notice in reply.notices if notice.code == "call-id-made"]
    reply = parse_reply_text(name, f"{reasoning}{marker}Which day?", TOOLS)
    assert (reply.reasoning, reply.text, list_calls(reply)) == (reasoning, "Which day?", [])


@pytest.mark.parametrize("draft", ["<tool_call> tags", '<tool_call>{"name": "f", "arguments": {'])
def test_unfinished_draft_call_is_reasoning(draft):
    reply = parse_reply_text("hermes", f"Use {draft}\n</think>\n{write_call('final')}", TOOLS)
    assert (reply.reasoning, list_calls(reply)) == (f"Use {draft}", [("f", {"k": "final"})])


@pytest.mark.parametrize("name", ["hermes", "qwen3_xml", "pythonic"])
@pytest.mark.parametrize("prefix", ["", "Hm.</think>"])
def test_closing_marker_in_arguments_is_data(name, prefix):
    reply = parse_reply_text(name, prefix + write_call("a </think> b", name), TOOLS)
    assert (reply.reasoning, list_calls(reply)) == (prefix[:3], [("f", {"k": "a </think> b"})])


@pytest.mark.parametrize("text", ["It ends at `</think>`.", "Write <think> and </think> tags."])
def test_mentioned_closing_marker_is_text(text):
    reply = parse_reply_text("hermes", text)
    assert (reply.reasoning, reply.text) == ("", text)


def test_draft_call_in_unopened_reasoning_is_not_a_leak():
    assert textformats.leaked(f"{write_call('draft')} No.</think>Which day?", TOOLS) is None


def test_lane_stores_only_the_answer(api, lab):
    lab.set_replies(stream_text(write_call("draft"), " No.</th", "ink>Which day?"))
    (turn,) = api.finish_run(SPEC)["lanes"][0]["turns"]
    assert (turn["text"], turn["tool_calls"], turn["stop"]) == ("Which day?", [], "end")


def test_lane_retains_calls_that_the_server_parsed(api, lab):
    text = encode_chunk({"content": f"{write_call('draft')} No.</think>"})
    lab.set_replies(
        MockResponse(
            [text, encode_call_chunk("f", {"k": "final"}), encode_final_chunk("tool_calls")]
        )
    )
    (turn,) = api.finish_run(SPEC)["lanes"][0]["turns"]
    assert [call["arguments"] for call in turn["tool_calls"]] == [{"k": "final"}]
