"""Executes a run's queued lanes concurrently in this process, and renews their leases."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from uuid import UUID

from workspace.common.errors import BadInput
from workspace.executors.interface import SessionExecutor
from workspace.runs import columns, turns
from workspace.runs.execution import lane_state
from workspace.runs.execution.column_target import ColumnTarget
from workspace.runs.execution.lane_executor import LaneExecutor, LaneTarget, PermitFactory
from workspace.runs.execution.session_registry import get_session_registry
from workspace.runs.execution.shared_registry import pin_sessions
from workspace.runs.execution.sibling_lanes import SiblingLanes
from workspace.runs.executors import resolve_executors
from workspace.runs.models import Lane, Run, Turn
from workspace.runtime import db_executor, leases
from workspace.runtime.job_queue import Job, submit_job
from workspace.runtime.lease_renewal import Lease, hold_leases
from workspace.runtime.runtime import Component, get_runtime
from workspace.spec.models import Spec, parse_spec

# The polling interval for stop requests made by other processes.
_STOP_POLL_SECONDS = 0.5


@dataclass(frozen=True, slots=True)
class PreparedRun:
    """A stored run with what is needed to execute it: each lane's earlier turns and target."""

    run: Run
    spec: Spec
    lanes: list[tuple[Lane, list[Turn], LaneTarget]]
    tool_executors: list[SessionExecutor]


class LaneExecutorRegistry(Component):
    """The lanes that this process is executing. Use it on the event loop."""

    def __init__(self) -> None:
        self._lanes_by_run: dict[UUID, set[LaneExecutor]] = {}
        self._stop_poller: asyncio.Task[None] | None = None

    def has_run(self, run_id: UUID) -> bool:
        return run_id in self._lanes_by_run

    def list_lanes(self, run_id: UUID | None = None) -> list[LaneExecutor]:
        if run_id:
            return list(self._lanes_by_run.get(run_id, ()))
        return [lane for lanes in self._lanes_by_run.values() for lane in lanes]

    def interrupt(self) -> None:
        for executor in self.list_lanes():
            executor.request_stop(Lane.Status.INTERRUPTED)

    async def execute_lane(self, executor: LaneExecutor) -> None:
        """Run `executor`, while renewing its lease and polling for a stop request."""
        lane = executor.lane
        run_lanes = self._lanes_by_run.setdefault(executor.run.id, set())
        run_lanes.add(executor)
        if self._stop_poller is None or self._stop_poller.done():
            self._stop_poller = asyncio.create_task(self._poll_stop_requests())
        interrupt_lane = partial(executor.request_stop, Lane.Status.INTERRUPTED)
        try:
            with hold_leases(Lease(Lane, lane.id, lane.claim, on_lost=interrupt_lane)):
                await executor.execute_turns()
        finally:
            run_lanes.remove(executor)
            if not run_lanes:
                del self._lanes_by_run[executor.run.id]

    async def _poll_stop_requests(self) -> None:
        while True:
            await asyncio.sleep(_STOP_POLL_SECONDS)
            if not self._lanes_by_run:
                return
            leased = Lane.objects.filter(lease__isnull=False, process=leases.PROCESS_ID).order_by()
            stop_requests = leased.filter(stop_asked=True).values_list("run_id", "id")
            with suppress(*db_executor.UNAVAILABLE_ERRORS):
                for run_id, lane_id in await db_executor.run_read(list, stop_requests):
                    stop_local_lanes(run_id, [lane_id])


def is_running_locally(run_id: UUID) -> bool:
    return get_runtime().get_component(LaneExecutorRegistry).has_run(run_id)


def list_lane_executors(run_id: UUID | None = None) -> list[LaneExecutor]:
    return get_runtime().get_component(LaneExecutorRegistry).list_lanes(run_id)


def stop_local_lanes(run_id: UUID, lane_ids: Collection[UUID]) -> None:
    for executor in list_lane_executors(run_id):
        if executor.lane.id in lane_ids:
            executor.request_stop(Lane.Status.CANCELLED)


def claim_run(run_id: UUID, cached_spec: Spec | None = None) -> PreparedRun | None:
    """Claim the queued lanes of `run_id`, inside a transaction. Return None if there are none."""
    if not (lanes := lane_state.claim_lanes(run_id)):
        return None
    run = Run.objects.select_related("owner").get(id=run_id)
    spec = cached_spec or parse_spec(run.spec)
    targets: dict[int, LaneTarget] = {}
    for column in {lane.column for lane in lanes}:
        try:
            targets[column] = ColumnTarget(
                *columns.resolve_column(run.owner, spec, spec.models[column])
            )
        except BadInput as error:
            targets[column] = error
    entries = [(lane, turns.load_path(lane), targets[lane.column]) for lane in lanes]
    return PreparedRun(run, spec, entries, resolve_executors(run.owner, spec, run.isolated_servers))


async def execute_run(run_id: UUID | str, spec: Spec | None = None) -> None:
    """Claim and execute the queued lanes of `run_id`. Pass `spec` to avoid parsing it again."""
    claim_future = db_executor.run_write(claim_run, UUID(str(run_id)), spec)
    try:
        claimed = await asyncio.shield(claim_future)
    except asyncio.CancelledError:
        if claimed := await claim_future:
            await execute_claimed_lanes(claimed, stopped=True)
        raise
    if claimed:
        await execute_claimed_lanes(claimed)


RUN_JOB = Job("sidecall.execute_run", execute_run)


def enqueue_run(run: Run) -> None:
    """Submit a job that executes the queued lanes of `run` after the transaction commits."""
    submit_job(RUN_JOB, str(run.id))


async def execute_claimed_lanes(
    claimed: PreparedRun,
    acquire_permit: PermitFactory | None = None,
    *,
    stopped: bool = False,
    on_lane_done: Callable[[Lane, asyncio.Task[None]], None] | None = None,
) -> None:
    """Execute and store the lanes of `claimed`. Cancellation stops them, but still stores them."""
    runtime = get_runtime()
    siblings = SiblingLanes(claimed.run.id, [lane for lane, *_ in claimed.lanes])
    executors = [
        LaneExecutor(
            claimed.run, claimed.spec, *entry, siblings, acquire_permit, claimed.tool_executors
        )
        for entry in claimed.lanes
    ]
    execute_lane = runtime.get_component(LaneExecutorRegistry).execute_lane
    lane_tasks = [asyncio.create_task(execute_lane(executor)) for executor in executors]
    if on_lane_done:
        for executor, task in zip(executors, lane_tasks, strict=True):
            task.add_done_callback(partial(on_lane_done, executor.lane))
    all_done = asyncio.gather(*lane_tasks, return_exceptions=True)
    is_cancelled = False
    is_final = (
        bool(acquire_permit or claimed.run.blind)
        or not get_session_registry().retains_idle_sessions
    )
    with pin_sessions(claimed.run.id, claimed.tool_executors, is_final=is_final):
        while not all_done.done():
            if stopped or is_cancelled or runtime.is_shutting_down:
                status = (
                    Lane.Status.INTERRUPTED if runtime.is_shutting_down else Lane.Status.CANCELLED
                )
                for executor in executors:
                    executor.request_stop(status)
            try:
                await asyncio.wait([all_done])
            except asyncio.CancelledError:
                is_cancelled = True
    siblings.feed.lanes.clear()  # break the reference cycle, which would keep the run in memory
    for outcome in all_done.result():
        if isinstance(outcome, BaseException):
            raise outcome
    if is_cancelled:
        raise asyncio.CancelledError
