"""Garbage collector and GIL settings that keep stream latency low."""

import asyncio
import gc
import sys
import time

_IDLE_CPU_FRACTION = 0.05


def tune_interpreter() -> None:
    """Call once, after every module has been imported."""
    gc.collect()
    gc.freeze()
    # The event loop releases the GIL at every read and write, and waits this long to reacquire it.
    sys.setswitchinterval(0.0005)


async def collect_garbage_when_idle() -> None:
    """Run full collections only when idle, since one pauses hundreds of streams for 200 ms."""
    while True:
        cpu_time_before = time.process_time()
        await asyncio.sleep(1)
        if gc.get_count()[2] and time.process_time() - cpu_time_before < _IDLE_CPU_FRACTION:
            gc.collect()
