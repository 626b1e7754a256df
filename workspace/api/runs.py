from typing import Annotated, Any, Literal
from uuid import UUID

from ninja import Router, Status
from pydantic import Field

from workspace import comparison
from workspace.accounts import hosts
from workspace.api.auth import ApiRequest
from workspace.api.specs import SPEC_BODY, parse_spec_body
from workspace.common.errors import BadInput
from workspace.comparison.types import Comparison
from workspace.run_types import SerializedRun
from workspace.runs import action_estimates, conversation, serializers, services, turn_details
from workspace.runs.estimates import CostEstimate
from workspace.runs.models import Run, Turn
from workspace.runtime.lookups import get_or_404
from workspace.spec.models import StrictModel, ToolResultInput

router = Router(tags=["Runs"])

JsonUuid = Annotated[UUID, Field(strict=False)]  # not strict, because JSON sends it as a string


class LaneReference(StrictModel):
    lane: JsonUuid


class CallReference(LaneReference):
    call: str


class CallApproval(CallReference):
    wait: bool = Field(True, description="False: respond as soon as the call has started.")
    other_lanes: list[JsonUuid] | None = Field(
        None,
        description="For a call that belongs to one lane: more lanes that run it, if they wait for "
        "an identical call. Default: all for an MCP server, none for an environment.",
    )


class RunSettings(StrictModel):
    run_tools: bool


class CallResult(ToolResultInput):
    lane: JsonUuid
    call: str


class FollowUp(StrictModel):
    prompt: str = Field(min_length=1)


class ForkOptions(StrictModel):
    turn: JsonUuid
    models: list[Any] | None = Field(None, description="Default: the turn's column.")
    prompt: str | None = Field(None, min_length=1, description="Default: regenerate the turn.")


class RunAction(StrictModel):
    """An endpoint of a run, with the fields of its body that determine the cost."""

    action: Literal[
        "again",
        "fork",
        "messages",
        "continue",
        "retry",
        "results",
        "approve",
        "mend",
        "replay",
        "restart",
    ]
    lane: JsonUuid | None = None
    call: str | None = None
    turn: JsonUuid | None = None
    models: list[Any] | None = None
    prompt: str | None = Field(None, min_length=1)


def get_user_run(request: ApiRequest, run_id: UUID) -> Run:
    return get_or_404(f"Run {run_id}", Run.objects.visible_to(request.auth), id=run_id)


def _get_base_url(request: ApiRequest) -> str:
    return hosts.build_absolute_url(request, "/").rstrip("/")


def serialize_run_response(request: ApiRequest, run: Run) -> SerializedRun:
    return serializers.serialize_run(run, _get_base_url(request))


@router.post("/runs", response={201: Any}, openapi_extra=SPEC_BODY, operation_id="create_run")
def start_run(
    request: ApiRequest, run_tools: bool = False, inherit_from: UUID | None = None
) -> Status[SerializedRun]:
    """Start a run and return immediately. With `run_tools`, calls need no approval.

    `inherit_from` is the id of a fork, whose inherited turns and message follow the spec's prompt.
    """
    spec = parse_spec_body(request)
    if inherit_from:
        fork = get_user_run(request, inherit_from)
        plan = conversation.plan_run_again(fork, spec)
        run = conversation.start_plan(fork, plan, run_tools=run_tools)
        return Status(201, serialize_run_response(request, run))
    prepared = services.start_run(request.auth, spec, run_tools=run_tools)
    run = prepared.run
    lanes = [serializers.serialize_lane(lane, ()) for lane, *_ in prepared.lanes]
    return Status(
        201, serializers.serialize_run_header(run, _get_base_url(request)) | {"lanes": lanes}
    )


@router.post("/estimate", openapi_extra=SPEC_BODY, operation_id="estimate_run")
def estimate_cost(
    request: ApiRequest, run_tools: bool = False, inherit_from: UUID | None = None
) -> CostEstimate:
    """Estimate the cost in US dollars, from one turn per lane to `max_turns`. Nothing is sent."""
    spec = parse_spec_body(request)
    if inherit_from:
        fork = get_user_run(request, inherit_from)
        plan = conversation.plan_run_again(fork, spec)
        return action_estimates.estimate_plan(fork, plan, run_tools=run_tools)
    return services.estimate_run(request.auth, spec, run_tools=run_tools)


@router.post("/runs/{run_id}/estimate", operation_id="estimate_run_action")
def estimate_action(request: ApiRequest, run_id: UUID, body: RunAction) -> CostEstimate:
    """Estimate the cost of an action on this run. Nothing is sent."""
    run = get_user_run(request, run_id)
    match body:
        case RunAction(action="again"):
            return action_estimates.estimate_plan(run, conversation.plan_run_again(run))
        case RunAction(action="fork", turn=UUID() as turn_id):
            plan = conversation.plan_fork(run, turn_id, body.models, body.prompt)
            return action_estimates.estimate_plan(run, plan)
        case RunAction(action="messages"):
            return action_estimates.estimate_next_turns(run, run.lanes.all(), body.prompt)
        case RunAction(action="continue"):
            lanes = conversation.list_continuable_lanes(run)
            return action_estimates.estimate_next_turns(run, lanes)
        case RunAction(action="retry" | "replay" | "restart", lane=UUID() as lane_id):
            return action_estimates.estimate_next_turns(run, [services.get_lane(run, lane_id)])
        case RunAction(action="results" | "approve" | "mend", lane=UUID() as lane_id):
            return action_estimates.estimate_tool_result(run, lane_id, body.call)
    field = "turn" if body.action == "fork" else "lane"
    raise BadInput(f'`{field}` is required for the action "{body.action}".', pointer=f"/{field}")


