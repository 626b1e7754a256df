"""Pairs expected calls with the calls that a model made, and describes what remains unpaired."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from workspace.llm.types import ToolCall
from workspace.spec.matchers import Matcher, find_maximum_matching, preview_value


@dataclass(frozen=True, slots=True)
class ExpectedCall:
    name: str
    arguments: Matcher
    optional: bool = False

    @property
    def description(self) -> str:
        return f"{self.name} with {self.arguments.description}"

    def matches_call(self, call: ToolCall) -> bool:
        return call.name == self.name and self.arguments.matches_value(call.arguments)

    def list_differences(self, call: ToolCall) -> list[str]:
        return [
            f"{self.name}{' ' if difference.startswith('/') else ': '}{difference}."
            for difference in self.arguments.iter_differences(call.arguments, "")
        ]


def describe_call(call: ToolCall) -> str:
    return f"{call.name} with {preview_value(call.arguments)}"


def iter_call_failures(
    expected: Sequence[ExpectedCall],
    actual: Sequence[ToolCall],
    *,
    ordered: bool,
    exempt_count: int,
) -> Iterator[str]:
    """Yield nothing if one pairing covers every required call and every call that must be listed.

    The first `exempt_count` calls of `actual` can be paired, but need not be.
    """
    candidates = [
        [index for index, expected_call in enumerate(expected) if expected_call.matches_call(call)]
        for call in actual
    ]
    failures = list(_iter_unpaired_calls(expected, actual, candidates, exempt_count))
    yield from failures
    if ordered and not failures:
        yield from _iter_order_failures(expected, actual, candidates, exempt_count)


def _iter_unpaired_calls(
    expected: Sequence[ExpectedCall],
    actual: Sequence[ToolCall],
    candidates: Sequence[Sequence[int]],
    exempt_count: int,
) -> Iterator[str]:
    # Each side is covered separately. By the Mendelsohn-Dulmage theorem, one matching then
    # covers both the required calls of the first matching and the actual calls of the second.
    actual_indexes: list[list[int]] = [[] for _ in expected]
    for actual_index, expected_indexes in enumerate(candidates):
        for expected_index in expected_indexes:
            if not expected[expected_index].optional:
                actual_indexes[expected_index].append(actual_index)
    required_pairs = find_maximum_matching(actual_indexes)
    actual_pairs = find_maximum_matching([()] * exempt_count + list(candidates[exempt_count:]))
    unexpected = [index for index in range(exempt_count, len(actual)) if index not in actual_pairs]
    unpaired_exempt = sorted(set(range(exempt_count)) - set(required_pairs.values()), reverse=True)
    for expected_index, expected_call in enumerate(expected):
        if expected_call.optional or expected_index in required_pairs:
            continue
        differences = {
            index: expected_call.list_differences(actual[index])
            for index in (*unexpected, *unpaired_exempt)
            if actual[index].name == expected_call.name
        }
        if not differences:
            yield f"Expected a call to {expected_call.description}, got none."
            continue
        nearest = min(differences, key=lambda index: len(differences[index]))
        (unpaired_exempt if nearest < exempt_count else unexpected).remove(nearest)
        if actual[nearest].arguments is not None:  # Otherwise it has been reported as invalid.
            yield from differences[nearest]
    for index in unexpected:
        yield f"Did not expect the call to {describe_call(actual[index])}."


def _iter_order_failures(
    expected: Sequence[ExpectedCall],
    actual: Sequence[ToolCall],
    candidates: Sequence[Sequence[int]],
    exempt_count: int,
) -> Iterator[str]:
    """Track every index of `expected` that an order-preserving pairing can have reached."""

    def skip_optional_calls(indexes: Iterable[int]) -> set[int]:
        reached = set(indexes)
        for index, expected_call in enumerate(expected):
            if expected_call.optional and index in reached:
                reached.add(index + 1)
        return reached

    prefix = "The calls came in another order"
    reachable = skip_optional_calls([0])
    for actual_index, call in enumerate(actual):
        advanced = skip_optional_calls(
            index + 1 for index in reachable.intersection(candidates[actual_index])
        )
        if actual_index < exempt_count:
            reachable |= advanced
        elif advanced:
            reachable = advanced
        else:
            number, next_index = actual_index + 1, max(reachable)
            if next_index == len(expected):
                yield f"{prefix}: call {number}, {describe_call(call)}, should come earlier."
            else:
                description = expected[next_index].description
                yield (
                    f"{prefix}: call {number} should be {description}, "
                    f"and was {describe_call(call)}."
                )
            return
    if (next_index := max(reachable)) < len(expected):
        yield f"{prefix}: the call to {expected[next_index].description} should come later."
