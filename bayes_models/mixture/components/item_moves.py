"""Move rows between classes by their exact gain, which EM does not see.

With many items a row props up its own class by several nats, so EM leaves it wherever it is. As in
Hartigan's k-means, each row is here judged against its class without itself.
"""

import numpy as np
from scipy import special

from bayes_models.mixture.component import Among
from bayes_models.mixture.equations import Arrays
from bayes_models.priors.constraints import LEAST_COUNT, Simplex, run_totals
from bayes_models.support.aliases import Rng

_COOLING = np.maximum(np.linspace(1, -0.3, 12), 0)  # the last sweeps are greedy
_LEAST_COMMON = 5  # rows moved on the evidence of levels rarer than this in a class follow chance
_MOVING_SHARE = 0.8  # rows move together, so some wait, or two could swap places for ever


def reassigned(params: Arrays, among: Among, prior: Simplex, rng: Rng) -> list[Arrays]:
    """Sweeps that cool from a random temperature, if a row adds a nat or more to its own class."""
    ((indicators,), weights, log_rest), n_classes = among, len(params[0])
    n_common = (weights[None] @ indicators.T >= _LEAST_COMMON * n_classes).sum()
    if (n_common - len(prior.bounds) + 1) * n_classes < weights.sum():
        return []
    classes = np.arange(n_classes)[:, None]
    labels = (among.rows.log_density(params)[0] + log_rest).argmax(axis=0)

    def counts_of(is_own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        counts = (is_own * weights) @ indicators.T + prior.counts + LEAST_COUNT
        return counts, run_totals(counts, prior.bounds)

    for temperature in _COOLING * 10 ** rng.uniform(0, 1):
        counts, totals = counts_of(is_own := labels == classes)
        joining = (_gain(counts) - _gain(totals)) @ indicators
        staying = (_gain(counts - 1) - _gain(totals - 1)) @ indicators
        gains = np.where(is_own, staying, joining) + log_rest
        gains += temperature * rng.gumbel(size=gains.shape)
        labels = np.where(rng.random(len(labels)) < _MOVING_SHARE, gains.argmax(axis=0), labels)
    return [(np.divide(*counts_of(labels == classes)),)]


def _gain(counts: np.ndarray) -> np.ndarray:
    """What one more count adds to the sum of c log c, the likelihood at its maximum."""
    counts = np.maximum(counts, 0)
    return special.xlogy(counts + 1, counts + 1) - special.xlogy(counts, counts)
