"""Benchmark each feature at a base size and at ten times it: API, pages and command line.

A duration that grows far more than tenfold indicates quadratic work.
"""

import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks.generated_tools import build_tools
from benchmarks.reporting import measure_median_ms
from benchmarks.sharing import print_sharing_rows
from benchmarks.workloads import JsonObject
from tests.support.fake_provider import (
    FakeProvider,
    MockResponse,
    encode_call_chunk,
    encode_chunk,
    encode_final_chunk,
)
from tests.support.servers import Server, iter_frames, run_sidecall

Step = tuple[str, Callable[[], object]]


def build_reply(row_count: int) -> MockResponse:
    text = json.dumps({"rows": [{"id": number} for number in range(row_count)]})
    fragments = (text[offset : offset + 8] for offset in range(0, len(text), 8))
    deltas = (
        encode_chunk({"tool_calls": [{"index": 0, "function": {"arguments": fragment}}]})
        for fragment in fragments
    )
    return MockResponse(
        [encode_call_chunk("tool_0", "") + b"".join(deltas) + encode_final_chunk("tool_calls")]
    )


def iter_steps(server: Server, provider: FakeProvider, scale: int) -> Iterator[Step]:
    """At scale 1: 20 tools, 4 columns, 50 rows in the arguments and 20 messages of history."""
    provider.set_replies(build_reply(50 * scale))
    provider.set_replies(build_reply(50 * scale + 1), model="d")
    history = (
        [{"role": role, "content": "Words. " * 50} for role in ("user", "assistant")] * 10 * scale
    )
    tools = build_tools(20 * scale)
    spec: JsonObject = {
        "models": ["lab/a", "lab/b", "lab/c", "lab/d"],
        "tools": tools,
        "prompt": "Go.",
    }
    spec["messages"] = history
    (spec_file := Path(server.data_dir, "spec.json")).write_text(json.dumps(spec))
    (tools_file := Path(server.data_dir, "tools.json")).write_text(json.dumps(tools))

    def post_json(path: str, body: object = None) -> Any:
        return server.post(path, body).raise_for_status().json()

    def fetch_text(path: str) -> Any:
        return server.get(path).raise_for_status().text

    def follow_run(run: JsonObject) -> JsonObject:
        with server.open_socket(run) as socket:
            list(iter_frames(socket))
        return run

    run = server.get_run(follow_run(server.start_run(spec)))
    run_path = f"/api/runs/{run['id']}"
    share_url, export = (
        post_json(f"{run_path}/share")["url"],
        json.loads(fetch_text(f"{run_path}/export")),
    )
    chat_request = {"model": "lab/a", "messages": history[:-1], "tools": tools, "stream": True}
    yield (
        "API: parse pasted tools",
        lambda: post_json("/api/tools/read", {"text": json.dumps(tools)}),
    )
    yield "API: lint, all presets", lambda: post_json("/api/lint", {"tools": tools})
    yield "API: a run, to its last frame", lambda: follow_run(server.start_run(spec))
    yield "Socket: a finished run", lambda: follow_run(run)
    yield "API: read the run", lambda: fetch_text(run_path)
    yield "API: comparison", lambda: fetch_text(f"{run_path}/comparison")
    yield (
        "API: turn details",
        lambda: fetch_text(f"{run_path}/turns/{run['lanes'][0]['turns'][0]['id']}"),
    )
    yield "API: share", lambda: post_json(f"{run_path}/share")
    yield "API: export", lambda: fetch_text(f"{run_path}/export")
    yield "API: import", lambda: post_json("/api/imports", export)
    yield (
        "API: /v1, streamed",
        lambda: server.post("/v1/chat/completions", chat_request).raise_for_status(),
    )
    yield "Page: the run", lambda: fetch_text(run["url"])
    yield "Page: its shared link", lambda: fetch_text(share_url)
    yield "Command: --help", lambda: run_sidecall(server.data_dir, "--help", check=True)
    yield "Command: lint", lambda: run_sidecall(server.data_dir, "lint", tools_file)
    yield "Command: run", lambda: run_sidecall(server.data_dir, "run", spec_file, check=True)


def main() -> None:
    provider = FakeProvider()
    with tempfile.TemporaryDirectory() as data_directory:
        server = Server(data_directory)
        try:
            server.write_config(provider.to_toml())
            server.http.get(server.sign_in_url)
            base_durations, large_durations = (
                {
                    name: measure_median_ms(step, 5)
                    for name, step in iter_steps(server, provider, scale)
                }
                for scale in (1, 10)
            )
        finally:
            server.stop_process()
            provider.close()
    print(f"{'median ms':34}{'x1':>8}{'x10':>8}")
    for name, base_ms in base_durations.items():
        large_ms = large_durations[name]
        print(f"{name:34}{base_ms:8.0f}{large_ms:8.0f}{large_ms / base_ms:7.1f} times")
    print_sharing_rows()


if __name__ == "__main__":
    main()
