"""Estimates the requests that an action on an existing run would send."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from uuid import UUID

from workspace.common.errors import BadInput
from workspace.executors import tool_results
from workspace.llm.types import Text, UserMessage
from workspace.runs import columns, estimates, services, turns
from workspace.runs.conversation import RunPlan
from workspace.runs.estimates import CostEstimate
from workspace.runs.models import Lane, Run


def estimate_plan(run: Run, plan: RunPlan, *, run_tools: bool = False) -> CostEstimate:
    history = [
        *turns.build_history(plan.inherited_turns),
        *turns.parse_messages(plan.pending_messages),
    ]
    return estimates.estimate_new_run(run.owner, plan.spec, history, run_tools=run_tools)


def estimate_next_turns(run: Run, lanes: Iterable[Lane], prompt: str | None = None) -> CostEstimate:
    """Estimate continuing `lanes`, using the history of each column's first lane as a sample."""
    lanes_by_column: defaultdict[int, list[Lane]] = defaultdict(list)
    for lane in lanes:
        lanes_by_column[lane.column].append(lane)
    spec, groups = services.get_spec(run), []
    for column, column_lanes in lanes_by_column.items():
        try:
            columns.resolve_column(run.owner, spec, spec.models[column])
        except BadInput:  # these lanes fail without sending, and the others proceed
            continue
        sample = column_lanes[0]
        history = turns.build_history(turns.load_path(sample))
        if sample.pending_messages is not None:
            history += turns.parse_messages(sample.pending_messages)
        if prompt:
            history.append(UserMessage((Text(prompt),)))
        groups.append(estimates.LaneGroup(column, len(column_lanes), history))
    return estimates.estimate_lanes(run.owner, spec, groups, run_tools=run.run_tools)


def _get_waiting_call_keys(lane: Lane, call_ids: Collection[str] | None = None) -> set[str]:
    waiting_ids = call_ids or lane.waiting
    path = turns.load_path(lane)
    calls = turns.get_reply(path[-1]).tool_calls if path else ()
    return {tool_results.compute_call_key(call) for call in calls if call.id in waiting_ids}


def estimate_tool_result(run: Run, lane_id: UUID, call_id: str | None) -> CostEstimate:
    """Estimate sending a result for `call_id`, or for all the lane's waiting calls if None."""
    keys = _get_waiting_call_keys(services.get_lane(run, lane_id), [call_id] if call_id else None)
    waiting_lanes = run.lanes.exclude(waiting=[])
    return estimate_next_turns(
        run, (lane for lane in waiting_lanes if _get_waiting_call_keys(lane) & keys)
    )
