"""The job that executes a suite result. It creates one run for each case, on demand."""

import asyncio
import logging
import time
from collections import Counter, deque
from contextlib import suppress
from functools import partial
from math import ceil
from uuid import UUID

from django.db.models import F, Max, Q
from django.utils import timezone

from workspace.common import json_text
from workspace.common.errors import BadInput
from workspace.comparison.auxiliary_text import iter_roles
from workspace.comparison.error_causes import is_judged
from workspace.content.fields import load_content
from workspace.runs import conversation, serializers, services
from workspace.runs.execution import recovery, run_executor
from workspace.runs.models import Lane, Run, Turn
from workspace.runtime import db_executor, leases
from workspace.runtime.job_queue import Job
from workspace.runtime.lease_renewal import Lease, hold_leases
from workspace.suites import recording
from workspace.suites.admission import AdmissionController
from workspace.suites.case_specs import CaseSpecBuilder
from workspace.suites.cost_limit import CostLimit
from workspace.suites.models import LEASE_DURATION, Result, ResultCase
from workspace.suites.reports import result_json

logger = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 0.5
# After a stop, open requests are already paid for, so they get this long to finish.
_STOP_GRACE_SECONDS = 3.0
_MAX_OPEN_LANES = 2000
_MAX_CASES_PER_WRITE = 50


class _ResultDeletedError(Exception):
    """The result was deleted while its job was running, so the job exits without an error."""


async def execute_result(result_id: str, claim: str) -> None:
    """Execute the unjudged attempts of `result_id`. Do nothing if `claim` is no longer valid."""
    claimed_result = Result.objects.filter(id=result_id, claim=claim)
    if not await db_executor.run_write(
        claimed_result.update, process=leases.PROCESS_ID, lease=timezone.now() + LEASE_DURATION
    ):
        return
    error_message = ""
    try:
        with hold_leases(Lease(Result, UUID(result_id), UUID(claim), duration=LEASE_DURATION)):
            await db_executor.run_write(recovery.recover_at_startup)
            result = await db_executor.run_read(claimed_result.select_related("owner").get)
            await db_executor.run_read(load_content, [result])
            job = _SuiteJob(result, await db_executor.run_read(_load_cost_limit, result))
            await job.execute_cases()
        error_message = job.admission.describe_stops()
    except _ResultDeletedError:
        pass
    except BadInput as error:
        error_message = str(error)
    except db_executor.UNAVAILABLE_ERRORS as error:
        error_message = f"Database error: {error}."
    except Exception as error:
        logger.exception("Suite result %s failed", result_id)
        error_message = f"Internal error ({type(error).__name__}). See the server log."
    finally:
        await db_executor.run_write(
            claimed_result.update,
            claim=None,
            lease=None,
            error=json_text.sanitize_for_database(error_message),
        )


SUITE_JOB = Job("sidecall.execute_suite", execute_result)


def _load_cost_limit(result: Result) -> CostLimit | None:
    if result.max_cost is None:
        return None
    spent = sum(totals.spent for totals in result_json.load_totals(result.totals))
    priced_turns = Turn.objects.filter(lane__run__cases__result=result, cost__isnull=False)
    highest_costs = dict(priced_turns.values_list("lane__model").annotate(Max("cost")))
    lanes = Lane.objects.filter(run__cases__result=result).exclude(auxiliary=None).order_by()
    for state in lanes.values_list("auxiliary", flat=True).iterator():
        for _, usage in iter_roles(state):
            if (cost := usage["highest_cost"]) is not None:
                highest_costs[usage["model"]] = max(highest_costs.get(usage["model"], 0.0), cost)
    return CostLimit(result.max_cost, max(spent, result.committed_cost), highest_costs)


