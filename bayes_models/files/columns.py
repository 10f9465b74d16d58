"""From a grid of text to named columns of numbers, dates and words."""

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute as pc

from bayes_models.files import footer
from bayes_models.files.contents import Contents
from bayes_models.files.form import FileFormat
from bayes_models.files.grid import Grid
from bayes_models.files.header import Header
from bayes_models.files.numbers import read_numbers
from bayes_models.inputs import dates

# What a spreadsheet would run is written behind an apostrophe, which is no part of the value.
_DEFUSED = r"^'(\s*[-=+@])"


def read_columns(header: Header, grid: Grid, sep: str, form: FileFormat) -> Contents:
    names = [*header.names, *[""] * grid.width][: grid.width]
    is_used = grid.is_filled.any(axis=1) | np.array(names, object).astype(bool)
    grid, places = grid.only(is_used), np.flatnonzero(is_used)
    names = [names[at] if header.is_found else f"x{n}" for n, at in enumerate(places)]
    if grid.width and form.skip_footer is None:
        grid = footer.without_footnotes(grid)
    is_data = grid.is_filled.any(axis=0)
    rows = np.flatnonzero(is_data)
    is_data[rows[: form.skip_under_header or 0]] = False
    is_data[rows[::-1][: form.skip_footer or 0]] = False
    if not is_data.any():
        raise ValueError("it has no rows of data.")
    _check_names(names, places, header, form)
    if form.header is None:  # files that were joined end to end
        repeats = np.flatnonzero(grid.laid_out(_equal_to_names(grid, names)).all(axis=0))
        is_data[repeats] = False
    grid, names = grid.only(rows=is_data), _undefused(pa.array(names, pa.string())).to_pylist()
    read = partial(_values, names=names, sep=sep, form=form)
    if form.skip_footer is not None or grid.height < 3:
        return _contents(read(grid), grid)
    is_last, label = np.arange(grid.height) == grid.height - 1, footer.summary_label(grid)
    values = read(grid)
    if footer.is_total(values[:-1], values[-1:], label, form):
        return _contents(read(grid := grid.only(rows=~is_last)), grid)
    return _contents(values, grid)


def _equal_to_names(grid: Grid, names: list[str]) -> pa.Array:
    if not pc.any(pc.equal(grid.column(grid.width - 1), names[-1])).as_py():
        return pa.array(np.zeros(len(grid.cells), bool))
    return pc.equal(grid.cells, pa.array(names).take(np.arange(grid.width).repeat(grid.height)))


def _check_names(names: list[str], places: np.ndarray, header: Header, form: FileFormat) -> None:
    advice = (
        f"If row {header.last} is not the header, pass {form.option('skip_rows')} with the number "
        f"of rows above it; for another separator, {form.option('sep')}."
    )
    if "" in names[1:]:
        raise ValueError(f"column {places[names.index('', 1)] + 1} has no name. {advice}")
    if any(header.names[len(places) and places[-1] + 1 :]):
        raise ValueError(f"the header has more names than the rows have cells. {advice}")
    if (commonest := Counter(names).most_common(1)[0])[1] > 1:
        raise ValueError(f"it has the column name {commonest[0]!r} twice. Rename one.")


def _undefused(cells: pa.Array) -> pa.Array:
    if not pc.any(pc.starts_with(cells, "'")).as_py():
        return cells
    return pc.replace_substring_regex(cells, _DEFUSED, r"\1")


def _values(grid: Grid, names: list[str], sep: str, form: FileFormat) -> pd.DataFrame:
    cells = _undefused(grid.cells)
    is_missing = pc.is_in(pc.utf8_lower(cells), pa.array(form.missing_words, cells.type))
    if pc.any(is_missing).as_py():
        cells = pc.if_else(is_missing, None, cells)
    columns = read_numbers(replace(grid, cells=cells), names, sep, form)
    values = pa.table(columns, names).to_pandas()
    for place, column in enumerate(columns):
        if column.type == cells.type and _begins_with_date(column):
            read = dates.read_if_clear(values.iloc[:, place], form.dates)
            values.isetitem(place, read)
    return values


def _begins_with_date(column: pa.Array) -> bool:
    return any(dates.is_date(cell.as_py()) for cell in column.drop_null()[:1])


def _contents(values: pd.DataFrame, grid: Grid) -> Contents:
    def written(names: list[str]) -> pd.DataFrame:
        if not names:
            return values[[]]
        return pa.table([*map(grid.column, values.columns.get_indexer(names))], names).to_pandas()

    return Contents(values, written)
