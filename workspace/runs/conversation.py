"""Continues a run with tool results, follow-ups, retries and forks. Stored turns are immutable."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from uuid import UUID, uuid4

from django.db import transaction

from workspace.common import json_text
from workspace.common.errors import BadInput, Conflict
from workspace.common.json_text import Json
from workspace.content.fields import load_content
from workspace.executors import tool_results
from workspace.executors.interface import find_executor
from workspace.llm.types import Message, Reply, Text, ToolCall, ToolMessage, ToolResult, UserMessage
from workspace.run_types import SerializedMessage
from workspace.runs import (
    auxiliary_state,
    call_states,
    executors,
    lane_calls,
    lane_sessions,
    services,
    shared_recovery,
    shared_sessions,
    signals,
    turns,
)
from workspace.runs.execution import lane_state, run_executor, tool_calls, waiting_lanes
from workspace.runs.models import Lane, Run, Turn
from workspace.runtime import tasks
from workspace.spec.models import Spec, ToolResultInput

_FORK_REASON = "a fork copies only the conversation"
_NOT_RUN_MESSAGE = "The call was not run: the user went on without it."


@contextmanager
def _edit_run(run: Run) -> Iterator[None]:
    with transaction.atomic():
        lane_state.lock_run(run.id)
        yield
        lane_state.update_outcome_and_notify(run.id)


def _rewind_lane(lane: Lane) -> UUID | None:
    """Move `lane.head` to the last turn's parent, unless the lane has an unsent turn.

    Return the id of the removed turn if it was a complete answer.
    """
    if lane.pending_messages is not None and lane.status != Lane.Status.DONE:
        return None
    last_turn = turns.load_path(lane)[-1]
    if lane.session and any(turn_id == str(lane.head) for turn_id, _ in lane.session["executed"]):
        lane_sessions.discard_state(lane, "Regenerate removed calls that had been executed")
    lane.head, lane.pending_messages = last_turn.parent, last_turn.input
    return None if turns.get_reply(last_turn).stop == "error" else last_turn.id


def _reject_running_calls(run: Run, round_: int, calls: Sequence[ToolCall]) -> None:
    answers = call_states.find_answers(run.id, round_, calls)
    for call in calls:
        if call.id in answers and answers[call.id].status == "running":
            raise Conflict(f'The call to "{call.name}" is still running. Wait for its result.')


def _reject_busy_lane(run: Run, lane: Lane) -> None:
    if lane.waiting:
        round_, last_reply = call_states.read_last_reply(lane)
        _reject_running_calls(run, round_, last_reply.tool_calls)
    if lane.status in Lane.ACTIVE:
        raise lane_calls.build_running_conflict(lane)


def requeue_lanes(run: Run, lane_ids: Collection[UUID], *, restart_lost: bool = False) -> None:
    """Queue each lane's last request, or with `restart_lost` its first if its state is lost.

    If the last request was the simulated user's or the judge's, no turn is regenerated.
    """
    with _edit_run(run):
        is_shared_lost = restart_lost and shared_recovery.find_lost_sessions(run)
        for lane in (services.get_lane(run, lane_id) for lane_id in lane_ids):
            _reject_busy_lane(run, lane)
            unanswered_roles = auxiliary_state.find_unanswered_roles(lane)
            needs_state = "judge" not in unanswered_roles
            is_lost = is_shared_lost or lane_sessions.get_lost_reason(lane)
            if restart_lost and needs_state and is_lost:
                if is_shared_lost:
                    shared_recovery.discard_sessions(run)
                lane_calls.restart_lane(lane)
            elif unanswered_roles:
                lane_state.requeue_lane(lane, keep_waiting=True, resend_auxiliary=True)
            else:
                lane_state.requeue_lane(lane, previous_head=_rewind_lane(lane))


def replay_lane(run: Run, lane_id: UUID) -> None:
    """Execute the calls of a lane that lost its state again, and then continue the lane.

    If only a shared session is lost, replay that, and continue all lanes that failed for it.
    """
    with _edit_run(run):
        _reject_busy_lane(run, lane := services.get_lane(run, lane_id))
        is_lane_lost = lane_sessions.get_lost_reason(lane)
        server_names = [] if is_lane_lost else shared_recovery.approve_replay(run)
        if not server_names:
            if lane.head and call_states.read_last_reply(lane)[1].stop == "error":
                _rewind_lane(lane)
            lane_calls.approve_replay(lane)
            run_executor.enqueue_run(run)
            return
    shared_recovery.replay_sessions(run, server_names)
    with _edit_run(run):
        shared_recovery.requeue_failed_lanes(run)
        run_executor.enqueue_run(run)


def restart_lane(run: Run, lane_id: UUID) -> None:
    """Start the conversation of a lane that lost its state again, from the spec's messages.

    If only a shared session is lost, restart all lanes, because they all depend on it.
    """
    with _edit_run(run):
        _reject_busy_lane(run, lane := services.get_lane(run, lane_id))
        if lane_sessions.get_lost_reason(lane):
            lane_calls.restart_lane(lane)
        elif shared_recovery.find_lost_sessions(run):
            for sharing_lane in run.lanes.all():
                _reject_busy_lane(run, sharing_lane)
                lane_calls.restart_lane(sharing_lane)
            shared_recovery.discard_sessions(run)
        else:
            raise Conflict(f"{lane.label} has not lost its state. Use Run again for a new run.")
        run_executor.enqueue_run(run)


def restore_previous_answer(run: Run, lane_id: UUID) -> None:
    """Clear the error of an unfinished Regenerate, and judge the retained answer again."""
    spec = services.get_spec(run)
    with _edit_run(run):
        lane = services.get_lane(run, lane_id)
        if not lane.has_previous_answer:
            raise Conflict(f"{lane.label} has no previous answer to restore.")
        path = turns.load_path(lane)
        replies = [turns.get_reply(turn) for turn in path]
        lane_state.set_status(lane, Lane.Status.DONE)
        inherited_count = sum(bool(turn.inherited) for turn in path)
        lane_state.evaluate_lane(
            lane, spec, replies, None, inherited_count, turns.build_history(path)
        )
        lane_state.plan_next_turn(lane, run, spec, _get_path_round(path), replies[-1])
        lane.previous_head = None
        lane.seq += 1
        lane.save()
        if run.kind == Run.Kind.SUITE:
            signals.suite_lane_changed.send(Run, run_id=run.id)


def retry_lanes(run: Run, lane_ids: Collection[UUID]) -> None:
    requeue_lanes(run, lane_ids)
    run_executor.enqueue_run(run)


def _get_path_round(path: list[Turn]) -> int:
    return turns.compute_round(turns.build_history(path))


def _get_waiting_call(run: Run, spec: Spec, lane: Lane, call_id: str) -> tuple[int, ToolCall]:
    path = turns.load_path(lane)
    round_ = _get_path_round(path)
    for turn in reversed(path):
        reply = turns.get_reply(turn)
        if call := next((call for call in reply.tool_calls if call.id == call_id), None):
            if reply.stop != "tool_calls":
                raise Conflict(f'Call "{call_id}" cannot take a result: its turn is incomplete.')
            if turn is not path[-1] or any(
                lane_state.find_tool_results(run, spec, lane, round_, [call])
            ):
                raise Conflict(f'Call "{call_id}" already has a result.')
            _reject_running_calls(run, round_, [call])
            if lane.status != Lane.Status.DONE and call.id not in lane.waiting:
                raise Conflict(f'{lane.label} is no longer waiting for call "{call_id}".')
            return round_, call
    raise BadInput(f'{lane.label} made no call with the id "{call_id}".', pointer="/call")


def _reopen_lane(lane: Lane) -> None:
    """Mark a failed, stopped or interrupted lane as done, when the user acts on its call."""
    if lane.status not in (*Lane.ACTIVE, Lane.Status.DONE):
        lane_state.set_status(lane, Lane.Status.DONE)
        lane.save()


def _list_waiting_calls(run: Run) -> dict[tuple[int, str], ToolCall]:
    """Return the calls of all waiting lanes, by round number and call key."""
    return {
        (round_, tool_results.compute_call_key(call)): call
        for lane, round_, last_reply in waiting_lanes.list_waiting_lanes(run)
        if lane.status in (Lane.Status.DONE, Lane.Status.RUNNING)
        for call in last_reply.tool_calls
    }


def _continue_lanes(run: Run, spec: Spec) -> None:
    waiting_lanes.update_waiting_lanes(run, spec, requeue=True)
    run_executor.enqueue_run(run)


def _share_results_and_continue(
    run: Run, spec: Spec, call_results: Collection[tuple[ToolCall, ToolResult]]
) -> None:
    """Record each result for all lanes waiting on the same call, in any round, and resume them."""
    results_by_key = {tool_results.compute_call_key(call): result for call, result in call_results}
    for (round_, key), call in _list_waiting_calls(run).items():
        if key in results_by_key:
            tool_calls.record_tool_result(run, round_, call, results_by_key[key])
    _continue_lanes(run, spec)


def submit_tool_result(run: Run, lane_id: UUID, call_id: str, result: ToolResultInput) -> None:
    spec = services.get_spec(run)
    with _edit_run(run):
        lane = services.get_lane(run, lane_id)
        round_, call = _get_waiting_call(run, spec, lane, call_id)
        _reopen_lane(lane)
        tool_result = tool_results.convert_result_input(call, result)
        executor = find_executor(
            executors.resolve_executors(run.owner, spec, run.isolated_servers), call
        )
        if executor and executor.scope == "lane":
            others = lane_calls.select_other_lanes(run, lane, call, executor)
            lane_calls.record_results([(lane, call), *others], tool_result)
            _continue_lanes(run, spec)
            return
        tool_calls.record_tool_result(run, round_, call, tool_result)
        _share_results_and_continue(run, spec, [(call, tool_result)])


def send_validation_errors(run: Run, lane_id: UUID) -> None:
    """Send each invalid call's validation errors to the model as the call's result."""
    spec = services.get_spec(run)
    with _edit_run(run):
        lane = services.get_lane(run, lane_id)
        is_waiting = lane.claim is None and bool(lane.waiting)
        _, last_reply = call_states.read_last_reply(lane)
        invalid_calls = [call for call in last_reply.tool_calls if not call.valid]
        if not (is_waiting and invalid_calls):
            raise Conflict(f"{lane.label} has no invalid call that is waiting for a result.")
        _reopen_lane(lane)
        _share_results_and_continue(
            run,
            spec,
            [(call, tool_results.build_validation_error_result(call)) for call in invalid_calls],
        )


def approve_call(
    run: Run,
    lane_id: UUID,
    call_id: str,
    *,
    wait: bool = True,
    other_lane_ids: Collection[UUID] | None = None,
) -> None:
    """Run a call on its executor, or let the provider run a remote one.

    With `wait`, return only when the call has ended. A call that belongs to one lane also runs in
    those of `other_lane_ids` that wait for an identical call. None selects the executor's default.
    """
    spec = services.get_spec(run)
    tool_executors = executors.resolve_executors(run.owner, spec, run.isolated_servers)
    with _edit_run(run):
        lane = services.get_lane(run, lane_id)
        round_, call = _get_waiting_call(run, spec, lane, call_id)
        if call.kind == "approval":
            submit_tool_result(run, lane_id, call_id, ToolResultInput(result="Approved."))
            return
        if not call.valid:
            raise BadInput(
                f'Call "{call_id}" failed schema validation and cannot be run. '
                "Retry with validation errors instead."
            )
        if not (executor := find_executor(tool_executors, call)):
            raise BadInput(f'No environment or MCP server of this run has the tool "{call.name}".')
        if executor.scope == "lane":
            others = lane_calls.select_other_lanes(run, lane, call, executor, other_lane_ids)
            lane_calls.approve_calls(lane, call, others, tool_executors)
            run_executor.enqueue_run(run)
        else:
            shared_recovery.reject_lost_session(run, executor.name)
            _reopen_lane(lane)
            is_retry = bool(call_states.find_answers(run.id, round_, [call]))
            key = tool_results.compute_call_key(call)
            rounds = {
                round_,
                *(number for number, other in _list_waiting_calls(run) if other == key),
            }
            answer_ids = tool_calls.mark_running(run, call, rounds)
            _continue_lanes(run, spec)
    if executor.scope == "lane":
        if wait:
            lane_calls.wait_for_approved_call(lane_id, call_id)
        return

    def update_lanes() -> None:
        with _edit_run(run):
            _continue_lanes(run, spec)

    execution = tasks.submit_coroutine(
        tool_calls.run_approved_call(
            run, executor, call, answer_ids, update_lanes, is_retry=is_retry
        )
    )
    if wait:
        execution.result()


def list_continuable_lanes(run: Run) -> list[Lane]:
    return list(run.lanes.filter(status=Lane.Status.DONE).exclude(pending_messages=None))


def resume_run(run: Run) -> None:
    """Requeue the lanes that stopped at `max_turns`."""
    with _edit_run(run):
        if not (lanes := list_continuable_lanes(run)):
            raise Conflict("Cannot continue the run: no lane has pending messages.")
        for lane in lanes:
            lane_state.requeue_lane(lane)
        run_executor.enqueue_run(run)


def _build_results_before_follow_up(
    run: Run, spec: Spec, lane: Lane, round_: int, last_reply: Reply
) -> tuple[Message, ...]:
    """Return a result for each of the reply's calls: providers reject unanswered calls."""
    if not last_reply.tool_calls:
        return ()
    _reject_running_calls(run, round_, last_reply.tool_calls)
    existing_results = lane_state.find_tool_results(run, spec, lane, round_, last_reply.tool_calls)
    own_states = lane_sessions.get_call_states(lane)
    answers = call_states.find_answers(run.id, round_, last_reply.tool_calls)

    def describe_missing_result(call: ToolCall) -> ToolResult:
        if (state := own_states.get(call.id)) and state["status"] == "running":
            raise Conflict(f'The call to "{call.name}" is still running. Wait for its result.')
        if state:
            return ToolResult(call.id, call.name, state["error"], is_error=True)
        if call.id in answers:
            return call_states.build_error_result(call, answers[call.id])
        return ToolResult(call.id, call.name, _NOT_RUN_MESSAGE, is_error=True)

    results = (
        result or describe_missing_result(call)
        for call, result in zip(last_reply.tool_calls, existing_results, strict=True)
    )
    return (ToolMessage(tuple(results)),)


