"""Predictors to standardised terms: dummies for text, powers for numbers, frozen at fit."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import comb
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from bayes_models.inputs.bulk import Bulk, FarCells, taper
from bayes_models.inputs.data import MISSING_LEVEL, Chunk, Terms
from bayes_models.inputs.dates import Days
from bayes_models.inputs.kinds import learn_kinds
from bayes_models.inputs.levels import Labels, number_cells
from bayes_models.inputs.moments import Moments, column_moments
from bayes_models.inputs.source import Source, rows_per_block
from bayes_models.inputs.spellings import merge_notes
from bayes_models.inputs.table import Columns, Table
from bayes_models.inputs.whitening import Triangle, whiten
from bayes_models.numerics.tuples import merge_each
from bayes_models.support.memory import require_memory
from bayes_models.support.options import listing

type Only = list[int] | None

MOST_DEGREE = 20  # higher powers cannot be told apart in float64
_MOVED_SHARE = 1e-4  # of a coefficient's squared length; less is rounding in the eigenvectors
_NOT_FINITE = "but a predictor or covariate must be finite here. Drop the row or fill the cell"


@dataclass(frozen=True)
class Predictors:
    """How columns become terms. ``levels`` is empty for a numeric column.

    A numeric column is standardised by ``center`` and ``scale`` before its powers are taken, and
    then every term by ``term_center`` and ``term_scale``. A constant has scale 0 and is coded as 0.
    ``basis``, if there is one, whitens those terms for the design. Dates are read as ``days``.
    """

    columns: Columns
    levels: tuple[Labels, ...]
    degree: int
    center: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()
    term_center: tuple[float, ...] = ()
    term_scale: tuple[float, ...] = ()
    collinear: tuple[str, ...] = ()
    n_redundant: int = 0
    merges: tuple[str, ...] = ()
    wild_cells: tuple[str, ...] = ()
    basis: tuple[tuple[float, ...], ...] = ()
    days: tuple[Days, ...] = ()

    @classmethod
    def learn(
        cls, source: Source, role: str, degree: int = 1, only: Only = None, by_bulk: bool = True
    ) -> Self:
        """Of ``role``, or ``only`` some columns. Unless ``by_bulk``, far rows count in full."""
        pick = partial(_pick, role, only)
        columns = pick(source.header).columns
        n_powers = len(columns.names) * degree
        _require_room(n_powers)
        if degree > MOST_DEGREE:
            raise ValueError(
                f"degree={degree} gives {n_powers:,} terms, and powers above {MOST_DEGREE} cannot "
                "be told apart in float64. Lower degree, or pass spline features."
            )
        chunks = source.chunks(max(rows_per_block(n_powers), 4 * n_powers))
        levels, merges, days = learn_kinds(chunks.map(pick), pick(source.header))
        coding = cls(columns, levels, degree, merges=merges, days=days)
        _require_room(n_terms := len(coding.layout))
        chunks = source.chunks(size := max(rows_per_block(n_terms), 4 * n_terms))

        raw = column_moments(source, lambda chunk: coding.numbers(pick(chunk)), columns)
        scaled = replace(coding, center=tuple(raw.mean.tolist()), scale=tuple(raw.sd().tolist()))

        bulk = Bulk.learn(source, lambda chunk: coding.numbers(pick(chunk)), size)
        bulk.scale[[bool(levels) for levels in coding.levels]] = np.inf

        def survey(chunk: Chunk) -> tuple[Moments, Triangle, FarCells]:
            table, weights = pick(chunk), chunk.weights()
            numbers = scaled.numbers(table)
            terms, distances = scaled._expand(numbers).T, bulk.distances(numbers)
            roots = np.sqrt(weights) * (taper(distances) ** degree if by_bulk else 1)
            far = FarCells.of(table, numbers, distances)
            triangle = Triangle.of((with_ones(terms) * roots).T)
            return Moments.of(terms, weights, cross=True), triangle, far

        terms, triangle, far = chunks.reduce(survey, merge_each)
        standardise = np.diag([1, *_inverse(tuple(terms.sd()))])
        standardise[0, 1:] = -terms.mean * np.diag(standardise)[1:]
        whitened = whiten(triangle.root @ standardise)
        return replace(
            scaled,
            term_center=tuple(terms.mean.tolist()),
            term_scale=tuple(terms.sd().tolist()),
            collinear=tuple(np.array(scaled.names, object)[whitened.involved]),
            n_redundant=whitened.n_redundant,
            wild_cells=far.notes(columns.names, source.n_rows),
            basis=tuple(map(tuple, whitened.basis.tolist())),
        )

    def whitened_unless(self, own_prior: float | None) -> "Predictors":
        """A prior that the user sets is stated per standardised term."""
        return replace(self, basis=()) if own_prior else self

    @cached_property
    def whitening(self) -> np.ndarray:
        return np.array(self.basis) if self.basis else np.eye(len(self.layout) + 1)

    def design(self, terms: Terms) -> np.ndarray:
        """(n, P) standardised terms as the contiguous (1 + P, n) design that is fitted."""
        return self.whitening @ with_ones(terms) if self.basis else with_ones(terms)

    @cached_property
    def layout(self) -> list[tuple[int, int]]:
        """For each term its column, and its power or level number."""
        return [
            (position, order)
            for position, levels in enumerate(self.levels)
            for order in range(1, len(levels) or self.degree + 1)
        ]

    @cached_property
    def names(self) -> list[str]:
        def name(position: int, order: int) -> str:
            column, levels = self.label(position), self.levels[position]
            if levels:
                return f"{column}={levels[order]}"
            return column if order == 1 else f"{column}^{order}"

        return [name(*term) for term in self.layout]

    def label(self, position: int) -> str:
        units = "".join(f" ({each.unit})" for each in self.days if each.position == position)
        return self.columns.names[position] + units

    def numbers(self, table: Table) -> np.ndarray:
        """The columns as finite numbers, with level numbers standing for text."""
        text = [position for position, levels in enumerate(self.levels) if levels]
        if special := {*text, *(each.position for each in self.days)}:
            numbers = np.empty(table.cells.shape)
            if text:
                known = [self.levels[position] for position in text]
                codes = number_cells(table.take(text), known, "Fit again with it")
                numbers[:, text] = np.where(codes == MISSING_LEVEL, np.nan, codes)
            for each in self.days:
                numbers[:, each.position] = each.numbers(table)
            if rest := [place for place in range(len(self.levels)) if place not in special]:
                numbers[:, rest] = table.take(rest).numbers()
        else:
            numbers = table.numbers()
        table.refuse(~np.isfinite(numbers), _NOT_FINITE)
        return numbers

    def _expand(self, numbers: np.ndarray) -> np.ndarray:
        """Powers and dummies, one term to a row."""
        terms = np.empty((len(self.layout), len(numbers)))
        inverse_scale = _inverse(self.scale)
        for index, (position, order) in enumerate(self.layout):
            if self.levels[position]:
                terms[index] = numbers[:, position] == order
            elif order == 1:
                np.subtract(numbers[:, position], self.center[position], out=terms[index])
                terms[index] *= inverse_scale[position]
            else:
                np.multiply(terms[index - 1], terms[index - order + 1], out=terms[index])
        return terms

    def terms_at(self, numbers: np.ndarray) -> np.ndarray:
        """The standardised terms, of shape (rows, terms)."""
        terms = self._expand(numbers)
        terms -= np.array(self.term_center)[:, None]
        terms *= _inverse(self.term_scale)[:, None]
        return terms.T

    def axis(self) -> int | None:
        """The column to plot against: the first numeric one that varies."""
        varying = (p for p, levels in enumerate(self.levels) if not levels and self.scale[p] > 0)
        return next(varying, None)

    def values_on_axis(self, terms: np.ndarray, position: int) -> np.ndarray:
        """A column in the user's units (or as level numbers), read back from its terms."""
        own = [index for index, (column, _) in enumerate(self.layout) if column == position]
        raw = terms[:, own] * np.array(self.term_scale)[own] + np.array(self.term_center)[own]
        if self.levels[position]:
            return np.round(raw @ np.arange(1, len(own) + 1))
        return self.center[position] + self.scale[position] * raw[:, 0]

    def user_terms(self, terms: Terms) -> np.ndarray:
        """Standardised terms as the plain powers and dummies that users' coefficients multiply."""
        assert terms is not None
        columns = [self.values_on_axis(terms, position) for position in range(len(self.levels))]
        plain = [columns[at] == n if self.levels[at] else columns[at] ** n for at, n in self.layout]
        return np.array(plain, float).reshape(len(plain), len(terms)).T

    def coded_terms(self, terms: np.ndarray) -> np.ndarray:
        """The inverse of ``user_terms``."""
        return self._terms_to_user[1:, 0] + terms @ self._terms_to_user[1:, 1:].T

    def grid(self, position: int, terms: Terms) -> np.ndarray:
        """Values at which to plot a column: over its range in ``terms``, else within two sds."""
        if levels := self.levels[position]:
            return np.arange(len(levels), dtype=float)
        if terms is None:
            return self.center[position] + self.scale[position] * np.linspace(-2, 2, 200)
        values = self.values_on_axis(terms, position)
        return np.linspace(values.min(), values.max(), 200)

    def terms_along(self, position: int, grid: np.ndarray) -> np.ndarray:
        """Terms as one column runs over ``grid`` and all other terms stay at their means."""
        numbers = np.tile(self.center, (len(grid), 1))
        numbers[:, position] = grid
        return self.terms_at(numbers) * [column == position for column, _ in self.layout]

    @cached_property
    def to_user(self) -> np.ndarray:
        """Maps the coefficients of the design to the intercept and those of the user's powers."""
        return self.whitening @ self._terms_to_user

    @cached_property
    def _terms_to_user(self) -> np.ndarray:
        size = len(self.layout) + 1
        expand, standardise = np.eye(size), np.eye(size)
        inverse_scale, inverse_term = _inverse(self.scale), _inverse(self.term_scale)
        for index, (position, order) in enumerate(self.layout, start=1):
            standardise[index, index] = inverse_term[index - 1]
            standardise[index, 0] = -self.term_center[index - 1] * inverse_term[index - 1]
            if not self.levels[position]:
                for power in range(order + 1):
                    shift = (-self.center[position]) ** (order - power)
                    column = index - order + power if power else 0
                    factor = comb(order, power) * shift
                    expand[index, column] = factor * inverse_scale[position] ** order
        return standardise @ expand

    @cached_property
    def from_user(self) -> np.ndarray:
        """The inverse of ``to_user``. A constant's coefficient goes into the intercept."""
        forward = self._terms_to_user.copy()
        constants = np.flatnonzero(np.diag(forward) == 0)
        for index in constants:
            position, order = self.layout[index - 1]
            value = self.center[position] ** order
            forward[index, 0], forward[index, index] = -value, 1.0
        inverse = solve_triangular(forward, np.eye(len(forward)), lower=True)
        inverse[:, constants] = 0
        return np.linalg.solve(self.whitening.T, inverse.T).T

    @property
    def varies(self) -> np.ndarray:
        """For the intercept and each term."""
        return np.diag(self._terms_to_user) != 0

    @property
    def is_collinear(self) -> np.ndarray:
        """For the intercept and each term."""
        return np.isin(["", *self.names], self.collinear)

    def moved_by(self, directions: np.ndarray) -> np.ndarray:
        """Which of the user's coefficients any of these (n, ..., 1 + P) directions would change."""
        moves = ((directions @ self.to_user) ** 2).sum(axis=0)
        return moves > _MOVED_SHARE * (self.to_user**2).sum(axis=0)

    def notes(self, what: str) -> list[str]:
        collinear = (
            f"The {what} {listing(self.collinear)} are constant or collinear, or outnumber the "
            "rows, so their coefficients are not identified. Predictions are unaffected; drop "
            "the redundant columns to read the coefficients."
        )
        return [*merge_notes(self.merges), *self.wild_cells, *[collinear] * bool(self.collinear)]

    def describe(self, role: str) -> list[tuple[str, str]]:
        def coding(position: int) -> str:
            if levels := self.levels[position]:
                return f"{role}; dummies for {listing(levels[1:])} against {levels[0]!r}"
            return f"{role}; mean {self.center[position]:.4g}, sd {self.scale[position]:.4g}"

        return [(self.label(position), coding(position)) for position in range(len(self.levels))]


def with_ones(terms: Terms) -> np.ndarray:
    assert terms is not None
    design = np.ones((1 + terms.shape[1], len(terms)))
    design[1:] = terms.T
    return design


def _inverse(scales: tuple[float, ...]) -> np.ndarray:
    return np.array([1 / scale if scale else 0.0 for scale in scales])


def _pick(role: str, only: Only, chunk: Chunk) -> Table:
    table = getattr(chunk, role)
    return table if only is None else table.take(only)


def _require_room(n_terms: int) -> None:
    """Of 4 rows to a term in each copy of a block, and of the maps between the terms' units."""
    way_out = "Lower degree, or use fewer columns or levels."
    require_memory(24 * n_terms**2, f"A regression on {n_terms:,} terms", way_out)
