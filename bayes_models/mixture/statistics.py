"""Test quantities for columns of counts and of measurements."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy import stats

from bayes_models.inference.model import Statistic

PERCENTS = np.array([1, 5, 10, 25, 50, 75, 90, 95, 99])
_MOST_PANELS, _MOST_BINS, _MOST_COLUMNS = 4, 20, 40
_ROWS_TO_JUDGE = 500  # enough to tell which columns are odd


def _oddest(observed: np.ndarray) -> np.ndarray:
    """The columns whose shape is furthest from a normal's, if there are too many to show."""
    if observed.shape[1] <= _MOST_PANELS:
        return np.arange(observed.shape[1])
    centred = np.nan_to_num(observed[:_ROWS_TO_JUDGE] - np.nanmedian(observed, axis=0))
    z = centred / (centred.std(axis=0) + 1e-300)
    return np.sort(np.argsort(-np.abs((z**4).mean(axis=0) - 3), kind="stable")[:_MOST_PANELS])


def quantiles(names: Sequence[str], values: np.ndarray, observed: np.ndarray) -> list[Statistic]:
    labels = [f"{percent}%" for percent in PERCENTS]
    reading = "Observed quantiles outside their replicates mean tails or skew that the model lacks."
    return [
        Statistic(f"Quantiles of {names[d]}", names[d], labels, _percentiles(values[:, d]), reading)
        for d in _oddest(observed)
    ]


def _percentiles(column: np.ndarray) -> np.ndarray:
    seen = column[~np.isnan(column)]
    return np.percentile(seen, PERCENTS) if len(seen) else np.zeros(len(PERCENTS))


def rootogram(name: str, counts: np.ndarray, observed: np.ndarray) -> Statistic:
    """After Kleiber and Zeileis (2016). Bins widen with the count where there are too many."""
    seen = observed[~np.isnan(observed)]
    low, high = (seen.min(), seen.max()) if len(seen) else (0, 0)
    low = 0 if 0 < low < _MOST_BINS else low
    steps = np.linspace(0, 1, _MOST_BINS)
    starts = np.unique(np.floor(low + np.maximum((high - low) * steps**3, np.arange(_MOST_BINS))))
    starts = starts[starts <= high]
    bins = np.maximum(np.searchsorted(starts, counts[~np.isnan(counts)], "right") - 1, 0)
    widths = np.diff(starts, append=np.inf)
    labels = [f"{a:.0f}" + "+" * int(width > 1) for a, width in zip(starts, widths, strict=True)]
    reading = "A bar that ends far from zero marks a count that the model expects too often or too "
    reading += "seldom, such as an excess of zeros."
    frequencies = np.bincount(bins, minlength=len(starts)).astype(float)
    return Statistic(f"Rootogram of {name}", "√rows", labels, frequencies, reading, hangs=True)


def rootograms(names: Sequence[str], values: np.ndarray, observed: np.ndarray) -> list[Statistic]:
    return [rootogram(names[d], values[:, d], observed[:, d]) for d in _oddest(observed)]


def correlations(names: Sequence[str], values: np.ndarray) -> Statistic:
    """Of ranks, with a missing cell in the middle."""
    kept = np.unique(np.linspace(0, len(names) - 1, _MOST_COLUMNS).astype(int))
    ranks = stats.rankdata(values[:, kept], axis=0, nan_policy="omit")
    ranks = np.nan_to_num(ranks - ((~np.isnan(ranks)).sum(axis=0) + 1) / 2)
    ranks /= np.linalg.norm(ranks, axis=0) + 1e-300
    labels = [f"{names[i]} & {names[j]}" for i, j in combinations(kept, 2)]
    reading = "A pair whose observed correlation lies outside its replicates depends on each other "
    reading += "in a way that the classes do not explain."
    pairs = (ranks.T @ ranks)[np.triu_indices(len(kept), 1)]
    return Statistic("Correlation", "rank correlation", labels, pairs, reading, False)
