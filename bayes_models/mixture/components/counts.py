"""Independent columns of counts: Poisson, and negative binomial."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from bayes_models.inference.model import BOUNDARY, NO_ROWS, Description, Named, Statistic
from bayes_models.inputs.data import Cells, Chunk, Terms
from bayes_models.inputs.response import Survey, read_counts
from bayes_models.inputs.source import Source
from bayes_models.inputs.table import Columns
from bayes_models.mixture.component import Component, cellwise_logp, describe_columns
from bayes_models.mixture.components import gamma_mixed
from bayes_models.mixture.components.count_draws import negative_binomial, poisson
from bayes_models.mixture.components.tabulated import POSITIVE, Curvatures, Table, Tabulated
from bayes_models.mixture.equations import Arrays, ComponentRows
from bayes_models.mixture.gate import Gate
from bayes_models.mixture.part import Fitted, Parameter
from bayes_models.mixture.statistics import rootograms
from bayes_models.numerics import primitives as fast
from bayes_models.numerics.portable import portable
from bayes_models.priors.positive import Gamma
from bayes_models.support.aliases import Rng, Tensor

_PRIOR_COUNT = 0.25  # at most, so that a large mean does not swamp a class of small counts
_MOST_COLUMNS_TO_REPEAT = 8
_REACH = 0.2, 1.2  # starts scatter by so many coefficients of variation


@portable
class Tallies(NamedTuple):
    counts: np.ndarray  # (D, n), zero where missing
    seen: np.ndarray
    log_factorials: np.ndarray

    def log_density(self, params: Arrays) -> tuple[np.ndarray, None]:
        total = np.log(params[0]) @ self.counts - params[0] @ self.seen
        return fast.subtract_row(total, self.log_factorials), None

    def statistics(self, weighted: np.ndarray, kept: None) -> Arrays:
        return weighted @ self.counts.T, weighted @ self.seen.T

    def slopes(self, params: Arrays, weighted: np.ndarray, kept: None) -> Arrays:
        counts, exposure = self.statistics(weighted, kept)
        return (counts / params[0] - exposure,)


@portable
class NegativeBinomialDensity(NamedTuple):
    unused: float = 0.0  # compiled code cannot take an empty tuple through a pointer

    def evaluate(self, values: np.ndarray, arguments: np.ndarray) -> np.ndarray:
        mean, shape, found = arguments[0], arguments[1], np.empty((3, *arguments.shape[1:]))
        up, down = gamma_mixed.rising(shape, values), gamma_mixed.falling(shape, values, mean)
        found[0] = up[0] + down[0] + values * np.log(mean) - fast.log_gamma(values + 1)
        found[1], found[2] = values / mean - down[2], (up[1] + down[1]) / shape
        return found


@dataclass(frozen=True)
class Counts[R: ComponentRows, S](Component[R, S]):
    """Of columns with these overall ``means`` and ``sds``. The first parameter is the mean."""

    means: tuple[float, ...]
    sds: tuple[float, ...]
    wild_cells: tuple[str, ...] = ()

    by_column, is_discrete = True, True

    @classmethod
    def learn(cls, source: Source, columns: Columns) -> Self:
        _, moments, wild = Survey.of(source, columns, read_counts)
        means = np.maximum(moments.mean, 0.5 / moments.weight)
        return cls(columns, tuple(means.tolist()), tuple(moments.sd().tolist()), wild)

    @property
    def mean_prior(self) -> Gamma:
        count = np.minimum(self.means, _PRIOR_COUNT)
        return Gamma(1 + count, count / np.add(self.means, self.sds))

    def code(self, chunk: Chunk) -> Cells:
        return Cells(read_counts(chunk.X))

    def expected(self, params: Arrays) -> np.ndarray:
        return params[0]

    def statistics(self, cells: Cells, observed: Cells) -> list[Statistic]:
        return rootograms(self.columns.names, cells.values, observed.values)

    def notes(self, fitted: Fitted[S]) -> list[str]:
        return list(self.wild_cells)

    @property
    def repeats_rows(self) -> bool:
        return len(self.means) <= _MOST_COLUMNS_TO_REPEAT


@dataclass(frozen=True)
class Poisson(Counts[Tallies, Arrays]):
    kind = "poisson"

    def declare(self) -> tuple[Parameter, ...]:
        return (Parameter("rate", self.mean_prior, "count", self.columns.names),)

    def prepare(self, cells: Cells) -> Tallies:
        counts, seen = np.nan_to_num(cells.values).T.copy(), ~cells.missing().T
        return Tallies(counts, seen.astype(float, "C"), special.gammaln(counts + 1).sum(axis=0))

    def m_step(self, params: Arrays, stats: Arrays, priors: Sequence) -> Arrays:
        return (priors[0].mode(*stats),)

    def agreement(self, draws: Arrays, fitted: Fitted[Arrays]) -> np.ndarray:
        counts, exposure = fitted.stats
        return counts @ np.log(draws[0]).mT - exposure @ draws[0].mT

    def draw_starts(self, pooled: Arrays, by_gate: Sequence[bool], rng: Rng) -> Iterator[Arrays]:
        spread = np.minimum(np.divide(self.sds, self.means), 1.5) * min(1, 5 / len(self.sds) ** 0.5)
        for _ in by_gate:
            yield (pooled[0] * rng.lognormal(0, spread * rng.uniform(*_REACH), pooled[0].shape),)

    def draw(self, params: Arrays, terms: Terms, labels: np.ndarray, rng: Rng) -> np.ndarray:
        return poisson(params[0][labels], rng)

    def logp(self, params: Sequence[Tensor], values: Tensor, terms: Tensor) -> Tensor:
        import pymc as pm

        return cellwise_logp(pm.Poisson.dist(params[0]), values)

    def describe(self, gate: Gate) -> Description:
        return describe_columns(self, gate, "Poisson", "Poisson(rate[component, count])")

    def places(self, rows: Tallies) -> np.ndarray:
        roots = np.sqrt(rows.counts) - np.sqrt(self.means)[:, None] * rows.seen
        return roots / (roots.std(axis=1, keepdims=True) + 1e-9)

    def through_rows(self, like: Arrays, rows: Tallies, picks: np.ndarray, rng: Rng) -> Arrays:
        counts, seen = (each.T[picks].sum(axis=1) for each in rows[:2])
        pull = rng.uniform(0.05, 1) / np.maximum(self.means, 1)
        return ((counts + pull * self.means) / (seen + pull),)

    def units(self, fitted: Fitted[Arrays]) -> Named:
        return {"rate": np.minimum(fitted.params[0] ** -0.5, Gamma.unit)}

    def caveats(self, fitted: Fitted[Arrays], limit: Fitted[Arrays]) -> Named:
        return {"rate": np.where(limit.stats[0] < NO_ROWS, BOUNDARY, "")}


@dataclass(frozen=True)
class NegativeBinomial(Counts[Table, Curvatures], Tabulated):
    """The variance is mu + mu² / shape."""

    kind = "negative_binomial"
    density, ranges = NegativeBinomialDensity(), np.array([POSITIVE, POSITIVE])

    def declare(self) -> tuple[Parameter, ...]:
        priors = {"mu": self.mean_prior, "shape": gamma_mixed.shape_prior(np.array(self.means))}
        return tuple(
            Parameter(*each, "overdispersed", self.columns.names) for each in priors.items()
        )

    def first_guess(self, flat: Arrays) -> Arrays:
        return flat[0] * self.means, flat[1]

    def draw(self, params: Arrays, terms: Terms, labels: np.ndarray, rng: Rng) -> np.ndarray:
        return negative_binomial(params[0][labels], params[1][labels], rng)

    def logp(self, params: Sequence[Tensor], values: Tensor, terms: Tensor) -> Tensor:
        import pymc as pm

        return cellwise_logp(pm.NegativeBinomial.dist(mu=params[0], alpha=params[1]), values)

    def describe(self, gate: Gate) -> Description:
        law = "NegativeBinomial(mu[component, column], shape[component, column])"
        return describe_columns(self, gate, "Negative binomial", law)

    def caveats(self, fitted: Fitted[Curvatures], limit: Fitted[Curvatures]) -> Named:
        """A class of zeros has no mean and no shape."""
        words, (sizes, heights) = super().caveats(fitted, limit), limit.stats.heights
        is_zero = (heights > -NO_ROWS) & (sizes > NO_ROWS)
        mu = np.where(is_zero, BOUNDARY, "")
        return {"mu": mu, "shape": np.where(is_zero, BOUNDARY, words.get("shape", ""))}
