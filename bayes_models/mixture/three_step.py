"""Relate fitted classes to columns that had no part in the fit.

Step 1 is the fit. Step 2 assigns each row to its likeliest class, and finds the ``errors`` (K, K):
how often a row of class k is assigned to s. Step 3 allows for them. All three solve sums over rows,
so each row's influence on the result is the sum of its influences through each (Bakk, Oberski and
Vermunt 2014), and a design gives the covariance of their total.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple, Protocol

import numpy as np
from scipy import optimize, special

from bayes_models.inference.intervals import Estimate
from bayes_models.inference.standard_errors import check_size, inverse_information
from bayes_models.inputs.blocks import LocalBlocks
from bayes_models.inputs.data import Data
from bayes_models.inputs.design import Design, covariance_of_total
from bayes_models.mixture.equations import Arrays, Rows
from bayes_models.mixture.model import Mixture
from bayes_models.mixture.steps import MixturePoint
from bayes_models.priors.normal import contrasts
from bayes_models.support.options import own_stream

_STEP = 1e-4  # of a unit, as for the information
_LEAST_SEPARATION = 1e-3  # of the errors' singular values; a correction divides by it
_RIDGE_SD = 30.0  # of a whitened logit: it moves no regular estimate, and stops an endless one
_HELD_SHARE = 0.02  # of a direction's curvature; where the ridge gives more, the data give no end
_N_DRAWS = 4000


class Step(Protocol):
    """The third, on units with these ``weights``, each ``assigned`` to a class."""

    def solve(self, errors: np.ndarray, start: np.ndarray | None = None) -> np.ndarray: ...

    def terms(self, found: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """(units, estimates), whose weighted total is zero at the solution."""

    def curvature(self, found: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """Minus that total's derivative."""


