import statistics
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workspace.arena import counts
from workspace.arena.outcomes import WINNERS

models = st.integers(0, 11)
ballots = st.tuples(models, models, st.sampled_from(WINNERS)).filter(lambda v: v[0] != v[1])


@settings(max_examples=40)
@given(st.lists(ballots, min_size=1))
def test_packed_outcomes_round_trip(votes):
    packed = counts.merge_counts(
        *(counts.pack_counts({counts.encode_outcome(*vote): 1}) for vote in votes)
    )
    assert {(a, b, winner): n for a, b, winner, n in counts.iter_outcomes(packed)} == Counter(votes)
    wins, ties = counts.sum_wins_and_ties([packed], 12)
    for a, b, _ in votes:
        assert wins[a, b] == votes.count((a, b, "a")) + votes.count((b, a, "b"))
        tied = [v for v in votes if {a, b} == {*v[:2]} and v[2] in ("tie", "both_bad")]
        assert ties[a, b] == len(tied)


@pytest.mark.parametrize("values", [[0.0], [0.00042, 3.0, 97.0], [1.0, 2.0, 4.0, 600.0]])
def test_medians_have_two_significant_digits(values):
    codes = Counter(
        code for v in values for code in counts.encode_measurements(1, None, v * 1.001, v)
    )
    unmeasured, row = counts.sum_measurements([counts.pack_counts(codes)], 2)
    median = statistics.median(values)
    assert counts.summarize_measurements(row) == counts.ModelMetrics(None, median, median)
    assert counts.summarize_measurements(unmeasured) == counts.ModelMetrics()