def _find_sent_results(turn: Turn) -> tuple[Message, ...]:
    """Return the results that follow `turn` in its lane. An inherited turn has no `Answer`."""
    lane = turn.lane
    children = lane.turns.filter(parent=turn.id).order_by("-started")
    next_input = children.values_list("input", flat=True).first()
    if next_input is None and lane.head == turn.id and lane.pending_messages is not None:
        next_input = lane.pending_messages
    messages = turns.parse_messages(next_input) if next_input else ()
    return tuple(message for message in messages if isinstance(message, ToolMessage))


def send_follow_up(run: Run, prompt: str) -> None:
    spec = services.get_spec(run)
    with _edit_run(run):
        for lane in run.lanes.all():
            _reject_busy_lane(run, lane)
            round_, last_reply = call_states.read_last_reply(lane)
            if lane.pending_messages is None and last_reply.stop == "error":
                _rewind_lane(lane)
            if lane.pending_messages is None:
                preceding_messages = _build_results_before_follow_up(
                    run, spec, lane, round_, last_reply
                )
            else:
                preceding_messages = turns.parse_messages(lane.pending_messages)
            lane_state.requeue_lane(lane, (*preceding_messages, UserMessage((Text(prompt),))))
        run_executor.enqueue_run(run)


@dataclass(frozen=True, slots=True)
class RunPlan:
    """A new run whose lanes copy `inherited_turns` (from `model`), then send `pending_messages`."""

    spec: Spec
    inherited_turns: list[Turn]
    model: str
    pending_messages: list[SerializedMessage]


