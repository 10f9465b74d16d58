"""The PyMC graph of any mixture (PRML 9.47, 14.34, 14.53). Importing this module imports PyMC."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayes_models.inference.graph_data import add_data, add_observed
from bayes_models.inference.model import CLASS, GROUP_WEIGHT, WEIGHT, Inputs, Model, Named
from bayes_models.mixture.part import Parameter
from bayes_models.mixture.steps import MixtureSteps
from bayes_models.priors.normal import Normal
from bayes_models.priors.pieces import Site
from bayes_models.priors.variables import add_lines, add_prior
from bayes_models.support.aliases import Rng, Tensor

type Variables = Mapping[str, Tensor]

_MOST_ROUNDING = 1e-5  # of a line, in sds of y; more would roughen the density that NUTS follows


def add_priors(model: MixtureSteps) -> dict[str, Tensor]:
    variables = dict[str, Tensor]()
    for each in model.parameters:
        width = len(each.labels) if each.dim else None
        site = Site(each.name, each.dims[each.name], (model.n_components,), width, each.is_shared)
        if each.intercept and isinstance(each.prior, Normal):
            variables |= zip(each.dims, add_lines(each.prior, site, each.intercept), strict=True)
        else:
            variables[each.name] = add_prior(each.prior, site)
    return variables


def add_mixture(model: Model, steps: MixtureSteps, name: str, inputs: Inputs) -> None:
    """``name`` is that of the observed variable. ``responsibilities`` are named for a user's own
    likelihood to read, but no sampler records them."""
    _check_digits(steps, inputs)
    data = add_data(inputs, model.coords())
    observed, variables = data.pop(f"{name}_observed"), add_priors(steps)
    rows, graph = Likelihood(steps, tuple(data)), pm.modelcontext(None)
    given = list(data.values())
    if "weights" not in variables:
        counts = data.get(GROUP_WEIGHT, data[WEIGHT])
        average = counts @ pt.exp(rows.log_shares(variables, data)) / counts.sum()
        pm.Deterministic("weights", average, dims=CLASS)
    add_observed(model, name, observed, variables, given, (rows.logp, rows.random))
    shares = pt.special.softmax(rows.log_joint(observed, variables, data), axis=-1)
    dims = graph.named_vars_to_dims[observed.name][0], CLASS
    graph.add_named_variable(shares.copy(graph.name_for("responsibilities")), dims)


def _check_digits(model: MixtureSteps, inputs: Inputs) -> None:
    """In the user's units, a line is a sum of terms that may cancel."""
    for place, each in enumerate(model.components):
        prior, terms = each.parameters[0].prior, inputs.arrays.get(model.terms_name(place))
        if terms is not None and isinstance(prior, Normal) and prior.units:
            sizes = np.abs(prior.units.matrix)
            largest = (np.abs(terms[1]) @ sizes[1:, 1:].T).max(initial=0) / sizes[0, 0]
            if largest * np.finfo(float).eps > _MOST_ROUNDING:
                raise ValueError(
                    "The graph holds coefficients in your units, and with these terms they cancel "
                    "beyond float64's digits. Centre the columns that lie far from zero, or lower "
                    "degree. sample_posterior's default sampler needs neither."
                )


@dataclass(frozen=True)
class Likelihood:
    """Of the variables and the data ``names``. Groups are laid out by visit, and the places that
    are left over have no weight."""

    model: MixtureSteps
    names: tuple[str, ...]

    def log_shares[T: (Tensor, np.ndarray)](
        self, values: Mapping[str, T], data: Mapping[str, T]
    ) -> T:
        if "weights" in values:
            return np.log(values["weights"])  # type: ignore[call-overload]
        logits = values["gate_intercept"] + data["covariates"] @ values["gate_coef"].T
        return (
            pt.special.log_softmax(logits, axis=-1) if isinstance(logits, pt.Variable) else logits
        )

    def log_joint(self, value: Tensor, variables: Variables, data: Variables) -> Tensor:
        """Of each unit and class."""
        ends = np.cumsum([0, *(len(each.outcomes) for each in self.model.components)])
        counts, total, places = data[WEIGHT], pt.zeros(()), self.model.outcome_order.argsort()
        rows = _by_row(value if self.model.observed_coords else value[..., None])
        for place, each in enumerate(self.model.components):
            params = [_side_by_side(one, variables) for one in each.parameters]
            if (terms := data.get(self.model.terms_name(place))) is not None:
                if each.exposure:
                    terms = pt.concatenate([terms, data[each.exposure][..., None]], axis=-1)
                terms = _by_row(terms)
            own = rows[:, places[ends[place] : ends[place + 1]]] if len(ends) > 2 else rows
            total += each.logp(params, own, cast(Tensor, terms))
        if counts.ndim > 1:  # a group has one class
            total = (counts[..., None] * total.reshape((*counts.shape, -1))).sum(axis=1)
        return self.log_shares(variables, data) + total

    def logp(self, value: Tensor, variables: Variables, given: Sequence[Tensor]) -> Tensor:
        data = dict(zip(self.names, given, strict=True))
        total = pt.logsumexp(self.log_joint(value, variables, data), axis=-1)
        return data.get(GROUP_WEIGHT, data[WEIGHT]) * total

    def random(self, values: Named, given: Sequence[np.ndarray], rng: Rng) -> np.ndarray:
        model, data = self.model, dict(zip(self.names, given, strict=True))
        counts, drawn = data[WEIGHT], []
        with np.errstate(divide="ignore"):  # an intervention may empty a class
            luck = self.log_shares(values, data) + rng.gumbel(
                size=(len(counts), model.n_components)
            )
        labels = luck.argmax(axis=1).repeat(counts.size // len(counts))
        for place, each in enumerate(model.components):
            params = tuple(one.from_named(values) for one in each.parameters)
            if (terms := data.get(model.terms_name(place))) is not None:
                if each.exposure:
                    terms = np.concatenate([terms, data[each.exposure][..., None]], axis=-1)
                terms = each.coded_terms(terms.reshape(len(labels), terms.shape[-1]))
            drawn.append(each.draw(params, terms, labels, rng))
        rows = np.hstack(drawn)[:, model.outcome_order].reshape(*counts.shape, -1).astype(float)
        if counts.ndim > 1:
            rows[counts == 0] = np.nan
        return rows if model.observed_coords else rows[..., 0]


def _by_row(array: Tensor) -> Tensor:
    return array if array.ndim == 2 else pt.join_dims(array, 0, 2)


def _side_by_side(parameter: Parameter, variables: Variables) -> Tensor:
    """As (K, entries), in the user's units."""
    own = [variables[name] for name in parameter.dims]
    columns = [each[:, None] if each.ndim == 1 else each for each in own]
    return pt.concatenate(columns, axis=1) if columns[1:] else columns[0]
