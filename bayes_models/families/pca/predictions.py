"""Predictions of PCA, from one estimate or over draws."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_models.families.pca.equations import Params
from bayes_models.families.pca.family import PCAFamily, without_pruned
from bayes_models.families.quantiles import mixture_interval
from bayes_models.inputs.data import Chunk, Data
from bayes_models.inputs.source import cut_data
from bayes_models.inputs.table import fill_cells
from bayes_models.numerics.primitives import outer_columns
from bayes_models.options import check_probability
from bayes_models.posterior.posterior import ImputingPosterior
from bayes_models.predictions import Predictions

type Draws = list[Params]


class PCAPredictions(Predictions[PCAFamily]):
    def transform(self, X: Any, *, return_std: bool = False) -> Any:
        """The posterior mean of each row's latent z (12.48), over the active components.

        With ``return_std``, also its standard deviation, which grows as cells go missing.
        """
        family = self._family
        moments = self._per_row(self._open(X), _score_moments, family.rank, 2)
        return (moments[..., 0], moments[..., 1]) if return_std else moments[..., 0]

    def _prediction_table(self, X: Any, **others: Any) -> pd.DataFrame:
        log_density = self.score_samples(X, **others)
        return pd.DataFrame(self.transform(X)).add_prefix("score_").assign(log_density=log_density)

    def impute(self, X: Any, *, return_std: bool = False) -> Any:
        """X in the form it came in, each missing cell set to its predictive mean.

        With ``return_std``, also an (N, D) array of standard deviations, 0 where observed.
        """
        family = self._family
        source = self._open(X)
        filled = source.per_table(partial(_fill_means, family, self._prediction_draws()))
        return (filled, self._per_cell(source, _cell_sds, 1)) if return_std else filled


class PCAPosterior(PCAPredictions, ImputingPosterior):
    def impute_interval(self, X: Any, prob: float = 0.89) -> tuple[Any, Any]:
        """Lower and upper predictive bounds, (N, D) each; an observed cell is its own bound."""
        check_probability("prob", prob)
        bounds = self._per_cell(self._open(X), partial(_cell_bounds, prob), 1, 2)
        return bounds[..., 0], bounds[..., 1]

    def _with_cells(self, chunk: Chunk, data: Data, values: np.ndarray) -> Any:
        return _filled(self._family, chunk, data, values)


def _total_moments(means: Any, variances: Any) -> tuple[np.ndarray, np.ndarray]:
    return np.mean(means, axis=0), np.sqrt(np.mean(variances, axis=0) + np.var(means, axis=0))


def _in_blocks(family: PCAFamily, draws: Draws, data: Data) -> Any:
    return cut_data(data, max(min(family.block_rows, 2**22 // (len(draws) * family.n_features)), 1))


def _score_moments(family: PCAFamily, draws: Draws, chunk: Chunk) -> np.ndarray:
    rows, means, variances = family.prepare(family.code(chunk)), [], []
    for params in draws:
        latents = family.latents(params, rows)
        diagonal = latents.covariance[:: len(latents.scores) + 1]
        means.append(latents.scores[: family.rank].T)
        variances.append(diagonal[: family.rank].T)
    return np.stack(_total_moments(means, variances), axis=-1)


def _cell_moments(family: PCAFamily, draws: Draws, data: Data) -> tuple[np.ndarray, np.ndarray]:
    """Predictive mean and variance of each missing cell under each draw: (draws, cells) each."""
    rows, missing, means, variances = family.prepare(data), data.missing(), [], []
    for params in map(without_pruned, draws):
        latents = family.latents(params, rows)
        mean = family.origin + family.scale * (params.mean + latents.scores.T @ params.loadings)
        variance = params.noise + latents.covariance.T @ outer_columns(params.loadings)
        means.append(mean[missing])
        variances.append(family.scale**2 * np.broadcast_to(variance, missing.shape)[missing])
    return np.array(means), np.array(variances)


def _per_missing_cell(
    family: PCAFamily, draws: Draws, data: Data, summarise: Any, into: np.ndarray
) -> np.ndarray:
    missing = data.missing()
    if missing.any():
        blocks = _in_blocks(family, draws, data.rows(missing.any(axis=1)))
        into[missing] = np.concatenate(
            [summarise(*_cell_moments(family, draws, block)) for block in blocks]
        )
    return into


def _imputed(family: PCAFamily, draws: Draws, data: Data) -> np.ndarray:
    return _per_missing_cell(
        family, draws, data, lambda means, _: means.mean(axis=0), data.values.copy()
    )


def _fill_means(family: PCAFamily, draws: Draws, chunk: Chunk) -> Any:
    data = family.code(chunk)
    return _filled(family, chunk, data, _imputed(family, draws, data))


def _filled(family: PCAFamily, chunk: Chunk, data: Data, values: np.ndarray) -> Any:
    return fill_cells(chunk.X, chunk.X.columns.locate(family.columns), data.missing(), values)


def _cell_sds(family: PCAFamily, draws: Draws, chunk: Chunk) -> np.ndarray:
    data = family.code(chunk)
    sds = np.zeros(data.values.shape)
    return _per_missing_cell(family, draws, data, lambda *moments: _total_moments(*moments)[1], sds)


def _cell_bounds(prob: float, family: PCAFamily, draws: Draws, chunk: Chunk) -> np.ndarray:
    def interval(means: np.ndarray, variances: np.ndarray) -> np.ndarray:
        return mixture_interval(1 / len(draws), means, np.sqrt(variances), prob)

    data = family.code(chunk)
    return _per_missing_cell(family, draws, data, interval, np.stack([data.values] * 2, axis=-1))
