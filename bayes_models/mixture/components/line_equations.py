"""The E and M steps for linear regressions, in standardised units.

The statistics are sums over residuals, not over y, and the M step moves the coefficients by an
increment. That is the book's step, but no digits cancel when the noise is tiny.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayes_models.mixture.components import gamma_mixed
from bayes_models.mixture.equations import Arrays
from bayes_models.numerics import primitives as fast
from bayes_models.numerics.portable import portable


class LineStats(NamedTuple):
    """Under Student's tails, r in all but ``sizes`` includes each row's weight."""

    sizes: np.ndarray  # (K,) sum of r
    squares: np.ndarray  # (K,) sum of r * residual^2
    slope: np.ndarray  # (K, 1 + P) sum of r * residual * x
    gram: np.ndarray  # (K, 1 + P, 1 + P) sum of r * x x'
    tails: np.ndarray  # (2, K) Q's slope and bend in log nu, if there is one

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
        gram = fast.weighted_grams(self.design, weighted)
        return LineStats(sizes, squares, slope, gram, np.zeros(0))

    def slopes(self, params: Arrays, weighted: np.ndarray, misfit: np.ndarray) -> Arrays:
        (sizes, squares, slope), precision = self.sums(weighted, misfit), 1 / params[1].ravel()
        of_variance = 0.5 * precision * (squares * precision - sizes)
        return fast.scale_rows(slope, precision), of_variance.reshape(-1, 1)


@portable
class StudentRows(NamedTuple):
    design: np.ndarray
    y: np.ndarray
    log_scale: float

    def log_density(self, params: Arrays) -> tuple[np.ndarray, tuple]:
        misfit, variance = fast.subtract_row(params[0] @ self.design, self.y), params[1].ravel()
        squares, nu = fast.scaled_squares(misfit, 1 / variance, 0 * variance), params[2].ravel()
        found = gamma_mixed.student(squares, nu)
        log_density = fast.add_column(found[0], -0.5 * np.log(variance) - self.log_scale)
        return log_density, (misfit, squares, nu, found)

    def statistics(self, weighted: np.ndarray, kept: tuple) -> LineStats:
        misfit, squares, nu, found = kept
        tails = found[1], gamma_mixed.student_bend(squares, nu, found)
        stats = LineRows(*self).statistics(weighted * found[2], misfit)
        totals = np.array([fast.row_dots(weighted, each) for each in tails])
        return stats._replace(sizes=weighted.sum(axis=1), tails=totals)

    def slopes(self, params: Arrays, weighted: np.ndarray, kept: tuple) -> Arrays:
        misfit, _, nu, (_, of_nu, weight) = kept
        normal, precision = LineRows(self.design, self.y, self.log_scale), 1 / params[1].ravel()
        _, squares, slope = normal.sums(weighted * weight, misfit)
        of_variance = 0.5 * precision * (squares * precision - fast.row_sums(weighted))
        of_tails = (fast.row_dots(weighted, of_nu) / nu).reshape(-1, 1)
        return fast.scale_rows(slope, precision), of_variance.reshape(-1, 1), of_tails


def m_step(params: Arrays, stats: LineStats, priors: Sequence, gram: np.ndarray) -> Arrays:
    """Coefficients given the current noise (14.42), then the noise given them (14.44)."""
    (coef, variance), (lines, noise), sizes = params[:2], priors[:2], stats.sizes[:, None]
    step = lines.step(coef, stats.slope / variance, gram / variance[..., None])
    return coef + step, noise.mode(sizes / 2, stats.squares_after(step[:, None, :]) / 2)
