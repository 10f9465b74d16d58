"""Learn from a table how its predictors become terms."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bayes_models.inputs.bulk import Bulk, FarCells, taper
from bayes_models.inputs.data import Chunk, Data
from bayes_models.inputs.expansions import Expansion, inverses
from bayes_models.inputs.kinds import learn_kinds
from bayes_models.inputs.moments import Moments, column_moments
from bayes_models.inputs.predictors import Predictors, with_ones
from bayes_models.inputs.source import Source, draw_rows, rows_per_block
from bayes_models.inputs.table import Table
from bayes_models.inputs.whitening import Triangle, whiten, whiten_apart
from bayes_models.numerics.tuples import merge_each
from bayes_models.support.memory import require_memory
from bayes_models.support.options import listing

type Only = list[int] | None

MOST_DEGREE = 20  # higher powers cannot be told apart in float64
_KNOT_ROWS = 200_000  # that set a formula's knots and centres, however long the table


def learn_predictors(
    source: Source,
    role: str,
    degree: int = 1,
    only: Only = None,
    by_bulk: bool = True,
    formula: str | None = None,
    shared: Sequence[str] = (),
) -> Predictors:
    """Of ``role``, or ``only`` some columns. Unless ``by_bulk``, far rows count in full."""
    factors: Sequence[str] = ()
    if formula is not None:
        only, factors = _columns_in(formula, _pick(role, None, source.header), only, role)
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
    levels, merges, days = learn_kinds(chunks.map(pick), pick(source.header), factors)
    coding = Predictors(columns, levels, degree, merges=merges, days=days)

    def numbers_of(chunk: Chunk) -> np.ndarray:
        return coding.numbers(pick(chunk))

    raw = column_moments(source, numbers_of, columns)
    scaled = replace(coding, center=tuple(raw.mean.tolist()), scale=tuple(raw.sd().tolist()))
    if formula is not None:
        scaled = replace(scaled, formula=_expansion(scaled, formula, source, pick))
    _require_room(n_terms := len(scaled.names))
    chunks = source.chunks(size := max(rows_per_block(n_terms), 4 * n_terms))
    bulk = Bulk.learn(source, numbers_of, size)
    bulk.scale[[bool(levels) for levels in coding.levels]] = np.inf
    is_shared = _named_by(scaled, shared)

    def survey(chunk: Chunk) -> tuple[Moments, Triangle, FarCells]:
        table, weights = pick(chunk), chunk.weights()
        numbers = scaled.numbers(table)
        terms, distances = scaled.expand(numbers, table).T, bulk.distances(numbers)
        roots = np.sqrt(weights) * (taper(distances) ** degree if by_bulk else 1)
        far = FarCells.of(table, numbers, distances)
        triangle = Triangle.of((with_ones(terms) * roots).T)
        return Moments.of(terms, weights, cross=True), triangle, far

    terms, triangle, far = chunks.reduce(survey, merge_each)
    standardise = np.diag([1, *inverses(terms.sd())])
    standardise[0, 1:] = -terms.mean * np.diag(standardise)[1:]
    whitened = whiten(triangle.root @ standardise)
    basis, n_pooled = whitened.basis, 0
    if is_shared.any():
        basis, n_pooled = whiten_apart(triangle.root @ standardise, is_shared)
    return replace(
        scaled,
        shared=tuple(np.flatnonzero(is_shared).tolist()),
        n_pooled=n_pooled,
        term_center=tuple(terms.mean.tolist()),
        term_scale=tuple(terms.sd().tolist()),
        collinear=tuple(np.array(scaled.names, object)[whitened.involved]),
        n_redundant=whitened.n_redundant,
        wild_cells=far.notes(columns.names, source.n_rows),
        basis=tuple(map(tuple, basis.tolist())),
    )


def _expansion(
    coding: Predictors, text: str, source: Source, pick: Callable[[Chunk], Table]
) -> Expansion:
    """From a sample, and from the least and greatest value of every column."""
    from bayes_models.inputs.formula_values import learn_terms

    def coded(chunk: Chunk) -> Data:
        return Data.of(np.c_[np.zeros(len(chunk.X)), coding.numbers(pick(chunk))], chunk.weights())

    def ends(*parts: np.ndarray) -> np.ndarray:
        rows = np.vstack(parts)
        return np.array([rows.min(axis=0), rows.max(axis=0)]) if len(rows) else rows

    size = rows_per_block(len(coding.levels))
    limits = source.chunks(size).reduce(lambda chunk: ends(coded(chunk).values), ends)
    drawn = draw_rows(source, coded, _KNOT_ROWS, size)
    rows = ((drawn.weights.sum() <= _KNOT_ROWS and drawn.expanded()) or drawn).values
    rows = rows if np.array_equal(ends(rows), limits) else np.vstack([rows, limits])
    found = learn_terms(text, rows[:, 1:], coding.levels_by_name, _require_room)
    return Expansion(text, *found, tuple(map(tuple, limits.T[1:].tolist())))


def _named_by(coding: Predictors, wanted: Sequence[str]) -> np.ndarray:
    """The coefficients of these columns, or of these terms of a formula."""

    def key(name: str) -> frozenset[str]:
        return frozenset("".join(name.replace("`", "").split()).split(":"))

    spellings = [coding.owners, coding.names] if coding.formula else [coding.owners]
    found = np.zeros((len(wanted), len(coding.names)), bool)
    for row, name in zip(found, wanted, strict=True):
        for labels in spellings:
            row |= np.array([key(label) == key(name) for label in labels], bool)
        if not row.any():
            known = listing(dict.fromkeys(coding.owners), 20) or "none"
            raise ValueError(f"shared names {name!r}, but the terms to share are {known}.")
    return found.any(axis=0)


def _columns_in(
    formula: str, table: Table, only: Only, role: str
) -> tuple[list[int], Sequence[str]]:
    """The places of a formula's columns, and those that it makes factors."""
    from bayes_models.inputs.formula import read_formula

    names = table.columns.names
    read = read_formula(formula, names if only is None else [names[place] for place in only])
    if absent := [name for name in read.columns if name not in names]:
        raise ValueError(
            f"The formula names {listing(absent)}, but the columns of {role} are "
            f"{listing(names, 20)}. Put a name with spaces or signs in `backticks`."
        )
    return list(map(names.index, read.columns)), read.factors


def _pick(role: str, only: Only, chunk: Chunk) -> Table:
    table = getattr(chunk, role)
    return table if only is None else table.take(only)


def _require_room(n_terms: int) -> None:
    """Of 4 rows to a term in each copy of a block, and of the maps between the terms' units."""
    way_out = "Lower degree, or use fewer columns or levels."
    require_memory(24 * n_terms**2, f"A regression on {n_terms:,} terms", way_out)
