"""Saved fits: one netCDF file with JSON for the facts and groups for the arrays. No pickle."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import pandas as pd
import xarray as xr

from bayes_models import __version__
from bayes_models.fit import Fit, Outcome
from bayes_models.numerics.tuples import pick, stack
from bayes_models.output import atomic_path

# 1.1 adds fields whose defaults are format 1's behaviour, and the digest.
FORMAT_VERSION = 1.1
_DIGEST_ATTRIBUTE = "bayes_models_sha256"
_VERSION_ATTRIBUTE = "bayes_models_format"
_PREFIX = "bayes_models_"


def save(
    path: str | PathLike[str],
    fit: Fit,
    tree: xr.DataTree | None = None,
    arrays: Mapping[str, Mapping[str, Any]] | None = None,
    facts: Mapping[str, Any] | None = None,
) -> None:
    """``tree``, ``arrays`` and ``facts`` are what a posterior adds to its fit."""
    tree = xr.DataTree() if tree is None else tree
    # The estimate comes first, then its rivals.
    optima = stack([fit.params, *(params for _, params in fit.rivals)])
    own = {"optima": optima._asdict(), "estimates": fit.estimates}
    if (errors := fit.quick_summary()) is not None:
        own["errors"] = {
            "label": errors.index.to_numpy(str),
            "estimate": errors["estimate"].to_numpy(),
            "se": errors["se"].to_numpy(),
            "note": errors["note"].to_numpy(str),
        }
    for group, values in {**own, **(arrays or {})}.items():
        tree[_PREFIX + group] = _unlabelled(values)
    records = {
        "family": fit.family,
        "outcome": fit.outcome,
        "facts": {"gaps": [gap for gap, _ in fit.rivals], **(facts or {})},
    }
    encoder = msgspec.json.Encoder(enc_hook=lambda number: number.item())
    tree.attrs = {
        _VERSION_ATTRIBUTE: FORMAT_VERSION,
        _PREFIX + "version": __version__,
        **{_PREFIX + name: encoder.encode(record).decode() for name, record in records.items()},
    }
    tree.attrs[_DIGEST_ATTRIBUTE] = _digest(tree)
    # Checksums make a damaged number an error on reading instead of a wrong prediction.
    encoding = {
        node.path: {
            name: {"fletcher32": True}
            for name, value in node.data_vars.items()
            if value.ndim and value.size and value.dtype.kind in "fiu"
        }
        for node in tree.subtree
    }
    with atomic_path(path) as temporary:
        tree.to_netcdf(temporary, engine="h5netcdf", encoding=encoding)


def _digest(tree: xr.DataTree) -> str:
    """Of the records, and of the name, shape and values of every array."""
    records = {name: str(text) for name, text in tree.attrs.items() if name != _DIGEST_ATTRIBUTE}
    digest = hashlib.sha256(msgspec.json.encode(records, order="sorted"))
    for node in sorted(tree.subtree, key=lambda node: node.path):
        for name, variable in sorted(node.to_dataset(inherit=False).variables.items()):
            values = variable.to_numpy()
            digest.update(msgspec.json.encode([node.path, name, variable.dims, values.shape]))
            if values.dtype.kind in "biuf":
                digest.update(np.ascontiguousarray(values, values.dtype.newbyteorder("<")))
            else:
                digest.update(msgspec.json.encode(values.astype(str).tolist()))
    return digest.hexdigest()


def _unlabelled(values: Mapping[str, Any]) -> xr.Dataset:
    present = {name: np.asarray(value) for name, value in values.items() if value is not None}
    return xr.Dataset(
        {name: ([f"{name}_{axis}" for axis in range(a.ndim)], a) for name, a in present.items()}
    )


@dataclass(frozen=True)
class SavedFile:
    path: Path
    tree: xr.DataTree

    @classmethod
    def open(cls, given: str | PathLike[str]) -> Self:
        path = Path(given)
        path.open("rb").close()  # so that a missing file raises the usual FileNotFoundError
        try:
            tree = xr.load_datatree(path, engine="h5netcdf", phony_dims="sort")
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            raise ValueError(
                f"{path.name} is not a saved fit: it is truncated, damaged or not a netCDF file."
            ) from error
        version = tree.attrs.get(_VERSION_ATTRIBUTE)
        if version is None:
            raise ValueError(f"{path.name} is a netCDF file, but not a fit saved by bayes_models.")
        if isinstance(version, Real) and float(version) >= 2 and not version % 1:
            raise ValueError(
                f"{path.name} has format version {version}, newer than the version "
                f"{FORMAT_VERSION} that this release reads. Upgrade bayes_models."
            )
        has_digest = version != 1 or _DIGEST_ATTRIBUTE in tree.attrs
        if has_digest and tree.attrs.get(_DIGEST_ATTRIBUTE) != _digest(tree):
            raise ValueError(f"{path.name} is damaged: its contents do not match their checksum.")
        return cls(path, tree)

    @contextmanager
    def reading(self) -> Iterator[None]:
        try:
            yield
        except (KeyError, TypeError, msgspec.MsgspecError) as error:
            raise ValueError(f"{self.path.name} is damaged or incomplete: {error}.") from error

    def _record(self, name: str, kind: Any) -> Any:
        return msgspec.json.decode(self.tree.attrs[_PREFIX + name], type=kind)

    @cached_property
    def outcome(self) -> Outcome:
        return self._record("outcome", Outcome)

    @cached_property
    def facts(self) -> dict[str, Any]:
        return self._record("facts", dict)

    @property
    def has_draws(self) -> bool:
        return "posterior" in self.tree.children

    def arrays(self, group: str) -> dict[str, np.ndarray]:
        return {
            str(name): value.to_numpy()
            for name, value in self.tree[_PREFIX + group].data_vars.items()
        }

    def fit(self, family_type: type, params_type: type) -> Fit:
        optima, errors = params_type(**self.arrays("optima")), None
        rivals = tuple(
            (gap, pick(optima, index)) for index, gap in enumerate(self.facts["gaps"], 1)
        )
        if _PREFIX + "errors" in self.tree.children:
            columns = self.arrays("errors")
            errors = pd.DataFrame(columns, index=columns.pop("label").tolist())
        family = self._record("family", family_type)
        return Fit(family, pick(optima, 0), self.arrays("estimates"), self.outcome, rivals, errors)
