"""The E and M steps for linear regressions, in standardised units.

The statistics are sums over residuals, not over y, and the M step moves the coefficients by an
increment. That is the book's step, but no digits cancel when the noise is tiny.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayes_models.mixture.equations import Arrays
from bayes_models.numerics import primitives as fast
from bayes_models.numerics.portable import portable
from bayes_models.priors.constraints import LEAST_COUNT


class LineStats(NamedTuple):
    sizes: np.ndarray  # (K,) sum of r
    squares: np.ndarray  # (K,) sum of r * residual^2
    slope: np.ndarray  # (K, 1 + P) sum of r * residual * x
    gram: np.ndarray  # (K, 1 + P, 1 + P) sum of r * x x'

    def squares_after(self, steps: np.ndarray) -> np.ndarray:
        """Class k's weighted squared residuals after a move by ``steps[..., k, j]``."""
        change = ((steps @ self.gram - 2 * self.slope[:, None, :]) * steps).sum(axis=-1)
        return np.maximum(self.squares[:, None] + change, 0)


@portable
class LineRows(NamedTuple):
    design: np.ndarray  # (1 + P, n)
    y: np.ndarray
    log_scale: float

    def log_density(self, params: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """14.35, and each line's prediction minus y."""
        misfit, variance = fast.subtract_row(params[0] @ self.design, self.y), params[1].ravel()
        log_normaliser = -0.5 * np.log(2 * np.pi * variance) - self.log_scale
        return fast.scaled_squares(misfit, -0.5 / variance, log_normaliser), misfit

    def sums(self, weighted: np.ndarray, misfit: np.ndarray) -> Arrays:
        pulls = weighted * misfit
        return fast.row_sums(weighted), fast.row_dots(pulls, misfit), -(pulls @ self.design.T)

    def statistics(self, weighted: np.ndarray, misfit: np.ndarray) -> LineStats:
        sizes, squares, slope = self.sums(weighted, misfit)
        return LineStats(sizes, squares, slope, fast.weighted_grams(self.design, weighted))

    def slopes(self, params: Arrays, weighted: np.ndarray, misfit: np.ndarray) -> Arrays:
        (sizes, squares, slope), precision = self.sums(weighted, misfit), 1 / params[1].ravel()
        of_variance = 0.5 * precision * (squares * precision - sizes)
        return fast.scale_rows(slope, precision), of_variance.reshape(-1, 1)


class UnseenRows(LineRows):
    """Some lack y, and have a density of 1 under every line. Predictions meet them; fits do not."""

    def log_density(self, params: Arrays) -> tuple[np.ndarray, np.ndarray]:
        log_density, misfit = super().log_density(params)
        return np.where(np.isnan(self.y), 0, log_density), misfit


def m_step(params: Arrays, stats: LineStats, priors: Sequence, damping: float) -> Arrays:
    """Coefficients given the current noise (14.42), then the noise given them (14.44)."""
    (coef, variance), (lines, noise), sizes = params, priors, stats.sizes[:, None]
    lengths = np.maximum(stats.gram.diagonal(axis1=1, axis2=2), sizes)
    gram = stats.gram + (damping * lengths + LEAST_COUNT)[:, :, None] * np.eye(coef.shape[1])
    step = lines.step(coef, stats.slope / variance, gram / variance[..., None])
    return coef + step, noise.mode(sizes / 2, stats.squares_after(step[:, None, :]) / 2)
