import gc
import threading

import pytest

from tests.support.fake_provider import (
    HANG,
    MockResponse,
    build_json_response,
    encode_call_chunk,
    encode_chunk,
    stream_calls,
    stream_text,
)
from tests.support.samples import OSLO, build_spec
from tests.support.servers import wait_until
from workspace.llm.placeholders import Fragments
from workspace.runs.models import LogEntry, Turn
from workspace.runs.streaming.publisher import LaneFeed


def test_run_json_has_documented_fields(api, lab):
    lab.set_replies(stream_calls(OSLO))
    run = api.finish_run(build_spec("lab/a", {"model": "lab/a", "temperature": 0.5}, repeats=2))
    assert run["url"] == f"http://testserver/runs/{run['id']}"
    assert [(lane["label"], lane["repeat"]) for lane in run["lanes"]] == [
        ("a", 0), ("a", 1), ("a (2)", 0), ("a (2)", 1)
    ]  # fmt: skip
    lane = run["lanes"][0]
    assert (lane["status"], lane["error"], lane["passed"]) == ("done", None, None)
    [turn] = lane["turns"]
    assert (turn["stop"], turn["cost"]) == ("tool_calls", None)
    assert turn["usage"] == {"input": 61, "output": 17}
    assert 0 < turn["first_token"] <= turn["duration"]
    [call] = turn["tool_calls"]
    assert (call["name"], call["arguments"], call["valid"]) == (*OSLO, True)
    assert sorted(body.get("temperature", -1) for body in lab.list_bodies("a")) == [
        -1,
        -1,
        0.5,
        0.5,
    ]


def test_invalid_call_does_not_fail_lane(api, lab):
    lab.set_replies(stream_calls(("get_weather", {"city": "Oslo", "day": "next tuesday"})))
    run = api.finish_run(build_spec())
    [lane] = run["lanes"]
    [problem] = lane["turns"][0]["tool_calls"][0]["problems"]
    assert (lane["status"], lane["error"], problem["pointer"]) == ("done", None, "/day")
    assert run["outcome"] == "invalid"


def test_hung_lane_blocks_no_other_lane_and_can_be_cancelled(api, lab):
    lab.set_replies(stream_text("So far", HANG), model="slow")
    lab.set_replies(
        build_json_response({"error": {"message": "No such model."}}, 404), model="gone"
    )
    lab.set_replies(stream_text("Done."))
    run = api.start_run(build_spec("lab/slow", "lab/gone", "lab/fine"))

    def list_statuses():
        return [lane["status"] for lane in api.get_run(run)["lanes"]]

    wait_until(lambda: list_statuses() == ["running", "failed", "done"])
    wait_until(lambda: api.get_run(run)["lanes"][0]["turns"][0]["text"] == "So far")
    api.post(f"/api/runs/{run['id']}/cancel")
    slow, failed, _ = api.wait_for_run(run)["lanes"]
    assert (slow["status"], slow["error"], slow["turns"][0]["text"]) == (
        "cancelled",
        None,
        "So far",
    )
    assert failed["error"] == {"kind": "not_found", "message": "No such model."}
    [hung] = [request for request in lab.requests if request.body["model"] == "slow"]
    assert hung.abandoned.wait(10)
    assert not LogEntry.objects.exists()


def test_cancel_stops_only_selected_lane(api, lab):
    resume_event = threading.Event()
    lab.set_replies(stream_text("a", resume_event, "b"))
    run = api.start_run(build_spec(repeats=2))
    wait_until(lambda: len(lab.requests) == 2)
    api.post(f"/api/runs/{run['id']}/cancel?lane={run['lanes'][0]['id']}")
    wait_until(lambda: api.get_run(run)["lanes"][0]["status"] == "cancelled")
    resume_event.set()
    assert api.wait_for_run(run)["lanes"][1]["turns"][0]["text"] == "ab"


def test_retry_waits_for_retry_after(api, lab):
    lab.set_replies(
        build_json_response({"error": {"message": "Slow down."}}, 429, retry_after="0.6"),
        stream_text("Hi"),
    )
    [lane] = api.finish_run(build_spec())["lanes"]
    assert (lane["status"], [notice["code"] for notice in lane["notices"]]) == ("done", ["retried"])
    assert lab.requests[1].received_at - lab.requests[0].received_at >= 0.6


