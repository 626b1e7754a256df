"""Two web nodes and two workers, as processes, on a real PostgreSQL and Redis."""

import json
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import threading
from contextlib import ExitStack, closing
from uuid import uuid4

import pytest

from tests.released.test_upgrade import RELEASES, assert_data_intact
from tests.runs.environments.conftest import pay, script_turns
from tests.support.arena import wait_until_finished
from tests.support.fake_provider import HANG, stream_calls, stream_text
from tests.support.samples import OSLO, build_spec
from tests.support.servers import (
    SIDECALL,
    Server,
    build_environment,
    iter_frames,
    run_sidecall,
    wait_until,
)
from tests.support.shop_environment import build_shop_toml
from tests.web.test_sockets import WORDS, replay_frames

pytestmark = pytest.mark.cluster


class RedisServer:
    def __init__(self, port):
        self.port = port
        self.start()

    def start(self):
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        wait_until(self._is_listening)

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="module")
def redis(unused_tcp_port_factory):
    redis = RedisServer(unused_tcp_port_factory())
    yield redis
    redis.stop()


def create_database(redis, secret="shared by every node " * 3):
    import psycopg

    url, name = os.environ["SIDECALL_TEST_POSTGRES"], f"nodes_{uuid4().hex}"
    with psycopg.connect(f"{url}/postgres", autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    return {
        "SIDECALL_DATABASE_URL": f"{url}/{name}",
        "SIDECALL_REDIS_URL": f"redis://127.0.0.1:{redis.port}",
        "SIDECALL_SECRET_KEY": secret,
    }


class Cluster:
    """Two workers and two web nodes, with separate data directories so they share no files."""

    def __init__(self, path_factory, env, providers_toml, stack):
        self.path_factory, self.env, self.toml, self.stack = (
            path_factory,
            env,
            providers_toml,
            stack,
        )
        self.workers = [self.spawn_worker() for _ in range(2)]  # both migrate concurrently
        for worker in self.workers:
            assert "running" in worker.stdout.readline()
        self.a = Server(self.create_data_directory(), env=env)
        stack.callback(self.a.stop_process)
        self.b = Server(self.create_data_directory(), self.a.token, env)
        stack.callback(self.b.stop_process)

    def create_data_directory(self):
        directory = self.path_factory.mktemp("node")
        (directory / "providers.toml").write_text(self.toml)
        return directory

    def spawn_worker(self):
        worker = subprocess.Popen(
            [*SIDECALL, "worker", "--runs", "2"],
            env=build_environment(self.create_data_directory(), **self.env),
            stdout=subprocess.PIPE,
            text=True,
        )
        self.stack.enter_context(worker)
        self.stack.callback(worker.kill)
        return worker

    def replace_worker(self, signal_number):
        worker = self.workers.pop(0)
        worker.send_signal(signal_number)
        worker.wait(30)
        self.workers.append(self.spawn_worker())
        self.workers[-1].stdout.readline()
        return worker.returncode


@pytest.fixture(scope="module")
def nodes(tmp_path_factory, redis, _shared_provider):
    toml = _shared_provider.to_toml() + _shared_provider.to_toml("narrow", max_concurrency=3)
    toml += build_shop_toml()
    with ExitStack() as stack:
        yield Cluster(tmp_path_factory, create_database(redis), toml, stack)


def get_lane_texts(run):
    return ["".join(turn["text"] for turn in lane["turns"]) for lane in run["lanes"]]


def test_approvals_reach_the_worker_that_holds_the_instance(nodes, provider):
    provider.set_replies(script_turns([pay(10)]))
    run = nodes.a.finish_run({"models": ["lab/a"], "prompt": "Pay.", "environment": "shop"})

    def send_action(action):
        [lane] = nodes.a.get_run(run)["lanes"]
        call = {"call": lane["waiting"][0]} if action == "approve" else {}
        response = nodes.b.post(f"/api/runs/{run['id']}/{action}", {"lane": lane["id"], **call})
        nodes.a.wait_for_run(run)
        return response.status_code

    assert [send_action("approve") for _ in range(6)] == [200] * 6
    assert nodes.a.get_run(run)["lanes"][0]["state"] == {"balance": 40}
    for _ in nodes.workers.copy():
        nodes.replace_worker(signal.SIGKILL)
    assert [send_action(action) for action in ("approve", "replay", "approve")] == [409, 200, 200]
    assert nodes.a.get_run(run)["lanes"][0]["state"] == {"balance": 30}


def test_run_streams_and_continues_across_nodes(nodes, provider):
    resume_reply = threading.Event()
    provider.set_replies(
        stream_calls(OSLO),
        stream_text(resume_reply, *[step for word in WORDS for step in (word, 0.01)]),
    )
    run = nodes.a.finish_run(build_spec())
    answer = {"lane": run["lanes"][0]["id"], "call": "call_0", "result": 4}
    assert nodes.b.post(f"/api/runs/{run['id']}/results", answer).status_code == 200
    with nodes.b.open_socket(run) as websocket:
        resume_reply.set()
        received = list(iter_frames(websocket))
    assert replay_frames(received) == nodes.a.get_run(run)["lanes"]
    assert get_lane_texts({"lanes": replay_frames(received)}) == ["".join(WORDS)]
    # Polling alone would give two or three.
    assert sum(frame["type"] == "changes" for frame in received) > 8


def test_cancel_on_web_node_closes_worker_connection(nodes, provider):
    provider.set_replies(stream_text("So far", HANG))
    run = nodes.a.start_run(build_spec())
    wait_until(lambda: get_lane_texts(nodes.b.get_run(run)) == ["So far"])
    nodes.b.post(f"/api/runs/{run['id']}/cancel")
    assert provider.requests[0].abandoned.wait(10)
    assert nodes.a.wait_for_run(run)["lanes"][0]["status"] == "cancelled"


def test_suite_stops_and_resumes_across_nodes(nodes, provider):
    resume_reply = threading.Event()
    provider.set_replies(stream_text(resume_reply, "Hi"))
    cases = [{"prompt": f"Greeting {n}", "expect": []} for n in range(20)]
    source = json.dumps({"models": ["lab/a", "lab/b"], "concurrency": 2, "cases": cases})
    suite = nodes.a.post("/api/suites", {"source": source}).json()
    path = (
        "/api/suite-results/" + nodes.a.post(f"/api/suites/{suite['id']}/results", {}).json()["id"]
    )
    wait_until(lambda: len(provider.requests) == 2)
    nodes.b.post(f"{path}/stop")
    provider.set_replies(stream_text(0.2, "Hi"))
    resume_reply.set()
    assert wait_until_finished(nodes.a, path)["status"] == "stopped"
    assert len(provider.requests) < 40

    provider.set_replies(stream_text("Hi"))
    nodes.b.post(f"{path}/resume")
    assert [result["outcome"] for result in wait_until_finished(nodes.a, path)["results"]] == [
        "passed"
    ] * 40
    assert len(provider.requests) == 40


def test_concurrency_limit_applies_across_nodes(nodes, provider):
    resume_reply = threading.Event()
    provider.set_replies(stream_text(resume_reply, "Hi"))
    # Each worker accepts two runs, so four runs use both workers.
    runs = [nodes.a.start_run(build_spec("narrow/m", repeats=2)) for _ in range(4)]
    wait_until(lambda: len(provider.requests) == 3)
    body = {"model": "narrow/m", "messages": [{"role": "user", "content": "Hi"}]}
    compatible = threading.Thread(target=nodes.b.post, args=["/v1/chat/completions", body])
    compatible.start()
    compatible.join(1.5)
    assert len(provider.requests) == 3
    resume_reply.set()
    compatible.join()
    assert [get_lane_texts(nodes.b.wait_for_run(run)) for run in runs] == [["Hi", "Hi"]] * 4


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGTERM])
def test_stopped_worker_interrupts_lanes_without_resending(nodes, provider, signal_number):
    resume_reply = threading.Event()
    provider.set_replies(stream_text("So far", resume_reply, ", whole"))
    runs = [nodes.a.start_run(build_spec()) for _ in range(4)]
    wait_until(lambda: all(get_lane_texts(nodes.a.get_run(run)) == ["So far"] for run in runs))
    assert nodes.replace_worker(signal_number) == (
        0 if signal_number == signal.SIGTERM else -signal_number
    )
    resume_reply.set()
    finished_runs = [nodes.b.wait_for_run(run) for run in runs]
    outcomes = sorted((run["lanes"][0]["status"], *get_lane_texts(run)) for run in finished_runs)
    assert outcomes == [("done", "So far, whole")] * 2 + [("interrupted", "So far")] * 2
    assert len(provider.requests) == 4


