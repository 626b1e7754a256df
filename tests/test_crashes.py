"""Kills a busy server repeatedly. Every turn that it reported as finished must be stored."""

import random
import signal
import sqlite3
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from itertools import count

import httpx
import pytest
from websockets.exceptions import WebSocketException

from tests.support.fake_provider import stream_calls, stream_text
from tests.support.samples import OSLO, build_spec
from tests.support.servers import iter_frames, wait_until
from tests.web.test_sockets import WORDS, replay_frames

pytestmark = pytest.mark.crash
KILL_COUNT = 50


def build_response(received):
    if received.body["messages"][-1]["role"] != "tool":
        return stream_calls(OSLO)
    return stream_text(*[item for word in WORDS[:40] for item in (word, 0.01)])


def run_until_killed(server, numbers, frames_by_run):
    """Start and subscribe to runs until the server exits, recording every frame."""
    with suppress(httpx.HTTPError, WebSocketException, OSError, EOFError, RuntimeError):
        for number in numbers:
            results = {"get_weather": {"result": 4}}
            run = server.start_run(
                build_spec("lab/a", "lab/b", prompt=f"Run {number}", results=results)
            )
            frames_by_run[run["id"]] = received = []
            with server.open_socket(run) as socket:
                for frame in iter_frames(socket):
                    received.append(frame)


def test_crash_loses_no_finished_turn_and_repeats_no_request(start_server, provider):
    provider.set_replies(build_response)
    server = start_server(provider.to_toml())
    rng, numbers, status_counts = random.Random(50), count(), Counter()
    for _ in range(KILL_COUNT):
        frames_by_run = {}
        clients = [
            threading.Thread(target=run_until_killed, args=[server, numbers, frames_by_run])
            for _ in range(8)
        ]
        for client in clients:
            client.start()
        time.sleep(rng.uniform(0.2, 1.5))
        server.process.send_signal(signal.SIGKILL)
        for client in clients:
            client.join()
        server.restart_process(signal.SIGKILL)
        for run_id, received in frames_by_run.items():
            run = server.get_run({"id": run_id})
            assert run["status"] == "done"
            stored = {lane["id"]: lane for lane in run["lanes"]}
            for lane in replay_frames(received):
                finished_turns = [turn for turn in lane["turns"] if turn["stop"]]
                assert stored[lane["id"]]["turns"][: len(finished_turns)] == finished_turns
                assert lane["status"] != "done" or stored[lane["id"]] == lane
            for lane in stored.values():
                text = "".join(turn["text"] for turn in lane["turns"])
                assert "".join(WORDS).startswith(text)
                status_counts[lane["status"], bool(text)] += 1
    assert {status for status, _ in status_counts} == {"done", "interrupted"}
    assert (
        status_counts["done", True] > KILL_COUNT
        and status_counts["interrupted", True] > KILL_COUNT / 2
    )
    assert max(Counter(request.content for request in provider.requests).values()) == 1
    with closing(sqlite3.connect(server.data_dir / "sidecall.sqlite3")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_locked_database_is_reported_and_reply_is_saved_after_unlock(start_server, provider):
    resume = threading.Event()
    provider.set_replies(stream_text("Paid", resume, " for."))
    server = start_server(provider.to_toml())
    run = server.start_run(build_spec())
    with closing(sqlite3.connect(server.data_dir / "sidecall.sqlite3")) as other:
        other.execute("BEGIN IMMEDIATE")
        resume.set()
        response = server.post("/api/runs", build_spec())
        assert (response.status_code, "locked" in response.json()["detail"]) == (503, True)
        error = wait_until(lambda: server.get_run(run)["lanes"][0]["error"], 90)
        assert ("locked" in error["message"], server.get_run(run)["status"]) == (True, "running")
    [lane] = server.wait_for_run(run)["lanes"]
    assert (lane["status"], lane["turns"][0]["text"]) == ("done", "Paid for.")
    assert len(provider.requests) == 1
