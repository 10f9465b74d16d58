"""The categorical family: its priors, coordinates and names."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import special

from bayes_models.em.climb import Point
from bayes_models.em.density import Density, Kernel, Target
from bayes_models.families.gates import LEAST_COUNT, Gate, Membership, gate_penalty, pseudo_counts
from bayes_models.families.latent_class import equations
from bayes_models.families.latent_class.equations import Params, Rows, Setup, Stats, item_totals
from bayes_models.families.latent_class.statistics import item_statistics
from bayes_models.families.mixture import MixtureFamily
from bayes_models.family import BOUNDARY, Description, Named, Statistic
from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.data import MISSING_LEVEL, Chunk, Data
from bayes_models.inputs.items import ItemCoding, chunk_rows
from bayes_models.inputs.source import Source
from bayes_models.inputs.table import Columns
from bayes_models.options import read_start

if TYPE_CHECKING:
    import pymc as pm
    from matplotlib.figure import Figure

_KERNEL = Kernel(equations.unpack, equations.expect, equations.score)
# Small blocks stay dense, so that small tables never wait for a compiler.
_MOST_DENSE_ENTRIES = 800_000
_MOST_ITEMS_TO_CONDENSE = 64
_MOST_PATTERNS = 70_000


@dataclass(frozen=True)
class CategoricalPrior:
    """``probabilities`` is each level's Dirichlet concentration; by default 1 + 1 / levels."""

    weights: float = 2.0
    gate: float = 2.5
    probabilities: float | None = None


