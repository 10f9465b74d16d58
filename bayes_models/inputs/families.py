"""Which distribution each column of a mixed table has: as it is declared, or by its type."""

import operator
from collections.abc import Mapping
from numbers import Integral

import numpy as np
import pandas as pd

from bayes_models.inputs import dates
from bayes_models.inputs.data import Chunk
from bayes_models.inputs.items import chunk_rows
from bayes_models.inputs.kinds import is_numeric
from bayes_models.inputs.levels import Found, find_levels, merge_levels
from bayes_models.inputs.source import Source, rows_per_block
from bayes_models.inputs.spellings import key_of
from bayes_models.inputs.table import Table
from bayes_models.support.options import listing

ITEMS = ("bernoulli", "categorical", "ordinal")


def declared_families(family: object, X: Table) -> dict[str, object]:
    """By the name of the column. A key may also be its position."""
    names = X.columns.names
    if not isinstance(family, Mapping):
        return {} if family is None else dict.fromkeys(names, family)
    found = {}
    for key, value in family.items():
        is_position = isinstance(key, Integral) or str(key).isdecimal()
        if str(key) not in names and not (is_position and 0 <= int(key) < len(names)):
            raise ValueError(f"family names {key!r}, but X's columns are {listing(names, 20)}.")
        found[str(key) if str(key) in names else names[int(key)]] = value
    return found


def learn_families(
    source: Source, declared: Mapping[str, object]
) -> tuple[dict[str, object], dict[str, Found]]:
    """The family of every column in order, and the values of each item."""
    X, families = source.header.X.rows(slice(0)), dict(declared)
    names = X.columns.names
    open_places = [at for at, name in enumerate(names) if name not in declared]
    is_plain = X.plain() is not None
    if numeric := [at for at in open_places if is_plain or X.column(at).dtype.kind == "f"]:
        chunks = source.chunks(rows_per_block(len(numeric)))
        measured = chunks.reduce(lambda chunk: _are_measured(chunk, numeric), operator.or_)
        families |= {names[at]: "gaussian" for at in np.array(numeric)[measured]}
    places = [at for at, name in enumerate(names) if families.get(name, ITEMS[0]) in ITEMS]
    tables = source.chunks(chunk_rows(len(names))).map(lambda chunk: chunk.X.take(places))
    found = dict(
        zip(places, tables.reduce(find_levels, merge_levels) if places else [], strict=True)
    )
    for at in (at for at in places if names[at] not in families):
        families[names[at]] = _by_type(names[at], X.column(at), found[at])
    if unclear := [name for name in names if families[name] is None]:
        raise ValueError(
            f"The column(s) {listing(unclear, 20)} hold whole numbers, which could be codes, "
            f'counts or measurements. Say which, as in family={{{unclear[0]!r}: "gaussian"}} '
            '(--family on the command line): "categorical" or "ordinal" for codes, "poisson" or '
            '"negative_binomial" for counts, "gaussian" or "student_t" for measurements.'
        )
    return {name: families[name] for name in names}, {names[at]: found[at] for at in places}


def _are_measured(chunk: Chunk, places: list[int]) -> np.ndarray:
    """A quick way to tell most measurements: fractions, in more than two values."""
    numbers = chunk.X.take(places).numbers()
    low, high = np.fmin.reduce(numbers, initial=np.inf), np.fmax.reduce(numbers, initial=-np.inf)
    is_between = (numbers > low) & (numbers < high)
    return is_between.any(axis=0) & (numbers > np.floor(numbers)).any(axis=0)


def _by_type(name: str, column: pd.Series, found: Found) -> str | None:
    if column.dtype.kind == "m" or dates.is_typed(column) or dates.are_dates(found.cells):
        raise ValueError(
            f"Column {name!r} holds dates or times. Pass it in covariates, make it a number of "
            "days or leave it out."
        )
    keys = [key for key in map(key_of, found.cells) if isinstance(key, float)]
    if len(found.cells) > 2 and len(set(keys)) > 2 and is_numeric(found):
        has_word = len(keys) < len(found.cells)  # which reading it as numbers then names
        return None if all(map(float.is_integer, keys)) and not has_word else "gaussian"
    n_levels = len(found.levels(name)[0])
    if n_levels > 2 and getattr(column.dtype, "ordered", False):
        return "ordinal"
    return "bernoulli" if n_levels == 2 else "categorical"
