"""Tango's score interval for the difference between two models' accuracy on the same cases."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import NormalDist

from workspace.suites.significance import SIGNIFICANCE_LEVEL

_BISECTION_STEPS = 30


def get_critical_value(comparison_count: int) -> float:
    """Return the z-score of a 95% interval, Bonferroni-corrected for `comparison_count`."""
    return NormalDist().inv_cdf(1 - SIGNIFICANCE_LEVEL / 2 / comparison_count)


@dataclass(frozen=True, slots=True)
class PairedDifference:
    """The first model's pass rate minus the second's, over `case_count` cases.

    With repeats, a case adds a fraction to `gain` or `loss`. That overstates the variance, so the
    interval stays valid however strongly the repeats of one case are correlated.
    """

    gain: float  # mean positive part of the per-case difference
    loss: float  # mean negative part
    case_count: int

    @classmethod
    def from_differences(cls, differences: Sequence[float]) -> "PairedDifference":
        gain = sum(value for value in differences if value > 0)
        loss = -sum(value for value in differences if value < 0)
        return cls(gain / len(differences), loss / len(differences), len(differences))

    @property
    def mean(self) -> float:
        return self.gain - self.loss

    def compute_z_score(self, hypothesis: float) -> float:
        """Return the z-score of `mean` against `hypothesis`, for -1 < `hypothesis` < 1."""
        linear = (2 - self.mean) * hypothesis - self.gain - self.loss
        constant = -self.loss * hypothesis * (1 - hypothesis)
        # Maximum-likelihood estimate of `loss`, given that the true mean is `hypothesis`.
        restricted_loss = (sqrt(max(0.0, linear * linear - 8 * constant)) - linear) / 4
        variance = 2 * restricted_loss + hypothesis * (1 - hypothesis)
        return (self.mean - hypothesis) * sqrt(self.case_count / variance) if variance > 0 else 0.0

    def compute_lower_bound(self, critical_value: float) -> float:
        low, high = -1.0, self.mean
        for _ in range(_BISECTION_STEPS):
            middle = (low + high) / 2
            if self.compute_z_score(middle) >= critical_value:
                low = middle
            else:
                high = middle
        return low

    def estimate_case_count(self, bound: float, critical_value: float) -> float | None:
        """Return the case count at which the lower bound reaches `bound`, or None if never."""
        z_score = self.compute_z_score(bound)
        return self.case_count * (critical_value / z_score) ** 2 if z_score > 0 else None
