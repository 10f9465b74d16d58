"""A large indicator matrix stored at several items to a byte. Importing this imports numba.

A byte holds the levels of a run of items (eight, if they are binary and complete). To multiply,
each run's 256 possible sums are tabulated once, and every row then costs one look-up per byte.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numba
import numpy as np
from llvmlite import ir
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic

from bayes_models.inputs.data import MISSING_LEVEL
from bayes_models.numerics.disk_cache import CAN_CACHE

type Packing = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]

LANES = 8  # classes at a time: one cache line, and one vector instruction
BATCH = 4  # runs at a time, so that a row is loaded once for all of them
_compile = numba.njit(cache=CAN_CACHE, nogil=True)


@dataclass(frozen=True)
class PackedIndicators:
    """Stands for an (L, n) matrix on the right of ``@``, as does its transpose ``T``.

    An item's radix is its number of levels, plus one if any of its cells is missing.
    """

    codes: np.ndarray  # (runs, n) uint8
    runs: np.ndarray  # the items at which the runs start and end
    radices: np.ndarray
    bounds: np.ndarray
    transposed: bool = False

    __array_ufunc__ = None  # makes ``array @ self`` call ``__rmatmul__``

    @classmethod
    def of(cls, levels: np.ndarray, bounds: np.ndarray) -> Self:
        radices = np.diff(bounds) + (levels.max(axis=0) == MISSING_LEVEL)
        runs, capacity = [0], 1
        for item, radix in enumerate(radices.tolist()):
            capacity *= radix
            if capacity > 256:
                runs.append(item)
                capacity = radix
        ends = np.array(runs + [len(radices)] * (1 + -len(runs) % BATCH))  # padded with empty runs
        return cls(_pack(np.ascontiguousarray(levels), ends, radices), ends, radices, bounds)

    @property
    def T(self) -> Self:
        return replace(self, transposed=not self.transposed)

    @property
    def shape(self) -> tuple[int, int]:
        return (self.bounds[-1], self.codes.shape[1])[:: -1 if self.transposed else 1]

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes

    def __rmatmul__(self, left: np.ndarray) -> np.ndarray:
        kernel, width = _tally if self.transposed else _look_up, self.shape[1]
        product = np.empty((len(left), width))
        for first in range(0, len(left), LANES):
            part = left[first : first + LANES]
            # The spare last row is zero: it is what a missing cell adds.
            lanes = _aligned_zeros(part.shape[1] + 1)
            lanes[:-1, : len(part)] = part.T
            result, table = _aligned_zeros(width + 1), _aligned_zeros(BATCH * 256)
            kernel((self.codes, self.runs, self.radices, self.bounds), lanes, table, result)
            product[first : first + LANES] = result[:-1, : len(part)].T
        return product


def _aligned_zeros(n_rows: int) -> np.ndarray:
    """(n_rows, LANES) zeros with each row on one cache line."""
    raw = np.zeros((n_rows + 1) * LANES)
    skip = -raw.ctypes.data % (8 * LANES) // 8
    return raw[skip : skip + n_rows * LANES].reshape(n_rows, LANES)


def _vector_add(typing, out, i, left, j, right, k):  # type: ignore[no-untyped-def]
    """``out[i] = left[j] + right[k]`` as one vector operation, which numba would not emit."""

    def generate(context: BaseContext, builder: ir.IRBuilder, kinds: Signature, args: list) -> None:
        def row(at: int) -> ir.Value:
            data = context.make_array(kinds.args[at])(context, builder, args[at]).data
            index = context.cast(builder, args[at + 1], kinds.args[at + 1], numba.intp)
            start = builder.gep(data, [builder.mul(index, index.type(LANES))])
            return builder.bitcast(start, ir.VectorType(ir.DoubleType(), LANES).as_pointer())

        total = builder.fadd(builder.load(row(2), align=8), builder.load(row(4), align=8))
        builder.store(total, row(0), align=8)

    return numba.void(out, i, left, j, right, k), generate


_add: Callable = intrinsic(_vector_add)


@_compile
def _pack(levels: np.ndarray, runs: np.ndarray, radices: np.ndarray) -> np.ndarray:
    codes = np.empty((len(runs) - 1, len(levels)), np.uint8)
    for n in range(len(levels)):
        for run in range(len(runs) - 1):
            code, place = 0, 1
            for item in range(np.uintp(runs[run]), np.uintp(runs[run + 1])):
                code += min(levels[n, item], radices[item] - 1) * place
                place *= radices[item]
            codes[run, n] = code
    return codes


@_compile
def _level_row(bounds: np.ndarray, item: int, level: int) -> int:
    row = bounds[item] + level
    return row if row < bounds[item + 1] else bounds[-1]


@_compile
def _look_up(packing: Packing, by_level: np.ndarray, table: np.ndarray, by_row: np.ndarray) -> None:
    codes, runs, radices, bounds = packing
    for first in range(0, len(codes), BATCH):
        for slot in range(BATCH):
            start, size = 256 * slot, 1
            _add(table, start, by_level, bounds[-1], by_level, bounds[-1])
            for item in range(runs[first + slot], runs[first + slot + 1]):
                for level in range(radices[item] - 1, -1, -1):
                    row = _level_row(bounds, item, level)
                    for code in range(start, start + size):
                        _add(table, level * size + code, table, code, by_level, row)
                size *= radices[item]
        batch = codes[first : first + BATCH]
        for n in range(codes.shape[1]):
            for slot in range(BATCH):
                _add(by_row, n, by_row, n, table, 256 * slot + batch[slot, n])


@_compile
def _tally(packing: Packing, by_row: np.ndarray, table: np.ndarray, by_level: np.ndarray) -> None:
    codes, runs, radices, bounds = packing
    n_rows = codes.shape[1]
    for first in range(0, len(codes), BATCH):
        for code in range(len(table)):
            _add(table, code, by_row, n_rows, by_row, n_rows)
        batch = codes[first : first + BATCH]
        for n in range(n_rows):
            for slot in range(BATCH):
                code = 256 * slot + batch[slot, n]
                _add(table, code, table, code, by_row, n)
        for slot in range(BATCH):
            start, size = 256 * slot, 1
            for item in range(runs[first + slot], runs[first + slot + 1]):
                size *= radices[item]
            for item in range(runs[first + slot + 1] - 1, runs[first + slot] - 1, -1):
                size //= radices[item]
                for level in range(radices[item]):
                    row = _level_row(bounds, item, level)
                    for code in range(start, start + size):
                        _add(by_level, row, by_level, row, table, level * size + code)
                        if level > 0:
                            _add(table, code, table, code, table, level * size + code)
