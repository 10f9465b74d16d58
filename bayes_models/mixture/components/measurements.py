"""Independent measurements: latent profiles (PRML 9.2), with normal or Student's tails."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from bayes_models.inference.model import FIXED, Description, Named, Statistic
from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.bulk import taper
from bayes_models.inputs.data import Cells, Chunk, Data, Terms
from bayes_models.inputs.response import Survey, Ties, read_measurements
from bayes_models.inputs.source import Source, rows_per_block
from bayes_models.inputs.table import Columns
from bayes_models.mixture.component import Component, Weighted, cellwise_logp, describe_columns
from bayes_models.mixture.components import gamma_mixed
from bayes_models.mixture.components.measurement_rows import Deviations, Powers, Sums
from bayes_models.mixture.components.noise import AMPLE, Noise, tightest_sd
from bayes_models.mixture.components.regression import Sharing
from bayes_models.mixture.equations import Arrays
from bayes_models.mixture.gate import Gate
from bayes_models.mixture.part import Fitted, Parameter
from bayes_models.mixture.statistics import quantiles
from bayes_models.priors.positive import Precision
from bayes_models.priors.separate import Normals
from bayes_models.support.aliases import Rng, Tensor
from bayes_models.support.options import listing

type Profiles = Fitted[Sums]
type Rows = Powers | Deviations

_MEAN_SD = 2.5  # in sds of the whole column
_FAR = 100.0  # in sds of the bulk; within it, sums of x² keep twelve digits of a variance
_LEAST_VARIANCE = 1e-9  # that those sums can tell from none
_REACH, _LOG_SHRINK = (0.3, 1.2), (-2, 0)  # starts scatter by so many sds, with less spread


@dataclass(frozen=True)
class Gaussian(Component[Rows, Sums]):
    """Columns are standardised by their bulk's ``center`` and ``scale``. In those units, ``spread``
    is the sd of all values, and the prior is worth one residual of size ``fitted_noise``."""

    center: tuple[float, ...]
    scale: tuple[float, ...]
    spread: tuple[float, ...]
    noise: Sharing
    fitted_noise: tuple[float, ...]
    ties: tuple[Ties | None, ...]
    is_floored: tuple[bool, ...]
    wild_cells: tuple[str, ...] = ()

    kind, by_column, has_far_rows = "gaussian", True, True
    names: ClassVar[tuple[str, ...]] = ("measurement", "mean", "sigma")

    @classmethod
    def learn(cls, source: Source, columns: Columns, noise: Sharing) -> Self:
        names, (bulk, moments, wild) = columns.names, Survey.of(source, columns, read_measurements)
        if not (sd := moments.sd()).all():
            raise ValueError(
                f"Column {listing(np.array(names)[sd == 0].tolist())} has one value in all of its "
                f"{source.n_rows} sample(s), so it has no spread to fit. Leave it out."
            )
        scale = np.minimum(bulk.scale, sd)
        spread = np.hypot(sd, moments.mean - bulk.center) / scale
        return cls(
            columns,
            center=tuple(bulk.center.tolist()),
            scale=tuple(scale.tolist()),
            spread=tuple(spread.tolist()),
            noise=noise,
            fitted_noise=(1.0,) * len(names),
            ties=(None,) * len(names),
            is_floored=(False,) * len(names),
            wild_cells=wild,
        )

    @cached_property
    def _units(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array(self.center), np.array(self.scale)

    @cached_property
    def _noise(self) -> Noise:
        return Noise(self.ties, np.array(self.is_floored), self._units[1], 1)

    def _parameter(self, place: int, prior: Normals | Precision | gamma_mixed.Shape) -> Parameter:
        is_shared = place > 1 and self.noise == "shared"
        return Parameter(
            self.names[place], prior, self.names[0], self.columns.names, is_shared=is_shared
        )

    def declare(self) -> tuple[Parameter, ...]:
        (center, scale), floor = self._units, self._noise.floor
        means = Normals(center, _MEAN_SD * scale * self.spread, center, scale)
        rate = np.maximum(np.square(self.fitted_noise), floor) / 2
        sigmas = Precision(np.full(len(scale), 1.5), rate, floor, scale)
        return self._parameter(1, means), self._parameter(2, sigmas)

    def code(self, chunk: Chunk) -> Cells:
        return Cells(read_measurements(chunk.X))

    def _deviations(self, cells: Cells) -> Deviations:
        (center, scale), seen = self._units, ~cells.missing().T
        values = np.where(seen, (cells.values.T - center[:, None]) / scale[:, None], 0)
        return Deviations(np.ascontiguousarray(values), seen.astype(float, "C"), np.log(scale))

    def prepare(self, cells: Cells) -> Rows:
        values, seen, log_scales = deviations = self._deviations(cells)
        if np.abs(values).max(initial=0) > _FAR:
            return deviations
        return Powers(np.vstack([values, values**2, seen[:1] if seen.all() else seen]), log_scales)

    def m_step(self, params: Arrays, stats: Sums, priors: Sequence) -> Arrays:
        """The means given the current variances (9.24), then the variances given them (9.25)."""
        mean, variance = params[:2]
        weight = (stats.weights + 1e-100) / variance
        step = priors[0].mode(weight * mean + stats.offsets / variance, weight) - mean
        return mean + step, priors[1].mode(stats.sizes / 2, _squares_after(stats, step) / 2)

    def agreement(self, draws: Arrays, fitted: Profiles) -> np.ndarray:
        def of_class(k: int) -> np.ndarray:
            own = Sums._make([*(each[k] for each in fitted.stats[:4]), fitted.stats.tails])
            squares = _squares_after(own, draws[0] - fitted.params[0][k])
            return -0.5 * (squares / draws[1] + own.sizes * np.log(draws[1])).sum(axis=-1)

        return np.stack([of_class(k) for k in range(len(fitted.params[0]))], axis=1)

    def draw_starts(self, pooled: Arrays, by_gate: Sequence[bool], rng: Rng) -> Iterator[Arrays]:
        mean, variance, *others = pooled
        for _ in by_gate:
            noise = np.maximum(variance * np.exp(rng.uniform(*_LOG_SHRINK)), self._noise.floor)
            yield rng.normal(mean, np.sqrt(variance) * rng.uniform(*_REACH)), noise, *others

    def draw(self, params: Arrays, terms: Terms, labels: np.ndarray, rng: Rng) -> np.ndarray:
        shape = len(labels), len(self.scale)
        errors = rng.standard_t(params[2][labels]) if params[2:] else rng.normal(size=shape)
        return self.expected((params[0][labels] + np.sqrt(params[1])[labels] * errors,))

    def expected(self, params: Arrays) -> np.ndarray:
        return self._units[0] + self._units[1] * params[0]

    def logp(self, params: Sequence[Tensor], values: Tensor, terms: Tensor) -> Tensor:
        import pymc as pm

        return cellwise_logp(pm.Normal.dist(*params), values)

    def describe(self, gate: Gate) -> Description:
        each = "component, " * (self.noise != "shared")
        law = f"Normal(mean[component, measurement], sigma[{each}measurement])"
        return describe_columns(self, gate, "Gaussian", law)

    def statistics(self, cells: Cells, observed: Cells) -> list[Statistic]:
        return quantiles(self.columns.names, cells.values, observed.values)

    def informed(self, sample: Data, blocks: Blocks[Weighted[Rows]], gate: Gate) -> Self:
        pairs = zip(sample.values.T, ~sample.missing().T, strict=True)
        return replace(
            self, ties=tuple(Ties.of(a[seen], sample.weights[seen]) for a, seen in pairs)
        )

    def retuned(self, fitted: Profiles, limit: Profiles | None) -> Self:
        stats, old = fitted.stats, np.array(self.fitted_noise)
        sds = tightest_sd(stats.sizes, stats.squares, 1, self.noise == "shared", old)
        return replace(self, fitted_noise=tuple(np.maximum(sds, _LEAST_VARIANCE**0.5).tolist()))

    def units(self, fitted: Profiles) -> Named:
        variance = fitted.params[1]
        of_noise = Precision.unit * ~self._noise.held(variance)
        return {self.names[1]: np.sqrt(variance), self.names[2]: of_noise}

    def block_rows(self, n_classes: int, n_inputs: int) -> int:
        return rows_per_block(len(self.scale) + n_classes * (1 + n_inputs)) + 2 * len(self.scale)

    def places(self, rows: Rows) -> np.ndarray:
        return rows.matrix[: len(self.scale)]

    def through_rows(self, like: Arrays, rows: Rows, picks: np.ndarray, rng: Rng) -> Arrays:
        return self.places(rows).T[picks].mean(axis=1), *like[1:]

    def influence(self, cells: Cells) -> np.ndarray:
        center, scale = self._units
        return np.fmax(((cells.values - center) / (scale * self.spread)) ** 2, 0).mean(axis=1)

    def trust(self, rows: Rows) -> np.ndarray:
        return taper(np.abs(self.places(rows))) ** 2

    def guarded(self) -> Self:
        is_own = self.parameters[1].prior.keeps_from_zero()
        return replace(self, is_floored=tuple(bool(each) and not is_own for each in self.ties))

    def _floored(self, floors: np.ndarray) -> Self:
        return replace(self, is_floored=tuple(floors.tolist()))

    def released(self, fitted: Profiles, limit: Callable[[Self], Profiles]) -> Self:
        def ends(floors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            params, stats = limit(self._floored(floors))
            return params[1] * (params[1] > _LEAST_VARIANCE), stats.sizes

        return self._floored(self._noise.floors_needed(fitted.params[1], ends))

    def _collapsed(self, fitted: Profiles) -> np.ndarray:
        return fitted.params[1] <= _LEAST_VARIANCE

    def is_degenerate(self, fitted: Profiles) -> bool:
        is_small = self._noise.is_degenerate(fitted.params[1], fitted.stats.sizes + 1e-100)
        return is_small or bool(self._collapsed(fitted).any())

    def problems(self, fitted: Profiles) -> list[str]:
        return [
            f"Class {k} has no spread left in {self.columns.names[d]!r}: it has shrunk on to its "
            'rows, so all densities mean little. Fit fewer classes, or use method="map".'
            for k, d in np.argwhere(self._collapsed(fitted))[:1]
        ]

    def notes(self, fitted: Profiles) -> list[str]:
        held = self._noise.held(fitted.params[1]).any(axis=0)
        ties = [own if is_held else None for own, is_held in zip(self.ties, held, strict=True)]
        notes = replace(self._noise, ties=ties).notes(
            self.columns.names, fitted.params[1], "a spread"
        )
        others = listing(np.array(self.columns.names)[held][1:].tolist())
        return [
            *self.wild_cells,
            *(note + f" So too in {others}." * bool(others) for note in notes[:1]),
        ]

    def is_near_boundary(self, fitted: Profiles) -> bool:
        return bool(fitted.stats.sizes.min() < 2 * AMPLE) or len(fitted.params) > 2

    def caveats(self, fitted: Profiles, limit: Profiles) -> Named:
        words, name = super().caveats(fitted, limit), self.names[2]
        return words | {
            name: np.where(self._noise.held(fitted.params[1]), FIXED, words.get(name, ""))
        }


@dataclass(frozen=True)
class Student(Gaussian):
    """The normal's steps on cells weighted as in PRML exercise 12.24, and one more for ``nu``."""

    kind, names, n_steps = "student_t", ("heavy_tailed", "location", "scale", "nu"), 2

    def declare(self) -> tuple[Parameter, ...]:
        return *super().declare(), self._parameter(3, gamma_mixed.nu_prior(len(self.scale)))

    def first_guess(self, flat: Arrays) -> Arrays:
        return flat[0], np.ones_like(flat[1]), np.full_like(flat[2], gamma_mixed.FIRST_NU)

    def prepare(self, cells: Cells) -> Rows:
        return self._deviations(cells)

    def m_step(self, params: Arrays, stats: Sums, priors: Sequence) -> Arrays:
        slope, bend = stats.tails
        nu = gamma_mixed.shape_step(priors[2], params[2], slope, bend, self.noise == "shared")
        return *super().m_step(params, stats, priors), nu

    def block_rows(self, n_classes: int, n_inputs: int) -> int:
        return rows_per_block(n_classes * (len(self.scale) + n_inputs))

    def logp(self, params: Sequence[Tensor], values: Tensor, terms: Tensor) -> Tensor:
        import pymc as pm

        return cellwise_logp(pm.StudentT.dist(params[2], mu=params[0], sigma=params[1]), values)

    def describe(self, gate: Gate) -> Description:
        own = f"[{'component, ' * (self.noise != 'shared')}column]"
        law = f"StudentT(nu{own}, location[component, column], scale{own})"
        return describe_columns(self, gate, "Student-t", law)


def _squares_after(stats: Sums, step: np.ndarray) -> np.ndarray:
    return np.maximum(stats.squares + step * (step * stats.weights - 2 * stats.offsets), 0)
