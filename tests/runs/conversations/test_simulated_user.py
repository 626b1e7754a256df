import json

import pytest

from tests.runs.test_verdict_consistency import get_shared_page
from tests.sharing.test_importing import export_run, import_run
from tests.support.conversations import SERVER_ERROR, finish_action, read_transcript, retry_lane
from tests.support.fake_provider import HANG, stream_calls, stream_text
from tests.support.samples import OSLO, build_spec
from tests.support.servers import wait_until
from workspace.cli import live_table
from workspace.training.export import export_passing_turns


def build_user_spec(max_messages=5, model="lab/user", **fields):
    user = {"model": model, "instructions": "Ask twice. Say thanks.", "max_messages": max_messages}
    return build_spec(simulated_user=user, retries=0, **fields)


def list_simulated_texts(lane):
    messages = (message for turn in lane["turns"] for message in turn["input"])
    return [message["parts"][0]["text"] for message in messages if message.get("simulated")]


def test_simulated_user_sees_only_visible_text(api, lab):
    lab.set_replies(stream_calls(OSLO), stream_text("<think>Hidden.</think>Cold."))
    lab.set_replies(stream_text("[END]"), model="user")
    spec = build_user_spec(system="Secret.", results={"get_weather": {"result": "internal"}})
    [lane] = api.finish_run(spec)["lanes"]
    [body] = lab.list_bodies("user")
    assert read_transcript(body) == [
        {"role": "user", "text": "Oslo?"},
        {"role": "assistant", "text": "Cold."},
    ]
    assert "Secret" not in json.dumps(body)
    assert "tools" not in body
    assert (lane["status"], lane["simulated_user"]["ended_after_turn"]) == ("done", 2)


@pytest.mark.parametrize(
    ("replies", "expected_texts"),
    [(["More."], ["More."] * 3), (["More.", "Yes. [END]"], ["More.", "Yes."]), (['"[END]"'], [])],
)
def test_conversation_ends_at_marker_or_max_messages(api, lab, replies, expected_texts):
    lab.set_replies(stream_text("Ok."))
    lab.set_replies(*map(stream_text, replies), model="user")
    [lane] = api.finish_run(build_user_spec(3, max_turns=1))["lanes"]
    assert list_simulated_texts(lane) == expected_texts
    assert lane["simulated_user"]["requests"] == max(len(expected_texts), 1)


@pytest.mark.parametrize("failure", [SERVER_ERROR, stream_text(" ")])
def test_failure_is_unjudged_and_retry_resends_no_turn(api, lab, failure):
    lab.set_replies(stream_text("Which city?"), stream_calls(OSLO))
    lab.set_replies(failure, stream_text("Oslo."), model="user")
    run = api.finish_run(build_user_spec(expect=[{"name": "get_weather"}]))
    [lane] = run["lanes"]
    assert (lane["verdict"]["code"], lane["error"]) == ("unjudged", None)
    assert lane["failures"][0].startswith("The simulated user failed")
    assert "10.1.2.3" not in json.dumps(export_run(api, run))
    lane = retry_lane(api, run)
    assert (lane["passed"], len(lab.requests)) == (True, 4)
    assert lane["turns"][0] == run["lanes"][0]["turns"][0]


def test_retry_after_stop_resends_only_the_simulated_users_request(api, lab):
    lab.set_replies(stream_text("Ok."))
    lab.set_replies(stream_text("Par", HANG), stream_text("[END]"), model="user")
    run = api.post("/api/runs", build_user_spec()).json()
    wait_until(lambda: len(lab.requests) == 2)
    assert finish_action(api, run, "cancel")["status"] == "cancelled"
    lane = retry_lane(api, run)
    assert (lane["status"], lane["simulated_user"]["requests"], len(lab.requests)) == ("done", 2, 3)


def test_label_is_in_links_imports_forks_terminal_and_training_data(api, lab, owner):
    lab.set_replies(stream_text("Ok."))
    run = api.finish_run(build_user_spec(1, model="demo/hasty", expect=[]))
    [lane] = run["lanes"]
    [imported] = import_run(api, export_run(api, run))["lanes"]
    fork = finish_action(api, run, "fork", turn=lane["turns"][1]["id"])
    assert [list_simulated_texts(item) for item in (lane, imported, fork)] == [["Ask twice."]] * 3
    assert imported["simulated_user"] == lane["simulated_user"]
    assert "Simulated user" in get_shared_page(api, run)
    assert "Simulated user: Ask twice." in live_table._render_answer(lane).plain
    [example] = map(json.loads, export_passing_turns(owner))
    assert [item.get("simulated") for item in example["messages"]] == [None, None, True, None]


def test_unknown_provider_is_rejected_before_any_request(api, lab):
    response = api.post("/api/runs", build_user_spec(model="missing/user"))
    assert (response.status_code, lab.requests) == (400, [])
    assert b"/simulated_user/model" in response.content
