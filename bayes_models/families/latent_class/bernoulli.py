"""The Bernoulli mixture, as the categorical family with two levels to every item."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bayes_models.families.latent_class.equations import Params
from bayes_models.families.latent_class.family import CategoricalFamily
from bayes_models.family import Named
from bayes_models.inputs.data import Data

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True)
class BernoulliPrior:
    """``means`` is (a, b) of each mean's Beta prior; by default (1 + p, 2 - p), for the item's
    overall rate p."""

    weights: float = 2.0
    gate: float | None = None
    means: tuple[float, float] | None = field(default=None, metadata={"shape": (2,)})


@dataclass(frozen=True)
class BernoulliFamily(CategoricalFamily):
    """Users see the probability of each item's second level."""

    prior: BernoulliPrior  # type: ignore[assignment]

    variable = "means"

    @cached_property
    def concentration(self) -> np.ndarray:
        if self.prior.means is None:
            return self._default_concentration()
        return np.tile(self.prior.means[::-1], len(self.sizes))

    def shown(self, by_level: np.ndarray) -> np.ndarray:
        return by_level[..., 1::2]

    def _by_level(self, shown: np.ndarray) -> np.ndarray:
        return np.stack([1 - shown, shown], axis=-1).reshape(*shown.shape[:-1], -1)

    def dims(self) -> dict[str, tuple[str, ...]]:
        return super().dims() | {"means": ("component", "item")}

    def coords(self) -> dict[str, list]:
        return {**self.gate.coords(), "item": list(self.columns.names)}

    def free_values(self, params: Params) -> Named:
        return {**self.gate.free_values(params.gate), "means": self.shown(params.probabilities)}

    def graph(self, data: Data) -> "pm.Model":
        from bayes_models.families.latent_class.graph import bernoulli_mixture

        return bernoulli_mixture(self, data)

    def _wording(self) -> tuple[str, str, str]:
        return (
            "Bernoulli mixture",
            "item ~ Bernoulli(means[component, item]), independently",
            "means ~ Beta({:g}, {:g})".format(*self.prior.means)
            if self.prior.means
            else "means ~ Beta(1 + p, 2 - p), p being the item's overall rate",
        )
