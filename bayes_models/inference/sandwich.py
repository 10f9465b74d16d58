"""How the score varies under a survey's design, for standard errors and for draws."""

from functools import partial
from typing import NamedTuple

import numpy as np

from bayes_models.em.density import Density
from bayes_models.inference.model import Model
from bayes_models.inputs.blocks import Blocks, LocalBlocks
from bayes_models.inputs.data import Chunk, Data
from bayes_models.inputs.design import Design, Totals
from bayes_models.inputs.source import WORKING_CELLS, Source, rows_per_block
from bayes_models.numerics.tuples import add

_UNMOVED = 1e-10  # of the draws' largest variance; less is a symmetry that alignment has removed
# Where the curvature at the mean says that draws should be over twice as spread as they are, it
# does not describe them.
_LEAST_CURVATURE = 0.25


class SurveyRows(NamedTuple):
    """Coded rows with their keys in the ``design``."""

    design: Design
    rows: Blocks[Data]

    @classmethod
    def of(cls, model: Model, source: Source) -> SurveyRows | None:
        if source.design is None:
            return None
        size = min(model.block_rows, rows_per_block(model.n_parameters(), 4 * WORKING_CELLS))
        return cls(source.design, source.chunks(size).map(partial(_keyed, model)))

    def score_covariance(self, model: Model, density: Density, theta: np.ndarray) -> np.ndarray:
        """In the density's units. A prior counts as data that were sampled at random, so that a
        direction which only the prior informs keeps its doubt."""
        totals = self.rows.reduce(partial(_score_totals, model, self.design, density, theta), add)
        row = self.rows.reduce(lambda data: data.rows(slice(1)), lambda a, b: a if a.n_rows else b)
        nothing = LocalBlocks.of(
            model.prepare(row._replace(weights=np.zeros(1), groups=None, group_weights=None))
        )
        curvatures, axes = np.linalg.eigh(density.information(theta, nothing))
        return self.design.covariance(totals) + axes * np.maximum(curvatures, 0) @ axes.T

    def adjusted(
        self, model: Model, blocks: Blocks, density: Density, thetas: np.ndarray
    ) -> np.ndarray:
        """Draws of a pseudo-posterior, whose covariance is near inv(H), stretched about their mean
        to inv(H) J inv(H) (Williams and Savitsky 2021). The root is the symmetric one, so the order
        of the coordinates does not matter, and neither does a J of low rank."""
        center = thetas.mean(axis=0)
        left, sds, axes = np.linalg.svd((thetas - center) / density.units, full_matrices=False)
        kept = sds**2 > _UNMOVED * sds[0] ** 2
        white, root = left[:, kept] * len(left) ** 0.5, axes[kept].T * sds[kept] / len(left) ** 0.5
        curvatures, turn = np.linalg.eigh(root.T @ density.information(center, blocks) @ root)
        curvatures = np.maximum(curvatures, _LEAST_CURVATURE) ** 0.5
        white, root = white @ turn * curvatures, root @ turn / curvatures
        effects, turn = np.linalg.eigh(
            root.T @ self.score_covariance(model, density, center) @ root
        )
        stretch = turn * np.maximum(effects, 0) ** 0.5 @ turn.T
        return center + white @ stretch @ root.T * density.units


def _keyed(model: Model, chunk: Chunk) -> Data:
    return model.code(chunk).keyed(chunk).informative()


def _score_totals(
    model: Model, design: Design, density: Density, theta: np.ndarray, data: Data
) -> Totals:
    def log_densities(thetas: list[np.ndarray]) -> np.ndarray:
        return np.array([model.pointwise(density.params_at(each), rows) for each in thetas])

    rows = model.prepare(data)
    return design.totals(data, density.differentiate(log_densities, theta).T)
