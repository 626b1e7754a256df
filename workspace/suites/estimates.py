"""Estimate a suite's cost as a range: from one turn per attempt and step to `max_turns`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from django.contrib.auth.models import User

from workspace.common.json_text import JsonObject, dumps
from workspace.content.fields import load_content
from workspace.runs.estimates import EstimateTotals, add_environment_tools
from workspace.spec.models import Column, Spec
from workspace.suites import attempts
from workspace.suites.case_specs import CaseSpecBuilder
from workspace.suites.definition import Suite
from workspace.suites.models import Result
from workspace.suites.types import SuiteEstimate

_SAMPLE_SIZE = 25


class _PendingCase(NamedTuple):
    name: str
    fields: JsonObject
    attempt_counts: list[int]  # by column


def estimate_suite(owner: User, suite: Suite) -> SuiteEstimate:
    """`cost` is for one turn per step. `cost_high` is for every step reaching `max_turns`."""
    cases = (
        _PendingCase(case.name, case.fields, [case.repeats] * len(suite.columns))
        for case in suite.cases
    )
    return _estimate_cases(owner, suite.defaults, cases)


def estimate_resume(result: Result) -> SuiteEstimate:
    """Estimate the attempts that `result` has not judged, in the format of `estimate_suite`."""
    defaults, column_count = result.defaults, len(result.columns)
    cases = []
    for case in load_content(result.cases.filter(judged=False)):
        fields = case.fields
        attempt_counts = [(defaults | fields).get("repeats", 1)] * column_count
        for attempt in attempts.load_attempts(case.attempts):
            attempt_counts[attempt.column] -= attempt.outcome != "outage"
        cases.append(_PendingCase(case.name, fields, attempt_counts))
    return _estimate_cases(result.owner, defaults, cases)


def _estimate_cases(
    owner: User, defaults: JsonObject, cases: Iterable[_PendingCase]
) -> SuiteEstimate:
    totals = EstimateTotals()
    for case_spec, column, weight in _sample_attempts(defaults, cases):
        spec = add_environment_tools(owner, case_spec)
        totals.add_lanes(owner, spec, column, weight, run_tools=True)
    return {
        "attempts": round(totals.lane_count),
        "max_requests": round(totals.max_requests),
        **totals.serialize_costs(),
    }


def _classify_case(fields: JsonObject) -> tuple[bool, int, str, bool]:
    """Return a key that is equal for cases that send a similar number of requests."""
    steps = fields.get("steps") or ()
    has_results = any(fields.get(key) for key in ("results", "mcp", "environment"))
    user_model = (fields.get("simulated_user") or {}).get("model", "")
    has_rubric = bool(fields.get("judge")) and '"rubric"' in dumps([fields.get("expect"), steps])
    return has_results, len(steps), user_model, has_rubric


def _sample_attempts(
    defaults: JsonObject, cases: Iterable[_PendingCase]
) -> Iterator[tuple[Spec, Column, float]]:
    """Yield a spec, a column and the number of attempts that they represent."""
    # Cases that send more requests are sampled separately, so that a few are not missed.
    cases_by_type = defaultdict(list)
    for case in cases:
        fields = defaults | case.fields
        cases_by_type[_classify_case(fields)].append(case)
    builder = CaseSpecBuilder(defaults)
    for group in cases_by_type.values():
        counts_by_column = zip(*(case.attempt_counts for case in group), strict=True)
        column_totals = list(map(sum, counts_by_column))
        sample = group[:: max(1, len(group) // _SAMPLE_SIZE)]
        sample_total = sum(sum(case.attempt_counts) for case in sample)
        for case in sample:
            spec = builder.build_spec(case.name, case.fields)
            for column, total in zip(spec.models, column_totals, strict=True):
                if total:
                    yield spec, column, total * sum(case.attempt_counts) / sample_total
