"""The regression's priors, and the rule that sizes the one on the noise."""

from dataclasses import dataclass

import numpy as np

from bayes_models.families.regression.equations import LEAST_VARIANCE, Stats


@dataclass(frozen=True)
class RegressionPrior:
    """``location`` and ``scale`` standardise y; by default they are its mean and sd.

    ``intercept`` (at the mean of the predictors) and ``coef`` are normal sds in those units, and
    ``gate`` is one on the logits. The noise prior is worth ``noise_count`` residuals of size
    ``noise``, in the units of y; by default that is the size the fit itself finds.
    """

    weights: float = 2.0
    gate: float = 5.0
    intercept: float = 2.5
    coef: float = 2.5
    noise: float | None = None
    noise_count: float = 1.0
    location: float | None = None
    scale: float | None = None


def noise_of_fit(stats: Stats, n_coefficients: int, per_component: bool) -> float | None:
    """The residual sd of the tightest component with enough rows; None if no row is to spare.

    A size fixed in advance would inflate small noise, or fail to stop a collapse.
    """
    spare = stats.sizes.sum() - len(stats.sizes) * n_coefficients
    if spare < 2:
        return None
    variance = stats.squares.sum() / spare
    if per_component:
        ample = stats.sizes > 5 * (n_coefficients + 1)
        own = stats.squares[ample] / (stats.sizes[ample] - n_coefficients)
        variance = max(own.min(initial=variance), 1e-6 * variance)
    # Steps of a half octave make the value the same however the optimum was reached.
    return float(2 ** (np.floor(np.log2(max(variance, LEAST_VARIANCE)) + 1e-3) / 2))
