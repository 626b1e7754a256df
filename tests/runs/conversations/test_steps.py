from tests.support.conversations import finish_action
from tests.support.fake_provider import HANG, build_json_response, stream_calls, stream_text
from tests.support.samples import OSLO, build_spec
from tests.support.servers import wait_until

CALLS_WEATHER = [{"name": "get_weather"}]
STEPS = [{"prompt": "One.", "expect": CALLS_WEATHER}, {"prompt": "Two.", "expect": []}]
MOCKS = {"get_weather": {"result": 4}}


def build_steps_spec(steps=STEPS, **fields):
    return build_spec(**fields) | {"prompt": None, "steps": steps}


def list_prompts(request):
    return [item["content"] for item in request.body["messages"] if item["role"] == "user"]


def test_max_turns_counts_per_step(api, lab):
    lab.set_replies(*[stream_calls(OSLO), stream_text("Done.")] * 2)
    steps = [{"prompt": "Same.", "expect": CALLS_WEATHER}] * 2
    [lane] = api.finish_run(build_steps_spec(steps, results=MOCKS, max_turns=2))["lanes"]
    assert (lane["passed"], len(lane["turns"])) == (True, 4)
    assert list_prompts(lab.requests[-1]) == ["Same.", "Same."]


def test_unsent_step_fails_until_continue_sends_it(api, lab):
    lab.set_replies(stream_calls(OSLO), stream_text("Cold."), stream_text("Bye."))
    run = api.finish_run(build_steps_spec(results=MOCKS, max_turns=1))
    assert run["lanes"][0]["passed"] is False
    assert "Step 2 of 2 was not sent" in run["lanes"][0]["failures"][0]
    assert finish_action(api, run, "continue")["passed"] is True


def test_next_step_follows_a_manual_result(api, lab):
    lab.set_replies(stream_calls(OSLO), stream_text("Cold."), stream_text("Bye."))
    run = api.finish_run(build_steps_spec())
    [lane] = run["lanes"]
    lane = finish_action(api, run, "results", lane=lane["id"], call=lane["waiting"][0], result=4)
    assert (lane["passed"], list_prompts(lab.requests[-1])) == (True, ["One.", "Two."])


def test_follow_up_belongs_to_no_step(api, lab):
    lab.set_replies(stream_calls(OSLO), stream_text("Fine."), stream_calls(OSLO))
    run = api.finish_run(build_steps_spec())
    lane = finish_action(api, run, "messages", prompt="Skip it.")
    assert list_prompts(lab.requests[-1]) == ["One.", "Skip it.", "Two."]
    assert [failure[:7] for failure in lane["failures"]] == ["Step 2:"]


def test_retry_regenerate_and_fork_send_steps_once(api, lab):
    error = build_json_response({"error": {"message": "Rejected."}}, 400)
    lab.set_replies(stream_text("A."), stream_text("Par", HANG), stream_text("B."))
    steps = [{"prompt": prompt, "expect": []} for prompt in ("One.", "Two.", "Three.")]
    run = api.post("/api/runs", build_steps_spec(steps)).json()
    lane_id = run["lanes"][0]["id"]
    wait_until(lambda: len(lab.requests) == 2)
    assert finish_action(api, run, "cancel")["status"] == "cancelled"
    for _ in ("retry", "regenerate"):
        lane = finish_action(api, run, "retry", lane=lane_id)
        assert (lane["passed"], len(lane["turns"])) == (True, 3)
    fork = finish_action(api, run, "fork", turn=lane["turns"][1]["id"])
    assert (fork["passed"], list_prompts(lab.requests[-1])) == (True, ["One.", "Two.", "Three."])
    lab.set_replies(error)
    assert finish_action(api, run, "retry", lane=lane_id)["has_previous_answer"]
    assert finish_action(api, run, "restore", lane=lane_id)["passed"] is True
