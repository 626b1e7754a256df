"""The compatible endpoint, through the official SDK and a real server."""

import json
import signal
import threading

import openai
import pytest

from tests.support.fake_provider import (
    HANG,
    MockResponse,
    build_json_response,
    encode_call_chunk,
    encode_chunk,
    encode_final_chunk,
    stream_calls,
    stream_text,
)
from tests.support.samples import OSLO, WEATHER
from tests.support.servers import wait_until

MESSAGES = [{"role": "user", "content": "Oslo?"}]
TOOLS = [{"type": "function", "function": WEATHER}]
parametrize_stream = pytest.mark.parametrize("stream", [False, True])


def create_client(server):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=server.token, max_retries=0)


def create_completion(server, stream, model="lab/m", messages=MESSAGES, **fields):
    """Return the completion, assembled by the SDK if `stream` is true."""
    client, fields = (
        create_client(server),
        {"model": model, "messages": messages, "tools": TOOLS} | fields,
    )
    if not stream:
        return client.chat.completions.create(**fields)
    from openai.lib.streaming.chat import ChatCompletionStreamState

    state = ChatCompletionStreamState()
    for stream_chunk in client.chat.completions.create(stream=True, **fields):
        state.handle_chunk(stream_chunk)
    return state.current_completion_snapshot


def get_captured_run(server, response):
    return server.get_run({"id": response.headers["x-sidecall-run"].rpartition("/")[2]})


def post_completion(server, **fields):
    return server.post("/v1/chat/completions", {"model": "lab/m", "messages": MESSAGES} | fields)


def build_fragmented_call(*fragments):
    chunks = [
        encode_chunk({"tool_calls": [{"index": 0, "function": {"arguments": fragment}}]})
        for fragment in fragments
    ]
    return MockResponse(
        [encode_call_chunk("get_weather", ""), *chunks, encode_final_chunk("tool_calls")]
    )


@parametrize_stream
def test_completion_returns_calls_in_openai_format(server, provider, stream):
    provider.set_replies(stream_calls(OSLO, ("get_weather", {"city": "Rome"})))
    usage = {"stream_options": {"include_usage": True}} if stream else {}
    completion = create_completion(server, stream, **usage)
    [choice] = completion.choices
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
    assert [
        (call.id, json.loads(call.function.arguments)) for call in choice.message.tool_calls
    ] == [
        ("call_0", {"city": "Oslo"}),
        ("call_1", {"city": "Rome"}),
    ]
    assert (completion.usage.total_tokens, completion.model) == (78, "lab/m")
    assert provider.requests[0].body.get("stream", False) == stream


@parametrize_stream
@pytest.mark.parametrize(
    ("fragments", "expected"),
    [
        (['{"ci', 'ty": "Os', 'lo"}'], '{"city": "Oslo"}'),
        (['"{\\"city\\":', ' \\"Oslo\\"}"'], '{"city":"Oslo"}'),
        (['{"city":', '{"city":"Oslo"}'], '{"city":"Oslo"}'),
        (['{"city":', '"Oslo"}', '{"city":"Oslo"}'], '{"city":"Oslo"}'),
        (["{}", '{"city":', '"Oslo"}'], '{"city":"Oslo"}'),
        ([], "{}"),
        (["null"], "{}"),
        (['{"city": ', "Oslo}"], '{"city": Oslo}'),
    ],
)
def test_completion_repairs_but_never_invents_arguments(
    server, provider, stream, fragments, expected
):
    provider.set_replies(build_fragmented_call(*fragments))
    [call] = create_completion(server, stream).choices[0].message.tool_calls
    assert call.function.arguments == expected


@parametrize_stream
def test_completion_reports_repair_in_notice_header(server, provider, stream):
    provider.set_replies(stream_calls(("get_weather", json.dumps(json.dumps(OSLO[1])))))
    notices = json.loads(
        post_completion(server, tools=TOOLS, stream=stream).headers["x-sidecall-notices"]
    )
    assert [notice["code"] for notice in notices] == ["arguments-encoded-twice"]


def test_completion_omits_null_added_by_strict_mode(server, provider):
    provider.set_replies(build_fragmented_call('{"city": "Oslo", ', '"day": null}'))
    strict = [{"type": "function", "function": WEATHER | {"strict": True}}]
    [call] = create_completion(server, True, tools=strict).choices[0].message.tool_calls
    assert json.loads(call.function.arguments) == {"city": "Oslo"}


def test_stream_relays_fragments_and_disconnect_cancels_request(server, provider):
    resume_event = threading.Event()
    first, second = build_fragmented_call('{"city', '": "Os').chunks[1:3]
    provider.set_replies(
        MockResponse([encode_call_chunk("get_weather", ""), first, resume_event, second, HANG])
    )
    body = {"model": "lab/m", "messages": MESSAGES, "tools": TOOLS, "stream": True}
    with server.http.stream("POST", "/v1/chat/completions", json=body) as response:
        lines = response.iter_lines()
        next(line for line in lines if "city" in line)
        resume_event.set()
        next(line for line in lines if "Os" in line)
    assert provider.requests[0].abandoned.wait(10)
    [lane] = wait_until(lambda: get_captured_run(server, response).get("lanes"))
    assert lane["status"] == "cancelled"
    assert lane["turns"][0]["tool_calls"][0]["arguments_text"] == '{"city": "Os'


def test_disconnect_before_first_byte_cancels_request(server, provider):
    provider.set_replies(MockResponse([HANG]))
    with pytest.raises(openai.APITimeoutError):
        create_client(server).chat.completions.create(model="lab/m", messages=MESSAGES, timeout=0.5)
    assert wait_until(lambda: provider.requests)[0].abandoned.wait(10)


