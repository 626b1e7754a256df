"""Build the scorecard: metrics per model and category, and the recommendation."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import ceil

from workspace.common.statistics import compute_wilson_interval
from workspace.suites.attempts import Attempt, CaseAttempts, ColumnTotals
from workspace.suites.reports.recommendation import recommend_model
from workspace.suites.reports.types import (
    AttemptMetrics,
    ModelCounts,
    ModelScore,
    PassHatK,
    Scorecard,
)
from workspace.suites.significance import PassCount


@dataclass(slots=True)
class _ScoreAccumulator:
    totals: ColumnTotals = field(default_factory=ColumnTotals)
    rates: dict[int, float] = field(default_factory=dict)  # by case
    seconds: list[float] = field(default_factory=list)
    calls: int = 0
    valid_calls: int = 0
    consistent_case_count: int = 0
    repeated_pass_counts: list[PassCount] = field(default_factory=list)

    def add_case(self, case_index: int, attempts: list[Attempt]) -> None:
        for attempt in attempts:
            self.totals.add_attempt(attempt)
        judged = [attempt for attempt in attempts if attempt.outcome != "outage"]
        if not judged:
            return
        pass_count = PassCount(sum(attempt.outcome == "passed" for attempt in judged), len(judged))
        self.rates[case_index] = pass_count.rate
        self.seconds += [attempt.seconds for attempt in judged if attempt.seconds is not None]
        self.calls += sum(attempt.calls for attempt in judged)
        self.valid_calls += sum(attempt.valid_calls for attempt in judged)
        if len(judged) > 1:
            self.repeated_pass_counts.append(pass_count)
            self.consistent_case_count += len({attempt.behaviour for attempt in judged}) == 1

    def _compute_pass_hat_k(self, k: int) -> PassHatK:
        estimates = [
            count.estimate_pass_hat_k(k) for count in self.repeated_pass_counts if count.judged >= k
        ]
        case_count = len(estimates)
        return {"k": k, "rate": _compute_ratio(sum(estimates), case_count), "cases": case_count}

    def compute_metrics(self, k: int | None) -> AttemptMetrics:
        totals, case_count, rate_sum = self.totals, len(self.rates), sum(self.rates.values())
        # Repeats of one case are not independent, so the interval counts cases as trials.
        low, high = compute_wilson_interval(rate_sum, case_count)
        cost = None if totals.unpriced else totals.cost
        self.seconds.sort()
        return {
            "passed": totals.passed,
            "failed": totals.failed,
            "outages": totals.outages,
            "accuracy": _compute_ratio(rate_sum, case_count),
            "low": low,
            "high": high,
            "valid_rate": _compute_ratio(self.valid_calls, self.calls),
            "consistency": _compute_ratio(
                self.consistent_case_count, len(self.repeated_pass_counts)
            ),
            "pass_hat_k": self._compute_pass_hat_k(k) if k else None,
            "p50": _get_percentile(self.seconds, 50),
            "p95": _get_percentile(self.seconds, 95),
            "cost": cost,
            "cost_per_correct": None if cost is None else _compute_ratio(cost, totals.passed),
        }


def _compute_ratio(numerator: float, denominator: int) -> float | None:
    return numerator / denominator if denominator else None


def _get_percentile(sorted_values: Sequence[float], percent: int) -> float | None:
    return sorted_values[ceil(len(sorted_values) * percent / 100) - 1] if sorted_values else None


def build_scorecard(columns: Sequence[ModelCounts], rows: Iterable[CaseAttempts]) -> Scorecard:
    scores = [_ScoreAccumulator() for _ in columns]
    categories: dict[str, list[_ScoreAccumulator]] = defaultdict(
        lambda: [_ScoreAccumulator() for _ in columns]
    )
    repeat_counts: Counter[int] = Counter()
    for case_index, row in enumerate(rows):
        by_column = defaultdict(list)
        for attempt in row.attempts:
            by_column[attempt.column].append(attempt)
        for column, attempts in by_column.items():
            scores[column].add_case(case_index, attempts)
            if len(attempts) > 1:
                repeat_counts[len(attempts)] += 1
            if row.category:
                categories[row.category][column].add_case(case_index, attempts)
    # One k for all models, so that they are comparable: the most common number of repeats.
    k = min(repeat_counts, key=lambda count: (-repeat_counts[count], count), default=None)
    models: list[ModelScore] = [
        {**column, **score.compute_metrics(k)}
        for column, score in zip(columns, scores, strict=True)
    ]
    return {
        "models": models,
        "categories": [
            {"name": name, "models": [score.compute_metrics(k) for score in category_scores]}
            for name, category_scores in categories.items()
        ],
        **recommend_model(models, [score.rates for score in scores]),
    }
