"""Check whether a model's attempts meet `pass_rate`, and whether enough were judged."""

from workspace.suites.attempts import ColumnTotals
from workspace.suites.reports.types import ThresholdAssessment

MAX_UNJUDGED_SHARE = 0.1
# 0.9 can exceed 9 / 10 by a floating-point rounding error.
_TOLERANCE = 1e-9


def is_conclusive(judged_count: int, planned_count: int) -> bool:
    """Return whether at most `MAX_UNJUDGED_SHARE` of the planned attempts are unjudged."""
    return (planned_count - judged_count) / planned_count <= MAX_UNJUDGED_SHARE + _TOLERANCE


def evaluate_thresholds(
    totals: ColumnTotals, planned_count: int, pass_rate: float
) -> ThresholdAssessment:
    judged_count = totals.passed + totals.failed
    conclusive = is_conclusive(judged_count, planned_count)
    return {
        "unjudged": planned_count - judged_count,
        "conclusive": conclusive,
        "meets_bar": conclusive and totals.passed / planned_count >= pass_rate - _TOLERANCE,
    }
