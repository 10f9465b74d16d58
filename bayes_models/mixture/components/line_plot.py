"""The lines over the points, coloured by responsibility, and the gate below them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from matplotlib.colors import to_rgb

from bayes_models.inputs.predictors import Predictors
from bayes_models.mixture.component import Scene
from bayes_models.mixture.plots import class_titles, label_axis
from bayes_models.numerics.tuples import unstack
from bayes_models.report.style import MOST_CURVES, colour, interval, legend_above, new_figure, plain
from bayes_models.support.aliases import Figure


class Response(NamedTuple):
    """``lines`` and ``y`` are on the scale of the linear predictor, from which ``shown`` leads."""

    lines: Callable[[np.ndarray, np.ndarray], np.ndarray]
    shown: Callable[[np.ndarray], np.ndarray]
    y: np.ndarray
    name: str


def plot_lines(scene: Scene, predictors: Predictors, response: Response) -> Figure:
    """Against the first numeric predictor, with every other one held fixed."""
    (lines, shown, y, name), heights = response, [4.0] + [1.9] * bool(scene.draw_gate)
    figure, axes = new_figure(sum(heights), len(heights), height_ratios=heights)
    ax, coef, position = axes[0], scene.draws[0].mean(axis=0), predictors.axis() or 0
    grid = predictors.grid(position, scene.cells.terms if scene.cells else None)
    along = predictors.terms_along(position, grid)
    sampled = [lines(each[0], along) for each in unstack(scene.draws, MOST_CURVES)]
    titles = class_titles(scene.classes, len(coef))
    low, high = shown(interval(np.array(sampled)))
    for k, line in enumerate(shown(lines(coef, along))):
        ax.plot(grid, line, color=colour(k), lw=2, label=titles[k])
        ax.fill_between(grid, low[k], high[k], color=colour(k), alpha=0.25, lw=0)
    label_axis(ax, predictors, position)
    by_level = predictors.formula and any(
        predictors.levels[:position] + predictors.levels[position + 1 :]
    )
    held = "\nothers at means or first levels" if by_level else "\nother predictors at their means"
    ax.set_ylabel(plain(name, 44) + held * (len(predictors.columns.names) > 1))
    if scene.cells is not None:
        terms, shares = np.asarray(scene.cells.terms), scene.responsibilities()
        x = predictors.values_on_axis(terms, position)
        elsewhere = lines(coef, terms) - lines(coef, predictors.terms_along(position, x))
        y = shown(y - elsewhere[shares.argmax(axis=1), np.arange(len(x))])
        blend = (shares @ np.array([to_rgb(colour(k)) for k in range(len(coef))])).clip(0, 1)
        ax.scatter(x, y, 18 if len(x) < 600 else 5, blend, alpha=0.7, linewidths=0, rasterized=True)
        least, most = np.nanmin(y), np.nanmax(y)
        margin = 0.08 * (most - least) or 1.0
        ax.set_ylim(least - margin, most + margin)
    legend_above(figure, ax)
    if scene.draw_gate:
        scene.draw_gate(axes[1])
    return figure
