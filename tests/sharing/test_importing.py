import copy
import json

import pytest
from django.test import Client

from tests.support.fake_provider import (
    HANG,
    MockResponse,
    build_json_response,
    encode_call_chunk,
    encode_chunk,
    stream_calls,
    stream_text,
)
from tests.support.servers import wait_until
from workspace.runs.models import Run
from workspace.sharing.export_format import unpack_run


def export_run(api, run):
    """Return the export in version 1, which has no references."""
    return unpack_run(api.get(f"/api/runs/{run['id']}/export").json())


def import_run(api, document):
    response = api.post("/api/imports", document)
    assert response.status_code == 201, response.content
    return response.json()


def send_tool_result(api, run, call=0):
    lane = run["lanes"][0]
    body = {"lane": lane["id"], "call": lane["waiting"][call], "result": "ok"}
    assert api.post(f"/api/runs/{run['id']}/results", body).status_code == 200
    return api.wait_for_run(run)


def test_import_preserves_column_settings(api, lab):
    lab.set_replies(stream_text("Hi"))
    column = {"model": "lab/a", "retries": 0, "max_turns": 1, "temperature": 0}
    run = api.finish_run({"models": [column], "prompt": "Hello"})
    assert import_run(api, export_run(api, run))["spec"]["models"] == [column]


def test_import_preserves_arguments_at_nesting_limit(api, lab):
    deep = json.loads('{"a":' * 100 + "1" + "}" * 100)
    lab.set_replies(stream_calls(("f", deep)))
    run = api.finish_run({"models": ["lab/a"], "prompt": "Hello", "tools": [{"name": "f"}]})
    [turn] = import_run(api, export_run(api, run))["lanes"][0]["turns"]
    assert turn["tool_calls"][0]["arguments"] == deep


def test_import_rejects_valid_call_with_non_object_arguments(api, spec):
    document = export_run(api, api.finish_run(spec))
    document["lanes"][0]["turns"][0]["tool_calls"][0] |= {"valid": True, "arguments": "text"}
    response = api.post("/api/imports", document)
    assert (response.status_code, response.json()["pointer"]) == (400, "/lanes/0/turns/0")


def test_export_and_import_round_trip(api, spec, lab):
    lab.set_replies(
        build_json_response({"error": {"message": "No such model."}}, 404), model="gone"
    )
    lab.set_replies(
        stream_calls(("book", {"\0\ud800": 2**64})), stream_text("Booked."), model="good"
    )
    models = [*spec["models"], "lab/gone"]
    run = send_tool_result(
        api, api.finish_run(spec | {"models": models, "expect": [{"name": "book"}]})
    )
    document, sent = export_run(api, run), len(lab.requests)
    imported_run = import_run(api, document)
    assert (imported_run["outcome"], len(lab.requests)) == (run["outcome"], sent)
    assert export_run(api, imported_run) == document
    turn = imported_run["lanes"][0]["turns"][1]
    turn_details = api.get(f"/api/runs/{imported_run['id']}/turns/{turn['id']}").json()
    assert turn_details["request"]["body"] == lab.list_bodies("good")[1]
    assert "Booked." in turn_details["raw"]
    assert imported_run["id"] in api.get("/api/history?q=seats&outcome=error").text


def test_imported_run_resumes_pending_calls(api, spec, lab):
    lab.set_replies(
        stream_calls(("book", {"seats": 1}), ("book", {"seats": 2})),
        stream_text("Both."),
        model="good",
    )
    half_answered = send_tool_result(api, api.finish_run(spec))
    imported_run = send_tool_result(api, import_run(api, export_run(api, half_answered)))
    assert imported_run["lanes"][0]["turns"][-1]["text"] == "Both."


def test_unfinished_run_imports_as_interrupted_and_retryable(api, spec, lab):
    lab.set_replies(
        MockResponse(
            [encode_chunk({"content": "So far"}), encode_call_chunk("book", '{"se'), HANG]
        ),
        model="x",
    )
    run = api.start_run(spec | {"models": ["lab/x"]})
    wait_until(lambda: "So far" in str(api.get_run(run)))
    imported_run = import_run(api, export_run(api, run))
    [lane] = imported_run["lanes"]
    assert (imported_run["status"], lane["status"]) == ("done", "interrupted")
    assert lane["turns"][0]["text"] == "So far"
    lab.set_replies(stream_text("Whole."), model="x")
    api.post(f"/api/runs/{imported_run['id']}/retry", {"lane": lane["id"]})
    assert [turn["text"] for turn in api.wait_for_run(imported_run)["lanes"][0]["turns"]] == [
        "Whole."
    ]


def test_member_imports_run_from_link(api, run, django_user_model):
    url = api.post(f"/api/runs/{run['id']}/share").json()["url"]
    visitor = Client()
    assert "Download the run" in visitor.post(url + "/open").text
    visitor.force_login(member := django_user_model.objects.create_user("member"))
    assert visitor.post(url + "/open").url == Run.objects.get(owner=member).get_absolute_url()


def test_import_accepts_no_host_variable_or_command(api, run):
    document = export_run(api, run)
    for extra in (
        {"base_url": "http://evil.example"},
        {"mcp": [{"server": "x", "command": "rm"}]},
        {"models": [{"model": "lab/good", "api_key_env": "HOME"}, "lab/bad"]},
        {"raw": {"api_base": "http://evil.example"}},
    ):
        response = api.post("/api/imports", document | {"spec": document["spec"] | extra})
        assert (response.status_code, response.json()["pointer"][:5]) == (400, "/spec")
    document["lanes"][0]["turns"][0] |= {"url": "http://evil.example", "key_variable": "$(rm)"}
    imported_run = import_run(api, document | {"run_tools": True, "kind": "battle"})
    turn = imported_run["lanes"][0]["turns"][0]
    curl = api.get(f"/api/runs/{imported_run['id']}/turns/{turn['id']}").json()["curl"]
    assert curl.startswith("curl -N https://imported-run.invalid \\\n  --data-binary")
    assert (imported_run["kind"], Run.objects.get(id=imported_run["id"]).run_tools) == (
        "compare",
        False,
    )


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"", "Invalid JSON at line 1"),
        (b'{"format": "sidecall-run",\n "version": ', "line 2"),
        (b'{"prompt": "Hello"}', "not a run that Sidecall exported"),
        (b'{"format": "sidecall-run", "version": 9}', "another version"),
        (b'{"a": "\xe9"}', "invalid UTF-8"),
    ],
)
def test_import_rejects_non_export_files(api, source, cause):
    assert cause in api.post("/api/imports", source).json()["detail"]


def iter_paths(value, path=()):
    yield path
    if isinstance(value, dict | list) and path[-1:] not in [("spec",), ("request",)]:
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from iter_paths(value[key], (*path, key))


def test_corrupted_export_is_rejected_or_renders(api, spec):
    document = export_run(api, api.finish_run(spec | {"models": ["lab/bad"]}))
    rejected_count = 0
    for index, (*parents, last) in enumerate(list(iter_paths(document))[1:]):
        for bad_value in (None, "\0\ud800", 10**400, [{}], {"a": 1})[index % 2 :: 2]:
            corrupted = parent = copy.deepcopy(document)
            for key in parents:
                parent = parent[key]
            parent[last] = bad_value
            response = api.post("/api/imports", corrupted)
            rejected_count += response.status_code == 400
            if response.status_code != 400:
                page = api.get(f"/api/runs/{response.json()['id']}/export?format=html")
                assert page.status_code == 200
    assert rejected_count > 50
