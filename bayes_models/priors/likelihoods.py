"""A ``Distribution`` as machine code: its density with a slope in each argument, and its draws.
Importing this module imports PyMC and numba."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from typing import NamedTuple, cast

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numba import types
from numba.core.ccallback import CFunc
from pymc.distributions.distribution import support_point
from pymc.distributions.moments.means import mean
from pymc.exceptions import UndefinedMomentException
from pymc.pytensorf import collect_default_updates, reseed_rngs
from pytensor.graph.replace import graph_replace

from bayes_models.numerics.disk_cache import CAN_CACHE
from bayes_models.numerics.portable import portable
from bayes_models.priors.distribution import Distribution
from bayes_models.priors.laws import Pointer, call, kind_of
from bayes_models.support.aliases import Rng, Tensor

# For a value that some class cannot give: low enough to rule the class out, and still finite.
_IMPOSSIBLE = -1e12


@numba.njit(cache=CAN_CACHE, nogil=True)
def _evaluate(
    address: int, fixed: np.ndarray, values: np.ndarray, arguments: np.ndarray
) -> np.ndarray:
    """The code overwrites a count, and then that many of each of its inputs in turn."""
    n_free, n_classes, n_values = arguments.shape
    numbers = np.empty(1 + (1 + n_free + len(fixed)) * n_classes * n_values)
    numbers[0], cells = n_classes * n_values, numbers[1:].reshape(-1, n_classes, n_values)
    for m, k, u in np.ndindex(cells.shape):
        if m <= n_free:
            cells[m, k, u] = arguments[m - 1, k, u] if m else values[0, u]
        else:
            cells[m, k, u] = fixed[m - 1 - n_free]
    call(address, numbers.ctypes.data)  # type: ignore[arg-type, call-arg]
    found = cells[: 1 + n_free]
    for k, u in np.ndindex(n_classes, n_values):
        is_possible = _IMPOSSIBLE < found[0, k, u] < np.inf
        for m in range(1 + n_free):
            if not (is_possible and np.isfinite(found[m, k, u])):
                found[m, k, u] = 0 if m else _IMPOSSIBLE
    return found


@portable
class Compiled(NamedTuple):
    address: int
    fixed: np.ndarray

    def evaluate(self, values: np.ndarray, arguments: np.ndarray) -> np.ndarray:
        return _evaluate(self.address, self.fixed, values, arguments)


@cache
def _compiled(name: str, free: tuple[str, ...], fixed: tuple[str, ...]) -> CFunc:
    """All arguments are inputs, so that PyTensor's cache serves every value of them."""
    inputs, height = pt.dmatrix(), 1 + len(free) + len(fixed)
    value, *arguments = (pt.dvector() for _ in range(height))
    logp = pm.logp(vars(pm)[name].dist(**dict(zip(free + fixed, arguments, strict=True))), value)
    logp = pm.pytensorf.rewrite_pregrad(logp)
    slopes = cast(list, pt.grad(logp.sum(), arguments[: len(free)]))
    rows = {each: inputs[place] for place, each in enumerate([value, *arguments])}
    terms = graph_replace(pt.stack([logp, *slopes]), rows, strict=False)
    function = pm.compile([inputs], terms, mode="NUMBA").vm.jit_fn

    def overwrite(numbers: Pointer) -> None:
        cells = numba.carray(numbers, 1 + height * int(numbers[0]))[1:].reshape(height, -1)
        (found,) = function(cells)
        for row, place in np.ndindex(found.shape):
            cells[row, place] = found[row, place]

    return numba.cfunc(types.void(types.CPointer(types.float64)))(overwrite)


@dataclass(frozen=True)
class Likelihood:
    """``arguments`` are arrays whose first axis runs over those that have priors."""

    distribution: Distribution
    is_discrete: bool
    density: Compiled

    def dist(self, arguments: Sequence[Tensor]) -> Tensor:
        own = dict(zip(self.distribution.priors, arguments, strict=True))
        return vars(pm)[self.distribution.name].dist(**own, **self.distribution.fixed)

    def supports(self, values: np.ndarray, typical: np.ndarray) -> np.ndarray:
        arguments = typical[:, None, None] * np.ones((1, values.size))
        found = self.density.evaluate(np.nan_to_num(values).reshape(1, -1).copy(), arguments)
        return found[0].reshape(values.shape) != _IMPOSSIBLE

    @cached_property
    def _symbolic(self) -> tuple[list[Tensor], Tensor]:
        inputs: list = [pt.dmatrix() for _ in self.distribution.priors]
        return inputs, self.dist(inputs)

    @cached_property
    def _draw(self) -> tuple[Callable, list]:
        inputs, variable = self._symbolic
        streams = list(collect_default_updates([variable], inputs=inputs))
        return pm.compile(inputs, variable, mode="FAST_COMPILE"), streams

    def draw(self, arguments: np.ndarray, rng: Rng) -> np.ndarray:
        function, streams = self._draw
        reseed_rngs(streams, int(rng.integers(2**63)))
        return np.array(function(*arguments), float)

    @cached_property
    def _means(self) -> Callable:
        inputs, variable = self._symbolic
        try:
            middle = mean(variable)
        except NotImplementedError, UndefinedMomentException:
            middle = support_point(variable)
        return pm.compile(inputs, middle, mode="FAST_COMPILE", on_unused_input="ignore")

    def means(self, arguments: np.ndarray) -> np.ndarray:
        """PyMC's typical value, where it knows no mean."""
        return np.broadcast_to(self._means(*arguments), arguments.shape[1:]).astype(float)


@lru_cache(maxsize=64)
def likelihood_of(distribution: Distribution) -> Likelihood:
    name, free, fixed = distribution.name, tuple(distribution.priors), distribution.fixed
    kind = kind_of(name, [*free, *fixed], distribution.refuse)
    try:
        variable = kind.dist(**{each: pt.dvector() for each in free}, **fixed)
        if variable.ndim != 1 or getattr(variable.owner.op, "ndim_supp", False):
            raise TypeError("it must be univariate, with one number for each argument")
        code = Compiled(
            cast(int, _compiled(name, free, tuple(fixed)).address), np.array([*fixed.values()])
        )
    except Exception as error:  # PyMC and PyTensor raise many kinds
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        raise distribution.refuse(f"PyMC gives it no density with a slope ({cause})") from error
    return Likelihood(distribution, not variable.dtype.startswith("float"), code)
