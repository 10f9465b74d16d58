"""Numbers as people write them: with either decimal mark, grouped by thousands, or with a unit."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from bayes_models.files.form import FileFormat
from bayes_models.files.grid import Grid
from bayes_models.support.options import warn

_CODE = r"^(0\d|\d{16,}$)"  # 007, or more digits than a float can keep
_WITH_UNIT = r"^(?P<before>[$€£¥]?) ?(?P<number>[-+]?[.,]?\d(?:[\d.,' ]*\d)?(?:[eE][+-]?\d+)?)"
_WITH_UNIT += r"(?P<after> ?[%°$€£¥][CF]?| ?\pL[\pL/23]{0,6}|)$"
_FIRST_CELLS = 200
_MARKS = {".": ",", ",": "."}


def _pattern(mark: str) -> str:
    other = re.escape(_MARKS[mark])
    grouped = [rf"[1-9]\d{{0,2}}({each}\d{{3}})+" for each in (other, " ", "'")]
    lakhs = rf"[1-9]\d?({other}\d\d)+{other}\d{{3}}"
    whole, point = "|".join([r"\d+", *grouped, *[lakhs] * (mark == ".")]), re.escape(mark)
    return rf"^[+-]?(({whole})({point}\d+)?|{point}\d+)([eE][+-]?\d+)?$"


def plain_column(cells: pa.Array) -> pa.Array | None:
    """As numbers, if each cell is one as a program would write it."""
    for kind in (pa.int64(), pa.float64()):
        try:
            cells[:_FIRST_CELLS].cast(kind)  # a cast that fails is slow over every cell that does
            return cells.cast(kind)
        except pa.ArrowInvalid:
            continue
    return None


def read_numbers(grid: Grid, names: Sequence[str], sep: str, form: FileFormat) -> list[pa.Array]:
    """Each column as numbers if all its cells are, or else as text. Codes such as 007 stay text."""
    columns = [grid.column(place) for place in range(grid.width)]
    is_code = grid.laid_out(pc.match_substring_regex(grid.cells, _CODE).fill_null(False))
    is_code = (is_code & ~grid.is_typed).any(axis=1)
    plain = [None if code else plain_column(a) for a, code in zip(columns, is_code, strict=True)]
    is_open = np.array([each is None for each in plain]) & ~is_code
    found = [ours if each is None else each for ours, each in zip(columns, plain, strict=True)]
    has_commas = any(pc.any(pc.match_substring(columns[at], ",")).as_py() for at in _at(is_open))
    if has_commas or sep == ";" or form.decimal == ",":  # then even 1.234 is in doubt
        is_open |= [each is not None and each.type == pa.float64() for each in plain]
    if is_open.any():
        own = [names[place] for place in _at(is_open)]
        read = _respelt(grid.only(is_open), own, sep, form)
        for place, column in zip(_at(is_open), read, strict=True):
            found[place] = column
    return found


def _at(marks: np.ndarray) -> list[int]:
    return np.flatnonzero(marks).tolist()


class _Spellings(NamedTuple):
    """Of the distinct cells: which can be read with each decimal mark, and as what."""

    fits: dict[str, np.ndarray]
    plain: dict[str, pa.Array]
    has_comma: np.ndarray
    differs: np.ndarray

    @classmethod
    def of(cls, numbers: pa.Array) -> _Spellings:
        fits = {mark: _marks(pc.match_substring_regex(numbers, _pattern(mark))) for mark in _MARKS}
        bare = numbers
        for mark in " '+":
            bare = pc.replace_substring(bare, mark, "")
        plain = {
            mark: pc.replace_substring(pc.replace_substring(bare, other, ""), ",", ".")
            for mark, other in _MARKS.items()
        }
        differs = fits["."] & fits[","] & _marks(pc.not_equal(*plain.values()))
        return cls(fits, plain, _marks(pc.match_substring(numbers, ",")), differs)


def _marks(found: pa.Array) -> np.ndarray:
    return found.fill_null(False).to_numpy(zero_copy_only=False)


def _respelt(grid: Grid, names: list[str], sep: str, form: FileFormat) -> Iterator[pa.Array]:
    coded = pc.dictionary_encode(grid.cells, null_encoding="encode")
    written, index = coded.dictionary, grid.laid_out(coded.indices)
    numbers, units = _without_units(_in_ascii(written))
    spellings, is_seen = _Spellings.of(numbers), _marks(written.is_valid())[index]
    fits = {mark: each[index] for mark, each in spellings.fits.items()}
    fits[","] &= ~grid.is_typed & (form.decimal != ".")
    is_number = (fits["."] | fits[","]) & _share_a_unit(units, index, is_seen, numbers)
    is_number &= (2 * is_number.sum(axis=1) > is_seen.sum(axis=1))[:, None]
    shows = {mark: is_number & ~fits[other] & ~grid.is_typed for mark, other in _MARKS.items()}
    in_doubt = is_number & fits[","] & spellings.differs[index]
    in_file = {mark for mark, cells in shows.items() if cells.any()}
    has_both = _marks(pc.match_substring_regex(numbers, r"\..*,|,.*\."))[index] & is_number
    usual = None if has_both.any() else {",": ".", ";": ","}.get(sep)  # 2,918.39 overrules it
    for place, own in enumerate(index):
        cells, is_comma = grid.column(place), shows[","][place]
        if not is_number[place].any():
            yield cells
            continue
        if (doubted := in_doubt[place]).any():
            in_column = {mark for mark in _MARKS if shows[mark][place].any()}
            marks = {"," if each else "." for each in set(spellings.has_comma[own[doubted]])}
            mark = form.decimal or _decimal_mark(marks, in_column, in_file, usual)
            if not mark and (is_number[place] != is_seen[place]).any():
                yield cells  # it is text whichever it is
                continue
            if not mark:
                cell = cells[doubted.argmax()].as_py()
                raise ValueError(
                    f"column {names[place]!r} holds {cell!r}, whose mark "
                    "could be for decimals or for thousands. Say which is for decimals: "
                    f"{form.option('decimal', '.')} or {form.option('decimal', ',')}"
                )
            is_comma = is_comma | (doubted & (mark == ","))
        by_mark = (spellings.plain[mark].take(own) for mark in ",.")
        respelt = pc.if_else(is_number[place], pc.if_else(is_comma, *by_mark), cells)
        if (column := plain_column(respelt)) is None:
            # With its numbers plain, a message about this column names the cell that is none.
            yield respelt if not units[own[is_number[place].argmax()]].as_py() else cells
            continue
        if unit := units[own[is_number[place].argmax()]].as_py():
            warn(f"Column {names[place]!r} is read as numbers, without its unit {unit.strip()!r}.")
        yield column


def _in_ascii(cells: pa.Array) -> pa.Array:
    """Full-width digits, no-break spaces and typographers' signs."""
    if not (is_foreign := _marks(pc.invert(pc.string_is_ascii(cells)))).any():
        return cells
    signs = str.maketrans("\u2212\u2019", "-'")
    foreign = cells.filter(is_foreign).to_pylist()
    # Superscripts and fractions would run into the digits before them.
    plain = [
        cell if re.search(r"\d[²³¹¼-¾\u2070-\u215f]", cell) else unicodedata.normalize("NFKC", cell)
        for cell in foreign
    ]
    new = pa.array([cell.translate(signs) for cell in plain], cells.type)
    return pc.replace_with_mask(cells, is_foreign, new)


