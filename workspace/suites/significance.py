"""Exact significance tests, since suites are often too small for the normal approximation."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import comb
from typing import NamedTuple

SIGNIFICANCE_LEVEL = 0.05
_MIN_PROBABILITY = 1e-15


class PassCount(NamedTuple):
    passed: int
    judged: int

    @property
    def rate(self) -> float:
        return self.passed / self.judged

    def estimate_pass_hat_k(self, k: int) -> float:
        """Return the unbiased estimate of the probability that `k` attempts all pass.

        It requires `judged >= k`. Unlike this, `rate ** k` overestimates.
        """
        return comb(self.passed, k) / comb(self.judged, k)


def compute_sign_test(wins: int, losses: int) -> float:
    """Return the two-sided p-value of the exact sign test on `wins` and `losses`."""
    trial_count = wins + losses
    combinations, tail_combinations = 1, 0
    for success_count in range(min(wins, losses) + 1):
        tail_combinations += combinations
        combinations = combinations * (trial_count - success_count) // (success_count + 1)
    return min(1.0, 2 * tail_combinations / (1 << trial_count))


def compute_change_p_value(cases: Iterable[tuple[PassCount, PassCount]]) -> float:
    """Return the two-sided p-value under the hypothesis that no case's pass rate changed.

    `cases` holds (before, after) counts. This equals Fisher's exact test for one case, and
    McNemar's for many cases with one attempt each.
    """
    distribution, observed = {0: 1.0}, 0
    for before, after in cases:
        passes, attempts = before.passed + after.passed, before.judged + after.judged
        if passes in (0, attempts):
            continue
        observed += after.passed
        convolved: dict[int, float] = defaultdict(float)
        for after_passes in range(max(0, passes - before.judged), min(passes, after.judged) + 1):
            combinations = comb(after.judged, after_passes) * comb(
                before.judged, passes - after_passes
            )
            case_probability = combinations / comb(attempts, passes)
            for total, probability in distribution.items():
                convolved[total + after_passes] += probability * case_probability
        distribution = {
            total: probability
            for total, probability in convolved.items()
            if probability > _MIN_PROBABILITY
        }
    lower_tail = sum(
        probability for total, probability in distribution.items() if total <= observed
    )
    upper_tail = sum(
        probability for total, probability in distribution.items() if total >= observed
    )
    return min(1.0, 2 * min(lower_tail, upper_tail))


def apply_holm_correction(p_values: Sequence[float]) -> list[float]:
    """Return `p_values`, in the same order, adjusted by the Holm-Bonferroni method."""
    corrected, running_max = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        running_max = corrected[index] = max(
            running_max, min(1.0, p_values[index] * (len(p_values) - rank))
        )
    return corrected
