"""Runs a call on an MCP server, once for all the lanes that made it in the same round."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager
from weakref import WeakValueDictionary

from workspace.common import json_text
from workspace.common.errors import BadInput
from workspace.executors import tool_results
from workspace.executors.interface import SessionExecutor, SessionLost
from workspace.llm.types import ToolCall, ToolResult
from workspace.runs import call_states, turns
from workspace.runs.execution import lane_state, waiting_lanes
from workspace.runs.execution.shared_registry import (
    SharedSession,
    build_lost_error,
    get_shared_registry,
)
from workspace.runs.models import Answer, Run
from workspace.runtime import db_executor, leases, tasks
from workspace.runtime.lease_renewal import Lease, hold_leases
from workspace.runtime.runtime import Component, get_runtime
from workspace.spec.models import Spec

_POLL_SECONDS = 0.05
_STORAGE_TIMEOUT_SECONDS = 120
_MAX_CONCURRENT_CALLS = 8


class ServerSemaphores(Component):
    """Limits the concurrent calls to each MCP server."""

    def __init__(self) -> None:
        self._semaphores: WeakValueDictionary[tuple[int, str], asyncio.Semaphore] = (
            WeakValueDictionary()
        )

    def get_semaphore(self, owner_id: int, server_name: str) -> asyncio.Semaphore:
        key = (owner_id, server_name)
        return self._semaphores.setdefault(key, asyncio.Semaphore(_MAX_CONCURRENT_CALLS))


def record_tool_result(run: Run, round_: int, call: ToolCall, result: ToolResult) -> None:
    """Store `result` for `call`, unless the call already has a result or is running."""
    answer, _ = Answer.objects.get_or_create(
        run=run, round=round_, call=tool_results.compute_call_key(call)
    )
    Answer.objects.filter(id=answer.id, lease=None).set_result(run, turns.to_json(result))


def mark_running(run: Run, call: ToolCall, rounds: Iterable[int]) -> list[int]:
    """Lease the answers to `call` in `rounds` that are new or failed, and return their ids."""
    answer_ids = []
    for round_ in rounds:
        answer, _ = Answer.objects.get_or_create(
            run=run, round=round_, call=tool_results.compute_call_key(call)
        )
        if Answer.objects.filter(id=answer.id, result=None, lease=None).update(
            process=leases.PROCESS_ID, lease=leases.compute_expiry(), error=""
        ):
            answer_ids.append(answer.id)
    return answer_ids


def _get_semaphore(run: Run, executor: SessionExecutor) -> asyncio.Semaphore:
    return get_runtime().get_component(ServerSemaphores).get_semaphore(run.owner_id, executor.name)


def _pin_session(run: Run, executor: SessionExecutor) -> AbstractContextManager[SharedSession]:
    return get_shared_registry().get_session(run.id, executor.name).pin()


async def _call_server(
    session: SharedSession, executor: SessionExecutor, call: ToolCall
) -> ToolResult | BadInput:
    """Return the tool's result, or the error of a server that gave none."""
    try:
        return await session.call(executor, call)
    except BadInput as error:
        return error


async def _store_outcome(
    run: Run,
    session: SharedSession,
    call: ToolCall,
    answer_ids: Collection[int],
    outcome: ToolResult | BadInput,
    update_lanes: Callable[[], None],
) -> None:
    """Retry while the database is unavailable: the call cannot be repeated to get its result."""
    session_id = session.id
    has_changed_state = isinstance(outcome, ToolResult) and outcome.shared_state == "session"

    def write_outcome() -> None:
        lane_state.lock_run(run.id)
        answers = Answer.objects.filter(id__in=answer_ids, result=None)
        if isinstance(outcome, ToolResult):
            if has_changed_state and (answer := answers.order_by("round").first()):
                session.record_call(session_id, answer.round, call)
            answers.set_result(run, turns.to_json(outcome))
        elif isinstance(outcome, SessionLost):  # the call did not run, so it is pending again
            answers.delete()
        else:
            answers.update(lease=None, error=json_text.sanitize_for_database(str(outcome)))
        update_lanes()

    deadline = time.monotonic() + _STORAGE_TIMEOUT_SECONDS
    while True:
        try:
            await db_executor.run_write(write_outcome)
            break
        except db_executor.UNAVAILABLE_ERRORS:
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(1)
    session.is_recorded |= has_changed_state


