"""A mixture's density over one unconstrained vector."""

from typing import NamedTuple

import numpy as np

from bayes_models.em.density import Score
from bayes_models.mixture.equations import Arrays, Rows, weigh
from bayes_models.numerics import primitives as fast
from bayes_models.numerics.portable import portable
from bayes_models.priors.constraints import Constraint


class Stretch(NamedTuple):
    """The coordinates of parameter ``place``. A shared one has one free row, and else all K."""

    constraint: Constraint
    place: int
    start: int
    stop: int
    n_rows: int
    n_classes: int


@portable
class Coordinates(NamedTuple):
    """The kernel of a mixture's density: every parameter's stretch of one unconstrained vector."""

    stretches: tuple[Stretch, ...]

    def unpack(self, theta: np.ndarray) -> Arrays:
        return fast.each(_unpack, self.stretches, theta)

    def expect(self, params: Arrays, rows: Rows) -> tuple[float, list[np.ndarray]]:
        """The log-likelihood, and by Fisher's identity its slope in every parameter."""
        log_likelihood, gate, weighted, found = weigh(params, rows)
        slopes = [gate[0] - gate[1]]
        for own in fast.each(_slopes, found, weighted):
            slopes += own
        return log_likelihood, slopes

    def score(self, theta: np.ndarray, params: Arrays, totals: tuple[float, list]) -> Score:
        slope = np.empty(len(theta))
        return totals[0] + sum(fast.each(_score, self.stretches, (params, totals[1], slope))), slope


@portable
def _slopes(found: tuple, weighted: np.ndarray) -> list[np.ndarray]:
    return list(found[1].slopes(found[2], weighted, found[3]))


@portable
def _unpack(own: Stretch, theta: np.ndarray) -> np.ndarray:
    value = own.constraint.unpack(theta[own.start : own.stop])
    if len(value) == own.n_classes:
        return value
    return fast.scale_columns(np.ones((own.n_classes, value.size)), value.ravel())


@portable
def _score(own: Stretch, shared: tuple[Arrays, list[np.ndarray], np.ndarray]) -> float:
    params, slopes, total = shared
    slope = slopes[own.place]
    for k in range(own.n_rows, len(slope)):  # a shared parameter moves in every class
        fast.add_into(slope[:1], slope[k : k + 1])
    value = params[own.place][: own.n_rows]
    log_prior, slope = own.constraint.pull_back(value, slope[: own.n_rows])
    for index in range(len(slope)):
        total[own.start + index] = slope[index]
    return log_prior
