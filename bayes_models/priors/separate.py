"""The prior for real parameters that are independent from column to column, such as means."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from bayes_models.em.density import Target
from bayes_models.priors.base import ParameterPrior
from bayes_models.priors.constraints import Separate
from bayes_models.priors.prior import Statement

if TYPE_CHECKING:
    from bayes_models.priors.links import Link


@dataclass(frozen=True)
class Normals(ParameterPrior):
    """Users see ``center + scale * value``, and ``mean`` and ``sd`` are in their units. Unlike
    ``Normal``, its cost is linear in the entries."""

    mean: np.ndarray
    sd: np.ndarray
    center: np.ndarray
    scale: np.ndarray

    @property
    def n_free(self) -> int:
        return len(self.sd)

    @property
    def unit_sizes(self) -> np.ndarray:
        return np.minimum(self.scale, self.sd)

    def to_user(self, value: np.ndarray) -> np.ndarray:
        return self.center + self.scale * value

    def from_user(self, shown: np.ndarray) -> np.ndarray:
        return (shown - self.center) / self.scale

    def is_conjugate(self, statement: Statement) -> bool:
        return statement.prior.name == "Normal" and statement.as_normal() is not None

    def given(self, stated: Sequence[Statement]) -> Self:
        mean, sd = self.mean.astype(float), self.sd.astype(float)
        for each in filter(self.is_conjugate, stated):
            own_mean, root = each.as_normal()  # type: ignore[misc]
            mean[each.entries], sd[each.entries] = own_mean, np.diag(root)
        return replace(super().given(stated), mean=mean, sd=sd)

    @property
    def is_normal(self) -> np.ndarray:
        return ~self.entries_of(self.others, self.n_free)

    def conjugate(self, target: Target, n_rows: int) -> Separate:
        precision = (self.scale / self.sd) ** 2 * self.is_normal * (target != "ml")
        return Separate(self.from_user(self.mean), precision)

    def link(self, entries: np.ndarray) -> Link:
        from bayes_models.priors.links import Link

        matrix = (np.arange(self.n_free)[:, None] == entries) * self.scale[entries]
        return Link.linear(matrix, self.center[entries])

    def log_constant(self, n_rows: int) -> float:
        return -0.5 * n_rows * np.log(2 * np.pi * self.sd[self.is_normal] ** 2).sum()

    def defaults(self, labels: Sequence[str]) -> list[tuple[str, str]]:
        entries = np.flatnonzero(~self.entries_of(self.stated, self.n_free)).tolist()
        return [(labels[i], f"Normal({self.mean[i]:.4g}, {self.sd[i]:.4g})") for i in entries]
