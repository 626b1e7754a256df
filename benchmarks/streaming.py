"""Streaming benchmarks: CPU, delay, memory and start-up time, alone and against LiteLLM."""

import time
from contextlib import ExitStack
from functools import partial

from benchmarks import load, peers, processes
from benchmarks.load import StreamReader, StreamStatistics
from benchmarks.options import Options
from benchmarks.processes import ServerProcess
from benchmarks.provider import format_paced_model
from benchmarks.reporting import Metrics, print_header, print_medians, print_row
from benchmarks.wire_formats import DIALECTS_WITHOUT_ARGUMENT_DELTAS, STREAM_FORMATS

_SHORT_REQUEST_MODEL = f"openai-chat/{format_paced_model('text', 0, 0)}"
_WARMUP_EVENT_COUNT = 50
_WARMUP_MODEL = format_paced_model("text", _WARMUP_EVENT_COUNT, 0)
_DEFAULT_MAX_CONCURRENCY = 1000
# Lets the server finish the previous load's background work.
_COOLDOWN_SECONDS = 2.5


def _run_load(
    server: ServerProcess,
    read_stream: StreamReader,
    stream_count: int,
    events_per_second: int,
    *,
    lanes_per_run: int = 1,
    connection: str = "openai-chat",
    delta_kind: str = "text",
    duration_seconds: int = 10,
) -> StreamStatistics:
    event_count = events_per_second * duration_seconds
    model = f"{connection}/{format_paced_model(delta_kind, event_count, events_per_second)}"
    time.sleep(_COOLDOWN_SECONDS)
    return load.measure_streams(
        server, read_stream, model, stream_count, event_count, lanes_per_run
    )


def run_warmup(server: ServerProcess, read_stream: StreamReader, connection: str) -> None:
    """Trigger the server's lazy imports and fill its caches."""
    model = f"{connection}/{_WARMUP_MODEL}"
    load.measure_streams(server, read_stream, model, 4, _WARMUP_EVENT_COUNT).require_all_deltas()
    server.wait_until_idle()


def _measure_startup(server: ServerProcess, _read_stream: StreamReader, _round: int) -> Metrics:
    return {"Start to ready, s": server.startup_seconds, "Idle memory, MB": server.get_memory_mb()}


def _measure_cpu(server: ServerProcess, read_stream: StreamReader, _round: int) -> Metrics:
    metrics = {}
    for label, reader, delta_kind in (
        ("CPU per event, 40 x 50, us", read_stream, "text"),
        ("  argument deltas", read_stream, "arguments"),
        ("/v1: CPU per event, us", load.read_chat_stream, "text"),
    ):
        stats = _run_load(server, reader, 40, 50, delta_kind=delta_kind)
        stats.require_all_deltas()
        metrics[label] = stats.cpu_microseconds_per_event
    request_ms = load.measure_short_request_cpu_ms(server, _SHORT_REQUEST_MODEL, 400)
    return metrics | {"/v1: CPU per short request, ms": request_ms}


def _measure_delay(server: ServerProcess, read_stream: StreamReader, _round: int) -> Metrics:
    model = f"openai-chat/{format_paced_model('text', 2, 10)}"
    first_delta_ms = load.measure_first_delta_ms(server, read_stream, model)
    stats = _run_load(server, read_stream, 400, 25)
    return {
        "First delta, median ms": first_delta_ms,
        "400 x 25: p99 delay, ms": stats.p99_delay_ms,
        "400 x 25: memory, MB": stats.peak_memory_mb,
        "400 x 25: events lost": stats.lost_count,
    }


def compare_with_python_proxy(options: Options) -> None:
    with ExitStack() as stack:
        provider_url = stack.enter_context(processes.start_provider())
        sidecall = stack.enter_context(processes.start_sidecall(provider_url))
        targets: dict[str, tuple[ServerProcess, StreamReader]] = {
            "Sidecall": (sidecall, load.read_websocket_stream)
        }
        if options.include_peer:
            proxy = stack.enter_context(peers.start_python_proxy(provider_url))
            targets["LiteLLM"] = (proxy, load.read_chat_stream)
        print_header(*targets)
        print_medians([partial(_measure_startup, *target) for target in targets.values()], 1)
        for server, read_stream in targets.values():
            run_warmup(server, read_stream, "openai-chat")
            load.measure_short_request_cpu_ms(server, _SHORT_REQUEST_MODEL, 40)
        for measure in (_measure_cpu, _measure_delay):
            print_medians([partial(measure, *target) for target in targets.values()], 3)


