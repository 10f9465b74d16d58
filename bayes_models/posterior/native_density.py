"""Hand nutpie a density as machine code, so that chains run on every core without the GIL.

The model's ``@portable`` functions are compiled once for all data sets and sizes, and numba
caches the result on disk. The data reach the code through a pointer, not as constants.
"""

from collections.abc import Callable
from ctypes import _Pointer
from functools import cache

import numba
import numpy as np
from numba import types
from numba.core.ccallback import CFunc
from nutpie.compile_pymc import CompiledPyMCModel

from bayes_models.em.density import Problem
from bayes_models.numerics.jit import is_built_in, named_for_cache, register_portable
from bayes_models.numerics.loops import JIT_OPTIONS

type Pointer = _Pointer

_DOUBLES = types.CPointer(types.float64)
_NOT_FINITE = 3  # nutpie counts a positive return code as a divergence


def compiled_model(problem: Problem, draw_start: Callable[[int], np.ndarray]) -> CompiledPyMCModel:
    size = len(problem.center)
    return CompiledPyMCModel(
        compiled_logp_func=compile_density(numba.typeof(problem)),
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


def as_struct(value: object) -> np.ndarray:
    """Nested tuples of arrays and numbers in numba's own layout, one 8-byte word to a field."""
    if isinstance(value, tuple):
        return np.concatenate([as_struct(part) for part in value])
    if isinstance(value, np.ndarray):  # two null owners: the array is borrowed, not counted
        header = [0, 0, value.size, value.itemsize, value.ctypes.data]
        return np.array([*header, *value.shape, *value.strides], np.int64)
    return np.array([value]).view(np.int64)


@cache
def compile_density(problem_type: types.Type) -> CFunc:
    register_portable()

    def log_density(
        size: int, position: Pointer, gradient: Pointer, out: Pointer, user: Pointer
    ) -> int:
        kernel, rows, center, scale, root = user[0]
        x = numba.carray(position, len(center))
        theta = center + (root @ x if len(root) else scale * x)
        params = kernel.unpack(theta)
        value, slope = kernel.score(theta, params, kernel.expect(params, rows))
        slope = slope @ root if len(root) else scale * slope
        out[0] = total = value
        for index in range(len(slope)):
            gradient[index] = slope[index]
            total += slope[index]
        return 0 if np.isfinite(total) else _NOT_FINITE

    named_for_cache(log_density, str(problem_type))
    signature = types.int64(types.uint64, *[_DOUBLES] * 3, types.CPointer(problem_type))
    return numba.cfunc(signature, cache=is_built_in(problem_type), **JIT_OPTIONS)(log_density)


@cache
def _compile_copy() -> CFunc:
    def copy_position(size: int, n_out: int, position: Pointer, out: Pointer, pointer: int) -> int:
        for index in range(size):
            out[index] = position[index]
        return 0

    signature = types.int64(types.uint64, types.uint64, _DOUBLES, _DOUBLES, types.voidptr)
    return numba.cfunc(signature, cache=True)(copy_position)
