"""Timing and table output that the benchmarks share."""

import time
from collections.abc import Callable, Mapping, Sequence
from statistics import median

Metrics = dict[str, float]


def measure_median_ms(action: Callable[[], object], repeat_count: int) -> float:
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        action()
        durations.append(time.perf_counter() - start_time)
    return 1000 * median(durations)


def print_header(*column_names: str) -> None:
    print(" " * 52 + "".join(f"{name:>12}" for name in column_names), flush=True)


def print_row(label: str, *values: float) -> None:
    """Print `values` and, if there are two, the ratio of the first to the second."""
    row = f"{label:52}" + "".join(f"{value:12,.2f}" for value in values)
    if len(values) == 2 and min(values) > 0:
        ratio = values[0] / values[1]
        row += f"   {ratio:.2f} times" if ratio >= 1 else f"   1/{1 / ratio:.1f}"
    print(row, flush=True)


def print_medians(measurements: Sequence[Callable[[int], Metrics]], round_count: int) -> None:
    """Print one column of medians per measurement, which is called with the round's index.

    The measurements alternate, because a shared machine's speed drifts.
    """
    rounds: list[list[Mapping[str, float]]] = [
        [measure(round_index) for measure in measurements] for round_index in range(round_count)
    ]
    for label in rounds[0][0]:
        columns = zip(*rounds, strict=True)
        print_row(label, *(median(metrics[label] for metrics in column) for column in columns))
