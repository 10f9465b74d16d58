"""Choose the number of components."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd
from scipy import special

from bayes_models.em.search import recurrence
from bayes_models.estimators.mixture import MixtureEstimator
from bayes_models.estimators.sampling import LatentModel
from bayes_models.inputs.data import Data, Given
from bayes_models.inputs.design import Design
from bayes_models.inputs.source import in_memory
from bayes_models.inputs.table import TableLike
from bayes_models.mixture.equations import Arrays, Rows
from bayes_models.mixture.model import Mixture
from bayes_models.numerics.tuples import add
from bayes_models.posterior.posterior import Posterior
from bayes_models.support import options
from bayes_models.support.aliases import Figure, Rng
from bayes_models.support.memory import require_memory
from bayes_models.support.options import ModelWarning, Seed, check_choice, own_stream

_LOWER_IS_BETTER = ("bic", "aic", "sabic", "icl")
_HIGHER_IS_BETTER = {"cv": "cv_log_likelihood", "loo": "elpd_loo"}
_TEST_LEVEL, _LEAST_REPLICATES = 0.05, 19  # with fewer replicates no test could reject
_MOST_SIZES = 1000
_FOLDS, _REPLICATES = 5, 99  # the usual numbers


@dataclass(frozen=True)
class Selection[E: LatentModel]:
    """``table``, ``estimators`` and ``posteriors`` are all keyed by ``n_components``."""

    table: pd.DataFrame
    criterion: str
    best_n_components: int
    estimators: dict[int, E]
    posteriors: dict[int, Posterior]

    @property
    def best_estimator(self) -> E:
        return self.estimators[self.best_n_components]

    def plot(self) -> Figure:
        """Each criterion against the number of components."""
        from bayes_models.report.figures import plot_selection

        return plot_selection(self.table, self.criterion, self.best_n_components)

    def _headline(self) -> str:
        return f"Best by {self.criterion}: n_components={self.best_n_components}"

    def __repr__(self) -> str:
        return f"{self.table.to_string(float_format='{:.3f}'.format)}\n{self._headline()}"

    def _repr_html_(self) -> str:
        from bayes_models.report.cards import table_card

        return table_card(self._headline(), self.table, most_rows=100)


def select[E: LatentModel](
    estimator: E,
    X: TableLike,
    y: TableLike | None = None,
    n_components: Iterable[int] = range(1, 6),
    *,
    sample_weight: TableLike | None = None,
    covariates: TableLike | None = None,
    groups: TableLike | None = None,
    offset: TableLike | None = None,
    trials: TableLike | None = None,
    survey_weight: TableLike | None = None,
    clusters: TableLike | None = None,
    strata: TableLike | None = None,
    criterion: str = "bic",
    cv: int | None = None,
    loo: bool = False,
    bootstrap: int | None = None,
    random_state: Seed = None,
) -> Selection[E]:
    """Fit a copy of ``estimator`` for each number of components, and compare them.

    Parameters
    ----------
    estimator : any of this package
    X, y, sample_weight, covariates, groups, offset, trials, survey_weight, clusters, strata
        N rows, as for ``fit``.
    n_components : list of int
    criterion : {"bic", "aic", "sabic", "icl", "cv", "loo", "bootstrap"}
        What picks ``best_estimator``. Each of the last three switches its columns on.
    cv : int, optional
        Add the log-likelihood of held-out rows (or groups), over this many folds.
    loo : bool
        Sample each posterior and add its PSIS-LOO.
    bootstrap : int, optional
        Add the parametric bootstrap test of K against K - 1, with this many replicates.
    random_state : optional
        Seeds the fits, folds and replicates. By default, the estimator's.
    """
    check_choice("criterion", criterion, [*_LOWER_IS_BETTER, *_HIGHER_IS_BETTER, "bootstrap"])
    listed = islice(n_components, _MOST_SIZES + 1) if isinstance(n_components, Iterable) else ()
    if len(sizes := sorted(set(listed))) > _MOST_SIZES:
        raise ValueError(f"n_components lists more than {_MOST_SIZES} sizes. Compare fewer.")
    if not sizes:
        raise ValueError(
            f"n_components must list sizes, as range(1, 5) does, not {n_components!r}."
        )
    if criterion == "icl" and not isinstance(estimator, MixtureEstimator):
        raise ValueError('criterion="icl" applies to mixtures only.')
    cv = _count("cv", cv, criterion, _FOLDS, 2)
    bootstrap = _count("bootstrap", bootstrap, criterion, _REPLICATES, _LEAST_REPLICATES)
    seed = options.resolve_seed(estimator.random_state if random_state is None else random_state)
    estimator._check(given := Given.among(locals()))

    def fitted(size: int) -> E:
        fresh = estimator._copy_with(n_components=size, random_state=seed)
        return fresh.fit(X, **{"y": None} | given.companions())

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ModelWarning)  # they go into the table instead
        # The largest goes first, so that one that is too large is refused at once.
        models = dict(reversed([(size, fitted(size)) for size in reversed(sizes)]))
        table = pd.DataFrame(map(_criteria, models.values()), pd.Index(sizes, name="n_components"))
        if cv:
            table["cv_log_likelihood"] = [_cross_validate(one, cv, seed) for one in models.values()]
        if bootstrap:
            table[["lr_statistic", "bootstrap_p"]] = [
                _bootstrap_test(models.get(size - 1) or fitted(size - 1), model, bootstrap, seed)
                if size > estimator._least_components
                else (np.nan, np.nan)
                for size, model in models.items()
            ]
        posteriors = {}
        if loo or criterion == "loo":
            posteriors = {n: one.sample_posterior(progressbar=False) for n, one in models.items()}
            table = table.join(pd.DataFrame(map(_loo_columns, posteriors.values()), table.index))
    table["note"] = [_note(model) for model in models.values()]
    best = _best(table, criterion)
    outcome = models[best]._fit.outcome
    for message in (*outcome.problems, *outcome.notes):
        options.warn(message)
    if best in posteriors:
        posteriors[best]._with_warning()
    return Selection(table, criterion, best, models, posteriors)


def _count(name: str, given: int | None, criterion: str, default: int, least: int) -> int | None:
    if given is True or (given is None and criterion == name):
        return default
    if given:
        options.check_count(name, given, least)
    return given


def _criteria(model: LatentModel) -> dict[str, float]:
    penalty = np.log((model._fit.outcome.count + 2) / 24)
    return {
        "log_likelihood": model.log_likelihood_,
        "n_parameters": model.n_parameters_,
        "aic": model.aic(),
        "bic": model.bic(),
        "sabic": -2 * model.log_likelihood_ + model.n_parameters_ * penalty,
        **(_classification(model) if isinstance(model, MixtureEstimator) else {}),
    }


def _classification(model: MixtureEstimator) -> dict[str, float]:
    fit, (n_best, n_starts) = model._fit, recurrence(model._fit.outcome.restarts)
    assert fit.training is not None
    entropy = fit.training().reduce(partial(_entropy, model._model, fit.params), add)
    most = fit.outcome.count * np.log(model.n_components)
    return {
        "icl": model.bic() + 2 * entropy,
        "relative_entropy": 1 - entropy / most if most else np.nan,
        "smallest_share": fit.estimates["weights"].min(),
        "recurrence": n_best / n_starts,
    }


def _entropy(model: Mixture, params: Arrays, rows: Rows) -> float:
    return float(rows.weights @ special.entr(model.responsibilities(params, rows)).sum(axis=1))


def _note(model: LatentModel) -> str:
    """The first clause of each problem, which the estimator's own display gives in full."""
    clauses = [problem.split(":")[0].split(",")[0] for problem in model._fit.outcome.problems]
    return "; ".join(clauses + ["Not converged"] * (not model.converged_))


