"""Format a result's metrics as text, for both the terminal and the page."""

from math import floor

from workspace.common.formatting import format_cost, format_duration
from workspace.common.text import format_count
from workspace.comparison.auxiliary_text import describe_role_cost
from workspace.suites.reports.types import BaselineComparison, ModelScore, ResultProgress

UNKNOWN = "–"
_MAX_LABEL_LENGTH = 32


def format_percent(fraction: float | None) -> str:
    """Format `fraction` as a percentage. Only exactly 1 and 0 give 100% and 0%."""
    if fraction is None:
        return UNKNOWN
    if fraction in (0, 1) or 0.005 < fraction < 0.995:
        return f"{fraction:.0%}"
    return "<1%" if fraction < 0.5 else ">99%"


def describe_lower_bound(lower_bound: float, margin: float) -> str:
    """Describe the `lower_bound` of a difference in accuracy, rounded down to 0.1 points."""
    if lower_bound >= -margin:
        return f"The paired interval excludes a deficit of over {margin * 100:g} points."
    return f"The paired interval allows a deficit of {-floor(lower_bound * 1000) / 10:g} points."


def describe_baseline(change: BaselineComparison) -> str:
    """Name the earlier column of a comparison, or return "" if it has the same model and label."""
    if change["earlier_model"] != change["model"]:
        return f" against {change['earlier_model']}"
    return (
        f" against {change['earlier_label']}" if change["earlier_label"] != change["label"] else ""
    )


def format_latency(duration: float | None) -> str:
    return UNKNOWN if duration is None else format_duration(duration)


def truncate_label(label: str) -> str:
    """Truncate a long `label` from the left, since a model id starts with its host."""
    return label if len(label) <= _MAX_LABEL_LENGTH else f"…{label[1 - _MAX_LABEL_LENGTH :]}"


def format_cost_per_correct(model: ModelScore) -> str:
    if model["cost_per_correct"] is not None:
        return format_cost(model["cost_per_correct"])
    if model["simulated"] or model["local"]:
        return "simulated" if model["simulated"] else "local"
    return "unknown" if model["passed"] else UNKNOWN


def describe_requests(summary: ResultProgress) -> str:
    description = format_count(summary["requests"], "request")
    if unknown_count := summary["requests_without_cost"]:
        description += f" ({unknown_count:,} of unknown cost)"
    return description


def describe_auxiliary_costs(summary: ResultProgress) -> str:
    """Return a suffix for the total cost, or "". An older snapshot has no `auxiliary`."""
    costs = [describe_role_cost(*item) for item in summary.get("auxiliary", {}).items()]
    return f" ({'; '.join(costs)})" if costs else ""


def format_total_cost(summary: ResultProgress) -> str:
    """Format the result's cost so far. An unknown cost is never formatted as zero."""
    if not summary["unpriced"]:
        return format_cost(summary["cost"]) if summary["cost"] > 0 else "no charge"
    return f"at least {format_cost(summary['cost'])}" if summary["cost"] > 0 else "cost unknown"
