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
from bayes_models.inference.intervals import stating
from bayes_models.inference.model import ROWS_IN_A_FIGURE, Model
from bayes_models.inference.standard_errors import all_labels, flatten
from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.data import Data, Given
from bayes_models.inputs.source import cut_data, in_memory
from bayes_models.inputs.table import TableLike
from bayes_models.numerics.tuples import unstack
from bayes_models.posterior import arviz_groups, diagnostics, own_draws
from bayes_models.posterior.alignment import aligned
from bayes_models.posterior.arviz_groups import BIG_GROUPS, Groups
from bayes_models.posterior.checks import N_REPLICATES, PredictiveCheck, predictive_check
from bayes_models.posterior.comparison import comparison_table
from bayes_models.posterior.loo import own_loo, psis_loo
from bayes_models.predictions.base import Predictions
from bayes_models.support import options
from bayes_models.support.aliases import LOO, DataTree, Figure, FilePath
from bayes_models.support.memory import require_memory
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
        return cls(*aligned(fit, blocks, data, sampled), blocks)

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

    @property
    def _has_rows(self) -> bool:
        return self._groups.blocks is not None

    def _training_blocks(self) -> Blocks[Rows]:
        if self._groups.blocks is None:
            raise ValueError("This posterior was sampled on Dask, and its file holds no rows.")
        return self._groups.blocks

    def _training_rows(self) -> Data | None:
        return self._draws.data

    @cached_property
    def _convergence(self) -> pd.DataFrame:
        return diagnostics.convergence_table(self._table_of_draws(), self._draws.sampled.n_chains)

    def _table_of_draws(self) -> pd.DataFrame:
        """With the variables of any extension."""
        values, extension = self._draws.values, self._groups.extension
        groups, prefix = extension.groups, extension.prefix
        table = pd.DataFrame(flatten(values), columns=all_labels(self._model, values), copy=False)
        theirs = [
            name
            for name in groups.get("posterior", ())
            if str(name).removeprefix(prefix) not in values
        ]
        return table.join(own_draws.table_of(groups["posterior"][theirs])) if theirs else table

    @cached_property
    def _groups(self) -> Groups:
        blocks, data, model = self._blocks, self._draws.data, self._model
        if blocks is None and data is not None:
            blocks = cut_data(data, model.block_rows).map(model.prepare)
        return Groups(self._fit, self._draws, blocks)

    @cached_property
    def raw(self) -> DataTree:
        return self._groups.tree(self._draws.raw_values, "raw")

    @cached_property
    def idata(self) -> DataTree:
        small = self._groups.sizes(arviz_groups.MOST_CELLS_UNASKED)
        return self.to_idata([name for name in BIG_GROUPS if name in small])

    def to_idata(self, include: Sequence[str] | None = None) -> DataTree:
        """A new ArviZ object, at any size. Rows with whole-number weights are repeated.

        Parameters
        ----------
        include : list of str, optional
            Of ``log_likelihood`` (chain, draw, N), ``posterior_predictive`` (chain, draw, N, D),
            and ``prior`` and ``prior_predictive``, which have 500 draws. By default all that
            this posterior can have.
        """
        return self._groups.whole([*self._groups.sizes()] if include is None else include)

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
            ``z`` is their difference in posterior sds, and ``note`` says how the two part. The
            variables of an extended graph have no EM estimate.
        """
        options.check_probability("prob", prob)
        summary, draws = self._fit.best_summary(), self._table_of_draws()
        theirs = draws.columns[sum(each[0].size for each in self._draws.values.values()) :]
        summary = summary.reindex([*summary.index, *theirs]) if len(theirs) else summary
        table = comparison_table(summary, draws, self._convergence, self._fit.outcome.count, prob)
        return stating(table, prob, self._fit.outcome.design)

    def loo(self, var_name: str | None = None) -> LOO:
        """PSIS leave-one-out by row (by group for a grouped fit), for ``az.compare``.

        Parameters
        ----------
        var_name : str, optional
            One observed variable of an extended graph. By default a row is left out with all that
            was observed on it.
        """
        if var_name is None:
            return copy.copy(self._loo)
        return self._loo_of(in_memory(self._draws.data, "LOO"), var_name)

    @cached_property
    def _loo(self) -> LOO:
        return self._loo_of(in_memory(self._draws.data, "LOO"))

    def _loo_of(self, data: Data, var_name: str | None = None) -> LOO:
        relative_ess = self._convergence["ess_bulk"].mean() / self._draws.n_draws
        extension = self._groups.extension
        if extension.unscored:
            raise ValueError(extension.unscored)
        terms, ours = extension.groups.get("log_likelihood"), self._model.observed(data)[0]
        if var_name is not None:
            options.check_choice("var_name", var_name, terms or [extension.prefix + ours])
        if terms is None:
            design = self._fit.outcome.design if data is self._draws.data else None
            return psis_loo(self._model, self._each_draw, data, relative_ess, design)
        return own_loo(terms[[var_name]] if var_name else terms, data, relative_ess)

    def replicates(
        self,
        X: TableLike,
        *,
        covariates: TableLike | None = None,
        groups: TableLike | None = None,
        offset: TableLike | None = None,
        trials: TableLike | None = None,
        draws: int = N_REPLICATES,
        random_state: Seed = None,
    ) -> np.ndarray:
        """Simulate new rows from the posterior predictive, each time from another draw.

        Parameters
        ----------
        X, covariates, groups, offset, trials
            N rows, as for ``fit``. A regression reads its predictors from X. The other models draw
            all of its cells afresh; ``imputations`` keeps the observed ones.
        draws : int
        random_state : int or Generator, optional

        Returns
        -------
        ndarray of shape (draws, N) for y, or (draws, N, D)
            Coded as in ``idata``: an item's values are the numbers of its levels.
        """
        check_count("draws", draws)
        model, rng, n_draws = self._model, self._generator(random_state), self._draws.n_draws
        data = self._new_rows(model, Given(X, None, None, covariates, groups, offset, trials), 0.0)
        require_memory(2 * draws * data.missing().size, f"{draws:,} replicates", "Lower draws.")
        data = model.complete(self._each_draw[0], data, rng)
        picked = (self._each_draw[i] for i in rng.choice(n_draws, draws, draws > n_draws))
        return np.array([model.observed(model.simulate(params, data, rng))[1] for params in picked])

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
        model, groups, draws = self._model, self._groups, self._table_of_draws()
        if (log_prior := groups.log_prior()) is None or groups.extension.unscored:
            raise ValueError("These draws come from your own graph: pass it to align, as graph=.")
        if (terms := groups.extension.groups.get("log_likelihood")) is not None:
            totals = own_draws.table_of(terms).sum(axis=1).to_numpy()
        elif groups.blocks is None:
            raise ValueError(
                "A loaded posterior's sensitivity needs the rows in memory, not on Dask."
            )
        else:
            totals = evaluate(partial(_total_log_likelihood, model), self._each_draw, groups.blocks)
        labels = self.compare().dropna(subset="ess_bulk").index.drop("rank", errors="ignore")
        return arviz_groups.sensitivity(
            self._draws.sampled, draws[labels], log_prior, np.array(totals)
        )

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
        extension = self._groups.extension
        page.add_sections(self._sections())
        page.add_comparison(self.compare(), self.plot_compare(most=9))
        page.add_sampler(self._table_of_draws(), self._convergence["ess_bulk"])
        if data is None:
            page.section("Checks", "Predictive checks and LOO need the rows, which stay on Dask.")
        else:
            check, most = self.posterior_predictive(), _MOST_REPORTED_LOO_ROWS
            page.add_checks(check.table["p_value"], check.observed, check.n_rows, check.plot())
            is_whole = "_loo" in vars(self) or "log_likelihood" in extension.groups
            if extension.unscored:
                page.section("Leave-one-out", extension.unscored)
            elif is_whole or len(data.distinct()[0].unit_weights()) <= most:
                page.add_loo(self._loo, True)
            else:
                page.add_loo(self._loo_of(data.subsample(most, own_stream(0))), False)
        page.finish(self.diagnose()._repr_html_(), path)

    def save(self, path: FilePath) -> None:
        """Write one netCDF file for ``bm.load`` or ArviZ, with the training rows and labels.

        Parameters
        ----------
        path : str or Path
        """
        from bayes_models.storage.file import save

        small = self._groups.sizes(arviz_groups.MOST_CELLS_SAVED)
        save(path, self._fit, self._draws, self.to_idata([*small.keys() & {"log_likelihood"}]))

    def __repr__(self) -> str:
        n_chains = self._draws.sampled.n_chains
        size = f"{n_chains} chains of {self._draws.n_draws // n_chains:,} draws"
        is_adjusted = self._fit.outcome.design and not self._draws.sampled.extension
        size += "; adjusted to the survey design" * bool(is_adjusted)
        return f"Posterior({self._model.describe().title}; {size})"

    def _repr_html_(self) -> str:
        from bayes_models.report.cards import table_card

        return table_card(repr(self), self.compare(), self.diagnose()._repr_html_())


def _total_log_likelihood(model: Model, params: Params, rows: Rows) -> float:
    return rows.weights @ model.pointwise(params, rows)
