"""API operations that derive tests, experiments and code from a run."""

from typing import Any
from uuid import UUID

from ninja import Router, Status
from typing_extensions import TypedDict

from workspace.api.auth import ApiRequest
from workspace.api.runs import get_user_run
from workspace.api.specs import SPEC_BODY
from workspace.common import documents
from workspace.runs.models import Lane
from workspace.runs.services import get_spec
from workspace.runtime.lookups import get_or_404
from workspace.spec.models import parse_spec
from workspace.suites import codegen, saved_suites
from workspace.suites.experiments import ablation
from workspace.suites.experiments.types import ExperimentFindings, ExperimentPlan
from workspace.suites.types import CandidateTest, ExperimentGoal, GeneratedCode

router = Router(tags=["Suites"])


class CandidateTestList(TypedDict):
    tests: list[CandidateTest]


class ExperimentGoalList(TypedDict):
    goals: list[ExperimentGoal]


class LatestExperiment(TypedDict):
    experiment: ExperimentFindings | None


def _get_lane_or_404(request: ApiRequest, run_id: UUID, lane_id: UUID) -> Lane:
    return get_or_404(f"Lane {lane_id}", get_user_run(request, run_id).lanes, id=lane_id)


@router.get("/runs/{run_id}/tests", operation_id="build_tests_from_run")
def build_tests_from_run(request: ApiRequest, run_id: UUID) -> CandidateTestList:
    """Return a single-case suite for each possible expectation of the run. Nothing is saved."""
    return {"tests": saved_suites.build_candidate_tests(get_user_run(request, run_id))}


@router.post("/runs/{run_id}/tests", openapi_extra=SPEC_BODY, operation_id="build_tests_from_draft")
def build_tests_from_draft(request: ApiRequest, run_id: UUID) -> CandidateTestList:
    """Like `GET`, with the tools and settings of the spec in the body. Nothing is saved."""
    run = get_user_run(request, run_id)
    return {
        "tests": saved_suites.build_candidate_tests(
            run, parse_spec(documents.load_document(request.body))
        )
    }


@router.get("/runs/{run_id}/lanes/{lane_id}/code", operation_id="generate_lane_code")
def generate_lane_code(request: ApiRequest, run_id: UUID, lane_id: UUID) -> GeneratedCode:
    """Generate Python, TypeScript and curl that send this lane's request in a tool loop."""
    lane = _get_lane_or_404(request, run_id, lane_id)
    spec = get_spec(lane.run)
    return codegen.generate_programs(request.auth, spec, spec.models[lane.column])


@router.get("/runs/{run_id}/lanes/{lane_id}/why/goals", operation_id="list_experiment_goals")
def list_goals(request: ApiRequest, run_id: UUID, lane_id: UUID) -> ExperimentGoalList:
    """List the expectations that the lane could be tested against, most likely first."""
    return {"goals": ablation.list_goals(_get_lane_or_404(request, run_id, lane_id))}


@router.post("/runs/{run_id}/lanes/{lane_id}/why/plan", operation_id="plan_experiment")
def plan_experiment(
    request: ApiRequest, run_id: UUID, lane_id: UUID, body: ablation.ExperimentOptions
) -> ExperimentPlan:
    """Return the variants and the cost estimate of an experiment. No request is sent."""
    return ablation.plan_experiment(request.auth, _get_lane_or_404(request, run_id, lane_id), body)


@router.post(
    "/runs/{run_id}/lanes/{lane_id}/why", response={201: Any}, operation_id="start_experiment"
)
def start_experiment(
    request: ApiRequest, run_id: UUID, lane_id: UUID, body: ablation.ExperimentOptions
) -> Status[ExperimentFindings]:
    """Start an experiment in the background. Stop and resume it as any suite result."""
    return Status(
        201,
        ablation.build_findings(
            ablation.start_experiment(
                request.auth, _get_lane_or_404(request, run_id, lane_id), body
            )
        ),
    )


@router.get("/runs/{run_id}/lanes/{lane_id}/why", operation_id="get_latest_experiment")
def get_latest_experiment(request: ApiRequest, run_id: UUID, lane_id: UUID) -> LatestExperiment:
    """Return the lane's latest experiment, or null."""
    latest = _get_lane_or_404(request, run_id, lane_id).experiments.order_by("-created").first()
    return {"experiment": ablation.build_findings(latest) if latest else None}
