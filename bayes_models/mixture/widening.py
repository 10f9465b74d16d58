"""How wide a default normal prior must be to leave the estimate to the data.

In a direction of curvature h, a prior of sd s moves an estimate b by b √h / (1 + h s²) of its
standard error.
"""

import numpy as np

# The curvature is that of known labels, which understates standard errors; so aim well below the
# half that is promised.
_MOST_SHIFT = 0.1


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
