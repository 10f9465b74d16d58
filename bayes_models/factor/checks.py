"""Test quantities that expose PCA: the eigenvalue spectrum and the correlations left over."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from bayes_models.inference.model import Statistic
from bayes_models.inputs.data import Data
from bayes_models.inputs.moments import Moments

_MOST_COLUMNS = 60  # 1,770 pairs, for each of hundreds of replicates
_MOST_EIGENVALUES = 15  # that fit along an axis


def covariance_statistics(data: Data, names: Sequence[str], rank: int) -> list[Statistic]:
    """Missing cells take their column's mean, in the data and in every replicate alike."""
    columns = np.linspace(0, len(names) - 1, min(len(names), _MOST_COLUMNS)).round().astype(int)
    values = data.values[:, columns]
    deviations = np.nan_to_num(values - Moments.of(values, data.weights).mean)
    variances, directions = np.linalg.eigh(deviations.T @ deviations / len(values))
    shown = variances[::-1][: min(_MOST_EIGENVALUES, len(values) - 1)]
    least = 1e-16 * variances[-1]
    reading = (
        "Small eigenvalues that fall away faster than the replicates' mean that the noise is not "
        "the same in every direction."
    )
    places, logs = [str(i) for i in range(len(shown))], np.log10(np.maximum(shown, least))
    checks = [Statistic("Eigenvalues of the covariance", "log10 eigenvalue", places, logs, reading)]
    n_left = len(columns) - rank
    if n_left >= 2 and len(values) > rank + 2:
        minor = directions[:, :n_left]
        left = (minor * np.maximum(variances[:n_left], 0)) @ minor.T
        sd = np.sqrt(np.maximum(np.diag(left), least))
        labels = [f"{names[i]} & {names[j]}" for i, j in combinations(columns, 2)]
        pairs = (left / np.outer(sd, sd))[np.triu_indices(len(columns), 1)]
        reading = "A pair outside its replicates shares something that the components miss."
        axis = f"correlation after {rank} components"
        checks.append(Statistic("Residual correlation", axis, labels, pairs, reading, False))
    return checks
