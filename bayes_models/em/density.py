"""A model's log density over one unconstrained vector, with its gradient from the E step.

By Fisher's identity the expected statistics are the log-likelihood's exact gradient. Standard
errors, the Laplace preconditioner and NUTS all draw on that one derivation.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched
from typing import Any, Literal, NamedTuple

import numpy as np

from bayes_models.em.climb import Params, Rows, Stats, evaluate
from bayes_models.inputs.blocks import Blocks

# The likelihood alone; with the priors; with the priors and the Jacobian of the coordinates.
type Target = Literal["ml", "map", "posterior"]

STEP = 1e-4


class Kernel(NamedTuple):
    """Three ``@portable`` functions. ``setup`` is a tuple of the constants that they need."""

    unpack: Callable[[np.ndarray, Any], Params]
    expect: Callable[[Params, Rows], tuple[Stats, Any]]
    score: Callable[[np.ndarray, Params, Stats, Any], tuple[float, np.ndarray]]


@dataclass(frozen=True)
class Density:
    """Coordinates around a fit.

    Attributes
    ----------
    origin : the fit in these coordinates.
    units : roughly how far one row can move each coordinate.
    to_params : turns the kernel's parameters into the family's.
    symmetries : columns along which no reported quantity changes, or the fit is held by a bound.
    is_curved : whether the posterior lies along curved ridges, where a Laplace approximation
        misleads the sampler.
    """

    kernel: Kernel
    setup: Any
    origin: np.ndarray
    units: np.ndarray
    to_params: Callable[[Params], Params] = lambda params: params
    symmetries: np.ndarray | None = None
    is_curved: bool = False

    def params_at(self, theta: np.ndarray) -> Params:
        return self.to_params(self.kernel.unpack(theta, self.setup))

    def scores(
        self, thetas: Sequence[np.ndarray], blocks: Blocks[Rows]
    ) -> list[tuple[float, np.ndarray]]:
        """Log density, up to a constant, and gradient at every point, in one pass."""
        points = [self.kernel.unpack(theta, self.setup) for theta in thetas]
        totals = evaluate(partial(_statistics, self.kernel.expect), points, blocks)
        return [
            self.kernel.score(theta, params, stats, self.setup)
            for theta, params, stats in zip(thetas, points, totals, strict=True)
        ]

    def differentiate(
        self, function: Callable[[list[np.ndarray]], np.ndarray], theta: np.ndarray
    ) -> np.ndarray:
        """Central differences per unit of each coordinate, of shape (coordinates, outputs)."""
        slopes = []
        for indices in batched(range(len(theta)), 64):
            steps = np.zeros((len(indices), len(theta)))
            steps[np.arange(len(indices)), indices] = STEP * self.units[list(indices)]
            above, below = np.split(function([*(theta + steps), *(theta - steps)]), 2)
            slopes.append((above - below) / (2 * STEP))
        return np.concatenate(slopes)

    def information(self, theta: np.ndarray, blocks: Blocks[Rows]) -> np.ndarray:
        """Minus the Hessian, with each coordinate measured in its ``units``."""

        def gradients(thetas: list[np.ndarray]) -> np.ndarray:
            return np.array([gradient for _, gradient in self.scores(thetas, blocks)]) * self.units

        hessian = self.differentiate(gradients, theta)
        return -(hessian + hessian.T) / 2


def _statistics(expect: Callable[..., tuple[Stats, Any]], params: Params, rows: Rows) -> Stats:
    return expect(params, rows)[0]
