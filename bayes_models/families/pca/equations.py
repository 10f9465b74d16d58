"""The E and M steps for x = Wz + mean + noise, in standardised units.

W is stored transposed. With missing cells each row has its own latent covariance, and each column
its own normal equations. As in the regression, the M step is the book's, taken as an increment.
"""

from typing import NamedTuple

import numpy as np

from bayes_models.numerics.primitives import (
    add_column,
    add_into,
    apply_stack,
    column_dots,
    invert_stack,
    multiply_into,
    outer_columns,
    portable,
    scale_columns,
)

LEAST_NOISE = 1e-14
# A column whose prior variance falls below this is pruned: set to zero for good.
LEAST_COLUMN_VARIANCE = 1e-26


class Params(NamedTuple):
    mean: np.ndarray  # (D,)
    loadings: np.ndarray  # (M, D)
    noise: float
    column_variances: np.ndarray  # (M,) 1 / alpha; empty without ARD


class Rows(NamedTuple):
    values: np.ndarray  # (D, n), zero where missing
    seen: np.ndarray  # (D, n); empty if no cell is missing
    n_seen: np.ndarray  # (n,)
    weights: np.ndarray
    log_scale: float


class Latents(NamedTuple):
    """Each row's posterior over z. Complete rows share one covariance."""

    scores: np.ndarray  # (M, n)
    covariance: np.ndarray  # (M * M, n or 1)
    centred: np.ndarray  # (D, n)
    misfit: np.ndarray  # (D, n)
    misfit_squares: np.ndarray  # (n,)
    log_density: np.ndarray  # (n,)


class Stats(NamedTuple):
    """``moments`` and ``latent_moments`` are sums of E[(z, 1)(z, 1)'], over the rows in which a
    column is seen and over all rows. The slopes are the gradient times the noise variance."""

    log_likelihood: float
    n_obs: float
    n_cells: float
    squares: float
    mean_slope: np.ndarray  # (D,)
    loadings_slope: np.ndarray  # (M, D)
    moments: np.ndarray  # (D or 1, M + 1, M + 1)
    latent_moments: np.ndarray  # (M + 1, M + 1)


@portable
def latents(params: Params, rows: Rows) -> Latents:
    """12.41-12.42 and the marginal density 12.35, over each row's observed cells."""
    loadings, size = params.loadings, len(params.loadings)
    whitened = loadings / params.noise
    centred = add_column(rows.values.copy(), -params.mean)
    if len(rows.seen):
        centred = multiply_into(centred, rows.seen)
        gain = (outer_columns(loadings) / params.noise) @ rows.seen
        covariance, log_determinant = invert_stack(gain, size)
        scores = apply_stack(covariance, whitened @ centred)
        misfit = multiply_into(loadings.T @ scores, rows.seen) - centred
    else:
        gain = (whitened @ loadings.T).reshape(size * size, 1)
        covariance, log_determinant = invert_stack(gain, size)
        scores = (covariance.reshape(size, size) @ whitened) @ centred  # 12.54
        misfit = loadings.T @ scores - centred
    squares = column_dots(misfit, misfit)
    per_cell = np.log(2 * np.pi * params.noise) + 2 * rows.log_scale
    distance = squares / params.noise + column_dots(scores, scores)
    log_density = -0.5 * (rows.n_seen * per_cell + log_determinant + distance)
    return Latents(scores, covariance, centred, misfit, squares, log_density)


@portable
def expect(params: Params, rows: Rows) -> tuple[Stats, tuple[np.ndarray, np.ndarray, np.ndarray]]:
    scores, covariance, centred, misfit, squares, log_density = latents(params, rows)
    size, count = len(scores), rows.weights.sum()
    weighted = scale_columns(scores, rows.weights)
    if len(rows.seen):
        total_covariance = (covariance @ rows.weights).reshape(size, size)
        each = add_into(outer_columns(scores), covariance)  # 12.55
        second = each @ scale_columns(rows.seen, rows.weights).T
        explained = apply_stack(second, params.loadings)
    else:
        total_covariance = count * covariance.reshape(size, size)
        second = total_covariance + weighted @ scores.T  # 12.55
        explained = second @ params.loadings
    hidden_squares = params.noise * (size * count - np.trace(total_covariance))
    stats = Stats(
        rows.weights @ log_density,
        count,
        rows.weights @ rows.n_seen,
        rows.weights @ squares + hidden_squares,
        -(misfit @ rows.weights),
        weighted @ centred.T - explained,
        np.zeros(0),
        np.zeros(0),
    )
    return stats, (scores, second, total_covariance)


