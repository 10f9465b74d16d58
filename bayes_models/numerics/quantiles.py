"""Equal-tailed intervals of mixtures of normal distributions."""

import numpy as np
from scipy import special
from scipy.optimize import elementwise

from bayes_models.support.options import tails

_TOLERANCES = {"xatol": 1e-9}  # in units of the noise, and so free of the data's


def mixture_interval(
    shares: np.ndarray | float, means: np.ndarray, sds: np.ndarray, prob: float
) -> np.ndarray:
    """One interval for each column of ``means`` (components, n), of shape (n, 2)."""
    shares, sds = np.broadcast_to(shares, means.shape), np.broadcast_to(sds, means.shape)
    origin, unit = means.mean(axis=0), sds.mean(axis=0)
    means, sds = (means - origin) / unit, sds / unit
    shares, means, sds = (np.ascontiguousarray(each.T) for each in (shares, means, sds))

    def excess(value: np.ndarray, row: np.ndarray, level: np.ndarray) -> np.ndarray:
        below = special.ndtr((value[..., None] - means[row]) / sds[row])
        return (shares[row] * below).sum(axis=-1) - level

    bounds = []
    for level in tails(prob):
        own = means + special.ndtri(level) * sds  # the mixture's quantile lies among these
        bracket = own.min(axis=1) - 1e-3, own.max(axis=1) + 1e-3
        rows = np.arange(len(means))
        root = elementwise.find_root(excess, bracket, args=(rows, level), tolerances=_TOLERANCES)
        bounds.append(origin + unit * root.x)
    return np.column_stack(bounds)
