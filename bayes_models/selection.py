"""Choose the number of components."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from tqdm import trange

from bayes_models.estimator import LatentModel
from bayes_models.inputs.data import Data
from bayes_models.limits import require_memory
from bayes_models.options import (
    ModelWarning,
    Seed,
    check_choice,
    check_count,
    own_stream,
    resolve_seed,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayes_models.posterior.posterior import Posterior

_LOWER_IS_BETTER = ("bic", "aic", "sabic", "icl")
_HIGHER_IS_BETTER = {"cv": "cv_log_likelihood", "loo": "elpd_loo"}
_TEST_LEVEL = 0.05


@dataclass(frozen=True)
class Selection:
    """``table``, ``estimators`` and ``posteriors`` are all keyed by ``n_components``."""

    table: pd.DataFrame
    criterion: str
    best_n_components: int
    estimators: dict[int, LatentModel]
    posteriors: dict[int, "Posterior"]

    @property
    def best_estimator(self) -> Any:
        return self.estimators[self.best_n_components]

    def plot(self) -> "Figure":
        from bayes_models.report.figures import plot_selection

        return plot_selection(self.table, self.criterion, self.best_n_components)

    def _headline(self) -> str:
        return f"Best by {self.criterion}: n_components={self.best_n_components}"

    def __repr__(self) -> str:
        return f"{self.table.to_string(float_format='{:.3f}'.format)}\n{self._headline()}"

    def _repr_html_(self) -> str:
        from bayes_models.report.cards import table_card

        return table_card(self._headline(), self.table, most_rows=100)


def select(
    estimator: LatentModel,
    X: Any,
    y: Any = None,
    n_components: Iterable[int] = range(1, 6),
    *,
    criterion: str = "bic",
    cv: int | None = None,
    loo: bool = False,
    bootstrap: int | None = None,
    random_state: Seed = None,
    **data: Any,
) -> Selection:
    """Fit a copy of ``estimator`` for each number of components, and compare them.

    Parameters
    ----------
    X, y, **data
        The arguments of ``fit``.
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
    if not isinstance(n_components, Iterable) or not (sizes := sorted(set(n_components))):
        raise ValueError(
            f"n_components must list sizes, as range(1, 5) does, not {n_components!r}."
        )
    if criterion == "icl" and not hasattr(estimator, "_classification"):
        raise ValueError('criterion="icl" applies to mixtures only.')
    cv = 5 if cv is True or (cv is None and criterion == "cv") else cv
    bootstrap = (
        99 if bootstrap is True or (bootstrap is None and criterion == "bootstrap") else bootstrap
    )
    for name, value, least in [("cv", cv, 2), ("bootstrap", bootstrap, 19)]:
        if value:
            check_count(name, value, least)
    seed = resolve_seed(estimator.random_state if random_state is None else random_state)

    def fitted(size: int) -> LatentModel:
        return clone(estimator).set_params(n_components=size, random_state=seed).fit(X, y, **data)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ModelWarning)  # they go into the table instead
        # The largest goes first, so that one that is too large is refused at once.
        models = dict(reversed([(size, fitted(size)) for size in reversed(sizes)]))
        table = pd.DataFrame(
            [_criteria(model) for model in models.values()], pd.Index(sizes, name="n_components")
        )
        if cv:
            table["cv_log_likelihood"] = [
                _cross_validate(model, cv, seed) for model in models.values()
            ]
        if bootstrap:
            table[["lr_statistic", "bootstrap_p"]] = [
                _bootstrap_test(models.get(size - 1) or fitted(size - 1), model, bootstrap, seed)
                if size > estimator._least_components
                else (np.nan, np.nan)
                for size, model in models.items()
            ]
        posteriors = {}
        if loo or criterion == "loo":
            posteriors = {
                size: model.sample_posterior(progressbar=False) for size, model in models.items()
            }
            table = table.join(pd.DataFrame(map(_loo_columns, posteriors.values()), table.index))
    table["note"] = [_note(model) for model in models.values()]
    best = _best(table, criterion)
    outcome = models[best]._fit.outcome
    for message in (*outcome.problems, *outcome.notes):
        warnings.warn(message, ModelWarning, stacklevel=2)
    if best in posteriors:
        posteriors[best].with_warning()
    return Selection(table, criterion, best, models, posteriors)


