"""Component probability against one covariate, for any softmax gate."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy import special

from bayes_models.families.gates import Gate
from bayes_models.inputs.data import Data
from bayes_models.options import check_choice
from bayes_models.report.style import colour, interval, legend_above, new_figure, plain


def plot_gate(gate: Gate, logits: np.ndarray, data: Data | None, covariate: str | None) -> Figure:
    if gate.terms is None:
        raise ValueError("The weights are constant: this model has no covariates to plot against.")
    names = gate.terms.columns.names
    check_choice("covariate", covariate, [None, *names])
    figure, (ax,) = new_figure(3.2)
    draw_gate(ax, gate, logits[None], data, None if covariate is None else names.index(covariate))
    legend_above(figure, ax)
    return figure


def draw_gate(
    ax: Axes,
    gate: Gate,
    draws: np.ndarray,
    data: Data | None,
    position: int | None = None,
) -> None:
    """Other covariates stay at their means."""
    terms = gate.terms
    assert terms is not None
    position = (terms.axis() or 0) if position is None else position
    levels = terms.levels[position]
    grid = terms.grid(position, None if data is None else data.covariates)
    inputs = terms.design(terms.terms_along(position, grid))
    sampled = special.softmax(draws[:: -(-len(draws) // 500)] @ inputs, axis=1)
    shares, (low, high) = sampled.mean(axis=0), interval(sampled)
    for k, share in enumerate(shares):
        if levels:
            place = grid + 0.5 * (k + 0.5) / len(shares) - 0.25
            ax.plot(place, share, "o", color=colour(k))
            ax.vlines(place, low[k], high[k], color=colour(k))
        else:
            ax.plot(grid, share, color=colour(k))
            ax.fill_between(grid, low[k], high[k], color=colour(k), alpha=0.2, lw=0)
        ax.lines[-1].set_label(f"component {k}")
    if levels:
        ax.set_xticks(grid, [plain(level, 14) for level in levels], rotation=90 * (len(levels) > 5))
    ax.set(
        xlabel=plain(terms.columns.names[position], 60), ylabel="probability", ylim=(-0.03, 1.03)
    )
