"""Find the distinct values of each column, and number cells by them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayes_models.inputs.data import MISSING_LEVEL
from bayes_models.inputs.table import Table, factorize
from bayes_models.options import listing

type Level = bool | int | float | str
type Key = float | str
type Levels = dict[Key, Level]

MOST_LEVELS = 250


def key_of(cell: Any) -> Key | None:
    """What a cell means once case, spaces and type are set aside; None for a missing cell."""
    if isinstance(cell, bool | np.bool_):
        return float(cell)
    text = " ".join(str(cell).split()).casefold()
    try:
        number = float(text)
    except ValueError:
        return text or None
    return None if np.isnan(number) else number


def sort_key(key: Key) -> tuple[bool, Key]:
    return isinstance(key, str), key


def _level_of(cell: Any) -> Level:
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if isinstance(cell, float) and cell.is_integer():
        return int(cell)
    return cell if isinstance(cell, int | float) else " ".join(str(cell).split())


def _levels_in(cells: Sequence[Any] | np.ndarray) -> Levels:
    found: Levels = {}
    for cell in cells[: 4 * MOST_LEVELS]:
        if (key := key_of(cell)) is not None:
            found = _with_level(found, key, _level_of(cell))
    return found


def _with_level(found: Levels, key: Key, level: Level) -> Levels:
    # Of several spellings keep the same one whatever the order of the rows.
    found[key] = min(found.get(key, level), level, key=str)
    return found


def find_levels(table: Table) -> list[Levels]:
    """Each column's distinct values: all of them, or enough to show that they are too many."""
    plain = table.plain()
    if plain is None or len(plain) == 0:
        columns = (table.column(position) for position in range(table.cells.shape[1]))
        return [_levels_in(np.asarray(factorize(column)[1], dtype=object)) for column in columns]
    low, high = np.fmin.reduce(plain), np.fmax.reduce(plain)
    between = ((plain > low) & (plain < high)).any(axis=0)
    extremes = list(zip(low.tolist(), high.tolist(), strict=True))
    by_extremes = {pair: _levels_in(pair) for pair in set(extremes)}
    return [
        _levels_in(pd.unique(plain[:, position])) if between[position] else by_extremes[pair]
        for position, pair in enumerate(extremes)
    ]


def merge_levels(left: list[Levels], right: list[Levels]) -> list[Levels]:
    merged = []
    for ours, theirs in zip(left, right, strict=True):
        if ours != theirs and len(ours) <= MOST_LEVELS:
            ours = dict(ours)
            for key, level in theirs.items():
                _with_level(ours, key, level)
        merged.append(ours)
    return merged


def number_cells(table: Table, levels: Sequence[Sequence[Level]], advice: str) -> np.ndarray:
    """Each cell's place among its column's ``levels``, as uint8; refuses any other value."""
    unknown = MISSING_LEVEL - 1
    keys = {column: tuple(map(key_of, column)) for column in set(map(tuple, levels))}
    plain = table.plain()
    if plain is not None and len(keys) == 1 and len(shared := next(iter(keys.values()))) <= 8:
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
            places = {key: place for place, key in enumerate(keys[tuple(column)])}
            places[None] = MISSING_LEVEL
            index, distinct = factorize(table.column(position))
            lookup = [places.get(key_of(cell), unknown) for cell in distinct]
            codes[:, position] = np.array([*lookup, MISSING_LEVEL], np.uint8)[index]
    if (bad := codes == unknown).any():
        known = listing(levels[np.argwhere(bad)[0][1]])
        table.refuse(bad, f"which is not among its values at fit ({known}). {advice}")
    return codes
