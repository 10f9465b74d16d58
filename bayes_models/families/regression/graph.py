"""The PyMC graph of the mixture of regressions (PRML 14.34) and of experts (14.53)."""

from typing import TYPE_CHECKING

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayes_models.families.graphs import (
    choose_components,
    log_mixing_weights,
    of_chosen,
    with_holes,
)
from bayes_models.inputs.data import Data

if TYPE_CHECKING:
    from bayes_models.families.regression.family import RegressionFamily


def regression_mixture(family: "RegressionFamily", data: Data) -> pm.Model:
    """Priors are on standardised lines; the named variables and y are in the user's units."""
    n_lines, scale = family.n_components, family.scale
    with pm.Model(coords={**family.coords(), "row": range(data.n_rows)}) as model:
        log_weights = log_mixing_weights(family.gate, data)
        lines = pm.Normal("standard_lines", 0, family.coef_sd, shape=(n_lines, len(family.coef_sd)))
        precision = _precision(family)
        raw = scale * lines @ family.predictors.to_user
        pm.Deterministic("intercept", family.location + raw[:, 0], dims="component")
        pm.Deterministic("coef", raw[:, 1:], dims=("component", "term"))
        sigma = pm.Deterministic(
            "sigma", pt.ones(n_lines) * scale / pt.sqrt(precision), dims="component"
        )
        means = family.location + scale * family.predictors.design(data.values).T @ lines.T

        if data.groups is None:
            pm.CustomDist(
                "y",
                *(log_weights, means, sigma, data.weights),
                logp=_row_logp,
                random=_random_row,
                signature="(k),(k),(k),()->()",
                observed=data.y,
                dims="row",
            )
        else:
            row_of, present = _rows_by_group(data.groups)
            model.add_coords({"group": range(len(row_of)), "visit": range(row_of.shape[1])})
            y = np.where(present, np.asarray(data.y)[row_of], np.nan)
            pm.CustomDist(
                "y",
                *(log_weights, means[row_of].mT, sigma, present * data.weights[row_of]),
                logp=_group_logp,
                random=_random_group,
                signature="(k),(k,t),(k),(t)->(t)",
                observed=with_holes("y", y, ("group", "visit")),
                dims=("group", "visit"),
            )
    return model


def _precision(family: "RegressionFamily") -> Tensor:
    dims = None if family.noise == "shared" else "component"
    if not family.least_variance:
        return pm.Gamma("standard_precision", *family.precision_prior, dims=dims)
    unbounded = pm.Gamma.dist(*family.precision_prior)
    return pm.Truncated("standard_precision", unbounded, upper=1 / family.least_variance, dims=dims)


def _row_logp(
    y: Tensor, log_weights: Tensor, means: Tensor, sigma: Tensor, count: Tensor
) -> Tensor:
    log_lines = pm.logp(pm.Normal.dist(means, sigma), y[..., None])
    return count * pt.logsumexp(log_weights + log_lines, axis=-1)


def _group_logp(
    y: Tensor, log_weights: Tensor, means: Tensor, sigma: Tensor, count: Tensor
) -> Tensor:
    """All visits of a group share one component. Padding has ``count`` zero."""
    padded = pt.where(pt.isnan(y), 0, y)[..., None, :]
    log_lines = pm.logp(pm.Normal.dist(means, sigma[..., None]), padded)
    return pt.logsumexp(log_weights + (count[..., None, :] * log_lines).sum(axis=-1), axis=-1)


def _random_row(
    log_weights: np.ndarray,
    means: np.ndarray,
    sigma: np.ndarray,
    count: np.ndarray,
    rng: np.random.Generator,
    size: tuple[int, ...] | None,
) -> np.ndarray:
    labels = choose_components(log_weights, size, rng)
    return rng.normal(of_chosen(labels, means, 1), of_chosen(labels, sigma, 1))


def _random_group(
    log_weights: np.ndarray,
    means: np.ndarray,
    sigma: np.ndarray,
    count: np.ndarray,
    rng: np.random.Generator,
    size: tuple[int, ...] | None,
) -> np.ndarray:
    labels = choose_components(log_weights, size, rng)
    y = rng.normal(of_chosen(labels, means, 2), of_chosen(labels, sigma, 1)[..., None])
    return np.where(count > 0, y, np.nan)


def _rows_by_group(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Row numbers laid out as (group, visit), and which of those places are real."""
    sizes = np.unique(groups, return_counts=True)[1]
    present = np.arange(sizes.max()) < sizes[:, None]
    row_of = np.zeros(present.shape, int)
    row_of[present] = np.argsort(groups, kind="stable")
    return row_of, present
