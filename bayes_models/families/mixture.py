"""What every mixture family shares: a gate times K exchangeable components."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from scipy.optimize import linear_sum_assignment

from bayes_models.em.climb import Params, Point, Rows, Run, Stats
from bayes_models.em.density import Target
from bayes_models.families.gates import Gate, Membership
from bayes_models.family import NOT_IDENTIFIED, Named
from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.data import Chunk, Data
from bayes_models.inputs.source import Source, cut_data
from bayes_models.numerics.tuples import fieldwise

# Labels are unsure when swapping two components costs less than this many nats.
_SURE_MARGIN = 3.0


@dataclass(frozen=True)
class MixtureFamily:
    """Every field of a mixture's ``Params`` has the components on its first axis."""

    n_components: int
    method: Literal["map", "ml"]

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

    def _component_caveats(self, point: Point) -> Named:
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

    def identification_problem(self) -> str | None:
        return None

    def boundary_problem(self, params: Params) -> str | None:
        return None

    def notes(self) -> list[str]:
        return self.gate.terms.notes("covariates") if self.gate.terms else []

    def condense(self, data: Data) -> Data:
        """Fewer rows with the same statistics, where there are such."""
        return data

    def blocks(self, source: Source) -> Blocks[Rows]:
        return source.chunks(self.block_rows).map(self._fitting_rows).keep()

    def blocks_of(self, data: Data, n_threads: int = 1) -> Blocks[Rows]:
        return cut_data(self.condense(data), self.block_rows, n_threads).map(self.prepare).keep()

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
        features = np.concatenate([field.reshape(*field.shape[:2], -1) for field in draws], axis=2)
        mean, variance = features.mean(axis=0), features.var(axis=0)
        precision = np.divide(1, variance, out=np.zeros_like(variance), where=variance > 1e-14)
        fit = (mean * precision) @ features.mT - 0.5 * precision @ features.mT**2
        kept = np.diagonal(fit, axis1=1, axis2=2)
        swap_costs = kept[:, :, None] + kept[:, None, :] - fit - fit.mT
        first, second = np.triu_indices(self.n_components, 1)
        return float((swap_costs[:, first, second] < _SURE_MARGIN).any(axis=1).mean())

    def caveats(self, point: Point) -> Named:
        caveats = self.gate.caveats(point.params.gate, point.stats.gate)
        caveats |= self._component_caveats(point)
        if self.identification_problem():
            return dict.fromkeys(caveats, np.array(NOT_IDENTIFIED))
        return caveats

    def _random_gate(self, rng: np.random.Generator, sharpness: float) -> np.ndarray:
        logits = rng.normal(size=(self.n_components, self.gate.n_inputs))
        logits *= sharpness / np.sqrt(self.gate.n_inputs) if self.gate.terms else 0
        return logits - logits.mean(axis=0)


def check_concentrations(method: str, **concentrations: Any) -> None:
    for name, value in concentrations.items():
        if method == "map" and value is not None and np.min(value) < 1:
            raise ValueError(
                f"prior[{name!r}] is below 1, so the posterior has no mode. Raise it, or fit with "
                'method="ml", which leaves the prior to sample_posterior.'
            )
