"""Bradley-Terry ratings with a Gaussian prior, and the choice of the next pair. Pure numpy."""

import math
import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from workspace.arena.outcomes import Winner

FloatArray: TypeAlias = NDArray[np.float64]

MEAN_RATING = 1000
POINTS_PER_LOGIT = 400 / math.log(10)  # 400 points are odds of ten to one
PRIOR_PRECISION = 0.25  # of the Gaussian prior; keeps an undefeated model's rating finite
MIN_ESTABLISHED_VOTES = 30


@dataclass(frozen=True, slots=True)
class PairwiseResults:
    """`wins[i, j]` counts the wins of i over j. `ties` is symmetric, and includes `both_bad`."""

    models: Sequence[str]
    wins: FloatArray
    ties: FloatArray

    @property
    def scores(self) -> FloatArray:
        return self.wins + self.ties / 2

    @property
    def vote_counts(self) -> FloatArray:
        return self.wins + self.wins.T + self.ties

    def include_models(self, models: Iterable[str]) -> "PairwiseResults":
        """Return a copy that includes `models`, matched ignoring case and cased as in `models`."""
        joined = list({model.casefold(): model for model in [*self.models, *models]}.values())
        padding = 0, len(joined) - len(self.models)
        return PairwiseResults(joined, np.pad(self.wins, padding), np.pad(self.ties, padding))

    def add_vote(self, a: str, b: str, winner: Winner) -> "PairwiseResults":
        updated = self.include_models([a, b])
        i, j = updated.models.index(a), updated.models.index(b)
        if winner in ("a", "b"):
            updated.wins[(i, j) if winner == "a" else (j, i)] += 1
        else:
            updated.ties[[i, j], [j, i]] += 1
        return updated


@dataclass(frozen=True, slots=True)
class Rating:
    model: str
    rating: float
    low: float
    high: float
    votes: int
    wins: int
    ties: int
    losses: int
    rank: int  # within its group
    group: int  # from 1, the largest first; ratings compare only within a group
    provisional: bool


def compute_ratings(results: PairwiseResults) -> list[Rating]:
    """Return the rating of each model that has a vote, in descending order."""
    scores, vote_counts = results.scores, results.vote_counts
    wins, ties, losses = results.wins.sum(1), results.ties.sum(1), results.wins.sum(0)
    ratings = []
    for group, members in enumerate(_find_connected_components(vote_counts), 1):
        strength, covariance = _fit_strengths(scores[np.ix_(members, members)])
        # The variance of strength minus group mean, which is the displayed quantity.
        variance = covariance.diagonal() - 2 * covariance.mean(1) + covariance.mean()
        points = MEAN_RATING + POINTS_PER_LOGIT * (strength - strength.mean())
        margin = 1.96 * POINTS_PER_LOGIT * np.sqrt(variance)
        lows, highs = points - margin, points + margin
        for offset, index in enumerate(members):
            votes = int(wins[index] + ties[index] + losses[index])
            ratings.append(
                Rating(
                    model=results.models[index],
                    rating=round(float(points[offset]), 3),
                    low=round(float(lows[offset]), 3),
                    high=round(float(highs[offset]), 3),
                    votes=votes,
                    wins=int(wins[index]),
                    ties=int(ties[index]),
                    losses=int(losses[index]),
                    rank=1 + int((lows > highs[offset]).sum()),
                    group=group,
                    provisional=votes < MIN_ESTABLISHED_VOTES,
                )
            )
    return sorted(ratings, key=lambda rating: (-rating.rating, rating.model))


def draw_pair(results: PairwiseResults, pool: Mapping[str, float], rng: random.Random) -> list[str]:
    """Draw two models in random order. `pool` maps each model to its sampling weight.

    Pairs are weighted by expected information gain, which favours new models, close ratings and
    disconnected groups. Sampling, unlike taking the maximum, makes the pair unpredictable.
    """
    names = list(pool)
    results = results.include_models(names)
    strength, covariance = _fit_strengths(results.scores)
    first, second = np.triu_indices(len(names), 1)
    indexes = np.array([results.models.index(name) for name in names])
    weights = np.array(list(pool.values()))
    i, j = indexes[first], indexes[second]
    gap_variance = covariance[i, i] + covariance[j, j] - 2 * covariance[i, j]
    probability = _compute_win_probability(strength[i] - strength[j])
    information = np.log1p(probability * (1 - probability) * gap_variance)
    pair_weights = information**2 * weights[first] * weights[second]
    (drawn,) = rng.choices(range(len(pair_weights)), pair_weights.tolist())
    return rng.sample([names[first[drawn]], names[second[drawn]]], 2)


def _compute_win_probability(gap: FloatArray) -> FloatArray:
    probability: FloatArray = 1 / (1 + np.exp(-gap))
    return probability


def _fit_strengths(scores: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the MAP estimate of the strengths, by Newton's method, and its covariance.

    The covariance is the inverse Hessian. A sandwich estimate is narrower where ties are common,
    but it separates two models at 3-0 and has zero width if all votes are ties.
    """
    vote_counts, observed = scores + scores.T, scores.sum(1)
    strength = np.zeros(len(scores))
    for _ in range(100):
        probability = _compute_win_probability(strength[:, None] - strength)
        expected = vote_counts * probability
        variance = expected * (1 - probability)
        hessian = np.diag(variance.sum(1) + PRIOR_PRECISION) - variance
        step = np.linalg.solve(hessian, observed - expected.sum(1) - PRIOR_PRECISION * strength)
        max_step = np.abs(step).max()
        strength += step / max(1, max_step)
        if max_step < 1e-7:
            break
    return strength, np.linalg.inv(hessian).astype(np.float64)


def _find_connected_components(vote_counts: FloatArray) -> list[NDArray[np.intp]]:
    """Return the connected components of the vote graph, largest first."""
    adjacency = vote_counts > 0
    unvisited = adjacency.any(1)
    groups = []
    while unvisited.any():
        members = np.arange(len(adjacency)) == unvisited.argmax()
        frontier = members
        while frontier.any():
            frontier = adjacency[frontier].any(0) & ~members
            members = members | frontier
        groups.append(np.flatnonzero(members))
        unvisited = unvisited & ~members
    return sorted(groups, key=lambda group: (-len(group), -vote_counts[group].sum()))