@pytest.mark.parametrize(
    ("response", "kind", "request_count"),
    [
        (build_json_response({"error": {"message": "x"}}, 503, retry_after="0"), "provider", 3),
        (build_json_response({"error": {"message": "x"}}, 429, retry_after="999"), "rate_limit", 1),
        (
            build_json_response({"error": {"message": "x"}}, 500, x_should_retry="false"),
            "provider",
            1,
        ),
        (build_json_response({"error": {"message": "x"}}, 401), "auth", 1),
        (
            MockResponse([encode_chunk({"content": "Hi"}), b'data: {"error":{"code":500}}\n\n']),
            "provider",
            1,
        ),
        (MockResponse([], 307, headers={"location": "/elsewhere"}), "setup", 1),
    ],
)
def test_only_transient_errors_are_retried(api, lab, response, kind, request_count):
    lab.set_replies(response)
    [lane] = api.finish_run(build_spec())["lanes"]
    assert (lane["error"]["kind"], len(lab.requests)) == (kind, request_count)


def test_truncated_stream_stores_partial_output(api, lab):
    lab.set_replies(
        MockResponse(
            [encode_chunk({"content": "Hi"}), encode_call_chunk("get_weather", '{"ci'), 0.05],
            disconnect=True,
        )
    )
    [lane] = api.finish_run(build_spec())["lanes"]
    [turn] = lane["turns"]
    assert (lane["error"]["kind"], turn["stop"], turn["text"]) == ("cut", "error", "Hi")
    assert (turn["tool_calls"][0]["arguments_text"], len(lab.requests)) == ('{"ci', 1)


def test_idle_stream_times_out(api, provider, configure):
    configure(provider.to_toml(timeout=0.2))
    provider.set_replies(stream_text("Hm", HANG))
    [lane] = api.finish_run(build_spec())["lanes"]
    assert (lane["error"]["kind"], lane["turns"][0]["text"]) == ("timeout", "Hm")


def test_request_times_out_without_response_headers(api, provider, configure):
    configure(provider.to_toml(timeout=0.2))
    resume_event = threading.Event()
    provider.set_replies(lambda _: resume_event.wait(30) and stream_text("Too late"))
    [lane] = api.finish_run(build_spec(retries=0))["lanes"]
    resume_event.set()
    assert lane["error"]["kind"] == "timeout"


def test_active_stream_can_outlast_idle_timeout(api, provider, configure):
    configure(provider.to_toml(timeout=1))
    provider.set_replies(stream_text(*["a", 0.1] * 15))
    [lane] = api.finish_run(build_spec())["lanes"]
    assert (lane["status"], lane["turns"][0]["text"]) == ("done", "a" * 15)


def test_reply_ends_at_end_marker_on_open_connection(api, lab):
    lab.set_replies(MockResponse([*stream_text("Hi").chunks, HANG]))
    assert api.finish_run(build_spec())["lanes"][0]["status"] == "done"


def test_lanes_report_refused_connection_and_missing_key(api, configure, unused_tcp_port):
    url = f"http://127.0.0.1:{unused_tcp_port}/v1"
    configure(f'[providers.lab]\ndialect = "openai-chat"\nbase_url = "{url}"')
    refused, keyless = api.finish_run(build_spec("lab/m", "anthropic/m", retries=0))["lanes"]
    assert "connection was refused" in refused["error"]["message"]
    assert "ANTHROPIC_API_KEY" in keyless["error"]["message"]


def test_connection_enforces_max_concurrency(api, provider, configure):
    configure(provider.to_toml(max_concurrency=2))
    resume_event = threading.Event()
    provider.set_replies(stream_text("a", resume_event))
    run = api.start_run(build_spec(repeats=5))
    expected = ["queued"] * 3 + ["running"] * 2
    wait_until(lambda: sorted(lane["status"] for lane in api.get_run(run)["lanes"]) == expected)
    assert len(provider.requests) == 2
    resume_event.set()
    assert {lane["status"] for lane in api.wait_for_run(run)["lanes"]} == {"done"}


def test_nul_surrogates_and_large_integers_round_trip(api, lab):
    unicode_text = "nul\0 lone\ud800 Привет 你好 مرحبا"
    arguments = {"city": unicode_text, "n": 2**64 + 1, unicode_text: 9007199254740993}
    lab.set_replies(
        MockResponse(
            [
                encode_chunk({"content": unicode_text}),
                *stream_calls(("get_weather", arguments)).chunks,
            ]
        ),
        stream_text("ok"),
    )
    run = api.finish_run(
        build_spec(
            prompt=unicode_text, system=unicode_text, results={"get_weather": {"result": arguments}}
        )
    )
    turn = run["lanes"][0]["turns"][0]
    assert (turn["text"], turn["tool_calls"][0]["arguments"]) == (unicode_text, arguments)
    api.post(f"/api/runs/{run['id']}/messages", {"prompt": "And?"})
    api.wait_for_run(run)
    system, user_message, assistant_message, result, *_ = lab.requests[2].body["messages"]
    assert (
        system["content"] == user_message["content"] == assistant_message["content"] == unicode_text
    )
    assert "18446744073709551617" in result["content"]


