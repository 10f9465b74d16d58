"""``RegressionMixture`` and ``MixtureOfExperts``."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any, Self

from sklearn.utils import Tags

from bayes_models.families.mixture import check_concentrations
from bayes_models.families.mixture_estimator import Mixture
from bayes_models.families.regression.equations import Params
from bayes_models.families.regression.family import RegressionFamily
from bayes_models.families.regression.predictions import RegressionPosterior, RegressionPredictions
from bayes_models.families.regression.prior import RegressionPrior
from bayes_models.families.regression.response import Response
from bayes_models.fit import Fit
from bayes_models.inputs.predictors import Predictors
from bayes_models.inputs.source import Source
from bayes_models.options import Seed, check_choice, check_count, listing, read_prior


class Regressions(RegressionPredictions, Mixture):
    _family_type = RegressionFamily
    _params_type = Params
    _posterior_type = RegressionPosterior

    noise: Any
    degree: int

    def _has_gate(self) -> bool:
        return isinstance(self, MixtureOfExperts)

    def _gate_predictors(self, source: Source, linear: Predictors | None) -> Predictors | None:
        """``linear`` are all of X's columns as a gate takes them, if they are known already."""
        return None

    def _learn_family(self, source: Source) -> RegressionFamily:
        check_choice("noise", self.noise, ["shared", "component"])
        check_count("degree", self.degree)
        prior = read_prior(RegressionPrior, self.prior)
        check_concentrations(self.method, weights=prior.weights)
        # The keys for the lines are stated in units of y's sd, and at the plain means.
        by_bulk = prior.intercept is None and prior.coef is None
        response = Response.learn(source)
        predictors = Predictors.learn(source, "X", int(self.degree), by_bulk=by_bulk)
        gate = self._gate_predictors(source, predictors if by_bulk and self.degree == 1 else None)
        moments = response.bulk if by_bulk else response.whole
        mean = float(moments.mean[0])
        scale = prior.scale or float(moments.sd()[0]) or abs(mean) or 1.0
        assert source.header.y is not None
        names = source.header.y.columns.names
        return RegressionFamily(
            n_components=int(self.n_components),
            method=self.method,
            noise=self.noise,
            predictors=predictors.whitened_unless(prior.coef is not None),
            gate_predictors=gate and gate.whitened_unless(prior.gate is not None),
            y_name=names[0],
            location=mean if prior.location is None else prior.location,
            scale=scale,
            prior=prior,
            n_rows=source.n_rows,
            grouped=source.header.groups is not None,
            # A line must be able to reach rows that lie far outside the bulk.
            line_widening=1.0 if prior.scale else max(float(response.whole.sd()[0]) / scale, 1.0),
            wild_cells=response.far.notes(names, source.n_rows),
        )

    def _attributes(self, fit: Fit) -> dict[str, Any]:
        return {**super()._attributes(fit), "terms": fit.family.coords()["term"]}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class RegressionMixture(Regressions):
    """K linear regressions with constant mixing weights (PRML 14.5.1).

    p(y | x) = sum_k weights_k Normal(y | intercept_k + coef_k . terms(x), sigma_k)

    Parameters
    ----------
    n_components : int
    noise : {"shared", "component"}
        One noise level for all lines, as in the book, or one for each.
    degree : int
        Each numeric column enters with its powers 1 to ``degree``, without interactions.
    method : {"map", "ml"}
        The mode under weak priors, or the book's maximum likelihood.
    prior : dict, optional
        ``weights`` (Dirichlet concentration, 2); ``intercept`` and ``coef`` (normal sds in
        standardised units; by default at least 2.5 on whitened terms);
        ``noise`` and ``noise_count`` (the prior is worth that many
        residuals of that size: one, as large as the fit's own); ``location`` and ``scale`` (what
        standardises y: its mean and sd).
    init : dict, optional
        Starting ``weights``, ``intercept``, ``coef`` and ``sigma``, in place of restarts.
    n_init, max_iter, tol, accelerate, random_state, n_jobs, progressbar
        As for ``BernoulliMixture``.

    Attributes
    ----------
    weights_, intercept_, sigma_ : (K,)
        Components are ordered by weight, largest first.
    coef_ : (K, P)
        In the user's units, one for each of ``terms_``.
    terms_ : list of str
        The columns, their powers (``x^2``) and the dummies of text columns (``group=b``).
    restarts_, log_likelihood_, history_, n_iter_, converged_, n_parameters_
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        noise: str = "shared",
        degree: int = 1,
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

    def fit(  # type: ignore[override]
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> Self:
        """Fit the lines by EM.

        Parameters
        ----------
        X : table of shape (N, D), or (N,)
        y : (N,)
        sample_weight : (N,), optional
            How many times each row occurs.
        groups : (N,), optional
            Rows with the same label share one component, and count as one observation.
        """
        return super().fit(X, y, sample_weight, groups=groups)


class MixtureOfExperts(Regressions):
    """K linear regressions whose weights are a softmax of the inputs (PRML 14.5.3).

    The options are those of ``RegressionMixture``, and:

    Parameters
    ----------
    gate : list of column names or positions, optional
        The columns that the weights depend on, linearly; by default all of X.
    prior : dict, optional
        Also ``gate``, the sd of the logits per standardised column; by default at least 5 per
        whitened one.

    Attributes
    ----------
    gate_intercept_, gate_coef_ : (K,), (K, P)
        The softmax's coefficients in the user's units. They sum to zero over components.
    weights_ : (K,)
        The gate's shares, averaged over the training rows.
    """

    gate: Sequence[str | int] | str | int | None

    def __init__(
        self,
        n_components: int = 2,
        *,
        gate: Sequence[str | int] | str | int | None = None,
        noise: str = "shared",
        degree: int = 1,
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Fit the experts and their gate by EM. ``sample_weight`` counts each row that often."""
        return super().fit(X, y, sample_weight)

    def _gate_predictors(self, source: Source, linear: Predictors | None) -> Predictors:
        if self.gate is None:
            return linear or Predictors.learn(source, "X")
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
        return Predictors.learn(source, "X", positions=list(dict.fromkeys(positions)))
