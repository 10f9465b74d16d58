"""``BernoulliMixture`` and ``CategoricalMixture``, and their base for any components of X."""

from dataclasses import dataclass
from numbers import Real
from typing import ClassVar, Self, cast

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from bayes_models.estimators.mixture import MixtureEstimator, MixturePosterior
from bayes_models.inference.fit import Fit
from bayes_models.inference.model import CLASS
from bayes_models.inputs.data import Cells, Chunk, Data, Given
from bayes_models.inputs.items import ItemCoding
from bayes_models.inputs.source import Source
from bayes_models.inputs.table import TableLike, as_table
from bayes_models.mixture import contingency
from bayes_models.mixture.components.categorical import Bernoulli, Categorical
from bayes_models.mixture.model import Mixture
from bayes_models.posterior.imputing import ImputingPosterior
from bayes_models.predictions.classes import ClassPredictions, ItemIntervals, ItemPredictions
from bayes_models.support.memory import require_memory
from bayes_models.support.options import Seed, check_count


class ClassPosterior(ClassPredictions, MixturePosterior, ImputingPosterior):
    pass


class ItemPosterior(ItemIntervals, ClassPosterior):
    pass


class LatentClasses[P: ClassPosterior](ClassPredictions, MixtureEstimator[P]):
    """A mixture over the columns of X. A subclass supplies ``_components``."""

    _posterior_type = ClassPosterior  # type: ignore[assignment]
    __metadata_request__predict: ClassVar = {"groups": True}

    def fit(
        self,
        X: TableLike,
        y: TableLike | None = None,
        sample_weight: TableLike | None = None,
        covariates: TableLike | None = None,
        groups: TableLike | None = None,
        *,
        survey_weight: TableLike | None = None,
        clusters: TableLike | None = None,
        strata: TableLike | None = None,
    ) -> Self:
        """Fit the classes by EM.

        Parameters
        ----------
        X : table of shape (N, D)
            Missing cells are marginalised.
        y : ignored
        sample_weight : array of shape (N,), optional
            How many times each row occurs.
        covariates : table of shape (N, P), optional
            Class probabilities become a softmax regression on these.
        groups : array of shape (N,), optional
            Rows with one label share a class and their covariates, and count as one observation.
        survey_weight, clusters, strata : array of shape (N,), optional
            A survey's design: sampling weights at any scale, and each row's primary sampling unit
            and stratum. Standard errors and draws then allow for it.
        """
        return self._fit_to(Given.among(locals()))

    def fit_predict(
        self,
        X: TableLike,
        y: TableLike | None = None,
        sample_weight: TableLike | None = None,
        covariates: TableLike | None = None,
        groups: TableLike | None = None,
        *,
        survey_weight: TableLike | None = None,
        clusters: TableLike | None = None,
        strata: TableLike | None = None,
    ) -> np.ndarray:
        """Fit, and return the most probable class of each row, of shape (N,).

        Parameters
        ----------
        X, y, sample_weight, covariates, groups, survey_weight, clusters, strata
            N rows, as for ``fit``.
        """
        self.fit(X, **Given.among(locals()).companions())
        return self.predict(X, **Given(covariates=covariates, groups=groups).companions())

    def sample(
        self,
        n_samples: int = 1,
        random_state: Seed = None,
        *,
        covariates: TableLike | None = None,
        groups: TableLike | None = None,
    ) -> tuple[np.ndarray | pd.DataFrame, np.ndarray]:
        """Simulate rows.

        Parameters
        ----------
        n_samples : int
        random_state : int or Generator, optional
        covariates, groups : optional
            As for ``fit``. One row is simulated for each of their N rows.

        Returns
        -------
        rows : table of shape (N, D), in the data's own coding
        classes : ndarray of shape (N,)
        """
        check_count("n_samples", n_samples)
        model, given = self._model, Given(covariates=covariates, groups=groups)
        n_rows = max(map(len, map(as_table, given.companions().values())), default=n_samples)
        if n_samples not in (1, n_rows):
            role = min(given.companions())
            raise ValueError(f"n_samples={n_samples}, but {role} has {n_rows} rows to simulate.")
        require_memory(3 * n_rows * self.n_features_in_, f"{n_rows:,} rows", "Lower n_samples.")
        chunk = Chunk.read(given._replace(X=(ones := np.ones(n_rows))), True)
        rng, codes, params = self._generator(random_state), chunk.group_codes(), self._fit.params
        blank = (Cells(ones),) * len(model.components)
        data = Data(blank, ones, model.gate.code(chunk, codes), codes)
        labels = model.draw_labels(params, data, rng)
        names, cells = model.decode(model.draw(params, data, labels, rng))
        rows = pd.DataFrame(cells, columns=names)[list(model.columns.names)]
        rows = rows.infer_objects()
        return rows if model.columns.named else rows.to_numpy(copy=True), labels


