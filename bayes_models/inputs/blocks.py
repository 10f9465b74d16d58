"""Blocks of rows that can be mapped and reduced, in this process or on Dask."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from typing import Protocol

import numpy as np
from threadpoolctl import ThreadpoolController

from bayes_models.numerics.tuples import size_of


class Blocks[T](Protocol):
    def map[U](self, function: Callable[[T], U]) -> Blocks[U]:
        """The blocks after ``function``, which runs whenever they are read."""

    def reduce[U](self, function: Callable[[T], U], merge: Callable[[U, U], U]) -> U:
        """One pass: apply ``function`` to every block and merge the results in order."""

    def keep(self) -> Blocks[T]:
        """The same blocks, computed once if there is room to hold them."""


@dataclass(frozen=True)
class LocalBlocks[T](Blocks[T]):
    """Blocks in this process, each made by a call, worked through by a pool of threads."""

    makers: Sequence[Callable[[], T]]
    n_threads: int = 1
    room: float = 0

    @classmethod
    def of(cls, *blocks: T) -> LocalBlocks[T]:
        return cls([partial(_itself, block) for block in blocks])

    def map[U](self, function: Callable[[T], U]) -> LocalBlocks[U]:
        makers = [partial(_apply, function, make) for make in self.makers]
        return LocalBlocks(makers, self.n_threads, self.room)

    def reduce[U](self, function: Callable[[T], U], merge: Callable[[U, U], U]) -> U:
        if len(self.makers) == 1:
            return function(self.makers[0]())
        mapped = self.map(function).makers
        # A long run of blocks per task keeps the hand-overs, and the results in flight, few.
        n_tasks = min(len(mapped), 4 * self.n_threads if self.n_threads > 1 else 1)
        ends = np.linspace(0, len(mapped), n_tasks + 1).astype(int)
        tasks = [partial(_fold, merge, mapped[ends[i] : ends[i + 1]]) for i in range(n_tasks)]
        return reduce(merge, in_threads(tasks, self.n_threads))

    def keep(self) -> LocalBlocks[T]:
        first = self.makers[0]()
        n_kept = max(1, int(self.room // max(size_of(first), 1)))
        kept = LocalBlocks.of(first, *in_threads(self.makers[1:n_kept], self.n_threads))
        return replace(self, makers=[*kept.makers, *self.makers[n_kept:]])

    def __iter__(self) -> Iterator[T]:
        return in_threads(self.makers, self.n_threads)


def in_threads[U](tasks: Sequence[Callable[[], U]], n_threads: int) -> Iterator[U]:
    if n_threads == 1 or len(tasks) < 2:
        yield from (task() for task in tasks)
    else:
        with single_threaded_blas():
            pending = deque(map(_pool(n_threads, os.getpid()).submit, tasks))
            try:
                while pending:
                    yield pending[0].result()
                    pending.popleft()
            finally:  # after an error or Ctrl-C, no thread works on
                wait([future for future in pending if not future.cancel()])


def single_threaded_blas() -> AbstractContextManager[object]:
    """BLAS threads spin after each call, taking cores from the threads over blocks or chains."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _pool(n_threads: int, process: int) -> ThreadPoolExecutor:
    """Keyed by process, because a forked child inherits a pool but not its threads."""
    return ThreadPoolExecutor(n_threads)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _itself[T](block: T) -> T:
    return block


def _apply[T, U](function: Callable[[T], U], make: Callable[[], T]) -> U:
    return function(make())


def _fold[U](merge: Callable[[U, U], U], makers: Sequence[Callable[[], U]]) -> U:
    return reduce(merge, (make() for make in makers))
