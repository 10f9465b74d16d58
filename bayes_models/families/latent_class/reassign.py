"""Move rows between classes by their exact gain, which EM does not see.

With many items a row props up its own class by several nats, so EM leaves it wherever it is. As in
Hartigan's k-means, each row is here judged against its class without itself.
"""

import numpy as np
from scipy import special

from bayes_models.families.gates import LEAST_COUNT
from bayes_models.families.latent_class.equations import (
    Params,
    Rows,
    Setup,
    item_totals,
    membership,
)

_N_SWEEPS = 12
_LEAST_COMMON = 5


def self_support(level_counts: np.ndarray, n_items: int, n_classes: int, n_rows: float) -> float:
    """About how many nats a row adds to its own density in a class of average size.

    Rare levels are left out: rows moved on their evidence follow chance, and end in wrong classes.
    """
    n_free = (level_counts >= _LEAST_COMMON * n_classes).sum() - n_items
    return n_free * n_classes / n_rows


def reassigned(params: Params, rows: Rows, setup: Setup, rng: np.random.Generator) -> Params:
    """Sweeps that cool from a random temperature to none. ``setup`` has its priors on."""
    classes = np.arange(len(params.gate))[:, None]
    labels = membership(params, rows).responsibilities.argmax(axis=0)
    log_shares = params.gate @ rows.gate_inputs

    def counts_of(is_own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        counts = (is_own * rows.weights) @ rows.indicators.T + setup.pseudo_counts + LEAST_COUNT
        return counts, item_totals(counts, setup.bounds)

    for temperature in np.maximum(np.linspace(1, -0.3, _N_SWEEPS), 0) * 10 ** rng.uniform(0, 1):
        counts, totals = counts_of(is_own := labels == classes)
        joining, staying = (
            (_one_more(counts - own) - _one_more(totals - own)) @ rows.indicators for own in (0, 1)
        )
        gains = np.where(is_own, staying, joining) + log_shares
        gains += temperature * rng.gumbel(size=gains.shape)
        # Rows move together, so some wait, or two could swap places for ever.
        labels = np.where(rng.random(len(labels)) < 0.8, gains.argmax(axis=0), labels)
    counts, totals = counts_of(labels == classes)
    return params._replace(probabilities=counts / totals)


def _one_more(counts: np.ndarray) -> np.ndarray:
    """What one more count adds to the sum of c log c, the likelihood at its maximum."""
    counts = np.maximum(counts, 0)
    return special.xlogy(counts + 1, counts + 1) - special.xlogy(counts, counts)
