import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.booking_server import BOOKING_FIELDS
from tests.support.fake_provider import MockResponse, stream_calls, stream_text
from tests.support.samples import build_spec
from tests.support.servers import wait_until

SEAT_1A, SEAT_2B = ("book", {"seat": "1A"}), ("book", {"seat": "2B"})
BOOKING_SPEC = build_spec("lab/a", "lab/b", **BOOKING_FIELDS)


@pytest.fixture
def server(server, provider, booking):
    server.write_config(provider.to_toml() + booking.get_toml())
    provider.set_replies(reply_with_booking)
    return server


def reply_with_booking(request):
    return stream_calls(SEAT_1A) if len(request.body["messages"]) == 1 else stream_text("Done.")


def post_action(server, run, action, **body):
    return server.post(f"/api/runs/{run['id']}/{action}", body)


def post_call_action(server, run, action, lane_index=0, call="call_0", **body):
    return post_action(server, run, action, lane=run["lanes"][lane_index]["id"], call=call, **body)


def set_run_tools(server, run, run_tools):
    response = server.http.patch(f"/api/runs/{run['id']}", json={"run_tools": run_tools})
    assert response.json()["run_tools"] is run_tools


def list_sent_results(provider, model="a"):
    messages = provider.list_bodies(model)[-1]["messages"]
    return [message["content"] for message in messages if message["role"] == "tool"]


def get_call_state(server, run, lane_index=0):
    return server.get_run(run)["lanes"][lane_index]["call_states"].get("call_0", {})


def test_running_call_rejects_other_actions_and_keeps_its_result(server, provider, booking):
    run = server.finish_run(BOOKING_SPEC)
    turn_id = run["lanes"][0]["turns"][0]["id"]
    with ThreadPoolExecutor() as pool:
        approval = pool.submit(post_call_action, server, run, "approve")
        wait_until(booking.list_calls)
        responses = [
            post_call_action(server, run, "results", lane_index=1, error="Denied."),
            post_action(server, run, "messages", prompt="Well?"),
            post_action(server, run, "retry", lane=run["lanes"][0]["id"]),
            post_action(server, run, "fork", turn=turn_id, prompt="Well?"),
            post_call_action(server, run, "approve", lane_index=1, wait=False),
        ]
        running = server.get_run(run)
        booking.release_calls()
    assert [response.status_code for response in responses] == [409] * 5
    assert (approval.result().status_code, running["status"]) == (200, "running")
    states = [lane["call_states"] for lane in running["lanes"]]
    assert states == [{"call_0": {"status": "running"}}] * 2
    server.wait_for_run(run)
    assert list_sent_results(provider, "a") == list_sent_results(provider, "b") == ["Booked 1A."]
    assert booking.list_calls() == ["1A"]


@pytest.mark.parametrize("query", ["", "?run_tools=true"])
def test_call_of_stopped_lane_keeps_its_result(server, provider, booking, query):
    run = server.start_run(build_spec("lab/a", **BOOKING_FIELDS), query)
    if not query:
        post_call_action(server, server.wait_for_run(run), "approve", wait=False)
    wait_until(booking.list_calls)
    post_action(server, run, "cancel")
    server.wait_for_run(run)
    assert post_action(server, run, "messages", prompt="Well?").status_code == 409
    booking.release_calls()
    [message] = wait_until(lambda: server.get_run(run)["lanes"][0]["pending_input"])
    assert (message["results"][0]["content"], len(provider.requests)) == ("Booked 1A.", 1)
    post_action(server, run, "messages", prompt="Well?")
    server.wait_for_run(run)
    assert list_sent_results(provider) == ["Booked 1A."]


def test_result_is_visible_while_a_parallel_call_waits(server, provider, booking):
    provider.set_replies(stream_calls(SEAT_1A, SEAT_2B))
    booking.release_calls()
    run = server.finish_run(BOOKING_SPEC)
    approved = post_call_action(server, run, "approve").json()
    assert (approved["status"], approved["lanes"][1]["waiting"]) == ("done", ["call_1"])
    assert get_call_state(server, run, 1)["result"]["content"] == "Booked 1A."


