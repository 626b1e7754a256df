import json
import zlib

import pytest
from django.test import Client

from tests.sharing.conftest import TOOL, fetch_run_json
from tests.support.fake_provider import stream_calls, stream_text
from tests.support.shared_data import ROOT
from workspace.sharing import export_format, exporting
from workspace.sharing.models import Link
from workspace.sharing.redaction import Scrubber

RESULT = "A long result. " * 1000
ARGUMENTS = {"$content": 0, "nested": {"$$content": {"$content": 1}}}


@pytest.fixture
def repetitive_run(api, lab):
    """Two lanes, each of which receives `RESULT` twice and sends it three times."""
    for model in "ab":
        calls = [stream_calls(("book", ARGUMENTS))] * 2
        lab.set_replies(*calls, stream_text("Booked."), model=model)
    spec = {"models": ["lab/a", "lab/b"], "prompt": "Book.", "tools": [TOOL]}
    run = api.finish_run(spec | {"results": {"book": {"result": RESULT}}})
    assert [len(lane["turns"]) for lane in run["lanes"]] == [3, 3]
    return run


def test_export_stores_a_result_once_and_imports_every_request(api, lab, repetitive_run):
    source = api.get(f"/api/runs/{repetitive_run['id']}/export").content
    assert source.count(RESULT.encode()) == 1
    imported = api.post("/api/imports", source).json()
    turns = imported["lanes"][1]["turns"]
    details = [api.get(f"/api/runs/{imported['id']}/turns/{turn['id']}").json() for turn in turns]
    assert [item["request"]["body"] for item in details] == lab.list_bodies("b")
    assert turns[0]["tool_calls"][0]["arguments"] == ARGUMENTS
    assert api.get(f"/api/runs/{imported['id']}/export").content == source


def test_link_stores_a_result_once_and_serves_both_versions(api, repetitive_run):
    share_path = f"/api/runs/{repetitive_run['id']}/share"
    url = api.post(share_path).json()["url"]
    assert zlib.decompress(Link.objects.get().snapshot).count(RESULT.encode()) == 1
    unpacked = fetch_run_json(url)
    assert unpacked == api.get(share_path).json()["run"]
    assert unpacked["version"] == 1
    assert unpacked["lanes"][1]["turns"][2]["input"][0]["results"][0]["content"] == RESULT
    packed = Client().get(f"{url}/run.json?version=2").json()
    assert (packed["version"], export_format.unpack_run(packed)) == (2, unpacked)
    imported = api.post("/api/imports", unpacked).json()
    assert imported["lanes"][0]["turns"][0]["tool_calls"][0]["arguments"] == ARGUMENTS


def test_export_imports_when_tools_repeat_part_of_their_schema(api, lab):
    lab.set_replies(stream_text("Hi"))
    properties = {"text": {"type": "string", "description": "A long description. " * 10}}
    tools = [
        {"name": name, "parameters": {"type": "object", "properties": properties, "title": name}}
        for name in ("first", "second")
    ]
    run = api.finish_run({"models": ["lab/a", "lab/b"], "prompt": "Hello", "tools": tools})
    source = api.get(f"/api/runs/{run['id']}/export").content
    assert source.count(b"A long description. " * 10) == 1
    assert api.post("/api/imports", source).json()["spec"] == run["spec"]


def test_preview_can_omit_the_run(api, repetitive_run):
    preview = api.get(f"/api/runs/{repetitive_run['id']}/share?include_run=false").json()
    assert "run" not in preview
    assert preview["columns"][1] == {"id": "c1", "label": "b", "turn_count": 3}


@pytest.mark.parametrize(
    ("module", "limit_name", "limit", "cause"),
    [
        (exporting, "MAX_IMPORT_BYTES", 10_000, "The file is"),
        (export_format, "MAX_TOTAL_REQUEST_BYTES", 10_000, "total of all `request` bodies"),
    ],
)
def test_export_rejects_a_run_that_cannot_be_imported(
    api, repetitive_run, monkeypatch, module, limit_name, limit, cause
):
    monkeypatch.setattr(module, limit_name, limit)
    export_path = f"/api/runs/{repetitive_run['id']}/export"
    response = api.get(export_path)
    assert response.status_code == 409
    assert cause in response.json()["detail"]
    assert api.get(f"{export_path}?format=html").status_code == 200


def test_export_redacts_distinct_strings_once(api, repetitive_run, monkeypatch):
    redacted_texts = []
    monkeypatch.setattr(
        Scrubber, "_redact_text", lambda _, text: redacted_texts.append(text) or text
    )
    api.get(f"/api/runs/{repetitive_run['id']}/export")
    assert redacted_texts.count(RESULT) == 1
    assert len(redacted_texts) == len(set(redacted_texts))


def test_scrubber_applies_all_rules_to_a_shared_object():
    scrubber, value = Scrubber([], [], ["private-0123456789"]), ["private-0123456789 10.0.0.1"]
    assert scrubber.redact_content(value) == ["private-0123456789 10.0.0.1"]
    assert scrubber.redact_raw_output(value) == ["[redacted] 10.0.0.1"]
    assert scrubber.redact_error(value) == ["[redacted] [address]"]


def test_run_json_from_the_released_version_imports(api):
    expected = json.loads((ROOT / "tests/released/0.1.0/expected.json").read_text())
    [document] = (body for path, body in expected["said"].items() if path.endswith("/run.json"))
    imported = api.post("/api/imports", document).json()
    assert [[turn["tool_calls"] for turn in lane["turns"]] for lane in imported["lanes"]] == [
        [turn["tool_calls"] for turn in lane["turns"]] for lane in document["lanes"]
    ]