@dataclass(frozen=True)
class Means:
    """Of ``values`` (units, L) in each class, by Bolck, Croon and Hagenaars (2004)."""

    assigned: np.ndarray
    weights: np.ndarray
    values: np.ndarray

    def _members(self, errors: np.ndarray) -> np.ndarray:
        return np.linalg.inv(errors)[self.assigned]

    def solve(self, errors: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
        members = self._members(errors).T * self.weights
        return (members @ self.values / members.sum(axis=1, keepdims=True)).ravel()

    def terms(self, found: np.ndarray, errors: np.ndarray) -> np.ndarray:
        residuals = self.values[:, None] - found.reshape(len(errors), -1)
        return (self._members(errors)[..., None] * residuals).reshape(len(residuals), -1)

    def curvature(self, found: np.ndarray, errors: np.ndarray) -> np.ndarray:
        return np.diag((self.weights @ self._members(errors)).repeat(self.values.shape[1]))


@dataclass(frozen=True)
class Logits:
    """A softmax regression of the true class on ``inputs`` (units, Q), of which the assigned class
    is a noisy sign (Vermunt 2010). The estimates are (K - 1, Q) contrasts."""

    assigned: np.ndarray
    weights: np.ndarray
    inputs: np.ndarray

    def _shares(self, found: np.ndarray, errors: np.ndarray) -> Arrays:
        """Before and after the assigned class is seen, and that class's probability."""
        logits = self.inputs @ found.reshape(len(errors) - 1, -1).T @ contrasts(len(errors)).T
        before = special.softmax(logits, axis=1)
        joint = before * errors.T[self.assigned] + 1e-300
        return before, joint / joint.sum(axis=1, keepdims=True), joint.sum(axis=1)

    def solve(self, errors: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
        def depth(found: np.ndarray) -> tuple[float, np.ndarray]:
            before, after, chances = self._shares(found, errors)
            slope = ((after - before) @ contrasts(len(errors))).T * self.weights @ self.inputs
            height = self.weights @ np.log(chances) - found @ found / (2 * _RIDGE_SD**2)
            return -height, found / _RIDGE_SD**2 - slope.ravel()

        start = np.zeros((len(errors) - 1) * self.inputs.shape[1]) if start is None else start
        own = {"jac": True, "hess": lambda found: self.curvature(found, errors)}
        return optimize.minimize(depth, start, method="trust-exact", **own).x

    def _by_input(self, by_class: np.ndarray) -> np.ndarray:
        free = by_class @ contrasts(by_class.shape[1])
        return (free[:, :, None] * self.inputs[:, None]).reshape(len(free), -1)

    def terms(self, found: np.ndarray, errors: np.ndarray) -> np.ndarray:
        before, after, _ = self._shares(found, errors)
        return self._by_input(after - before)

    def curvature(self, found: np.ndarray, errors: np.ndarray) -> np.ndarray:
        before, after, _ = self._shares(found, errors)
        total, gains = np.eye(len(found)) / _RIDGE_SD**2, (before - after).T * self.weights
        for row, own in zip(contrasts(len(errors)), gains, strict=True):
            total += np.kron(np.outer(row, row), self.inputs.T * own @ self.inputs)
        first, second = self._by_input(before), self._by_input(after)
        return total - first.T * self.weights @ first + second.T * self.weights @ second

    def endless(self, found: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """The directions (any, estimates) in which only the ridge stops the likelihood."""
        curvatures, axes = np.linalg.eigh(self.curvature(found, errors))
        # On a tail that fades exponentially, the data's curvature is the ridge's pull.
        pulls = (1 + np.abs(found @ axes)) / _RIDGE_SD**2
        return axes.T[pulls > _HELD_SHARE * curvatures]


class FirstStep(NamedTuple):
    """An EM fit, or else the ``draws`` of a posterior."""

    model: Mixture
    point: MixturePoint | None
    draws: Sequence[Arrays]
    design: Design | None


@dataclass(frozen=True)
class Assignment:
    """Step 2, for the units of ``data``."""

    first: FirstStep
    data: Data

    @cached_property
    def rows(self) -> Rows:
        return self.first.model.prepare(self.data)

    def _shares(self, params: Arrays) -> np.ndarray:
        return self.first.model.responsibilities(params, self.rows)

    @cached_property
    def shares(self) -> np.ndarray:
        return reduce(np.add, map(self._shares, self.first.draws)) / len(self.first.draws)

    @cached_property
    def assigned(self) -> np.ndarray:
        """Without a softmax gate's say, which would tie the errors to its covariates."""
        total = np.zeros(self.shares.shape)
        for params in self.first.draws:
            own, _, gate = self.first.model.membership(params, self.rows)
            odds = own / gate * (self.rows.weights @ self.shares)[:, None]
            total += (odds / odds.sum(axis=0)).T
        return total.argmax(axis=1)

    def _errors(self, shares: np.ndarray) -> np.ndarray:
        counts = shares.T * self.rows.weights @ np.eye(shares.shape[1])[self.assigned]
        return counts / counts.sum(axis=1, keepdims=True)

    @cached_property
    def errors(self) -> np.ndarray:
        errors = self._errors(self.shares)
        if np.linalg.svd(errors, compute_uv=False).min() < _LEAST_SEPARATION:
            raise ValueError(
                "The classes cannot be told apart well enough for this: some class is the "
                "likeliest for hardly any row. See classification(), and fit fewer classes."
            )
        return errors

    @cached_property
    def influence(self) -> np.ndarray:
        """Of each unit on the errors, (units, K²): directly, and through an EM fit. The rule of
        assignment may be held still, since the correction is right for any rule."""
        misses = np.eye(len(self.errors))[self.assigned][:, None] - self.errors
        direct = (self.shares / (self.rows.weights @ self.shares))[..., None] * misses
        direct = direct.reshape(len(direct), -1)
        return direct if self.first.point is None else direct + self._through(self.first.point)

    def _through(self, point: MixturePoint) -> np.ndarray:
        def errors_at(thetas: list[np.ndarray]) -> np.ndarray:
            found = [self._errors(self._shares(density.params_at(theta))) for theta in thetas]
            return np.reshape(found, (len(thetas), -1))

        def score_along(direction: np.ndarray) -> np.ndarray:
            length = _STEP / (np.abs(direction).max() + 1e-100)
            ends = density.origin + np.outer([length, -length], direction * density.units)
            above, below = (model.pointwise(density.params_at(end), self.rows) for end in ends)
            return (above - below) / (2 * length)

        check_size(model := self.first.model, "Three-step standard errors")
        density = model.density(point, model.target)
        inverse = inverse_information(density, point, LocalBlocks.of(self.rows))
        directions = density.differentiate(errors_at, density.origin).T @ inverse
        return np.transpose(list(map(score_along, directions)))

    def estimate(self, step: Step, kept: np.ndarray) -> Estimate:
        """``step`` is on the ``kept`` units."""
        (_, point, draws, design), errors = self.first, self.errors
        found, weights = step.solve(errors), self.rows.weights[kept]

        def total(flat: np.ndarray) -> np.ndarray:
            return weights @ step.terms(found, flat.reshape(errors.shape))

        slopes = optimize.approx_fprime(errors.ravel(), total, 1e-7).reshape(len(found), -1)
        terms = self.influence @ slopes.T
        terms[kept] += step.terms(found, errors)
        terms = np.linalg.solve(step.curvature(found, errors), terms.T).T
        covariance = covariance_of_total(terms, self.data, design)
        df = design.df if design else np.inf
        if point is not None:
            return Estimate(found, covariance, df)
        # A cut posterior: each draw of the classes gives an estimate, with its own doubt around it.
        centres = [step.solve(self._errors(self._shares(params)), found) for params in draws]
        rng, (variances, axes) = own_stream(0), np.linalg.eigh(covariance)
        noise = rng.normal(size=(_N_DRAWS, len(found))) * variances.clip(0) ** 0.5 @ axes.T
        noise *= 1 if np.isinf(df) else (df / rng.chisquare(max(df, 3), (_N_DRAWS, 1))) ** 0.5
        spread = np.cov(centres, rowvar=False, bias=True)
        drawn = np.resize(centres, noise.shape) + noise
        return Estimate(np.mean(centres, axis=0), covariance + spread, df, drawn)
