"""Priors for positive parameters: rates, and variances that users see as sds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy import special

from bayes_models.em.density import Target
from bayes_models.priors.base import ParameterPrior, no_mode, pseudo_counts
from bayes_models.priors.constraints import EDGE, Positive
from bayes_models.priors.prior import Statement

if TYPE_CHECKING:
    from bayes_models.priors.links import Link

_LEAST_RATE = 1e-100  # keeps its log finite
_ENDLESS = 1e3  # times the prior's mean: no table tells such a shape from infinity
LEAST_VARIANCE = 1e-18  # in standardised units; residuals are then near their own rounding


@dataclass(frozen=True)
class Gamma(ParameterPrior):
    shape: np.ndarray
    rate: np.ndarray

    limits = (float(np.finfo(float).tiny), np.inf)

    def __post_init__(self) -> None:
        if not all(((each > 0) & (each < np.inf)).all() for each in (self.shape, self.rate)):
            raise ValueError(
                f"A prior's shape and rate must be positive and finite, unlike {self}."
            )

    @property
    def n_free(self) -> int:
        return len(self.rate)

    def is_conjugate(self, statement: Statement) -> bool:
        return statement.as_gamma() is not None

    def given(self, stated: Sequence[Statement]) -> Self:
        shape, rate = self.shape.astype(float), self.rate.astype(float)
        for each in filter(self.is_conjugate, stated):
            shape[each.entries], rate[each.entries] = each.as_gamma()  # type: ignore[misc]
        return replace(super().given(stated), shape=shape, rate=rate)

    def check(self, needs_mode: bool) -> None:
        super().check(needs_mode)
        for each in filter(self.is_conjugate, self.stated):
            if needs_mode and self.shape[each.entries].min() < 1:
                raise no_mode(each)

    @property
    def is_gamma(self) -> np.ndarray:
        return ~self.entries_of(self.others, self.n_free)

    def conjugate(self, target: Target, n_rows: int) -> Positive:
        counts = np.tile(pseudo_counts(1.0 * self.shape, target) * self.is_gamma, (n_rows, 1))
        rate = np.tile(float(target != "ml") * self.rate * self.is_gamma, (n_rows, 1))
        mean = np.tile(self.shape / self.rate, n_rows)
        return Positive(counts, rate, mean, 1.0, 0 * mean, np.full(self.n_free, _LEAST_RATE))

    def link(self, entries: np.ndarray) -> Link:
        from bayes_models.priors.links import Link

        return Link.power(entries, self.n_free, 1.0, 1.0)

    def log_constant(self, n_rows: int) -> float:
        at_mean = (self.shape - 1) * np.log(self.shape) - self.shape - special.gammaln(self.shape)
        return n_rows * (at_mean + np.log(self.rate))[self.is_gamma].sum()

    def at_edge(self, value: np.ndarray) -> np.ndarray:
        return value < EDGE * self.shape / self.rate

    def defaults(self, labels: Sequence[str]) -> list[tuple[str, str]]:
        entries = np.flatnonzero(~self.entries_of(self.stated, self.n_free)).tolist()
        return [self._wording(labels[i], i) for i in entries]

    @property
    def user_rate(self) -> np.ndarray:
        return self.rate

    def _wording(self, label: str, entry: int) -> tuple[str, str]:
        return label, f"Gamma({self.shape[entry]:.4g}, rate {self.user_rate[entry]:.4g})"


@dataclass(frozen=True)
class Shape(Gamma):
    """For the shape of a gamma mixture, at whose infinite limit nothing is mixed."""

    def at_edge(self, value: np.ndarray) -> np.ndarray:
        return value > _ENDLESS * self.shape / self.rate


@dataclass(frozen=True)
class Precision(Gamma):
    """For a variance of at least ``floor``: the Gamma is on its inverse. Users see ``scale``
    times a power of it, by default its root."""

    floor: np.ndarray | float = 0.0
    scale: np.ndarray | float = 1.0
    exponent: float = 0.5

    flat = np.log(1e-6)  # so little noise that no prior shrinks the first step

    def to_user(self, value: np.ndarray) -> np.ndarray:
        return self.scale * value**self.exponent

    def from_user(self, shown: np.ndarray) -> np.ndarray:
        return (shown / self.scale) ** (1 / self.exponent)

    @property
    def least(self) -> np.ndarray:
        floor = np.full(self.n_free, self.floor)
        return np.where(floor > 0, self.to_user(np.maximum(floor, LEAST_VARIANCE)), -np.inf)

    @property
    def user_rate(self) -> np.ndarray:
        return self.rate * self.scale**2

    def is_conjugate(self, statement: Statement) -> bool:
        return False

    def check(self, needs_mode: bool) -> None:
        super().check(needs_mode=False)  # any residual outweighs a pole at zero

    def conjugate(self, target: Target, n_rows: int) -> Positive:
        floor = np.tile(self.floor * self.is_gamma * float(target == "posterior"), n_rows)
        least = np.maximum(np.full(self.n_free, self.floor), LEAST_VARIANCE)
        return super().conjugate(target, n_rows)._replace(power=-1.0, floor=floor, least=least)

    def link(self, entries: np.ndarray) -> Link:
        from bayes_models.priors.links import Link

        return Link.power(
            entries, self.n_free, np.full(self.n_free, self.scale)[entries], self.exponent
        )

    def log_constant(self, n_rows: int) -> float:
        with np.errstate(divide="ignore"):
            kept = special.gammainc(self.shape, self.rate / self.floor)
        in_units = np.log(self.scale**2 / kept) * self.is_gamma
        return super().log_constant(n_rows) + n_rows * in_units.sum()

    def at_edge(self, value: np.ndarray) -> np.ndarray:
        return value < 4 * LEAST_VARIANCE

    def _wording(self, label: str, entry: int) -> tuple[str, str]:
        return f"1 / {label}²", super()._wording(label, entry)[1]
