"""Where most of a column lies, and the cells far from there.

Default priors are sized by the bulk of the rows, so that no long tail or stray code sets a scale.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from bayes_models.inputs.data import Chunk, Data
from bayes_models.inputs.source import Source, draw_rows
from bayes_models.inputs.table import Table

_SAMPLE_ROWS = 4000  # gives a median and a deviation to a few percent
_SD_PER_MEDIAN_DEVIATION = 1.4826  # of a normal distribution
# Normal data stay within this many sds, and so get their ordinary mean and covariance.
_REACH = 6.0
# A value is wild if it is this many times as far out as all that are not. A long tail, such as
# that of a lognormal with sigma 2, leaves such a gap in under one column of a hundred.
_WILD_GAP = 20.0
_MOST_WILD_SHARE, _MOST_WILD_VALUES = 0.05, 10  # more are a feature of the column, and no slip


class Cell(NamedTuple):
    distance: float
    value: float
    row: int
    n_rows: int


class Bulk(NamedTuple):
    """Each column's median, and its median absolute deviation in the units of an sd."""

    center: np.ndarray
    scale: np.ndarray

    @classmethod
    def learn(cls, source: Source, numbers: Callable[[Chunk], np.ndarray], size: int) -> Self:
        def code(chunk: Chunk) -> Data:
            return Data.of(numbers(chunk), chunk.weights())

        sample = draw_rows(source, code, _SAMPLE_ROWS, size)
        found = [_median_and_deviation(column, sample.weights) for column in sample.values.T]
        center, deviation = np.reshape(found, (-1, 2)).T
        return cls(center, _SD_PER_MEDIAN_DEVIATION * deviation)

    def distances(self, numbers: np.ndarray) -> np.ndarray:
        """Of shape (columns, rows)."""
        distances = np.subtract(numbers.T, self.center[:, None], order="C")
        distances /= self.scale[:, None]
        return np.fmax(np.abs(distances, out=distances), 0, out=distances)  # 0 where missing


def taper(distances: np.ndarray) -> np.ndarray:
    """The factor that brings each row within reach. Whole rows are drawn in, which, unlike
    clipping their cells, keeps every linear relation between the columns."""
    return _REACH / np.maximum(distances.max(axis=0, initial=0), _REACH)


def _median(values: np.ndarray, weights: np.ndarray) -> float:
    return np.quantile(values, 0.5, weights=weights, method="inverted_cdf")


def _median_and_deviation(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Rows on the median itself are left out, or a column that is mostly zeros would have none."""
    values, weights = values[seen := ~np.isnan(values)], weights[seen]
    center = _median(values, weights) if len(values) else 0.0
    apart = values != center
    deviations = np.abs(values - center)[apart]
    return center, _median(deviations, weights[apart]) if apart.any() else np.inf


class FarCells(NamedTuple):
    """For each column its farthest distinct values beyond reach, and its farthest within."""

    beyond: list[list[Cell]]
    within: np.ndarray

    @classmethod
    def of(cls, table: Table, numbers: np.ndarray, distances: np.ndarray) -> Self:
        beyond: list[list[Cell]] = [[] for _ in distances]
        within = distances.max(axis=1, initial=0)
        for column in np.flatnonzero(within > _REACH):
            rows = np.flatnonzero(distances[column] > _REACH)
            values, first, counts = np.unique(numbers[rows, column], True, return_counts=True)
            own = distances[column, rows[first]]
            beyond[column] = [
                Cell(own[i], values[i], table.row_numbers[rows[first[i]]], counts[i])
                for i in np.argsort(-own)[: _MOST_WILD_VALUES + 1]
            ]
            within[column] = np.delete(distances[column], rows).max(initial=0)
        return cls(beyond, within)

    def merge(self, other: Self) -> Self:
        def farthest(cells: list[Cell]) -> list[Cell]:
            by_value: dict[float, Cell] = {}
            for cell in cells:
                first = by_value.get(cell.value, cell._replace(n_rows=0))
                by_value[cell.value] = first._replace(n_rows=first.n_rows + cell.n_rows)
            return sorted(by_value.values(), reverse=True)[: _MOST_WILD_VALUES + 1]

        beyond = [farthest(a + b) for a, b in zip(self.beyond, other.beyond, strict=True)]
        return type(self)(beyond, np.maximum(self.within, other.within))

    def notes(self, names: tuple[str, ...], n_rows: int) -> tuple[str, ...]:
        found = []
        for name, cells, within in zip(names, self.beyond, self.within, strict=True):
            distances = np.array([*(cell.distance for cell in cells), max(within, 1)])
            gaps = distances[:-1] > _WILD_GAP * distances[1:]
            wild = cells[: np.flatnonzero(gaps[:_MOST_WILD_VALUES]).max(initial=-1) + 1]
            count = sum(cell.n_rows for cell in wild)
            if 0 < count <= max(_MOST_WILD_SHARE * n_rows, 1):
                shown = ", ".join(f"{cell.value:g} in row {cell.row}" for cell in wild[:3])
                rest = f" ({count} rows in all)" if count > min(len(wild), 3) else ""
                found.append(
                    f"Column {name!r} holds {shown}{rest}, far beyond all its other values. Check "
                    "for a slip or a missing code: such a row can take a component for itself."
                )
        return tuple(found)
