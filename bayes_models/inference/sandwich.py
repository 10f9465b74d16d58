"""How the score varies under a survey's design, for standard errors and for draws."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayes_models.em.density import Density
from bayes_models.inference.model import Model
from bayes_models.inputs.blocks import Blocks, LocalBlocks
from bayes_models.inputs.data import Chunk, Data
from bayes_models.inputs.design import Design, Totals, covariance_of_total
from bayes_models.inputs.source import WORKING_CELLS, Source, rows_per_block
from bayes_models.numerics.tuples import add

_UNMOVED = 1e-10  # of the draws' largest variance; less is a symmetry that alignment has removed
# Factors by which the curvature may differ, from that of the draws and from the scores' squares,
# for a posterior to count as regular. The first is beyond the draws' own noise.
_NORMAL_WITHIN, _SCORES_WITHIN = 1.3, 4.0
_LEAST_INFORMATION = 1e-3  # of the draws' precision: a direction that no row informs stays as it is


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

    def scores(self, model: Model, density: Density, theta: np.ndarray) -> np.ndarray:
        """The covariance of the total score, in the density's units: under the design, and if the
        weights were counts. A prior adds to both as data that were sampled at random would."""
        work = partial(_score_totals, model, self.design, density, theta)
        totals, squares = self.rows.reduce(work, add)
        row = self.rows.reduce(lambda data: data.rows(slice(1)), lambda a, b: a if a.n_rows else b)
        row = row._replace(weights=np.zeros(1), groups=None, group_weights=None)
        prior = density.information(theta, LocalBlocks.of(model.prepare(row)))
        curvatures, axes = np.linalg.eigh(prior)
        prior = axes * curvatures.clip(0) @ axes.T
        return np.array([self.design.covariance(totals), squares]) + prior

    def adjusted(
        self, model: Model, blocks: Blocks, density: Density, thetas: np.ndarray
    ) -> np.ndarray:
        """Draws of a pseudo-posterior, whose covariance is near inv(H), stretched about their mean
        to inv(H) J inv(H) (Williams and Savitsky 2021).

        Near a boundary or along a ridge, the curvature at one point says little, and would stretch
        even a simple random sample several-fold. H is then the scores' squares, which estimate the
        same matrix, and which leave such a sample as it is.
        """
        center = thetas.mean(axis=0)
        left, sds, axes = np.linalg.svd((thetas - center) / density.units, full_matrices=False)
        kept = sds**2 > _UNMOVED * sds[0] ** 2
        white, root = left[:, kept] * len(left) ** 0.5, axes[kept].T * sds[kept] / len(left) ** 0.5
        least = _LEAST_INFORMATION * np.eye(kept.sum())
        designed, squares = root.T @ self.scores(model, density, center) @ root + least
        curvature = root.T @ density.information(center, blocks) @ root
        noise = (1 - min(np.sqrt(kept.sum() / len(left)), 0.3)) ** -2  # Marchenko and Pastur
        is_regular = _are_within(np.linalg.eigvalsh(curvature), _NORMAL_WITHIN * noise)
        if not (is_regular and _are_within(linalg.eigvalsh(squares, curvature), _SCORES_WITHIN)):
            curvature = squares
        # This root does not depend on the order of the coordinates, and takes a J of low rank.
        effects, turn = linalg.eigh(designed, curvature)
        stretch = curvature @ turn * effects.clip(0) ** 0.5 @ turn.T
        return center + white @ stretch @ root.T * density.units


def _are_within(ratios: np.ndarray, factor: float) -> bool:
    return bool(1 / factor < ratios.min() and ratios.max() < factor)


def _keyed(model: Model, chunk: Chunk) -> Data:
    return model.code(chunk).keyed(chunk).informative()


def _score_totals(
    model: Model, design: Design, density: Density, theta: np.ndarray, data: Data
) -> tuple[Totals, np.ndarray]:
    def log_densities(thetas: list[np.ndarray]) -> np.ndarray:
        return np.array([model.pointwise(density.params_at(each), rows) for each in thetas])

    rows = model.prepare(data)
    scores = density.differentiate(log_densities, theta).T
    return design.totals(data, scores), covariance_of_total(scores, data, None)