def test_api_key_is_sent_but_never_stored(api, provider, configure, monkeypatch):
    key = "sk-lab-0123456789abcdefghij"
    monkeypatch.setenv("LAB_KEY", key)
    configure(provider.to_toml(api_key_env="LAB_KEY"))
    echo = encode_chunk({"content": f"Your key is {key}."})
    middle = echo.index(b"0123")
    provider.set_replies(stream_text(echo[:middle], 0.05, echo[middle:]), model="echo")
    provider.set_replies(
        build_json_response({"error": {"message": f"Bad {key}, or sk-lab-****ghij."}}, 401)
    )
    run = api.finish_run(build_spec("lab/echo", "lab/refuses"))
    assert provider.requests[0].headers["authorization"] == f"Bearer {key}"
    turn_details = [
        api.get(f"/api/runs/{run['id']}/turns/{lane['turns'][0]['id']}").json()
        for lane in run["lanes"]
    ]
    assert "ghij" not in str([run, turn_details, list(Turn.objects.values())])
    assert '"$LAB_KEY"' in turn_details[0]["curl"]
    assert turn_details[0]["request"]["body"] == provider.list_bodies("echo")[0]


def test_turn_details_omit_header_values_and_mcp_token(api, provider, configure):
    remote = (
        '[mcp.docs]\nurl = "https://mcp.invalid"\nheaders = {authorization = "Bearer mcp-token"}'
    )
    headers_toml = 'headers = {x-team = "team-secret"}\n'
    configure(provider.to_toml(dialect="openai-responses") + headers_toml + remote)
    run = api.finish_run(build_spec(features={"remote_mcp": [{"server": "docs"}]}))
    turn_details = api.get(
        f"/api/runs/{run['id']}/turns/{run['lanes'][0]['turns'][0]['id']}"
    ).content
    [sent] = provider.requests
    assert (sent.headers["x-team"], b"mcp-token" in sent.content) == ("team-secret", True)
    assert b"team-secret" not in turn_details and b"mcp-token" not in turn_details


def test_expectation_fails_wrong_call_and_provider_error(api, lab):
    lab.set_replies(stream_calls(OSLO), model="right")
    lab.set_replies(stream_calls(("get_weather", {"city": "Rome"})), model="wrong")
    expect = [{"name": "get_weather", "arguments": {"city": "Oslo"}}]
    lanes = api.finish_run(build_spec("lab/right", "lab/wrong", "lab/down", expect=expect))["lanes"]
    assert [lane["passed"] for lane in lanes] == [True, False, False]
    assert "/city" in lanes[1]["failures"][0]


def test_truncated_raw_response_preserves_model_text(api, provider, configure, monkeypatch):
    monkeypatch.setenv("LAB_KEY", "ollama")
    referer = 'headers = {HTTP-Referer = "https://example.com/app"}'
    configure(provider.to_toml(api_key_env="LAB_KEY") + referer)
    text = "***Note*** run ollama, see https://example.com/app"
    provider.set_replies(MockResponse([encode_chunk({"content": text}), 0.05], disconnect=True))
    run = api.finish_run(build_spec())
    turn = run["lanes"][0]["turns"][0]
    raw = api.get(f"/api/runs/{run['id']}/turns/{turn['id']}").json()["raw"]
    assert (turn["text"], text in raw) == (text, True)


def test_column_overrides_retries(api, lab):
    lab.set_replies(build_json_response({}, 504, retry_after="0"))
    api.finish_run(build_spec("lab/usual", {"model": "lab/once", "retries": 0}))
    assert (len(lab.list_bodies("usual")), len(lab.list_bodies("once"))) == (3, 1)


def test_finished_lane_is_freed_without_garbage_collection(api, lab):
    def list_lane_objects():
        return [
            instance for instance in gc.get_objects() if type(instance) in (Fragments, LaneFeed)
        ]

    lab.set_replies(stream_text("Hi"))
    api.finish_run(
        build_spec()
    )  # a first run imports modules, which leaves unrelated reference cycles
    existing_objects = {id(instance): instance for instance in list_lane_objects()}
    gc.disable()
    try:
        api.finish_run(build_spec())
        assert wait_until(
            lambda: all(id(instance) in existing_objects for instance in list_lane_objects())
        )
    finally:
        gc.enable()
