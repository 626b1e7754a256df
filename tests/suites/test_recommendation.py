"""The decision card's choice: examples, and a seeded simulation of its error rate."""

import random
from math import comb

import pytest

from workspace.suites.attempts import Attempt, CaseAttempts, ColumnTotals
from workspace.suites.reports import scorecard
from workspace.suites.reports.paired_interval import PairedDifference, get_critical_value
from workspace.suites.reports.recommendation import MARGIN
from workspace.suites.reports.thresholds import evaluate_thresholds

OUTCOMES = {"p": "passed", "f": "failed", "e": "outage"}


def build_card(*columns, pass_rate=1.0, repeats=1, priced=True):
    """Each column has one `OUTCOMES` key per attempt, and costs 1% of the previous column."""
    rows = [CaseAttempts("", "", []) for _ in range(len(columns[0]) // repeats)]
    models = []
    for column, outcomes in enumerate(columns):
        cost = 0.01**column if priced else None
        for index, outcome in enumerate(outcomes):
            case, repeat = divmod(index, repeats)
            rows[case].attempts.append(Attempt(column, repeat, OUTCOMES[outcome], cost=cost))
        totals = ColumnTotals(*map(outcomes.count, "pfe"))
        models.append(
            {"label": "ABCDEF"[column]} | evaluate_thresholds(totals, len(outcomes), pass_rate)
        )
    return scorecard.build_scorecard(models, rows)


def make_outcomes(passed, failed=0, errors=0):
    return "p" * passed + "f" * failed + "e" * errors


@pytest.mark.parametrize("pass_rate", [0, 0.8, 1])
def test_card_rejects_cheapest_model_with_too_few_cases(pass_rate):
    def build_scaled_card(factor):
        columns = (make_outcomes(passed, 7 - passed) * factor for passed in (7, 6, 1))
        return build_card(*columns, pass_rate=pass_rate)

    result = build_scaled_card(1)
    assert (result["choice"], result["candidate"], result["additional_cases"]) == (None, 0, 20)
    assert result["verdict"] == (
        "The data cannot separate A from B in accuracy. About 20 more cases would decide."
    )
    assert (build_scaled_card(3)["choice"], build_scaled_card(4)["choice"]) == (None, 0)


def test_card_chooses_on_cost_only_within_margin():
    best = make_outcomes(400)
    assert build_card(best, make_outcomes(396, 4), pass_rate=0.9)["choice"] == 1
    assert build_card(best, make_outcomes(384, 16), pass_rate=0.9)["choice"] == 0


def test_card_rejects_model_below_pass_rate_while_another_meets_it():
    result = build_card(make_outcomes(400), make_outcomes(399, 1))
    assert result["choice"] == 0
    assert "Below the pass rate, so not recommended: B." in result["notes"]


@pytest.mark.parametrize(("priced", "expected"), [(True, 1), (False, 0)])
def test_card_decides_tie_only_with_enough_cases(priced, expected):
    result = build_card("p" * 20, "p" * 20, priced=priced)
    assert (result["choice"], result["additional_cases"]) == (None, 55)
    assert build_card("p" * 75, "p" * 75, priced=priced)["choice"] == expected


def test_card_states_that_no_model_meets_pass_rate():
    single, pair = build_card("pf"), build_card(make_outcomes(18, 2), make_outcomes(5, 15))
    assert single["notes"][0] == pair["notes"][0] == "No model meets the pass rate."
    assert (single["choice"], pair["choice"]) == (0, 0)
    assert build_card("f" * 200, "f" * 200)["choice"] is None


@pytest.mark.parametrize(
    ("reliable", "unreliable", "expected"),
    [
        (make_outcomes(100), make_outcomes(20, errors=80), 0),
        (make_outcomes(60, 40), make_outcomes(20, errors=80), None),
        (make_outcomes(60, 40), make_outcomes(0, errors=100), 0),
        (make_outcomes(60, 40), make_outcomes(95, errors=5), 1),
    ],
)
def test_card_rejects_model_with_many_unjudged_attempts(reliable, unreliable, expected):
    result = build_card(reliable, unreliable, pass_rate=0.1)
    assert (result["choice"], result["additional_cases"]) == (expected, None)


def test_lower_bound_matches_closed_forms():
    critical_value = get_critical_value(1)
    square = critical_value**2
    no_differences = PairedDifference.from_differences([0] * 50)
    assert no_differences.compute_lower_bound(critical_value) == pytest.approx(
        -square / (50 + square)
    )
    # At a hypothesis of 0 the statistic is McNemar's.
    difference = PairedDifference.from_differences([1] * 12 + [-1] * 4 + [0] * 30)
    assert difference.compute_z_score(0) == pytest.approx((12 - 4) / (12 + 4) ** 0.5)


@pytest.mark.parametrize("case_count", [5, 20, 73, 200])
def test_exact_error_rate_at_margin_is_below_five_percent(case_count):
    """Sum the probability of every accepted (wins, losses) when the true deficit is `MARGIN`."""
    critical_value = get_critical_value(1)
    accepted = [
        (wins, losses, comb(case_count, wins) * comb(case_count - wins, losses))
        for wins in range(case_count + 1)
        for losses in range(case_count + 1 - wins)
        if critical_value
        <= PairedDifference(wins / case_count, losses / case_count, case_count).compute_z_score(
            -MARGIN
        )
    ]
    for win_rate in (0, 0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.47):
        loss_rate, tie_rate = win_rate + MARGIN, 1 - 2 * win_rate - MARGIN
        error_rate = sum(
            combinations
            * win_rate**wins
            * loss_rate**losses
            * tie_rate ** (case_count - wins - losses)
            for wins, losses, combinations in accepted
        )
        assert error_rate <= 0.05


def simulate_choices(
    accuracies, case_count, suite_count, *, correlation=0, repeats=1, error_rate=0, pass_rate=0
):
    """Return each suite's choice. `correlation` is the share of draws that use the case's own."""
    generator = random.Random(case_count)

    def draw_outcome(accuracy, difficulty):
        if generator.random() < error_rate:
            return "e"
        draw = difficulty if generator.random() < correlation else generator.random()
        return "p" if draw < accuracy else "f"

    choices = []
    for _ in range(suite_count):
        difficulties = [generator.random() for _ in range(case_count)]
        # Identical repeats are the worst case: they add attempts and no information.
        columns = [
            "".join(draw_outcome(accuracy, difficulty) * repeats for difficulty in difficulties)
            for accuracy in accuracies
        ]
        choices.append(build_card(*columns, pass_rate=pass_rate, repeats=repeats)["choice"])
    return choices


# Every model but the first is cheaper, and worse by just over the margin.
SCENARIOS = {
    "perfect_best": ((1, 0.949), {}),
    "high_variance": ((0.55, 0.499), {}),
    "five_models": ((0.9, *[0.849] * 4), {"pass_rate": 0.85}),
    "correlated_cases": ((0.8, 0.749, 0.749), {"correlation": 0.9, "pass_rate": 1}),
    "repeats": ((0.9, 0.849), {"repeats": 3}),
    "provider_errors": ((0.95, 0.899), {"error_rate": 0.08}),
}


@pytest.mark.parametrize(("case_count", "suite_count"), [(5, 300), (20, 300), (200, 100)])
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_card_rarely_recommends_model_beyond_margin(scenario, case_count, suite_count):
    accuracies, options = SCENARIOS[scenario]
    choices = simulate_choices(accuracies, case_count, suite_count, **options)
    assert sum(choice not in (None, 0) for choice in choices) <= 0.05 * suite_count


def test_card_recommends_clearly_better_model_at_200_cases():
    assert simulate_choices((0.75, 0.9, 0.7), 200, 50, pass_rate=1).count(1) >= 48
