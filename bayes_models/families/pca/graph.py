"""The PyMC graph of probabilistic PCA (PRML 12.35-12.36) and of Bayesian PCA (12.60)."""

from typing import TYPE_CHECKING

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayes_models.families.graphs import with_holes
from bayes_models.inputs.data import Data

if TYPE_CHECKING:
    from bayes_models.families.pca.family import PCAFamily


def pca(family: "PCAFamily", data: Data) -> pm.Model:
    """Priors are on the standardised table; the named variables and X are in the user's units."""
    prior, scale = family.prior, family.scale
    with pm.Model(coords={**family.coords(), "row": range(data.n_rows)}) as model:
        shift = pm.Normal("standard_center", 0, prior.center, dims="feature")
        noise_sd = pm.HalfNormal("standard_noise_sd", prior.noise)
        unit_columns = pm.Normal("unit_loadings", dims=("feature", "component"))
        column_sd = prior.loadings
        if family.ard:
            column_sd = pm.HalfNormal("standard_column_sd", prior.loadings, dims="component")
            pm.Deterministic("alpha", (scale * column_sd) ** -2, dims="component")

        center = pm.Deterministic("center", family.origin + scale * shift, dims="feature")
        loadings = pm.Deterministic(
            "loadings", scale * column_sd * unit_columns, dims=("feature", "component")
        )
        noise = pm.Deterministic("noise_variance", (scale * noise_sd) ** 2)
        pm.CustomDist(
            "X",
            *(center, loadings, noise, data.weights),
            logp=_logp_with_holes if data.missing().any() else _logp,
            random=_random_rows,
            signature="(d),(d,m),(),()->(d)",
            observed=with_holes("X", data.values, ("row", "feature")),
            dims=("row", "feature"),
        )
    return model


def _logp(x: Tensor, center: Tensor, loadings: Tensor, noise: Tensor, count: Tensor) -> Tensor:
    covariance = loadings @ loadings.mT + noise[..., None, None] * pt.eye(x.shape[-1])  # 12.36
    return count * pm.logp(pm.MvNormal.dist(center, covariance), x)


def _logp_with_holes(
    x: Tensor, center: Tensor, loadings: Tensor, noise: Tensor, count: Tensor
) -> Tensor:
    """The same normal over each row's observed cells, through the M x M matrix of 12.40-12.41."""
    seen = ~pt.isnan(x)
    residual = (pt.where(seen, x, 0) - center) * seen / pt.sqrt(noise)[..., None]
    visible = seen[..., None] * loadings / pt.sqrt(noise)[..., None, None]
    root = pt.linalg.cholesky(pt.eye(loadings.shape[-1]) + visible.mT @ visible)
    projected = pt.linalg.solve_triangular(
        root, (visible * residual[..., None]).sum(axis=-2), lower=True, b_ndim=1
    )
    log_determinant = 2 * pt.log(pt.diagonal(root, axis1=-2, axis2=-1)).sum(axis=-1)
    distance = (residual**2).sum(axis=-1) - (projected**2).sum(axis=-1)
    return (
        -0.5 * count * (seen.sum(axis=-1) * pt.log(2 * np.pi * noise) + log_determinant + distance)
    )


def _random_rows(
    center: np.ndarray,
    loadings: np.ndarray,
    noise: np.ndarray,
    count: np.ndarray,
    rng: np.random.Generator,
    size: tuple[int, ...] | None,
) -> np.ndarray:
    scores = rng.normal(size=(*(size or count.shape), loadings.shape[-1], 1))
    return rng.normal(center + (loadings @ scores)[..., 0], np.sqrt(noise)[..., None])  # 12.33
