"""Time and peak memory of sharing, exporting and importing runs that repeat large content."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from random import Random

import httpx
import psutil

from benchmarks.generated_tools import build_tools
from benchmarks.processes import ServerProcess, create_temporary_directory
from benchmarks.synthetic_text import generate_prose
from benchmarks.workloads import JsonObject
from tests.support.fake_provider import FakeProvider, stream_calls, stream_text
from tests.support.servers import Server

RunFactory = Callable[[Server, FakeProvider, int], JsonObject]

_MODELS = "abcd"
_TURN_COUNT = 8
_TOOL = {"name": "read", "parameters": {"type": "object"}}


def _generate_text(seed: str, length: int) -> str:
    return generate_prose(Random(seed), length // 4)[:length]


def _create_results_run(
    server: Server, provider: FakeProvider, scale: int, *, are_distinct: bool
) -> JsonObject:
    """4 models and 8 tool results of 100 KB * `scale` each."""
    for model in _MODELS:
        arguments = {"model": model} if are_distinct else {}
        calls = [stream_calls(("read", arguments))] * _TURN_COUNT
        provider.set_replies(*calls, stream_text("Done."), model=model)
    spec = {"models": [f"lab/{model}" for model in _MODELS], "prompt": "Go.", "tools": [_TOOL]}
    run: JsonObject = server.finish_run(spec)
    text = _generate_text("result", 100_000 * scale)
    for turn_index in range(_TURN_COUNT):
        for lane in run["lanes"] if are_distinct else run["lanes"][:1]:
            result = f"{lane['model']} {turn_index} {text}" if are_distinct else text
            body = {"lane": lane["id"], "call": lane["waiting"][0], "result": result}
            server.post(f"/api/runs/{run['id']}/results", body).raise_for_status()
        run = server.wait_for_run(run, 600)
    return run


def _create_lanes_run(server: Server, provider: FakeProvider, scale: int) -> JsonObject:
    """100 * `scale` lanes with 100 tools."""
    provider.set_replies(stream_calls(("tool_0", {"field_0": "a"})))
    spec = {"models": [f"lab/{model}" for model in _MODELS], "prompt": "Go."}
    run = server.start_run(spec | {"tools": build_tools(100), "repeats": 25 * scale})
    finished_run: JsonObject = server.wait_for_run(run, 600)
    return finished_run


def _create_capture(server: Server, provider: FakeProvider, scale: int) -> JsonObject:
    """A request with 45 tools and 100 * `scale` results of 2 KB."""
    provider.set_replies(stream_text("Done."))
    messages: list[JsonObject] = [{"role": "user", "content": "Go."}]
    for index in range(100 * scale):
        function = {"name": "tool_0", "arguments": json.dumps({"field_0": str(index)})}
        call = {"id": f"call_{index}", "type": "function", "function": function}
        result = _generate_text(str(index), 2000)
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    body = {"model": "lab/a", "messages": messages, "tools": build_tools(45)}
    response = server.post("/v1/chat/completions", body).raise_for_status()
    run: JsonObject = server.wait_for_run(
        {"id": response.headers["x-sidecall-run"].rpartition("/")[2]}
    )
    return run


_RUN_FACTORIES: dict[str, RunFactory] = {
    "Same results": partial(_create_results_run, are_distinct=False),
    "Distinct results": partial(_create_results_run, are_distinct=True),
    "Many lanes": _create_lanes_run,
    "Capture": _create_capture,
}


def _iter_measurements(server: Server, run: JsonObject) -> Iterator[tuple[str, str]]:
    """Yield each operation's CPU milliseconds, peak memory growth and response size."""
    run_path = f"/api/runs/{run['id']}"
    responses: dict[str, httpx.Response] = {}
    operations: dict[str, Callable[[], httpx.Response]] = {
        "share": lambda: server.post(f"{run_path}/share"),
        "export JSON": lambda: server.get(f"{run_path}/export"),
        "export HTML": lambda: server.get(f"{run_path}/export?format=html"),
        "import": lambda: server.http.post(
            "/api/imports", content=responses["export JSON"].content
        ),
        "shared page": lambda: server.get(responses["share"].json()["url"]),
        "run.json": lambda: server.get(responses["share"].json()["url"] + "/run.json"),
    }
    for name, send_request in operations.items():
        # A new process has no freed memory to reuse, and no cached content.
        server.restart_process()
        server.http.timeout = httpx.Timeout(600)
        server.get("/api/links").raise_for_status()
        process = ServerProcess(
            server.url, server.token, psutil.Process(server.process.pid), 0, server.data_dir
        )
        initial_seconds, initial_mb = process.wait_until_idle(), process.get_peak_memory_mb()
        response = responses[name] = send_request().raise_for_status()
        cpu_ms = 1000 * (process.get_cpu_seconds() - initial_seconds)
        memory_mb = process.get_peak_memory_mb() - initial_mb
        yield name, f"{cpu_ms:10.0f}{memory_mb:10.0f}{len(response.content) / 1e6:10.2f}"


def _measure_run(create_run: RunFactory, scale: int) -> dict[str, str]:
    with create_temporary_directory() as directory, closing(FakeProvider()) as provider:
        server = Server(directory)
        try:
            server.write_config(provider.to_toml())
            return dict(_iter_measurements(server, create_run(server, provider, scale)))
        finally:
            server.stop_process()


def print_sharing_rows() -> None:
    column_names = "".join(f"{name:>10}" for name in ("CPU ms", "peak +MB", "body MB"))
    print(f"{'':34}{'x1':>30}{'x10':>30}\n{'':34}{column_names * 2}")
    for run_name, create_run in _RUN_FACTORIES.items():
        base, large = (_measure_run(create_run, scale) for scale in (1, 10))
        for operation in base:
            label = f"{run_name}: {operation}"
            print(f"{label:34}{base[operation]}{large[operation]}", flush=True)
