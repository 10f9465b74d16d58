"""The regression family: its priors, coordinates and names. Only the gate makes it experts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from scipy import special

from bayes_models.em.climb import Point, Run
from bayes_models.em.density import Density, Kernel, Target
from bayes_models.families.gates import Gate, Membership, gate_penalty, with_ones
from bayes_models.families.mixture import MixtureFamily
from bayes_models.families.regression import equations
from bayes_models.families.regression.equations import LEAST_VARIANCE, Params, Rows, Setup, Stats
from bayes_models.families.regression.prior import RegressionPrior, noise_of_fit
from bayes_models.families.regression.statistics import conditional_statistics
from bayes_models.family import BOUNDARY, NOT_IDENTIFIED, Description, Named, Statistic
from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.data import Chunk, Data
from bayes_models.inputs.predictors import NOT_FINITE, Predictors
from bayes_models.inputs.source import rows_per_block
from bayes_models.inputs.table import Columns
from bayes_models.options import read_start

if TYPE_CHECKING:
    import pymc as pm
    from matplotlib.figure import Figure

_KERNEL = Kernel(equations.unpack, equations.expect, equations.score)


@dataclass(frozen=True)
class RegressionFamily(MixtureFamily):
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

    @property
    def columns(self) -> Columns:
        return self.predictors.columns

    @cached_property
    def gate(self) -> Gate:
        return Gate(self.n_components, self.gate_predictors, self.prior.weights, self.prior.gate)

    @property
    def n_coefficients(self) -> int:
        return 1 + len(self.predictors.names)

    @property
    def block_rows(self) -> int:
        width = self.n_coefficients + self.n_components * (1 + self.gate.n_inputs)
        return rows_per_block(width, 180_000)

    @property
    def coef_sd(self) -> np.ndarray:
        return np.array([self.prior.intercept] + [self.prior.coef] * (self.n_coefficients - 1))

    @property
    def prior_noise(self) -> float:
        """The size of the noise prior's pseudo-residuals, in standardised units."""
        return self.fitted_noise if self.prior.noise is None else self.prior.noise / self.scale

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
            starts = np.unique(np.asarray(data.groups), return_index=True)[1]
            bounds, row_weights = np.append(starts, data.n_rows), data.weights
        return Rows(
            design=with_ones(data.values),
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
        return equations.m_step(params, stats, self.setup)

    def log_prior(self, params: Params) -> float:
        if self.method == "ml":
            return 0.0
        gate = gate_penalty(params.gate, self.setup.gate)[0]
        return gate + equations.penalty(params, self.setup) + self._log_prior_constant

    @cached_property
    def _log_prior_constant(self) -> float:
        shape, rate = self.precision_prior
        noise = len(self.setup.pooling) * (shape * np.log(rate) - special.gammaln(shape))
        lines = -0.5 * self.n_components * np.log(2 * np.pi * self.coef_sd**2).sum()
        return noise + lines + self.gate.log_prior_constant

    def constrain(self, proposal: Params, anchor: Params) -> Params:
        least = np.maximum(0.25 * anchor.variance, LEAST_VARIANCE)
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
        starts = []
        for index in range(n_starts):
            by_gate = bool(self.gate.terms) and index % 2 == 1
            reach = np.sqrt(pooled.variance[0] / self.n_coefficients) * rng.uniform(0.3, 2)
            coef = pooled.coef + rng.normal(0, 0 if by_gate else reach, pooled.coef.shape)
            variance = pooled.variance * np.exp(rng.uniform(-3, 0))
            starts.append(Params(self._random_gate(rng, 6 * by_gate), coef, variance))
        return starts

    def given_start(self, init: Named, start: Params) -> Params:
        values = read_start(
            init, self.gate.start_values(init) | self._lines(start), ["weights", "sigma"]
        )
        if self.noise == "shared" and np.ptp(values["sigma"]) > 0:
            raise ValueError("init['sigma'] must be one value when noise=\"shared\".")
        return self.from_named(values)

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

    def notes(self) -> list[str]:
        return self.predictors.notes("predictors") or super().notes()

    def density(self, point: Point, target: Target) -> Density:
        setup, params = self._setup_for(target), point.params
        if target == "posterior":  # step off any boundary that maximum likelihood reached
            params = equations.m_step(params, point.stats, setup)._replace(gate=params.gate)
        gate, log_variance = setup.gate.contrasts.T @ params.gate, np.log(params.variance)
        n_variances = len(setup.pooling)
        origin = np.concatenate([gate.ravel(), params.coef.ravel(), log_variance[:n_variances]])
        coef_units = np.repeat(np.sqrt(params.variance), self.n_coefficients)
        units = np.concatenate([np.full(gate.size, 2.0), coef_units, np.full(n_variances, 2.0)])
        return Density(_KERNEL, setup, origin, units)

    def dims(self) -> dict[str, tuple[str, ...]]:
        own = {"intercept": ("component",), "coef": ("component", "term"), "sigma": ("component",)}
        return {**self.gate.dims(), **own, "y": ("row",)}

    def coords(self) -> dict[str, list]:
        return {**self.gate.coords(), "term": self.predictors.names}

    def _lines(self, params: Params) -> Named:
        raw = self.scale * params.coef @ self.predictors.to_user
        return {
            "intercept": self.location + raw[..., 0],
            "coef": raw[..., 1:],
            "sigma": self.scale * np.sqrt(params.variance),
        }

    def named(self, draws: Params, blocks: Blocks[Rows]) -> Named:
        return self.gate.named(draws.gate, blocks) | self._lines(draws)

    def from_named(self, values: Named) -> Params:
        raw = np.concatenate([values["intercept"][..., None] - self.location, values["coef"]], -1)
        coef = raw @ self.predictors.from_user / self.scale
        return Params(self.gate.from_named(values), coef, (values["sigma"] / self.scale) ** 2)

    def _agreement(self, draws: Params, point: Point) -> np.ndarray:
        steps = draws.coef[:, None] - point.params.coef[:, None]
        variance = draws.variance[:, None, :]
        squares = equations.squares_after(point.stats, steps)
        return -0.5 * (squares / variance + point.stats.sizes[:, None] * np.log(variance))

    def _component_caveats(self, point: Point) -> Named:
        word = np.where(point.params.variance < 4 * LEAST_VARIANCE, BOUNDARY, "")
        collinear = np.isin(self.predictors.names, self.predictors.collinear)
        return {
            "intercept": np.where(collinear.any(), NOT_IDENTIFIED, word),
            "coef": np.where(collinear, NOT_IDENTIFIED, word[:, None]),
            "sigma": word,
        }

    def means(self, params: Params, data: Data) -> np.ndarray:
        """Each line's prediction in the units of y, of shape (K, n)."""
        return self.location + self.scale * (
            params.coef[:, 1:] @ data.values.T + params.coef[:, :1]
        )

    def draw_y(
        self, params: Params, data: Data, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        labels = self.gate.draw_labels(params.gate, data, rng)
        mean = self.means(params, data)[labels, np.arange(data.n_rows)]
        return rng.normal(mean, self.scale * np.sqrt(params.variance)[labels]), labels

    def simulate(self, params: Params, data: Data, rng: np.random.Generator) -> Data:
        return data._replace(y=self.draw_y(params, data, rng)[0])

    def observed(self, data: Data) -> tuple[str, np.ndarray]:
        return "y", np.asarray(data.y)

    def statistics(self, data: Data, observed: Data) -> list[Statistic]:
        return conditional_statistics(data, observed, self.predictors, self.y_name)

    def free_values(self, params: Params) -> Named:
        variance = params.variance[0] if self.noise == "shared" else params.variance
        own = {"standard_lines": params.coef, "standard_precision": 1 / variance}
        return self.gate.free_values(params.gate) | own

    def graph(self, data: Data) -> "pm.Model":
        from bayes_models.families.regression.graph import regression_mixture

        return regression_mixture(self, data)

    def plot(self, estimates: Named, params: Params, draws: Params, data: Data | None) -> "Figure":
        from bayes_models.families.regression.plots import plot_lines

        return plot_lines(self, estimates["weights"], params, draws, data)

    def describe(self) -> Description:
        gate_model, gate_prior = self.gate.describe()
        sigma = "sigma" if self.noise == "shared" else "sigma[component]"
        shape, rate = self.precision_prior
        kind = "expert" if self.gate.terms else "regression"
        return Description(
            title=f"Mixture of {self.n_components} {kind}{'s' * (self.n_components > 1)}",
            model=[
                gate_model + ", once for each group" * self.grouped,
                f"{self.y_name} ~ Normal(intercept[component] + coef[component] · terms, {sigma})",
            ],
            priors=[
                gate_prior,
                f"line at the mean predictors ~ Normal({self.location:.4g}, "
                f"{self.prior.intercept * self.scale:.4g})",
                f"coef per standardised term ~ Normal(0, {self.prior.coef * self.scale:.4g})",
                f"1 / sigma² ~ Gamma({shape:g}, rate {rate * self.scale**2:.3g})",
            ],
            coding=[(self.y_name, "response"), *self.predictors.describe("predictor")],
            figure_reading="Each line is one component, and each point takes the colour of the "
            "components that explain it; a blend marks a point that could belong to either."
            + self.gate.figure_reading,
        )


def read_y(chunk: Chunk) -> np.ndarray:
    if chunk.y is None:
        raise ValueError("A regression requires y to be passed, but the target y is None.")
    y = chunk.y.numbers()
    chunk.y.refuse(~np.isfinite(y), NOT_FINITE)
    return y[:, 0]
