"""Reads and updates `Run.shared_sessions`, the record of the MCP sessions that lanes share.

A server has a record once a stateful session of it has returned a result. The session itself is in
the memory of one process. Change a record only with its run locked.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import deepcopy
from uuid import UUID

from django.db import transaction
from django.db.models import F

from workspace.common import json_text
from workspace.common.text import truncate_text
from workspace.content.fields import load_content
from workspace.executors import tool_results
from workspace.llm.types import Message, ToolCall, ToolMessage, ToolResult
from workspace.run_types import SerializedSharedSession, SharedCall, StoredSharedSession
from workspace.runs import lane_sessions, turns
from workspace.runs.models import Answer, Lane, Run, Turn
from workspace.runs.streaming import publisher
from workspace.spec.models import Spec

_MAX_SUMMARY_LENGTH = 160
_MAX_LISTED_CALLS = 20

Records = dict[str, StoredSharedSession]  # by server name


def build_record(
    session_id: str = "", process: str = "", lost_reason: str | None = None
) -> StoredSharedSession:
    return {
        "id": session_id,
        "process": process,
        "executed": [],
        "lost_reason": lost_reason,
        "is_replay_approved": False,
        "replay": None,
    }


def describe_call(round_: int, call: ToolCall) -> SharedCall:
    summary = truncate_text(f"{call.name} {json_text.dumps(call.arguments)}", _MAX_SUMMARY_LENGTH)
    return {"round": round_, "key": tool_results.compute_call_key(call), "summary": summary}


def read_records(run_id: UUID) -> Records:
    return Run.objects.filter(id=run_id).values_list("shared_sessions", flat=True).first() or {}


@contextmanager
def edit_records(run_id: UUID) -> Iterator[Records]:
    """Store the changes made in the block, and publish them if they affect the idle lanes."""
    original = read_records(run_id)
    yield (records := deepcopy(original))
    if records != original:
        Run.objects.filter(id=run_id).update(shared_sessions=records)
    if serialize_records(records) != serialize_records(original):
        Lane.objects.filter(run_id=run_id, claim=None).update(seq=F("seq") + 1)
        transaction.on_commit(lambda: publisher.notify_run_stored(run_id))


def get_lost_reason(record: StoredSharedSession) -> str | None:
    is_held = lane_sessions.is_process_reachable(record["process"])
    return record["lost_reason"] or (None if is_held else lane_sessions.PROCESS_EXITED_REASON)


def list_lost_records(records: Records) -> Records:
    """Return the lost sessions whose replay is not approved."""
    return {
        name: record
        for name, record in records.items()
        if get_lost_reason(record) and not record["is_replay_approved"]
    }


def serialize_records(records: Records) -> SerializedSharedSession | None:
    """Return None unless a session is lost or was replayed."""
    lost_records = list(list_lost_records(records).values())
    replays = [replay for record in records.values() if (replay := record["replay"])]
    if not (lost_records or replays):
        return None
    summaries = [call["summary"] for record in lost_records for call in record["executed"]]
    return {
        "lost_reason": get_lost_reason(lost_records[0]) if lost_records else None,
        "call_count": len(summaries),
        "call_summaries": summaries[:_MAX_LISTED_CALLS],
        "replays": replays,
    }


def read_serialized_session(run_id: UUID) -> SerializedSharedSession | None:
    return serialize_records(read_records(run_id))


def list_executed_calls(
    run_id: UUID, record: StoredSharedSession
) -> list[tuple[ToolCall, ToolResult | None]]:
    """Return each call of `record` with its original result, in order of execution."""
    run_turns = Turn.objects.filter(lane__run_id=run_id).defer(*turns.RAW_EXCHANGE_FIELDS)
    calls_by_key = {
        tool_results.compute_call_key(call): call
        for turn in load_content(run_turns)
        for call in turns.get_reply(turn).tool_calls
    }
    rounds = {call["round"] for call in record["executed"]}
    results = {round_: Answer.objects.get_results(run_id, round_) for round_ in rounds}

    def find_result(call: SharedCall) -> ToolResult | None:
        result = results[call["round"]].get(call["key"])
        return turns.parse_tool_result(result) if result else None

    return [(calls_by_key[call["key"]], find_result(call)) for call in record["executed"]]


def infer_isolated_servers(
    spec: Spec, lane_paths: Iterable[tuple[Lane, Sequence[Turn]]]
) -> list[str]:
    """Return the servers whose tools an imported run executed in its lanes' own sessions."""
    tool_names = {
        call["name"]
        for lane, path in lane_paths
        if lane.session
        for turn in path
        for call in turn.reply["tool_calls"]
        if [str(turn.id), call["id"]] in lane.session["executed"]
    }
    return [source.server for source in spec.mcp if tool_names.intersection(source.tools or ())]


def _iter_session_calls(
    path: Sequence[Turn], pending_messages: Iterable[Message]
) -> Iterator[tuple[int, ToolCall, ToolResult]]:
    """Yield the round, call and result of each call of `path` that a shared session executed."""
    history: list[Message] = []
    calls: Mapping[str, ToolCall] = {}
    for message in (*turns.build_history(path), *pending_messages):
        if message.role == "assistant":
            calls = {call.id: call for call in message.tool_calls}
        for result in message.results if isinstance(message, ToolMessage) else ():
            if result.shared_state == "session" and result.call_id in calls:
                yield turns.compute_round(history), calls[result.call_id], result
        history.append(message)


def inherit_records(
    run: Run, spec: Spec, lane_paths: Iterable[tuple[Lane, Sequence[Turn]]], reason: str
) -> None:
    """Record as lost the shared sessions that produced the turns of a fork or an imported run."""
    servers = {tool: source.server for source in spec.mcp[::-1] for tool in source.tools or ()}
    calls_by_key = {
        (round_, tool_results.compute_call_key(call)): (call, result)
        for lane, path in (lane_paths if servers else ())
        for round_, call, result in _iter_session_calls(
            path, turns.parse_messages(lane.pending_messages or [])
        )
        if call.name in servers
    }
    if not calls_by_key:
        return
    with edit_records(run.id) as records:
        for round_, key in sorted(calls_by_key, key=lambda item: item[0]):
            call, result = calls_by_key[round_, key]
            record = records.setdefault(servers[call.name], build_record(lost_reason=reason))
            record["executed"].append(describe_call(round_, call))
            Answer.objects.get_or_create(run=run, round=round_, call=key)
            answers = Answer.objects.filter(run=run, round=round_, call=key)
            answers.set_result(run, turns.to_json(result))
