"""Select the model that the scorecard recommends.

A model is recommended only if its paired interval against every other model excludes a deficit of
more than `MARGIN`. A wrong recommendation then needs a wrong interval against the best model, so
correcting for the other models bounds the error rate however the candidate was selected.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from math import ceil, comb, isclose

from workspace.common.text import format_count
from workspace.suites.definition import MAX_CASES
from workspace.suites.reports.paired_interval import PairedDifference, get_critical_value
from workspace.suites.reports.summary_text import format_percent
from workspace.suites.reports.types import ModelScore, PairwiseComparison, Recommendation
from workspace.suites.significance import SIGNIFICANCE_LEVEL, compute_sign_test

MARGIN = 0.05
_MARGIN_TEXT = f"{MARGIN * 100:g} percentage points"

CaseRates = Mapping[int, float]  # pass rate by case index, for the cases with a judged attempt


def recommend_model(models: Sequence[ModelScore], rates: Sequence[CaseRates]) -> Recommendation:
    """Return the recommendation. `models` and `rates` have one entry for each column."""
    ranking = _ModelRanking(models, rates)
    choice = ranking.select_choice()
    candidate = ranking.leader if choice is None else choice
    additional_cases = ranking.estimate_additional_cases() if choice is None else None
    return {
        "verdict": _format_verdict(ranking, choice, additional_cases),
        "notes": list(_format_notes(ranking)),
        "choice": choice,
        "candidate": candidate,
        "margin": MARGIN,
        "additional_cases": additional_cases,
        "against": [] if candidate is None else ranking.list_comparisons(candidate),
    }


class _ModelRanking:
    """Columns, as indexes into `models`, in descending order of accuracy."""

    def __init__(self, models: Sequence[ModelScore], rates: Sequence[CaseRates]) -> None:
        self.models, self.rates = models, rates
        self.accuracies = {
            column: model["accuracy"]
            for column, model in enumerate(models)
            if model["accuracy"] is not None
        }
        self.scored = sorted(self.accuracies, key=lambda column: -self.accuracies[column])
        conclusive = [column for column in self.scored if models[column]["conclusive"]]
        self.eligible = [column for column in conclusive if models[column]["meets_bar"]]
        self.eligible = self.eligible or conclusive
        self.leader = self.eligible[0] if self.eligible else None
        self.critical_value = get_critical_value(max(1, len(self.scored) - 1))

    def _compare_columns(self, column: int, rival: int) -> PairedDifference:
        """Return `column`'s paired difference from `rival`.

        A case with no judged attempt by `rival` counts as passed by `rival`, to be conservative.
        """
        rival_rates = self.rates[rival]
        return PairedDifference.from_differences(
            [rate - rival_rates.get(case, 1.0) for case, rate in self.rates[column].items()]
        )

    def find_unresolved_rivals(self, column: int) -> Iterator[int]:
        """Yield the columns that may be more than `MARGIN` better than `column`."""
        for rival in self.scored:
            if rival != column:
                z_score = self._compare_columns(column, rival).compute_z_score(-MARGIN)
                if z_score < self.critical_value:
                    yield rival

    def is_cheaper_than_leader(self, column: int) -> bool:
        cost, leader_cost = (self.models[i]["cost_per_correct"] for i in (column, self.eligible[0]))
        return cost is not None and leader_cost is not None and cost < leader_cost * (1 - 1e-9)

    def is_most_accurate(self, column: int, among: Sequence[int]) -> bool:
        return isclose(self.accuracies[column], self.accuracies[among[0]])

    def select_choice(self) -> int | None:
        if self.leader is None or (len(self.models) > 1 and not self.models[self.leader]["passed"]):
            return None
        cheaper = sorted(
            filter(self.is_cheaper_than_leader, self.eligible),
            key=lambda column: self.models[column]["cost_per_correct"] or 0.0,
        )
        leaders = [i for i in self.eligible if self.is_most_accurate(i, self.eligible)]
        for column in (*cheaper, *leaders):
            if next(self.find_unresolved_rivals(column), None) is None:
                return column
        return None

    def estimate_additional_cases(self) -> int | None:
        """Estimate the extra cases that would confirm the leader, or None if no number would."""
        if self.leader is None or not self.models[self.leader]["passed"]:
            return None
        required_count = 0.0
        for rival in self.find_unresolved_rivals(self.leader):
            difference = self._compare_columns(self.leader, rival)
            case_count = difference.estimate_case_count(-MARGIN, self.critical_value)
            if case_count is None or case_count > MAX_CASES:
                return None
            required_count = max(required_count, case_count)
        additional_count = max(1, ceil(required_count) - len(self.rates[self.leader]))
        step: int = 1 if additional_count < 10 else 5 * 10 ** max(0, len(str(additional_count)) - 3)
        return ceil(additional_count / step) * step

    def list_comparisons(self, column: int) -> list[PairwiseComparison]:
        return [self._describe_pair(column, rival) for rival in self.scored if rival != column]

    def _describe_pair(self, column: int, rival: int) -> PairwiseComparison:
        rival_rates = self.rates[rival]
        gaps = [rate - rival_rates[i] for i, rate in self.rates[column].items() if i in rival_rates]
        wins, losses = sum(gap > 0 for gap in gaps), sum(gap < 0 for gap in gaps)
        # The candidate is selected from the data, so the correction covers every pair.
        p_value = min(1.0, compute_sign_test(wins, losses) * comb(len(self.scored), 2))
        return {
            "label": self.models[rival]["label"],
            "column": rival,
            "wins": wins,
            "losses": losses,
            "p": p_value,
            "separated": p_value < SIGNIFICANCE_LEVEL,
            "low": self._compare_columns(column, rival).compute_lower_bound(self.critical_value),
        }

    def join_labels(self, columns: Iterable[int]) -> str:
        *labels, last_label = (self.models[column]["label"] for column in columns)
        return f"{', '.join(labels)} or {last_label}" if labels else last_label


def _format_verdict(
    ranking: _ModelRanking, choice: int | None, additional_cases: int | None
) -> str:
    if not ranking.scored:
        return "No model has answered."
    if ranking.leader is None:
        return "No recommendation: too many attempts were not judged."
    if choice is not None:
        return _explain_choice(ranking, choice)
    leader = ranking.models[ranking.leader]
    if not leader["passed"]:
        return "No recommendation: no eligible model passed a case."
    rivals = ranking.join_labels(ranking.find_unresolved_rivals(ranking.leader))
    if additional_cases is None:
        has_unjudged = any(model["unjudged"] for model in ranking.models)
        advice = " Run the unjudged attempts first." if has_unjudged else ""
        return f"No recommendation: {rivals} may be more accurate than {leader['label']}.{advice}"
    return (
        f"The data cannot separate {leader['label']} from {rivals} in accuracy. "
        f"About {format_count(additional_cases, 'more case')} would decide."
    )


def _explain_choice(ranking: _ModelRanking, choice: int) -> str:
    model = ranking.models[choice]
    label = model["label"]
    if len(ranking.scored) == 1:
        return (
            f"{label} scored {format_percent(model['accuracy'])}. On other cases like these, "
            f"expect {format_percent(model['low'])} to {format_percent(model['high'])}."
        )
    within_margin = f"its accuracy is within {_MARGIN_TEXT} of the best"
    if ranking.is_cheaper_than_leader(choice):
        leader_label = ranking.models[ranking.eligible[0]]["label"]
        return f"Choose {label}: it costs less per pass than {leader_label}, and {within_margin}."
    if not ranking.is_most_accurate(choice, ranking.scored):
        return f"Choose {label}: {within_margin}."
    comparisons = ranking.list_comparisons(choice)
    if all(pair["separated"] and pair["wins"] > pair["losses"] for pair in comparisons):
        return f"{label} is the most accurate, and its lead is statistically significant."
    return f"Choose {label}: no model scored higher, and {within_margin}."


def _format_notes(ranking: _ModelRanking) -> Iterator[str]:
    if ranking.leader is not None and not ranking.models[ranking.leader]["meets_bar"]:
        yield "No model meets the pass rate."
    for column, model in enumerate(ranking.models):
        if column not in ranking.scored:
            yield f"{model['label']} has no judged attempt, so it is not compared."
        elif not model["conclusive"]:
            yield (
                f"{model['label']} has {format_count(model['unjudged'], 'unjudged attempt')} "
                "(provider errors, or not run), so it cannot be recommended."
            )
    if labels := ", ".join(
        model["label"]
        for column, model in enumerate(ranking.models)
        if model["conclusive"] and column not in ranking.eligible
    ):
        yield f"Below the pass rate, so not recommended: {labels}."
    if len(ranking.scored) > 1:
        yield (
            f"The margin is {_MARGIN_TEXT}: a model is recommended only if, with 95% confidence, "
            "no other is more accurate by more than that."
        )
