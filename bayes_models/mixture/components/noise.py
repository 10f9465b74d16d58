"""What keeps variances from collapsing, for lines and for columns alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayes_models.inputs.response import Ties
from bayes_models.priors.positive import LEAST_VARIANCE

AMPLE, FEW = 5, 2  # rows for each parameter of a class, to trust its noise and to doubt it
# A variance under this share of the usual one has collapsed: on few rows, on ties, or at all.
_COLLAPSED_ON_FEW, _COLLAPSED_ON_TIES, _COLLAPSED = 1e-2, 1e-6, 1e-12


@dataclass(frozen=True)
class Noise:
    """Of D outcomes, each divided by its ``scale``, whose means have ``width`` parameters. If one
    ``is_floored``, no sigma is below the least that its ``ties`` can show. Arrays are (K, D)."""

    ties: Sequence[Ties | None]
    is_floored: np.ndarray
    scale: np.ndarray | float
    width: int

    @cached_property
    def floor(self) -> np.ndarray:
        least = np.array([each.least_sigma if each else 0.0 for each in self.ties])
        return (least * self.is_floored / self.scale) ** 2

    def held(self, variance: np.ndarray) -> np.ndarray:
        return variance <= (1 + 1e-8) * self.floor

    def floors_needed(
        self, variance: np.ndarray, limit: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    ) -> np.ndarray:
        """Where a class could pick out heavy ties, or would collapse on to any. ``limit`` gives the
        variances and sizes that the likelihood leads to under some floors."""
        are_heavy = np.array([bool(each and each.are_heavy) for each in self.ties])
        needed = self.is_floored & are_heavy & (len(variance) > 1)
        if (self.held(variance) & ~needed).any():
            variance, sizes = limit(needed)
            collapsed = variance < _COLLAPSED_ON_TIES * self.floor
            needed |= (collapsed & (sizes > self.width + 0.5)).any(axis=0)
        return needed

    def is_degenerate(self, variance: np.ndarray, sizes: np.ndarray) -> bool:
        least = np.where(sizes < FEW * (self.width + 1), _COLLAPSED_ON_FEW, _COLLAPSED)
        usual = (sizes * variance).sum(axis=0) / sizes.sum(axis=0)
        return bool((variance < least * usual).any())

    def notes(self, names: Sequence[str], variance: np.ndarray, unit: str) -> list[str]:
        each = zip(names, self.ties, self.held(variance).T, strict=True)
        return [
            ties.note(name, np.flatnonzero(held), unit)
            for name, ties, held in each
            if ties and (ties.are_heavy or held.any())
        ]


def tightest_sd(
    sizes: np.ndarray, squares: np.ndarray, n_free: int, is_shared: bool, old: np.ndarray | float
) -> np.ndarray:
    """For each outcome, the residual sd of the tightest class with enough rows. A prior's size that
    was fixed in advance would inflate small noise, or fail to stop a collapse."""
    spare = sizes.sum(axis=0) - len(sizes) * n_free
    variance = squares.sum(axis=0) / np.maximum(spare, 2)
    if not is_shared:
        ample = sizes * (sizes > AMPLE * (n_free + 1))
        own = squares / np.maximum(sizes - n_free, 1)
        least = _COLLAPSED_ON_TIES * (own * ample).sum(axis=0) / np.maximum(ample.sum(axis=0), 1)
        variance = np.maximum(np.minimum(np.where(ample, own, np.inf).min(axis=0), variance), least)
    # Steps of a half octave make the value the same however the optimum was reached.
    stepped = 2 ** (np.floor(np.log2(np.maximum(variance, LEAST_VARIANCE)) + 1e-3) / 2)
    return np.where(spare < 2, old, stepped)
