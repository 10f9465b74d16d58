"""The linear-Gaussian model: its priors, names and alignment. ``ard`` makes it Bayesian PCA."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from bayes_models.em.climb import Point
from bayes_models.em.density import Density, Target
from bayes_models.factor import coordinates, equations, spectrum
from bayes_models.factor.checks import covariance_statistics
from bayes_models.factor.equations import LEAST_NOISE, NO_DOUBT, Params, Rows, Stats, without_pruned
from bayes_models.factor.stated import StatedPriors
from bayes_models.factor.wording import describe
from bayes_models.inference.model import (
    BOUNDARY,
    CLASS,
    FIXED,
    PRUNED,
    WEIGHT,
    Description,
    Inputs,
    Move,
    Named,
    Statistic,
)
from bayes_models.inputs.blocks import Blocks, LocalBlocks
from bayes_models.inputs.data import Chunk, Data
from bayes_models.inputs.source import Source, rows_per_block
from bayes_models.inputs.table import Columns
from bayes_models.numerics.primitives import SMALL_MATRIX
from bayes_models.priors.prior import Stated
from bayes_models.support.aliases import Figure, Rng, Tensor

_LEAST_BLOCK_ROWS = 1024  # enough for the compiled inverse of each row's matrix


@dataclass(frozen=True)
class PCAPrior:
    """``location`` and ``scale`` standardise the table: by default the column means, and one
    root-mean-square deviation for all columns. The other three are sds in those units: of the
    normal on the centre, the half-normal on the noise sd, and the normal on the loadings (with
    ARD, the half-normal on each column's scale)."""

    center: float = 2.5
    loadings: float = 1.0
    noise: float = 1.0
    location: float | None = None
    scale: float | None = None


@dataclass(frozen=True)
class LinearGaussian:
    """``size`` is the number of columns of W, of which the fit kept ``rank``. With
    ``shrinks``, ARD's estimate is the book's joint mode; otherwise ARD only chose the rank."""

    columns: Columns
    size: int
    ard: bool
    location: tuple[float, ...]
    scale: float
    count: float
    prior: PCAPrior
    rank: int
    shrinks: bool = True
    is_variational: bool = False
    stated: Stated = ()

    kind: ClassVar[str] = "linear_gaussian"
    permutes: ClassVar[bool] = False
    stored_names: ClassVar[tuple[str, ...]] = ("mean", "loadings", "noise", "column_variances")

    def from_stored(self, arrays: Named) -> Params:
        return Params._make(arrays[name] for name in self.stored_names)

    @property
    def target(self) -> Target:
        return "map" if self._is_ard_mode or self.is_stated_mode else "ml"

    @property
    def _is_ard_mode(self) -> bool:
        return self.ard and self.shrinks

    @property
    def is_stated_mode(self) -> bool:
        return self.priors.move_the_estimate and not self.is_variational

    @cached_property
    def priors(self) -> StatedPriors:
        sds = self.prior.center, self.prior.loadings, self.prior.noise
        own = StatedPriors(self.stated, self.columns.names, self.origin, self.scale, sds)
        return replace(own, sds=(sds[0], own.loadings_sd, sds[2])) if own.loadings_sd else own

    @property
    def n_features(self) -> int:
        return len(self.location)

    @cached_property
    def origin(self) -> np.ndarray:
        return np.array(self.location)

    @property
    def block_rows(self) -> int:
        least = _LEAST_BLOCK_ROWS if self.rank <= SMALL_MATRIX else 1
        return max(rows_per_block(self.n_features + self.rank**2), least)

    def data_columns(self) -> dict[str, tuple[str, ...]]:
        return {"X": self.columns.names}

    def code(self, chunk: Chunk) -> Data:
        return spectrum.read_rows(self.columns, chunk)

    def prepare(self, data: Data) -> Rows:
        values = np.subtract(data.values.T, self.origin[:, None], order="C")
        return self._rows(values, data.weights)

    def _rows(self, deviations: np.ndarray, weights: np.ndarray) -> Rows:
        deviations /= self.scale
        seen, n_seen = np.zeros((0, 0)), np.full(len(weights), float(self.n_features))
        if (missing := np.isnan(deviations)).any():
            np.putmask(deviations, missing, 0)
            seen = (~missing).astype(float)
            n_seen = seen.sum(axis=0)
        return Rows(deviations, seen, n_seen, np.array(weights), float(np.log(self.scale)))

    def blocks(self, source: Source, found: spectrum.Survey | None = None) -> Blocks[Rows]:
        found = found or spectrum.survey(source, self.columns)
        if found.spectrum is None:
            return source.chunks(self.block_rows).map(self._fitting_rows).keep()
        rows = spectrum.equivalent_rows(found)
        offset = (found.moments.mean - self.origin)[:, None]
        return LocalBlocks.of(self._rows(np.add(rows.values.T, offset, order="C"), rows.weights))

    def _fitting_rows(self, chunk: Chunk) -> Rows:
        return self.prepare(self.code(chunk).informative())

    def latents(self, params: Params, rows: Rows) -> equations.Latents:
        """Over the columns that are not pruned."""
        return equations.latents(without_pruned(params), rows, NO_DOUBT)

    def pointwise(self, params: Params, rows: Rows) -> np.ndarray:
        return self.latents(params, rows).log_density

    def e_step(self, params: Params, rows: Rows) -> Stats:
        return equations.e_step(without_pruned(params), rows)

    def m_step(self, params: Params, stats: Stats, accelerate: bool) -> Params:
        step = self.priors.m_step if self.is_stated_mode else equations.m_step
        moved = step(without_pruned(params), stats)
        if accelerate and not (self.ard or self.priors.center or self.priors.loadings_sd):
            moved = equations.expand(moved, stats)
        loadings = np.zeros_like(params.loadings)
        loadings[params.loadings.any(axis=1)] = moved.loadings
        return self.with_alpha(moved._replace(loadings=loadings))

    def with_alpha(self, params: Params) -> Params:
        return equations.with_fitted_alpha(params) if self.ard else params

    def log_prior(self, params: Params) -> float:
        of_ard = equations.ard_log_prior(params) if self._is_ard_mode else 0.0
        return of_ard + self.priors.log_prior(params) if self.is_stated_mode else of_ard

    def constrain(self, proposal: Params, anchor: Params) -> Params:
        loadings = proposal.loadings * anchor.loadings.any(axis=1)[:, None]
        noise = equations.valid_noise(proposal.noise, anchor.noise)
        valid = self.with_alpha(proposal._replace(loadings=loadings, noise=noise))
        return self.priors.clip(valid) if self.is_stated_mode else valid

    def n_parameters(self) -> int:
        """12.51 and the mean."""
        return self.n_features * (self.rank + 1) + 1 - self.rank * (self.rank - 1) // 2

    def bic_excess(self) -> float:
        """BIC's log N for each parameter is too little once the rank nears N: the likelihood then
        grows without bound. So no parameter is charged less than AICc would charge it."""
        earlier = np.arange(self.rank)
        charges = 2 * self.count / np.maximum(self.count - earlier - 2.5, 0.5 / self.count)
        return float((self.n_features - earlier) @ np.maximum(charges - np.log(self.count), 0))

    def density(self, point: Point, target: Target) -> Density:
        params, own = point.params, self.priors
        if target == "posterior":
            found = coordinates.posterior_density(params, self.count, own.sds)
            return own.around(found, params, target) if self.stated else found
        if target == "ml" or not self.is_stated_mode:
            return coordinates.estimate_density(params, target == "map")
        found = coordinates.estimate_density(
            own.ridged(params), self._is_ard_mode or bool(own.loadings_sd)
        )
        return own.around(found, params, target)

    def dims(self) -> dict[str, tuple[str, ...]]:
        return {
            "center": ("feature",),
            "loadings": ("feature", CLASS),
            "noise_variance": (),
            "explained_variance": (CLASS,),
            **({"alpha": (CLASS,), "rank": ()} if self.ard else {}),
            "X": ("row", "feature"),
        }

    def coords(self) -> dict[str, list]:
        return {"feature": list(self.columns.names), CLASS: list(range(self.size))}

    def limits(self) -> dict[str, tuple[float, float]]:
        return dict.fromkeys(["noise_variance", "explained_variance"], (0.0, np.inf))

    def effects(self) -> list[str]:
        return ["loadings"]

    def named(self, draws: Params, blocks: Blocks[Rows]) -> Named:
        noise, used = np.asarray(draws.noise), draws.loadings.any(axis=(0, 2))
        lengths = np.zeros(draws.loadings.shape[:2])
        lengths[:, : used.sum()] = np.linalg.svd(draws.loadings[:, used], compute_uv=False) ** 2
        values = {
            "center": self.origin + self.scale * draws.mean,
            "loadings": self.scale * draws.loadings.mT,
            "noise_variance": self.scale**2 * noise,
            "explained_variance": self.scale**2 * (lengths + noise[:, None]),
        }
        if self.ard:
            pruned = draws.column_variances <= equations.LEAST_COLUMN_VARIANCE
            values["alpha"] = np.where(pruned, np.inf, 1 / (self.scale**2 * draws.column_variances))
            values["rank"] = spectrum.effective_rank(lengths, noise, self.n_features, self.count)
            if pruned.any() or len(noise) == 1:  # EM's own answer, not a draw
                values["rank"] = (~pruned).sum(axis=1)
        return values

    def from_named(self, values: Named) -> Params:
        variances = np.zeros((*np.shape(values["noise_variance"]), 0))
        if self.ard:
            variances = 1 / (self.scale**2 * values["alpha"])
        return Params(
            (values["center"] - self.origin) / self.scale,
            np.ascontiguousarray(values["loadings"].mT / self.scale),
            values["noise_variance"] / self.scale**2,  # type: ignore[arg-type]
            np.maximum(variances, equations.LEAST_COLUMN_VARIANCE),
        )

    def align(self, draws: Params, point: Point) -> Params:
        """Rotate each W so that its first columns lie closest to the fit's (Procrustes). The
        surplus columns are made orthogonal and sorted, and so is alpha, which rotation unpairs."""
        loadings = draws.loadings
        if self.rank:
            turn, _, back = np.linalg.svd(loadings @ point.params.loadings[: self.rank].T)
            turn[..., : self.rank] = turn[..., : self.rank] @ back
            loadings = turn.mT @ loadings
        surplus = equations.with_fixed_signs(equations.principal_columns(loadings[:, self.rank :]))
        loadings = np.concatenate([loadings[:, : self.rank], surplus], axis=1)
        return Params(draws.mean, loadings, draws.noise, -np.sort(-draws.column_variances, axis=1))

    def turns(self, draws: Params, point: Point) -> np.ndarray:
        left, _, right = np.linalg.svd(self.align(draws, point).loadings @ draws.loadings.mT)
        return left @ right

    def moved(self, draws: Params, point: Point, move: Move) -> Params:
        return coordinates.moved(draws, point.params, move)

    def unsure_share(self, draws: Params) -> float:
        return 0.0  # Procrustes has one answer

    def caveats(self, point: Point, blocks: Blocks[Rows]) -> Named:
        kept = np.arange(self.size) < self.rank
        found = {
            "loadings": np.where(kept, "", PRUNED),
            "explained_variance": np.where(kept, "", PRUNED),
            "noise_variance": np.array(BOUNDARY if point.params.noise <= LEAST_NOISE else ""),
            "alpha": np.where(kept, FIXED, PRUNED),
            "rank": np.array(FIXED),
        }
        return found | self.priors.holds(point.params) if self.is_stated_mode else found

    def draw_rows(self, params: Params, n_rows: int, rng: Rng) -> np.ndarray:
        scores = rng.normal(size=(n_rows, len(params.loadings)))
        noise = rng.normal(0, np.sqrt(params.noise), (n_rows, self.n_features))
        return self.origin + self.scale * (params.mean + scores @ params.loadings + noise)

    def simulate(self, params: Params, data: Data, rng: Rng) -> Data:
        drawn = Data.of(self.draw_rows(params, data.n_rows, rng), data.weights)
        return drawn.filled_from(data, holes=data)

    def complete(self, params: Params, data: Data, rng: Rng) -> Data:
        """A simulated row, moved by the imputation of its difference from the data, is a draw."""
        invented, live = self.draw_rows(params, data.n_rows, rng), without_pruned(params)
        gaps = self._rows(np.subtract(data.values.T, invented.T, order="C"), data.weights)
        scores = equations.latents(live._replace(mean=0 * live.mean), gaps, NO_DOUBT).scores
        drawn = invented + self.scale * scores.T @ live.loadings
        return data.filled_from(Data.of(drawn, data.weights))

    def observed(self, data: Data) -> tuple[str, np.ndarray]:
        return "X", data.values

    def decode(self, data: Data) -> tuple[list[str], np.ndarray]:
        return list(self.columns.names), data.values

    def statistics(self, data: Data, observed: Data) -> list[Statistic]:
        return covariance_statistics(data, self.columns.names, self.rank)

    def graph_log_prior(self, params: Params) -> float:
        """Without the unit normals of ARD's loadings: only the top of a hierarchy is a choice."""
        column_squares = params.column_variances if self.ard else params.loadings**2
        squares = params.mean @ params.mean, column_squares.sum(), params.noise
        defaults = -0.5 * np.array(squares) / np.square(self.priors.sds)
        pairs = zip(defaults, self.priors.graph_log_prior(params), strict=True)
        return sum(default if stated is None else stated for default, stated in pairs)

    def add_priors(self) -> dict[str, Tensor]:
        from bayes_models.factor.graph import add_priors

        return add_priors(self.priors, self.size, self.ard)

    def add_graph(self, data: Data) -> None:
        from bayes_models.factor.graph import add_pca

        add_pca(self, self.inputs(data))

    def inputs(self, data: Data) -> Inputs:
        arrays = {"X_observed": (("row", "feature"), data.values), WEIGHT: (("row",), data.weights)}
        return Inputs(arrays, {"row": data.labels_of_rows()})

    def plot(self, estimates: Named, draws: Params, data: Data | None) -> Figure:
        from bayes_models.factor.plots import plot_loadings

        rank = round(float(estimates.get("rank", self.rank)))
        return plot_loadings(draws, self.columns.names, self.scale, rank)

    def describe(self) -> Description:
        estimate = "EM uses none of these: it is the maximum-likelihood fit"
        if self.ard:
            purpose = "and maximises over alpha" if self.shrinks else "to choose the rank"
            estimate = f"EM uses the prior on the loadings alone, {purpose}"
        if self.is_stated_mode:
            estimate = (
                "EM uses only those that you stated" + ", once ARD has chosen the rank" * self.ard
            )
        if self.is_variational:
            estimate = "With so few cells in a column, EM integrates over the loadings under ARD"
        return describe(self.priors, self.size, self.rank if self.ard else None, estimate)
