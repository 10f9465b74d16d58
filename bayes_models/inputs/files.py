"""CSV, TSV and Parquet files as people save them, for the command line.

Where a file could be read in two ways, the error names the option that settles it.
"""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute as pc
from pyarrow import csv as arrow_csv

from bayes_models.options import listing

_MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", ".", "?", "-")
_DECIMAL_COMMA = r"^[+-]?\d*,\d+([eE][+-]?\d+)?$"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2},\d{3}$"
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|index|key)|id[\W_].*|row|case|subject|respondent|participant|#|)|.*[a-z]I[dD]"
)
_SKIP_ADVICE = "If lines stand above the header, pass --skip-rows; for another separator, --sep."


@dataclass(frozen=True)
class FileFormat:
    sep: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    skip_rows: int = 0
    header: str | None = None
    na: tuple[str, ...] = ()


def read_table(path: Path, form: FileFormat) -> pd.DataFrame:
    if path.suffix.lower() in (".parquet", ".pq"):
        frame = pd.read_parquet(path)
        frame = frame.reset_index(drop=not any(frame.index.names))
    else:
        try:
            frame = _read_text(path, form)
        except (UnicodeError, LookupError) as error:
            raise ValueError(
                f"{path.name} is not {form.encoding} text. Pass its encoding (--encoding cp1252 or "
                "utf-16), or save it as CSV or Parquet."
            ) from error
    if frame.empty:
        raise ValueError(f"{path.name} has no rows of data.")
    numbers = pd.to_numeric(pd.Series(form.na, dtype=object), errors="coerce").dropna()
    return frame.mask(frame.isin([*form.na, *numbers])) if form.na else frame


def _read_text(path: Path, form: FileFormat) -> pd.DataFrame:
    with path.open(encoding=form.encoding, newline="") as file:
        first = next(
            (line for line in islice(file, form.skip_rows, None) if line.strip("\ufeff\r\n\t ,;")),
            "",
        )
    if not first:
        return pd.DataFrame()
    unquoted = re.sub(r'"[^"]*"', "", first)
    sep = {"tab": "\t", r"\t": "\t"}.get(form.sep or "", form.sep) or max(
        "\t;,|", key=unquoted.count
    )
    sep = sep if form.sep or sep in unquoted else ","
    if len(sep) != 1:
        raise ValueError(f"--sep must be one character or the word tab, not {sep!r}.")
    places = [str(place) for place in range(len(next(csv.reader([first], delimiter=sep))))]
    try:
        table = arrow_csv.read_csv(
            path,
            arrow_csv.ReadOptions(
                skip_rows=form.skip_rows, column_names=places, encoding=form.encoding
            ),
            arrow_csv.ParseOptions(
                delimiter=sep, newlines_in_values=True, invalid_row_handler=_skip_if_blank
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if "UTF8" in str(error):
            raise UnicodeError from error
        raise ValueError(f"{path.name}: {str(error)[:160]}. {_SKIP_ADVICE}") from error

    columns = [pc.utf8_trim_whitespace(column) for column in table.columns]
    filled = np.array([pc.not_equal(column, "").to_numpy() for column in columns])
    rows = pa.array(filled.any(axis=0))
    columns = [
        column.filter(rows)
        for column, used in zip(columns, filled.any(axis=1), strict=True)
        if used
    ]
    names = [f"x{place}" for place in range(len(columns))]
    if form.header != "no":
        names, columns = (
            [column[0].as_py() for column in columns],
            [column[1:] for column in columns],
        )
        _check_header(path, names, columns, form)
    missing = pa.array([*_MISSING, *(code.lower() for code in form.na)])
    columns = [
        pc.if_else(pc.is_in(pc.utf8_lower(column), missing), None, column) for column in columns
    ]
    comma = form.decimal == "," or (
        form.decimal is None and _has_decimal_commas(names, columns, sep)
    )
    return pa.table([_typed(column, comma) for column in columns], names).to_pandas()


def _skip_if_blank(row: Any) -> str:
    return "error" if row.text.strip("\t ,;") else "skip"


def _check_header(path: Path, names: list[str], columns: list[Any], form: FileFormat) -> None:
    if "" in names[1:]:
        raise ValueError(
            f"{path.name}: column {names.index('', 1) + 1} has no name. {_SKIP_ADVICE}"
        )
    like_data = (
        re.fullmatch(r"[+-]?[\d.,]+(e[+-]?\d+)?", name, re.I)
        or name.lower() in _MISSING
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


def _has_decimal_commas(names: list[str], columns: list[Any], sep: str) -> bool:
    doubtful = None
    for name, column in zip(names, columns, strict=True):
        if not pc.any(pc.match_substring(column, ",")).as_py():
            continue
        numbers = column.filter(pc.match_substring_regex(column, _DECIMAL_COMMA))
        if len(numbers) and (
            sep == ";" or not pc.all(pc.match_substring_regex(numbers, _THOUSANDS)).as_py()
        ):
            return True
        doubtful = (name, numbers[0].as_py()) if len(numbers) else doubtful
    if doubtful:
        raise ValueError(
            "Column {!r} holds {!r}, whose comma could mark decimals or thousands. Pass "
            "--decimal , or save the numbers without separators.".format(*doubtful)
        )
    return False


def _typed(column: Any, decimal_comma: bool) -> Any:
    """Numbers if every cell is one, else the text as it stands. Codes such as 007 stay text."""
    if pc.any(pc.match_substring_regex(pc.unique(column), r"^0\d")).as_py():
        return column
    numbers = column
    if decimal_comma:  # a point can then only be a thousands mark: spoil it, so that it is refused
        numbers = pc.replace_substring(pc.replace_substring(column, ".", "'"), ",", ".")
    for kind in (pa.int64(), pa.float64()):
        try:
            return numbers.cast(kind)
        except pa.ArrowInvalid:
            continue
    return (
        numbers
        if decimal_comma and pc.any(pc.match_substring_regex(column, r"^[+-]?\d+\.\d{3}")).as_py()
        else column
    )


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
    if len(values) < 8 or not values.is_unique:
        return False
    if numeric:
        return bool(np.ptp(values) < 1.2 * len(values) or values.is_monotonic_increasing)
    return (
        not values.astype(str).str.contains(r"^\W*\d[\d\W]*$").all()
        or values.is_monotonic_increasing
    )


def csv_text(frame: pd.DataFrame) -> str:
    """CSV in which no text can run as a spreadsheet formula."""

    def defused(cell: Any) -> Any:
        return (
            f"'{cell}"
            if isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@"))
            else cell
        )

    safe = frame.apply(
        lambda column: column if column.dtype.kind in "biuf" else column.astype(object).map(defused)
    )
    return (
        safe.rename(columns=defused)
        .to_csv(index=False, lineterminator="\r\n")
        .replace("\r\n", "\n")
    )
