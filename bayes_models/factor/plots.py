"""The Hinton diagram of PRML figure 12.14, above the variance of each component."""

from collections.abc import Sequence

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from bayes_models.factor.equations import Params
from bayes_models.report.style import GREY, INK, LIGHT, colour, interval, new_figure, plain
from bayes_models.support.aliases import Axes, Figure

_MOST_FEATURES, _MOST_COMPONENTS = 24, 14  # that stay legible on one page
_CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) / 2


def plot_loadings(draws: Params, names: Sequence[str], scale: float, rank: int) -> Figure:
    loadings = draws.loadings.mean(axis=0)
    size = min(len(loadings), _MOST_COMPONENTS)
    shown = np.sort(np.argsort(-(loadings**2).sum(axis=0), kind="stable")[:_MOST_FEATURES])
    heights = [len(shown) * min(0.34, 5.0 / len(shown))] * bool(size) + [1.8]
    figure, axes = new_figure(sum(heights) + 1.4, len(heights), height_ratios=heights)
    if size:
        _draw_hinton(axes[0], loadings[:size, shown], draws.loadings[:, :size, shown])
        axes[0].set_yticks(range(len(shown)), [plain(names[index]) for index in shown])
        counts = [(size, len(loadings), "components"), (len(shown), len(names), "columns")]
        cut = " and ".join(f"{n} of {whole} {what}" for n, whole, what in counts if n < whole)
        axes[0].set_title("Loadings" + bool(cut) * f" (the largest {cut})", loc="left", fontsize=10)
    _draw_variances(axes[-1], scale, rank, draws, size)
    return figure


def _draw_hinton(ax: Axes, estimate: np.ndarray, sampled: np.ndarray) -> None:
    """With draws, a loading whose interval includes zero is drawn hollow."""
    low, high = interval(sampled)
    unsure = ((low < 0) & (high > 0)).ravel()
    sides = 0.92 * np.sqrt(np.abs(estimate) / (np.abs(estimate).max() or 1)).ravel()
    centres = np.indices(estimate.shape).reshape(2, -1).T
    edges = np.where(estimate.ravel() > 0, "white", "black")
    squares = centres[:, None] + sides[:, None, None] * _CORNERS
    live, faces = sides > 0, np.where(unsure, "none", edges)
    paint: dict = {"facecolors": faces[live], "edgecolors": edges[live], "lw": 0.8}
    ax.add_collection(PolyCollection(list(squares[live]), **paint))
    ax.set(facecolor=GREY, aspect="equal", anchor="W", xlabel="component")
    ax.set_xticks(range(len(estimate)))
    ax.set(xlim=(-0.6, len(estimate) - 0.4), ylim=(estimate.shape[1] - 0.4, -0.6))


def _draw_variances(ax: Axes, scale: float, rank: int, draws: Params, size: int) -> None:
    lengths = np.linalg.svd(draws.loadings, compute_uv=False)[:, :size] ** 2
    noise = scale**2 * np.asarray(draws.noise)
    variances = scale**2 * lengths + noise[:, None]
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
