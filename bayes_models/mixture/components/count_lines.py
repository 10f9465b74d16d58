"""Responses that are counts: Poisson, negative binomial, and successes in trials (PRML 14.5.2)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy import special

from bayes_models.inference.model import Named, Statistic
from bayes_models.inputs.bulk import taper
from bayes_models.inputs.data import Cells, Chunk, Terms
from bayes_models.inputs.items import ItemCoding
from bayes_models.inputs.kinds import is_numeric
from bayes_models.inputs.levels import find_levels, merge_levels
from bayes_models.inputs.moments import Moments
from bayes_models.inputs.predictors import Predictors
from bayes_models.inputs.response import Response, read_counts, y_of
from bayes_models.inputs.source import CACHED_CELLS, Source
from bayes_models.mixture import widening
from bayes_models.mixture.component import Among
from bayes_models.mixture.components import count_rows, gamma_mixed, line_checks, line_moves
from bayes_models.mixture.components.count_draws import negative_binomial, poisson
from bayes_models.mixture.components.count_rows import Counts, CountStats
from bayes_models.mixture.components.regression import LinePrior, Regression, Sharing
from bayes_models.mixture.equations import Arrays
from bayes_models.mixture.part import Fitted, Parameter
from bayes_models.mixture.statistics import rootogram
from bayes_models.numerics import primitives as fast
from bayes_models.numerics.quantiles import count_interval
from bayes_models.support.aliases import Rng, Tensor

type Lines = Fitted[CountStats]
type Rows = count_rows.PoissonRows | count_rows.NegativeBinomialRows | count_rows.BinomialRows

_REACH = 0.2, 1.5  # starts scatter by so many of y's sds on the line's scale
_LONGEST_STEP = 2.0  # of Newton's, for a line near zero; it changes the mean about sevenfold
_MOST_OFFSET = 100.0  # beyond it, an offset is an exposure whose log was not taken


@dataclass(frozen=True)
class PoissonLines(Regression[Rows, CountStats]):
    """``spread`` is that of y on the line's scale, and ``mean`` on its own. Each row's offset or
    trials are the last of its terms: the column ``exposure_name``, if the fit had one."""

    spread: float = 1.0
    mean: float = 1.0
    exposure_name: str | None = None

    kind, title, exposure, n_steps = "poisson_lines", "Poisson ", "offset", 3
    is_discrete = True
    _least_z: ClassVar[float] = widening.REGULAR_Z

    @classmethod
    def learn(cls, source: Source, terms: Predictors, noise: Sharing, prior: LinePrior) -> Self:
        given, (y_name,) = getattr(source.header, cls.exposure), y_of(source.header).columns.names
        plain = cls(terms.columns, terms, y_name, 0.0, 1.0, noise, prior)._with_coding(source)
        plain = replace(plain, exposure_name=None if given is None else given.columns.names[0])

        def survey(chunk: Chunk) -> Moments:
            y, exposure = plain._read(chunk)
            return Moments.of(np.hstack([plain._linked(y, exposure, 0.5), y]), chunk.weights())

        moments = source.chunks(CACHED_CELLS).reduce(survey, Moments.merge)
        (location, mean), spread = moments.mean.tolist(), float(moments.sd()[0])
        is_plain = cls.exposure == "offset" and given is None  # else its exposure may explain a y
        wild = Response.learn(source).far.notes((y_name,), source.n_rows) if is_plain else ()
        return replace(plain, location=location, spread=spread or 1.0, mean=mean, wild_cells=wild)

    def _with_coding(self, source: Source) -> Self:
        return self

    def _read(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        y = read_counts(y_of(chunk))
        if chunk.offset is None:
            if self.exposure_name is not None:
                raise ValueError(
                    f"The model was fitted with an offset ({self.exposure_name!r}), so it needs "
                    "one here. For rates per unit of exposure, pass offset=0."
                )
            return y, np.zeros_like(y)
        offset = chunk.offset.numbers()
        is_bad = ~(np.abs(offset) <= _MOST_OFFSET)
        chunk.offset.refuse(is_bad, "but an offset is the log of a positive exposure")
        return y, offset

    def _linked(self, y: np.ndarray, exposure: np.ndarray, prior_count: float) -> np.ndarray:
        return np.log(y + prior_count) - exposure

    def code(self, chunk: Chunk) -> Cells:
        terms, (y, exposure) = self.terms_of(chunk), self._read(chunk)
        return Cells(y, np.hstack([terms, exposure]))

    def user_terms(self, terms: np.ndarray) -> np.ndarray:
        return np.hstack([super().user_terms(terms), terms[:, -1:]])

    def coded_terms(self, terms: np.ndarray) -> np.ndarray:
        return np.hstack([super().coded_terms(terms[:, :-1]), terms[:, -1:]])

    def rows_of(self, design: np.ndarray, y: np.ndarray, terms: np.ndarray) -> Rows:
        y, offset = y[None].copy(), terms[:, -1][None] + self.location
        return count_rows.PoissonRows(Counts(design, y, offset, -special.gammaln(y + 1)))

    def means(self, coef: np.ndarray, terms: Terms) -> np.ndarray:
        return fast.exp(self.lines(coef, terms) + np.asarray(terms)[:, -1])

    def m_step(self, params: Arrays, stats: CountStats, priors: Sequence) -> Arrays:
        """One of Newton's (4.92), which a ridge keeps short far from the maximum."""
        longest = _LONGEST_STEP + np.linalg.norm(params[0], axis=1) / 2
        ridge = (np.linalg.norm(stats.slope, axis=1) / longest)[:, None, None] * np.eye(self.width)
        curvature = self.damped(stats.curvature, stats.sizes) + ridge
        return (params[0] + priors[0].step(params[0], stats.slope, curvature),)

    def curvatures(self, fitted: Lines) -> np.ndarray:
        return fitted.stats.curvature

    def agreement(self, draws: Arrays, fitted: Lines) -> np.ndarray:
        steps = draws[0][:, None] - fitted.params[0][:, None]
        return -0.5 * (steps @ fitted.stats.curvature * steps).sum(axis=-1)

    def draw_starts(self, pooled: Arrays, by_gate: Sequence[bool], rng: Rng) -> Iterator[Arrays]:
        for together in by_gate:
            reach = self.spread / np.sqrt(self.width) * rng.uniform(*_REACH)
            yield self.scattered(pooled[0], 0 if together else reach, rng), *pooled[1:]

    def draw(self, params: Arrays, terms: Terms, labels: np.ndarray, rng: Rng) -> np.ndarray:
        means = self.means(params[0], terms)[labels, np.arange(len(labels)), None]
        return self._around(means, [each[labels] for each in params[1:]], np.asarray(terms), rng)

    def _around(self, means: np.ndarray, others: list, terms: np.ndarray, rng: Rng) -> np.ndarray:
        return poisson(means, rng)

    def _cdf(
        self, y: np.ndarray, means: np.ndarray, others: Arrays, terms: np.ndarray
    ) -> np.ndarray:
        return special.pdtr(y, means)

    def interval(self, shares: np.ndarray, params: Arrays, terms: Terms, prob: float) -> np.ndarray:
        means, rest = self.means(params[0], terms), (params[1:], np.asarray(terms))
        return count_interval(shares, means, lambda y: self._cdf(y, means, *rest), prob)

    def distribution(self, line: Tensor, others: Sequence[Tensor], exposure: Tensor) -> Tensor:
        import pymc as pm

        return pm.Poisson.dist(pm.math.exp(line + exposure))

    def equation(self, line: str, each: str) -> str:
        return f"Poisson(exp({line}{' + offset' * bool(self.exposure_name)}))"

    def working(self, rows: Rows) -> line_moves.Points:
        design, y, exposure, _ = rows.counts
        return line_moves.Points(design, self._linked(y, exposure, 0.5)[0])

    def own_moves(self, params: Arrays, among: Among[Rows], rng: Rng) -> list[Arrays]:
        points = Among(self.working(among.rows), among.weights, among.log_rest)
        variance = np.full((len(params[0]), 1), 1 / (self.mean + 0.5))
        moved = line_moves.paired_anew(params[0], variance, points, self.predictors, rng)
        return [(coef, *params[1:]) for coef in moved]

    def influence(self, cells: Cells) -> np.ndarray:
        terms = self.predictors.standardised(cells.terms)
        y = self._linked(cells.values[:, 0], np.asarray(cells.terms)[:, -1], 0.5) - self.location
        return (np.einsum("np,np->n", terms, terms) + (y / self.spread) ** 2) / self.width

    def trust(self, rows: Rows) -> np.ndarray:
        return taper(np.abs(rows.counts.design)) ** 2

    def units(self, fitted: Lines) -> Named:
        (coef, *_), stats = fitted
        per_row = stats.curvature.diagonal(axis1=1, axis2=2) / stats.sizes.sum()
        return self.coef_units(widening.unit_sizes(coef, per_row))

    def is_near_boundary(self, fitted: Lines) -> bool:
        is_soft = widening.may_hold(np.linalg.eigvalsh(fitted.stats.curvature), self.default_sd)
        return is_soft or len(fitted.params) > 1

    def caveats(self, fitted: Lines, limit: Lines) -> Named:
        (coef, *_), stats = limit
        is_shared = np.isin(range(self.width), self._shared)
        pooled = stats.curvature.sum(axis=0) * np.outer(is_shared, is_shared)
        curvatures, axes = np.linalg.eigh(stats.curvature + pooled)
        along = (coef[:, None] @ axes)[:, 0]
        endless = widening.is_endless(curvatures, along, stats.sizes[:, None])
        moved = self.predictors.moved_by((axes * endless[:, None]).transpose(2, 0, 1))
        seen = np.broadcast_to(np.eye(self.width), axes.shape)  # an unseen level is endless too
        return super().caveats(fitted, limit) | self.line_caveats(seen, moved)

    def statistics(self, cells: Cells, observed: Cells) -> list[Statistic]:
        y, name = self.points(cells)
        shown = Cells(self.shown(y)[:, None], cells.terms)
        bands = line_checks.band_means(shown, self.predictors, name)
        return [rootogram(self.y_name, cells.values[:, 0], observed.values[:, 0]), *bands]

    def points(self, cells: Cells) -> tuple[np.ndarray, str]:
        with np.errstate(divide="ignore", invalid="ignore"):
            y = self._linked(cells.values[:, 0], np.asarray(cells.terms)[:, -1], 0)
        return y, self.y_name + " per unit of exposure" * bool(self.exposure_name)

    def shown(self, line: np.ndarray) -> np.ndarray:
        return fast.exp(line)