class _SuiteJob:
    """Each lane is its own task, so a slow model delays no other, up to `_MAX_OPEN_LANES`."""

    def __init__(self, result: Result, cost_limit: CostLimit | None) -> None:
        self.result = result
        self.claimed_result = Result.objects.filter(id=result.id, claim=result.claim)
        self.spec_builder = CaseSpecBuilder(result.defaults)
        self.admission = AdmissionController(
            result,
            cost_limit,
            lambda cost: db_executor.run_write(self.claimed_result.update, committed_cost=cost),
        )
        self.stopping = self.admission.stopping
        self.pending_case_ids: deque[int] = deque()
        self.changed_case_ids: set[int] = set()
        self.run_tasks: dict[UUID, asyncio.Task[None]] = {}
        self.lane_counts_by_column: Counter[int] = Counter()
        self.task_finished = asyncio.Event()
        self.lane_error: BaseException | None = None

    async def execute_cases(self) -> None:
        self.pending_case_ids += await db_executor.run_read(self._list_pending_case_ids)
        monitor_task = asyncio.create_task(self._monitor_progress())
        # Only the monitor records progress and detects a stop, so sending stops if it exits.
        monitor_task.add_done_callback(lambda _: self.stopping.set())
        try:
            await self._schedule_cases()
        except BaseException as error:
            self.stopping.set()
            if isinstance(error, asyncio.CancelledError):
                self._cancel_lanes()
            raise
        finally:
            while self.run_tasks:
                await asyncio.wait(self.run_tasks.values())
            monitor_task.cancel()
            await self._record_progress()
        with suppress(asyncio.CancelledError):
            await monitor_task
        if self.lane_error:
            raise self.lane_error

    def _list_pending_case_ids(self) -> list[int]:
        """Cases with an error come last, so that a permanent one cannot stop every resume."""
        cases = self.result.cases.filter(judged=False).values_list("id", flat=True)
        has_error = Q(attempts__contains='"outage"')
        return [*cases.exclude(has_error), *cases.filter(has_error)]

    async def _monitor_progress(self) -> None:
        """Record the finished lanes, and poll for a stop request."""
        cancel_time = None
        while True:
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            with suppress(*db_executor.UNAVAILABLE_ERRORS):
                if not await self._record_progress():
                    self.stopping.set()
                    cancel_time = cancel_time or time.monotonic() + _STOP_GRACE_SECONDS
            if cancel_time and time.monotonic() >= cancel_time:
                self._cancel_lanes()

    def _cancel_lanes(self) -> None:
        for run_id in self.run_tasks:
            for live_lane in run_executor.list_lane_executors(run_id):
                live_lane.request_stop(Lane.Status.CANCELLED)

    async def _record_progress(self) -> bool:
        # A case that a crash leaves unrecorded is recorded from its lanes on resume.
        case_ids, self.changed_case_ids = self.changed_case_ids, set()
        limit = self.admission.cost_limit
        try:
            pending_write = db_executor.run_write(
                self._store_progress, case_ids, limit.committed_cost if limit else None
            )
            return await asyncio.shield(pending_write)
        except db_executor.UNAVAILABLE_ERRORS:
            self.changed_case_ids |= case_ids
            raise

    def _store_progress(self, case_ids: set[int], committed_cost: float | None) -> bool:
        """Store `committed_cost` and record `case_ids`. Return False if the job must stop.

        This is one transaction, so that the totals always equal the sums over the cases.
        """
        stored_cost = F("committed_cost") if committed_cost is None else committed_cost
        if not self.claimed_result.update(committed_cost=stored_cost):
            return False  # The result was deleted, or reclaimed after this job's lease expired.
        recording.record_cases(self.result.id, case_ids)
        return not self.claimed_result.values_list("stop_asked", flat=True).get()

    async def _schedule_cases(self) -> None:
        while True:
            self.task_finished.clear()
            self._update_busy_columns()
            if case_count := self._count_cases_to_open():
                await self._start_cases(
                    [self.pending_case_ids.popleft() for _ in range(case_count)]
                )
            elif self.run_tasks:
                await self.task_finished.wait()
            else:
                return

    def _count_cases_to_open(self) -> int:
        """Return how many more cases the column with the fewest unfinished lanes can use."""
        shortfalls = [
            rate_limiter.concurrency - self.lane_counts_by_column[column]
            for column, rate_limiter in enumerate(self.admission.rate_limiters)
            if not self.admission.is_stopped(column)
        ]
        repeats: int = self.result.defaults.get("repeats", 1)
        remaining_lanes = _MAX_OPEN_LANES - self.lane_counts_by_column.total()
        case_count = min(
            ceil(max(shortfalls, default=0) / repeats),
            ceil(remaining_lanes / (repeats * len(self.admission.rate_limiters))),
            len(self.pending_case_ids),
            _MAX_CASES_PER_WRITE,
        )
        return max(case_count, 0)

    def _update_busy_columns(self) -> None:
        expects_lanes = (
            bool(self.pending_case_ids) and self.lane_counts_by_column.total() < _MAX_OPEN_LANES
        )
        busy_column_counts = Counter(
            rate_limiter
            for column, rate_limiter in enumerate(self.admission.rate_limiters)
            if (expects_lanes or self.lane_counts_by_column[column])
            and not self.admission.is_stopped(column)
        )
        for rate_limiter, column_count in busy_column_counts.items():
            rate_limiter.set_busy_column_count(column_count)

    async def _start_cases(self, case_ids: list[int]) -> None:
        cases = ResultCase.objects.filter(id__in=case_ids)
        pending_claims = db_executor.run_write(
            lambda: [(case, self._claim_case_run(case)) for case in cases.all()]
        )
        try:
            await asyncio.shield(pending_claims)
        except asyncio.CancelledError:
            self.stopping.set()
            raise
        finally:
            # Even if this task is cancelled, the lanes are claimed and must be executed.
            for case, claimed in await pending_claims:
                if claimed:
                    self._start_lanes(case, claimed)
                else:
                    self.changed_case_ids.add(case.id)

    def _claim_case_run(self, case: ResultCase) -> run_executor.PreparedRun | None:
        """Claim the unjudged lanes of `case`'s run, creating the run if it has none.

        A new run and `case.run` are committed together, so a resumed job always finds the run.
        """
        if case.run_id and (run := Run.objects.filter(id=case.run_id).first()):
            lane_ids = [
                UUID(lane["id"])
                for lane in serializers.serialize_lanes(run)
                if lane["status"] not in Lane.ACTIVE
                and not is_judged(lane)
                and not self.admission.is_stopped(lane["column"])
            ]
            conversation.requeue_lanes(run, lane_ids, restart_lost=True)
            return run_executor.claim_run(run.id)
        spec = self.spec_builder.build_spec(case.name, case.fields)
        owner, run_tools = self.result.owner, self.result.run_tools
        is_imported = bool(self.result.subject and self.result.subject.run.is_imported)
        claimed = services.create_run(
            owner,
            spec,
            claim=True,
            kind=Run.Kind.SUITE,
            run_tools=run_tools,
            is_imported=is_imported,
        )
        if not ResultCase.objects.filter(id=case.id).update(run=claimed.run):
            raise _ResultDeletedError
        return claimed

    def _start_lanes(self, case: ResultCase, claimed: run_executor.PreparedRun) -> None:
        task = asyncio.create_task(
            run_executor.execute_claimed_lanes(
                claimed,
                lambda lane, endpoint, model: self.admission.open_request(
                    lane.column, case.position, endpoint, model
                ),
                on_lane_done=partial(self._finish_lane, case.id),
            )
        )
        task.add_done_callback(partial(self._finish_run, claimed.run.id))
        self.run_tasks[claimed.run.id] = task
        self.lane_counts_by_column.update(lane.column for lane, *_ in claimed.lanes)
        recording.get_executing_run_ids().add(claimed.run.id)

    def _finish_lane(self, case_id: int, lane: Lane, task: asyncio.Task[None]) -> None:
        self.lane_counts_by_column[lane.column] -= 1
        self.changed_case_ids.add(case_id)
        self._handle_finished_task(task)

    def _finish_run(self, run_id: UUID, task: asyncio.Task[None]) -> None:
        del self.run_tasks[run_id]
        recording.get_executing_run_ids().discard(run_id)
        self._handle_finished_task(task)

    def _handle_finished_task(self, task: asyncio.Task[None]) -> None:
        self.task_finished.set()
        if not task.cancelled() and (error := task.exception()):
            self.lane_error = self.lane_error or error
            self.stopping.set()