def _without_units(cells: pa.Array) -> tuple[pa.Array, pa.Array]:
    parts = pc.extract_regex(cells, _WITH_UNIT)
    before, number, after = (each.fill_null("") for each in parts.flatten())
    return number, pc.binary_join_element_wise(before, after, pa.scalar("", cells.type))


def _share_a_unit(
    units: pa.Array, index: np.ndarray, is_seen: np.ndarray, numbers: pa.Array
) -> np.ndarray:
    """The cells with no unit, and all of a column that has one throughout. Letters that touch whole
    numbers, as in 5a and 6a, are likelier part of a code."""
    has_unit = _marks(pc.not_equal(units, ""))
    if not has_unit.any():
        return is_seen
    kinds = pc.dictionary_encode(pc.utf8_ltrim(units, " ")).indices.to_numpy()[index]
    is_apart = ~_marks(pc.match_substring_regex(units, r"^\pL"))
    is_apart |= _marks(pc.match_substring_regex(numbers, "[.,]"))
    first = np.take_along_axis(kinds, is_seen.argmax(axis=1)[:, None], axis=1)
    is_shared = ((kinds == first) | ~is_seen).all(axis=1) & (is_apart[index] & is_seen).any(axis=1)
    return is_seen & (is_shared[:, None] | ~has_unit[index])


def _decimal_mark(
    marks: set[str], in_column: set[str], in_file: set[str], usual: str | None
) -> str | None:
    """For cells such as 1,200 with these ``marks``, by the numbers that can be read in one way.
    ``usual`` is the decimal mark that goes with the file's separator."""
    if len(in_column) == 1:
        return min(in_column)
    if len(in_file) == 1:
        # Another column cannot show that the usual mark is none.
        return None if usual in marks - in_file else min(in_file)
    return "." if marks == {"."} and usual != "," and not in_file else None
