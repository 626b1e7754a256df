from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from tests.content.test_store import count_stored_bytes, generate_messages, generate_text
from tests.support.fake_provider import stream_calls, stream_text
from tests.support.samples import OSLO, WEATHER, build_spec
from tests.support.servers import wait_until
from workspace.common import json_text
from workspace.content.models import Content, Reference
from workspace.gateway import retention
from workspace.runs import serializers
from workspace.runs.member_removal import remove_member
from workspace.runs.models import Run
from workspace.runtime import sql
from workspace.suites.models import Result

LARGE_TEXT = generate_text(0, 400_000)
COMPRESSED_BYTES = len(LARGE_TEXT) * 3 // 4
TOOLS = [WEATHER | {"description": generate_text(1, 3000)}]


def count_column_bytes():
    tables = ("runs_run", "runs_lane", "runs_turn", "runs_answer", "suites_result")
    rows = [row for table in tables for row in sql.fetch_rows(f"SELECT * FROM {table}")]
    return sum(len(value) for row in rows for value in row if isinstance(value, str))


def assert_stored_once():
    assert COMPRESSED_BYTES < count_stored_bytes() < 1.3 * COMPRESSED_BYTES
    assert count_column_bytes() < 30_000


def get_sent_body(api, run, turn):
    return api.get(f"/api/runs/{run['id']}/turns/{turn['id']}").json()["request"]["body"]


@pytest.mark.parametrize(
    "result",
    [LARGE_TEXT, {"rows": [{"text": LARGE_TEXT[i : i + 2000]} for i in range(0, 400_000, 2000)]}],
    ids=["text", "json"],
)
def test_tool_result_is_stored_once_for_columns_and_forks(api, lab, result):
    for model in "abcd":
        lab.set_replies(stream_calls(OSLO), stream_text("Cold."), stream_text("Yes."), model=model)
    run = api.finish_run(build_spec(*(f"lab/{model}" for model in "abcd")))
    body = {"lane": run["lanes"][0]["id"], "call": "call_0", "result": result}
    assert api.post(f"/api/runs/{run['id']}/results", body).status_code == 200
    turn = api.wait_for_run(run)["lanes"][0]["turns"][1]
    sent_body = [request.body for request in lab.requests if request.body["model"] == "a"][1]
    assert json_text.dumps(get_sent_body(api, run, turn)) == json_text.dumps(sent_body)
    fork_body = {"turn": turn["id"], "prompt": "Sure?"}
    fork = api.wait_for_run(api.post(f"/api/runs/{run['id']}/fork", fork_body).json())
    assert_stored_once()

    api.delete(f"/api/history/{run['id']}")
    assert api.get_run(fork)["lanes"][0]["turns"][1]["input"][0]["results"][0]["content"] == result
    api.delete(f"/api/history/{fork['id']}")
    assert not Content.objects.exists()


def test_image_is_stored_once_as_data_url_and_as_base64(api, provider, configure):
    configure(provider.to_toml(dialect="anthropic"))
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{LARGE_TEXT}"}}
    run = api.finish_run(build_spec(messages=[{"role": "user", "content": [image]}]))
    body = get_sent_body(api, run, run["lanes"][0]["turns"][0])
    assert body["messages"][0]["content"][0]["source"]["data"] == LARGE_TEXT
    assert_stored_once()


def test_suite_stores_its_tools_once_and_deletes_them(api, lab):
    lab.set_replies(stream_calls(OSLO))
    cases = [{"prompt": f"Oslo {index}?", "expect": []} for index in range(3)]
    suite = {"models": ["lab/m"], "tools": [WEATHER | {"description": LARGE_TEXT}], "cases": cases}
    saved = api.post("/api/suites", {"source": json_text.dumps(suite)}).json()
    result = api.post(f"/api/suites/{saved['id']}/results", {}).json()
    wait_until(lambda: api.get(f"/api/suite-results/{result['id']}").json()["status"] == "done")
    assert len(lab.requests) == 3
    assert_stored_once()
    api.delete(f"/api/suite-results/{result['id']}")
    wait_until(lambda: not Result.objects.exists() and not Content.objects.exists())


def expire_captures(owner):
    Run.objects.update(kind=Run.Kind.CAPTURE, created=timezone.now() - timedelta(days=400))
    retention.purge_batch()


@pytest.mark.parametrize(
    "delete_runs", [expire_captures, remove_member, lambda user: user.delete()]
)
def test_indirect_deletion_removes_content(api, lab, owner, delete_runs):
    lab.set_replies(stream_text(generate_text(2, 900)))
    api.finish_run(build_spec(tools=TOOLS))
    assert Content.objects.exists()
    delete_runs(owner)
    assert not Content.objects.exists() and not Reference.objects.exists()


def test_list_pages_load_no_content_and_lanes_load_it_together(api, lab):
    lab.set_replies(stream_text(generate_text(2, 900)))
    api.finish_run(build_spec(tools=TOOLS, repeats=5))

    def count_content_queries(action):
        with CaptureQueriesContext(connection) as queries:
            action()
        return sum("content_content" in query["sql"] for query in queries)

    assert count_content_queries(lambda: api.get("/api/history")) == 0
    assert count_content_queries(lambda: serializers.serialize_lanes(Run.objects.get())) == 1


def test_long_follow_up_is_searchable(api, lab):
    lab.set_replies(stream_text("Cold."))
    run = api.finish_run(build_spec())
    prompt = "zeppelin " + generate_messages(2)[1]["content"]
    assert api.post(f"/api/runs/{run['id']}/messages", {"prompt": prompt}).status_code == 200
    api.wait_for_run(run)
    assert len(api.get("/api/history?q=zeppelin").json()["runs"]) == 1