def plan_fork(run: Run, turn_id: UUID, models: list[Json] | None, prompt: str | None) -> RunPlan:
    """Plan a run that regenerates turn `turn_id` or, with `prompt`, continues after it."""
    turn = Turn.objects.filter(lane__run=run, id=turn_id).select_related("lane").first()
    if turn is None:
        raise BadInput(f"Turn {turn_id} was not found in this run.", pointer="/turn")
    spec = services.get_spec(run)
    path = load_content(turns.find_path(turn.id, turn.lane.turns.defer(*turns.RAW_EXCHANGE_FIELDS)))
    reply = turns.get_reply(turn)
    if prompt is None:
        path, pending_messages = path[:-1], turn.input
    elif reply.stop == "error":
        raise Conflict("Cannot add a `prompt` after an incomplete turn. Regenerate it instead.")
    else:
        lane_at_turn = copy(turn.lane)
        lane_at_turn.head = turn.id
        preceding_messages = _find_sent_results(turn) or _build_results_before_follow_up(
            run, spec, lane_at_turn, _get_path_round(path), reply
        )
        pending_messages = turns.to_json((*preceding_messages, UserMessage((Text(prompt),))))
    source_column = spec.to_json()["models"][turn.lane.column]
    forked_spec = spec.replace_fields(models=[source_column] if models is None else models)
    return RunPlan(forked_spec, path, turn.lane.model, pending_messages)


