"""Test quantities that expose a regression mixture: the distribution of y given a predictor."""

import numpy as np

from bayes_models.family import Statistic
from bayes_models.inputs.data import Data
from bayes_models.inputs.predictors import Predictors

_PERCENTS = np.array([5, 10, 25, 50, 75, 90, 95])
_N_BANDS = 5


def conditional_statistics(
    data: Data, observed: Data, predictors: Predictors, y_name: str
) -> list[Statistic]:
    y = np.asarray(data.y)
    checks = [
        Statistic(
            f"Quantiles of {y_name}",
            y_name,
            [f"{percent}%" for percent in _PERCENTS],
            np.percentile(y, _PERCENTS),
            "Observed quantiles outside their replicates mean tails or skew that the model lacks.",
        )
    ]
    position = predictors.axis()
    if position is None or data.n_rows < 4 * _N_BANDS:
        return checks
    x, x_name = (
        predictors.values_on_axis(observed.values, position),
        predictors.columns.names[position],
    )
    bands = np.array_split(np.argsort(x, kind="stable"), _N_BANDS)
    labels = [f"{x[band[len(band) // 2]]:.4g}" for band in bands]
    low, middle, high = np.transpose([np.percentile(y[band], [10, 50, 90]) for band in bands])
    return [
        *checks,
        Statistic(
            f"Median by fifth of {x_name}",
            y_name,
            labels,
            middle,
            "A median that leaves its replicates means that a curve or a gate is missing.",
        ),
        Statistic(
            f"Spread by fifth of {x_name}",
            f"10% to 90% range of {y_name}",
            labels,
            high - low,
            "Replicates wider than the data put mass where there are no points.",
        ),
    ]
