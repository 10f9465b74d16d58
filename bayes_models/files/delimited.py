"""CSV and its kin. Arrow parses the rows; Python's csv looks at the first, and explains a fault."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc
from pyarrow import csv as arrow_csv

from bayes_models.files.footer import is_footnote
from bayes_models.files.form import FileFormat
from bayes_models.files.grid import PADDING, Grid, require_room
from bayes_models.files.header import Header, Row, find_header, head_of

_SEPARATORS = "\t;,|"  # of two that fit alike, the later is likelier to stand inside a cell
_EXCELS_HINT = re.compile(rb'"?sep=([^\n])"?[,;\t]*\n', re.IGNORECASE)
_BLOCK_BYTES = 2**26  # Arrow refuses a longer row
_BLANK = PADDING + _SEPARATORS + '"'


def read_delimited(path: Path, form: FileFormat) -> tuple[Header, Grid, str]:
    """Also returns the separator."""
    text = _as_utf8(path, form)
    hint = _EXCELS_HINT.match(text)
    skipped = max(form.skip_rows, bool(hint))
    given = {"tab": "\t", r"\t": "\t"}.get(form.sep or "", form.sep or (hint and chr(hint[1][0])))
    if given and not (len(given) == 1 and given.isascii() and given not in '"\r\n'):
        raise ValueError(f"{form.option('sep')} must be one character or tab, not {given!r}.")
    sep, head = _split_best(text, skipped, given)
    if not head:
        raise ValueError("it has no rows of data.")
    width = _width(head)[0]
    require_room(len(text), min(width * text.count(b"\n"), len(text)))
    if any(row.last > row.first for row in head):
        _check_quotes(text, sep, skipped, width, head[-1].last)
    header = find_header(head, width, form)
    return header, _parse(text, sep, header.last, width, form), sep


def _as_utf8(path: Path, form: FileFormat) -> bytes:
    encoding = form.encoding or "utf-8"
    try:
        return (path.read_text(encoding).removeprefix("\ufeff") + "\n").encode()
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"it is not {encoding} text. Pass its encoding ({form.option('encoding', 'cp1252')} or "
            "utf-16). If it is not text, give it the ending of its kind, such as .xlsx or .sav."
        ) from error


def _rows(text: bytes, sep: str, skipped: int, is_strict: bool = False) -> Iterator[Row]:
    """A row that cannot be split has the one cell ``"``, and ends where the splitting failed."""
    lines = islice(io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="\n"), skipped, None)
    # The blank line at the end makes a quote that opens on the last line span two.
    records, done = csv.reader(chain(lines, ["\n"]), delimiter=sep, strict=is_strict), 0
    while True:
        try:
            cells = next(records)
        except StopIteration:
            return
        except csv.Error:
            cells = ['"']
        yield Row(cells, skipped + done + 1, skipped + (done := records.line_num))


def _width(head: list[Row]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it."""
    counts = Counter(len(row.cells) for row in head)
    return max(counts.items(), key=lambda pair: pair[::-1], default=(0, 0))


def _split_best(text: bytes, skipped: int, given: str | None) -> tuple[str, list[Row]]:
    """The separator that cuts most of the first rows alike, and those rows."""
    heads = {sep: head_of(_rows(text, sep, skipped)) for sep in given or _SEPARATORS}
    if splitting := [sep for sep, head in heads.items() if _width(head)[0] > 1]:
        best = max(splitting, key=lambda sep: sum(_are_alike(heads[sep])))
        return best, heads[best]
    spaced = [] if given else head_of(_rows(text, " ", skipped))
    if _width(spaced)[0] > 1 and all(_are_alike(spaced)[1:]) and len(spaced[0].cells) > 1:
        return " ", spaced
    return given or ",", heads[given or ","]


def _are_alike(head: list[Row]) -> list[bool]:
    """A row of bare separators is blank to the right one, so it speaks for no other."""
    width = _width(head)[0]
    return [len(row.cells) == width and bool("".join(row.cells).strip(_BLANK)) for row in head]


def _parse(text: bytes, sep: str, skipped: int, width: int, form: FileFormat) -> Grid:
    ragged = list[str]()

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        if row.text.strip(_BLANK):
            ragged.append(row.text)
        return "skip"

    places = list(map(str, range(width)))
    size = min(len(text), _BLOCK_BYTES) + 1
    read = arrow_csv.ReadOptions(block_size=size, skip_rows=skipped, column_names=places)
    read.use_threads = False  # none is then left to call ``set_aside`` after an error
    parse = arrow_csv.ParseOptions(delimiter=sep, newlines_in_values=True)
    parse.invalid_row_handler = set_aside
    as_text = arrow_csv.ConvertOptions(column_types=dict.fromkeys(places, pa.large_string()))
    table = arrow_csv.read_csv(pa.BufferReader(text), read, parse, as_text)
    if b'"' in text and any(map(_holds_line_break, table.columns)):
        _check_quotes(text, sep, skipped, width)
    if ragged:
        _check_quotes(text, sep, skipped, width)
        _check_widths(text, sep, skipped, width, len(ragged), form)
    return Grid.of(table.columns, np.zeros(table.shape[::-1], bool))


def _holds_line_break(column: pa.ChunkedArray) -> bool:
    return pc.any(pc.match_substring(column, "\n")).as_py()


def _check_quotes(text: bytes, sep: str, skipped: int, width: int, until: float = np.inf) -> None:
    """A parser lets a quote that is never closed take in the rows below it, up to the next."""

    def holds_rows(cell: str) -> bool:
        below = [line for line in cell.split("\n")[1:] if line.strip()]
        return width > 2 and bool(below) and all(line.count(sep) == width - 1 for line in below)

    for row in _rows(text, sep, skipped, is_strict=True):
        if row.last > row.first and (row.cells == ['"'] or any(map(holds_rows, row.cells))):
            raise ValueError(
                f"a quote opens on line {row.first} and is not closed, so it takes in the lines "
                "below. Close it or remove it."
            )
        if row.last >= until:
            return


def _check_widths(
    text: bytes, sep: str, skipped: int, width: int, n_ragged: int, form: FileFormat
) -> None:
    """Only notes under the table, and rows that the user skips, may have another width."""
    rows = (row for row in _rows(text, sep, skipped) if "".join(row.cells).strip(_BLANK))
    first = next((row for row in rows if len(row.cells) != width), None)
    if first is None:
        raise ValueError("a row cannot be split into cells. Check its quotes.")
    rest = [first, *islice(rows, n_ragged)]
    are_last = len(rest) == n_ragged and all(len(row.cells) != width for row in rest)
    if not (are_last and all(is_footnote(row.cells, width) for row in rest)):
        raise ValueError(
            f"line {first.first} has {len(first.cells)} cells ({sep.join(first.cells)[:60]!r}), "
            f"but the others have {width}. Complete it or remove it, and put quotes around a cell "
            f"that holds {sep!r}. If that is not the separator, pass {form.option('sep')}."
        )
