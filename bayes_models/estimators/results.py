"""What is read from a fit: criteria, the summary, the figure, the report and the file."""

import copy
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from bayes_models.estimators.base import NOT_PLAIN, Estimator
from bayes_models.inference.fit import Fit
from bayes_models.inputs.data import Given
from bayes_models.inputs.source import Source
from bayes_models.inputs.table import TableLike
from bayes_models.support import options
from bayes_models.support.aliases import Figure, FilePath


class Results(Estimator):
    def with_data(
        self,
        X: TableLike,
        y: TableLike | None = None,
        sample_weight: TableLike | None = None,
        *,
        covariates: TableLike | None = None,
        groups: TableLike | None = None,
        offset: TableLike | None = None,
        trials: TableLike | None = None,
        survey_weight: TableLike | None = None,
        clusters: TableLike | None = None,
        strata: TableLike | None = None,
    ) -> Self:
        """A copy of a loaded fit that has its training rows again, as if it had just been fitted.

        Parameters
        ----------
        X, y, sample_weight, covariates, groups, offset, trials, survey_weight, clusters, strata
            The N rows that were fitted, as they were passed to ``fit``.
        """
        return self._with_rows(Given.among(locals()), is_afresh=True)

    def _with_rows(self, given: Given, is_afresh: bool = False) -> Self:
        if given.X is None:
            self._check(given)
            return self
        fit, source = self._attached(given)
        fit.required_point(self._model.blocks(source))
        if is_afresh:
            fit.errors = None
        (other := copy.copy(self))._adopt(fit, source)
        return other

    def _attached(self, given: Given) -> tuple[Fit, Source]:
        """The fit with these rows and their design, which may yet prove not to be its own."""
        if given.X is None:
            self._check(given)
            return self._fit, self._required_source(given)
        source, tally = self._open_counted(given, self._model)
        self._check_design(source := source.detached())
        fit = self._fit.with_source(source)
        if source.design != fit.outcome.design:
            fit.errors = None
        fit.outcome = replace(fit.outcome, design=source.design, n_given=tally.n_given)
        return fit, source

    def _likelihood(self, given: Given) -> tuple[float, float]:
        self._check(given)
        outcome = self._fit.outcome
        if given.X is None:
            return outcome.log_likelihood, outcome.count
        return self._total_log_density(given)

    def bic(
        self,
        X: TableLike | None = None,
        y: TableLike | None = None,
        sample_weight: TableLike | None = None,
        *,
        covariates: TableLike | None = None,
        groups: TableLike | None = None,
        offset: TableLike | None = None,
        trials: TableLike | None = None,
        survey_weight: TableLike | None = None,
        clusters: TableLike | None = None,
        strata: TableLike | None = None,
    ) -> float:
        """-2 log L + p log N. PCA charges more for components that come near the number of rows.

        Parameters
        ----------
        X, y, sample_weight, covariates, groups, offset, trials, survey_weight, clusters, strata
            N rows, as for ``fit``. By default the training data.
        """
        log_likelihood, count = self._likelihood(Given.among(locals()))
        penalty = self.n_parameters_ * float(np.log(count)) + self._model.bic_excess()
        return -2 * log_likelihood + penalty

    def aic(
        self,
        X: TableLike | None = None,
        y: TableLike | None = None,
        sample_weight: TableLike | None = None,
        *,
        covariates: TableLike | None = None,
        groups: TableLike | None = None,
        offset: TableLike | None = None,
        trials: TableLike | None = None,
        survey_weight: TableLike | None = None,
        clusters: TableLike | None = None,
        strata: TableLike | None = None,
    ) -> float:
        """-2 log L + 2 p.

        Parameters
        ----------
        X, y, sample_weight, covariates, groups, offset, trials, survey_weight, clusters, strata
            N rows, as for ``fit``. By default the training data.
        """
        log_likelihood, _ = self._likelihood(Given.among(locals()))
        return -2 * log_likelihood + 2 * self.n_parameters_

    def summary(
        self,
        X: TableLike | None = None,
        y: TableLike | None = None,
        sample_weight: TableLike | None = None,
        *,
        covariates: TableLike | None = None,
        groups: TableLike | None = None,
        offset: TableLike | None = None,
        trials: TableLike | None = None,
        survey_weight: TableLike | None = None,
        clusters: TableLike | None = None,
        strata: TableLike | None = None,
        prob: float = options.PROB,
    ) -> pd.DataFrame:
        """Estimates and standard errors in the user's units: by the information, or by the design.

        Parameters
        ----------
        X, y, sample_weight, covariates, groups, offset, trials, survey_weight, clusters, strata
            The N training rows, needed only if a large fit was saved before its first summary.
        prob : float
            Of the intervals, which stay within each parameter's range.

        Returns
        -------
        DataFrame with a row for each entry of each parameter
            ``estimate``, ``se``, ``lower`` and ``upper``; ``z`` and ``p_value`` where zero means no
            effect; and a ``note`` on why an ``se`` is NaN or needs care.
        """
        options.check_probability("prob", prob)
        fit = self._with_rows(Given.among(locals()))._fit
        errors = fit.summary()
        if fit.outcome.design == self._fit.outcome.design:  # for a later report or file
            self._fit.errors = fit.errors
        return fit.with_intervals(errors, prob)

    def plot(
        self,
        X: TableLike | None = None,
        y: TableLike | None = None,
        sample_weight: TableLike | None = None,
        *,
        covariates: TableLike | None = None,
        groups: TableLike | None = None,
        offset: TableLike | None = None,
        trials: TableLike | None = None,
        survey_weight: TableLike | None = None,
        clusters: TableLike | None = None,
        strata: TableLike | None = None,
    ) -> Figure:
        """The model's own figure.

        Parameters
        ----------
        X, y, sample_weight, covariates, groups, offset, trials, survey_weight, clusters, strata
            N rows to draw, as for ``fit``. By default the training data.
        """
        return self._fit.plot(self._figure_rows(Given.among(locals())))

    def report(
        self,
        path: FilePath,
        X: TableLike | None = None,
        y: TableLike | None = None,
        sample_weight: TableLike | None = None,
        *,
        covariates: TableLike | None = None,
        groups: TableLike | None = None,
        offset: TableLike | None = None,
        trials: TableLike | None = None,
        survey_weight: TableLike | None = None,
        clusters: TableLike | None = None,
        strata: TableLike | None = None,
    ) -> None:
        """Write the fit as one self-contained HTML page.

        Parameters
        ----------
        path : str or Path
        X, y, sample_weight, covariates, groups, offset, trials, survey_weight, clusters, strata
            N rows to draw, as for ``fit``. By default the training data.
        """
        from bayes_models.report.page import write_fit_page

        rows = self._figure_rows(Given.among(locals()))
        write_fit_page(self._fit, rows, self._sections(), path)

    def save(self, path: FilePath) -> None:
        """Write the fit to one netCDF file for ``bm.load``. It holds no training row.

        Parameters
        ----------
        path : str or Path
        """
        from bayes_models.storage.file import save

        for name, value in self._fit.outcome.options.items():
            if NOT_PLAIN in repr(value):
                raise ValueError(
                    f"The option {name!r} is {NOT_PLAIN}, so no file can hold it. Use pickle."
                )
        save(path, self._fit)
