from urllib.parse import urlencode
from uuid import uuid4

import pytest
from django.contrib.auth.models import User

from tests.support.fake_provider import stream_calls, stream_text
from workspace import simulator
from workspace.runs.models import Run
from workspace.runs.run_rows import build_rows, insert_rows
from workspace.runs.services import create_run
from workspace.spec.models import parse_spec

WEATHER = {"name": "getWeather", "parameters": {"type": "object", "required": ["city"]}}


@pytest.fixture
def add_run(owner):
    def insert_run(prompt, model="demo/plain", tools=(), user=owner, **options):
        spec = parse_spec({"models": [model], "prompt": prompt, "tools": list(tools)})
        return create_run(user, spec, **options).run

    return insert_run


def search_titles(api, **filters):
    return [run["title"] for run in api.get(f"/api/history?{urlencode(filters)}").json()["runs"]]


@pytest.mark.parametrize(
    ("filters", "expected_indexes"),
    [
        ({}, [2, 1, 0]),
        ({"q": "ZURICH"}, [0]),
        ({"q": "flight zür"}, [0]),
        ({"q": "flights rain"}, []),
        ({"q": "in"}, [1]),
        ({"q": "weather"}, [1]),
        ({"q": "getweather hasty"}, [1]),
        ({"q": "天気"}, [2]),
        ({"q": "京"}, [2]),
        ({"q": "\"rain' -* :\0 & (§"}, [1]),
        ({"model": "demo/plain"}, [2, 0]),
        ({"model": "demo/pla"}, []),
        ({"tool": "getWeather", "q": "oslo"}, [1]),
    ],
)
def test_search_matches_words_and_filters(api, add_run, filters, expected_indexes):
    runs = [
        add_run("Flights to Zürich, inbound"),
        add_run("Rain in Oslo?", "demo/hasty", [WEATHER]),
        add_run("東京の天気は"),
    ]
    assert search_titles(api, **filters) == [runs[index].title for index in expected_indexes]


def test_search_finds_word_beyond_title(api, add_run):
    add_run("word " * 500 + "needle")
    assert len(search_titles(api, q="needle")) == 1


def test_search_filters_by_kind_and_excludes_blind_runs(api, add_run):
    for kind in ("compare", "capture", "suite"):
        add_run(kind, kind=kind)
    add_run("revealed", kind="battle", blind=True)
    Run.objects.filter(title="revealed").update(blind=False)
    blind = [add_run("blind", kind="battle", blind=True) for _ in range(3)]
    add_run("theirs", user=User.objects.create_user("other"))
    assert [search_titles(api, kind=kind, limit=1) for kind in Run.Kind.values] == [
        ["compare"],
        ["revealed"],
        ["suite"],
        ["capture"],
    ]
    assert search_titles(api, kind="battle", q="blind", model="demo/plain") == []
    assert (
        api.send_request("PATCH", f"/api/history/{blind[0].id}", {"pinned": True}).status_code
        == 404
    )


def test_search_filters_captures_by_conversation(api, owner):
    conversation = uuid4()
    for prompt, conversation_id in (
        ("first", conversation),
        ("other", uuid4()),
        ("next", conversation),
    ):
        spec = parse_spec({"models": ["demo/plain"], "prompt": prompt})
        run, lanes = build_rows(owner, spec, [simulator.get_endpoint("plain")])
        run.kind, run.conversation = "capture", conversation_id
        insert_rows(run, spec, lanes)
    assert search_titles(api, kind="capture", conversation=conversation) == ["next", "first"]


def test_pagination_returns_all_runs_once(api, add_run):
    for number in range(5):
        add_run(str(number))
    pages, query = [], ""
    while query is not None:
        page = api.get(f"/api/history?limit=2{query}").json()
        pages.append([run["title"] for run in page["runs"]])
        query = page["next"] and f"&before={page['next']}"
    assert pages == [["4", "3"], ["2", "1"], ["0"]]


def test_outcome_filter_updates_after_retry(api, lab):
    lab.set_replies(stream_calls(("getWeather", {})), stream_text("No call."))
    run = api.finish_run({"models": ["lab/m"], "prompt": "Rain?", "tools": [WEATHER]})
    assert (search_titles(api, outcome="invalid"), search_titles(api, outcome="ok")) == (
        ["Rain?"],
        [],
    )
    api.post(f"/api/runs/{run['id']}/retry", {"lane": run["lanes"][0]["id"]})
    api.wait_for_run(run)
    assert (search_titles(api, outcome="invalid"), search_titles(api, outcome="ok")) == (
        [],
        ["Rain?"],
    )


def test_index_updates_on_rename_pin_and_delete(api, add_run):
    path = f"/api/history/{add_run('Rain?').id}"
    api.send_request("PATCH", path, {"title": "Draft"})
    api.send_request("PATCH", path, {"title": "Baseline"})
    api.send_request("PATCH", path, {"pinned": True})
    assert search_titles(api, q="baseline rain", pinned=True) == ["Baseline"]
    assert search_titles(api, q="draft") == []
    api.send_request("PATCH", path, {"pinned": False})
    assert search_titles(api, pinned=True) == []
    assert api.send_request("PATCH", path, {}).json()["title"] == "Baseline"
    for bad in (" ", "a\0", "\ud800", "a" * 301):
        assert api.send_request("PATCH", path, {"title": bad}).status_code == 400
    assert api.delete(path).status_code == 204
    assert search_titles(api, q="rain") == []


def test_repeat_run_creates_new_run(api, lab):
    lab.set_replies(stream_text("Hello."))
    first = api.finish_run({"models": ["lab/m"], "prompt": "Hi", "temperature": 0.5})
    second = api.wait_for_run(api.post(f"/api/runs/{first['id']}/again").json())
    assert second["id"] != first["id"]
    assert lab.requests[0].body == lab.requests[1].body
