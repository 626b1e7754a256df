import json
import signal
import sqlite3
import subprocess
import threading
from datetime import timedelta
from uuid import UUID, uuid4

import pytest
from django.db import OperationalError, transaction
from django.utils import timezone

from tests.support.fake_provider import HANG, stream_calls, stream_text
from tests.support.samples import OSLO, build_spec
from tests.support.servers import SIDECALL, iter_frames, wait_until
from tests.web.test_sockets import replay_frames
from workspace.runs import serializers, services
from workspace.runs.execution import lane_state, recovery, run_executor
from workspace.runs.models import Lane
from workspace.runtime import leases
from workspace.spec.models import parse_spec


def get_lane_text(run):
    return "".join(turn["text"] for turn in run["lanes"][0]["turns"])


def test_sigkill_preserves_finished_runs_and_partial_output(start_server, provider):
    server = start_server(provider.to_toml())
    provider.set_replies(
        stream_calls(OSLO), stream_calls(OSLO), stream_text("So far", HANG), stream_text("Whole.")
    )
    finished_run = server.finish_run(build_spec())
    active_run = server.start_run(build_spec(results={"get_weather": {"result": 4}}))
    wait_until(lambda: get_lane_text(server.get_run(active_run)) == "So far")
    server.restart_process(signal.SIGKILL)
    assert server.get_run(finished_run) == finished_run
    recovered_run = server.get_run(active_run)
    assert (recovered_run["status"], recovered_run["lanes"][0]["status"]) == ("done", "interrupted")
    assert (get_lane_text(recovered_run), len(provider.requests)) == ("So far", 3)
    server.post(f"/api/runs/{active_run['id']}/retry", {"lane": active_run["lanes"][0]["id"]})
    assert get_lane_text(server.wait_for_run(active_run)) == "Whole."
    assert provider.requests[3].body == provider.requests[2].body


def test_sigterm_drains_lanes_then_interrupts_remainder(start_server, provider):
    server = start_server(provider.to_toml())
    provider.set_replies(stream_text("a", 1.0, "b"), model="soon")
    provider.set_replies(stream_text("c", HANG), model="never")
    run = server.start_run(build_spec("lab/soon", "lab/never"))
    wait_until(lambda: len(provider.requests) == 2)
    with server.open_socket(run) as socket:
        socket.recv(10)
        server.stop_process(signal.SIGTERM)
        lanes = replay_frames(iter_frames(socket))
    assert [(lane["status"], lane["turns"][0]["text"]) for lane in lanes] == [
        ("done", "ab"),
        ("interrupted", "c"),
    ]
    assert (server.process.returncode, server.log) == (0, "")
    server.start_process()
    assert server.get_run(run)["lanes"] == lanes


def test_cli_run_survives_server_restart_and_streams(start_server, provider, tmp_path):
    server = start_server(provider.to_toml())
    resume_event = threading.Event()
    provider.set_replies(stream_text("a", resume_event, "b"))
    (tmp_path / "spec.json").write_text(json.dumps(build_spec()))
    command = [*SIDECALL, "run", str(tmp_path / "spec.json"), "--json"]
    with subprocess.Popen(command, env=server.env, stdout=subprocess.PIPE) as process:
        wait_until(lambda: provider.requests, 60)
        server.restart_process(signal.SIGKILL)
        with sqlite3.connect(server.data_dir / "sidecall.sqlite3") as database:
            [(run_id,)] = database.execute("SELECT id FROM runs_run")
        run = server.get_run({"id": str(UUID(run_id))})
        assert (run["lanes"][0]["status"], get_lane_text(run)) == ("running", "a")
        with server.open_socket(run) as socket:
            resume_event.set()
            streamed_lanes = replay_frames(iter_frames(socket))
        assert json.load(process.stdout)["lanes"] == streamed_lanes
    assert streamed_lanes[0]["turns"][0]["text"] == "ab"


def test_remote_lane_is_interrupted_only_after_lease_expires(owner, lab):
    run = services.create_run(owner, parse_spec(build_spec())).run
    Lane.objects.update(process="elsewhere|1|1.0")
    recovery.recover_at_startup()
    assert serializers.serialize_run(run)["status"] == "running"
    Lane.objects.update(lease=timezone.now() - timedelta(seconds=1))
    recovery.recover_at_startup()
    assert serializers.serialize_run(run)["lanes"][0]["status"] == "interrupted"
    assert lane_state.claim_lanes(run.id) == []


def test_storage_error_is_reported_and_commit_is_retried(api, lab, monkeypatch):
    def raise_disk_full(*_, **__):
        raise OperationalError("database or disk is full")

    lab.set_replies(stream_text("Paid for."))
    monkeypatch.setattr(lane_state, "save_lane", raise_disk_full)
    run = api.start_run(build_spec())
    error = wait_until(lambda: api.get_run(run)["lanes"][0]["error"])
    assert (error["kind"], "disk is full" in error["message"]) == ("storage", True)
    assert api.get_run(run)["status"] == "running"
    monkeypatch.undo()
    finished_run = api.wait_for_run(run)
    assert (finished_run["lanes"][0]["error"], get_lane_text(finished_run)) == (None, "Paid for.")


def test_lane_is_claimed_once(owner, lab):
    run = services.create_run(owner, parse_spec(build_spec(repeats=3))).run
    assert (len(lane_state.claim_lanes(run.id)), lane_state.claim_lanes(run.id)) == (3, [])


def test_executor_cannot_modify_lane_after_interruption(api, lab):
    resume_event = threading.Event()
    lab.set_replies(stream_text("So far", resume_event, ", too late"))
    run = api.start_run(build_spec())
    wait_until(lambda: get_lane_text(api.get_run(run)) == "So far")
    with transaction.atomic():
        recovery.interrupt_lane(Lane.objects.get())
    interrupted = api.get_run(run)
    resume_event.set()
    wait_until(lambda: not run_executor.list_lane_executors())
    assert (interrupted["lanes"][0]["status"], api.get_run(run)) == ("interrupted", interrupted)


def test_save_lane_rejects_changed_claim(owner, lab):
    [(lane, *_)] = services.create_run(owner, parse_spec(build_spec()), claim=True).lanes
    Lane.objects.update(claim=uuid4())
    lane.status = Lane.Status.DONE
    with pytest.raises(lane_state.LaneLost):
        lane_state.save_lane(lane)
    assert Lane.objects.get().status == "queued"


def test_running_lane_renews_lease(api, lab, monkeypatch):
    monkeypatch.setattr(leases, "RENEWAL_SECONDS", 0)
    lab.set_replies(stream_text(HANG))
    api.start_run(build_spec())
    initial_expiry = Lane.objects.get().lease
    assert wait_until(lambda: Lane.objects.get().lease > initial_expiry, 10)
