"""The record of one fit: what an estimator holds, a posterior copies and a file stores."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayes_models.em.climb import Params, Point, Rows, evaluate
from bayes_models.em.search import Restart
from bayes_models.errors import estimate_table, summary_table
from bayes_models.family import Family, Named
from bayes_models.inputs.blocks import Blocks

_QUICK_WORK = 2e9


@dataclass(frozen=True)
class Outcome:
    """The plain facts of a fit. ``count`` is the total weight of the rows, or the groups.

    ``problems`` cast doubt on the model as a whole; ``notes`` limit a part of it.
    """

    estimator: str
    options: dict[str, Any]
    seed: int
    count: float
    log_likelihood: float
    history: tuple[float, ...]
    converged: bool
    restarts: tuple[Restart, ...] = ()
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def why_not_converged(self) -> str:
        if len(self.history) >= (most := self.options["max_iter"]):
            return f"EM stopped at max_iter={most} before converging. Raise max_iter."
        return (
            f"EM stalled at iteration {len(self.history)} before converging: its step no longer "
            "raises the objective. Look for extreme values, or lower n_components."
        )


@dataclass
class Fit:
    """``rivals`` are other optima nearly as good, each with how far its objective falls short.

    The training data are reached only through ``training``, which no file or pickle keeps.
    """

    family: Family
    params: Params
    estimates: Named
    outcome: Outcome
    rivals: tuple[tuple[float, Params], ...] = ()
    errors: pd.DataFrame | None = None
    training: Callable[[], Blocks[Rows]] | None = field(default=None, repr=False)

    def point_on(self, blocks: Blocks[Rows]) -> Point | None:
        """The fit with its statistics, or None if these are not the data that it was fitted to."""
        (stats,) = evaluate(self.family.e_step, [self.params], blocks)
        found = [stats.n_obs, stats.log_likelihood]
        expected = [self.outcome.count, self.outcome.log_likelihood]
        if not np.allclose(found, expected, rtol=1e-9, atol=1e-9 * stats.n_obs):
            return None
        return Point(self.params, stats, stats.log_likelihood + self.family.log_prior(self.params))

    def summary(self, blocks: Blocks[Rows] | None = None) -> pd.DataFrame:
        if self.errors is None or blocks is not None:
            if blocks is None and self.training is not None:
                blocks = self.training()
            if blocks is None or (point := self.point_on(blocks)) is None:
                raise ValueError(
                    "Standard errors need the very rows that were fitted, and these are absent or "
                    "differ. Pass the training data, as in summary(X)."
                )
            if self.errors is None:
                self.errors = summary_table(self.family, point, self.estimates, blocks)
        return self.errors.copy()

    def quick_summary(self) -> pd.DataFrame | None:
        """The summary if it is known or takes a few seconds at most, else None."""
        size = self.family.n_parameters(self.params)
        if self.errors is None and size**2 * (size + self.outcome.count) > _QUICK_WORK:
            return None
        try:
            return self.summary()
        except ValueError:
            return None

    def best_summary(self) -> pd.DataFrame:
        """The quick summary, or else the estimates alone."""
        summary = self.quick_summary()
        if summary is None:
            return estimate_table(self.family, self.estimates)
        return summary

    def with_training(self, blocks: Blocks[Rows]) -> Self:
        estimates = {name: value.copy() for name, value in self.estimates.items()}
        return replace(self, estimates=estimates, training=lambda: blocks)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"errors": self.quick_summary(), "training": None}
