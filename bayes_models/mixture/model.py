"""The mixture as the rest of the package sees it: names, density, alignment, simulation, words."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import ClassVar, Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from bayes_models.em.climb import Climber
from bayes_models.em.density import Density, Target
from bayes_models.inference.model import NOT_IDENTIFIED, Description, Inputs, Move, Named, Statistic
from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.data import Cells, Data
from bayes_models.mixture.classes import Classes
from bayes_models.mixture.component import Scene
from bayes_models.mixture.components.item_checks import SUM_SCORE
from bayes_models.mixture.equations import Arrays, Rows
from bayes_models.mixture.gate import SoftmaxGate
from bayes_models.mixture.graph_inputs import graph_inputs
from bayes_models.mixture.statistics import correlations
from bayes_models.mixture.steps import MixturePoint, MixtureSteps
from bayes_models.numerics.tuples import mean_of, pick, stack, unstack
from bayes_models.priors.normal import Normal
from bayes_models.support.aliases import Figure, Rng, Tensor

_SURE_MARGIN = 3.0  # in nats: a swap of two labels that costs less is over a twentieth as likely
_LEAST_VARIANCE_OF_DRAWS = 1e-14  # under this an entry is constant, up to rounding
_TO_THE_LIMIT = Climber(max_iter=400, tol=1e-11, accelerate=True)  # enough to show a boundary


@dataclass(frozen=True)
class Mixture(MixtureSteps):
    kind: ClassVar[str] = "mixture"
    permutes: ClassVar[bool] = True

    @property
    def stored_names(self) -> tuple[str, ...]:
        return tuple(each.name for each in self.parameters)

    def from_stored(self, arrays: Named) -> Arrays:
        return tuple(arrays[name] for name in self.stored_names)

    def n_parameters(self) -> int:
        return sum(each.count(self.n_components) for each in self.parameters)

    def bic_excess(self) -> float:
        return 0.0

    def dims(self) -> dict[str, tuple[str, ...]]:
        own = {name: dims for each in self.parameters for name, dims in each.dims.items()}
        return self.gate.dims() | own | {self.observed_name: ("row", *self.observed_coords)}

    def coords(self) -> dict[str, list]:
        own = {each.dim: list(each.labels) for each in self.parameters if each.dim}
        return self.gate.coords() | self.observed_coords | own

    def limits(self) -> dict[str, tuple[float, float]]:
        ends = {each.name: each.prior.limits for each in self.parameters}
        bounded = {name: (0.0, high) for name, (low, high) in ends.items() if low >= 0}
        return bounded | {"weights": (0.0, 1.0)}

    def effects(self) -> list[str]:
        lines = [each for each in self.parameters if isinstance(each.prior, Normal)]
        return ["log_odds_ratio", *(name for each in lines for name in each.dims)]

    def named(self, draws: Arrays, blocks: Blocks[Rows]) -> Named:
        values = self.gate.named(draws[0], blocks)
        for each, value in zip(self.parameters[1:], draws[1:], strict=True):
            values |= each.named(value)
        return values

    def from_named(self, values: Named) -> Arrays:
        return tuple(each.from_named(values) for each in self.parameters)

    def density(self, point: MixturePoint, target: Target) -> Density:
        kernel, origin, units = self.coordinates(target), [], []
        for span, (part, fitted) in zip(self.spans, self.each_part(point), strict=True):
            stretches = kernel.stretches[span]
            if target == "posterior" and part is not self.gate:  # step off any boundary
                priors = [own.constraint for own in stretches]
                fitted = fitted._replace(params=part.m_step(*fitted, priors))
            special = part.units(fitted)
            for each, own, value in zip(part.parameters, stretches, fitted.params, strict=True):
                origin.append(own.constraint.pack(value[: own.n_rows]))
                unit = np.resize(special.get(each.name, each.prior.unit), len(origin[-1]))
                is_freed = (unit == 0) & (target == "posterior")  # only a mode is ever held
                units.append(np.where(is_freed, each.prior.unit, unit))
        return Density(kernel, np.concatenate(origin), np.concatenate(units))

    def _orders(self, draws: Arrays, point: MixturePoint) -> np.ndarray:
        """The permutation of each draw that maximises EM's Q under the fit's responsibilities."""
        parts = zip(self.spans, self.each_part(point), strict=True)
        agreement = np.sum([part.agreement(draws[at], own) for at, (part, own) in parts], axis=0)
        return np.array([linear_sum_assignment(each, maximize=True)[1] for each in agreement])

    def align(self, draws: Arrays, point: MixturePoint) -> Arrays:
        orders = self._orders(draws, point)
        return pick(draws, (np.arange(len(orders))[:, None], orders))

    def turns(self, draws: Arrays, point: MixturePoint) -> np.ndarray:
        return np.eye(self.n_components)[self._orders(draws, point)]

    def moved(self, draws: Arrays, point: MixturePoint, move: Move) -> Arrays:
        density, stretches = (
            self.density(point, "posterior"),
            self.coordinates("posterior").stretches,
        )

        def packed(params: Arrays) -> np.ndarray:
            own = [a.constraint.pack(params[a.place][: a.n_rows]) for a in stretches]
            return np.concatenate(own)

        thetas = move(density, np.array(list(map(packed, unstack(draws)))))
        return stack(list(map(density.params_at, thetas)))

    def unsure_share(self, draws: Arrays) -> float:
        """How often a draw would fit the posterior's own means and sds with two labels swapped."""
        features = np.concatenate(draws, axis=2)
        mean, variance = features.mean(axis=0), features.var(axis=0)
        precision = 1 / np.where(variance > _LEAST_VARIANCE_OF_DRAWS, variance, np.inf)
        fit = (mean * precision) @ features.mT - 0.5 * precision @ features.mT**2
        kept = np.diagonal(fit, axis1=1, axis2=2)
        swap_costs = kept[:, :, None] + kept[:, None, :] - fit - fit.mT
        first, second = np.triu_indices(self.n_components, 1)
        return float((swap_costs[:, first, second] < _SURE_MARGIN).any(axis=1).mean())

    @property
    def unidentified(self) -> tuple[int, int] | None:
        first, *others = {each.shortfall for each in self.components}
        return None if others else first

    def caveats(self, point: MixturePoint, blocks: Blocks[Rows]) -> Named:
        if self.unidentified:
            return dict.fromkeys(self.dims(), np.array(NOT_IDENTIFIED))
        limit, caveats = point, dict[str, np.ndarray]()
        if self.target == "map" and any(p.is_near_boundary(f) for p, f in self.each_part(point)):
            limit = _TO_THE_LIMIT.run(replace(self, target="ml"), [point.params], blocks)[0].point
        for (part, own), own_limit in zip(self.each_part(point), self.fitted(limit), strict=True):
            caveats |= part.caveats(own, own_limit)
        for each, prior, value in zip(self.parameters, self.priors, point.params, strict=True):
            if each.prior.others and self.target == "map":
                for name, word in each.split(each.prior.holds(prior, value)).items():
                    caveats[name] = np.where(word == "", caveats.get(name, ""), word)
        return caveats

    def add_priors(self) -> dict[str, Tensor]:
        from bayes_models.mixture.graph import add_priors

        return add_priors(self)

    def add_graph(self, data: Data) -> None:
        from bayes_models.mixture.graph import add_mixture

        add_mixture(self, self, self.observed_name, self.inputs(data))

    def inputs(self, data: Data) -> Inputs:
        return graph_inputs(self, data)

    @cached_property
    def _with_priors(self) -> Self:
        return replace(self, target="map")

    def graph_log_prior(self, params: Arrays) -> float:
        return self._with_priors.log_prior(params)

    def row_responsibilities(self, params: Arrays, data: Data) -> np.ndarray:
        """(n, K), with a group's responsibilities repeated for each of its rows."""
        return data.by_row(self.responsibilities(params, self.prepare(data)))

    def draw_labels(self, params: Arrays, data: Data, rng: Rng) -> np.ndarray:
        labels = _draw_from(self.gate.shares(params[0], data), rng)
        return data.by_row(labels[data.first_rows()])

    def draw(self, params: Arrays, data: Data, labels: np.ndarray, rng: Rng) -> Data:
        """Complete rows of the given classes, with the predictors of ``data``."""
        parts = (
            Cells(each.draw(params[span], cells.terms, labels, rng), cells.terms)
            for each, span, cells in self.each_component(data.parts)
        )
        return data._replace(parts=tuple(parts))

    def simulate(self, params: Arrays, data: Data, rng: Rng) -> Data:
        drawn = self.draw(params, data, self.draw_labels(params, data, rng), rng)
        return drawn.filled_from(data, holes=data)

    def complete(self, params: Arrays, data: Data, rng: Rng) -> Data:
        labels = _draw_from(self.membership(params, self.prepare(data)).responsibilities, rng)
        return data.filled_from(self.draw(params, data, data.by_row(labels), rng))

    def decode(self, data: Data) -> tuple[list[str], np.ndarray]:
        values = [each.decode(cells.values) for each, _, cells in self.each_component(data.parts)]
        is_mixed = len({each.dtype for each in values}) > 1
        return self.outcomes, np.hstack(values, dtype=object if is_mixed else None)

    def statistics(self, data: Data, observed: Data) -> list[Statistic]:
        pairs = self.each_component(list(zip(data.parts, observed.parts, strict=True)))
        found = [statistic for each, _, pair in pairs for statistic in each.statistics(*pair)]
        if len(self.outcomes) > 1 and (self.components[1:] or not self.components[0].levels_of(0)):
            found = [each for each in found if each.is_ordered and each.name != SUM_SCORE]
            (names,) = self.observed_coords.values()
            found.append(correlations(names, self.observed(data)[1]))
        # Two components may have a statistic of one name.
        return list({each.name: each for each in found}.values())

    @property
    def class_names(self) -> list[str]:
        """As a legend has them."""
        return self.gate.titles("component" if self.observed_name == "y" else "class")

    def classes(self, weights: np.ndarray) -> Classes:
        return Classes(self.class_names, weights)

    @property
    def _by_column(self) -> bool:
        return len(self.components) > 1 or self.components[0].by_column

    def plot(self, estimates: Named, draws: Arrays, data: Data | None) -> Figure:
        from bayes_models.mixture.plots import draw_gate

        panel, classes = None, self.classes(estimates["weights"])
        if isinstance(self.gate, SoftmaxGate):
            rows = data.covariates if data else None
            panel = partial(draw_gate, self.gate.terms, classes.names, draws[0], rows, None)
        if self._by_column:
            from bayes_models.mixture.column_plot import Source, plot_columns

            values = (
                [cells.values for cells in data.parts] if data else [None] * len(self.components)
            )
            sources = [
                Source(each, draws[span], own, data.weights if data else None)
                for each, span, own in self.each_component(values)
            ]
            return plot_columns(sources, self.columns.names, classes, panel)
        shares = partial(self.row_responsibilities, mean_of(draws), data)  # type: ignore[arg-type]
        own, cells = draws[self.spans[1]], data.parts[0] if data else None
        return self.components[0].plot(Scene(own, classes, cells, shares, panel))

    def describe(self) -> Description:
        n, words = self.n_components, [each.describe(self.gate) for each in self.components]
        coding, reading = [row for each in words for row in each.coding], words[0].figure_reading
        if self._by_column:
            reading = "Each panel is a column. A curve is a class's density times its share, over "
            reading += "the data in grey; bars are a class's probability of each level."
        if isinstance(self.gate, SoftmaxGate):
            coding += self.gate.terms.describe("covariate") * (self.gate.role != "X")
            reading += " A last panel, if any, shows how the shares move with a covariate."
        title = words[0].title if len(words) == 1 else f"Mixture of {n} class{'es' * (n > 1)}"
        models = [self.gate.equation() + ", once for each group" * self.is_grouped]
        models += [line for each in words for line in each.model]
        priors = [
            line for one in self.parameters for line in one.prior.words(one.name, one.entry_names)
        ]
        return Description(title, models, coding, reading, priors)


def _draw_from(probabilities: np.ndarray, rng: Rng) -> np.ndarray:
    """One category for each column of ``probabilities`` (K, n)."""
    return (rng.random(probabilities.shape[1]) > probabilities.cumsum(axis=0)[:-1]).sum(axis=0)
