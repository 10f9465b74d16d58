"""CSV, TSV and Parquet files as people save them, for the command line.

Where a file could be read in two ways, the error names the option that settles it.
"""

import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, compress, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute as pc
from pyarrow import csv as arrow_csv

from bayes_models.support.options import listing

type Column = pa.ChunkedArray

_MISSING = ("na", "n/a", "#n/a", "<na>", "nan", "null", ".", "?")
_FRACTION = r"^[+-]?\d*[{}]\d+([eE][+-]?\d+)?$"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_PLAIN_NUMBER = re.compile(r"[+-]?\d*[.,]?\d+([eE][+-]?\d+)?")
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|index|key)|id[\W_].*|row|case|subject|respondent|participant|#|)|.*[a-z]I[dD]"
)
_SKIP_ADVICE = "If lines stand above the header, pass --skip-rows; for another separator, --sep."
# So many whole numbers that never repeat are no chance, and are an ID if they skip few values.
_LEAST_IDS, _ID_SPAN = 8, 1.2


@dataclass(frozen=True)
class FileFormat:
    sep: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    skip_rows: int = 0
    header: str | None = None
    na: Sequence[str] = ()
    usual_na: bool = True


class Contents(NamedTuple):
    """``values`` are numbers wherever a column reads as such. ``text`` is the cells as written,
    for what must not be reinterpreted: group labels, and columns that are only passed along."""

    values: pd.DataFrame
    text: pd.DataFrame


def read_table(path: Path, form: FileFormat) -> Contents:
    if path.suffix.lower() in (".parquet", ".pq"):
        values = pd.read_parquet(path)
        values = text = values.reset_index(drop=not any(values.index.names))
    else:
        try:
            values, text = _read_text(path, form)
        except (UnicodeError, LookupError) as error:
            raise ValueError(
                f"{path.name} is not {form.encoding} text. Pass its encoding (--encoding cp1252 or "
                "utf-16), or save it as CSV or Parquet."
            ) from error
    if values.empty:
        raise ValueError(f"{path.name} has no rows of data.")
    numbers = pd.to_numeric(pd.Series(form.na, dtype=object), errors="coerce").dropna()
    return Contents(values.mask(values.isin([*form.na, *numbers])) if form.na else values, text)


def _read_text(path: Path, form: FileFormat) -> Contents:
    if form.skip_rows < 0:
        raise ValueError("--skip-rows cannot be negative.")
    with path.open(encoding=form.encoding, newline="") as file:
        lines = islice(file, form.skip_rows, None)
        first = next((line for line in lines if line.strip("\ufeff\r\n\t ,;")), "")
    if not first:
        return Contents(pd.DataFrame(), pd.DataFrame())
    unquoted = re.sub(r'"[^"]*"', "", first)
    sep = next((mark for mark in "\t;,|" if mark in unquoted), ",")
    sep = {None: sep, "tab": "\t", r"\t": "\t"}.get(form.sep) or str(form.sep)
    if len(sep) != 1:
        raise ValueError(f"--sep must be one character or the word tab, not {sep!r}.")
    places = [str(place) for place in range(len(next(csv.reader([first], delimiter=sep))))]
    try:
        read = arrow_csv.ReadOptions(skip_rows=form.skip_rows, column_names=places)
        parse = arrow_csv.ParseOptions(delimiter=sep, newlines_in_values=True)
        read.encoding, parse.invalid_row_handler = form.encoding, _skip_if_blank
        as_text = arrow_csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string()))
        table = arrow_csv.read_csv(path, read, parse, as_text)
    except pa.ArrowInvalid as error:
        if "UTF8" in str(error):
            raise UnicodeError from error
        _check_quotes(path, form, sep, len(places))
        raise ValueError(f"{path.name}: {str(error)[:160]}. {_SKIP_ADVICE}") from error
    if any(pc.any(pc.match_substring_regex(column, "[\r\n]")).as_py() for column in table.columns):
        _check_quotes(path, form, sep, len(places))

    columns = [pc.utf8_trim_whitespace(column) for column in table.columns]
    filled = np.array([pc.not_equal(column, "").to_numpy() for column in columns])
    rows = pa.array(filled.any(axis=0))
    columns = [column.filter(rows) for column in compress(columns, filled.any(axis=1))]
    names = [f"x{place}" for place in range(len(columns))]
    if form.header != "no":
        names, columns = [each[0].as_py() for each in columns], [each[1:] for each in columns]
        _check_header(path, names, columns, form)
    present = [_without_missing(column, form) for column in columns]
    comma = (form.decimal or _decimal_mark(names, present, sep)) == ","
    typed = [_typed(column, comma) for column in present]
    return Contents(pa.table(typed, names).to_pandas(), pa.table(columns, names).to_pandas())


def _check_quotes(path: Path, form: FileFormat, sep: str, width: int) -> None:
    """Arrow lets a quote that is never closed take in the rows below it, up to the next quote."""

    def holds_rows(cell: str) -> bool:
        below = [line for line in cell.splitlines()[1:] if line.strip()]
        return width > 2 and bool(below) and all(line.count(sep) == width - 1 for line in below)

    with path.open(encoding=form.encoding, newline="") as file:
        # The blank line at the end makes a quote that opens on the last line span two.
        lines = chain(islice(file, form.skip_rows, None), ["\n"])
        records, line = csv.reader(lines, delimiter=sep, strict=True), 1
        while True:
            try:
                is_open = any(map(holds_rows, next(records)))
            except StopIteration:
                return
            except csv.Error:
                is_open = records.line_num > line
            if is_open:
                raise ValueError(
                    f"{path.name}: a quote opens on line {form.skip_rows + line} and is not "
                    "closed, so it takes in the lines below. Close it or remove it."
                )
            line = records.line_num + 1


