"""EM from one start, safeguarded and optionally accelerated.

A climb is a generator: it yields the parameters that it wants evaluated and is sent their
statistics. That lets any number of climbs share each pass over the data.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from bayes_models.inputs.blocks import Blocks, LocalBlocks, in_threads
from bayes_models.numerics.tuples import add, fieldwise, like, size_of

type Params = tuple[np.ndarray | float, ...]

_ROUNDING = 1e-13  # of a sum of many logs, relative to its size
# In nats. Nearly noiseless data round the objective far more coarsely than ``_ROUNDING``: a fall
# under the first is not worth a shorter step, and one under the second is no stall.
_NEGLIGIBLE_FALL, _COARSEST_ROUNDING = 1e-6, 1e-2
_STRIDE_FACTOR = 4.0  # by which steps and their bound grow and shrink, as in SQUAREM's own code
# An extrapolation that overshoots zero stops at this share of its anchor, and EM soon recovers.
POSITIVE_SHRINK, PROBABILITY_SHRINK = 0.25, 0.05
_MOST_SHORTENINGS = 20  # a step is then 1e-12 of its length
SCREENING_TOL, _SCREENING_ITERATIONS = 1e-7, 500  # per row: enough to tell optima apart
_HOPE = 10  # a climb gives up on a goal that this many times its latest gain would not reach
_BYTES_WORTH_A_THREAD = 2**17  # on less, Python's own time holds the GIL throughout


class Rows(Protocol):
    """A block of rows in the layout that the E step works on: nested tuples of arrays."""

    @property
    def weights(self) -> np.ndarray: ...


class Stats(Protocol):
    """Nested tuples of sums over rows, so those of two blocks add."""

    @property
    def log_likelihood(self) -> float: ...

    @property
    def n_obs(self) -> float: ...


class Steps[P: Params, R: Rows, S: Stats](Protocol):
    """What EM needs of a model."""

    def e_step(self, params: P, rows: R) -> S: ...

    def m_step(self, params: P, stats: S, accelerate: bool) -> P: ...

    def log_prior(self, params: P) -> float:
        """What the objective adds to the log-likelihood."""

    def constrain(self, proposal: P, anchor: P) -> P:
        """Make an extrapolated point valid, leaning on a valid ``anchor`` near it."""


class Point[P: Params, S: Stats](NamedTuple):
    params: P
    stats: S
    objective: float


@dataclass(frozen=True)
class Run[P: Params, S: Stats]:
    point: Point[P, S]
    history: list[float] = field(default_factory=list)
    converged: bool = False


type Climb = Generator[Params, Stats, Run]


def evaluate[P, R, S](
    e_step: Callable[[P, R], S], points: Sequence[P], blocks: Blocks[R]
) -> list[S]:
    """The statistics of every point, from one pass over the blocks."""
    if not isinstance(blocks, LocalBlocks) or len(blocks.makers) > 1:
        return blocks.reduce(partial(_at_each, e_step, points), add)
    rows = blocks.makers[0]()
    if min(len(points), blocks.n_threads) < 2 or size_of(rows) <= _BYTES_WORTH_A_THREAD:
        return _at_each(e_step, points, rows)
    return list(in_threads([partial(e_step, params, rows) for params in points], blocks.n_threads))


def _at_each[P, R, S](e_step: Callable[[P, R], S], points: Sequence[P], rows: R) -> list[S]:
    return [e_step(params, rows) for params in points]


@dataclass(frozen=True)
class Climber:
    """The user's stopping rule, applied to any number of starts at once."""

    max_iter: int
    tol: float
    accelerate: bool
    on_pass: Callable[[], object] = lambda: None

    def run(
        self, steps: Steps, starts: Sequence, blocks: Blocks, to_beat: float = -np.inf
    ) -> list[Run]:
        """Climb from each start. A ``Run`` of the same objective goes on where it stopped."""
        climbs = [_climb(self, steps, start, to_beat) for start in starts]
        waiting, runs = dict(enumerate(map(next, climbs))), dict[int, Run]()
        while waiting:
            results = evaluate(steps.e_step, list(waiting.values()), blocks)
            for index, stats in zip(list(waiting), results, strict=True):
                try:
                    waiting[index] = climbs[index].send(stats)
                except StopIteration as finished:
                    runs[index] = finished.value
                    del waiting[index]
            self.on_pass()
        return [runs[index] for index in range(len(climbs))]

    def loosened(self, most_iterations: int = _SCREENING_ITERATIONS) -> Climber:
        max_iter, tol = min(self.max_iter, most_iterations), max(self.tol, SCREENING_TOL)
        return replace(self, max_iter=max_iter, tol=tol)


