"""Read any kind of file by its ending."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa

from bayes_models.files.columns import read_columns
from bayes_models.files.contents import Contents
from bayes_models.files.delimited import read_delimited
from bayes_models.files.form import FileFormat
from bayes_models.files.grid import require_room
from bayes_models.support.aliases import FilePath

_KINDS = dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "a workbook")
_KINDS |= {
    ".sav": "SPSS",
    ".zsav": "SPSS",
    ".dta": "Stata",
    ".parquet": "Parquet",
    ".pq": "Parquet",
}
_LAYOUT = ("decimal", "dates", "header", "skip_rows", "skip_under_header", "skip_footer")
_OPTIONS = {"text": ("sep", "encoding", *_LAYOUT), "a workbook": ("sheet", *_LAYOUT)}
_OPTIONS |= {"SPSS": ("encoding",), "Stata": ("encoding",)}


def read_table(
    path: FilePath,
    *,
    sheet: str | None = None,
    labels: bool = True,
    na: str | float | Iterable[str | float] = (),
    usual_na: bool = True,
    sep: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    encoding: str | None = None,
    header: bool | None = None,
    skip_rows: int = 0,
    skip_under_header: int | None = None,
    skip_footer: int | None = None,
) -> pd.DataFrame:
    """Read a CSV, Excel, SPSS, Stata or Parquet file, as the command line does.

    Titles, separators and the spelling of numbers and dates are worked out from the file. Where
    that cannot be done, the error names the option to pass.

    Parameters
    ----------
    path : str or Path
        Its ending gives its kind. An unknown one is delimited text.
    sheet : str, optional
        The name of a workbook's sheet.
    labels : bool
        Value labels become ordered categories. Without, the columns keep their numeric codes.
    na, usual_na
        More codes for a missing cell; and whether ``NA``, ``?`` and the like are such codes.
    sep, decimal, dates, encoding : str, optional
        The separator; ``"."`` or ``","``; ``"dmy"``, ``"mdy"`` or ``"ymd"``; by default UTF-8.
    header : bool, optional
        Whether the first row holds the column names.
    skip_rows, skip_under_header, skip_footer : int, optional
        Rows to leave out: above the header, under it, and at the end.

    Returns
    -------
    DataFrame
    """
    codes = list(map(str, na if isinstance(na, Iterable) and not isinstance(na, str) else [na]))
    skips = skip_rows, skip_under_header, skip_footer
    sheet = None if sheet is None else str(sheet)
    form = FileFormat(sheet, sep, decimal, dates, encoding, header, *skips, codes, usual_na)
    contents = read_contents(Path(path), form)
    return contents.values if labels else contents.numbers(list(contents.values))


def read_contents(path: Path, form: FileFormat) -> Contents:
    path = path.expanduser()
    kind = "Parquet" if path.is_dir() else _KINDS.get(path.suffix.lower(), "text")
    for name in {name for names in _OPTIONS.values() for name in names}:
        if name not in _OPTIONS.get(kind, ()) and getattr(form, name) != getattr(FileFormat, name):
            raise ValueError(f"{form.option(name)} does not apply to {path.name}, which is {kind}.")
    size = path.stat().st_size
    try:
        require_room(size)
        contents = _read(path, kind, form)
    except KeyboardInterrupt, SystemExit, MemoryError, PermissionError, Warning:
        raise
    except BaseException as error:  # each parser has its own, and a Rust panic is no Exception
        if type(error) is ValueError:
            raise ValueError(f"{path.name}: {error}") from error
        if kind == "text" and not isinstance(error, pa.ArrowInvalid):
            raise
        raise ValueError(
            f"{path.name} cannot be read as {kind}: it is damaged, or has the wrong ending "
            f"({' '.join(str(error).split())[:160]})."
        ) from error
    if (values := contents.values).empty:
        raise ValueError(f"{path.name}: it has no rows of data.")
    if not form.na:
        return contents
    numbers = pd.to_numeric(pd.Series(form.na, dtype=object), errors="coerce").dropna()
    return replace(contents, values=values.mask(values.isin([*form.na, *numbers])))


def _read(path: Path, kind: str, form: FileFormat) -> Contents:
    if kind == "text":
        return read_columns(*read_delimited(path, form), form)
    if kind == "Parquet":
        values = pd.read_parquet(path)
        is_named = any(name and not str(name).startswith("__") for name in values.index.names)
        return Contents.typed(values.reset_index(drop=not is_named).rename(columns=str))
    if kind == "a workbook":
        from bayes_models.files.workbooks import read_sheet

        return read_columns(*read_sheet(path, form), "", form)
    from bayes_models.files.labelled import read_labelled

    return read_labelled(path, form)
