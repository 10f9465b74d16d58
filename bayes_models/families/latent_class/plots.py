"""Class profiles, or image tiles when the items are the pixels of a square image."""

from math import isqrt
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from bayes_models.families.gate_plot import draw_gate
from bayes_models.families.latent_class.equations import Params
from bayes_models.inputs.data import Data
from bayes_models.report.style import (
    LIGHT,
    colour,
    interval,
    legend_above,
    new_figure,
    panel_grid,
    plain,
)

if TYPE_CHECKING:
    from bayes_models.families.latent_class.family import CategoricalFamily

_MOST_RESPONSES = 24
_MOST_CLASSES = 30
_MOST_IN_ONE_PANEL = 4


def plot_classes(
    family: "CategoricalFamily",
    weights: np.ndarray,
    draws: Params,
    data: Data | None,
) -> Figure:
    sampled = family.shown(draws.probabilities)
    estimate = sampled.mean(axis=0)
    titles = [f"class {k} ({weight:.1%})" for k, weight in enumerate(weights[:_MOST_CLASSES])]
    if side := _image_side(family, estimate):
        return _tiles(estimate, sampled, titles, side)

    spread = weights @ (estimate - weights @ estimate) ** 2
    most = _MOST_RESPONSES if len(titles) <= 10 else _MOST_RESPONSES // 2
    shown = np.sort(np.argsort(-spread, kind="stable")[:most])
    labels = [plain(label, 34) for label in family.shown(np.array(family.responses))[shown]]
    bounds = interval(sampled[:, :, shown])
    which = f" ({len(shown)} most telling of {len(spread)})" if len(shown) < len(spread) else ""
    place = np.arange(len(shown))
    if len(titles) > _MOST_IN_ONE_PANEL:
        figure, axes = panel_grid(len(titles), 5, 0.8 + 0.17 * len(shown), sharey=True)
        for k, (ax, title) in enumerate(zip(axes, titles, strict=True)):
            ax.barh(place, estimate[k, shown], color=colour(k), alpha=0.75)
            ax.hlines(place, *bounds[:, k], color="black", lw=1)
            ax.set(xlim=(0, 1), xticks=[0, 1])
            ax.set_title(title.replace(" (", "\n("), fontsize=9)
        figure.supxlabel(f"probability{which}", fontsize=10)
    else:
        heights = [1 + len(shown) * (0.14 + 0.06 * len(titles))] + [2.3] * bool(family.gate.terms)
        figure, axes = new_figure(sum(heights), len(heights), height_ratios=heights)
        for k, title in enumerate(titles):
            offset = place + 0.7 * ((k + 0.5) / len(titles) - 0.5)
            axes[0].hlines(offset, *bounds[:, k], color=colour(k), lw=1.8)
            axes[0].plot(estimate[k, shown], offset, "osD^"[k], color=colour(k), ms=5, label=title)
        axes[0].hlines(place[1:] - 0.5, -0.02, 1.02, color=LIGHT, lw=0.6)
        axes[0].set(xlim=(-0.02, 1.02), xlabel=f"probability{which}")
        legend_above(figure, axes[0])
        if family.gate.terms:
            draw_gate(axes[1], family.gate, draws.gate, data)
    axes[0].set_yticks(place, labels)
    axes[0].set_ylim(len(shown) - 0.5, -0.5)
    return figure


def _image_side(family: "CategoricalFamily", estimate: np.ndarray) -> int:
    """The side of the image, or 0. In an image, cells one row apart are alike."""
    n_items = len(family.sizes)
    side = isqrt(n_items)
    if side < 8 or side * side != n_items or estimate.shape[1] != n_items:
        return 0
    below = np.mean((estimate[:, side:] - estimate[:, :-side]) ** 2)
    return side if below < 1.2 * estimate.var(axis=1).mean() else 0


def _tiles(estimate: np.ndarray, sampled: np.ndarray, titles: list[str], side: int) -> Figure:
    """With draws, a grey tile of posterior standard deviations stands beside each class."""
    sds = sampled.std(axis=0) if len(sampled) > 1 else None
    n_tiles = len(titles) * (1 if sds is None else 2)
    n_columns = 5 if sds is None else 6
    figure, axes = panel_grid(n_tiles, n_columns, min(7 / min(n_tiles, n_columns), 2.4) + 0.1)
    tiles = iter(axes)
    for k, title in enumerate(titles):
        shades = LinearSegmentedColormap.from_list("class", ["white", colour(k)])
        layers = [(estimate[k], shades, 1.0, title)]
        if sds is not None:
            layers.append((sds[k], "Greys", sds.max(), f"sd, to {sds.max():.2f}"))  # type: ignore[arg-type]
        for (values, palette, top, words), ax in zip(layers, tiles, strict=False):
            ax.imshow(values.reshape(side, side), cmap=palette, vmin=0, vmax=top)
            ax.set_title(words, fontsize=9)
            ax.set_axis_off()
    return figure
