"""The ranges that a parameter can have, each with its free coordinates and its conjugate prior.

A prior is held as pseudo-observations, so zeros switch it off. ``pull_back`` takes the likelihood's
slope in the value, and returns the log prior and the total slope in the coordinates. ``clip``
makes a proposal valid, leaning on a valid anchor.
"""

from typing import NamedTuple, Protocol

import numpy as np
from scipy import linalg

from bayes_models.em.climb import POSITIVE_SHRINK, PROBABILITY_SHRINK
from bayes_models.em.density import Score
from bayes_models.numerics import primitives as fast
from bayes_models.numerics.portable import portable

LEAST_COUNT = 1e-100  # keeps logs and ratios finite in an empty class, and changes no other
EDGE = 1e-7  # of a typical value; EM converges far below it when it heads for zero


class Constraint(Protocol):
    def pack(self, value: np.ndarray) -> np.ndarray: ...

    def unpack(self, theta: np.ndarray) -> np.ndarray: ...

    def penalty(self, value: np.ndarray) -> float: ...

    def pull_back(self, value: np.ndarray, slope: np.ndarray) -> Score: ...

    def clip(self, proposal: np.ndarray, anchor: np.ndarray) -> np.ndarray: ...


@portable
class Real(NamedTuple):
    """Each row of ``value @ root + shift`` is a unit normal. ``precision`` is root @ root.T."""

    root: np.ndarray
    shift: np.ndarray
    precision: np.ndarray

    def pack(self, value: np.ndarray) -> np.ndarray:
        return value.ravel()

    def unpack(self, theta: np.ndarray) -> np.ndarray:
        return theta.reshape(-1, len(self.root))

    def penalty(self, value: np.ndarray) -> float:
        distances = fast.subtract_row(value @ self.root, -self.shift)
        return -0.5 * fast.dot(distances, distances)

    def pull_back(self, value: np.ndarray, slope: np.ndarray) -> Score:
        distances = fast.subtract_row(value @ self.root, -self.shift)
        pull = distances @ self.root.T
        return -0.5 * fast.dot(distances, distances), slope.ravel() - pull.ravel()

    def clip(self, proposal: np.ndarray, anchor: np.ndarray) -> np.ndarray:
        return proposal

    def near(self, value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log prior's slope, and its curvature in every row."""
        return -(value @ self.root + self.shift) @ self.root.T, self.precision

    def step(self, value: np.ndarray, slope: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        """The M step where Q is quadratic, with a ``curvature`` (K, entries, entries) at value."""
        pull, precision = self.near(value)
        return np.linalg.solve(curvature + precision, (slope + pull)[..., None])[..., 0]


@portable
class Pooled(NamedTuple):
    """``lines`` in which all classes share some entries. ``spread`` (K * entries, coordinates)
    copies each coordinate to its places, and ``average`` takes it back."""

    lines: Real
    spread: np.ndarray
    average: np.ndarray

    def pack(self, value: np.ndarray) -> np.ndarray:
        return value.ravel() @ self.average

    def unpack(self, theta: np.ndarray) -> np.ndarray:
        return self.lines.unpack(self.spread @ theta)

    def penalty(self, value: np.ndarray) -> float:
        return self.lines.penalty(value)

    def pull_back(self, value: np.ndarray, slope: np.ndarray) -> Score:
        log_prior, total = self.lines.pull_back(value, slope)
        return log_prior, total @ self.spread

    def clip(self, proposal: np.ndarray, anchor: np.ndarray) -> np.ndarray:
        return self.unpack(self.pack(proposal))

    def step(self, value: np.ndarray, slope: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        """As that of ``Real``. It also brings together classes that a search has left apart."""
        (pull, precision), apart = self.lines.near(value), self.clip(value, value) - value
        total = linalg.block_diag(*(curvature + precision))
        slope = (slope + pull).ravel() - total @ apart.ravel()
        step = np.linalg.solve(self.spread.T @ total @ self.spread, slope @ self.spread)
        return apart + self.unpack(step)


@portable
class Separate(NamedTuple):
    """Real entries, each with a normal prior of its own."""

    mean: np.ndarray
    precision: np.ndarray

    def pack(self, value: np.ndarray) -> np.ndarray:
        return value.ravel()

    def unpack(self, theta: np.ndarray) -> np.ndarray:
        return theta.reshape(-1, len(self.mean))

    def penalty(self, value: np.ndarray) -> float:
        offsets = fast.subtract_row(value.copy(), self.mean)
        return -0.5 * fast.dot(offsets, fast.scale_columns(offsets, self.precision))

    def pull_back(self, value: np.ndarray, slope: np.ndarray) -> Score:
        pull = fast.scale_columns(fast.subtract_row(value.copy(), self.mean), self.precision)
        return self.penalty(value), slope.ravel() - pull.ravel()

    def clip(self, proposal: np.ndarray, anchor: np.ndarray) -> np.ndarray:
        return proposal

    def mode(self, total: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The M step where Q is ``total * x - weight * x² / 2``."""
        return (total + self.mean * self.precision) / (weight + self.precision + LEAST_COUNT)


@portable
class Positive(NamedTuple):
    """``value ** power`` has a Gamma(1 + counts, rate) prior. The value is ``floor`` plus the
    exponential of its coordinate, and no step takes it under ``least``. The penalty is zero at
    the prior's ``mean``, or else a strong prior's rounding would hide the last gains of EM."""

    counts: np.ndarray
    rate: np.ndarray
    mean: np.ndarray
    power: float
    floor: np.ndarray
    least: np.ndarray  # (entries,)

    def pack(self, value: np.ndarray) -> np.ndarray:
        return np.log(value.ravel() - self.floor)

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
        least, n_copies = self.least, len(counts) // len(self.counts)
        if self.floor.any():  # it has no coordinate itself, so stay about a standard error above it
            least = least * (1 + (2 * counts.sum(axis=0)) ** -0.5)
        if n_copies > 1:  # shared by all classes
            counts, exposure = counts.sum(axis=0), exposure.sum(axis=0)
        top, bottom = (counts + self.counts, exposure + self.rate)[:: int(self.power)]
        return np.maximum(top / (bottom + LEAST_COUNT), least).repeat(n_copies, axis=0)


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
def sums_beside(values: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each entry, the sum of those before it in its run, and of those after."""
    after = fast.sums_before(values[:, ::-1].copy(), bounds[-1] - bounds[::-1])
    return fast.sums_before(values, bounds), after[:, ::-1].copy()


@portable
def normalised(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    return values / run_totals(values, bounds)


@portable
class Logits(NamedTuple):
    """They sum to zero over classes, as do the ``contrasts``. With ``counts``, the one column has a
    Dirichlet prior on its softmax. Otherwise the prior is that of ``lines``."""

    contrasts: np.ndarray
    n_inputs: int
    counts: float
    lines: Real

    def pack(self, value: np.ndarray) -> np.ndarray:
        return (self.contrasts.T @ value).ravel()

    def unpack(self, theta: np.ndarray) -> np.ndarray:
        return self.contrasts @ theta.reshape(self.contrasts.shape[1], self.n_inputs)

    def penalty(self, value: np.ndarray) -> float:
        if not self.counts:
            return self.lines.penalty(value)
        flat = value.ravel()
        return self.counts * (flat.sum() - len(flat) * np.log(np.exp(flat).sum()))

    def pull_back(self, value: np.ndarray, slope: np.ndarray) -> Score:
        if not self.counts:
            log_prior, total = self.lines.pull_back(value, slope)
        else:
            pull = self.counts * (1 - len(value) * fast.softmax(value.copy())[0].ravel())
            log_prior, total = self.penalty(value), slope.ravel() + pull
        return log_prior, self.pack(total.reshape(value.shape))

    def clip(self, proposal: np.ndarray, anchor: np.ndarray) -> np.ndarray:
        return proposal
