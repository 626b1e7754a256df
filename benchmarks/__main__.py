"""Run the named benchmarks, or all of them, in a network namespace that has only loopback.

The namespace is needed because LiteLLM and promptfoo contact external hosts.
"""

import argparse
import resource
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from benchmarks import agent, contention, environment_lanes, peers, streaming, suite, workloads
from benchmarks.options import Options


@dataclass(frozen=True)
class Benchmark:
    run: Callable[[Options], None]
    description: str
    install_peer: Callable[[], None] | None = None
    needs_tool_schemas: bool = False


def run_module(module_name: str, _options: Options) -> None:
    subprocess.run([sys.executable, "-m", f"benchmarks.{module_name}"], check=True)


SCALABLE_BENCHMARKS = {
    "agent-disk": Benchmark(
        agent.benchmark_disk, "disk for 100 agent requests", needs_tool_schemas=True
    ),
    "agent-cpu": Benchmark(
        agent.benchmark_cpu,
        "CPU for 100 agent requests, against LiteLLM's Rust gateway",
        peers.install_rust_gateway,
        needs_tool_schemas=True,
    ),
    "event-cpu": Benchmark(
        streaming.benchmark_event_cpu,
        "CPU per event of 40 /v1 streams, against LiteLLM's Rust gateway",
        peers.install_rust_gateway,
    ),
    "suite-disk": Benchmark(
        suite.benchmark_disk, "disk for 1,000 suite attempts", needs_tool_schemas=True
    ),
    "suite-cpu": Benchmark(
        suite.benchmark_cpu,
        "CPU for 1,000 suite attempts, against promptfoo",
        peers.install_promptfoo,
        needs_tool_schemas=True,
    ),
    "suite-check": Benchmark(
        suite.benchmark_validation,
        "CPU to validate 2,000 cases, with 100 tools and with 1",
        needs_tool_schemas=True,
    ),
    "run-start": Benchmark(
        contention.benchmark_run_start,
        "another user's stream delay during a run of 1,000 lanes and 100 tools",
        needs_tool_schemas=True,
    ),
    "result-delete": Benchmark(
        contention.benchmark_result_deletion,
        "another user's write latency while a result of 8,000 attempts is deleted",
        needs_tool_schemas=True,
    ),
    "environment": Benchmark(
        environment_lanes.benchmark_environments,
        "CPU per environment call, and memory for 1,000 lanes",
    ),
    **{
        f"delay-{stream_count}": Benchmark(
            partial(streaming.benchmark_delay, stream_count),
            f"p99 delay of {stream_count:,} streams of 25 events per second",
        )
        for stream_count in (600, 1000)
    },
}
FIXED_SIZE_BENCHMARKS = {
    "streams": Benchmark(
        streaming.compare_with_python_proxy,
        "CPU, delay, memory and start-up, against LiteLLM's Python proxy",
        peers.install_python_proxy,
    ),
    "capacity": Benchmark(streaming.benchmark_capacity, "40 to 1,000 streams in one process"),
    "dialects": Benchmark(streaming.benchmark_dialects, "CPU per event in each wire format"),
    "suite": Benchmark(
        suite.benchmark_single_tool,
        "a suite with one small tool, against promptfoo",
        peers.install_promptfoo,
    ),
    **{
        name: Benchmark(partial(run_module, name), description)
        for name, description in {
            "features": "each feature at two input sizes",
            "pages": "each page, with 100,000 runs and a million votes stored",
            "history": "History searches over 100,000 runs",
            "arena": "the leaderboard with a million votes",
            "browser": "main-thread tasks of the compare page",
        }.items()
    },
}
BENCHMARKS = SCALABLE_BENCHMARKS | FIXED_SIZE_BENCHMARKS


def format_benchmark_list(heading: str, benchmarks: dict[str, Benchmark]) -> str:
    rows = (f"  {name:15}{benchmark.description}\n" for name, benchmark in benchmarks.items())
    return f"{heading}:\n{''.join(rows)}\n"


def parse_arguments() -> tuple[list[str], Options]:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog=format_benchmark_list("scalable benchmarks", SCALABLE_BENCHMARKS)
        + format_benchmark_list("fixed-size benchmarks (only --no-peer)", FIXED_SIZE_BENCHMARKS),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--scale", type=float, default=1, help="multiply the size, as in 10 or 0.1")
    parser.add_argument("--no-peer", action="store_true", help="skip LiteLLM and promptfoo")
    parser.add_argument(
        "--holdout",
        action="store_true",
        help="use other tools and another history shape; for validation, never for tuning",
    )
    parser.add_argument("--rounds", type=int, default=1, help="report the median CPU of N rounds")
    parser.add_argument("--tool-count", type=int, default=1, help="tools in result-delete's suite")
    arguments = parser.parse_intermixed_args()
    if unknown_names := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"Unknown benchmark {min(unknown_names)}. Expected: {', '.join(BENCHMARKS)}.")
    if min(arguments.scale, arguments.rounds, arguments.tool_count) <= 0:
        parser.error("--scale, --rounds and --tool-count must be positive.")
    return arguments.names or list(BENCHMARKS), Options(
        scale=arguments.scale,
        include_peer=not arguments.no_peer,
        workload=workloads.HOLDOUT if arguments.holdout else workloads.DEFAULT,
        round_count=arguments.rounds,
        tool_count=arguments.tool_count,
    )


def main() -> int:
    names, options = parse_arguments()
    if not peers.has_only_loopback():
        for name in names:
            if options.include_peer and (install_peer := BENCHMARKS[name].install_peer):
                install_peer()
        script = 'ip link set lo up && exec "$0" -m benchmarks "$@"'
        return subprocess.call(
            ["unshare", "-rn", "sh", "-c", script, sys.executable, *sys.argv[1:]]
        )
    _, max_open_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max_open_files, max_open_files))
    for name in names:
        print(f"\n== {name}", flush=True)
        if BENCHMARKS[name].needs_tool_schemas and not workloads.TOOL_DIRECTORY.is_dir():
            print(f"Skipped: {workloads.TOOL_DIRECTORY} does not exist. Set SIDECALL_SHARED_DIR.")
        else:
            BENCHMARKS[name].run(options)
    return 0


if __name__ == "__main__":
    sys.exit(main())
