"""Predictors to standardised terms, frozen at fit."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from bayes_models.inputs.data import MISSING_LEVEL, Terms
from bayes_models.inputs.dates import Days
from bayes_models.inputs.expansions import Expansion, Powers, inverses
from bayes_models.inputs.levels import Labels, number_cells
from bayes_models.inputs.spellings import merge_notes
from bayes_models.inputs.table import Columns, Table
from bayes_models.support.options import listing

_MOVED_SHARE = 1e-4  # of a coefficient's squared length; less is rounding in the eigenvectors
_NOT_FINITE = "but a predictor or covariate must be finite here. Drop the row or fill the cell"


@dataclass(frozen=True)
class Predictors:
    """How columns become terms. ``levels`` is empty for a numeric column.

    The columns have a ``center`` and a ``scale``, and give powers and dummies, or the terms of a
    ``formula``. Each term is standardised by ``term_center`` and ``term_scale``, a constant to 0.
    ``basis``, if there is one, whitens the terms for the design. Dates are read as ``days``. All
    classes have one coefficient for the ``shared`` terms, of which ``n_pooled`` are redundant.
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
    formula: Expansion | None = None
    shared: tuple[int, ...] = ()
    n_pooled: int = 0

    def whitened_unless(self, own_prior: float | None) -> Predictors:
        """A prior that the user sets is stated per standardised term."""
        return replace(self, basis=()) if own_prior else self

    @cached_property
    def whitening(self) -> np.ndarray:
        return np.array(self.basis) if self.basis else np.eye(len(self.names) + 1)

    def design(self, terms: Terms) -> np.ndarray:
        """What ``terms_at`` gives, as the contiguous (1 + P, n) design that is fitted."""
        ones_and_terms = with_ones(self.standardised(terms))
        return self.whitening @ ones_and_terms if self.basis else ones_and_terms

    def standardised(self, terms: Terms) -> np.ndarray:
        """Without whatever follows the terms themselves."""
        return np.asarray(terms)[:, : len(self.names)]

    @cached_property
    def _powers(self) -> Powers:
        labels = list(map(self.label, range(len(self.levels))))
        return Powers(self.columns.names, labels, self.levels, self.degree, self.center, self.scale)

    @property
    def levels_by_name(self) -> dict[str, Labels]:
        return dict(zip(self.columns.names, self.levels, strict=True))

    @cached_property
    def names(self) -> list[str]:
        return list((self.formula or self._powers).names)

    @cached_property
    def owners(self) -> list[str]:
        """For each coefficient its column, or its term in the formula."""
        return list((self.formula or self._powers).owners)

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

    def expand(self, numbers: np.ndarray, table: Table | None) -> np.ndarray:
        """One term to a row."""
        if self.formula is None:
            return self._powers.expand(numbers)
        if not len(numbers):
            return np.zeros((len(self.names), 0))
        from bayes_models.inputs.formula_values import term_values

        terms = term_values(self.formula.text, numbers, self.levels_by_name, self.formula.state)
        if table is not None and not np.isfinite(terms).all():
            row, term = np.argwhere(~np.isfinite(terms.T))[0]
            raise ValueError(
                f"The formula's term {self.owners[term]!r} is {terms[term, row]} in row "
                f"{table.row_numbers[row]} (counting from 0). Change the term, or drop the row."
            )
        return terms

    def code(self, table: Table) -> np.ndarray:
        return self.terms_at(self.numbers(table), table)

    def terms_at(self, numbers: np.ndarray, table: Table | None = None) -> np.ndarray:
        """The standardised terms, of shape (rows, terms). A formula's cannot be read back, so the
        ``numbers`` follow them."""
        terms = self.expand(numbers, table)
        terms -= np.array(self.term_center)[:, None]
        terms *= inverses(self.term_scale)[:, None]
        return np.hstack([terms.T, numbers]) if self.formula else terms.T

    def _expanded(self, terms: Terms) -> np.ndarray:
        return self.standardised(terms) * np.array(self.term_scale) + np.array(self.term_center)

    def axis(self) -> int | None:
        """The column to plot against: the first numeric one that varies, in any formula's order."""
        varying = [p for p, levels in enumerate(self.levels) if not levels and self.scale[p] > 0]
        if self.formula:
            varying.sort(key=lambda p: " ".join(self.owners).find(self.columns.names[p]))
        return next(iter(varying), None)

    def values_on_axis(self, terms: np.ndarray, position: int) -> np.ndarray:
        """A column in the user's units (or as level numbers), read back from its terms."""
        if self.formula:
            return terms[:, len(self.names) + position]
        return self._powers.column(self._expanded(terms), position)

    def user_terms(self, terms: Terms) -> np.ndarray:
        """Standardised terms as the plain ones that users' coefficients multiply."""
        return self._expanded(terms) if self.formula else self._powers.plain(self._expanded(terms))

    def coded_terms(self, terms: np.ndarray) -> np.ndarray:
        """The inverse of ``user_terms``."""
        return self._terms_to_user[1:, 0] + terms @ self._terms_to_user[1:, 1:].T

    def grid(self, position: int, terms: Terms) -> np.ndarray:
        """Values at which to plot a column: over its range in ``terms``, else within two sds."""
        if levels := self.levels[position]:
            return np.arange(len(levels), dtype=float)
        if terms is None and self.formula:
            return np.linspace(*self.formula.ranges[position], 200)
        if terms is None:
            return self.center[position] + self.scale[position] * np.linspace(-2, 2, 200)
        values = self.values_on_axis(terms, position)
        return np.linspace(values.min(), values.max(), 200)

    def terms_along(self, position: int, grid: np.ndarray) -> np.ndarray:
        """Terms as one column runs over ``grid`` and all other terms stay at their means. Under a
        formula the other columns do, or stay at their first levels."""
        numbers = np.tile(np.where([*map(len, self.levels)], 0, self.center), (len(grid), 1))
        numbers[:, position] = grid
        is_own = [name == self.columns.names[position] for name in self.owners]
        return self.terms_at(numbers) * (1 if self.formula else is_own)

    @cached_property
    def to_user(self) -> np.ndarray:
        """Maps the coefficients of the design to the intercept and those of the user's powers."""
        return self.whitening @ self._terms_to_user

    @cached_property
    def _terms_to_user(self) -> np.ndarray:
        standardise = np.diag([1, *inverses(self.term_scale)])
        standardise[1:, 0] = -np.array(self.term_center) * np.diag(standardise)[1:]
        return standardise if self.formula else standardise @ self._powers.to_plain()

    @cached_property
    def from_user(self) -> np.ndarray:
        """The inverse of ``to_user``. A constant's coefficient goes into the intercept."""
        forward = self._terms_to_user.copy()
        constants = np.flatnonzero(np.diag(forward) == 0)
        for index in constants:
            forward[index, 0], forward[index, index] = -self._constants[index - 1], 1.0
        inverse = solve_triangular(forward, np.eye(len(forward)), lower=True)
        inverse[:, constants] = 0
        return np.linalg.solve(self.whitening.T, inverse.T).T

    @cached_property
    def _constants(self) -> np.ndarray:
        """The value of each term that has only one."""
        return self.user_terms(np.zeros((1, len(self.names))))[0]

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
            if (levels := self.levels[position]) and self.formula:
                return f"{role}; levels {listing(levels)}"
            if levels:
                return f"{role}; dummies for {listing(levels[1:])} against {levels[0]!r}"
            return f"{role}; mean {self.center[position]:.4g}, sd {self.scale[position]:.4g}"

        return [(self.label(position), coding(position)) for position in range(len(self.levels))]


def with_ones(terms: np.ndarray) -> np.ndarray:
    design = np.ones((1 + terms.shape[1], len(terms)))
    design[1:] = terms.T
    return design
