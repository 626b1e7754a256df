import json
import threading

from tests.support.fake_provider import MockResponse, build_json_response, stream_calls, stream_text
from tests.support.samples import OSLO, build_spec
from tests.support.servers import wait_until
from workspace.runs.models import Turn

ROME = ("get_weather", {"city": "Rome"})


def post_action(api, run, action, body=None):
    return api.post(f"/api/runs/{run['id']}/{action}", body)


def post_result(api, run, lane=0, call="call_0", **result):
    return post_action(
        api, run, "results", {"lane": run["lanes"][lane]["id"], "call": call, **result}
    )


def list_tool_results(body):
    return [message["content"] for message in body["messages"] if message["role"] == "tool"]


def test_mock_results_are_selected_by_arguments(api, lab):
    lab.set_replies(stream_calls(OSLO, ROME), stream_text("Cold, and unknown."))
    rules = [{"when": {"city": "Oslo"}, "result": {"celsius": 4}}, {"error": "No station."}]
    [lane] = api.finish_run(build_spec(results={"get_weather": rules}))["lanes"]
    first, second = lane["turns"]
    assert (second["parent"], second["text"]) == (first["id"], "Cold, and unknown.")
    oslo, rome = list_tool_results(lab.requests[1].body)
    assert (json.loads(oslo), json.loads(rome)) == ({"celsius": 4}, {"error": "No station."})


def test_result_continues_every_lane_with_same_call(api, lab):
    resume_event = threading.Event()
    lab.set_replies(stream_calls(OSLO), stream_text("A"), model="a")
    lab.set_replies(
        stream_calls(("get_weather", '{ "city" : "Oslo" }')), stream_text("B"), model="b"
    )
    lab.set_replies(
        MockResponse([resume_event, *stream_calls(OSLO).chunks]), stream_text("Late"), model="late"
    )
    lab.set_replies(stream_calls(ROME), model="other")
    run = api.start_run(build_spec("lab/a", "lab/b", "lab/late", "lab/other"))
    wait_until(lambda: sum(lane["status"] == "done" for lane in api.get_run(run)["lanes"]) == 3)
    assert post_result(api, run, result="4 degrees").status_code == 200
    resume_event.set()
    lanes = api.wait_for_run(run)["lanes"]
    assert [lane["turns"][-1]["text"] for lane in lanes] == ["A", "B", "Late", ""]
    assert [lane["waiting"] for lane in lanes] == [[], [], [], ["call_0"]]


def test_parallel_calls_require_exactly_one_result_per_call(api, lab):
    lab.set_replies(stream_calls(OSLO, ROME), stream_text("Both."))
    run = api.finish_run(build_spec())
    assert post_result(api, run, result=1).json()["lanes"][0]["waiting"] == ["call_1"]
    assert post_result(api, run, result=2).status_code == 409
    unknown = post_result(api, run, call="call_9", result=2)
    assert (unknown.status_code, "call_9" in unknown.json()["detail"]) == (400, True)
    assert post_result(api, run, call="call_1", result=3).status_code == 200
    api.wait_for_run(run)
    assert list_tool_results(lab.requests[1].body) == ["1", "3"]
    assert post_result(api, run, call="call_1", result=4).status_code == 409


def test_max_turns_stops_lane_until_continued(api, lab):
    lab.set_replies(stream_calls(OSLO), stream_calls(OSLO), stream_text("At last."))
    run = api.finish_run(build_spec(max_turns=2, results={"get_weather": {"result": 4}}))
    [lane] = run["lanes"]
    assert (lane["status"], len(lane["turns"]), lane["can_continue"]) == ("done", 2, True)
    post_action(api, run, "continue")
    assert api.wait_for_run(run)["lanes"][0]["turns"][2]["text"] == "At last."
    assert post_action(api, run, "continue").status_code == 409


def test_required_tool_choice_is_reset_after_call(api, lab):
    lab.set_replies(stream_calls(OSLO), stream_text("Cold."))
    run = api.finish_run(build_spec(tool_choice="required", results={"get_weather": {"result": 4}}))
    assert [request.body.get("tool_choice", "auto") for request in lab.requests] == [
        "required",
        "auto",
    ]
    assert "disobeyed" not in [notice["code"] for notice in run["lanes"][0]["notices"]]


def test_invalid_call_receives_validation_errors_not_mock_result(api, lab):
    lab.set_replies(
        stream_calls(("get_weather", {"city": 7})), stream_calls(OSLO), stream_text("Cold.")
    )
    api.finish_run(build_spec(results={"get_weather": {"result": "4 degrees"}}))
    validation_errors, result = list_tool_results(lab.requests[2].body)
    assert ("/city" in validation_errors, result) == (True, "4 degrees")


