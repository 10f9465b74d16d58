"""The lines over the points, coloured by responsibility, and the gate below them."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from bayes_models.families.gate_plot import draw_gate
from bayes_models.families.regression.equations import Params
from bayes_models.inputs.data import Data
from bayes_models.numerics.tuples import mean_of, unstack
from bayes_models.report.style import colour, interval, legend_above, new_figure, plain

if TYPE_CHECKING:
    from bayes_models.families.regression.family import RegressionFamily


def plot_lines(
    family: "RegressionFamily",
    weights: np.ndarray,
    draws: Params,
    data: Data | None,
) -> Figure:
    """Against the first numeric predictor, with every other term at its mean."""
    heights = [4.0] + [1.9] * bool(family.gate.terms)
    figure, axes = new_figure(sum(heights), len(heights), height_ratios=heights)
    ax, predictors, params = axes[0], family.predictors, mean_of(draws)
    position = predictors.axis() or 0
    grid = predictors.grid(position, None if data is None else data.values)
    along = Data(predictors.terms_along(position, grid), np.ones(len(grid)))
    low, high = interval(np.array([family.means(each, along) for each in unstack(draws, 500)]))
    for k, line in enumerate(family.means(params, along)):
        ax.plot(grid, line, color=colour(k), lw=2, label=f"component {k} ({weights[k]:.1%})")
        ax.fill_between(grid, low[k], high[k], color=colour(k), alpha=0.25, lw=0)
    if levels := predictors.levels[position]:
        ax.set_xticks(grid, [plain(level, 14) for level in levels], rotation=90 * (len(levels) > 5))
    adjusted = len(predictors.columns.names) > 1
    ax.set(
        xlabel=plain(predictors.columns.names[position], 60),
        ylabel=plain(family.y_name) + adjusted * ", other predictors at their means",
    )
    if data is not None:
        _draw_points(ax, family, params, data, position)
    legend_above(figure, ax)
    if family.gate.terms:
        draw_gate(axes[1], family.gate, draws.gate, data)
    return figure


def _draw_points(
    ax: Axes, family: "RegressionFamily", params: Params, data: Data, position: int
) -> None:
    responsibilities = family.row_responsibilities(params, data)
    x = family.predictors.values_on_axis(data.values, position)
    along = data._replace(values=family.predictors.terms_along(position, x))
    elsewhere = family.means(params, data) - family.means(params, along)
    y = data.y - elsewhere[responsibilities.argmax(axis=1), np.arange(data.n_rows)]
    blend = responsibilities @ np.array([to_rgb(colour(k)) for k in range(family.n_components)])
    size = 18 if data.n_rows < 600 else 5
    ax.scatter(x, y, size, blend.clip(0, 1), alpha=0.7, linewidths=0, rasterized=True)
    margin = 0.08 * np.ptp(y) or 1.0
    ax.set_ylim(y.min() - margin, y.max() + margin)
