"""``ProbabilisticPCA`` and ``BayesianPCA``."""

from dataclasses import dataclass, fields
from typing import ClassVar, Self, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from bayes_models.em.climb import Climber
from bayes_models.estimators.sampling import LatentModel
from bayes_models.factor.equations import principal_columns, with_fixed_signs
from bayes_models.factor.model import PCAPrior
from bayes_models.factor.solve import solve
from bayes_models.inference.fit import Fit, Solution
from bayes_models.inputs.data import Data, Given
from bayes_models.inputs.source import Source
from bayes_models.inputs.table import TableLike
from bayes_models.posterior.imputing import ImputingPosterior
from bayes_models.predictions.pca import PCAIntervals, PCAPredictions
from bayes_models.priors.prior import split_stated
from bayes_models.support.aliases import Rng
from bayes_models.support.memory import require_memory
from bayes_models.support.options import Seed, check_count, read_prior


class PCAPosterior(PCAIntervals, ImputingPosterior):
    pass


@dataclass(eq=False, repr=False)
class PCAEstimator(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, PCAPredictions, LatentModel[PCAPosterior]
):
    n_components: int | None = None

    _posterior_type, _least_components = PCAPosterior, 0
    _ard: ClassVar[bool]

    transform = PCAPredictions.transform  # here, so that scikit-learn's ``set_output`` wraps it

    def fit(
        self,
        X: TableLike,
        y: TableLike | None = None,
        sample_weight: TableLike | None = None,
        *,
        survey_weight: TableLike | None = None,
        clusters: TableLike | None = None,
        strata: TableLike | None = None,
    ) -> Self:
        """Fit the components.

        Parameters
        ----------
        X : table of shape (N, D)
            Numbers. Missing cells are marginalised.
        y : ignored
        sample_weight : array of shape (N,), optional
            How many times each row occurs.
        survey_weight, clusters, strata : array of shape (N,), optional
            A survey's design: sampling weights at any scale, and each row's primary sampling unit
            and stratum. Standard errors and draws then allow for it.
        """
        return self._fit_to(Given.among(locals()))

    def _solve(self, source: Source, climber: Climber, rng: Rng) -> Solution:
        if self.n_components is not None:
            check_count("n_components", self.n_components, self._least_components)
        numbers, stated = split_stated(self.prior)
        prior = PCAPrior(**read_prior(numbers, *(each.name for each in fields(PCAPrior))))
        return solve(source, climber, self._ard, self.n_components, prior, stated, self.init)

    def _solve_coded(self, data: Data, rng: Rng) -> Solution:
        return self._solve(self._open(Given(data.values, None, data.weights)), self._climber(), rng)

    def _attributes(self, fit: Fit) -> dict[str, object]:
        values = fit.estimates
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
        return self._model.rank

    def inverse_transform(self, Z: ArrayLike) -> np.ndarray:
        """The mean of x given latent scores, W z + mean (12.32), of shape (N, D).

        Parameters
        ----------
        Z : array of shape (N, M)
        """
        estimates, rank = self._fit.estimates, self._model.rank
        scores = cast(np.ndarray, Z) if hasattr(Z, "__dask_graph__") else np.asarray(Z, dtype=float)
        if scores.ndim != 2 or scores.shape[1] != rank:
            raise ValueError(f"Z must have shape (N, {rank}), not {scores.shape}.")
        return scores @ estimates["loadings"][:, :rank].T + estimates["center"]

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> np.ndarray:
        """Simulated rows, of shape (n_samples, D).

        Parameters
        ----------
        n_samples : int
        random_state : int or Generator, optional
        """
        model = self._model
        check_count("n_samples", n_samples)
        require_memory(4 * n_samples * model.n_features, f"{n_samples:,} rows", "Lower n_samples.")
        return model.draw_rows(self._fit.params, n_samples, self._generator(random_state))


class ProbabilisticPCA(PCAEstimator):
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
    mean_ : ndarray of shape (D,)
    loadings_ : ndarray of shape (D, M)
        The book's W, with orthogonal columns, longest first.
    noise_variance_ : float
    n_components_ : int
        The number of columns that are not zero.
    components_, explained_variance_, explained_variance_ratio_
        As in scikit-learn, but variances divide by N.
    log_likelihood_, history_, n_iter_, converged_, n_parameters_

    Examples
    --------
    >>> import bayes_models as bm
    >>> bm.ProbabilisticPCA(2).fit(bm.datasets.load_wine()).explained_variance_ratio_.round(2)
    array([0.36, 0.19])
    """

    _ard = False


class BayesianPCA(PCAEstimator):
    """Probabilistic PCA that finds its own rank, by a precision on each column of W (PRML 12.2.3).

    ARD chooses the rank, and the estimate is then ``ProbabilisticPCA``'s at that rank.

    Parameters
    ----------
    n_components : int, optional
        The most columns allowed, by default min(N - 1, D) - 1. Pruned ones are zero.
    prior, init, max_iter, tol, accelerate, random_state, n_jobs, progressbar
        As for ``ProbabilisticPCA``, whose attributes it also has.

    Attributes
    ----------
    alpha_ : ndarray of shape (M,)
        Each column's precision (12.62); infinite where it is pruned.

    Examples
    --------
    >>> import bayes_models as bm
    >>> bm.BayesianPCA().fit(bm.datasets.make_low_rank(random_state=0)).n_components_
    3
    """

    _ard = True
