"""``RegressionMixture`` and ``MixtureOfExperts``."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from numbers import Integral
from typing import ClassVar, Self

from bayes_models.estimators.mixture import MixtureEstimator, MixturePosterior
from bayes_models.inference.fit import Fit
from bayes_models.inputs.data import Chunk, Given
from bayes_models.inputs.predictors import Predictors
from bayes_models.inputs.source import Source
from bayes_models.inputs.table import TableLike
from bayes_models.inputs.term_learning import learn_predictors
from bayes_models.mixture.component import Component
from bayes_models.mixture.components.count_lines import (
    BinomialLines,
    NegativeBinomialLines,
    PoissonLines,
)
from bayes_models.mixture.components.linear import Linear, StudentLinear
from bayes_models.mixture.components.regression import LinePrior, Regression, Sharing
from bayes_models.predictions.regression import RegressionPredictions, completed
from bayes_models.priors.prior import split_stated, stated_on
from bayes_models.support.options import check_choice, check_count, listing

_FAMILIES: dict[str, type[Linear | PoissonLines]] = {
    "gaussian": Linear,
    "student_t": StudentLinear,
    "poisson": PoissonLines,
    "negative_binomial": NegativeBinomialLines,
    "binomial": BinomialLines,
}


def _listed(names: Sequence[str | int] | str | int | None) -> list[str | int]:
    return [] if names is None else [names] if isinstance(names, str | int) else list(names)


class RegressionPosterior(RegressionPredictions, MixturePosterior):
    pass


@dataclass(eq=False, repr=False, kw_only=True)
class Regressions(RegressionPredictions, MixtureEstimator[RegressionPosterior]):
    family: str = "gaussian"
    formula: str | None = None
    shared: Sequence[str] | str | None = None
    noise: Sharing = "shared"
    degree: int = 1

    __metadata_request__fit: ClassVar = {"offset": True, "trials": True}
    __metadata_request__score: ClassVar = __metadata_request__fit
    __metadata_request__predict: ClassVar = __metadata_request__fit
    __metadata_request__predict_proba: ClassVar = __metadata_request__fit
    _posterior_type = RegressionPosterior
    _prior_keys = tuple(each.name for each in fields(LinePrior))
    _gate_sd = 5.0  # experts split their inputs more sharply than covariates split classes

    def fit(
        self,
        X: TableLike,
        y: TableLike | None = None,
        sample_weight: TableLike | None = None,
        groups: TableLike | None = None,
        covariates: TableLike | None = None,
        *,
        offset: TableLike | None = None,
        trials: TableLike | None = None,
        survey_weight: TableLike | None = None,
        clusters: TableLike | None = None,
        strata: TableLike | None = None,
    ) -> Self:
        """Fit the lines and their weights by EM.

        Parameters
        ----------
        X : table of shape (N, D), or (N,)
        y : array of shape (N,)
            Left out if the formula has a left side.
        sample_weight : array of shape (N,), optional
            How many times each row occurs.
        groups : array of shape (N,), optional
            Rows with one label share a component and the gate's inputs, and count as one.
        covariates : table of shape (N, P), optional
            The weights become a softmax regression on these, which the lines do not use.
        offset : array of shape (N,) or float, optional
            For counts, the log of each row's exposure. It is added to every line.
        trials : array of shape (N,) or int, optional
            For a binomial y, the number of trials among which it counts successes; by default one.
        survey_weight, clusters, strata : array of shape (N,), optional
            A survey's design: sampling weights at any scale, and each row's primary sampling unit
            and stratum. Standard errors and draws then allow for it.
        """
        given = Given.among(locals())
        return self._fit_to(completed(given, self.formula))

    def _gate_columns(self, header: Chunk) -> Sequence[str]:
        """Those of X that the gate uses, and the lines may not."""
        return ()

    def _inputs_to_fit(self, header: Chunk) -> dict[str, tuple[str, ...]]:
        if self.formula is None:
            return {}
        from bayes_models.inputs.formula import read_formula

        names = header.X.columns.names
        used = {*read_formula(self.formula, names).columns, *self._gate_columns(header)}
        return {"X": tuple(name for name in names if name in used)}

    def _components(self, source: Source, prior: dict[str, float]) -> tuple[Component]:
        check_choice("family", self.family, _FAMILIES)
        check_choice("noise", self.noise, ["shared", "component"])
        check_count("degree", self.degree)
        kind, header = _FAMILIES[self.family], source.header
        for role in {"offset", "trials"} - {kind.exposure}:
            if getattr(header, role) is not None:
                takers = [name for name, each in _FAMILIES.items() if each.exposure == role]
                raise ValueError(f"{role} applies to the family {' or '.join(map(repr, takers))}.")
        if kind.exposure and (foreign := prior.keys() - {"intercept", "coef"}):
            raise ValueError(f"prior[{min(foreign)!r}] does not apply to a {self.family} y.")
        if self.formula is not None:
            self._check_formula(header)
        if stated_on(split_stated(self.prior)[1], ["sigma"]) and {"noise", "noise_count"} & {
            *prior
        }:
            raise ValueError(
                "prior['sigma'] takes the place of 'noise' and 'noise_count'. Give one."
            )
        lines, shared = LinePrior(**prior), _listed(self.shared)
        terms = learn_predictors(
            source, "X", int(self.degree), None, lines.by_bulk, self.formula, list(map(str, shared))
        )
        return (kind.learn(source, terms.whitened_unless(lines.coef), self.noise, lines),)

    def _check_formula(self, header: Chunk) -> None:
        from bayes_models.inputs.formula import read_formula

        if self.degree != 1:
            raise ValueError("With a formula, write powers as poly(x, 2) or I(x ** 2), not degree.")
        names = header.X.columns.names
        for role, own in read_formula(self.formula, names).derived.items():
            if getattr(header, role) is None:
                raise ValueError(
                    f"The formula takes {role} from {listing(own.columns)}, but the columns of X "
                    f"are {listing(names, 20)}."
                )

    def _attributes(self, fit: Fit) -> dict[str, object]:
        return {**super()._attributes(fit), "terms": fit.model.coords()["term"]}


class RegressionMixture(Regressions):
    """K linear regressions, with weights that do not depend on X (PRML 14.5.1).

    p(y | x) = sum_k weights_k Normal(y | intercept_k + coef_k . terms(x), sigma_k)

    Parameters
    ----------
    family : {"gaussian", "student_t", "poisson", "negative_binomial", "binomial"}
        The distribution of y. The lines of the last three give its log mean or its log odds.
    formula : str, optional
        Such as ``"visits ~ arm * log(day)"``, over the columns of X. By default all of them.
    shared : str or list of str, optional
        Columns, or terms of the formula, whose coefficients are equal in all components.
    noise : {"shared", "component"}
        One ``sigma``, ``nu`` or ``shape`` for all lines, as in the book, or one for each.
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
        Components are ordered by weight, largest first. Counts have no ``sigma_``.
    nu_, shape_ : ndarray of shape (K,)
        Student's degrees of freedom; the negative binomial's, whose variance is m + m² / shape.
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
    gate : list of column names or positions, or a formula such as ``"~ bs(age, df=4)"``, optional
        What the weights depend on. By default, linearly, the ``covariates`` if ``fit`` gets any,
        and otherwise the columns that the lines use.
    n_components, family, formula, shared, noise, degree, method, prior, init, n_init, missing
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

    def _beside_y(self, header: Chunk) -> list[str]:
        names, responses = header.X.columns.names, tuple[str, ...]()
        if self.formula is not None:
            from bayes_models.inputs.formula import read_formula

            responses = getattr(read_formula(self.formula, names).derived.get("y"), "columns", ())
        return [name for name in names if name not in responses]

    def _gate_formula(self, names: Sequence[str]) -> str | None:
        if not isinstance(self.gate, str) or self.gate in names or self.gate.isidentifier():
            return None
        from bayes_models.inputs.formula import read_formula

        if read_formula(self.gate, names).derived:
            raise ValueError(
                f"A gate's formula has terms alone, as in '~ a + b', not {self.gate!r}."
            )
        return self.gate

    def _gate_columns(self, header: Chunk) -> Sequence[str]:
        names = header.X.columns.names
        if header.covariates is not None:
            return ()
        if text := self._gate_formula(names):
            from bayes_models.inputs.formula import read_formula

            return read_formula(text, self._beside_y(header)).columns
        found = []
        for column in _listed(self.gate):
            if str(column) in names:
                found.append(str(column))
            elif isinstance(column, Integral) and 0 <= int(column) < len(names):
                found.append(names[int(column)])
            else:
                raise ValueError(f"gate names {column!r}, but X's columns are {listing(names)}.")
        return list(dict.fromkeys(found))

    def _gate_terms(self, source: Source, first: Component) -> Predictors | None:
        header = source.header
        if header.covariates is not None:
            text = self._gate_formula(header.covariates.columns.names)
            if self.gate is not None and not text:
                raise ValueError(
                    "Give the gate's columns either in gate= or as covariates, not both."
                )
            return learn_predictors(source, "covariates", formula=text)
        names = header.X.columns.names
        columns = first.columns.names if self.gate is None else self._gate_columns(header)
        if self.gate is None and isinstance(first, Regression) and first.prior.by_bulk:  # noqa: SIM102
            if self.degree == 1 and self.formula is None and not self.shared:
                return first.predictors
        if not columns:
            raise ValueError("gate names no column. For constant weights use RegressionMixture.")
        if absent := [name for name in columns if name not in self._beside_y(header)]:
            known = listing(self._beside_y(header), 20)
            raise ValueError(f"gate names {listing(absent)}, but X's columns beside y are {known}.")
        only = list(map(names.index, columns))
        return learn_predictors(source, "X", only=only, formula=self._gate_formula(names))
