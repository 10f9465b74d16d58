"""Columns of any univariate PyMC distribution, with gradients from PyTensor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from bayes_models.inference.model import NO_ROWS, Description, Statistic
from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.data import Cells, Chunk, Data, Terms
from bayes_models.inputs.response import Survey, read_measurements
from bayes_models.inputs.source import Source
from bayes_models.inputs.table import Columns, Table
from bayes_models.mixture.component import cellwise_logp, describe_columns
from bayes_models.mixture.components.tabulated import (
    POSITIVE,
    REAL,
    SHARE,
    Curvatures,
    Density,
    Tabulated,
)
from bayes_models.mixture.equations import Arrays
from bayes_models.mixture.gate import Gate
from bayes_models.mixture.part import Fitted, Parameter
from bayes_models.mixture.statistics import quantiles, rootograms
from bayes_models.priors.base import ParameterPrior
from bayes_models.priors.distribution import Distribution
from bayes_models.priors.positive import Gamma
from bayes_models.priors.prior import Stated, Statement
from bayes_models.priors.separate import Normals
from bayes_models.priors.simplex import Beta
from bayes_models.support.aliases import Rng, Tensor

if TYPE_CHECKING:
    from bayes_models.priors.likelihoods import Likelihood

_NEAR = 8.0  # in sds given the classes, which are well under the posterior's
_OFF_CENTRE = 0.987  # of a prior's median, which may be a special value such as an alpha of 1


@dataclass(frozen=True)
class Custom(Tabulated):
    """Its variables are named after the ``label``. Each column has its ``medians`` and ``sds``, and
    ``steps``: the least gap between its values."""

    distribution: Distribution
    label: str
    medians: tuple[float, ...]
    sds: tuple[float, ...]
    steps: tuple[float, ...] = ()
    wild_cells: tuple[str, ...] = ()

    kind = "distribution"

    @classmethod
    def learn(
        cls, source: Source, columns: Columns, distribution: Distribution, label: str
    ) -> Self:
        ones = (1.0,) * len(columns.names)
        unlearnt = cls(columns, distribution, label, ones, ones)
        bulk, moments, wild = Survey.of(source, columns, unlearnt._read)
        medians, sds = tuple(bulk.center.tolist()), tuple(moments.sd().tolist())
        return replace(unlearnt, medians=medians, sds=sds, wild_cells=wild)

    @cached_property
    def likelihood(self) -> Likelihood:
        from bayes_models.priors.likelihoods import likelihood_of

        return likelihood_of(self.distribution)

    @cached_property
    def _own_priors(self) -> Stated:
        return tuple((f"{self.label}_{name}", a) for name, a in self.distribution.priors.items())

    @cached_property
    def _laws(self) -> np.ndarray:
        """For each parameter's prior: its lower and upper bound, median, spread and mode."""
        from bayes_models.priors.laws import law_of

        first = np.zeros(1, int)
        laws = (law_of(Statement(*each, first, first, 1)) for each in self._own_priors)
        return np.hstack([[a.lower, a.upper, a.median, a.spread, a.mode] for a in laws])

    @property
    def density(self) -> Density:
        return self.likelihood.density

    @cached_property
    def ranges(self) -> np.ndarray:
        lower, upper = self._laws[:2]
        return np.where(lower < 0, REAL, np.where(upper <= 1, SHARE, POSITIVE))

    @property
    def stand_ins(self) -> Sequence[float]:
        return self.medians

    @cached_property
    def real_sizes(self) -> np.ndarray:
        return np.minimum(self._laws[3][:, None], [sd or np.inf for sd in self.sds])

    @property
    def is_discrete(self) -> bool:  # type: ignore[override]
        return self.likelihood.is_discrete

    def declare(self) -> tuple[Parameter, ...]:
        names, ones = self.columns.names, np.ones(len(self.sds))

        def unstated(kind: int, median: float) -> ParameterPrior:
            if kind == SHARE:
                return Beta(ones.repeat(2), 2 * np.arange(len(ones) + 1))
            if kind == POSITIVE:
                return Gamma(ones, ones / median)
            return Normals(0 * ones, ones, 0 * ones, ones)

        each = zip(self._own_priors, self.ranges, self._laws[2], strict=True)
        return tuple(Parameter(name, unstated(*own), self.label, names) for (name, _), *own in each)

    @cached_property
    def parameters(self) -> tuple[Parameter, ...]:
        """The estimator's ``prior`` may replace those of the distribution, as for one column."""
        stated = tuple((dict(self._own_priors) | dict(self.stated)).items())
        return tuple(each.given(stated) for each in self.declare())

    @cached_property
    def _typical(self) -> np.ndarray:
        lower, upper, median = self._laws[:3]
        return (
            np.where(
                (_OFF_CENTRE * median > lower) & (_OFF_CENTRE * median < upper), _OFF_CENTRE, 1
            )
            * median
        )

    @cached_property
    def _is_angle(self) -> np.ndarray:
        """For each parameter. Von Mises' is PyMC's one distribution on a circle."""
        is_mean = np.array([name == "mu" for name in self.distribution.priors])
        return is_mean & (self.ranges == REAL) & (self.distribution.name == "VonMises")

    @cached_property
    def _centres(self) -> np.ndarray:
        lower, upper, median, _, mode = self._laws
        is_bounded = np.isfinite(upper - lower)
        middle = np.where(is_bounded, [lower, upper], 0).mean(axis=0)
        return np.where(is_bounded, middle, np.where(np.isnan(mode), median, mode))

    def wrapped(self, theta: np.ndarray, around: np.ndarray | None = None) -> np.ndarray:
        turns = np.round((theta - (self._centres if around is None else around)) / (2 * np.pi))
        return theta - 2 * np.pi * turns * self._is_angle

    def notes(self, fitted: Fitted[Curvatures]) -> list[str]:
        """A sampler cannot cross the cut that a bounded prior makes in the circle."""
        values, (lower, upper) = np.moveaxis(self.arguments(fitted.params), 0, -1), self._laws[:2]
        room = np.minimum(values - lower, upper - values).clip(max=2 * np.pi)
        squares = room**2 * fitted.stats.curvature.diagonal(axis1=2, axis2=3)
        return list(self.wild_cells) + [
            f"The direction of class {k} in {self.columns.names[d]!r} lies near a bound of its "
            "prior, which would cut its posterior short. Give mu a wide Normal prior."
            for k, d, _ in np.argwhere(self._is_angle & (room < 1) & (squares < _NEAR**2))[:1]
        ]

    def first_guess(self, flat: Arrays) -> Arrays:
        return self.held(self._typical[:, None, None] * np.ones((len(flat[0]), len(self.sds))))

    def _read(self, table: Table) -> np.ndarray:
        values, name = read_measurements(table), self.distribution.name
        if self.is_discrete:
            table.refuse(values > np.floor(values), f"but {name} takes whole numbers")
        is_outside = ~self.likelihood.supports(values, self._typical) & ~np.isnan(values)
        table.refuse(is_outside, f"where {name} has no density. Correct it, or choose another")
        return values

    def code(self, chunk: Chunk) -> Cells:
        return Cells(self._read(chunk.X))

    def informed(self, sample: Data, blocks: Blocks, gate: Gate) -> Self:
        gaps = np.diff(np.sort(sample.values, axis=0), axis=0)
        steps = np.where(gaps > 0, gaps, np.inf).min(axis=0, initial=np.inf)
        return replace(self, steps=tuple(np.minimum(steps, np.add(self.sds, 1)).tolist()))

    def _collapsed(self, fitted: Fitted[Curvatures]) -> np.ndarray:
        """A density above 1 / step gives a recorded value a probability above 1."""
        sizes, heights = fitted.stats.heights
        return (heights + sizes * np.log(self.steps) > NO_ROWS) & (not self.is_discrete)

    def is_degenerate(self, fitted: Fitted[Curvatures]) -> bool:
        return bool(self._collapsed(fitted).any())

    def problems(self, fitted: Fitted[Curvatures]) -> list[str]:
        return [
            f"Class {k} has shrunk on to one value of {self.columns.names[d]!r}, whose values are "
            f"{self.steps[d]:.3g} apart, so all densities mean little. Fit fewer classes, or "
            "choose a family for whole numbers or levels."
            for k, d in np.argwhere(self._collapsed(fitted))[:1]
        ]

    def draw(self, params: Arrays, terms: Terms, labels: np.ndarray, rng: Rng) -> np.ndarray:
        return self.likelihood.draw(self.arguments(params)[:, labels], rng)

    def expected(self, params: Arrays) -> np.ndarray:
        """Angles are averaged as points on the circle."""
        means = self.likelihood.means(self.arguments(params))
        return np.exp(1j * means) if self.distribution.name == "VonMises" else means

    def best_guess(self, expected: np.ndarray) -> np.ndarray:
        return np.angle(expected) if np.iscomplexobj(expected) else super().best_guess(expected)

    def averages(self, params: Arrays) -> np.ndarray:
        return self.likelihood.means(self.arguments(params))

    def logp(self, params: Sequence[Tensor], values: Tensor, terms: Tensor) -> Tensor:
        return cellwise_logp(self.likelihood.dist(params), values, np.array(self.medians))

    def describe(self, gate: Gate) -> Description:
        own = {name: f"{self.label}_{name}[component, column]" for name in self.distribution.priors}
        shown = (f"{name}={value}" for name, value in (own | self.distribution.fixed).items())
        name = self.distribution.name
        return describe_columns(self, gate, name, f"{name}({', '.join(shown)})")

    def statistics(self, cells: Cells, observed: Cells) -> list[Statistic]:
        check = rootograms if self.is_discrete else quantiles
        return check(self.columns.names, cells.values, observed.values)
