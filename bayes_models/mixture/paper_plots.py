"""Stacked bars of answers, and estimates by class. Importing this module imports matplotlib."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.ticker import LogLocator, MaxNLocator

from bayes_models.mixture.classes import Classes
from bayes_models.mixture.plots import class_titles
from bayes_models.report import style
from bayes_models.report.style import colour, plain
from bayes_models.support.aliases import Figure

_MOST_ITEMS, _MOST_CLASSES, _MOST_TERMS = 30, 12, 30  # that stay legible on one page


def _by_scale(items: Mapping[str, pd.DataFrame]) -> dict[tuple, list[str]]:
    """An item that lacks some of another's levels is on its scale."""
    scales = dict[tuple, list[str]]()
    longest_first = sorted((tuple(a.index) for a in items.values()), key=len, reverse=True)
    for name, table in items.items():
        own = next(scale for scale in longest_first if set(table.index) <= set(scale))
        scales.setdefault(own, []).append(name)
    return scales


def plot_likert(items: Mapping[str, pd.DataFrame], classes: Classes, may_cut: bool) -> Figure:
    """Each of the ``items`` is a table of (levels, classes). A band of panels for each scale."""
    telling = sorted(items, key=lambda name: -items[name].var(axis=1).sum())
    shown = {a: items[a] for a in items if not may_cut or a in telling[:_MOST_ITEMS]}
    scales, n_shown = _by_scale(shown), min(len(classes.names), _MOST_CLASSES)
    n_columns = n_shown if n_shown <= 6 else -(-n_shown // 2)
    titles = class_titles(classes, n_shown, 66 // n_columns)
    n_rows = -(-len(titles) // n_columns)
    heights = [
        n_rows * (0.75 + 0.22 * len(names)) + 0.25 * -(-len(scale) // 6)
        for scale, names in scales.items()
    ]
    figure = style.blank_figure(sum(heights) + 0.25)
    bands = figure.subfigures(len(scales), squeeze=False, height_ratios=heights)[:, 0]
    for band, (scale, names) in zip(bands, scales.items(), strict=True):
        axes = list(band.subplots(n_rows, n_columns, sharey=True, squeeze=False).flat)
        shares = np.array(
            [items[name].reindex(pd.Index(scale, object)).fillna(0) for name in names]
        )
        shades = colormaps["RdBu"](np.linspace(0.1, 0.9, len(scale)))
        shades[shades[:, :3].min(axis=1) > 0.93] = 0.85, 0.85, 0.85, 1  # the middle is not white
        for k, (ax, title) in enumerate(zip(axes, titles, strict=False)):
            lefts = shares[..., k].cumsum(axis=1) - shares[..., k]
            for level, width, left, shade in zip(
                scale, shares[..., k].T, lefts.T, shades, strict=True
            ):
                ax.barh(range(len(names)), width, 0.8, left, color=shade, label=plain(level, 20))
            ax.set_title(title, fontsize=9)
            style.tidy(ax).set(xlim=(0, 1), xticks=[0, 0.5, 1], xticklabels=["0", "½", "1"])
        for spare in axes[len(titles) :]:
            spare.remove()
        axes[0].set_yticks(range(len(names)), [plain(name, 24) for name in names])
        axes[0].set_ylim(len(names) - 0.5, -0.5)
        width = max(len(plain(level, 20)) for level in scale) + 7
        band.legend(
            *axes[0].get_legend_handles_labels(),
            loc="outside lower center",
            ncols=min(len(scale), 95 // width),
            frameon=False,
            fontsize=8,
        )
    if len(shown) < len(items):
        figure.suptitle(f"The {len(shown)} most telling of {len(items)} items", fontsize=9)
    return figure


def plot_estimates(
    table: pd.DataFrame,
    titles: Sequence[str],
    classes: Sequence[int],
    quantity: str,
    are_ratios: bool = False,
) -> Figure:
    """``table`` has a row for each of the ``classes``, or for each of them and some entries."""
    values = table[["estimate", "lower", "upper"]].to_numpy().reshape(len(classes), -1, 3)
    values = np.where(np.isnan(values[..., 1:2]), np.nan, values)[:, :_MOST_TERMS]
    entries = table.index.get_level_values(1)[: values.shape[1]] if table.index.nlevels > 1 else []
    figure, (ax,) = style.new_figure(
        1.4
        + values.shape[1] * (0.12 + 0.16 * len(classes))
        + 0.15 * len(classes) * (not len(entries))
    )
    for row, (k, title) in enumerate(zip(classes, titles, strict=True)):
        offset = 0.7 * ((row + 0.5) / len(classes) - 0.5)
        place = np.arange(len(entries)) + offset if len(entries) else [row]
        ax.hlines(place, values[row, :, 1], values[row, :, 2], color=colour(k), lw=2)
        ax.plot(values[row, :, 0], place, "o", color=colour(k), label=plain(title, 34))
    labels = [plain(label, 34) for label in (entries if len(entries) else titles)]
    ax.set_yticks(range(len(labels)), labels)
    level = f"{100 * table.attrs['prob']:g}% intervals"
    ax.set(ylim=(len(labels) - 0.5, -0.5), xlabel=f"{plain(quantity, 60)}, with {level}")
    if are_ratios:
        ax.axvline(1, color=style.GREY, lw=0.8)
        ax.set_xscale("log")
        span = np.log10(ax.get_xlim()[1] / ax.get_xlim()[0])
        steps = (1, 2, 5) if span < 3.5 else (1,)
        ax.xaxis.set_major_locator(LogLocator(subs=steps) if span > 0.8 else MaxNLocator(6))
        ax.xaxis.set_major_formatter("{x:g}")
        ax.minorticks_off()
    if len(entries):
        ax.hlines(
            np.arange(1, len(labels)) - 0.5,
            0,
            1,
            style.LIGHT,
            lw=0.6,
            transform=ax.get_yaxis_transform(),
        )
        style.legend_above(figure, ax)
    return figure
