"""Arithmetic on nested tuples of arrays, the form of all parameters, statistics and rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import cast

import numpy as np


def like[T: Sequence](model: T, fields: Iterable[object]) -> T:
    """A tuple, named tuple or list of the same type as ``model``."""
    return cast(Callable, getattr(model, "_make", type(model)))(fields)


def fieldwise[T](function: Callable[..., object], *trees: T) -> T:
    """Apply ``function`` to the leaves of trees of one shape. None stays None."""
    if not isinstance(first := trees[0], tuple | list):
        return cast(T, None if first is None else function(*trees))
    branches = zip(*cast(tuple[Sequence, ...], trees), strict=True)
    return cast(T, like(first, [fieldwise(function, *parts) for parts in branches]))


def leaves(tree: object) -> Iterator[object]:
    for branch in tree if isinstance(tree, tuple) else [tree]:
        yield from leaves(branch) if isinstance(branch, tuple) else [branch]


def size_of(tree: object) -> int:
    """In bytes."""
    return sum(map(size_of, tree)) if isinstance(tree, tuple) else getattr(tree, "nbytes", 0)


def add[T](left: T, right: T) -> T:
    return fieldwise(np.add, left, right)


def merge_each[T: tuple](left: T, right: T) -> T:
    """For a tuple whose fields each have a ``merge``."""
    return like(left, (a.merge(b) for a, b in zip(left, right, strict=True)))


def stack[T](points: Sequence[T]) -> T:
    """Many parameter sets as one, with a leading axis of draws."""
    return fieldwise(lambda *arrays: np.array(arrays), *points)


def mean_of[T](draws: T) -> T:
    return fieldwise(lambda array: array.mean(axis=0), draws)


def pick[T: tuple](draws: T, index: object) -> T:
    return like(draws, [array[index] for array in draws])


def unstack[T: tuple](draws: T, most: int | None = None) -> list[T]:
    """The draws one by one; with ``most``, that many spread evenly over them."""
    n_draws = len(draws[0])
    kept = np.linspace(0, n_draws - 1, min(n_draws, most or n_draws)).round().astype(int)
    return [pick(draws, index) for index in kept]
