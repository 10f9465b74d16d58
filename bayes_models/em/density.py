"""A model's log density over one unconstrained vector, with its gradient from the E step.

By Fisher's identity the expected statistics are the log-likelihood's exact gradient. Standard
errors, the Laplace preconditioner and NUTS all draw on that one derivation.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Literal, NamedTuple, Protocol

import numpy as np

from bayes_models.em.climb import Params, Rows, evaluate
from bayes_models.inputs.blocks import Blocks

type Score = tuple[float, np.ndarray]  # a log density, up to a constant, and its gradient
# The likelihood alone; with the priors; with the priors and the Jacobian of the coordinates.
type Target = Literal["ml", "map", "posterior"]

_STEP = 1e-4  # of a unit: the error of a central difference is then near that of rounding
_POINTS_PER_PASS = 64  # bounds the memory of their statistics


class Kernel[P: Params, R: Rows, Totals](Protocol):
    """A ``@portable`` named tuple of the constants that a density needs."""

    def unpack(self, theta: np.ndarray) -> P: ...

    def expect(self, params: P, rows: R) -> Totals:
        """Sums over the rows, which add across blocks."""

    def score(self, theta: np.ndarray, params: P, totals: Totals) -> Score: ...


class Problem(NamedTuple):
    """A density as a sampler gets it. The sampler moves x, and the density is at
    ``center + root @ x``, or at ``center + scale * x`` if ``root`` is empty."""

    kernel: Kernel
    rows: Rows
    center: np.ndarray
    scale: np.ndarray
    root: np.ndarray


@dataclass(frozen=True)
class Density[P: Params]:
    """Coordinates around a fit.

    Attributes
    ----------
    origin : the fit in these coordinates.
    units : roughly how far one row can move each coordinate.
    to_params : turns the kernel's parameters into the model's.
    symmetries : columns along which no reported quantity changes.
    is_curved : whether the posterior lies along curved ridges, where a Laplace approximation
        misleads the sampler.
    """

    kernel: Kernel
    origin: np.ndarray
    units: np.ndarray
    to_params: Callable[..., P] = lambda params: params
    symmetries: np.ndarray | None = None
    is_curved: bool = False

    def params_at(self, theta: np.ndarray) -> P:
        return self.to_params(self.kernel.unpack(theta))

    def scores(self, thetas: Sequence[np.ndarray], blocks: Blocks[Rows]) -> list[Score]:
        """In one pass."""
        points = [self.kernel.unpack(theta) for theta in thetas]
        totals = evaluate(self.kernel.expect, points, blocks)
        return list(map(self.kernel.score, thetas, points, totals, strict=True))

    def differentiate(self, function: Callable[[list], np.ndarray], at: np.ndarray) -> np.ndarray:
        """Central differences per unit of each coordinate, of shape (coordinates, outputs)."""
        slopes = []
        for indices in batched(range(len(at)), _POINTS_PER_PASS, strict=False):
            steps = np.zeros((len(indices), len(at)))
            steps[np.arange(len(indices)), indices] = _STEP * self.units[list(indices)]
            above, below = np.split(function([*(at + steps), *(at - steps)]), 2)
            slopes.append((above - below) / (2 * _STEP))
        return np.concatenate(slopes)

    def information(self, theta: np.ndarray, blocks: Blocks[Rows]) -> np.ndarray:
        """Minus the Hessian, with each coordinate measured in its ``units``."""

        def gradients(thetas: list[np.ndarray]) -> np.ndarray:
            return np.array([gradient for _, gradient in self.scores(thetas, blocks)]) * self.units

        hessian = self.differentiate(gradients, theta)
        return -(hessian + hessian.T) / 2
