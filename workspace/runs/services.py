"""Creates, starts, cancels and deletes runs, for the API, the pages and the command line."""

from copy import copy
from dataclasses import replace
from typing import TypedDict, Unpack
from uuid import UUID, uuid4

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.db.models import F

from workspace.common import json_fragments
from workspace.common.errors import BadInput
from workspace.common.limits import MAX_RUN_BYTES
from workspace.providers import services as providers
from workspace.runs import cache_eviction, columns, estimates, executors, lane_sessions, run_rows
from workspace.runs.execution import lane_state, run_executor
from workspace.runs.execution.column_target import ColumnTarget
from workspace.runs.execution.lane_executor import LaneTarget
from workspace.runs.execution.run_executor import PreparedRun
from workspace.runs.execution.session_registry import get_session_registry
from workspace.runs.execution.shared_registry import get_shared_registry
from workspace.runs.models import Lane, Run, Turn
from workspace.runtime import db_executor, leases, tasks
from workspace.spec.models import Spec, parse_spec


def get_spec(run: Run) -> Spec:
    return parse_spec(run.spec)


def get_lane(run: Run, lane_id: UUID) -> Lane:
    if lane := run.lanes.filter(id=lane_id).first():
        return lane
    raise BadInput(f"Lane {lane_id} was not found in this run.", pointer="/lane")


def check_run_size(request_size: int, spec: Spec) -> None:
    """Raise `BadInput` if the run's requests would total more than `MAX_RUN_BYTES`.

    Their content is stored once, but each lane holds its request in memory while it is sent.
    """
    lane_count = len(spec.models) * spec.repeats
    if request_size * lane_count > MAX_RUN_BYTES:
        raise BadInput(
            f"Run too large: {request_size / 2**20:.2f} MB per request in {lane_count} lanes "
            f"exceeds the limit of {MAX_RUN_BYTES >> 20} MB. "
            "Use fewer `models` or `repeats`."
        )


def _check_auxiliary_models(owner: User, spec: Spec) -> None:
    """Reject an unusable simulated user or judge before any lane's request is paid for."""
    models_by_pointer = {
        "/simulated_user/model": spec.simulated_user.model if spec.simulated_user else None,
        "/judge": spec.judge if spec.judge and spec.rubrics else None,
    }
    for pointer, model in models_by_pointer.items():
        try:
            if model and (problem := providers.resolve_endpoint(owner, model).problem):
                raise BadInput(problem)
        except BadInput as error:
            raise BadInput(f"{pointer}: {error}", pointer=pointer) from None


def _resolve_columns(owner: User, spec: Spec) -> list[ColumnTarget]:
    if not spec.models:
        raise BadInput("`models` must contain at least one model.", pointer="/models")
    if not spec.initial_messages:
        raise BadInput("Either `prompt` or `messages` is required.", pointer="/prompt")
    _check_auxiliary_models(owner, spec)
    return [ColumnTarget(*columns.resolve_column(owner, spec, column)) for column in spec.models]


class RunOptions(TypedDict, total=False):
    kind: str
    blind: bool
    run_tools: bool
    is_imported: bool
    isolated_servers: list[str]


def create_run(
    owner: User, spec: Spec, *, claim: bool = False, **options: Unpack[RunOptions]
) -> PreparedRun:
    """Store a run without starting it.

    With `claim`, this process claims the lanes, and the caller must pass the result to
    `run_executor.execute_claimed_lanes`. Otherwise they wait for `run_executor.enqueue_run`.
    """
    spec = executors.import_tools(owner, spec)
    targets = _resolve_columns(owner, spec)
    tool_executors = executors.resolve_executors(owner, spec, options.get("isolated_servers"))
    executors.check_executors(tool_executors)
    run, lanes = run_rows.build_rows(owner, spec, [target.endpoint for target in targets])
    check_run_size(len(json_fragments.encode_json(run.spec)), spec)
    for name, value in options.items():
        setattr(run, name, value)
    run.auto_approve = not run.is_imported and any(item.auto_approve for item in tool_executors)
    run.isolated_servers = executors.list_isolated_servers(tool_executors)
    has_sessions = any(executor.scope == "lane" for executor in tool_executors)
    local_claim = (uuid4(), leases.PROCESS_ID, leases.compute_expiry())
    claim_fields = local_claim if claim else (None, *lane_state.build_queued_lease())
    for lane in lanes:
        lane.claim, lane.process, lane.lease = claim_fields
        if has_sessions:
            lane.session = lane_sessions.build_session()
    db_executor.write_and_wait(lambda: run_rows.insert_rows(run, spec, lanes))
    entries: list[tuple[Lane, list[Turn], LaneTarget]] = [
        (lane, [], targets[lane.column]) for lane in lanes
    ]
    return PreparedRun(run, spec, entries, tool_executors)


def start_run(owner: User, spec: Spec, **options: Unpack[RunOptions]) -> PreparedRun:
    """Store a run and execute it in the background. The returned lanes remain `queued`."""
    prepared = create_run(owner, spec, claim=not settings.CLUSTER, **options)
    if settings.CLUSTER:
        run_executor.enqueue_run(prepared.run)
    else:
        # The executor mutates its lanes on other threads, so it gets copies.
        lanes = [(copy(lane), turns, target) for lane, turns, target in prepared.lanes]
        for lane, *_ in lanes:
            lane.session = lane.session and lane_sessions.build_session()
        tasks.spawn_on_commit(run_executor.execute_claimed_lanes, replace(prepared, lanes=lanes))
    return prepared


def _stop_local_lanes(run_id: UUID, lane_ids: set[UUID]) -> None:
    tasks.call_soon(run_executor.stop_local_lanes, run_id, lane_ids)


def cancel_run(run: Run, lane_id: UUID | None = None) -> None:
    lanes = run.lanes.filter(id=get_lane(run, lane_id).id) if lane_id else run.lanes.all()
    active_lanes = lanes.filter(status__in=Lane.ACTIVE)
    # Cancel the requests first, so that billing stops even if the database is not writable.
    _stop_local_lanes(run.id, set(active_lanes.values_list("id", flat=True)))
    with transaction.atomic():
        lane_state.lock_run(run.id)
        unclaimed_lanes = active_lanes.filter(claim=None)
        unclaimed_lanes.exclude(previous_head=None).update(
            head=F("previous_head"), pending_messages=None
        )
        if unclaimed_lanes.update(status=Lane.Status.CANCELLED, lease=None, seq=F("seq") + 1):
            lane_state.update_outcome_and_notify(run.id)
        active_lanes.update(stop_asked=True)


def set_run_tools(run: Run, run_tools: bool) -> None:
    """Set `run_tools` for future calls. Calls that are already waiting still need approval.

    The user's choice replaces the environment's `auto_approve`.
    """
    run.run_tools, run.auto_approve = run_tools, False
    Run.objects.filter(id=run.id).update(run_tools=run_tools, auto_approve=False)


def delete_run(run: Run) -> None:
    run_id = run.id
    _stop_local_lanes(run_id, set(run.lanes.values_list("id", flat=True)))
    with transaction.atomic():
        lane_state.lock_run(run_id)
        run.delete()
        lane_state.update_outcome_and_notify(run_id)
    tasks.call_soon(get_session_registry().close_run, run_id)
    tasks.call_soon(get_shared_registry().close_run, run_id)
    cache_eviction.evict_owner(run.owner_id)


def estimate_run(owner: User, spec: Spec, *, run_tools: bool = False) -> estimates.CostEstimate:
    """Estimate the cost of a new run of `spec`, and list the models with no known price."""
    return estimates.estimate_new_run(owner, spec, run_tools=run_tools)
