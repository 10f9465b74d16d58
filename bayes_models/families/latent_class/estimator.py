"""``BernoulliMixture`` and ``CategoricalMixture``."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from bayes_models.families.latent_class import fit_tests
from bayes_models.families.latent_class.bernoulli import BernoulliFamily, BernoulliPrior
from bayes_models.families.latent_class.equations import Params
from bayes_models.families.latent_class.family import (
    CategoricalFamily,
)
from bayes_models.families.latent_class.predictions import (
    ClassPosterior,
    ClassPredictions,
    labelled_rows,
)
from bayes_models.families.latent_class.steps import CategoricalPrior
from bayes_models.families.mixture import check_concentrations
from bayes_models.families.mixture_estimator import Mixture
from bayes_models.fit import Fit
from bayes_models.inputs.data import Data
from bayes_models.inputs.items import ItemCoding
from bayes_models.inputs.source import Source
from bayes_models.inputs.table import as_table
from bayes_models.limits import require_memory
from bayes_models.options import Seed, check_count, read_prior


class LatentClasses(ClassPredictions, Mixture):
    _params_type = Params
    _posterior_type = ClassPosterior

    def fit(  # type: ignore[override]
        self, X: Any, y: Any = None, sample_weight: Any = None, covariates: Any = None
    ) -> Self:
        """Fit the classes by EM.

        Parameters
        ----------
        X : table of shape (N, D)
            The items. Missing cells are marginalised.
        y : ignored
        sample_weight : (N,), optional
            How many times each row occurs.
        covariates : table of shape (N, P), optional
            Class probabilities become a softmax regression on these.
        """
        return super().fit(X, y, sample_weight, covariates=covariates)

    def fit_predict(
        self, X: Any, y: Any = None, sample_weight: Any = None, covariates: Any = None
    ) -> Any:
        return self.fit(X, y, sample_weight, covariates).predict(X, covariates)

    def _attributes(self, fit: Fit) -> dict[str, Any]:
        family = self._family
        categories = dict(zip(family.columns.names, map(list, family.coding.levels), strict=True))
        return {**super()._attributes(fit), "categories": categories}

    def sample(
        self, n_samples: int = 1, random_state: Seed = None, *, covariates: Any = None
    ) -> tuple[Any, np.ndarray]:
        """Simulated rows in the data's own coding, and their classes.

        A model with covariates simulates one row for each row of ``covariates``.
        """
        family = self._family
        check_count("n_samples", n_samples)
        require_memory(3 * n_samples * len(family.sizes), f"{n_samples:,} rows", "Lower n_samples.")
        gate = family.coding.gate_terms(None if covariates is None else as_table(covariates))
        n_rows = n_samples if gate is None else len(gate)
        if n_samples not in (1, n_rows):
            raise ValueError(
                f"n_samples={n_samples}, but covariates has {n_rows} rows to simulate."
            )
        rng, data = (
            self._generator(random_state),
            Data(np.empty((n_rows, 0)), np.ones(n_rows), covariates=gate),
        )
        labels = family.gate.draw_labels(self._fit.params.gate, data, rng)
        return labelled_rows(family, family.draw_levels(self._fit.params, labels, rng)), labels

    def goodness_of_fit(self, X: Any = None, sample_weight: Any = None) -> pd.DataFrame:
        """G2 and Pearson's chi-square over the whole contingency table, with df and p-values."""
        source = self._required_source(X, sample_weight=sample_weight)
        return fit_tests.goodness_of_fit(self._family, self._fit.params, source)

    def bivariate_residuals(
        self, X: Any = None, sample_weight: Any = None, covariates: Any = None
    ) -> pd.DataFrame:
        """Chi-square per degree of freedom of each pair of items, worst first.

        Values above about 4 point to dependence that the classes do not explain.
        """
        source = self._required_source(X, sample_weight=sample_weight, covariates=covariates)
        return fit_tests.bivariate_residuals(self._family, self._fit.params, source)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class BernoulliMixture(LatentClasses):
    """K classes of independent binary items, also called latent class analysis (PRML 9.3.3).

    p(x) = sum_k weights_k prod_d means_kd^x_d (1 - means_kd)^(1 - x_d)

    Parameters
    ----------
    n_components : int
        The number of classes K.
    method : {"map", "ml"}
        The mode under weak priors, or the book's maximum likelihood.
    binarize : float, optional
        Values above this count as 1. Without it the items may use any two values.
    prior : dict, optional
        ``weights`` (Dirichlet concentration, 2), ``means`` (Beta's a and b; by default 1 + p and
        2 - p, for the item's overall rate p) and ``gate`` (sd of the logits per standardised
        covariate; by default at least 2.5 per whitened one).
    init : dict, optional
        Starting ``weights`` and ``means``, in place of restarts.
    n_init : int, optional
        The number of random starts. By default, rounds of 16 until the best optimum recurs.
    max_iter : int
    tol : float
        Stop once the objective has less than this per row left to gain.
    accelerate : bool
        Use safeguarded SQUAREM steps.
    random_state : int or Generator, optional
    n_jobs : int
        Threads over blocks of rows; -1 is every core.
    progressbar : bool
        Show progress once a fit has taken two seconds.

    Attributes
    ----------
    weights_ : (K,)
        Class shares, largest first.
    means_ : (K, D)
        The probability of each item's second value in each class.
    categories_ : dict
        Each item's two values, in the order 0, 1.
    gate_intercept_, gate_coef_ : (K,), (K, P)
        With covariates: the softmax's coefficients, which sum to zero over classes.
    restarts_ : DataFrame
        The outcome of every start.
    log_likelihood_, history_, n_iter_, converged_, n_parameters_
    """

    _family_type = BernoulliFamily

    binarize: float | None

    def __init__(
        self,
        n_components: int = 2,
        *,
        method: str = "map",
        binarize: float | None = None,
        prior: Mapping[str, Any] | None = None,
        init: Mapping[str, Any] | None = None,
        n_init: int | None = None,
        max_iter: int = 5000,
        tol: float = 1e-11,
        accelerate: bool = True,
        random_state: Seed = None,
        n_jobs: int | None = -1,
        progressbar: bool = True,
    ) -> None:
        self._store_options(locals())

    def _learn_family(self, source: Source) -> BernoulliFamily:
        threshold = self.binarize
        if isinstance(threshold, bool) or not isinstance(threshold, Real | None):
            raise ValueError(f"binarize must be a threshold such as 0.5, not {threshold!r}.")
        prior = read_prior(BernoulliPrior, self.prior)
        check_concentrations(self.method, weights=prior.weights, means=prior.means)
        cut = None if threshold is None else float(threshold)
        coding = ItemCoding.learn(
            source, binary=True, threshold=cut, has_gate_prior=bool(prior.gate)
        )
        return BernoulliFamily(int(self.n_components), self.method, coding, prior)