@dataclass(frozen=True)
class NegativeBinomialLines(PoissonLines):
    """The variance is mean + mean² / shape."""

    kind, title = "negative_binomial_lines", "negative binomial "

    def declare(self) -> tuple[Parameter, ...]:
        prior = gamma_mixed.shape_prior(np.array([self.mean]))
        return *super().declare(), Parameter("shape", prior, is_shared=self.noise == "shared")

    def rows_of(self, design: np.ndarray, y: np.ndarray, terms: np.ndarray) -> Rows:
        counts, (distinct, codes) = super().rows_of(design, y, terms).counts, np.unique_inverse(y)
        return count_rows.NegativeBinomialRows(counts, distinct[None].copy(), codes[None].copy())

    def m_step(self, params: Arrays, stats: CountStats, priors: Sequence) -> Arrays:
        slope, bend = stats.tails[..., None]
        shape = gamma_mixed.shape_step(priors[1], params[1], slope, bend, self.noise == "shared")
        return *super().m_step(params, stats, priors), shape

    def draw_starts(self, pooled: Arrays, by_gate: Sequence[bool], rng: Rng) -> Iterator[Arrays]:
        for coef, shape in super().draw_starts(pooled, by_gate, rng):
            yield coef, shape * np.exp(rng.uniform(0, 3))  # classes explain some of the spread

    def _around(self, means: np.ndarray, others: list, terms: np.ndarray, rng: Rng) -> np.ndarray:
        return negative_binomial(means, others[0], rng)

    def _cdf(
        self, y: np.ndarray, means: np.ndarray, others: Arrays, terms: np.ndarray
    ) -> np.ndarray:
        return special.betaincc(y + 1, others[0], means / (others[0] + means))

    def distribution(self, line: Tensor, others: Sequence[Tensor], exposure: Tensor) -> Tensor:
        import pymc as pm

        return pm.NegativeBinomial.dist(mu=pm.math.exp(line + exposure), alpha=others[0])

    def equation(self, line: str, each: str) -> str:
        return f"NegativeBinomial({super().equation(line, each)[8:-1]}, shape{each})"


