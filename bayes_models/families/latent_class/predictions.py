"""Predictions of the latent class models, from one estimate or over draws."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_models.families.latent_class.equations import Params
from bayes_models.families.latent_class.family import CategoricalFamily
from bayes_models.inputs.data import Chunk, Data
from bayes_models.inputs.source import cut_data
from bayes_models.inputs.table import fill_cells
from bayes_models.options import check_probability
from bayes_models.posterior.posterior import ImputingPosterior
from bayes_models.predictions import Predictions, average


class ClassPredictions(Predictions[CategoricalFamily]):
    def _roles(self) -> tuple[str, ...]:
        return ("covariates",)

    def predict_proba(self, X: Any, covariates: Any = None) -> Any:
        """The probability of each class given a row's observed cells, of shape (N, K)."""
        source = self._open(X, covariates=covariates)
        return self._per_row(source, _class_probabilities, len(self._fit.params.gate))

    def predict(self, X: Any, covariates: Any = None) -> Any:
        """The most probable class of each row."""
        return self.predict_proba(X, covariates).argmax(axis=1)

    def _prediction_table(self, X: Any, covariates: Any = None, **others: Any) -> pd.DataFrame:
        self._given(X, **others)
        table = pd.DataFrame(self.predict_proba(X, covariates)).add_prefix("probability_")
        table.insert(0, "class", table.to_numpy().argmax(axis=1))
        return table

    def impute(self, X: Any, covariates: Any = None, *, return_proba: bool = False) -> Any:
        """X in the form it came in, each missing cell set to its most probable value.

        With ``return_proba``, also an array with a column for each binary item (or for each level
        of a categorical one) in the order of X, which is 0 or 1 where a cell is observed.
        """
        family = self._family
        source = self._open(X, covariates=covariates)
        filled = source.per_table(partial(_fill_likeliest, family, self._prediction_draws()))
        if not return_proba:
            return filled
        return filled, self._per_cell(source, _shown_probabilities, family.shown_per_item)


class ClassPosterior(ClassPredictions, ImputingPosterior):
    def impute_interval(
        self, X: Any, covariates: Any = None, prob: float = 0.89
    ) -> tuple[Any, Any]:
        """Lower and upper posterior bounds on the probabilities that ``impute`` returns."""
        check_probability("prob", prob)
        source, widths = self._open(X, covariates=covariates), self._family.shown_per_item
        bounds = self._per_cell(source, partial(_probability_bounds, prob), widths, 2)
        return bounds[..., 0], bounds[..., 1]

    def _with_cells(self, chunk: Chunk, data: Data, values: np.ndarray) -> Any:
        return _filled(self._family, chunk, data, values)


def _class_probabilities(
    family: CategoricalFamily, draws: list[Params], chunk: Chunk
) -> np.ndarray:
    return average(family.responsibilities, draws, family.prepare(family.code(chunk)))


def _level_probabilities(family: CategoricalFamily, draws: list[Params], data: Data) -> np.ndarray:
    def predicted(params: Params, rows: Any) -> np.ndarray:
        return family.responsibilities(params, rows) @ params.probabilities

    missing = np.repeat(data.missing(), family.sizes, axis=1)
    return np.where(
        missing, average(predicted, draws, family.prepare(data)), family.indicators(data).T
    )


def _shown_probabilities(
    family: CategoricalFamily, draws: list[Params], chunk: Chunk
) -> np.ndarray:
    return family.shown(_level_probabilities(family, draws, family.code(chunk)))


def _probability_bounds(
    prob: float, family: CategoricalFamily, draws: list[Params], chunk: Chunk
) -> np.ndarray:
    def bounds(data: Data) -> np.ndarray:
        each = [family.shown(_level_probabilities(family, [params], data)) for params in draws]
        return np.moveaxis(np.quantile(each, [0.5 - prob / 2, 0.5 + prob / 2], axis=0), 0, -1)

    size = max(2**23 // (len(draws) * int(family.bounds[-1])), 1)
    return np.concatenate(list(cut_data(family.code(chunk), size).map(bounds)))


def _fill_likeliest(family: CategoricalFamily, draws: list[Params], chunk: Chunk) -> Any:
    def likeliest(data: Data) -> np.ndarray:
        probabilities = _level_probabilities(family, draws, data)
        best, levels = np.zeros(data.values.shape), np.zeros_like(data.values)
        for level in range(family.sizes.max()):
            candidate = probabilities[
                :, np.minimum(family.bounds[:-1] + level, family.bounds[1:] - 1)
            ]
            levels[candidate > best] = level
            np.maximum(best, candidate, out=best)
        return levels

    data = family.code(chunk)
    levels, incomplete = data.values.copy(), data.missing().any(axis=1)
    if incomplete.any():
        size = max(2**20 // int(family.bounds[-1]), 64)
        levels[incomplete] = np.concatenate(
            list(cut_data(data.rows(incomplete), size).map(likeliest))
        )
    return _filled(family, chunk, data, levels)


def _filled(family: CategoricalFamily, chunk: Chunk, data: Data, levels: np.ndarray) -> Any:
    positions = chunk.X.columns.locate(family.columns)
    return fill_cells(chunk.X, positions, data.missing(), family.coding.labels(levels))


def labelled_rows(family: CategoricalFamily, levels: np.ndarray) -> np.ndarray | pd.DataFrame:
    """Level numbers as a table like the one that was fitted."""
    cells = family.coding.labels(levels)
    return (
        pd.DataFrame(cells, columns=family.columns.names).infer_objects()
        if family.columns.named
        else cells
    )
