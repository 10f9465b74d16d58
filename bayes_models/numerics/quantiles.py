"""Equal-tailed intervals of mixtures."""

from collections.abc import Callable

import numpy as np
from scipy import special
from scipy.optimize import elementwise

from bayes_models.support.options import tails

_TOLERANCES = {"xatol": 1e-9}  # in units of the noise, and so free of the data's
_MOST_COUNT = 2.0**52  # above it, float64 has no halfway points


def mixture_interval(
    shares: np.ndarray | float,
    means: np.ndarray,
    sds: np.ndarray,
    prob: float,
    nu: np.ndarray | None = None,
) -> np.ndarray:
    """One for each column of ``means`` (components, n), of shape (n, 2). The components are normal,
    or else Student's with ``nu`` (components,) degrees of freedom."""
    shares, sds = np.broadcast_to(shares, means.shape), np.broadcast_to(sds, means.shape)
    origin, unit = means.mean(axis=0), sds.mean(axis=0)
    means, sds = (means - origin) / unit, sds / unit
    shares, means, sds = (np.ascontiguousarray(each.T) for each in (shares, means, sds))

    def excess(value: np.ndarray, row: np.ndarray, level: np.ndarray) -> np.ndarray:
        z = (value[..., None] - means[row]) / sds[row]
        below = special.ndtr(z) if nu is None else special.stdtr(nu, z)
        return (shares[row] * below).sum(axis=-1) - level

    bounds = []
    for level in tails(prob):
        z = special.ndtri(level) if nu is None else special.stdtrit(nu, level)
        own = means + z * sds  # the mixture's quantile lies among these
        bracket = own.min(axis=1) - 1e-3, own.max(axis=1) + 1e-3
        rows = np.arange(len(means))
        root = elementwise.find_root(excess, bracket, args=(rows, level), tolerances=_TOLERANCES)
        bounds.append(origin + unit * root.x)
    return np.column_stack(bounds)


def count_interval(
    shares: np.ndarray, means: np.ndarray, cdf: Callable[[np.ndarray], np.ndarray], prob: float
) -> np.ndarray:
    """The same for counts. ``cdf`` takes one for each column, and gives (components, n)."""
    bounds = []
    for level in tails(prob):
        high = np.minimum(
            np.ceil((shares * means).sum(axis=0) / (1 - level)), _MOST_COUNT
        )  # Markov
        low = np.zeros_like(high)
        while (low < high).any():
            is_enough = (shares * cdf(middle := (low + high) // 2)).sum(axis=0) >= level
            low, high = np.where(is_enough, low, middle + 1), np.where(is_enough, middle, high)
        bounds.append(high)
    return np.column_stack(bounds)