def fork_run(run: Run, turn_id: UUID, models: list[Json] | None, prompt: str | None) -> Run:
    return start_plan(run, plan_fork(run, turn_id, models, prompt))


def count_inherited_turns(run: Run) -> int:
    """Return how many turns each lane of `run` inherited: 0 unless `run` is a fork."""
    turns_of_first_lane = Turn.objects.filter(lane__run=run, lane__column=0, lane__repeat=0)
    return turns_of_first_lane.exclude(inherited="").count()


def plan_run_again(run: Run, spec: Spec | None = None) -> RunPlan:
    """Plan a run that repeats the first request of `run`, including a fork's inherited turns.

    `spec` replaces the spec of `run`.
    """
    lanes = list(run.lanes.all())
    path = [turn for turn in turns.load_path(lanes[0]) if turn.inherited]
    parent = path[-1].id if path else None
    first_turns = Turn.objects.filter(lane__run=run, parent=parent)
    inputs = first_turns.list_distinct_inputs()
    inputs += [
        lane.pending_messages
        for lane in lanes
        if lane.head == parent and lane.pending_messages is not None
    ]
    # A follow-up to a failed request is appended to its input, so the shortest is the original.
    pending_messages = min(inputs, key=json_text.count_characters, default=[])
    return RunPlan(spec or services.get_spec(run), path, lanes[0].model, pending_messages)


