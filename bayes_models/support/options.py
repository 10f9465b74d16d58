"""Checks on the options that users pass."""

import sys
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike
from tqdm import tqdm

type Seed = int | np.random.Generator | np.random.RandomState | None

PROB = 0.89  # of an interval, as in ArviZ
_PATIENT_SECONDS = 2  # before a progress bar shows
POSITIVE = (float(np.finfo(float).tiny), np.inf)


class ModelWarning(UserWarning):
    """The fit finished, but something about the data or the model limits what it says."""


def warn(message: str, stacklevel: int = 2) -> None:
    warnings.warn(message, ModelWarning, stacklevel=stacklevel + 1)


def progress(name: str, unit: str, is_shown: bool, steps: range | None = None) -> tqdm:
    return tqdm(steps, name, unit=unit, delay=_PATIENT_SECONDS, leave=False, disable=not is_shown)


@contextmanager
def notice_if_slow(message: str, is_shown: bool) -> Iterator[None]:
    timer = threading.Timer(2 * _PATIENT_SECONDS, print, [message], {"file": sys.stderr})
    if is_shown:
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


def check_count(name: str, value: object, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_choice(name: str, value: object, choices: Iterable[object]) -> None:
    choices = list(choices)
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, not {value!r}.")


def check_probability(name: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1, not {value!r}.")


def tails(prob: float = PROB) -> list[float]:
    """The quantiles that bound an equal-tailed interval."""
    return [0.5 - prob / 2, 0.5 + prob / 2]


def resolve_seed(random_state: Seed) -> int:
    """An integer that reproduces the run, also when the user gave a generator or nothing."""
    if isinstance(random_state, np.random.Generator | np.random.RandomState | None):
        return int(np.random.default_rng(random_state).integers(2**31))
    check_count("random_state", random_state, least=0)
    return int(random_state)


def own_stream(seed: int) -> np.random.Generator:
    """Not ``default_rng(seed)``: users simulate their data from that very stream, and our draws
    would then follow their x."""
    return np.random.default_rng([seed, 0xB15409])


def read_prior(given: object, *known: str) -> dict[str, float]:
    """The user's ``prior``, checked. Only ``means`` is a pair, and only ``location`` has a sign."""
    if not isinstance(given, Mapping | None):
        raise ValueError(f"prior must be a dict with keys among {list(known)}, not {given!r}.")
    values = {}
    for name, value in (given or {}).items():
        if name not in known:
            raise ValueError(
                f"A key of prior must be one of {list(known)}, not {name!r}, unless its value is "
                "a bm.Prior on a variable."
            )
        numbers, shape = np.asarray(value), (2,) * (name == "means")
        if numbers.dtype.kind not in "iuf" or numbers.shape not in {(), shape}:
            wanted = "a number" + " or 2 numbers" * len(shape)
            raise ValueError(f"prior[{name!r}] must be {wanted} or a bm.Prior, not {value!r}.")
        if not np.isfinite(numbers).all() or (name != "location" and (numbers <= 0).any()):
            raise ValueError(f"prior[{name!r}] must be positive and finite, not {value!r}.")
        values[name] = np.full(shape, numbers, float).tolist()
    return values


def read_start(
    given: Mapping[str, ArrayLike],
    defaults: Mapping[str, np.ndarray],
    limits: Mapping[str, tuple[float, float]],
) -> dict[str, np.ndarray]:
    """Overlay the user's ``init`` dict on default starting values of the right shapes."""
    values = dict(defaults)
    for name, value in given.items():
        check_choice("A key of init", name, defaults)
        numbers, shape = np.asarray(value, dtype=float), np.shape(defaults[name])
        if numbers.ndim and np.squeeze(numbers).shape != np.squeeze(defaults[name]).shape:
            raise ValueError(f"init[{name!r}] must have shape {shape}, not {numbers.shape}.")
        low, high = limits.get(name, (-np.inf, np.inf))
        if not ((low <= numbers) & (numbers <= high)).all():
            between = f"lie between {low:g} and {high:g}"
            wanted = "be positive" if (low, high) == POSITIVE else between
            raise ValueError(f"init[{name!r}] holds a value outside its range: it must {wanted}.")
        values[name] = numbers.reshape(shape) if numbers.ndim else np.full(shape, numbers)
    return values


def listing(names: Iterable[object], most: int = 8) -> str:
    """Names for a message, cut short when there are many."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest
