import json
import threading
from itertools import pairwise

import pytest
from django.contrib.auth.models import User
from django.test import Client

from tests.conftest import Api
from tests.support.fake_provider import build_json_response, stream_calls, stream_text
from tests.support.servers import wait_until
from tests.support.suite_samples import (
    SUITE,
    TOOLS,
    build_city_suite,
    configure_replies,
    get_prompt,
    reply_correctly,
    start_suite,
    wait_for_result,
)
from workspace.common import documents
from workspace.runs.models import Run
from workspace.suites import attempts


def list_outcomes(result):
    return [(entry["case"], entry["model"], entry["outcome"]) for entry in result["results"]]


def test_result_pages_render_error_with_lone_surrogate(api, lab, client, owner):
    lab.set_replies(build_json_response({"error": {"message": "Half an emoji: \ud83d"}}, 400))
    page = wait_for_result(api, start_suite(api))["url"]
    client.force_login(owner)
    for path in (page, f"{page}/since/0/0-1"):
        assert "Half an emoji: \\ud83d" in client.get(path).text


def test_suite_stops_when_recording_fails(api, lab, monkeypatch):
    def raise_key_error(lanes):
        raise KeyError

    monkeypatch.setattr(attempts, "build_attempts", raise_key_error)
    lab.set_replies(stream_text("Hi"))
    cases = [{"prompt": f"Case {number}", "expect": []} for number in range(40)]
    suite = {"models": ["lab/a"], "requests_per_minute": 300, "cases": cases}
    result = wait_for_result(api, start_suite(api, documents.dump_yaml(suite)))
    assert "Internal error (KeyError)" in result["error"]
    assert len(lab.requests) < 40


def test_provider_error_is_unjudged_and_resent_on_resume(api, lab):
    configure_replies(lab)
    unavailable = build_json_response({"error": {"message": "Down."}}, 503)
    lab.set_replies(
        lambda request: unavailable if get_prompt(request) == "Lima" else reply_correctly(request),
        model="good",
    )
    first = wait_for_result(api, path := start_suite(api))
    assert [entry[2] for entry in list_outcomes(first)] == ["passed", "passed", "outage", "failed"]
    good = first["models"][0]
    assert (good["accuracy"], good["outages"], good["meets_bar"]) == (1, 1, False)

    configure_replies(lab)
    api.post(f"{path}/resume")
    second = wait_for_result(api, path)
    assert len(lab.requests) == 5
    assert [(model["passed"], model["failed"], model["outages"]) for model in second["models"]] == [
        (2, 0, 0),
        (1, 1, 0),
    ]
    assert second["results"][3]["reason"] == 'weather /city: expected "Lima", got "Oslo".'
    assert api.post(f"{path}/resume").status_code == 409


def test_stop_and_resume_send_no_attempt_twice(api, lab):
    release = threading.Event()
    lab.set_replies(lambda request: release.wait(20) and reply_correctly(request))
    path = start_suite(api, "concurrency: 3\n" + build_city_suite(6))
    wait_until(lambda: len(lab.requests) == 3)
    api.post(f"{path}/stop")
    assert api.post(f"{path}/resume").status_code == 409
    threading.Timer(1.2, release.set).start()
    stopped = wait_for_result(api, path)
    assert (stopped["status"], stopped["made"], len(lab.requests)) == ("stopped", 3, 3)
    api.post(f"{path}/resume")
    assert wait_for_result(api, path)["passed"]
    assert (
        len({(request.body["model"], get_prompt(request)) for request in lab.requests})
        == len(lab.requests)
        == 12
    )


def test_requests_respect_rate_limit(api, lab):
    configure_replies(lab)
    wait_for_result(api, start_suite(api, "requests_per_minute: 240\n" + SUITE))
    intervals = [
        later.received_at - earlier.received_at for earlier, later in pairwise(lab.requests)
    ]
    assert len(intervals) == 3 and sum(intervals) > 0.3


def test_retries_respect_rate_limit(api, lab):
    rate_limited = build_json_response(
        {"error": {"message": "Slow down."}}, 429, **{"retry-after-ms": "1"}
    )
    lab.set_replies(rate_limited, rate_limited, stream_text("Hi"))
    suite = {"models": ["lab/a"], "requests_per_minute": 150}
    suite["cases"] = [{"prompt": "Hi", "expect": []}]
    assert wait_for_result(api, start_suite(api, documents.dump_yaml(suite)))["passed"]
    assert lab.requests[2].received_at - lab.requests[0].received_at > 0.4


def test_unknown_provider_is_rejected_before_any_request(api, lab):
    suite = api.post("/api/suites", {"source": SUITE.replace("lab/poor", "nowhere/x")}).json()
    response = api.post(f"/api/suites/{suite['id']}/results", {})
    assert response.json()["detail"].startswith("weather.yaml, line 3, /models/1")
    assert (response.status_code, lab.requests) == (400, [])


def test_result_supports_compare_share_queue_and_delete(api, lab):
    lab.set_replies(reply_correctly)
    earlier = wait_for_result(api, start_suite(api))
    configure_replies(lab)
    wait_for_result(api, path := start_suite(api))
    good, poor = api.get(f"{path}?compare={earlier['id']}").json()["changes"]
    assert (good["broke"], [entry["case"] for entry in poor["broke"]]) == ([], ["lima"])
    assert api.post(f"{path}/queue").json()["url"].startswith("/arena/")
    other_user = Api(Client(), User.objects.create(username="other_user"))
    assert other_user.get(path).status_code == other_user.post(f"{path}/share").status_code == 404

    link = "/s/" + api.post(f"{path}/share").json()["url"].partition("/s/")[2]
    page = Client().get(link).content.decode()
    assert "cannot separate" in page and 'id="case1-c1"' in page and 'href="#case1-c1"' in page
    assert "/runs/" not in page and lab.url not in page
    api.delete(path)
    assert (Client().get(link).status_code, Run.objects.count()) == (404, 2)


def test_saved_test_replays_manual_tool_results(api, lab):
    oslo = stream_calls(("weather", {"city": "Oslo"}))
    lab.set_replies(
        lambda request: oslo if get_prompt(request) == "Hi" else stream_text("4 degrees")
    )
    run = api.finish_run({"models": ["lab/good"], "prompt": "Hi", "tools": TOOLS})
    tool_result = {"lane": run["lanes"][0]["id"], "call": "call_0", "result": {"celsius": 4}}
    api.post(f"/api/runs/{run['id']}/results", tool_result)
    api.wait_for_run(run)
    [test] = api.get(f"/api/runs/{run['id']}/tests").json()["tests"]
    assert wait_for_result(api, start_suite(api, test["source"]))["passed"]
    assert [request.body for request in lab.requests[2:]] == [
        request.body for request in lab.requests[:2]
    ]

    suite = api.post("/api/suites", {"source": SUITE}).json()
    for _ in range(2):
        updated_suite = api.post(
            f"/api/suites/{suite['id']}/cases", {"source": test["source"]}
        ).json()
    assert updated_suite["cases"] == 4 and updated_suite["source"].startswith(SUITE)
    stale = {"source": SUITE, "version": suite["version"]}
    assert api.send_request("PUT", f"/api/suites/{suite['id']}", stale).status_code == 409


def test_experiment_finds_variant_that_fixes_invalid_call(api, lab):
    def build_reply(request):
        strict = request.body["tools"][0]["function"].get("strict")
        return stream_calls(("weather", {"city": "Oslo", "days": 2 if strict else "two"}))

    lab.set_replies(build_reply)
    column = {"model": "lab/poor", "strict": False}
    run = api.finish_run({"models": [column], "prompt": "Oslo", "tools": TOOLS})
    path = f"/api/runs/{run['id']}/lanes/{run['lanes'][0]['id']}/why"
    assert api.get(f"{path}/goals").json()["goals"][0]["argument"] == ["weather", "days"]
    options = {"attempts": 5, "skip": ["no_stream", "reasoning_on", "reasoning_off"]}
    assert (api.post(f"{path}/plan", options).json()["attempts"], len(lab.requests)) == (15, 1)
    api.post(path, options)
    findings = wait_until(
        lambda: (experiment := api.get(path).json()["experiment"])["verdict"] and experiment
    )
    assert findings["verdict"] == "Strict on fixes it: 5 of 5 pass, against 0 of 5 in the baseline."
    assert [row["effect"] for row in findings["rows"]] == [None, "helps", None]
    assert findings["rows"][1]["apply"] == {"models": [column | {"strict": True}]}