def _without_missing(column: Column, form: FileFormat) -> Column:
    codes = ["", *(_MISSING if form.usual_na else ()), *(code.lower() for code in form.na)]
    return pc.if_else(pc.is_in(pc.utf8_lower(column), pa.array(codes)), None, column)


def _skip_if_blank(row: arrow_csv.InvalidRow) -> str:
    return "error" if row.text.strip("\t ,;") else "skip"


def _check_header(path: Path, names: list[str], columns: list[Column], form: FileFormat) -> None:
    if "" in names[1:]:
        raise ValueError(
            f"{path.name}: column {names.index('', 1) + 1} has no name. {_SKIP_ADVICE}"
        )
    like_data = (
        _PLAIN_NUMBER.fullmatch(name)
        or name.lower() in ("", *_MISSING)
        or name in column[:1000].to_pylist()
        for name, column in zip(names, columns, strict=True)
    )
    if form.header is None and all(like_data):
        raise ValueError(
            f"The first row of {path.name} looks like data ({listing(names, 3)}). Pass "
            "--header no, or --header yes if those are the column names."
        )
    if len(set(names)) < len(names):
        raise ValueError(
            f"{path.name} has the column name {max(names, key=names.count)!r} twice. Rename one."
        )


def _decimal_mark(names: list[str], columns: list[Column], sep: str) -> str:
    """A number such as 0,5 settles it; 1,200 does not, and nor does 1.200 between semicolons."""
    doubts = []
    for mark in ",." if sep == ";" else ",":
        for name, column in zip(names, columns, strict=True):
            if not pc.any(pc.match_substring(column, mark)).as_py():
                continue
            numbers = column.filter(pc.match_substring_regex(column, _FRACTION.format(mark)))
            if not len(numbers):
                continue
            if pc.all(pc.match_substring_regex(numbers, _THOUSANDS)).as_py():
                doubts.append((name, numbers[0].as_py(), mark))
            elif all(doubted == mark for *_, doubted in doubts):
                return mark
    if doubts:
        raise ValueError(
            "Column {!r} holds {!r}, whose mark could be for decimals or for thousands. Pass "
            "--decimal {} if for decimals; else save the numbers without it.".format(*doubts[0])
        )
    return "."


def _typed(column: Column, decimal_comma: bool) -> Column:
    """Numbers if every cell is one, else the text as it stands. Codes such as 007 stay text."""
    if pc.any(pc.match_substring_regex(pc.unique(column), r"^0\d")).as_py():
        return column
    numbers = column
    if decimal_comma:  # a point before three digits then marks thousands
        numbers = pc.replace_substring_regex(column, r"\.(\d{3})\b", r"\1")
        numbers = pc.replace_substring(numbers, ",", ".")
        if pc.any(pc.match_substring_regex(column, r"\.(\d{1,2}|\d{4,})\b|^-?0\.")).as_py():
            numbers = column  # points that are not thousands: this column has its own decimals
    for kind in (pa.int64(), pa.float64()):
        try:
            return numbers.cast(kind)
        except pa.ArrowInvalid:
            continue
    return column


def find_columns(frame: pd.DataFrame, wanted: Iterable[str], option: str) -> list[str]:
    """The frame's own spelling of each wanted name; letter case matters only to break a tie."""
    found = []
    for name in wanted:
        alike = [column for column in frame if str(column).casefold() == name.strip().casefold()]
        if name not in frame and len(alike) != 1:
            raise ValueError(
                f"{option} names {name!r}, but the file's columns are {listing(frame.columns, 12)}."
            )
        found.append(name if name in frame else alike[0])
    return found


def looks_like_an_id(column: pd.Series) -> bool:
    """Named like an ID, or a running number, or text that never repeats."""
    values = column.dropna()
    numeric = values.dtype.kind in "iuf"
    if len(values) < 3 or (numeric and (values % 1).any()):
        return False
    if _ID_NAME.fullmatch(str(column.name)) and values.nunique() > 2:
        return True
    if len(values) < _LEAST_IDS or not values.is_unique:
        return False
    if numeric:
        return bool(np.ptp(values) < _ID_SPAN * len(values) or values.is_monotonic_increasing)
    is_worded = not values.astype(str).str.contains(r"^\W*\d[\d\W]*$").all()
    return is_worded or values.is_monotonic_increasing


def csv_text(frame: pd.DataFrame) -> str:
    """CSV in which no text can run as a spreadsheet formula."""

    def defused(cell: object) -> object:
        starts_formula = isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@"))
        return f"'{cell}" if starts_formula and not _PLAIN_NUMBER.fullmatch(str(cell)) else cell

    safe = frame.apply(lambda c: c if c.dtype.kind in "biuf" else c.astype(object).map(defused))
    return safe.rename(columns=defused).to_csv(index=False, lineterminator="\r\n")
