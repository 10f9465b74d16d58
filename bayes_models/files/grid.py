"""The cells of a text file or a sheet, as written."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from bayes_models.support.memory import require_memory

# Spaces of every width, and the NULs with which fixed-width exports pad.
PADDING = "\0\ufeff" + "".join(filter(str.isspace, map(chr, range(0x3001))))

_COPIES, _BYTES_PER_CELL = 4, 40  # at the peak, as measured


def require_room(n_bytes: int, n_cells: int = 0) -> None:
    way_out = "Use Dask, keep fewer rows or columns, or delete any stray cells."
    require_memory((_COPIES * n_bytes + _BYTES_PER_CELL * n_cells) / 8, "Reading it", way_out)


@dataclass(frozen=True)
class Grid:
    """One array holds column after column, so that a wide table costs no more calls than a tall
    one. ``is_typed`` (columns, rows) marks what a sheet stores as a number."""

    cells: pa.Array
    is_typed: np.ndarray

    @classmethod
    def of(cls, columns: Iterable[pa.ChunkedArray], is_typed: np.ndarray) -> Grid:
        chunks = chain.from_iterable(column.chunks for column in columns)
        cells = pa.chunked_array(list(chunks), pa.large_string()).combine_chunks()
        return cls(pc.utf8_trim(cells, PADDING), is_typed)

    @property
    def width(self) -> int:
        return self.is_typed.shape[0]

    @property
    def height(self) -> int:
        return self.is_typed.shape[1]

    def laid_out(self, each: pa.Array) -> np.ndarray:
        """A value for each cell, as (columns, rows)."""
        return each.to_numpy(zero_copy_only=False).reshape(self.is_typed.shape)

    @cached_property
    def is_filled(self) -> np.ndarray:
        return self.laid_out(pc.not_equal(self.cells, ""))

    def column(self, place: int) -> pa.Array:
        return self.cells.slice(place * self.height, self.height)

    def row(self, place: int) -> list[str]:
        return self.cells.take(np.arange(self.width) * self.height + place).to_pylist()

    def only(self, columns: np.ndarray | bool = True, rows: np.ndarray | bool = True) -> Grid:
        """The columns and rows that are marked."""
        columns, rows = np.broadcast_to(columns, self.width), np.broadcast_to(rows, self.height)
        if columns.all() and rows.all():
            return self
        kept = self.cells.filter(np.outer(columns, rows).ravel())
        return Grid(kept, self.is_typed[columns][:, rows])
