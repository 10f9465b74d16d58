"""Test quantities that expose PCA: the eigenvalue spectrum and the correlations left over."""

from collections.abc import Sequence

import numpy as np

from bayes_models.family import Statistic
from bayes_models.inputs.data import Data
from bayes_models.inputs.moments import Moments

_MOST_COLUMNS = 60
_MOST_EIGENVALUES = 15


def covariance_statistics(
    data: Data, observed: Data, names: Sequence[str], rank: int
) -> list[Statistic]:
    """Missing cells take their column's mean, in the data and in every replicate alike."""
    columns = np.unique(
        np.linspace(0, len(names) - 1, min(len(names), _MOST_COLUMNS)).round().astype(int)
    )
    values = data.values[:, columns]
    deviations = np.nan_to_num(values - Moments.of(values, data.weights).mean)
    variances, directions = np.linalg.eigh(deviations.T @ deviations / len(values))
    shown = variances[::-1][: min(_MOST_EIGENVALUES, len(values) - 1)]
    checks = [
        Statistic(
            "Eigenvalues of the covariance",
            "log10 eigenvalue",
            [str(place) for place in range(len(shown))],
            np.log10(np.maximum(shown, 1e-16 * variances[-1])),
            "Small eigenvalues that fall away faster than the replicates' mean that the noise is "
            "not the same in every direction.",
        )
    ]
    n_left = len(columns) - rank
    if n_left >= 2 and len(values) > rank + 2:
        left = (directions[:, :n_left] * np.maximum(variances[:n_left], 0)) @ directions[
            :, :n_left
        ].T
        sd = np.sqrt(np.maximum(np.diag(left), 1e-16 * variances[-1]))
        first, second = np.triu_indices(len(columns), 1)
        checks.append(
            Statistic(
                "Residual correlation",
                f"correlation after {rank} components",
                [
                    f"{names[i]} & {names[j]}"
                    for i, j in zip(columns[first], columns[second], strict=True)
                ],
                (left / np.outer(sd, sd))[first, second],
                "A pair outside its replicates shares something that the components miss.",
                is_ordered=False,
            )
        )
    return checks
