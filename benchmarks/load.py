"""Load generator: opens streams on a server, and measures the delay of each delta."""

import asyncio
import gc
import statistics
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

import aiohttp
import uvloop

from benchmarks import peers
from benchmarks.processes import ServerProcess
from benchmarks.provider import DELTA_PATTERN
from benchmarks.wire_formats import NOTE_TOOL_NAME
from benchmarks.workloads import JsonObject, to_chat_tools

STREAM_STARTS_PER_SECOND = 100
_NOTE_TOOL: JsonObject = {
    "name": NOTE_TOOL_NAME,
    "description": "Keep a note.",
    "parameters": {"type": "object", "properties": {"note": {"type": "string"}}},
}
_MESSAGES = [{"role": "user", "content": "Take a note."}]
_CHAT_FIELDS = {"messages": _MESSAGES, "tools": to_chat_tools([_NOTE_TOOL])}
_SHORT_REQUEST_CONCURRENCY = 8


@dataclass
class StreamStatistics:
    delays: list[float] = field(default_factory=list)
    first_delta_delays: list[float] = field(default_factory=list)
    cpu_seconds: float = 0.0
    peak_memory_mb: float = 0.0
    expected_count: int = 0

    def record_deltas(self, text: str, seen_ids: set[str]) -> None:
        """Record each delta in `text` once: the frame that ends a turn repeats the arguments."""
        now = time.monotonic()
        for stream_id, index, send_time in DELTA_PATTERN.findall(text):
            if (delta_id := f"{stream_id}.{index}") not in seen_ids:
                seen_ids.add(delta_id)
                self.delays.append(now - float(send_time))
                if index == "0":
                    self.first_delta_delays.append(self.delays[-1])

    def require_all_deltas(self) -> None:
        if self.lost_count:
            raise RuntimeError(f"{self.lost_count} of {self.expected_count} deltas were lost.")

    @property
    def lost_count(self) -> int:
        return self.expected_count - len(self.delays)

    @property
    def cpu_microseconds_per_event(self) -> float:
        return self.cpu_seconds / self.expected_count * 1e6

    @property
    def p99_delay_ms(self) -> float:
        return statistics.quantiles(self.delays, n=100)[98] * 1000


# Called with the session, the model, the lane count and the statistics to update.
StreamReader = Callable[
    [aiohttp.ClientSession, str, int, StreamStatistics], Coroutine[Any, Any, None]
]


async def read_websocket_stream(
    session: aiohttp.ClientSession, model: str, lane_count: int, stats: StreamStatistics
) -> None:
    spec = {"models": [model] * lane_count, **_CHAT_FIELDS}
    async with session.post("/api/runs", json=spec) as response:
        run = await response.json()
    seen_ids: set[str] = set()
    async with session.ws_connect(f"/ws/runs/{run['id']}") as websocket:
        async for frame in websocket:
            stats.record_deltas(frame.data, seen_ids)


async def _read_event_stream(response: aiohttp.ClientResponse, stats: StreamStatistics) -> None:
    seen_ids: set[str] = set()
    async for line in response.content:
        stats.record_deltas(line.decode(), seen_ids)


async def read_chat_stream(
    session: aiohttp.ClientSession, model: str, _lane_count: int, stats: StreamStatistics
) -> None:
    body = {"model": model, "stream": True, **_CHAT_FIELDS}
    async with session.post("/v1/chat/completions", json=body) as response:
        await _read_event_stream(response, stats)


def to_anthropic_tools(tools: list[JsonObject]) -> list[JsonObject]:
    return [
        {
            "name": tool["name"],
            "description": tool["description"],
            "input_schema": tool["parameters"],
        }
        for tool in tools
    ]


async def read_rust_gateway_stream(
    session: aiohttp.ClientSession, model: str, _lane_count: int, stats: StreamStatistics
) -> None:
    body = {"model": model, "stream": True, "max_tokens": 4096, "messages": _MESSAGES}
    body["tools"] = to_anthropic_tools([_NOTE_TOOL])
    async with session.post("/v1/messages", json=body) as response:
        peers.require_rust_gateway(response.headers)
        await _read_event_stream(response, stats)


async def _raise_for_error(response: aiohttp.ClientResponse) -> None:
    if not response.ok:
        raise RuntimeError(f"{response.url}: {response.status} {(await response.text())[:1000]}")


def create_session(server: ServerProcess) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        server.url,
        headers={"authorization": f"Bearer {server.token}"},
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=None),
        raise_for_status=_raise_for_error,
    )


def measure_streams(
    server: ServerProcess,
    read_stream: StreamReader,
    model: str,
    stream_count: int,
    event_count: int,
    lanes_per_run: int = 1,
) -> StreamStatistics:
    """The CPU time includes starting and storing each stream."""
    run_count = max(1, stream_count // lanes_per_run)
    stats = StreamStatistics(expected_count=run_count * lanes_per_run * event_count)

    async def monitor_memory() -> None:
        while True:
            stats.peak_memory_mb = max(stats.peak_memory_mb, server.process.memory_info().rss / 1e6)
            await asyncio.sleep(1)

    async def run_streams() -> None:
        monitor_task = asyncio.create_task(monitor_memory())
        async with create_session(server) as session, asyncio.TaskGroup() as tasks:
            for _ in range(run_count):
                tasks.create_task(read_stream(session, model, lanes_per_run, stats))
                await asyncio.sleep(lanes_per_run / STREAM_STARTS_PER_SECOND)
        monitor_task.cancel()

    gc.disable()  # A collection in this process would be measured as server delay.
    initial_cpu_seconds = server.get_cpu_seconds()
    uvloop.run(run_streams())
    stats.cpu_seconds = server.get_cpu_seconds() - initial_cpu_seconds
    gc.enable()
    return stats


def measure_first_delta_ms(server: ServerProcess, read_stream: StreamReader, model: str) -> float:
    """Return the median delay of the first delta, over 30 sequential streams."""
    stats = StreamStatistics()

    async def run_streams() -> None:
        async with create_session(server) as session:
            for _ in range(30):
                await read_stream(session, model, 1, stats)

    uvloop.run(run_streams())
    return statistics.median(stats.first_delta_delays) * 1000


def measure_short_request_cpu_ms(server: ServerProcess, model: str, request_count: int) -> float:
    """Return the CPU milliseconds per non-streaming request."""

    async def send_requests(session: aiohttp.ClientSession) -> None:
        body = {"model": model, **_CHAT_FIELDS}
        for _ in range(request_count // _SHORT_REQUEST_CONCURRENCY):
            async with session.post("/v1/chat/completions", json=body) as response:
                assert (await response.json())["choices"][0]["message"]["tool_calls"]

    async def run_clients() -> None:
        async with create_session(server) as session, asyncio.TaskGroup() as tasks:
            for _ in range(_SHORT_REQUEST_CONCURRENCY):
                tasks.create_task(send_requests(session))

    initial_cpu_seconds = server.get_cpu_seconds()
    uvloop.run(run_clients())
    return (server.wait_until_idle() - initial_cpu_seconds) / request_count * 1000
