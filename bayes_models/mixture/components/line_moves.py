"""Starting lines taken from the rows: through a few of them, or moved within one level."""

from collections.abc import Iterator

import numpy as np

from bayes_models.inputs.predictors import Predictors
from bayes_models.mixture.component import Among
from bayes_models.mixture.components.line_equations import LineRows
from bayes_models.mixture.equations import Arrays
from bayes_models.support.aliases import Rng

# Tries at a level's offsets, EM steps for each, and rows to judge them: the cost of a few passes.
_TRIES_PER_COMPONENT, _N_STEPS, _MOST_ROWS_OF_A_LEVEL = 12, 5, 200


def through_rows(coef: np.ndarray, rows: LineRows, picks: np.ndarray) -> np.ndarray:
    """Each line, moved as little as possible to pass through the rows that it ``picks``."""
    design = rows.design.T[picks]
    misses = rows.y[picks, None] - design @ coef[..., None]
    return coef + (np.linalg.pinv(design, rtol=1e-6) @ misses)[..., 0]


def level_directions(predictors: Predictors, rows: LineRows) -> Iterator[np.ndarray]:
    """For each level of a text column and each value of a binary one, the coefficients that add 1
    to its rows alone."""
    one, *terms = predictors.from_user
    for position, levels in enumerate(predictors.levels):
        own = [terms[i] for i, (column, _) in enumerate(predictors.layout) if column == position]
        if own and not levels:
            values = own[0] @ rows.design
            low, gap = values.min(), np.ptp(values)
            is_binary = gap > 0 and np.abs(np.abs((values - low) / gap - 0.5) - 0.5).max() < 1e-6
            own = [(own[0] - low * one) / gap] if is_binary else []
        if own:
            yield from (*own, one - sum(own))


def paired_anew(
    params: Arrays, among: Among[LineRows], directions: list[np.ndarray], rng: Rng
) -> list[Arrays]:
    """Which line takes which rows is decided afresh within each level, so L levels make up to
    K! ** L optima. Each level's offsets are therefore searched on its own rows, the rest fixed.

    Returns the best pairing, and its closest rival that differs in one level.
    """
    coef, variance, size, rows = params[0].copy(), params[1], len(params[0]), among.rows
    least_gap, to_rival = np.inf, []
    for direction in directions:
        own = rng.permutation(np.flatnonzero(direction @ rows.design > 0.5))[:_MOST_ROWS_OF_A_LEVEL]
        if not len(own):
            continue
        residuals, weights = rows.y[own] - coef @ rows.design[:, own], among.weights[own]
        log_scales = among.log_rest[:, own] - np.log(variance) / 2
        picks = rng.integers(len(own), size=(_TRIES_PER_COMPONENT * size, size))
        offsets = residuals[np.arange(size), picks]
        offsets[0] = 0
        for _ in range(_N_STEPS):
            joint = log_scales - (residuals - offsets[..., None]) ** 2 / (2 * variance)
            log_density = np.logaddexp.reduce(joint, axis=1, keepdims=True)
            counts = np.exp(joint - log_density) * weights
            pulls = (counts * (residuals - offsets[..., None])).sum(axis=2)
            offsets += pulls / (counts.sum(axis=2) + 1e-9)
        heights = log_density[:, 0] @ weights
        best = offsets[heights.argmax()]
        coef += best[:, None] * direction
        is_apart = ((offsets - best) ** 2 > 4 * variance.T).sum(axis=1) > 1
        gaps = np.where(is_apart, heights.max() - heights, np.inf)
        if gaps.min() < least_gap:
            least_gap, to_rival = gaps.min(), [(offsets[gaps.argmin()] - best)[:, None] * direction]
    return [(coef + change, variance) for change in (0, *to_rival)]
