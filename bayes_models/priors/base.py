"""What every parameter's prior supplies. It fixes the range and the units, and has two faces:
pseudo-observations for the equations, and variables for the graph (in ``variables.py``)."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Self, cast

import numpy as np

from bayes_models.em.density import Target
from bayes_models.priors.constraints import Constraint
from bayes_models.priors.prior import Statement

if TYPE_CHECKING:
    from bayes_models.priors.links import Link
    from bayes_models.priors.nonconjugate import Nonconjugate

BOUNDARY, FIXED = "on a boundary", "held fixed"  # notes on an estimate
_MOST_LINES = 30  # of one variable's priors, in words


@dataclass(frozen=True)
class ParameterPrior(ABC):
    """Alike for every class. Its arrays have an entry for each of the parameter's columns, and
    the user's ``stated`` priors take the place of the default on some."""

    stated: tuple[Statement, ...] = field(default=(), kw_only=True)

    unit: ClassVar[float] = 2.0  # about how far one row can move a coordinate
    flat: ClassVar[float] = 0.0  # the coordinate from which the one-class fit starts
    limits: ClassVar[tuple[float, float]] = (-np.inf, np.inf)  # of the values that users see
    n_tied: ClassVar[int] = 0  # the classes whose values follow from the others'

    @property
    @abstractmethod
    def n_free(self) -> int:
        """The coordinates of one class."""

    @property
    def n_shared(self) -> int:
        """Those among them that all classes share."""
        return 0

    def n_coordinates(self, n_rows: int) -> int:
        return (n_rows - self.n_tied) * self.n_free - (n_rows - 1) * self.n_shared

    @abstractmethod
    def conjugate(self, target: Target, n_rows: int) -> Constraint:
        """Flat on the entries of ``others``."""

    @abstractmethod
    def log_constant(self, n_rows: int) -> float: ...

    @abstractmethod
    def defaults(self, labels: Sequence[str]) -> list[tuple[str, str]]:
        """In words: each of the ``labels`` that has its default prior, with that prior."""

    def to_user(self, value: np.ndarray) -> np.ndarray:
        """From the array that EM moves, which may have leading axes."""
        return value

    def from_user(self, shown: np.ndarray) -> np.ndarray:
        return shown

    def terms(self, labels: Sequence[str]) -> dict[str, np.ndarray]:
        """The entries, among those that users see, of each term that a prior can be stated for.
        A date's term goes by its column's name, since its first day depends on the rows."""
        bare = (re.sub(r" \(days( since [\d-]+)?\)", "", label) for label in labels)
        return {label: np.array([entry]) for entry, label in enumerate(bare)}

    def given(self, stated: Sequence[Statement]) -> Self:
        return replace(self, stated=tuple(each for each in stated if len(each.entries)))

    def is_conjugate(self, statement: Statement) -> bool:
        return False

    @cached_property
    def others(self) -> tuple[Statement, ...]:
        """The stated priors that are not conjugate."""
        return tuple(each for each in self.stated if not self.is_conjugate(each))

    def entries_of(self, statements: Iterable[Statement], n_entries: int) -> np.ndarray:
        """As a mask."""
        return np.isin(range(n_entries), [entry for each in statements for entry in each.entries])

    @property
    def least(self) -> np.ndarray:
        """For each entry, the value as users see it at which a guard cuts off its prior."""
        return np.full(self.n_free, -np.inf)

    def link(self, entries: np.ndarray) -> Link:
        """How these entries follow from the coordinates of ``conjugate``."""
        raise NotImplementedError

    def under(self, target: Target, n_rows: int) -> Constraint:
        inner = self.conjugate(target, n_rows)
        return inner if target == "ml" or not self.others else self.with_others(inner, target)

    def with_others(self, inner: Constraint, target: Target) -> Nonconjugate:
        from bayes_models.priors.nonconjugate import nonconjugate

        entries = np.concatenate([each.entries for each in self.others])
        link, least = self.link(entries), self.least[entries]
        return nonconjugate(inner, self.others, link, least, target == "posterior")

    def check(self, needs_mode: bool) -> None:
        """Refuse a stated prior that does not suit the parameter."""
        for each in self.others:
            from bayes_models.priors.laws import law_of

            (law := law_of(each)).check_within(*self.limits)
            if needs_mode and law.has_pole:
                raise no_mode(each)

    def keeps_from_zero(self) -> bool:
        """Whether a stated prior has a lower bound of its own."""
        for each in self.others:
            from bayes_models.priors.laws import law_of

            if law_of(each).lower.all():
                return True
        return False

    def at_edge(self, value: np.ndarray) -> np.ndarray:
        """Which entries of a maximum of the likelihood are on their way out of the range."""
        return np.zeros(value.shape, bool)

    def holds(self, constraint: Constraint, value: np.ndarray) -> np.ndarray:
        """A word on each entry, as users see them, that one of the ``others`` holds in place."""
        own = cast("Nonconjugate", getattr(constraint, "lines", constraint))
        words = np.full(self.to_user(value).shape, "", object)
        entries = np.concatenate([each.entries for each in self.others])
        words[:, entries] = np.where(own.held(value), FIXED, "")
        return words.astype(str)

    def words(self, name: str, labels: Sequence[str]) -> list[str]:
        """Lines such as ``coef[age] ~ Normal(0, 2)``. ``labels`` name the entries in full."""
        lines = [f"{label} ~ {prior}" for label, prior in self.defaults(labels)]
        priors = {line.rpartition(" ~ ")[2] for line in lines}
        if len(priors) == 1 and len(lines) == len(labels) > 1 and all("[" in a for a in labels):
            lines = [f"{name} ~ {priors.pop()}"]
        lines = [f"{each.key} ~ {each.prior}" for each in self.stated] + capped(lines, name)
        floors = ", ".join(f"{max(each, 0):.3g}" for each in self.least[:_MOST_LINES])
        cut = f"{name} is at least {floors}" + ", and so on" * (self.n_free > _MOST_LINES)
        return lines + [cut] * bool(np.isfinite(self.least).any())


def capped(lines: list[str], name: str) -> list[str]:
    rest = [f"and so on, for {len(lines) - _MOST_LINES:,} more of {name}"]
    return lines[:_MOST_LINES] + rest if len(lines) > _MOST_LINES + 1 else lines


def pseudo_counts[C: (float, np.ndarray)](concentration: C, target: Target) -> C:
    """What a Dirichlet or Gamma prior adds to a count. The Jacobian of a log adds one more."""
    return (concentration - (target == "map")) * (target != "ml")


def no_mode(statement: Statement) -> ValueError:
    return statement.refuse(
        "its density is infinite at the edge of its range, so the posterior has no mode. Choose "
        'another, or fit with method="ml", which leaves the prior to sample_posterior'
    )
