"""Parts that several PyMC graphs share. Importing this module imports PyMC."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from bayes_models.families.gates import Gate
from bayes_models.inputs.data import Data


def log_mixing_weights(gate: Gate, data: Data) -> TensorVariable:
    """Add the gate to the current model; return log weights of shape (K,) or (rows, K)."""
    if gate.terms is None or data.covariates is None:
        if gate.n_components == 1:
            return pt.log(pm.Deterministic("weights", pt.ones(1), dims="component"))
        concentration = np.full(gate.n_components, gate.concentration)
        return pt.log(pm.Dirichlet("weights", concentration, dims="component"))

    shape = (gate.n_inputs, gate.n_components)
    logits = pt.zeros(shape)
    if gate.n_components > 1:
        logits = pm.ZeroSumNormal("standard_gate", gate.spread, shape=shape)
    raw = logits.T @ gate.terms.to_user
    pm.Deterministic("gate_intercept", raw[:, 0], dims="component")
    pm.Deterministic("gate_coef", raw[:, 1:], dims=("component", "covariate"))
    log_shares = pt.special.log_softmax(gate.inputs(data).T @ logits, axis=-1)
    average = data.weights @ pt.exp(log_shares) / data.weights.sum()
    pm.Deterministic("weights", average, dims="component")
    return log_shares


def with_holes(name: str, values: np.ndarray, dims: tuple[str, ...]) -> np.ndarray | TensorVariable:
    """Observed values whose NaNs reach the log density as they are, to be marginalised there.

    Given NaN directly, PyMC would add a sampled variable for each missing cell.
    """
    if not np.isnan(values).any():
        return values
    container = pm.Data(f"{name}_with_holes", np.zeros_like(values), dims=dims)
    pm.set_data({container.name: values})
    return container


def choose_components(
    log_weights: np.ndarray, size: tuple[int, ...] | None, rng: np.random.Generator
) -> np.ndarray:
    """A label for each row, by the Gumbel-max trick."""
    shape = log_weights.shape if size is None else (*size, log_weights.shape[-1])
    return np.argmax(log_weights + rng.gumbel(size=shape), axis=-1)


def of_chosen(labels: np.ndarray, values: np.ndarray, core_ndim: int) -> np.ndarray:
    """Each row's own entry of ``values``, whose last ``core_ndim`` axes start with components."""
    values = np.broadcast_to(values, (*labels.shape, *values.shape[values.ndim - core_ndim :]))
    return values[(*np.indices(labels.shape, sparse=True), labels)]
