"""Serializes stored runs for the API, the pages and the command line."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import cast
from uuid import UUID

from workspace.common import json_text
from workspace.comparison.shared_state import list_shared_results
from workspace.comparison.verdicts import get_verdict, list_non_inherited_turns
from workspace.content.fields import load_content
from workspace.run_types import (
    LaneIdentity,
    LaneStatus,
    RunKind,
    RunOutcome,
    SerializedLane,
    SerializedLaneState,
    SerializedNotice,
    SerializedRun,
    SerializedTurn,
    SerializedUsageDetails,
    StoredReply,
    StoredUsage,
)
from workspace.runs import auxiliary_state, call_states, lane_sessions, shared_sessions, turns
from workspace.runs.models import Answer, Lane, LogEntry, Run, Turn
from workspace.runs.storage_errors import get_storage_errors
from workspace.runs.streaming import patches


class _LaneWithoutSummary(LaneIdentity, SerializedLaneState):
    """The fields of a `SerializedLane` from which its `notices` and `verdict` are computed."""

    turns: list[SerializedTurn]


def serialize_run_header(run: Run, base_url: str = "") -> SerializedRun:
    return {
        "id": str(run.id),
        "url": base_url + run.get_absolute_url(),
        "status": run.status,
        "outcome": cast(RunOutcome, run.outcome),
        "kind": cast(RunKind, run.kind),
        "title": run.title,
        "run_tools": run.run_tools,
        "auto_approve": run.auto_approve,
        "isolated_servers": run.isolated_servers,
        "created": run.created.isoformat(),
        "spec": run.spec,
        "lanes": [],
    }


def serialize_run(run: Run, base_url: str = "") -> SerializedRun:
    # Read the run before its lanes, so that a `done` run is never returned with active lanes.
    with suppress(Run.DoesNotExist):
        run.refresh_from_db(fields=["outcome"])
    return serialize_run_header(run, base_url) | {"lanes": serialize_lanes(run)}


def serialize_lanes(run: Run, *, share_objects: bool = False) -> list[SerializedLane]:
    """See `load_content` for `share_objects`."""
    lanes = Lane.objects.list_for_run(run.id)
    return [
        view for view, _ in serialize_lanes_with_seq(run.id, lanes, share_objects=share_objects)
    ]


def serialize_lanes_with_seq(
    run_id: UUID, lanes: Sequence[Lane], *, share_objects: bool = False
) -> list[tuple[SerializedLane, int]]:
    """Return each lane, including any unfinished turn, with its last batch's sequence number."""
    load_content((lane for lane in lanes if lane.session), share_objects=share_objects)
    turns_by_lane: defaultdict[UUID, list[Turn]] = defaultdict(list)
    if ids_with_turns := [lane.id for lane in lanes if lane.head]:
        stored_turns = Turn.objects.filter(lane_id__in=ids_with_turns)
        stored_turns = stored_turns.defer("native", *turns.RAW_EXCHANGE_FIELDS)
        for turn in load_content(stored_turns, share_objects=share_objects):
            turns_by_lane[turn.lane_id].append(turn)
    logs = read_logged_changes({lane.id: lane.seq for lane in lanes if lane.status in Lane.ACTIVE})
    is_waiting = any(lane.waiting for lane in lanes)
    has_answers = is_waiting and Answer.objects.filter(run_id=run_id).exists()

    lanes_with_seq = []
    for lane in lanes:
        view = serialize_lane(lane, turns.find_path(lane.head, turns_by_lane[lane.id]))
        if has_answers:
            view["call_states"] = call_states.read_call_states(lane)
        batches = logs.get(lane.id, [])
        if batches:
            patches.apply_changes(view, (change for batch in batches for change in batch))
            view["verdict"] = get_verdict(view)
        if storage_error := get_storage_errors().get(lane.id):
            view["error"] = storage_error
        lanes_with_seq.append((view, lane.seq + len(batches)))
    views = [view for view, _ in lanes_with_seq]
    may_share_session = has_answers or any(map(_has_shared_result, views))
    if may_share_session and (shared_session := shared_sessions.read_serialized_session(run_id)):
        for view in views:
            view["shared_session"] = shared_session
    return lanes_with_seq


