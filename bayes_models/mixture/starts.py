"""Where a mixture's climbs begin: around the one-class fit, on some rows, or at ``init``."""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from bayes_models.em.climb import Climber, Point
from bayes_models.inputs.blocks import LocalBlocks
from bayes_models.mixture.component import Component, one_hot
from bayes_models.mixture.equations import Arrays, ComponentRows, Rows
from bayes_models.mixture.gate import Gate
from bayes_models.mixture.model import Mixture
from bayes_models.mixture.steps import MixturePoint
from bayes_models.priors.normal import centred
from bayes_models.support.aliases import Rng
from bayes_models.support.options import read_start

_GATE_SHARPNESS = 6  # the sd of a random gate's logits, which gives most rows to one class
_POOLING = Climber(max_iter=100, tol=1e-6, accelerate=False)
_CENTRE_STEPS = 4  # of k-means; more would lead every start to the same regions
_ROWS_PER_GROUP = 3  # for each row that a class needs, since a group's rows are much alike


def pooled_fit(model: Mixture, rows: Rows) -> MixturePoint:
    """The one-class fit, repeated K times. Far rows are weighted down."""
    weights, smoothed, flat = rows.weight_of_each_row, model.smoothed(), model.flat_start()
    for each, _, part in model.each_component(rows.parts):
        weights = weights * each.trust(part.rows)
    rows = rows.reweighted(weights)
    if any(each.n_steps > 1 for each in model.components):
        pairs = zip(model.components, model.spans[1:], strict=True)
        flat = (flat[0], *chain(*(each.first_guess(flat[span]) for each, span in pairs)))
        start = smoothed.constrain(flat, flat)
        params = _POOLING.run(smoothed, [start], LocalBlocks.of(rows))[0].point.params
    else:
        params = smoothed.m_step(flat, smoothed.e_step(flat, rows), False)
    return Point(params, smoothed.e_step(params, rows), np.nan)


def random_starts(model: Mixture, pooled: Arrays, n_starts: int, rng: Rng) -> list[Arrays]:
    """Where y is predicted, every other start lets a random softmax gate split the rows."""
    predicts, n_inputs = "y" in model.data_columns(), model.gate.n_inputs
    by_gate = [predicts and n_inputs > 1 and index % 2 == 1 for index in range(n_starts)]
    pairs = zip(model.components, model.spans[1:], strict=True)
    parts = [each.draw_starts(pooled[span], by_gate, rng) for each, span in pairs]
    starts = []
    for splits, *own in zip(by_gate, *parts, strict=True):
        logits = rng.normal(size=pooled[0].shape) if predicts else 0 * pooled[0]
        logits *= splits * _GATE_SHARPNESS / np.sqrt(n_inputs)
        starts.append((centred(logits), *chain(*own)))
    return starts


def through_rows(model: Mixture, like: Arrays, rows: Rows, units: np.ndarray, rng: Rng) -> Arrays:
    """``like``, with each class moved on to its own ``units``, or to rows of the first if these are
    groups."""
    picks, moved = units, like[:1]
    if len(rows.bounds):
        groups = units[:, :1].repeat(_ROWS_PER_GROUP * units.shape[1], axis=1)
        picks = rng.integers(rows.bounds[groups], rows.bounds[groups + 1])
    for each, span, (own, _, _) in model.each_component(rows.parts):
        if (found := each.through_rows(like[span], own, picks, rng)) is None:
            chosen = one_hot(picks, len(rows.weight_of_each_row))
            found = _fitted_to(each, like[span], own, chosen, model.sized(len(picks)).priors[span])
        moved += found
    return moved


def by_region(model: Mixture, like: Arrays, rows: Rows, rng: Rng) -> Arrays | None:
    """Each class fitted to the rows nearest a centre, in a random metric. Clusters with lines of
    their own (Simpson's paradox) are seldom found from lines across all of them."""
    parts = list(model.each_component(rows.parts))
    places = [found for each, _, own in parts if (found := each.places(own.rows)) is not None]
    if not places:
        return None
    points, size = np.vstack(places), model.n_components
    points *= rng.exponential(size=(len(points), 1))
    centres = points[:, rng.integers(points.shape[1], size=size)].T
    for _ in range(_CENTRE_STEPS):
        nearest = (centres @ points - (centres**2).sum(axis=1, keepdims=True) / 2).argmax(axis=0)
        members = (np.eye(size)[:, nearest] + 1e-6) * rows.weight_of_each_row
        centres = members @ points.T / members.sum(axis=1, keepdims=True)
    moved = like[:1]
    for each, span, (own, _, _) in parts:
        moved += _fitted_to(each, like[span], own, members, model.priors[span])
    return moved


def _fitted_to(
    component: Component, params: Arrays, rows: ComponentRows, members: np.ndarray, priors: Sequence
) -> Arrays:
    for _ in range(component.n_steps):
        params = component.m_step(
            params, rows.statistics(members, rows.log_density(params)[1]), priors
        )
    return params


def given_start(model: Mixture, init: Mapping[str, ArrayLike | Mapping], start: Arrays) -> Arrays:
    """The user's ``init``, completed from ``start``. ``weights`` set a softmax's intercepts."""
    constant, n = Gate(model.n_components).parameters[0], model.n_components
    given = {name: _side_by_side(value, model.columns.names) for name, value in init.items()}
    limits, defaults = {"weights": constant.prior.limits}, {"weights": np.full(n, 1 / n)}
    weights = read_start({"weights": given.get("weights", 1 / n)}, defaults, limits)
    for each, value in zip(model.parameters, (0 * start[0], *start[1:]), strict=True):
        defaults |= each.named(value)
        limits[each.name] = each.prior.limits
    if model.gate.n_inputs > 1:
        defaults["gate_intercept"] = constant.from_named(weights)[:, 0]
    values = read_start(given, defaults, limits)
    for each in model.parameters:
        if each.is_shared and np.ptp(values[each.name], axis=0).any():
            raise ValueError(f"init[{each.name!r}] must be one value, as the components share it.")
    params = model.from_named(values)
    return model.constrain(params, params)


def _side_by_side(value: ArrayLike | Mapping, columns: Sequence[str]) -> ArrayLike:
    """A table for each column, as in ``probabilities_``, becomes one array."""
    return (
        np.hstack([value[name] for name in columns if name in value])
        if isinstance(value, Mapping)
        else value
    )
