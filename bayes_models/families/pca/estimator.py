"""``ProbabilisticPCA`` and ``BayesianPCA``."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from bayes_models.em.search import Climber
from bayes_models.estimator import LatentModel, Solution
from bayes_models.families.pca.equations import Params, principal_columns
from bayes_models.families.pca.family import PCAFamily, PCAPrior, with_fixed_signs
from bayes_models.families.pca.predictions import PCAPosterior, PCAPredictions
from bayes_models.families.pca.solve import solve
from bayes_models.fit import Fit
from bayes_models.inputs.data import Data
from bayes_models.inputs.source import Source
from bayes_models.limits import require_memory
from bayes_models.options import Seed, check_count, read_prior


class LinearGaussian(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, PCAPredictions, LatentModel
):
    _family_type = PCAFamily
    _params_type = Params
    _posterior_type = PCAPosterior
    _least_components = 0
    _ard: ClassVar[bool]

    n_components: int | None

    def __init__(
        self,
        n_components: int | None = None,
        *,
        prior: Mapping[str, Any] | None = None,
        init: Mapping[str, Any] | None = None,
        max_iter: int = 5000,
        tol: float = 1e-11,
        accelerate: bool = True,
        random_state: Seed = None,
        n_jobs: int | None = -1,
        progressbar: bool = True,
    ) -> None:
        self._store_options(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Fit to a numeric table, marginalising its missing cells. ``y`` is ignored."""
        return super().fit(X, y, sample_weight)

    def _solve(self, source: Source, climber: Climber, rng: np.random.Generator) -> Solution:
        if self.n_components is not None:
            check_count("n_components", self.n_components, self._least_components)
        prior = read_prior(PCAPrior, self.prior)
        return solve(source, climber, self._ard, self.n_components, prior, self.init)

    def _solve_coded(self, data: Data, rng: np.random.Generator) -> Solution:
        return self._solve(
            self._open(data.values, sample_weight=data.weights), self._climber(), rng
        )

    def _attributes(self, fit: Fit) -> dict[str, Any]:
        values = dict(fit.estimates)
        columns = fit.params.loadings[fit.params.loadings.any(axis=1)]
        principal = with_fixed_signs(principal_columns(columns))
        explained = values["explained_variance"][: len(columns)]
        noise = float(values["noise_variance"])
        total = explained.sum() + (len(values["center"]) - len(columns)) * noise
        return {
            "mean": values["center"],
            "loadings": values["loadings"],
            "noise_variance": noise,
            "n_components": len(columns),
            "components": principal / np.linalg.norm(principal, axis=1, keepdims=True),
            "explained_variance": explained,
            "explained_variance_ratio": explained / total,
            **({"alpha": values["alpha"]} if self._ard else {}),
        }

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def transform(self, X: Any, *, return_std: bool = False) -> Any:
        # Defined here so that scikit-learn's ``set_output`` wraps it.
        return super().transform(X, return_std=return_std)

    transform.__doc__ = PCAPredictions.transform.__doc__

    def inverse_transform(self, Z: Any) -> Any:
        """The mean of x given latent scores, W z + mean (12.32)."""
        estimates, rank = self._fit.estimates, self.n_components_
        scores = Z if hasattr(Z, "__dask_graph__") else np.asarray(Z, dtype=float)
        if scores.ndim != 2 or scores.shape[1] != rank:
            raise ValueError(f"Z must have shape (N, {rank}), not {scores.shape}.")
        return scores @ estimates["loadings"][:, :rank].T + estimates["center"]

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> np.ndarray:
        """Simulated rows, of shape (n_samples, D)."""
        family = self._family
        check_count("n_samples", n_samples)
        require_memory(4 * n_samples * family.n_features, f"{n_samples:,} rows", "Lower n_samples.")
        return family.draw_rows(self._fit.params, n_samples, self._generator(random_state))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class ProbabilisticPCA(LinearGaussian):
    """x = W z + mean + noise, with z and the noise isotropic normals (PRML 12.2).

    The estimate is maximum likelihood: in closed form on complete data, by exact EM otherwise.
    Where a column has too few observed cells for that, it is variational (Bishop 1999).

    Parameters
    ----------
    n_components : int, optional
        The number of columns M of W, below both N and D. By default 2, or as many as fit.
    prior : dict, optional
        For the graph and NUTS only. ``center`` (2.5), ``loadings`` (1) and ``noise`` (1) are sds
        in units of ``scale`` around ``location``, which default to the data's own.
    init : dict, optional
        Starting ``loadings``, ``noise_variance`` and ``mean``.
    max_iter, tol, accelerate, n_jobs, progressbar
        As for ``BernoulliMixture``.
    random_state : int or Generator, optional
        For sampling. The fit itself is deterministic.

    Attributes
    ----------
    mean_ : (D,)
    loadings_ : (D, M)
        The book's W, with orthogonal columns, longest first.
    noise_variance_ : float
    n_components_ : int
        The number of columns that are not zero.
    components_, explained_variance_, explained_variance_ratio_
        As in scikit-learn, but variances divide by N.
    log_likelihood_, history_, n_iter_, converged_, n_parameters_
    """

    _ard = False


class BayesianPCA(LinearGaussian):
    """Probabilistic PCA that finds its own rank, by a precision on each column of W (PRML 12.2.3).

    The options and attributes are those of ``ProbabilisticPCA``. ``n_components`` is the most
    columns allowed, by default min(N - 1, D) - 1. Pruned columns of ``loadings_`` are zero. ARD
    chooses the rank, and the estimate is then ``ProbabilisticPCA``'s at that rank.

    Attributes
    ----------
    alpha_ : (M,)
        Each column's precision (12.62); infinite where it is pruned.
    """

    _ard = True
