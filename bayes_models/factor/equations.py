"""The E and M steps for x = Wz + mean + noise, in standardised units.

W is stored transposed. With missing cells each row has its own latent covariance, and each column
its own normal equations. As in the regression, the M step is the book's, taken as an increment.
"""

from typing import NamedTuple

import numpy as np

from bayes_models.em.climb import POSITIVE_SHRINK
from bayes_models.numerics import primitives as fast
from bayes_models.numerics.portable import portable

LEAST_NOISE = 1e-14  # the rounding of the eigenvalues of a standardised table
# A column whose prior variance falls below this is pruned: set to zero for good.
LEAST_COLUMN_VARIANCE = 1e-26
# Under this noise, as when units differ widely, a row's scores lose half of their digits.
_ILL_CONDITIONED = 1e-7
NO_DOUBT = np.zeros((0, 0))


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
    squares: np.ndarray  # (n,)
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
def latents(params: Params, rows: Rows, doubt: np.ndarray) -> Latents:
    """12.41-12.42 and the marginal density 12.35, over each row's observed cells.

    ``doubt`` (M * M, n or 1) is what uncertainty in W adds to W'W / noise; ``NO_DOUBT`` if none.
    """
    loadings, size = params.loadings, len(params.loadings)
    whitened, has_holes = loadings / params.noise, len(rows.seen) > 0
    centred = fast.add_column(rows.values.copy(), -params.mean)
    if has_holes:
        centred = fast.multiply_into(centred, rows.seen)
        gain = (fast.outer_columns(loadings) / params.noise) @ rows.seen
        covariance, log_determinant = fast.invert_stack(_with(gain, doubt), size)
        scores = fast.apply_stack(covariance, whitened @ centred)
        misfit = fast.multiply_into(loadings.T @ scores, rows.seen) - centred
        if params.noise < _ILL_CONDITIONED and not len(doubt):  # iterative refinement
            scores -= fast.apply_stack(covariance, whitened @ misfit + scores)
            misfit = fast.multiply_into(loadings.T @ scores, rows.seen) - centred
    else:
        gain = (whitened @ loadings.T).reshape(size * size, 1)
        covariance, log_determinant = fast.invert_stack(_with(gain, doubt), size)
        scores = (covariance.reshape(size, size) @ whitened) @ centred  # 12.54
        misfit = loadings.T @ scores - centred
    squares = fast.column_dots(misfit, misfit)
    if len(doubt):
        pushed = (
            fast.apply_stack(doubt, scores) if has_holes else doubt.reshape(size, size) @ scores
        )
        squares += params.noise * fast.column_dots(scores, pushed)
    per_cell = np.log(2 * np.pi * params.noise) + 2 * rows.log_scale
    distance = squares / params.noise + fast.column_dots(scores, scores)
    log_density = -0.5 * (rows.n_seen * per_cell + log_determinant + distance)
    return Latents(scores, covariance, centred, misfit, squares, log_density)


@portable
def _with(gain: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    return fast.add_into(gain, doubt) if len(doubt) else gain


@portable
def expect(params: Params, rows: Rows, doubt: np.ndarray) -> tuple[Stats, tuple[np.ndarray, ...]]:
    scores, covariance, centred, misfit, squares, log_density = latents(params, rows, doubt)
    size, count = len(scores), rows.weights.sum()
    weighted = fast.scale_columns(scores, rows.weights)
    if len(rows.seen):
        total_covariance = (covariance @ rows.weights).reshape(size, size)
        each = fast.add_into(fast.outer_columns(scores), covariance)  # 12.55
        second = each @ fast.scale_columns(rows.seen, rows.weights).T
        explained = fast.apply_stack(second, params.loadings)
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


def e_step(params: Params, rows: Rows, doubt: np.ndarray = NO_DOUBT) -> Stats:
    stats, (scores, second, total_covariance) = expect(params, rows, doubt)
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


def m_step(params: Params, stats: Stats, holds_mean: bool = False) -> Params:
    """W and the mean together (12.56; with ARD 12.63), then the noise (12.57)."""
    size = len(params.loadings)
    ridge = np.zeros(size + 1)
    if len(params.column_variances):
        ridge[:size] = params.noise / params.column_variances
    slope = np.vstack([stats.loadings_slope, stats.mean_slope])
    pull = slope - ridge[:, None] * np.vstack([params.loadings, params.mean])
    normal = stats.moments + np.diag(ridge)
    if holds_mean:
        normal[:, size, :size] = normal[:, :size, size] = pull[size] = 0
    if len(normal) == 1:
        step = np.linalg.solve(normal[0], pull)
        curved = stats.moments[0] @ step
    else:
        step = np.linalg.solve(normal, pull.T[..., None])[..., 0].T
        curved = np.einsum("dij,jd->id", stats.moments, step)
    squares = stats.squares + np.vdot(step, curved - 2 * slope)
    mean, loadings = params.mean + step[size], params.loadings + step[:size]
    noise = max(squares / stats.n_cells, LEAST_NOISE)
    return Params(mean, loadings, noise, params.column_variances)


def expand(params: Params, stats: Stats) -> Params:
    """Parameter expansion (Liu, Rubin and Wu 1998): fold the shape of z into the model."""
    moments = stats.latent_moments / stats.n_obs
    shift = moments[-1, :-1]
    spreads, axes = np.linalg.eigh(moments[:-1, :-1] - np.outer(shift, shift))
    root = (axes * np.sqrt(np.maximum(spreads, 0))) @ axes.T
    mean, loadings = params.mean + shift @ params.loadings, root @ params.loadings
    return params._replace(mean=mean, loadings=loadings)


def with_fitted_alpha(params: Params) -> Params:
    """12.62, pruning the columns that have vanished."""
    variances = (params.loadings**2).mean(axis=1)
    live = variances > LEAST_COLUMN_VARIANCE
    variances = np.where(live, variances, LEAST_COLUMN_VARIANCE)
    return params._replace(loadings=params.loadings * live[:, None], column_variances=variances)


def without_pruned(params: Params) -> Params:
    if (live := params.loadings.any(axis=1)).all():
        return params
    mean, loadings, noise, variances = params
    return Params(mean, loadings[live], noise, variances[live] if len(variances) else variances)


def valid_noise(proposal: float, anchor: float) -> float:
    return max(proposal, POSITIVE_SHRINK * anchor, LEAST_NOISE)


def with_fixed_signs(loadings: np.ndarray) -> np.ndarray:
    """Flip each column so that its largest entry is positive."""
    largest = np.take_along_axis(loadings, np.abs(loadings).argmax(axis=-1)[..., None], axis=-1)
    return np.where(largest < 0, -loadings, loadings)


def ard_log_prior(params: Params) -> float:
    """12.60."""
    squares, variances = (params.loadings**2).sum(axis=1), params.column_variances
    return -0.5 * (len(params.mean) * np.log(2 * np.pi * variances) + squares / variances).sum()


def principal_columns(loadings: np.ndarray) -> np.ndarray:
    """The rotation of (..., M, D) loadings that makes them orthogonal, longest first."""
    _, lengths, directions = np.linalg.svd(loadings, full_matrices=False)
    return lengths[..., None] * directions
