"""Independent items that are binary (PRML 9.3.3) or categorical (exercise 9.19).

The levels of all items lie side by side on one axis of length L, and a row is its indicator vector
over that axis. A missing cell sets no indicator, which marginalises it exactly.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, cast

import numpy as np

from bayes_models.inference.model import BOUNDARY, NO_ROWS, Description, Named, Statistic
from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.data import Cells, Chunk, Data, Terms
from bayes_models.inputs.items import ItemCoding, chunk_rows
from bayes_models.inputs.spellings import merge_notes
from bayes_models.mixture.component import Among, Component, Scene, Weighted, one_hot
from bayes_models.mixture.components import item_checks, item_identification, item_moves
from bayes_models.mixture.equations import Arrays
from bayes_models.mixture.gate import Gate
from bayes_models.mixture.part import Fitted, Parameter
from bayes_models.numerics.portable import portable
from bayes_models.numerics.tuples import add
from bayes_models.priors.constraints import LEAST_COUNT, Simplex, normalised, run_totals
from bayes_models.priors.simplex import Beta, Dirichlet
from bayes_models.support.aliases import Figure, Rng, Tensor

_MOST_DENSE_ENTRIES = 800_000  # small blocks stay dense, so that they never wait for a compiler
_MOST_ITEMS_TO_REPEAT = 64  # with more, nearly every row is its own pattern
_MOST_RESPONSIBILITIES = 2**18  # in a block, to stay in the processor's cache
_AMPLE_COUNT = 30  # a count above this at the mode is not one that the likelihood takes to zero
# Starts are scattered in full up to so many items. With more, a small nudge to each already
# separates the classes, and a large one leaves some class without rows.
_ITEMS_FULLY_FLATTENED, _ITEMS_FULLY_NUDGED, _NUDGE_SD = 24, 40, 2.5
_FLATTENING, _LOG_PULL = (0.3, 0.7), (-1, 0.7)  # drawn from, since no one value suits all tables


@portable
class Indicators(NamedTuple):
    matrix: np.ndarray  # (L, n), or ``PackedIndicators`` that stand for it

    def log_density(self, params: Arrays) -> tuple[np.ndarray, None]:
        return np.log(params[0]) @ self.matrix, None  # 9.48

    def statistics(self, weighted: np.ndarray, kept: None) -> np.ndarray:
        return weighted @ self.matrix.T  # 9.58

    def slopes(self, params: Arrays, weighted: np.ndarray, kept: None) -> Arrays:
        return (self.statistics(weighted, kept) / params[0],)


@dataclass(frozen=True)
class Categorical(Component[Indicators, np.ndarray]):
    """The user's ``concentration`` is repeated along the levels. By default each level's is 1 plus
    its entry in ``rates``, the overall shares: one row that looks like the data."""

    coding: ItemCoding
    concentration: tuple[float, ...] = ()
    rates: tuple[float, ...] = ()

    kind, equation = "categorical", "Categorical(probabilities[component, item])"

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.array([len(levels) for levels in self.coding.levels])

    @cached_property
    def bounds(self) -> np.ndarray:
        return np.concatenate([[0], self.sizes.cumsum()])

    @property
    def levels(self) -> dict[str, list]:
        return dict(zip(self.columns.names, map(list, self.coding.levels), strict=True))

    @property
    def responses(self) -> list[str]:
        return [f"{name}={level}" for name, levels in self.levels.items() for level in levels]

    @cached_property
    def _shares(self) -> np.ndarray:
        return np.array(self.rates) if self.rates else np.repeat(1 / self.sizes, self.sizes)

    @property
    def _alpha(self) -> np.ndarray:
        return np.resize(self.concentration or 1 + self._shares, self.bounds[-1])

    def declare(self) -> tuple[Parameter, ...]:
        prior = Dirichlet(self._alpha, self.bounds, self.columns.names)
        return (Parameter("probabilities", prior, "response", self.responses),)

    def shown(self, by_level: np.ndarray) -> np.ndarray:
        """The part of an array over levels that users see."""
        return self.parameters[0].prior.to_user(by_level)

    def expected(self, params: Arrays) -> np.ndarray:
        return params[0]

    def best_guess(self, expected: np.ndarray) -> np.ndarray:
        best, levels = (
            np.zeros(shape := (len(expected), len(self.sizes))),
            np.zeros(shape, np.uint8),
        )
        for level in range(self.sizes.max()):
            candidate = expected[:, self.at(level)]
            levels[candidate > best] = level
            np.maximum(best, candidate, out=best)
        return levels

    def averages(self, params: Arrays) -> np.ndarray:
        return np.full((len(params[0]), len(self.sizes)), np.nan)

    def profile(self, params: Arrays) -> np.ndarray:
        return self.expected(params)

    def profile_rows(self) -> list[tuple[str, object]]:
        return [(name, level) for name, levels in self.levels.items() for level in levels]

    def levels_of(self, column: int) -> Sequence:
        return self.coding.levels[column]

    def code(self, chunk: Chunk) -> Cells:
        return Cells(self.coding.apply(chunk.X))

    def decode(self, values: np.ndarray) -> np.ndarray:
        return self.coding.labels(values)

    def prepare(self, cells: Cells) -> Indicators:
        if len(cells.values) * self.bounds[-1] <= _MOST_DENSE_ENTRIES:
            return Indicators(self.indicators(cells))
        from bayes_models.mixture.components.item_packing import PackedIndicators

        return Indicators(cast(np.ndarray, PackedIndicators.of(cells.values, self.bounds)))

    def indicators(self, cells: Cells) -> np.ndarray:
        level = np.arange(self.bounds[-1]) - np.repeat(self.bounds[:-1], self.sizes)
        chosen = np.repeat(cells.values.T, self.sizes, axis=0) == level.astype(np.uint8)[:, None]
        return chosen.astype(float, order="C")

    def m_step(self, params: Arrays, stats: np.ndarray, priors: Sequence[Simplex]) -> Arrays:
        return (priors[0].mode(stats),)  # 9.59; with the prior, exercise 9.18

    def agreement(self, draws: Arrays, fitted: Fitted[np.ndarray]) -> np.ndarray:
        return fitted.stats @ np.log(draws[0]).mT

    def draw_starts(self, pooled: Arrays, by_gate: Sequence[bool], rng: Rng) -> list[Arrays]:
        n_items, shape = len(self.sizes), (len(by_gate), *pooled[0].shape)
        scatter = min(1, _ITEMS_FULLY_FLATTENED / n_items)
        flattening = scatter * rng.uniform(*_FLATTENING, (len(by_gate), 1, 1))
        nudges = rng.normal(0, _NUDGE_SD * min(1, _ITEMS_FULLY_NUDGED / n_items), shape)
        nudges[::3] /= 3
        starts = pooled[0] ** (1 - flattening) * np.exp(nudges)
        return [(normalised(start, self.bounds),) for start in starts]

    def draw(self, params: Arrays, terms: Terms, labels: np.ndarray, rng: Rng) -> np.ndarray:
        remaining = rng.random((len(labels), len(self.sizes)))
        levels, chances = np.zeros(remaining.shape, np.uint8), self.expected(params)
        for level in range(self.sizes.max() - 1):
            remaining -= np.where(level + 1 < self.sizes, chances[:, self.at(level)], 2)[labels]
            levels += remaining > 0
        return levels

    def at(self, level: int) -> np.ndarray:
        """Where each item has this level, or else its last."""
        return np.minimum(self.bounds[:-1] + level, self.bounds[1:] - 1)

    def logp(self, params: Sequence[Tensor], values: Tensor, terms: Tensor) -> Tensor:
        import pytensor.tensor as pt

        item, level = np.nonzero(np.arange(self.sizes.max()) < self.sizes[:, None])
        chosen = pt.eq(values[:, item], level)  # all false where a cell is NaN
        return chosen.astype("float64") @ pt.log(pt.maximum(params[0], LEAST_COUNT)).T  # 9.48

    def overall_shares(self, blocks: Blocks[Weighted[Indicators]]) -> tuple[tuple, np.ndarray]:
        """Of each level, and the number of each item's levels that occur."""
        counts = blocks.reduce(lambda pair: pair[0].statistics(pair[1][None], None), add)
        rates = normalised(counts + np.repeat(1 / self.sizes, self.sizes), self.bounds)[0]
        return tuple(rates.tolist()), np.add.reduceat(counts[0] > 0, self.bounds[:-1])

    def informed(self, sample: Data, blocks: Blocks[Weighted[Indicators]], gate: Gate) -> Self:
        rates, in_use = self.overall_shares(blocks)
        return replace(self, rates=rates, shortfall=shortfall_of(in_use, sample, gate))

    def smoothed(self) -> Self:
        return replace(self, concentration=())

    @property
    def repeats_rows(self) -> bool:
        return len(self.sizes) <= _MOST_ITEMS_TO_REPEAT

    def block_rows(self, n_classes: int, n_inputs: int) -> int:
        return chunk_rows(len(self.sizes), _MOST_RESPONSIBILITIES // n_classes)

    def through_rows(self, like: Arrays, rows: Indicators, picks: np.ndarray, rng: Rng) -> Arrays:
        pull = 10 ** rng.uniform(*_LOG_PULL, (len(picks), 1))
        own = rows.statistics(one_hot(picks, rows.matrix.shape[1]), None)
        return (normalised((like[0] + self._shares) / 2 + pull * own, self.bounds),)

    def own_moves(self, params: Arrays, among: Among[Indicators], rng: Rng) -> list[Arrays]:
        prior = Dirichlet(self._alpha, self.bounds).conjugate("map", len(params[0]))
        return item_moves.reassigned(params, among, prior, rng)

    def n_effective(self, fitted: Fitted[np.ndarray], k: int) -> float:
        """A level that the class is expected to show under once counts by that expectation."""
        totals = run_totals(fitted.stats, self.bounds)
        expected = totals[k] * fitted.stats.sum(axis=0) / totals.sum(axis=0)
        return np.maximum(np.add.reduceat(np.minimum(expected, 1), self.bounds[:-1]) - 1, 0).sum()

    def is_near_boundary(self, fitted: Fitted[np.ndarray]) -> bool:
        return bool(fitted.stats.min() < _AMPLE_COUNT)

    def caveats(self, fitted: Fitted[np.ndarray], limit: Fitted[np.ndarray]) -> Named:
        rarest = np.minimum(limit.stats, run_totals(limit.stats, self.bounds) - limit.stats)
        return {self.parameters[0].name: np.where(self.shown(rarest < NO_ROWS), BOUNDARY, "")}

    def notes(self, fitted: Fitted[np.ndarray]) -> list[str]:
        return merge_notes(self.coding.merges)

    def statistics(self, cells: Cells, observed: Cells) -> list[Statistic]:
        return item_checks.item_statistics(cells, observed, self.columns.names, self.sizes)

    def plot(self, scene: Scene) -> Figure:
        from bayes_models.mixture import plots

        sampled, labels = self.shown(scene.draws[0]), self.shown(np.array(self.responses))
        if len(labels) == len(self.sizes) and (side := plots.image_side(sampled.mean(axis=0))):
            return plots.plot_tiles(sampled, scene.classes, side)
        return plots.plot_profiles(sampled, labels, "probability", scene.classes, scene.draw_gate)

    def describe(self, gate: Gate) -> Description:
        n, threshold = gate.n_components, self.coding.threshold
        cut = "" if threshold is None else f" (1 is above {threshold:g})"
        coding = [
            (name, ", ".join(f"{level} → {place}" for place, level in enumerate(levels)) + cut)
            for name, levels in self.levels.items()
        ]
        title = f"{self.kind.title()} mixture with {n} class{'es' * (n > 1)}"
        reading = "Each class is shown by its probability of each response; classes differ where "
        reading += "these lie far apart."
        return Description(title, [f"item ~ {self.equation}, independently"], coding, reading)


def shortfall_of(sizes: np.ndarray, sample: Data, gate: Gate) -> tuple[int, int] | None:
    """For a sample of items alone, which have so many levels in use."""
    inputs = np.broadcast_to(gate.inputs(sample), (gate.n_inputs, sample.n_rows))
    repeats, design = item_identification.repeats_of(sample), inputs[:, sample.first_rows()]
    return item_identification.count_parameters(gate.n_components, sizes, repeats, design)


def jointly_identified(
    components: tuple[Component, ...], sample: Data, gate: Gate
) -> tuple[Component, ...]:
    """Binary and categorical columns, with no others, make one contingency table."""
    items = [each for each in components if type(each) in (Binary, Categorical)]
    if len(components) == 1 or len(items) < len(components):
        return components
    found = shortfall_of(np.concatenate([cast(Categorical, a).sizes for a in items]), sample, gate)
    return tuple(replace(each, shortfall=found) for each in items)


@dataclass(frozen=True)
class Bernoulli(Categorical):
    """Two levels to every item. Users see the probability of the second."""

    kind, equation = "bernoulli", "Bernoulli(means[component, item])"

    def declare(self) -> tuple[Parameter, ...]:
        return (Parameter("means", Beta(self._alpha, self.bounds), "item", self.columns.names),)

    def averages(self, params: Arrays) -> np.ndarray:
        return self.shown(params[0])

    profile = averages

    def profile_rows(self) -> list[tuple[str, object]]:
        return super().profile_rows()[1::2]

    def logp(self, params: Sequence[Tensor], values: Tensor, terms: Tensor) -> Tensor:
        import pytensor.tensor as pt

        no, yes = (pt.log(pt.maximum(each, LEAST_COUNT)).T for each in (1 - params[0], params[0]))
        return pt.eq(values, 0).astype("float64") @ no + pt.eq(values, 1).astype("float64") @ yes


@dataclass(frozen=True)
class Binary(Bernoulli):
    """Beside other columns, where ``means`` would mislead."""

    kind, equation = "binary", "Bernoulli(p[component, binary])"

    def declare(self) -> tuple[Parameter, ...]:
        return (replace(super().declare()[0], name="p", dim="binary"),)
