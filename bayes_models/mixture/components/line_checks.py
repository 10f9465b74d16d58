"""Test quantities that expose a regression mixture: the distribution of y given a predictor."""

import numpy as np

from bayes_models.inference.model import Statistic
from bayes_models.inputs.data import Cells
from bayes_models.inputs.predictors import Predictors

_PERCENTS = np.array([5, 10, 25, 50, 75, 90, 95])
_N_BANDS = 5  # enough to show a curve, with rows left for the spread of each


def _bands(cells: Cells, predictors: Predictors) -> tuple[str, list[str], list[np.ndarray]] | None:
    """The first numeric predictor's name, and the middle and the rows of each of its fifths."""
    if (position := predictors.axis()) is None or len(cells.values) < 4 * _N_BANDS:
        return None
    x = predictors.values_on_axis(np.asarray(cells.terms), position)
    bands = np.array_split(np.argsort(x, kind="stable"), _N_BANDS)
    labels = [f"{x[band[len(band) // 2]]:.4g}" for band in bands]
    if len(set(labels)) < _N_BANDS:  # ties
        labels = [f"{place}: {label}" for place, label in enumerate(labels, 1)]
    return predictors.label(position), labels, bands


def band_means(cells: Cells, predictors: Predictors, y_name: str) -> list[Statistic]:
    """For counts, whose quantiles are too coarse."""
    if (found := _bands(cells, predictors)) is None:
        return []
    (x_name, labels, bands), y = found, np.nan_to_num(cells.values[:, 0])
    means, sds = np.transpose([(y[band].mean(), y[band].std()) for band in bands])
    curve = "A mean that leaves its replicates means that a curve or a gate is missing."
    spread = "Data more spread than their replicates need more components, or a wider family."
    return [
        Statistic(f"Mean by fifth of {x_name}", y_name, labels, means, curve),
        Statistic(f"Spread by fifth of {x_name}", "standard deviation", labels, sds, spread),
    ]


def conditional_statistics(cells: Cells, predictors: Predictors, y_name: str) -> list[Statistic]:
    y = cells.values[:, 0]
    percents, quantiles = [f"{percent}%" for percent in _PERCENTS], np.percentile(y, _PERCENTS)
    reading = "Observed quantiles outside their replicates mean tails or skew that the model lacks."
    checks = [Statistic(f"Quantiles of {y_name}", y_name, percents, quantiles, reading)]
    if (found := _bands(cells, predictors)) is None:
        return checks
    x_name, labels, bands = found
    low, middle, high = np.transpose([np.percentile(y[band], [10, 50, 90]) for band in bands])
    reading = "A median that leaves its replicates means that a curve or a gate is missing."
    checks.append(Statistic(f"Median by fifth of {x_name}", y_name, labels, middle, reading))
    reading = "Replicates wider than the data put mass where there are no points."
    axis = f"10% to 90% range of {y_name}"
    return [*checks, Statistic(f"Spread by fifth of {x_name}", axis, labels, high - low, reading)]
