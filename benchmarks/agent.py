"""Disk and CPU for an agent conversation: streamed, captured requests with a growing history."""

import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial

import httpx

from benchmarks import processes, streaming, workloads
from benchmarks.agent_clients import format_agent_model, run_chat_agent, run_messages_agent
from benchmarks.options import Options
from benchmarks.processes import ServerProcess
from benchmarks.reporting import Metrics, print_header, print_medians, print_row
from benchmarks.workloads import Workload

AgentLoop = Callable[[httpx.Client, Workload, int, int], Iterator[httpx.Response]]

_REQUEST_COUNT = 100
_AGENT_LOOPS: dict[str, AgentLoop] = {"Sidecall": run_chat_agent, "LiteLLM": run_messages_agent}


def _describe_workload(options: Options) -> str:
    tool_count = len(workloads.load_tools(options.workload.tool_sets))
    request_count = options.scale_count(_REQUEST_COUNT)
    return f"{options.workload.name} workload: {request_count} requests, {tool_count} tools"


def benchmark_disk(options: Options) -> None:
    request_count, seed = options.scale_count(_REQUEST_COUNT), 0
    print(_describe_workload(options))
    with (
        processes.start_provider() as provider_url,
        processes.start_sidecall(provider_url) as server,
        server.create_client() as client,
    ):
        empty_bytes = processes.measure_stored_bytes(server.directory)
        run_paths = []
        for response in run_chat_agent(client, options.workload, seed, request_count):
            run_paths.append(httpx.URL(response.headers["x-sidecall-run"]).path)
        server.wait_until_idle()
        stored_bytes = processes.measure_stored_bytes(server.directory) - empty_bytes
        for path in (run_paths[0], run_paths[-1]):
            if (status := client.get(f"/api{path}").json()["lanes"][0]["status"]) != "done":
                raise RuntimeError(f"Expected capture {path} to be done, got {status}.")
    # The last request contains all earlier content except the reasoning.
    turns = (
        workloads.generate_turn(options.workload, seed, index) for index in range(request_count)
    )
    reasoning = "".join(turn.thinking + turn.signature for turn in turns)
    unique_content = response.request.content + reasoning.encode()
    print_row("Unique content, MB", len(unique_content) / 1e6)
    print_row("Unique content after zlib, MB", len(zlib.compress(unique_content)) / 1e6)
    print_row("Disk, MB", stored_bytes / 1e6)
    print_row("Disk / unique content", stored_bytes / len(unique_content))


def _measure_cpu(
    server: ServerProcess, run_agent: AgentLoop, options: Options, seed: int
) -> Metrics:
    request_count = options.scale_count(_REQUEST_COUNT)
    with server.create_client() as client:
        initial_cpu_seconds = server.wait_until_idle()
        responses = run_agent(client, options.workload, seed, request_count)
        wall_seconds = sum(response.elapsed.total_seconds() for response in responses)
        cpu_seconds = server.wait_until_idle() - initial_cpu_seconds
    return {
        "CPU per request, ms": cpu_seconds / request_count * 1000,
        "Latency including the mock provider, mean ms": wall_seconds / request_count * 1000,
        "Memory, MB": server.get_memory_mb(),
    }


def benchmark_cpu(options: Options) -> None:
    """Each round has its own seed, so that no round repeats a cached message."""
    print(_describe_workload(options))
    with ExitStack() as stack:
        models = [format_agent_model(options.workload, seed) for seed in range(options.round_count)]
        targets = streaming.start_gateways(stack, options, models)
        print_header(*targets)
        measurements = [
            partial(_measure_cpu, server, _AGENT_LOOPS[name], options)
            for name, (server, _) in targets.items()
        ]
        print_medians(measurements, options.round_count)
