"""Whether a predictor is a number, a category or a date."""

import re
from collections.abc import Collection
from functools import partial

from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.dates import Days, Readings, are_dates, is_typed
from bayes_models.inputs.levels import Found, Labels, find_levels, merge_levels
from bayes_models.inputs.spellings import Level, key_of
from bayes_models.inputs.table import Table

MOST_DUMMY_LEVELS = 50  # text with more is likelier an ID than a factor
# Such as 1,5 or $12 or 30%: a number that failed to parse, not a category.
_DRESSED_NUMBER = re.compile(r"[-+\u2212($€£ ]*\d[\d.,' ]*[%)$€£-]?")


def learn_kinds(
    tables: Blocks[Table], header: Table, factors: Collection[str] = ()
) -> tuple[tuple[Labels, ...], tuple[str, ...], tuple[Days, ...]]:
    """Each column's levels (none for a number or a date), merged spellings, and the dates. The
    ``factors`` have levels even if they are numbers."""
    levels, merges, days = list[Labels](), list[str](), list[Days]()
    is_plain = header.rows(slice(0)).plain() is not None
    for place, found in enumerate(tables.reduce(partial(_text_levels, factors), merge_levels)):
        name, own, merged = header.columns.names[place], tuple[Level, ...](), list[str]()
        column = None if is_plain or name in factors else header.rows(slice(0)).column(place)
        if column is not None and column.dtype.kind == "m":
            days.append(Days(place))
        elif column is not None and (is_typed(column) or _holds_dates(found)):
            readings = tables.reduce(partial(_readings, place), Readings.merge)
            days.append(Days.of(place, name, readings))
        else:
            own, merged = _dummy_levels(name, found, name in factors)
        levels.append(own)
        merges += merged
    return tuple(levels), tuple(merges), tuple(days)


def _holds_dates(found: Found) -> bool:
    return not found.declared and are_dates(found.cells)


def _readings(place: int, table: Table) -> Readings:
    return Readings.of(table.column(place))


def _text_levels(factors: Collection[str], table: Table) -> list[Found]:
    """The values of those columns that may be categories."""
    found = [Found()] * len(table.columns.names)
    if table.plain() is None or factors:
        for position, name in enumerate(table.columns.names):
            if name in factors or table.column(position).dtype.kind not in "biufmM":
                found[position] = find_levels(table.take([position]))[0]
    return found


def is_numeric(found: Found) -> bool:
    """Numbers with a word or two among them are a faulty numeric column, refused when read."""
    keys = set(map(key_of, found.cells))
    n_words = sum(isinstance(key, str) and not _DRESSED_NUMBER.fullmatch(key) for key in keys)
    return not found.declared and (n_words == 0 or len(keys) > 2 * n_words)


def _dummy_levels(name: str, found: Found, is_factor: bool) -> tuple[Labels, list[str]]:
    if is_numeric(found) and not is_factor:
        return (), []
    if len(set(map(key_of, found.cells))) > MOST_DUMMY_LEVELS:
        raise ValueError(
            f"Column {name!r} has more than {MOST_DUMMY_LEVELS} distinct values as its levels, "
            f"such as {max(found.cells, key=str)!r}. Leave it out if it is an ID, or make it "
            "numeric."
        )
    return found.levels(name)