def _has_shared_result(view: SerializedLane) -> bool:
    inputs = [view["pending_input"], *(turn["input"] for turn in view["turns"])]
    return any(map(list_shared_results, inputs))


def read_logged_changes(seq_by_lane: dict[UUID, int]) -> dict[UUID, list[list[patches.Change]]]:
    """Return each lane's consecutive logged batches after its entry in `seq_by_lane`."""
    batches_by_lane: defaultdict[UUID, list[list[patches.Change]]] = defaultdict(list)
    if seq_by_lane:
        for lane_id, first, last, text in LogEntry.objects.list_encoded(
            seq_by_lane, min(seq_by_lane.values())
        ):
            next_seq = seq_by_lane[lane_id] + len(batches_by_lane[lane_id]) + 1
            if first <= next_seq <= last:
                batches_by_lane[lane_id] += json_text.loads(text)[next_seq - first :]
    return batches_by_lane


def serialize_lane_state(lane: Lane) -> SerializedLaneState:
    view: SerializedLaneState = {
        "status": cast(LaneStatus, lane.status),
        "error": lane.error,
        "passed": lane.passed,
        "failures": lane.failures,
        "waiting": lane.waiting,
        "call_states": {},
        "pending_input": [] if lane.status in Lane.ACTIVE else lane.pending_messages or [],
        "has_previous_answer": lane.has_previous_answer,
        "can_continue": lane.status == Lane.Status.DONE and lane.pending_messages is not None,
    }
    if lane.auxiliary:
        view.update(cast(SerializedLaneState, auxiliary_state.serialize_state(lane)))
    if lane.session:
        view["state"] = lane.state
        view["session"] = lane_sessions.serialize_session(lane, lane.session)
        view["call_states"] = lane_sessions.get_call_states(lane) if lane.waiting else {}
    return view


def serialize_lane(lane: Lane, path: Iterable[Turn]) -> SerializedLane:
    view: _LaneWithoutSummary = {
        "id": str(lane.id),
        "model": lane.model,
        "label": lane.label,
        "column": lane.column,
        "repeat": lane.repeat,
        "simulated": lane.simulated,
        "local": lane.local,
        **serialize_lane_state(lane),
        "turns": [serialize_turn(turn) for turn in path],
    }
    notices = (notice for turn in list_non_inherited_turns(view) for notice in turn["notices"])
    return {**view, "notices": deduplicate_notices(notices), "verdict": get_verdict(view)}


def deduplicate_notices(notices: Iterable[SerializedNotice]) -> list[SerializedNotice]:
    return list({tuple(notice.values()): notice for notice in notices}.values())


def _serialize_usage_details(usage: StoredUsage) -> SerializedUsageDetails:
    return {
        "cache_read": usage["cache_read"],
        "cache_write": usage["cache_write"],
        "reasoning": usage["reasoning"],
        "cost": usage["cost"],
    }


def serialize_turn(turn: Turn, reply: StoredReply | None = None) -> SerializedTurn:
    reply = reply or turn.reply
    usage = reply["usage"]
    view: SerializedTurn = {
        "id": str(turn.id),
        "parent": str(turn.parent) if turn.parent else None,
        "inherited": turn.inherited or None,
        "started": turn.started.isoformat(),
        "input": turn.input,
        "stop": reply["stop"],
        "text": reply["text"],
        "reasoning": reply["reasoning"],
        "refusal": reply["refusal"],
        "tool_calls": reply["tool_calls"],
        "activities": reply["activities"],
        "usage": {"input": usage["input"], "output": usage["output"]} if usage else None,
        "notices": reply["notices"],
        "usage_details": _serialize_usage_details(usage) if usage else None,
        "first_token": turn.first_token,
        "first_call": turn.first_call,
        "duration": turn.duration,
        "cost": turn.cost,
    }
    if "call_order" in reply:
        view["call_order"] = reply["call_order"]
    return view
