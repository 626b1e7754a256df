"""Create, start, stop, resume and delete suite results, for the API and the command line."""

import time
from collections.abc import Iterator
from dataclasses import replace
from math import inf
from uuid import uuid4

from django.conf import settings
from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from workspace.common import json_text
from workspace.common.errors import BadInput, Conflict
from workspace.common.json_fragments import encode_json
from workspace.common.json_text import JsonObject
from workspace.providers import services as providers
from workspace.runs import executors
from workspace.runs.models import Lane, Run
from workspace.runtime import job_queue, leases
from workspace.runtime.batches import delete_in_batches
from workspace.spec.labels import build_column_labels
from workspace.spec.models import Spec
from workspace.suites import estimates, runner
from workspace.suites.attempts import ColumnTotals
from workspace.suites.case_specs import CaseSpecBuilder
from workspace.suites.definition import Suite, SuiteCase
from workspace.suites.models import LEASE_DURATION, Result, ResultCase, SavedSuite
from workspace.suites.reports import result_json
from workspace.suites.reports.types import ResultColumn
from workspace.suites.types import SuiteEstimate

_STOP_TIMEOUT_SECONDS = 15
_STOP_POLL_SECONDS = 0.1


def _resolve_columns(owner: User, suite: Suite) -> Iterator[ResultColumn]:
    if not suite.columns:
        cause = "no model is selected. Set `models`, or choose one (--model on the command line)."
        raise suite.draft.add_error_location(BadInput(cause, pointer="/models"))
    labels = build_column_labels(suite.columns)
    for index, column in enumerate(suite.columns):
        try:
            endpoint = providers.resolve_endpoint(owner, column.model)
            if endpoint.problem:
                raise BadInput(endpoint.problem)
        except BadInput as error:
            raise suite.draft.add_error_location(
                BadInput(str(error), pointer=f"/models/{index}")
            ) from None
        yield {
            "model": column.model,
            "label": labels[index],
            "local": endpoint.local,
            "simulated": endpoint.simulated,
        }


def _import_tools(owner: User, suite: Suite) -> Iterator[SuiteCase]:
    """Yield each case with the tools of its MCP servers and its environment.

    Each tool list is fetched once, before any request, so that all cases get the same tools.
    """
    builder = CaseSpecBuilder(suite.defaults)
    imported: dict[bytes, JsonObject] = {}
    for case, located_case in zip(suite.cases, suite.draft.cases, strict=True):
        fields = suite.defaults | case.fields
        if not (fields.get("mcp") or fields.get("environment")):
            yield case
            continue
        sources = {key: fields[key] for key in ("tools", "mcp", "environment") if key in fields}
        key = encode_json(sources)
        try:
            if key not in imported:
                spec = executors.import_tools(owner, Spec.model_validate(sources))
                executors.check_executors(executors.resolve_executors(owner, spec))
                imported[key] = spec.to_json()
            resolved_case = replace(case, fields=case.fields | imported[key])
            builder.build_spec(case.name, resolved_case.fields).check_expectation()
        except BadInput as error:
            raise suite.draft.add_error_location(error, located_case, case.name) from None
        yield resolved_case


def estimate_suite(owner: User, suite: Suite) -> SuiteEstimate:
    return estimates.estimate_suite(owner, suite)


def _validate_max_cost(max_cost: float | None) -> None:
    if max_cost is not None and not 0 <= max_cost < inf:
        cause = f"expected a finite number of US dollars, 0 or more, got {max_cost}."
        raise BadInput(f"/max_cost: {cause}", pointer="/max_cost")


def _build_claim_fields() -> dict[str, object]:
    return {
        "claim": uuid4(),
        "process": "" if settings.CLUSTER else leases.PROCESS_ID,
        "lease": timezone.now() + LEASE_DURATION,
        "stop_asked": False,
        "error": "",
    }


def create_result(
    owner: User,
    suite: Suite,
    *,
    saved: SavedSuite | None = None,
    subject: Lane | None = None,
    run_tools: bool = False,
    max_cost: float | None = None,
) -> Result:
    """Store a claimed result and its cases, ready for `launch_result`. No request is sent."""
    _validate_max_cost(max_cost)
    if not suite.cases:
        raise suite.draft.add_error_location(BadInput("the suite has no cases.", pointer="/cases"))
    columns = list(_resolve_columns(owner, suite))
    resolved_cases = list(_import_tools(owner, suite))
    result = Result(
        owner=owner,
        suite=saved,
        subject=subject,
        title=saved.title if saved else json_text.sanitize_for_database(suite.title),
        defaults=suite.defaults,
        columns=columns,
        run_tools=run_tools,
        max_cost=max_cost,
        planned=sum(case.repeats for case in suite.cases),
        totals=result_json.dump_totals([ColumnTotals() for _ in columns]),
        **suite.settings.model_dump(),
        **_build_claim_fields(),
    )
    cases = [
        ResultCase(
            result=result,
            position=position,
            name=case.name,
            category=case.category,
            fields=case.fields,
        )
        for position, case in enumerate(resolved_cases)
    ]
    with transaction.atomic():
        result.save(force_insert=True)
        ResultCase.objects.bulk_create(cases, 500)
    return result


def reclaim_result(result: Result, max_cost: float | None, run_tools: bool | None) -> None:
    """Claim `result` again, to execute its missing attempts and those with provider errors.

    `max_cost` replaces the stored limit, and includes what the result has already cost.
    `run_tools`, unless None, replaces the setting of the result and of its unjudged cases' runs.
    """
    _validate_max_cost(max_cost)
    if not result.cases.filter(judged=False).exists():
        raise Conflict("Every attempt has been judged, so there is nothing to resume.")
    unclaimed = Result.objects.filter(id=result.id, claim=result.claim, lease=result.lease)
    tool_setting = {} if run_tools is None else {"run_tools": run_tools}
    if result.running or not unclaimed.update(
        max_cost=max_cost, **tool_setting, **_build_claim_fields()
    ):
        raise Conflict(f"Result {result.id} is already running.")
    if tool_setting:
        Run.objects.filter(cases__result=result, cases__judged=False).update(**tool_setting)
    result.refresh_from_db()


def launch_result(result: Result) -> None:
    job_queue.submit_job(runner.SUITE_JOB, str(result.id), str(result.claim))


def stop_result(result: Result) -> None:
    """Request that the job stop sending. It cancels open requests after a grace period."""
    Result.objects.filter(id=result.id).update(stop_asked=True)


def delete_result(result: Result) -> None:
    """Delete `result` and its runs. Raise Conflict if it is running and not stopping.

    Wait for a stopping job first: rows that its lanes insert would make the deletion fail.
    """
    deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
    while result.running:
        if not result.stop_asked:
            raise Conflict(f"Result {result.id} is running. Stop it before deleting it.")
        if time.monotonic() > deadline:
            raise Conflict(
                f"Result {result.id} is still stopping after {_STOP_TIMEOUT_SECONDS} seconds."
            )
        time.sleep(_STOP_POLL_SECONDS)
        try:
            result.refresh_from_db(fields=["lease", "process", "stop_asked"])
        except Result.DoesNotExist:
            return  # A concurrent request has deleted it.
    delete_in_batches(Run.objects.filter(cases__result=result))
    result.delete()
