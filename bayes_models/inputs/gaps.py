"""Rows that lack y, which add nothing, and rows that lack a predictor or a covariate."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayes_models.inputs.data import Chunk
from bayes_models.inputs.source import Source, rows_per_block
from bayes_models.inputs.table import Columns, Table


class Tally(NamedTuple):
    n_rows: int
    without_y: int
    without_input: int  # of those that have y
    by_column: Counter[str]
    n_given: int = 0  # with those of weight zero

    def merge(self, other: Tally) -> Tally:
        return Tally(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))  # type: ignore[operator]

    def words(self) -> str:
        commonest = [f"{name!r} in {n:,}" for name, n in self.by_column.most_common()]
        shown = ", ".join(commonest[:4]) + ", and others" * (len(commonest) > 4)
        share = f"{self.without_input:,} of {self.n_rows:,} rows"
        return f"{share} have a missing value (NaN) in a predictor or covariate: {shown}"


@dataclass(frozen=True)
class Gaps:
    """``needs`` the data arguments that predict, with a fit's names for their columns if any."""

    needs: Mapping[str, Sequence[str] | None]

    def _inputs(self, chunk: Chunk) -> list[Table]:
        def own(table: Table, names: Sequence[str] | None) -> Table:
            is_known = names is not None and set(names) <= set(table.columns.names)
            return table.take_named(Columns(tuple(names or ()), True)) if is_known else table

        given = ((getattr(chunk, role), names) for role, names in self.needs.items())
        return [own(table, names) for table, names in given if table is not None]

    def lacks_input(self, chunk: Chunk) -> np.ndarray:
        each = [table.missing().any(axis=1) for table in self._inputs(chunk)]
        return np.any([np.zeros(len(chunk.X), bool), *each], axis=0)

    def complete_rows(self, chunk: Chunk) -> Chunk:
        chunk = chunk.weighted_rows()
        lacks = self.lacks_input(chunk) | _lacks_y(chunk)
        return chunk.rows(~lacks) if lacks.any() else chunk

    def _tally(self, chunk: Chunk) -> Tally:
        lacks_y, by_column = _lacks_y(chunk), Counter[str]()
        if (lacks := self.lacks_input(chunk) & ~lacks_y).any():
            for table in self._inputs(chunk.rows(lacks)):
                counts = table.missing().sum(axis=0).tolist()
                by_column += Counter(dict(zip(table.columns.names, counts, strict=True)))
        return Tally(len(lacks), int(lacks_y.sum()), int(lacks.sum()), by_column)

    def left_out(self, source: Source, may_drop: bool) -> tuple[Source, Tally]:
        """The source without such rows. It then gives what a table without them would."""
        if not (inputs := self._inputs(source.header)):
            return source, Tally(0, 0, 0, Counter())
        size = rows_per_block(sum(len(table.columns.names) for table in inputs))
        tally = source.chunks(size).reduce(self._tally, Tally.merge)
        if tally.without_input and not may_drop:
            raise ValueError(
                f'{tally.words()}. Fill the cells, or leave these rows out with missing="drop" '
                "(--missing drop on the command line)."
            )
        if not (n_gone := tally.without_y + tally.without_input):
            return source, tally
        if n_gone == tally.n_rows:
            cause = tally.words() if tally.without_input else "y is all missing (NaN)"
            raise ValueError(f"No row is left: {cause}.")
        return source.keeping(self.complete_rows, tally.n_rows - n_gone), tally


def _lacks_y(chunk: Chunk) -> np.ndarray:
    return np.zeros(len(chunk.X), bool) if chunk.y is None else chunk.y.missing()[:, 0]
