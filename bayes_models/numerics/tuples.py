"""Arithmetic on nested named tuples of arrays, the form of all parameters and statistics."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


def fieldwise(function: Callable[..., Any], *trees: Any) -> Any:
    first = trees[0]
    if not isinstance(first, tuple | list):
        return function(*trees)
    fields = [fieldwise(function, *parts) for parts in zip(*trees, strict=True)]
    return first._make(fields) if hasattr(first, "_make") else fields


def add(left: Any, right: Any) -> Any:
    return fieldwise(np.add, left, right)


def merge_each(left: Any, right: Any) -> Any:
    """For a named tuple whose fields each have a ``merge``."""
    return left._make(a.merge(b) for a, b in zip(left, right, strict=True))


def stack[T](points: Sequence[T]) -> T:
    """Many parameter sets as one, with a leading axis of draws."""
    return fieldwise(lambda *arrays: np.array(arrays), *points)


def mean_of[T](draws: T) -> T:
    return fieldwise(lambda array: array.mean(axis=0), draws)


def pick[T](draws: T, index: Any) -> T:
    return fieldwise(lambda array: array[index], draws)


def unstack[T](draws: T, most: int | None = None) -> list[T]:
    """The draws one by one; with ``most``, that many spread evenly over them."""
    n_draws = len(draws[0])  # type: ignore[index]
    kept = np.linspace(0, n_draws - 1, min(n_draws, most or n_draws)).round().astype(int)
    return [pick(draws, index) for index in kept]
