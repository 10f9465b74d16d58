"""Ordered items: logit P(level ≤ j) = cutpoints[item, j] - shift[class, item] (McCullagh 1980).

The cutpoints are held as the shares of the levels at a shift of zero. With t = exp(shift), a level
has the probability share * t / (lower * upper), where lower = before + t * (share + after) and
upper = before + share + t * after, for the shares before and after it. No digits cancel in that.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from bayes_models.inference.model import BOUNDARY, NO_ROWS, Named
from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.data import Cells, Data
from bayes_models.inputs.spellings import key_of
from bayes_models.mixture.component import Among, one_hot
from bayes_models.mixture.components.categorical import Categorical, Indicators
from bayes_models.mixture.equations import Arrays
from bayes_models.mixture.gate import Gate
from bayes_models.mixture.part import Fitted, Parameter, Part
from bayes_models.numerics import primitives as fast
from bayes_models.numerics.portable import portable
from bayes_models.priors.constraints import LEAST_COUNT, run_totals, sums_beside
from bayes_models.priors.normal import ZeroSumNormal, centred, contrasts
from bayes_models.priors.simplex import Cutpoints
from bayes_models.support.aliases import Rng, Tensor

_SHIFT_SD = 2.5  # weak on logits (Gelman and others 2008)
_LONGEST_STEP, _DAMPING = 2.0, 1e-10  # of Newton's, in logits; and for an empty class
_LEAST_SHARE = 1e-12  # keeps cutpoints finite and apart where a level has no rows
_REACH = 0.3, 2.0  # of the starts' shifts, less where items are many


@portable
def _ends(params: Arrays, bounds: np.ndarray) -> Arrays:
    """t, lower, upper and after, for each class and level."""
    shares, t = params[0], fast.repeat_segments(fast.exp(params[1]), bounds)
    before, after = sums_beside(shares, bounds)
    return t, before + t * (shares + after), before + shares + t * after, after


@portable
class Ranks(NamedTuple):
    indicators: Indicators
    bounds: np.ndarray

    def log_density(self, params: Arrays) -> tuple[np.ndarray, Arrays]:
        t, lower, upper, _ = kept = _ends(params, self.bounds)
        return np.log(params[0] * t / (lower * upper)) @ self.indicators.matrix, kept

    def statistics(self, weighted: np.ndarray, kept: Arrays | None) -> np.ndarray:
        return weighted @ self.indicators.matrix.T

    def slopes(self, params: Arrays, weighted: np.ndarray, kept: Arrays) -> Arrays:
        (t, lower, upper, after), counts = kept, self.statistics(weighted, kept)
        on_lower, on_upper = counts / lower, counts / upper
        earlier, later = sums_beside(on_lower + on_upper, self.bounds)
        of_shares = counts / params[0] - on_upper - later - t * (on_lower + earlier)
        of_shift = counts - t * (on_lower * (params[0] + after) + on_upper * after)
        return of_shares, fast.sum_segments(of_shift, self.bounds)


@dataclass(frozen=True)
class Ordinal(Categorical):
    kind, equation = "ordinal", "OrderedLogistic(shift[component, item], cutpoints[item])"
    n_steps, by_column = 2, True

    def declare(self) -> tuple[Parameter, ...]:
        names, shares = self.columns.names, Cutpoints(self._alpha, self.bounds, self.columns.names)
        cuts = [f"{name}≤{level}" for name, levels in self.levels.items() for level in levels[:-1]]
        return (
            Parameter("cutpoints", shares, "cut", cuts, is_shared=True),
            Parameter("shift", ZeroSumNormal(np.full(len(names), _SHIFT_SD)), "ranked", names),
        )

    def prepare(self, cells: Cells) -> Indicators:
        return Ranks(super().prepare(cells), self.bounds)  # type: ignore[return-value]

    def expected(self, params: Arrays) -> np.ndarray:
        t, lower, upper, _ = _ends(params, self.bounds)
        return params[0] * t / (lower * upper)

    def averages(self, params: Arrays) -> np.ndarray:
        def scores(levels: Sequence) -> Sequence:
            keys = list(map(key_of, levels))
            return keys if all(isinstance(key, float) for key in keys) else range(len(levels))

        values = np.concatenate([scores(levels) for levels in self.coding.levels])
        return fast.sum_segments(self.expected(params) * values, self.bounds)

    def first_guess(self, flat: Arrays) -> Arrays:
        return np.tile(self._shares, (len(flat[0]), 1)), flat[1]

    def m_step(self, params: Arrays, stats: np.ndarray, priors: Sequence) -> Arrays:
        """One of Newton's for each item. Its shares' prior is one more class, never shifted."""
        prior, n_classes = self.parameters[0].prior, len(stats)
        # After a jump, classes may come from optima with other cutpoints.
        own = prior.to_user(np.maximum(params[0], _LEAST_SHARE))
        ends = self.bounds - np.arange(len(self.bounds))
        cuts = own.mean(axis=0)
        shift = params[1] + fast.sum_segments(cuts - own, ends) / (self.sizes - 1)
        cuts, shift = cuts - shift.mean(axis=0).repeat(self.sizes - 1), centred(shift)
        pull, precision = priors[1].lines.near(shift)
        precision = np.broadcast_to(np.diagonal(precision, axis1=-2, axis2=-1), shift.shape)
        counts = np.vstack([stats, priors[0].counts])
        for size in set(self.sizes.tolist()):
            items = np.flatnonzero(self.sizes == size)
            at, levels = (
                ends[items, None] + np.arange(size - 1),
                self.bounds[items, None] + np.arange(size),
            )
            shift_prior = pull.T[items], precision.T[items]
            moves = _newton(
                cuts[at], shift.T[items], counts[:, levels].swapaxes(0, 1), *shift_prior
            )
            cuts[at] += moves[0]
            shift[:, items] += moves[1].T
        return np.tile(np.maximum(prior.from_user(cuts), _LEAST_SHARE), (n_classes, 1)), shift

    def agreement(self, draws: Arrays, fitted: Fitted[np.ndarray]) -> np.ndarray:
        chances = self.expected(tuple(np.concatenate(each) for each in draws))
        return super().agreement((chances.reshape(draws[0].shape),), fitted)

    def draw_starts(self, pooled: Arrays, by_gate: Sequence[bool], rng: Rng) -> list[Arrays]:
        reach = rng.uniform(*_REACH, len(by_gate)) * min(1, 5 / np.sqrt(len(self.sizes)))
        return [
            (pooled[0], centred(rng.normal(0, sd, pooled[1].shape)) + pooled[1]) for sd in reach
        ]

    def logp(self, params: Sequence[Tensor], values: Tensor, terms: Tensor) -> Tensor:
        import pytensor.tensor as pt

        below_top, size = (
            np.delete(np.arange(self.bounds[-1]), self.bounds[1:] - 1),
            self.bounds[-1],
        )
        item = np.arange(len(self.sizes)).repeat(self.sizes - 1)
        below = pt.sigmoid(params[0] - params[1][:, item])
        upper = pt.ones((below.shape[0], size))[:, below_top].set(below)
        lower = pt.zeros((below.shape[0], size))[:, below_top + 1].set(below)
        return super().logp([upper - lower], values, terms)

    def informed(self, sample: Data, blocks: Blocks, gate: Gate) -> Self:
        return replace(self, rates=self.overall_shares(blocks)[0])

    def through_rows(self, like: Arrays, rows: Indicators, picks: np.ndarray, rng: Rng) -> Arrays:
        """Each class is shifted towards the middle of its rows' levels."""
        matrix = rows.indicators.matrix  # type: ignore[attr-defined]
        counts = one_hot(picks, matrix.shape[1]) @ matrix.T
        middles = special.logit(sums_beside(like[0], self.bounds)[0] + like[0] / 2).clip(-9, 9)
        total, seen = (fast.sum_segments(a, self.bounds) for a in (counts * middles, counts))
        return like[0], centred(total / (seen + rng.uniform(0, 1)))

    def own_moves(self, params: Arrays, among: Among, rng: Rng) -> list[Arrays]:
        return []

    def n_effective(self, fitted: Fitted[np.ndarray], k: int) -> float:
        return Part.n_effective(self, fitted, k)

    def caveats(self, fitted: Fitted[np.ndarray], limit: Fitted[np.ndarray]) -> Named:
        """A class with all its rows at one end of an item moves all of that item's values."""
        others = run_totals(limit.stats, self.bounds) - limit.stats
        at_ends = np.minimum(others[:, self.bounds[:-1]], others[:, self.bounds[1:] - 1])
        words = np.where(at_ends.min(axis=0) < NO_ROWS, BOUNDARY, "")
        return {"cutpoints": words.repeat(self.sizes - 1), "shift": words}


