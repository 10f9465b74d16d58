"""Columns to terms: powers and dummies, or whatever a formula says."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import comb

import numpy as np

from bayes_models.inputs.levels import Labels


@dataclass(frozen=True)
class Powers:
    """A numeric column is standardised before its powers are taken. A constant has ``scale`` 0."""

    columns: Sequence[str]
    labels: Sequence[str]
    levels: tuple[Labels, ...]
    degree: int
    center: tuple[float, ...]
    scale: tuple[float, ...]

    @cached_property
    def layout(self) -> list[tuple[int, int]]:
        """For each term its column, and its power or level number."""
        return [
            (position, order)
            for position, levels in enumerate(self.levels)
            for order in range(1, len(levels) or self.degree + 1)
        ]

    @cached_property
    def names(self) -> list[str]:
        def name(position: int, order: int) -> str:
            column, levels = self.labels[position], self.levels[position]
            if levels:
                return f"{column}={levels[order]}"
            return column if order == 1 else f"{column}^{order}"

        return [name(*term) for term in self.layout]

    @property
    def owners(self) -> list[str]:
        return [self.columns[position] for position, _ in self.layout]

    def expand(self, numbers: np.ndarray) -> np.ndarray:
        """One term to a row."""
        terms = np.empty((len(self.layout), len(numbers)))
        inverse_scale = inverses(self.scale)
        for index, (position, order) in enumerate(self.layout):
            if self.levels[position]:
                terms[index] = numbers[:, position] == order
            elif order == 1:
                np.subtract(numbers[:, position], self.center[position], out=terms[index])
                terms[index] *= inverse_scale[position]
            else:
                np.multiply(terms[index - 1], terms[index - order + 1], out=terms[index])
        return terms

    def column(self, expanded: np.ndarray, position: int) -> np.ndarray:
        """In the user's units (or as level numbers), read back from (n, terms) of ``expand``."""
        own = expanded[:, [at == position for at, _ in self.layout]]
        if self.levels[position]:
            return np.round(own @ np.arange(1, own.shape[1] + 1))
        return self.center[position] + self.scale[position] * own[:, 0]

    def plain(self, expanded: np.ndarray) -> np.ndarray:
        """The powers and dummies that users' coefficients multiply."""
        columns = [self.column(expanded, position) for position in range(len(self.levels))]
        plain = [columns[at] == n if self.levels[at] else columns[at] ** n for at, n in self.layout]
        return np.array(plain, float).reshape(len(plain), len(expanded)).T

    def to_plain(self) -> np.ndarray:
        """Each of (1, terms) as a sum over (1, plain terms)."""
        matrix, inverse_scale = np.eye(len(self.layout) + 1), inverses(self.scale)
        for index, (position, order) in enumerate(self.layout, start=1):
            for power in range(0 if self.levels[position] else order + 1):
                factor = comb(order, power) * (-self.center[position]) ** (order - power)
                column = index - order + power if power else 0
                matrix[index, column] = factor * inverse_scale[position] ** order
        return matrix


@dataclass(frozen=True)
class Expansion:
    """A formula, frozen at fit. Each coefficient has one of the ``names``, and one of its terms as
    its owner. ``state`` holds knots and the like as JSON, and ``ranges`` are the columns'."""

    text: str
    names: tuple[str, ...]
    owners: tuple[str, ...]
    state: str
    ranges: tuple[tuple[float, float], ...]


def inverses(scales: Iterable[float]) -> np.ndarray:
    return np.array([1 / scale if scale else 0.0 for scale in scales])