@parametrize_stream
def test_error_preserves_status_message_and_retry_after(server, provider, stream):
    provider.set_replies(
        build_json_response({"error": {"message": "Slow down."}}, 429, retry_after="7")
    )
    with pytest.raises(openai.RateLimitError, match="Slow down") as raised:
        create_completion(server, stream)
    assert (raised.value.response.headers["retry-after"], len(provider.requests)) == ("7", 1)


@parametrize_stream
def test_truncated_stream_returns_error(server, provider, stream):
    provider.set_replies(MockResponse([encode_chunk({"content": "Hi"}), 0.05], disconnect=True))
    with pytest.raises(openai.APIError, match="closed before"):
        create_completion(server, stream)


@pytest.mark.parametrize(
    ("fields", "status", "param"),
    [
        ({"n": 2}, 400, "n"),
        ({"logprobs": True}, 400, "logprobs"),
        ({"messages": []}, 400, "messages"),
        ({"temperature": "hot"}, 400, "temperature"),
        ({"max_tokens": -1}, 400, "max_tokens"),
        ({"model": "m"}, 400, "model"),
        ({"model": "nobody/m"}, 404, "model"),
        ({"model": "claude/m", "logit_bias": {"1": 100}}, 400, "logit_bias"),
        ({"model": "responses/m", "stop": "END"}, 400, "stop"),
    ],
)
def test_completion_rejects_unsupported_fields(server, provider, fields, status, param):
    other_providers = provider.to_toml("claude", "anthropic") + provider.to_toml(
        "responses", "openai-responses"
    )
    server.write_config(provider.to_toml() + other_providers)
    response = post_completion(server, **fields)
    assert (response.status_code, response.json()["error"]["param"]) == (status, param)
    assert provider.requests == []


def test_completion_translates_fields_and_reports_omitted_ones(server, provider):
    server.write_config(provider.to_toml("claude", "anthropic"))
    provider.set_replies(
        build_json_response(
            {"content": [{"type": "text", "text": "{}"}], "stop_reason": "end_turn"}
        )
    )
    image_part = {"type": "image_url", "image_url": {"url": "data:image/png;base64,cGlj"}}
    response = post_completion(
        server,
        model="claude/m",
        messages=[
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [image_part]},
        ],
        tools=TOOLS,
        tool_choice={"type": "function", "function": {"name": "get_weather"}},
        parallel_tool_calls=False,
        stop="END",
        max_completion_tokens=50,
        presence_penalty=0.5,
    )
    sent = provider.requests[0].body
    assert (sent["system"], sent["stop_sequences"], sent["max_tokens"]) == (
        "Be brief.",
        ["END"],
        50,
    )
    assert sent["tool_choice"] == {
        "type": "tool",
        "name": "get_weather",
        "disable_parallel_tool_use": True,
    }
    assert sent["messages"][0]["content"][0]["source"]["data"] == "cGlj"
    assert "/presence_penalty" in response.headers["x-sidecall-notices"]


def test_list_models_requires_valid_token(server, provider):
    server.write_config(provider.to_toml(models=["a"]))
    assert "lab/a" in [model.id for model in create_client(server).models.list()]
    with pytest.raises(openai.AuthenticationError):
        create_client(server).with_options(api_key="sk-other").models.list()


def build_gemini_call(signature):
    part = {"functionCall": {"name": OSLO[0], "args": OSLO[1]}, "thoughtSignature": signature}
    return build_json_response(
        {"candidates": [{"content": {"parts": [part]}, "finishReason": "STOP"}]}
    )


def build_history_with_results(completion):
    message = completion.choices[0].message
    tool_calls = [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.function.name, "arguments": call.function.arguments},
        }
        for call in message.tool_calls
    ]
    results = [
        {"role": "tool", "tool_call_id": call["id"], "content": "4 degrees"} for call in tool_calls
    ]
    return [
        *MESSAGES,
        {"role": "assistant", "content": message.content, "tool_calls": tool_calls},
        *results,
    ]


def test_signatures_are_restored_per_conversation_after_restart(start_server, provider):
    server = start_server(provider.to_toml("g", "gemini"))
    provider.set_replies(build_gemini_call("Rmlyc3Q="), build_gemini_call("U2Vjb25k"))
    first, second = (
        build_history_with_results(create_completion(server, False, "g/m")) for _ in range(2)
    )
    server.restart_process(signal.SIGKILL)
    for history in (first, second):
        create_completion(server, False, "g/m", history)
    replayed = [request.body["contents"][1]["parts"][0] for request in provider.requests[2:]]
    assert [part["thoughtSignature"] for part in replayed] == ["Rmlyc3Q=", "U2Vjb25k"]


def test_captured_spec_can_be_run_on_another_model(server, provider):
    provider.set_replies(stream_calls(OSLO), stream_text("Cold."))
    history = build_history_with_results(create_completion(server, False))
    run = get_captured_run(server, post_completion(server, messages=history, tools=TOOLS))
    assert (run["kind"], run["lanes"][0]["turns"][0]["text"]) == ("capture", "Cold.")
    repeated_run = server.finish_run(run["spec"] | {"models": ["lab/other"]})
    assert repeated_run["lanes"][0]["status"] == "done"
    assert provider.requests[2].body["messages"][2] == provider.requests[1].body["messages"][2]


def test_base_url_without_v1_returns_error(server):
    client = create_client(server).with_options(base_url=server.url)
    with pytest.raises(openai.BadRequestError, match="ends in /v1"):
        client.chat.completions.create(model="lab/m", messages=MESSAGES)
