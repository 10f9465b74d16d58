"""Default priors. Each fixes its parameter's range, and has two faces: pseudo-observations for the
equations, and a PyMC variable for the graph. PyMC is imported only by ``variable``."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import linalg, special

from bayes_models.em.density import Target
from bayes_models.inference.model import Named
from bayes_models.mixture.constraints import Constraint, Logits, Positive, Real, Simplex
from bayes_models.support.aliases import Tensor
from bayes_models.support.options import POSITIVE

_EDGE = 1e-7  # of a typical value; EM converges far below it when it heads for zero
_LEAST_RATE = 1e-100  # keeps its log finite
LEAST_VARIANCE = 1e-18  # in standardised units; residuals are then near their own rounding


class Site(NamedTuple):
    """Where a parameter's free variable goes in the graph."""

    name: str
    shape: tuple[int, ...]
    dims: tuple[str, ...] | None


class Prior(ABC):
    """Alike for every class. Its arrays have an entry for each of the parameter's columns."""

    unit: ClassVar[float] = 2.0  # about how far one row can move a coordinate
    flat: ClassVar[float] = 0.0  # the coordinate from which the one-class fit starts
    limits: ClassVar[tuple[float, float]] = (-np.inf, np.inf)  # of the values that users see
    n_tied: ClassVar[int] = 0  # the classes whose values follow from the others'

    @property
    @abstractmethod
    def n_free(self) -> int:
        """The coordinates of one class."""

    @abstractmethod
    def under(self, target: Target, n_rows: int) -> Constraint: ...

    @abstractmethod
    def log_constant(self, n_rows: int) -> float: ...

    @abstractmethod
    def variable(self, site: Site) -> Tensor:
        """Add free variables to the current PyMC model, and return the parameter."""

    def free_values(self, site: Site, value: np.ndarray) -> Named:
        return {site.name: value.reshape(site.shape)}

    def at_edge(self, value: np.ndarray) -> np.ndarray:
        """Which entries of a maximum of the likelihood are on their way out of the range."""
        return np.zeros(value.shape, bool)


def _pseudo_counts[C: (float, np.ndarray)](concentration: C, target: Target) -> C:
    """What a Dirichlet or Gamma prior adds to a count. The Jacobian of a log adds one more."""
    return (concentration - (target == "map")) * (target != "ml")


@dataclass(frozen=True)
class Normal(Prior):
    """Centred on zero."""

    sd: np.ndarray

    @property
    def n_free(self) -> int:
        return len(self.sd)

    def under(self, target: Target, n_rows: int) -> Real:
        return Real(np.tile((target != "ml") / self.sd**2, (n_rows, 1)))

    def log_constant(self, n_rows: int) -> float:
        return -0.5 * n_rows * np.log(2 * np.pi * self.sd**2).sum()

    def variable(self, site: Site) -> Tensor:
        import pymc as pm

        return pm.Normal(site.name, 0, self.sd.squeeze(), shape=site.shape, dims=site.dims)


@dataclass(frozen=True)
class Gamma(Prior):
    shape: np.ndarray
    rate: np.ndarray

    limits = POSITIVE

    def __post_init__(self) -> None:
        if not all(((each > 0) & (each < np.inf)).all() for each in (self.shape, self.rate)):
            raise ValueError(
                f"A prior's shape and rate must be positive and finite, unlike {self}."
            )

    def at_edge(self, value: np.ndarray) -> np.ndarray:
        return value < _EDGE * self.shape / self.rate

    @property
    def n_free(self) -> int:
        return len(self.rate)

    def under(self, target: Target, n_rows: int) -> Positive:
        counts = np.tile(_pseudo_counts(1.0 * self.shape, target), (n_rows, 1))
        rate = np.tile(float(target != "ml") * self.rate, (n_rows, 1))
        mean = np.tile(self.shape / self.rate, n_rows)
        return Positive(counts, rate, mean, 1.0, 0.0, _LEAST_RATE)

    def log_constant(self, n_rows: int) -> float:
        at_mean = (self.shape - 1) * np.log(self.shape) - self.shape - special.gammaln(self.shape)
        return n_rows * (at_mean + np.log(self.rate)).sum()

    def variable(self, site: Site) -> Tensor:
        import pymc as pm

        shape, rate = self.shape.squeeze(), self.rate.squeeze()
        return pm.Gamma(site.name, shape, rate, shape=site.shape, dims=site.dims)


@dataclass(frozen=True)
class Precision(Gamma):
    """For a variance of at least ``floor``: the Gamma is on its inverse."""

    floor: float = 0.0

    flat = np.log(1e-6)  # so little noise that no prior shrinks the first step

    def under(self, target: Target, n_rows: int) -> Positive:
        floor, least = float(self.floor * (target == "posterior")), max(self.floor, LEAST_VARIANCE)
        return super().under(target, n_rows)._replace(power=-1.0, floor=floor, least=least)

    def log_constant(self, n_rows: int) -> float:
        kept = special.gammainc(self.shape, self.rate / self.floor) if self.floor else 1
        return super().log_constant(n_rows) - n_rows * np.log(kept).sum()

    def variable(self, site: Site) -> Tensor:
        import pymc as pm

        if not self.floor:
            return 1 / super().variable(site)
        whole, layout = pm.Gamma.dist(self.shape.squeeze(), self.rate.squeeze()), site._asdict()
        return 1 / pm.Truncated(dist=whole, upper=1 / self.floor, **layout)

    def free_values(self, site: Site, value: np.ndarray) -> Named:
        return super().free_values(site, 1 / value)

    def at_edge(self, value: np.ndarray) -> np.ndarray:
        return value < 4 * LEAST_VARIANCE