@dataclass(frozen=True)
class CategoricalFamily(MixtureFamily):
    coding: ItemCoding
    prior: CategoricalPrior

    variable = "probabilities"

    @property
    def columns(self) -> Columns:
        return self.coding.columns

    @cached_property
    def gate(self) -> Gate:
        return Gate(self.n_components, self.coding.covariates, self.prior.weights, self.prior.gate)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.array([len(levels) for levels in self.coding.levels])

    @cached_property
    def bounds(self) -> np.ndarray:
        return np.concatenate([[0], self.sizes.cumsum()])

    @cached_property
    def concentration(self) -> np.ndarray:
        per_item = self.prior.probabilities or 1 + 1 / self.sizes
        return np.repeat(np.broadcast_to(per_item, self.sizes.shape), self.sizes)

    @property
    def block_rows(self) -> int:
        return min(chunk_rows(len(self.sizes)), max(2**18 // self.n_components, 256))

    def _setup_for(self, target: Target) -> Setup:
        is_free = np.ones((self.n_components, self.bounds[-1]), bool)
        is_free[:, self.bounds[:-1]] = False
        counts = np.tile(pseudo_counts(self.concentration, target), (self.n_components, 1))
        slots = is_free.cumsum() * is_free.ravel()
        return Setup(self.gate.prior(target), self.bounds, counts, np.flatnonzero(is_free), slots)

    @cached_property
    def setup(self) -> Setup:
        return self._setup_for(self.method)

    def data_columns(self) -> dict[str, tuple[str, ...]]:
        covariates = self.coding.covariates
        return {
            "X": self.columns.names,
            **({"covariates": covariates.columns.names} if covariates else {}),
        }

    def code(self, chunk: Chunk) -> Data:
        return self.coding.apply(chunk)

    def prepare(self, data: Data) -> Rows:
        indicators: Any
        if data.n_rows * self.bounds[-1] > _MOST_DENSE_ENTRIES:
            from bayes_models.families.latent_class.packed import PackedIndicators

            indicators = PackedIndicators.of(data.values, self.bounds)
        else:
            indicators = self.indicators(data)
        return Rows(indicators, np.array(data.weights), self.gate.inputs(data))

    def indicators(self, data: Data) -> np.ndarray:
        level = np.arange(self.bounds[-1]) - np.repeat(self.bounds[:-1], self.sizes)
        chosen = np.repeat(data.values.T, self.sizes, axis=0) == level.astype(np.uint8)[:, None]
        return chosen.astype(float, order="C")

    def condense(self, data: Data) -> Data:
        return data.distinct()[0] if len(self.sizes) <= _MOST_ITEMS_TO_CONDENSE else data

    def patterns(self, source: Source) -> Data | None:
        """The distinct rows with their counts, or None if they are many."""

        def in_chunk(chunk: Chunk) -> Data | None:
            distinct = self.condense(self.code(chunk).informative())
            return distinct if distinct.n_rows <= max(2000, 0.8 * len(chunk.X)) else None

        def merge(left: Data | None, right: Data | None) -> Data | None:
            if left is None or right is None or left.n_rows > _MOST_PATTERNS:
                return None
            return self.condense(Data.join([left, right]))

        if len(self.sizes) > _MOST_ITEMS_TO_CONDENSE:
            return None
        return source.chunks(self.block_rows).reduce(in_chunk, merge)

    def blocks(self, source: Source) -> Blocks[Rows]:
        patterns = self.patterns(source)
        if patterns is None or patterns.n_rows == 0:
            return super().blocks(source)
        return self.blocks_of(patterns, source.n_threads)

    def membership(self, params: Params, rows: Rows) -> Membership:
        return equations.membership(params, rows)

    def e_step(self, params: Params, rows: Rows) -> Stats:
        return equations.e_step(params, rows)

    def m_step(self, params: Params, stats: Stats, accelerate: bool) -> Params:
        return equations.m_step(params, stats, self.setup)

    def log_prior(self, params: Params) -> float:
        if self.method == "ml":
            return 0.0
        gate = gate_penalty(params.gate, self.setup.gate)[0]
        return gate + equations.level_penalty(params, self.setup) + self._log_prior_constant

    @cached_property
    def _log_prior_constant(self) -> float:
        totals = np.add.reduceat(self.concentration, self.bounds[:-1])
        per_class = special.gammaln(totals).sum() - special.gammaln(self.concentration).sum()
        return self.n_components * per_class + self.gate.log_prior_constant

    def _normalised(self, gate: np.ndarray, positive: np.ndarray) -> Params:
        return Params(gate, positive / item_totals(positive, self.bounds))

    def constrain(self, proposal: Params, anchor: Params) -> Params:
        positive = np.maximum(proposal.probabilities, 0.05 * anchor.probabilities)
        return self._normalised(proposal.gate, positive)

    def smoothed(self) -> Self:
        if self.method == "map":
            return self
        return replace(self, method="map", prior=type(self.prior)())

    def flat_start(self) -> Params:
        gate = np.zeros((self.n_components, self.gate.n_inputs))
        return self._normalised(gate, np.ones((self.n_components, self.bounds[-1])))

    def draw_starts(self, pooled: Params, n_starts: int, rng: np.random.Generator) -> list[Params]:
        """Scattered widely about the pooled fit. With many items a small nudge to each already
        separates the classes, and a large one leaves some class without rows."""
        n_items, shape = len(self.sizes), (n_starts, *pooled.probabilities.shape)
        flattening = rng.uniform(0.3, 0.7, (n_starts, 1, 1)) * min(1, 24 / n_items)
        nudges = rng.normal(0, min(2.5, 100 / n_items), shape)
        nudges[::3] /= 3
        starts = pooled.probabilities ** (1 - flattening) * np.exp(nudges)
        return [self._normalised(0 * pooled.gate, start) for start in starts]

    def given_start(self, init: Named, start: Params) -> Params:
        if isinstance(tables := init.get(self.variable), dict):
            init = {**init, self.variable: np.hstack([tables[name] for name in self.columns.names])}
        defaults = {**self.gate.start_values(init), self.variable: self.shown(start.probabilities)}
        values = read_start(init, defaults, positive=["weights"])
        if ((values[self.variable] < 0) | (values[self.variable] > 1)).any():
            raise ValueError(f"init[{self.variable!r}] must lie between 0 and 1.")
        return self._normalised(*self.from_named(values))

    def n_parameters(self, params: Params | None = None) -> int:
        return int(self.gate.n_parameters + self.n_components * (self.sizes - 1).sum())

    def identification_problem(self) -> str | None:
        n_free = self.n_components * int((self.sizes - 1).sum() + 1) - 1
        n_cells = np.exp(min(np.log(self.sizes).sum(), 40)).round()
        # Three classes on four binary items pass the count but have rank 13 (Goodman 1974).
        deficient = self.n_components == 3 and self.sizes[self.sizes > 1].tolist() == [2] * 4
        if self.gate.terms or not (n_free >= n_cells or deficient):
            return None
        return (
            f"The model is not identified: {self.n_components} classes have {n_free} parameters, "
            f"but {len(self.sizes)} items determine only {13 if deficient else n_cells - 1:.0f} "
            "degrees of freedom. Fit fewer classes or add items."
        )

    def density(self, point: Point, target: Target) -> Density:
        setup, (gate, probabilities) = self._setup_for(target), point.params
        if target == "posterior":  # step off any boundary that maximum likelihood reached
            probabilities = equations.m_step(point.params, point.stats, setup).probabilities
        logs = np.log(probabilities)
        logits = logs - np.repeat(logs[:, self.bounds[:-1]], self.sizes, axis=1)
        origin = np.append(setup.gate.contrasts.T @ gate, logits.ravel()[setup.free])
        return Density(_KERNEL, setup, origin, np.full(len(origin), 4.0))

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

    def _component_caveats(self, point: Point) -> Named:
        counts = point.stats.level_counts
        rarest = np.minimum(counts, item_totals(counts, self.bounds) - counts)
        at_edge = rarest < (0.01 if self.method == "ml" else 0.25)
        return {self.variable: np.where(self.shown(at_edge), BOUNDARY, "")}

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

    def plot(self, estimates: Named, params: Params, draws: Params, data: Data | None) -> "Figure":
        from bayes_models.families.latent_class.plots import plot_classes

        return plot_classes(self, estimates["weights"], params, draws, data)

    def _wording(self) -> tuple[str, str, str]:
        concentration = self.prior.probabilities or "1 + 1/levels"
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
