"""What EM and the search need of a mixture of regressions: its priors, steps and starts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from scipy import special

from bayes_models.em.climb import Point, Run
from bayes_models.em.density import Target
from bayes_models.families.gates import Gate, Membership, gate_penalty
from bayes_models.families.mixture import MixtureFamily
from bayes_models.families.normal_priors import pulls, widening
from bayes_models.families.regression import equations, starts
from bayes_models.families.regression.equations import LEAST_VARIANCE, Params, Rows, Setup, Stats
from bayes_models.families.regression.prior import GATE_SD, LINE_SD, RegressionPrior, noise_of_fit
from bayes_models.families.regression.response import Ties, read_y
from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.bulk import taper
from bayes_models.inputs.data import Chunk, Data
from bayes_models.inputs.predictors import Predictors
from bayes_models.inputs.source import rows_per_block
from bayes_models.inputs.table import Columns

_MOST_SEED_ROWS = 20


@dataclass(frozen=True)
class RegressionSteps(MixtureFamily):
    """While ``is_floored``, no sigma is below the least that the ``ties`` can show."""

    noise: Literal["shared", "component"]
    predictors: Predictors
    gate_predictors: Predictors | None
    y_name: str
    location: float
    scale: float
    prior: RegressionPrior
    n_rows: int
    grouped: bool
    fitted_noise: float = 1.0
    line_widening: float = 1.0
    wild_cells: tuple[str, ...] = ()
    ties: Ties | None = None
    is_floored: bool = False

    @property
    def columns(self) -> Columns:
        return self.predictors.columns

    @cached_property
    def gate(self) -> Gate:
        spread = self.prior.gate or GATE_SD * self.gate_widening
        return Gate(self.n_components, self.gate_predictors, self.prior.weights, spread)

    @property
    def n_coefficients(self) -> int:
        return 1 + len(self.predictors.names)

    @property
    def block_rows(self) -> int:
        width = self.n_coefficients + self.n_components * (1 + self.gate.n_inputs)
        return rows_per_block(width, 180_000)

    @property
    def coef_sd(self) -> np.ndarray:
        intercept, coef = self._line_sds
        return np.array([intercept] + [coef] * (self.n_coefficients - 1))

    @property
    def _line_sds(self) -> tuple[float, float]:
        default = LINE_SD * self.line_widening
        return self.prior.intercept or default, self.prior.coef or default

    @property
    def least_variance(self) -> float:
        return (self.ties.least_sigma / self.scale) ** 2 if self.ties and self.is_floored else 0.0

    @property
    def prior_noise(self) -> float:
        """The size of the noise prior's pseudo-residuals, in standardised units."""
        if self.prior.noise is None:
            return max(self.fitted_noise, np.sqrt(self.least_variance))
        return self.prior.noise / self.scale

    @property
    def precision_prior(self) -> tuple[float, float]:
        """Shape and rate of the Gamma prior on each standardised noise precision."""
        return 1 + self.prior.noise_count / 2, self.prior.noise_count * self.prior_noise**2 / 2

    def _setup_for(self, target: Target) -> Setup:
        n, on = self.n_components, target != "ml"
        shape, rate = self.precision_prior
        return Setup(
            gate=self.gate.prior(target),
            coef_precision=on / self.coef_sd**2,
            pooling=np.ones((1, n)) if self.noise == "shared" else np.eye(n),
            noise_count=on * 2 * (shape - (target == "map")),
            noise_squares=on * 2 * rate,
            damping=1e-9 if self.predictors.n_redundant else 1e-14,
            floor=self.least_variance * (target == "posterior"),
        )

    @cached_property
    def setup(self) -> Setup:
        return self._setup_for(self.method)

    def data_columns(self) -> dict[str, tuple[str, ...]]:
        return {"X": self.columns.names, "y": (self.y_name,)}

    def code_inputs(self, chunk: Chunk) -> Data:
        """The predictors alone, for when y is unknown."""
        table = chunk.X.select(self.columns)
        gate = None
        if self.gate_predictors is not None:
            names = self.gate_predictors.columns.names
            own = table.take([self.columns.names.index(name) for name in names])
            gate = self.gate_predictors.terms(replace(own, columns=self.gate_predictors.columns))
        terms = self.predictors.terms(replace(table, columns=self.columns))
        return Data(terms, chunk.weights(), None, gate, chunk.group_codes())

    def code(self, chunk: Chunk) -> Data:
        return self.code_inputs(chunk)._replace(y=read_y(chunk))

    def prepare(self, data: Data) -> Rows:
        assert data.y is not None
        bounds, row_weights = np.zeros(0, int), np.zeros(0)
        if data.groups is not None:
            data = data.rows(np.argsort(data.groups, kind="stable"))
            firsts = np.unique(np.asarray(data.groups), return_index=True)[1]
            bounds, row_weights = np.append(firsts, data.n_rows), data.weights
        return Rows(
            design=self.predictors.design(data.values),
            y=(np.asarray(data.y) - self.location) / self.scale,
            weights=np.array(data.unit_weights()),
            gate_inputs=self.gate.inputs(data),
            bounds=bounds,
            row_weights=np.array(row_weights),
            log_scale=float(np.log(self.scale)),
        )

    def membership(self, params: Params, rows: Rows) -> Membership:
        return equations.membership(params, rows)

    def row_responsibilities(self, params: Params, data: Data) -> np.ndarray:
        """(n, K), with a group's responsibilities repeated for each of its rows."""
        by_unit = self.responsibilities(params, self.prepare(data))
        return (
            by_unit
            if data.groups is None
            else by_unit[np.unique(data.groups, return_inverse=True)[1]]
        )

    def e_step(self, params: Params, rows: Rows) -> Stats:
        # Long, narrow tables repay a compile, once; on wide ones BLAS does the work either way.
        return equations.e_step(params, rows, self.n_rows >= 50_000 and self.n_coefficients <= 16)

    def m_step(self, params: Params, stats: Stats, accelerate: bool) -> Params:
        return equations.m_step(params, stats, self.setup, self.least_variance)

    def log_prior(self, params: Params) -> float:
        if self.method == "ml":
            return 0.0
        gate = gate_penalty(params.gate, self.setup.gate)[0]
        return gate + equations.penalty(params, self.setup) + self._log_prior_constant

    @cached_property
    def _log_prior_constant(self) -> float:
        shape, rate = self.precision_prior
        kept = special.gammainc(shape, rate / self.least_variance) if self.least_variance else 1
        noise = len(self.setup.pooling) * (
            shape * np.log(rate) - special.gammaln(shape) - np.log(kept)
        )
        lines = -0.5 * self.n_components * np.log(2 * np.pi * self.coef_sd**2).sum()
        return noise + lines + self.gate.log_prior_constant

    def constrain(self, proposal: Params, anchor: Params) -> Params:
        least = np.maximum(0.25 * anchor.variance, max(self.least_variance, LEAST_VARIANCE))
        return proposal._replace(variance=np.maximum(proposal.variance, least))

    def smoothed(self) -> Self:
        return (
            self if self.method == "map" else replace(self, method="map", prior=RegressionPrior())
        )

    def retuned(self, stats: Stats) -> Self:
        n_coefficients = self.n_coefficients - self.predictors.n_redundant
        noise = noise_of_fit(stats, n_coefficients, self.noise == "component")
        if self.prior.noise is not None or noise is None or noise == self.fitted_noise:
            return self
        return replace(self, fitted_noise=noise)

    def informed(self, sample: Data, blocks: Blocks[Rows]) -> Self:
        return replace(self, ties=Ties.of(np.asarray(sample.y), sample.weights))

    def _line_curvatures(self, point: Point) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients that have a default prior, for lines with rows to spare."""
        default = [self.prior.intercept is None] + [self.prior.coef is None] * (
            self.n_coefficients - 1
        )
        ample = point.stats.sizes > 2 * self.n_coefficients
        curvatures = point.stats.gram / point.params.variance[:, None, None]
        return (point.params.coef * default * (self.prior.scale is None))[ample], curvatures[ample]

    def pulls(self, point: Point) -> bool:
        sd = LINE_SD * self.line_widening
        return super().pulls(point) or pulls(*self._line_curvatures(point), sd)

    def widened(self, limit: Point) -> Self:
        factor = widening(*self._line_curvatures(limit), LINE_SD * self.line_widening)
        return replace(super().widened(limit), line_widening=self.line_widening * factor)

    def through_rows(
        self, like: Params, rows: Rows, chosen: np.ndarray, rng: np.random.Generator
    ) -> Params:
        return starts.through_rows(like, rows, chosen, rng)

    def own_moves(self, params: Params, rows: Rows, rng: np.random.Generator) -> list[Params]:
        directions = [] if self.grouped else list(starts.level_directions(self.predictors, rows))
        return starts.paired_anew(params, rows, directions, rng) if directions else []

    @property
    def rows_per_seed(self) -> int:
        return min(self.n_coefficients, _MOST_SEED_ROWS)

    @property
    def influence(self) -> Callable[[Data], np.ndarray]:
        def mean_square(data: Data) -> np.ndarray:
            y = (np.asarray(data.y) - self.location) / (self.scale * self.line_widening)
            return (np.einsum("np,np->n", data.values, data.values) + y**2) / self.n_coefficients

        return mean_square

    def bulk_of(self, rows: Rows) -> Rows:
        factors = taper(np.abs(np.vstack([rows.design, rows.y]))) ** 2
        if len(rows.bounds):
            return rows._replace(row_weights=rows.row_weights * factors)
        return rows._replace(weights=rows.weights * factors)

    def constrain_start(self, start: Params) -> Params:
        return start._replace(variance=np.maximum(start.variance, self.least_variance))

    def guarded(self) -> Self:
        return replace(self, is_floored=self.ties is not None and self.prior.noise is None)

    def _held(self, params: Params) -> np.ndarray:
        return params.variance <= (1 + 1e-9) * self.least_variance

    def released(self, point: Point, limit: Callable[[Self], Point]) -> Self:
        """The floor stays where a line could pick out heavy ties, or would collapse on to any."""
        if not self.is_floored or self.ties is None:
            return self
        if self.ties.are_heavy and self.n_components > 1:
            return self
        free = replace(self, is_floored=False)
        if not self._held(point.params).any():
            return free
        params, stats, _ = limit(replace(free, method="ml"))
        collapsed = params.variance < 1e-6 * self.least_variance
        on_ties = collapsed & (stats.sizes > self.n_coefficients + 0.5)
        return self if on_ties.any() else free

    def is_degenerate(self, run: Run) -> bool:
        """Whether a variance has shrunk on to a handful of rows."""
        if self.noise == "shared" or self.method == "map":
            return False
        variance, sizes = run.point.params.variance, run.point.stats.sizes
        few = sizes < 2 * (self.n_coefficients + 1)
        return bool(
            (variance < np.where(few, 1e-2, 1e-12) * (sizes @ variance) / sizes.sum()).any()
        )

    def flat_start(self) -> Params:
        n = self.n_components
        return Params(
            np.zeros((n, self.gate.n_inputs)), np.zeros((n, self.n_coefficients)), np.full(n, 1e-6)
        )

    def draw_starts(self, pooled: Params, n_starts: int, rng: np.random.Generator) -> list[Params]:
        """Lines scattered about the single regression. Every other start of a softmax gate keeps
        the lines together instead, and lets a random gate split the rows."""
        drawn = []
        for index in range(n_starts):
            by_gate = bool(self.gate.terms) and index % 2 == 1
            reach = np.sqrt(pooled.variance[0] / self.n_coefficients) * rng.uniform(0.3, 2)
            coef = pooled.coef + rng.normal(0, 0 if by_gate else reach, pooled.coef.shape)
            variance = np.maximum(pooled.variance * np.exp(rng.uniform(-3, 0)), self.least_variance)
            drawn.append(Params(self._random_gate(rng, 6 * by_gate), coef, variance))
        return drawn

    def n_parameters(self, params: Params | None = None) -> int:
        per_line = self.n_coefficients - self.predictors.n_redundant
        return self.gate.n_parameters + self.n_components * per_line + len(self.setup.pooling)

    def boundary_problem(self, params: Params) -> str | None:
        if (exact := np.flatnonzero(params.variance < 1e3 * LEAST_VARIANCE)).size == 0:
            return None
        return (
            f"Component {exact[0]} has no noise left: it passes exactly through its rows, so its "
            "sigma and all densities mean little. Check that y is continuous, with few ties."
        )

    def notes(self, point: Point) -> list[str]:
        notes = [*self.wild_cells, *(self.predictors.notes("predictors") or super().notes(point))]
        held = np.flatnonzero(self._held(point.params))
        if self.ties and (self.ties.are_heavy or len(held)):
            notes.append(self.ties.note(self.y_name, held))
        return notes
