"""The PyMC graph of any mixture (PRML 9.47, 14.34, 14.53). Importing this module imports PyMC."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_models.inference.graph_data import with_holes
from bayes_models.inputs.data import Data
from bayes_models.mixture.component import Component
from bayes_models.mixture.gate import Gate
from bayes_models.mixture.part import Parameter
from bayes_models.support.aliases import Rng, Tensor

type Layout = list[tuple[Component, int | None]]  # each with its number of terms, if it has any


def mixture_graph(
    gate: Gate,
    components: Sequence[Component],
    data: Data,
    observed: tuple[str, np.ndarray, tuple[str, ...]],
    coords: dict[str, list],
) -> pm.Model:
    """Priors are on standardised values; the named and observed variables are in the user's units.
    Groups are laid out by visit, padded with missing cells."""
    (name, values, columns), n_classes = observed, gate.n_components
    with pm.Model(coords={**coords, "row": range(data.n_rows)}) as model:
        logits = _variable(gate.parameters[0], n_classes)
        units = data.rows(data.first_rows())
        log_shares = logits.T  # constant weights come normalised
        if gate.n_inputs > 1:
            log_shares = pt.special.log_softmax(gate.inputs(units).T @ logits.T, axis=-1)
            average = data.unit_weights() @ pt.exp(log_shares) / data.unit_weights().sum()
            pm.Deterministic("weights", average, dims="component")

        at, counts, dims, visit = np.arange(data.n_rows), data.weights, ("row", *columns), []
        if data.groups is not None:
            at, present = _rows_by_group(data.groups)
            model.add_coords({"group": range(len(at)), "visit": range(present.shape[1])})
            counts, dims, visit = present * counts[at], ("group", "visit", *columns), ["t"]
            values = np.where(present.T, values[at].T, np.nan).T

        own = [*visit, *["d"] * len(columns)]
        inputs = [(log_shares, ["k"]), (counts, visit), (np.zeros(values.shape[1:]), own)]
        for each, cells in zip(components, data.parts, strict=True):
            inputs += [(_variable(one, n_classes), ["k", one.name]) for one in each.parameters]
            if cells.terms is not None:
                inputs.append((cells.terms[at], [*visit, f"p{len(inputs)}"]))
        widths = [None if cells.terms is None else cells.terms.shape[1] for cells in data.parts]
        layout = list(zip(components, widths, strict=True))
        pm.CustomDist(
            name,
            *(value for value, _ in inputs),
            logp=partial(_logp, layout),
            random=partial(_random, layout),
            signature=",".join(f"({','.join(core)})" for _, core in inputs)
            + f"->({','.join(own)})",
            dtype="float64" if values.dtype.kind == "f" else "int64",
            observed=with_holes(name, values, dims),
            dims=dims,
        )
    return model


def _variable(parameter: Parameter, n_classes: int) -> Tensor:
    value = parameter.prior.variable(parameter.site(n_classes))
    if value.ndim != 2:  # PyTensor broadcasts an axis only if its length of 1 is stated
        value = value.reshape((parameter.n_rows(n_classes), -1 if parameter.dim else 1))
    value = pt.repeat(value, n_classes, axis=0) if parameter.is_shared else value
    if parameter.name not in pm.modelcontext(None):
        for name, shown in parameter.named(value).items():  # type: ignore[arg-type]
            pm.Deterministic(name, shown, dims=parameter.dims[name])
    return value


def _unpacked(layout: Layout, inputs: Sequence, n_rows: object) -> Iterator[tuple]:
    """Each component's parameters and terms, without the axes that PyMC pads them with."""
    rest = iter(inputs)
    for each, width in layout:
        params = tuple(one[(0,) * (one.ndim - 2)] for one in islice(rest, len(each.parameters)))
        yield each, params, None if width is None else next(rest).reshape((n_rows, width))


def _logp(layout: Layout, value: Tensor, *inputs: Tensor) -> Tensor:
    log_shares, counts, _, *rest = inputs
    ends = np.cumsum([0, *(len(each.outcomes) for each, _ in layout)])
    rows, total = value.reshape((-1, ends[-1])), pt.zeros(())
    for i, (each, params, terms) in enumerate(_unpacked(layout, rest, rows.shape[0])):
        total += each.logp(params, rows[:, ends[i] : ends[i + 1]], terms)
    if counts.ndim == 1:
        return counts * pt.logsumexp(log_shares + total, axis=-1)
    by_visit = counts[..., None] * total.reshape((*counts.shape, -1))  # a group has one class
    return pt.logsumexp(log_shares + by_visit.sum(axis=-2), axis=-1)


def _random(layout: Layout, *inputs: np.ndarray, rng: Rng, size: tuple[int, ...]) -> np.ndarray:
    log_shares, counts, empty, *rest = inputs
    labels = np.argmax(log_shares + rng.gumbel(size=(*size, log_shares.shape[-1])), axis=-1)
    labels = labels.repeat(counts.shape[1] if counts.ndim > 1 else 1)
    parts = [each.draw(*own, labels, rng) for each, *own in _unpacked(layout, rest, len(labels))]
    values = np.hstack(parts).reshape(*size, *empty.shape[1:])
    return values if counts.ndim == 1 else np.where(counts.T > 0, values.T, np.nan).T


def _rows_by_group(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Row numbers laid out as (group, visit), and which of those places are real."""
    sizes = np.unique(groups, return_counts=True)[1]
    present = np.arange(sizes.max()) < sizes[:, None]
    row_of = np.zeros(present.shape, int)
    row_of[present] = np.argsort(groups, kind="stable")
    return row_of, present
