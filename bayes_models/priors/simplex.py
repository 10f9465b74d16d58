"""Priors for shares that sum to 1: the levels of items, and a mixture's constant weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Self

import numpy as np
from scipy import special

from bayes_models.em.density import Target
from bayes_models.priors.base import ParameterPrior, no_mode, pseudo_counts
from bayes_models.priors.constraints import EDGE, LEAST_COUNT, Logits, Real, Simplex, sums_beside
from bayes_models.priors.normal import centred, contrasts
from bayes_models.priors.prior import Statement

if TYPE_CHECKING:
    from bayes_models.priors.links import Link

_FLAT = Real(np.zeros((1, 1)), np.zeros(1), np.zeros((1, 1)))


@dataclass(frozen=True)
class Dirichlet(ParameterPrior):
    """One for each run of entries between ``bounds``, which are the levels of the ``items``."""

    concentration: np.ndarray
    bounds: np.ndarray
    items: Sequence[str] = ()

    unit, limits = 4.0, (0.0, 1.0)

    @property
    def n_free(self) -> int:
        return len(self.concentration) - len(self.bounds) + 1

    @property
    def runs(self) -> list[np.ndarray]:
        return [np.arange(*ends) for ends in pairwise(self.bounds)]

    def from_user(self, shown: np.ndarray) -> np.ndarray:
        return np.maximum(shown, LEAST_COUNT)

    def terms(self, labels: Sequence[str]) -> dict[str, np.ndarray]:
        return dict(zip(self.items or map(str, range(len(self.runs))), self.runs, strict=True))

    def is_conjugate(self, statement: Statement) -> bool:
        return True

    def _concentrations(self, statement: Statement) -> tuple[np.ndarray, np.ndarray]:
        """The levels that a conjugate prior is on, and its concentration on each."""
        if set(np.diff(self.bounds)) == {(a := statement.argument("a")).size}:  # for every item
            statement = statement.with_argument("a", np.resize(a, statement.size))
        return statement.entries, statement.as_dirichlet()

    def given(self, stated: Sequence[Statement]) -> Self:
        concentration = self.concentration.astype(float)
        for levels, values in map(self._concentrations, filter(self.is_conjugate, stated)):
            concentration[levels] = values
        return replace(super().given(stated), concentration=concentration)

    def check(self, needs_mode: bool) -> None:
        super().check(needs_mode)
        for each in filter(self.is_conjugate, self.stated):
            if needs_mode and self._concentrations(each)[1].min() < 1:
                raise no_mode(each)

    @property
    def is_dirichlet(self) -> np.ndarray:
        """For each run."""
        return ~self.entries_of(self.others, len(self.bounds) - 1)

    def conjugate(self, target: Target, n_rows: int) -> Simplex:
        is_on = self.is_dirichlet.repeat(np.diff(self.bounds))
        counts = np.tile(pseudo_counts(self.concentration, target) * is_on, (n_rows, 1))
        is_free = np.ones(counts.shape, bool)
        is_free[:, self.bounds[:-1]] = False
        slots = is_free.cumsum() * is_free.ravel()
        return Simplex(counts, self.bounds, np.flatnonzero(is_free), slots)

    def log_constant(self, n_rows: int) -> float:
        both = np.array([self.concentration, special.gammaln(self.concentration)])
        totals, of_levels = np.add.reduceat(both, self.bounds[:-1], axis=1)
        return n_rows * (special.gammaln(totals) - of_levels)[self.is_dirichlet].sum()

    def at_edge(self, value: np.ndarray) -> np.ndarray:
        return self.to_user(np.minimum(value, 1 - value)) < EDGE

    def defaults(self, labels: Sequence[str]) -> list[tuple[str, str]]:
        name, is_stated = labels[0].partition("[")[0], self.entries_of(self.stated, len(labels))
        return [
            (f"{name}[{item}]", f"Dirichlet({_numbers(self.concentration[run])})")
            for item, run in self.terms(labels).items()
            if not is_stated[run[0]]
        ]


@dataclass(frozen=True)
class Beta(Dirichlet):
    """Runs of two, of which users see the second."""

    def to_user(self, value: np.ndarray) -> np.ndarray:
        return value[..., 1::2]

    def from_user(self, shown: np.ndarray) -> np.ndarray:
        by_level = np.stack([1 - shown, shown], axis=-1).reshape(*shown.shape[:-1], -1)
        return super().from_user(by_level)

    def terms(self, labels: Sequence[str]) -> dict[str, np.ndarray]:
        return ParameterPrior.terms(self, labels)

    def is_conjugate(self, statement: Statement) -> bool:
        return statement.as_beta() is not None

    def _concentrations(self, statement: Statement) -> tuple[np.ndarray, np.ndarray]:
        return 2 * statement.entries + np.array([[1], [0]]), np.array(statement.as_beta())

    def link(self, entries: np.ndarray) -> Link:
        from bayes_models.priors.links import Link

        return Link.logistic(entries, self.n_free)

    def defaults(self, labels: Sequence[str]) -> list[tuple[str, str]]:
        pairs = self.concentration.reshape(-1, 2)[:, ::-1]
        entries = np.flatnonzero(~self.entries_of(self.stated, len(labels))).tolist()
        return [(labels[i], f"Beta({_numbers(pairs[i])})") for i in entries]


@dataclass(frozen=True)
class Cutpoints(Dirichlet):
    """Users see the logit of each run's cumulative shares. Stated priors are on the shares."""

    limits = (-np.inf, np.inf)

    @cached_property
    def below_top(self) -> np.ndarray:
        """The levels that have a cutpoint above them."""
        return np.delete(np.arange(self.bounds[-1]), self.bounds[1:] - 1)

    def to_user(self, value: np.ndarray) -> np.ndarray:
        below, above = sums_beside(value.reshape(-1, self.bounds[-1]), self.bounds)
        lower, upper = (
            (below + value.reshape(below.shape))[:, self.below_top],
            above[:, self.below_top],
        )
        return np.log(lower / np.maximum(upper, LEAST_COUNT)).reshape(*value.shape[:-1], -1)

    def from_user(self, shown: np.ndarray) -> np.ndarray:
        upper = np.full((*shown.shape[:-1], self.bounds[-1]), np.inf)
        lower = -upper
        upper[..., self.below_top] = lower[..., self.below_top + 1] = shown
        shares = special.expit(upper) * special.expit(-lower) * -np.expm1(lower - upper)
        return super().from_user(shares)

    def at_edge(self, value: np.ndarray) -> np.ndarray:
        return np.zeros(value.shape, bool)

    def defaults(self, labels: Sequence[str]) -> list[tuple[str, str]]:
        each = super().defaults([labels[0]] * self.bounds[-1])
        return [(f"the shares between {label}", prior) for label, prior in each]


