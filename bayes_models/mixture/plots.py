"""Figures that any mixture can use: class profiles, image tiles, and the gate."""

from collections.abc import Callable, Sequence
from math import isqrt
from textwrap import fill

import numpy as np
from matplotlib.colors import Colormap, LinearSegmentedColormap
from scipy import special

from bayes_models.inputs.predictors import Predictors
from bayes_models.mixture.classes import Classes
from bayes_models.report import style
from bayes_models.report.style import colour, interval, plain
from bayes_models.support.aliases import Axes, Figure

_MOST_ENTRIES, _MOST_CLASSES, _MOST_IN_ONE_PANEL = 24, 30, 4  # that stay legible on one page
_LEAST_SIDE = 8  # of an image; a smaller square number of items is likelier a questionnaire
_ALIKE_BELOW = 1.2  # cells one row apart differ by under this many variances; unrelated ones by 2


def class_titles(classes: Classes, most: int = _MOST_CLASSES, stacked_at: int = 0) -> list[str]:
    """With ``stacked_at``, a name is wrapped at so many characters and its share goes below."""
    pairs = list(zip(*classes, strict=True))[:most]
    if stacked_at:
        return [f"{fill(plain(a, 2 * stacked_at), stacked_at)}\n({b:.1%})" for a, b in pairs]
    return [f"{plain(name, 24)} ({weight:.1%})" for name, weight in pairs]


def plot_profiles(
    sampled: np.ndarray,
    labels: Sequence[str] | np.ndarray,
    quantity: str,
    classes: Classes,
    gate_panel: Callable[[Axes], None] | None,
) -> Figure:
    """The entries of ``sampled`` (draws, K, entries) on which the classes differ most."""
    estimate, titles, weights = sampled.mean(axis=0), class_titles(classes), classes.weights
    is_share = quantity == "probability"
    spread = weights @ (estimate - weights @ estimate) ** 2
    most = _MOST_ENTRIES if len(titles) <= 10 else _MOST_ENTRIES // 2
    shown = np.sort(np.argsort(-spread, kind="stable")[:most])
    bounds, place = interval(sampled[:, :, shown]), np.arange(len(shown))
    quantity += f" ({len(shown)} most telling of {len(spread)})" * (len(shown) < len(spread))
    if len(titles) > _MOST_IN_ONE_PANEL:
        height = 0.8 + 0.17 * len(shown)
        figure, axes = style.panel_grid(len(titles), 5, height, sharey=True, sharex=not is_share)
        for k, (ax, title) in enumerate(
            zip(axes, class_titles(classes, stacked_at=14), strict=True)
        ):
            ax.barh(place, estimate[k, shown], color=colour(k), alpha=0.75)
            ax.hlines(place, *bounds[:, k], color="black", lw=1)
            ax.set_title(title, fontsize=9)
            if is_share:
                ax.set(xlim=(0, 1), xticks=[0, 1])
        figure.supxlabel(quantity, fontsize=10)
    else:
        heights = [1 + len(shown) * (0.14 + 0.06 * len(titles))] + [2.3] * bool(gate_panel)
        figure, axes = style.new_figure(sum(heights), len(heights), height_ratios=heights)
        for k, title in enumerate(titles):
            offset = place + 0.7 * ((k + 0.5) / len(titles) - 0.5)
            axes[0].hlines(offset, *bounds[:, k], color=colour(k), lw=1.8)
            axes[0].plot(estimate[k, shown], offset, "osD^"[k], color=colour(k), ms=5, label=title)
        limits = (-0.02, 1.02) if is_share else axes[0].get_xlim()
        axes[0].hlines(place[1:] - 0.5, *limits, color=style.LIGHT, lw=0.6)
        axes[0].set(xlim=limits, xlabel=quantity)
        style.legend_above(figure, axes[0])
        if gate_panel:
            gate_panel(axes[1])
    axes[0].set_yticks(place, [plain(labels[index], 34) for index in shown])
    axes[0].set_ylim(len(shown) - 0.5, -0.5)
    return figure


def image_side(estimate: np.ndarray) -> int:
    """The side of the square image whose pixels these (K, entries) are, or 0."""
    side = isqrt(estimate.shape[1])
    if side < _LEAST_SIDE or side * side != estimate.shape[1]:
        return 0
    below = np.mean((estimate[:, side:] - estimate[:, :-side]) ** 2)
    return side if below < _ALIKE_BELOW * estimate.var(axis=1).mean() else 0


def plot_tiles(sampled: np.ndarray, classes: Classes, side: int) -> Figure:
    """With draws, a grey tile of posterior standard deviations stands beside each class."""
    means, sds = sampled.mean(axis=0), sampled.std(axis=0)
    tiles: list[tuple[np.ndarray, Colormap | str, float, str]] = []
    for k, title in enumerate(class_titles(classes, stacked_at=14)):
        shades = LinearSegmentedColormap.from_list("class", ["white", colour(k)])
        tiles.append((means[k], shades, 1.0, title))
        tiles += [(sds[k], "Greys", sds.max(), f"sd, to {sds.max():.2f}")] * (len(sampled) > 1)
    n_columns = min(5 + (len(sampled) > 1), len(tiles))
    figure, axes = style.panel_grid(len(tiles), n_columns, min(7 / n_columns, 2.4) + 0.4)
    for (values, palette, top, words), ax in zip(tiles, axes, strict=True):
        ax.imshow(values.reshape(side, side), cmap=palette, vmin=0, vmax=top)
        ax.set_title(words, fontsize=9)
        ax.set_axis_off()
    return figure


def plot_gate(
    terms: Predictors,
    classes: Sequence[str],
    logits: np.ndarray,
    rows: np.ndarray | None,
    name: str | None,
) -> Figure:
    figure, (ax,) = style.new_figure(3.2)
    draw_gate(terms, classes, logits[None], rows, name, ax)
    style.legend_above(figure, ax)
    return figure


def draw_gate(
    terms: Predictors,
    classes: Sequence[str],
    draws: np.ndarray,
    rows: np.ndarray | None,
    name: str | None,
    ax: Axes,
) -> None:
    """Class probabilities against one covariate, over its range in ``rows``; the others stay at
    their means."""
    position = (terms.axis() or 0) if name is None else terms.columns.names.index(name)
    grid, thinned = terms.grid(position, rows), draws[:: -(-len(draws) // style.MOST_CURVES)]
    sampled = special.softmax(thinned @ terms.design(terms.terms_along(position, grid)), axis=1)
    shares, (low, high) = sampled.mean(axis=0), interval(sampled)
    for k, share in enumerate(shares):
        if terms.levels[position]:
            place = grid + 0.5 * (k + 0.5) / len(shares) - 0.25
            ax.plot(place, share, "o", color=colour(k))
            ax.vlines(place, low[k], high[k], color=colour(k))
        else:
            ax.plot(grid, share, color=colour(k))
            ax.fill_between(grid, low[k], high[k], color=colour(k), alpha=0.2, lw=0)
        ax.lines[-1].set_label(plain(classes[k]))
    label_axis(ax, terms, position)
    ax.set(ylabel="probability", ylim=(-0.03, 1.03))


def label_axis(ax: Axes, terms: Predictors, position: int) -> None:
    if levels := [plain(level, 14) for level in terms.levels[position]]:
        ax.set_xticks(range(len(levels)), levels, rotation=90 * (len(levels) > 5))
    ax.set_xlabel(plain(terms.label(position), 60))
