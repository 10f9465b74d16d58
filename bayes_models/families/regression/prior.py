"""The regression's priors, and the rule that sizes the one on the noise."""

from dataclasses import dataclass

import numpy as np

from bayes_models.families.regression.equations import LEAST_VARIANCE, Stats

LINE_SD = 2.5
GATE_SD = 5.0


@dataclass(frozen=True)
class RegressionPrior:
    """``intercept`` (at the mean of the predictors) and ``coef`` (per standardised term) are normal
    sds in units of ``scale`` around ``location``, and ``gate`` is one on the logits. Where they
    are None, the terms are whitened and the sds grow until they leave the estimate to the data.

    The noise prior is worth ``noise_count`` residuals of size ``noise``, in the units of y; by
    default that is the size the fit itself finds.
    """

    weights: float = 2.0
    gate: float | None = None
    intercept: float | None = None
    coef: float | None = None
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
    if per_component and (ample := stats.sizes > 5 * (n_coefficients + 1)).any():
        own = stats.squares[ample] / (stats.sizes[ample] - n_coefficients)
        variance = max(min(own.min(), variance), 1e-6 * np.average(own, weights=stats.sizes[ample]))
    # Steps of a half octave make the value the same however the optimum was reached.
    return float(2 ** (np.floor(np.log2(max(variance, LEAST_VARIANCE)) + 1e-3) / 2))
