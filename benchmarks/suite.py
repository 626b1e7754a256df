"""Suite benchmarks: `sidecall test` against promptfoo, disk per attempt, and validation."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from benchmarks import peers, processes, workloads
from benchmarks.options import Options
from benchmarks.processes import Command
from benchmarks.provider import format_paced_model
from benchmarks.reporting import Metrics, print_header, print_medians, print_row
from benchmarks.wire_formats import NOTE_TOOL_NAME
from benchmarks.workloads import JsonObject, Workload

MODEL_COUNT = 5
_CASE_COUNT = 200
# With real tools, promptfoo needs minutes for all cases, so it runs only one in this many.
_PROMPTFOO_SAMPLING_INTERVAL = 10
# These are offered but never called: promptfoo's validator rejects `discriminator` and duplicate
# `enum` values.
_PROMPTFOO_UNSUPPORTED_TOOLS = {
    "survey-update",
    "update_config",
    "update_config_row",
    "update_sql_transformation",
}


@dataclass(frozen=True)
class Suite:
    models: list[str]
    tools: list[JsonObject]
    cases: list[JsonObject]

    @property
    def attempt_count(self) -> int:
        return len(self.models) * len(self.cases)

    def take_cases(self, case_count: int) -> "Suite":
        return Suite(self.models, self.tools, self.cases[:case_count])

    def to_json(self) -> str:
        models = [f"openai-chat/{model}" for model in self.models]
        return json.dumps({"models": models, "tools": self.tools, "cases": self.cases})


@dataclass(frozen=True)
class ResourceUsage:
    cpu_seconds: float
    wall_seconds: float
    peak_memory_mb: float


SuiteRunner = Callable[[str, Suite, Path], ResourceUsage]


def build_suite(tools: list[JsonObject], called_tools: list[JsonObject], case_count: int) -> Suite:
    """Offer `tools` in every case, and expect a call to each of `called_tools` in rotation."""
    cases = [
        workloads.generate_case(tool, case_index)
        for case_index, tool in enumerate(islice(cycle(called_tools), case_count))
    ]
    return Suite([f"echo-{index}" for index in range(MODEL_COUNT)], tools, cases)


def _build_workload_suite(workload: Workload, case_count: int) -> Suite:
    tools = workloads.load_tools(workload.tool_sets)
    called_tools = [
        tool
        for tool in workloads.list_callable_tools(workload)
        if tool["name"] not in _PROMPTFOO_UNSUPPORTED_TOOLS
    ]
    return build_suite(tools, called_tools, case_count)


def _build_single_tool_suite(case_count: int) -> Suite:
    schema = {"type": "object", "additionalProperties": {"type": "string"}}
    return Suite(
        [f"m{index}-{format_paced_model('arguments', 1, 0)}" for index in range(MODEL_COUNT)],
        [{"name": NOTE_TOOL_NAME, "description": "Writes a note.", "parameters": schema}],
        [
            {"prompt": f"Note {index}", "expect": [{"name": NOTE_TOOL_NAME}]}
            for index in range(case_count)
        ],
    )


def _measure_command(command: Command, **variables: str) -> ResourceUsage:
    """Raise unless `command` exits with 0, which both programs do only if every attempt passes."""
    start_time = time.monotonic()
    with tempfile.TemporaryFile() as log:
        environment = processes.build_environment(**variables)
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            raise RuntimeError(f"{command} failed:\n{log.read().decode()[-2000:]}")
    return ResourceUsage(
        usage.ru_utime + usage.ru_stime, time.monotonic() - start_time, usage.ru_maxrss / 1000
    )


def _run_sidecall(provider_url: str, suite: Suite, directory: Path) -> ResourceUsage:
    processes.write_connections(directory, provider_url)
    with tempfile.NamedTemporaryFile("w", suffix=".json") as suite_file:
        suite_file.write(suite.to_json())
        suite_file.flush()
        command = [*processes.SIDECALL_COMMAND, "test", suite_file.name]
        return _measure_command(command, SIDECALL_DATA_DIR=str(directory))


def _run_promptfoo(provider_url: str, suite: Suite, directory: Path) -> ResourceUsage:
    settings = {
        "apiBaseUrl": f"{provider_url}/openai-chat/v1",
        "apiKey": "none",
        "tools": workloads.to_chat_tools(suite.tools),
    }
    assertions = [{"type": "is-valid-openai-tools-call"}, {"type": "contains", "value": "{{tool}}"}]
    config = {
        "prompts": ["{{text}}"],
        "providers": [{"id": f"openai:chat:{model}", "config": settings} for model in suite.models],
        "defaultTest": {"assert": assertions},
        "tests": [
            {"vars": {"text": case["prompt"], "tool": case["expect"][0]["name"]}}
            for case in suite.cases
        ],
    }
    (config_path := directory / "promptfooconfig.json").write_text(json.dumps(config))
    return _measure_command(
        peers.build_promptfoo_command(config_path),
        PROMPTFOO_CONFIG_DIR=str(directory),
        **{f"PROMPTFOO_DISABLE_{feature}": "1" for feature in ("TELEMETRY", "UPDATE", "SHARING")},
    )


def _measure_suite(run_suite: SuiteRunner, provider_url: str, suite: Suite, _round: int) -> Metrics:
    """Measure the complete command, including start-up and storage, on an existing database."""
    with processes.create_temporary_directory() as directory:
        run_suite(provider_url, _build_single_tool_suite(1), directory)
        usage = run_suite(provider_url, suite, directory)
    return {
        "CPU per call, ms": 1000 * usage.cpu_seconds / suite.attempt_count,
        "Total time, s": usage.wall_seconds,
        "Memory, MB": usage.peak_memory_mb,
    }


def benchmark_single_tool(options: Options) -> None:
    runners: dict[str, SuiteRunner] = {"Sidecall": _run_sidecall}
    if options.include_peer:
        runners["promptfoo"] = _run_promptfoo
    suite, large_suite = map(_build_single_tool_suite, (_CASE_COUNT, 10 * _CASE_COUNT))
    with processes.start_provider() as url:
        print(f"{len(suite.cases)} cases by {MODEL_COUNT} models")
        print_header(*runners)
        print_medians([partial(_measure_suite, run, url, suite) for run in runners.values()], 3)
        print(f"{len(large_suite.cases)} cases by {MODEL_COUNT} models")
        print_medians([partial(_measure_suite, _run_sidecall, url, large_suite)], 1)


def _describe_suite(suite: Suite) -> str:
    return f"{len(suite.cases):,} cases by {len(suite.models)} models, {len(suite.tools)} tools"


def benchmark_cpu(options: Options) -> None:
    suite = _build_workload_suite(options.workload, options.scale_count(_CASE_COUNT))
    sample = suite.take_cases(max(2, len(suite.cases) // _PROMPTFOO_SAMPLING_INTERVAL))
    label = "CPU per call, ms"

    def measure_sidecall(round_index: int) -> Metrics:
        return {label: _measure_suite(_run_sidecall, provider_url, suite, round_index)[label]}

    def measure_promptfoo(_round: int) -> Metrics:
        with processes.create_temporary_directory() as directory:
            startup = _run_promptfoo(provider_url, _build_single_tool_suite(1), directory)
            usage = _run_promptfoo(provider_url, sample, directory)
        return {label: 1000 * (usage.cpu_seconds - startup.cpu_seconds) / sample.attempt_count}

    print(_describe_suite(suite))
    measurements: dict[str, Callable[[int], Metrics]] = {"Sidecall": measure_sidecall}
    if options.include_peer:
        measurements["promptfoo"] = measure_promptfoo
        print(
            f"promptfoo runs {len(sample.cases)} of the cases. "
            "Its start-up CPU is subtracted, and Sidecall's is included."
        )
    with processes.start_provider() as provider_url:
        print_header(*measurements)
        print_medians(list(measurements.values()), options.round_count)


def benchmark_disk(options: Options) -> None:
    suite = _build_workload_suite(options.workload, options.scale_count(_CASE_COUNT))
    print(_describe_suite(suite))
    with processes.start_provider() as url, processes.create_temporary_directory() as directory:
        _measure_command([*processes.SIDECALL_COMMAND, "token"], SIDECALL_DATA_DIR=str(directory))
        empty_bytes = processes.measure_stored_bytes(directory)
        _run_sidecall(url, suite, directory)
        stored_bytes = processes.measure_stored_bytes(directory) - empty_bytes
    print_row("Disk, MB", stored_bytes / 1e6)
    print_row("Disk per attempt, KB", stored_bytes / 1000 / suite.attempt_count)


def _measure_validation(provider_url: str, suite: Suite, _round: int) -> Metrics:
    """Measure `POST /api/suites`, which validates every case, on a server with empty caches."""
    with processes.start_sidecall(provider_url) as server, server.create_client() as client:
        client.post("/api/suites", json={"source": _build_single_tool_suite(1).to_json()})
        initial_cpu_seconds = server.wait_until_idle()
        client.post("/api/suites", json={"source": suite.to_json()})
        return {"CPU, s": server.wait_until_idle() - initial_cpu_seconds}


def benchmark_validation(options: Options) -> None:
    case_count = options.scale_count(2000)
    called_tools = workloads.list_callable_tools(options.workload)[:1]
    suites = [
        build_suite(tools, called_tools, case_count)
        for tools in (workloads.load_all_tools(options.workload), called_tools)
    ]
    print(f"{case_count:,} cases")
    print_header(*(f"tools: {len(suite.tools)}" for suite in suites))
    with processes.start_provider() as url:
        measurements = [partial(_measure_validation, url, suite) for suite in suites]
        print_medians(measurements, options.round_count)
