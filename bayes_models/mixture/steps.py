"""What EM needs of a mixture: its parts, its rows in blocks, and its two steps."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import accumulate, chain, pairwise
from typing import Literal, Self

import numpy as np
import pandas as pd

from bayes_models.em.climb import Point
from bayes_models.em.density import Target
from bayes_models.inputs.blocks import Blocks, LocalBlocks
from bayes_models.inputs.data import Cells, Chunk, Data, units_of
from bayes_models.inputs.source import Source, cut_data
from bayes_models.inputs.table import Columns
from bayes_models.mixture import equations
from bayes_models.mixture.component import Component
from bayes_models.mixture.components.categorical import jointly_identified
from bayes_models.mixture.coordinates import Coordinates, Stretch
from bayes_models.mixture.equations import Arrays, GateStats, Membership, Placed, Rows, Stats
from bayes_models.mixture.gate import Gate
from bayes_models.mixture.part import Fitted, Parameter, Part, PlainData
from bayes_models.priors.constraints import Constraint
from bayes_models.priors.prior import Stated, check_variables, stated_on

type MixturePoint = Point[Arrays, Stats]

# Counting equal rows stops paying once they are this many, or this share of a chunk's rows.
_MOST_PATTERNS, _FEW_PATTERNS, _DISTINCT_SHARE = 70_000, 2000, 0.8


@dataclass(frozen=True)
class MixtureSteps(PlainData):
    """p(row) = sum_k gate_k(covariates) prod_c p_ck(the columns of c), for X's ``columns``."""

    columns: Columns
    gate: Gate
    components: tuple[Component, ...]
    target: Literal["map", "ml"]
    is_grouped: bool = False

    @property
    def n_components(self) -> int:
        """K, which users call components and this package also calls classes."""
        return self.gate.n_components

    def sized(self, n_components: int) -> Self:
        return replace(self, gate=replace(self.gate, n_components=n_components, names=()))

    @cached_property
    def parts(self) -> tuple[Part, ...]:
        return (self.gate, *self.components)

    def with_parts(self, parts: Iterable) -> Self:
        gate, *components = parts
        return replace(self, gate=gate, components=tuple(components))

    def given(self, stated: Stated) -> Self:
        """With the user's own priors, which are refused if they do not suit."""
        names = [[name for one in part.parameters for name in one.dims] for part in self.parts]
        check_variables(stated, list(chain(*names)))
        pairs = zip(self.parts, names, strict=True)
        model = self.with_parts(replace(part, stated=stated_on(stated, own)) for part, own in pairs)
        for each in model.parameters:
            each.prior.check(needs_mode=self.target == "map")
        return model

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(chain.from_iterable(part.parameters for part in self.parts))

    @cached_property
    def spans(self) -> list[slice]:
        """Where each part's parameters lie."""
        ends = accumulate((len(part.parameters) for part in self.parts), initial=0)
        return [slice(*span) for span in pairwise(ends)]

    def fitted(self, point: MixturePoint) -> list[Fitted]:
        stats = (point.stats.gate, *point.stats.components)
        return [Fitted(point.params[at], own) for at, own in zip(self.spans, stats, strict=True)]

    def each_part(self, point: MixturePoint) -> Iterator[tuple[Part, Fitted]]:
        return zip(self.parts, self.fitted(point), strict=True)

    def each_component[T](self, values: Sequence[T]) -> Iterator[tuple[Component, slice, T]]:
        return zip(self.components, self.spans[1:], values, strict=True)

    def smoothed(self) -> Self:
        """The same model under priors that keep short runs away from boundaries."""
        if self.target == "map":
            return self
        parts = (replace(part.smoothed(), stated=()) for part in self.parts)
        return replace(self.with_parts(parts), target="map")

    def coordinates(self, target: Target) -> Coordinates:
        stretches, start, n = [], 0, self.n_components
        for place, each in enumerate(self.parameters):
            stop = start + each.prior.n_coordinates(n_rows := each.n_rows(n))
            constraint = each.prior.under(target, n_rows)
            stretches.append(Stretch(constraint, place, start, stop, n_rows, n))
            start = stop
        return Coordinates(tuple(stretches))

    @cached_property
    def priors(self) -> list[Constraint]:
        return [stretch.constraint for stretch in self.coordinates(self.target).stretches]

    def flat_start(self) -> Arrays:
        """Valid parameters with identical classes."""
        coordinates = self.coordinates("ml")
        sizes = [own.stop - own.start for own in coordinates.stretches]
        return coordinates.unpack(np.repeat([each.prior.flat for each in self.parameters], sizes))

    @cached_property
    def block_rows(self) -> int:
        sizes = self.n_components, self.gate.n_inputs
        return min(each.block_rows(*sizes) for each in self.components)

    def data_columns(self) -> dict[str, tuple[str, ...]]:
        names = {each.observed_name: each.outcomes for each in self.components}
        for each in self.components:
            if name := getattr(each, "exposure_name", None):
                names[each.exposure] = (name,)
        if self.gate.covariates:
            names[self.gate.role] = self.gate.covariates.columns.names
        return names | {"X": self.columns.names}

    @cached_property
    def outcomes(self) -> list[str]:
        """Component after component."""
        return [name for each in self.components for name in each.outcomes]

    @cached_property
    def outcome_order(self) -> np.ndarray:
        """Puts them in the order of X's columns."""
        return np.argsort(pd.Index(self.columns.names).get_indexer(self.outcomes), kind="stable")

    @cached_property
    def observed_coords(self) -> dict[str, list[str]]:
        """The observed variable's dimension beside the rows, if it has one."""
        names = [self.outcomes[place] for place in self.outcome_order]
        if len(self.components) > 1:
            return {"outcome": names}
        return {"item": names} if self.observed_name == "X" else {}

    @property
    def observed_name(self) -> str:
        return "X" if self.components[1:] else self.components[0].observed_name

    def observed(self, data: Data) -> tuple[str, np.ndarray]:
        values = np.hstack([each.numbers() for each in data.parts])
        values = values[:, self.outcome_order] if data.parts[1:] else values
        return self.observed_name, values if self.observed_coords else values[:, 0]

    def terms_name(self, place: int) -> str:
        """What the graph calls the terms of that component."""
        return f"terms_{place}" if self.components[1:] else "terms"

    def cells(self, chunk: Chunk) -> tuple[Cells, ...]:
        own = chunk.X.select(self.columns).take_named
        return tuple(each.code(chunk._replace(X=own(each.columns))) for each in self.components)

    def code(self, chunk: Chunk) -> Data:
        chunk, groups = chunk._replace(X=chunk.X.select(self.columns)), chunk.group_codes()
        data = Data(self.cells(chunk), chunk.weights(), self.gate.code(chunk, groups), groups)
        return data._replace(group_weights=chunk.group_weights())

    def prepare(self, data: Data) -> Rows:
        units, bounds, row_weights = data, np.zeros(0, int), np.zeros(0)
        if data.groups is not None:
            data = data.rows(np.argsort(data.groups, kind="stable"))
            bounds = np.append(units_of(np.asarray(data.groups))[0], data.n_rows)
            units, row_weights = data.rows(bounds[:-1]), np.array(data.weights)
        pairs = self.each_component(data.parts)
        parts = tuple(Placed(each.prepare(cells), at.start, at.stop) for each, at, cells in pairs)
        weights = np.array(data.unit_weights())
        return Rows(parts, weights, self.gate.inputs(units), bounds, row_weights)

    def _counts_rows(self, groups: object) -> bool:
        return groups is None and all(each.repeats_rows for each in self.components)

    def _condensed(self, data: Data) -> Data:
        return data.distinct()[0] if self._counts_rows(data.groups) else data

    def patterns(self, source: Source) -> Data | None:
        """The distinct rows with their counts, or None if they are many."""

        def in_chunk(chunk: Chunk) -> Data | None:
            distinct = self.code(chunk).informative().distinct()[0]
            most = max(_FEW_PATTERNS, _DISTINCT_SHARE * len(chunk.X))
            return distinct if distinct.n_rows <= most else None

        def merge(left: Data | None, right: Data | None) -> Data | None:
            if left is None or right is None or left.n_rows > _MOST_PATTERNS:
                return None
            return Data.join([left, right]).distinct()[0]

        if not self._counts_rows(source.header.groups):
            return None
        return source.chunks(self.block_rows).reduce(in_chunk, merge)

    def blocks(self, source: Source) -> Blocks[Rows]:
        if (patterns := self.patterns(source)) is not None and patterns.n_rows:
            return cut_data(patterns, self.block_rows, source.n_threads).map(self.prepare).keep()
        return source.chunks(self.block_rows).map(self._fitting_rows).keep()

    def _fitting_rows(self, chunk: Chunk) -> Rows:
        return self.prepare(self.code(chunk).informative())

    @property
    def influence(self) -> Callable[[Data], np.ndarray] | None:
        """How far each row lies from the rest, as a mean square; None if no row can lie far."""
        has_covariates = self.gate.n_inputs > 1 and self.gate.role == "covariates"

        def farthest(data: Data) -> np.ndarray:
            own = [each.influence(cells) for each, _, cells in self.each_component(data.parts)]
            if has_covariates and self.gate.covariates:
                own.append(np.square(self.gate.covariates.standardised(data.covariates)).mean(1))
            return np.asarray(reduce(np.maximum, own))

        return farthest if has_covariates or any(a.has_far_rows for a in self.components) else None

    def one_block(self, data: Data, n_threads: int = 1) -> LocalBlocks[Rows]:
        return replace(LocalBlocks.of(self.prepare(self._condensed(data))), n_threads=n_threads)

    def informed(self, sample: Data, blocks: Blocks[Rows]) -> Self:
        """With what the components' priors and checks take from the coded rows."""
        components = (
            each.informed(sample._replace(parts=(cells,)), blocks.map(partial(_own, i)), self.gate)
            for i, (each, _, cells) in enumerate(self.each_component(sample.parts))
        )
        return replace(self, components=jointly_identified(tuple(components), sample, self.gate))

    def membership(self, params: Arrays, rows: Rows) -> Membership:
        return equations.bayes_rule(params, rows)[0]

    def pointwise(self, params: Arrays, rows: Rows) -> np.ndarray:
        return self.membership(params, rows).log_density

    def responsibilities(self, params: Arrays, rows: Rows) -> np.ndarray:
        """Of shape (units, K)."""
        return self.membership(params, rows).responsibilities.T

    @cached_property
    def _expect(self) -> Callable[[Arrays, Rows], tuple[float, Arrays, tuple]]:
        if not all(each.repays_compiling for each in self.components):
            return equations.expect
        from bayes_models.numerics.jit import compiled_step

        is_ours = all(each.__module__.startswith("bayes_models.") for each in self.components)
        step = compiled_step(equations.expect, may_cache=is_ours)
        return lambda params, rows: step(tuple(np.array(a, order="C") for a in params), rows)

    def e_step(self, params: Arrays, rows: Rows) -> Stats:
        log_likelihood, (assigned, expected, shares), components = self._expect(params, rows)
        gate = GateStats(assigned, expected, self.gate.curvature(shares, rows))
        return Stats(log_likelihood, rows.weights.sum(), gate, components)

    def m_step(self, params: Arrays, stats: Stats, accelerate: bool) -> Arrays:
        moved = self.gate.m_step(params[:1], stats.gate, self.priors)  # type: ignore[arg-type]
        for each, span, own in self.each_component(stats.components):
            moved += each.m_step(params[span], own, self.priors[span])
        return moved

    def log_prior(self, params: Arrays) -> float:
        if self.target == "ml":
            return 0.0
        total = self._log_prior_constant
        for each, prior, value in zip(self.parameters, self.priors, params, strict=True):
            total += prior.penalty(value[:1] if each.is_shared else value)
        return total

    @cached_property
    def _log_prior_constant(self) -> float:
        n = self.n_components
        return sum(each.prior.log_constant(each.n_rows(n)) for each in self.parameters)

    def constrain(self, proposal: Arrays, anchor: Arrays) -> Arrays:
        triples = zip(self.priors, proposal, anchor, strict=True)
        return tuple([prior.clip(value, near) for prior, value, near in triples])


def _own(place: int, rows: Rows) -> tuple[equations.ComponentRows, np.ndarray]:
    return rows.parts[place].rows, rows.weight_of_each_row
