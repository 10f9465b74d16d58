"""Predictions of PCA, from one estimate or over draws."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from bayes_models.factor.equations import Params, without_pruned
from bayes_models.factor.model import LinearGaussian
from bayes_models.inputs.data import Chunk, Data, Given
from bayes_models.inputs.source import WORKING_CELLS, cut_data
from bayes_models.inputs.table import TableLike
from bayes_models.numerics.primitives import outer_columns
from bayes_models.numerics.quantiles import mixture_interval
from bayes_models.predictions.base import Predictions, filled
from bayes_models.support.options import PROB, check_probability

type Draws = list[Params]


class PCAPredictions(Predictions[LinearGaussian, Params]):
    def transform(
        self, X: TableLike, *, return_std: bool = False
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """The posterior mean of each row's latent z (12.48), over the M active components.

        Parameters
        ----------
        X : table of shape (N, D)
        return_std : bool

        Returns
        -------
        scores, sds : ndarray of shape (N, M)
            ``sds``, which grow as cells go missing, come only with ``return_std``.
        """
        moments = self._per_row(Given(X), _score_moments, self._model.rank, 2)
        return (moments[..., 0], moments[..., 1]) if return_std else moments[..., 0]

    def _prediction_table(self, given: Given) -> pd.DataFrame:
        scores = pd.DataFrame(self.transform(given.X)).add_prefix("score_")
        return scores.assign(log_density=self.score_samples(given.X))

    def impute(
        self, X: TableLike, *, return_std: bool = False
    ) -> TableLike | tuple[TableLike, np.ndarray]:
        """Set each missing cell to its predictive mean.

        Parameters
        ----------
        X : table of shape (N, D)
        return_std : bool

        Returns
        -------
        filled : table of shape (N, D), in the form that X came in
        sds : ndarray of shape (N, D)
            With ``return_std``; 0 where a cell is observed.
        """
        table = (source := self._open(Given(X))).per_table(self._bound(_fill_means))
        return (table, self._per_cell(source, _cell_sds, 1)) if return_std else table


class PCAIntervals(PCAPredictions):
    def impute_interval(self, X: TableLike, prob: float = PROB) -> tuple[np.ndarray, np.ndarray]:
        """Predictive bounds on each cell. An observed one is its own bound.

        Parameters
        ----------
        X : table of shape (N, D)
        prob : float

        Returns
        -------
        lower, upper : ndarray of shape (N, D)
        """
        check_probability("prob", prob)
        bounds = self._per_cell(self._open(Given(X)), partial(_cell_bounds, prob), 1, 2)
        return bounds[..., 0], bounds[..., 1]


def _total_moments(means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.mean(means, axis=0), np.sqrt(np.mean(variances, axis=0) + np.var(means, axis=0))


def _score_moments(model: LinearGaussian, draws: Draws, chunk: Chunk) -> np.ndarray:
    rows, means, variances = model.prepare(model.code(chunk)), [], []
    for params in draws:
        latents = model.latents(params, rows)
        diagonal = latents.covariance[:: len(latents.scores) + 1]
        means.append(latents.scores[: model.rank].T)
        variances.append(diagonal[: model.rank].T)
    return np.stack(_total_moments(np.array(means), np.array(variances)), axis=-1)


def _cell_moments(model: LinearGaussian, draws: Draws, data: Data) -> tuple[np.ndarray, np.ndarray]:
    """Predictive mean and variance of each missing cell under each draw: (draws, cells) each."""
    rows, missing, means, variances = model.prepare(data), data.missing(), [], []
    for params in map(without_pruned, draws):
        latents = model.latents(params, rows)
        mean = model.origin + model.scale * (params.mean + latents.scores.T @ params.loadings)
        variance = params.noise + latents.covariance.T @ outer_columns(params.loadings)
        means.append(mean[missing])
        variances.append(model.scale**2 * np.broadcast_to(variance, missing.shape)[missing])
    return np.array(means), np.array(variances)


def _per_missing_cell(
    model: LinearGaussian, draws: Draws, data: Data, summarise: Callable, into: np.ndarray
) -> np.ndarray:
    missing = data.missing()
    if missing.any():
        size = max(min(model.block_rows, 2 * WORKING_CELLS // (len(draws) * model.n_features)), 1)
        blocks = cut_data(data.rows(missing.any(axis=1)), size)
        moments = blocks.map(partial(_cell_moments, model, draws))
        into[missing] = np.concatenate([summarise(*each) for each in moments])
    return into


def _fill_means(model: LinearGaussian, draws: Draws, chunk: Chunk) -> TableLike:
    data = model.code(chunk)
    values = _per_missing_cell(model, draws, data, lambda m, _: m.mean(axis=0), data.values.copy())
    return filled(model, chunk, data, Data.of(values, data.weights))


def _cell_sds(model: LinearGaussian, draws: Draws, chunk: Chunk) -> np.ndarray:
    data = model.code(chunk)
    sds = np.zeros(data.values.shape)
    return _per_missing_cell(model, draws, data, lambda *moments: _total_moments(*moments)[1], sds)


def _cell_bounds(prob: float, model: LinearGaussian, draws: Draws, chunk: Chunk) -> np.ndarray:
    def interval(means: np.ndarray, variances: np.ndarray) -> np.ndarray:
        return mixture_interval(1 / len(draws), means, np.sqrt(variances), prob)

    data = model.code(chunk)
    return _per_missing_cell(model, draws, data, interval, np.stack([data.values] * 2, axis=-1))