@router.get("/runs/{run_id}", operation_id="get_run")
def get_run(request: ApiRequest, run_id: UUID) -> SerializedRun:
    return serialize_run_response(request, get_user_run(request, run_id))


@router.patch("/runs/{run_id}", operation_id="update_run")
def update_run(request: ApiRequest, run_id: UUID, body: RunSettings) -> SerializedRun:
    """Set whether the run's later calls run without approval. It overrides `auto_approve`."""
    services.set_run_tools(run := get_user_run(request, run_id), body.run_tools)
    return serialize_run_response(request, run)


@router.get("/runs/{run_id}/comparison", operation_id="get_run_comparison")
def compare_lanes(request: ApiRequest, run_id: UUID) -> Comparison:
    """Return the run's finding, behaviours, argument matrix and aligned conversation."""
    run = get_user_run(request, run_id)
    return comparison.compare_lanes(serializers.serialize_lanes(run), spec=run.spec)


@router.get("/runs/{run_id}/turns/{turn_id}", operation_id="get_turn_details")
def get_turn_details(request: ApiRequest, run_id: UUID, turn_id: UUID) -> turn_details.TurnDetails:
    """Return a turn's exact request, its raw response, and the changes to each tool."""
    run = get_user_run(request, run_id)
    return turn_details.get_turn_details(
        get_or_404(f"Turn {turn_id}", Turn, lane__run=run, id=turn_id)
    )


@router.post("/runs/{run_id}/cancel", operation_id="cancel_run")
def cancel_run(request: ApiRequest, run_id: UUID, lane: UUID | None = None) -> SerializedRun:
    """Cancel the run, or only `lane`. Partial output is stored."""
    services.cancel_run(run := get_user_run(request, run_id), lane)
    return serialize_run_response(request, run)


@router.post("/runs/{run_id}/retry", operation_id="retry_lane")
def retry_lane(request: ApiRequest, run_id: UUID, body: LaneReference) -> SerializedRun:
    """Send a lane's last request again."""
    conversation.retry_lanes(run := get_user_run(request, run_id), [body.lane])
    return serialize_run_response(request, run)


@router.post("/runs/{run_id}/restore", operation_id="restore_previous_answer")
def restore_answer(request: ApiRequest, run_id: UUID, body: LaneReference) -> SerializedRun:
    """After a retry that got no reply, clear the error and restore the previous answer."""
    conversation.restore_previous_answer(run := get_user_run(request, run_id), body.lane)
    return serialize_run_response(request, run)


@router.post("/runs/{run_id}/results", operation_id="submit_tool_result")
def submit_tool_result(request: ApiRequest, run_id: UUID, body: CallResult) -> SerializedRun:
    """Send a tool result to every lane that made the same call. A second result returns 409."""
    conversation.submit_tool_result(
        run := get_user_run(request, run_id), body.lane, body.call, body
    )
    return serialize_run_response(request, run)


@router.post("/runs/{run_id}/approve", operation_id="approve_tool_call")
def approve_call(request: ApiRequest, run_id: UUID, body: CallApproval) -> SerializedRun:
    """Run a waiting or failed call. To deny it, submit an error as its result."""
    conversation.approve_call(
        run := get_user_run(request, run_id),
        body.lane,
        body.call,
        wait=body.wait,
        other_lane_ids=body.other_lanes,
    )
    return serialize_run_response(request, run)


@router.post("/runs/{run_id}/replay", operation_id="replay_lane_calls")
def replay_lane(request: ApiRequest, run_id: UUID, body: LaneReference) -> SerializedRun:
    """Rebuild a lane's lost state by executing its calls again, with their side effects."""
    conversation.replay_lane(run := get_user_run(request, run_id), body.lane)
    return serialize_run_response(request, run)


@router.post("/runs/{run_id}/restart", operation_id="restart_lane")
def restart_lane(request: ApiRequest, run_id: UUID, body: LaneReference) -> SerializedRun:
    """Start a lane that lost its state again from the first message, with new state."""
    conversation.restart_lane(run := get_user_run(request, run_id), body.lane)
    return serialize_run_response(request, run)


@router.post("/runs/{run_id}/mend", operation_id="retry_with_validation_errors")
def retry_with_validation_errors(
    request: ApiRequest, run_id: UUID, body: LaneReference
) -> SerializedRun:
    """Send the validation errors of a lane's invalid calls to its model."""
    conversation.send_validation_errors(run := get_user_run(request, run_id), body.lane)
    return serialize_run_response(request, run)


@router.post("/runs/{run_id}/messages", operation_id="send_message")
def send_follow_up(request: ApiRequest, run_id: UUID, body: FollowUp) -> SerializedRun:
    """Send a follow-up message to every lane."""
    conversation.send_follow_up(run := get_user_run(request, run_id), body.prompt)
    return serialize_run_response(request, run)


@router.post("/runs/{run_id}/continue", operation_id="continue_run")
def continue_run(request: ApiRequest, run_id: UUID) -> SerializedRun:
    """Continue the lanes that stopped at `max_turns`."""
    conversation.resume_run(run := get_user_run(request, run_id))
    return serialize_run_response(request, run)


@router.post("/runs/{run_id}/fork", response={201: Any}, operation_id="fork_run")
def fork_run(request: ApiRequest, run_id: UUID, body: ForkOptions) -> Status[SerializedRun]:
    """Start a new run from any turn, on the same model or on `models`."""
    forked = conversation.fork_run(
        get_user_run(request, run_id), body.turn, body.models, body.prompt
    )
    return Status(201, serialize_run_response(request, forked))
