"""Sample a PyMC graph from around an EM fit. Importing this module imports PyMC."""

from collections.abc import Callable
from itertools import combinations
from typing import cast

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import optimize

from bayes_models.em.climb import Params, Point, Rows
from bayes_models.inference.model import Model, Named
from bayes_models.inputs.blocks import Blocks
from bayes_models.numerics.tuples import pick, stack
from bayes_models.posterior.graph_view import GraphView
from bayes_models.posterior.settings import Settings
from bayes_models.support.aliases import DataTree

_N_NEARBY = 8  # points around the fit, whose spread is a unit for each variable
_LEAST_GAIN = 1e-2  # in nats, for another labelling to count as better


def starting_values(
    view: GraphView, model: Model, point: Point, blocks: Blocks[Rows], seed: int, is_extended: bool
) -> Named:
    """For the model's free variables and for those that replace them. Where an extension tells the
    classes apart, the fit's are given the labels that suit it best."""
    density = model.density(point, "posterior")
    spread = density.units / np.sqrt(point.stats.n_obs)
    thetas = np.random.default_rng(seed).normal(density.origin, spread, (_N_NEARBY, len(spread)))
    nearby = stack([density.params_at(theta) for theta in thetas])
    matched = _matcher(view) if view.upstream else lambda ours, _: {}

    def start(params: Params) -> Named:
        values = model.named(params, blocks)
        own = {view.prefix + name: each[0] for name, each in values.items()}
        ours = {rv.name: own[rv.name] for rv in view.graph.free_RVs if rv.name in own}
        return ours | matched(ours, values)

    def judged(order: np.ndarray) -> tuple[float, Named, np.ndarray]:
        values = start(pick(nearby, (slice(None), order)))
        height = sum(view.values_at(view.initial | values).terms.values())
        return float(np.nan_to_num(height, nan=-np.inf)), values, order

    if not is_extended or not model.permutes:
        return start(nearby)
    best = judged(np.arange(size := np.shape(nearby[0])[1]))
    while True:
        swaps = (_swapped(best[2], *pair) for pair in combinations(range(size), 2))
        rival = max(map(judged, swaps), key=lambda each: each[0], default=best)
        if not rival[0] > best[0] + _LEAST_GAIN:
            return best[1]
        best = rival


def _swapped(order: np.ndarray, first: int, second: int) -> np.ndarray:
    swapped = order.copy()
    swapped[[first, second]] = order[[second, first]]
    return swapped


def _matcher(view: GraphView) -> Callable[[Named, Named], Named]:
    """The mode of the user's upstream variables, had the fit been observed as what they make."""
    graph, moved = view.graph, [view.graph.rvs_to_values[rv] for rv in view.upstream]
    kept = {*graph.free_RVs} - {*view.upstream}  # these start at the fit, whatever moves them here
    reads = {name: view.reads[name] for name in view.origin.reads if view.reads[name] not in kept}
    made = graph.replace_rvs_by_values(list(reads.values()))
    targets, units = ([pt.tensor(shape=(None,) * each.ndim) for each in made] for _ in range(2))
    misses = (((a - b) / c) ** 2 for a, b, c in zip(made, targets, units, strict=True))
    loss = sum(each.sum() for each in misses) / 2 - graph.logp(view.upstream)
    inputs = [*graph.value_vars, *targets, *units]
    outputs = [loss, *cast(list, pt.grad(loss, moved))]
    function = pm.compile(inputs, outputs, on_unused_input="ignore", mode="FAST_COMPILE")

    def matched(ours: Named, nearby: Named) -> Named:
        point = view.unconstrained(view.initial | ours)
        ends = np.cumsum([point[each.name].size for each in moved])
        given = [nearby[name][0] for name in reads]
        given += [np.where((sd := nearby[name].std(axis=0)) > 0, sd, np.inf) for name in reads]

        def placed(flat: np.ndarray) -> Named:
            parts = zip(moved, np.split(flat, ends[:-1]), strict=True)
            return point | {each.name: part.reshape(point[each.name].shape) for each, part in parts}

        def descend(flat: np.ndarray) -> tuple[float, np.ndarray]:
            value, *slopes = function(
                *map(placed(flat).get, (a.name for a in graph.value_vars)), *given
            )
            return value, np.concatenate([each.ravel() for each in slopes])

        first = np.concatenate([point[each.name].ravel() for each in moved])
        with np.errstate(all="ignore"):
            found = optimize.minimize(
                descend, first, jac=True, method="L-BFGS-B", options={"maxiter": 200}
            )
        values = view.constrained(placed(found.x))
        return {name: values[name] for name in (str(rv.name) for rv in view.upstream)}

    return matched


def run(view: GraphView, start: Named, settings: Settings) -> DataTree:
    """Only the variables without a start are jittered: a jitter of one unit could swap labels."""
    graph = view.graph
    rest = {rv for rv in graph.free_RVs if rv.name not in start}
    options: dict = {"compile_kwargs": {"jitter_rvs": rest}, "nuts_sampler": "nutpie"}
    if graph.discrete_value_vars:  # PyMC then pairs its own NUTS with other steps
        options = {"init": "adapt_diag"}
    if not settings.may_use_nutpie:
        options = {"init": "adapt_diag", "nuts_sampler": "pymc"}
    return pm.sample(
        model=graph,
        draws=settings.draws,
        tune=settings.tune,
        chains=settings.chains,
        initvals=start,
        target_accept=settings.target_accept,
        random_seed=settings.seed,
        progressbar=settings.progressbar,
        quiet=not settings.progressbar,
        compute_convergence_checks=False,  # they mean nothing before alignment
        **options,
    )
