"""Confidence intervals for success rates."""

from math import sqrt

Z_95 = 1.959963984540054


def compute_wilson_interval(successes: float, trials: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval, or (0, 1) if `trials` is 0."""
    if not trials:
        return 0.0, 1.0
    z_squared = Z_95 * Z_95
    center = (successes + z_squared / 2) / (trials + z_squared)
    margin = (
        Z_95
        * sqrt(successes * (trials - successes) / trials + z_squared / 4)
        / (trials + z_squared)
    )
    # Set the extreme bounds explicitly, because floating-point error would miss exactly 0 and 1.
    return (center - margin if successes else 0.0), (center + margin if successes < trials else 1.0)
