"""Weighted means and scatter that merge across chunks without losing digits."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from bayes_models.inputs.source import PerRow, Source, rows_per_block
from bayes_models.inputs.table import Columns
from bayes_models.support.options import listing

_ROUNDING = 1e-14  # of a mean, relative to its size
_RIDGE, _DEPENDENT = 1e-12, 1e-9  # the ridge lets Cholesky pass a dependent column


class Moments(NamedTuple):
    """Per column: the weight of its observed cells, their mean, and their squared deviations.

    With ``cross=True`` the cells must be complete, and ``scatter`` is the whole matrix.
    """

    weight: np.ndarray
    mean: np.ndarray
    scatter: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray, cross: bool = False) -> Self:
        width = values.shape[1]
        if len(values) == 0:
            return cls(np.zeros(width), np.zeros(width), np.zeros((width,) * (1 + cross)))
        if cross:
            total = weights.sum()
            mean = weights @ values / total
            # Where the mean is small beside the spread, centring afterwards loses no digit that
            # matters, and saves a copy of the block.
            shift = mean * (np.abs(mean) > np.ptp(values[:16], axis=0) / 4).any()
            deviations = values - shift if shift.any() else values
            if (weights != 1).any():
                deviations = deviations * np.sqrt(weights)[:, None]
            scatter = deviations.T @ deviations - total * np.outer(mean - shift, mean - shift)
            return cls(np.full(width, total), mean, scatter)
        seen = ~np.isnan(values)
        weight = weights @ seen
        mean = weights @ np.where(seen, values, 0) / np.where(weight > 0, weight, 1)
        return cls(weight, mean, weights @ np.where(seen, values - mean, 0) ** 2)

    def merge(self, other: Self) -> Self:
        weight = self.weight + other.weight
        share = other.weight / np.where(weight > 0, weight, 1)
        gap = other.mean - self.mean
        pull = gap * self.weight * share
        between = np.outer(gap, pull) if self.scatter.ndim == 2 else gap * pull
        return type(self)(weight, self.mean + gap * share, self.scatter + other.scatter + between)

    def squares(self) -> np.ndarray:
        return np.diag(self.scatter) if self.scatter.ndim == 2 else self.scatter

    def sd(self) -> np.ndarray:
        """Standard deviations, exactly zero where the only spread is the mean's rounding."""
        sd = np.sqrt(self.squares() / self.weight)
        return np.where(sd > _ROUNDING * np.abs(self.mean), sd, 0.0)


def column_moments(source: Source, read: PerRow, columns: Columns | None = None) -> Moments:
    """Over all observed cells of the ``columns`` that ``read`` gives, by default X's."""
    names = (columns or source.header.X.columns).names
    chunks = source.chunks(rows_per_block(len(names)))
    moments = chunks.reduce(lambda chunk: Moments.of(read(chunk), chunk.weights()), Moments.merge)
    refuse_empty(names, moments.weight)
    return moments


def refuse_empty(names: Sequence[str], n_seen: Sequence[float] | np.ndarray) -> None:
    if names and not np.any(n_seen):
        raise ValueError("No cell is left to fit: all are missing or have sample_weight zero.")
    if empty := [name for name, count in zip(names, n_seen, strict=True) if not count]:
        raise ValueError(f"Column {listing(empty)} is all missing (NaN). Leave it out.")


def redundant_columns(moments: Moments) -> np.ndarray:
    """Columns that are constant or follow from earlier ones."""
    sd = moments.sd()
    inverse_sd = np.divide(1, sd, out=np.zeros_like(sd), where=sd > 0)
    correlation = moments.scatter / moments.weight * np.outer(inverse_sd, inverse_sd)
    root = linalg.cholesky(correlation + _RIDGE * np.eye(len(sd)), lower=True)
    return np.diag(root) ** 2 < _DEPENDENT
