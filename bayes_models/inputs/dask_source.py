"""Dask arrays and DataFrames as a source. Importing this module imports Dask."""

import ctypes
import os
import platform
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import TYPE_CHECKING, Self, cast

import dask
import dask.array as da
import dask.bag as db
import numpy as np
import pandas as pd
import psutil
from dask.base import get_scheduler
from dask.delayed import Delayed
from dask.utils import key_split

from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.data import Chunk, Given, is_for_all_rows
from bayes_models.inputs.design import Design
from bayes_models.inputs.source import Code, Keep, LocalSource, PerRow
from bayes_models.inputs.table import TableLike
from bayes_models.support.memory import memory_limit

if TYPE_CHECKING:
    import dask.dataframe as dd

type Lazy = da.Array | dd.DataFrame | dd.Series

_UNORDERED_TASKS = ("diskshuffle", "p2pshuffle", "hashjoinp2p")
_ONE_FRAME = "Pass both as columns of one Dask DataFrame."
_HELD_BYTES, _HEAP_BYTES = 2**26, 2**23  # above all of a block's temporaries, and above any one
_CODED_BYTES_PER_CELL = 16  # a number and its mask, at most


@dataclass(frozen=True)
class LazyBlocks[T](Blocks[T]):
    """A bag whose partitions are lists of blocks."""

    bag: db.Bag
    source: LazySource

    def map[U](self, function: Callable[[T], U]) -> LazyBlocks[U]:
        return LazyBlocks(self.bag.map(function), self.source)

    def reduce[U](self, function: Callable[[T], U], merge: Callable[[U, U], U]) -> U:
        total = self.bag.reduction(partial(_fold, function, merge), partial(reduce, merge), 16)
        return total.compute(scheduler=_scheduler())

    def keep(self) -> LazyBlocks[T]:
        # A cluster's workers spill to disk; local schedulers would hold everything in this process.
        on_cluster = hasattr(getattr(_scheduler(), "__self__", None), "futures")
        n_bytes = _CODED_BYTES_PER_CELL * self.source.n_cells()
        if on_cluster or n_bytes < min(psutil.virtual_memory().available, memory_limit()) / 4:
            return replace(self, bag=self.bag.persist(scheduler=_scheduler()))
        return self


def _fold[T, U](function: Callable[[T], U], merge: Callable[[U, U], U], blocks: Iterable[T]) -> U:
    with _reusing_memory():
        return reduce(merge, map(function, blocks))


@contextmanager
def _reusing_memory() -> Iterator[None]:
    """Dask starts its workers with glibc set to hand every freed array back to the system. Faulting
    a block's temporaries in again doubles the cost of a pass, so suspend that for one task."""
    eager_trim = os.environ.get("MALLOC_TRIM_THRESHOLD_")
    if not eager_trim or platform.libc_ver()[0] != "glibc":
        yield
        return
    mallopt, trim_threshold, mmap_threshold = ctypes.CDLL(None).mallopt, -1, -3
    mallopt(trim_threshold, _HELD_BYTES)
    mallopt(mmap_threshold, _HEAP_BYTES)
    try:
        yield
    finally:
        mallopt(trim_threshold, int(eager_trim))
        mallopt(mmap_threshold, int(os.environ.get("MALLOC_MMAP_THRESHOLD_", 2**17)))


def _scheduler() -> Callable:
    """The active scheduler, else threads as for arrays: a bag's own default is processes."""
    return get_scheduler(cls=da.Array)


@dataclass(frozen=True)
class LazySource:
    X: Lazy
    header: Chunk
    partitions: list[Delayed]
    n_threads: int = 1
    keep: Keep = Chunk.weighted_rows
    n_kept: int | None = None
    design: Design | None = None

    @classmethod
    def open(cls, given: Given, vector_is_column: bool) -> Self:
        if given.groups is not None:
            raise ValueError("groups need all rows in memory. Pass X.compute() instead.")
        X, companions = cast(Lazy, given.X), cast(dict[str, Lazy], given.companions())
        if isinstance(X, da.Array) and X.ndim == 2:
            X = X.rechunk({1: -1})
        own = _pieces(X)
        pieces = {role: _pieces_like(own, X, value, role) for role, value in companions.items()}
        read = dask.delayed(_read_partition, pure=True)
        partitions = [
            read(piece, vector_is_column, **{role: pieces[role][index] for role in pieces})
            for index, piece in enumerate(own)
        ]
        empty = {role: _without_rows(value) for role, value in companions.items()}
        return cls(X, Chunk.read(Given(_without_rows(X), **empty), vector_is_column), partitions)

    @cached_property
    def n_rows(self) -> int:
        if not (n_rows := self.n_kept or sum(_lengths(self.X))):
            raise ValueError("X has no rows (0 samples).")
        return n_rows

    def chunks(self, size: int) -> LazyBlocks[Chunk]:
        cut = dask.delayed(_cut, pure=True)
        bag = db.from_delayed([cut(partition, size, self.keep) for partition in self.partitions])
        return LazyBlocks(bag, self)

    def keeping(self, keep: Keep, n_rows: int, design: Design | None = None) -> Self:
        return replace(self, keep=keep, n_kept=n_rows, design=design)

    def n_cells(self) -> int:
        return self.n_rows * len(self.header.X.columns.names)

    def gather(self, code: Code) -> None:
        return None

    def per_row(self, function: PerRow, size: int, shape: tuple, dtype: type = float) -> np.ndarray:
        work = dask.delayed(partial(_per_row, function, size, np.empty((0, *shape), dtype)))
        is_array = isinstance(self.X, da.Array)
        lengths = self.X.chunks[0] if is_array else [np.nan] * self.X.npartitions
        pairs = zip(self.partitions, lengths, strict=True)
        parts = [da.from_delayed(work(part), (n, *shape), dtype) for part, n in pairs]
        return da.concatenate(parts)

    def per_table(self, function: Callable) -> TableLike:
        if isinstance(self.X, da.Array):
            return self.per_row(function, 2**62, self.X.shape[1:], self.X.dtype)
        from dask.dataframe import from_delayed

        pieces = [dask.delayed(function)(partition) for partition in self.partitions]
        return from_delayed(pieces, self.X._meta, self.X.divisions, verify_meta=False)

    def detached(self) -> Self:
        return self


