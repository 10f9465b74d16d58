"""Coded rows as the data of a mixture's graph, in the user's units."""

import numpy as np

from bayes_models.inference.model import GROUP_WEIGHT, WEIGHT, Inputs
from bayes_models.inputs.data import Data
from bayes_models.mixture.gate import SoftmaxGate
from bayes_models.mixture.steps import MixtureSteps


def _by_row(model: MixtureSteps, data: Data) -> Inputs:
    name, values = model.observed(data)
    arrays = {f"{name}_observed": (("row", *model.observed_coords), values)}
    arrays[WEIGHT] = ("row",), data.weights
    for place, (each, _, cells) in enumerate(model.each_component(data.parts)):
        if cells.terms is not None:
            terms = each.user_terms(cells.terms)
            if each.exposure:
                terms, arrays[each.exposure] = terms[:, :-1], (("row",), terms[:, -1])
            arrays[model.terms_name(place)] = ("row", each.terms_dim), terms
    if isinstance(model.gate, SoftmaxGate):
        arrays["covariates"] = ("row", "covariate"), model.gate.terms.user_terms(data.covariates)
    return Inputs(arrays, {"row": data.labels_of_rows()})


def graph_inputs(model: MixtureSteps, data: Data) -> Inputs:
    """Groups are laid out by visit. The places that are left over are missing, without weight."""
    inputs = _by_row(model, data)
    if data.groups is None:
        return inputs
    sizes = np.unique(data.groups, return_counts=True)[1]
    is_real = np.arange(sizes.max()) < sizes[:, None]
    order, arrays = np.argsort(data.groups, kind="stable"), {}
    for name, ((_, *dims), values) in inputs.arrays.items():
        if name == "covariates":
            arrays[name] = ("group", *dims), values[data.first_rows()]
            continue
        padded = np.full(is_real.shape + values.shape[1:], np.nan if "_observed" in name else 0.0)
        padded[is_real] = values[order]
        arrays[name] = ("group", "visit", *dims), padded
    arrays[GROUP_WEIGHT] = ("group",), data.unit_weights()
    return Inputs(arrays, {"group": data.labels_of_units(), "visit": np.arange(sizes.max())})
