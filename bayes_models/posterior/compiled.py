"""Hand nutpie a density as machine code, so that chains run on every core without the GIL.

The family's ``@portable`` functions are compiled once for all data sets and sizes, and numba
caches the result on disk. The data reach the code through a pointer, not as constants.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from nutpie.compile_pymc import CompiledPyMCModel

from bayes_models.em.climb import Rows
from bayes_models.em.density import Density, Kernel
from bayes_models.numerics.compiled import JIT_OPTIONS, named_for_cache, register_portable

_DOUBLES = types.CPointer(types.float64)
_NOT_FINITE = 3  # nutpie counts a positive return code as a divergence


class Problem(NamedTuple):
    """The sampler moves x. The density is at ``center + root @ x``, or at ``center + scale * x``
    if ``root`` is empty."""

    setup: Any
    rows: Rows
    center: np.ndarray
    scale: np.ndarray
    root: np.ndarray


def compiled_model(
    density: Density, problem: Problem, draw_start: Callable[[int], np.ndarray]
) -> CompiledPyMCModel:
    size = len(problem.center)
    return CompiledPyMCModel(
        compiled_logp_func=compile_density(density.kernel, numba.typeof(problem)),
        compiled_expand_func=_compile_copy(),
        initial_point_func=draw_start,
        user_data=as_struct(problem),
        shared_data={"keeps the arrays alive": problem},
        shared_var_keys={},
        n_expanded=size,
        shape_info=(["x"], [slice(0, size)], [(size,)]),
        logp_func=None,
        expand_func=None,
        dims={},
        _n_dim=size,
        _shapes={"x": (size,)},
        _coords={},
    )


def as_struct(value: Any) -> np.ndarray:
    """Nested tuples of arrays and numbers in numba's own layout, one 8-byte word to a field."""
    if isinstance(value, tuple):
        return np.concatenate([as_struct(part) for part in value])
    if isinstance(value, np.ndarray):  # two null owners: the array is borrowed, not counted
        header = [0, 0, value.size, value.itemsize, value.ctypes.data]
        return np.array([*header, *value.shape, *value.strides], np.int64)
    return np.array([value]).view(np.int64)


@cache
def compile_density(kernel: Kernel, problem_type: Any) -> Any:
    register_portable()
    unpack, expect, score = kernel

    def log_density(size: int, position: Any, gradient: Any, out: Any, pointer: Any) -> int:
        setup, rows, center, scale, root = pointer[0]
        x = numba.carray(position, len(center))
        theta = center + (root @ x if len(root) else scale * x)
        params = unpack(theta, setup)
        value, slope = score(theta, params, expect(params, rows)[0], setup)
        slope = slope @ root if len(root) else scale * slope
        out[0] = total = value
        for index in range(len(slope)):
            gradient[index] = slope[index]
            total += slope[index]
        return 0 if np.isfinite(total) else _NOT_FINITE

    named_for_cache(log_density, score.__module__ + str(problem_type))
    signature = types.int64(
        types.uint64, _DOUBLES, _DOUBLES, _DOUBLES, types.CPointer(problem_type)
    )
    return numba.cfunc(signature, cache=True, **JIT_OPTIONS)(log_density)


@cache
def _compile_copy() -> Any:
    def copy_position(size: int, n_out: int, position: Any, out: Any, pointer: Any) -> int:
        for index in range(size):
            out[index] = position[index]
        return 0

    signature = types.int64(types.uint64, types.uint64, _DOUBLES, _DOUBLES, types.voidptr)
    return numba.cfunc(signature, cache=True)(copy_position)