def test_untitled_suite_uses_file_name_as_title(api, lab):
    configure_replies(lab)
    source = json.dumps({"models": ["lab/good"], "tools": TOOLS, "prompt": "Oslo", "expect": {}})
    suite_path = (
        "/api/suites/" + api.post("/api/suites", {"name": "My.json", "source": source}).json()["id"]
    )
    saved = api.send_request(
        "PUT", suite_path, {"source": source, "version": api.get(suite_path).json()["version"]}
    ).json()
    result = api.post(f"{suite_path}/results", {}).json()
    assert (saved["title"], saved["file"], result["title"]) == ("My.json", "my.yaml", "My.json")


def test_update_tools_preserves_other_tools_cases_and_comments(api):
    before = SUITE.replace("cases:\n", "  - name: other\n# The cases.\ncases:\n")
    suite_path = "/api/suites/" + api.post("/api/suites", {"source": before}).json()["id"]
    body = {"source": before.replace("The weather.", "'Updated: now.'")}
    after = api.post(f"{suite_path}/cases?update_tools=true", body).json()["source"]
    assert after.startswith(before.partition("tools:")[0])
    assert after.endswith(before.partition("name: other\n")[2])
    weather, other = documents.load_document(after)["tools"]
    assert (weather, other) == (TOOLS[0] | {"description": "Updated: now."}, {"name": "other"})


def update_tools(api, source, **fields):
    test = {"tools": [{"name": "w", "description": "New", **fields}], "prompt": "Hi", "expect": []}
    suite_path = "/api/suites/" + api.post("/api/suites", {"source": source}).json()["id"]
    return api.post(f"{suite_path}/cases?update_tools=true", {"source": json.dumps(test)})


def test_update_tools_updates_case_tools_and_preserves_other_fields(api):
    def build_suite(description):
        case_tool = {
            "name": "w",
            "title": "W",
            "description": description,
            "inputSchema": {"type": "object"},
        }
        wrapped = {
            "type": "function",
            "function": {"name": "w", "description": description, "strict": True},
        }
        other = {"name": "z", "outputSchema": {"type": "object"}, "description": "See #4"}
        case = {"prompt": "Hi", "category": "talk", "expect": [], "tools": [case_tool]}
        return {"tools": [other, wrapped], "cases": [case]}

    after = update_tools(api, json.dumps(build_suite("Old #1"), indent="\t")).json()["source"]
    (tool,) = documents.load_document(after)["cases"][0]["tools"]
    assert (tool["description"], tool["title"]) == ("New", "W")
    assert documents.load_document(after)["tools"] == build_suite("New")["tools"]


@pytest.mark.parametrize(
    ("tools", "expected_error"),
    [
        ("[{name: w}]\n  # kept", None),
        ("[{name: w}]  # why", "would remove comments"),
        ("[{name: z}]", "defines none of these tools"),
    ],
)
def test_update_tools_rejects_comment_loss_and_unknown_tools(api, tools, expected_error):
    body = update_tools(api, f"cases: [{{prompt: Hi, expect: []}}]\ntools: {tools}\n").json()
    assert (
        expected_error in body["detail"]
        if expected_error
        else body["source"].endswith("New\n  # kept\n")
    )


@pytest.mark.parametrize("key", ["parameters", "inputSchema", "parametersJsonSchema"])
def test_update_tools_preserves_schema_key(api, key):
    old, new = ({"type": "object", "properties": {name: {"type": "string"}}} for name in "ab")
    source = json.dumps({"tools": [{"name": "w", key: old}], "cases": []})
    after = documents.load_document(update_tools(api, source, parameters=new).json()["source"])
    assert after["tools"] == [{"name": "w", key: new, "description": "New"}]
