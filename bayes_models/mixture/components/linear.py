"""A normal response whose mean is a linear predictor (PRML 14.5.1)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from bayes_models.inference.model import BOUNDARY, FIXED, NOT_IDENTIFIED, Description, Named
from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.bulk import taper
from bayes_models.inputs.data import Cells, Chunk, Data, Terms
from bayes_models.inputs.predictors import Predictors
from bayes_models.inputs.response import Response, Ties, read_y
from bayes_models.inputs.source import Source, rows_per_block
from bayes_models.mixture import widening
from bayes_models.mixture.component import Among, Component, Scene, Weighted
from bayes_models.mixture.components import line_checks, line_equations, line_moves
from bayes_models.mixture.components.line_equations import LineRows, LineStats
from bayes_models.mixture.equations import Arrays
from bayes_models.mixture.gate import Gate
from bayes_models.mixture.part import Fitted, Parameter
from bayes_models.priors.normal import Affine, Normal
from bayes_models.priors.positive import LEAST_VARIANCE, Precision
from bayes_models.support.aliases import Figure, Rng, Tensor

type Noise = Literal["shared", "component"]
type Lines = Fitted[LineStats]

_LINE_SD = 2.5  # weak on standardised terms, after Gelman and others (2008)
_AMPLE, _FEW = 5, 2  # rows for each parameter of a line, to trust its noise and to doubt it
_MOST_SEED_ROWS = 20  # more rows seldom all come from one line
_LEAST_SUPPORT = 1e-9  # in rows; a direction with less is one that a line has not seen
_BLOCK_CELLS = 180_000  # measured best for the compiled E step
# Long, narrow tables repay a compile, once; on wide ones BLAS does the work either way.
_LONG, _NARROW = 50_000, 16
_DAMPING, _COLLINEAR_DAMPING = 1e-14, 1e-9  # just over rounding, in float64 and in float32 data
# A variance under this share of the usual one has collapsed: on few rows, on ties, or at all.
_COLLAPSED_ON_FEW, _COLLAPSED_ON_TIES, _COLLAPSED = 1e-2, 1e-6, 1e-12
# Starts scatter by so many residual sds, with less noise than the one line leaves.
_REACH, _LOG_SHRINK = (0.3, 2), (-3, 0)


@dataclass(frozen=True)
class LinePrior:
    """The keys of ``prior``. Without ``intercept`` or ``coef``, the terms are whitened and the sds
    grow until they leave the estimate to the data. Without ``noise``, it is the fit's own."""

    intercept: float | None = None
    coef: float | None = None
    noise: float | None = None
    noise_count: float = 1.0
    location: float | None = None
    scale: float | None = None

    @property
    def by_bulk(self) -> bool:
        """The keys for the lines are stated in units of y's sd, and at the plain means."""
        return self.intercept is None and self.coef is None


