"""The density of any univariate PyMC distribution as machine code, with its slope, for EM and
for NUTS alike. Importing this module imports PyMC and numba."""

from collections.abc import Callable, Collection
from ctypes import _Pointer
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, lru_cache
from inspect import signature
from typing import NamedTuple, cast

import numba
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from llvmlite import ir
from numba import extending, types
from numba.core.base import BaseContext
from numba.core.ccallback import CFunc
from numba.core.typing import Context, Signature
from pymc.distributions.distribution import support_point
from pymc.distributions.transforms import _default_transform

from bayes_models.numerics.disk_cache import CAN_CACHE
from bayes_models.priors.prior import Prior, Statement
from bayes_models.support.aliases import Tensor
from bayes_models.support.options import listing

type Pointer = _Pointer

_N_DRAWS = 400  # to find a distribution's bulk
_HALVINGS = 64  # of an interval, which leave nothing of it
_POLE = (
    -1e-3
)  # a density that goes as a lower power of the distance from its edge is infinite there


class Laws(NamedTuple):
    """A density for each of some entries: the address of its code, and its arguments."""

    addresses: np.ndarray
    arguments: np.ndarray  # (entries, the most that any takes)


@dataclass(frozen=True)
class Law:
    """For each entry of a statement: its support, a typical spread, its mode (NaN if that is on
    an edge) and its median. It ``has_pole`` if any density is infinite there."""

    statement: Statement
    code: Laws
    lower: np.ndarray
    upper: np.ndarray
    spread: np.ndarray
    mode: np.ndarray
    median: np.ndarray
    has_pole: bool

    @property
    def is_centred(self) -> bool:
        is_free = np.isinf([self.lower, self.upper]).all()
        return bool(is_free and (np.abs(self.mode) < 1e-6 * self.spread).all())

    def check_within(self, least: float, most: float) -> None:
        if self.lower.min() < np.floor(least) or self.upper.max() > most:
            wanted = "between 0 and 1" if most == 1 else "positive"
            raise self.statement.refuse(
                f"the variable is {wanted}. Choose a distribution that is, such as "
                + ("Beta" if most == 1 else "HalfNormal, LogNormal or TruncatedNormal(lower=0)")
            )


def distribution(statement: Statement, shape: tuple[int, ...]) -> Tensor:
    """An unnamed PyMC variable, whose last axis runs over the entries unless there is one."""
    arguments = {name: np.squeeze(value) for name, value in _arguments(statement).items()}
    return _kind(statement).dist(**arguments, shape=shape)


def _arguments(statement: Statement) -> dict[str, np.ndarray]:
    """PyMC leaves out an infinite bound."""
    given = statement.arguments().items()
    return {name: a for name, a in given if name not in {"lower", "upper"} or not np.isinf(a).all()}


def _kind(statement: Statement) -> type[pm.Distribution]:
    return kind_of(statement.prior.name, statement.prior.parameters, statement.refuse)


def kind_of(
    name: str, arguments: Collection[str], refuse: Callable[[str], ValueError]
) -> type[pm.Distribution]:
    kinds = {each: vars(pm)[each] for each in pm.distributions.__all__}
    kinds = {each: kind for each, kind in kinds.items() if hasattr(kind, "dist")}
    if name not in kinds:
        near = [each for each in kinds if each.lower() == name.lower()]
        near = near or get_close_matches(name, kinds, 1)
        hint = "".join(f". Did you mean {each}" for each in near)
        raise refuse(f"PyMC has no distribution of that name{hint}")
    parameters = signature(kinds[name].dist).parameters.values()
    known = [each.name for each in parameters if "*" not in str(each)]
    if unknown := set(arguments) - set(known):  # PyMC itself ignores some
        raise refuse(f"{name} takes {listing(known)}, and not {listing(sorted(unknown))}")
    return kinds[name]


def law_of(statement: Statement) -> Law:
    key, prior, entries, places, size = statement
    return _law(key, prior, tuple(entries.tolist()), tuple(places.tolist()), size)


