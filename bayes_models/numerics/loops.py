"""The loop form of each primitive. Importing this module imports numba."""

import math
from collections.abc import Callable

import numpy as np
from numba import extending, njit

from bayes_models.numerics.disk_cache import CAN_CACHE
from bayes_models.numerics.portable import LEAST_EXPONENT, MOST_EXPONENT

# Sums may be reordered, so that loops vectorise, but NaN and inf keep their meaning.
JIT_OPTIONS: dict = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "arcp"}}
LOOP_FORMS: list[Callable] = []
_CACHED_NUMBERS, _CACHED_ROWS = 2**15, 512  # what stays in the second and in the first cache

# numba calls the C library for exp and log, one number at a time. These series vectorise.
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(21, 0, -2))
_LOG_2 = math.log(2)
_DIGAMMA_SERIES = (-691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)  # DLMF 5.11.2


@extending.register_jitable(inline="always", **JIT_OPTIONS)
def _exp(x: float) -> float:
    """For x between ``LEAST_EXPONENT`` and ``MOST_EXPONENT``."""
    twos = np.rint(x * (1 / _LOG_2))
    rest, series = x - twos * _LOG_2, 0.0
    for coefficient in _EXP_SERIES:
        series = series * rest + coefficient
    return series * np.int64((np.int64(twos) + 1023) << 52).view(np.float64)


@extending.register_jitable(inline="always", **JIT_OPTIONS)
def _log(x: float) -> float:
    """For finite x of at least 1."""
    twos = (np.float64(x * math.sqrt(2)).view(np.int64) >> 52) - 1023
    rest = x * np.int64((1023 - twos) << 52).view(np.float64)
    ratio, series = (rest - 1) / (rest + 1), 0.0
    for coefficient in _ATANH_SERIES:
        series = series * (ratio * ratio) + coefficient
    return twos * _LOG_2 + ratio * series


@extending.register_jitable(**JIT_OPTIONS)
def _digamma(x: float) -> float:
    total, series = 0.0, 0.0
    while 0 <= x < 10:
        total -= 1 / x
        x += 1
    for coefficient in _DIGAMMA_SERIES:
        series = (series + coefficient) / (x * x)
    return total + np.log(x) - 0.5 / x - series


def _loop_form[F: Callable](loops: F) -> F:
    LOOP_FORMS.append(loops)
    return loops


