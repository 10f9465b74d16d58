"""Find the column names among a table's first rows."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from bayes_models.files.form import FileFormat
from bayes_models.files.grid import PADDING
from bayes_models.support.options import listing

MOST_HEAD_ROWS, MOST_HEAD_CELLS = 200, 400_000  # the rows that are looked at
_NUMBER = re.compile(r"[-+\u2212]?[.,]?\d[\d.,'\s]*([eE][+-]?\d+)?")
_MOSTLY = 0.8


class Row(NamedTuple):
    """``first`` and ``last`` are its lines in the file, or its row in the sheet, from 1."""

    cells: list[str]
    first: int
    last: int

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


class Header(NamedTuple):
    """A name for each place, blank where there is none. The data begin after line ``last``."""

    names: list[str]
    last: int
    is_found: bool = True


def head_of(rows: Iterable[Row]) -> list[Row]:
    """The first of those that are not blank."""
    head, n_cells = list[Row](), 0
    for row in rows:
        if any(cells := [cell.strip(PADDING) for cell in row.cells]):
            head.append(row._replace(cells=cells))
            n_cells += len(cells)
        if len(head) == MOST_HEAD_ROWS or (n_cells > MOST_HEAD_CELLS and len(head) > 20):
            break
    return head


class _Likeness(NamedTuple):
    """How many of a row's cells are like those below them, and how many stand out."""

    alike: int
    words_over_numbers: int
    new_levels: int
    width: int

    @property
    def is_of_labels(self) -> bool:
        unlike = self.words_over_numbers + self.new_levels
        is_new = self.new_levels > 2 or self.new_levels == self.width == 2
        return unlike > 2 * self.alike and (self.words_over_numbers > 0 or is_new)


def _likeness(row: Row, below: Sequence[Row], form: FileFormat) -> _Likeness:
    def meant(cells: Iterable[str]) -> list[str]:
        return [cell for cell in map(str.lower, cells) if cell not in form.missing_words]

    others = [each.cells for each in below if each.cells != row.cells]
    known = set(meant({cell for cells in others for cell in cells}))
    alike = words = levels = 0
    for place, cell in enumerate(map(str.lower, row.cells)):
        if cell in form.missing_words:
            alike += bool(cell)
            continue
        column = Counter(meant(cells[place] for cells in others if place < len(cells)))
        n_numbers = sum(count for each, count in column.items() if _NUMBER.fullmatch(each))
        is_numeric = n_numbers > _MOSTLY * column.total()
        if cell in column or (is_numeric and _NUMBER.fullmatch(cell)):
            alike += 1
        elif cell not in known:
            words += is_numeric
            levels += not is_numeric and 0 < 4 * len(column) <= column.total()
    return _Likeness(alike, words, levels, len(row.cells))


def _looks_like_data(row: Row, below: Sequence[Row], form: FileFormat) -> bool:
    alike, *unlike, _ = _likeness(row, below, form)
    numbers = [cell for cell in row.filled if _NUMBER.fullmatch(cell)]
    if _numbers_columns(row, below):
        return False
    if max(alike, len(numbers)) == len(row.filled):
        return True
    # Beside a word, numbers that rise may be years or wavelengths.
    ranks = [(len(each.partition(".")[0]), each) for each in numbers]
    rise = all(a < b for a, b in pairwise(ranks)) and (ranks[2:] or "." not in str(numbers))
    return not any(unlike) and 2 * alike > len(row.filled) and not (numbers[1:] and rise)


def _numbers_columns(row: Row, below: Sequence[Row]) -> bool:
    """Such as 0, 1, 2 or 1990, 1995, 2000, 2005, over other values."""
    if not all(map(str.isdecimal, row.filled)) or len(row.filled) < 3 + (row.filled[0] != "0"):
        return False
    steps = {float(b) - float(a) for a, b in pairwise(row.filled)}
    own = set(enumerate(row.cells))
    recur = own.intersection(cell for each in below for cell in enumerate(each.cells))
    return len(steps) == 1 and min(steps) > 0 and 2 * len(recur) < len(row.filled)


def find_header(head: list[Row], width: int, form: FileFormat) -> Header:
    """``width`` is that of the rows of data."""
    if form.header is False:
        return Header([], head[0].first - 1, is_found=False)
    place = 0 if form.header else _place_of_names(head, width, form)
    row, below = head[place], head[place + 1 :]
    if form.header is None and _looks_like_data(row, below, form):
        raise ValueError(
            f"row {row.first} looks like data ({listing(row.filled, 3)}). Pass "
            f"{form.option('header', False)}, or {form.option('header', True)} if those are the "
            f"column names{_with_skip(row, place, form)}."
        )
    if form.header is None and width == 1 and below and _may_be_title(row, below):
        raise ValueError(
            f"row {row.first} may be a title, with the name of the only column in row "
            f"{below[0].first}. If so, pass {form.option('skip_rows', below[0].first - 1)}; if "
            f"not, {form.option('header', True)}."
        )
    if form.skip_under_header is None:
        _check_under_header(below, form)
    names = [re.sub(r"\s*[\r\n]\s*", " ", cell) for cell in row.cells]
    return Header([""] * _names_rows(row, below, width) + names, row.last)


def _may_be_title(row: Row, below: Sequence[Row]) -> bool:
    """In a single column, the blank line under a title could also be a missing value."""
    first, *rest = (each.cells[0] for each in below)
    return below[0].first > row.last + 1 and first not in rest and not _NUMBER.fullmatch(first)


def _with_skip(row: Row, place: int, form: FileFormat) -> str:
    return f", either with {form.option('skip_rows', row.first - 1)}" if place else ""


def _names_rows(row: Row, below: Sequence[Row], width: int) -> bool:
    """R writes a name before each row, and nothing above them."""
    full = [each.cells for each in below if len(each.cells) == width]
    is_short = len(row.filled) == len(row.cells) == width - 1 and any(each[-1] for each in full)
    is_short = is_short and below[0].first == row.last + 1
    return is_short and len({each[0] for each in full}) == len(full)


def _place_of_names(head: list[Row], width: int, form: FileFormat) -> int:
    """Above the names may stand a title, notes, and names for groups of columns."""
    data = [row.cells for row in head[len(head) // 2 :] if len(row.cells) == width]
    used = [place for place, column in enumerate(zip(*data, strict=True)) if any(column)]

    def names_all(row: Row) -> bool:
        are_named = (place < len(row.cells) and row.cells[place] for place in used[1:])
        return all(are_named) and not any(row.cells[width:])

    for place, row in enumerate(head[:-1]):
        below = head[place + 1 :]
        is_ample = len(row.filled) > max(2, len(used) / 2)
        is_whole = names_all(row) or (
            _names_rows(row, below, width) and not _likeness(below[0], below[1:], form).is_of_labels
        )
        if (is_whole or is_ample) and place and _looks_like_data(row, below, form):
            fullest = max(range(place), key=lambda at: (len(head[at].filled), at))
            return fullest if len(head[fullest].filled) > 1 else place
        if is_whole and not _yields_to(row, below, names_all(below[0]), form):
            return place
    return max(range(len(head)), key=lambda at: len(head[at].filled))


def _yields_to(row: Row, below: list[Row], next_is_whole: bool, form: FileFormat) -> bool:
    """Whether a row that fills every column is a note or names groups, above the true names."""
    if row.filled[0].startswith("```") or not next_is_whole:
        return next_is_whole
    is_note = row.filled[0].endswith(":") or below[0].first > row.last + 1
    if not is_note and len(set(row.filled)) == len(row.filled):
        return False
    return _likeness(below[0], below[1:], form).is_of_labels


def _check_under_header(below: list[Row], form: FileFormat) -> None:
    count = 0
    while count < min(3, len(below) - 1):
        if not _likeness(below[count], below[count + 1 :], form).is_of_labels:
            break
        count += 1
    if count:
        shown = listing(cell[:30] for cell in below[0].filled[:3])
        raise ValueError(
            f"row {below[0].first} ({shown}) is unlike the data below it. "
            "If it holds units or labels, pass "
            f"{form.option('skip_under_header', count)}; if the column names, "
            f"{form.option('skip_rows', below[0].first - 1)}; if data, "
            f"{form.option('skip_under_header', 0)}."
        )