def e_step(params: Params, rows: Rows) -> Stats:
    stats, (scores, second, total_covariance) = expect(params, rows)
    size = len(scores)
    extended = np.vstack([scores, np.ones(scores.shape[1])])
    weighted = extended * rows.weights
    overall = weighted @ extended.T
    overall[:size, :size] += total_covariance
    if not len(rows.seen):
        return stats._replace(moments=overall[None], latent_moments=overall)
    moments = np.empty((len(rows.seen), size + 1, size + 1))
    moments[:, :size, :size] = second.T.reshape(len(moments), size, size)
    moments[:, size] = moments[:, :, size] = rows.seen @ weighted.T
    return stats._replace(moments=moments, latent_moments=overall)


def m_step(params: Params, stats: Stats) -> Params:
    """W and the mean together (12.56; with ARD 12.63), then the noise (12.57)."""
    size = len(params.loadings)
    ridge = np.zeros(size + 1)
    if len(params.column_variances):
        ridge[:size] = params.noise / params.column_variances
    slope = np.vstack([stats.loadings_slope, stats.mean_slope])
    pull = slope - ridge[:, None] * np.vstack([params.loadings, params.mean])
    normal = stats.moments + np.diag(ridge)
    if len(normal) == 1:
        step = np.linalg.solve(normal[0], pull)
        curved = stats.moments[0] @ step
    else:
        step = np.linalg.solve(normal, pull.T[..., None])[..., 0].T
        curved = np.einsum("dij,jd->id", stats.moments, step)
    squares = stats.squares + np.vdot(step, curved - 2 * slope)
    return params._replace(
        mean=params.mean + step[size],
        loadings=params.loadings + step[:size],
        noise=max(squares / stats.n_cells, LEAST_NOISE),
    )


def expand(params: Params, stats: Stats) -> Params:
    """Parameter expansion (Liu, Rubin and Wu 1998): fold the fitted mean and covariance of z into
    the model. With ARD, the prior counts as D more rows, and orthogonal columns suit it best."""
    size, n_features = params.loadings.shape
    is_ard = len(params.column_variances) > 0
    moments = stats.latent_moments / stats.n_obs
    shift = moments[size, :size]
    covariance = moments[:size, :size] - np.outer(shift, shift)
    spreads, axes = np.linalg.eigh(covariance * stats.n_obs / (stats.n_obs + is_ard * n_features))
    loadings = (axes * np.sqrt(np.maximum(spreads, 0))) @ axes.T @ params.loadings
    if is_ard:
        principal = principal_columns(loadings)
        loadings = principal * np.where((principal * loadings).sum(axis=1) < 0, -1, 1)[:, None]
    return params._replace(mean=params.mean + shift @ params.loadings, loadings=loadings)


def with_fitted_alpha(params: Params) -> Params:
    """12.62, pruning the columns that have vanished."""
    variances = (params.loadings**2).mean(axis=1)
    live = variances > LEAST_COLUMN_VARIANCE
    return params._replace(
        loadings=params.loadings * live[:, None],
        column_variances=np.where(live, variances, LEAST_COLUMN_VARIANCE),
    )


def ard_log_prior(params: Params) -> float:
    """12.60."""
    squares, variances = (params.loadings**2).sum(axis=1), params.column_variances
    return -0.5 * (len(params.mean) * np.log(2 * np.pi * variances) + squares / variances).sum()


def principal_columns(loadings: np.ndarray) -> np.ndarray:
    """The rotation of (..., M, D) loadings that makes them orthogonal, longest first."""
    _, lengths, directions = np.linalg.svd(loadings, full_matrices=False)
    return lengths[..., None] * directions
