"""A posterior as an ArviZ object."""

import warnings
from collections.abc import Collection
from functools import partial

import numpy as np
import pandas as pd

from bayes_models.inference.fit import Draws, Fit, Sampled
from bayes_models.inference.model import Model, Named
from bayes_models.numerics.tuples import unstack
from bayes_models.posterior.loo import log_likelihood_blocks
from bayes_models.support.aliases import Dataset, DataTree
from bayes_models.support.memory import require_memory
from bayes_models.support.options import check_choice, own_stream

BIG_GROUPS = ("log_likelihood", "posterior_predictive")
MOST_CELLS_UNASKED, MOST_CELLS_SAVED = 20_000_000, 4_000_000  # 160 MB in memory; 32 MB in a file
_SENSITIVE = 0.05  # ArviZ's threshold


def _dataset(
    model: Model, values: Named, n_chains: int | None, dims: dict | None = None
) -> Dataset:
    """Label arrays whose first axis runs through the chains, or that have none for ``None``."""
    import xarray as xr

    dims, variables, coords = model.dims() if dims is None else dims, {}, model.coords()
    for name, array in values.items():
        lead = () if n_chains is None else ("chain", "draw")
        if n_chains is not None:
            array = array.reshape(n_chains, len(array) // n_chains, *array.shape[1:])
        variables[name] = ((*lead, *dims.get(name, ())), array.copy())
    sizes = (unlabelled := xr.Dataset(variables)).sizes.items()
    labelled = unlabelled.assign_coords({dim: coords.get(str(dim), range(n)) for dim, n in sizes})
    return labelled if n_chains is None else labelled.assign_attrs(sample_dims=["chain", "draw"])


def tree(model: Model, sampled: Sampled, values: Named, **more: Dataset) -> DataTree:
    import xarray as xr

    extra = {name: array.ravel() for name, array in sampled.extra.items()}
    stats = {name: array.ravel() for name, array in sampled.stats.items()}
    groups = {"posterior": values | extra, "sample_stats": stats}
    labelled = {name: _dataset(model, own, sampled.n_chains) for name, own in groups.items() if own}
    return xr.DataTree.from_dict(labelled | more)


def big_groups(draws: Draws, most: float = np.inf) -> dict[str, float]:
    """The sizes of those that can be made, and hold at ``most`` so many numbers."""
    if (data := draws.data) is None or (data.weights % 1).any():
        return {}
    sizes = data.unit_weights().sum(), data.weights.sum() * data.rows(slice(1)).missing().size
    totals = zip(BIG_GROUPS, draws.n_draws * np.array(sizes), strict=True)
    return {name: total for name, total in totals if total <= most}


def log_prior(model: Model, sampled: Sampled) -> Dataset:
    values = np.array([model.graph_log_prior(params) for params in unstack(sampled.draws)])
    return _dataset(model, {"prior": values}, sampled.n_chains)


def inference_data(fit: Fit, draws: Draws, include: Collection[str]) -> DataTree:
    model, sizes, more = fit.model, big_groups(draws), {}
    for name in include:
        check_choice("An entry of include", name, BIG_GROUPS)
        if name not in sizes:
            raise ValueError(f"{name} needs rows in memory with whole-number weights. Use loo().")
        way_out = "Use loo() and posterior_predictive(), which work in blocks."
        require_memory(3 * sizes[name], f"The {name} group", way_out)
    if (data := draws.data) is not None:
        if sizes and (include or data.weights.sum() * data.width <= MOST_CELLS_UNASKED):
            data = data.expanded() or data
        (name, observed), each = model.observed(data), unstack(draws.params) if include else []
        label = partial(_dataset, model, n_chains=draws.sampled.n_chains)
        more["observed_data"] = _dataset(model, {name: observed}, None)
        if "log_likelihood" in include:
            (distinct, place), unit = data.distinct(), "row" if data.groups is None else "group"
            values = np.concatenate(list(log_likelihood_blocks(model, each, distinct)))[place].T
            more["log_likelihood"] = label({name: values}, dims={name: (unit,)})
        if "posterior_predictive" in include:
            rng = own_stream(fit.outcome.seed)
            replicates = [model.observed(model.simulate(params, data, rng))[1] for params in each]
            more["posterior_predictive"] = label({name: np.array(replicates)})
    if draws.sampled.settings:  # only then are the priors known to be the model's own
        more["log_prior"] = log_prior(model, draws.sampled)
    return tree(model, draws.sampled, draws.values, **more)


def sensitivity(model: Model, sampled: Sampled, values: pd.DataFrame, totals: list) -> pd.DataFrame:
    """ArviZ's power scaling of some columns of draws, given each draw's total log-likelihood."""
    import arviz as az
    import xarray as xr

    label = partial(_dataset, model, n_chains=sampled.n_chains, dims={"value": ("entry",)})
    posterior = label({"value": values.to_numpy()})
    groups = {"posterior": posterior, "log_prior": log_prior(model, sampled)}
    whole = xr.DataTree.from_dict(groups | {"log_likelihood": label({"total": np.array(totals)})})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "DataTree.ds is deprecated")  # within ArviZ
        found = {name: az.psense(whole, group=name)["value"] for name in ("prior", "likelihood")}
    table = pd.DataFrame(found, values.columns)
    sensitive, informed = table["prior"] >= _SENSITIVE, table["likelihood"] >= _SENSITIVE
    words = ["potential prior-data conflict", "potential strong prior / weak likelihood"]
    return table.assign(diagnosis=np.select([sensitive & informed, sensitive], words, ""))
