"""The PyMC graphs of the latent class models (PRML 9.47-9.48; exercise 9.19)."""

from typing import TYPE_CHECKING

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayes_models.families.graphs import (
    choose_components,
    log_mixing_weights,
    of_chosen,
    with_holes,
)
from bayes_models.inputs.data import Data

if TYPE_CHECKING:
    from bayes_models.families.latent_class.bernoulli import BernoulliFamily
    from bayes_models.families.latent_class.family import CategoricalFamily


def bernoulli_mixture(family: "BernoulliFamily", data: Data) -> pm.Model:
    with pm.Model(coords={**family.coords(), "row": range(data.n_rows)}) as model:
        log_weights = log_mixing_weights(family.gate, data)
        zeros, ones = family.concentration.reshape(-1, 2).T
        means = pm.Beta("means", ones, zeros, dims=("component", "item"))
        _observe(family, data, log_weights, pt.stack([1 - means, means], axis=-1))
    return model


def categorical_mixture(family: "CategoricalFamily", data: Data) -> pm.Model:
    n_classes, sizes = family.n_components, family.sizes
    with pm.Model(coords={**family.coords(), "row": range(data.n_rows)}) as model:
        log_weights = log_mixing_weights(family.gate, data)
        # One Dirichlet for all items of a size. Levels that an item lacks keep probability 0.
        table = pt.zeros((n_classes, len(sizes), sizes.max()))
        for size in np.unique(sizes):
            items = np.flatnonzero(sizes == size)
            levels = family.bounds[items, None] + np.arange(size)
            alpha = np.tile(family.concentration[levels], (n_classes, 1, 1))
            block = pm.Dirichlet(f"items_of_{size}_levels", alpha) if size > 1 else 1.0
            table = table[:, items, :size].set(block)
        item, level = np.nonzero(np.arange(sizes.max()) < sizes[:, None])
        pm.Deterministic("probabilities", table[:, item, level], dims=("component", "response"))
        _observe(family, data, log_weights, table)
    return model


def _observe(family: "CategoricalFamily", data: Data, log_weights: Tensor, table: Tensor) -> None:
    """Rows of level numbers, given a (class, item, level) table of probabilities."""
    name, values = family.observed(data)
    n_levels = int(family.sizes.max())
    exists = np.arange(n_levels) < family.sizes[:, None]

    def logp(value: Tensor, log_weights: Tensor, table: Tensor, count: Tensor) -> Tensor:
        chosen = pt.eq(value[..., None], np.arange(n_levels))  # all false where a cell is NaN
        chosen = pt.join_dims(chosen.astype("float64"), -2, 2)
        log_table = pt.join_dims(pt.log(table + ~exists), -2, 2)
        log_classes = chosen @ log_table.reshape((family.n_components, exists.size)).T  # 9.48
        return count * pt.logsumexp(log_weights + log_classes, axis=-1)  # 9.47

    pm.CustomDist(
        name,
        log_weights,
        table,
        data.weights,
        logp=logp,
        random=_random_rows,
        signature="(k),(k,d,l),()->(d)",
        dtype="float64" if values.dtype.kind == "f" else "int64",
        observed=with_holes(name, values, ("row", "item")),
        dims=("row", "item"),
    )


def _random_rows(
    log_weights: np.ndarray,
    table: np.ndarray,
    count: np.ndarray,
    rng: np.random.Generator,
    size: tuple[int, ...] | None,
) -> np.ndarray:
    own = of_chosen(choose_components(log_weights, size, rng), table, core_ndim=3)
    return (rng.random((*own.shape[:-1], 1)) > own.cumsum(axis=-1)[..., :-1]).sum(axis=-1)
