"""What a streaming client receives from a connection with a `text_format`."""

import json

import pytest

from tests.support.fake_provider import stream_text

DRAFT = '<tool_call>{"name": "f", "arguments": {"k": "draft"}}</tool_call>'
FINAL = '<tool_call>{"name": "f", "arguments": {"k": "final"}}</tool_call>'
BODY = {
    "model": "lab/m",
    "messages": [{"role": "user", "content": "Go"}],
    "tools": [{"type": "function", "function": {"name": "f"}}],
    "stream": True,
}


@pytest.fixture
def stream_reply(server, provider):
    """Return a function that streams a text by character, and returns the client's frames."""
    server.write_config(provider.to_toml(text_format="hermes"))

    def get_frames(text):
        provider.set_replies(stream_text(*text))
        lines = server.post("/v1/chat/completions", BODY).text.splitlines()
        return [json.loads(line[6:]) for line in lines if line.startswith("data: {")]

    return get_frames


def list_argument_fragments(frames):
    calls = [c for frame in frames for c in frame["choices"][0]["delta"].get("tool_calls", ())]
    assert {call["index"] for call in calls} == {0}
    return [call["function"]["arguments"] for call in calls]


@pytest.mark.parametrize("prefix", ["", "<think></think>", "<think>Hm.</think>Calling."])
def test_call_outside_possible_reasoning_is_streamed_incrementally(stream_reply, prefix):
    fragments = list_argument_fragments(stream_reply(prefix + FINAL))
    assert len(fragments) > 2
    assert json.loads("".join(fragments)) == {"k": "final"}


def test_draft_call_in_unopened_reasoning_is_not_streamed(stream_reply):
    fragments = list_argument_fragments(stream_reply(f"Maybe {DRAFT} No.</think>{FINAL}"))
    assert json.loads("".join(fragments)) == {"k": "final"}


def test_retraction_of_a_streamed_call_ends_the_stream_with_an_error(stream_reply):
    frames = stream_reply(f"{DRAFT} No.</think>{FINAL}")
    assert "retracted" in frames[-1]["error"]["message"]


@pytest.mark.parametrize("reasoning", ["Hm.", f"Maybe {DRAFT}", "Use <tool_call> tags"])
def test_answer_after_unopened_reasoning_is_streamed_once(stream_reply, reasoning):
    frames = stream_reply(f"{reasoning}\n</think>\n\nWhich day?")
    content = "".join(frame["choices"][0]["delta"].get("content") or "" for frame in frames)
    assert (content.count("Which day?"), content.endswith("Which day?")) == (1, True)
