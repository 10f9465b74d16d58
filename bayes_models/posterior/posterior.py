"""The ``Posterior``: aligned draws, and everything that is read from them."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np
import pandas as pd

from bayes_models.em.climb import Params, Rows, evaluate
from bayes_models.inference.fit import Draws, Fit, Sampled
from bayes_models.inference.model import ROWS_IN_A_FIGURE, Model
from bayes_models.inference.standard_errors import flatten
from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.data import Chunk, Data, Given
from bayes_models.inputs.source import cut_data, in_memory
from bayes_models.inputs.table import TableLike
from bayes_models.numerics.tuples import unstack
from bayes_models.posterior import arviz_groups, diagnostics
from bayes_models.posterior.arviz_groups import big_groups
from bayes_models.posterior.checks import N_REPLICATES, PredictiveCheck, predictive_check
from bayes_models.posterior.comparison import comparison_table
from bayes_models.posterior.loo import psis_loo
from bayes_models.predictions.base import Predictions, filled
from bayes_models.support import options
from bayes_models.support.aliases import LOO, DataTree, Figure, FilePath
from bayes_models.support.options import Seed, check_count, own_stream

_PREDICTION_DRAWS = 500  # their mean is within a twentieth of a posterior sd
_MOST_REPORTED_LOO_ROWS = 2500  # ArviZ takes about a second for so many


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Predictions):
    """Draws from a model's posterior, aligned with its EM fit. It never changes.

    It has its estimator's prediction methods, which here average over 500 of the draws.

    Attributes
    ----------
    idata : xarray.DataTree
        An ordinary ArviZ object, with the aligned draws. It has ``log_likelihood`` and
        ``posterior_predictive`` while each holds under 20 million numbers.
    raw : xarray.DataTree
        The draws as sampled.
    """

    _record: Fit
    _draws: Draws
    _blocks: Blocks[Rows] | None

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclass(frozen=True, eq=False, repr=False)(cls)  # freezing is not inherited

    @classmethod
    def _aligned(cls, fit: Fit, blocks: Blocks[Rows], data: Data | None, sampled: Sampled) -> Self:
        model, point = fit.model, fit.point_on(blocks)
        assert point is not None
        params = model.align(sampled.draws, point)
        values = raw = model.named(params, blocks)
        if not all(map(np.array_equal, params, sampled.draws)):
            raw = model.named(sampled.draws, blocks)
        rivals = diagnostics.unvisited_rivals(fit, point, blocks, values)
        return cls(fit, Draws(sampled, params, values, raw, data, *rivals), blocks)

    def _with_warning(self) -> Self:
        if not (verdict := self.diagnose()).ok:
            options.warn(" ".join([verdict.headline(), *verdict.problems]), stacklevel=3)
        return self

    @property
    def _fit(self) -> Fit:
        return self._record

    @cached_property
    def _each_draw(self) -> list[Params]:
        return unstack(self._draws.params)

    def _prediction_draws(self) -> list[Params]:
        return unstack(self._draws.params, _PREDICTION_DRAWS)

    @cached_property
    def _convergence(self) -> pd.DataFrame:
        return diagnostics.convergence_table(self._model, self._draws)

    def _table_of_draws(self) -> pd.DataFrame:
        labels = self._convergence.index
        return pd.DataFrame(flatten(self._draws.values), columns=labels, copy=False)

    @cached_property
    def raw(self) -> DataTree:
        return arviz_groups.tree(self._model, self._draws.sampled, self._draws.raw_values)

    @cached_property
    def idata(self) -> DataTree:
        return self.to_idata([*big_groups(self._draws, arviz_groups.MOST_CELLS_UNASKED)])

    def to_idata(self, include: Sequence[str] = arviz_groups.BIG_GROUPS) -> DataTree:
        """A new ArviZ object, at any size. Weighted rows are repeated.

        Parameters
        ----------
        include : list of str
            Of ``log_likelihood`` (chain, draw, N) and ``posterior_predictive`` (chain, draw, N, D).
        """
        return arviz_groups.inference_data(self._fit, self._draws, include)

    def diagnose(self) -> diagnostics.Diagnosis:
        """Whether the draws can be trusted (``ok``); if not, ``problems`` say what to do."""
        return diagnostics.diagnose(self._fit, self._draws, self._convergence)

    def compare(self, prob: float = options.PROB) -> pd.DataFrame:
        """EM's estimate and standard error beside the posterior.

        Parameters
        ----------
        prob : float
            Of the interval from ``lower`` to ``upper``.

        Returns
        -------
        DataFrame with a row for each entry of each parameter
            ``z`` is their difference in posterior sds, and ``note`` says how the two part.
        """
        options.check_probability("prob", prob)
        tables = self._fit.best_summary(), self._table_of_draws(), self._convergence
        return comparison_table(*tables, self._fit.outcome.count, prob)

    def loo(self) -> LOO:
        """PSIS leave-one-out by row (by group for a grouped fit), for ``az.compare``."""
        return copy.copy(self._loo)

    @cached_property
    def _loo(self) -> LOO:
        return self._loo_of(in_memory(self._draws.data, "LOO"))

    def _loo_of(self, data: Data) -> LOO:
        relative_ess = self._convergence["ess_bulk"].mean() / self._draws.n_draws
        return psis_loo(self._model, self._each_draw, data, relative_ess)

    def posterior_predictive(
        self, draws: int = N_REPLICATES, random_state: Seed = 0
    ) -> PredictiveCheck:
        """The model's test quantities on the data and on replicates.

        Parameters
        ----------
        draws : int
            The number of replicates.
        random_state : int or Generator
        """
        check_count("draws", draws, least=2)
        data, rng = in_memory(self._draws.data, "A predictive check"), self._generator(random_state)
        some = unstack(self._draws.params, draws)
        return predictive_check("posterior", self._model, some, data, rng)

    def sensitivity(self) -> pd.DataFrame:
        """ArviZ's power-scaling sensitivity of the aligned parameters.

        Returns
        -------
        DataFrame with a row for each entry, and ``prior``, ``likelihood`` and ``diagnosis``
        """
        model, sampled, blocks = self._model, self._draws.sampled, self._blocks
        if not sampled.settings:
            raise ValueError(
                "These draws come from your own graph: use pm.compute_log_prior on it."
            )
        if blocks is None:
            data = in_memory(self._draws.data, "A loaded posterior's sensitivity")
            blocks = cut_data(data, model.block_rows).map(model.prepare)
        totals = evaluate(partial(_total_log_likelihood, model), self._each_draw, blocks)
        labels = self.compare().dropna(subset="z").index.drop("rank", errors="ignore")
        return arviz_groups.sensitivity(model, sampled, self._table_of_draws()[labels], totals)

    def plot(self) -> Figure:
        """The model's own figure, with the posterior's means and intervals."""
        _, params, values, _, data, *_ = self._draws
        rows = data and data.subsample(ROWS_IN_A_FIGURE, own_stream(0))
        return self._model.plot({name: a.mean(axis=0) for name, a in values.items()}, params, rows)

    def plot_compare(self, var_names: Sequence[str] | str | None = None, most: int = 12) -> Figure:
        """EM's estimate and standard error on each posterior.

        Parameters
        ----------
        var_names : list of str, optional
        most : int
            The number of panels. They show the entries on which the two differ most.
        """
        from bayes_models.report.figures import plot_comparison

        table = self.compare().dropna(subset="z").drop_duplicates(["em", "mean"])
        if var_names is not None:
            names = [var_names] if isinstance(var_names, str) else var_names
            for name in names:
                options.check_choice("An entry of var_names", name, self._draws.values)
            table = table[table.index.str.split("[").str[0].isin(names)]
        worst = (table["z"].abs() + (table["note"] != "")).nlargest(most).index
        return plot_comparison(table[table.index.isin(worst)], self._table_of_draws())

    def report(self, path: FilePath) -> None:
        """Write the whole workflow as one self-contained HTML page.

        Parameters
        ----------
        path : str or Path
        """
        from bayes_models.report.posterior_page import PosteriorPage

        page, data = PosteriorPage(self._fit, self._draws.sampled, self.plot()), self._draws.data
        page.add_comparison(self.compare(), self.plot_compare(most=9))
        page.add_sampler(self._table_of_draws(), self._convergence["ess_bulk"])
        if data is None:
            page.section("Checks", "Predictive checks and LOO need the rows, which stay on Dask.")
        else:
            check, most = self.posterior_predictive(), _MOST_REPORTED_LOO_ROWS
            page.add_checks(check.table["p_value"], check.observed, check.n_rows, check.plot())
            is_whole = "_loo" in vars(self) or len(data.distinct()[0].unit_weights()) <= most
            loo = self._loo if is_whole else self._loo_of(data.subsample(most, own_stream(0)))
            page.add_loo(loo, is_whole)
        page.finish(self.diagnose()._repr_html_(), path)

    def save(self, path: FilePath) -> None:
        """Write one netCDF file for ``bm.load`` or ArviZ. It includes the coded training rows.

        Parameters
        ----------
        path : str or Path
        """
        from bayes_models.storage.file import save

        small = big_groups(self._draws, arviz_groups.MOST_CELLS_SAVED)
        save(path, self._fit, self._draws, self.to_idata([*small.keys() & {"log_likelihood"}]))

    def __repr__(self) -> str:
        n_chains = self._draws.sampled.n_chains
        size = f"{n_chains} chains of {self._draws.n_draws // n_chains:,} draws"
        return f"Posterior({self._model.describe().title}; {size})"

    def _repr_html_(self) -> str:
        from bayes_models.report.cards import table_card

        return table_card(repr(self), self.compare(), self.diagnose()._repr_html_())


class ImputingPosterior(Posterior):
    def imputations(
        self,
        X: TableLike,
        n_imputations: int = 5,
        random_state: Seed = None,
        *,
        covariates: TableLike | None = None,
        groups: TableLike | None = None,
    ) -> list[TableLike]:
        """Multiple imputation: completed copies of X, each from another draw of the parameters.

        Parameters
        ----------
        X, covariates, groups
            N rows, as for ``fit``.
        n_imputations : int
        random_state : int or Generator, optional

        Returns
        -------
        list of tables of shape (N, D), in the form that X came in
        """
        check_count("n_imputations", n_imputations)
        if hasattr(X, "__dask_graph__"):
            in_memory(None, "Multiple imputation")
        source = self._open(Given(X, covariates=covariates, groups=groups))
        model, rng, n_draws = self._model, self._generator(random_state), self._draws.n_draws

        def completed(index: int, chunk: Chunk) -> TableLike:
            data = model.code(chunk)
            return filled(model, chunk, data, model.complete(self._each_draw[index], data, rng))

        picked = rng.choice(n_draws, n_imputations, n_imputations > n_draws)
        return [source.per_table(partial(completed, index)) for index in picked]


def _total_log_likelihood(model: Model, params: Params, rows: Rows) -> float:
    return rows.weights @ model.pointwise(params, rows)
