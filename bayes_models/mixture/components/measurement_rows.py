"""The E step for independent measurements (PRML 9.23), in standardised units. Their parameters are
the means and the variances, and with Student's tails also ``nu``."""

from typing import NamedTuple

import numpy as np

from bayes_models.mixture.components import gamma_mixed
from bayes_models.mixture.equations import Arrays
from bayes_models.numerics import primitives as fast
from bayes_models.numerics.portable import portable


class Sums(NamedTuple):
    """Each is (K, D), over observed cells. ``weights`` are ``sizes``, unless tails are heavy."""

    sizes: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray  # from the class's mean
    squares: np.ndarray
    tails: np.ndarray  # (2, K, D) Q's slope and bend in log nu, if there is one


@portable
def _slopes(sums: Sums, variance: np.ndarray) -> Arrays:
    return sums.offsets / variance, (sums.squares / variance - sums.sizes) / (2 * variance)


@portable
class Powers(NamedTuple):
    """One product each way. ``matrix`` has D rows of x and D of x², zero where missing, and then
    D rows that mark the observed cells, or one if all are."""

    matrix: np.ndarray
    log_scales: np.ndarray

    def log_density(self, params: Arrays) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = params[0], params[1]
        rest = -0.5 * (mean * mean / variance + np.log(2 * np.pi * variance)) - self.log_scales
        if len(self.matrix) < 3 * mean.shape[1]:
            rest = fast.row_sums(rest).reshape(-1, 1)
        return np.hstack((mean / variance, -0.5 / variance, rest)) @ self.matrix, mean

    def statistics(self, weighted: np.ndarray, mean: np.ndarray) -> Sums:
        totals, size = weighted @ self.matrix.T, mean.shape[1]
        sizes, firsts = totals[:, 2 * size :] + 0 * mean, totals[:, :size]
        offsets = firsts - sizes * mean
        squares = totals[:, size : 2 * size] - mean * (firsts + offsets)
        return Sums(sizes, sizes, offsets, np.maximum(squares, 0), np.zeros((0, 0, 0)))

    def slopes(self, params: Arrays, weighted: np.ndarray, mean: np.ndarray) -> Arrays:
        return _slopes(self.statistics(weighted, mean), params[1])


@portable
class Deviations(NamedTuple):
    """For Student's tails, and for values so far out that x² loses digits. What is worked out for
    each cell has the shape (K * D, n)."""

    matrix: np.ndarray  # (D, n), zero where missing
    seen: np.ndarray
    log_scales: np.ndarray

    def log_density(self, params: Arrays) -> tuple[np.ndarray, tuple]:
        size, variance = len(self.seen), params[1].ravel()
        offsets = fast.add_column(fast.stacked(self.matrix, len(params[0])), -params[0].ravel())
        squares = fast.scaled_squares(offsets, 1 / variance, 0 * variance)
        if len(params) > 2:
            found = gamma_mixed.student(squares, params[-1].ravel())
        else:
            found = -0.5 * (squares + np.log(2 * np.pi)), 0 * squares, 0 * squares + 1
        total = (-0.5 * np.log(params[1]) - self.log_scales) @ self.seen
        for k in range(len(total)):
            total[k] += fast.column_dots(found[0][k * size : (k + 1) * size], self.seen)
        return total, (params, offsets, squares, found)

    def counts(self, weighted: np.ndarray) -> np.ndarray:
        counts, size = np.empty((len(weighted) * len(self.seen), weighted.shape[1])), len(self.seen)
        for k in range(len(weighted)):
            counts[k * size : (k + 1) * size] = fast.scale_columns(self.seen, weighted[k])
        return counts

    def sums(self, counts: np.ndarray, kept: tuple) -> Sums:
        _, offsets, _, (_, slope, weight) = kept
        totals = np.zeros((6, len(counts)))
        totals[0], totals[4] = fast.row_sums(counts), fast.row_dots(counts, slope)
        pulls = fast.multiply_into(counts.copy(), weight)
        totals[1] = fast.row_sums(pulls)
        totals[2] = fast.row_sums(fast.multiply_into(pulls, offsets))
        totals[3] = fast.row_dots(pulls, offsets)
        own = totals.reshape(6, -1, len(self.seen))
        return Sums(own[0], own[1], own[2], own[3], own[4:])

    def statistics(self, weighted: np.ndarray, kept: tuple) -> Sums:
        params, _, squares, found = kept
        sums = self.sums(counts := self.counts(weighted), kept)
        if len(params) == 2:
            return sums._replace(tails=np.zeros((0, 0, 0)))
        bends = gamma_mixed.student_bend(squares, params[2].ravel(), found)
        sums.tails[1] = fast.row_dots(bends, counts).reshape(params[2].shape)
        return sums

    def slopes(self, params: Arrays, weighted: np.ndarray, kept: tuple) -> list[np.ndarray]:
        sums = self.sums(self.counts(weighted), kept)
        of_mean, of_variance = _slopes(sums, params[1])
        return [of_mean, of_variance, sums.tails[0] / params[-1]][: len(params)]
