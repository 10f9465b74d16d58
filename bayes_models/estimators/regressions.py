"""``RegressionMixture`` and ``MixtureOfExperts``."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Self

from bayes_models.estimators.mixture import MixtureEstimator
from bayes_models.inference.fit import Fit
from bayes_models.inputs.data import Given
from bayes_models.inputs.predictors import Predictors
from bayes_models.inputs.source import Source
from bayes_models.inputs.table import TableLike
from bayes_models.mixture.component import Component
from bayes_models.mixture.components.linear import Linear, LinePrior, Noise
from bayes_models.posterior.posterior import Posterior
from bayes_models.predictions.regression import RegressionPredictions
from bayes_models.priors.prior import split_stated, stated_on
from bayes_models.support.options import check_choice, check_count, listing


class RegressionPosterior(RegressionPredictions, Posterior):
    pass


@dataclass(eq=False, repr=False, kw_only=True)
class Regressions(RegressionPredictions, MixtureEstimator[RegressionPosterior]):
    noise: Noise = "shared"
    degree: int = 1

    _posterior_type = RegressionPosterior
    _prior_keys = tuple(each.name for each in fields(LinePrior))
    _gate_sd = 5.0  # experts split their inputs more sharply than covariates split classes

    def fit(
        self,
        X: TableLike,
        y: TableLike,
        sample_weight: TableLike | None = None,
        groups: TableLike | None = None,
        covariates: TableLike | None = None,
    ) -> Self:
        """Fit the lines and their weights by EM.

        Parameters
        ----------
        X : table of shape (N, D), or (N,)
        y : array of shape (N,)
        sample_weight : array of shape (N,), optional
            How many times each row occurs.
        groups : array of shape (N,), optional
            Rows with one label share a component and the gate's inputs, and count as one.
        covariates : table of shape (N, P), optional
            The weights become a softmax regression on these, which the lines do not use.
        """
        return self._fit_to(Given(X, y, sample_weight, covariates, groups))

    def _components(self, source: Source, prior: dict[str, float]) -> tuple[Linear]:
        check_choice("noise", self.noise, ["shared", "component"])
        check_count("degree", self.degree)
        if stated_on(split_stated(self.prior)[1], ["sigma"]) and {"noise", "noise_count"} & {
            *prior
        }:
            raise ValueError(
                "prior['sigma'] takes the place of 'noise' and 'noise_count'. Give one."
            )
        return (Linear.learn(source, self.noise, int(self.degree), LinePrior(**prior)),)

    def _attributes(self, fit: Fit) -> dict[str, object]:
        return {**super()._attributes(fit), "terms": fit.model.coords()["term"]}


class RegressionMixture(Regressions):
    """K linear regressions, with weights that do not depend on X (PRML 14.5.1).

    p(y | x) = sum_k weights_k Normal(y | intercept_k + coef_k . terms(x), sigma_k)

    Parameters
    ----------
    noise : {"shared", "component"}
        One noise level for all lines, as in the book, or one for each.
    degree : int
        Each numeric column enters with its powers 1 to ``degree``, without interactions.
    prior : dict, optional
        ``weights`` (Dirichlet concentration, 2); ``intercept``, ``coef`` and ``gate`` (normal sds
        in standardised units; by default at least 2.5, 2.5 and 5 on whitened terms); ``noise`` and
        ``noise_count`` (the prior is worth that many residuals of that size: one, as large as the
        fit's own); ``location`` and ``scale`` (what standardises y: its mean and sd).
    init : dict, optional
        Starting ``weights``, ``intercept``, ``coef`` and ``sigma``, in place of restarts.
    n_components, method, n_init, missing
    max_iter, tol, accelerate, random_state, n_jobs, progressbar
        As for ``BernoulliMixture``.

    Attributes
    ----------
    weights_, intercept_, sigma_ : ndarray of shape (K,)
        Components are ordered by weight, largest first.
    coef_ : ndarray of shape (K, P)
        In the user's units, one for each of ``terms_``.
    terms_ : list of str
        The columns, their powers (``x^2``) and the dummies of text columns (``group=b``).
    restarts_, log_likelihood_, history_, n_iter_, converged_, n_parameters_

    Examples
    --------
    >>> import bayes_models as bm
    >>> tone = bm.datasets.load_tone()
    >>> model = bm.RegressionMixture(2, random_state=0)
    >>> model.fit(tone[["stretchratio"]], tone["tuned"]).coef_.ravel().round(1)
    array([0.1, 1. ])
    """


@dataclass(eq=False, repr=False, kw_only=True)
class MixtureOfExperts(Regressions):
    """K linear regressions whose weights are a softmax of the inputs (PRML 14.5.3).

    Parameters
    ----------
    gate : list of column names or positions, optional
        The columns that the weights depend on, linearly. By default the ``covariates`` if ``fit``
        gets any, and otherwise all of X.
    n_components, noise, degree, method, prior, init, n_init, missing
    max_iter, tol, accelerate, random_state, n_jobs, progressbar
        As for ``RegressionMixture``, whose attributes it also has.

    Attributes
    ----------
    gate_intercept_, gate_coef_ : ndarray of shape (K,), (K, P)
        The softmax's coefficients in the user's units. They sum to zero over components.
    weights_ : ndarray of shape (K,)
        The gate's shares, averaged over the training rows or groups.

    Examples
    --------
    >>> import bayes_models as bm
    >>> x, y = bm.datasets.make_absolute_value(random_state=0)
    >>> bm.MixtureOfExperts(2, random_state=0).fit(x, y).predict([-1, 1]).round(1)
    array([1., 1.])
    """

    gate: Sequence[str | int] | str | int | None = None

    def _gate_terms(self, source: Source, first: Component) -> Predictors | None:
        if source.header.covariates is not None:
            if self.gate is not None:
                raise ValueError(
                    "Give the gate's columns either in gate= or as covariates, not both."
                )
            return super()._gate_terms(source, first)
        if self.gate is None:
            if isinstance(first, Linear) and self.degree == 1 and first.prior.by_bulk:
                return first.predictors
            return Predictors.learn(source, "X")
        names, positions = source.header.X.columns.names, []
        for column in [self.gate] if isinstance(self.gate, str | int) else self.gate:
            if str(column) in names:
                positions.append(names.index(str(column)))
            elif isinstance(column, Integral) and 0 <= int(column) < len(names):
                positions.append(int(column))
            else:
                raise ValueError(f"gate names {column!r}, but X's columns are {listing(names)}.")
        if not positions:
            raise ValueError("gate names no column. For constant weights use RegressionMixture.")
        return Predictors.learn(source, "X", only=list(dict.fromkeys(positions)))
