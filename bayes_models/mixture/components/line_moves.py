"""Starting lines taken from the rows: through a few of them, or moved within one level."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayes_models.inputs.predictors import Predictors
from bayes_models.mixture.component import Among
from bayes_models.support.aliases import Rng

# Tries at a level's offsets, EM steps for each, and rows to judge them: the cost of a few passes.
_TRIES_PER_COMPONENT, _N_STEPS, _MOST_ROWS_OF_A_LEVEL = 12, 5, 200


class Points(NamedTuple):
    design: np.ndarray  # (1 + P, n)
    y: np.ndarray


def through_rows(
    coef: np.ndarray, rows: Points, picks: np.ndarray, shared: tuple[int, ...]
) -> np.ndarray:
    """Each line, moved as little as possible to pass through the rows that it ``picks``."""
    design = rows.design.T[picks]
    misses = rows.y[picks, None] - design @ coef[..., None]
    design[..., shared] = 0
    return coef + (np.linalg.pinv(design, rtol=1e-6) @ misses)[..., 0]


def _level_directions(predictors: Predictors, design: np.ndarray) -> Iterator[np.ndarray]:
    """For each level of a text column and each value of a binary one, the coefficients that add 1
    to its rows alone."""
    one, *terms = predictors.from_user
    owners = {at: name for at, name in enumerate(predictors.owners) if at not in predictors.shared}
    for owner in dict.fromkeys(owners.values()):
        own = [terms[at] for at, name in owners.items() if name == owner]
        if not _are_binary(values := np.array(own) @ design):
            low, gap = values[0].min(), np.ptp(values[0])
            is_binary = gap > 0 and _are_binary((values[0] - low) / gap)
            own = [(own[0] - low * one) / gap] if is_binary else []
        if own:
            yield from (*own, one - sum(own))


def _are_binary(values: np.ndarray) -> bool:
    return bool(np.abs(np.abs(values - 0.5) - 0.5).max() < 1e-6)


def paired_anew(
    coef: np.ndarray, variance: np.ndarray, among: Among[Points], predictors: Predictors, rng: Rng
) -> list[np.ndarray]:
    """Which line takes which rows is decided afresh within each level, so L levels make up to
    K! ** L optima. Each level's offsets are therefore searched on its own rows, the rest fixed.

    Returns the best pairing, and its closest rival that differs in one level.
    """
    coef, size, rows = coef.copy(), len(coef), among.rows
    if not (directions := list(_level_directions(predictors, rows.design))):
        return []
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
    return [coef + change for change in (0, *to_rival)]
