import csv
import random
from collections import Counter

import numpy as np
import pytest

from tests.support.shared_data import get_shared_path
from workspace.arena import imports, leaderboard
from workspace.arena.ratings import POINTS_PER_LOGIT, PairwiseResults, compute_ratings, draw_pair


def build_results(*votes):
    results = PairwiseResults([], np.zeros((0, 0)), np.zeros((0, 0)))
    for a, b, winner, count in votes:
        for _ in range(count):
            results = results.add_vote(a, b, winner)
    return results


def test_ratings_match_published_ratings(owner):
    imports.import_votes(owner, "llmfao", get_shared_path("arena/llmfao-votes.csv").read_bytes())
    with get_shared_path("arena/llmfao-ratings.csv").open() as file:
        published = list(csv.DictReader(file))
    standings = leaderboard.compute_standings(owner, leaderboard.LeaderboardFilters())
    assert standings["votes"] == 8931
    assert [row["model"] for row in standings["models"]] == [row["model"] for row in published]
    for actual, expected in zip(standings["models"], published, strict=True):
        assert actual["rating"] == pytest.approx(float(expected["published_rating"]), abs=2)
        assert actual["votes"] == int(expected["votes"])


@pytest.mark.parametrize("tie_share", [0, 0.3])
@pytest.mark.parametrize("votes", [15, 60, 300, 30_000])
def test_intervals_cover_true_ratings(votes, tie_share):
    rng = np.random.default_rng(4)
    first, second = np.triu_indices(6, 1)
    covered = []
    for _ in range(500):
        truth = rng.normal(0, 100, 6)
        wins, ties = np.zeros((2, 6, 6))
        probability = 1 / (1 + np.exp((truth[second] - truth[first]) / POINTS_PER_LOGIT))
        tie = tie_share * 4 * probability * (1 - probability) * 0.9
        shares = np.column_stack([probability - tie / 2, 1 - probability - tie / 2, tie])
        won, lost, tied = rng.multinomial(rng.multinomial(votes, [1 / 15] * 15), shares).T
        wins[first, second], wins[second, first], ties[first, second] = won, lost, tied
        rated = compute_ratings(PairwiseResults("012345", wins, ties + ties.T))
        for row in rated:
            mean = np.mean([truth[int(other.model)] for other in rated if other.group == row.group])
            covered.append(row.low <= 1000 + truth[int(row.model)] - mean <= row.high)
    assert np.mean(covered) >= 0.94
    if votes > 1000 and not tie_share:
        assert np.mean(covered) <= 0.965, "the intervals are wider than they need to be"


def test_75_percent_win_rate_is_191_points():
    best, worst = compute_ratings(build_results(("x", "y", "a", 750), ("y", "x", "a", 250)))
    assert best.rating - worst.rating == pytest.approx(190.8, abs=0.3)
    assert (best.rank, worst.rank, best.provisional) == (1, 2, False)
    assert (best.wins, best.ties, best.losses) == (750, 0, 250)


def test_undefeated_model_has_finite_provisional_rating():
    best, worst = compute_ratings(build_results(("x", "y", "a", 5)))
    assert (round(best.rating), round(best.high - best.rating)) == (1230, 258)
    assert (best.rank, worst.rank, best.provisional) == (1, 1, True)


def test_ties_count_as_half_win_with_nonzero_interval():
    one, other = compute_ratings(build_results(("x", "y", "tie", 4), ("x", "y", "both_bad", 4)))
    assert one.rating == other.rating == 1000
    assert one.high > 1100


def test_disconnected_groups_are_ranked_separately():
    rated = compute_ratings(
        build_results(("p", "q", "a", 60), ("x", "y", "a", 1), ("y", "z", "tie", 1))
    )
    assert {row.model: (row.group, row.rank) for row in rated} == {
        "x": (1, 1), "y": (1, 1), "z": (1, 1), "p": (2, 1), "q": (2, 2),
    }  # fmt: skip


def test_fit_converges_on_chain_of_extreme_results():
    wins = np.diag(np.full(29, 1e6), 1)
    rated = compute_ratings(
        PairwiseResults([f"{index:02}" for index in range(30)], wins, np.zeros((30, 30)))
    )
    assert [row.model for row in rated] == sorted(row.model for row in rated)
    assert rated[0].rating - 1000 == pytest.approx(1000 - rated[-1].rating, abs=0.01)


def count_draws(results, pool):
    rng = random.Random(1)
    return Counter("".join(draw_pair(results, pool, rng)) for _ in range(300))


def test_draw_pair_prefers_new_model_and_shuffles_sides():
    drawn = count_draws(build_results(("x", "y", "tie", 200)), dict.fromkeys("xyn", 1))
    assert drawn["xy"] + drawn["yx"] < 5
    assert min(drawn[pair] for pair in ("xn", "nx", "yn", "ny")) > 50


def test_draw_pair_connects_disconnected_groups():
    drawn = count_draws(
        build_results(("x", "y", "tie", 50), ("p", "q", "tie", 50)), dict.fromkeys("xypq", 1)
    )
    assert sum(drawn[pair] for pair in ("xy", "yx", "pq", "qp")) < 5