def test_validation_errors_can_be_sent_manually(api, lab):
    lab.set_replies(stream_calls(("get_weather", '{"city": ')), stream_calls(OSLO))
    run = api.finish_run(build_spec())
    post_action(api, run, "mend", {"lane": run["lanes"][0]["id"]})
    assert api.wait_for_run(run)["lanes"][0]["turns"][1]["tool_calls"][0]["valid"]
    assert post_action(api, run, "mend", {"lane": run["lanes"][0]["id"]}).status_code == 409


def test_paused_turn_is_resumed_without_new_messages(api, provider, configure):
    configure(provider.to_toml(dialect="anthropic"))

    def build_reply(text, stop):
        content = [{"type": "text", "text": text}]
        return build_json_response({"type": "message", "content": content, "stop_reason": stop})

    provider.set_replies(build_reply("Searching", "pause_turn"), build_reply("Found.", "end_turn"))
    [lane] = api.finish_run(build_spec(stream=False))["lanes"]
    assert [turn["stop"] for turn in lane["turns"]] == ["paused", "end"]
    assert [sent_message["role"] for sent_message in provider.requests[1].body["messages"]] == [
        "user",
        "assistant",
    ]


def test_follow_up_is_sent_to_every_lane(api, lab):
    lab.set_replies(stream_text("Hi"), model="talks")
    lab.set_replies(stream_calls(OSLO), stream_text("Ok"), model="calls")
    lab.set_replies(build_json_response({}, 400), stream_text("Back"), model="failed")
    run = api.finish_run(build_spec("lab/talks", "lab/calls", "lab/failed"))
    post_action(api, run, "messages", {"prompt": "And Rome?"})
    assert {lane["status"] for lane in api.wait_for_run(run)["lanes"]} == {"done"}
    roles = {
        model: [message["role"] for message in lab.list_bodies(model)[1]["messages"]]
        for model in ("talks", "calls", "failed")
    }
    assert roles == {
        "talks": ["user", "assistant", "user"],
        "calls": ["user", "assistant", "tool", "user"],
        "failed": ["user", "user"],
    }


def test_retry_adds_turn_without_modifying_stored_turns(api, lab):
    lab.set_replies(stream_calls(OSLO), build_json_response({}, 400), stream_text("Cold."))
    run = api.finish_run(build_spec(results={"get_weather": {"result": 4}}))
    before = list(Turn.objects.values())
    post_action(api, run, "retry", {"lane": run["lanes"][0]["id"]})
    [lane] = api.wait_for_run(run)["lanes"]
    assert (lane["error"], [turn["stop"] for turn in lane["turns"]]) == (
        None,
        ["tool_calls", "end"],
    )
    assert lab.requests[2].body == lab.requests[1].body
    after = list(Turn.objects.values())
    assert len(after) == 3 and all(turn in after for turn in before)


def test_fork_sends_signatures_only_to_original_model(api, provider, configure):
    configure(provider.to_toml("claude", "anthropic") + provider.to_toml())
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "SIGNED"}
    use = {"type": "tool_use", "id": "toolu_1", "name": OSLO[0], "input": OSLO[1]}
    provider.set_replies(
        build_json_response({"content": [thought, use], "stop_reason": "tool_use"}),
        build_json_response(
            {"content": [{"type": "text", "text": "Cold."}], "stop_reason": "end_turn"}
        ),
        model="c",
    )
    provider.set_replies(stream_text("Chilly."), model="m")
    column = {"model": "claude/c", "stream": False}
    run = api.finish_run(build_spec(column, results={"get_weather": {"result": 4}}))
    second = run["lanes"][0]["turns"][1]["id"]
    forked = post_action(api, run, "fork", {"turn": second, "models": [column, "lab/m"]}).json()
    original_lane, other_lane = api.wait_for_run(forked)["lanes"]
    assert provider.list_bodies("c")[2] == provider.list_bodies("c")[1]
    assert "SIGNED" in str(provider.list_bodies("c")[2]) and "SIGNED" not in str(
        provider.list_bodies("m")
    )
    assert [turn["inherited"] for turn in other_lane["turns"]] == ["claude/c", None]
    assert other_lane["turns"][1]["notices"] and original_lane["turns"][1]["text"] == "Cold."
    assert api.get_run(run)["lanes"] == run["lanes"]


def test_result_is_not_reused_after_follow_up(api, lab):
    lab.set_replies(stream_calls(ROME), stream_calls(OSLO), stream_text("A"), model="a")
    lab.set_replies(stream_text("Which city?"), stream_calls(OSLO), model="b")
    run = api.finish_run(build_spec("lab/a", "lab/b"))
    for city in ("Rome", "Oslo"):
        post_result(api, run, result=f"{city}, earlier")
        api.wait_for_run(run)
    post_action(api, run, "messages", {"prompt": "And Oslo now?"})
    assert api.wait_for_run(run)["lanes"][1]["waiting"] == ["call_0"]
