"""Unconstrained coordinates for PCA, for NUTS and for standard errors.

The mean and the loadings are written in the eigenbasis of the fitted covariance, where their
posterior is nearly uncorrelated. Under ARD a loading is ``v * s / sqrt(1 + (s / c)^2)``, for its
column's scale s and a width c within which the data cannot tell it from zero. That is non-centred
while the column is off and centred once it is on, so neither state is a funnel. The scale itself
is ``knee * sinh(t)``: logarithmic when large, and free to pass through zero, as its sign is idle.
"""

from itertools import combinations
from typing import NamedTuple, cast

import numpy as np

from bayes_models.em.density import Density, Score
from bayes_models.factor.equations import Params, Rows, Stats, expect
from bayes_models.inference.model import Move
from bayes_models.numerics import primitives as fast
from bayes_models.numerics.portable import portable
from bayes_models.numerics.tuples import stack


@portable
class Setup(NamedTuple):
    """Precisions of zero switch priors off. ``scales`` is empty when they are sampled."""

    basis: np.ndarray  # (D, D), one direction to a row
    inverse_widths: np.ndarray  # (1, D) 1 / c^2
    knee: float
    n_columns: int
    scales: np.ndarray
    loadings_precision: float
    mean_precision: float
    noise_precision: float
    scale_precision: float
    jacobian: float

    def parts(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """v; the scales; how far each v is non-centred; and each loading per unit of v."""
        size, n_features = self.n_columns, len(self.basis)
        end = (size + 1) * n_features
        scales = self.scales if len(theta) == end + 1 else self.knee * np.sinh(theta[end + 1 :])
        uncentred = 1 / (1 + (scales * scales).reshape(size, 1) @ self.inverse_widths)
        v = theta[n_features:end].reshape(size, n_features)
        return v, scales, uncentred, fast.scale_rows(np.sqrt(uncentred), scales)

    def unpack(self, theta: np.ndarray) -> Params:
        v, scales, _, gain = self.parts(theta)
        mean = theta[: len(self.basis)] @ self.basis
        noise = np.exp(theta[len(mean) + v.size])
        return Params(mean, fast.multiply_into(gain, v) @ self.basis, noise, scales * scales)

    def expect(self, params: Params, rows: Rows) -> Stats:
        return expect(params, rows, np.zeros((0, 0)))[0]

    def score(self, theta: np.ndarray, params: Params, stats: Stats) -> Score:
        (v, scales, uncentred, gain), (mean, _, noise, squares) = self.parts(theta), params
        pull = fast.multiply_into(gain, stats.loadings_slope @ self.basis.T) / noise
        shrink = self.loadings_precision * v * uncentred
        mean_slope = self.basis @ (stats.mean_slope / noise - self.mean_precision * mean)
        noise_penalty = self.noise_precision * noise
        noise_slope = stats.squares / noise - stats.n_cells - noise_penalty + self.jacobian
        penalty = fast.row_dots(shrink, v).sum() + self.mean_precision * (mean @ mean)
        value = stats.log_likelihood - (penalty + noise_penalty - self.jacobian * np.log(noise)) / 2
        scale_slope = np.zeros(0)
        if len(self.scales) < self.n_columns:
            speed, spread = np.sqrt(squares + self.knee**2), self.scale_precision * squares  # ds/dt
            value += 0.5 * np.log(uncentred).sum() + (np.log(speed) - 0.5 * spread).sum()
            through_v = fast.row_sums(pull * v * uncentred + (shrink * v - 1) * (1 - uncentred))
            scale_slope = (through_v - spread) * speed / scales + scales / speed
        slopes = mean_slope, (pull - shrink).ravel(), np.full(1, 0.5 * noise_slope), scale_slope
        return value, fast.concatenate(slopes)


def _eigenbasis(params: Params) -> tuple[np.ndarray, np.ndarray]:
    """The directions of the model's covariance, and its standard deviation along each."""
    _, lengths, directions = np.linalg.svd(params.loadings)
    padded = np.pad(lengths, (0, len(directions) - len(lengths)))
    return np.ascontiguousarray(directions), np.sqrt(padded**2 + params.noise)


def estimate_density(params: Params, is_ard: bool) -> Density:
    """What EM maximised, over the columns that it kept, with alpha held fixed."""
    live = params.loadings.any(axis=1)
    loadings = params.loadings[live]
    size, n_features = loadings.shape
    basis, sds = _eigenbasis(params)
    scales = np.sqrt(params.column_variances[live]) if is_ard else np.ones(size)
    widths, priors = np.zeros((1, n_features)), (float(is_ard), 0.0, 0.0, 0.0)
    setup = Setup(basis, widths, 0.0, size, scales, *priors, jacobian=0.0)

    def flat(mean: np.ndarray, columns: np.ndarray, last: float) -> np.ndarray:
        return np.concatenate([mean, (columns / scales[:, None]).ravel(), [last]])

    def with_pruned(reduced: Params) -> Params:
        full = np.zeros_like(params.loadings)
        full[live] = reduced.loadings
        return reduced._replace(loadings=full, column_variances=params.column_variances)

    rotated, turns = loadings @ basis.T, []
    for first, second in combinations(range(size), 2):
        turn = np.zeros_like(rotated)
        turn[first], turn[second] = rotated[second], -rotated[first]
        turns.append(flat(np.zeros(n_features), turn, 0))
    origin = flat(basis @ params.mean, rotated, np.log(params.noise))
    units = flat(sds, np.tile(sds, (size, 1)), 1)
    return Density(setup, origin, units, with_pruned, np.transpose(turns) if turns else None)


def moved(draws: Params, params: Params, move: Move) -> Params:
    """The columns that the fit lacks stay as they are."""
    live, density = params.loadings.any(axis=1), estimate_density(params, False)
    basis, loadings = cast(Setup, density.kernel).basis, draws.loadings.copy()
    turned = (loadings[:, live] @ basis.T).reshape(len(loadings), -1)
    thetas = move(density, np.c_[draws.mean @ basis.T, turned, np.log(draws.noise)])
    found = stack(list(map(density.params_at, thetas)))
    loadings[:, live] = found.loadings[:, live]
    return draws._replace(mean=found.mean, loadings=loadings, noise=found.noise)


def posterior_density(params: Params, count: float, prior_sds: tuple[float, ...]) -> Density:
    mean_sd, loadings_sd, noise_sd = prior_sds
    size, n_features = params.loadings.shape
    is_ard = len(params.column_variances) > 0
    basis, sds = _eigenbasis(params)
    widths = sds * count**-0.25 / np.sqrt(n_features) if is_ard else np.full(n_features, np.inf)
    fixed = np.zeros(0) if is_ard else np.full(size, loadings_sd)
    precisions = 1.0, mean_sd**-2.0, noise_sd**-2.0, loadings_sd**-2.0
    knee = float(sds.min() * count**-0.25 / np.sqrt(n_features))
    setup = Setup(basis, widths[None] ** -2.0, knee, size, fixed, *precisions, jacobian=1.0)

    angles = np.arcsinh(np.maximum(np.sqrt(params.column_variances) / knee, 0.5))
    tail = np.append(np.log(params.noise), angles)
    gain = setup.parts(np.append(np.zeros((size + 1) * n_features), tail))[3]
    origin = [basis @ params.mean, (params.loadings @ basis.T / gain).ravel(), tail]
    off = ~params.loadings.any(axis=1)[:, None]
    v_units = np.where(off & is_ard, np.sqrt(count) / 2, sds / gain)
    units = [sds, v_units.ravel(), [n_features**-0.5], np.full(len(angles), np.sqrt(count) / 8)]
    return Density(setup, np.concatenate(origin), np.concatenate(units), is_curved=True)
