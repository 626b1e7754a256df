"""Each stated limit, against a real server that has a limit on its memory and CPU time."""

import json
import resource
import zlib

import psutil
import pytest

from tests.support.fake_provider import MockResponse, stream_calls, stream_text
from tests.support.samples import OSLO, WEATHER, build_spec

pytestmark = pytest.mark.fuzz
MAX_MEMORY_BYTES = 1 << 30
MAX_CPU_SECONDS = 60


@pytest.fixture
def limited_server(start_server, provider):
    """Exceeding either resource limit kills the server, which fails the test."""
    server = start_server(provider.to_toml() + provider.to_toml("inlining", "ollama"))
    process = psutil.Process(server.process.pid)
    process.rlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    process.rlimit(resource.RLIMIT_CPU, (MAX_CPU_SECONDS, MAX_CPU_SECONDS))
    yield server
    assert server.get("/healthz").status_code == 200
    assert "Traceback" not in server.log


def get_rejection_detail(server, body):
    content = body if isinstance(body, bytes) else json.dumps(body)
    response = server.http.post("/api/runs", content=content)
    assert 400 <= response.status_code < 500
    return response.json()["detail"]


def build_tools(parameters):
    return [{"name": "get_weather", "parameters": parameters}]


def test_request_size_is_limited(limited_server, provider):
    provider.set_replies(stream_text("Read."))
    assert (
        limited_server.finish_run(build_spec(prompt="x" * 8_000_000))["lanes"][0]["status"]
        == "done"
    )
    assert "8 MB" in get_rejection_detail(limited_server, build_spec(prompt="x" * 100_000_000))


@pytest.mark.parametrize("opening", [b"[", b'{"a":', b"- ", b"a: ["])
def test_nesting_depth_is_limited(limited_server, opening):
    assert "nest" in get_rejection_detail(limited_server, opening * 1_000_000).lower()


def test_tool_count_is_limited(limited_server, provider):
    provider.set_replies(stream_text("Seen."))
    tools = [WEATHER | {"name": f"tool_{number}"} for number in range(20_000)]
    assert (
        limited_server.finish_run(build_spec(tools=tools[:512], strict=True))["lanes"][0]["status"]
        == "done"
    )
    assert "512" in get_rejection_detail(limited_server, build_spec(tools=tools))


def test_lane_count_is_limited(limited_server, provider):
    provider.set_replies(stream_calls(OSLO))
    run = limited_server.wait_for_run(limited_server.start_run(build_spec(repeats=1000)), 120)
    assert [lane["status"] for lane in run["lanes"]] == ["done"] * 1000
    assert "1,000" in get_rejection_detail(
        limited_server, build_spec(*["lab/m"] * 100_000, repeats=1000)
    )


def test_reply_size_is_limited(limited_server, provider):
    provider.set_replies(stream_text(*["x" * 2**20] * 30), model="large")
    provider.set_replies(stream_text(*["x" * 2**20] * 200), model="endless")
    [large] = limited_server.finish_run(build_spec("lab/large"))["lanes"]
    assert (large["status"], len(large["turns"][0]["text"])) == ("done", 30 * 2**20)
    assert (
        limited_server.finish_run(build_spec("lab/endless"))["lanes"][0]["error"]["kind"]
        == "too_large"
    )


def test_decompressed_reply_size_is_limited(limited_server, provider):
    compressor = zlib.compressobj(wbits=31)
    compressed = (
        b"".join(compressor.compress(bytes(2**20)) for _ in range(2000)) + compressor.flush()
    )
    provider.set_replies(MockResponse([compressed], headers={"content-encoding": "gzip"}))
    assert limited_server.finish_run(build_spec())["lanes"][0]["error"]["kind"] in (
        "too_large",
        "bad_reply",
    )


def test_reference_expansion_is_limited(limited_server, provider):
    def build_level(level):
        child = {"$ref": f"#/$defs/d{level + 1}"}
        return {"type": "object", "properties": {"a": child, "b": child}}

    definitions = {f"d{level}": build_level(level) for level in range(60)} | {
        "d60": {"type": "string"}
    }
    run = limited_server.finish_run(
        build_spec("inlining/m", tools=build_tools(build_level(0) | {"$defs": definitions}))
    )
    assert run["lanes"][0]["notices"] and len(provider.requests[0].content) < 2**23


@pytest.mark.parametrize("pattern", ["^(a+)+$", "^(?=(a|aa)+$)b", r"^(a*)*\1b$"])
def test_pattern_backtracking_is_limited(limited_server, provider, pattern):
    provider.set_replies(stream_calls(("get_weather", {"cities": ["a" * 5000 + "!"] * 2000})))
    cities = {"type": "array", "items": {"type": "string", "pattern": pattern}}
    response = limited_server.post(
        "/api/runs", build_spec(tools=build_tools({"properties": {"cities": cities}}))
    )
    [call] = limited_server.wait_for_run(response.json())["lanes"][0]["turns"][0]["tool_calls"]
    assert not call["valid"]