def item_attributes(fit: Fit) -> dict[str, object]:
    """Each item's levels, and a table of probabilities for each that is categorical."""
    found: dict[str, dict] = {"categories": {}}
    for items in cast(Mixture, fit.model).components:
        found["categories"] |= items.levels if isinstance(items, Categorical) else {}
        if type(items) is Categorical:
            tables = np.split(fit.estimates["probabilities"], items.bounds[1:-1], axis=1)
            found["probabilities"] = {
                name: pd.DataFrame(table, fit.model.coords()[CLASS], list(levels)).rename_axis(
                    "component"
                )
                for (name, levels), table in zip(items.levels.items(), tables, strict=True)
            }
    return dict(found)


class ItemClasses(ItemPredictions, LatentClasses[ItemPosterior]):
    _posterior_type = ItemPosterior

    def _attributes(self, fit: Fit) -> dict[str, object]:
        return super()._attributes(fit) | item_attributes(fit)

    def goodness_of_fit(
        self, X: TableLike | None = None, sample_weight: TableLike | None = None
    ) -> pd.DataFrame:
        """G2 and Pearson's chi-square over the whole contingency table.

        Parameters
        ----------
        X, sample_weight : optional
            N complete rows, as for ``fit``. By default the training data.

        Returns
        -------
        DataFrame of two rows, with ``statistic``, ``df``, ``p_value`` and ``note``
        """
        source = self._required_source(Given(X, None, sample_weight))
        return contingency.goodness_of_fit(self._model, self._fit.params, source)

    def bivariate_residuals(
        self,
        X: TableLike | None = None,
        sample_weight: TableLike | None = None,
        covariates: TableLike | None = None,
        groups: TableLike | None = None,
    ) -> pd.DataFrame:
        """Dependence between pairs of items that the classes do not explain, worst first.

        Parameters
        ----------
        X, sample_weight, covariates, groups : optional
            N rows, as for ``fit``. By default the training data.

        Returns
        -------
        DataFrame of D (D - 1) / 2 rows
            ``chi_square``, ``df`` and their ratio ``residual``, which is high above about 4.
        """
        source = self._required_source(Given(X, None, sample_weight, covariates, groups))
        return contingency.bivariate_residuals(self._model, self._fit.params, source)


@dataclass(eq=False, repr=False, kw_only=True)
class BernoulliMixture(ItemClasses):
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
        The number of random starts. By default, rounds of 16 with jumps between the optima.
    missing : {"raise", "drop"}
        For rows that lack a covariate or a predictor. Dropped rows are counted in ``n_dropped_``,
        and their predictions are NaN.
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
    weights_ : ndarray of shape (K,)
        Class shares, largest first.
    means_ : ndarray of shape (K, D)
        The probability of each item's second value in each class.
    categories_ : dict
        Each item's two values, in the order 0, 1.
    gate_intercept_, gate_coef_ : ndarray of shape (K,), (K, P)
        With covariates: the softmax's coefficients, which sum to zero over classes.
    restarts_ : DataFrame
        The outcome of every start.
    log_likelihood_, history_, n_iter_, converged_, n_parameters_

    Examples
    --------
    >>> import bayes_models as bm
    >>> model = bm.BernoulliMixture(3, method="ml", random_state=0)
    >>> model.fit(bm.datasets.load_carcinoma()).weights_.round(2)
    array([0.44, 0.37, 0.18])
    """

    binarize: float | None = None

    _prior_keys = ("means",)

    def _components(self, source: Source, prior: dict[str, float]) -> tuple[Bernoulli]:
        if isinstance(cut := self.binarize, bool) or not isinstance(cut, Real | None):
            raise ValueError(f"binarize must be a threshold such as 0.5, not {cut!r}.")
        coding = ItemCoding.learn(source, True, None if cut is None else float(cut))
        by_level = np.flip(prior.get("means", ())).tolist()
        return (Bernoulli(source.header.X.columns, coding, tuple(by_level)),)


class CategoricalMixture(ItemClasses):
    """K classes of independent items with any number of levels (PRML exercise 9.19).

    Parameters
    ----------
    prior, init : dict, optional
        As for ``BernoulliMixture``, with ``probabilities`` in the place of ``means``. Its prior is
        each level's Dirichlet concentration, by default 1 + its overall share.
    n_components, method, n_init, missing
    max_iter, tol, accelerate, random_state, n_jobs, progressbar
        As for ``BernoulliMixture``, whose other attributes it also has.

    Attributes
    ----------
    probabilities_ : dict
        For each item, a DataFrame of shape (K, levels).
    categories_ : dict
        Each item's levels: those that occur in the data.

    Examples
    --------
    >>> import bayes_models as bm
    >>> model = bm.CategoricalMixture(3, method="ml", random_state=0)
    >>> round(model.fit(bm.datasets.load_gss82()).log_likelihood_, 1)
    -2754.5
    """

    _prior_keys = ("probabilities",)

    def _components(self, source: Source, prior: dict[str, float]) -> tuple[Categorical]:
        coding = ItemCoding.learn(source, binary=False)
        return (Categorical(source.header.X.columns, coding, tuple(prior.values())),)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags
