"""The records of a fit and of its draws: what estimators and posteriors hold, and files store."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Self, cast

import numpy as np
import pandas as pd

from bayes_models.em.climb import Params, Point, Rows, Run, evaluate
from bayes_models.em.search import Restart
from bayes_models.inference.intervals import with_intervals
from bayes_models.inference.model import Model, Named
from bayes_models.inference.sandwich import SurveyRows
from bayes_models.inference.standard_errors import estimate_table, summary_table
from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.data import Data
from bayes_models.inputs.design import Design
from bayes_models.inputs.source import Source
from bayes_models.numerics.tuples import stack
from bayes_models.priors.distribution import Distribution
from bayes_models.priors.prior import Prior
from bayes_models.support.aliases import Dataset, Figure
from bayes_models.support.options import listing

_QUICK_WORK = 2e9  # multiplications that take a few seconds
_SAME_DATA = 1e-9  # the log-likelihood of the same rows, added in another order, agrees to this


class Solution(NamedTuple):
    """What a model's search hands back: the best run, in canonical form."""

    model: Model
    blocks: Blocks
    run: Run
    restarts: tuple[Restart, ...] = ()
    rivals: tuple[tuple[float, Params], ...] = ()
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Outcome:
    """The plain facts of a fit. ``count`` is the total weight of the rows, or the groups.

    ``problems`` cast doubt on the model as a whole; ``notes`` limit a part of it. ``estimator`` is
    one of this package, and ``subclass`` the full name of a user's own. ``n_dropped`` rows lacked
    a predictor or a covariate, of the ``n_given`` in the user's table.
    """

    estimator: str
    options: dict[str, object]
    seed: int
    count: float
    log_likelihood: float
    history: tuple[float, ...]
    converged: bool
    restarts: tuple[Restart, ...] = ()
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    subclass: str = ""
    n_dropped: int = 0
    n_given: int = 0
    design: Design | None = None

    @classmethod
    def of(cls, found: Solution, estimator: str, options: dict[str, object], seed: int) -> Self:
        stats, history = found.run.point.stats, tuple(found.run.history)
        climb = float(stats.n_obs), float(stats.log_likelihood), history, found.run.converged
        return cls(estimator, options, seed, *climb, found.restarts, found.problems, found.notes)

    def given_options(self) -> dict[str, object]:
        """The options as the user wrote them."""
        return {name: _as_given(value) for name, value in self.options.items()}

    def why_not_converged(self) -> str:
        if len(self.history) == (most := self.options["max_iter"]):
            return f"EM stopped at max_iter={most} before converging. Raise max_iter."
        return (
            f"EM stalled at iteration {len(self.history)} before converging: its step no longer "
            "raises the objective. Look for extreme values, or lower n_components."
        )


def _as_given(plain: object) -> object:
    match plain:
        case {"name": str(name), "parameters": dict(parameters)}:
            return Prior(name, **parameters)
        case {"name": str(name), "priors": dict(priors), "fixed": dict(fixed)}:
            return Distribution(name, **cast(dict, _as_given(priors)), **fixed)
        case dict():
            return {key: _as_given(value) for key, value in plain.items()}
    return plain


@dataclass
class Fit[P: Params]:
    """``rivals`` are other optima nearly as good, each with how far its objective falls short.

    The training data are reached only through ``training`` and ``survey``, which no file or
    pickle keeps.
    """

    model: Model
    params: P
    estimates: Named
    outcome: Outcome
    rivals: tuple[tuple[float, Params], ...] = ()
    errors: pd.DataFrame | None = None
    training: Callable[[], Blocks[Rows]] | None = field(default=None, repr=False)
    survey: SurveyRows | None = field(default=None, repr=False)

    def point_on(self, blocks: Blocks[Rows]) -> Point | None:
        """The fit with its statistics, or None if these are not the data that it was fitted to."""
        (stats,) = evaluate(self.model.e_step, [self.params], blocks)
        found = [stats.n_obs, stats.log_likelihood]
        expected = [self.outcome.count, self.outcome.log_likelihood]
        if not np.allclose(found, expected, rtol=_SAME_DATA, atol=_SAME_DATA * stats.n_obs):
            return None
        return Point(self.params, stats, stats.log_likelihood + self.model.log_prior(self.params))

    def required_point(self, blocks: Blocks[Rows] | None) -> Point:
        if blocks is None or (point := self.point_on(blocks)) is None:
            raise ValueError(
                "This needs the very rows that were fitted, and these are absent or differ. Pass "
                "the training data, as in summary(X) or with_data(X)."
            )
        return point

    def with_source(self, source: Source) -> Self:
        survey = SurveyRows.of(self.model, source)
        return replace(self, training=partial(self.model.blocks, source), survey=survey)

    def summary(self) -> pd.DataFrame:
        """Estimates, standard errors and notes."""
        if self.errors is None:
            blocks = self.training() if self.training else None
            point = self.required_point(blocks)
            assert blocks is not None
            self.errors = summary_table(self.model, point, self.estimates, blocks, self.survey)
        return self.errors.copy()

    def with_intervals(self, errors: pd.DataFrame, prob: float) -> pd.DataFrame:
        return with_intervals(errors, self.model, prob, self.outcome.design)

    def quick_summary(self) -> pd.DataFrame | None:
        """The summary if it is known or takes a few seconds at most, else None."""
        size = self.model.n_parameters()
        if self.errors is None and size**2 * (size + self.outcome.count) > _QUICK_WORK:
            return None
        try:
            return self.summary()
        except ValueError:
            return None

    def best_summary(self) -> pd.DataFrame:
        """The quick summary, or else the estimates alone."""
        summary = self.quick_summary()
        return estimate_table(self.model, self.estimates) if summary is None else summary

    def priors_heading(self) -> str:
        is_unused = self.outcome.options.get("method") == "ml"
        return (
            "EM maximised the likelihood. The priors, for sampling only:"
            if is_unused
            else "The priors:"
        )

    def plot(self, data: Data | None) -> Figure:
        return self.model.plot(self.estimates, stack([self.params]), data)

    def with_training(self, blocks: Blocks[Rows]) -> Self:
        estimates = {name: value.copy() for name, value in self.estimates.items()}
        return replace(self, estimates=estimates, training=lambda: blocks)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"errors": self.quick_summary(), "training": None, "survey": None}


@dataclass(frozen=True)
class Extension:
    """What a user's own graph adds to the draws.

    Attributes
    ----------
    groups : their variables by ArviZ's group, and ``raw`` for the posterior before alignment. A
        ``log_likelihood`` here takes the place of the model's.
    prefix : of the model's names, in a sub-model.
    lines : the graph in words, if it was given.
    asymmetry : why no draw was aligned.
    """

    groups: dict[str, Dataset]
    prefix: str = ""
    lines: tuple[str, ...] = ()
    asymmetry: str = ""
    notes: tuple[str, ...] = ()

    @property
    def had_graph(self) -> bool:
        return bool(self.lines)

    @property
    def unscored(self) -> str:
        """Why there is no LOO, if the graph observed more than the model's own data."""
        is_scored = self.had_graph or "log_likelihood" in self.groups
        if is_scored or "observed_data" not in self.groups:
            return ""
        return (
            f"Your graph also observes {listing(self.groups['observed_data'].data_vars)}, but its "
            "log-likelihood is not known. Pass the graph to align, or call "
            "pm.compute_log_likelihood first."
        )


class Sampled(NamedTuple):
    """Draws as the sampler gave them, chain after chain. A user's own have no ``settings``."""

    draws: Params
    stats: Named
    n_chains: int
    settings: dict[str, object]
    extension: Extension | None = None


class Draws(NamedTuple):
    """``params`` and ``values`` are aligned. ``rival_gaps`` say how far below the best each optimum
    is that no draw came near, and ``rival_difference`` how the first of them differs."""

    sampled: Sampled
    params: Params
    values: Named
    raw_values: Named
    data: Data | None
    rival_gaps: list[float]
    rival_difference: str

    @property
    def n_draws(self) -> int:
        return len(next(iter(self.values.values())))
