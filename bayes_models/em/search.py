"""The record of a search: climbs from many starts, and the distinct optima that they reach."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bayes_models.em.climb import SCREENING_TOL, Climber, Params, Rows, Run, Steps
from bayes_models.inputs.blocks import Blocks

ROUND = 16  # starts at a time: a basin of a fifth of all starts is then missed 3 times in 100
_SHORT_ITERATIONS = 10  # enough to rank starts (Biernacki, Celeux and Govaert 2003)
_POLISHED_SHARE = 0.375  # three in each half of a round, as the ranking is rough
_SAME_HEIGHT = 0.02  # in nats; slow climbs to one peak stop about this far apart


class Restart(NamedTuple):
    """One start's outcome. Only polished starts have run to convergence, and only independent
    ones began at random and not from another's optimum."""

    objective: float
    log_likelihood: float
    n_iter: int
    polished: bool
    reached_best: bool
    independent: bool = True


def recurrence(restarts: Sequence[Restart]) -> tuple[int, int]:
    """How many independent, polished starts reached the best optimum, and of how many."""
    reached = [each.reached_best for each in restarts if each.polished and each.independent]
    return sum(reached), len(reached)


@dataclass(eq=False)
class Optimum:
    """The best run to a peak, and the independent runs that ended there."""

    run: Run
    arrivals: list[Run] = field(default_factory=list)


@dataclass
class Search[M: Steps]:
    """Explores ``sample`` for optima of ``steps``, and keeps them best first.

    ``smoothed`` is the same model with its priors on. ``on_one_peak`` tells whether two runs of
    equal height are the same optimum.
    """

    steps: M
    smoothed: M
    climber: Climber
    sample: Blocks[Rows]
    is_degenerate: Callable[[Run], bool]
    on_one_peak: Callable[[M, Run, Run], bool]
    optima: list[Optimum] = field(default_factory=list)
    dropped: list[Run] = field(default_factory=list)
    n_iterations: int = 0

    @property
    def best(self) -> Run:
        return self.optima[0].run

    def _run(
        self, climber: Climber, steps: M, starts: Sequence, goal: float = -np.inf
    ) -> list[Run]:
        runs = climber.run(steps, starts, self.sample, goal)
        self.n_iterations += sum(len(run.history) + 1 for run in runs)
        self.n_iterations -= sum(len(each.history) for each in starts if isinstance(each, Run))
        return runs

    def explore(self, starts: Sequence[Params]) -> None:
        """Short runs from independent starts, the best of them polished.

        Under maximum likelihood, half of them run with the priors on. Those cannot lock on to a
        zero probability too early, but they all drift to the priors' optimum, so the two halves
        are ranked apart.
        """
        is_plain = self.smoothed is self.steps or len(starts) < 2
        halves = [(self.smoothed, starts[::2]), (self.steps, starts[1::2])]
        kept: list[Params | Run] = []
        for steps, own in [(self.smoothed, starts)] if is_plain else halves:
            short = self._run(self.climber.loosened(_SHORT_ITERATIONS), steps, own)
            short.sort(key=self.rank)
            n_kept = max(round(_POLISHED_SHARE * len(short)), min(len(short), 2))
            for place, run in enumerate(short):
                if run.converged and steps is self.steps:
                    self.add(run).arrivals.append(run)
                elif place < n_kept:
                    kept.append(run if steps is self.steps else run.point.params)
                else:
                    self.dropped.append(run)
        for run in self._run(self.climber.loosened(), self.steps, kept):
            self.add(run).arrivals.append(run)

    def try_moves(self, proposals: Sequence[Params], to_beat: Run, margin: float = 0) -> None:
        """Climb from each proposal for as long as it may come within ``margin`` of ``to_beat``."""
        goal = -np.inf if self.is_degenerate(to_beat) else to_beat.point.objective - margin
        for run in self._run(self.climber.loosened(), self.steps, proposals, goal):
            if run.converged or run.point.objective > goal:
                self.add(run)

    def add(self, run: Run) -> Optimum:
        for known in self.optima:
            gap = abs(run.point.objective - known.run.point.objective)
            if gap < self.tolerance(run) and self.on_one_peak(self.steps, known.run, run):
                known.run = min(known.run, run, key=self.rank)
                break
        else:
            self.optima.append(known := Optimum(run))
        self.optima.sort(key=lambda optimum: self.rank(optimum.run))
        return known

    def rebase(self, climber: Climber, most: int) -> None:
        """Go on after ``steps`` has changed. The ``most`` best optima are climbed again, and the
        others only measured again."""
        old, self.optima, steps = self.optima, [], self.steps
        starts = [optimum.run.point.params for optimum in old]
        runs = self._run(climber, steps, starts[:most])
        runs += self._run(climber.loosened(1), steps, starts[most:])
        for optimum, run in zip(old, runs, strict=True):
            self.add(run).arrivals += optimum.arrivals

    def rank(self, run: Run) -> tuple[bool, float]:
        objective = run.point.objective
        return self.is_degenerate(run), np.inf if np.isnan(objective) else -objective

    def is_better(self, run: Run, other: Run) -> bool:
        is_degenerate, depth = self.rank(run)
        return (is_degenerate, depth + self.tolerance(run)) < self.rank(other)

    def tolerance(self, run: Run) -> float:
        """Objectives closer than this are of equal height."""
        return _SAME_HEIGHT + 10 * SCREENING_TOL * run.point.stats.n_obs

    def restarts(self) -> tuple[Restart, ...]:
        """Every independent start, after the best optimum if only a move reached it."""

        def outcome(run: Run, n_iter: int, *flags: bool) -> Restart:
            log_likelihood = float(run.point.stats.log_likelihood)
            objective = log_likelihood + float(self.steps.log_prior(run.point.params))
            return Restart(objective, log_likelihood, n_iter, *flags)

        best = self.optima[0]
        moved = [outcome(best.run, len(best.run.history), True, True, False)] * (not best.arrivals)
        polished = [
            outcome(optimum.run, len(run.history), True, optimum is best)
            for optimum in self.optima
            for run in optimum.arrivals
        ]
        dropped = [outcome(run, len(run.history), False, False) for run in self.dropped]
        return *moved, *polished, *sorted(dropped, reverse=True)
