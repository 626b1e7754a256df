"""A bounded pool of host processes, and the instances that lanes create in them.

    instance = pool.create_instance(definition, {"balance": 100})
    with instance.pin():  # while the lane is working
        result = await instance.call("refund_order", {"order_id": "A114"})
    instance.close()

A pool and its instances belong to one event loop, and are not thread-safe.
"""

import asyncio
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from workspace.common.json_text import Json, JsonObject
from workspace.common.limits import MAX_ENVIRONMENT_PROCESSES
from workspace.connections.environment_definitions import EnvironmentDefinition
from workspace.executors.environments.catalog import EnvironmentDescription, ToolCatalog
from workspace.executors.environments.errors import EnvironmentFailure, StateLost
from workspace.executors.environments.process import HostProcess
from workspace.executors.environments.slots import FairSemaphore

IDLE_TIMEOUT_SECONDS = 1800.0
MIN_IDLE_SECONDS = 2.0  # before an instance is evicted for a waiting one
SPARE_TIMEOUT_SECONDS = 60.0  # for a process without an instance
# Libraries' caches retain unloaded classes, so a process's memory grows with each import.
_MAX_LOADS_PER_PROCESS = 100
_RESET_TIMEOUT_SECONDS = 5
_SHUTDOWN_REASON = "Sidecall was stopped"


@dataclass(frozen=True, slots=True)
class CallResult:
    content: Json  # the return value, or the error message
    is_error: bool
    state: Json  # the value of `get_state()` after the call; None if the class has none
    traceback: str = ""  # for the owner only
    redactions: tuple[str, ...] = ()  # the source of each credential removed from `content`


class EnvironmentInstance:
    """One lane's object. It occupies a process from `start` until it is closed or evicted."""

    def __init__(
        self,
        pool: "EnvironmentPool",
        definition: EnvironmentDefinition,
        config: JsonObject,
        group: Hashable,
    ) -> None:
        self.definition = definition
        self.state: Json = None  # the last value of `get_state()`; treat it as immutable
        self.lost_reason: str | None = None  # set once the instance can no longer be used
        self.on_lost: Callable[[str], None] | None = None  # called once, with `lost_reason`
        self._pool = pool
        self._config = config
        self._group = group
        self._process: HostProcess | None = None
        self._pin_count = 0
        self._lock = asyncio.Lock()

    @contextmanager
    def pin(self) -> Iterator[None]:
        """Prevent eviction inside the block. Reentrant; it neither starts the instance nor waits.

        To avoid deadlock, never wait inside the block for the user or for another instance.
        """
        self._pin_count += 1
        self._pool._idle_since.pop(self, None)
        try:
            yield
        finally:
            self._pin_count -= 1
            if not self._pin_count and self._process:
                self._pool._mark_idle(self)

    async def start(self) -> None:
        """Wait for a process, import the target and construct the object, unless that is done.

        Raise EnvironmentFailure or StateLost.
        """
        with self.pin():
            async with self._lock:
                await self._ensure_started()

    async def call(self, name: str, arguments: Json) -> CallResult:
        """Execute a tool, after `start` if necessary. Concurrent calls run in FIFO order.

        StateLost means that the call was not executed. After EnvironmentFailure it may have been,
        and the instance is lost. So it is if a running call is cancelled.
        """
        with self.pin():
            async with self._lock:
                process = await self._ensure_started()
                request = {"operation": "call", "name": name, "arguments": arguments}
                with self._close_on_error():
                    response = await self._send(process, request, f"The call to {name}", "timeout")
                    if "error" in response:
                        message, redactions = process.redact_value(response["error"])
                        traceback = process.redact_error(response["traceback"])
                        return CallResult(message, True, self.state, traceback, redactions)
                    value, redactions = process.redact_value(process.parse_json(response["result"]))
                    return CallResult(value, False, self.state, "", redactions)

    def close(self, reason: str = "the instance was closed") -> None:
        """Discard the object and free its process, which kills a running call. Idempotent."""
        self.lost_reason = self.lost_reason or reason
        if process := self._process:
            self._process = None
            if self._lock.locked():
                process.kill()
            self._pool._release_process(self, process)
        if on_lost := self.on_lost:
            self.on_lost = None
            on_lost(self.lost_reason)

    async def _ensure_started(self) -> HostProcess:
        if self._process and not self._process.is_running:
            self.close("its process exited between calls")
        self._raise_if_lost()
        if self._process:
            return self._process
        try:
            process = self._process = await self._pool._acquire_process(self, self._group)
        except EnvironmentFailure:
            self.close("its import failed")
            raise
        with self._close_on_error():
            self._raise_if_lost()  # it was closed while it waited
            request = {"operation": "start", "config": self._config}
            await self._send(process, request, "The constructor", "start_timeout")
            self._raise_if_lost()
        return process

    async def _send(
        self, process: HostProcess, request: JsonObject, label: str, timeout_key: str
    ) -> JsonObject:
        response = await process.send_request(request, label, timeout_key)
        if "state" in response:
            self.state, _ = process.redact_value(process.parse_json(response["state"]))
        return response

    def _raise_if_lost(self) -> None:
        if self.lost_reason:
            raise StateLost(self.definition.name, self.lost_reason)

    @contextmanager
    def _close_on_error(self) -> Iterator[None]:
        try:
            yield
        except asyncio.CancelledError:
            self.close("a running call was cancelled")
            raise
        except BaseException:
            self.close("the environment failed")
            raise


