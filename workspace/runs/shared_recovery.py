"""The user's actions on a run whose shared MCP session is lost. They affect all of its lanes."""

from django.conf import settings

from workspace.common.errors import Conflict
from workspace.executors.interface import SessionLost
from workspace.runs import executors, lane_sessions, services, shared_sessions
from workspace.runs.execution import lane_state, tool_calls
from workspace.runs.execution.shared_registry import build_lost_error
from workspace.runs.models import Answer, Lane, Run
from workspace.runtime import tasks


def find_lost_sessions(run: Run) -> dict[str, str]:
    """Return the reason for each lost session, by server name."""
    records = shared_sessions.list_lost_records(shared_sessions.read_records(run.id))
    return {name: shared_sessions.get_lost_reason(item) or "" for name, item in records.items()}


def reject_lost_session(run: Run, server_name: str) -> None:
    if reason := find_lost_sessions(run).get(server_name):
        raise Conflict(str(build_lost_error(server_name, reason)))


def approve_replay(run: Run) -> list[str]:
    """Return the names of the servers whose sessions were lost. The run must be locked."""
    with shared_sessions.edit_records(run.id) as records:
        lost_records = shared_sessions.list_lost_records(records)
        for record in lost_records.values():
            record["is_replay_approved"] = True
    return list(lost_records)


def replay_sessions(run: Run, server_names: list[str]) -> None:
    """Block until the approved replays end. Call it outside a transaction."""
    if settings.CLUSTER:
        return  # the process that makes the next call replays, so that it holds the session
    spec = services.get_spec(run)
    for executor in executors.resolve_executors(run.owner, spec, run.isolated_servers):
        if executor.scope == "run" and executor.name in server_names:
            try:
                tasks.submit_coroutine(tool_calls.replay_session(run, executor)).result()
            except SessionLost as error:
                raise Conflict(str(error)) from None


def requeue_failed_lanes(run: Run) -> None:
    """Queue the lanes that failed for the lost session, to execute their waiting calls."""
    for lane in run.lanes.filter(status=Lane.Status.FAILED).exclude(waiting=[]):
        has_lost_state = lane.error and lane.error["kind"] == "state_lost"
        if has_lost_state and not lane_sessions.get_lost_reason(lane):
            lane_state.requeue_lane(lane, keep_waiting=True)


def discard_sessions(run: Run) -> None:
    """Delete the records and their calls' results, so that new sessions execute each call again."""
    with shared_sessions.edit_records(run.id) as records:
        for record in records.values():
            keys = {call["key"] for call in record["executed"]}
            Answer.objects.filter(run=run, call__in=keys).delete()
        records.clear()
    Answer.objects.filter(run=run, result=None, lease=None).delete()
