"""The E step of any mixture (PRML 9.56, 14.37), over the rows of its components.

Parameters are a tuple of 2-D arrays with the classes on their first axis. The first holds the
gate's logits over its Q inputs, of which the first is 1.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from bayes_models.numerics import primitives as fast
from bayes_models.numerics.portable import portable

type Arrays = tuple[np.ndarray, ...]


class ComponentRows[S, Kept](Protocol):
    """A block of rows as one component works on them: a ``@portable`` named tuple.

    ``weighted`` (K, n) are the responsibilities times the rows' weights.
    """

    def log_density(self, params: Arrays) -> tuple[np.ndarray, Kept]:
        """A new (K, n) array, and whatever is worth keeping for the two methods below."""

    def statistics(self, weighted: np.ndarray, kept: Kept) -> S:
        """The sums over rows that the M step needs."""

    def slopes(self, params: Arrays, weighted: np.ndarray, kept: Kept) -> Sequence[np.ndarray]:
        """The gradient of the weighted log density: an array like each parameter."""


class Placed(NamedTuple):
    """A component's rows, and the span of its parameters among the mixture's."""

    rows: ComponentRows
    start: int
    stop: int


class Rows(NamedTuple):
    """``weights`` and ``gate_inputs`` belong to the independent units. With groups these are the
    runs of rows that ``bounds`` delimits, and ``row_weights`` count the rows within them."""

    parts: tuple[Placed, ...]
    weights: np.ndarray
    gate_inputs: np.ndarray  # (Q, units), or (1, 1)
    bounds: np.ndarray
    row_weights: np.ndarray

    @property
    def weight_of_each_row(self) -> np.ndarray:
        return self.row_weights if len(self.bounds) else self.weights

    def reweighted(self, each: np.ndarray) -> Rows:
        return self._replace(row_weights=each) if len(self.bounds) else self._replace(weights=each)


class GateStats(NamedTuple):
    """Sums over units of the inputs, weighted by responsibility and by the gate's own share."""

    assigned: np.ndarray
    expected: np.ndarray
    curvature: np.ndarray


class Stats(NamedTuple):
    log_likelihood: float
    n_obs: float
    gate: GateStats
    components: tuple


class Membership(NamedTuple):
    responsibilities: np.ndarray
    log_density: np.ndarray
    shares: np.ndarray


@portable
def _evaluate(part: Placed, params: list) -> tuple:
    own = params[part.start : part.stop]  # numba can slice a list, but not a tuple, at run time
    log_density, kept = part.rows.log_density(own)  # type: ignore[arg-type]
    return log_density, part.rows, own, kept


@portable
def _add_density(found: tuple, total: np.ndarray) -> np.ndarray:
    return fast.add_into(total, found[0])


@portable
def _statistics(found: tuple, weighted: np.ndarray) -> object:
    return found[1].statistics(weighted, found[3])


@portable
def bayes_rule(params: Arrays, rows: Rows) -> tuple[Membership, tuple]:
    """Each unit's membership, and what each component found on the way."""
    found = fast.each(_evaluate, rows.parts, list(params))
    joint, scores = found[0][0], params[0] @ rows.gate_inputs
    fast.each(_add_density, found[1:], joint)
    if len(rows.bounds):
        joint = fast.sum_segments(fast.scale_columns(joint, rows.row_weights), rows.bounds)
    if len(rows.gate_inputs) == 1:
        joint = fast.add_column(joint, scores.ravel())
    else:
        joint = fast.add_into(joint, scores)
    responsibilities, log_total = fast.softmax(joint)
    shares, log_normaliser = fast.softmax(scores)
    return Membership(responsibilities, log_total - log_normaliser, shares), found


@portable
def weigh(params: Arrays, rows: Rows) -> tuple[float, Arrays, np.ndarray, tuple]:
    (responsibilities, log_density, shares), found = bayes_rule(params, rows)
    weighted, inputs = fast.scale_columns(responsibilities, rows.weights), rows.gate_inputs
    if len(inputs) == 1:
        assigned = fast.row_sums(weighted).reshape(-1, 1)  # 9.57
        expected = shares * assigned.sum()
    else:
        assigned = weighted @ inputs.T
        expected = fast.scale_columns(shares, rows.weights) @ inputs.T
    if len(rows.bounds):
        weighted = fast.scale_columns(fast.repeat_segments(weighted, rows.bounds), rows.row_weights)
    return fast.dot(rows.weights, log_density), (assigned, expected, shares), weighted, found


@portable
def expect(params: Arrays, rows: Rows) -> tuple[float, Arrays, tuple]:
    """The log-likelihood; the gate's two sums and its shares; each component's statistics."""
    log_likelihood, gate, weighted, found = weigh(params, rows)
    return log_likelihood, gate, fast.each(_statistics, found, weighted)
