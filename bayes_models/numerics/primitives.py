"""The few operations that need loops under numba and whole-array calls under NumPy.

``loops.py`` holds the loop form of each.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from bayes_models.numerics.portable import LEAST_EXPONENT, MOST_EXPONENT

_MANY_MATRICES, SMALL_MATRIX = 512, 64  # a stack that repays compiling, once


def each[T, S, U](function: Callable[[T, S], U], items: tuple[T, ...], shared: S) -> tuple[U, ...]:
    """A loop over items that may differ in type, which numba unrolls."""
    return tuple([function(item, shared) for item in items])


def softmax(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Overwrite ``logits`` (K, n) by their softmax over K; return it and the log normaliser."""
    peak = logits.max(axis=0)
    logits -= peak
    np.maximum(logits, LEAST_EXPONENT, out=logits)
    np.exp(logits, out=logits)
    total = logits.sum(axis=0)
    logits *= 1 / total
    return logits, peak + np.log(total)


def exp(matrix: np.ndarray) -> np.ndarray:
    """Short of overflow."""
    return np.exp(np.minimum(matrix, MOST_EXPONENT))


def log1p(matrix: np.ndarray) -> np.ndarray:
    """Of numbers that are not negative."""
    return np.log1p(matrix)


def log_gamma(matrix: np.ndarray) -> np.ndarray:
    return special.gammaln(matrix)


def digamma(matrix: np.ndarray) -> np.ndarray:
    return special.digamma(matrix)


def add_column(matrix: np.ndarray, column: np.ndarray) -> np.ndarray:
    """Add ``column`` (K,) to every column of ``matrix`` (K, n), in place."""
    matrix += column[:, None]
    return matrix


def scale_rows(matrix: np.ndarray, factors: np.ndarray) -> np.ndarray:
    return matrix * factors[:, None]


def scale_columns(matrix: np.ndarray, factors: np.ndarray) -> np.ndarray:
    return matrix * factors


def dot(left: np.ndarray, right: np.ndarray) -> float:
    """Of two arrays as flat vectors."""
    return np.vdot(left, right)


def row_sums(matrix: np.ndarray) -> np.ndarray:
    return matrix.sum(axis=1)


def row_dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("kn,kn->k", left, right)


def column_dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.einsum("kn,kn->n", left, right)


def sum_segments(matrix: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Sum each run of columns ``bounds[g]:bounds[g + 1]``."""
    return np.add.reduceat(matrix, bounds[:-1], axis=1)


def repeat_segments(matrix: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Repeat column g over the run ``bounds[g]:bounds[g + 1]``."""
    return np.repeat(matrix, bounds[1:] - bounds[:-1], axis=1)


def stacked(matrix: np.ndarray, n_copies: int) -> np.ndarray:
    """One below another."""
    return np.tile(matrix, (n_copies, 1))


def sums_before(matrix: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """For each column, the sum of the earlier ones of its run."""
    totals = np.cumsum(matrix, axis=1) - matrix
    return np.maximum(totals - repeat_segments(totals[:, bounds[:-1]], bounds), 0)


def look_up(table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """For each column of ``codes`` (D, n), the sum of the table's columns that it lists."""
    total = table.take(codes[0], axis=1)
    for row in codes[1:]:
        total += table.take(row, axis=1)
    return total


def tally(weights: np.ndarray, codes: np.ndarray, size: int) -> np.ndarray:
    """The transpose of ``look_up``: the total of ``weights`` (K, n) on each of ``size`` codes."""
    return np.array([np.bincount(codes.ravel(), np.tile(w, len(codes)), size) for w in weights])


def outer_columns(matrix: np.ndarray) -> np.ndarray:
    """The outer product of each column with itself, flattened: (M, n) to (M * M, n)."""
    size, n_columns = matrix.shape
    return (matrix[:, None, :] * matrix[None, :, :]).reshape(size * size, n_columns)


def apply_stack(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Each flattened matrix (M * M, n) times its vector (M, n)."""
    size, n_columns = vectors.shape
    return np.einsum("ijn,jn->in", matrices.reshape(size, size, n_columns), vectors)


def invert_stack(matrices: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Overwrite each flattened matrix A (M * M, n) by inv(I + A); return them and log|I + A|.

    For positive semi-definite A.
    """
    n_matrices = matrices.shape[1]
    if n_matrices > _MANY_MATRICES and size <= SMALL_MATRIX:
        from bayes_models.numerics.loops import invert_large_stack

        return invert_large_stack(matrices, size)
    stack = matrices.reshape(size, size, n_matrices)
    stack[np.arange(size), np.arange(size)] += 1
    batch = np.moveaxis(stack, 2, 0)
    log_determinant = np.linalg.slogdet(batch)[1]
    batch[:] = np.linalg.inv(batch)
    return matrices, log_determinant


def concatenate(parts: tuple[np.ndarray, ...]) -> np.ndarray:
    return np.concatenate(parts)


def subtract_row(matrix: np.ndarray, row: np.ndarray) -> np.ndarray:
    """Subtract ``row`` (n,) from every row of ``matrix`` (K, n), in place."""
    matrix -= row
    return matrix


def scaled_squares(matrix: np.ndarray, factors: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """``factors[k] * matrix[k] ** 2 + shifts[k]``."""
    out = np.square(matrix)
    out *= factors[:, None]
    return add_column(out, shifts)


def add_into(matrix: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.add(matrix, other, out=matrix)


def multiply_into(matrix: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.multiply(matrix, other, out=matrix)


def weighted_grams(design: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """``design @ diag(w) @ design.T`` for each row w of ``weights`` (K, n)."""
    return np.array([(design * each) @ design.T for each in weights])
