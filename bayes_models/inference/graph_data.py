"""Observed data for a PyMC graph. Importing this module imports PyMC."""

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable


def with_holes(name: str, values: np.ndarray, dims: tuple[str, ...]) -> np.ndarray | TensorVariable:
    """Observed values whose NaNs reach the log density as they are, to be marginalised there.

    Given NaN directly, PyMC would add a sampled variable for each missing cell; and ``set_data``
    would make a masked array, which numba cannot read.
    """
    if not np.isnan(values).any():
        return values
    container = pm.Data(f"{name}_with_holes", np.zeros_like(values), dims=dims)
    container.set_value(np.ascontiguousarray(values))
    return container
