"""Find a mixture's best optimum, with default priors that have settled around it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from bayes_models.em.climb import Params, Point, Rows, Run, Steps, evaluate
from bayes_models.em.search import ROUND, Climber, Search
from bayes_models.estimator import Solution
from bayes_models.families.mixture_doubts import on_one_peak, rival_note, surplus_component
from bayes_models.families.moves import Moves
from bayes_models.inputs.blocks import Blocks, LocalBlocks, size_of
from bayes_models.numerics.tuples import pick

_RIVAL_GAP = 5.0
_FINALISTS = 4
_MOST_RETUNINGS = 4
# The search may take this many iterations on the smallest tables, where Python's own time sets
# the cost; fewer in proportion as a pass costs more, down to a least number.
_MOST_ITERATIONS = 26_000
_LEAST_ITERATIONS = 900
# A pass over this many rows under one narrow component costs as much as its Python.
_ROWS_WORTH_THE_OVERHEAD = 6000
# Rounds without a better optimum after which the search ends, for each sign that there is one.
_PATIENCE, _MOST_PATIENCE = 4, 50
_RECURRING, _SLOW_CLIMB = 3, 30
_PARENTS = 10


def search_mixture(
    family: Any,
    blocks: Blocks[Rows],
    sample: LocalBlocks[Rows],
    climber: Climber,
    rng: np.random.Generator,
    n_init: int | None,
    init: Mapping[str, Any] | None = None,
) -> Solution:
    """Restarts run on the one block of ``sample``, which may be ``blocks`` itself; the winner ends
    on all rows. With ``init`` there is one climb, on all rows."""
    rows = sample.makers[0]()
    pooled = _pooled_fit(family, rows)
    if init is None or family.method == "map":
        family = family.guarded()
    family = family.retuned(pooled.stats)
    moves = Moves(family.smoothed(), rows, rng)

    def draw_starts(n_starts: int) -> list[Params]:
        starts = family.draw_starts(pooled.params, n_starts, rng)
        return [moves.from_rows(each) if i % 4 > 1 else each for i, each in enumerate(starts)]

    explored = sample if init is None else blocks
    search = Search(
        family,
        family.smoothed(),
        climber,
        explored,
        family.is_degenerate,
        partial(on_one_peak, rows),
    )
    if init is not None:
        start = family.given_start(init, draw_starts(1)[0])
        (run,) = climber.run(family, [family.constrain_start(start)], blocks)
        search.add(run).arrivals.append(run)
    else:
        search.explore(draw_starts(n_init or (ROUND if family.n_components > 1 else 1)))
        if n_init is None and family.n_components > 1:
            _retune(search, climber.loosened())
            one = float(pooled.stats.log_likelihood)
            _roam(search, draw_starts, replace(moves, family=search.smoothed), one)
    family = _settle(search, climber.loosened() if init is None else climber)

    optima = [optimum.run for optimum in search.optima[:_FINALISTS]]
    if explored is not blocks:
        optima = _on_all_rows(search, optima, blocks)
    (best,) = climber.run(family, optima[:1], blocks) if init is None else optima
    rivals = tuple(
        (gap, run.point.params)
        for run in optima[1:]
        if (gap := max(best.point.objective - run.point.objective, 0.0)) < _RIVAL_GAP
        if not family.is_degenerate(run)
    )
    if explored is blocks:
        search.optima[0].run = best
    best = _largest_first(family, best, blocks)
    problem = family.identification_problem() or surplus_component(family, best, sample)
    problems = tuple(filter(None, [problem, family.boundary_problem(best.point.params)]))
    notes = family.notes(best.point)
    if not problems:
        notes += rival_note(family, best.point, rivals, sample)
    return Solution(family, blocks, best, search.restarts(), rivals, problems, tuple(notes))


def _pooled_fit(family: Any, rows: Rows) -> Point:
    """One M step from identical components is the one-component fit."""
    smoothed, flat, rows = family.smoothed(), family.flat_start(), family.bulk_of(rows)
    params = smoothed.m_step(flat, smoothed.e_step(flat, rows), False)
    return Point(params, smoothed.e_step(params, rows), np.nan)


def _roam(
    search: Search, draw_starts: Callable[[int], list[Params]], moves: Moves, one: float
) -> None:
    """Three rounds of moves to one of fresh starts, until the best optimum has long stood.
    ``one`` is the log-likelihood of a single component."""
    rng, rows, size = moves.rng, moves.rows, moves.family.n_components
    work = len(getattr(rows, "y", rows.weights)) * (size + size_of(search.best.point.params) / 800)
    budget = max(_MOST_ITERATIONS / (1 + work / _ROWS_WORTH_THE_OVERHEAD), _LEAST_ITERATIONS)
    idle, record = 0, search.best
    for n_rounds in count(1):
        others = [optimum.run.point.params for optimum in search.optima[: 2 * _PARENTS]]
        if n_rounds % 4 == 0:
            search.explore(draw_starts(ROUND))
        else:
            place = rng.integers(min(len(others), _PARENTS)) * (n_rounds > 1) * rng.integers(2)
            parent, params = search.optima[place].run, others.pop(place)
            if parent is search.best:
                search.try_moves(moves.family.own_moves(params, rows, rng), parent, _RIVAL_GAP)
            for _ in range(2 if others else 1):
                search.try_moves(moves.around(params, others or draw_starts(1)), parent)
        idle += 1
        if search.is_better(search.best, record):
            idle, record = 0, search.best
        spent = (search.n_iterations + moves.n_passes) / budget
        # A search that is still finding better optima may overrun.
        if idle >= _patience(search, one, size) or spent > (1 if idle > 1 else 2):
            return


def _patience(search: Search, one: float, size: int) -> int:
    """The more optima there are, the smaller the best one's basin may be. But beside one that
    keeps recurring, those that waste a good part of a component are no sign of a better one.
    Slow climbs are: components that overlap can share out the rows in many ways."""
    best, *others = (optimum.run.point for optimum in search.optima)
    near, arrivals = others, search.optima[0].arrivals
    if len(arrivals) >= _RECURRING:
        worth = (best.stats.log_likelihood - one) / size
        near = [each for each in others if best.objective - each.objective < worth / 4]
    is_slow = any(len(run.history) > _SLOW_CLIMB for run in arrivals)
    signs = len(near) + is_slow * max(size - 3, 0)
    return min(1 + _PATIENCE * signs + min(len(others) - len(near), 2), _MOST_PATIENCE)


def _limit(search: Search, family: Steps) -> Point:
    climber = search.climber.loosened()
    return climber.run(family, [search.best.point.params], search.sample)[0].point


def _rebase(search: Search, family: Any, climber: Climber) -> None:
    search.smoothed = family.smoothed()
    if family.method == "ml":  # its objective does not depend on the priors
        search.steps = family
    else:
        search.rebase(family, climber, 2 * _FINALISTS)


def _retune(search: Search, climber: Climber) -> None:
    """Let the priors that are scaled to the fit settle, polishing again under each new value."""
    for _ in range(_MOST_RETUNINGS):
        family: Any = search.steps
        point = search.best.point
        tuned = family.retuned(point.stats)
        if family.method == "ml":
            tuned = tuned.widened(point)
        elif family.pulls(point):
            tuned = tuned.widened(_limit(search, replace(family, method="ml")))
        if tuned == family:
            return
        _rebase(search, tuned, climber)


def _settle(search: Search, climber: Climber) -> Any:
    _retune(search, climber)
    family: Any = search.steps
    free = family.released(search.best.point, partial(_limit, search))
    if free != family:
        search.smoothed = free.smoothed()
        search.rebase(free, climber, 1)
        _retune(search, climber)
    return search.steps


def _on_all_rows(search: Search, optima: list[Run], blocks: Blocks[Rows]) -> list[Run]:
    """A first step with the priors on lets in the levels that the sample had ruled out."""
    starts: list[Params] = [run.point.params for run in optima]
    if (smoothed := search.smoothed) is not search.steps:
        moved = zip(starts, evaluate(smoothed.e_step, starts, blocks), strict=True)
        starts = [smoothed.m_step(p, stats, False)._replace(gate=p.gate) for p, stats in moved]
    return sorted(search.climber.loosened(2).run(search.steps, starts, blocks), key=search.rank)


def _largest_first(family: Any, run: Run, blocks: Blocks[Rows]) -> Run:
    order = np.argsort(-run.point.stats.gate.expected[:, 0], kind="stable")
    params = pick(run.point.params, order)
    (totals,) = evaluate(family.e_step, [params], blocks)
    return replace(run, point=Point(params, totals, run.point.objective))