def _loo_columns(post: Posterior) -> dict[str, float]:
    loo = post.loo()
    return {
        "elpd_loo": loo.elpd,
        "elpd_loo_se": loo.se,
        "max_pareto_k": float(loo.pareto_k.max()),
        "posterior_ok": post.diagnose().ok,
    }


def _best(table: pd.DataFrame, criterion: str) -> int:
    if criterion in _LOWER_IS_BETTER:
        return int(table[criterion].idxmin())
    if criterion in _HIGHER_IS_BETTER:
        return int(table[_HIGHER_IS_BETTER[criterion]].idxmax())
    rejects_smaller = table["bootstrap_p"].iloc[1:] <= _TEST_LEVEL
    return int(table.index[rejects_smaller.cummin().sum()])


def _rows_of(model: LatentModel, purpose: str) -> Data:
    return in_memory(model._required_source(Given()).gather(model._model.code), purpose)


def _cross_validate(model: LatentModel, n_folds: int, seed: int) -> float:
    """The total log density of every row under a fit to the other folds."""
    data, rng, total = _rows_of(model, "cv"), own_stream(seed), 0.0
    for held_out in _fold_weights(data, model._fit.outcome.design, n_folds, rng):
        train, test = data.weighted(data.weights - held_out), data.weighted(held_out)
        other, _, run, *_ = model._solve_coded(train, rng)
        total += test.unit_weights() @ other.pointwise(run.point.params, other.prepare(test))
    return float(total)


def _fold_weights(data: Data, design: Design | None, n_folds: int, rng: Rng) -> np.ndarray:
    """The weight of each row in each fold. A count is shared out, as its rows would be."""
    if design and design.is_clustered and data.keys is not None:  # a cluster is held out whole
        data = data._replace(groups=data.keys, group_weights=None)
    if n_folds > (n_units := len(data.unit_weights())):
        raise ValueError(f"cv={n_folds} is more folds than the {n_units} rows, groups or clusters.")
    if data.groups is None and (data.weights > 1).any() and not (data.weights % 1).any():
        return rng.multinomial(data.weights.astype(int), np.full(n_folds, 1 / n_folds)).T
    fold = rng.permutation(n_units) % n_folds
    return (data.by_row(fold) == np.arange(n_folds)[:, None]) * data.weights


def _bootstrap_test(null: LatentModel, larger: LatentModel, n: int, seed: int) -> tuple[float, ...]:
    """2 log LR, and the share of data sets simulated from ``null`` that give as much."""
    fit, rng, weighted = null._fit, own_stream(seed), _rows_of(null, "bootstrap")
    n_rows = weighted.weights.sum()
    require_memory(4 * n_rows * weighted.width, f"{n_rows:,.0f} rows", "Leave bootstrap out.")
    if fit.outcome.design or (data := weighted.expanded()) is None:
        raise ValueError("bootstrap simulates a simple random sample. For a survey use bic or cv.")

    def statistic(rows: Data) -> float:
        small, large = (model._solve_coded(rows, rng).run.point.stats for model in (null, larger))
        return 2 * (large.log_likelihood - small.log_likelihood)

    # The data get the same short search as each replicate: a longer one would favour them.
    observed = statistic(data)
    rounds = options.progress("Bootstrap", " replicates", null.progressbar, range(n))
    found = [statistic(fit.model.simulate(fit.params, data, rng)) for _ in rounds]
    return observed, (1 + sum(each >= observed for each in found)) / (1 + n)
