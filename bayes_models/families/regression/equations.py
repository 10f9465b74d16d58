"""The E and M steps for a mixture of linear regressions, in standardised units.

The statistics are sums over residuals, not over y, and the M step moves the coefficients by an
increment. That is the book's step, but no digits cancel when the noise is tiny.
"""

from typing import NamedTuple

import numpy as np

from bayes_models.families.gates import (
    LEAST_COUNT,
    GatePrior,
    GateStats,
    Membership,
    gate_stats,
    mix,
    score_gate,
    unpack_gate,
    update_gate,
    with_curvature,
)
from bayes_models.numerics.primitives import (
    concatenate,
    portable,
    repeat_segments,
    row_dots,
    row_sums,
    scale_columns,
    scale_rows,
    scaled_squares,
    subtract_row,
    sum_segments,
    weighted_grams,
)

LEAST_VARIANCE = 1e-18


class Params(NamedTuple):
    gate: np.ndarray  # (K, Q)
    coef: np.ndarray  # (K, 1 + P)
    variance: np.ndarray  # (K,)


class Rows(NamedTuple):
    """``weights`` belong to the independent units. With groups these are the runs of rows that
    ``bounds`` delimits, and ``row_weights`` count the rows within them."""

    design: np.ndarray  # (1 + P, n)
    y: np.ndarray
    weights: np.ndarray
    gate_inputs: np.ndarray
    bounds: np.ndarray
    row_weights: np.ndarray
    log_scale: float


class Stats(NamedTuple):
    log_likelihood: float
    n_obs: float
    gate: GateStats
    sizes: np.ndarray  # (K,) sum of r
    squares: np.ndarray  # (K,) sum of r * residual^2
    slope: np.ndarray  # (K, 1 + P) sum of r * residual * x
    gram: np.ndarray  # (K, 1 + P, 1 + P) sum of r * x x'


class Setup(NamedTuple):
    """The noise prior counts as ``noise_count`` residuals whose squares total ``noise_squares``.
    A variance is ``floor`` plus the exponential of its coordinate."""

    gate: GatePrior
    coef_precision: np.ndarray  # (1 + P,)
    pooling: np.ndarray  # (variances, K): which components share each variance
    noise_count: float
    noise_squares: float
    damping: float
    floor: float


@portable
def _misfit(params: Params, rows: Rows) -> tuple[np.ndarray, Membership]:
    """Each line's prediction minus y, and the memberships that follow (14.35, 14.37)."""
    misfit = subtract_row(params.coef @ rows.design, rows.y)
    log_normaliser = -0.5 * np.log(2 * np.pi * params.variance) - rows.log_scale
    log_components = scaled_squares(misfit, -0.5 / params.variance, log_normaliser)
    if len(rows.bounds):
        log_components = sum_segments(scale_columns(log_components, rows.row_weights), rows.bounds)
    return misfit, mix(params.gate, rows.gate_inputs, log_components)


def membership(params: Params, rows: Rows) -> Membership:
    return _misfit(params, rows)[1]


@portable
def expect(params: Params, rows: Rows) -> tuple[Stats, tuple[np.ndarray, np.ndarray]]:
    misfit, (responsibilities, log_density, shares) = _misfit(params, rows)
    weighted = scale_columns(responsibilities, rows.weights)
    gate = gate_stats(weighted, shares, rows.gate_inputs, rows.weights)
    if len(rows.bounds):
        weighted = scale_columns(repeat_segments(weighted, rows.bounds), rows.row_weights)
    pulls = weighted * misfit
    stats = Stats(
        rows.weights @ log_density,
        rows.weights.sum(),
        gate,
        row_sums(weighted),
        row_dots(pulls, misfit),
        -(pulls @ rows.design.T),
        np.zeros(0),
    )
    return stats, (weighted, shares)


@portable
def _expect_with_grams(params: Params, rows: Rows) -> tuple[Stats, np.ndarray, np.ndarray]:
    stats, (weighted, shares) = expect(params, rows)
    return stats, weighted_grams(rows.design, weighted), shares


def e_step(params: Params, rows: Rows, compiled: bool) -> Stats:
    step = _expect_with_grams
    if compiled:
        from bayes_models.numerics.compiled import compiled_step

        step = compiled_step(step)
        params = Params(*(np.array(field, order="C") for field in params))
    stats, gram, shares = step(params, rows)
    gate = with_curvature(stats.gate, shares, rows.gate_inputs, rows.weights)
    return stats._replace(gate=gate, gram=gram)


def m_step(params: Params, stats: Stats, setup: Setup, least_variance: float) -> Params:
    """Coefficients given the current noise (14.42), then the noise given them (14.44)."""
    ridge = params.variance[:, None] * setup.coef_precision
    lengths = np.maximum(np.diagonal(stats.gram, axis1=1, axis2=2), stats.sizes[:, None])
    diagonal = ridge + setup.damping * lengths + LEAST_COUNT
    normal = stats.gram + diagonal[:, :, None] * np.eye(diagonal.shape[1])
    step = np.linalg.solve(normal, (stats.slope - ridge * params.coef)[..., None])[..., 0]
    squares = squares_after(stats, step[:, None, :])[:, 0]
    variance = (setup.pooling @ squares + setup.noise_squares) / (
        setup.pooling @ stats.sizes + setup.noise_count + LEAST_COUNT
    )
    gate = update_gate(params.gate, stats.gate, setup.gate)  # 14.38
    variance = np.maximum(variance, max(least_variance, LEAST_VARIANCE))
    return Params(gate, params.coef + step, variance @ setup.pooling)


def squares_after(stats: Stats, steps: np.ndarray) -> np.ndarray:
    """Component k's weighted squared residuals after a move by ``steps[..., k, j]``."""
    change = ((steps @ stats.gram - 2 * stats.slope[:, None, :]) * steps).sum(axis=-1)
    return np.maximum(stats.squares[:, None] + change, 0)


@portable
def penalty(params: Params, setup: Setup) -> float:
    """The log prior of the lines and the noise, up to a constant."""
    variance = params.variance[: len(setup.pooling)]
    noise = setup.noise_count * np.log(variance) + setup.noise_squares / variance
    shrinkage = scale_columns(params.coef, setup.coef_precision).ravel() @ params.coef.ravel()
    return -0.5 * (shrinkage + noise.sum())


@portable
def unpack(theta: np.ndarray, setup: Setup) -> Params:
    gate, rest = unpack_gate(theta, setup.gate)
    size = len(gate) * len(setup.coef_precision)
    variance = (setup.floor + np.exp(rest[size:])) @ setup.pooling
    return Params(gate, rest[:size].reshape(len(gate), -1), variance)


@portable
def score(
    theta: np.ndarray, params: Params, stats: Stats, setup: Setup
) -> tuple[float, np.ndarray]:
    gate_value, gate_slope = score_gate(params.gate, stats.gate, setup.gate)
    precision = 1 / params.variance
    coef_slope = scale_rows(stats.slope, precision) - scale_columns(
        params.coef, setup.coef_precision
    )
    from_prior = setup.noise_squares * precision[: len(setup.pooling)] - setup.noise_count
    noise_slope = 0.5 * (setup.pooling @ (stats.squares * precision - stats.sizes) + from_prior)
    value = stats.log_likelihood + gate_value + penalty(params, setup)
    # The floor's part in the chain rule and in the Jacobian.
    free = 1 - setup.floor * precision[: len(setup.pooling)]
    value, noise_slope = value + np.log(free).sum(), free * noise_slope + (1 - free)
    return value, concatenate((gate_slope, coef_slope.ravel(), noise_slope))
