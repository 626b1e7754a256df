import subprocess

import pytest

from tests.support.fake_provider import stream_calls
from tests.support.samples import OSLO, WEATHER, build_spec
from workspace.runs.models import Run


def build_nested(depth):
    return {"a": build_nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"models": [\n  oops]}', 400, "line 2"),
        (b"[]", 400, "expected an object"),
        (build_spec(models=[]), 400, "at least one model"),
        (build_spec(prompt=None), 400, "prompt"),
        (build_spec("granite"), 400, "provider/model"),
        (build_spec("nobody/m"), 400, "nobody"),
        (build_spec(temprature=1), 400, "/temprature: unknown field"),
        (build_spec(repeats="2"), 400, "/repeats"),
        (build_spec(tool_choice={"name": "nope"}), 400, '"nope"'),
        (build_spec(results={"nope": {"result": 1}}), 400, '"nope"'),
        (build_spec(results={"get_weather": {"celsius": 4}}), 400, 'must be {"result"'),
        (build_spec(results={"\ud800": 4}), 400, r'"\ud800" must be {"result"'),
        (build_spec(tools=False), 400, "/tools"),
        (build_spec(prompt="x" * 300_000, repeats=1000), 400, "256 MB"),
        (build_spec(raw={"messages": []}), 400, "raw field"),
        (build_spec({"model": "lab/m", "base_url": "http://127.0.0.1:1"}), 400, "unknown field"),
        (build_spec(mcp=[{"server": "x", "command": ["sh"]}]), 400, "unknown field"),
        (
            build_spec(tools=[{"name": "f", "parameters": {"type": "objekt"}}]),
            400,
            "/tools/0/parameters",
        ),
        (build_spec("lab/a", "lab/b", repeats=501), 400, "1,000"),
        (build_spec(tools=[WEATHER | {"name": f"t{n}"} for n in range(513)]), 400, "512"),
        (build_spec(raw=build_nested(101)), 400, "100"),
        (build_spec(prompt="x" * 2**23), 413, "8 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_spec_reports_cause_and_creates_no_run(api, lab, body, status, cause):
    response = api.post("/api/runs", body)
    assert (response.status_code, cause.lower() in response.json()["detail"].lower()) == (
        status,
        True,
    )
    assert not Run.objects.exists()


def test_invalid_body_error_has_field_pointer(api, lab):
    lab.set_replies(stream_calls(OSLO))
    run = api.finish_run(build_spec())
    response = api.post(f"/api/runs/{run['id']}/retry", {"lane": "first"})
    assert (response.status_code, response.json()["pointer"]) == (400, "/lane")


def test_curl_command_reproduces_request(api, provider, configure, monkeypatch):
    monkeypatch.setenv("LAB_KEY", "sk-0123456789abcdef")
    configure(provider.to_toml(api_key_env="LAB_KEY"))
    provider.set_replies(stream_calls(OSLO))
    run = api.finish_run(build_spec(prompt='It\'s $(exit 1) `x`\nJSON\n\\ "ø"'))
    details = api.get(f"/api/runs/{run['id']}/turns/{run['lanes'][0]['turns'][0]['id']}").json()
    stdout = subprocess.check_output(["sh", "-c", details["curl"]], text=True)
    original, replayed = provider.requests
    assert (replayed.body, replayed.headers["authorization"]) == (
        original.body,
        original.headers["authorization"],
    )
    assert stdout == details["raw"]


def test_turn_details_include_schema_diff(api, lab):
    lab.set_replies(stream_calls(OSLO))
    run = api.finish_run(build_spec(strict=True))
    details = api.get(f"/api/runs/{run['id']}/turns/{run['lanes'][0]['turns'][0]['id']}").json()
    assert '"additionalProperties": false' in details["tool_changes"][0]["diff"]


def test_estimate_scales_with_repeats_and_sends_no_request(api, lab, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "unused")
    one, ten = (
        api.post(
            "/api/estimate", build_spec("anthropic/claude-sonnet-4-5", "lab/m", repeats=n)
        ).json()
        for n in (1, 10)
    )
    assert (ten["lanes"], ten["cost"]) == (20, pytest.approx(10 * one["cost"]))
    assert lab.requests == []
