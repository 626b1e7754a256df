"""Whole lanes on a server: the CPU that an environment adds to a call, and 1,000 lanes at once."""

import json
import time
from contextlib import suppress

import psutil

from benchmarks import environment, processes
from benchmarks.options import Options
from benchmarks.processes import ServerProcess
from benchmarks.reporting import print_row
from benchmarks.workloads import JsonObject

# The `echo` model makes the call in the last message, so a result that is this call repeats it.
CALL = {"name": "restock", "arguments": {"item": "lamp"}}
STORE_SOURCE = f"""
class Store:
    def __init__(self):
        self.orders = {{f"A{{index}}": {{"items": ["lamp", "desk"]}} for index in range(20)}}
        self.stock = 0

    def restock(self, item: str) -> dict:
        self.stock += 1
        return {CALL!r}

    def get_state(self) -> dict:
        return {{"orders": self.orders, "stock": self.stock}}
"""
BASE_SPEC = {
    "models": ["openai-chat/echo-1"],
    "prompt": json.dumps(CALL),
    "tools": [{"name": "restock", "parameters": {"type": "object"}}],
}
ENVIRONMENT_FIELDS = {"environment": "store"}
MOCK_FIELDS = {"results": {"restock": {"result": CALL}}}
_POLL_SECONDS = 0.5


def _execute_run(server: ServerProcess, fields: JsonObject) -> tuple[int, float]:
    """Return the peak count and the peak PSS in MB of the server's processes."""
    peak_count = peak_bytes = 0
    with server.create_client() as client:
        run_id = client.post("/api/runs", json=BASE_SPEC | fields).json()["id"]
        while client.get("/api/history").json()["runs"][0]["outcome"] == "running":
            time.sleep(_POLL_SECONDS)
            tree = [server.process, *server.process.children(recursive=True)]
            peak_count = max(peak_count, len(tree))
            with suppress(psutil.Error):  # a process exited during the sample
                peak_bytes = max(peak_bytes, sum(item.memory_full_info().pss for item in tree))
        lanes = client.get(f"/api/runs/{run_id}").json()["lanes"]
    assert {len(lane["turns"]) for lane in lanes} == {fields["max_turns"]}
    if "environment" in fields:
        assert {lane["state"]["stock"] for lane in lanes} == {fields["max_turns"] - 1}
    return peak_count, peak_bytes / 2**20


def _measure_cpu_ms_per_call(server: ServerProcess, fields: JsonObject, lane_count: int) -> float:
    """Subtract a run with few calls from one with many, which cancels the cost of each lane."""

    def measure_run(call_count: int) -> float:
        start_seconds = server.wait_until_idle()
        _execute_run(server, fields | {"repeats": lane_count, "max_turns": call_count + 1})
        return server.wait_until_idle() - start_seconds

    measure_run(1)  # starts the processes
    return 1000 * (measure_run(41) - measure_run(1)) / (40 * lane_count)


def benchmark_lanes(options: Options) -> None:
    with processes.create_temporary_directory() as directory, processes.start_provider() as url:
        (directory / "store.py").write_text(STORE_SOURCE)
        toml = f'[environments.store]\ntarget = "{directory}/store.py:Store"\nauto_approve = true\n'
        with processes.start_sidecall(url, toml) as server:
            mock_ms, environment_ms = (
                _measure_cpu_ms_per_call(server, fields, options.scale_count(12))
                for fields in (MOCK_FIELDS, ENVIRONMENT_FIELDS)
            )
            print_row("CPU per turn of a lane, with a mock result (ms)", mock_ms)
            print_row("  added by an environment call (ms)", environment_ms - mock_ms)
            lane_count, start_time = options.scale_count(1000), time.perf_counter()
            fields = ENVIRONMENT_FIELDS | {"repeats": lane_count, "max_turns": 4}
            process_count, memory_mb = _execute_run(server, fields)
            print_row(f"{lane_count:,} lanes of 3 calls (s)", time.perf_counter() - start_time)
            print_row("  peak processes, including the server and supervisors", process_count)
            print_row("  peak memory of those processes (MB, PSS)", memory_mb)


def benchmark_environments(options: Options) -> None:
    environment.benchmark_pool(options)
    benchmark_lanes(options)
