"""The latent class family: its coordinates, names and words."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayes_models.em.climb import Point
from bayes_models.em.density import Density, Kernel, Target
from bayes_models.families.gates import (
    LEAST_COUNT,
    draw_from,
)
from bayes_models.families.latent_class import equations
from bayes_models.families.latent_class.equations import Params, Rows, item_totals
from bayes_models.families.latent_class.statistics import item_statistics
from bayes_models.families.latent_class.steps import CategoricalSteps
from bayes_models.family import BOUNDARY, Description, Named, Statistic
from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.data import MISSING_LEVEL, Data
from bayes_models.options import read_start

if TYPE_CHECKING:
    import pymc as pm
    from matplotlib.figure import Figure

_KERNEL = Kernel(equations.unpack, equations.expect, equations.score)
# A count above this at the mode is not one that the likelihood alone would take to zero.
_AMPLE_COUNT = 30


@dataclass(frozen=True)
class CategoricalFamily(CategoricalSteps):
    def given_start(self, init: Named, start: Params) -> Params:
        if isinstance(tables := init.get(self.variable), dict):
            init = {**init, self.variable: np.hstack([tables[name] for name in self.columns.names])}
        defaults = {**self.gate.start_values(init), self.variable: self.shown(start.probabilities)}
        values = read_start(init, defaults, positive=["weights"])
        if ((values[self.variable] < 0) | (values[self.variable] > 1)).any():
            raise ValueError(f"init[{self.variable!r}] must lie between 0 and 1.")
        return self._normalised(*self.from_named(values))

    def density(self, point: Point, target: Target) -> Density:
        setup, (gate, probabilities) = self._setup_for(target), point.params
        if target == "posterior":  # step off any boundary that maximum likelihood reached
            probabilities = equations.m_step(point.params, point.stats, setup).probabilities
        logs = np.log(probabilities)
        logits = logs - np.repeat(logs[:, self.bounds[:-1]], self.sizes, axis=1)
        origin = np.append(setup.gate.contrasts.T @ gate, logits.ravel()[setup.free])
        units = np.append(self.gate.units(gate, point.stats.gate), np.full(len(setup.free), 4.0))
        return Density(_KERNEL, setup, origin, units)

    def shown(self, by_level: np.ndarray) -> np.ndarray:
        """The part of an array over levels that users see."""
        return by_level

    @property
    def shown_per_item(self) -> np.ndarray:
        return np.bincount(self.shown(np.repeat(np.arange(len(self.sizes)), self.sizes)))

    def _by_level(self, shown: np.ndarray) -> np.ndarray:
        return shown

    @cached_property
    def responses(self) -> list[str]:
        items = zip(self.columns.names, self.coding.levels, strict=True)
        return [f"{name}={level}" for name, levels in items for level in levels]

    def dims(self) -> dict[str, tuple[str, ...]]:
        return {**self.gate.dims(), self.variable: ("component", "response"), "X": ("row", "item")}

    def coords(self) -> dict[str, list]:
        return {**self.gate.coords(), "item": list(self.columns.names), "response": self.responses}

    def named(self, draws: Params, blocks: Blocks[Rows]) -> Named:
        return {
            **self.gate.named(draws.gate, blocks),
            self.variable: self.shown(draws.probabilities),
        }

    def from_named(self, values: Named) -> Params:
        probabilities = np.maximum(self._by_level(values[self.variable]), LEAST_COUNT)
        return Params(self.gate.from_named(values), probabilities)

    def _agreement(self, draws: Params, point: Point) -> np.ndarray:
        return point.stats.level_counts @ np.log(draws.probabilities).mT

    def _is_near_boundary(self, point: Point) -> bool:
        return bool(point.stats.level_counts.min() < _AMPLE_COUNT)

    def _component_caveats(self, point: Point, limit: Point) -> Named:
        counts = limit.stats.level_counts
        rarest = np.minimum(counts, item_totals(counts, self.bounds) - counts)
        return {self.variable: np.where(self.shown(rarest < 0.01), BOUNDARY, "")}

    def draw_levels(
        self, params: Params, labels: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Complete rows of level numbers for the given classes."""
        remaining = rng.random((len(labels), len(self.sizes)))
        levels = np.zeros(remaining.shape, np.uint8)
        for level in range(self.sizes.max() - 1):
            at = np.minimum(self.bounds[:-1] + level, self.bounds[1:] - 1)
            remaining -= np.where(level + 1 < self.sizes, params.probabilities[:, at], 2)[labels]
            levels += remaining > 0
        return levels

    def simulate(self, params: Params, data: Data, rng: np.random.Generator) -> Data:
        levels = self.draw_levels(params, self.gate.draw_labels(params.gate, data, rng), rng)
        levels[data.missing()] = MISSING_LEVEL
        return data._replace(values=levels)

    def complete(self, params: Params, data: Data, rng: np.random.Generator) -> Data:
        labels = draw_from(self.membership(params, self.prepare(data)).responsibilities, rng)
        drawn = self.draw_levels(params, labels, rng)
        return data._replace(values=np.where(data.missing(), drawn, data.values))

    def observed(self, data: Data) -> tuple[str, np.ndarray]:
        missing = data.missing()
        return "X", np.where(missing, np.nan, data.values) if missing.any() else data.values.astype(
            "i2"
        )

    def statistics(self, data: Data, observed: Data) -> list[Statistic]:
        return item_statistics(data, observed, self.columns.names, self.sizes)

    def free_values(self, params: Params) -> Named:
        values = self.gate.free_values(params.gate)
        for size in np.unique(self.sizes[self.sizes > 1]):
            levels = self.bounds[:-1][self.sizes == size, None] + np.arange(size)
            values[f"items_of_{size}_levels"] = params.probabilities[:, levels]
        return values

    def graph(self, data: Data) -> "pm.Model":
        from bayes_models.families.latent_class.graph import categorical_mixture

        return categorical_mixture(self, data)

    def plot(self, estimates: Named, draws: Params, data: Data | None) -> "Figure":
        from bayes_models.families.latent_class.plots import plot_classes

        return plot_classes(self, estimates["weights"], draws, data)

    def _wording(self) -> tuple[str, str, str]:
        default = "1 + each level's overall share" if self.rates else "1 + 1/levels"
        concentration = self.prior.probabilities or default
        return (
            "Categorical mixture",
            "item ~ Categorical(probabilities[component, item]), independently",
            f"probabilities ~ Dirichlet({concentration})",
        )

    def describe(self) -> Description:
        (title, model, prior), (gate_model, gate_prior) = self._wording(), self.gate.describe()
        cut = "" if self.coding.threshold is None else f" (1 is above {self.coding.threshold:g})"
        coding = [
            (name, ", ".join(f"{level} → {place}" for place, level in enumerate(levels)) + cut)
            for name, levels in zip(self.columns.names, self.coding.levels, strict=True)
        ]
        return Description(
            title=f"{title} with {self.n_components} class{'es' * (self.n_components > 1)}",
            model=[gate_model, model],
            priors=[gate_prior, prior],
            coding=coding + (self.gate.terms.describe("covariate") if self.gate.terms else []),
            figure_reading="Each class is shown by its probability of each response; classes "
            "differ where these lie far apart." + self.gate.figure_reading,
        )
