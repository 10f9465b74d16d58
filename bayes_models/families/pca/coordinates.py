"""Unconstrained coordinates for PCA, for NUTS and for standard errors.

The mean and the loadings are written in the eigenbasis of the fitted covariance, where their
posterior is nearly uncorrelated. Under ARD a loading is ``v * s / sqrt(1 + (s / c)^2)``, for its
column's scale s and a width c within which the data cannot tell it from zero. That is non-centred
while the column is off and centred once it is on, so neither state is a funnel. The scale itself
is ``knee * sinh(t)``: logarithmic when large, and free to pass through zero, as its sign is idle.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from bayes_models.em.density import Density, Kernel
from bayes_models.families.pca.equations import Params, Stats, expect
from bayes_models.numerics.primitives import (
    concatenate,
    multiply_into,
    portable,
    row_dots,
    row_sums,
    scale_rows,
)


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


@portable
def _parts(
    theta: np.ndarray, setup: Setup
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """v; the scales; how far each v is non-centred; and each loading per unit of v."""
    size, n_features = setup.n_columns, len(setup.basis)
    end = (size + 1) * n_features
    scales = setup.scales if len(theta) == end + 1 else setup.knee * np.sinh(theta[end + 1 :])
    uncentred = 1 / (1 + (scales * scales).reshape(size, 1) @ setup.inverse_widths)
    v = theta[n_features:end].reshape(size, n_features)
    return v, scales, uncentred, scale_rows(np.sqrt(uncentred), scales)


@portable
def unpack(theta: np.ndarray, setup: Setup) -> Params:
    v, scales, _, gain = _parts(theta, setup)
    mean = theta[: len(setup.basis)] @ setup.basis
    noise = np.exp(theta[len(mean) + v.size])
    return Params(mean, multiply_into(gain, v) @ setup.basis, noise, scales * scales)


@portable
def score(
    theta: np.ndarray, params: Params, stats: Stats, setup: Setup
) -> tuple[float, np.ndarray]:
    v, scales, uncentred, gain = _parts(theta, setup)
    pull = multiply_into(gain, stats.loadings_slope @ setup.basis.T) / params.noise
    shrink = setup.loadings_precision * v * uncentred
    mean_slope = setup.basis @ (
        stats.mean_slope / params.noise - setup.mean_precision * params.mean
    )
    noise_penalty = setup.noise_precision * params.noise
    noise_slope = stats.squares / params.noise - stats.n_cells - noise_penalty + setup.jacobian
    value = stats.log_likelihood - 0.5 * (
        row_dots(shrink, v).sum()
        + setup.mean_precision * (params.mean @ params.mean)
        + noise_penalty
        - setup.jacobian * np.log(params.noise)
    )
    scale_slope = np.zeros(0)
    if len(setup.scales) < setup.n_columns:
        squares = params.column_variances
        speed = np.sqrt(squares + setup.knee**2)  # ds / dt
        value += (
            0.5 * np.log(uncentred).sum()
            + (np.log(speed) - 0.5 * setup.scale_precision * squares).sum()
        )
        through_v = row_sums(pull * v * uncentred + (shrink * v - 1) * (1 - uncentred))
        scale_slope = (
            through_v - setup.scale_precision * squares
        ) * speed / scales + scales / speed
    slopes = mean_slope, (pull - shrink).ravel(), np.full(1, 0.5 * noise_slope), scale_slope
    return value, concatenate(slopes)


_KERNEL = Kernel(unpack, expect, score)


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
    setup = Setup(
        basis, np.zeros((1, n_features)), 0.0, size, scales, float(is_ard), 0.0, 0.0, 0.0, 0.0
    )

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
    return Density(
        _KERNEL,
        setup,
        origin=flat(basis @ params.mean, rotated, np.log(params.noise)),
        units=flat(sds, np.tile(sds, (size, 1)), 1),
        to_params=with_pruned,
        symmetries=np.transpose(turns) if turns else None,
    )


def posterior_density(
    params: Params, count: float, mean_sd: float, loadings_sd: float, noise_sd: float
) -> Density:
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
    gain = _parts(np.append(np.zeros((size + 1) * n_features), tail), setup)[3]
    origin = [basis @ params.mean, (params.loadings @ basis.T / gain).ravel(), tail]
    off = ~params.loadings.any(axis=1)[:, None]
    v_units = np.where(off & is_ard, np.sqrt(count) / 2, sds / gain)
    units = [sds, v_units.ravel(), [n_features**-0.5], np.full(len(angles), np.sqrt(count) / 8)]
    return Density(_KERNEL, setup, np.concatenate(origin), np.concatenate(units), is_curved=True)
