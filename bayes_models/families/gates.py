"""Mixing weights for every mixture: constant, or a softmax of covariates (PRML 14.5.3).

Either way a gate is a (K, Q) array of logits over Q inputs, the first of which is 1.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from bayes_models.em.climb import Rows
from bayes_models.em.density import Target
from bayes_models.families.normal_priors import pulls, widening
from bayes_models.family import BOUNDARY, NOT_IDENTIFIED, Named
from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.data import Data
from bayes_models.inputs.predictors import Predictors
from bayes_models.numerics.primitives import (
    add_column,
    add_into,
    portable,
    row_sums,
    scale_columns,
    softmax,
)
from bayes_models.numerics.tuples import add

LEAST_COUNT = 1e-100
# An estimate under this many standard errors is too near separation to widen the prior for.
_REGULAR_Z = 3.0


class GateStats(NamedTuple):
    """Sums over rows of the inputs, weighted by responsibility and by the gate's own share."""

    assigned: np.ndarray
    expected: np.ndarray
    curvature: np.ndarray

    @property
    def total(self) -> float:
        return self.assigned[:, 0].sum()


class Membership(NamedTuple):
    responsibilities: np.ndarray
    log_density: np.ndarray
    shares: np.ndarray


class GatePrior(NamedTuple):
    """The gate's free coordinates (``contrasts`` sum to zero over components) and its prior."""

    contrasts: np.ndarray
    n_inputs: int
    pseudo_count: float
    precision: float


@portable
def mix(logits: np.ndarray, inputs: np.ndarray, log_components: np.ndarray) -> Membership:
    """Bayes' rule over components (9.56, 14.37). Overwrites ``log_components`` (K, n)."""
    scores = logits @ inputs
    if logits.shape[1] == 1:
        joint = add_column(log_components, scores.ravel())
    else:
        joint = add_into(log_components, scores)
    responsibilities, log_total = softmax(joint)
    shares, log_normaliser = softmax(scores)
    return Membership(responsibilities, log_total - log_normaliser, shares)


@portable
def gate_stats(
    weighted: np.ndarray, shares: np.ndarray, inputs: np.ndarray, weights: np.ndarray
) -> GateStats:
    if len(inputs) == 1:
        sizes = row_sums(weighted)
        return GateStats(sizes.reshape(-1, 1), shares * sizes.sum(), np.zeros(0))
    expected = scale_columns(shares, weights) @ inputs.T
    return GateStats(weighted @ inputs.T, expected, np.zeros(0))


def with_curvature(
    stats: GateStats, shares: np.ndarray, inputs: np.ndarray, weights: np.ndarray
) -> GateStats:
    """Add the softmax regression's Hessian (4.110), which only the M step needs."""
    if len(inputs) == 1:
        return stats
    n_components, n_inputs = stats.assigned.shape
    spread = (shares[:, None, :] * inputs).reshape(n_components * n_inputs, -1)
    weighted = spread * weights
    curvature = -(weighted @ spread.T).reshape(n_components, n_inputs, n_components, n_inputs)
    each = np.arange(n_components)
    curvature[each, :, each] += (weighted @ inputs.T).reshape(n_components, n_inputs, n_inputs)
    return stats._replace(curvature=curvature.reshape(len(spread), len(spread)))


def update_gate(logits: np.ndarray, stats: GateStats, prior: GatePrior) -> np.ndarray:
    """Constant weights by 9.60; a softmax by one Newton step, which the loop safeguards."""
    if prior.n_inputs == 1:
        log_sizes = np.log(stats.assigned + (prior.pseudo_count + LEAST_COUNT))
        return log_sizes - log_sizes.sum() / len(log_sizes)
    slope = stats.assigned - stats.expected - prior.precision * logits
    damping = prior.precision + 1e-11 * np.maximum(stats.total, np.diag(stats.curvature))
    step = np.linalg.solve(stats.curvature + np.diag(damping), slope.ravel())
    moved = logits + step.reshape(logits.shape)
    return moved - moved.mean(axis=0)


@portable
def unpack_gate(theta: np.ndarray, prior: GatePrior) -> tuple[np.ndarray, np.ndarray]:
    """The logits from the front of ``theta``, and the rest of it."""
    n_free = prior.contrasts.shape[1]
    size = n_free * prior.n_inputs
    return prior.contrasts @ theta[:size].reshape(n_free, prior.n_inputs), theta[size:]


@portable
def gate_penalty(logits: np.ndarray, prior: GatePrior) -> tuple[float, np.ndarray]:
    """The log prior up to a constant, and its gradient."""
    flat = logits.ravel()
    if prior.n_inputs > 1:
        return -0.5 * prior.precision * (flat @ flat), -prior.precision * flat
    shares, log_normaliser = softmax(logits.copy())
    value = flat.sum() - len(flat) * log_normaliser[0]
    return prior.pseudo_count * value, prior.pseudo_count * (1 - len(flat) * shares.ravel())