@dataclass(frozen=True)
class Dirichlet(Prior):
    """One for each run of entries between ``bounds``."""

    concentration: np.ndarray
    bounds: np.ndarray

    unit, limits = 4.0, (0.0, 1.0)

    @property
    def n_free(self) -> int:
        return len(self.concentration) - len(self.bounds) + 1

    def under(self, target: Target, n_rows: int) -> Simplex:
        counts = np.tile(_pseudo_counts(self.concentration, target), (n_rows, 1))
        is_free = np.ones(counts.shape, bool)
        is_free[:, self.bounds[:-1]] = False
        slots = is_free.cumsum() * is_free.ravel()
        return Simplex(counts, self.bounds, np.flatnonzero(is_free), slots)

    def log_constant(self, n_rows: int) -> float:
        totals = np.add.reduceat(self.concentration, self.bounds[:-1])
        return n_rows * (special.gammaln(totals).sum() - special.gammaln(self.concentration).sum())

    def at_edge(self, value: np.ndarray) -> np.ndarray:
        return np.minimum(value, 1 - value) < _EDGE

    def _runs(self) -> dict[str, np.ndarray]:
        """The entries of all runs of one size, which make one variable."""
        sizes = np.diff(self.bounds)
        return {
            f"items_of_{size}_levels": self.bounds[:-1][sizes == size, None] + np.arange(size)
            for size in np.unique(sizes[sizes > 1])
        }

    def variable(self, site: Site) -> Tensor:
        import pymc as pm

        table = pm.math.ones(shape := (1, *site.shape)[-2:])
        for name, entries in self._runs().items():
            alpha = np.tile(self.concentration[entries], (shape[0], 1, 1))
            table = table[:, entries].set(pm.Dirichlet(name, alpha))
        return table

    def free_values(self, site: Site, value: np.ndarray) -> Named:
        return {name: value[:, entries] for name, entries in self._runs().items()}


@dataclass(frozen=True)
class Beta(Dirichlet):
    """Runs of two, of which the graph holds the second."""

    def variable(self, site: Site) -> Tensor:
        import pymc as pm

        zeros, ones = self.concentration.reshape(-1, 2).T
        means = pm.Beta(site.name, ones, zeros, dims=site.dims)
        return pm.math.stack([1 - means, means], axis=-1)

    def free_values(self, site: Site, value: np.ndarray) -> Named:
        return {site.name: value[:, 1::2]}


@dataclass(frozen=True)
class ZeroSumNormal(Prior):
    """For the logits of a gate with ``n_inputs``."""

    sd: float
    n_inputs: int

    n_tied = 1

    @property
    def n_free(self) -> int:
        return self.n_inputs

    def under(self, target: Target, n_rows: int) -> Logits:
        contrasts = np.ascontiguousarray(linalg.helmert(n_rows).T)
        return Logits(contrasts, self.n_inputs, 0.0, (target != "ml") / self.sd**2)

    def log_constant(self, n_rows: int) -> float:
        return -0.5 * (n_rows - 1) * self.n_inputs * np.log(2 * np.pi * self.sd**2)

    def variable(self, site: Site) -> Tensor:
        import pymc as pm

        if site.shape[0] == 1:
            return pm.math.zeros(site.shape)
        return pm.ZeroSumNormal(site.name, self.sd, shape=site.shape[::-1]).T

    def free_values(self, site: Site, value: np.ndarray) -> Named:
        return {site.name: value.T} if len(value) > 1 else {}


@dataclass(frozen=True)
class Shares(Prior):
    """For one column of logits: a Dirichlet on their softmax over the classes."""

    concentration: float

    n_free, n_tied, limits = 1, 1, POSITIVE

    def under(self, target: Target, n_rows: int) -> Logits:
        counts = float(_pseudo_counts(self.concentration, target))
        return ZeroSumNormal(np.inf, 1).under(target, n_rows)._replace(counts=counts)

    def log_constant(self, n_rows: int) -> float:
        return Dirichlet(np.full(n_rows, self.concentration), np.array([0, n_rows])).log_constant(1)

    def variable(self, site: Site) -> Tensor:
        import pymc as pm

        if site.shape == (1,):
            return pm.math.log(pm.Deterministic(site.name, pm.math.ones(1), dims=site.dims))
        concentration = np.full(site.shape, self.concentration)
        return pm.math.log(pm.Dirichlet(site.name, concentration, dims=site.dims))

    def free_values(self, site: Site, value: np.ndarray) -> Named:
        return {site.name: special.softmax(value[:, 0])} if len(value) > 1 else {}