def _hold_answer_leases(answer_ids: Iterable[int]) -> AbstractContextManager[object]:
    return hold_leases(*(Lease(Answer, answer_id) for answer_id in answer_ids))


async def run_approved_call(
    run: Run,
    executor: SessionExecutor,
    call: ToolCall,
    answer_ids: Collection[int],
    update_lanes: Callable[[], None],
    *,
    is_retry: bool,
) -> None:
    """Execute `call` on its MCP server. `answer_ids` must come from `mark_running`.

    `update_lanes` is called in the transaction that stores the result or the error.
    """

    async def execute_call() -> None:
        with _pin_session(run, executor) as session, _hold_answer_leases(answer_ids):
            try:
                await session.prepare(executor)
                async with _get_semaphore(run, executor):
                    outcome = await _call_server(session, executor, call)
            except BadInput as error:
                outcome = error
            if is_retry and isinstance(outcome, SessionLost):  # the earlier attempt may have run
                outcome = BadInput(str(outcome))
            await _store_outcome(run, session, call, answer_ids, outcome, update_lanes)

    # Shutdown waits only for spawned jobs.
    await tasks.spawn_task(execute_call())


async def replay_session(run: Run, executor: SessionExecutor) -> None:
    """Perform the approved replay now. Raise `SessionLost` if it fails."""
    with _pin_session(run, executor) as session:
        await session.prepare(executor)


async def run_call_once(
    run: Run, spec: Spec, executor: SessionExecutor, round_: int, call: ToolCall
) -> None:
    """Return when the call has a stored result, or without one if `run_tools` is now off.

    Raise `SessionLost` if the session was lost before the call had a result.
    """
    with _pin_session(run, executor) as session:
        # Wait for the session first: its current holders need the semaphore in order to finish.
        await session.prepare(executor)
        # A lane that is stopped while it waits for the semaphore runs nothing.
        semaphore = _get_semaphore(run, executor)
        await semaphore.acquire()
        # Use a separate task, so that stopping one lane does not cancel the call for the others.
        job = tasks.spawn_task(_run_or_await_call(run, spec, executor, round_, call))
        job.add_done_callback(lambda _: semaphore.release())
        if reason := await asyncio.shield(job):
            raise build_lost_error(executor.name, reason)


async def _run_or_await_call(
    run: Run, spec: Spec, executor: SessionExecutor, round_: int, call: ToolCall
) -> str | None:
    """Return the reason if the call has no result because the session was lost."""
    answers = Answer.objects.filter(run=run, round=round_, call=tool_results.compute_call_key(call))

    def claim_call() -> list[int]:
        lane_state.lock_run(run.id)
        is_allowed = Run.objects.filter(id=run.id, run_tools=True).exists()
        return mark_running(run, call, [round_]) if is_allowed and not answers.exists() else []

    def update_lanes() -> None:
        """Record a server error as the result, unless the lanes fail for a lost session."""
        lane_state.lock_run(run.id)
        if (answer := answers.first()) and answer.status == "failed" and not session.lost_reason:
            record_tool_result(run, round_, call, call_states.build_error_result(call, answer))
        if waiting_lanes.update_waiting_lanes(run, spec, requeue=False):
            lane_state.update_outcome_and_notify(run.id)

    pending_answers = answers.filter(result=None)
    with _pin_session(run, executor) as session:
        if answer_ids := await db_executor.run_write(claim_call):
            with _hold_answer_leases(answer_ids):
                outcome = await _call_server(session, executor, call)
                await _store_outcome(run, session, call, answer_ids, outcome, update_lanes)
            return None if isinstance(outcome, ToolResult) else session.lost_reason
        running = answers.filter(lease__isnull=False)
        while await db_executor.run_read(running.exists):  # noqa: ASYNC110 (another process)
            await asyncio.sleep(_POLL_SECONDS)
        if not await db_executor.run_read(pending_answers.exists):
            return None
        await db_executor.run_write(update_lanes)
        return session.lost_reason
