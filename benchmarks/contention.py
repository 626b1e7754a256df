"""How much one user's large operation delays another user's stream or writes."""

import asyncio
import math
import secrets
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event

import aiohttp
import httpx
import uvloop

from benchmarks import load, processes, streaming, suite, workloads
from benchmarks.options import Options
from benchmarks.processes import ServerProcess
from benchmarks.provider import format_paced_model
from benchmarks.reporting import print_row
from benchmarks.workloads import JsonObject

_MAX_LANES_PER_RUN = 1000
_BASELINE_SECONDS = 1
_POLL_SECONDS = 0.02
# Deletion continues in the background. It counts as finished after this long with no file change.
_QUIESCENCE_SECONDS = 3


def _create_member(server: ServerProcess, shared_connection: str) -> ServerProcess:
    """Return `server` with the token of a new member who may use `shared_connection`."""
    with server.create_client() as owner, server.create_client() as browser:
        invitation_path = httpx.URL(owner.post("/api/invitations", json={}).json()["url"]).path
        del browser.headers["authorization"]
        browser.get(invitation_path)
        password = secrets.token_urlsafe()
        browser.post(
            invitation_path,
            data={"username": "member", "password1": password, "password2": password},
            headers={"x-csrftoken": browser.cookies["csrftoken"]},
        )
        browser.headers["x-csrftoken"] = browser.cookies["csrftoken"]
        token = browser.post("/api/tokens", json={"name": "benchmark"}).json()["token"]
        [member] = owner.get("/api/team").json()["members"]
        budget = {"daily_dollars": 100, "daily_requests": 1000}
        owner.put(f"/api/members/{member['id']}/loans/{shared_connection}", json=budget)
    return replace(server, token=token)


async def _execute_run(session: aiohttp.ClientSession, spec: JsonObject) -> str:
    """Start `spec`, read its websocket to the end as the page does, and return the run's id."""
    async with session.post("/api/runs", json=spec) as response:
        run_id: str = (await response.json())["id"]
    async with session.ws_connect(f"/ws/runs/{run_id}") as websocket:
        async for _ in websocket:
            pass
    if websocket.close_code != aiohttp.WSCloseCode.OK:
        raise RuntimeError(f"The websocket of run {run_id} closed with {websocket.close_code}.")
    return run_id


async def _measure_stream_during_runs(
    server: ServerProcess, member: ServerProcess, specs: list[JsonObject]
) -> list[str]:
    """Print the maximum delay of the member's stream, and return the ids of the owner's runs."""
    stats = load.StreamStatistics()
    model = f"observer/{format_paced_model('text', 50 * 3600, 50)}"

    async def wait_for_deltas(delta_count: int) -> None:
        expected_count = len(stats.delays) + delta_count
        while len(stats.delays) < expected_count:
            if (await asyncio.wait([stream_task], timeout=_POLL_SECONDS))[0]:
                raise RuntimeError("The member's stream ended early.") from stream_task.exception()

    async with (
        load.create_session(server) as session,
        load.create_session(member) as member_session,
    ):
        stream_task = asyncio.create_task(
            load.read_websocket_stream(member_session, model, 1, stats)
        )
        await wait_for_deltas(10)
        stats.delays.clear()
        await wait_for_deltas(50 * _BASELINE_SECONDS)
        print_row("Maximum delay before, s", max(stats.delays))
        print_row("Memory before, MB", server.get_memory_mb())
        stats.delays.clear()
        start_time = time.monotonic()
        run_ids = await asyncio.gather(*(_execute_run(session, spec) for spec in specs))
        print_row("Time until the runs end, s", time.monotonic() - start_time)
        await wait_for_deltas(25)
        stream_task.cancel()
    print_row("Maximum delay during the runs, s", max(stats.delays))
    print_row("Peak memory, MB", server.get_peak_memory_mb())
    return run_ids


