"""The eigendecomposition of the data's covariance, and the fits that follow in closed form."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg

from bayes_models.factor.equations import LEAST_NOISE, Params
from bayes_models.inputs.data import Chunk, Data
from bayes_models.inputs.moments import Moments
from bayes_models.inputs.source import Code, Source, draw_rows, rows_per_block
from bayes_models.inputs.table import Columns
from bayes_models.support.memory import require_memory

WIDE = 200  # columns from which a D x D matrix is worth avoiding
_SURVEY_CELLS, _SURVEY_ROWS = 2**19, 1024  # BLAS needs tall blocks to run at full speed
_FIRST_NOISE = 0.7  # of the median eigenvalue: the start from which ARD most often finds the rank
_ROUNDING, _MOST_STEPS = 1e-13, 1000  # of an eigenvalue against the largest; a bound, not a goal


class Spectrum(NamedTuple):
    """Eigenvalues, largest first, with a direction to a row. Zeros may be left out."""

    variances: np.ndarray
    directions: np.ndarray

    @classmethod
    def of(cls, covariance: np.ndarray) -> Spectrum:
        variances, directions = np.linalg.eigh(covariance)
        return cls(np.maximum(variances[::-1], 0), directions.T[::-1])

    def padded(self) -> np.ndarray:
        return np.pad(self.variances, (0, self.directions.shape[1] - len(self.variances)))

    def loadings(self, lengths_squared: np.ndarray, size: int) -> np.ndarray:
        """``size`` columns along the leading directions; those beyond the given lengths are 0."""
        loadings = np.zeros((size, self.directions.shape[1]))
        n_live = min(len(lengths_squared), len(self.directions))
        lengths = np.sqrt(np.maximum(lengths_squared[:n_live], 0))
        loadings[:n_live] = lengths[:, None] * self.directions[:n_live]
        return loadings

    def fit(self, mean: np.ndarray, rank: int, size: int) -> Params:
        """The maximum-likelihood fit of the given rank (12.45, 12.46), in ``size`` columns."""
        variances = self.padded()
        noise = max(variances[rank:].mean(), LEAST_NOISE)
        return Params(mean, self.loadings(variances[:rank] - noise, size), noise, np.zeros(0))


class Survey(NamedTuple):
    """One pass over the table. ``spectrum`` is None if a cell is missing."""

    moments: Moments
    n_obs: float
    spectrum: Spectrum | None


def read_rows(columns: Columns, chunk: Chunk, check: bool = True) -> Data:
    table = chunk.X.select(columns)
    values = table.numbers()
    if check:
        table.refuse(np.isinf(values), "but inf cannot be fitted. Make it NaN if it is missing")
    return Data.of(values, chunk.weights())


def survey(source: Source, columns: Columns, fill: np.ndarray | None = None) -> Survey:
    """With ``fill``, missing cells are set to it: a cheap spectrum to start EM from."""
    n_features = len(columns.names)
    size = max(rows_per_block(n_features, _SURVEY_CELLS), _SURVEY_ROWS)
    read = partial(_filled_rows, columns, fill)
    if n_features > WIDE and source.n_rows < n_features:  # never form the D x D covariance
        data = draw_rows(source, read, source.n_rows, size)
        moments, count = Moments.of(data.values, data.weights), float(data.weights.sum())
        if data.missing().any() or count == 0:
            return Survey(moments, count, None)
        roots = (data.values - moments.mean) * np.sqrt(data.weights / count)[:, None]
        _, sds, directions = linalg.svd(roots, full_matrices=False)
        return Survey(moments, count, Spectrum(sds**2, directions))
    what = f"The covariance of {n_features:,} columns"
    require_memory(8 * n_features**2, what, "Use fewer columns.")
    moments, count = source.chunks(size).reduce(partial(_survey_chunk, columns, read), _merge)
    complete = moments.scatter.ndim == 2 and count > 0
    return Survey(moments, count, Spectrum.of(moments.scatter / count) if complete else None)


def _filled_rows(columns: Columns, fill: np.ndarray | None, chunk: Chunk) -> Data:
    data = read_rows(columns, chunk).informative()
    return data if fill is None else data.filled_from(Data.of(fill, data.weights))


def _survey_chunk(columns: Columns, read: Code, chunk: Chunk) -> tuple[Moments, float]:
    data = read_rows(columns, chunk, check=False)
    with np.errstate(invalid="ignore"):
        is_clean = np.isfinite(data.weights @ data.values).all()  # far cheaper than a mask
    if not is_clean:
        data = read(chunk)
        is_clean = not data.missing().any()
    return Moments.of(data.values, data.weights, cross=bool(is_clean)), float(data.weights.sum())


def _merge(left: tuple[Moments, float], right: tuple[Moments, float]) -> tuple[Moments, float]:
    pair = [left[0], right[0]]
    if pair[0].scatter.ndim != pair[1].scatter.ndim:
        pair = [each._replace(scatter=each.squares()) for each in pair]
    return pair[0].merge(pair[1]), left[1] + right[1]


def equivalent_rows(found: Survey) -> Data:
    """r + 1 rows with the data's mean and covariance of rank r, and so the same likelihood."""
    assert found.spectrum is not None
    variances, directions = found.spectrum
    n_rows = len(variances) + 1
    spread = np.sqrt(n_rows * variances)[:, None] * directions
    return Data.of(linalg.helmert(n_rows).T @ spread, np.full(n_rows, found.n_obs / n_rows))


