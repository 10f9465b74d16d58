"""The E and M steps for classes of independent items.

The levels of all items lie side by side on one axis of length L, and a row is its indicator
vector over that axis. A binary item is an item of two levels. A missing cell sets no indicator,
which marginalises it exactly.
"""

from typing import Any, NamedTuple

import numpy as np

from bayes_models.families.gates import (
    LEAST_COUNT,
    GatePrior,
    GateStats,
    Membership,
    gate_stats,
    mix,
    score_gate,
    unpack_gate,
    update_gate,
    with_curvature,
)
from bayes_models.numerics.primitives import (
    concatenate,
    portable,
    repeat_segments,
    scale_columns,
    sum_segments,
)


class Params(NamedTuple):
    gate: np.ndarray  # (K, Q)
    probabilities: np.ndarray  # (K, L)


class Rows(NamedTuple):
    indicators: Any  # (L, n): an array, or PackedIndicators
    weights: np.ndarray
    gate_inputs: np.ndarray


class Stats(NamedTuple):
    log_likelihood: float
    n_obs: float
    gate: GateStats
    level_counts: np.ndarray  # (K, L)


class Setup(NamedTuple):
    """``bounds`` delimit the items. Each item's first logit is 0 and the others are ``free``;
    ``slots`` gives every logit's place in the free ones, after a leading zero."""

    gate: GatePrior
    bounds: np.ndarray
    pseudo_counts: np.ndarray  # (K, L)
    free: np.ndarray
    slots: np.ndarray


@portable
def membership(params: Params, rows: Rows) -> Membership:
    log_components = np.log(params.probabilities) @ rows.indicators  # 9.48
    return mix(params.gate, rows.gate_inputs, log_components)  # 9.51, 9.56


@portable
def expect(params: Params, rows: Rows) -> tuple[Stats, np.ndarray]:
    responsibilities, log_density, shares = membership(params, rows)
    weighted = scale_columns(responsibilities, rows.weights)
    gate = gate_stats(weighted, shares, rows.gate_inputs, rows.weights)  # 9.57
    level_counts = weighted @ rows.indicators.T  # 9.58
    return Stats(rows.weights @ log_density, rows.weights.sum(), gate, level_counts), shares


def e_step(params: Params, rows: Rows) -> Stats:
    stats, shares = expect(params, rows)
    return stats._replace(gate=with_curvature(stats.gate, shares, rows.gate_inputs, rows.weights))


def m_step(params: Params, stats: Stats, setup: Setup) -> Params:
    counts = stats.level_counts + setup.pseudo_counts + LEAST_COUNT  # exercise 9.18
    gate = update_gate(params.gate, stats.gate, setup.gate)  # 9.60
    return Params(gate, counts / item_totals(counts, setup.bounds))  # 9.59


@portable
def item_totals(values: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Each item's sum, repeated for every one of its levels."""
    return repeat_segments(sum_segments(values, bounds), bounds)


@portable
def level_penalty(params: Params, setup: Setup) -> float:
    return setup.pseudo_counts.ravel() @ np.log(params.probabilities).ravel()


@portable
def unpack(theta: np.ndarray, setup: Setup) -> Params:
    gate, logits = unpack_gate(theta, setup.gate)
    odds = np.exp(concatenate((np.zeros(1), logits))[setup.slots]).reshape(len(gate), -1)
    return Params(gate, odds / item_totals(odds, setup.bounds))


@portable
def score(
    theta: np.ndarray, params: Params, stats: Stats, setup: Setup
) -> tuple[float, np.ndarray]:
    gate_value, gate_slope = score_gate(params.gate, stats.gate, setup.gate)
    counts = stats.level_counts + setup.pseudo_counts
    slope = counts - params.probabilities * item_totals(counts, setup.bounds)
    value = stats.log_likelihood + gate_value + level_penalty(params, setup)
    return value, concatenate((gate_slope, slope.ravel()[setup.free]))
