"""Redaction removes secrets from a snapshot without changing what the snapshot concludes."""

import json
import zlib

import pytest

from tests.sharing.conftest import fetch_run_json
from tests.support.fake_provider import stream_calls
from workspace.comparison import compare_lanes
from workspace.sharing.models import Link
from workspace.sharing.redaction import Scrubber

OPEN_TOOL = {"name": "open", "parameters": {"type": "object"}}
SPEC = {"models": ["lab/a", "lab/b"], "prompt": "Open it.", "tools": [OPEN_TOOL]}


def run_with_arguments(api, lab, first, second):
    lab.set_replies(stream_calls(("open", first)), model="a")
    lab.set_replies(stream_calls(("open", second)), model="b")
    return api.finish_run(SPEC)


def get_public_run(api, run):
    url = api.post(f"/api/runs/{run['id']}/share").json()["url"]
    return fetch_run_json(url)


def get_arguments(run):
    return [lane["turns"][0]["tool_calls"][0]["arguments"] for lane in run["lanes"]]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("http://127.0.0.1:3000/login", "http://127.0.0.1:3000/admin"),
        ("{provider}/login", "{provider}/admin"),
        ("{provider}/login", "{provider}/login"),
        ("{provider}/login", "[address]"),
        ("sk-" + "a1" * 20, "sk-" + "b2" * 20),
        ("[redacted]", "sk-" + "b2" * 20),
    ],
)
def test_link_and_reimported_export_keep_the_finding(api, lab, first, second):
    arguments = ({"url": value.format(provider=lab.url)} for value in (first, second))
    run = run_with_arguments(api, lab, *arguments)
    expected = compare_lanes(run["lanes"])["finding"]
    for _ in range(2):
        assert api.get(f"/api/runs/{run['id']}/share").json()["summary"] == expected
        exported = api.get(f"/api/runs/{run['id']}/export").content
        assert lab.url.encode() not in exported
        assert b"sk-" not in exported
        run = api.post("/api/imports", exported).json()
        assert compare_lanes(run["lanes"])["finding"] == expected


def test_link_keeps_url_on_another_port_of_the_provider_host(api, lab):
    arguments = [{"url": "http://127.0.0.1:3000/login"}, {"url": "http://127.0.0.1/admin"}]
    assert get_arguments(get_public_run(api, run_with_arguments(api, lab, *arguments))) == arguments


def test_link_keeps_redacted_object_keys_distinct(api, lab):
    arguments = {f"{lab.url}/a": 1, f"{lab.url}/b": 2}
    public_run = get_public_run(api, run_with_arguments(api, lab, arguments, arguments))
    assert get_arguments(public_run) == [{"[address]": 1, "[address 2]": 2}] * 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://llm.corp.example:8443/v1", "[address]"),
        ("llm.corp.example", "[address]"),
        ("see llm.corp.example:84…", "see [address]…"),
        ("https://llm.corp.example:84430/v1", "https://llm.corp.example:84430/v1"),
        ("https://api.corp.example:443/v1", "[address]"),
        ("https://api.corp.example:3000/app", "https://api.corp.example:3000/app"),
        ("localhost:11434 localhost:3000", "[address] localhost:3000"),
        ("http://localhost/app", "http://localhost/app"),
    ],
)
def test_scrubber_matches_host_and_port(text, expected):
    urls = ["https://llm.corp.example:8443", "https://api.corp.example", "http://localhost:11434"]
    assert Scrubber([], urls).redact_content(text) == expected


def test_link_redacts_only_credentials_of_an_mcp_environment(api, lab, configure):
    environment = '{ TZ = "America/New_York", DB_PASSWORD = "correct-horse-battery" }'
    configure(f'{lab.to_toml()}[mcp.clock]\ncommand = "clock"\nenv = {environment}\n')
    run = run_with_arguments(api, lab, {"v": "America/New_York"}, {"v": "correct-horse-battery"})
    expected = [{"v": "America/New_York"}, {"v": "[redacted]"}]
    assert get_arguments(get_public_run(api, run)) == expected


def test_renamed_run_publishes_only_its_new_title(api, spec):
    run = api.finish_run(spec | {"title": "Acme takeover"})
    api.send_request("PATCH", f"/api/history/{run['id']}", {"title": "Booking"})
    export_path = f"/api/runs/{run['id']}/export"
    documents = [
        json.dumps(get_public_run(api, run)),
        api.get(export_path).text,
        api.get(f"{export_path}?format=html").text,
        api.post(f"/api/runs/{run['id']}/again").text,
    ]
    assert [("Acme" in text, "Booking" in text) for text in documents] == [(False, True)] * 4


def test_existing_link_omits_the_title_from_before_a_rename(api, run):
    url = api.post(f"/api/runs/{run['id']}/share").json()["url"]
    snapshot = json.loads(zlib.decompress(Link.objects.get().snapshot))
    snapshot["data"]["run"]["spec"]["title"] = "Acme takeover"
    Link.objects.update(snapshot=zlib.compress(json.dumps(snapshot).encode()))
    assert "Acme" not in json.dumps(fetch_run_json(url))


def test_redaction_keeps_the_pairing_of_parallel_calls(api, lab):
    """`[address]` sorts before `about:blank`, and the URL that it replaces sorts after it."""
    lab.set_replies(stream_calls(("open", {"url": "other", "tab": 1, "zoom": 1})), model="a")
    parallel_calls = [
        ("open", {"page": lab.url, "tab": 1, "zoom": 2}),
        ("open", {"page": "about:blank", "tab": 2, "zoom": 1}),
    ]
    lab.set_replies(stream_calls(*parallel_calls), model="b")
    run = api.finish_run(SPEC)

    def summarize_comparison(lanes):
        comparison = compare_lanes(lanes)
        rows = comparison["matrix"]["rows"]
        return comparison["finding"], [(row["call"], row["pointer"], row["agree"]) for row in rows]

    expected = summarize_comparison(run["lanes"])
    for _ in range(2):
        assert summarize_comparison(get_public_run(api, run)["lanes"]) == expected
        exported = api.get(f"/api/runs/{run['id']}/export").json()
        run = api.post("/api/imports", exported).json()
        assert summarize_comparison(run["lanes"]) == expected
    exported["lanes"][1]["turns"][0]["call_order"] = [0, 5]
    assert "call_order" in api.post("/api/imports", exported).json()["detail"]
