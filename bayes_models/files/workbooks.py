"""Excel and OpenDocument workbooks. A sheet is read as text, so it meets the same rules as CSV."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetVisibleEnum

from bayes_models.files.form import FileFormat
from bayes_models.files.grid import Grid, require_room
from bayes_models.files.header import Header, Row, find_header, head_of
from bayes_models.support.options import listing, warn

_DWARFS = 4  # data have at least so many times the cells of their codebook
_BYTES_AS_OBJECT = 32


def read_sheet(path: Path, form: FileFormat) -> tuple[Header, Grid]:
    with CalamineWorkbook.from_path(path) as book:
        sheet = _choose(book, form)
        n_rows, width = (1 + last for last in sheet.end or (-1, -1))
        require_room(_BYTES_AS_OBJECT * n_rows * width, n_rows * width)
        cells: list = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    numbered = enumerate(cells[form.skip_rows :], form.skip_rows + 1)
    if not (head := head_of(Row(list(map(_text, row)), at, at) for at, row in numbered)):
        raise ValueError("it has no rows of data.")
    header = find_header(head, width, form)
    columns = list(zip(*cells[header.last :], strict=True)) or [()] * width
    is_typed = np.array([[type(cell) in (int, float) for cell in each] for each in columns], bool)
    texts = (pa.chunked_array([list(map(_text, each))], pa.large_string()) for each in columns)
    return header, Grid.of(texts, is_typed)


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return cell.value if isinstance(cell, CellError) else str(cell)


def _choose(book: CalamineWorkbook, form: FileFormat) -> CalamineSheet:
    load = partial(book.get_sheet_by_name, load_merged_cells=False)
    advice = f"Choose among {listing(book.sheet_names, 12)} with {form.option('sheet')}."
    if form.sheet is not None:
        alike = [name for name in book.sheet_names if name.lower() == form.sheet.strip().lower()]
        if not alike:
            raise ValueError(f"it has no sheet {form.sheet!r}. {advice}")
        return load(alike[0])
    shown = (each for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible)
    sheets = [load(each.name) for each in shown]
    tables = [sheet for sheet in sheets if min(sheet.width, sheet.height) > 1]
    if not (tables := tables or [sheet for sheet in sheets if sheet.height]):
        raise ValueError("it has no rows of data.")
    first, *others = (sheet.width * sheet.height for sheet in tables)
    if others and first < _DWARFS * max(others):
        raise ValueError(f"several of its sheets hold a table. {advice}")
    if others:
        warn(f"Sheet {tables[0].name!r}, the first and by far the largest, is read. {advice}")
    return tables[0]
