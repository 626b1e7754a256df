"""Serialize a stored result for the API and for `sidecall test --json`."""

from collections.abc import Iterator
from dataclasses import asdict

from workspace.common.json_text import JsonObject
from workspace.comparison.auxiliary_text import ROLE_LABELS
from workspace.run_types import AuxiliaryRole, RequestCosts
from workspace.suites import attempts
from workspace.suites.attempts import CaseAttempts, ColumnTotals
from workspace.suites.models import Result
from workspace.suites.reports import baseline_comparison, scorecard
from workspace.suites.reports.thresholds import evaluate_thresholds
from workspace.suites.reports.types import (
    AttemptEntry,
    ModelSummary,
    ResultColumn,
    ResultOverview,
    ResultReport,
    ResultStatus,
    ResultSummary,
)


def load_totals(stored: list[JsonObject]) -> list[ColumnTotals]:
    return [ColumnTotals(**fields) for fields in stored]


def dump_totals(all_totals: list[ColumnTotals]) -> list[JsonObject]:
    return [asdict(column_totals) for column_totals in all_totals]


def iter_case_attempts(result: Result) -> Iterator[CaseAttempts]:
    stored = result.cases.values_list("name", "category", "attempts").iterator(500)
    return (
        CaseAttempts(name, category, attempts.load_attempts(stored_attempts))
        for name, category, stored_attempts in stored
    )


def _summarize_model(
    result: Result, column: ResultColumn, column_totals: ColumnTotals
) -> ModelSummary:
    return {
        **column,
        "passed": column_totals.passed,
        "failed": column_totals.failed,
        "outages": column_totals.outages,
        # Rounding removes the residue of subtracting a case's earlier cost.
        "cost": abs(round(column_totals.spent, 12)),
        "unpriced": column_totals.unpriced,
        "requests": column_totals.requests,
        "requests_without_cost": column_totals.requests_without_cost,
        **evaluate_thresholds(column_totals, result.planned, result.pass_rate),
    }


def _sum_auxiliary_costs(all_totals: list[ColumnTotals]) -> dict[AuxiliaryRole, RequestCosts]:
    return {
        role: {
            "requests": sum(costs["requests"] for costs in columns),
            "requests_without_cost": sum(costs["requests_without_cost"] for costs in columns),
            "cost": abs(round(sum(costs["cost"] for costs in columns), 12)),
        }
        for role in ROLE_LABELS
        if (columns := [item.auxiliary[role] for item in all_totals if role in item.auxiliary])
    }


def build_summary(result: Result) -> ResultSummary:
    """Return the status and counts of `result`. It queries no case, so it is cheap to poll."""
    all_totals = load_totals(result.totals)
    models = [
        _summarize_model(result, column, column_totals)
        for column, column_totals in zip(result.columns, all_totals, strict=True)
    ]
    auxiliary = _sum_auxiliary_costs(all_totals)
    all_costs: list[RequestCosts] = [*models, *auxiliary.values()]
    unpriced_counts = [
        *((model["label"], model["requests_without_cost"]) for model in filter(_is_paid, models)),
        *((ROLE_LABELS[role], costs["requests_without_cost"]) for role, costs in auxiliary.items()),
    ]
    finished_count, planned_count = (
        sum(column_totals.attempt_count for column_totals in all_totals),
        result.planned * len(all_totals),
    )
    status: ResultStatus = (
        "running" if result.running else "done" if finished_count == planned_count else "stopped"
    )
    return {
        "id": str(result.id),
        "url": result.get_absolute_url(),
        "title": result.title,
        "created": result.created.isoformat(),
        "status": status,
        "error": result.error or None,
        "pass_rate": result.pass_rate,
        "passed": status == "done" and all(model["meets_bar"] for model in models),
        "made": finished_count,
        "planned": planned_count,
        "outages": sum(column_totals.outages for column_totals in all_totals),
        "cost": sum(costs["cost"] for costs in all_costs),
        "max_cost": result.max_cost,
        "requests": sum(costs["requests"] for costs in all_costs),
        "requests_without_cost": sum(count for _, count in unpriced_counts),
        "unpriced": [label for label, count in unpriced_counts if count],
        "auxiliary": auxiliary,
        "model_judged": sum(column_totals.model_judged for column_totals in all_totals),
        "models": models,
    }


def _is_paid(column: ResultColumn) -> bool:
    return not (column["local"] or column["simulated"])


def build_overview(result: Result) -> ResultOverview:
    """Return the summary of `result` merged with its scorecard."""
    result_summary = build_summary(result)
    return {
        **result_summary,
        **scorecard.build_scorecard(result_summary["models"], iter_case_attempts(result)),
    }


def iter_attempt_entries(result: Result) -> Iterator[AttemptEntry]:
    """Yield one entry for each attempt of `result`, in case order."""
    result_columns = result.columns
    stored = result.cases.values_list("name", "category", "run_id", "attempts").iterator(500)
    for name, category, run_id, stored_attempts in stored:
        for attempt in attempts.load_attempts(stored_attempts):
            yield {
                "case": name,
                "model": result_columns[attempt.column]["model"],
                "passed": attempt.outcome == "passed",
                "label": result_columns[attempt.column]["label"],
                "repeat": attempt.repeat,
                "category": category or None,
                "outcome": attempt.outcome,
                "reason": attempt.reason,
                "model_judged": bool(attempt.judge_reason),
                "judge_reason": attempt.judge_reason or None,
                "valid": attempt.valid_calls == attempt.calls if attempt.calls else None,
                "seconds": attempt.seconds,
                "cost": attempt.cost,
                "run": str(run_id) if run_id else None,
            }


def count_attempts(result: Result) -> baseline_comparison.CountsByColumn:
    return baseline_comparison.count_entries(iter_attempt_entries(result))


def build_report(
    result: Result, baseline: baseline_comparison.CountsByColumn | None = None
) -> ResultReport:
    changes = (
        None
        if baseline is None
        else baseline_comparison.compare_results(baseline, count_attempts(result))
    )
    return {
        **build_overview(result),
        "changes": changes,
        "results": list(iter_attempt_entries(result)),
    }
