"""The PyMC graph of probabilistic PCA (PRML 12.35-12.36) and of Bayesian PCA (12.60)."""

from collections.abc import Mapping, Sequence

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_models.factor.stated import StatedPriors
from bayes_models.inference.graph_data import add_data, add_observed, may_have_holes
from bayes_models.inference.model import CLASS, WEIGHT, Inputs, Model, Named
from bayes_models.priors.pieces import Site, Standardised
from bayes_models.priors.variables import add_prior
from bayes_models.support.aliases import Rng, Tensor


def add_priors(own: StatedPriors, size: int, ard: bool) -> dict[str, Tensor]:
    """A half-normal's square is a Gamma of shape 1/2. The loadings are sampled non-centred."""
    center_sd, column_sd, noise_sd = own.scale * np.array(own.sds)
    variables = {}
    if own.center:
        variables["center"] = add_prior(
            own.center, Site("center", ("feature",), (), len(own.origin))
        )
    else:
        unit = Standardised(unit=np.array(own.scale))
        variables["center"] = pm.Normal(
            "center", own.origin, center_sd, dims="feature", transform=unit
        )
    if own.noise:
        noise = add_prior(own.noise, Site("noise_variance", (), (), None))
    else:
        noise = pm.Gamma("noise_variance", 0.5, 0.5 / noise_sd**2)
    if ard and own.alpha:
        variables["alpha"] = add_prior(own.alpha, Site("alpha", (CLASS,), (size,), None))
    elif ard:
        variables["alpha"] = pm.InverseGamma("alpha", 0.5, 0.5 / column_sd**2, dims=CLASS)
    sd = variables["alpha"] ** -0.5 if ard else column_sd
    loadings = pm.Normal("loadings", 0, sd, dims=("feature", CLASS), transform=Standardised())
    return variables | {"loadings": loadings, "noise_variance": noise}


def add_pca(model: Model, inputs: Inputs) -> None:
    data, variables = add_data(inputs, model.coords()), model.add_priors()
    reads = {name: variables[name] for name in ("center", "loadings", "noise_variance")}
    functions = _logp, _random_rows
    add_observed(model, "X", data["X_observed"], reads, [data[WEIGHT]], functions)


def _logp(x: Tensor, variables: Mapping[str, Tensor], data: Sequence[Tensor]) -> Tensor:
    """The normal of 12.35 over each row's observed cells, through the matrix M of 12.41."""
    (center, loadings, noise), has_holes = variables.values(), may_have_holes(x)
    seen = 1.0 - pt.isnan(x) if has_holes else pt.ones_like(x)
    residual = (pt.where(seen, x, 0) - center) * seen / pt.sqrt(noise)
    size, whitened = loadings.shape[1], loadings / pt.sqrt(noise)
    pulled = residual @ whitened
    outer, columns = whitened.T @ whitened, pulled.T  # complete rows share one matrix
    if has_holes:
        outers = (whitened[:, :, None] * whitened[:, None, :]).reshape((-1, size * size))
        outer, columns = (seen @ outers).reshape((-1, size, size)), pulled[..., None]
    matrix = pt.eye(size) + outer
    explained = (columns * pt.linalg.solve(matrix, columns)).sum(axis=-2).ravel()
    gain = explained - pt.linalg.slogdet(matrix)[1]
    per_cell = pt.log(2 * np.pi * noise)
    return 0.5 * data[0] * (gain - seen.sum(axis=1) * per_cell - (residual**2).sum(axis=1))


def _random_rows(values: Named, data: Sequence[np.ndarray], rng: Rng) -> np.ndarray:
    center, loadings, noise = values.values()
    scores = rng.normal(size=(len(data[0]), loadings.shape[1]))
    return rng.normal(center + scores @ loadings.T, np.sqrt(noise))  # 12.33