@_loop_form
def softmax(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    n_classes, n_rows = logits.shape
    peak, total = logits[0].copy(), np.zeros(n_rows)
    for k in range(1, n_classes):
        for n in range(n_rows):
            peak[n] = max(peak[n], logits[k, n])
    for k in range(n_classes):
        for n in range(n_rows):
            logits[k, n] = _exp(max(logits[k, n] - peak[n], LEAST_EXPONENT))
            total[n] += logits[k, n]
    for n in range(n_rows):
        peak[n] += _log(total[n])
        total[n] = 1 / total[n]
    for k in range(n_classes):
        for n in range(n_rows):
            logits[k, n] *= total[n]
    return logits, peak


def _cellwise(name: str, in_place: bool, new_value: Callable[..., float]) -> None:
    """The loop form that gives each cell x, at (k, n), a new value from another array."""
    inlined = extending.register_jitable(inline="always", **JIT_OPTIONS)(new_value)

    def loops(matrix: np.ndarray, other: np.ndarray) -> np.ndarray:
        out = matrix if in_place else np.empty(matrix.shape)
        for k in range(matrix.shape[0]):
            for n in range(matrix.shape[1]):
                out[k, n] = inlined(matrix[k, n], other, k, n)
        return out

    loops.__name__ = loops.__qualname__ = name
    LOOP_FORMS.append(loops)


_cellwise("add_column", True, lambda x, column, k, n: x + column[k])
_cellwise("subtract_row", True, lambda x, row, k, n: x - row[n])
_cellwise("add_into", True, lambda x, other, k, n: x + other[k, n])
_cellwise("multiply_into", True, lambda x, other, k, n: x * other[k, n])
_cellwise("scale_rows", False, lambda x, factors, k, n: x * factors[k])
_cellwise("scale_columns", False, lambda x, factors, k, n: x * factors[n])


def _mapped(name: str, function: Callable[[float], float]) -> None:
    inlined = extending.register_jitable(inline="always", **JIT_OPTIONS)(function)

    def loops(matrix: np.ndarray) -> np.ndarray:
        out = np.empty(matrix.shape)
        for k in range(matrix.shape[0]):
            for n in range(matrix.shape[1]):
                out[k, n] = inlined(matrix[k, n])
        return out

    loops.__name__ = loops.__qualname__ = name
    LOOP_FORMS.append(loops)


_mapped("exp", lambda x: _exp(min(max(x, LEAST_EXPONENT), MOST_EXPONENT)))
_mapped("log1p", lambda x: _log(1 + x) if x > 1e-5 else x * (1 - x * (0.5 - x / 3)))
_mapped("log_gamma", lambda x: math.lgamma(x))
_mapped("digamma", lambda x: _digamma(x))


@_loop_form
def dot(left: np.ndarray, right: np.ndarray) -> float:
    total, left_flat, right_flat = 0.0, left.ravel(), right.ravel()
    for n in range(len(left_flat)):
        total += left_flat[n] * right_flat[n]
    return total


@_loop_form
def row_sums(matrix: np.ndarray) -> np.ndarray:
    out = np.empty(matrix.shape[0])
    for k in range(matrix.shape[0]):
        total = 0.0
        for n in range(matrix.shape[1]):
            total += matrix[k, n]
        out[k] = total
    return out


@_loop_form
def row_dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    out = np.empty(left.shape[0])
    for k in range(left.shape[0]):
        total = 0.0
        for n in range(left.shape[1]):
            total += left[k, n] * right[k, n]
        out[k] = total
    return out


@_loop_form
def column_dots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    out = np.zeros(left.shape[1])
    for k in range(left.shape[0]):
        for n in range(left.shape[1]):
            out[n] += left[k, n] * right[k, n]
    return out


@_loop_form
def sum_segments(matrix: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    out = np.zeros((matrix.shape[0], len(bounds) - 1))
    for k in range(matrix.shape[0]):
        for segment in range(len(bounds) - 1):
            for n in range(bounds[segment], bounds[segment + 1]):
                out[k, segment] += matrix[k, n]
    return out


@_loop_form
def repeat_segments(matrix: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    out = np.empty((matrix.shape[0], bounds[-1]))
    for k in range(matrix.shape[0]):
        for segment in range(len(bounds) - 1):
            for n in range(bounds[segment], bounds[segment + 1]):
                out[k, n] = matrix[k, segment]
    return out


@_loop_form
def stacked(matrix: np.ndarray, n_copies: int) -> np.ndarray:
    out = np.empty((n_copies * len(matrix), matrix.shape[1]))
    for row in range(len(out)):
        for n in range(matrix.shape[1]):
            out[row, n] = matrix[row % len(matrix), n]
    return out


@_loop_form
def sums_before(matrix: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    out = np.zeros(matrix.shape)
    for k in range(matrix.shape[0]):
        for segment in range(len(bounds) - 1):
            for n in range(bounds[segment] + 1, bounds[segment + 1]):
                out[k, n] = out[k, n - 1] + matrix[k, n - 1]
    return out


@_loop_form
def look_up(table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    out = np.zeros((len(table), codes.shape[1]))
    for k in range(len(table)):
        for d in range(len(codes)):
            for n in range(codes.shape[1]):
                out[k, n] += table[k, np.uintp(codes[d, n])]
    return out


@_loop_form
def tally(weights: np.ndarray, codes: np.ndarray, size: int) -> np.ndarray:
    out = np.zeros((len(weights), size))
    for k in range(len(weights)):
        for d in range(len(codes)):
            for n in range(codes.shape[1]):
                out[k, np.uintp(codes[d, n])] += weights[k, n]
    return out


@_loop_form
def outer_columns(matrix: np.ndarray) -> np.ndarray:
    size, n_columns = matrix.shape
    out = np.empty((size * size, n_columns))
    for i in range(size):
        for j in range(size):
            for n in range(n_columns):
                out[i * size + j, n] = matrix[i, n] * matrix[j, n]
    return out


@_loop_form
def apply_stack(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    size, n_columns = vectors.shape
    out = np.zeros(vectors.shape)
    for i in range(size):
        for j in range(size):
            for n in range(n_columns):
                out[i, n] += matrices[i * size + j, n] * vectors[j, n]
    return out


@_loop_form
def invert_stack(matrices: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Jordan elimination across all n at once, which vectorises where LAPACK cannot."""
    n_matrices = matrices.shape[1]
    log_determinant, factor = np.zeros(n_matrices), np.empty(n_matrices)
    for j in range(size):
        for n in range(n_matrices):
            pivot = matrices[j * size + j, n] + 1
            log_determinant[n] += np.log(pivot)
            factor[n] = 1 / pivot
            matrices[j * size + j, n] = 1
        for k in range(size):
            for n in range(n_matrices):
                matrices[j * size + k, n] *= factor[n]
        for i in range(size):
            if i == j:
                continue
            for n in range(n_matrices):
                factor[n] = matrices[i * size + j, n]
                matrices[i * size + j, n] = 0
            for k in range(size):
                for n in range(n_matrices):
                    matrices[i * size + k, n] -= factor[n] * matrices[j * size + k, n]
    return matrices, log_determinant


_invert_stack = njit(cache=CAN_CACHE, nogil=True, **JIT_OPTIONS)(invert_stack)


def invert_large_stack(matrices: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """A few matrices at a time, so that the elimination stays in the processor's cache."""
    log_determinant = np.empty(matrices.shape[1])
    step = max(_CACHED_NUMBERS // max(size * size, 1), 32)
    for start in range(0, len(log_determinant), step):
        span = slice(start, start + step)
        matrices[:, span], log_determinant[span] = _invert_stack(matrices[:, span].copy(), size)
    return matrices, log_determinant


@_loop_form
def concatenate(parts: tuple[np.ndarray, ...]) -> np.ndarray:
    size = 0
    for part in parts:
        size += len(part)
    out, at = np.empty(size), 0
    for part in parts:
        for value in part:
            out[at] = value
            at += 1
    return out


@_loop_form
def scaled_squares(matrix: np.ndarray, factors: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    out = np.empty(matrix.shape)
    for k in range(matrix.shape[0]):
        for n in range(matrix.shape[1]):
            out[k, n] = factors[k] * matrix[k, n] ** 2 + shifts[k]
    return out


@_loop_form
def weighted_grams(design: np.ndarray, weights: np.ndarray) -> np.ndarray:
    size, n_rows = design.shape
    grams, weighted = np.zeros((len(weights), size, size)), np.empty(_CACHED_ROWS)
    for start in range(0, n_rows, len(weighted)):
        stop = min(start + len(weighted), n_rows)
        for k in range(len(weights)):
            for i in range(size):
                left, factors = design[i, start:stop], weights[k, start:stop]
                for n in range(len(left)):
                    weighted[n] = left[n] * factors[n]
                for j in range(i + 1):
                    right, total = design[j, start:stop], 0.0
                    for n in range(len(right)):
                        total += weighted[n] * right[n]
                    grams[k, i, j] += total
                    grams[k, j, i] = grams[k, i, j]
    return grams
