"""Starting lines taken from the rows: through a few of them, or moved within one level."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from bayes_models.families.regression.equations import Params, Rows
from bayes_models.inputs.predictors import Predictors

_TRIES_PER_COMPONENT = 12
_MOST_ROWS_OF_A_LEVEL = 200


def through_rows(like: Params, rows: Rows, chosen: np.ndarray, rng: np.random.Generator) -> Params:
    """Each line, moved as little as possible to pass through its own ``chosen`` rows. A chosen
    group gives rows of its own."""
    if len(rows.bounds):
        groups = chosen[:, :1].repeat(3 * len(rows.design), axis=1)
        chosen = rng.integers(rows.bounds[groups], rows.bounds[groups + 1])
    design = rows.design.T[chosen]
    misses = rows.y[chosen, None] - design @ like.coef[..., None]
    return like._replace(coef=like.coef + (np.linalg.pinv(design, rtol=1e-6) @ misses)[..., 0])


def level_directions(predictors: Predictors, rows: Rows) -> Iterator[np.ndarray]:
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
    params: Params, rows: Rows, directions: list[np.ndarray], rng: np.random.Generator
) -> list[Params]:
    """Which line takes which rows is decided afresh within each level, so L levels make up to
    K! ** L optima. Each level's offsets are therefore searched on its own rows, the rest fixed.

    Returns the best pairing, and its closest rival that differs in one level.
    """
    coef, size = params.coef.copy(), len(params.coef)
    least_gap, to_rival = np.inf, []
    variance = params.variance[:, None]
    for direction in directions:
        own = rng.permutation(np.flatnonzero(direction @ rows.design > 0.5))[:_MOST_ROWS_OF_A_LEVEL]
        if not len(own):
            continue
        residuals, weights = rows.y[own] - coef @ rows.design[:, own], rows.weights[own]
        inputs = rows.gate_inputs[:, own] if len(rows.gate_inputs) > 1 else rows.gate_inputs
        log_scales = special.log_softmax(params.gate @ inputs, axis=0) - np.log(variance) / 2
        picks = rng.integers(len(own), size=(_TRIES_PER_COMPONENT * size, size))
        offsets = residuals[np.arange(size), picks]
        offsets[0] = 0
        for _ in range(5):
            joint = log_scales - (residuals - offsets[..., None]) ** 2 / (2 * variance)
            log_density = np.logaddexp.reduce(joint, axis=1, keepdims=True)
            counts = np.exp(joint - log_density) * weights
            offsets += (counts * (residuals - offsets[..., None])).sum(axis=2) / (
                counts.sum(axis=2) + 1e-9
            )
        heights = log_density[:, 0] @ weights
        best = offsets[heights.argmax()]
        coef += best[:, None] * direction
        is_apart = ((offsets - best) ** 2 > 4 * params.variance).sum(axis=1) > 1
        gaps = np.where(is_apart, heights.max() - heights, np.inf)
        if gaps.min() < least_gap:
            least_gap, to_rival = gaps.min(), [(offsets[gaps.argmin()] - best)[:, None] * direction]
    return [params._replace(coef=coef + change) for change in (0, *to_rival)]
