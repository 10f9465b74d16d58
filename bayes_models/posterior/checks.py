"""Predictive checks: each model's test quantities on the data and on replicates."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_models.em.climb import Params
from bayes_models.inference.model import Model, Statistic
from bayes_models.inputs.data import Data
from bayes_models.numerics.tuples import unstack
from bayes_models.support.aliases import Figure, Rng
from bayes_models.support.options import check_count, own_stream, tails

N_REPLICATES = 200  # enough to place a quantity in a tail of 1%
N_PRIOR_DRAWS = 500  # as in PyMC
# A check takes about this many cells, within these numbers of rows, and so about a second.
_MOST_CELLS, _ROWS = 300_000, (300, 10_000)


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
            lower, upper = np.quantile(replicated, tails(), axis=0)
            above = (np.sign(replicated - statistic.values).mean(axis=0) + 1) / 2
            columns = {"observed": statistic.values, "lower": lower, "upper": upper}
            tables[statistic.name] = pd.DataFrame(columns, statistic.labels).assign(p_value=above)
        return pd.concat(tables, names=["statistic", "label"])

    def plot(self) -> Figure:
        """Each observed quantity against the range of its replicates."""
        from bayes_models.report.figures import plot_checks

        return plot_checks(self.observed, self.replicated, self.kind)

    def __repr__(self) -> str:
        return repr(self.table)

    def _repr_html_(self) -> str:
        return self.table._repr_html_()


def predictive_check(kind: str, model: Model, draws: list, data: Data, rng: Rng) -> PredictiveCheck:
    """Large data are checked on a random subset of rows, with replicates of that same size.

    Which cells are missing may depend on the observed ones, so replicates with the same holes would
    differ from the data under a true model. A posterior check instead compares whole replicates
    with the data as completed by the same draw (Gelman and others 2005).
    """
    data = data.subsample(int(np.clip(_MOST_CELLS // data.width, *_ROWS)), rng)
    completes = kind == "posterior" and data.missing().any()
    reference = model.complete(draws[0], data, rng) if completes else data

    def measured(tables: Iterable[Data]) -> list[np.ndarray]:
        found = [model.statistics(table, reference) for table in tables]
        return [np.array([each.values for each in same]) for same in zip(*found, strict=True)]

    replicated = measured(model.simulate(params, reference, rng) for params in draws)
    observed = model.statistics(reference, reference)
    if completes:
        for index, values in enumerate(measured(model.complete(p, data, rng) for p in draws)):
            observed[index] = observed[index]._replace(values=values.mean(axis=0))
            replicated[index] -= values - values.mean(axis=0)
    return PredictiveCheck(kind, observed, replicated, data.n_rows)


def prior_draws(model: Model, n_draws: int, seed: int) -> Params:
    """From the graph's own priors."""
    import pymc as pm

    with pm.Model(coords=model.coords(), model=None):
        variables = model.add_priors()
    values = pm.draw(list(variables.values()), n_draws, seed, mode="FAST_COMPILE")
    return model.from_named(dict(zip(variables, values, strict=True)))


def prior_check(model: Model, data: Data, n_draws: int, seed: int) -> PredictiveCheck:
    check_count("draws", n_draws, least=2)
    draws = unstack(prior_draws(model, n_draws, seed))
    return predictive_check("prior", model, draws, data, own_stream(seed))
