"""Find a mixture's best optimum, with default priors that have settled around it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np

from bayes_models.em.climb import Climber, Point, Run, evaluate
from bayes_models.em.search import ROUND, Search
from bayes_models.inference.fit import Solution
from bayes_models.inputs.blocks import Blocks, LocalBlocks
from bayes_models.mixture import doubts, starts
from bayes_models.mixture.component import Component
from bayes_models.mixture.equations import Arrays, Rows
from bayes_models.mixture.model import Mixture
from bayes_models.mixture.moves import Moves
from bayes_models.mixture.part import Fitted
from bayes_models.mixture.steps import MixturePoint
from bayes_models.numerics.tuples import pick, size_of
from bayes_models.support.aliases import Rng

_RIVAL_GAP = 5.0  # in nats: an optimum further down holds under 1% of the posterior
_FINALISTS = 4  # optima that go on to all rows, where a sample's ranking may change
_MOST_RETUNINGS = 4  # default priors move in whole steps, and could swap between two for ever
# The search may take this many iterations on the smallest tables, where Python's own time sets
# the cost; fewer in proportion as a pass costs more, down to a least number.
_MOST_ITERATIONS, _LEAST_ITERATIONS = 26_000, 900
# A pass over this many rows under one narrow class costs as much as its Python, and this many bytes
# of parameters as much as another class.
_ROWS_WORTH_THE_OVERHEAD, _BYTES_WORTH_A_CLASS = 6000, 800
# Rounds without a better optimum after which the search ends, for each sign that there is one.
_PATIENCE, _MOST_PATIENCE = 4, 50
_RECURRING, _SLOW_CLIMB = 3, 30  # arrivals that are no luck; iterations that show overlap
_PARENTS = 10  # the best optima that jumps start from, since the very best may be a dead end
_FRESH_EVERY = 4  # rounds: jumps find most optima, but only fresh starts show recurrence
_WASTED_SHARE = 0.25  # of what a class adds to the fit; an optimum further down wastes one


def search_mixture(
    model: Mixture,
    blocks: Blocks[Rows],
    sample: LocalBlocks[Rows],
    climber: Climber,
    rng: Rng,
    n_init: int | None,
    init: Mapping | None = None,
) -> Solution:
    """Restarts run on the one block of ``sample``, which may be ``blocks`` itself; the winner ends
    on all rows. With ``init`` there is one climb, on all rows."""
    rows = sample.makers[0]()
    pooled = starts.pooled_fit(model, rows)
    if init is None or model.target == "map":
        model = replace(model, components=tuple(each.guarded() for each in model.components))
    model = model.with_parts(part.retuned(own, None) for part, own in model.each_part(pooled))
    moves = Moves(model.smoothed(), rows, rng)

    def draw_starts(n_starts: int) -> list[Arrays]:
        drawn = starts.random_starts(model, pooled.params, n_starts, rng)
        return [moves.from_rows(each) if i % 4 > 1 else each for i, each in enumerate(drawn)]

    explored = sample if init is None else blocks
    judges = partial(_is_degenerate, model), partial(doubts.on_one_peak, rows)
    search = Search(model, moves.model, climber, explored, *judges)
    if init is not None:
        (run,) = climber.run(model, [starts.given_start(model, init, draw_starts(1)[0])], blocks)
        search.add(run).arrivals.append(run)
    else:
        search.explore(draw_starts(n_init or (ROUND if model.n_components > 1 else 1)))
        if n_init is None and model.n_components > 1:
            _retune(search, climber.loosened())
            one = float(pooled.stats.log_likelihood)
            _roam(search, draw_starts, replace(moves, model=search.smoothed), one)
    _settle(search, climber.loosened() if init is None else climber)

    found, optima = search.steps, [optimum.run for optimum in search.optima[:_FINALISTS]]
    if explored is not blocks:
        optima = _on_all_rows(search, optima, blocks)
    (best,) = climber.run(found, optima[:1], blocks) if init is None else optima
    rivals = tuple(
        (gap, run.point.params)
        for run in optima[1:]
        if (gap := max(best.point.objective - run.point.objective, 0.0)) < _RIVAL_GAP
        if not search.is_degenerate(run)
    )
    if explored is blocks:
        search.optima[0].run = best
    best = _largest_first(found, best, blocks)
    problems = doubts.problems(found, best, sample)
    gate, *notes = (part.notes(own) for part, own in found.each_part(best.point))
    notes += [gate, [] if problems else doubts.rival_note(found, best.point, rivals, sample)]
    words = tuple(problems), tuple(note for some in notes for note in some)
    return Solution(found, blocks, best, search.restarts(), rivals, *words)


def _is_degenerate(model: Mixture, run: Run) -> bool:
    if model.target == "map" and not any(each.prior.others for each in model.parameters):
        return False  # conjugate priors rule out a collapse
    fits = model.each_component(run.point.stats.components)
    return any(each.is_degenerate(Fitted(run.point.params[span], own)) for each, span, own in fits)


def _roam(
    search: Search[Mixture], draw_starts: Callable[[int], list[Arrays]], moves: Moves, one: float
) -> None:
    """Rounds of moves and of fresh starts, until the best optimum has long stood.
    ``one`` is the log-likelihood of a single class."""
    rng, size = moves.rng, moves.model.n_components
    width = size + size_of(search.best.point.params) / _BYTES_WORTH_A_CLASS
    work = len(moves.rows.weight_of_each_row) * width
    budget = max(_MOST_ITERATIONS / (1 + work / _ROWS_WORTH_THE_OVERHEAD), _LEAST_ITERATIONS)
    idle, record = 0, search.best
    for n_rounds in count(1):
        others = [optimum.run.point.params for optimum in search.optima[: 2 * _PARENTS]]
        if n_rounds % _FRESH_EVERY == 0:
            search.explore(draw_starts(ROUND))
        else:
            place = rng.integers(min(len(others), _PARENTS)) * (n_rounds > 1) * rng.integers(2)
            parent, params = search.optima[place].run, others.pop(place)
            if parent is search.best:
                search.try_moves(moves.of_components(params), parent, _RIVAL_GAP)
            if n_rounds % _FRESH_EVERY == 1:
                search.try_moves(moves.regions(params), parent)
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
        near = [each for each in others if best.objective - each.objective < worth * _WASTED_SHARE]
    is_slow = any(len(run.history) > _SLOW_CLIMB for run in arrivals)
    signs = len(near) + is_slow * max(size - 3, 0)
    return min(1 + _PATIENCE * signs + min(len(others) - len(near), 2), _MOST_PATIENCE)


def _limit(search: Search[Mixture], model: Mixture) -> MixturePoint:
    """Where the likelihood alone leads from the best optimum."""
    likelihood, start = replace(model, target="ml"), search.best.point.params
    return search.climber.loosened().run(likelihood, [start], search.sample)[0].point


def _retune(search: Search[Mixture], climber: Climber) -> None:
    """Let the priors that are scaled to the fit settle, polishing again under each new value."""
    for _ in range(_MOST_RETUNINGS):
        model, point = search.steps, search.best.point
        parts = list(model.each_part(point))
        limits: list = [None] * len(parts)
        if model.target == "ml" or any(part.pulls(own) for part, own in parts):
            limits = model.fitted(point if model.target == "ml" else _limit(search, model))
        pairs = zip(parts, limits, strict=True)
        if (tuned := model.with_parts(part.retuned(own, to) for (part, own), to in pairs)) == model:
            return
        search.steps, search.smoothed = tuned, tuned.smoothed()
        if model.target == "map":  # the likelihood does not depend on the priors
            search.rebase(climber, 2 * _FINALISTS)


def _settle(search: Search[Mixture], climber: Climber) -> None:
    _retune(search, climber)
    model = search.steps

    def limit(place: int, other: Component) -> Fitted:
        parts = (*model.parts[:place], other, *model.parts[place + 1 :])
        return model.fitted(_limit(search, model.with_parts(parts)))[place]

    fits = enumerate(model.each_component(model.fitted(search.best.point)[1:]), 1)
    free = tuple(each.released(own, partial(limit, place)) for place, (each, _, own) in fits)
    if free != model.components:
        search.steps = replace(model, components=free)
        search.smoothed = search.steps.smoothed()
        search.rebase(climber, 1)
        _retune(search, climber)


def _on_all_rows(search: Search[Mixture], optima: list[Run], blocks: Blocks[Rows]) -> list[Run]:
    """A first step with the priors on lets in the levels that the sample had ruled out."""
    points: list[Arrays] = [run.point.params for run in optima]
    if (smoothed := search.smoothed) is not search.steps:
        moved = zip(points, evaluate(smoothed.e_step, points, blocks), strict=True)
        points = [(old[0], *smoothed.m_step(old, stats, False)[1:]) for old, stats in moved]
    return sorted(search.climber.loosened(2).run(search.steps, points, blocks), key=search.rank)


def _largest_first(model: Mixture, run: Run, blocks: Blocks[Rows]) -> Run:
    params = pick(run.point.params, np.argsort(-run.point.stats.gate.expected[:, 0], kind="stable"))
    (totals,) = evaluate(model.e_step, [params], blocks)
    return replace(run, point=Point(params, totals, run.point.objective))
