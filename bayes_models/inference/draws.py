"""The record of one run of a sampler: what a posterior holds and a file stores."""

from typing import NamedTuple

from bayes_models.em.climb import Params
from bayes_models.inference.model import Named
from bayes_models.inputs.data import Data


class Sampled(NamedTuple):
    """Draws as the sampler gave them, chain after chain. Those of a user's own graph have no
    ``settings``, and may have ``extra`` scalars."""

    draws: Params
    stats: Named
    n_chains: int
    settings: dict[str, object]
    extra: Named


class Draws(NamedTuple):
    """``params`` and ``values`` are aligned. ``rival_gaps`` say how far below the best each optimum
    is that no draw came near, and ``rival_difference`` how the first of them differs."""

    sampled: Sampled
    params: Params
    values: Named
    raw_values: Named
    data: Data | None
    rival_gaps: list[float]
    rival_difference: str

    @property
    def n_draws(self) -> int:
        return len(next(iter(self.values.values())))
