"""What EM and the search need of a latent class model: its priors, steps and starts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from bayes_models.em.climb import Point
from bayes_models.em.density import Target
from bayes_models.families.gates import (
    Gate,
    Membership,
    gate_penalty,
    pseudo_counts,
)
from bayes_models.families.latent_class import equations
from bayes_models.families.latent_class.equations import Params, Rows, Setup, Stats, item_totals
from bayes_models.families.latent_class.identification import count_parameters
from bayes_models.families.latent_class.reassign import reassigned, self_support
from bayes_models.families.mixture import MixtureFamily
from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.data import Chunk, Data
from bayes_models.inputs.items import ItemCoding, chunk_rows
from bayes_models.inputs.source import Source
from bayes_models.inputs.table import Columns
from bayes_models.numerics.tuples import add

# Small blocks stay dense, so that small tables never wait for a compiler.
_MOST_DENSE_ENTRIES = 800_000
_MOST_ITEMS_TO_CONDENSE = 64
_MOST_PATTERNS = 70_000
_GATE_SD = 2.5


@dataclass(frozen=True)
class CategoricalPrior:
    """``probabilities`` is each level's Dirichlet concentration; by default 1 + its share
    of all answers, which is one row that looks like the data."""

    weights: float = 2.0
    gate: float | None = None
    probabilities: float | None = None


@dataclass(frozen=True)
class CategoricalSteps(MixtureFamily):
    """``rates`` are the levels' overall shares, even if empty. ``shortfall`` is the number of
    parameters and the number that the data determine, if that is fewer."""

    coding: ItemCoding
    prior: CategoricalPrior
    rates: tuple[float, ...] = ()
    shortfall: tuple[int, int] | None = None

    variable = "probabilities"

    @property
    def columns(self) -> Columns:
        return self.coding.columns

    @cached_property
    def gate(self) -> Gate:
        spread = self.prior.gate or _GATE_SD * self.gate_widening
        return Gate(self.n_components, self.coding.covariates, self.prior.weights, spread)

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.array([len(levels) for levels in self.coding.levels])

    @cached_property
    def bounds(self) -> np.ndarray:
        return np.concatenate([[0], self.sizes.cumsum()])

    @cached_property
    def concentration(self) -> np.ndarray:
        if self.prior.probabilities is None:
            return self._default_concentration()
        return np.full(self.bounds[-1], self.prior.probabilities)

    def _default_concentration(self) -> np.ndarray:
        return 1 + (np.array(self.rates) if self.rates else np.repeat(1 / self.sizes, self.sizes))

    def informed(self, sample: Data, blocks: Blocks[Rows]) -> Self:
        counts = blocks.reduce(_level_counts, add)
        smoothed = counts + np.repeat(1 / self.sizes, self.sizes)
        rates = smoothed / np.repeat(np.add.reduceat(smoothed, self.bounds[:-1]), self.sizes)
        in_use = np.add.reduceat(counts > 0, self.bounds[:-1])
        design = np.broadcast_to(self.gate.inputs(sample), (self.gate.n_inputs, sample.n_rows))
        shortfall = count_parameters(self.n_components, in_use, ~sample.missing(), design)
        return replace(self, rates=tuple(rates.tolist()), shortfall=shortfall)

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

    def through_rows(
        self, like: Params, rows: Rows, chosen: np.ndarray, rng: np.random.Generator
    ) -> Params:
        picks = np.zeros((len(chosen), len(rows.weights)))
        np.put_along_axis(picks, chosen, 1, axis=1)
        background = (like.probabilities + self._default_concentration() - 1) / 2
        pull = 10 ** rng.uniform(-1, 0.7, (len(chosen), 1))
        return self._normalised(like.gate, background + pull * (picks @ rows.indicators.T))

    def own_moves(self, params: Params, rows: Rows, rng: np.random.Generator) -> list[Params]:
        sizes = len(self.sizes), self.n_components, rows.weights.sum()
        if self_support(_level_counts(rows), *sizes) < 1:
            return []
        return [reassigned(params, rows, self.setup, rng)]

    def n_parameters(self, params: Params | None = None) -> int:
        return int(self.gate.n_parameters + self.n_components * (self.sizes - 1).sum())

    def n_effective(self, point: Point, component: int) -> float:
        """A level that the class is expected to show under once counts by that expectation."""
        counts = point.stats.level_counts
        totals = item_totals(counts, self.bounds)
        expected = totals[component] * counts.sum(axis=0) / totals.sum(axis=0)
        n_levels = np.add.reduceat(np.minimum(expected, 1), self.bounds[:-1])
        return self.gate.n_parameters / (self.n_components - 1) + np.maximum(n_levels - 1, 0).sum()

    def notes(self, point: Point) -> list[str]:
        return self.coding.notes() + super().notes(point)

    def identification_problem(self) -> str | None:
        if self.shortfall is None:
            return None
        n_free, rank = self.shortfall
        return (
            f"The model is not identified: {self.n_components} classes have {n_free} parameters, "
            f"but these items determine only {rank} degrees of freedom. Fit fewer classes or add "
            "items."
        )


def _level_counts(rows: Rows) -> np.ndarray:
    return (rows.weights[None] @ rows.indicators.T)[0]
