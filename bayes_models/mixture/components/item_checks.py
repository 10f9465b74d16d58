"""Test quantities that expose a latent class model: association that the classes leave over."""

from itertools import combinations

import numpy as np

from bayes_models.inference.model import Statistic
from bayes_models.inputs.data import Cells

SUM_SCORE = "Sum score"
_MOST_ITEMS = 40  # 780 pairs, for each of hundreds of replicates
_MOST_SCORES = 15  # bins that fit along an axis
_ROWS_TO_JUDGE = 200  # enough to tell which items vary


def item_statistics(
    data: Cells, observed: Cells, names: tuple, sizes: np.ndarray
) -> list[Statistic]:
    seen = ~data.missing()
    levels = data.values * seen
    checks = [_sum_scores(levels.sum(axis=1), observed)]
    if len(names) > 1:
        items = np.arange(len(names))
        if len(names) > _MOST_ITEMS:
            head = Cells(observed.values[:: max(len(seen) // _ROWS_TO_JUDGE, 1)])
            spread = (head.values * ~head.missing()).std(axis=0)
            items = np.sort(np.argsort(-spread, kind="stable")[:_MOST_ITEMS])
        labels = [f"{names[i]} & {names[j]}" for i, j in combinations(items, 2)]
        if sizes.max() <= 2:
            axis, values = "log odds ratio", _log_odds_ratios(levels[:, items], seen[:, items])
        else:
            axis, values = "Cramér's V", _cramers_v(data.values[:, items], sizes[items])
        reading = (
            "A pair whose observed association lies outside its replicates depends on each other "
            "in a way that the classes do not explain."
        )
        pairs = values[np.triu_indices(len(items), 1)]
        checks.append(Statistic("Item association", axis, labels, pairs, reading, False))
    return checks


def _sum_scores(scores: np.ndarray, observed: Cells) -> Statistic:
    real = (observed.values * ~observed.missing()).sum(axis=1)
    low, high = int(real.min()), int(real.max())
    width = -(-(high - low + 1) // _MOST_SCORES)
    starts = np.arange(low, high + 1, width)
    bins = np.clip((scores.astype(int) - low) // width, 0, len(starts) - 1)
    labels = [f"{start}+" if width > 1 else str(start) for start in starts]
    shares = np.bincount(bins, minlength=len(starts)) / len(scores)
    reading = "Sum scores (of level numbers) that leave their replicates point to too few classes."
    return Statistic(SUM_SCORE, "share of rows", labels, shares, reading)


def _log_odds_ratios(ones: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Over the rows where both items are seen, with half a row added to each cell."""
    yes = ones.astype(float)
    no = seen - yes
    mixed = yes.T @ no + 0.5
    return np.log((yes.T @ yes + 0.5) * (no.T @ no + 0.5) / (mixed * mixed.T))


def _cramers_v(levels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    starts = np.cumsum(sizes) - sizes
    chosen = np.repeat(levels, sizes, axis=1) == np.arange(sizes.sum()) - np.repeat(starts, sizes)
    table = chosen.T.astype(float) @ chosen
    margins = np.repeat(np.add.reduceat(table, starts, axis=1), sizes, axis=1)
    terms = table**2 / np.maximum(margins * margins.T, 1)
    phi_squared = np.add.reduceat(np.add.reduceat(terms, starts, axis=0), starts, axis=1) - 1
    return np.sqrt(np.maximum(phi_squared, 0) / np.maximum(np.minimum.outer(sizes, sizes) - 1, 1))
