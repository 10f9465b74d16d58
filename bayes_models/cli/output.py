"""What the commands write."""

import io
import re
import sys
from pathlib import Path

import pandas as pd

from bayes_models.support.atomic_files import write_whole

_PLAIN_NUMBER = re.compile(r"[+-]?\d*[.,]?\d+([eE][+-]?\d+)?")
_MOST_ROWS_SHOWN = 80  # about two screens


def show(table: pd.DataFrame) -> None:
    print(table.to_string(float_format="{:.4g}".format, max_rows=_MOST_ROWS_SHOWN, min_rows=30))


def _defused(cell: object) -> object:
    starts_formula = isinstance(cell, str) and cell.lstrip().startswith(tuple("=+-@"))
    return f"'{cell}" if starts_formula and not _PLAIN_NUMBER.fullmatch(str(cell)) else cell


def write_csv(table: pd.DataFrame, path: Path | None) -> None:
    """The same UTF-8 to a file or to standard output. No text in it can run as a formula."""
    safe = table.apply(lambda c: c if c.dtype.kind in "biufM" else c.astype(object).map(_defused))
    text = safe.rename(columns=_defused).to_csv(index=False, lineterminator="\r\n")
    if path is not None:
        return write_whole(path, text.encode())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    return print(text, end="")