def _climb(rule: Climber, steps: Steps, start: Params | Run, to_beat: float) -> Climb:
    """Iterate until the gain still to come is under ``tol`` per row, or up to ``max_iter``.

    A climb that stalls, because its step leads down, ends early and has not converged. So does one
    that has no hope left of reaching ``to_beat``.
    """
    max_iter, tol, accelerate = rule.max_iter, rule.tol, rule.accelerate
    trail = [*start.history] if isinstance(start, Run) else []
    here = yield from _visit(steps, start.point.params if isinstance(start, Run) else start)
    longest_stride, last_gain = _STRIDE_FACTOR, np.inf
    while len(trail) < max_iter:
        before = here
        stepped = yield from _em_step(steps, before, accelerate)
        if stepped is None:
            return Run(here, trail or [here.objective])
        here = stepped
        trail.append(here.objective)
        if accelerate and len(trail) < max_iter and not _within_rounding(here, before):
            here, longest_stride = yield from _leap(steps, before, here, longest_stride)
            trail.append(here.objective)
        gain = here.objective - before.objective
        # Aitken: gains that shrink by a factor r leave gain / (1 - r) to come.
        settled = gain <= tol * here.stats.n_obs * (1 - gain / last_gain)
        if tol > 0 and (settled or _within_rounding(here, before)):
            return Run(here, trail, converged=True)
        if here.objective + _HOPE * max(gain, last_gain) < to_beat:
            break
        last_gain = max(gain, np.finfo(float).tiny)
    return Run(here, trail)


def _slack(point: Point) -> float:
    return _ROUNDING * (abs(point.stats.log_likelihood) + point.stats.n_obs)


def _within_rounding(after: Point, before: Point) -> bool:
    return after.objective - before.objective <= _slack(before)


def _visit(steps: Steps, params: Params) -> Generator[Params, Stats, Point]:
    stats = yield params
    return Point(params, stats, float(stats.log_likelihood + steps.log_prior(params)))


def _em_step(steps: Steps, here: Point, accelerate: bool) -> Generator[Params, Stats, Point | None]:
    """One M step and its E step. A softmax gate's Newton step can overshoot, and is then shortened.
    None if it falls by more than rounding explains and no part of it rises."""
    target = steps.m_step(here.params, here.stats, accelerate)
    there = yield from _visit(steps, target)
    if there.objective >= here.objective - _slack(here):
        return there
    if (fall := here.objective - there.objective) <= _NEGLIGIBLE_FALL:
        return here
    for _ in range(_MOST_SHORTENINGS):
        nearer = fieldwise(lambda old, new: old + (new - old) / _STRIDE_FACTOR, here.params, target)
        target = steps.constrain(nearer, here.params)
        there = yield from _visit(steps, target)
        if there.objective > here.objective + _slack(here):
            return there
    return here if fall < _COARSEST_ROUNDING else None


def _leap(
    steps: Steps, zeroth: Point, first: Point, longest_stride: float
) -> Generator[Params, Stats, tuple[Point, float]]:
    """SQUAREM (Varadhan and Roland 2008): extrapolate two EM steps, and keep the result only if
    it beats them. Returns the new point and the next bound on the stride."""
    second = steps.m_step(first.params, first.stats, True)
    step = [b - a for a, b in zip(zeroth.params, first.params, strict=True)]
    bend = [c - b - r for b, c, r in zip(first.params, second, step, strict=True)]
    step_size, bend_size = (sum(np.vdot(part, part) for part in parts) for parts in (step, bend))
    stride = min(np.sqrt(step_size / bend_size), longest_stride) if bend_size > 0 else 1.0
    if stride > 1:
        terms = zip(zeroth.params, step, bend, strict=True)
        proposal = like(second, [a + 2 * stride * r + stride**2 * v for a, r, v in terms])
        landed = yield from _visit(steps, steps.constrain(proposal, second))
        if np.isfinite(landed.objective):
            landed = yield from _visit(steps, steps.m_step(landed.params, landed.stats, True))
        if landed.objective >= first.objective:
            return landed, longest_stride * (_STRIDE_FACTOR if stride == longest_stride else 1)
        longest_stride = max(stride / _STRIDE_FACTOR, 2.0)
    return (yield from _em_step(steps, first, True)) or first, longest_stride
