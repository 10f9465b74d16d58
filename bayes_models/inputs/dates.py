"""Dates, typed or written, and how they become days since a stated date."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_models.inputs.spellings import key_of
from bayes_models.inputs.table import Table, factorize

ORDERS = ("dmy", "mdy", "ymd")
_DAY = pd.Timedelta(days=1)
_CENTURY_TURNS = 30  # as in Excel, which is what writes years with two digits
_LONGEST_SHORT_SPAN = 90  # in years; such dates that span more lie on both sides of that turn
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_TIME = r"(?:[T ]+(?P<time>\d\d?:\d\d[\d:.]* ?(?:[ap]m|z|[+-]\d\d:?\d\d)?))?"
_NUMERIC = re.compile(rf"(\d{{4}}|\d\d?)([-/.])(\d\d?)\2(\d{{4}}|\d\d?){_TIME}", re.IGNORECASE)
_ISO = re.compile(r"\d{4}-")
_MONTH = rf"(?P<month>{_MONTHS})[a-z]{{0,6}}\.?"
_WORDED = [
    re.compile(rf"{first}(?P<year>\d{{4}}|(?<=-)\d\d){_TIME}", re.IGNORECASE)
    for first in (rf"(?P<day>\d\d?)[-. ]*{_MONTH}[-, ]*", rf"{_MONTH} (?P<day>\d\d?),? ")
]


def _in_iso(cell: object, order: str) -> str | None:
    """If it has the shape of a date in that order. Four digits first, or a month's name, settle the
    order themselves."""
    text = " ".join(str(cell).split())
    if found := _NUMERIC.fullmatch(text):
        first, mark, second, third, time = found.groups()
        order = "ymd" if len(first) == 4 else order
        year, month, day = ((first, second, third)[order.index(part)] for part in "ymd")
        # With points the month never comes first, and 1.2.10 is a version or a section.
        is_unusual = mark == "." and (order == "mdy" or len(first + second + third) < 6)
        if len(year) < 2 or len(day) > 2 or is_unusual:
            return None
    elif found := _WORDED[0].fullmatch(text) or _WORDED[1].fullmatch(text):
        year, day, time = found.group("year", "day", "time")
        month = str(_MONTHS.index(found["month"].lower()) // 4 + 1)
    else:
        return None
    if len(year) == 2:
        year = ("20" if int(year) < _CENTURY_TURNS else "19") + year
    return f"{year}-{month:0>2}-{day:0>2} {time or ''}".strip() if 0 < int(month) <= 12 else None


def is_date(cell: object) -> bool:
    return any(_in_iso(cell, order) for order in ORDERS)


def are_dates(cells: Iterable[object]) -> bool:
    """Dates with a word or two among them are a faulty column of dates, refused when read."""
    found = list(map(is_date, cells))
    return 2 * sum(found) > len(found)


def parse(cells: Iterable[object], order: str) -> pd.DatetimeIndex:
    """NaT where a cell is no date. Times with a zone are moved to UTC."""
    texts = pd.Index([_in_iso(cell, order) for cell in cells], object)
    return pd.to_datetime(texts, errors="coerce", format="mixed", utc=True).tz_localize(None)


class Readings(NamedTuple):
    """Of some cells in each order: how many are no date, and the first and last that are.
    ``example`` is a cell whose meaning depends on the order, and ``short`` one with no century."""

    n_unread: np.ndarray
    ends: list[pd.DatetimeIndex]
    example: str = ""
    short: str = ""

    @classmethod
    def of(cls, column: pd.Series) -> Readings:
        if (typed := _typed(column)) is not None:
            return cls(np.zeros(len(ORDERS)), [_ends(typed)] * len(ORDERS))
        cells = [str(cell) for cell in factorize(column)[1] if key_of(cell) is not None]
        dated = [cell for cell in cells if not _ISO.match(cell)]
        rest = parse([cell for cell in cells if _ISO.match(cell)], "ymd")
        each = [rest.append(parse(dated, order)) for order in ORDERS]
        doubted = (a for a in dated if len({_in_iso(a, order) for order in ORDERS} - {None}) > 1)
        short = (cell for cell in dated if not re.search(r"\d{4}", cell) and is_date(cell))
        n_unread = np.array([found.isna().sum() for found in each])
        return cls(n_unread, list(map(_ends, each)), next(doubted, ""), next(short, ""))

    def merge(self, other: Readings) -> Readings:
        ends = [_ends(a.append(b)) for a, b in zip(self.ends, other.ends, strict=True)]
        cells = self.example or other.example, self.short or other.short
        return Readings(self.n_unread + other.n_unread, ends, *cells)

    @property
    def best(self) -> list[str]:
        return [ORDERS[at] for at in np.flatnonzero(self.n_unread == self.n_unread.min())]

    def doubt(self, order: str | None = None) -> str:
        if order is None and len(self.best) > 1 and self.example:
            return (
                f"dates such as {self.example!r}, in which the order of day, month and year is "
                f"unclear. Say which with --dates {' or '.join(self.best)} (dates= in read_table), "
                "or convert it with pd.to_datetime"
            )
        first, last = self.ends[ORDERS.index(order or self.best[0])].year
        if self.short and last - first > _LONGEST_SHORT_SPAN:
            return f"dates such as {self.short!r}, whose century is unclear. Write it out"
        return ""

    def order(self, name: str) -> str:
        if doubt := self.doubt():
            raise ValueError(f"Column {name!r} holds {doubt}.")
        return self.best[0]


def _ends(dates: pd.Series | pd.DatetimeIndex) -> pd.DatetimeIndex:
    return pd.DatetimeIndex([dates.min(), dates.max()])


def _typed(column: pd.Series) -> pd.Series | None:
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.start_time
    return pd.to_datetime(column, utc=True).dt.tz_localize(None) if is_typed(column) else None


def is_typed(column: pd.Series) -> bool:
    return column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype)


def _read(column: pd.Series, order: str) -> tuple[pd.Series, np.ndarray]:
    """The dates, and the rows whose cell is neither one nor missing."""
    index, cells = factorize(column)
    found = parse([*cells, ""], order)  # index -1 is a missing cell
    is_present = np.array([*(key_of(cell) is not None for cell in cells), False])
    return pd.Series(found[index], column.index), (found.isna() & is_present)[index]


def read_if_clear(column: pd.Series, order: str | None) -> pd.Series:
    """Text as dates, if all of it is and in one way. Otherwise as it stands."""
    if (readings := Readings.of(column)).doubt(order):
        return column
    found, is_unread = _read(column, order or readings.best[0])
    return column if is_unread.any() else found


@dataclass(frozen=True)
class Days:
    """The column at ``position`` counts days from ``since``, or is a duration if that is blank.
    ``order`` is the one that its text showed at fit, if it showed one."""

    position: int
    since: str = ""
    order: str = ""

    @classmethod
    def of(cls, position: int, name: str, readings: Readings) -> Days:
        earliest = readings.ends[ORDERS.index(order := readings.order(name))][0]
        since = "1970-01-01" if pd.isna(earliest) else earliest.date().isoformat()
        return cls(position, since, order if len(readings.best) == 1 else "")

    @property
    def unit(self) -> str:
        return f"days since {self.since}" if self.since else "days"

    def numbers(self, table: Table) -> np.ndarray:
        """NaN where missing."""
        own = table.take([self.position])
        if not self.since:
            if (spans := own.column(0)).dtype.kind != "m":
                own.refuse(spans.notna().to_numpy()[:, None], "but at fit it held durations")
            return (pd.to_timedelta(spans) / _DAY).to_numpy(float, na_value=np.nan)
        if (dates := _typed(column := own.column(0))) is None:
            dates, is_unread = _read(column, self.order or Readings.of(column).order(column.name))
            order = f" in the order {self.order}" * bool(self.order)
            own.refuse(is_unread[:, None], f"which is not a date{order}. Write it as 2021-04-03")
        return ((dates - pd.Timestamp(self.since)) / _DAY).to_numpy(float, na_value=np.nan)
