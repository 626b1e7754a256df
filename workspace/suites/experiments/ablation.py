"""The "Why" experiment: rerun one lane with one changed setting at a time."""

import re
from collections.abc import Iterator
from typing import Any

from django.contrib.auth.models import User
from pydantic import Field

from workspace.client import request_preparation
from workspace.common import json_pointer, json_text
from workspace.common.errors import BadInput
from workspace.common.json_text import Json, JsonObject
from workspace.comparison import to_canonical_json
from workspace.runs import columns
from workspace.runs import services as runs
from workspace.runs.models import Lane, Run
from workspace.runtime import tasks
from workspace.spec.expectation_parsing import parse_expectation
from workspace.spec.expectations import iter_criteria, list_tool_names
from workspace.spec.models import Spec, StrictModel, parse_spec
from workspace.suites import attempts, case_from_run, definition, saved_suites, services
from workspace.suites.attempts import CaseAttempts
from workspace.suites.definition import LocatedValue, Suite, SuiteDraft
from workspace.suites.experiments import variants
from workspace.suites.experiments.types import ExperimentFindings, ExperimentPlan, VariantFinding
from workspace.suites.experiments.variants import BASELINE_TITLE, DescriptionEdit, Variant
from workspace.suites.models import Result
from workspace.suites.reports import result_json
from workspace.suites.types import ExpectationCandidate, ExperimentGoal

_CONCURRENCY = 4


class ExperimentOptions(StrictModel):
    expect: Any = Field(None, description="The expectation. Default: the lane's first goal.")
    attempts: int = Field(10, ge=1, le=100, description="Per variant, and for the baseline.")
    descriptions: list[DescriptionEdit] = []
    skip: list[str] = Field([], description="Keys of the variants to skip.")


def list_goals(lane: Lane) -> list[ExperimentGoal]:
    """Return the expectations that `lane` could be tested against, most likely first."""
    spec = runs.get_spec(lane.run)
    replay_case = case_from_run.build_replay_case(spec, lane)

    def rank_candidate(candidate: ExpectationCandidate) -> int:
        """Rank the run's `expect`, then this lane's calls if invalid, then other lanes' calls."""
        includes_lane = str(lane.id) in candidate["lanes"]
        return (
            0
            if not candidate["lanes"]
            else 2
            if not includes_lane
            else 1
            if lane.valid is False
            else 3
        )

    options = [
        (candidate["summary"], candidate["by"], candidate["expect"])
        for candidate in sorted(
            saved_suites.list_expectation_candidates(lane.run), key=rank_candidate
        )
        if candidate["lanes"] or "expect" in replay_case.fields or spec.steps
    ]
    return [
        _build_goal(spec, replay_case, summary, by, expect)
        for summary, by, expect in options or [("Any valid calls", [], {})]
    ]


def _retains_steps(spec: Spec, expect: Json) -> bool:
    """Return whether `expect` is the run's own goal, which includes each step's `expect`."""
    return bool(spec.steps) and to_canonical_json(expect) == to_canonical_json(
        saved_suites.get_run_expect(spec)
    )


def _build_goal(
    spec: Spec, replay_case: case_from_run.ReplayCase, summary: str, by: list[str], expect: Json
) -> ExperimentGoal:
    expectation = parse_expectation(expect, spec.neutral_tools)
    step_expectations = spec.step_expectations if _retains_steps(spec, expect) else ()
    scopes = [
        (expectation, replay_case.replies),
        *zip(step_expectations, replay_case.replies_by_step, strict=False),
    ]
    failures = " ".join(
        failure for scope, replies in scopes if scope for failure in scope.find_failures(replies)
    )
    mismatched_arguments = (
        [tool.name, name]
        for tool in spec.neutral_tools
        if tool.name in failures
        for name in tool.parameters.get("properties", {})
        if re.search(rf" {re.escape(json_pointer.append_key('', name))}[/: ]", failures)
    )
    return {
        "summary": summary,
        "by": by,
        "expect": expect,
        "tools": list_tool_names([*step_expectations, expectation]),
        "argument": next(mismatched_arguments, None),
    }


def _build_baseline_spec(lane: Lane, options: ExperimentOptions) -> Spec:
    """Return a spec with only `lane`'s column.

    The column's settings move to the top level, where a variant can override them.
    """
    spec = runs.get_spec(lane.run)
    fields = case_from_run.build_replay_case(spec, lane).fields
    column = {key: value for key, value in fields["models"][lane.column].items() if key != "label"}
    expect = list_goals(lane)[0]["expect"] if options.expect is None else options.expect
    overrides = {"models": [column.pop("model")], "repeats": options.attempts, "expect": expect}
    if _retains_steps(spec, expect):
        overrides["steps"] = spec.to_json()["steps"]
    return _prevent_unapproved_calls(parse_spec(fields | column | overrides), lane.run)


