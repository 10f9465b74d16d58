"""A normal response whose mean is a linear predictor (PRML 14.5.1), and a Student's."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from bayes_models.inference.model import BOUNDARY, FIXED, Named
from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.bulk import taper
from bayes_models.inputs.data import Cells, Chunk, Data, Terms
from bayes_models.inputs.predictors import Predictors
from bayes_models.inputs.response import Response, Ties, read_y, y_of
from bayes_models.inputs.source import Source
from bayes_models.mixture.component import Among, Weighted
from bayes_models.mixture.components import gamma_mixed, line_equations, line_moves
from bayes_models.mixture.components.line_equations import LineRows, LineStats, StudentRows
from bayes_models.mixture.components.noise import AMPLE, Noise, tightest_sd
from bayes_models.mixture.components.regression import LinePrior, Regression, Sharing
from bayes_models.mixture.equations import Arrays
from bayes_models.mixture.gate import Gate
from bayes_models.mixture.part import Fitted, Parameter
from bayes_models.numerics.quantiles import mixture_interval
from bayes_models.priors.positive import LEAST_VARIANCE, Precision
from bayes_models.support.aliases import Rng, Tensor

type Lines = Fitted[LineStats]
type Rows = LineRows | StudentRows

# Long, narrow tables repay a compile, once; on wide ones BLAS does the work either way.
_LONG, _NARROW = 50_000, 16
# Starts scatter by so many residual sds, with less noise than the one line leaves.
_REACH, _LOG_SHRINK = (0.3, 2), (-3, 0)


@dataclass(frozen=True)
class Linear(Regression[Rows, LineStats]):
    """While ``is_floored``, no sigma is below the least that the ``ties`` can show."""

    fitted_noise: float = 1.0
    ties: Ties | None = None
    is_floored: bool = False

    kind = "linear"

    @classmethod
    def learn(cls, source: Source, terms: Predictors, noise: Sharing, prior: LinePrior) -> Self:
        y, names = Response.learn(source), y_of(source.header).columns.names
        moments = y.bulk if prior.by_bulk else y.whole
        mean = float(moments.mean[0])
        scale = prior.scale or float(moments.sd()[0]) or abs(mean) or 1.0
        location = mean if prior.location is None else prior.location
        plain = cls(terms.columns, terms, names[0], location, scale, noise, prior)
        # A line must be able to reach rows that lie far outside the bulk.
        reach = 1.0 if prior.scale else max(float(y.whole.sd()[0]) / scale, 1.0)
        wild = y.far.notes(names, source.n_rows)
        return replace(plain, line_widening=reach, wild_cells=wild, n_rows=source.n_rows)

    @cached_property
    def _noise(self) -> Noise:
        return Noise([self.ties], np.array([self.is_floored]), self.scale, self.width)

    @property
    def floor(self) -> float:
        return float(self._noise.floor[0])

    @property
    def precision_prior(self) -> tuple[float, float]:
        """Shape and rate of a Gamma that is worth ``noise_count`` residuals of size ``noise``."""
        count, given = self.prior.noise_count, self.prior.noise
        size = max(self.fitted_noise, np.sqrt(self.floor)) if given is None else given / self.scale
        return 1 + count / 2, count * size**2 / 2

    def declare(self) -> tuple[Parameter, ...]:
        shape, rate = self.precision_prior
        noise = Precision(np.array([shape]), np.array([rate]), self.floor, self.scale)
        return *super().declare(), Parameter("sigma", noise, is_shared=self.noise == "shared")

    def code(self, chunk: Chunk) -> Cells:
        terms = self.terms_of(chunk)
        return Cells(read_y(chunk), terms)

    def rows_of(self, design: np.ndarray, y: np.ndarray, terms: np.ndarray) -> Rows:
        return LineRows(design, (y - self.location) / self.scale, float(np.log(self.scale)))

    def m_step(self, params: Arrays, stats: LineStats, priors: Sequence) -> Arrays:
        return line_equations.m_step(params, stats, priors, self.damped(stats.gram, stats.sizes))

    def agreement(self, draws: Arrays, fitted: Lines) -> np.ndarray:
        squares = fitted.stats.squares_after(draws[0][:, None] - fitted.params[0][:, None])
        return -0.5 * (squares / draws[1].mT + fitted.stats.sizes[:, None] * np.log(draws[1].mT))

    def draw_starts(self, pooled: Arrays, by_gate: Sequence[bool], rng: Rng) -> Iterator[Arrays]:
        coef, variance, *others = pooled
        for together in by_gate:
            reach = np.sqrt(variance[0, 0] / self.width) * rng.uniform(*_REACH)
            lines = self.scattered(coef, 0 if together else reach, rng)
            noise = np.maximum(variance * np.exp(rng.uniform(*_LOG_SHRINK)), self.floor)
            yield lines, noise, *others

    def draw(self, params: Arrays, terms: Terms, labels: np.ndarray, rng: Rng) -> np.ndarray:
        mean = self.means(params[0], terms)[labels, np.arange(len(labels)), None]
        return mean + self.scale * params[1][labels] ** 0.5 * self._errors(params, labels, rng)

    def _errors(self, params: Arrays, labels: np.ndarray, rng: Rng) -> np.ndarray:
        return rng.normal(size=(len(labels), 1))

    def distribution(self, line: Tensor, others: Sequence[Tensor], exposure: Tensor) -> Tensor:
        import pymc as pm

        return pm.Normal.dist(line, others[0])

    def interval(self, shares: np.ndarray, params: Arrays, terms: Terms, prob: float) -> np.ndarray:
        means, sds = self.means(params[0], terms), self.scale * params[1] ** 0.5
        return mixture_interval(shares, means, sds, prob, *map(np.ravel, params[2:]))

    def equation(self, line: str, each: str) -> str:
        return f"Normal({line}, sigma{each})"

    def informed(self, sample: Data, blocks: Blocks[Weighted[Rows]], gate: Gate) -> Self:
        return replace(self, ties=Ties.of(sample.values[:, 0], sample.weights))

    def curvatures(self, fitted: Lines) -> np.ndarray:
        return fitted.stats.gram / fitted.params[1][..., None]

    def retuned(self, fitted: Lines, limit: Lines | None) -> Self:
        sums = fitted.stats.sizes[:, None], fitted.stats.squares[:, None]
        n_free, old = self.width - self.predictors.n_redundant, self.fitted_noise
        noise = (
            old if self.prior.noise else tightest_sd(*sums, n_free, self.noise == "shared", old)[0]
        )
        return replace(super().retuned(fitted, limit), fitted_noise=float(noise))

    def units(self, fitted: Lines) -> Named:
        """A sigma on its floor does not move."""
        variance, stats = fitted.params[1], fitted.stats
        lengths = stats.gram.diagonal(axis1=1, axis2=2) / stats.sizes.sum()
        of_noise = Precision.unit * ~self._noise.held(variance)
        return self.coef_units(np.sqrt(variance / np.maximum(lengths, 1))) | {"sigma": of_noise}

    @property
    def repays_compiling(self) -> bool:
        return self.n_rows >= _LONG and self.width <= _NARROW

    def working(self, rows: Rows) -> line_moves.Points:
        return line_moves.Points(rows.design, rows.y)

    def own_moves(self, params: Arrays, among: Among[Rows], rng: Rng) -> list[Arrays]:
        points = Among(self.working(among.rows), among.weights, among.log_rest)
        moved = line_moves.paired_anew(params[0], params[1], points, self.predictors, rng)
        return [(coef, *params[1:]) for coef in moved]

    def influence(self, cells: Cells) -> np.ndarray:
        y = (cells.values[:, 0] - self.location) / (self.scale * self.line_widening)
        terms = self.predictors.standardised(cells.terms)
        return (np.einsum("np,np->n", terms, terms) + y**2) / self.width

    def trust(self, rows: Rows) -> np.ndarray:
        return taper(np.abs(np.vstack([rows.design, rows.y]))) ** 2

    def guarded(self) -> Self:
        is_own = self.prior.noise is not None or self.parameters[1].prior.keeps_from_zero()
        return replace(self, is_floored=self.ties is not None and not is_own)

    def _floored(self, floors: np.ndarray) -> Self:
        return replace(self, is_floored=bool(floors[0]))

    def released(self, fitted: Lines, limit: Callable[[Self], Lines]) -> Self:
        def ends(floors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            params, stats = limit(self._floored(floors))
            return params[1], stats.sizes[:, None]

        return self._floored(self._noise.floors_needed(fitted.params[1], ends))

    def is_degenerate(self, fitted: Lines) -> bool:
        return self._noise.is_degenerate(fitted.params[1], fitted.stats.sizes[:, None])

    def problems(self, fitted: Lines) -> list[str]:
        return [
            f"Component {k} has no noise left: it passes exactly through its rows, so its sigma "
            "and all densities mean little. Check that y is continuous, with few ties."
            for k in np.flatnonzero(fitted.params[1] < 1e3 * LEAST_VARIANCE)[:1]
        ]

    def notes(self, fitted: Lines) -> list[str]:
        ties = self._noise.notes(self.outcomes, fitted.params[1], "a regression line")
        return super().notes(fitted) + ties

    def is_near_boundary(self, fitted: Lines) -> bool:
        return bool(fitted.stats.sizes.min() < AMPLE * (self.width + 1))

    def caveats(self, fitted: Lines, limit: Lines) -> Named:
        is_exact = self.parameters[1].prior.at_edge(limit.params[1])
        sigma = np.where(
            self._noise.held(fitted.params[1]), FIXED, np.where(is_exact, BOUNDARY, "")
        )
        lines = self.line_caveats(fitted.stats.gram, is_exact)
        return super().caveats(fitted, limit) | lines | {"sigma": sigma[:, 0]}


@dataclass(frozen=True)
class StudentLinear(Linear):
    """The normal's steps on rows weighted as in PRML exercise 12.24, and one more for ``nu``."""

    kind, title, n_steps, repays_compiling = "student_linear", "Student-t ", 2, False

    def declare(self) -> tuple[Parameter, ...]:
        nu = Parameter("nu", gamma_mixed.nu_prior(1), is_shared=self.noise == "shared")
        return *super().declare(), nu

    def first_guess(self, flat: Arrays) -> Arrays:
        return flat[0], np.ones_like(flat[1]), np.full_like(flat[2], gamma_mixed.FIRST_NU)

    def rows_of(self, design: np.ndarray, y: np.ndarray, terms: np.ndarray) -> Rows:
        return StudentRows(*super().rows_of(design, y, terms))

    def m_step(self, params: Arrays, stats: LineStats, priors: Sequence) -> Arrays:
        slope, bend = stats.tails[..., None]
        nu = gamma_mixed.shape_step(priors[2], params[2], slope, bend, self.noise == "shared")
        return *super().m_step(params, stats, priors), nu

    def _errors(self, params: Arrays, labels: np.ndarray, rng: Rng) -> np.ndarray:
        return rng.standard_t(params[2][labels])

    def distribution(self, line: Tensor, others: Sequence[Tensor], exposure: Tensor) -> Tensor:
        import pymc as pm

        return pm.StudentT.dist(others[1], mu=line, sigma=others[0])

    def equation(self, line: str, each: str) -> str:
        return f"StudentT(nu{each}, {line}, sigma{each})"

    def is_near_boundary(self, fitted: Lines) -> bool:
        return True
