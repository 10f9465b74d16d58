"""Saved fits: one netCDF file with JSON for the facts and groups for the arrays. No pickle."""

import hashlib
import json
from collections.abc import Mapping
from numbers import Real
from pathlib import Path
from typing import cast

import msgspec
import numpy as np
import pandas as pd
import xarray as xr

from bayes_models.inference.fit import Draws, Extension, Fit, Outcome, Sampled
from bayes_models.inference.model import Model, Named
from bayes_models.inputs.data import Cells, Data, plain_labels
from bayes_models.numerics.tuples import pick, stack
from bayes_models.storage import schema
from bayes_models.storage.migration import Groups, from_format_1
from bayes_models.storage.netcdf import read_tree, write_tree
from bayes_models.storage.records import copied, from_record, to_record
from bayes_models.support.aliases import DataTree, FilePath
from bayes_models.support.version import __version__

_PREFIX = "bayes_models_"
_FORMAT, _WRITER = _PREFIX + "format", _PREFIX + "version"
_CONTENTS, _DIGEST = _PREFIX + "contents", _PREFIX + "sha256"
_EXTENSION = _PREFIX + "extension_"
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, StopIteration, RecursionError)


def save(
    path: FilePath, fit: Fit, draws: Draws | None = None, tree: DataTree | None = None
) -> None:
    """A posterior adds its ``draws``, and the ``tree`` of ArviZ's own groups."""
    tree, names, sampling = xr.DataTree() if tree is None else tree, fit.model.stored_names, None
    gaps, optima = zip((0.0, fit.params), *fit.rivals, strict=True)
    params, groups = {"optima": stack(optima)}, {"estimates": fit.estimates}
    if (errors := fit.quick_summary()) is not None:
        texts = {"label": errors.index.to_numpy(str), "note": errors["note"].to_numpy(str)}
        groups["errors"] = {name: errors[name].to_numpy() for name in ("estimate", "se")} | texts
    if draws is not None:
        params |= {"draws": draws.params, "raw_draws": draws.sampled.draws}
        groups |= {"raw_values": draws.raw_values, "data": _arrays_of(draws.data)}
        sampling = schema.Sampling(draws.sampled.settings, draws.rival_gaps, draws.rival_difference)
        if (extension := draws.sampled.extension) is not None:
            sampling.extension, groups["values"] = copied(extension, schema.Extension), draws.values
            for name, own in extension.groups.items():
                tree[_EXTENSION + name] = own.copy()
        _make_storable(tree)
    groups |= {group: dict(zip(names, values, strict=True)) for group, values in params.items()}
    for group, arrays in groups.items():
        tree[_PREFIX + group] = _unlabelled(arrays)
    outcome = copied(fit.outcome, schema.Outcome)
    contents = schema.Contents(to_record(fit.model), outcome, gaps[1:], sampling)
    plain = msgspec.to_builtins(contents, enc_hook=lambda number: number.item())
    # Python's own JSON, unlike msgspec's, keeps a value that is not finite.
    tree.attrs = {_FORMAT: schema.VERSION, _WRITER: __version__, _CONTENTS: json.dumps(plain)}
    tree.attrs[_DIGEST] = _digest(tree)
    write_tree(path, tree)


def load(given: FilePath) -> tuple[Fit, Draws | None]:
    tree = _open(path := Path(given).expanduser())
    groups = {name.removeprefix(_PREFIX): _values(node) for name, node in tree.children.items()}
    try:
        is_old = tree.attrs[_FORMAT] < schema.VERSION
        plain = from_format_1(tree.attrs, groups) if is_old else json.loads(tree.attrs[_CONTENTS])
        contents = msgspec.convert(plain, schema.Contents)
        fit = _fit(contents, groups)
        return fit, _draws(fit, contents.sampling, groups, tree) if contents.sampling else None
    except _MALFORMED as error:
        writer = tree.attrs.get(_WRITER)
        advice = "" if is_old or writer == __version__ else f" Upgrade to version {writer}."
        raise ValueError(f"{path.name} cannot be read: {str(error)[:200]}.{advice}") from error


