"""What the gate and the components have in common: declared parameters, and a part in EM."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Self

import numpy as np

from bayes_models.inference.model import BOUNDARY, CLASS, Named
from bayes_models.mixture.equations import Arrays
from bayes_models.priors.base import ParameterPrior
from bayes_models.priors.prior import Stated, statements


@dataclass(frozen=True)
class Parameter:
    """One (K, entries) array. Names, dims, transforms, counts, ``init`` and saving follow from it.

    Attributes
    ----------
    name : what users call it. ``intercept`` gives its first entry a name of its own.
    dim, labels : its second dimension, if it has more than one entry.
    is_shared : whether all classes have one value.
    n_redundant : the entries that collinear terms leave undetermined, ``n_pooled`` of them shared.
    """

    name: str
    prior: ParameterPrior
    dim: str | None = None
    labels: Sequence[str] = ()
    _: KW_ONLY
    intercept: str | None = None
    is_shared: bool = False
    n_redundant: int = 0
    n_pooled: int = 0

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        first = {self.intercept: (CLASS,)} if self.intercept else {}
        return {**first, self.name: (CLASS, self.dim) if self.dim else (CLASS,)}

    @property
    def entry_names(self) -> list[str]:
        own = [f"{self.name}[{label}]" for label in self.labels] if self.dim else [self.name]
        return [*filter(None, [self.intercept]), *own]

    def n_rows(self, n_classes: int) -> int:
        return 1 if self.is_shared else n_classes

    def count(self, n_classes: int) -> int:
        n_rows = self.n_rows(n_classes)
        redundant = (n_rows - self.prior.n_tied) * self.n_redundant - (n_rows - 1) * self.n_pooled
        return self.prior.n_coordinates(n_rows) - redundant

    def given(self, stated: Stated) -> Self:
        """With those of the user's priors that are on its variables."""
        if not stated:
            return self
        whole, n_before = {"": np.array([0])}, int(bool(self.intercept))
        terms = self.prior.terms(self.labels) if self.dim else whole
        own = statements(stated, self.name, {term: at + n_before for term, at in terms.items()})
        first = statements(stated, self.intercept, whole) if self.intercept else []
        return replace(self, prior=self.prior.given(first + own))

    def named(self, value: np.ndarray) -> Named:
        return self.split(self.prior.to_user(value))

    def split(self, shown: np.ndarray) -> Named:
        if self.intercept:
            return {self.intercept: shown[..., 0], self.name: shown[..., 1:]}
        return {self.name: shown if self.dim else shown[..., 0]}

    def from_named(self, values: Named) -> np.ndarray:
        shown = values[self.name] if self.dim else values[self.name][..., None]
        if self.intercept:
            shown = np.concatenate([values[self.intercept][..., None], shown], axis=-1)
        return self.prior.from_user(shown)


class Fitted[S](NamedTuple):
    """A part's own parameters, and its statistics there."""

    params: Arrays
    stats: S


@dataclass(frozen=True)
class PlainData:
    """A copy or a pickle holds the fields alone, and nothing that was cached from them."""

    def __getstate__(self) -> dict[str, object]:
        return {each.name: getattr(self, each.name) for each in fields(self)}


@dataclass(frozen=True)
class Part[S](PlainData, ABC):
    """One factor of a mixture's density, with statistics ``S``. Its fields are plain data, which
    a file holds under its ``kind``: by default the name of its class. ``stated`` are the user's
    own priors on its variables."""

    stated: Stated = field(default=(), kw_only=True)

    kind: ClassVar[str]
    kinds: ClassVar[dict[str, type[Part]]] = {}

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.kind = vars(cls).get("kind", cls.__name__)
        Part.kinds[cls.kind] = cls

    @abstractmethod
    def declare(self) -> tuple[Parameter, ...]:
        """The parameters, in the order in which every method gets and returns them."""

    @abstractmethod
    def m_step(self, params: Arrays, stats: S, priors: Sequence) -> Arrays:
        """Maximise Q, or just raise it. ``priors`` are the constraints of what is maximised."""

    @abstractmethod
    def agreement(self, draws: Arrays, fitted: Fitted[S]) -> np.ndarray:
        """This part of Q when a draw's class j plays the fit's k, of shape (draws, k, j)."""

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(each.given(self.stated) for each in self.declare())

    def units(self, fitted: Fitted[S]) -> Named:
        """How far one row moves each coordinate of a parameter, if not its prior's ``unit``."""
        return {}

    def smoothed(self) -> Self:
        """With the default priors, which keep short runs away from boundaries."""
        return self

    def pulls(self, fitted: Fitted[S]) -> bool:
        """Whether a default prior holds the fit noticeably short of maximum likelihood."""
        return False

    def retuned(self, fitted: Fitted[S], limit: Fitted[S] | None) -> Self:
        """With default priors scaled to the fit, and wide enough for the likelihood's ``limit``."""
        return self

    def n_effective(self, fitted: Fitted[S], k: int) -> float:
        """How many parameters of class k its rows inform."""
        return sum(each.count(2) - each.count(1) for each in self.parameters)

    def is_near_boundary(self, fitted: Fitted[S]) -> bool:
        """Whether ``caveats`` is worth a climb to where the likelihood alone leads."""
        return True

    def caveats(self, fitted: Fitted[S], limit: Fitted[S]) -> Named:
        """For some variables, a word on each entry whose standard error needs one."""
        pairs = zip(self.parameters, limit.params, strict=True)
        edges = ((each, each.prior.at_edge(value)) for each, value in pairs)
        return {
            each.name: np.where(at if each.dim else at[:, 0], BOUNDARY, "")
            for each, at in edges
            if at.any()
        }

    def notes(self, fitted: Fitted[S]) -> list[str]:
        """Warnings that limit a part of the fit."""
        return []
