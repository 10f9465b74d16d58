"""The scikit-learn shell that every family shares."""

import copy
import json
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import joblib
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from bayes_models.em.climb import Params, Rows, Run
from bayes_models.em.search import Climber, Restart
from bayes_models.family import Family
from bayes_models.fit import Fit, Outcome
from bayes_models.inputs.blocks import Blocks, LocalBlocks, single_threaded_blas
from bayes_models.inputs.data import Data
from bayes_models.inputs.source import Source, draw_rows
from bayes_models.numerics.tuples import stack
from bayes_models.options import ModelWarning, Seed, check_count, resolve_seed
from bayes_models.predictions import Predictions

if TYPE_CHECKING:
    import pymc as pm
    import xarray as xr
    from matplotlib.figure import Figure

    from bayes_models.posterior.posterior import Posterior

_ROWS_IN_A_FIGURE = 3000
_WITHOUT_EFFECT_ON_THE_FIT = ("n_jobs", "progressbar", "random_state")


class Solution(NamedTuple):
    """What a family's search hands back: the best run, in canonical form."""

    family: Family
    blocks: Blocks[Rows]
    run: Run
    restarts: tuple[Restart, ...] = ()
    rivals: tuple[tuple[float, Params], ...] = ()
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


class LatentModel(Predictions, BaseEstimator):
    """Every method that takes data takes the same arguments as ``fit``."""

    _least_components: ClassVar[int] = 1
    _family_type: ClassVar[type]
    _params_type: ClassVar[type]
    _posterior_type: ClassVar[type["Posterior"]]

    prior: Mapping[str, Any] | None
    init: Mapping[str, Any] | None
    max_iter: int
    tol: float
    accelerate: bool
    random_state: Seed
    n_jobs: int | None
    progressbar: bool

    def _solve(self, source: Source, climber: Climber, rng: np.random.Generator) -> Solution:
        raise NotImplementedError

    def _solve_coded(self, data: Data, rng: np.random.Generator) -> Solution:
        """Fit again to rows in this fit's own coding, such as a fold or a simulated data set."""
        raise NotImplementedError

    def _climber(self) -> Climber:
        return Climber(self.max_iter, self.tol, self.accelerate)

    def _attributes(self, fit: Fit) -> dict[str, Any]:
        """The fitted attributes particular to the family, without their underscore."""
        raise NotImplementedError

    @property
    def _fit(self) -> Fit:
        check_is_fitted(self)
        return self._record

    def _prediction_draws(self) -> list[Params]:
        return [self._fit.params]

    def _store_options(self, arguments: dict[str, Any]) -> None:
        """Keep each argument of ``__init__`` under its own name, as scikit-learn requires."""
        for name in self._get_param_names():
            setattr(self, name, arguments[name])

    def _check_options(self) -> None:
        check_count("max_iter", self.max_iter)
        if not isinstance(self.tol, Real) or not self.tol >= 0:
            raise ValueError(f"tol must be a number of at least 0, not {self.tol!r}.")
        if not isinstance(self.init, Mapping | None):
            raise ValueError(f"init must be None or a dict of starting values, not {self.init!r}.")

    def _options(self) -> dict[str, Any]:
        """The options as plain JSON values."""
        options = self.get_params()
        if not isinstance(self.random_state, Integral):
            options["random_state"] = None
        return json.loads(json.dumps(options, default=lambda value: np.asarray(value).tolist()))

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **data: Any) -> Self:
        """Fit by EM. ``sample_weight`` counts each row that many times."""
        self._check_options()
        source = self._open(X, y=y, sample_weight=sample_weight, **data)
        seed = resolve_seed(self.random_state)
        bar = tqdm(
            desc=type(self).__name__,
            unit=" passes",
            delay=2,
            leave=False,
            disable=not self.progressbar,
        )
        with bar, single_threaded_blas():
            climber = replace(self._climber(), on_pass=bar.update)
            family, blocks, run, restarts, rivals, problems, notes = self._solve(
                source, climber, np.random.default_rng(seed)
            )
        params, stats, _ = run.point
        if sample_weight is not None and stats.n_obs < min(
            family.n_parameters(params), source.n_rows / 2
        ):
            notes += (
                f"sample_weight counts rows, and totals only {stats.n_obs:.3g}, so the priors "
                "outweigh the data. Scale it to total the sample size.",
            )
        outcome = Outcome(
            estimator=type(self).__name__,
            options=self._options(),
            seed=seed,
            count=float(stats.n_obs),
            log_likelihood=float(stats.log_likelihood),
            history=tuple(run.history),
            converged=run.converged,
            restarts=restarts,
            problems=problems,
            notes=notes,
        )
        estimates = {
            name: value[0] for name, value in family.named(stack([params]), blocks).items()
        }
        source = source.detached()
        training = partial(family.blocks, source)
        self._adopt(Fit(family, params, estimates, outcome, rivals, training=training))
        self._source: Source | None = source
        if not run.converged:
            warnings.warn(outcome.why_not_converged(), ConvergenceWarning, stacklevel=2)
        for message in (*problems, *notes):
            warnings.warn(message, ModelWarning, stacklevel=2)
        return self

    def _adopt(self, fit: Fit) -> None:
        for stale in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, stale)
        self._record, self._source = fit, None
        self.log_likelihood_ = fit.outcome.log_likelihood
        self.history_ = np.array(fit.outcome.history)
        self.n_iter_ = len(self.history_)
        self.converged_ = fit.outcome.converged
        self.n_parameters_ = fit.family.n_parameters(fit.params)
        self.n_features_in_ = len(fit.family.columns.names)
        if fit.family.columns.named:
            self.feature_names_in_ = np.array(fit.family.columns.names, object)
        for name, value in self._attributes(fit).items():
            setattr(self, f"{name}_", copy.deepcopy(value))

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"_source": None} if "_source" in state else state

    def bic(self, X: Any = None, y: Any = None, sample_weight: Any = None, **data: Any) -> float:
        """-2 log L + p log N, on the given data or else on the training data.

        PCA charges more for components that come near the number of rows.
        """
        log_likelihood, count = self._likelihood(X, y=y, sample_weight=sample_weight, **data)
        penalty = self.n_parameters_ * float(np.log(count)) + self._fit.family.bic_excess()
        return -2 * log_likelihood + penalty

    def aic(self, X: Any = None, y: Any = None, sample_weight: Any = None, **data: Any) -> float:
        """-2 log L + 2 p, on the given data or else on the training data."""
        log_likelihood, _ = self._likelihood(X, y=y, sample_weight=sample_weight, **data)
        return -2 * log_likelihood + 2 * self.n_parameters_

    def _likelihood(self, X: Any, **data: Any) -> tuple[float, float]:
        if X is None and not self._given(X, **data):
            return self._fit.outcome.log_likelihood, self._fit.outcome.count
        return self._total_log_density(X, **data)

    def summary(
        self, X: Any = None, y: Any = None, sample_weight: Any = None, **data: Any
    ) -> pd.DataFrame:
        """Estimates and standard errors from the observed information, in the user's units.

        ``note`` says why an ``se`` is NaN or needs care. The data are needed only if a large fit
        was saved before its first summary.
        """
        source = self._source_or_training(X, y=y, sample_weight=sample_weight, **data)
        if X is None or source is None:
            return self._fit.summary()
        return self._fit.summary(self._fit.family.blocks(source))

    def _source_or_training(self, X: Any, **data: Any) -> Source | None:
        check_is_fitted(self)
        self._given(X, **data)
        return self._source if X is None else self._open(X, **data)

    def _required_source(self, X: Any, **data: Any) -> Source:
        if (source := self._source_or_training(X, **data)) is None:
            raise ValueError("A loaded fit holds no training data. Pass them as to fit.")
        return source

    def _figure_rows(self, X: Any, **data: Any) -> Data | None:
        source, family = self._source_or_training(X, **data), self._fit.family
        if source is None:
            return None
        return draw_rows(source, family.code, _ROWS_IN_A_FIGURE, family.block_rows)

    def plot(
        self, X: Any = None, y: Any = None, sample_weight: Any = None, **data: Any
    ) -> "Figure":
        """The family's figure, over the given data or else the training data."""
        fit, rows = self._fit, self._figure_rows(X, y=y, sample_weight=sample_weight, **data)
        return fit.family.plot(fit.estimates, stack([fit.params]), rows)

    def report(
        self,
        path: str | PathLike[str],
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        **data: Any,
    ) -> None:
        """Write the fit as one self-contained HTML page."""
        from bayes_models.report.page import fit_page

        rows = self._figure_rows(X, y=y, sample_weight=sample_weight, **data)
        fit_page(self._fit, rows).write(path)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit to one netCDF file for ``bm.load``. It holds no training row."""
        from bayes_models.storage import save

        save(path, self._fit)

    def _fitted_to(self, X: Any, seed: int, **data: Any) -> tuple[Fit, Source, Blocks[Rows]]:
        """This fit if it belongs to these data and to the current options, else a new one."""
        if hasattr(self, "_record"):
            source = self._required_source(X, **data)
            then, now = self._record.outcome.options, self._options()
            if all(
                then[name] == now[name] for name in now if name not in _WITHOUT_EFFECT_ON_THE_FIT
            ):
                blocks = self._record.family.blocks(source)
                if self._record.point_on(blocks) is not None:
                    return self._record, source, blocks
        if X is None:
            raise ValueError("The model is not fitted to its current options and data. Pass X.")
        fresh = clone(self)
        if self.random_state is None:
            fresh.set_params(random_state=seed)
        fit = fresh.fit(X, **self._given(X, **data) | {"y": data["y"]})._fit
        source = fresh._required_source(None)
        return fit, source, fit.family.blocks(source)

    def to_pymc(
        self, X: Any = None, y: Any = None, sample_weight: Any = None, **data: Any
    ) -> "pm.Model":
        """The model as a PyMC graph over these data, with labels and scores marginalised."""
        fit, source, _ = self._fitted_to(X, 0, y=y, sample_weight=sample_weight, **data)
        rows = source.gather(fit.family.code)
        if rows is None:
            raise ValueError("A PyMC graph needs its data in memory. Pass X.compute().")
        return fit.family.graph(rows)

    def _for_sampling(self, X: Any, seed: int, **data: Any) -> tuple[Fit, LocalBlocks, Data | None]:
        fit, source, blocks = self._fitted_to(X, seed, **data)
        if not isinstance(blocks, LocalBlocks):
            raise ValueError(
                "NUTS would need thousands of passes over these Dask data, which have no small "
                "sufficient statistics (complete-data PCA and items with few distinct patterns "
                "do). Use summary() for standard errors, or pass X.compute() or your own sample."
            )
        blocks = replace(blocks, n_threads=joblib.effective_n_jobs(self.n_jobs))
        return fit.with_training(blocks), blocks, source.gather(fit.family.code)

    def sample_posterior(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        draws: int = 1000,
        tune: int | None = None,
        chains: int = 4,
        target_accept: float | None = None,
        sampler: str = "nutpie",
        random_state: Seed = None,
        progressbar: bool | None = None,
        **data: Any,
    ) -> "Posterior":
        """Run NUTS from around the EM fit, and align the draws with it.

        If the estimator is not fitted to these data, a copy of it is fitted first. A
        ``ModelWarning`` says so when ``diagnose()`` is not ok.

        Parameters
        ----------
        draws, chains : int
            Kept draws per chain, and the number of chains.
        tune, target_accept : optional
            Warm-up steps and acceptance target. The defaults suit the posterior's shape, and
            a run that diverges is repeated once with smaller steps.
        sampler : {"nutpie", "pymc"}
            nutpie on the E step's gradient, or a plain ``pm.sample`` of the graph.
        random_state, progressbar : optional
            By default, the estimator's.
        """
        from bayes_models.posterior.nuts import Settings, sample

        seed = resolve_seed(self.random_state if random_state is None else random_state)
        show = self.progressbar if progressbar is None else progressbar
        settings = Settings(draws, tune, chains, target_accept, sampler, seed, show)
        fit, blocks, rows = self._for_sampling(X, seed, y=y, sample_weight=sample_weight, **data)
        sampled = sample(fit, blocks, rows, settings)
        return self._posterior_type.aligned(fit, blocks, rows, sampled).with_warning()

    def align(
        self,
        idata: "xr.DataTree",
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        **data: Any,
    ) -> "Posterior":
        """Make a ``Posterior`` from your own draws of ``to_pymc``'s graph, or of an extension."""
        from bayes_models.posterior.nuts import adopt

        fit, blocks, rows = self._for_sampling(X, 0, y=y, sample_weight=sample_weight, **data)
        return self._posterior_type.aligned(fit, blocks, rows, adopt(fit, idata)).with_warning()

    def prior_predictive(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        draws: int = 200,
        random_state: Seed = None,
        **data: Any,
    ) -> Any:
        """Data sets simulated from the priors, beside the real one: a ``PredictiveCheck``."""
        from bayes_models.posterior.checks import prior_check

        seed = resolve_seed(random_state)
        fit, _, rows = self._for_sampling(X, seed, y=y, sample_weight=sample_weight, **data)
        return prior_check(fit.family, rows, draws, seed)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "density_estimator"
        tags.input_tags.sparse = True
        return tags

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        if not hasattr(self, "_record"):
            return super()._repr_mimebundle_(**kwargs)
        from bayes_models.report.cards import fit_card

        return {"text/plain": repr(self), "text/html": fit_card(self._fit, repr(self))}

    @property
    def _repr_html_(self) -> Any:
        return lambda: self._repr_mimebundle_()["text/html"]
