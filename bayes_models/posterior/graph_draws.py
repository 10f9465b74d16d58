"""Draws of a user's graph, with what its extension adds. Importing this module imports PyMC."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, combinations, islice

import numpy as np
import pymc as pm
from pytensor.graph import ancestors
from scipy import stats

from bayes_models.em.climb import Point, Rows
from bayes_models.inference.fit import Extension, Fit, Sampled
from bayes_models.inference.model import CLASS, Model, Named
from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.data import Data
from bayes_models.posterior import own_draws
from bayes_models.posterior.arviz_groups import labelled
from bayes_models.posterior.checks import N_PRIOR_DRAWS
from bayes_models.posterior.graph_view import GraphView, Values
from bayes_models.posterior.own_draws import Axes, turned
from bayes_models.support.aliases import Dataset, DataTree
from bayes_models.support.memory import require_memory
from bayes_models.support.options import listing

_N_TESTED = 3  # draws at which the symmetry is tried
_MOST_GUESSES = 64  # at which unnamed axes run over the classes
_is_same = partial(np.allclose, rtol=1e-8, atol=1e-6)  # of two log densities


def adopt(
    fit: Fit, point: Point, blocks: Blocks[Rows], data: Data, view: GraphView, idata: DataTree
) -> Sampled:
    """The user's variables are moved with the model's, unless the graph is not symmetric."""
    model, graph, posterior = fit.model, view.graph, idata["posterior"].to_dataset()
    if absent := [rv.name for rv in graph.free_RVs if rv.name not in posterior]:
        raise ValueError(f"The draws lack the graph's variable(s) {listing(absent)}.")
    free = {rv.name: own_draws.flat(posterior[rv.name]) for rv in graph.free_RVs}
    found, n_chains = _at_each(view, free), posterior.sizes["chain"]
    draws = model.from_named(found.reads)
    axes, asymmetry = _symmetry(view, model, free)
    moved, derived = free, found.derived
    if not asymmetry:
        turns = model.turns(draws, point)
        moved = {
            name: turned(a, axes.get(name, ()), turns, model.permutes) for name, a in free.items()
        }
        if derived and not all(np.array_equal(moved[name], free[name]) for name in free):
            derived = _at_each(view, moved).derived

    def label(values: Named, n_chains: int = n_chains) -> Dataset:
        return _dataset(view, values, n_chains)

    theirs = [rv.name for rv in graph.free_RVs if not view.is_ours(rv)]
    in_likelihood = {each.name for each in view.pointwise}
    held = pm.to_inference_data(prior={}, model=graph)
    groups = own_draws.carried_over(model, data, view.prefix, held) | {
        "posterior": label({name: moved[name] for name in theirs} | derived),
        "raw": label({name: free[name] for name in theirs} | found.derived),
        "log_prior": label({n: a for n, a in found.terms.items() if n not in in_likelihood}),
        "log_likelihood": label(found.pointwise),
        "prior": label(_prior_draws(view, model, blocks), 1),
    }
    left_out = [each.name for each in graph.potentials if each.name not in in_likelihood]
    note = f"LOO takes the potential(s) {listing(left_out)} for part of the prior."
    facts = view.prefix, tuple(view.words()), asymmetry, (note,) if left_out else ()
    extension = Extension({name: each for name, each in groups.items() if each.data_vars}, *facts)
    return Sampled(draws, own_draws.stats_of(idata), n_chains, {}, extension)


def _at_each(view: GraphView, free: Named) -> Values:
    points = [dict(zip(free, one, strict=True)) for one in zip(*free.values(), strict=True)]
    first = view.values_at(points[0])
    size = len(points) * sum(each.size for group in first for each in group.values())
    require_memory(2 * size, "Every term of this graph in every draw", "Lower draws.")
    found = Values(
        *({n: np.empty((len(points), *a.shape), a.dtype) for n, a in g.items()} for g in first)
    )
    for index, point in enumerate(points):
        for whole, group in zip(found, view.values_at(point), strict=True):
            for name, value in group.items():
                whole[name][index] = value
    return found


def _symmetry(view: GraphView, model: Model, free: Named) -> tuple[Axes, str]:
    """The axes of each free variable that run over the classes, or why no choice of them leaves
    the graph's density as it is."""
    size, dims = len(model.coords()[CLASS]), view.graph.named_vars_to_dims
    known = {*model.coords(), "row", "group", "visit"}
    named, guesses = dict[str, tuple[int, ...]](), []
    for name, values in free.items():
        own = dims.get(name, [None] * (values.ndim - 1))
        if model.permutes or name != view.prefix + "alpha":  # a rotation unpairs it
            named[name] = tuple(axis for axis, dim in enumerate(own, 1) if dim == CLASS)
        guesses += [
            (name, at)
            for at, dim in enumerate(own, 1)
            if dim not in known and values.shape[at] == size
        ]
    tested = np.linspace(0, len(next(iter(free.values()))) - 1, _N_TESTED).astype(int)
    some, reasons = {name: values[tested] for name, values in free.items()}, list[list[str]]()
    before = _at_each(view, some)
    subsets = chain.from_iterable(combinations(guesses, n) for n in range(len(guesses) + 1))
    for chosen in islice(subsets, _MOST_GUESSES):
        axes = {n: (*at, *(axis for name, axis in chosen if name == n)) for n, at in named.items()}
        reasons.append(list(dict.fromkeys(_changes(view, model, some, before, axes))))
        if not reasons[-1]:
            return axes, ""
    action = "relabelled" if model.permutes else "rotated"
    fewest = min(reasons, key=len)
    return {}, f"{listing(fewest)} would differ if the components were {action}"


