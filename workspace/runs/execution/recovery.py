"""Marks the lanes and calls of a dead process as interrupted, and stores their partial output."""

import asyncio
from collections.abc import Collection
from datetime import datetime
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from workspace.llm.types import Problem, Reply
from workspace.run_types import SerializedTurn, StoredReply
from workspace.runs import lane_sessions, serializers, turns
from workspace.runs.execution import lane_state, run_executor, waiting_lanes
from workspace.runs.execution.finalization import TurnOutcome, finalize_lane
from workspace.runs.models import Answer, Lane, Run, Turn
from workspace.runtime import db_executor, leases, tasks
from workspace.spec.models import parse_spec

_RECOVERY_INTERVAL_SECONDS = 2
# The dead process may have published unlogged batches, and `Lane.seq` must exceed their numbers.
_UNLOGGED_MARGIN = 10_000
_INTERRUPTED_PROBLEM = Problem("", "json", "The call was interrupted before it was complete.")


def list_abandoned_lanes(local_lane_ids: Collection[UUID] = ()) -> list[Lane]:
    leased = Lane.objects.filter(lease__isnull=False).order_by()
    dead_processes = filter(
        leases.is_process_dead, leased.values_list("process", flat=True).distinct()
    )
    abandoned = leased.filter(lease__lt=timezone.now()) | leased.filter(
        process__in=list(dead_processes)
    )
    return [lane for lane in abandoned if lane.id not in local_lane_ids]


def interrupt_lane(abandoned_lane: Lane) -> None:
    lane_state.lock_run(abandoned_lane.run_id)
    lane = Lane.objects.filter(
        id=abandoned_lane.id, lease=abandoned_lane.lease, claim=abandoned_lane.claim
    ).first()
    if lane is None:
        return
    [(view, seq)] = serializers.serialize_lanes_with_seq(lane.run_id, [lane])
    turn = None
    if view["turns"] and view["turns"][-1]["stop"] is None:
        turn = _build_partial_turn(lane, view["turns"][-1])
    finalize_lane(lane, TurnOutcome(turn, stop_status=Lane.Status.INTERRUPTED))
    # A lane stores its `state` only when it ends, so that of an interrupted lane may be stale.
    lane_sessions.discard_state(lane, lane_sessions.PROCESS_EXITED_REASON)
    lane.seq = seq + _UNLOGGED_MARGIN
    lane_state.save_lane(lane, turn, has_new_state=lane.session is not None)
    lane_state.update_outcome_and_notify(lane.run_id)


def _build_partial_turn(lane: Lane, streamed_turn: SerializedTurn) -> Turn:
    problems = [turns.to_json(_INTERRUPTED_PROBLEM)]
    reply: StoredReply = turns.to_json(Reply("error"))
    reply |= {
        "text": streamed_turn["text"],
        "reasoning": streamed_turn["reasoning"],
        "refusal": streamed_turn["refusal"],
        "tool_calls": [
            call | {"valid": False, "problems": problems} for call in streamed_turn["tool_calls"]
        ],
        "activities": streamed_turn["activities"],
        "notices": streamed_turn["notices"],
    }
    return Turn(
        id=UUID(streamed_turn["id"]),
        lane=lane,
        parent=lane.head,
        started=datetime.fromisoformat(streamed_turn["started"]),
        first_token=streamed_turn["first_token"],
        first_call=streamed_turn["first_call"],
        input=lane.pending_messages or [],
        reply=reply,
    )


def list_abandoned_answers() -> list[Answer]:
    """Return the answers whose call was running in a process that has exited."""
    running = Answer.objects.filter(lease__isnull=False).only("run_id", "process", "lease")
    now = timezone.now()
    return [
        answer
        for answer in running
        if (answer.lease and answer.lease < now) or leases.is_process_dead(answer.process)
    ]


def interrupt_call(answer: Answer) -> None:
    """Mark the call as failed. It runs again only if the user approves it again."""
    lane_state.lock_run(answer.run_id)
    if Answer.objects.filter(id=answer.id, lease=answer.lease).update(lease=None):
        run = Run.objects.get(id=answer.run_id)
        waiting_lanes.update_waiting_lanes(run, parse_spec(run.spec), requeue=False)
        lane_state.update_outcome_and_notify(run.id)


def recover_at_startup() -> None:
    """Synchronously interrupt abandoned lanes and calls, before the server accepts requests."""
    if lanes := list_abandoned_lanes():
        with transaction.atomic():
            for lane in lanes:
                interrupt_lane(lane)
    for answer in list_abandoned_answers():
        with transaction.atomic():
            interrupt_call(answer)


async def _recover_abandoned_work() -> None:
    local_lane_ids = {executor.lane.id for executor in run_executor.list_lane_executors()}
    lanes = await db_executor.run_read(list_abandoned_lanes, local_lane_ids)
    await asyncio.gather(*(db_executor.run_write(interrupt_lane, lane) for lane in lanes))
    for answer in await db_executor.run_read(list_abandoned_answers):
        await db_executor.run_write(interrupt_call, answer)


async def recover_periodically() -> None:
    await tasks.run_periodically(_RECOVERY_INTERVAL_SECONDS, _recover_abandoned_work)
