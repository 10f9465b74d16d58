"""From format 1 to format 2. Format 1.1 is format 1 with a checksum and more optional keys.

It reads and writes plain keys alone, so no change to the package can change its meaning.
"""

import json

import numpy as np

type Groups = dict[str, dict[str, np.ndarray]]

_LINEAR_KEYS = ("predictors", "y_name", "location", "scale", "noise", "prior", "fitted_noise")
_LINEAR_OPTIONAL_KEYS = ("line_widening", "wild_cells", "ties", "is_floored")


def from_format_1(attributes: dict, groups: Groups) -> dict:
    """Rewrite the ``groups`` of arrays in place, and return the contents."""
    records = (attributes[f"bayes_models_{name}"] for name in ("family", "outcome", "facts"))
    old, outcome, facts = map(json.loads, records)
    outcome["restarts"] = [[*restart, True][:6] for restart in outcome["restarts"]]
    model = {"kind": "linear_gaussian", "fields": old}
    if "ard" not in old:
        model, names = _mixture(old)
        for arrays in (groups[name] for name in ("optima", "draws", "raw_draws") if name in groups):
            if "variance" in arrays:
                arrays["variance"] = arrays["variance"][..., None]
            arrays |= {name: arrays.pop(key) for key, name in names.items()}
    if data := groups.get("data"):
        data["terms_0" if "y" in data else "values_0"] = data.pop("values")
        if "y" in data:
            data["values_0"] = data.pop("y")[:, None]
    gaps = facts.pop("gaps")
    return {"model": model, "outcome": outcome, "gaps": gaps, "sampling": facts or None}


def _mixture(old: dict) -> tuple[dict, dict[str, str]]:
    """The model, and the new name of each array of parameters."""
    prior = old["prior"]
    gate = {"n_components": old["n_components"], "concentration": prior.pop("weights")}
    gate |= {"sd": prior.pop("gate"), "default_sd": old.get("gate_widening", 1.0)}
    if coding := old.get("coding"):
        gate |= {"covariates": coding.pop("covariates"), "default_sd": 2.5 * gate["default_sd"]}
        ((name, given),) = prior.items()
        kind, names = "bernoulli" if name == "means" else "categorical", {"probabilities": name}
        fields = {key: old[key] for key in ("coding", "rates", "shortfall") if key in old}
        fields["concentration"] = np.ravel(given or ())[::-1].tolist()
        fields["columns"] = coding.pop("columns")
    else:
        gate |= {"covariates": old["gate_predictors"], "default_sd": 5 * gate["default_sd"]}
        gate["role"] = "X" if gate["covariates"] else "covariates"
        kind, names = "linear", {"variance": "sigma"}
        fields = {key: old[key] for key in (*_LINEAR_KEYS, *_LINEAR_OPTIONAL_KEYS) if key in old}
        fields["columns"] = old["predictors"]["columns"]
    is_softmax = gate["covariates"] and gate["covariates"]["term_center"]
    mixture = {
        "columns": fields["columns"],
        "gate": {"kind": "softmax" if is_softmax else "constant", "fields": gate},
        "components": [{"kind": kind, "fields": fields}],
        "target": old["method"],
        "is_grouped": old.get("grouped", False),
    }
    names["gate"] = "gate_coef" if is_softmax else "weights"
    return {"kind": "mixture", "fields": mixture}, names