def _changes(
    view: GraphView, model: Model, free: Named, before: Values, axes: Axes
) -> Iterator[str]:
    """The variables that do not follow a turn of the classes, or else the terms that it changes.
    A swap and a cycle generate every relabelling."""
    same, dims = np.eye(size := len(model.coords()[CLASS])), model.dims()
    turns: Sequence = [same[[1, 0, *range(2, size)]], np.roll(same, 1, axis=0)] if size > 1 else []
    if not model.permutes and size:
        turns = [*turns, -same, *stats.ortho_group.rvs(size, 2, 0).reshape(-1, size, size)]
    ours = {each.name for each in view.graph.free_RVs if view.is_ours(each)}
    for turn in (np.tile(each, (_N_TESTED, 1, 1)) for each in turns):
        with np.errstate(all="ignore"):
            after = _at_each(
                view, {n: turned(a, axes.get(n, ()), turn, model.permutes) for n, a in free.items()}
            )
        stuck = []
        for name in view.origin.reads:
            own = [axis for axis, dim in enumerate(dims[name], 1) if dim == CLASS]
            expected = turned(before.reads[name], own, turn, model.permutes)
            size_of = np.abs(expected).max(initial=0)
            stuck += [name] * (not np.allclose(after.reads[name], expected, 1e-6, 1e-9 * size_of))
        terms = [name for name in before.terms if name not in ours]
        old, new = (np.array([each.terms[name] for name in terms]) for each in (before, after))
        if stuck or _is_same(old.sum(axis=0), new.sum(axis=0)):
            yield from stuck
        else:
            yield from (
                name for name, a, b in zip(terms, old, new, strict=True) if not _is_same(a, b)
            )


def _prior_draws(view: GraphView, model: Model, blocks: Blocks[Rows]) -> Named:
    """None where forward draws would not follow the prior."""
    graph, own = view.graph, view.graph.free_RVs + view.graph.deterministics
    variables = {each.name: each for each in own if not view.is_ours(each)}
    everything = [*view.reads.values(), *variables.values()]
    is_improper = any(isinstance(rv.owner.op, pm.Flat | pm.HalfFlat) for rv in graph.free_RVs)
    has_potentials = {*graph.potentials} - {*view.pointwise}
    if is_improper or has_potentials or {*ancestors(everything)} & {*graph.observed_RVs}:
        return {}
    drawn = pm.draw(everything, N_PRIOR_DRAWS, random_seed=0, mode="FAST_COMPILE")
    ours = model.named(model.from_named(dict(zip(view.reads, drawn, strict=False))), blocks)
    theirs = dict(zip(variables, drawn[len(view.reads) :], strict=True))
    return theirs | {view.prefix + name: values for name, values in ours.items()}


def _dataset(view: GraphView, values: Named, n_chains: int) -> Dataset:
    """With the graph's dims. A density has only the first few of its variable's."""
    model, dims = view.origin.model, {}
    known = {view.prefix + name: own for name, own in model.dims().items()}
    known |= view.graph.named_vars_to_dims
    for name, array in values.items():
        own = [*known.get(name, ()), *[None] * array.ndim][: array.ndim - 1]
        dims[name] = tuple(dim or f"{name}_dim_{axis}" for axis, dim in enumerate(own))
    theirs = {dim: list(labels) for dim, labels in view.graph.coords.items() if labels}
    return labelled(values, dims, model.coords() | theirs, n_chains)
