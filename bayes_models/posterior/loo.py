"""Quantities with a value for every draw and row, computed a block of rows at a time."""

from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from bayes_models.em.climb import Params
from bayes_models.inference.model import Model
from bayes_models.inputs.data import Data, units_of
from bayes_models.inputs.design import Design, covariance_of_total
from bayes_models.inputs.source import WORKING_CELLS, cut_data
from bayes_models.posterior.own_draws import flat, table_of
from bayes_models.support.aliases import LOO, Dataset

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


def psis_loo(
    model: Model, draws: list[Params], data: Data, relative_ess: float, design: Design | None
) -> LOO:
    """ArviZ's PSIS-LOO on each distinct row once. A row of weight w stands for w rows, each left
    out in turn, so a table of counts gives what its expanded table would."""
    distinct, place = data.distinct()
    found = _pointwise(log_likelihood_blocks(model, draws, distinct), relative_ess)[:, place]
    loo = _result(
        found, weights := data.unit_weights(), data.unit, data.labels_of_units(), len(draws)
    )
    if design is not None:
        terms = found[:1].T - loo.elpd / weights.sum()
        loo.se = covariance_of_total(terms, data, design).item() ** 0.5
    return loo


def own_loo(terms: Dataset, data: Data, relative_ess: float) -> LOO:
    """Of a user's log-likelihood. A row is left out with all that was observed on it, and any
    other observation on its own."""
    labels, by_row, others = data.labels_of_units(), [], dict[str, pd.Series]()
    for name, variable in terms.data_vars.items():
        values = flat(variable)
        dims = [dim for dim in variable.dims if dim not in {"chain", "draw"}]
        is_row = dims and (dims[0] == data.unit or str(dims[0]).startswith(f"{name}_dim_"))
        if is_row and values.shape[1] == len(labels):
            by_row.append(values.reshape(*values.shape[:2], -1).sum(axis=2))
        else:
            others |= table_of(terms[[name]]).to_dict("series")
    columns = [sum(by_row)] * bool(by_row) + [each.to_numpy()[:, None] for each in others.values()]
    if others:
        labels = np.array([*map(str, labels if by_row else []), *others])
    values = np.hstack(columns).T
    found = _pointwise(np.array_split(values, 1 + values.size // _CELLS_PER_BLOCK), relative_ess)
    unit = "observation" if others else data.unit
    return _result(found, np.ones(len(values)), unit, labels, values.shape[1])


def _pointwise(blocks: Iterable[np.ndarray], relative_ess: float) -> np.ndarray:
    """Each unit's elpd, Pareto k and penalty."""
    from arviz_stats.base import array_stats

    return np.hstack([array_stats.loo(block[:, None, :], r_eff=relative_ess) for block in blocks])


def _result(
    found: np.ndarray, weights: np.ndarray, unit: str, labels: np.ndarray, n_draws: int
) -> LOO:
    import arviz as az
    import xarray as xr

    if repeats := not (weights % 1).any() and weights.sum() <= _CELLS_PER_BLOCK:
        each = np.repeat(np.arange(len(weights)), weights.astype(int))
        found, labels, weights = found[:, each], labels[each], np.ones(len(each))
    elpd, pareto_k, penalty = found
    total, good_k = weights @ elpd, min(1 - 1 / np.log10(n_draws), 0.7)

    def by_unit(values: np.ndarray, name: str) -> xr.DataArray:
        return xr.DataArray(values, {unit: labels}, name=name)

    kind = az.ELPDDataLOO
    if not repeats:
        from bayes_models.posterior.weighted_loo import WeightedLOO as kind

    return kind(
        elpd=float(total),
        se=float(np.sqrt(weights @ (elpd - total / weights.sum()) ** 2)),
        p=float(weights @ penalty),
        n_samples=n_draws,
        n_data_points=len(elpd),
        scale="log",
        warning=bool((pareto_k > good_k).any()),
        good_k=good_k,
        elpd_i=by_unit(elpd, "elpd_i"),
        pareto_k=by_unit(pareto_k, "pareto_k"),
        p_loo_i=by_unit(penalty, "p_loo_i"),
    )