def ard_fixed_point(variances: np.ndarray, size: int, count: float) -> tuple[np.ndarray, float]:
    """Where 12.62, 12.63 and 12.57 come to rest, found in the eigenbasis without the data.

    A column of squared length v is at rest when N v (lambda - v - noise) = D (v + noise)^2, and is
    pruned for good when that has no root. There are several fixed points.
    """
    ratio = len(variances) / count
    positive = variances[variances > _ROUNDING * variances[0]]
    if len(positive) == 0:
        return positive, LEAST_NOISE
    noise = _FIRST_NOISE * np.median(positive) * len(positive) / len(variances)
    if len(positive) <= size and len(positive) < count - 1:  # noiseless data of low rank
        noise = LEAST_NOISE
    kept = variances[:size]
    for _ in range(_MOST_STEPS):
        kept = kept[kept > noise * survival_factor(ratio)]
        half_sum = (kept - noise * (1 + 2 * ratio)) / 2
        lengths = (half_sum + np.sqrt(half_sum**2 - (1 + ratio) * ratio * noise**2)) / (1 + ratio)
        totals = lengths + noise
        unexplained = variances[len(kept) :].sum() + noise**2 * ((kept - totals) / totals**2).sum()
        previous, noise = noise, max(unexplained / (len(variances) - len(kept)), LEAST_NOISE)
        if abs(noise - previous) < _ROUNDING * noise:
            break
    return lengths, noise


def survival_factor(ratio: float) -> float:
    """ARD keeps a direction whose variance is this many times the noise, for D / N = ``ratio``."""
    return 1 + 2 * ratio + 2 * np.sqrt(ratio * (1 + ratio))


def effective_rank(
    lengths_squared: np.ndarray, noise: np.ndarray, n_features: int, count: float
) -> np.ndarray:
    """For each draw, the most directions that ARD would keep with the rest pooled as noise."""
    ranks = np.arange(1, lengths_squared.shape[1] + 1)
    beyond = lengths_squared.sum(axis=1, keepdims=True) - lengths_squared.cumsum(axis=1)
    pooled = noise[:, None] + beyond / (n_features - ranks)
    survives = lengths_squared + noise[:, None] > pooled * survival_factor(n_features / count)
    return (ranks * survives).max(axis=1, initial=0)
