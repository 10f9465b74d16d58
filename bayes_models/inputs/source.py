"""The data arguments of one call, cut into chunks of rows."""

import copy
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Protocol, Self

import joblib
import numpy as np

from bayes_models.inputs.blocks import Blocks, LocalBlocks
from bayes_models.inputs.data import Chunk, Data, Given
from bayes_models.inputs.design import Design
from bayes_models.inputs.table import TableLike, in_form_of
from bayes_models.support.memory import memory_limit
from bayes_models.support.options import own_stream

type Code = Callable[[Chunk], Data]
type Keep = Callable[[Chunk], Chunk]
type PerRow = Callable[[Chunk], np.ndarray]

CACHED_CELLS = 2**17  # numbers that stay in the processor's cache together
WORKING_CELLS = 2**21  # numbers in a temporary array: 16 MB, and few enough calls into NumPy
_LEAST_BLOCK_ROWS = 64  # on fewer, the calls cost more than the work
_LEAST_ROOM = 64 * 2**20  # bytes of coded blocks that any machine can keep
_CELLS_WORTH_COPYING = 10**6  # a smaller table is copied, so that later edits cannot reach a fit
_USUAL_INFLUENCE = 3  # ordinary rows stay under this many times the mean
_ROOM_PER_CELL, _MOST_ROOM_SHARE = 0.25, 0.125  # bytes of coded blocks to keep; others are recoded


class Source(Protocol):
    """``header`` has the names and types of the columns; it may have no rows."""

    @property
    def header(self) -> Chunk: ...

    @property
    def n_rows(self) -> int: ...

    @property
    def n_threads(self) -> int: ...

    @property
    def design(self) -> Design | None: ...

    @property
    def keep(self) -> Keep: ...

    def chunks(self, size: int) -> Blocks[Chunk]:
        """The rows of positive weight, at most ``size`` to a chunk."""

    def gather(self, code: Code) -> Data | None:
        """All informative rows as one labelled ``Data``; None if they are not in this process."""

    def per_row(self, function: PerRow, size: int, shape: tuple[int, ...]) -> np.ndarray:
        """An array with one entry of the given shape for every row; on Dask, a lazy one."""

    def per_table(self, function: Callable[[Chunk], TableLike]) -> TableLike:
        """``function`` rewrites the cells of X; the result has the form that X came in."""

    def keeping(self, keep: Keep, n_rows: int, design: Design | None = None) -> Source:
        """Its chunks are then what ``keep`` leaves of them, ``n_rows`` in all."""

    def detached(self) -> Source:
        """A source that is safe to remember after the call."""


@dataclass(frozen=True)
class LocalSource:
    header: Chunk
    n_threads: int = 1
    restore: Callable[[TableLike], TableLike] = np.asarray
    keep: Keep = Chunk.weighted_rows
    n_kept: int | None = None
    design: Design | None = None

    @classmethod
    def open(cls, given: Given, vector_is_column: bool, n_jobs: int | None) -> LocalSource:
        if len((whole := Chunk.read(given, vector_is_column)).X) == 0:
            raise ValueError("X has no rows (0 samples).")
        return cls(whole, joblib.effective_n_jobs(n_jobs), partial(in_form_of, given.X))

    @property
    def n_rows(self) -> int:
        return self.n_kept or len(self.header.X)

    def _cut(self, size: int) -> LocalBlocks[Chunk]:
        n_rows = len(self.header.X)
        if self.header.groups is not None:  # a group's rows may be anywhere in the table
            size = n_rows
        makers = [partial(self.header.rows, span) for span in _even_spans(n_rows, size)]
        most = _MOST_ROOM_SHARE * memory_limit() if makers[1:] else 0
        room = min(_ROOM_PER_CELL * self._n_cells(), most)
        return LocalBlocks(makers, self.n_threads, max(room, _LEAST_ROOM))

    def _n_cells(self) -> int:
        return len(self.header.X) * len(self.header.X.columns.names)

    def chunks(self, size: int) -> LocalBlocks[Chunk]:
        return self._cut(size).map(self.keep)

    def keeping(self, keep: Keep, n_rows: int, design: Design | None = None) -> Self:
        return replace(self, keep=keep, n_kept=n_rows, design=design)

    def gather(self, code: Code) -> Data:
        chunks = self.chunks(CACHED_CELLS // 2)
        return Data.join(list(chunks.map(lambda each: code(each).labelled(each).informative())))

    def per_row(self, function: PerRow, size: int, shape: tuple[int, ...]) -> np.ndarray:
        return np.concatenate(list(self._cut(size).map(function)))

    def per_table(self, function: Callable[[Chunk], TableLike]) -> TableLike:
        return self.restore(function(self.header))

    def detached(self) -> LocalSource:
        if self._n_cells() > _CELLS_WORTH_COPYING:
            return self
        return replace(self, header=copy.deepcopy(self.header), restore=np.asarray)


def in_memory(data: Data | None, purpose: str) -> Data:
    if data is None:
        raise ValueError(f"{purpose} needs the rows in memory, not on Dask. Pass X.compute().")
    return data


def cut_data(data: Data, size: int, n_threads: int = 1) -> LocalBlocks[Data]:
    spans = [slice(None)] if data.groups is not None else _even_spans(data.n_rows, size)
    return LocalBlocks([partial(data.rows, span) for span in spans], n_threads, _LEAST_ROOM)


def _even_spans(n_rows: int, size: int) -> list[slice]:
    ends = np.linspace(0, n_rows, -(-n_rows // size) + 1).astype(int)
    return [slice(start, stop) for start, stop in pairwise(ends)]


def draw_rows(
    source: Source,
    code: Code,
    about: int,
    size: int,
    influence: Callable[[Data], np.ndarray | float] | None = None,
) -> Data:
    """A random share of about ``about`` rows, reweighted to stand for the whole.

    Rows whose ``influence`` is far above its mean of 1 are that much likelier to be drawn, so that
    the sample holds the rare levels and the outliers.
    """
    share = min(1.0, about / source.n_rows)

    def thin(chunk: Chunk) -> list[Data]:
        if share == 1 or chunk.groups is not None:
            return [code(chunk).informative()]
        luck = own_stream(chunk.X.row_numbers[0] if len(chunk.X) else 0).random(len(chunk.X))
        if influence is None:
            data = code(chunk.rows(luck < share))
            return [data._replace(weights=data.weights / share).informative()]
        data = code(chunk)
        chances = np.clip(share * influence(data) / _USUAL_INFLUENCE, share, 1)
        data = data._replace(weights=data.weights / chances)
        return [data.rows(np.flatnonzero(luck < chances)).informative()]

    return Data.join(source.chunks(size).reduce(thin, operator.add))


def rows_per_block(width: int, cells: int = CACHED_CELLS) -> int:
    return max(cells // max(width, 1), _LEAST_BLOCK_ROWS)
