"""The ranges that a parameter can have, each with its free coordinates and its conjugate prior.

A prior is held as pseudo-observations, so zeros switch it off. ``pull_back`` takes the likelihood's
slope in the value, and returns the log prior and the total slope in the coordinates. ``clip``
makes a proposal valid, leaning on a valid anchor.
"""

from typing import NamedTuple

import numpy as np

from bayes_models.em.climb import POSITIVE_SHRINK, PROBABILITY_SHRINK
from bayes_models.em.density import Score
from bayes_models.mixture.equations import Arrays, Rows, weigh
from bayes_models.numerics import primitives as fast
from bayes_models.numerics.portable import portable

LEAST_COUNT = 1e-100  # keeps logs and ratios finite in an empty class, and changes no other


@portable
class Real(NamedTuple):
    precision: np.ndarray

    def pack(self, value: np.ndarray) -> np.ndarray:
        return value.ravel()

    def unpack(self, theta: np.ndarray) -> np.ndarray:
        return theta.reshape(self.precision.shape)

    def penalty(self, value: np.ndarray) -> float:
        return -0.5 * fast.dot(self.precision.ravel() * value.ravel(), value)

    def pull_back(self, value: np.ndarray, slope: np.ndarray) -> Score:
        return self.penalty(value), slope.ravel() - self.precision.ravel() * value.ravel()

    def clip(self, proposal: np.ndarray, anchor: np.ndarray) -> np.ndarray:
        return proposal


@portable
class Positive(NamedTuple):
    """``value ** power`` has a Gamma(1 + counts, rate) prior. The value is ``floor`` plus the
    exponential of its coordinate, and no step takes it under ``least``. The penalty is zero at
    the prior's ``mean``, or else a strong prior's rounding would hide the last gains of EM."""

    counts: np.ndarray
    rate: np.ndarray
    mean: np.ndarray
    power: float
    floor: float
    least: float

    def pack(self, value: np.ndarray) -> np.ndarray:
        return np.log(value - self.floor).ravel()

    def unpack(self, theta: np.ndarray) -> np.ndarray:
        return (self.floor + np.exp(theta)).reshape(self.counts.shape)

    def penalty(self, value: np.ndarray) -> float:
        ratio = value.ravel() ** self.power / self.mean  # in both terms, so its rounding cancels
        return fast.dot(self.counts, np.log(ratio)) - fast.dot(self.rate, self.mean * (ratio - 1))

    def pull_back(self, value: np.ndarray, slope: np.ndarray) -> Score:
        flat = value.ravel()
        pull = self.power * (self.counts.ravel() - self.rate.ravel() * flat**self.power)
        free = 1 - self.floor / flat  # the floor's part in the chain rule and in the Jacobian
        total = free * (flat * slope.ravel() + pull) + (1 - free)
        return self.penalty(value) + np.log(free).sum(), total

    def clip(self, proposal: np.ndarray, anchor: np.ndarray) -> np.ndarray:
        return np.maximum(proposal, np.maximum(POSITIVE_SHRINK * anchor, self.least))

    def mode(self, counts: np.ndarray, exposure: np.ndarray) -> np.ndarray:
        """The M step where Q is ``counts * log(x) - exposure * x``, for x = ``value ** power``."""
        if (n_copies := len(counts) // len(self.counts)) > 1:  # shared by all classes
            counts, exposure = counts.sum(axis=0), exposure.sum(axis=0)
        top, bottom = (counts + self.counts, exposure + self.rate)[:: int(self.power)]
        return np.maximum(top / (bottom + LEAST_COUNT), self.least).repeat(n_copies, axis=0)


@portable
class Simplex(NamedTuple):
    """Each run of entries between ``bounds`` sums to 1. Its first logit is 0 and the others are
    ``free``; ``slots`` gives every logit's place among those, after a leading zero."""

    counts: np.ndarray
    bounds: np.ndarray
    free: np.ndarray
    slots: np.ndarray

    def pack(self, value: np.ndarray) -> np.ndarray:
        logs = np.log(value)
        firsts = fast.repeat_segments(logs[:, self.bounds[:-1]], self.bounds)
        return (logs - firsts).ravel()[self.free]

    def unpack(self, theta: np.ndarray) -> np.ndarray:
        odds = np.exp(fast.concatenate((np.zeros(1), theta))[self.slots])
        return normalised(odds.reshape(self.counts.shape), self.bounds)

    def penalty(self, value: np.ndarray) -> float:
        return fast.dot(self.counts, np.log(value.ravel()))

    def pull_back(self, value: np.ndarray, slope: np.ndarray) -> Score:
        counts = fast.add_into(fast.multiply_into(slope, value), self.counts)
        expected = fast.multiply_into(run_totals(counts, self.bounds), value)
        return self.penalty(value), (counts.ravel() - expected.ravel())[self.free]

    def clip(self, proposal: np.ndarray, anchor: np.ndarray) -> np.ndarray:
        return normalised(np.maximum(proposal, PROBABILITY_SHRINK * anchor), self.bounds)

    def mode(self, counts: np.ndarray) -> np.ndarray:
        """The M step where Q is ``counts * log(value)``."""
        return normalised(counts + self.counts + LEAST_COUNT, self.bounds)


@portable
def run_totals(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Each run's sum, repeated for every one of its entries."""
    return fast.repeat_segments(fast.sum_segments(values, bounds), bounds)


@portable
def normalised(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    return values / run_totals(values, bounds)


@portable
class Logits(NamedTuple):
    """They sum to zero over classes, as do the ``contrasts``. One column has a Dirichlet prior on
    its softmax, and several a normal one."""

    contrasts: np.ndarray
    n_inputs: int
    counts: float
    precision: float

    def pack(self, value: np.ndarray) -> np.ndarray:
        return (self.contrasts.T @ value).ravel()

    def unpack(self, theta: np.ndarray) -> np.ndarray:
        return self.contrasts @ theta.reshape(self.contrasts.shape[1], self.n_inputs)

    def penalty(self, value: np.ndarray) -> float:
        flat = value.ravel()
        if self.n_inputs > 1:
            return -0.5 * self.precision * fast.dot(flat, flat)
        return self.counts * (flat.sum() - len(flat) * np.log(np.exp(flat).sum()))

    def pull_back(self, value: np.ndarray, slope: np.ndarray) -> Score:
        pull = -self.precision * value.ravel()
        if self.n_inputs == 1:
            pull = self.counts * (1 - len(pull) * fast.softmax(value.copy())[0].ravel())
        return self.penalty(value), self.pack((slope.ravel() + pull).reshape(value.shape))

    def clip(self, proposal: np.ndarray, anchor: np.ndarray) -> np.ndarray:
        return proposal


type Constraint = Real | Positive | Simplex | Logits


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
