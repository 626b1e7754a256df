import json
import threading
import time
from socket import create_connection

import httpx
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.support.fake_provider import stream_calls, stream_text
from tests.support.samples import OSLO, build_spec
from tests.support.servers import iter_frames
from workspace.runs.streaming import patches

WORDS = [f"w{number} " for number in range(120)]


def replay_frames(received):
    """Return the lanes that result from applying the frames in `received`."""
    lanes = {}
    for frame in json.loads(json.dumps(list(received))):
        if frame["type"] == "lane":
            lanes[frame["lane"]["id"]] = frame["lane"]
        elif frame["type"] == "changes":
            for lane, batch in frame["lanes"].items():
                patches.apply_changes(lanes[lane], batch)
    return list(lanes.values())


def receive_first_half(socket):
    received = []
    while json.dumps(received).count("w59 ") < 2:
        received.append(json.loads(socket.recv(20)))
    return received


def test_early_and_late_subscribers_converge_on_stored_run(server, provider):
    half = threading.Event()
    chunks = [item for word in WORDS for item in (word, 0.004)]
    for model in "ab":
        provider.set_replies(
            stream_calls(OSLO), stream_text(*chunks[:120], half, *chunks[120:]), model=model
        )
    run = server.start_run(build_spec("lab/a", "lab/b", results={"get_weather": {"result": 4}}))
    with server.open_socket(run) as early, server.open_socket(run) as dropped:
        seen = receive_first_half(early)
        dropped.close()
        with server.open_socket(run) as late:
            joined = receive_first_half(late)
            assert [lane["turns"][1]["text"] for lane in replay_frames(joined)] == [
                "".join(WORDS[:60])
            ] * 2
            half.set()
            readers = [seen + list(iter_frames(early)), joined + list(iter_frames(late))]
    with server.open_socket(run) as after:
        readers.append(list(iter_frames(after)))
    stored = server.get_run(run)["lanes"]
    assert stored[0]["turns"][1]["text"] == "".join(WORDS)
    assert [replay_frames(reader) for reader in readers] == [stored] * 3


def test_large_argument_is_split_into_frames(server, provider):
    arguments = {"city": '字"' * 400_000}
    provider.set_replies(stream_calls(("get_weather", arguments)))
    with server.open_socket(server.start_run(build_spec())) as socket:
        [lane] = replay_frames(iter_frames(socket))
    assert lane["turns"][0]["tool_calls"][0]["arguments"] == arguments


def test_slow_subscriber_receives_complete_run(server, provider):
    provider.set_replies(stream_text("x" * 20_000_000))
    run = server.finish_run(build_spec())
    with server.open_socket(run, max_queue=1) as socket:
        time.sleep(3)
        assert len(replay_frames(iter_frames(socket))[0]["turns"][0]["text"]) == 20_000_000


def test_socket_rejects_unknown_host(server, provider):
    provider.set_replies(stream_text("Hi"))
    url = f"ws://rebound.invalid:{server.port}/ws/runs/{server.finish_run(build_spec())['id']}"
    loopback = create_connection(("127.0.0.1", server.port))
    with (
        pytest.raises(InvalidStatus),
        connect(url, sock=loopback, additional_headers=server.headers),
    ):
        pass


def test_socket_accepts_cookie_only_from_same_origin(server, provider):
    provider.set_replies(stream_text("Hi"))
    run = server.finish_run(build_spec())
    cookies = httpx.get(server.sign_in_url, trust_env=False).cookies
    cookie = {"cookie": "; ".join(f"{name}={value}" for name, value in cookies.items())}
    with server.open_socket(run, additional_headers=cookie, origin=server.url) as socket:
        assert replay_frames(iter_frames(socket))[0]["turns"][0]["text"] == "Hi"
    rejected_options = [
        {"additional_headers": {}},
        {"additional_headers": {"authorization": "Bearer wrong"}},
        {"additional_headers": cookie},
        {"additional_headers": cookie, "origin": "http://127.0.0.1:1"},
        {"additional_headers": cookie, "origin": "null"},
    ]
    for options in rejected_options:
        with pytest.raises(InvalidStatus), server.open_socket(run, **options):
            pass


def test_subscribers_receive_run_with_large_spec_and_many_lanes(server, provider):
    provider.set_replies(stream_text("One ", 0.05, "two."))
    run = server.start_run(build_spec("lab/a", repeats=45, system="Be brief. " * 200))
    readers = []
    for _ in ("while it runs", "after its end"):
        with server.open_socket(run) as socket:
            readers.append(list(iter_frames(socket)))
    stored = server.get_run(run)
    assert [lane["turns"][0]["text"] for lane in stored["lanes"]] == ["One two."] * 45
    assert [reader[0]["run"]["spec"] for reader in readers] == [stored["spec"]] * 2
    assert [replay_frames(reader) for reader in readers] == [stored["lanes"]] * 2
