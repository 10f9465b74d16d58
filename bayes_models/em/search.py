"""Restarts: short runs from many starts, the best of them polished."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from bayes_models.em.climb import Params, Rows, Run, Steps, climb, climb_together
from bayes_models.inputs.blocks import Blocks

ROUND = 16
_SHORT_ITERATIONS = 10
_POLISHED_SHARE = 0.375
_SCREENING_TOL = 1e-7
_SAME_OPTIMUM = 0.02


class Restart(NamedTuple):
    """One start's outcome. Only polished starts have run to convergence."""

    objective: float
    log_likelihood: float
    n_iter: int
    polished: bool
    reached_best: bool


@dataclass(frozen=True)
class Climber:
    """The user's stopping rule, applied to any number of starts at once."""

    max_iter: int
    tol: float
    accelerate: bool
    on_pass: Callable[[], Any] = field(default=lambda: None)

    def run(self, steps: Steps, starts: Sequence[Params | Run], blocks: Blocks[Rows]) -> list[Run]:
        """Climb from each start. A ``Run`` of the same objective goes on where it stopped."""
        climbs = [
            climb(
                steps,
                start.point.params if isinstance(start, Run) else start,
                max_iter=self.max_iter,
                tol=self.tol,
                accelerate=self.accelerate,
                history=start.history if isinstance(start, Run) else (),
            )
            for start in starts
        ]
        return climb_together(steps, climbs, blocks, self.on_pass)

    def loosened(self, most_iterations: int = 500) -> "Climber":
        return replace(
            self, max_iter=min(self.max_iter, most_iterations), tol=max(self.tol, _SCREENING_TOL)
        )


@dataclass
class Search:
    """Explores ``sample`` for optima of ``steps``.

    Short runs climb ``smoothed``, the same model with its priors on: they keep a run from locking
    on to a zero probability or a collapsed variance before it has found its place.
    """

    steps: Steps
    smoothed: Steps
    climber: Climber
    sample: Blocks[Rows]
    is_degenerate: Callable[[Run], bool]
    polished: list[Run] = field(default_factory=list)
    dropped: list[Run] = field(default_factory=list)

    def explore(self, starts: Sequence[Params]) -> None:
        short = self.climber.loosened(_SHORT_ITERATIONS).run(self.smoothed, starts, self.sample)
        short.sort(key=lambda run: -run.point.objective)
        n_kept = max(round(_POLISHED_SHARE * len(short)), min(len(short), 2))
        self.dropped += short[n_kept:]
        kept = [run if self.smoothed is self.steps else run.point.params for run in short[:n_kept]]
        self.polished += self.climber.loosened().run(self.steps, kept, self.sample)
        self.polished.sort(key=self.rank)

    def explore_until_sure(
        self, draw_starts: Callable[[int], list[Params]], affordable: int, least_polished: int
    ) -> None:
        """Stop early if every start agrees. Otherwise the surface is rough, and its best optimum
        may have a small basin: go on for longer the more optima there are. The ``affordable``
        number of rounds is doubled if the best optimum has not recurred by then."""
        for n_rounds in range(1, 2 * affordable + 1):
            self.explore(draw_starts(ROUND))
            n_best = sum(self._same(run, self.polished[0]) for run in self.polished)
            n_polished, enough = len(self.polished), min(18 * len(self.optima()), 72)
            is_sure = n_best == n_polished or (n_best >= 4 and n_polished >= enough)
            if (is_sure and n_polished >= least_polished) or (
                n_rounds >= affordable and n_best > 1
            ):
                return

    def rank(self, run: Run) -> tuple[bool, float]:
        return self.is_degenerate(run), -run.point.objective

    def tolerance(self, run: Run) -> float:
        """Objectives closer than this belong to one optimum."""
        return _SAME_OPTIMUM + 10 * _SCREENING_TOL * run.point.stats.n_obs

    def _same(self, run: Run, other: Run) -> bool:
        return abs(run.point.objective - other.point.objective) < self.tolerance(run)

    def optima(self) -> list[Run]:
        """One run for each distinct optimum found, best first."""
        distinct = self.polished[:1]
        for run in self.polished[1:]:
            if not self._same(run, distinct[-1]):
                distinct.append(run)
        return distinct

    def restarts(self) -> tuple[Restart, ...]:
        def outcome(run: Run, polished: bool) -> Restart:
            log_likelihood = float(run.point.stats.log_likelihood)
            objective = log_likelihood + float(self.steps.log_prior(run.point.params))
            best = polished and bool(self._same(run, self.polished[0]))
            return Restart(objective, log_likelihood, len(run.history), polished, best)

        order = np.argsort([-run.point.objective for run in self.dropped])
        return (
            *(outcome(run, True) for run in self.polished),
            *(outcome(self.dropped[index], False) for index in order),
        )
