import pytest

from tests.support.fake_provider import HANG, build_json_response, stream_calls, stream_text
from tests.support.samples import OSLO, build_spec
from tests.support.servers import wait_until

BAD_REQUEST = build_json_response({"error": {"message": "Rejected."}}, 400)


def post_action(api, run, action, **body):
    return api.post(f"/api/runs/{run['id']}/{action}", body)


def post_lane_action(api, run, action):
    return post_action(api, run, action, lane=run["lanes"][0]["id"])


def list_contents(request):
    return [message["content"] for message in request.body["messages"]]


@pytest.mark.parametrize("status", ["failed", "cancelled"])
def test_unfinished_regenerate_keeps_the_previous_answer(api, lab, status):
    lab.set_replies(
        stream_text("First."),
        BAD_REQUEST if status == "failed" else stream_text("Sec", HANG),
        stream_text("Ok."),
    )
    run = api.finish_run(build_spec())
    post_lane_action(api, run, "retry")
    if status == "cancelled":
        wait_until(lambda: len(lab.requests) == 2)
        post_action(api, run, "cancel")
    [lane] = api.wait_for_run(run)["lanes"]
    assert (lane["status"], lane["turns"]) == (status, run["lanes"][0]["turns"])
    post_action(api, run, "messages", prompt="More?")
    api.wait_for_run(run)
    assert list_contents(lab.requests[2]) == ["Oslo?", "First.", "More?"]


def test_regenerate_can_be_retried_and_only_a_reply_replaces_the_answer(api, lab):
    lab.set_replies(
        stream_text("First."), BAD_REQUEST, BAD_REQUEST, stream_calls(OSLO), BAD_REQUEST
    )
    run = api.finish_run(build_spec(results={"get_weather": {"result": 4}}))
    for expected_stops in (["end"], ["end"], ["tool_calls", "error"]):
        post_lane_action(api, run, "retry")
        assert [
            turn["stop"] for turn in api.wait_for_run(run)["lanes"][0]["turns"]
        ] == expected_stops
    assert lab.requests[3].body == lab.requests[0].body


def test_restore_returns_the_lane_to_its_state_before_regenerate(api, lab):
    lab.set_replies(stream_calls(OSLO), BAD_REQUEST)
    run = api.finish_run(build_spec(expect=[{"name": "get_weather"}]))
    assert post_lane_action(api, run, "restore").status_code == 409
    post_lane_action(api, run, "retry")
    api.wait_for_run(run)
    assert post_lane_action(api, run, "restore").json() == run


@pytest.mark.parametrize("fork_reply", [stream_text("Forked."), BAD_REQUEST])
def test_run_again_repeats_the_first_request_of_a_fork(api, lab, fork_reply):
    lab.set_replies(stream_text("First."), fork_reply, stream_text("Later."))
    run = api.finish_run(build_spec())
    turn_id = run["lanes"][0]["turns"][0]["id"]
    fork = api.wait_for_run(post_action(api, run, "fork", turn=turn_id, prompt="And Rome?").json())
    post_action(api, fork, "messages", prompt="And Paris?")
    api.wait_for_run(fork)
    [lane] = api.wait_for_run(post_action(api, fork, "again").json())["lanes"]
    assert list_contents(lab.requests[-1]) == ["Oslo?", "First.", "And Rome?"]
    assert [turn["inherited"] for turn in lane["turns"]] == ["lab/m", None]


def test_import_keeps_a_follow_up_that_was_never_sent(api):
    run = api.finish_run(build_spec("anthropic/claude-sonnet-4-5"))
    post_action(api, run, "messages", prompt="Are you there?")
    api.wait_for_run(run)
    imported = api.post("/api/imports", api.get(f"/api/runs/{run['id']}/export").json()).json()
    [message] = api.get_run(imported)["lanes"][0]["pending_input"]
    assert message["parts"][0]["text"] == "Are you there?"
