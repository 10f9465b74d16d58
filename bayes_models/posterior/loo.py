"""Quantities with a value for every draw and row, computed a block of rows at a time."""

from collections.abc import Iterator

import numpy as np

from bayes_models.em.climb import Params
from bayes_models.inference.model import Model
from bayes_models.inputs.data import Data, units_of
from bayes_models.inputs.source import WORKING_CELLS, cut_data
from bayes_models.support.aliases import LOO

_CELLS_PER_BLOCK = 4 * WORKING_CELLS  # each block costs a call for every draw


def log_likelihood_blocks(model: Model, draws: list[Params], data: Data) -> Iterator[np.ndarray]:
    """(units, draws) arrays, in the order of the rows or groups."""
    size = max(_CELLS_PER_BLOCK // len(draws), 1)
    if data.groups is None:
        blocks = iter(cut_data(data, size))
    else:
        batch = units_of(data.groups)[1] // size
        blocks = (data.rows(batch == index) for index in range(batch.max() + 1))
    for block in blocks:
        rows = model.prepare(block)
        yield np.array([model.pointwise(params, rows) for params in draws]).T


def psis_loo(model: Model, draws: list[Params], data: Data, relative_ess: float) -> LOO:
    """ArviZ's PSIS-LOO on each distinct row once. A row of weight w stands for w rows, each left
    out in turn, so a table of counts gives what its expanded table would."""
    import arviz as az
    import xarray as xr
    from arviz_stats.base import array_stats

    distinct, place = data.distinct()
    blocks = log_likelihood_blocks(model, draws, distinct)
    parts = [array_stats.loo(block[:, None, :], r_eff=relative_ess) for block in blocks]
    elpd, pareto_k, penalty = (np.concatenate(part)[place] for part in zip(*parts, strict=True))
    weights = data.unit_weights()
    if repeats := not (weights % 1).any() and weights.sum() <= _CELLS_PER_BLOCK:
        each = np.repeat(np.arange(len(elpd)), weights.astype(int))
        elpd, pareto_k, penalty = elpd[each], pareto_k[each], penalty[each]
        weights = np.ones(len(elpd))
    total, good_k = weights @ elpd, min(1 - 1 / np.log10(len(draws)), 0.7)
    unit = "row" if data.groups is None else "group"

    def by_unit(values: np.ndarray, name: str) -> xr.DataArray:
        return xr.DataArray(values, {unit: np.arange(len(values))}, name=name)

    kind = az.ELPDDataLOO
    if not repeats:
        from bayes_models.posterior.weighted_loo import WeightedLOO as kind

    return kind(
        elpd=float(total),
        se=float(np.sqrt(weights @ (elpd - total / weights.sum()) ** 2)),
        p=float(weights @ penalty),
        n_samples=len(draws),
        n_data_points=len(elpd),
        scale="log",
        warning=bool((pareto_k > good_k).any()),
        good_k=good_k,
        elpd_i=by_unit(elpd, "elpd_i"),
        pareto_k=by_unit(pareto_k, "pareto_k"),
        p_loo_i=by_unit(penalty, "p_loo_i"),
    )