def _open(path: Path) -> xr.DataTree:
    tree = read_tree(path)
    if not isinstance(version := tree.attrs.get(_FORMAT), Real):
        raise ValueError(f"{path.name} is a netCDF file, but not a fit saved by bayes_models.")
    if float(version) > schema.VERSION and not version % 1:
        raise ValueError(
            f"{path.name} has format version {version}, newer than the version {schema.VERSION} "
            "that this release reads. Upgrade bayes_models."
        )
    try:
        is_sound = str(tree.attrs.get(_DIGEST)) == _digest(tree)
    except ValueError, TypeError:  # such as text that is no longer UTF-8
        is_sound = False
    if not is_sound and (version != 1 or _DIGEST in tree.attrs):
        raise ValueError(f"{path.name} is damaged: its contents do not match their checksum.")
    return tree


def _digest(tree: xr.DataTree) -> str:
    """Of the attributes, and of the name, shape and values of every array."""
    records = {name: str(text) for name, text in tree.attrs.items() if name != _DIGEST}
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


def _make_storable(tree: xr.DataTree) -> None:
    """A user's graph may have any objects as labels, and their draws any attributes."""
    for name, node in tree.children.items():
        own = node.to_dataset(inherit=False).drop_encoding()
        indexes = {dim: own.indexes[dim] for dim in own.dims if dim in own.indexes}
        own = own.drop_vars(own.coords).assign_coords(
            {d: plain_labels(i) for d, i in indexes.items()}
        )
        kept = {key: own.attrs[key] for key in own.attrs.keys() & {"sample_dims"}}
        tree[name] = own.drop_attrs().assign_attrs(kept)


def _unlabelled(arrays: Mapping[str, np.ndarray]) -> xr.Dataset:
    axes = {name: [f"{name}_{axis}" for axis in range(np.ndim(a))] for name, a in arrays.items()}
    return xr.Dataset({name: (axes[name], array) for name, array in arrays.items()})


def _values(node: xr.DataTree) -> Named:
    return {str(name): value.to_numpy() for name, value in node.data_vars.items()}


def _arrays_of(data: Data | None) -> Named:
    if data is None:
        return {}
    arrays = {name: getattr(data, name) for name in Data._fields[1:]}
    for place, cells in enumerate(data.parts):
        arrays |= {f"values_{place}": cells.values, f"terms_{place}": cells.terms}
    return {name: array for name, array in arrays.items() if array is not None}


def _data_of(arrays: Named) -> Data:
    places = range(sum(name.startswith("values_") for name in arrays))
    parts = tuple(Cells(arrays[f"values_{i}"], arrays.get(f"terms_{i}")) for i in places)
    labels = {
        name: plain_labels(pd.Index(a)) for name, a in arrays.items() if name.endswith("_labels")
    }
    return Data(parts, **{name: arrays[name] for name in Data._fields if name in arrays} | labels)


def _fit(contents: schema.Contents, groups: Groups) -> Fit:
    model = cast(Model, from_record(contents.model))
    optima, errors = model.from_stored(groups["optima"]), None
    rivals = tuple((gap, pick(optima, index)) for index, gap in enumerate(contents.gaps, 1))
    if columns := groups.get("errors"):
        errors = pd.DataFrame(columns, columns["label"].tolist(), ["estimate", "se", "note"])
    outcome = copied(contents.outcome, Outcome)
    return Fit(model, pick(optima, 0), groups["estimates"], outcome, rivals, errors)


def _draws(fit: Fit, sampling: schema.Sampling, groups: Groups, tree: xr.DataTree) -> Draws:
    by_chain, stats, extension = groups["posterior"], groups.get("sample_stats", {}), None
    n_chains = len(next(iter(by_chain.values())))
    values = groups.get("values") or {
        name: np.concatenate(by_chain[name]) for name in fit.estimates
    }
    if sampling.extension is not None:
        nodes = tree.children.items()
        own = {
            n.removeprefix(_EXTENSION): a.to_dataset() for n, a in nodes if n.startswith(_EXTENSION)
        }
        extension = Extension(own, **msgspec.structs.asdict(sampling.extension))
    elif not sampling.settings:  # a file without that record keeps a user's scalars among the draws
        scalars = tree["posterior"].to_dataset()[[name for name in by_chain if name not in values]]
        extension = Extension({"posterior": scalars, "raw": scalars} if scalars else {})
    raw, aligned = (fit.model.from_stored(groups[name]) for name in ("raw_draws", "draws"))
    sampled = Sampled(raw, stats, n_chains, sampling.settings, extension)
    data = _data_of(groups["data"]) if groups["data"] else None
    rivals = sampling.rival_gaps, sampling.rival_difference
    return Draws(sampled, aligned, values, groups["raw_values"], data, *rivals)
