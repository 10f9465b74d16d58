"""What a fit learns about an outcome before it starts: its scale, its wild values and its ties."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from bayes_models.inputs.bulk import Bulk, FarCells, taper
from bayes_models.inputs.data import Chunk
from bayes_models.inputs.moments import Moments, refuse_empty
from bayes_models.inputs.source import CACHED_CELLS, Source, rows_per_block
from bayes_models.inputs.table import Columns, Table
from bayes_models.numerics.tuples import merge_each

_HEAVY_SHARE, _HEAVY_ROWS = 0.1, 5  # from which ties are a feature of y and not a chance
_ON_THE_GRID = 0.8  # a few values off the grid of the ties, such as imputed ones, set no step
_SAMPLED_ABOVE = 5000  # so many rows may be a sample, whose weights are no repeats


def y_of(chunk: Chunk) -> Table:
    if chunk.y is None:
        raise ValueError("A regression requires y to be passed, but the target y is None.")
    return chunk.y


def read_measurements(table: Table) -> np.ndarray:
    values = table.numbers()
    table.refuse(np.isinf(values), "but inf cannot be fitted. Make it NaN if it is missing")
    return values


def read_y(chunk: Chunk) -> np.ndarray:
    return read_measurements(y_of(chunk))


def read_counts(table: Table) -> np.ndarray:
    counts = read_measurements(table)
    table.refuse(counts < 0, "but a count cannot be negative. Make it NaN if it is missing")
    table.refuse(counts > np.floor(counts), "but a count must be a whole number")
    return counts


class Survey(NamedTuple):
    """Of some columns, with a note on each that has wild cells."""

    bulk: Bulk
    moments: Moments
    wild_cells: tuple[str, ...]

    @classmethod
    def of(cls, source: Source, columns: Columns, read: Callable[[Table], np.ndarray]) -> Survey:
        def numbers(chunk: Chunk) -> np.ndarray:
            return read(chunk.X.take_named(columns))

        def survey(chunk: Chunk) -> tuple[Moments, FarCells]:
            far = FarCells.of(chunk.X, values := numbers(chunk), bulk.distances(values))
            return Moments.of(values, chunk.weights()), far

        bulk = Bulk.learn(source, numbers, size := rows_per_block(len(columns.names)))
        moments, far = source.chunks(size).reduce(survey, merge_each)
        refuse_empty(columns.names, moments.weight)
        return cls(bulk, moments, far.notes(columns.names, source.n_rows))


class Response(NamedTuple):
    """The moments of all of y, those of its bulk, and its far cells."""

    whole: Moments
    bulk: Moments
    far: FarCells

    @classmethod
    def learn(cls, source: Source) -> Response:
        bulk = Bulk.learn(source, read_y, CACHED_CELLS)
        return source.chunks(CACHED_CELLS).reduce(partial(_survey, bulk), merge_each)


def _survey(bulk: Bulk, chunk: Chunk) -> Response:
    y, weights = read_y(chunk), chunk.weights()
    assert chunk.y is not None
    distances = bulk.distances(y)
    whole, factors = Moments.of(y, weights, cross=True), taper(distances)
    tapered = whole if (factors == 1).all() else Moments.of(y, weights * factors**2, cross=True)
    return Response(whole, tapered, FarCells.of(chunk.y, y, distances))


@dataclass(frozen=True)
class Ties:
    """The commonest value of y with its share of the rows, and the step between y's values."""

    value: float
    share: float
    step: float
    least_sigma: float
    are_heavy: bool

    @classmethod
    def of(cls, y: np.ndarray, weights: np.ndarray) -> Ties | None:
        """None if no value is shared by more rows than a line can pass through anyway."""
        values, place = np.unique(y, return_inverse=True)
        counts, n_rows = np.bincount(place, weights), np.bincount(place)
        # A fraction of a weight is no repeat.
        repeats = n_rows if (weights % 1).any() or len(y) > _SAMPLED_ABOVE else counts
        top, total = counts.argmax(), counts.sum()
        if len(values) < 2 or repeats[top] < 3:
            return None
        grid = repeats > 1
        if counts[grid].sum() - counts[top] < _ON_THE_GRID * (total - counts[top]):
            grid[:] = True
        support = np.minimum(counts[grid][1:], counts[grid][:-1])
        step = np.quantile(np.diff(values[grid]), 0.5, weights=support, method="inverted_cdf")
        # A normal centred on one of evenly spaced values has, over all of them, a total density
        # of 1 + 2 exp(-2 π² sigma² / step²) steps. This sigma keeps the excess to a nat in all.
        least_sigma = step * np.sqrt(np.log(2 * max(total, len(y))) / (2 * np.pi**2))
        share = counts[top] / total
        are_heavy = bool(share >= _HEAVY_SHARE and n_rows[top] >= _HEAVY_ROWS)
        return cls(float(values[top]), float(share), float(step), float(least_sigma), are_heavy)

    def note(self, name: str, held: np.ndarray, unit: str = "a regression line") -> str:
        facts = (
            f"{name!r} has ties: {self.share:.0%} of the rows are tied at {self.value:g}, and its "
            f"values are about {self.step:.3g} apart."
        )
        if not len(held):
            return f"{facts} A normal density only approximates such data."
        return (
            f"{facts} Component {held[0]} would shrink on to tied rows, so its sigma is "
            f"held at {self.least_sigma:.3g}, the least that this step can show. It describes "
            f"the ties, not {unit}."
        )