@dataclass(frozen=True)
class Linear(Component[LineRows, LineStats]):
    """y is standardised by ``location`` and ``scale``. While ``is_floored``, no sigma is below the
    least that the ``ties`` can show."""

    predictors: Predictors
    y_name: str
    location: float
    scale: float
    noise: Noise
    prior: LinePrior
    fitted_noise: float = 1.0
    line_widening: float = 1.0
    wild_cells: tuple[str, ...] = ()
    ties: Ties | None = None
    is_floored: bool = False
    n_rows: int = field(default=0, compare=False)

    kind, observed_name = "linear", "y"

    @classmethod
    def learn(cls, source: Source, noise: Noise, degree: int, prior: LinePrior) -> Self:
        by_bulk, y = prior.by_bulk, Response.learn(source)
        terms = Predictors.learn(source, "X", degree, by_bulk=by_bulk).whitened_unless(prior.coef)
        moments = y.bulk if by_bulk else y.whole
        mean, names = float(moments.mean[0]), source.header.y.columns.names  # type: ignore[union-attr]
        scale = prior.scale or float(moments.sd()[0]) or abs(mean) or 1.0
        location = mean if prior.location is None else prior.location
        plain = cls(terms.columns, terms, names[0], location, scale, noise, prior)
        # A line must be able to reach rows that lie far outside the bulk.
        reach = 1.0 if prior.scale else max(float(y.whole.sd()[0]) / scale, 1.0)
        wild = y.far.notes(names, source.n_rows)
        return replace(plain, line_widening=reach, wild_cells=wild, n_rows=source.n_rows)

    @cached_property
    def width(self) -> int:
        return 1 + len(self.predictors.names)

    @property
    def default_sd(self) -> float:
        return _LINE_SD * self.line_widening

    @property
    def line_sds(self) -> np.ndarray:
        return np.array([sd or self.default_sd for sd in (self.prior.intercept, self.prior.coef)])

    @property
    def floor(self) -> float:
        return (self.ties.least_sigma / self.scale) ** 2 if self.ties and self.is_floored else 0.0

    @property
    def precision_prior(self) -> tuple[float, float]:
        """Shape and rate of a Gamma that is worth ``noise_count`` residuals of size ``noise``."""
        count, given = self.prior.noise_count, self.prior.noise
        size = max(self.fitted_noise, np.sqrt(self.floor)) if given is None else given / self.scale
        return 1 + count / 2, count * size**2 / 2

    def declare(self) -> tuple[Parameter, ...]:
        terms, scale, shift = self.predictors, self.scale, self.location * np.eye(1, self.width)[0]
        sds, (shape, rate) = self.line_sds.repeat([1, self.width - 1]), self.precision_prior
        units = Affine(scale * terms.to_user, terms.from_user / scale, shift, terms.varies)
        named: dict = {"intercept": "intercept", "n_redundant": terms.n_redundant}
        noise = Precision(np.array([shape]), np.array([rate]), self.floor, scale)
        return (
            Parameter("coef", Normal(sds, units), "term", terms.names, **named),
            Parameter("sigma", noise, is_shared=self.noise == "shared"),
        )

    @property
    def outcomes(self) -> tuple[str, ...]:
        return (self.y_name,)

    def code(self, chunk: Chunk) -> Cells:
        terms = self.predictors.terms_at(self.predictors.numbers(chunk.X))
        return Cells(read_y(chunk), terms)

    def user_terms(self, terms: np.ndarray) -> np.ndarray:
        return self.predictors.user_terms(terms)

    def coded_terms(self, terms: np.ndarray) -> np.ndarray:
        return self.predictors.coded_terms(terms)

    def prepare(self, cells: Cells) -> LineRows:
        y = (cells.values[:, 0] - self.location) / self.scale
        kind = line_equations.UnseenRows if np.isnan(y).any() else LineRows
        return kind(self.predictors.design(cells.terms), y, float(np.log(self.scale)))

    def m_step(self, params: Arrays, stats: LineStats, priors: Sequence) -> Arrays:
        damping = _COLLINEAR_DAMPING if self.predictors.n_redundant else _DAMPING
        return line_equations.m_step(params, stats, priors, damping)

    def agreement(self, draws: Arrays, fitted: Lines) -> np.ndarray:
        squares = fitted.stats.squares_after(draws[0][:, None] - fitted.params[0][:, None])
        return -0.5 * (squares / draws[1].mT + fitted.stats.sizes[:, None] * np.log(draws[1].mT))

    def draw_starts(self, pooled: Arrays, by_gate: Sequence[bool], rng: Rng) -> Iterator[Arrays]:
        coef, variance = pooled
        for together in by_gate:
            reach = np.sqrt(variance[0, 0] / self.width) * rng.uniform(*_REACH)
            lines = coef + rng.normal(0, 0 if together else reach, coef.shape)
            yield lines, np.maximum(variance * np.exp(rng.uniform(*_LOG_SHRINK)), self.floor)

    def means(self, coef: np.ndarray, terms: Terms) -> np.ndarray:
        """Each line's prediction in the units of y, of shape (K, n)."""
        by_term = self.scale * coef @ self.predictors.whitening
        return self.location + by_term[:, :1] + by_term[:, 1:] @ terms.T  # type: ignore[union-attr]

    def draw(self, params: Arrays, terms: Terms, labels: np.ndarray, rng: Rng) -> np.ndarray:
        mean = self.means(params[0], terms)[labels, np.arange(len(labels))]
        return rng.normal(mean[:, None], self.scale * params[1][labels] ** 0.5)

    def logp(self, params: Sequence[Tensor], values: Tensor, terms: Tensor) -> Tensor:
        import pymc as pm
        import pytensor.tensor as pt

        (lines, sigma) = params
        mean = lines[:, 0] + terms @ lines[:, 1:].T
        is_missing = pt.isnan(values)
        found = pm.logp(pm.Normal.dist(mean, sigma.T), pt.where(is_missing, 0, values))
        return pt.where(is_missing, 0, found)

    def informed(self, sample: Data, blocks: Blocks[Weighted[LineRows]], gate: Gate) -> Self:
        return replace(self, ties=Ties.of(sample.values[:, 0], sample.weights))

    def smoothed(self) -> Self:
        return replace(self, prior=LinePrior())

    def _default_lines(self, fitted: Lines) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients with a default prior, and their curvature, where rows are to spare."""
        ((coef, variance), stats), prior = fitted, self.prior
        default = np.repeat([not prior.intercept, not prior.coef], [1, self.width - 1])
        ample = stats.sizes > _FEW * self.width
        curvatures = stats.gram / variance[..., None]
        return (coef * default * (not prior.scale))[ample], curvatures[ample]

    def pulls(self, fitted: Lines) -> bool:
        return widening.pulls(*self._default_lines(fitted), self.default_sd)

    def retuned(self, fitted: Lines, limit: Lines | None) -> Self:
        factor = widening.factor(*self._default_lines(limit), self.default_sd) if limit else 1
        noise = self.fitted_noise if self.prior.noise else self._noise_of(fitted.stats)
        return replace(self, fitted_noise=noise, line_widening=self.line_widening * factor)

    def _noise_of(self, stats: LineStats) -> float:
        """The residual sd of the tightest line with enough rows. A size fixed in advance would
        inflate small noise, or fail to stop a collapse."""
        n_free, (sizes, squares, _, _) = self.width - self.predictors.n_redundant, stats
        if (spare := sizes.sum() - len(sizes) * n_free) < 2:
            return self.fitted_noise
        variance = squares.sum() / spare
        if self.noise == "component" and (ample := sizes > _AMPLE * (n_free + 1)).any():
            own = squares[ample] / (sizes[ample] - n_free)
            least = _COLLAPSED_ON_TIES * np.average(own, weights=sizes[ample])
            variance = max(min(own.min(), variance), least)
        # Steps of a half octave make the value the same however the optimum was reached.
        return float(2 ** (np.floor(np.log2(max(variance, LEAST_VARIANCE)) + 1e-3) / 2))

    def units(self, fitted: Lines) -> Named:
        """A sigma on its floor does not move."""
        (_, variance), stats = fitted
        lengths = stats.gram.diagonal(axis1=1, axis2=2) / stats.sizes.sum()
        of_noise = Precision.unit * ~self._held(fitted)
        return {"coef": np.sqrt(variance / np.maximum(lengths, 1)), "sigma": of_noise}

    @property
    def repays_compiling(self) -> bool:
        return self.n_rows >= _LONG and self.width <= _NARROW

    def block_rows(self, n_classes: int, n_inputs: int) -> int:
        return rows_per_block(self.width + n_classes * (1 + n_inputs), _BLOCK_CELLS)

    @property
    def rows_per_seed(self) -> int:
        return min(self.width, _MOST_SEED_ROWS)

    def places(self, rows: LineRows) -> np.ndarray:
        return np.vstack([rows.design[1:], rows.y])

    def through_rows(self, like: Arrays, rows: LineRows, picks: np.ndarray, rng: Rng) -> Arrays:
        return line_moves.through_rows(like[0], rows, picks), like[1]

    def own_moves(self, params: Arrays, among: Among[LineRows], rng: Rng) -> list[Arrays]:
        directions = list(line_moves.level_directions(self.predictors, among.rows))
        return line_moves.paired_anew(params, among, directions, rng) if directions else []

    def influence(self, cells: Cells) -> np.ndarray:
        y = (cells.values[:, 0] - self.location) / (self.scale * self.line_widening)
        return (np.einsum("np,np->n", *[np.asarray(cells.terms)] * 2) + y**2) / self.width

    def trust(self, rows: LineRows) -> np.ndarray:
        return taper(np.abs(np.vstack([rows.design, rows.y]))) ** 2

    def guarded(self) -> Self:
        is_own = self.prior.noise is not None or self.parameters[1].prior.keeps_from_zero()
        return replace(self, is_floored=self.ties is not None and not is_own)

    def _held(self, fitted: Lines) -> np.ndarray:
        return fitted.params[1][:, 0] <= (1 + 1e-8) * self.floor

    def released(self, fitted: Lines, limit: Callable[[Self], Lines]) -> Self:
        """The floor stays where a line could pick out heavy ties, or would collapse on to any."""
        is_needed = self.ties is not None and self.ties.are_heavy and len(fitted.params[0]) > 1
        if is_needed or not self.is_floored:
            return self
        free = replace(self, is_floored=False)
        if not self._held(fitted).any():
            return free
        (_, variance), stats = limit(free)
        collapsed = variance[:, 0] < _COLLAPSED_ON_TIES * self.floor
        return self if (collapsed & (stats.sizes > self.width + 0.5)).any() else free

    def is_degenerate(self, fitted: Lines) -> bool:
        variance, sizes = fitted.params[1][:, 0], fitted.stats.sizes
        least = np.where(sizes < _FEW * (self.width + 1), _COLLAPSED_ON_FEW, _COLLAPSED)
        return bool((variance < least * (sizes @ variance) / sizes.sum()).any())

    def problems(self, fitted: Lines) -> list[str]:
        return [
            f"Component {k} has no noise left: it passes exactly through its rows, so its sigma "
            "and all densities mean little. Check that y is continuous, with few ties."
            for k in np.flatnonzero(fitted.params[1] < 1e3 * LEAST_VARIANCE)[:1]
        ]

    def notes(self, fitted: Lines) -> list[str]:
        notes, held = [*self.wild_cells, *self.predictors.notes("predictors")], self._held(fitted)
        if self.ties and (self.ties.are_heavy or held.any()):
            notes.append(self.ties.note(self.y_name, np.flatnonzero(held)))
        return notes

    def is_near_boundary(self, fitted: Lines) -> bool:
        return bool(fitted.stats.sizes.min() < _AMPLE * (self.width + 1))

    def caveats(self, fitted: Lines, limit: Lines) -> Named:
        word = np.where(self.parameters[1].prior.at_edge(limit.params[1]), BOUNDARY, "")
        lengths, axes = np.linalg.eigh(fitted.stats.gram)
        blind = (axes * (lengths < _LEAST_SUPPORT)[:, None, :]).transpose(2, 0, 1)
        unknown = self.predictors.moved_by(blind) | self.predictors.is_collinear
        words = np.where(unknown, NOT_IDENTIFIED, word)
        sigma = np.where(self._held(fitted), FIXED, word[:, 0])
        return {"intercept": words[:, 0], "coef": words[:, 1:], "sigma": sigma}

    def statistics(self, cells: Cells, observed: Cells) -> list[line_checks.Statistic]:
        return line_checks.conditional_statistics(cells, self.predictors, self.y_name)

    def plot(self, scene: Scene) -> Figure:
        from bayes_models.mixture.components.line_plot import plot_lines

        return plot_lines(scene, self.means, self.predictors, self.y_name)

    def describe(self, gate: Gate) -> Description:
        n, sigma = gate.n_components, "sigma" + "[component]" * (self.noise != "shared")
        kind = "expert" if gate.n_inputs > 1 else "regression"
        mean = "intercept[component] + coef[component] · terms"
        return Description(
            title=f"Mixture of {n} {kind}{'s' * (n > 1)}",
            model=[f"{self.y_name} ~ Normal({mean}, {sigma})"],
            coding=[(self.y_name, "response"), *self.predictors.describe("predictor")],
            figure_reading="Each line is one component, and each point takes the colour of the "
            "components that explain it; a blend marks a point that could belong to either.",
        )