@dataclass(frozen=True)
class BinomialLines(PoissonLines):
    """A y of two words has a ``coding``, in which the second is a success."""

    coding: ItemCoding | None = None

    kind, title, exposure = "binomial_lines", "logistic ", "trials"

    def _with_coding(self, source: Source) -> Self:
        if y_of(source.header).rows(slice(0)).plain() is not None:
            return self
        found = source.chunks(CACHED_CELLS).reduce(lambda a: find_levels(y_of(a)), merge_levels)
        if is_numeric(found[0]) and not all(isinstance(each, bool) for each in found[0].cells):
            return self
        return replace(self, coding=ItemCoding.of([self.y_name], found, binary=True))

    def _read(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        table = y_of(chunk)
        y = 1.0 * Cells(self.coding.apply(table)).numbers() if self.coding else read_counts(table)
        if chunk.trials is None:
            if self.exposure_name is not None and not np.isnan(y).all():
                raise ValueError(
                    f"The model was fitted with trials ({self.exposure_name!r}). Pass them."
                )
            table.refuse(y > 1, "but without trials= a binomial y is 0 or 1")
            return y, np.ones_like(y)
        trials = read_counts(chunk.trials)
        chunk.trials.refuse(np.isnan(trials), "but every row needs its number of trials")
        table.refuse(
            y > trials, f"which is more successes than its {chunk.trials.columns.names[0]!r}"
        )
        return y, trials

    def decode(self, values: np.ndarray) -> np.ndarray:
        return self.coding.labels(values.astype(int)) if self.coding else super().decode(values)

    def _linked(self, y: np.ndarray, exposure: np.ndarray, prior_count: float) -> np.ndarray:
        return np.log((y + prior_count) / (exposure - y + prior_count))

    def rows_of(self, design: np.ndarray, y: np.ndarray, terms: np.ndarray) -> Rows:
        y, trials = y[None].copy(), terms[:, -1][None].copy()
        ways = -np.log1p(trials) - special.betaln(y + 1, trials - y + 1)
        return count_rows.BinomialRows(Counts(design, y, trials, ways), self.location)

    def working(self, rows: Rows) -> line_moves.Points:
        design, y = super().working(rows)
        return line_moves.Points(design, y - self.location)

    def means(self, coef: np.ndarray, terms: Terms) -> np.ndarray:
        return special.expit(self.lines(coef, terms)) * np.asarray(terms)[:, -1]

    def _around(self, means: np.ndarray, others: list, terms: np.ndarray, rng: Rng) -> np.ndarray:
        trials = terms[:, -1:]
        return rng.binomial(trials.astype(int), means / np.maximum(trials, 1)).astype(float)

    def _cdf(
        self, y: np.ndarray, means: np.ndarray, others: Arrays, terms: np.ndarray
    ) -> np.ndarray:
        trials = terms[:, -1]
        below = special.betaincc(y + 1, np.maximum(trials - y, 1), means / np.maximum(trials, 1))
        return np.where(y < trials, below, 1.0)

    def distribution(self, line: Tensor, others: Sequence[Tensor], exposure: Tensor) -> Tensor:
        import pymc as pm

        return pm.Binomial.dist(exposure, logit_p=line)

    def equation(self, line: str, each: str) -> str:
        success = f", where 1 is {self.coding.levels[0][1]!r}" if self.coding else ""
        return f"Binomial({self.exposure_name or 1}, logistic({line})){success}"

    def points(self, cells: Cells) -> tuple[np.ndarray, str]:
        return super().points(cells)[0], self.y_name + " per trial" * bool(self.exposure_name)

    def shown(self, line: np.ndarray) -> np.ndarray:
        return special.expit(line)
