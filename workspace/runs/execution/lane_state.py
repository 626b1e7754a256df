"""State transitions of lanes and runs. Call these inside a transaction."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from uuid import UUID, uuid4

from django.conf import settings
from django.db import connection, transaction
from django.utils import timezone

from workspace.comparison.error_causes import classify_error, is_inconclusive
from workspace.comparison.verdicts import TurnSummary, are_calls_valid
from workspace.content.fields import load_content
from workspace.executors import tool_results
from workspace.executors.mocks import MockExecutor
from workspace.llm.types import Failure, Message, Reply, ToolCall, ToolMessage, ToolResult
from workspace.runs import auxiliary_state, lane_sessions, signals, turns
from workspace.runs.models import Answer, Lane, LogEntry, Run, Turn
from workspace.runs.streaming import publisher
from workspace.runtime import leases
from workspace.spec.judging import (
    Conversation,
    RubricRequest,
    find_step_ranges,
    judge_conversation,
    split_turn_inputs,
)
from workspace.spec.models import Spec

# A lane that no worker claims within this time is marked as interrupted.
_QUEUE_TIMEOUT = timedelta(hours=6)
_STATE_FIELDS = (
    "status",
    "error",
    "valid",
    "passed",
    "failures",
    "waiting",
    "head",
    "previous_head",
    "pending_messages",
    "seq",
)


class LaneLost(Exception):
    """The lane was deleted, or recovery interrupted it after its lease expired."""


def lock_run(run_id: UUID) -> None:
    """Lock the run's row until the commit. SQLite already serializes write transactions."""
    if connection.features.has_select_for_update:
        list(Run.objects.select_for_update(no_key=True).filter(id=run_id).values("id"))


def build_queued_lease() -> tuple[str, datetime]:
    """Return the `process` and `lease` values for a queued, unclaimed lane."""
    if settings.CLUSTER:
        return "", timezone.now() + _QUEUE_TIMEOUT
    return leases.PROCESS_ID, leases.compute_expiry()


def claim_lanes(run_id: UUID) -> list[Lane]:
    """Atomically claim the queued lanes of `run_id`. Return `[]` if another worker has them."""
    token = uuid4()
    lanes = Lane.objects.filter(run_id=run_id)
    queued_lanes = lanes.filter(status=Lane.Status.QUEUED, claim=None)
    if settings.CLUSTER:  # a lane whose state a worker holds is reserved for that worker
        queued_lanes = queued_lanes.filter(process__in=("", leases.PROCESS_ID))
    claimed_count = queued_lanes.update(
        claim=token, process=leases.PROCESS_ID, lease=leases.compute_expiry()
    )
    return load_content(lanes.filter(claim=token)) if claimed_count else []


def find_tool_results(
    run: Run, spec: Spec, lane: Lane, round_: int, calls: Sequence[ToolCall]
) -> list[ToolResult | None]:
    """Return the known result of each of `calls`, which are those of the turn `lane.head`.

    If results are automatic, an invalid call gets its validation errors, as in an agent loop.
    """
    stored_results = Answer.objects.get_results(run.id, round_)
    mocks = MockExecutor(spec.results)
    has_executor = spec.mcp or spec.environment
    is_automatic = spec.results or run.auto_approve or (run.run_tools and has_executor)

    def find_result(call: ToolCall) -> ToolResult | None:
        if own_result := lane_sessions.find_result(lane, call):
            return own_result
        if stored_results and (result := stored_results.get(tool_results.compute_call_key(call))):
            return replace(turns.parse_tool_result(result), call_id=call.id)
        if is_automatic and not call.valid and call.kind != "approval":
            return tool_results.build_validation_error_result(call)
        return mocks.find_result(call)

    return [find_result(call) for call in calls]


def plan_next_turn(
    lane: Lane, run: Run, spec: Spec, round_: int, last_reply: Reply
) -> list[ToolCall]:
    """Set `lane.waiting` and `lane.pending_messages`. Return the calls that have no result."""
    calls = last_reply.tool_calls if last_reply.stop == "tool_calls" else ()
    results = find_tool_results(run, spec, lane, round_, calls) if calls else []
    unanswered = [call for call, result in zip(calls, results, strict=True) if result is None]
    lane.waiting = [call.id for call in unanswered]
    if calls and not unanswered:
        lane.pending_messages = turns.to_json((ToolMessage(tuple(filter(None, results))),))
    else:
        lane.pending_messages = [] if last_reply.stop == "paused" else None
    return unanswered


def set_status(lane: Lane, status: Lane.Status, failure: Failure | None = None) -> None:
    lane.status = status
    lane.error = {"kind": failure.kind, "message": failure.message} if failure else None


def summarize_replies(replies: Iterable[Reply]) -> list[TurnSummary]:
    return [TurnSummary(reply.stop, [call.valid for call in reply.tool_calls]) for reply in replies]


def build_conversation(
    lane: Lane,
    spec: Spec,
    replies: Sequence[Reply],
    history: Sequence[Message],
    inherited_count: int,
) -> Conversation:
    return Conversation(
        replies,
        inherited_count,
        find_step_ranges(spec, split_turn_inputs(history)),
        lane.state,
        {int(index): state for index, state in (lane.step_states or {}).items()},
        auxiliary_state.get_rubric_verdicts(lane),
    )


