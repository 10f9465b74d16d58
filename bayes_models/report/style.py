"""The look of every figure. Importing this module imports matplotlib."""

import matplotlib.pyplot as plt
import numpy as np

from bayes_models.support.aliases import Axes, Figure
from bayes_models.support.options import tails

type Panels = tuple[Figure, list[Axes]]

WIDTH = 7.0  # inches: the text column of a report
MOST_CURVES = 500  # draws behind a band; more do not show
INK, GREY, LIGHT = "#222222", "#8a8f98", "#d5d9df"
# Okabe and Ito's colour-blind-safe palette, then some of Paul Tol's.
_PALETTE = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"]
_PALETTE += ["#332288", "#999933", "#882255", "#555555"]


def colour(component: int) -> str:
    return _PALETTE[component % len(_PALETTE)]


def plain(text: object, most: int = 30) -> str:
    """A user's text as a label: shortened in the middle, and never read as mathematics."""
    text = " ".join(str(text).split())
    if len(text) > most:
        text = f"{text[: most - most // 3 - 1]}…{text[-(most // 3) :]}"
    return text.replace("$", r"\$")


def blank_figure(height: float) -> Figure:
    return plt.figure(figsize=(WIDTH, height), layout="constrained")


def new_figure(height: float, n_rows: int = 1, n_columns: int = 1, **options: object) -> Panels:
    layout: dict = {"figsize": (WIDTH, height), "layout": "constrained", **options}
    figure, axes = plt.subplots(n_rows, n_columns, squeeze=False, **layout)
    return figure, [tidy(ax) for ax in axes.flat]


def panel_grid(n_panels: int, n_columns: int, row_height: float, **options: object) -> Panels:
    n_columns = min(n_columns, n_panels)
    n_rows = -(-n_panels // n_columns)
    figure, axes = new_figure(n_rows * row_height + 0.4, n_rows, n_columns, **options)
    for spare in axes[n_panels:]:
        spare.remove()
    return figure, axes[:n_panels]


def tidy(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(labelsize=9)
    return ax


def legend_above(figure: Figure, ax: Axes) -> None:
    entries = _, labels = ax.get_legend_handles_labels()
    ncols = 2 if len(labels) == 4 else min(len(labels), 3)
    figure.legend(*entries, loc="outside upper center", ncols=ncols, frameon=False, fontsize=9)


def interval(draws: np.ndarray) -> np.ndarray:
    """The 89% equal-tailed bounds over the first axis."""
    return np.quantile(draws, tails(), axis=0)
