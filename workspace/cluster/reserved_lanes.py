"""Executes the queued lanes that are reserved for this worker, because it holds their state.

Any worker can receive a run's job, and skips such lanes. If their worker has stopped, the
reservation expires, and recovery interrupts them and records the loss.
"""

from workspace.runs.execution import run_executor
from workspace.runs.execution.session_registry import get_session_registry
from workspace.runs.models import Lane
from workspace.runtime import db_executor, leases, tasks

_POLL_SECONDS = 0.2


async def _start_reserved_lanes() -> None:
    if not get_session_registry().has_held_sessions:
        return
    reserved_lanes = Lane.objects.filter(
        lease__isnull=False, process=leases.PROCESS_ID, claim=None, status=Lane.Status.QUEUED
    )
    run_ids = reserved_lanes.order_by().values_list("run_id", flat=True).distinct()
    for run_id in await db_executor.run_read(list, run_ids):
        tasks.spawn_task(run_executor.execute_run(run_id))


async def poll_reserved_lanes() -> None:
    await tasks.run_periodically(_POLL_SECONDS, _start_reserved_lanes)
