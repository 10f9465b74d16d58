"""A Poisson's rate or a normal's precision, times a gamma variable of mean 1 and some ``shape``.

That gives the negative binomial, and Student's t (PRML 2.158) with a ``count`` of 1/2, a shape of
nu/2 and a ``size`` of z²/2. Either way, ``-size`` in the log density becomes

    log Γ(shape + count) - log Γ(shape) - count log(shape) - (shape + count) log(1 + size / shape)

Slopes and bends are first and second derivatives in the log of the shape. Arrays broadcast to 2-D.
"""

import numpy as np

from bayes_models.mixture.equations import Arrays
from bayes_models.numerics import primitives as fast
from bayes_models.numerics.portable import portable
from bayes_models.priors.constraints import Positive
from bayes_models.priors.positive import Shape

_STIRLING_FROM = 1e3  # above it, the rounding of log Γ outweighs the error of Stirling's series
FIRST_NU = 8.0  # where climbs begin: between tails that are heavy and none
_NUDGE = 1e-4
_MOST_FACTOR = 4.0  # by which one step changes a shape
_LOG_NORMALISER = -0.5 * np.log(2 * np.pi)


@portable
def rising(shape: np.ndarray, count: np.ndarray) -> Arrays:
    """The first three terms, and their slope."""
    total, is_large = shape + count, shape + 0 * count > _STIRLING_FROM
    logs, ends = np.log1p(count / shape), (1 / total - 1 / shape) / 12
    value = fast.log_gamma(total) - fast.log_gamma(shape) - count * np.log(shape)
    slope = shape * (fast.digamma(total) - fast.digamma(shape)) - count
    series = (total - 0.5) * logs - count + ends
    of_series = shape * logs - (total - 0.5) * count / total - ends * (1 + shape / total)
    return np.where(is_large, series, value), np.where(is_large, of_series, slope)


def rising_bend(shape: np.ndarray, count: np.ndarray) -> np.ndarray:
    above, below = rising(np.multiply.outer(np.exp([_NUDGE, -_NUDGE]), shape), count)[1]
    return (above - below) / (2 * _NUDGE)


@portable
def falling(shape: np.ndarray, count: np.ndarray, size: np.ndarray) -> Arrays:
    """The last term, its slope, and the gamma variable's mean given the cell."""
    logs, weight = fast.log1p(size / shape), (count + shape) / (shape + size)
    return -(count + shape) * logs, weight * size - shape * logs, weight


def falling_bend(
    shape: np.ndarray, count: np.ndarray, size: np.ndarray, found: Arrays
) -> np.ndarray:
    _, slope, weight = found
    return slope + size / (shape + size) * (weight * size - 2 * count)


def shape_step(
    prior: Positive, shape: np.ndarray, slope: np.ndarray, bend: np.ndarray, is_shared: bool
) -> np.ndarray:
    """To the mode under a Q of the prior's own form with this slope and bend (Minka 2002)."""
    if is_shared:
        slope, bend = (np.broadcast_to(each.mean(axis=0), each.shape) for each in (slope, bend))
    least = np.maximum(slope, -_MOST_FACTOR * slope) / (_MOST_FACTOR - 1)
    curvature = np.maximum(-bend, least) + 1e-12
    return prior.mode(slope + curvature, curvature / shape)


def shape_prior(means: np.ndarray) -> Shape:
    """For counts: worth about a row, with its mode where they are nearly Poisson."""
    return Shape(np.full(len(means), 1.5), 0.05 / (1 + means))


def nu_prior(size: int) -> Shape:
    """After Juárez and Steel (2010)."""
    return Shape(np.full(size, 2.0), np.full(size, 0.1))


@portable
def student(squares: np.ndarray, nu: np.ndarray) -> Arrays:
    """For z² (R, n) and nu (R,): z's log density, its slope, and z's weight in a normal fit."""
    shape, half = nu.reshape(-1, 1) / 2, np.full((1, 1), 0.5)
    (value, slope), found = rising(shape, half), falling(shape, half, squares / 2)
    log_density = fast.add_column(found[0], value.ravel() + _LOG_NORMALISER)
    return log_density, fast.add_column(found[1], slope.ravel()), found[2]


def student_bend(squares: np.ndarray, nu: np.ndarray, found: Arrays) -> np.ndarray:
    shape, half = nu[:, None] / 2, np.full((1, 1), 0.5)
    constant = rising_bend(shape, half) - rising(shape, half)[1]
    return falling_bend(shape, half, squares / 2, found) + constant