def test_sockets_receive_all_events_across_redis_restart(nodes, provider, redis):
    down, up = threading.Event(), threading.Event()
    provider.set_replies(stream_text("before ", down, "during ", up, "after"))
    run = nodes.a.start_run(build_spec())

    def read_until(websocket, word):
        received = []
        while word not in json.dumps(received):
            received.append(json.loads(websocket.recv(30)))
        return received

    with nodes.b.open_socket(run) as early:
        first = read_until(early, "before ")
        redis.stop()
        down.set()
        first += read_until(early, "during ")
        with nodes.a.open_socket(run) as late:
            second = read_until(late, "during ")
            redis.start()
            up.set()
            readers = [first + list(iter_frames(early)), second + list(iter_frames(late))]
    assert [get_lane_texts({"lanes": replay_frames(received)}) for received in readers] == [
        ["before during after"]
    ] * 2
    test_run_streams_and_continues_across_nodes(nodes, provider)


def test_workers_reconnect_after_postgres_outage(nodes, provider):
    import psycopg

    resume_reply = threading.Event()
    provider.set_replies(stream_text("before ", resume_reply, "after"))
    active_run = nodes.a.start_run(build_spec())
    wait_until(lambda: get_lane_texts(nodes.a.get_run(active_run)) == ["before "])
    url, _, name = nodes.env["SIDECALL_DATABASE_URL"].rpartition("/")
    with psycopg.connect(f"{url}/postgres", autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        admin.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name]
        )
        status_during_outage = nodes.a.get("/healthz").status_code
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    assert status_during_outage == 503
    provider.set_replies(stream_text("Hi"))
    wait_until(lambda: nodes.a.get("/healthz/workers").status_code == 200, 60)
    assert get_lane_texts(nodes.a.wait_for_run(nodes.a.start_run(build_spec()), 60)) == ["Hi"]
    resume_reply.set()
    assert get_lane_texts(nodes.a.wait_for_run(active_run)) == ["before after"]
    assert [worker.poll() for worker in nodes.workers] == [None, None]


