"""Columns of any distribution whose log density has a slope. It is worked out once for each
distinct value of a column, and the M step is one of Newton's."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol, Self

import numpy as np
import pandas as pd
from scipy import special

from bayes_models.inference.model import Named
from bayes_models.inputs.data import Cells
from bayes_models.inputs.source import rows_per_block
from bayes_models.mixture.component import Component
from bayes_models.mixture.equations import Arrays
from bayes_models.mixture.part import Fitted
from bayes_models.numerics import primitives as fast
from bayes_models.numerics.portable import portable
from bayes_models.priors.constraints import Constraint
from bayes_models.support.aliases import Rng

# A parameter's range. Its coordinate is itself, its log, or its logit; a SHARE is held as the pair
# (1 - share, share).
REAL, POSITIVE, SHARE = range(3)
_NUDGE = 1e-4  # of a coordinate's unit, to measure a curvature
_LONGEST_STEP = 2.0  # in a log or a logit
_DAMPING = 1e-12  # just over rounding
_REACH = 0.3, 1.2  # starts scatter by so many of the sds that one row leaves


class Density(Protocol):
    """A ``@portable`` named tuple."""

    def evaluate(self, values: np.ndarray, arguments: np.ndarray) -> np.ndarray:
        """For values (1, U) and arguments (M, K, U): the log density, then its slope in each."""


class Curvatures(NamedTuple):
    """Of Q, for each class and column."""

    heights: np.ndarray  # (2, K, D) the rows, and Q itself
    slopes: np.ndarray  # (M, K, D) in the parameters
    curvature: np.ndarray  # (K, D, M, M) in their coordinates


@portable
class Table(NamedTuple):
    """Each run of ``values`` between ``bounds`` is a column's, after a stand-in for its holes."""

    density: Density
    values: np.ndarray  # (1, U)
    is_seen: np.ndarray
    bounds: np.ndarray
    codes: np.ndarray  # (D, n) places among the values
    ranges: np.ndarray  # (M,)
    sizes: np.ndarray  # (M, D) about how far a REAL parameter can move

    def log_density(self, params: Arrays) -> tuple[np.ndarray, Arrays]:
        arguments = np.empty((len(params), len(params[0]), len(self.is_seen)))
        for m in range(len(params)):
            own = params[m][:, 1::2].copy() if self.ranges[m] == SHARE else params[m]
            arguments[m] = fast.repeat_segments(own, self.bounds)
        found = self.density.evaluate(self.values, arguments)
        log_density = fast.look_up(fast.scale_columns(found[0], self.is_seen), self.codes)
        return log_density, (arguments, found)

    def counts(self, weighted: np.ndarray) -> np.ndarray:
        return fast.scale_columns(fast.tally(weighted, self.codes, len(self.is_seen)), self.is_seen)

    def slopes(self, params: Arrays, weighted: np.ndarray, kept: Arrays) -> list[np.ndarray]:
        counts, slopes = self.counts(weighted), []
        for m in range(len(params)):
            slope = fast.sum_segments(counts * kept[1][1 + m], self.bounds)
            slopes.append(as_held(slope, self.ranges[m]))
        return slopes

    def statistics(self, weighted: np.ndarray, kept: Arrays) -> Curvatures:
        (arguments, found), counts = kept, self.counts(weighted)

        def totals(cells: np.ndarray) -> np.ndarray:
            return np.add.reduceat(cells * counts, self.bounds[:-1], axis=-1)

        bends, in_coordinates = [], found[1:] * _speeds(arguments, self.ranges)
        for m, kind in enumerate(self.ranges):
            nudged = arguments.copy()
            size = (
                fast.repeat_segments(self.sizes[m : m + 1], self.bounds) + np.abs(nudged[m]) / 100
            )
            nudge = _NUDGE * (size if kind == REAL else 1)
            nudged[m] = _moved(nudged[m], nudge, kind)
            slopes = self.density.evaluate(self.values, nudged)[1:] * _speeds(nudged, self.ranges)
            bends.append(totals((in_coordinates - slopes) / nudge))
        heights = np.array([totals(np.ones(1)), totals(found[0])])
        return Curvatures(heights, totals(found[1:]), np.transpose(bends, (2, 3, 0, 1)))


@portable
def as_held(slope: np.ndarray, kind: int) -> np.ndarray:
    if kind != SHARE:
        return slope
    pairs = np.zeros((len(slope), 2 * slope.shape[1]))
    pairs[:, 1::2] = slope
    return pairs