def _criteria(model: LatentModel) -> dict[str, float]:
    penalty = np.log((model._fit.outcome.count + 2) / 24)
    return {
        "log_likelihood": model.log_likelihood_,
        "n_parameters": model.n_parameters_,
        "aic": model.aic(),
        "bic": model.bic(),
        "sabic": -2 * model.log_likelihood_ + model.n_parameters_ * penalty,
        **getattr(model, "_classification", dict)(),
    }


def _note(model: LatentModel) -> str:
    """The first clause of each problem, which the estimator's own display gives in full."""
    clauses = [problem.split(":")[0].split(",")[0] for problem in model._fit.outcome.problems]
    return "; ".join(clauses + ["Not converged"] * (not model.converged_))


def _loo_columns(post: "Posterior") -> dict[str, Any]:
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
    data = model._required_source(None).gather(model._fit.family.code)
    if data is None:
        raise ValueError(f"{purpose} needs the rows in memory. Pass X.compute().")
    return data


def _cross_validate(model: LatentModel, n_folds: int, seed: int) -> float:
    """The total log density of every row under a fit to the other folds."""
    data, rng, total = _rows_of(model, "cv"), own_stream(seed), 0.0
    for held_out in _fold_weights(data, n_folds, rng):
        train, test = (
            data._replace(weights=weights).rows(weights > 0)
            for weights in (data.weights - held_out, held_out)
        )
        family, _, run, *_ = model._solve_coded(train, rng)
        total += test.unit_weights() @ family.pointwise(run.point.params, family.prepare(test))
    return float(total)


def _fold_weights(data: Data, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    """The weight of each row in each fold. A count is shared out, as its rows would be."""
    units = (
        np.arange(data.n_rows)
        if data.groups is None
        else np.unique(data.groups, return_inverse=True)[1]
    )
    if n_folds > (n_units := units.max() + 1):
        raise ValueError(f"cv={n_folds} is more folds than the {n_units} rows or groups.")
    if data.groups is None and (data.weights > 1).any() and not (data.weights % 1).any():
        return rng.multinomial(data.weights.astype(int), np.full(n_folds, 1 / n_folds)).T
    fold = rng.permutation(n_units) % n_folds
    return (fold[units] == np.arange(n_folds)[:, None]) * data.weights


def _bootstrap_test(
    null: LatentModel, larger: LatentModel, n_replicates: int, seed: int
) -> tuple[float, float]:
    """2 log LR, and the share of data sets simulated from ``null`` that give as much."""
    fit, rng, weighted = null._fit, own_stream(seed), _rows_of(null, "bootstrap")
    what = f"Simulating {weighted.weights.sum():,.0f} rows"
    require_memory(
        4 * weighted.weights.sum() * weighted.values.shape[1], what, "Leave bootstrap out."
    )
    if (data := weighted.expanded()) is None:
        raise ValueError("bootstrap simulates rows, so sample_weight must be whole numbers.")

    def statistic(rows: Data) -> float:
        small, large = (model._solve_coded(rows, rng).run.point.stats for model in (null, larger))
        return 2 * (large.log_likelihood - small.log_likelihood)

    # The data get the same short search as each replicate: a longer one would favour them.
    observed = statistic(data)
    rounds = trange(
        n_replicates, desc="Bootstrap", delay=2, leave=False, disable=not null.progressbar
    )
    n_as_large = sum(
        statistic(fit.family.simulate(fit.params, data, rng)) >= observed for _ in rounds
    )
    return observed, (1 + n_as_large) / (1 + n_replicates)