def _read_partition(X: Lazy, vector_is_column: bool, **companions: Lazy) -> Chunk:
    for role, other in companions.items():
        ours, theirs = (getattr(each, "index", None) for each in (X, other))
        if not (isinstance(ours, pd.Index) and isinstance(theirs, pd.Index)):
            continue
        # Default labels restart in each partition, so they say nothing of which row is which.
        if not (ours.equals(theirs) or _counts_up(ours) or _counts_up(theirs)):
            raise ValueError(f"{role} has other row labels than X in a partition. {_ONE_FRAME}")
    return Chunk.read(Given(X, **companions), vector_is_column)


def _counts_up(labels: pd.Index) -> bool:
    return isinstance(labels, pd.RangeIndex) and labels.step == 1


def _cut(partition: Chunk, size: int, keep: Keep) -> list[Chunk]:
    return list(LocalSource(partition, keep=keep).chunks(size)) if len(partition.X) else []


def _per_row(function: PerRow, size: int, empty: np.ndarray, partition: Chunk) -> np.ndarray:
    if len(partition.X) == 0:
        return empty
    return LocalSource(partition).per_row(function, size, ()).astype(empty.dtype, copy=False)


def _pieces(collection: Lazy) -> list[Delayed]:
    if isinstance(collection, da.Array):
        whole_rows = collection.rechunk({1: -1}) if collection.ndim == 2 else collection
        return list(np.ravel(np.array(whole_rows.to_delayed(optimize_graph=False), dtype=object)))
    # Dask's optimiser gives each selection of columns its own copy of the steps before it, and two
    # copies of a shuffle order their rows differently. So those steps are left shared.
    pieces = collection.to_delayed(optimize_graph=False)
    return pieces if _shuffles(pieces) else collection.simplify().to_delayed(optimize_graph=False)


def _shuffles(pieces: list[Delayed]) -> set[object]:
    """The tasks behind these pieces whose rows come in another order each time they run."""
    return {key for key in pieces[0].dask if key_split(key) in _UNORDERED_TASKS}


def _lengths(collection: Lazy) -> list[int]:
    if isinstance(collection, da.Array) and not np.isnan(collection.shape[0]):
        return list(collection.chunks[0])
    lengths = [dask.delayed(len)(piece) for piece in _pieces(collection)]
    return list(dask.compute(*lengths, scheduler=_scheduler()))


def _pieces_like(own: list[Delayed], X: Lazy, companion: Lazy, role: str) -> list[Delayed]:
    if is_for_all_rows(role, companion):
        return [dask.delayed(companion)] * len(own)
    pieces = _cut_like(X, companion, role)
    if _shuffles(pieces) != _shuffles(own):
        raise ValueError(
            f"X and {role} do not come from the same shuffle, merge or set_index, after which the "
            f"order of the rows is not fixed. {_ONE_FRAME}"
        )
    return pieces


def _cut_like(X: Lazy, companion: Lazy, role: str) -> list[Delayed]:
    """Cut ``y``, weights or covariates at the rows where X is cut."""
    lazy = dask.is_dask_collection(companion)
    sized = isinstance(companion, da.Array) and not np.isnan(companion.shape[0])
    if lazy and not sized:
        if companion.npartitions != X.npartitions:
            raise ValueError(
                f"{role} has {companion.npartitions} partitions, but X has {X.npartitions}. "
                "Take both from one Dask DataFrame, or repartition them alike."
            )
        return _pieces(companion)
    lengths = _lengths(X)
    if len(companion) != sum(lengths):
        raise ValueError(f"{role} has {len(companion)} rows, but X has {sum(lengths)}.")
    if lazy:
        return _pieces(companion.rechunk({0: tuple(lengths)}))
    ends = np.cumsum([0, *lengths])
    rows = getattr(companion, "iloc", companion)
    return [dask.delayed(rows[ends[i] : ends[i + 1]], traverse=False) for i in range(len(lengths))]


def _without_rows(given: Lazy) -> TableLike:
    if np.isscalar(given):
        return np.empty(0)
    if isinstance(given, da.Array):
        return np.empty((0, *given.shape[1:]), given.dtype)
    return given._meta if dask.is_dask_collection(given) else getattr(given, "iloc", given)[:0]