def evaluate_lane(
    lane: Lane,
    spec: Spec,
    replies: Sequence[Reply],
    failure: Failure | None,
    inherited_count: int = 0,
    history: Sequence[Message] = (),
) -> list[RubricRequest]:
    """Set `valid`, `passed` and `failures`. Return the rubrics that still need a verdict.

    A fork inherited its first `inherited_count` replies. `history` is required if `spec` has steps.
    A failed request never passes. This needs no transaction, and can be slow.
    """
    non_inherited_turns = summarize_replies(replies[inherited_count:])
    lane.valid = are_calls_valid(non_inherited_turns, failure.kind if failure else None)
    if not failure and (error := auxiliary_state.get_simulated_user_error(lane)):
        lane.passed, lane.failures = None, [error]
        return []
    if not (spec.has_expectations or spec.steps):
        return []
    cause = classify_error({"kind": failure.kind, "message": failure.message}) if failure else None
    if cause in (None, "model"):
        conversation = build_conversation(lane, spec, replies, history, inherited_count)
        lane.passed, lane.failures, pending_rubrics = judge_conversation(spec, conversation)
        return pending_rubrics
    if cause == "case":
        lane.passed = False
        lane.failures = ["The provider rejected this request, which counts as a failure."]
    else:
        lane.passed = False
        lane.failures = ["The lane ended with an error, so the model was not judged."]
    return []


def clear_verdict(lane: Lane) -> None:
    lane.passed, lane.failures = None, []


def save_lane(
    lane: Lane, turn: Turn | None = None, *, had_log: bool = True, has_new_state: bool = False
) -> None:
    """Store the state of `lane` and its finished `turn`. Raise `LaneLost` if the claim changed."""
    state = {name: getattr(lane, name) for name in _STATE_FIELDS}
    if lane.session:
        state["session"] = lane.session
    if lane.auxiliary:
        state["auxiliary"] = lane.auxiliary
    if lane.status not in Lane.ACTIVE:
        state |= {"claim": None, "lease": None, "stop_asked": False}
    if not Lane.objects.update_if_claimed(lane, state):
        raise LaneLost
    if has_new_state:  # after the claim is checked, because a deleted run cannot hold content
        Lane.objects.store_state(lane)
    if turn:
        turn.lane = lane  # saves a query for the owner of its content
        Turn.objects.insert_rows(turn)
    if had_log:
        LogEntry.objects.delete_for_lane(lane.id)


def requeue_lane(
    lane: Lane,
    pending_messages: Iterable[Message] | None = None,
    *,
    previous_head: UUID | None = None,
    keep_waiting: bool = False,
    resend_auxiliary: bool = False,
) -> None:
    """Queue a finished lane for another turn, which replaces `previous_head` if that is set.

    With `resend_auxiliary`, it starts with the unanswered request of its simulated user or judge.
    """
    auxiliary_state.clear_errors(lane, "pending" if resend_auxiliary else "idle")
    lane.previous_head = previous_head
    if pending_messages is not None:
        lane.pending_messages = turns.to_json(tuple(pending_messages))
    set_status(lane, Lane.Status.QUEUED)
    clear_verdict(lane)
    if not keep_waiting:
        lane.waiting = []
    if lane.session:  # an approval for an execution that was stopped has expired
        lane.session["approved_call"], lane.session["is_replay_approved"] = None, False
    if process := lane_sessions.get_holding_process(lane):
        lane.process, lane.lease = process, leases.compute_expiry()
    else:
        lane.process, lane.lease = build_queued_lease()
    lane.seq += 1
    lane.save()


def compute_outcome(
    states: Iterable[tuple[str, bool | None, bool | None]], *, has_inconclusive_lane: bool = False
) -> Run.Outcome:
    """Return the most severe outcome among `states`, each a lane's `(status, valid, passed)`."""
    states = list(states)
    statuses, valid, passed = ({state[index] for state in states} for index in range(3))
    outcomes_by_severity = (
        (Run.Outcome.RUNNING, statuses & {*Lane.ACTIVE}),
        (Run.Outcome.ERROR, statuses & {Lane.Status.FAILED, Lane.Status.INTERRUPTED}),
        (Run.Outcome.ERROR, has_inconclusive_lane),
        (Run.Outcome.INVALID, False in valid),
        (Run.Outcome.MISSED, False in passed),
        (Run.Outcome.CANCELLED, Lane.Status.CANCELLED in statuses),
    )
    return next((outcome for outcome, applies in outcomes_by_severity if applies), Run.Outcome.OK)


def update_outcome(run_id: UUID) -> bool:
    """Recompute and store the run's outcome. Return whether the run has ended."""
    states = Lane.objects.list_distinct_states(run_id)
    outcome = compute_outcome(
        (state[:3] for state in states),
        has_inconclusive_lane=any(is_inconclusive(*state[2:]) for state in states),
    )
    has_changed = Run.objects.set_outcome(run_id, outcome)
    has_ended = outcome != Run.Outcome.RUNNING
    if has_changed and has_ended:
        signals.run_ended.send(Run, run_id=run_id, outcome=outcome)
    return has_ended


def update_outcome_and_notify(run_id: UUID) -> None:
    """Update the outcome and notify subscribers, after a change that no `LaneFeed` published."""
    update_outcome(run_id)
    transaction.on_commit(lambda: publisher.notify_run_stored(run_id))
