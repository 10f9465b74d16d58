"""Predictions of the regression mixtures."""

from functools import partial
from typing import cast

import numpy as np
import pandas as pd

from bayes_models.inputs.data import Chunk, Data, Given
from bayes_models.inputs.source import CACHED_CELLS, cut_data, rows_per_block
from bayes_models.inputs.table import TableLike
from bayes_models.mixture.components.linear import Linear
from bayes_models.mixture.equations import Arrays
from bayes_models.mixture.model import Mixture
from bayes_models.numerics.quantiles import mixture_interval
from bayes_models.predictions.base import Predictions, any_y, average
from bayes_models.predictions.classes import responsibilities
from bayes_models.support.options import PROB, Seed, check_probability


class RegressionPredictions(Predictions[Mixture, Arrays]):
    _roles = ("y", "covariates", "groups")

    def predict(self, X: TableLike, covariates: TableLike | None = None) -> np.ndarray:
        """The mean of y. Between two lines it may lie where there are no data.

        Parameters
        ----------
        X, covariates
            N rows, as for ``fit``.

        Returns
        -------
        ndarray of shape (N,)
        """
        return self._per_row(Given(X, covariates=covariates), _mean)

    def predict_components(self, X: TableLike) -> np.ndarray:
        """Each component's line.

        Parameters
        ----------
        X : table of shape (N, D)

        Returns
        -------
        ndarray of shape (N, K)
        """
        return self._per_row(Given(X), _each_line, self._model.n_components)

    def predict_proba(
        self,
        X: TableLike,
        y: TableLike | None = None,
        groups: TableLike | None = None,
        covariates: TableLike | None = None,
    ) -> np.ndarray:
        """Each component's probability: the gate's, or given y that of the row or of its group.

        Parameters
        ----------
        X, y, groups, covariates
            N rows, as for ``fit``.

        Returns
        -------
        ndarray of shape (N, K)
        """
        given = Given(X, y, None, covariates, groups)
        function = _shares if y is None else responsibilities
        return self._per_row(given, function, self._model.n_components)

    def predict_interval(
        self, X: TableLike, prob: float = PROB, covariates: TableLike | None = None
    ) -> np.ndarray:
        """The equal-tailed interval of the predictive mixture itself.

        Parameters
        ----------
        X, covariates
            N rows, as for ``fit``.
        prob : float

        Returns
        -------
        ndarray of shape (N, 2)
        """
        check_probability("prob", prob)
        return self._per_row(Given(X, covariates=covariates), partial(_interval, prob), 2)

    def _prediction_table(self, given: Given) -> pd.DataFrame:
        X, inputs = given.X, Given(covariates=given.covariates).companions()
        table = pd.DataFrame(self.predict_interval(X, PROB, **inputs), columns=["lower", "upper"])
        table.insert(0, "mean", self.predict(X, **inputs))
        lines = pd.DataFrame(self.predict_components(X)).add_prefix("line_")
        probabilities = self.predict_proba(X, **(inputs if given.y is None else given.companions()))
        return table.join([lines, pd.DataFrame(probabilities).add_prefix("probability_")])

    def sample(
        self,
        X: TableLike,
        random_state: Seed = None,
        *,
        groups: TableLike | None = None,
        covariates: TableLike | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Simulate a y for each row.

        Parameters
        ----------
        X, groups, covariates
            N rows, as for ``fit``.
        random_state : int or Generator, optional

        Returns
        -------
        y, components : ndarray of shape (N,)
        """
        model, rng, draws = self._model, self._generator(random_state), self._prediction_draws()
        data = model.code(any_y(Chunk.read(Given(X, None, None, covariates, groups), True)))
        labels = model.draw_labels(params := draws[rng.integers(len(draws))], data, rng)
        return model.draw(params, data, labels, rng).values[:, 0], labels


def _lines(model: Mixture, terms: np.ndarray | None, params: Arrays) -> np.ndarray:
    return cast(Linear, model.components[0]).means(params[1], terms)


def _mean(model: Mixture, draws: list[Arrays], chunk: Chunk) -> np.ndarray:
    def mean(params: Arrays) -> np.ndarray:
        return (model.gate.shares(params[0], data) * _lines(model, terms, params)).sum(axis=0)

    data = model.code(any_y(chunk))
    terms = data.parts[0].terms
    return average(mean, draws)


def _each_line(model: Mixture, draws: list[Arrays], chunk: Chunk) -> np.ndarray:
    return average(partial(_lines, model, model.cells(any_y(chunk))[0].terms), draws).T


def _shares(model: Mixture, draws: list[Arrays], chunk: Chunk) -> np.ndarray:
    data = model.code(any_y(chunk))
    return average(lambda params: model.gate.shares(params[0], data), draws).T


def _interval(prob: float, model: Mixture, draws: list[Arrays], chunk: Chunk) -> np.ndarray:
    def bounds(data: Data) -> np.ndarray:
        shares = np.concatenate([model.gate.shares(params[0], data) for params in draws])
        means = np.concatenate([_lines(model, data.parts[0].terms, params) for params in draws])
        return mixture_interval(shares / len(draws), means, sds, prob)

    sds = model.parameters[2].prior.to_user(np.concatenate([params[2] for params in draws]))
    blocks = cut_data(model.code(any_y(chunk)), rows_per_block(len(sds), 2 * CACHED_CELLS))
    return np.concatenate(list(blocks.map(bounds)))
