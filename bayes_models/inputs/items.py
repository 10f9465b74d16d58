"""The coding of binary and categorical items, frozen at fit."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_models.inputs.levels import Found, Labels, find_levels, merge_levels, number_cells
from bayes_models.inputs.moments import refuse_empty
from bayes_models.inputs.source import Source
from bayes_models.inputs.spellings import (
    LONGEST_SCALE,
    MOST_LEVELS,
    NO_AND_YES,
    Key,
    Level,
    key_of,
    sort_key,
)
from bayes_models.inputs.table import Table
from bayes_models.numerics.tuples import add
from bayes_models.support.options import listing

type Levels = dict[Key, Level]
type Levelled = tuple[Labels, ...]

_CODES_PER_CHUNK, _CHUNK_ROWS = 2**22, (256, 32768)  # a byte each, so they stay in the cache
_WORDS = {word for pair in NO_AND_YES for word in pair}
_NOT_BINARY = (
    "If it marks a missing value, make it NaN (--na on the command line); for grey levels or "
    "counts set binarize; for items with more levels use CategoricalMixture."
)
# Longer runs of numbers are codes if they skip few values, and each is used by this many rows.
_CODE_SPAN, _ROWS_PER_CODE = 1.05, 5


def chunk_rows(n_items: int, most: float = np.inf) -> int:
    return int(np.clip(min(_CODES_PER_CHUNK // n_items, most), *_CHUNK_ROWS))


@dataclass(frozen=True)
class ItemCoding:
    """Which value of each column is level 0, level 1 and so on."""

    levels: tuple[Labels, ...]
    threshold: float | None = None
    merges: tuple[str, ...] = ()

    @classmethod
    def learn(cls, source: Source, binary: bool, threshold: float | None = None) -> ItemCoding:
        names = source.header.X.columns.names
        chunks = source.chunks(chunk_rows(len(names)))
        tables = chunks.map(lambda chunk: _binarized(chunk.X, threshold))
        found = tables.reduce(find_levels, merge_levels)
        coding = cls.of(names, found, binary, threshold)
        if not binary:
            coding.check_are_items(source, names, found)
        return coding

    @classmethod
    def of(
        cls, names: Sequence[str], found: list[Found], binary: bool, threshold: float | None = None
    ) -> ItemCoding:
        refuse_empty(names, [len(column.cells) for column in found])
        read = [column.levels(name) for name, column in zip(names, found, strict=True)]
        labels = tuple(levels for levels, _ in read)
        for name, levels in zip(names, labels, strict=True):
            if not {np.inf, -np.inf}.isdisjoint(map(key_of, levels)):
                raise ValueError(f"Column {name!r} holds inf. Make it NaN if it is missing.")
        labels = _binary_levels(names, found, labels) if binary else labels
        return cls(labels, threshold, tuple(merge for _, some in read for merge in some))

    @classmethod
    def of_own_pairs(cls, names: Sequence[str], found: list[Found]) -> ItemCoding:
        """Binary items that need not share their two values."""
        each = [cls.of([name], [own], True) for name, own in zip(names, found, strict=True)]
        return cls(tuple(one.levels[0] for one in each), None, sum((a.merges for a in each), ()))

    def check_are_items(
        self, source: Source, names: Sequence[str], found: list[Found], as_declared: bool = False
    ) -> None:
        if max(map(len, self.levels)) > LONGEST_SCALE // 2:
            chunks = source.chunks(chunk_rows(len(names)))
            count = chunks.reduce(lambda chunk: max(chunk.weights().sum(), len(chunk.X)), add)
            for name, column, levels in zip(names, found, self.levels, strict=True):
                _check_is_item(name, levels, as_declared or bool(column.declared), count)

    def apply(self, table: Table) -> np.ndarray:
        advice = "Make it NaN if it is missing, or fit again"
        return number_cells(_binarized(table, self.threshold), self.levels, advice)

    def labels(self, codes: np.ndarray) -> np.ndarray:
        """Complete rows of level numbers in the user's own values."""
        if self.threshold is not None:  # values that ``binarize`` reads back as 0 and 1
            low = np.floor(self.threshold)
            return (low + codes).astype(int)
        values = pd.Series([level for levels in self.levels for level in levels]).to_numpy()
        starts = np.cumsum([0, *map(len, self.levels)])[:-1]
        return values[starts + codes]


def _binarized(table: Table, threshold: float | None) -> Table:
    if threshold is None:
        return table
    numbers = table.numbers()
    table.refuse(np.isinf(numbers), "but inf cannot be binarized. Make it NaN if it is missing")
    above = (numbers > threshold).view(np.uint8)
    if (missing := np.isnan(numbers)).any():
        above = np.where(missing, np.float32(np.nan), above)
    return Table(above, table.columns, table.row_numbers)


def _check_is_item(name: str, levels: Labels, is_declared: bool, count: float) -> None:
    """Refuse an ID or a measurement. Many numbers pass only as codes that count from 0 or 1."""
    if len(levels) > MOST_LEVELS:
        raise ValueError(
            f"Column {name!r} has more than {MOST_LEVELS} distinct values, like an ID or a "
            "measurement. Leave it out, or cut it into levels."
        )
    numbers = [key for key in map(key_of, levels) if isinstance(key, float)]
    is_whole, is_long = all(map(float.is_integer, numbers)), len(levels) > LONGEST_SCALE
    rarely_repeats = count < 2 * len(levels)
    if len(numbers) > LONGEST_SCALE:
        is_item = is_whole and 0 <= min(numbers) <= 1 and max(numbers) < _CODE_SPAN * len(numbers)
        is_item = is_item and count >= _ROWS_PER_CODE * len(levels)
    else:
        is_fine = len(numbers) > LONGEST_SCALE // 2 and not is_whole
        is_item = not (rarely_repeats and (is_long or is_fine))
    if not (is_item or is_declared):
        raise ValueError(
            f"Column {name!r} has {len(levels)} distinct values ({listing(levels, 3)}), like a "
            "measurement or an ID. Cut it into levels, pass it in covariates or leave it out. If "
            "these are categories, make it a pandas categorical or write them as words."
        )


def _binary_levels(names: Sequence[str], found: list[Found], in_use: Levelled) -> Levelled:
    """The (0, 1) pair of each column: as it is declared, or else by the table's conventions."""
    pairs, undeclared = {}, {}
    for name, column, levels in zip(names, found, in_use, strict=True):
        by_key = {key: level for level in levels if (key := key_of(level)) is not None}
        case_counts = len(by_key) < len(levels)
        if column.is_chosen and len(levels) == 1:
            levels = column.categories(name)
        if len(levels) == 2 and (column.is_chosen or case_counts):
            pairs[name] = levels
        elif case_counts:
            raise ValueError(
                f"Column {name!r} holds {listing(levels, 4)}, but binary items have two values. "
                f"{_NOT_BINARY}"
            )
        else:
            undeclared[name] = by_key
    usual = _usual_pairs(list(undeclared), list(undeclared.values()))
    every = {**pairs, **dict(zip(undeclared, usual, strict=True))}
    return tuple(every[name] for name in names)


def _usual_pairs(names: list[str], found: list[Levels]) -> list[Labels]:
    """Columns of numbers share one pair, so that a stray code is caught even in a column that
    lacks one of the two proper values."""
    is_numeric = [all(type(level) is not bool for level in levels.values()) for levels in found]
    numeric = _numeric_pair([levels for levels, ok in zip(found, is_numeric, strict=True) if ok])
    of_words = [each for each in found if all(isinstance(key, str) for key in each)]
    own_pairs = [each for each in of_words if len(each) == 2 and not _half_known(each)]
    in_order = (tuple(sorted(each, key=sort_key)) for each in own_pairs)
    word_pairs = list(dict.fromkeys([*NO_AND_YES, *in_order]))
    pairs: list[Labels] = []
    for name, levels, plain in zip(names, found, is_numeric, strict=True):
        if not plain:
            pair: tuple[Key, ...] = (0.0, 1.0)
        elif any(isinstance(key, float) for key in levels) and levels.keys().isdisjoint(_WORDS):
            pair = numeric
        else:
            pair = max(word_pairs, key=lambda words: len(levels.keys() & set(words)))
            if not levels.keys() & set(pair):
                pair = tuple(sorted(levels, key=sort_key)[:2])
                pair = (f"not {pair[0]}", *pair) if len(pair) == 1 else pair
        labels = tuple(levels.get(key, _default_label(key, plain)) for key in pair)
        if strays := [level for key, level in levels.items() if key not in pair]:
            raise ValueError(
                f"Column {name!r} holds {listing(strays, 3)}, but binary items have two values, "
                f"here {labels[0]!r} and {labels[1]!r}. {_NOT_BINARY}"
            )
        pairs.append(labels)
    return pairs


def _half_known(levels: Levels) -> bool:
    """ "yes" beside "unsure" is a third value of a yes/no item, not a coding of its own."""
    return any(len(levels.keys() & set(pair)) == 1 for pair in NO_AND_YES[:3:2])


def _default_label(key: Key, plain: bool) -> bool | int | float | str:
    if isinstance(key, str):
        return key
    return (int(key) if key.is_integer() else key) if plain else bool(key)


def _numeric_pair(found: list[Levels]) -> tuple[float, float]:
    usual = [(0.0, 1.0), (1.0, 2.0), (-1.0, 1.0), (0.0, 255.0)]
    uses = Counter(key for levels in found for key in levels if isinstance(key, float))
    if len(uses) == 2:
        return min(uses), max(uses)
    common = [key for key, _ in uses.most_common(2)] or [1.0]
    commonest = (min(common), max(common)) if len(common) == 2 else (0.0, common[0])
    return max([*usual, commonest], key=lambda pair: sum(uses[key] for key in set(pair)))
