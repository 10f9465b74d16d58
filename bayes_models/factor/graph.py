"""The PyMC graph of probabilistic PCA (PRML 12.35-12.36) and of Bayesian PCA (12.60)."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_models.inference.graph_data import with_holes
from bayes_models.inputs.data import Data
from bayes_models.support.aliases import Rng, Tensor


def pca(
    data: Data, coords: dict[str, list], origin: np.ndarray, scale: float, sds: tuple, ard: bool
) -> pm.Model:
    """The ``sds`` of the priors are for the table standardised by ``origin`` and ``scale``. The
    named variables and X are in the user's units."""
    center_sd, column_sd, noise_sd = sds
    with pm.Model(coords={**coords, "row": range(data.n_rows)}) as model:
        shift = pm.Normal("standard_center", 0, center_sd, dims="feature")
        noise_sd = pm.HalfNormal("standard_noise_sd", noise_sd)
        unit_columns = pm.Normal("unit_loadings", dims=(both := ("feature", "component")))
        if ard:
            column_sd = pm.HalfNormal("standard_column_sd", column_sd, dims="component")
            pm.Deterministic("alpha", (scale * column_sd) ** -2, dims="component")

        center = pm.Deterministic("center", origin + scale * shift, dims="feature")
        loadings = pm.Deterministic("loadings", scale * column_sd * unit_columns, dims=both)
        noise = pm.Deterministic("noise_variance", (scale * noise_sd) ** 2)
        pm.CustomDist(
            "X",
            *(center, loadings, noise, data.weights),
            logp=_holed_logp if data.missing().any() else _logp,
            random=_random_rows,
            signature="(d),(d,m),(),()->(d)",
            observed=with_holes("X", data.values, ("row", "feature")),
            dims=("row", "feature"),
        )
    return model


def _logp(x: Tensor, center: Tensor, loadings: Tensor, noise: Tensor, count: Tensor) -> Tensor:
    covariance = loadings @ loadings.mT + noise[..., None, None] * pt.eye(x.shape[-1])  # 12.36
    return count * pm.logp(pm.MvNormal.dist(center, covariance), x)


def _holed_logp(x: Tensor, center: Tensor, loadings: Tensor, noise: Tensor, n: Tensor) -> Tensor:
    """The same normal over each row's observed cells, through the M x M matrix of 12.40-12.41."""
    seen = ~pt.isnan(x)
    residual = (pt.where(seen, x, 0) - center) * seen / pt.sqrt(noise)[..., None]
    visible = seen[..., None] * loadings / pt.sqrt(noise)[..., None, None]
    root = pt.linalg.cholesky(pt.eye(loadings.shape[-1]) + visible.mT @ visible)
    pulled = (visible * residual[..., None]).sum(axis=-2)
    projected = pt.linalg.solve_triangular(root, pulled, lower=True, b_ndim=1)
    log_determinant = 2 * pt.log(pt.diagonal(root, axis1=-2, axis2=-1)).sum(axis=-1)
    distance = (residual**2).sum(axis=-1) - (projected**2).sum(axis=-1)
    per_cell = pt.log(2 * np.pi * noise)
    return -0.5 * n * (seen.sum(axis=-1) * per_cell + log_determinant + distance)


def _random_rows(*inputs: np.ndarray, rng: Rng, size: tuple[int, ...]) -> np.ndarray:
    center, loadings, noise, count = inputs
    scores = rng.normal(size=(*(size or count.shape), loadings.shape[-1], 1))
    return rng.normal(center + (loadings @ scores)[..., 0], np.sqrt(noise)[..., None])  # 12.33