def _prevent_unapproved_calls(spec: Spec, run: Run) -> Spec:
    """Remove the environment unless `run` auto-approves its calls, which an import never does.

    Raise BadInput if no attempt could pass without the calls that need approval.
    """
    is_environment_blocked = spec.environment is not None and not run.auto_approve
    needs_results = (
        len(spec.steps) > 1
        or spec.simulated_user
        or any(
            criteria.state
            for expectation in (*spec.step_expectations, spec.expectation)
            for criteria in iter_criteria(expectation)
        )
    )
    if needs_results and (is_environment_blocked or (spec.mcp and not spec.environment)):
        raise BadInput(
            "An experiment never runs calls that need approval, and this conversation needs their "
            "results. Use mock `results`, or an environment with `auto_approve = true`."
        )
    return spec.replace_fields(environment=None) if is_environment_blocked else spec


def _serialize_request(owner: User, spec: Spec) -> str:
    endpoint, request = columns.resolve_column(owner, spec, spec.models[0])
    prepared = tasks.submit_coroutine(
        request_preparation.prepare_request(request, endpoint)
    ).result()
    return prepared.path + json_text.dumps(prepared.body)


def _iter_variants(
    owner: User, spec: Spec, options: ExperimentOptions
) -> Iterator[tuple[Variant, bool]]:
    """Yield each variant, and whether it changes the provider request.

    A variant that does not is never executed.
    """
    baseline_request = _serialize_request(owner, spec)
    for variant in variants.generate_variants(spec, options.descriptions):
        yield (
            variant,
            _serialize_request(owner, spec.replace_fields(**variant.changes)) != baseline_request,
        )


def _build_experiment_suite(lane: Lane, spec: Spec, selected_variants: list[Variant]) -> Suite:
    head = spec.to_json() | {"title": f"Why: {lane.run.title}"[:300], "concurrency": _CONCURRENCY}
    cases = [
        {"name": BASELINE_TITLE},
        *({"name": variant.title} | variant.changes for variant in selected_variants),
    ]
    return definition.validate_suite(
        SuiteDraft(LocatedValue(head, ""), [LocatedValue(case, "") for case in cases])
    )


def plan_experiment(owner: User, lane: Lane, options: ExperimentOptions) -> ExperimentPlan:
    """Return the variants and the cost estimate of an experiment. No request is sent."""
    spec = _build_baseline_spec(lane, options)
    all_variants = list(_iter_variants(owner, spec, options))
    selected_variants = [
        variant
        for variant, changes_request in all_variants
        if changes_request and variant.key not in options.skip
    ]
    return {
        "changes": [
            {"key": variant.key, "title": variant.title, "reaches": changes_request}
            for variant, changes_request in all_variants
        ],
        **services.estimate_suite(owner, _build_experiment_suite(lane, spec, selected_variants)),
    }


def start_experiment(owner: User, lane: Lane, options: ExperimentOptions) -> Result:
    spec = _build_baseline_spec(lane, options)
    all_variants = _iter_variants(owner, spec, options)
    selected_variants = [
        variant
        for variant, changes_request in all_variants
        if changes_request and variant.key not in options.skip
    ]
    if not selected_variants:
        raise BadInput("Select at least one change that alters the request.", pointer="/skip")
    # `run_tools` stays off: consent to execute one run's calls does not cover repeated calls.
    result = services.create_result(
        owner, _build_experiment_suite(lane, spec, selected_variants), subject=lane
    )
    services.launch_result(result)
    return result


def build_findings(result: Result) -> ExperimentFindings:
    assert result.subject
    summary, cases = result_json.build_summary(result), list(result.cases.all())
    rows = [CaseAttempts(case.name, "", attempts.load_attempts(case.attempts)) for case in cases]
    pass_counts = {row.name: row.count_outcomes(0) for row in rows}
    conclusion = variants.build_conclusion(
        pass_counts, result.planned // len(cases), finished=summary["status"] == "done"
    )
    models = result.subject.run.spec["models"]
    variant_findings: list[VariantFinding] = []
    for score, case, row in zip(conclusion["rows"], cases, rows, strict=True):
        outages = [attempt.reason for attempt in row.attempts if attempt.outcome == "outage"]
        variant_findings.append(
            {
                **score,
                "outage": outages[0] if outages else None,
                "run": str(case.run_id) if case.run_id else None,
                "apply": _map_changes_to_run(case.fields, models, result.subject.column),
            }
        )
    return {**summary, "verdict": conclusion["verdict"], "rows": variant_findings}


def _map_changes_to_run(changes: JsonObject, models: list[Json], column: int) -> JsonObject:
    """Return the fields that apply `changes` to the run's spec.

    A setting that `models[column]` defines is changed in that column instead of at the top level.
    """
    column_changes = {key: value for key, value in changes.items() if key in models[column]}
    if not column_changes:
        return changes
    updated_models = [
        model | column_changes if index == column else model for index, model in enumerate(models)
    ]
    return {key: value for key, value in changes.items() if key not in column_changes} | {
        "models": updated_models
    }
