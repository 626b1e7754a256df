"""Terminal output of `sidecall test`: a progress bar, then the failures and the scores."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Column, Table

from workspace.common.text import format_count, to_single_line
from workspace.runtime import db_executor, tasks
from workspace.suites import runner
from workspace.suites.models import Result
from workspace.suites.reports import result_json, summary_text
from workspace.suites.reports.summary_text import format_latency, format_percent
from workspace.suites.reports.thresholds import MAX_UNJUDGED_SHARE
from workspace.suites.reports.types import (
    AttemptEntry,
    AttemptMetrics,
    BaselineComparison,
    ModelScore,
    ResultReport,
    ResultSummary,
)

_MAX_LISTED_ITEMS = 20
_REFRESH_SECONDS = 0.25
_LOG_WIDTH = 160
_OUTCOME_LABELS = {"failed": "FAILED", "outage": "PROVIDER ERROR"}
_CHANGE_LABELS = {"broke": "regressed", "errored": "provider error", "mended": "improved"}


def _create_console(*, stderr: bool) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _LOG_WIDTH
    return console


def run_with_progress(result: Result) -> bool:
    """Execute `result` with a progress bar. Return False on KeyboardInterrupt."""
    console = _create_console(stderr=True)
    console.print(f"Result {result.id}", style="dim")
    columns = (BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}"))
    progress = Progress(*columns, TimeRemainingColumn(), console=console, auto_refresh=False)
    task, logged_decile = progress.add_task(""), 0

    def update_progress(summary: ResultSummary) -> None:
        nonlocal logged_decile
        finished_count, planned_count = summary["made"], summary["planned"]
        failed_count = sum(model["failed"] for model in summary["models"])
        status_text = (
            f"{failed_count} failed, {format_count(summary['outages'], 'provider error')}, "
            f"{summary_text.format_total_cost(summary)}"
        )
        progress.update(
            task,
            completed=finished_count,
            total=planned_count,
            description=status_text,
            refresh=True,
        )
        # Without a terminal the bar cannot be redrawn, so print a line every 10%.
        if not console.is_terminal and logged_decile < 10 * finished_count // planned_count < 10:
            logged_decile = 10 * finished_count // planned_count
            console.print(f"{finished_count}/{planned_count}: {status_text}")

    with progress:
        try:
            tasks.run_blocking(_execute_with_updates(result, update_progress))
        except KeyboardInterrupt:
            return False
        finally:
            result.refresh_from_db()
            update_progress(result_json.build_summary(result))
    return True


async def _execute_with_updates(result: Result, on_update: Callable[[ResultSummary], None]) -> None:
    async def poll_summary() -> None:
        current = Result.objects.defer("defaults").filter(id=result.id)
        while True:
            on_update(result_json.build_summary(await db_executor.run_read(current.get)))
            await asyncio.sleep(_REFRESH_SECONDS)

    poll_task = asyncio.create_task(poll_summary())
    try:
        await runner.execute_result(str(result.id), str(result.claim))
    finally:
        poll_task.cancel()


def print_report(report: ResultReport, *, brief: bool) -> None:
    """Print `report`. With `brief`, print only the cost and outcome, to stderr.

    That leaves stdout to the JSON output.
    """
    console = _create_console(stderr=brief)
    if not brief:
        for line in _iter_failure_lines(report["results"]):
            console.print(line, soft_wrap=True)
        console.print()
        console.print(_build_score_table(report["models"]))
        if len(report["categories"]) > 1:
            console.print()
            console.print(_build_category_table(report))
        console.print()
        for line in (
            report["verdict"],
            *report["notes"],
            *_iter_comparison_lines(report["changes"]),
        ):
            console.print(to_single_line(line), soft_wrap=True)
    console.print(
        f"{summary_text.describe_requests(report)}, {summary_text.format_total_cost(report)}"
        f"{summary_text.describe_auxiliary_costs(report)}."
    )
    if judged_count := report["model_judged"]:
        console.print(
            f"Model-judged: {judged_count:,} of {format_count(report['made'], 'attempt')}."
        )
    for line in _iter_outcome_lines(report):
        console.print(
            to_single_line(line), style="green" if report["passed"] else "red", soft_wrap=True
        )


def _iter_failure_lines(entries: list[AttemptEntry]) -> Iterator[str]:
    lines = Counter(
        to_single_line(
            f"{_OUTCOME_LABELS[entry['outcome']]}  {entry['case']}  "
            f"[{entry['label']}]  {entry['reason']}"
        )
        for entry in entries
        if not entry["passed"]
    )
    for line, count in list(lines.items())[:_MAX_LISTED_ITEMS]:
        yield f"{line}  ({count} times)" if count > 1 else line
    if len(lines) > _MAX_LISTED_ITEMS:
        yield f"And {len(lines) - _MAX_LISTED_ITEMS:,} more, which --json and --junit list."


def _create_table(label_heading: str, *numeric_headings: str) -> Table:
    columns = (Column(name, justify="right") for name in numeric_headings)
    return Table(Column(label_heading, overflow="fold"), *columns, box=None, pad_edge=False)


def _format_accuracy(model: AttemptMetrics) -> str:
    if model["accuracy"] is None:
        return summary_text.UNKNOWN
    interval = f"{format_percent(model['low'])} to {format_percent(model['high'])}"
    return f"{format_percent(model['accuracy'])} ({interval})"


def _build_score_table(models: list[ModelScore]) -> Table:
    headings = ("Passed", "Provider errors", "Accuracy (95%)", "Valid calls", "Consistent")
    pass_hat_k = models[0]["pass_hat_k"] if models else None
    repeat_headings = [f"pass^{pass_hat_k['k']}"] if pass_hat_k else []
    table = _create_table("Model", *headings, *repeat_headings, "p50", "p95", "Cost per pass")
    for model in models:
        table.add_row(
            to_single_line(model["label"]),
            f"{model['passed']}/{model['passed'] + model['failed']}",
            str(model["outages"]),
            _format_accuracy(model),
            format_percent(model["valid_rate"]),
            format_percent(model["consistency"]),
            *([format_percent(metric["rate"])] if (metric := model["pass_hat_k"]) else []),
            format_latency(model["p50"]),
            format_latency(model["p95"]),
            summary_text.format_cost_per_correct(model),
        )
    return table


def _build_category_table(report: ResultReport) -> Table:
    table = _create_table(
        "Category", *(to_single_line(model["label"]) for model in report["models"])
    )
    for category in report["categories"]:
        cells = (
            f"{_format_accuracy(metrics)}, {format_percent(metrics['valid_rate'])} valid"
            for metrics in category["models"]
        )
        table.add_row(to_single_line(category["name"]), *cells)
    return table


def _iter_comparison_lines(changes: list[BaselineComparison] | None) -> Iterator[str]:
    if changes == []:
        yield "The earlier result has none of these models."
    for change in changes or ():
        columns = change["label"] + summary_text.describe_baseline(change)
        yield f"Since the earlier result, {columns}: {change['summary']}"
        for kind in ("broke", "errored", "mended"):
            label = _CHANGE_LABELS[kind]
            yield from (f"  {label}: {case['case']}" for case in change[kind][:_MAX_LISTED_ITEMS])
            if (omitted_count := len(change[kind]) - _MAX_LISTED_ITEMS) > 0:
                yield f"  {label}: {omitted_count:,} more, which --json lists"


def _iter_outcome_lines(report: ResultReport) -> Iterator[str]:
    threshold = f"the pass rate of {report['pass_rate'] * 100:g}%"
    if report["status"] != "done":
        progress = f"{report['made']} of {report['planned']} attempts"
        yield f"Stopped at {progress}. {report['error'] or ''}"
    elif report["passed"]:
        yield f"Passed: every model met {threshold}."
    else:
        failed_models = [model for model in report["models"] if not model["meets_bar"]]
        if labels := ", ".join(model["label"] for model in failed_models if model["conclusive"]):
            yield f"Failed: {labels} scored below {threshold}."
        for model in failed_models:
            if not model["conclusive"]:
                unjudged = format_count(model["unjudged"], "unjudged attempt")
                yield f"Failed: {model['label']} has {unjudged}, over {MAX_UNJUDGED_SHARE:.0%}."
    if report["status"] != "done" or report["outages"]:
        options = f"--resume {report['id']}" + (
            "" if report["max_cost"] is None else " --max-cost USD"
        )
        yield f"To run only the unjudged attempts: sidecall test {options}"
