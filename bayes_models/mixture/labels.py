"""A fit and its draws, with the classes in the user's order and under their names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from bayes_models.inference.fit import Draws, Fit
from bayes_models.inference.model import CLASS, Named
from bayes_models.inference.standard_errors import all_labels, estimate_table
from bayes_models.mixture.gate import VERSUS, Label, SoftmaxGate
from bayes_models.mixture.model import Mixture
from bayes_models.numerics.tuples import pick
from bayes_models.support.aliases import Dataset

_NEEDS_ROWS = "not computed: call with_data first"


@dataclass(frozen=True)
class Relabelling:
    """Class k of ``new`` is class ``order[k]`` of ``old``."""

    old: Mixture
    new: Mixture
    order: list[int]

    @classmethod
    def of(
        cls,
        model: Mixture,
        order: Sequence[Label] | None,
        names: Sequence[str] | None,
        reference: Label | None,
    ) -> Relabelling:
        gate, n = model.gate, model.n_components
        places = [gate.place_of(each, "order") for each in (range(n) if order is None else order)]
        if sorted(places) != list(range(n)):
            raise ValueError(f"order must list each of the {n} classes once, not {order!r}.")
        if names is None:
            names = [gate.names[k] for k in places] if gate.names else []
        elif (
            isinstance(names, str | dict)
            or len({str(a).strip() for a in names} - {""}) != n
            or len(names) != n
        ):
            raise ValueError(f"names must list {n} different names, not {names!r}.")
        gate = replace(gate, names=tuple(map(str, names)), reference=0)
        if reference is not None:
            gate = replace(gate, reference=gate.place_of(reference, "reference"))
        elif model.gate.reference:
            gate = replace(gate, reference=places.index(model.gate.reference))
        return cls(model, replace(model, gate=gate), places)

    def values(self, values: Named) -> Named:
        """Estimates, or draws of them."""
        moved, dims = dict(values), self.new.dims()
        for name in (name for name in values if CLASS in dims[name]):
            moved[name] = values[name].take(self.order, dims[name].index(CLASS) - len(dims[name]))
        if isinstance(self.new.gate, SoftmaxGate):
            moved["log_odds_ratio"] = self.new.gate.log_odds_ratios(moved["gate_coef"])
        return moved

    def text(self, text: str) -> str:
        """A warning that speaks of a class by number, or of one of its entries."""
        numbers = {str(old): str(k) for k, old in enumerate(self.order)}
        labels = {
            str(self.old.gate.labels[old]): self.new.gate.labels[k]
            for k, old in enumerate(self.order)
        }
        text = re.sub(
            r"(?<=\b[Cc]lass )\d+\b|(?<=\b[Cc]omponent )\d+\b",
            lambda m: numbers.get(m[0], m[0]),
            text,
        )
        variables, known = "|".join(self.old.dims()), "|".join(map(re.escape, labels))
        return re.sub(
            rf"\b({variables})\[({known})(?=[,\]])", lambda m: f"{m[1]}[{labels[m[2]]}", text
        )

    def fit(self, fit: Fit) -> Fit:
        outcome, estimates = fit.outcome, self.values(fit.estimates)
        problems, notes = (
            tuple(map(self.text, each)) for each in (outcome.problems, outcome.notes)
        )
        return replace(
            fit,
            model=self.new,
            params=pick(fit.params, self.order),
            estimates=estimates,
            outcome=replace(outcome, problems=problems, notes=notes),
            errors=self._errors(fit, estimates),
        )

    def _errors(self, fit: Fit, estimates: Named) -> pd.DataFrame | None:
        """An odds ratio against another class needs the covariance, and so the rows."""
        same_reference = self.order[self.new.gate.reference] == self.old.gate.reference
        is_whole = same_reference or "log_odds_ratio" not in estimates
        if fit.errors is None or (fit.training and not is_whole):
            return None
        back = replace(self.new.gate, names=tuple(str(self.old.gate.labels[k]) for k in self.order))
        known = fit.errors.reindex(all_labels(replace(self.new, gate=back), estimates))
        own = {"se": known["se"].to_numpy(), "note": known["note"].fillna(_NEEDS_ROWS).to_numpy()}
        return estimate_table(self.new, estimates).assign(**own)

    def draws(self, draws: Draws) -> Draws:
        each, sampled = (slice(None), self.order), draws.sampled
        if (extension := sampled.extension) is not None:
            groups = {name: self._dataset(own) for name, own in extension.groups.items()}
            extension = replace(extension, groups=groups)
        return draws._replace(
            sampled=sampled._replace(draws=pick(sampled.draws, each), extension=extension),
            params=pick(draws.params, each),
            values=self.values(draws.values),
            raw_values=self.values(draws.raw_values),
            rival_difference=self.text(draws.rival_difference),
        )

    def _dataset(self, own: Dataset) -> Dataset:
        own = own.drop_dims(VERSUS, errors="ignore")
        if CLASS not in own.dims:
            return own
        return own.isel({CLASS: self.order}).assign_coords({CLASS: self.new.gate.labels})