@portable
def score_gate(logits: np.ndarray, stats: GateStats, prior: GatePrior) -> tuple[float, np.ndarray]:
    value, pull = gate_penalty(logits, prior)
    slope = (stats.assigned.ravel() - stats.expected.ravel() + pull).reshape(logits.shape)
    return value, (prior.contrasts.T @ slope).ravel()


def pseudo_counts[C: (float, np.ndarray)](concentration: C, target: Target) -> C:
    """What a Dirichlet prior adds to each count. The Jacobian of the logits adds one more."""
    return (concentration - (target == "map")) * (target != "ml")


@dataclass(frozen=True)
class Gate:
    """Dirichlet(``concentration``) weights, or zero-sum normal logits of sd ``spread``."""

    n_components: int
    covariates: Predictors | None
    concentration: float
    spread: float

    @cached_property
    def n_inputs(self) -> int:
        return 1 if self.covariates is None else 1 + len(self.covariates.names)

    @property
    def terms(self) -> Predictors | None:
        """The covariates, if any of them gives the gate a term."""
        return self.covariates if self.n_inputs > 1 else None

    @property
    def n_parameters(self) -> int:
        n_redundant = self.terms.n_redundant if self.terms else 0
        return (self.n_components - 1) * (self.n_inputs - n_redundant)

    def prior(self, target: Target) -> GatePrior:
        contrasts = np.ascontiguousarray(linalg.helmert(self.n_components).T)
        precision = (target != "ml") / self.spread**2
        return GatePrior(
            contrasts, self.n_inputs, pseudo_counts(self.concentration, target), precision
        )

    @cached_property
    def log_prior_constant(self) -> float:
        n = self.n_components
        if self.terms:
            return -0.5 * (n - 1) * self.n_inputs * np.log(2 * np.pi * self.spread**2)
        return special.gammaln(n * self.concentration) - n * special.gammaln(self.concentration)

    def inputs(self, data: Data) -> np.ndarray:
        if self.terms is None or data.covariates is None:
            return np.ones((1, 1))
        return self.terms.design(data.covariates)

    def shares(self, logits: np.ndarray, data: Data) -> np.ndarray:
        """Each row's prior class probabilities, of shape (K, n)."""
        shares = softmax(logits @ self.inputs(data))[0]
        return np.broadcast_to(shares, (self.n_components, data.n_rows))

    def draw_labels(self, logits: np.ndarray, data: Data, rng: np.random.Generator) -> np.ndarray:
        labels = draw_from(self.shares(logits, data), rng)
        if data.groups is None:
            return labels
        _, first, place = np.unique(data.groups, return_index=True, return_inverse=True)
        return labels[first][place]

    def dims(self) -> dict[str, tuple[str, ...]]:
        softmax_dims = {
            "gate_intercept": ("component",),
            "gate_coef": ("component", "covariate"),
            "log_odds_ratio": ("versus_first", "covariate"),
        }
        return {"weights": ("component",), **(softmax_dims if self.terms else {})}

    def coords(self) -> dict[str, list]:
        components = list(range(self.n_components))
        if not self.terms:
            return {"component": components}
        others = [f"{k} vs 0" for k in components[1:]]
        return {"component": components, "covariate": self.terms.names, "versus_first": others}

    def named(self, logits: np.ndarray, blocks: Blocks[Rows]) -> Named:
        """With covariates, ``weights`` are the shares averaged over the training rows."""
        if not self.terms:
            return {"weights": special.softmax(logits[..., 0], axis=-1)}
        totals = blocks.reduce(partial(_total_shares, logits), add)
        raw = logits @ self.terms.to_user
        return {
            "weights": totals / totals.sum(axis=-1, keepdims=True),
            "gate_intercept": raw[..., 0],
            "gate_coef": raw[..., 1:],
            "log_odds_ratio": raw[..., 1:, 1:] - raw[..., :1, 1:],
        }

    def from_named(self, values: Named) -> np.ndarray:
        if not self.terms:
            logits = np.log(np.maximum(values["weights"], LEAST_COUNT))[..., None]
        else:
            raw = np.concatenate([values["gate_intercept"][..., None], values["gate_coef"]], -1)
            logits = raw @ self.terms.from_user
        return logits - logits.mean(axis=-2, keepdims=True)

    def free_values(self, logits: np.ndarray) -> Named:
        if self.n_components == 1:
            return {}
        return (
            {"standard_gate": logits.T}
            if self.terms
            else {"weights": special.softmax(logits[:, 0])}
        )

    def start_values(self, given: Named) -> Named:
        """Defaults for an ``init`` dict: equal weights, or a flat gate at the given weights."""
        n = self.n_components
        values = {"weights": np.full(n, 1 / n)}
        if self.terms:
            weights = np.resize(np.asarray(given.get("weights", 1.0), float), n)
            values["gate_intercept"] = np.log(np.maximum(weights, LEAST_COUNT))
            values["gate_coef"] = np.zeros((n, self.n_inputs - 1))
        return values

    def agreement(self, logits: np.ndarray, stats: GateStats) -> np.ndarray:
        """The gate's part of Q when each draw's component j plays the fit's k: (draws, k, j)."""
        return stats.assigned @ logits.mT

    def pulls(self, logits: np.ndarray, stats: GateStats) -> bool:
        return bool(self.terms) and pulls(logits.ravel(), stats.curvature, self.spread)

    def widening(self, logits: np.ndarray, stats: GateStats) -> float:
        """What ``spread`` must be multiplied by, given the maximum-likelihood gate."""
        return (
            widening(logits.ravel(), stats.curvature, self.spread, _REGULAR_Z) if self.terms else 1
        )

    def units(self, logits: np.ndarray, stats: GateStats) -> np.ndarray:
        """How far one row moves each free coordinate: less if the rows in doubt lie far out, and
        more if the gate is sharp."""
        sizes = np.full(self.n_inputs, 2.0)
        if self.terms:
            per_row = np.diag(stats.curvature).reshape(logits.shape).max(axis=0) / stats.total
            sizes = np.maximum(sizes, np.abs(logits).max(axis=0) / 2)
            sizes = np.minimum(sizes, 1 / np.sqrt(per_row + LEAST_COUNT))
        return np.tile(sizes, self.n_components - 1)

    def _axes(self, stats: GateStats) -> tuple[np.ndarray, np.ndarray]:
        """The curvatures of the zero-sum logits, and their directions as (axes, K, Q)."""
        free = np.kron(self.prior("ml").contrasts, np.eye(self.n_inputs))
        curvatures, axes = np.linalg.eigh(free.T @ stats.curvature @ free)
        return curvatures, (free @ axes).T.reshape(-1, *stats.assigned.shape)

    def may_separate(self, stats: GateStats) -> bool:
        """At a mode that only the prior keeps finite, the two curvatures are of one order."""
        return bool(self.terms) and bool((self._axes(stats)[0] < 300 / self.spread**2).any())

    def caveats(self, logits: np.ndarray, stats: GateStats) -> Named:
        """From the maximum-likelihood gate. A direction runs to infinity if all the rows that it
        moves are certain, and yet it lies a tiny fraction of a standard error from zero: at a
        finite slope, however steep, the rows in doubt put it at one or more."""
        caveats = {"weights": np.where(stats.assigned[:, 0] < 0.01, BOUNDARY, "")}
        if not self.terms:
            return caveats
        curvatures, axes = self._axes(stats)
        z_squared = curvatures * (axes * logits).sum(axis=(1, 2)) ** 2
        endless = axes[(curvatures < 1e-4 * stats.total) & (z_squared < 0.05)] @ self.terms.to_user
        least = 1e-4 * (self.terms.to_user**2).sum(axis=0)
        collinear = np.isin(["", *self.terms.names], self.terms.collinear)

        def words(moves: np.ndarray) -> np.ndarray:
            is_moved = (moves**2).sum(axis=0) > least
            return np.where(collinear, NOT_IDENTIFIED, np.where(is_moved, BOUNDARY, ""))

        return caveats | {
            "gate_intercept": words(endless)[:, 0],
            "gate_coef": words(endless)[:, 1:],
            "log_odds_ratio": words(endless[:, 1:] - endless[:, :1])[:, 1:],
        }

    @property
    def figure_reading(self) -> str:
        return " A panel below, if any, shows how the shares move with a covariate." * bool(
            self.terms
        )

    def describe(self) -> tuple[str, str]:
        """One line for the model and one for the prior."""
        if self.terms:
            unit = "whitened" if self.terms.basis else "standardised"
            return (
                "component ~ Categorical(softmax(gate_intercept + gate_coef · covariates))",
                f"gate logits per {unit} covariate ~ ZeroSumNormal({self.spread:g})",
            )
        return "component ~ Categorical(weights)", f"weights ~ Dirichlet({self.concentration:g})"


def draw_from(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One category for each column of ``probabilities`` (K, n)."""
    return (rng.random(probabilities.shape[1]) > probabilities.cumsum(axis=0)[:-1]).sum(axis=0)


def _total_shares(logits: np.ndarray, rows: Rows) -> np.ndarray:
    return np.array([softmax(draw @ rows.gate_inputs)[0] @ rows.weights for draw in logits])
