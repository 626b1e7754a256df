import json

import pytest

from workspace.suites.attempts import Attempt, CaseAttempts
from workspace.suites.experiments import variants
from workspace.suites.reports import baseline_comparison, scorecard
from workspace.suites.reports.baseline_comparison import CaseCounts, ColumnKey
from workspace.suites.significance import (
    PassCount,
    apply_holm_correction,
    compute_change_p_value,
    compute_sign_test,
)


def test_significance_tests_match_reference_values():
    assert compute_sign_test(9, 1) == pytest.approx(22 / 1024)
    assert compute_sign_test(0, 0) == compute_sign_test(5000, 5000) == 1
    improved, regressed = (PassCount(0, 1), PassCount(1, 1)), (PassCount(1, 1), PassCount(0, 1))
    assert compute_change_p_value([improved] * 9 + [regressed]) == pytest.approx(22 / 1024)
    assert compute_change_p_value([(PassCount(1, 4), PassCount(3, 4))]) == pytest.approx(
        34 / 70
    )  # Fisher's exact
    assert apply_holm_correction([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def build_card(*pass_counts, case_count=20, repeats=1):
    """Build a scorecard in which column i passes `pass_counts[i]` cases, at decreasing cost."""

    def build_attempt(column, case, repeat):
        outcome = "passed" if case < pass_counts[column] else "failed"
        return Attempt(column, repeat, outcome, "", 1, 1, case + 1.0, 1 / 10**column, "same")

    rows = [
        CaseAttempts(
            "",
            "",
            [
                build_attempt(column, case, repeat)
                for column in range(len(pass_counts))
                for repeat in range(repeats)
            ],
        )
        for case in range(case_count)
    ]
    assessment = {"unjudged": 0, "conclusive": True, "meets_bar": True}
    return scorecard.build_scorecard(
        [{"label": label} | assessment for label in "AB"[: len(pass_counts)]], rows
    )


def test_scorecard_computes_all_metrics():
    [model] = build_card(10, repeats=2)["models"]
    assert (model["accuracy"], model["valid_rate"], model["consistency"]) == (0.5, 1, 1)
    assert (model["p50"], model["p95"], model["cost_per_correct"]) == (10, 19, 2)
    assert (model["low"], model["high"]) == pytest.approx((0.2993, 0.7007), abs=1e-4)


def test_scorecard_does_not_count_repeats_as_independent_cases():
    assert "A is the most accurate" in build_card(18, 8)["verdict"]
    close = build_card(18, 16, repeats=30)
    assert close["verdict"].startswith("The data cannot separate A from B")
    assert close["choice"] is None


def test_baseline_change_is_significant_only_with_enough_cases():
    def compare_with_baseline(regressed_count):
        after = {str(case): CaseCounts(case >= regressed_count, 1) for case in range(20)}
        before, column = dict.fromkeys(after, CaseCounts(1, 1)), ColumnKey("m", "m")
        [change] = baseline_comparison.compare_results({column: before}, {column: after})
        return len(change["broke"]), change["beyond_noise"]

    assert (compare_with_baseline(2), compare_with_baseline(7)) == ((2, False), (7, True))


@pytest.mark.parametrize(
    ("before", "after", "finished", "effect"),
    [(0, 10, True, "helps"), (3, 7, True, None), (10, 0, True, "hurts"), (0, 10, False, None)],
)
def test_conclusion_reports_only_significant_effects(before, after, finished, effect):
    pass_counts = {
        variants.BASELINE_TITLE: PassCount(before, 10),
        "A": PassCount(after, 10),
        "B": PassCount(0, 0),
    }
    conclusion = variants.build_conclusion(pass_counts, 10, finished=finished)
    assert [row["effect"] for row in conclusion["rows"]] == [None, effect, None]
    assert ("fixes" in (conclusion["verdict"] or "")) is (effect == "helps")


def test_parse_baseline_file_accepts_large_report():
    entry = {"model": "m", "passed": False, "reason": "Wrong. " * 140}
    report_json = json.dumps({"results": [entry | {"case": str(index)} for index in range(10_000)]})
    assert (
        len(baseline_comparison.parse_baseline_file("earlier.json", report_json.encode())["m", "m"])
        == 10_000
    )


@pytest.mark.parametrize(
    ("baseline", "first", "second", "expected"),
    [
        ((0, 10), (0, 10), (0, 10), "No change helped: 0 of 10"),
        ((0, 10), (0, 0), (0, 1), "No conclusion. Not tested, because of provider errors: a, b."),
        ((0, 10), (0, 10), (0, 0), "None of the tested changes helped"),
        ((1, 1), (0, 10), (0, 10), "No conclusion: 9 of 10 attempts with no change met provider"),
        (
            (0, 10),
            (5, 5),
            (0, 0),
            "A helps: 5 of 5 pass, against 0 of 10 in the baseline. Not tested",
        ),
    ],
)
def test_conclusion_excludes_variants_with_provider_errors(baseline, first, second, expected):
    pass_counts = {
        variants.BASELINE_TITLE: PassCount(*baseline),
        "A": PassCount(*first),
        "B": PassCount(*second),
    }
    assert variants.build_conclusion(pass_counts, 10, finished=True)["verdict"].startswith(expected)


def test_compare_matches_only_unambiguous_columns():
    def match_columns(before, after):
        earlier, later = (
            {ColumnKey(*column): {"case": CaseCounts(1, 1)} for column in columns}
            for columns in (before, after)
        )
        return [
            (change["earlier_label"], change["label"])
            for change in baseline_comparison.compare_results(earlier, later)
        ]

    first, second = ("lab/m1", "lab/m1"), ("lab2/m1", "lab2/m1")
    assert match_columns([("lab/m1", "m1")], [second, first]) == [("m1", "lab/m1")]
    assert match_columns([("lab/m", "strict"), ("lab/m", "lax")], [("lab/m", "new")]) == []
    assert match_columns([("lab/a", "prod"), first], [("lab/b", "prod")]) == [("prod", "prod")]
