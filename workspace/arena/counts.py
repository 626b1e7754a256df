"""Packed counts of outcomes and measurements. A million votes are summed in milliseconds.

A packed value is a list of (code, count) pairs of 32-bit integers. Models are identified by
index, and a code does not change when models are added.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain

import numpy as np

from workspace.arena.outcomes import WINNERS, Winner
from workspace.arena.ratings import FloatArray

_INTEGER = np.dtype("<u4")
_PAIR_SLOTS = 2 * len(WINNERS)  # either model can be side A
_WINNER_SLOT: dict[str, int] = {winner: index for index, winner in enumerate(WINNERS)}

# Latencies and costs are bucketed by two significant digits, which is a median's precision.
_BUCKETS = np.array(
    [0.0] + [float(f"{digits}e{power}") for power in range(-9, 3) for digits in range(10, 100)]
)
_INVALID, _VALID, _LATENCIES, _COSTS = 0, 1, 2, 2 + len(_BUCKETS)
_MODEL_SLOTS = _COSTS + len(_BUCKETS)


@dataclass(frozen=True, slots=True)
class ModelMetrics:
    valid_rate: float | None = None
    median_delay: float | None = None
    median_cost: float | None = None


def encode_outcome(a: int, b: int, winner: str) -> int:
    high, low, swapped = (a, b, 0) if a > b else (b, a, len(WINNERS))
    return (high * (high - 1) // 2 + low) * _PAIR_SLOTS + swapped + _WINNER_SLOT[winner]


def iter_outcomes(packed: bytes) -> Iterator[tuple[int, int, Winner, int]]:
    """Yield `(index_a, index_b, winner, vote_count)` for each code in `packed`."""
    for code, count in _unpack_counts(packed).tolist():
        pair, slot = divmod(code, _PAIR_SLOTS)
        high = (1 + math.isqrt(1 + 8 * pair)) // 2
        low = pair - high * (high - 1) // 2
        swapped, winner = divmod(slot, len(WINNERS))
        a, b = (low, high) if swapped else (high, low)
        yield a, b, WINNERS[winner], count


def encode_measurements(
    model_index: int, valid: bool | None, latency: float | None, cost: float | None
) -> Iterator[int]:
    start = model_index * _MODEL_SLOTS
    if valid is not None:
        yield start + (_VALID if valid else _INVALID)
    for offset, value in ((_LATENCIES, latency), (_COSTS, cost)):
        if value is not None:
            yield start + offset + int(np.abs(_BUCKETS - value).argmin())


def pack_counts(counts: Mapping[int, int]) -> bytes:
    return np.fromiter(chain.from_iterable(counts.items()), _INTEGER).tobytes()


def merge_counts(*packed: bytes) -> bytes:
    """Merge the `packed` values into one, summing the counts of equal codes."""
    entries = _unpack_counts(b"".join(packed))
    codes, indexes = np.unique(entries[:, 0], return_inverse=True)
    return np.column_stack((codes, np.bincount(indexes, entries[:, 1]))).astype(_INTEGER).tobytes()


def sum_wins_and_ties(packed: Iterable[bytes], model_count: int) -> tuple[FloatArray, FloatArray]:
    high, low = np.tril_indices(model_count, -1)
    slots = _sum_counts(packed, len(high), _PAIR_SLOTS)
    as_a, as_b = slots[:, : len(WINNERS)].T, slots[:, len(WINNERS) :].T
    wins, ties = np.zeros((model_count, model_count)), np.zeros((model_count, model_count))
    wins[high, low] = as_a[0] + as_b[1]
    wins[low, high] = as_a[1] + as_b[0]
    ties[high, low] = ties[low, high] = as_a[2:].sum(0) + as_b[2:].sum(0)
    return wins, ties


def sum_measurements(packed: Iterable[bytes], model_count: int) -> FloatArray:
    """Return a histogram row per model. Rows may be summed before `summarize_measurements`."""
    return _sum_counts(packed, model_count, _MODEL_SLOTS)


def summarize_measurements(row: FloatArray) -> ModelMetrics:
    judged_count = row[_VALID] + row[_INVALID]
    return ModelMetrics(
        float(row[_VALID] / judged_count) if judged_count else None,
        _compute_median(row[_LATENCIES:_COSTS]),
        _compute_median(row[_COSTS:]),
    )


def _compute_median(histogram: FloatArray) -> float | None:
    cumulative = histogram.cumsum()
    if not cumulative[-1]:
        return None
    middle = cumulative.searchsorted([(cumulative[-1] + 1) // 2, cumulative[-1] // 2 + 1])
    return float(_BUCKETS[middle].mean())


def _unpack_counts(packed: bytes) -> np.ndarray:
    return np.frombuffer(packed, _INTEGER).reshape(-1, 2)


def _sum_counts(packed: Iterable[bytes], row_count: int, slot_count: int) -> FloatArray:
    entries = _unpack_counts(b"".join(packed))
    summed = np.bincount(entries[:, 0], entries[:, 1], row_count * slot_count)
    return summed.astype(np.float64, copy=False).reshape(row_count, slot_count)