@dataclass(frozen=True)
class Shares(ParameterPrior):
    """For one column of logits: a Dirichlet on their softmax over the classes."""

    concentration: float

    n_free, n_tied, limits = 1, 1, (float(np.finfo(float).tiny), np.inf)

    def to_user(self, value: np.ndarray) -> np.ndarray:
        return special.softmax(value, axis=-2)

    def from_user(self, shown: np.ndarray) -> np.ndarray:
        return centred(np.log(np.maximum(shown, LEAST_COUNT)))

    def is_conjugate(self, statement: Statement) -> bool:
        return True

    def given(self, stated: Sequence[Statement]) -> Self:
        if not stated:
            return self
        (own,) = stated
        if len(a := np.unique(own.argument("a"))) == 1:
            own = own.with_argument("a", a[0])
        return replace(super().given(stated), concentration=float(own.as_dirichlet()[0]))

    def check(self, needs_mode: bool) -> None:
        if self.stated and needs_mode and self.concentration < 1:
            raise no_mode(self.stated[0])

    def conjugate(self, target: Target, n_rows: int) -> Logits:
        return Logits(contrasts(n_rows), 1, float(pseudo_counts(self.concentration, target)), _FLAT)

    def log_constant(self, n_rows: int) -> float:
        return Dirichlet(np.full(n_rows, self.concentration), np.array([0, n_rows])).log_constant(1)

    def defaults(self, labels: Sequence[str]) -> list[tuple[str, str]]:
        return [] if self.stated else [(labels[0], f"Dirichlet({self.concentration:g})")]


def _numbers(values: np.ndarray) -> str:
    return ", ".join(f"{value:.4g}" for value in values)