def test_approval_can_be_retried_after_a_server_error(server, provider, booking):
    run = server.finish_run(BOOKING_SPEC)
    server.write_config(provider.to_toml() + booking.get_toml(timeout=0.2))
    failed = post_call_action(server, run, "approve").json()
    assert (failed["status"], len(provider.requests)) == ("done", 2)
    assert "did not answer" in get_call_state(server, run)["error"]

    turn_id = run["lanes"][0]["turns"][0]["id"]
    server.wait_for_run(post_action(server, run, "fork", turn=turn_id, prompt="Well?").json())
    assert "may or may not have run" in list_sent_results(provider)[0]

    server.write_config(provider.to_toml() + booking.get_toml())
    booking.release_calls()
    assert post_call_action(server, run, "approve").status_code == 200
    server.wait_for_run(run)
    assert list_sent_results(provider) == ["Booked 1A."]


def test_restart_marks_running_call_as_interrupted(start_server, provider, booking):
    server = start_server(provider.to_toml() + booking.get_toml())
    provider.set_replies(reply_with_booking)
    run = server.finish_run(BOOKING_SPEC)
    post_call_action(server, run, "approve", wait=False)
    wait_until(booking.list_calls)
    server.stop_process()
    server.start_process()
    assert [lane["waiting"] for lane in server.wait_for_run(run)["lanes"]] == [["call_0"]] * 2
    assert get_call_state(server, run)["status"] == "failed"
    post_action(server, run, "messages", prompt="Well?")
    server.wait_for_run(run)
    assert "may or may not have run" in list_sent_results(provider)[0]
    assert booking.list_calls() == ["1A"]


def test_fork_of_fork_sends_the_inherited_result(server, provider, booking):
    booking.release_calls()
    run = server.finish_run(build_spec("lab/a", **BOOKING_FIELDS), "?run_tools=true")
    last_turn_id = run["lanes"][0]["turns"][1]["id"]
    fork = server.wait_for_run(post_action(server, run, "fork", turn=last_turn_id).json())
    inherited_turn_id = fork["lanes"][0]["turns"][0]["id"]
    server.wait_for_run(
        post_action(server, fork, "fork", turn=inherited_turn_id, prompt="Well?").json()
    )
    assert list_sent_results(provider) == ["Booked 1A."]


def test_disabling_run_tools_applies_to_a_streaming_lane(server, provider, booking):
    reply_event = threading.Event()
    provider.set_replies(MockResponse([reply_event, *stream_calls(SEAT_1A).chunks]))
    booking.release_calls()
    run = server.start_run(BOOKING_SPEC, "?run_tools=true")
    wait_until(lambda: provider.requests)
    set_run_tools(server, run, False)
    reply_event.set()
    assert [lane["waiting"] for lane in server.wait_for_run(run)["lanes"]] == [["call_0"]] * 2
    assert booking.list_calls() == []


def test_disabling_run_tools_applies_to_calls_that_have_not_started(server, provider, booking):
    provider.set_replies(stream_calls(*[("book", {"seat": str(index)}) for index in range(10)]))
    run = server.start_run(build_spec("lab/a", **BOOKING_FIELDS), "?run_tools=true")
    wait_until(lambda: len(booking.list_calls()) == 8)
    set_run_tools(server, run, False)
    booking.release_calls()
    assert (len(server.wait_for_run(run)["lanes"][0]["waiting"]), len(booking.list_calls())) == (
        2,
        8,
    )


def test_imported_run_does_not_report_a_started_call_as_not_run(server, provider, booking):
    run = server.finish_run(build_spec("lab/a", **BOOKING_FIELDS))
    post_call_action(server, run, "approve", wait=False)
    export = server.get(f"/api/runs/{run['id']}/export").json()
    imported = server.post("/api/imports", export).json()
    post_action(server, imported, "messages", prompt="Well?")
    server.wait_for_run(imported)
    assert "may or may not have run" in list_sent_results(provider)[0]
    booking.release_calls()
    server.wait_for_run(run)