def _moved(value: np.ndarray, change: np.ndarray | float, kind: int) -> np.ndarray:
    if kind == SHARE:
        return special.expit(special.logit(value) + change)
    return value * np.exp(change) if kind == POSITIVE else value + change


def _speeds(values: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Of each of the M parameters, along its coordinate."""
    kinds = ranges[:, None, None]
    return np.where(kinds == REAL, 1, values * np.where(kinds == SHARE, 1 - values, 1))


@dataclass(frozen=True)
class Tabulated(Component[Table, Curvatures]):
    """``reach`` (M, D) is how far one row leaves each coordinate of the one-class fit in doubt."""

    reach: tuple[tuple[float, ...], ...] = field(default=(), kw_only=True)

    by_column, n_steps = True, 4

    @property
    @abstractmethod
    def density(self) -> Density: ...

    @property
    @abstractmethod
    def ranges(self) -> np.ndarray: ...

    @property
    def stand_ins(self) -> Sequence[float]:
        """A valid value of each column."""
        return [0.0] * len(self.outcomes)

    @property
    def real_sizes(self) -> np.ndarray:
        return np.ones((len(self.ranges), len(self.outcomes)))

    def wrapped(self, theta: np.ndarray, around: np.ndarray | None = None) -> np.ndarray:
        """Coordinates (..., M), with any angle within half a turn of its prior's or ``around``."""
        return theta

    def arguments(self, params: Sequence[np.ndarray]) -> np.ndarray:
        """As one array (M, ..., K, D)."""
        pairs = zip(params, self.ranges, strict=True)
        return np.array([value[..., 1::2] if kind == SHARE else value for value, kind in pairs])

    def held(self, arguments: np.ndarray) -> Arrays:
        """The inverse of ``arguments``."""
        return tuple(a.prior.from_user(b) for a, b in zip(self.parameters, arguments, strict=True))

    def prepare(self, cells: Cells) -> Table:
        codes, distinct = zip(*map(pd.factorize, cells.values.T), strict=True)
        bounds = np.cumsum([0, *(1 + len(each) for each in distinct)])
        values = np.insert(
            np.concatenate(distinct), bounds[:-1] - np.arange(len(codes)), self.stand_ins
        )
        is_seen = 1.0 - np.isin(np.arange(bounds[-1]), bounds)
        places = np.array(codes) + 1 + bounds[:-1, None]
        return Table(
            self.density, values[None].copy(), is_seen, bounds, places, self.ranges, self.real_sizes
        )

    def _information(self, stats: Curvatures) -> np.ndarray:
        """The curvature, turned upward where Q is not concave."""
        curvature = np.nan_to_num(stats.curvature + stats.curvature.mT) / 2
        sizes = np.sqrt(np.abs(curvature.diagonal(axis1=2, axis2=3)))[..., None] + 1e-60
        lengths, axes = np.linalg.eigh(curvature / (sizes * sizes.mT))
        return (axes * (np.abs(lengths) + 1e-9)[..., None, :]) @ axes.mT * sizes * sizes.mT

    def m_step(self, params: Arrays, stats: Curvatures, priors: Sequence[Constraint]) -> Arrays:
        shape, eye = stats.heights.shape[1:], np.eye(len(params))
        units = np.where(self.ranges[:, None] == REAL, self.real_sizes, 1)
        found = [
            _with_prior(prior, value, as_held(slope, kind), np.broadcast_to(unit, shape).ravel())
            for prior, value, slope, kind, unit in zip(
                priors, params, stats.slopes, self.ranges, units, strict=True
            )
        ]
        theta, slope, bend = np.moveaxis(np.reshape(found, (len(params), 3, *shape)), 0, -1)
        # The outer product keeps the promised gain below what Q could hold, and is zero at a mode.
        room = np.abs(stats.heights).sum(axis=0)[..., None, None] + 1
        curvature = self._information(stats) + bend[..., None] * eye
        curvature += slope[..., None] * slope[..., None, :] / room
        curvature += (_DAMPING * curvature + 1e-200) * eye
        is_held, wanted = np.zeros(theta.shape, bool), np.zeros(theta.shape)
        for _ in params:  # what a prior's bound stops is held there, and the rest step again
            total = np.where(is_held[..., None], eye, curvature)
            step = np.linalg.solve(total, np.where(is_held, wanted, slope)[..., None])[..., 0]
            longest = np.abs(step * (self.ranges != REAL)).max(axis=-1, keepdims=True)
            goal = self.wrapped(theta + step / np.maximum(longest / _LONGEST_STEP, 1))
            free = [prior.unpack(goal[..., m].ravel()) for m, prior in enumerate(priors)]
            moved = tuple(
                prior.clip(value, value) for prior, value in zip(priors, free, strict=True)
            )
            if not self.is_bounded:
                break
            reached = [prior.pack(value) for prior, value in zip(priors, moved, strict=True)]
            wanted = np.stack(reached, axis=-1).reshape(theta.shape) - theta
            is_held |= np.abs(wanted + theta - goal) > 1e-10 * (1 + np.abs(goal))
            if not is_held.any():
                break
        return moved

    @property
    def is_bounded(self) -> bool:
        return any(each.prior.others for each in self.parameters)

    def _coordinates(self, params: Arrays) -> np.ndarray:
        maps = {REAL: np.positive, POSITIVE: np.log, SHARE: special.logit}
        pairs = zip(self.arguments(params), self.ranges, strict=True)
        return np.stack([maps[kind](value) for value, kind in pairs], axis=-1).clip(-1e100, 1e100)

    def agreement(self, draws: Arrays, fitted: Fitted[Curvatures]) -> np.ndarray:
        theta, information = self._coordinates(draws), self._information(fitted.stats)
        gaps = (self.wrapped(theta, own) - own for own in self._coordinates(fitted.params))
        pairs = zip(gaps, information, strict=True)
        return -0.5 * np.stack([np.einsum("sjdm,dmn,sjdn->sj", a, b, a) for a, b in pairs], axis=1)

    def _sds(self, stats: Curvatures) -> np.ndarray:
        """What one row leaves of each coordinate (M, K, D), if the others are known."""
        per_row = np.abs(stats.curvature.diagonal(axis1=2, axis2=3)) / (
            stats.heights[0, ..., None] + 1e-9
        )
        most = np.where(self.ranges[:, None] == REAL, 10 * self.real_sizes, _LONGEST_STEP)[:, None]
        return np.minimum(np.moveaxis(per_row + 1e-200, -1, 0) ** -0.5, most)

    def retuned(self, fitted: Fitted[Curvatures], limit: Fitted[Curvatures] | None) -> Self:
        reach = self.reach or tuple(map(tuple, self._sds(fitted.stats)[:, 0].tolist()))
        return replace(self, reach=reach)

    def units(self, fitted: Fitted[Curvatures]) -> Named:
        return dict(
            zip((each.name for each in self.parameters), self._sds(fitted.stats), strict=True)
        )

    def draw_starts(self, pooled: Arrays, by_gate: Sequence[bool], rng: Rng) -> Iterator[Arrays]:
        arguments, reach = self.arguments(pooled), np.array(self.reach)[:, None]
        priors = [each.prior.under("map", len(pooled[0])) for each in self.parameters]
        for _ in by_gate:
            changes = rng.normal(0, reach * rng.uniform(*_REACH), arguments.shape)
            moved = np.stack(
                list(map(_moved, arguments, changes, self.ranges, strict=True)), axis=-1
            )
            start = self.held(np.moveaxis(self.wrapped(moved), -1, 0))
            yield tuple(
                prior.clip(value, value) for prior, value in zip(priors, start, strict=True)
            )

    def places(self, rows: Table) -> np.ndarray:
        """The rank of each value."""
        ranks = pd.DataFrame(
            np.where(rows.is_seen[rows.codes], rows.values[0, rows.codes], np.nan).T
        )
        return np.nan_to_num(ranks.rank(pct=True).to_numpy().T - 0.5) * np.sqrt(12)

    def block_rows(self, n_classes: int, n_inputs: int) -> int:
        return rows_per_block(n_classes * (len(self.outcomes) + n_inputs))


def _with_prior(
    prior: Constraint, value: np.ndarray, slope: np.ndarray, unit: np.ndarray
) -> Arrays:
    """The coordinates, the whole slope in them, and the prior's own curvature."""
    theta, total = prior.pack(value), prior.pull_back(value, slope.copy())[1]
    pull = prior.pull_back(value, 0 * slope)[1]
    beside = prior.pull_back(prior.unpack(theta + _NUDGE * unit), 0 * slope)[1]
    return theta, total, np.abs(pull - beside) / (_NUDGE * unit)