@lru_cache(maxsize=256)
def _law(key: str, prior: Prior, entries: tuple, places: tuple, size: int) -> Law:
    statement = Statement(key, prior, np.array(entries), np.array(places), size)
    arguments, n = _arguments(statement), len(entries)
    _kind(statement)
    try:
        variable = distribution(statement, (_N_DRAWS, n))
        is_discrete = not variable.dtype.startswith("float") or prior.name.startswith("Hurdle")
        if is_discrete or getattr(variable.owner.op, "ndim_supp", False):
            raise TypeError("it must be univariate and continuous")
        addresses = np.full(n, _compiled(prior.name, tuple(arguments)).address)
        laws = Laws(addresses, np.array([*arguments.values(), np.zeros(n)]).T.copy())
        with np.errstate(all="ignore"):
            draws = np.sort(pm.draw(variable, random_seed=0, mode="FAST_COMPILE"), axis=0)
            typical = support_point(variable)[:1].eval(mode="FAST_COMPILE")
            lower, upper = _support(variable, prior.name, n)
            quartiles = draws[[_N_DRAWS // 4, 3 * _N_DRAWS // 4]]
            spread = np.nan_to_num(quartiles[1] - quartiles[0], nan=np.inf, posinf=np.inf)
    except (TypeError, ValueError, NotImplementedError, RuntimeError) as error:
        cause = str(error).splitlines()[0].split(". ")[0].rstrip(".")
        raise statement.refuse(f"PyMC cannot make a proper prior of it: {cause}") from error
    if not np.isfinite(densities(laws, typical)[0]).all() or not spread.all():
        raise statement.refuse("that is no proper distribution")
    nearly = 1e-9 * np.min([spread, typical[0] - lower, upper - typical[0]], axis=0)
    edges = np.array([lower + nearly, upper - nearly])
    ends = np.array([np.maximum(draws[0], edges[0]), np.minimum(draws[-1], edges[1])])
    powers = (densities(laws, edges)[1] * [nearly, -nearly])[np.isfinite([lower, upper])]
    middle = _mode(laws, ends), draws[_N_DRAWS // 2]
    return Law(statement, laws, lower, upper, spread, *middle, bool((powers < _POLE).any()))


def _support(variable: Tensor, name: str, n_entries: int) -> np.ndarray:
    """Where PyMC's own transform takes the two infinities. It gives LogitNormal none."""
    ends = np.array([[-np.inf], [np.inf]]) * np.ones(n_entries)
    if (transform := _default_transform(variable.owner.op, variable)) is None:
        return np.clip(ends, 0, 1) if name == "LogitNormal" else ends
    mapped = transform.backward(pt.as_tensor(ends), *variable.owner.inputs)
    if name == "VonMises":
        return np.clip(ends, -np.pi, np.pi)
    if np.isnan(ends := np.sort(mapped.eval(mode="FAST_COMPILE"), axis=0)).any():
        raise TypeError("its support is no interval")
    return ends


def _mode(laws: Laws, ends: np.ndarray) -> np.ndarray:
    (rises, falls), (low, high) = densities(laws, ends)[1], ends
    for _ in range(_HALVINGS):
        is_below = densities(laws, (middle := (low + high) / 2)[None])[1, 0] > 0
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return np.where((rises > 0) & (falls < 0), high, np.nan)


@cache
def _compiled(distribution: str, names: tuple[str, ...]) -> CFunc:
    """Its arguments are inputs, so that PyTensor's cache serves every value of them."""
    inputs, size = pt.dvector(), 1 + len(names)
    value, arguments = pt.dscalar(), {name: inputs[i] for i, name in enumerate(names, 1)}
    logp = pm.logp(vars(pm)[distribution].dist(**arguments), value)
    terms = pt.stack([logp, cast(Tensor, pt.grad(logp, value, disconnected_inputs="ignore"))])
    compiled = pm.compile([inputs], terms, givens={value: inputs[0]}, mode="NUMBA")
    function = compiled.vm.jit_fn

    def overwrite(numbers: Pointer) -> None:
        (found,) = function(numba.carray(numbers, size))
        numbers[0], numbers[1] = found[0], found[1]

    return numba.cfunc(types.void(types.CPointer(types.float64)))(overwrite)


@extending.intrinsic
def call(typing: Context, address: types.Integer, numbers: types.Integer) -> tuple:
    def emit(context: BaseContext, builder: ir.IRBuilder, kinds: Signature, args: list) -> None:
        pointer = ir.DoubleType().as_pointer()
        function = builder.inttoptr(args[0], ir.FunctionType(ir.VoidType(), [pointer]).as_pointer())
        builder.call(function, [builder.inttoptr(args[1], pointer)])

    return types.void(address, numbers), emit


@numba.njit(cache=CAN_CACHE)
def densities(laws: Laws, values: np.ndarray) -> np.ndarray:
    """The log density of ``values`` (n, entries) and its slope, as (2, n, entries)."""
    (n_rows, n_entries), width = values.shape, laws.arguments.shape[1]
    found, numbers = np.empty((2, n_rows, n_entries)), np.empty(width + 1)
    for row in range(n_rows):
        for entry in range(n_entries):
            numbers[0] = values[row, entry]
            for index in range(width):
                numbers[1 + index] = laws.arguments[entry, index]
            call(laws.addresses[entry], numbers.ctypes.data)  # type: ignore[arg-type, call-arg]
            found[0, row, entry], found[1, row, entry] = numbers[0], numbers[1]
    return found


def joined(parts: list[Laws]) -> Laws:
    width = max(each.arguments.shape[1] for each in parts)
    padded = [np.pad(a, [(0, 0), (0, width - a.shape[1])]) for _, a in parts]
    return Laws(np.concatenate([addresses for addresses, _ in parts]), np.concatenate(padded))
