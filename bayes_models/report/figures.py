"""Figures that every model shares."""

import re

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator
from scipy import stats

from bayes_models.inference.fit import Outcome
from bayes_models.inference.model import Statistic
from bayes_models.report import style
from bayes_models.report.style import GREY, INK, LIGHT, colour, interval, plain
from bayes_models.support.aliases import Axes, Figure

_MOST_PAIRS = 12  # that stay legible in a panel
_ON_TOP: dict = {"frameon": False, "fontsize": 9, "loc": "lower center", "bbox_to_anchor": (0.5, 1)}


def plot_convergence(outcome: Outcome) -> Figure | None:
    """None for a fit that began at its answer."""
    history, restarts = np.array(outcome.history), outcome.restarts
    gaps = history[-1] - history[:-1]
    climbed, restarted = (gaps > 0).sum() > 1, len(restarts) > 1
    if not (climbed or restarted):
        return None
    figure, axes = style.panel_grid(int(climbed) + restarted, 2, 2.5)
    if climbed:
        axes[0].semilogy(np.flatnonzero(gaps > 0) + 1, gaps[gaps > 0], ".-", color=INK)
        axes[0].set(xlabel="iteration of the best run", ylabel="objective left to gain")
    if restarted:
        ax, table = axes[-1], pd.DataFrame(restarts)
        behind = (table["objective"].max() - table["objective"]).to_numpy()
        for polished, label, shade in [(True, "polished", INK), (False, "short run only", GREY)]:
            place, fill = np.flatnonzero(table["polished"] == polished), INK if polished else "none"
            ax.plot(place + 1, behind[place], "o", ms=4, color=shade, mfc=fill, label=label)
        ax.set_yscale("symlog", linthresh=1)
        ax.set_ylim(-0.2, max(2 * behind.max(), 1.2))
        ax.set(xlabel="start", ylabel="objective below the best")
        ax.legend(ncols=2, columnspacing=0.5, **_ON_TOP)
    for ax in axes:
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return figure


def plot_comparison(table: pd.DataFrame, draws: pd.DataFrame) -> Figure:
    """One panel for each row of a ``compare()`` table."""
    figure, axes = style.panel_grid(len(table), 3, 1.55)
    for ax, (label, row) in zip(axes, table.iterrows(), strict=True):
        values = draws[label].to_numpy()
        low, high = np.quantile(values, [0.002, 0.998])
        component = re.search(r"\[(\d+)[,\]]", str(label))
        shade = colour(int(component[1])) if component else GREY
        is_count = high - low < 100 and (values % 1 == 0).all()
        bins = np.arange(low - 0.5, high + 1) if is_count else np.linspace(low, high, 32)
        bars = ax.hist(values, list(bins), density=True, color=shade, alpha=0.55, label="posterior")
        ax.axvline(row["em"], color=INK, lw=1.5, label="EM estimate")
        grid = np.linspace(min(low, row["em"]), max(high, row["em"]), 200)
        curve = stats.norm.pdf(grid, row["em"], row["se"] if row["se"] > 0 else np.nan)
        ax.plot(grid, curve, "--", color=INK, lw=1, label="normal with EM's standard error")
        ax.set(yticks=[], ylim=(0, 1.6 * np.max(bars[0])))
        ax.spines["left"].set_visible(False)
        ax.xaxis.set_major_locator(MaxNLocator(3))
        ax.set_title(f"{plain(label, 28)}\n{plain(row['note'] or 'in agreement', 32)}", fontsize=9)
    style.legend_above(figure, axes[0])
    return figure


def plot_checks(observed: list[Statistic], replicated: list[np.ndarray], kind: str) -> Figure:
    heights = [2.1 if s.is_ordered else 1 + 0.2 * min(len(s.labels), _MOST_PAIRS) for s in observed]
    figure, axes = style.new_figure(sum(heights) + 0.4, len(observed), height_ratios=heights)
    for ax, statistic, replicates in zip(axes, observed, replicated, strict=True):
        (_plot_ordered if statistic.is_ordered else _plot_pairs)(ax, statistic, replicates, kind)
    style.legend_above(
        figure, next((ax for ax in axes if ax.get_legend_handles_labels()[1]), axes[0])
    )
    return figure


def _plot_ordered(ax: Axes, statistic: Statistic, replicates: np.ndarray, kind: str) -> None:
    place = np.arange(len(statistic.labels))
    band: dict = {"color": LIGHT, "lw": 9, "label": f"89% of {kind} replicates"}
    if statistic.hangs:  # from the expected root, so that a bar that fits ends at zero
        expected, observed = np.sqrt(replicates.mean(axis=0)), np.sqrt(statistic.values)
        ax.vlines(place, *(expected - np.sqrt(interval(replicates))), **band)
        ax.bar(place, observed, 0.7, expected - observed, fill=False, edgecolor=GREY)
        ax.plot(place, expected, color=GREY, lw=1.2)
        ax.axhline(0, color=INK, lw=0.6)
        ax.use_sticky_edges = False
    else:
        ax.vlines(place, *interval(replicates), **band)
    ends = expected - observed if statistic.hangs else statistic.values
    ax.plot(place, ends, "o", color=INK, ms=4, label="observed")
    is_crowded = len(place) * max(map(len, statistic.labels)) > 50
    ax.set_xticks(place, map(plain, statistic.labels), rotation=60 * is_crowded)
    ax.set_ylabel(plain(statistic.axis, 26), fontsize=9)
    ax.set_title(plain(statistic.name, 60), loc="left", fontsize=10)


def _plot_pairs(ax: Axes, statistic: Statistic, replicates: np.ndarray, kind: str) -> None:
    surprise = np.abs(statistic.values - replicates.mean(axis=0)) / (replicates.std(axis=0) + 1e-12)
    worst = np.argsort(-surprise)[:_MOST_PAIRS][::-1]
    place = np.arange(len(worst))
    ax.hlines(place, *interval(replicates[:, worst]), color=LIGHT, lw=7)
    ax.plot(statistic.values[worst], place, "o", color=INK, ms=4)
    pairs = (statistic.labels[index].split(" & ", 1) for index in worst)
    ax.set_yticks(place, [" & ".join(plain(name, 17) for name in pair) for pair in pairs])
    ax.set_xlabel(statistic.axis, fontsize=9)
    which = f": the worst {len(worst)} of {len(surprise)} pairs" * (len(worst) < len(surprise))
    ax.set_title(statistic.name + which, loc="left", fontsize=10)


def plot_selection(table: pd.DataFrame, criterion: str, best: int) -> Figure:
    held_out = [name for name in ("cv_log_likelihood", "elpd_loo") if name in table]
    figure, axes = style.panel_grid(1 + bool(held_out), 2, 3.0)
    groups = [[name for name in ("bic", "aic", "sabic", "icl") if name in table], held_out]
    for ax, names, better in zip(axes, groups, ["lower", "higher"], strict=False):
        for name, marker, shade in zip(names, "os^d", [INK, GREY, GREY, GREY], strict=False):
            ax.plot(table.index, table[name], marker=marker, color=shade, ms=5, lw=1.2, label=name)
        ax.axvline(best, color=LIGHT, lw=8, zorder=0, label=f"best by {criterion}")
        ax.set(xlabel="n_components", ylabel=f"{better} is better")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        ax.legend(ncols=2, **_ON_TOP)
    return figure
