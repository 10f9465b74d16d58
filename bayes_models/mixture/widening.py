"""How wide a default normal prior must be to leave the estimate to the data.

In a direction of curvature h, a prior of sd s moves an estimate b by b √h / (1 + h s²) of its
standard error.
"""

import numpy as np

from bayes_models.priors.constraints import LEAST_COUNT
from bayes_models.priors.normal import Normal

# The curvature is that of known labels, which understates standard errors; so aim well below the
# half that is promised.
_MOST_SHIFT = 0.1
REGULAR_Z = 3.0  # an estimate under this many standard errors is too near separation to widen for
_PRIOR_HOLDS = 300  # a curvature under this many times the prior's may be owed to the prior
# A direction runs to infinity if it moves only rows that are certain, and yet lies a tiny fraction
# of a standard error from zero: at any finite slope the rows in doubt put it at one or more.
_ENDLESS_CURVATURE, _ENDLESS_Z_SQUARED = 1e-4, 0.05


def may_hold(curvatures: np.ndarray, sd: float) -> bool:
    return bool((curvatures < _PRIOR_HOLDS / sd**2).any())


def is_endless(curvatures: np.ndarray, values: np.ndarray, n_rows: np.ndarray) -> np.ndarray:
    """Of the axes of a curvature, along which the likelihood's maximum has these values."""
    return (curvatures < _ENDLESS_CURVATURE * n_rows) & (
        curvatures * values**2 < _ENDLESS_Z_SQUARED
    )


def unit_sizes(values: np.ndarray, per_row: np.ndarray) -> np.ndarray:
    """How far one row moves a logit or a log rate: less if the rows in doubt lie far out, so that
    the curvature ``per_row`` is large, and more if the values are."""
    return np.minimum(
        np.maximum(Normal.unit, np.abs(values) / 2), 1 / np.sqrt(per_row + LEAST_COUNT)
    )


def _along_axes(values: np.ndarray, curvature: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    curvatures, axes = np.linalg.eigh(curvature)
    return (values[..., None, :] @ axes)[..., 0, :], np.maximum(curvatures, 0)


def pulls(mode: np.ndarray, curvature: np.ndarray, sd: float) -> bool:
    """Whether the prior holds ``mode`` noticeably short of maximum likelihood."""
    values, curvatures = _along_axes(mode, curvature)
    squares = (values / sd**2) ** 2 / (curvatures + 1e-6 / sd**2)
    return bool((squares.sum(axis=-1) > _MOST_SHIFT**2).any())


def factor(estimate: np.ndarray, curvature: np.ndarray, sd: float, least_z: float = 0) -> float:
    """The least power of 2 by which ``sd`` must grow to spare a maximum-likelihood ``estimate``.

    Directions in which it is under ``least_z`` standard errors are left to the prior.
    """
    values, curvatures = _along_axes(estimate, curvature)
    z = np.abs(values) * np.sqrt(curvatures)
    z[z < least_z] = 0
    growth = 1.0
    while (np.linalg.norm(z / (1 + curvatures * (growth * sd) ** 2), axis=-1) > _MOST_SHIFT).any():
        growth *= 2
    return growth