def start_plan(source_run: Run, plan: RunPlan, *, run_tools: bool = False) -> Run:
    path = plan.inherited_turns
    options = services.RunOptions(run_tools=run_tools, is_imported=source_run.is_imported)
    if not path and not plan.pending_messages:
        return services.start_run(source_run.owner, plan.spec, **options).run
    inherited_size = sum(
        json_text.count_characters(value)
        for turn in path
        for value in (turn.input, turn.reply, turn.native)
    )
    pending_size = json_text.count_characters(plan.pending_messages)
    services.check_run_size(inherited_size + pending_size, plan.spec)
    spec = executors.import_tools(source_run.owner, plan.spec)  # a transaction must not wait
    if path:
        options["isolated_servers"] = source_run.isolated_servers
    with transaction.atomic():
        forked = services.create_run(source_run.owner, spec, **options).run
        for lane in forked.lanes.all():
            turn_ids = {}
            for source in path:
                lane.head = _copy_turn(source, lane, plan.model)
                turn_ids[str(source.id)] = str(lane.head)
            if lane.session and path:
                lane.session = lane_sessions.copy_session(path[0].lane, turn_ids, _FORK_REASON)
            lane.pending_messages = plan.pending_messages
            lane.save()
        # All lanes have the same turns and pending messages, so the last represents them.
        shared_sessions.inherit_records(forked, spec, [(lane, path)], _FORK_REASON)
        run_executor.enqueue_run(forked)
    return forked


def _copy_turn(source: Turn, lane: Lane, model: str) -> UUID:
    """Copy `source` into `lane`, without its cost and raw exchange, and return the new id.

    The copy lets the source run be deleted independently of the fork.
    """
    turn = Turn(id=uuid4(), lane=lane, parent=lane.head, inherited=source.inherited or model)
    for name in ("started", "input", "reply", "native"):
        setattr(turn, name, getattr(source, name))
    turn.save(force_insert=True)
    return turn.id