class EnvironmentPool:
    """Runs at most `max_processes` hosts, each with one instance at a time."""

    def __init__(
        self,
        max_processes: int = MAX_ENVIRONMENT_PROCESSES,
        *,
        idle_timeout: float = IDLE_TIMEOUT_SECONDS,
        min_idle_seconds: float = MIN_IDLE_SECONDS,
        spare_timeout: float = SPARE_TIMEOUT_SECONDS,
    ) -> None:
        self._idle_timeout = idle_timeout
        self._min_idle_seconds = min_idle_seconds
        self._spare_timeout = spare_timeout
        self._catalog = ToolCatalog()
        # A slot is held from before a process is chosen until it is reset or has exited.
        self._slots = FairSemaphore(max_processes, on_wait=self._evict_expired)
        self._instances: set[EnvironmentInstance] = set()  # those that have a process
        # Both are ordered by their values, which are monotonic times.
        self._idle_since: dict[EnvironmentInstance, float] = {}
        self._spare_since: dict[HostProcess, float] = {}
        self._cleanup_tasks: set[asyncio.Task[bool]] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._is_closed = False

    async def describe(self, definition: EnvironmentDefinition) -> EnvironmentDescription:
        """Return the tools, without constructing an object. Raise EnvironmentFailure."""
        return await self._catalog.describe(definition)

    def create_instance(
        self,
        definition: EnvironmentDefinition,
        config: JsonObject | None = None,
        *,
        group: Hashable = None,
    ) -> EnvironmentInstance:
        """Return an instance without starting it. Waiting `group`s, such as runs, take turns."""
        return EnvironmentInstance(self, definition, config or {}, group)

    def shut_down(self) -> None:
        """Close every instance and stop every process, without waiting. Waiters get StateLost."""
        self._is_closed = True
        for instance in list(self._instances):
            instance.close(_SHUTDOWN_REASON)
        self._evict_expired()

    async def close(self) -> None:
        """Call `shut_down`, and wait until the processes have exited."""
        self.shut_down()
        while self._cleanup_tasks:
            await asyncio.wait(self._cleanup_tasks)

    async def _acquire_process(self, instance: EnvironmentInstance, group: Hashable) -> HostProcess:
        """Return a process in which the target has just been imported."""
        definition = instance.definition
        await self._slots.acquire(group)
        process = None
        try:
            self._check_usable(instance)
            if process := self._take_spare(definition):
                # A library may reject a second import, as a metrics registry does.
                with suppress(EnvironmentFailure):
                    if process.definition == definition and process.is_running:
                        await process.load_target()
                        return self._assign_process(instance, process)
                await process.stop()
            process = HostProcess(definition)
            await process.load_target()
            return self._assign_process(instance, process)
        except BaseException:
            if process:
                process.kill()
                self._release_process(instance, process)
            else:
                self._slots.release()
                self._evict_expired()
            raise

    def _check_usable(self, instance: EnvironmentInstance) -> None:
        if self._is_closed:
            instance.close(_SHUTDOWN_REASON)
        instance._raise_if_lost()

    def _assign_process(self, instance: EnvironmentInstance, process: HostProcess) -> HostProcess:
        self._check_usable(instance)
        self._instances.add(instance)
        return process

    def _take_spare(self, definition: EnvironmentDefinition) -> HostProcess | None:
        """Return a spare process for `definition`, or one to replace if the pool is full."""
        spares = list(self._spare_since)
        candidates = [process for process in reversed(spares) if process.definition == definition]
        if len(spares) > self._slots.free_count:
            candidates.append(spares[0])
        if not candidates:
            return None
        del self._spare_since[candidates[0]]
        return candidates[0]

    def _release_process(self, instance: EnvironmentInstance, process: HostProcess) -> None:
        self._instances.discard(instance)
        self._idle_since.pop(instance, None)
        self._start_cleanup(process, needs_reset=True)

    def _start_cleanup(self, process: HostProcess, *, needs_reset: bool) -> None:
        """Reset or stop `process` in the background, and then release one slot."""
        task = asyncio.create_task(self._clean_up(process, needs_reset))
        self._cleanup_tasks.add(task)

        def finish_cleanup(task: asyncio.Task[bool]) -> None:
            self._cleanup_tasks.discard(task)
            if not task.cancelled() and not task.exception() and task.result():
                self._spare_since[process] = time.monotonic()
            else:
                process.kill()
            self._slots.release()
            self._evict_expired()

        task.add_done_callback(finish_cleanup)

    async def _clean_up(self, process: HostProcess, needs_reset: bool) -> bool:
        """Return True if `process` can host another instance. Otherwise stop it."""
        is_clean = not needs_reset
        if needs_reset and process.is_running:
            with suppress(EnvironmentFailure, TimeoutError):
                async with asyncio.timeout(_RESET_TIMEOUT_SECONDS):
                    request = {"operation": "reset"}
                    response = await process.send_request(request, "The reset", "start_timeout")
                is_clean = response["is_reusable"]
            has_capacity = process.load_count < _MAX_LOADS_PER_PROCESS
            if is_clean and has_capacity and process.definition.reuse_processes:
                return True
        await process.stop(wait_for_exit=is_clean)
        return False

    def _mark_idle(self, instance: EnvironmentInstance) -> None:
        self._idle_since[instance] = time.monotonic()
        self._evict_expired()

    def _evict_expired(self) -> None:
        """Evict the instances and spare processes that are due, and set a timer for the next."""
        now = time.monotonic()
        delays = []
        for instance, since in list(self._idle_since.items()):
            # Each running cleanup is about to release a slot.
            is_needed = self._slots.waiter_count > len(self._cleanup_tasks)
            if now - since >= self._idle_timeout:
                instance.close(f"it was idle for {self._idle_timeout:g} seconds")
            elif is_needed and now - since >= self._min_idle_seconds:
                instance.close("it was idle while other lanes waited for a process")
            else:
                timeout = self._min_idle_seconds if is_needed else self._idle_timeout
                delays.append(since + min(timeout, self._idle_timeout) - now)
                break
        for process, since in list(self._spare_since.items()):
            if not self._is_closed and now - since < self._spare_timeout:
                delays.append(since + self._spare_timeout - now)
                break
            # Without a free slot, a waiter that has just acquired one is about to take the spare.
            if self._slots.try_acquire():
                del self._spare_since[process]
                self._start_cleanup(process, needs_reset=False)
        if self._timer:
            self._timer.cancel()
        if delays:
            self._timer = asyncio.get_running_loop().call_later(min(delays), self._evict_expired)
