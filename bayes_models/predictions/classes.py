"""Predictions of latent classes, and of their items."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from bayes_models.inputs.data import Cells, Chunk, Data, Given
from bayes_models.inputs.source import WORKING_CELLS, cut_data
from bayes_models.inputs.table import TableLike
from bayes_models.mixture.contingency import items_of
from bayes_models.mixture.equations import Arrays
from bayes_models.mixture.model import Mixture
from bayes_models.predictions.base import average, filled
from bayes_models.predictions.class_tables import ClassTables
from bayes_models.support.options import PROB, check_probability, tails


class ClassPredictions(ClassTables):
    _roles = ("covariates", "groups")

    def predict_proba(
        self, X: TableLike, covariates: TableLike | None = None, groups: TableLike | None = None
    ) -> np.ndarray:
        """The probability of each class, given the observed cells of a row or of its group.

        Parameters
        ----------
        X, covariates, groups
            N rows, as for ``fit``.

        Returns
        -------
        ndarray of shape (N, K)
        """
        given = Given(X, covariates=covariates, groups=groups)
        return self._per_row(given, responsibilities, self._model.n_components)

    def predict(
        self, X: TableLike, covariates: TableLike | None = None, groups: TableLike | None = None
    ) -> np.ndarray:
        """The most probable class of each row.

        Parameters
        ----------
        X, covariates, groups
            N rows, as for ``fit``.

        Returns
        -------
        ndarray of shape (N,)
            -1 for a row that ``missing="drop"`` leaves out.
        """
        others = Given(covariates=covariates, groups=groups).companions()
        probabilities = self.predict_proba(X, **others)
        return np.where(np.isnan(probabilities[:, 0]), -1, probabilities.argmax(axis=1))

    def impute(
        self, X: TableLike, covariates: TableLike | None = None, groups: TableLike | None = None
    ) -> TableLike | tuple[TableLike, np.ndarray]:
        """Fill each missing cell: with its most probable level, or its mean (rounded, for a count).

        Parameters
        ----------
        X, covariates, groups
            N rows, as for ``fit``.

        Returns
        -------
        table of shape (N, D), in the form that X came in
        """
        source = self._open(Given(X, covariates=covariates, groups=groups))
        return source.per_table(self._bound(_filled))

    def _prediction_table(self, given: Given) -> pd.DataFrame:
        probabilities = self.predict_proba(given.X, **given.companions())
        labels = self._model.gate.labels
        table = pd.DataFrame(probabilities, columns=labels).add_prefix("probability_")
        likeliest = pd.Series(np.array(labels, object)[probabilities.argmax(axis=1)], dtype=object)
        table.insert(0, "class", likeliest.mask(np.isnan(probabilities[:, 0])))
        return table


class ItemPredictions(ClassPredictions):
    def impute(
        self,
        X: TableLike,
        covariates: TableLike | None = None,
        groups: TableLike | None = None,
        *,
        return_proba: bool = False,
    ) -> TableLike | tuple[TableLike, np.ndarray]:
        """Set each missing cell to its most probable value.

        Parameters
        ----------
        X, covariates, groups
            N rows, as for ``fit``.
        return_proba : bool

        Returns
        -------
        filled : table of shape (N, D), in the form that X came in
        probabilities : ndarray of shape (N, D), or (N, levels) for categorical items
            With ``return_proba``. In the order of X's columns; 0 or 1 where a cell is observed.
        """
        source = self._open(Given(X, covariates=covariates, groups=groups))
        table = source.per_table(self._bound(_filled))
        if not return_proba:
            return table
        return table, self._per_cell(source, _shown_probabilities, _widths(self._model))


class ItemIntervals(ItemPredictions):
    def impute_interval(
        self,
        X: TableLike,
        covariates: TableLike | None = None,
        prob: float = PROB,
        groups: TableLike | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Posterior bounds on the probabilities that ``impute`` returns.

        Parameters
        ----------
        X, covariates, groups
            N rows, as for ``fit``.
        prob : float

        Returns
        -------
        lower, upper : ndarray of shape (N, D), or (N, levels) for categorical items
        """
        check_probability("prob", prob)
        source = self._open(Given(X, covariates=covariates, groups=groups))
        bounds = self._per_cell(source, partial(_probability_bounds, prob), _widths(self._model), 2)
        return bounds[..., 0], bounds[..., 1]


def _widths(model: Mixture) -> np.ndarray:
    sizes = items_of(model).sizes
    return np.bincount(items_of(model).shown(np.repeat(np.arange(len(sizes)), sizes)))


def responsibilities(model: Mixture, draws: list[Arrays], chunk: Chunk) -> np.ndarray:
    data = model.code(chunk)
    return data.by_row(average(partial(model.responsibilities, rows=model.prepare(data)), draws))


def _predicted_levels(model: Mixture, data: Data) -> Callable[[Arrays], np.ndarray]:
    rows = model.prepare(data)
    return lambda params: data.by_row(model.responsibilities(params, rows) @ params[1])


def _unless_observed(model: Mixture, data: Data, predicted: np.ndarray) -> np.ndarray:
    items = items_of(model)
    missing = np.repeat(data.missing(), items.sizes, axis=1)
    return np.where(missing, predicted, items.indicators(data.parts[0]).T)


def _shown_probabilities(model: Mixture, draws: list[Arrays], chunk: Chunk) -> np.ndarray:
    predicted = average(_predicted_levels(model, data := model.code(chunk)), draws)
    return items_of(model).shown(_unless_observed(model, data, predicted))


def _probability_bounds(prob: float, model: Mixture, draws: list, chunk: Chunk) -> np.ndarray:
    def bounds(data: Data) -> np.ndarray:
        predicted = np.array(list(map(_predicted_levels(model, data), draws)))
        each = items_of(model).shown(_unless_observed(model, data, predicted))
        return np.moveaxis(np.quantile(each, tails(prob), axis=0), 0, -1)

    size = max(4 * WORKING_CELLS // (len(draws) * draws[0][1].shape[1]), 1)
    return np.concatenate(list(cut_data(model.code(chunk), size).map(bounds)))


def _filled(model: Mixture, draws: list[Arrays], chunk: Chunk) -> TableLike:
    data, parts = model.code(chunk), list(model.each_component(model.components))
    expected = [[each.expected(params[span]) for each, span, _ in parts] for params in draws]

    def guesses(some: Data) -> list[np.ndarray]:
        rows, totals = model.prepare(some), [np.zeros(())] * len(parts)
        for params, by_class in zip(draws, expected, strict=True):
            shares = model.responsibilities(params, rows) / len(draws)
            totals = [total + shares @ own for total, own in zip(totals, by_class, strict=True)]
        return [each.best_guess(some.by_row(own)) for each, _, own in model.each_component(totals)]

    # A complete row matters only to the others of its group.
    needed = data.missing().any(axis=1) | (data.groups is not None)
    whole = [cells.values.copy() for cells in data.parts]
    if needed.any():
        size = max(WORKING_CELLS // 2 // sum(each.shape[1] for each in expected[0]), 1)
        found = cut_data(data.rows(needed), size).map(guesses)
        for values, own in zip(whole, zip(*found, strict=True), strict=True):
            values[needed] = np.concatenate(own)
    return filled(model, chunk, data, data._replace(parts=tuple(map(Cells, whole))))