class CategoricalMixture(LatentClasses):
    """K classes of independent items with any number of levels (PRML exercise 9.19).

    The options are those of ``BernoulliMixture``, without ``binarize``. In ``prior`` and
    ``init``, ``probabilities`` takes the place of ``means``; its prior is each level's Dirichlet
    concentration, by default 1 + its overall share.

    Attributes
    ----------
    probabilities_ : dict
        For each item, a DataFrame of classes by levels.
    categories_ : dict
        Each item's levels: those that occur in the data.
    """

    _family_type = CategoricalFamily

    def __init__(
        self,
        n_components: int = 2,
        *,
        method: str = "map",
        prior: Mapping[str, Any] | None = None,
        init: Mapping[str, Any] | None = None,
        n_init: int | None = None,
        max_iter: int = 5000,
        tol: float = 1e-11,
        accelerate: bool = True,
        random_state: Seed = None,
        n_jobs: int | None = -1,
        progressbar: bool = True,
    ) -> None:
        self._store_options(locals())

    def _learn_family(self, source: Source) -> CategoricalFamily:
        prior = read_prior(CategoricalPrior, self.prior)
        check_concentrations(self.method, weights=prior.weights, probabilities=prior.probabilities)
        coding = ItemCoding.learn(
            source, binary=False, threshold=None, has_gate_prior=bool(prior.gate)
        )
        return CategoricalFamily(int(self.n_components), self.method, coding, prior)

    def _attributes(self, fit: Fit) -> dict[str, Any]:
        attributes = super()._attributes(fit)
        family = self._family
        tables = np.split(fit.estimates["probabilities"], family.bounds[1:-1], axis=1)
        attributes["probabilities"] = {
            name: pd.DataFrame(table, columns=levels).rename_axis("component")
            for (name, levels), table in zip(attributes["categories"].items(), tables, strict=True)
        }
        return attributes

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags
