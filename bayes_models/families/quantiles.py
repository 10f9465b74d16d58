"""Equal-tailed intervals of mixtures of normal distributions."""

import numpy as np
from scipy import special
from scipy.optimize import elementwise


def mixture_interval(
    shares: np.ndarray | float, means: np.ndarray, sds: np.ndarray, prob: float
) -> np.ndarray:
    """One interval for each column of ``means`` (components, n), of shape (n, 2)."""
    shares, sds = np.broadcast_to(shares, means.shape), np.broadcast_to(sds, means.shape)
    # Searching in units of the noise keeps the tolerance free of the data's units.
    origin, unit = means.mean(axis=0), sds.mean(axis=0)
    shares, means, sds = (
        np.ascontiguousarray(a.T) for a in (shares, (means - origin) / unit, sds / unit)
    )

    def excess(value: np.ndarray, row: np.ndarray, level: np.ndarray) -> np.ndarray:
        below = special.ndtr((value[..., None] - means[row]) / sds[row])
        return (shares[row] * below).sum(axis=-1) - level

    bounds = []
    for level in (0.5 - prob / 2, 0.5 + prob / 2):
        own = means + special.ndtri(level) * sds  # the mixture's quantile lies among these
        bracket = own.min(axis=1) - 1e-3, own.max(axis=1) + 1e-3
        root = elementwise.find_root(
            excess, bracket, args=(np.arange(len(means)), level), tolerances={"xatol": 1e-9}
        )
        bounds.append(origin + unit * root.x)
    return np.column_stack(bounds)
