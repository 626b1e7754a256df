"""Stores results derived from an immutable value on the value itself.

A result is freed with its source, and is reachable only by callers that hold the source.
"""

from collections.abc import Callable, Hashable
from functools import partial, wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

_Source = TypeVar("_Source")
_Result = TypeVar("_Result")
_Item = TypeVar("_Item")
_Arguments = ParamSpec("_Arguments")

Memo = dict[Hashable, Any]

_MAX_RESULTS = 32


class MemoizedDataclass:
    """Base class that gives a frozen dataclass a memo, which is not one of its fields."""

    __slots__ = ("memo",)

    def __post_init__(self) -> None:
        object.__setattr__(self, "memo", {})


class MemoizedTuple(tuple[_Item, ...]):
    memo: Memo

    def __new__(cls, items: Any = ()) -> Self:
        instance = super().__new__(cls, items)
        instance.memo = {}
        return instance

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self),)


def get_or_compute(source: object, key: Hashable, compute: Callable[[], _Result]) -> _Result:
    """Return `compute()`, cached under `key` if `source` has a memo.

    `key` must identify the computation and all its inputs other than `source`. Callers share the
    result, so they must not mutate it. Exceptions and None are not cached.
    """
    memo: Memo | None = getattr(source, "memo", None)
    if memo is None:
        return compute()
    result: _Result | None = memo.get(key)
    if result is None:
        if len(memo) >= _MAX_RESULTS:
            memo.clear()
        result = memo[key] = compute()
    return result


def memoize(
    function: Callable[Concatenate[_Source, _Arguments], _Result],
) -> Callable[Concatenate[_Source, _Arguments], _Result]:
    """Cache `function` in its first argument's memo. Pass the other arguments by position."""

    @wraps(function)
    def call_memoized(source: _Source, /, *arguments: Any) -> _Result:
        key = (function, arguments)
        try:
            return source.memo[key]  # type: ignore[attr-defined, no-any-return]
        except (AttributeError, KeyError):
            pass
        return get_or_compute(source, key, partial(function, source, *arguments))

    return call_memoized  # type: ignore[return-value]


@memoize
def get_token(source: object) -> object:
    """Return a key for the identity of `source` that does not keep it alive.

    Equality is not a usable key: `1 == True`, and objects that differ in key order are equal.
    """
    return object()
