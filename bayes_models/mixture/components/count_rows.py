"""The E step for counts whose log rate or log odds is a linear predictor (PRML 4.3.6, 14.5.2)."""

from typing import NamedTuple

import numpy as np

from bayes_models.mixture.components import gamma_mixed
from bayes_models.mixture.equations import Arrays
from bayes_models.numerics import primitives as fast
from bayes_models.numerics.portable import MOST_EXPONENT, portable


class CountStats(NamedTuple):
    sizes: np.ndarray  # (K,) sum of r
    slope: np.ndarray  # (K, 1 + P) of Q in the coefficients
    curvature: np.ndarray  # (K, 1 + P, 1 + P)
    tails: np.ndarray  # (2, K) Q's slope and bend in the log of a shape, if there is one


@portable
class Counts(NamedTuple):
    """The log of each row's ``exposure`` is added to its line, unless that counts trials."""

    design: np.ndarray  # (1 + P, n)
    y: np.ndarray  # (1, n), as are the others
    exposure: np.ndarray
    constant: np.ndarray

    def slope(self, weighted: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        return fast.multiply_into(weighted.copy(), residuals) @ self.design.T

    def total(
        self, weighted: np.ndarray, residuals: np.ndarray, variances: np.ndarray
    ) -> CountStats:
        curvature = fast.weighted_grams(self.design, weighted * variances)
        return CountStats(
            weighted.sum(axis=1), self.slope(weighted, residuals), curvature, np.zeros(0)
        )


@portable
class PoissonRows(NamedTuple):
    counts: Counts

    def log_density(self, params: Arrays) -> tuple[np.ndarray, np.ndarray]:
        design, y, exposure, constant = self.counts
        line = params[0] @ design + exposure
        mean = fast.exp(line)
        return y * line - mean + constant, mean

    def statistics(self, weighted: np.ndarray, mean: np.ndarray) -> CountStats:
        return self.counts.total(weighted, self.counts.y - mean, mean)

    def slopes(self, params: Arrays, weighted: np.ndarray, mean: np.ndarray) -> Arrays:
        return (self.counts.slope(weighted, self.counts.y - mean),)


@portable
class BinomialRows(NamedTuple):
    counts: Counts
    location: float

    def log_density(self, params: Arrays) -> tuple[np.ndarray, Arrays]:
        """From the odds on the less likely side, which lose no digits."""
        design, y, trials, constant = self.counts
        line = params[0] @ design + self.location
        odds = fast.exp(-np.abs(line))
        log_density = y * line - trials * (np.maximum(line, 0) + fast.log1p(odds)) + constant
        rarer = odds / (1 + odds)
        residuals = np.where(line > 0, y - trials + trials * rarer, y - trials * rarer)
        return log_density, (residuals, rarer)

    def statistics(self, weighted: np.ndarray, kept: Arrays) -> CountStats:
        residuals, rarer = kept
        return self.counts.total(weighted, residuals, self.counts.exposure * rarer * (1 - rarer))

    def slopes(self, params: Arrays, weighted: np.ndarray, kept: Arrays) -> Arrays:
        return (self.counts.slope(weighted, kept[0]),)


@portable
class NegativeBinomialRows(NamedTuple):
    """``codes`` (1, n) are the places of y among its ``distinct`` values (1, U)."""

    counts: Counts
    distinct: np.ndarray
    codes: np.ndarray

    def log_density(self, params: Arrays) -> tuple[np.ndarray, tuple]:
        design, y, exposure, constant = self.counts
        whole, shape = params[0] @ design + exposure, params[1]
        line = np.minimum(whole, MOST_EXPONENT)
        beyond = shape * (whole - line)  # what the log density loses out there
        mean, (value, slope) = fast.exp(line), gamma_mixed.rising(shape, self.distinct)
        found = gamma_mixed.falling(shape, y, mean)
        log_density = y * line + found[0] + fast.look_up(value, self.codes) + constant
        slope = found[1] + fast.look_up(slope, self.codes) - beyond
        return log_density - beyond, (shape, mean, found, slope)

    def statistics(self, weighted: np.ndarray, kept: tuple) -> CountStats:
        (shape, mean, found, slope), y = kept, self.counts.y
        bend = fast.look_up(gamma_mixed.rising_bend(shape, self.distinct), self.codes)
        bend += gamma_mixed.falling_bend(shape, y, mean, found)
        share = shape / (shape + mean)
        stats = self.counts.total(weighted, (y - mean) * share, found[2] * mean * share)
        return stats._replace(tails=np.array([fast.row_dots(weighted, a) for a in (slope, bend)]))

    def slopes(self, params: Arrays, weighted: np.ndarray, kept: tuple) -> Arrays:
        shape, mean, _, slope = kept
        of_lines = self.counts.slope(weighted, (self.counts.y - mean) * shape / (shape + mean))
        return of_lines, fast.row_dots(weighted, slope).reshape(-1, 1) / shape
