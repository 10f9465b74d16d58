"""Find a mixture's best optimum, put it in order, and say what is doubtful about it."""

import operator
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayes_models.em.climb import Point, Rows, Run, evaluate
from bayes_models.em.search import Climber, Search
from bayes_models.estimator import Solution
from bayes_models.inputs.blocks import Blocks, size_of
from bayes_models.numerics.tuples import pick

_RIVAL_GAP = 5.0
# About a second of restarts, in units of one row under one component for one round.
_SEARCH_WORK = 2e5
_MOST_ROUNDS = 16


def search_mixture(
    family: Any,
    blocks: Blocks[Rows],
    sample: Blocks[Rows],
    climber: Climber,
    rng: np.random.Generator,
    n_init: int | None,
    init: Mapping[str, Any] | None = None,
) -> Solution:
    """Restarts run on ``sample``, which may be ``blocks`` itself; the winner ends on all rows."""
    pooled = _pooled_fit(family, sample)
    family = family.retuned(pooled.stats)
    search = Search(family, family.smoothed(), climber, sample, family.is_degenerate)
    draw_starts = partial(family.draw_starts, pooled.params, rng=rng)
    if init is not None:
        search.polished = climber.run(family, [family.given_start(init, draw_starts(1)[0])], blocks)
    elif n_init is not None or family.n_components == 1:
        search.explore(draw_starts(n_init or 1))
    else:
        width = size_of(pooled.params) / 8 / family.n_components
        work = sample.reduce(lambda rows: len(rows.weights), operator.add) * family.n_components
        rounds = int(np.clip(_SEARCH_WORK / (work * (1 + width / 50)), 1, _MOST_ROUNDS))
        search.explore_until_sure(draw_starts, rounds, 3 * family.n_components)
    family = _retune(family, search, climber.loosened() if init is None else climber)

    optima = search.optima()[:4]
    if sample is not blocks:
        optima = climber.loosened(2).run(family, [run.point.params for run in optima], blocks)
        optima.sort(key=search.rank)
    (best,) = climber.run(family, optima[:1], blocks) if init is None else optima
    rivals = tuple(
        (gap, run.point.params)
        for run in optima[1:]
        if search.tolerance(run) < (gap := best.point.objective - run.point.objective) < _RIVAL_GAP
        if not family.is_degenerate(run)
    )
    if sample is blocks:
        search.polished[0] = best
    best = _largest_first(family, best, blocks)
    problem = family.identification_problem() or _surplus_component(family, best, sample)
    problems = tuple(filter(None, [problem, family.boundary_problem(best.point.params)]))
    return Solution(
        family, blocks, best, search.restarts(), rivals, problems, tuple(family.notes())
    )


def _pooled_fit(family: Any, blocks: Blocks[Rows]) -> Point:
    """One M step from identical components is the one-component fit."""
    smoothed, flat = family.smoothed(), family.flat_start()
    (flat_stats,) = evaluate(smoothed.e_step, [flat], blocks)
    if flat_stats.n_obs == 0:
        raise ValueError("No row is left to fit: all are missing or have sample_weight zero.")
    params = smoothed.m_step(flat, flat_stats, False)
    return Point(params, evaluate(smoothed.e_step, [params], blocks)[0], np.nan)


def _retune(family: Any, search: Search, climber: Climber) -> Any:
    """Let a prior that is scaled to the fit settle, polishing again under each new value."""
    for _ in range(4):
        tuned = family.retuned(search.polished[0].point.stats)
        if tuned is family or family.method == "ml":
            return tuned
        family = search.steps = tuned
        starts = [run.point.params for run in search.polished]
        search.polished = sorted(climber.run(family, starts, search.sample), key=search.rank)
    return family


def _largest_first(family: Any, run: Run, blocks: Blocks[Rows]) -> Run:
    order = np.argsort(-run.point.stats.gate.expected[:, 0], kind="stable")
    params = pick(run.point.params, order)
    (totals,) = evaluate(family.e_step, [params], blocks)
    return replace(run, point=Point(params, totals, run.point.objective))


def _surplus_component(family: Any, run: Run, sample: Blocks[Rows]) -> str | None:
    """Name a component that is empty, or that adds no more than chance would."""
    n, (params, totals, _) = family.n_components, run.point
    if n == 1 or not run.converged:
        return None
    advice = "Fit fewer components, or compare sizes with bm.select."
    if (size := totals.gate.assigned[-1, 0]) < min(1, totals.n_obs / n / 10):
        return f"Component {n - 1} is empty: it holds {size:.2g} rows. {advice}"
    fewer = replace(family, n_components=n - 1)
    without = [pick(params, np.delete(np.arange(n), k)) for k in range(n)]
    without = [each._replace(gate=each.gate - each.gate.mean(axis=0)) for each in without]
    whole, *rest = evaluate(family.e_step, [params], sample) + evaluate(
        fewer.e_step, without, sample
    )
    spare = int(np.argmax([each.log_likelihood for each in rest]))
    (refit,) = Climber(6, 1e-6, True).run(fewer, [without[spare]], sample)
    gain = whole.log_likelihood - refit.point.stats.log_likelihood
    extra = family.n_parameters(params) - fewer.n_parameters(without[spare])
    if gain > extra * min(np.log(totals.n_obs) / 2, 2 if extra < 10 else 1):
        return None
    return (
        f"Component {spare} is close to a duplicate of another, or to empty: its {extra} "
        f"parameters raise the log-likelihood by only {max(gain, 0):.1f}. {advice}"
    )
