"""PCA with missing cells: the rank, the starts, and whether maximum likelihood is safe."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from bayes_models.em.climb import Climber, Run
from bayes_models.factor.equations import Params, Rows, without_pruned
from bayes_models.factor.model import LinearGaussian
from bayes_models.factor.spectrum import Spectrum
from bayes_models.factor.variational import Belief, Variational
from bayes_models.inputs.blocks import Blocks
from bayes_models.numerics.primitives import outer_columns
from bayes_models.numerics.tuples import add

# Observed cells in a column for each of its parameters. Maximum likelihood understates the noise by
# about the inverse of that, and short of ample cells it imputes worse than the variational fit.
# Where it was asked for, it is kept until the cells are scant or hold nothing but noise.
_SCANT, _AMPLE = 5, 20
# Filling holes with means inflates the noise, under which ARD would prune real components at once.
_WARM_UP = Climber(max_iter=10, tol=1e-4, accelerate=True)
_ROUGH_ITERATIONS = 60  # enough for ARD to prune, and to tell mirrored fits apart
_N_ANCHORS, _MOST_IN_A_STRETCH = 4, 0.75  # columns to grow from, if their rows miss many others
_WIDER = 1.4  # the cost of a pass then doubles from one width to the next
_MOST_LEVERAGE = 0.95  # so that no one row decides the error
_LINKING_RATE = 0.25  # of a column's usual rate; rows that see it less often do not link to it


@dataclass(frozen=True)
class Holes:
    """``shape`` is the spectrum of the table filled with its ``mean``, ``least_seen`` the weight
    of the cells in its emptiest column, and ``seen`` marks the cells of a sample of its rows."""

    model: LinearGaussian
    blocks: Blocks[Rows]
    climber: Climber
    shape: Spectrum
    mean: np.ndarray
    least_seen: float
    seen: np.ndarray

    def start(self, rank: int) -> Params:
        """From the filled table. Where rows see different stretches of columns, that mirrors one
        stretch against the next, so fits grown from a single stretch compete with it."""
        filled = self.shape.fit(self.mean, rank, rank)
        if not (rank and self._growths):
            return filled
        starts = [filled, *(self._grown(filled, stages) for stages in self._growths)]
        runs = replace(self._rough, tol=1e-6).run(self.model, starts, self.blocks)
        return max(runs, key=lambda run: run.point.objective).point.params

    def choose_rank(self, kept: np.ndarray, width: int) -> Params:
        """ARD on the ``kept`` columns of the table. It never revives a component, so it is given
        more for as long as it keeps them all and they predict left-out cells better."""
        most = min(self.model.size, int(kept.sum()) - 1)
        blocks = self._blocks_of(kept)
        best, least_error = None, np.inf
        while True:
            width = min(width, most)
            start = _params_of(kept, self.start(width))
            found = without_pruned(self.with_ard(start, blocks).point())
            error = blocks.reduce(partial(_left_out_error, self.model, found), add)
            if best is not None and error >= least_error:
                break
            best, least_error = found, error
            if len(found.loadings) < width or width == most:
                break
            width = max(width + 2, round(_WIDER * width))
        return best if kept.all() and not self._growths else self.start(len(best.loadings))

    def with_ard(self, start: Params, blocks: Blocks[Rows]) -> Belief:
        (warm,) = _WARM_UP.run(self.model, [start], blocks)
        belief = Belief.around(warm.point.params, self.model.count)
        return self._rough.run(Variational(), [belief], blocks)[0].point.params

    def fit(self, start: Params, after_ard: bool) -> tuple[Run, bool]:
        """Maximum likelihood unless it is unsafe; and whether the estimate is variational."""
        support = self.least_seen / (len(start.loadings) + 1)
        if support < _AMPLE:
            belief = self.with_ard(start, self.blocks)
            if after_ard or support < _SCANT or not belief.loadings.any():
                return self._padded(self.climber.run(Variational(), [belief], self.blocks)[0]), True
        return self._padded(self.climber.run(self.model, [start], self.blocks)[0]), False

    def _padded(self, run: Run) -> Run:
        mean, loadings, noise, _ = run.point.params
        loadings = np.pad(loadings, [(0, self.model.size - len(loadings)), (0, 0)])
        params = Params(mean, loadings, noise, np.zeros(0))
        return replace(run, point=run.point._replace(params=params))

    @property
    def _rough(self) -> Climber:
        return replace(self.climber, max_iter=_ROUGH_ITERATIONS, tol=_WARM_UP.tol)

    @cached_property
    def _growths(self) -> list[list[np.ndarray]]:
        """From a few columns that miss much of the table, the widening sets seen with them."""
        anchors = np.unique(np.linspace(0, len(self.mean) - 1, _N_ANCHORS).astype(int))
        growths = [_stages(self.seen, anchor) for anchor in anchors] if len(self.seen) else []
        return [stages for stages in growths if stages and stages[0].mean() < _MOST_IN_A_STRETCH]

    def _grown(self, filled: Params, stages: list[np.ndarray]) -> Params:
        grown = filled._replace(mean=filled.mean.copy(), loadings=filled.loadings * stages[0])
        for kept in stages:
            (run,) = self._rough.run(self.model, [_params_of(kept, grown)], self._blocks_of(kept))
            grown.mean[kept], grown.loadings[:, kept] = run.point.params[:2]
        # Columns that no row links to the others have nothing to grow from.
        unreached = ~_seen_with(self.seen, stages[-1])
        grown.loadings[:, unreached] = filled.loadings[:, unreached]
        return grown

    def _blocks_of(self, kept: np.ndarray) -> Blocks[Rows]:
        return self.blocks if kept.all() else self.blocks.map(partial(_rows_of, kept))


def _seen_with(seen: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """These columns, and those that their rows link to."""
    rows = seen[seen[:, columns].any(axis=1)]
    return columns | (rows.sum(axis=0) > _LINKING_RATE * len(rows) * seen.mean(axis=0))


def _stages(seen: np.ndarray, anchor: int) -> list[np.ndarray]:
    stages = [np.arange(seen.shape[1]) == anchor]
    while stages[-1].sum() < (wider := _seen_with(seen, stages[-1])).sum() < len(wider):
        stages.append(wider)
    return stages[1:]


def _left_out_error(model: LinearGaussian, params: Params, rows: Rows) -> float:
    """Squared error of each observed cell as predicted from the rest of its row, enlarged by the
    row's leverage on W, which stands in for leaving the row out of the fit."""
    latents = model.latents(params, rows)
    own_share = outer_columns(params.loadings).T @ latents.covariance / params.noise
    errors = latents.misfit / np.maximum(1 - own_share, 1e-12)
    support = model.count * rows.n_seen / len(rows.values)
    leverage = np.minimum((1 + (latents.scores**2).sum(axis=0)) / support, _MOST_LEVERAGE)
    return float(rows.weights @ ((errors**2).sum(axis=0) / (1 - leverage)))


def _params_of(kept: np.ndarray, params: Params) -> Params:
    return params._replace(mean=params.mean[kept], loadings=params.loadings[:, kept])


def _rows_of(kept: np.ndarray, rows: Rows) -> Rows:
    if not len(rows.seen):
        return rows._replace(values=rows.values[kept], n_seen=rows.n_seen - (~kept).sum())
    return rows._replace(values=rows.values[kept], seen=rows.seen[kept], n_seen=kept @ rows.seen)
