"""Find the distinct values of each column, and number cells by them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_models.inputs import dates, spellings
from bayes_models.inputs.data import MISSING_LEVEL
from bayes_models.inputs.spellings import MOST_LEVELS, Key, Level, key_of, level_of, sort_key
from bayes_models.inputs.table import Table, factorize
from bayes_models.support.options import listing

type Labels = tuple[bool | int | float | str, ...]

# Enough to show that the levels are too many, even if each is spelt in several ways.
_MOST_SPELLINGS = 4 * MOST_LEVELS
_SPREADSHEET_ERRORS = {"#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"}


class Found(NamedTuple):
    """A column's distinct cells and, for a categorical, the categories as each chunk lists them.

    ``is_chosen`` says that somebody chose their order: it is not just pandas' own sorting.
    """

    cells: frozenset[Level] = frozenset()
    declared: frozenset[Labels] = frozenset()
    is_chosen: bool = False

    def merge(self, other: Found) -> Found:
        if self == other or len(self.cells) > _MOST_SPELLINGS:
            return self
        is_chosen = self.is_chosen or other.is_chosen
        return Found(self.cells | other.cells, self.declared | other.declared, is_chosen)

    def categories(self, name: str) -> Labels:
        """Every declared level, in the one order that the chunks agree on."""
        if len(self.declared) == 1:
            return next(iter(self.declared))
        if not self.is_chosen:
            return tuple(_in_order({level for order in self.declared for level in order}))
        sorter: TopologicalSorter[Level] = TopologicalSorter()
        for order in sorted(self.declared, key=str):
            for level in order:
                sorter.add(level)
            for earlier, later in pairwise(order):
                sorter.add(later, earlier)
        try:
            return tuple(sorter.static_order())
        except CycleError:
            raise ValueError(
                f"The partitions of column {name!r} list its categories in different orders. "
                "Give it one, with astype(pd.CategoricalDtype([...]))."
            ) from None

    def levels(self, name: str) -> tuple[Labels, list[str]]:
        """The levels in use, in order, and words on each set of spellings that became one."""
        if self.declared:
            return tuple(level for level in self.categories(name) if level in self.cells), []
        if faults := _SPREADSHEET_ERRORS & self.cells:
            raise ValueError(
                f"Column {name!r} holds {listing(sorted(faults))}, a spreadsheet's error. Correct "
                "it, or mark it as missing."
            )
        alike: dict[Key | None, list[Level]] = {}
        for cell in _in_order(self.cells):
            alike.setdefault(key_of(cell), []).append(cell)
        levels, merges = [], []
        for cells in alike.values():
            words = [each for each in cells if isinstance(each, str)]
            if len(words) > 1 and not spellings.are_one_level(name, words, alike.keys()):
                levels += cells
                continue
            levels.append(cells[0])
            if len(words) > 1:
                merges.append(f"{' = '.join(map(repr, words))} in {name!r}")
        return tuple(levels), merges


def _in_order(levels: Iterable[Level]) -> list[Level]:
    return sorted(levels, key=lambda level: (sort_key(key_of(level) or 0.0), str(level)))


def _present(cells: Iterable[object], as_declared: bool = False) -> Labels:
    return tuple(level_of(cell, as_declared) for cell in cells if key_of(cell) is not None)


def _found_in(column: pd.Series) -> Found:
    cells = np.asarray(factorize(column)[1], dtype=object)[: _MOST_SPELLINGS + 1]
    if not isinstance(dtype := column.dtype, pd.CategoricalDtype):
        return Found(frozenset(_present(cells)))
    categories = _present(dtype.categories, as_declared=True)
    is_chosen = bool(dtype.ordered) or not dtype.categories.is_monotonic_increasing
    return Found(frozenset(_present(cells, as_declared=True)), frozenset([categories]), is_chosen)


def find_levels(table: Table) -> list[Found]:
    """Each column's distinct values: all of them, or enough to show that they are too many."""
    plain = table.plain()
    if plain is None or len(plain) == 0:
        return [_found_in(table.column(position)) for position in range(table.cells.shape[1])]
    low, high = np.fmin.reduce(plain), np.fmax.reduce(plain)
    between = ((plain > low) & (plain < high)).any(axis=0)
    extremes = list(zip(low.tolist(), high.tolist(), strict=True))
    by_extremes = {pair: Found(frozenset(_present(pair))) for pair in set(extremes)}
    return [
        Found(frozenset(_present(pd.unique(plain[:, position])[: _MOST_SPELLINGS + 1])))
        if between[position]
        else by_extremes[pair]
        for position, pair in enumerate(extremes)
    ]


def merge_levels(left: list[Found], right: list[Found]) -> list[Found]:
    return [ours.merge(theirs) for ours, theirs in zip(left, right, strict=True)]


def _places(cells: pd.Index, levels: Sequence[Level], unknown: int) -> list[int]:
    """A cell is the level of its own spelling, or else the only one that means the same."""
    if isinstance(cells, pd.DatetimeIndex):  # the levels may be those dates as they were written
        written = dates.read_if_clear(pd.Series(levels, dtype=object), None)
        levels = list(map(level_of, written))
    keys = [key_of(level) for level in levels]
    uses = Counter(keys)
    by_key = {key: place for place, key in enumerate(keys) if uses[key] == 1}
    by_key[None] = MISSING_LEVEL
    exact = {level_of(level): place for place, level in enumerate(levels)}
    exact |= {level: place for place, level in enumerate(levels)}
    spelt = (exact.get(level_of(cell, True), exact.get(level_of(cell))) for cell in cells)
    pairs = zip(cells, spelt, strict=True)
    return [by_key.get(key_of(cell), unknown) if place is None else place for cell, place in pairs]


def number_cells(table: Table, levels: Sequence[Sequence[Level]], advice: str) -> np.ndarray:
    """Each cell's place among its column's ``levels``, as uint8; refuses any other value."""
    unknown = MISSING_LEVEL - 1
    plain, shared = table.plain(), [key_of(level) for level in levels[0]]
    is_simple = len(set(shared)) == len(shared) <= 8 and len(set(map(tuple, levels))) == 1
    if plain is not None and is_simple:
        codes = np.full(plain.shape, unknown, np.uint8)
        for place, key in enumerate(shared):
            if isinstance(key, float):
                same = plain == (int(key) if key.is_integer() else key)
                codes -= same.view(np.uint8) * np.uint8(unknown - place)
        if plain.dtype.kind == "f":
            codes += np.isnan(plain)
    else:
        codes = np.empty(table.cells.shape, np.uint8)
        for position, column in enumerate(levels):
            index, distinct = factorize(table.column(position))
            lookup = [*_places(distinct, column, unknown), MISSING_LEVEL]
            codes[:, position] = np.array(lookup, np.uint8)[index]
    if (bad := codes == unknown).any():
        known = listing(levels[np.argwhere(bad)[0][1]])
        table.refuse(bad, f"which is not among its values at fit ({known}). {advice}")
    return codes
