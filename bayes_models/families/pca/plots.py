"""The Hinton diagram of PRML figure 12.14, above the variance of each component."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from bayes_models.families.pca.equations import Params
from bayes_models.numerics.tuples import mean_of
from bayes_models.report.style import GREY, INK, LIGHT, colour, interval, new_figure, plain

if TYPE_CHECKING:
    from bayes_models.families.pca.family import PCAFamily

_MOST_FEATURES = 24
_MOST_COMPONENTS = 14
_CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2


def plot_loadings(family: "PCAFamily", rank: int, draws: Params) -> Figure:
    size, params = min(family.size, _MOST_COMPONENTS), mean_of(draws)
    features = np.sort(
        np.argsort(-(params.loadings**2).sum(axis=0), kind="stable")[:_MOST_FEATURES]
    )
    cell = min(0.34, 5.0 / len(features))
    heights = [len(features) * cell] * bool(size) + [1.8]
    figure, axes = new_figure(sum(heights) + 1.4, len(heights), height_ratios=heights)
    if size:
        _draw_hinton(
            axes[0], family, params.loadings[:size, features], draws.loadings[:, :size, features]
        )
        axes[0].set_yticks(
            range(len(features)), [plain(family.columns.names[index]) for index in features]
        )
        cut = [
            f"{shown} of {whole} {what}"
            for shown, whole, what in [
                (size, family.size, "components"),
                (len(features), family.n_features, "columns"),
            ]
            if shown < whole
        ]
        axes[0].set_title(
            "Loadings" + bool(cut) * f" (the largest {' and '.join(cut)})", loc="left", fontsize=10
        )
    _draw_variances(axes[-1], family, rank, draws, size)
    return figure


def _draw_hinton(ax: Axes, family: "PCAFamily", estimate: np.ndarray, sampled: np.ndarray) -> None:
    """With draws, a loading whose interval includes zero is drawn hollow."""
    low, high = interval(sampled)
    unsure = ((low < 0) & (high > 0)).ravel()
    sides = 0.92 * np.sqrt(np.abs(estimate) / (np.abs(estimate).max() or 1)).ravel()
    centres = np.indices(estimate.shape).reshape(2, -1).T
    edges = np.where(estimate.ravel() > 0, "white", "black")
    squares = centres[:, None] + sides[:, None, None] * _CORNERS
    live = sides > 0
    faces = np.where(unsure, "none", edges)
    ax.add_collection(
        PolyCollection(list(squares[live]), facecolors=faces[live], edgecolors=edges[live], lw=0.8)
    )
    ax.set(
        facecolor=GREY, aspect="equal", anchor="W", xlabel="component", xticks=range(len(estimate))
    )
    ax.set(xlim=(-0.6, len(estimate) - 0.4), ylim=(estimate.shape[1] - 0.4, -0.6))


def _draw_variances(ax: Axes, family: "PCAFamily", rank: int, draws: Params, size: int) -> None:
    lengths = np.linalg.svd(draws.loadings, compute_uv=False)[:, :size] ** 2
    noise = family.scale**2 * np.asarray(draws.noise)
    variances = family.scale**2 * lengths + noise[:, None]
    shades = [colour(j) if j < rank else GREY for j in range(size)]
    lower, upper = interval(variances)
    ax.vlines(range(size), lower, upper, colors=shades, lw=2)
    ax.scatter(range(size), variances.mean(axis=0), 25, shades, zorder=3)
    ax.axhspan(*interval(noise), color=LIGHT, lw=0)
    ax.axhline(noise.mean(), color=INK, ls="--", lw=1, label="noise variance")
    ax.set(yscale="log", xlabel="component", ylabel="variance", xlim=(-0.6, max(size, 1) - 0.4))
    low, high = ax.get_ylim()
    ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,)))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter(NullFormatter())
    ax.xaxis.set_major_locator(MaxNLocator(_MOST_COMPONENTS, integer=True, min_n_ticks=1))
    ax.legend(frameon=False, fontsize=9, loc="upper right")
