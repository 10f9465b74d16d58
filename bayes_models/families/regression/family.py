"""The regression family: its coordinates, names and words. Only the gate makes it experts."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bayes_models.em.climb import Point
from bayes_models.em.density import Density, Kernel, Target
from bayes_models.families.regression import equations
from bayes_models.families.regression.equations import LEAST_VARIANCE, Params, Rows
from bayes_models.families.regression.statistics import conditional_statistics
from bayes_models.families.regression.steps import RegressionSteps
from bayes_models.family import BOUNDARY, FIXED, NOT_IDENTIFIED, Description, Named, Statistic
from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.data import Data
from bayes_models.options import read_start

if TYPE_CHECKING:
    import pymc as pm
    from matplotlib.figure import Figure

_KERNEL = Kernel(equations.unpack, equations.expect, equations.score)
_LEAST_SUPPORT = 1e-9


@dataclass(frozen=True)
class RegressionFamily(RegressionSteps):
    def given_start(self, init: Named, start: Params) -> Params:
        values = read_start(
            init, self.gate.start_values(init) | self._lines(start), ["weights", "sigma"]
        )
        if self.noise == "shared" and np.ptp(values["sigma"]) > 0:
            raise ValueError("init['sigma'] must be one value when noise=\"shared\".")
        return self.from_named(values)

    def density(self, point: Point, target: Target) -> Density:
        setup, (params, stats, _) = self._setup_for(target), point
        if target == "posterior":  # step off any boundary that maximum likelihood reached
            least = setup.floor * (1 + 1 / stats.sizes.sum() ** 0.5)
            params = equations.m_step(params, stats, setup, least)._replace(gate=params.gate)
        gate, n_variances = setup.gate.contrasts.T @ params.gate, len(setup.pooling)
        log_variance = np.log(params.variance[:n_variances] - setup.floor)
        origin = np.concatenate([gate.ravel(), params.coef.ravel(), log_variance])
        lengths = np.diagonal(stats.gram, axis1=1, axis2=2) / stats.sizes.sum()
        coef_units = np.sqrt(params.variance[:, None] / np.maximum(lengths, 1))
        gate_units = self.gate.units(params.gate, stats.gate)
        units = np.concatenate([gate_units, coef_units.ravel(), np.full(n_variances, 2.0)])
        held = np.flatnonzero(self._held(params)[:n_variances]) - n_variances
        pinned = np.eye(len(origin))[:, held] if len(held) else None
        return Density(_KERNEL, setup, origin, units, symmetries=pinned)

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

    def _is_near_boundary(self, point: Point) -> bool:
        return bool(point.stats.sizes.min() < 5 * (self.n_coefficients + 1))

    def _component_caveats(self, point: Point, limit: Point) -> Named:
        word = np.where(limit.params.variance < 4 * LEAST_VARIANCE, BOUNDARY, "")
        # A line says nothing of a level, or of any direction, in which it has next to no rows.
        lengths, axes = np.linalg.eigh(point.stats.gram)
        blind = (axes * (lengths < _LEAST_SUPPORT)[:, None, :]).mT @ self.predictors.to_user
        unknown = (blind**2).sum(axis=1) > 1e-4 * (self.predictors.to_user**2).sum(axis=0)
        unknown |= np.isin(["", *self.predictors.names], self.predictors.collinear)
        words = np.where(unknown, NOT_IDENTIFIED, word[:, None])
        sigma = np.where(self._held(point.params), FIXED, word)
        return {"intercept": words[:, 0], "coef": words[:, 1:], "sigma": sigma}

    def means(self, params: Params, data: Data) -> np.ndarray:
        """Each line's prediction in the units of y, of shape (K, n)."""
        return self.location + self.scale * params.coef @ self.predictors.design(data.values)

    def draw_y(
        self, params: Params, data: Data, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        labels = self.gate.draw_labels(params.gate, data, rng)
        mean = self.means(params, data)[labels, np.arange(data.n_rows)]
        return rng.normal(mean, self.scale * np.sqrt(params.variance)[labels]), labels

    def simulate(self, params: Params, data: Data, rng: np.random.Generator) -> Data:
        return data._replace(y=self.draw_y(params, data, rng)[0])

    def complete(self, params: Params, data: Data, rng: np.random.Generator) -> Data:
        return data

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

    def plot(self, estimates: Named, draws: Params, data: Data | None) -> "Figure":
        from bayes_models.families.regression.plots import plot_lines

        return plot_lines(self, estimates["weights"], draws, data)

    def describe(self) -> Description:
        gate_model, gate_prior = self.gate.describe()
        sigma = "sigma" if self.noise == "shared" else "sigma[component]"
        shape, rate = self.precision_prior
        kind = "expert" if self.gate.terms else "regression"
        intercept, coef = self.scale * np.array(self._line_sds)
        unit = "whitened" if self.predictors.basis else "standardised"
        least = self.scale * np.sqrt(self.least_variance)
        return Description(
            title=f"Mixture of {self.n_components} {kind}{'s' * (self.n_components > 1)}",
            model=[
                gate_model + ", once for each group" * self.grouped,
                f"{self.y_name} ~ Normal(intercept[component] + coef[component] · terms, {sigma})",
            ],
            priors=[
                gate_prior,
                f"line at the mean predictors ~ Normal({self.location:.4g}, {intercept:.4g})",
                f"coef per {unit} term ~ Normal(0, {coef:.4g})",
                f"1 / sigma² ~ Gamma({shape:g}, rate {rate * self.scale**2:.3g})"
                + f", with sigma at least {least:.3g}" * bool(least),
            ],
            coding=[(self.y_name, "response"), *self.predictors.describe("predictor")],
            figure_reading="Each line is one component, and each point takes the colour of the "
            "components that explain it; a blend marks a point that could belong to either."
            + self.gate.figure_reading,
        )
