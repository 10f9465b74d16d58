"""Counts for any mean that a prior can draw."""

import numpy as np

from bayes_models.support.aliases import Rng

_MOST_MEAN = 1e15  # NumPy refuses far larger ones


def poisson(means: np.ndarray, rng: Rng) -> np.ndarray:
    return rng.poisson(np.minimum(means, _MOST_MEAN)).astype(float)


def negative_binomial(means: np.ndarray, shapes: np.ndarray, rng: Rng) -> np.ndarray:
    return poisson(rng.gamma(shapes, means / shapes), rng)
