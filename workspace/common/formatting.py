"""Sums and formats costs and durations consistently for pages and the terminal."""

from collections.abc import Iterable


def sum_if_complete(values: Iterable[float | None]) -> float | None:
    """Return the sum of `values`, or None if it is empty or contains None."""
    all_values = list(values)
    present = [value for value in all_values if value is not None]
    return sum(present) if present and len(present) == len(all_values) else None


def format_duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 100 else f"{seconds:.0f} s"


def format_cost(cost: float) -> str:
    """Format `cost` in USD. Below $0.10, keep two significant digits so that it is not $0.00."""
    decimals = 1 - int(f"{cost:e}".partition("e")[2]) if 0 < cost < 0.1 else 2
    return f"${cost:,.{decimals}f}"