def start_gateways(
    stack: ExitStack, options: Options, models: list[str]
) -> dict[str, tuple[ServerProcess, StreamReader]]:
    """Start and warm up Sidecall and, if enabled, the Rust gateway, on one Anthropic upstream."""
    provider_url = stack.enter_context(processes.start_provider())
    sidecall = stack.enter_context(processes.start_sidecall(provider_url))
    targets: dict[str, tuple[ServerProcess, StreamReader]] = {
        "Sidecall": (sidecall, load.read_chat_stream)
    }
    if options.include_peer:
        all_models = [f"anthropic/{_WARMUP_MODEL}", *models]
        rust_gateway = stack.enter_context(peers.start_rust_gateway(provider_url, all_models))
        targets["LiteLLM"] = (rust_gateway, load.read_rust_gateway_stream)
        print(peers.RUST_GATEWAY_CAVEAT)
    for server, read_stream in targets.values():
        run_warmup(server, read_stream, "anthropic")
    return targets


def benchmark_event_cpu(options: Options) -> None:
    stream_count, event_count = options.scale_count(40), 400
    model = f"anthropic/{format_paced_model('text', event_count, 50)}"

    def measure_events(server: ServerProcess, read_stream: StreamReader, _round: int) -> Metrics:
        server.wait_until_idle()
        stats = load.measure_streams(server, read_stream, model, stream_count, event_count)
        stats.require_all_deltas()
        return {f"CPU per event, {stream_count} x 50, us": stats.cpu_microseconds_per_event}

    with ExitStack() as stack:
        targets = start_gateways(stack, options, [model])
        print_header(*targets)
        measurements = [partial(measure_events, *target) for target in targets.values()]
        print_medians(measurements, options.round_count)


def _print_capacity(
    server: ServerProcess, stream_count: int, lanes_per_run: int, connection: str = "openai-chat"
) -> None:
    events_per_second = 50 if stream_count == 40 else 25
    ramp_up_seconds = stream_count // load.STREAM_STARTS_PER_SECOND
    stats = _run_load(
        server,
        load.read_websocket_stream,
        stream_count,
        events_per_second,
        lanes_per_run=lanes_per_run,
        connection=connection,
        duration_seconds=max(20, 2 * ramp_up_seconds),
    )
    print(
        f"{stream_count:5} x {events_per_second}, {lanes_per_run} lanes per run: "
        f"{stats.cpu_microseconds_per_event:5.1f} us per event, p99 {stats.p99_delay_ms:6.1f} ms, "
        f"{stats.lost_count} lost, {stats.peak_memory_mb:.0f} MB",
        flush=True,
    )


def benchmark_capacity(_options: Options) -> None:
    with processes.start_provider() as url, processes.start_sidecall(url) as server:
        run_warmup(server, load.read_websocket_stream, "openai-chat")
        for stream_count, lanes_per_run in ((40, 4), (400, 4), (600, 4), (1000, 4), (1000, 1)):
            _print_capacity(server, stream_count, lanes_per_run)


def benchmark_delay(base_stream_count: int, options: Options) -> None:
    stream_count = options.scale_count(base_stream_count)
    with processes.start_provider() as url:
        connection_toml = processes.format_connection("load", "openai-chat", url)
        if stream_count > _DEFAULT_MAX_CONCURRENCY:
            connection_toml += f"max_concurrency = {stream_count}\n"
        with processes.start_sidecall(url, connection_toml) as server:
            run_warmup(server, load.read_websocket_stream, "load")
            _print_capacity(server, stream_count, lanes_per_run=4, connection="load")


def benchmark_dialects(_options: Options) -> None:
    with processes.start_provider() as url, processes.start_sidecall(url) as server:
        for dialect in STREAM_FORMATS:
            run_warmup(server, load.read_websocket_stream, dialect)
            is_text_only = dialect in DIALECTS_WITHOUT_ARGUMENT_DELTAS
            for kind in ("text",) if is_text_only else ("text", "arguments"):
                stats = _run_load(
                    server, load.read_websocket_stream, 40, 50, connection=dialect, delta_kind=kind
                )
                stats.require_all_deltas()
                print_row(f"{dialect}, {kind}: CPU per event, us", stats.cpu_microseconds_per_event)
