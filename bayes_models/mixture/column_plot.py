"""A panel for each column, in the user's units. Importing this module imports matplotlib."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator
from scipy import stats

from bayes_models.inputs.data import MISSING_LEVEL, Cells
from bayes_models.mixture.classes import Classes
from bayes_models.mixture.component import Component
from bayes_models.mixture.equations import Arrays
from bayes_models.mixture.plots import class_titles
from bayes_models.numerics.tuples import mean_of, unstack
from bayes_models.report import style
from bayes_models.report.style import colour, interval, plain
from bayes_models.support.aliases import Axes, Figure
from bayes_models.support.options import own_stream

_MOST_PANELS, _MOST_DRAWS, _N_POINTS = 12, 100, 150
_ROWS_PER_CLASS = 200  # simulated, to find the telling columns and, without data, their ranges
_MOST_BARS = 40  # counts up to so many get a bar each


class Source(NamedTuple):
    """A component with its draws, and any rows with their weights."""

    component: Component
    draws: Arrays
    values: np.ndarray | None
    weights: np.ndarray | None


def plot_columns(
    sources: Sequence[Source],
    order: Sequence[str],
    classes: Classes,
    gate_panel: Callable[[Axes], None] | None,
) -> Figure:
    """The columns on which the classes differ most."""
    weights = classes.weights
    labels, columns = np.arange(len(weights)).repeat(_ROWS_PER_CLASS), {}
    for source in sources:
        simulated = source.component.draw(mean_of(source.draws), None, labels, own_stream(0))
        ranks = stats.rankdata(simulated, axis=0).reshape(len(weights), _ROWS_PER_CLASS, -1)
        for d, name in enumerate(source.component.outcomes):
            columns[name] = ranks[..., d].mean(axis=1).var(), source, d, simulated[:, d]
    telling = sorted(order, key=lambda name: -columns[name][0])[:_MOST_PANELS]
    shown = [name for name in order if name in telling]
    n_panels = len(shown) + bool(gate_panel)
    figure, axes = style.panel_grid(n_panels, 2 if n_panels <= 4 else 3, 2.8 if n_panels < 3 else 2)
    for ax, name in zip(axes, shown, strict=False):
        _, source, d, simulated = columns[name]
        if levels := source.component.levels_of(d):
            _draw_levels(ax, source, d, levels)
        else:
            _draw_density(ax, source, d, simulated, weights)
        ax.set_xlabel(plain(name), fontsize=9)
    if gate_panel:
        gate_panel(axes[-1])
    for k, title in enumerate(class_titles(classes)):
        axes[0].plot([], [], color=colour(k), lw=3, label=title)
    style.legend_above(figure, axes[0])
    if len(shown) < len(order):
        figure.supxlabel(f"The {len(shown)} most telling of {len(order)} columns", fontsize=9)
    return figure


def _densities(source: Source, d: int, grid: np.ndarray) -> np.ndarray:
    """Of shape (draws, K, grid), from rows in which only this column is observed."""
    blank = MISSING_LEVEL if grid.dtype == np.uint8 else np.nan
    values = np.full((len(grid), len(source.component.outcomes)), blank, grid.dtype)
    values[:, d] = grid
    rows = source.component.prepare(Cells(values))
    return np.exp([rows.log_density(each)[0] for each in unstack(source.draws, _MOST_DRAWS)])


def _draw_levels(ax: Axes, source: Source, d: int, levels: Sequence) -> None:
    sampled = _densities(source, d, places := np.arange(len(levels), dtype=np.uint8))
    (low, high), width = interval(sampled), 0.8 / sampled.shape[1]
    for k, chances in enumerate(sampled.mean(axis=0)):
        ax.bar(at := places - 0.4 + (k + 0.5) * width, chances, width, color=colour(k))
        ax.vlines(at, low[k], high[k], color=style.INK, lw=0.8)
    words = [plain(level, 12) for level in levels]
    is_crowded = max(map(len, words)) * len(words) > 22
    ticks = slice(None, None, -(-len(levels) // 12))
    ax.set_xticks(
        places[ticks],
        words[ticks],
        rotation=40 * is_crowded,
        ha="right" if is_crowded else "center",
    )
    ax.set_ylim(0, 1.02)
    ax.set_ylabel("probability in class", fontsize=9)


def _draw_density(
    ax: Axes, source: Source, d: int, simulated: np.ndarray, weights: np.ndarray
) -> None:
    """Each class's density times its weight, so that together they follow the histogram."""
    values, counts = simulated, None
    if source.values is not None and source.weights is not None:
        seen = ~np.isnan(source.values[:, d])
        values, counts = (
            (source.values[seen, d], source.weights[seen]) if seen.any() else (values, None)
        )
    inner = np.quantile(values, [0.01, 0.99])
    low, high = np.clip(inner + np.ptp(inner) * np.array([-0.3, 0.3]), values.min(), values.max())
    grid, edges = np.linspace(low, high, _N_POINTS), np.linspace(low, high + 1e-9, 26)
    if is_discrete := source.component.is_discrete:
        grid, step = np.unique(grid.round()), -(-(high - low + 1) // _MOST_BARS)
        edges = np.arange(grid[0] - 0.5, grid[-1] + step, step)
        ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    sampled = _densities(source, d, grid) * weights[:, None]
    (lower, upper), curves = interval(sampled), sampled.mean(axis=0)
    top = curves.max()
    if counts is not None:
        heights = np.histogram(values, edges, weights=counts)[0] / counts.sum() / np.diff(edges)
        ax.stairs(heights, edges, fill=True, color=style.LIGHT)
        top = np.clip(top, heights.max(), 2.5 * heights.max())
    for k, curve in enumerate(curves):
        ax.plot(
            grid,
            curve,
            color=colour(k),
            marker="." if is_discrete and len(grid) <= _MOST_BARS else "",
        )
        ax.fill_between(grid, lower[k], upper[k], color=colour(k), alpha=0.25, lw=0)
    ax.set(yticks=[], ylim=(0, 1.08 * top))
    ax.spines["left"].set_visible(False)
