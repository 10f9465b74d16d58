"""Predictions of the regression mixtures, from one estimate or over draws."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayes_models.families.quantiles import mixture_interval
from bayes_models.families.regression.equations import Params
from bayes_models.families.regression.family import RegressionFamily
from bayes_models.inputs.data import Chunk, Data
from bayes_models.inputs.source import cut_data
from bayes_models.options import Seed, check_probability
from bayes_models.posterior.posterior import Posterior
from bayes_models.predictions import Predictions, average

type Draws = list[Params]


class RegressionPredictions(Predictions[RegressionFamily]):
    _vector_is_column = True

    def _roles(self) -> tuple[str, ...]:
        return ("y",) if self._has_gate() else ("y", "groups")

    def _has_gate(self) -> bool:
        return self._family.gate_predictors is not None

    def predict(self, X: Any) -> Any:
        """The mean of y. Between two lines it may lie where there are no data."""
        return self._per_row(self._open(X), _mean)

    def predict_components(self, X: Any) -> Any:
        """Each component's line, of shape (N, K)."""
        return self._per_row(self._open(X), _lines, len(self._fit.params.gate))

    def predict_proba(self, X: Any, y: Any = None, groups: Any = None) -> Any:
        """Each row's component probabilities (N, K): the gate's, or given y the responsibilities.

        With ``groups``, all rows of a group get the probabilities given that whole group.
        """
        source = self._open(X, y=y, groups=groups)
        return self._per_row(source, _probabilities, len(self._fit.params.gate))

    def predict_interval(self, X: Any, prob: float = 0.89) -> Any:
        """The equal-tailed interval of the predictive mixture itself, of shape (N, 2)."""
        check_probability("prob", prob)
        return self._per_row(self._open(X), partial(_interval, prob), 2)

    def _prediction_table(self, X: Any, y: Any = None, groups: Any = None) -> pd.DataFrame:
        table = pd.DataFrame(self.predict_interval(X), columns=["lower", "upper"])
        table.insert(0, "mean", self.predict(X))
        lines = pd.DataFrame(self.predict_components(X)).add_prefix("line_")
        probabilities = self.predict_proba(X)
        if y is not None and (known := y.notna().to_numpy().ravel()).any():
            labels = None if groups is None else groups[known]
            probabilities[known] = self.predict_proba(X[known], y[known], labels)
        return table.join([lines, pd.DataFrame(probabilities).add_prefix("probability_")])

    def sample(
        self, X: Any, random_state: Seed = None, *, groups: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """A simulated y for each row of X, and the component that it came from."""
        family = self._family
        rng, draws = self._generator(random_state), self._prediction_draws()
        data = family.code_inputs(Chunk.read(X, True, **self._given(X, groups=groups)))
        return family.draw_y(draws[rng.integers(len(draws))], data, rng)


class RegressionPosterior(RegressionPredictions, Posterior):
    pass


def _mean(family: RegressionFamily, draws: Draws, chunk: Chunk) -> np.ndarray:
    def mean(params: Params, data: Data) -> np.ndarray:
        return (family.gate.shares(params.gate, data) * family.means(params, data)).sum(axis=0)

    return average(mean, draws, family.code_inputs(chunk))


def _lines(family: RegressionFamily, draws: Draws, chunk: Chunk) -> np.ndarray:
    return average(family.means, draws, family.code_inputs(chunk)).T


def _probabilities(family: RegressionFamily, draws: Draws, chunk: Chunk) -> np.ndarray:
    if chunk.y is None:
        data = family.code_inputs(chunk)
        return average(lambda params, data: family.gate.shares(params.gate, data), draws, data).T
    return average(family.row_responsibilities, draws, family.code(chunk))


def _interval(prob: float, family: RegressionFamily, draws: Draws, chunk: Chunk) -> np.ndarray:
    size = max(2**18 // (len(draws) * family.n_components), 16)
    blocks = cut_data(family.code_inputs(chunk), size)
    return np.concatenate(list(blocks.map(partial(_block_interval, prob, family, draws))))


def _block_interval(prob: float, family: RegressionFamily, draws: Draws, data: Data) -> np.ndarray:
    shares = np.concatenate([family.gate.shares(params.gate, data) for params in draws])
    means = np.concatenate([family.means(params, data) for params in draws])
    sds = family.scale * np.sqrt(np.concatenate([params.variance for params in draws]))
    return mixture_interval(shares / len(draws), means, sds[:, None], prob)
