"""Draws from a user's own sampling, read without their graph."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_models.em.climb import Params, Point
from bayes_models.inference.fit import Extension, Fit, Sampled
from bayes_models.inference.model import CLASS, Model, Named
from bayes_models.inference.standard_errors import entry_labels
from bayes_models.inputs.data import Data
from bayes_models.support.aliases import Dataset, DataTree
from bayes_models.support.options import listing

if TYPE_CHECKING:
    from xarray import DataArray

type Axes = Mapping[str, Sequence[int]]  # of each variable's draws: those that run over the classes

_NUTPIE_TO_PYMC_NAMES = {"logp": "lp", "depth": "tree_depth", "mean_tree_accept": "acceptance_rate"}
_KEPT_STATS = ("diverging", "energy", "lp", "tree_depth", "n_steps", "step_size", "acceptance_rate")
_AS_THEY_ARE = ("log_likelihood", "log_prior", "prior", "prior_predictive", "posterior_predictive")
_ASSUMED = (
    "Without the graph, its density is taken to be the same under any labelling or rotation, and "
    "only variables with the dimension {!r} were moved. Pass graph= to have both checked."
)


def adopt(fit: Fit, point: Point, data: Data | None, idata: DataTree) -> Sampled:
    """The user's other groups are kept, and their variables are moved with the model's."""
    model, posterior = fit.model, idata["posterior"].to_dataset()
    prefix = _prefix(fit, posterior)
    draws = read(fit, posterior, prefix)
    ours = {
        prefix + name: model.dims()[name] for name in fit.estimates if prefix + name in posterior
    }
    name, dims = next((name, dims) for name, dims in ours.items() if CLASS in dims)
    own = posterior[name].transpose("chain", "draw", ...).dims[2:]
    dim = CLASS if CLASS in own else own[dims.index(CLASS)]
    raw, turns = posterior.drop_vars(ours), model.turns(draws, point)
    raw = _trimmed(raw.rename({dim: CLASS}) if dim in raw.dims else raw)

    def moved(variable: DataArray) -> DataArray:
        variable = variable.transpose("chain", "draw", ...)
        axes = [axis for axis, each in enumerate(variable.dims[2:], 1) if each == CLASS]
        values = turned(flat(variable), axes, turns, model.permutes)
        return variable.copy(data=values.reshape(variable.shape))

    groups = {"raw": raw, "posterior": raw.map(moved)} | carried_over(model, data, prefix, idata)
    groups |= {name: idata[name].to_dataset() for name in _AS_THEY_ARE if name in idata.children}
    is_moved = not np.allclose(turns, np.eye(turns.shape[-1]))
    groups = {name: each.copy(deep=True) for name, each in groups.items() if each.data_vars}
    extension = Extension(groups, prefix, notes=(_ASSUMED.format(CLASS),) * is_moved)
    return Sampled(draws, stats_of(idata), posterior.sizes["chain"], {}, extension)


def _prefix(fit: Fit, posterior: Dataset) -> str:
    """Of the sub-model that holds the most of the model's variables."""
    parts = [str(name).rpartition("::") for name in posterior.data_vars]
    found = [path + mark for path, mark, name in parts if name in fit.estimates]
    best = sorted({each for each in found if found.count(each) == max(map(found.count, found))})
    if len(best) > 1:
        raise ValueError(f"The draws hold the sub-models {listing(best)}. Pass one as graph=.")
    return best[0] if best else ""


def read(fit: Fit, posterior: Dataset, prefix: str = "") -> Params:
    """The model's parameters. Dimensions go by name and label where they have the model's."""
    values, dims, coords = {}, fit.model.dims(), fit.model.coords()
    for name in (name for name in fit.estimates if prefix + name in posterior):
        variable, shape = posterior[prefix + name], fit.estimates[name].shape
        if set(dims[name]) <= set(variable.dims):
            variable = variable.transpose("chain", "draw", *dims[name])
        if (array := flat(variable)).shape[1:] != shape:
            raise ValueError(f"{name!r} has shape {array.shape[1:]}, but this model's is {shape}.")
        values[name] = flat(
            variable.sel({d: coords[d] for d in dims[name] if d in variable.coords})
        )
    try:
        return fit.model.from_named(values)
    except KeyError as error:
        raise ValueError(
            f"The draws lack the variable {error}, which to_pymc defines. If your graph fixes or "
            "replaces it, pass the graph too."
        ) from None


def flat(variable: DataArray) -> np.ndarray:
    """Chain after chain."""
    values = variable.transpose("chain", "draw", ...).to_numpy()
    return values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])


def table_of(dataset: Dataset) -> pd.DataFrame:
    """A column for each entry, labelled as ``az.summary`` labels it."""
    tables = []
    for name, variable in dataset.data_vars.items():
        axes = [variable[dim].to_numpy() for dim in variable.dims if dim not in {"chain", "draw"}]
        values = flat(variable).astype(float)
        tables.append(
            pd.DataFrame(values.reshape(len(values), -1), columns=entry_labels(str(name), axes))
        )
    return pd.concat(tables, axis=1)


def turned(
    values: np.ndarray, axes: Sequence[int], turns: np.ndarray, permutes: bool
) -> np.ndarray:
    """Each draw, multiplied along ``axes`` by its own matrix."""
    for axis in axes:
        last = np.moveaxis(values, axis, 1)
        if permutes:  # by index, which keeps whole numbers and infinities
            last = last[np.arange(len(turns))[:, None], turns.argmax(axis=2)]
        else:
            last = np.einsum("nij,nj...->ni...", turns, last)
        values = np.moveaxis(last, 1, axis)
    return values


def carried_over(
    model: Model, data: Data | None, prefix: str, idata: DataTree
) -> dict[str, Dataset]:
    """The data that the user's graph holds beside the model's own."""
    observed = next(name for name, dims in model.dims().items() if "row" in dims)
    ours = [prefix + name for name in (observed, *(model.inputs(data).arrays if data else ()))]
    return {
        name: _trimmed(idata[name].to_dataset().drop_vars(ours, errors="ignore"))
        for name in idata.children.keys() & {"observed_data", "constant_data"}
    }


def _trimmed(dataset: Dataset) -> Dataset:
    """Without the coordinates that no variable uses."""
    return dataset[list(dataset.data_vars)]


def stats_of(trace: DataTree) -> Named:
    if "sample_stats" not in trace.children:
        return {}
    found = trace["sample_stats"].data_vars.items()
    renamed = {_NUTPIE_TO_PYMC_NAMES.get(str(name), name): values for name, values in found}
    return {name: renamed[name].to_numpy() for name in _KEPT_STATS if name in renamed}
