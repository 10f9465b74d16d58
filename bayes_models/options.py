"""Checks on the options that users pass."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from numbers import Integral, Real
from typing import Any

import numpy as np

type Seed = int | np.random.Generator | np.random.RandomState | None


class ModelWarning(UserWarning):
    """The fit finished, but something about the data or the model limits what it says."""


def check_count(name: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_choice(name: str, value: Any, choices: Iterable[Any]) -> None:
    choices = list(choices)
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, not {value!r}.")


def check_probability(name: str, value: Any) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1, not {value!r}.")


def resolve_seed(random_state: Seed) -> int:
    """An integer that reproduces the run, also when the user gave a generator or nothing."""
    if random_state is None or isinstance(
        random_state, np.random.Generator | np.random.RandomState
    ):
        return int(np.random.default_rng(random_state).integers(2**31))
    check_count("random_state", random_state, least=0)
    return int(random_state)


def own_stream(seed: int) -> np.random.Generator:
    """Not ``default_rng(seed)``: users simulate their data from that very stream, and our draws
    would then follow their x."""
    return np.random.default_rng([seed, 0xB15409])


def read_prior[P](kind: type[P], given: Mapping[str, Any] | None, **defaults: Any) -> P:
    """Fill the dataclass ``kind`` from the user's ``prior`` dict."""
    known = {field.name: field for field in fields(kind)}  # type: ignore[arg-type]
    if not isinstance(given, Mapping | None):
        raise ValueError(f"prior must be a dict with keys among {list(known)}, not {given!r}.")
    values = dict(defaults)
    for name, value in (given or {}).items():
        check_choice("A key of prior", name, known)
        shape = known[name].metadata.get("shape", ())
        numbers = np.asarray(value)
        if numbers.dtype.kind not in "iuf" or numbers.shape not in {(), shape}:
            wanted = f"a number or {shape[0]} numbers" if shape else "a number"
            raise ValueError(f"prior[{name!r}] must be {wanted}, not {value!r}.")
        if not np.isfinite(numbers).all() or (name != "location" and (numbers <= 0).any()):
            raise ValueError(f"prior[{name!r}] must be positive and finite, not {value!r}.")
        values[name] = tuple(np.full(shape, numbers, float).tolist()) if shape else float(numbers)
    return kind(**values)


def read_start(
    given: Mapping[str, Any], defaults: Mapping[str, np.ndarray], positive: Iterable[str]
) -> dict[str, np.ndarray]:
    """Overlay the user's ``init`` dict on default starting values of the right shapes."""
    values = dict(defaults)
    for name, value in given.items():
        check_choice("A key of init", name, defaults)
        numbers, shape = np.asarray(value, dtype=float), np.shape(defaults[name])
        if numbers.ndim and np.squeeze(numbers).shape != np.squeeze(defaults[name]).shape:
            raise ValueError(f"init[{name!r}] must have shape {shape}, not {numbers.shape}.")
        if np.isnan(numbers).any() or (name in positive and (numbers <= 0).any()):
            raise ValueError(f"init[{name!r}] holds a value outside its range: {value!r}.")
        values[name] = numbers.reshape(shape) if numbers.ndim else np.full(shape, numbers)
    return values


def listing(names: Iterable[Any], most: int = 8) -> str:
    """Names for a message, cut short when there are many."""
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest
