"""One view of every kind of table: arrays, lists, pandas, polars and SciPy sparse."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from bayes_models.inputs.spellings import key_of
from bayes_models.support.options import listing, warn

# Arrays, lists, sparse matrices, and pandas, polars or Dask tables.
type TableLike = ArrayLike | sparse.sparray | sparse.spmatrix

_CORRECT = "Correct it, mark it as missing, or leave the column out"
_USE_CODES = "Pass numbers for its categories, as read_table(..., labels=False) or .cat.codes give"


@dataclass(frozen=True)
class Columns:
    """Column names, and whether they are the user's own or only stand for positions."""

    names: tuple[str, ...]
    named: bool

    def _labels(self) -> Sequence[str]:
        return self.names if self.named else [name.removeprefix("x") for name in self.names]

    def locate(self, wanted: Columns, role: str = "X") -> list[int]:
        """Where each of the ``wanted`` columns stands among these."""
        # pandas' default labels 0, 1, ... still tell columns apart once they are reordered.
        if self.named != wanted.named and sorted(self._labels()) == sorted(wanted._labels()):
            return pd.Index(self._labels()).get_indexer(wanted._labels()).tolist()
        if self.named and wanted.named:
            position = {name: index for index, name in enumerate(self.names)}
            if absent := [name for name in wanted.names if name not in position]:
                raise ValueError(
                    f"{role} lacks the column(s) {listing(absent)} that the model was fitted on; "
                    f"it has {listing(self.names)}."
                )
            return [position[name] for name in wanted.names]
        if len(self.names) != len(wanted.names):
            raise ValueError(
                f"{role} has {len(self.names)} features, but bayes_models is expecting "
                f"{len(wanted.names)} features as input: {listing(wanted.names)}."
            )
        if wanted.named and len(wanted.names) > 1:
            names = listing(wanted.names)
            warn(f"{role} has no column names; its columns are taken to be {names}.")
        return list(range(len(self.names)))


@dataclass(frozen=True)
class Table:
    """A user's table, never modified, with the number of each row for messages."""

    cells: pd.DataFrame  # or an array, dense or sparse
    columns: Columns
    row_numbers: Sequence[int] | np.ndarray

    def __len__(self) -> int:
        return self.cells.shape[0]

    @property
    def is_frame(self) -> bool:
        return isinstance(self.cells, pd.DataFrame)

    def rows(self, index: slice | np.ndarray) -> Table:
        cells = self.cells.iloc[index] if self.is_frame else self.cells[index]
        numbers = self.row_numbers if isinstance(index, slice) else np.asarray(self.row_numbers)
        return replace(self, cells=cells, row_numbers=numbers[index])  # type: ignore[index]

    def take(self, positions: list[int]) -> Table:
        if positions == list(range(self.cells.shape[1])):
            return self
        cells = self.cells.iloc[:, positions] if self.is_frame else self.cells[:, positions]
        names = tuple(self.columns.names[position] for position in positions)
        return replace(self, cells=cells, columns=replace(self.columns, names=names))

    def select(self, wanted: Columns, role: str = "X") -> Table:
        """The ``wanted`` columns, under those names."""
        if wanted == self.columns:
            return self
        return replace(self.take(self.columns.locate(wanted, role)), columns=wanted)

    def take_named(self, wanted: Columns) -> Table:
        """Some of the columns, by their very names."""
        if wanted == self.columns:
            return self
        return self.take(pd.Index(self.columns.names).get_indexer(wanted.names).tolist())

    def column(self, position: int) -> pd.Series:
        if self.is_frame:
            return self.cells.iloc[:, position]
        return pd.Series(self.take([position]).dense()[:, 0])

    def dense(self) -> np.ndarray:
        return self.cells.toarray() if sparse.issparse(self.cells) else np.asarray(self.cells)

    def plain(self) -> np.ndarray | None:
        """The cells as one numeric array, or None if the columns must be read one by one."""
        if not self.is_frame:
            return self.dense() if self.cells.dtype.kind in "biuf" else None
        dtypes = set(self.cells.dtypes)
        kinds = {dtype.kind if isinstance(dtype, np.dtype) else "O" for dtype in dtypes}
        return self.cells.to_numpy() if kinds <= set("iuf") or kinds == {"b"} else None

    def numbers(self) -> np.ndarray:
        """The cells as float64, NaN where missing. May share memory with the user's table."""
        plain = self.plain()
        if plain is not None:
            return plain.astype(float, copy=False)
        return np.column_stack([self._parse(index) for index in range(self.cells.shape[1])])

    def missing(self) -> np.ndarray:
        """NaN, None and blank text."""
        if (plain := self.plain()) is not None:
            return np.isnan(plain) if plain.dtype.kind == "f" else np.zeros(plain.shape, bool)
        return np.column_stack([_is_missing(self.column(at)) for at in range(self.cells.shape[1])])

    def _parse(self, position: int) -> np.ndarray:
        column = self.column(position)
        if column.dtype.kind in "biuf":
            return column.to_numpy(dtype=float, na_value=np.nan)
        index, distinct = factorize(column)
        text = pd.Series([*map(str, distinct), ""]).str.strip()  # index -1 is a missing cell
        numbers = text.replace({"True": "1", "False": "0"}).map(_number)
        self.take([position]).refuse(
            (numbers.isna() & ~text.str.lower().isin(["", "nan"])).to_numpy()[index, None],
            "which is not a number. " + (_USE_CODES if column.dtype == "category" else _CORRECT),
        )
        return numbers.to_numpy(float)[index]

    def refuse(self, bad: np.ndarray, why: str) -> None:
        """Raise ``ValueError`` naming the first cell that ``bad`` marks, if there is one."""
        if bad.any():
            row, position = np.argwhere(bad)[0]
            cell = self.column(position).iloc[row : row + 1].tolist()[0]
            shown = "a missing value (NaN)" if pd.isna(cell) is True else repr(cell)
            raise ValueError(
                f"Column {self.columns.names[position]!r} holds {shown} in row "
                f"{self.row_numbers[row]} (counting from 0), {why}."
            )


def _is_missing(column: pd.Series) -> np.ndarray:
    if column.dtype.kind != "O":
        return column.isna().to_numpy()
    index, distinct = factorize(column)
    return np.array([*(key_of(cell) is None for cell in distinct), True])[index]


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return np.nan


def factorize(column: pd.Series) -> tuple[np.ndarray, pd.Index]:
    try:
        return pd.factorize(column)
    except TypeError as error:
        raise TypeError(
            f"Each cell of the argument must be a string or a number, but column {column.name!r} "
            f"has an {error}."
        ) from error


def columns_of(labels: Sequence[object] | pd.Index) -> Columns:
    if list(labels) == list(range(len(labels))):
        return Columns(tuple(f"x{position}" for position in labels), named=False)
    names = tuple(str(label) for label in labels)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"The column name(s) {listing(repeated)} occur twice. Rename them.")
    return Columns(names, named=True)


def as_table(given: TableLike | None, role: str = "X", *, vector_is_column: bool = True) -> Table:
    cells = _to_pandas(given) if hasattr(given, "to_pandas") else given
    if np.ma.isMaskedArray(cells):
        cells = np.ma.filled(cells.astype(float), np.nan)
    if sparse.issparse(cells):
        cells = sparse.csr_array(cells)
    elif not isinstance(cells, pd.DataFrame | pd.Series | np.memmap):
        cells = np.asarray(cells)
        if cells.dtype.kind in "US":  # NumPy would turn a NaN among words into the word "nan"
            cells = np.asarray(given, dtype=object)
    if cells.ndim == 1 and vector_is_column:
        cells = cells.to_frame() if isinstance(cells, pd.Series) else cells[:, None]
    if cells.ndim != 2:
        raise ValueError(
            f"{role} must be a table of rows and columns, not of shape {cells.shape}. Reshape your "
            "data: one row is X[[i]] or X.iloc[[i]], and one column is X[:, [j]]."
        )
    if cells.shape[1] == 0:
        raise ValueError(
            f"{role} has 0 feature(s) (shape={cells.shape}) while a minimum of 1 is required."
        )
    if isinstance(cells, pd.DataFrame):
        cells, labels, dtypes = cells.copy(deep=False), cells.columns, set(cells.dtypes)
    else:
        labels, dtypes = range(cells.shape[1]), {cells.dtype}
    if any(dtype.kind == "c" for dtype in dtypes):
        raise ValueError(f"Complex data not supported, but {role} holds complex numbers.")
    return Table(cells, columns_of(labels), range(cells.shape[0]))


def _to_pandas(given: pd.DataFrame) -> pd.DataFrame:
    """Polars and Arrow list unordered categories as they come, which is nobody's choice."""

    def in_order(column: pd.Series) -> pd.Series:
        if not isinstance(column.dtype, pd.CategoricalDtype) or column.dtype.ordered:
            return column
        return column.cat.reorder_categories(column.cat.categories.sort_values())

    cells = given.to_pandas()
    if isinstance(cells, pd.DataFrame):
        cells = cells.copy(deep=False)
        for place in np.flatnonzero(cells.dtypes == "category"):
            cells.isetitem(place, in_order(cells.iloc[:, place]))
        return cells
    return in_order(cells) if isinstance(cells, pd.Series) else cells


def as_column(given: TableLike, role: str) -> Table:
    """``y``, weights or groups as a table of one column, named by its role if it has no name."""
    table = as_table(given, role)
    if table.cells.shape[1] != 1:
        raise ValueError(f"{role} must be one column, not of shape {table.cells.shape}.")
    return table if table.columns.named else replace(table, columns=Columns((role,), False))


def in_form_of(given: TableLike, cells: np.ndarray | pd.DataFrame) -> TableLike:
    """Return ``cells`` in the kind of container that the user passed."""
    is_rebuilt = hasattr(given, "to_pandas") or sparse.issparse(given)
    return cast(Callable, type(given))(cells) if is_rebuilt else cells


def fill_cells(table: Table, places: list[int], holes: np.ndarray, values: np.ndarray) -> TableLike:
    """A copy of the table's cells with ``values`` written into the ``holes`` and nowhere else."""
    if not table.is_frame:
        filled = np.array(table.dense())
        rows, columns = np.nonzero(holes)
        filled[rows, np.asarray(places)[columns]] = values[rows, columns]
        return filled
    filled = table.cells.copy()
    for index in np.flatnonzero(holes.any(axis=0)):
        column = filled.iloc[:, places[index]]
        new = pd.Series(values[:, index], index=column.index).infer_objects()
        if isinstance(column.dtype, pd.CategoricalDtype):
            column = column.cat.set_categories(column.cat.categories.union(new.unique(), False))
        elif column.dtype.kind in "biu" and new.dtype.kind == "f":
            column = column.astype("Float64")
        elif column.dtype.kind == "f" and new.dtype.kind in "iuf":
            new = new.astype(column.dtype)
        elif column.dtype.kind == "f" or new.dtype.kind == "f":
            column = column.astype(object)
        filled.isetitem(places[index], column.mask(holes[:, index], new.to_numpy()))
    return filled
