"""The groups of a posterior's ArviZ object."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from bayes_models.em.climb import Params
from bayes_models.family import Family, Named
from bayes_models.inputs.data import Data
from bayes_models.posterior.pointwise import log_likelihood_blocks

if TYPE_CHECKING:
    import xarray as xr


def dataset(
    family: Family,
    values: Named,
    n_chains: int | None,
    dims: Mapping[str, tuple[str, ...]] | None = None,
) -> "xr.Dataset":
    """Label arrays whose first axis runs through the chains, or that have none for ``None``."""
    import xarray as xr

    dims, variables = family.dims() if dims is None else dims, {}
    for name, array in values.items():
        lead = () if n_chains is None else ("chain", "draw")
        if n_chains is not None:
            array = array.reshape(n_chains, len(array) // n_chains, *array.shape[1:])
        variables[name] = ((*lead, *dims.get(name, ())), array.copy())
    unlabelled, coords = xr.Dataset(variables), family.coords()
    sizes = unlabelled.sizes.items()
    labelled = unlabelled.assign_coords(
        {dim: coords.get(str(dim), np.arange(n)) for dim, n in sizes}
    )
    return labelled if n_chains is None else labelled.assign_attrs(sample_dims=["chain", "draw"])


def observed_data(family: Family, data: Data) -> "xr.Dataset":
    name, values = family.observed(data)
    return dataset(family, {name: values}, None)


def log_likelihood(family: Family, draws: list[Params], n_chains: int, data: Data) -> "xr.Dataset":
    distinct, place = data.distinct()
    values = np.concatenate(list(log_likelihood_blocks(family, draws, distinct)))[place].T
    name = family.observed(data.rows(slice(1)))[0]
    return dataset(
        family, {name: values}, n_chains, {name: ("row" if data.groups is None else "group",)}
    )


def posterior_predictive(
    family: Family, draws: list[Params], n_chains: int, data: Data, rng: np.random.Generator
) -> "xr.Dataset":
    replicates = [family.observed(family.simulate(params, data, rng)) for params in draws]
    return dataset(
        family, {replicates[0][0]: np.array([values for _, values in replicates])}, n_chains
    )
