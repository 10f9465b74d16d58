"""Hand nutpie a density as machine code, so that chains run on every core without the GIL.

The model's ``@portable`` functions are compiled once for all data sets and sizes, and numba
caches the result on disk. The data reach the code through a pointer, not as constants.
"""

from collections.abc import Callable
from ctypes import CFUNCTYPE, _Pointer, c_int64, c_uint64, c_void_p
from functools import cache
from typing import cast

import numba
import numpy as np
from numba import types
from numba.core.ccallback import CFunc
from numba.core.registry import cpu_target
from nutpie.compile_pymc import CompiledPyMCModel

from bayes_models.em.density import Problem, Score
from bayes_models.numerics.disk_cache import CAN_CACHE
from bayes_models.numerics.jit import is_built_in, named_for_cache, register_portable
from bayes_models.numerics.loops import JIT_OPTIONS

type Pointer = _Pointer

_DOUBLES = types.CPointer(types.float64)
_ARRAY_FIELDS = ("meminfo", "parent", "nitems", "itemsize", "data", "shape", "strides")
_SAME = 1e-6  # far above rounding, and far below any fault
_NOT_FINITE = 3  # nutpie counts a positive return code as a divergence


def compiled_model(
    problem: Problem, draw_start: Callable[[int], np.ndarray], score: Callable[[np.ndarray], Score]
) -> CompiledPyMCModel:
    """Raises an error unless the machine code gives what ``score``, its NumPy twin, does."""
    size, struct, kind = len(problem.center), as_struct(problem), numba.typeof(problem)
    _check_layout(kind, struct)
    density, x = compile_density(kind), draw_start(0) / 4
    gradient, value = np.zeros(size), np.zeros(1)
    call = CFUNCTYPE(c_int64, c_uint64, *[c_void_p] * 4)(cast(int, density.address))
    call(size, *(each.ctypes.data for each in (x, gradient, value, struct)))
    found, expected = np.append(value, gradient), np.append(*score(x))
    if np.abs(found - expected).max() > _SAME * (1 + np.abs(expected).max()):
        raise ArithmeticError("the compiled density differs from NumPy's")
    return CompiledPyMCModel(
        compiled_logp_func=density,
        compiled_expand_func=_compile_copy(),
        initial_point_func=draw_start,
        user_data=struct,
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


def _check_layout(kind: types.Type, struct: np.ndarray) -> None:
    """Before any code follows the pointers in ``struct``."""
    context = cpu_target.target_context
    array = context.data_model_manager[types.float64[::1]]
    is_in_order = [array.get_field_position(name) for name in _ARRAY_FIELDS] == [*range(7)]
    if not is_in_order or context.get_abi_sizeof(context.get_data_type(kind)) != struct.nbytes:
        raise TypeError("numba lays out its arrays in another way")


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
    return numba.cfunc(signature, cache=CAN_CACHE and is_built_in(problem_type), **JIT_OPTIONS)(
        log_density
    )


@cache
def _compile_copy() -> CFunc:
    def copy_position(size: int, n_out: int, position: Pointer, out: Pointer, pointer: int) -> int:
        for index in range(size):
            out[index] = position[index]
        return 0

    signature = types.int64(types.uint64, types.uint64, _DOUBLES, _DOUBLES, types.voidptr)
    return numba.cfunc(signature, cache=CAN_CACHE)(copy_position)
