"""What every mixture family shares: a gate times K exchangeable components."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from bayes_models.em.climb import Params, Point, Rows, Run, Stats
from bayes_models.em.density import Target
from bayes_models.em.search import Climber
from bayes_models.families.gates import Gate, Membership
from bayes_models.family import NOT_IDENTIFIED, Named
from bayes_models.inputs.blocks import Blocks, LocalBlocks
from bayes_models.inputs.data import Chunk, Data
from bayes_models.inputs.source import Source, cut_data
from bayes_models.numerics.tuples import fieldwise

# Labels are unsure when swapping two components costs less than this many nats.
_SURE_MARGIN = 3.0
_TO_THE_LIMIT = Climber(max_iter=400, tol=1e-11, accelerate=True)


@dataclass(frozen=True)
class MixtureFamily:
    """Every field of a mixture's ``Params`` has the components on its first axis."""

    n_components: int
    method: Literal["map", "ml"]
    gate_widening: float = field(default=1.0, kw_only=True)

    @property
    def target(self) -> Target:
        return self.method

    @cached_property
    def gate(self) -> Gate:
        raise NotImplementedError

    @property
    def block_rows(self) -> int:
        raise NotImplementedError

    def code(self, chunk: Chunk) -> Data:
        raise NotImplementedError

    def prepare(self, data: Data) -> Rows:
        raise NotImplementedError

    def membership(self, params: Params, rows: Rows) -> Membership:
        raise NotImplementedError

    def smoothed(self) -> Self:
        """The same model under priors that keep short runs away from boundaries."""
        raise NotImplementedError

    def draw_starts(self, pooled: Params, n_starts: int, rng: np.random.Generator) -> list[Params]:
        """Random starts around ``pooled``, the one-component fit."""
        raise NotImplementedError

    def flat_start(self) -> Params:
        """Any valid parameters with identical components."""
        raise NotImplementedError

    def given_start(self, init: Named, start: Params) -> Params:
        """The user's ``init``, completed from ``start``."""
        raise NotImplementedError

    def _agreement(self, draws: Params, point: Point) -> np.ndarray:
        """The components' part of Q when a draw's j plays the fit's k: (draws, k, j)."""
        raise NotImplementedError

    def _component_caveats(self, point: Point, limit: Point) -> Named:
        """``limit`` is where the likelihood alone leads from ``point``."""
        raise NotImplementedError

    def _is_near_boundary(self, point: Point) -> bool:
        raise NotImplementedError

    def informed(self, sample: Data, blocks: Blocks[Rows]) -> Self:
        """The family with what its priors and checks take from the coded rows."""
        raise NotImplementedError

    @cached_property
    def _with_priors(self) -> Any:
        return replace(self, method="map")

    def graph_log_prior(self, params: Params) -> float:
        return self._with_priors.log_prior(params)

    def is_degenerate(self, run: Run) -> bool:
        return False

    def retuned(self, stats: Stats) -> Self:
        """The family with any prior that is scaled to the fit set from ``stats``."""
        return self

    def pulls(self, point: Point) -> bool:
        """Whether a default prior holds ``point`` noticeably short of maximum likelihood."""
        return self._has_default_gate and self.gate.pulls(point.params.gate, point.stats.gate)

    def widened(self, limit: Point) -> Self:
        """With default priors wide enough for ``limit``, the nearest maximum of the likelihood."""
        factor = self.gate.widening(limit.params.gate, limit.stats.gate)
        return replace(self, gate_widening=self.gate_widening * factor**self._has_default_gate)

    @property
    def _has_default_gate(self) -> bool:
        return self.prior.gate is None  # type: ignore[attr-defined]

    @property
    def least_variance(self) -> float:
        return 0.0

    @property
    def rows_per_seed(self) -> int:
        return 1

    def through_rows(
        self, like: Params, rows: Rows, chosen: np.ndarray, rng: np.random.Generator
    ) -> Params:
        """``like``, with each component moved on to its own ``rows_per_seed`` of the ``chosen``."""
        raise NotImplementedError

    def own_moves(self, params: Params, rows: Rows, rng: np.random.Generator) -> list[Params]:
        """Proposals for the search that only this family can make."""
        return []

    def bulk_of(self, rows: Rows) -> Rows:
        """The rows with far ones weighted down, for starts to be sized by."""
        return rows

    def constrain_start(self, start: Params) -> Params:
        return start

    def guarded(self) -> Self:
        """With any bound that the search needs to stay out of a collapse."""
        return self

    def released(self, point: Point, limit: Callable[[Self], Point]) -> Self:
        """Without a bound that ``point`` does not need. ``limit`` climbs a family from there."""
        return self

    def bic_excess(self) -> float:
        return 0.0

    def n_effective(self, point: Point, component: int) -> float:
        """How many parameters one component has that its rows inform."""
        fewer: Any = replace(self, n_components=self.n_components - 1)
        return self.n_parameters(point.params) - fewer.n_parameters(point.params)  # type: ignore[attr-defined]

    def identification_problem(self) -> str | None:
        return None

    def boundary_problem(self, params: Params) -> str | None:
        return None

    def notes(self, point: Point) -> list[str]:
        return self.gate.terms.notes("covariates") if self.gate.terms else []

    def condense(self, data: Data) -> Data:
        """Fewer rows with the same statistics, where there are such."""
        return data

    def blocks(self, source: Source) -> Blocks[Rows]:
        return source.chunks(self.block_rows).map(self._fitting_rows).keep()

    def blocks_of(self, data: Data, n_threads: int = 1) -> Blocks[Rows]:
        return cut_data(self.condense(data), self.block_rows, n_threads).map(self.prepare).keep()

    def one_block(self, data: Data, n_threads: int = 1) -> LocalBlocks[Rows]:
        return replace(LocalBlocks.of(self.prepare(self.condense(data))), n_threads=n_threads)

    @property
    def influence(self) -> Callable[[Data], np.ndarray] | None:
        """How far each row lies from the rest, as a mean square of standardised values."""
        return _covariate_mean_square if self.gate.terms else None

    def _fitting_rows(self, chunk: Chunk) -> Rows:
        return self.prepare(self.code(chunk).informative())

    def pointwise(self, params: Params, rows: Rows) -> np.ndarray:
        return self.membership(params, rows).log_density

    def responsibilities(self, params: Params, rows: Rows) -> np.ndarray:
        return self.membership(params, rows).responsibilities.T

    def align(self, draws: Params, point: Point) -> Params:
        """Permute each draw to maximise EM's Q under the fit's responsibilities."""
        agreement = self._agreement(draws, point) + self.gate.agreement(
            draws.gate, point.stats.gate
        )
        orders = np.array([linear_sum_assignment(each, maximize=True)[1] for each in agreement])
        return fieldwise(lambda array: array[np.arange(len(orders))[:, None], orders], draws)

    def unsure_share(self, draws: Params) -> float:
        """How often a draw would fit the posterior's own means and sds with two labels swapped."""
        features = np.concatenate([part.reshape(*part.shape[:2], -1) for part in draws], axis=2)
        mean, variance = features.mean(axis=0), features.var(axis=0)
        precision = np.divide(1, variance, out=np.zeros_like(variance), where=variance > 1e-14)
        fit = (mean * precision) @ features.mT - 0.5 * precision @ features.mT**2
        kept = np.diagonal(fit, axis1=1, axis2=2)
        swap_costs = kept[:, :, None] + kept[:, None, :] - fit - fit.mT
        first, second = np.triu_indices(self.n_components, 1)
        return float((swap_costs[:, first, second] < _SURE_MARGIN).any(axis=1).mean())

    def caveats(self, point: Point, blocks: Blocks[Rows]) -> Named:
        limit = point
        if self.method == "map" and (
            self.gate.may_separate(point.stats.gate) or self._is_near_boundary(point)
        ):
            likelihood: Any = replace(self, method="ml")
            limit = _TO_THE_LIMIT.run(likelihood, [point.params], blocks)[0].point
        caveats = self.gate.caveats(limit.params.gate, limit.stats.gate)
        caveats |= self._component_caveats(point, limit)
        if self.identification_problem():
            return dict.fromkeys(caveats, np.array(NOT_IDENTIFIED))
        return caveats

    def _random_gate(self, rng: np.random.Generator, sharpness: float) -> np.ndarray:
        logits = rng.normal(size=(self.n_components, self.gate.n_inputs))
        logits *= sharpness / np.sqrt(self.gate.n_inputs) if self.gate.terms else 0
        return logits - logits.mean(axis=0)


def _covariate_mean_square(data: Data) -> np.ndarray:
    return np.square(np.asarray(data.covariates)).mean(axis=1)


def check_concentrations(method: str, **concentrations: Any) -> None:
    for name, value in concentrations.items():
        if method == "map" and value is not None and np.min(value) < 1:
            raise ValueError(
                f"prior[{name!r}] is below 1, so the posterior has no mode. Raise it, or fit with "
                'method="ml", which leaves the prior to sample_posterior.'
            )
