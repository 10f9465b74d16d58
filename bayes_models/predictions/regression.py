"""Predictions of the regression mixtures."""

from functools import partial
from typing import cast

import numpy as np
import pandas as pd

from bayes_models.inputs.data import Chunk, Data, Given
from bayes_models.inputs.source import CACHED_CELLS, cut_data, rows_per_block
from bayes_models.inputs.table import TableLike
from bayes_models.mixture.components.regression import Regression
from bayes_models.mixture.equations import Arrays
from bayes_models.mixture.model import Mixture
from bayes_models.predictions.base import any_y, average
from bayes_models.predictions.class_tables import ClassTables
from bayes_models.predictions.classes import responsibilities
from bayes_models.support.options import PROB, Seed, check_probability


class RegressionPredictions(ClassTables):
    _roles = ("y", "covariates", "groups", "offset", "trials")

    def _completed(self, given: Given) -> Given:
        return completed(given, self._fit.outcome.options.get("formula"))

    def predict(
        self,
        X: TableLike,
        covariates: TableLike | None = None,
        *,
        offset: TableLike | None = None,
        trials: TableLike | None = None,
    ) -> np.ndarray:
        """The mean of y. Between two lines it may lie where there are no data.

        Parameters
        ----------
        X, covariates, offset, trials
            N rows, as for ``fit``. Without ``trials``, a binomial y is that of one trial.

        Returns
        -------
        ndarray of shape (N,)
        """
        return self._per_row(Given(X, None, None, covariates, None, offset, trials), _mean)

    def predict_components(
        self,
        X: TableLike,
        *,
        offset: TableLike | None = None,
        trials: TableLike | None = None,
    ) -> np.ndarray:
        """Each component's mean of y.

        Parameters
        ----------
        X, offset, trials
            N rows, as for ``predict``.

        Returns
        -------
        ndarray of shape (N, K)
        """
        given = Given(X, offset=offset, trials=trials)
        return self._per_row(given, _each_line, self._model.n_components)

    def predict_proba(
        self,
        X: TableLike,
        y: TableLike | None = None,
        groups: TableLike | None = None,
        covariates: TableLike | None = None,
        *,
        offset: TableLike | None = None,
        trials: TableLike | None = None,
    ) -> np.ndarray:
        """Each component's probability: the gate's, or given y that of the row or of its group.

        Parameters
        ----------
        X, y, groups, covariates, offset, trials
            N rows, as for ``fit``.

        Returns
        -------
        ndarray of shape (N, K)
        """
        given = Given(X, y, None, covariates, groups, offset, trials)
        function = _shares if self._completed(given).y is None else responsibilities
        return self._per_row(given, function, self._model.n_components)

    def predict_interval(
        self,
        X: TableLike,
        prob: float = PROB,
        covariates: TableLike | None = None,
        *,
        offset: TableLike | None = None,
        trials: TableLike | None = None,
    ) -> np.ndarray:
        """The equal-tailed interval of the predictive mixture itself.

        Parameters
        ----------
        X, covariates, offset, trials
            N rows, as for ``predict``.
        prob : float

        Returns
        -------
        ndarray of shape (N, 2)
        """
        check_probability("prob", prob)
        given = Given(X, None, None, covariates, None, offset, trials)
        return self._per_row(given, partial(_interval, prob), 2)

    def _prediction_table(self, given: Given) -> pd.DataFrame:
        exposure = Given(offset=given.offset, trials=given.trials).companions()
        X, inputs = given.X, Given(covariates=given.covariates).companions() | exposure
        table = pd.DataFrame(self.predict_interval(X, PROB, **inputs), columns=["lower", "upper"])
        table.insert(0, "mean", self.predict(X, **inputs))
        by_class = partial(pd.DataFrame, columns=self._model.gate.labels)
        lines = by_class(self.predict_components(X, **exposure)).add_prefix("line_")
        has_y = self._completed(given).y is not None
        probabilities = self.predict_proba(X, **(given.companions() if has_y else inputs))
        return table.join([lines, by_class(probabilities).add_prefix("probability_")])

    def sample(
        self,
        X: TableLike,
        random_state: Seed = None,
        *,
        groups: TableLike | None = None,
        covariates: TableLike | None = None,
        offset: TableLike | None = None,
        trials: TableLike | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Simulate a y for each row.

        Parameters
        ----------
        X, groups, covariates, offset, trials
            N rows, as for ``fit``.
        random_state : int or Generator, optional

        Returns
        -------
        y, components : ndarray of shape (N,)
        """
        model, rng, draws = self._model, self._generator(random_state), self._prediction_draws()
        given = self._completed(Given(X, None, None, covariates, groups, offset, trials))
        data = model.code(any_y(Chunk.read(given, True)))
        labels = model.draw_labels(params := draws[rng.integers(len(draws))], data, rng)
        return model.decode(model.draw(params, data, labels, rng))[1][:, 0], labels


def completed(given: Given, formula: object) -> Given:
    if formula is None or given.X is None:
        return given
    from bayes_models.inputs.formula_values import with_derived

    return with_derived(given, cast(str, formula))


def _lines(model: Mixture, terms: np.ndarray | None, params: Arrays) -> np.ndarray:
    return cast(Regression, model.components[0]).means(params[1], terms)


def _mean(model: Mixture, draws: list[Arrays], chunk: Chunk) -> np.ndarray:
    def mean(params: Arrays) -> np.ndarray:
        return (model.gate.shares(params[0], data) * _lines(model, terms, params)).sum(axis=0)

    data = model.code(any_y(chunk))
    terms = data.parts[0].terms
    return average(mean, draws)


def _each_line(model: Mixture, draws: list[Arrays], chunk: Chunk) -> np.ndarray:
    return average(partial(_lines, model, model.cells(any_y(chunk))[0].terms), draws).T


def _shares(model: Mixture, draws: list[Arrays], chunk: Chunk) -> np.ndarray:
    chunk = chunk._replace(X=chunk.X.select(model.columns))
    data = Data((), chunk.weights(), model.gate.code(chunk, chunk.group_codes()))
    return average(lambda params: model.gate.shares(params[0], data), draws).T


def _interval(prob: float, model: Mixture, draws: list[Arrays], chunk: Chunk) -> np.ndarray:
    def bounds(data: Data) -> np.ndarray:
        shares = np.concatenate([model.gate.shares(params[0], data) for params in draws])
        return lines.interval(shares / len(draws), every, data.parts[0].terms, prob)

    lines, every = (
        cast(Regression, model.components[0]),
        tuple(map(np.concatenate, zip(*draws, strict=True)))[1:],
    )
    blocks = cut_data(model.code(any_y(chunk)), rows_per_block(len(every[0]), 2 * CACHED_CELLS))
    return np.concatenate(list(blocks.map(bounds)))