def benchmark_run_start(options: Options) -> None:
    """Above the limit of lanes per run, several runs start at the same time."""
    total_lane_count = options.scale_count(_MAX_LANES_PER_RUN)
    run_count = math.ceil(total_lane_count / _MAX_LANES_PER_RUN)
    repeat_count = max(1, total_lane_count // run_count // suite.MODEL_COUNT)
    tools = workloads.load_all_tools(options.workload)
    source = suite.build_suite(tools, workloads.list_callable_tools(options.workload), run_count)
    models = [f"openai-chat/{model}" for model in source.models]
    specs = [
        {"models": models, "repeats": repeat_count, "tools": tools, "prompt": case["prompt"]}
        for case in source.cases
    ]
    print(f"{run_count} x {repeat_count * len(models):,} lanes, {len(tools)} tools")
    # The member's stream has its own provider process, which the large requests cannot delay.
    with processes.start_provider() as url, processes.start_provider() as observer_url:
        observer_toml = processes.format_connection("observer", "openai-chat", observer_url)
        with processes.start_sidecall(url, observer_toml) as server:
            member = _create_member(server, "observer")
            streaming.run_warmup(server, load.read_websocket_stream, "openai-chat")
            run_ids = uvloop.run(_measure_stream_during_runs(server, member, specs))
            with server.create_client() as client:
                runs = (client.get(f"/api/runs/{run_id}").json() for run_id in run_ids)
                statuses = Counter(lane["status"] for run in runs for lane in run["lanes"])
    if set(statuses) != {"done"}:
        raise RuntimeError(f"Expected every lane to be done, got {dict(statuses)}.")


def _create_result(client: httpx.Client, source: suite.Suite) -> str:
    """Run `source` to completion, and return the result's API path."""
    suite_id = client.post("/api/suites", json={"source": source.to_json()}).json()["id"]
    summary = client.post(f"/api/suites/{suite_id}/results", json={}).json()
    result_path = f"/api/suite-results/{summary['id']}"
    while summary["status"] == "running":
        time.sleep(0.5)
        summary = client.get(result_path, params={"format": "summary"}).json()
    passed_count = sum(model["passed"] for model in summary["models"])
    if passed_count != source.attempt_count:
        raise RuntimeError(f"Expected {source.attempt_count} passes, got {passed_count}.")
    client.delete(f"/api/suites/{suite_id}")
    return result_path


def _measure_max_write_seconds(member: ServerProcess, stop_event: Event) -> float:
    """Toggle a token's `capture` until `stop_event` is set. A failed write counts as infinite."""
    max_seconds, capture = 0.0, True
    with member.create_client() as client:
        [token] = client.get("/api/tokens").json()["tokens"]
        while not stop_event.wait(_POLL_SECONDS):
            capture = not capture
            try:
                response = client.patch(f"/api/tokens/{token['id']}", json={"capture": capture})
            except RuntimeError as error:
                print(f"A write failed: {error}")
                return math.inf
            max_seconds = max(max_seconds, response.elapsed.total_seconds())
    return max_seconds


def _measure_peak_disk_bytes(server: ServerProcess, stop_event: Event) -> int:
    peak_bytes = 0
    while not stop_event.wait(_POLL_SECONDS):
        peak_bytes = max(peak_bytes, processes.get_directory_bytes(server.directory))
    return peak_bytes


def _wait_for_background_deletion(server: ServerProcess) -> None:
    """Wait until no erasure is pending and the size of the database file is constant."""
    previous_bytes = None
    while True:
        size_bytes = (server.directory / "sidecall.sqlite3").stat().st_size
        if size_bytes == previous_bytes and not (server.directory / "erasure_pending").exists():
            return
        previous_bytes = size_bytes
        time.sleep(_QUIESCENCE_SECONDS)


def benchmark_result_deletion(options: Options) -> None:
    called_tools = workloads.list_callable_tools(options.workload)[:1]
    other_tools = [
        tool for tool in workloads.load_all_tools(options.workload) if tool not in called_tools
    ]
    tools = (called_tools + other_tools)[: options.tool_count]
    source = suite.build_suite(tools, called_tools, options.scale_count(8000 // suite.MODEL_COUNT))
    print(f"{source.attempt_count:,} attempts, tools: {len(tools)}")
    with (
        processes.start_provider() as provider_url,
        processes.start_sidecall(provider_url) as server,
        server.create_client() as client,
        ThreadPoolExecutor() as executor,
    ):
        member = _create_member(server, "openai-chat")
        empty_bytes = processes.measure_stored_bytes(server.directory)
        result_path = _create_result(client, source)
        server.wait_until_idle()
        initial_bytes = processes.measure_stored_bytes(server.directory)
        stop_event = Event()
        max_write_seconds = executor.submit(_measure_max_write_seconds, member, stop_event)
        peak_bytes = executor.submit(_measure_peak_disk_bytes, server, stop_event)
        try:
            time.sleep(_BASELINE_SECONDS)
            print_row("DELETE request, s", client.delete(result_path).elapsed.total_seconds())
            _wait_for_background_deletion(server)
        finally:
            stop_event.set()
        print_row("Another user's slowest write, s", max_write_seconds.result())
        final_bytes = processes.measure_stored_bytes(server.directory)
    print_row("Disk of the empty workspace, MB", empty_bytes / 1e6)
    print_row(
        "Disk at its peak, and before deletion, MB", peak_bytes.result() / 1e6, initial_bytes / 1e6
    )
    print_row("Disk after, and before deletion, MB", final_bytes / 1e6, initial_bytes / 1e6)