def _newton(
    cuts: np.ndarray, shift: np.ndarray, counts: np.ndarray, pull: np.ndarray, precision: np.ndarray
) -> Arrays:
    """For items of L levels: cuts (items, L - 1), shift (items, K) and counts (items, K + 1, L).

    A level's log probability is log F(above) + log(1 - F(below)) + log(1 - exp(-its width)).
    """
    n_cuts, free = cuts.shape[1], contrasts(shift.shape[1])
    below = special.expit(cuts[:, None] - np.pad(shift, [(0, 0), (0, 1)])[..., None])
    slope = counts[..., :-1] * (1 - below) - counts[..., 1:] * below
    bend = (counts[..., :-1] + counts[..., 1:]) * below * (1 - below)
    widths, inner = np.maximum(np.diff(cuts), _LEAST_SHARE), counts.sum(axis=1)[:, 1:-1]
    odds, differences = np.exp(-widths) / -np.expm1(-widths), np.diff(np.eye(n_cuts), axis=0)
    of_cuts = differences.T * (inner * odds * (1 + odds))[:, None] @ differences
    of_cuts += bend.sum(axis=1)[:, None] * np.eye(n_cuts)
    of_shifts = free.T * (bend[:, :-1].sum(axis=2) + precision)[:, None] @ free
    between = -free.T @ bend[:, :-1]
    curvature = np.block([[of_cuts, between.mT], [between, of_shifts]])
    curvature += (_DAMPING * counts.sum(axis=(1, 2)) + LEAST_COUNT)[:, None, None] * np.eye(
        curvature.shape[1]
    )
    total = [
        slope.sum(axis=1) + inner * odds @ differences,
        (pull - slope[:, :-1].sum(axis=2)) @ free,
    ]
    step = np.linalg.solve(curvature, np.hstack(total)[..., None])[..., 0]
    narrowing = (-np.diff(step[:, :n_cuts]) / widths).max(axis=1, initial=0)
    step /= np.maximum(np.maximum(np.abs(step).max(axis=1) / _LONGEST_STEP, 2 * narrowing), 1)[
        :, None
    ]
    return step[:, :n_cuts], step[:, n_cuts:] @ free.T
