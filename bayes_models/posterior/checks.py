"""Predictive checks: each family's test quantities on the data and on replicates."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_models.em.climb import Params
from bayes_models.family import Family, Statistic
from bayes_models.inputs.data import Data
from bayes_models.numerics.tuples import unstack
from bayes_models.options import check_count, own_stream

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_CELLS = 300_000
_MOST_ROWS = 10_000


@dataclass(frozen=True)
class PredictiveCheck:
    """Observed test quantities, and for each an array of (replicates, labels)."""

    kind: str
    observed: list[Statistic]
    replicated: list[np.ndarray]
    n_rows: int

    @property
    def table(self) -> pd.DataFrame:
        """The 89% range of the replicates, and the share of them above the observed value."""
        tables = {}
        for statistic, replicated in zip(self.observed, self.replicated, strict=True):
            lower, upper = np.quantile(replicated, [0.055, 0.945], axis=0)
            above = (np.sign(replicated - statistic.values).mean(axis=0) + 1) / 2
            columns = {
                "observed": statistic.values,
                "lower": lower,
                "upper": upper,
                "p_value": above,
            }
            tables[statistic.name] = pd.DataFrame(columns, index=statistic.labels)
        return pd.concat(tables, names=["statistic", "label"])

    def plot(self) -> "Figure":
        from bayes_models.report.figures import plot_checks

        return plot_checks(self.observed, self.replicated, self.kind)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()


def predictive_check(
    kind: str, family: Family, draws: list[Params], data: Data, rng: np.random.Generator
) -> PredictiveCheck:
    """Large data are checked on a random subset of rows, with replicates of that same size.

    Which cells are missing may depend on the observed ones, so replicates with the same holes would
    differ from the data under a true model. A posterior check instead compares whole replicates
    with the data as completed by the same draw (Gelman and others 2005).
    """
    data = data.subsample(int(np.clip(_MOST_CELLS // data.values.shape[1], 300, _MOST_ROWS)), rng)
    completes = kind == "posterior" and data.missing().any()
    reference = family.complete(draws[0], data, rng) if completes else data

    def measured(tables: Iterable[Data]) -> list[np.ndarray]:
        found = [family.statistics(table, reference) for table in tables]
        return [np.array([each.values for each in same]) for same in zip(*found, strict=True)]

    replicated = measured(family.simulate(params, reference, rng) for params in draws)
    observed = family.statistics(reference, reference)
    if completes:
        for index, values in enumerate(measured(family.complete(p, data, rng) for p in draws)):
            observed[index] = observed[index]._replace(values=values.mean(axis=0))
            replicated[index] -= values - values.mean(axis=0)
    return PredictiveCheck(kind, observed, replicated, data.n_rows)


def prior_check(family: Family, data: Data | None, n_draws: int, seed: int) -> PredictiveCheck:
    """The parameters are drawn from the graph's own priors."""
    import pymc as pm

    check_count("draws", n_draws, least=2)
    data = require_rows(data)
    model = family.graph(data.rows(slice(2)))
    names = [
        name for name in family.dims() if name in model and model[name] not in model.observed_RVs
    ]
    values = pm.draw(
        [model[name] for name in names], n_draws, random_seed=seed, mode="FAST_COMPILE"
    )
    draws = unstack(family.from_named(dict(zip(names, values, strict=True))))
    return predictive_check("prior", family, draws, data, own_stream(seed))


def require_rows(data: Data | None) -> Data:
    if data is None:
        raise ValueError("This needs the rows themselves, which stay on Dask. Fit X.compute().")
    return data
