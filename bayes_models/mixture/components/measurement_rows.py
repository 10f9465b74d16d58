"""The E step for independent measurements (PRML 9.23), in standardised units. Their parameters are
the means and the variances, and with Student's tails also ``nu``."""

from typing import NamedTuple

import numpy as np

from bayes_models.mixture.components import gamma_mixed
from bayes_models.mixture.equations import Arrays
from bayes_models.numerics import primitives as fast
from bayes_models.numerics.portable import portable


class Sums(NamedTuple):
    """Each is (K, D), over the observed cells. ``weights`` are ``sizes``, unless tails are heavy."""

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
    """Class by class: for Student's tails, and for values so far out that x² loses digits."""

    matrix: np.ndarray  # (D, n), zero where missing
    seen: np.ndarray
    log_scales: np.ndarray

    def cells(self, params: Arrays, k: int) -> Arrays:
        """For class k: offsets, z², and the log density of z with its slope and weight."""
        offsets = fast.add_column(self.matrix.copy(), -params[0][k])
        squares = fast.scaled_squares(offsets, 1 / params[1][k], np.zeros(len(offsets)))
        if len(params) > 2:
            logs, slope, weight = gamma_mixed.student(squares, params[-1][k])
            return offsets, squares, logs, slope, weight
        return offsets, squares, -0.5 * (squares + np.log(2 * np.pi)), self.seen, self.seen

    def log_density(self, params: Arrays) -> tuple[np.ndarray, tuple]:
        total = (-0.5 * np.log(params[1]) - self.log_scales) @ self.seen
        found = [self.cells(params, k) for k in range(len(total))]
        for k in range(len(total)):
            total[k] += fast.column_dots(found[k][2], self.seen)
        return total, (params, found)

    def sums(self, weighted: np.ndarray, found: list[Arrays]) -> Sums:
        totals = np.zeros((5, len(weighted), len(self.seen)))
        for k in range(len(weighted)):
            offsets, _, _, slope, weight = found[k]
            counts = fast.scale_columns(self.seen, weighted[k])
            totals[3, k] = fast.row_dots(counts, slope)
            pulls = fast.multiply_into(counts, weight)
            totals[0, k] = fast.row_sums(pulls)
            totals[1, k] = fast.row_sums(fast.multiply_into(pulls, offsets))
            totals[2, k] = fast.row_dots(pulls, offsets)
        return Sums(weighted @ self.seen.T, totals[0], totals[1], totals[2], totals[3:])

    def statistics(self, weighted: np.ndarray, kept: tuple) -> Sums:
        (params, found), sums = kept, self.sums(weighted, kept[1])
        if len(params) == 2:
            return sums._replace(tails=np.zeros((0, 0, 0)))
        for k, (_, squares, *student) in enumerate(found):
            bends = gamma_mixed.student_bend(squares, params[2][k], tuple(student))
            sums.tails[1, k] = (bends * self.seen) @ weighted[k]
        return sums

    def slopes(self, params: Arrays, weighted: np.ndarray, kept: tuple) -> list[np.ndarray]:
        sums = self.sums(weighted, kept[1])
        of_mean, of_variance = _slopes(sums, params[1])
        return [of_mean, of_variance, sums.tails[0] / params[-1]][: len(params)]