def test_health_check_reports_missing_workers(redis, tmp_path):
    node = Server(tmp_path, env=create_database(redis))
    statuses = [node.get(path).status_code for path in ("/healthz", "/healthz/workers")]
    node.stop_process()
    assert statuses == [200, 503]


def test_node_requires_secret_key(redis, tmp_path):
    result = run_sidecall(tmp_path, "worker", env=create_database(redis, secret=""))
    assert (result.returncode, "SIDECALL_SECRET_KEY" in result.stderr) == (2, True)


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_move_to_postgres_copies_all_rows_and_requires_empty_database(redis, tmp_path, release):
    old = shutil.copytree(release, tmp_path / "old")
    env = create_database(redis, (old / "secret_key").read_text())
    other_secret = run_sidecall(
        old, "move-to-postgres", env=env | {"SIDECALL_SECRET_KEY": "x" * 60}
    )
    assert "secret_key" in other_secret.stderr
    moved = run_sidecall(old, "move-to-postgres", env=env)
    assert moved.returncode == 0, moved.stderr
    with closing(sqlite3.connect(old / "sidecall.sqlite3")) as source:
        for rows, table in (line.split() for line in moved.stdout.splitlines()[:-1]):
            assert source.execute(f"SELECT count(*) FROM {table}").fetchone() == (int(rows),)
    assert "already holds" in run_sidecall(old, "move-to-postgres", env=env).stderr
    (tmp_path / "node").mkdir()
    assert_data_intact(release, tmp_path / "node", env)
