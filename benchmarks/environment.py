"""CPU per environment call, and processes and memory for 1,000 instances."""

import asyncio
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.options import Options
from benchmarks.reporting import print_row
from workspace.connections.environment_definitions import (
    EnvironmentDefinition,
    parse_environment_options,
)
from workspace.executors.environments.pool import EnvironmentPool

SHOP_SOURCE = """
from pydantic import BaseModel

class Refund(BaseModel):
    order_id: str
    amount: float

class Shop:
    def __init__(self, order_count: int = 20):
        self.orders = {
            f"A{index}": {"status": "delivered", "items": ["lamp", "desk"], "refunded": 0.0}
            for index in range(order_count)
        }

    def refund_order(self, refund: Refund) -> dict:
        self.orders[refund.order_id]["refunded"] += refund.amount
        return self.orders[refund.order_id]

    def get_state(self) -> dict:
        return self.orders
"""
ARGUMENTS = {"refund": {"order_id": "A1", "amount": 1}}
CALLS_PER_INSTANCE = 3


def measure_cpu_ms() -> float:
    """Return the CPU time of this process and its descendants, including those that have exited."""
    parent = psutil.Process()
    return 1000 * sum(
        sum(process.cpu_times()[:4]) for process in (parent, *parent.children(recursive=True))
    )


async def measure_calls(
    definition: EnvironmentDefinition, call_count: int, order_count: int
) -> None:
    pool = EnvironmentPool()
    instance = pool.create_instance(definition, {"order_count": order_count})
    with instance.pin():
        await instance.call("refund_order", ARGUMENTS)
        start_cpu_ms = measure_cpu_ms()
        for _ in range(call_count):
            result = await instance.call("refund_order", ARGUMENTS)
        cpu_ms = measure_cpu_ms() - start_cpu_ms
    await pool.close()
    assert result.state["A1"]["refunded"] == call_count + 1
    print_row(f"CPU per call, {order_count} records of state (ms)", cpu_ms / call_count)


async def measure_instances(definition: EnvironmentDefinition, instance_count: int) -> None:
    pool = EnvironmentPool()

    async def run_instance() -> None:
        instance = pool.create_instance(definition)
        with instance.pin():
            for _ in range(CALLS_PER_INSTANCE):
                result = await instance.call("refund_order", ARGUMENTS)
        instance.close()
        assert result.state["A1"]["refunded"] == CALLS_PER_INSTANCE

    start_time, start_cpu_ms = time.perf_counter(), measure_cpu_ms()
    instances = asyncio.gather(*(run_instance() for _ in range(instance_count)))
    peak_process_count = peak_bytes = 0
    while not instances.done():
        await asyncio.wait([instances], timeout=0.5)
        descendants = psutil.Process().children(recursive=True)
        peak_process_count = max(peak_process_count, len(descendants))
        with suppress(psutil.Error):  # a process exited during the sample
            total_bytes = sum(process.memory_full_info().pss for process in descendants)
            peak_bytes = max(peak_bytes, total_bytes)
    await instances
    await pool.close()
    print_row(f"{instance_count:,} instances at once (s)", time.perf_counter() - start_time)
    print_row("  CPU per instance (ms)", (measure_cpu_ms() - start_cpu_ms) / instance_count)
    print_row("  peak processes, including supervisors", peak_process_count)
    print_row("  peak memory of those processes (MB, PSS)", peak_bytes / 2**20)


def benchmark_pool(options: Options) -> None:
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "shop.py").write_text(SHOP_SOURCE)
        definition = parse_environment_options(["shop=shop.py:Shop"], Path(directory))["shop"]
        for order_count in (20, 200):
            asyncio.run(measure_calls(definition, options.scale_count(2000), order_count))
        asyncio.run(measure_instances(definition, options.scale_count(1000)))
