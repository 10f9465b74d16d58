"""ArviZ's plots of a sampler's health, sized for the report."""

import warnings
from collections.abc import Callable

import arviz as az
import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.ticker import MaxNLocator

from bayes_models.report.style import GREY, INK, WIDTH, plain, tidy
from bayes_models.support.aliases import Figure

# Chains are shades of one hue, so that colour keeps meaning "component".
_CHAIN_SHADES = ["#1b1b2f", "#55557a", "#9090ad", "#c3c3d6"]


def chains_of(draws: pd.DataFrame, n_chains: int, stats: dict[str, np.ndarray]) -> xr.DataTree:
    """An ArviZ object with one variable to each column of ``draws``."""
    # A long right tail would flatten a trace; ranks are the same either way.
    long_tailed = (draws.min() > 0) & (draws.max() > 20 * draws.median())
    draws = draws.apply(lambda column: np.log10(column) if long_tailed[column.name] else column)
    names = pd.Series(["log10 " * bool(long_tailed[label]) + plain(label, 34) for label in draws])
    names += names.groupby(names).cumcount().map(lambda repeats: " " * repeats)
    names = names.str.replace("/", "\N{DIVISION SLASH}")  # a DataTree reads "/" as a path
    by_chain = draws.to_numpy().T.reshape(len(names), n_chains, -1)
    groups = {"posterior": dict(zip(names, by_chain, strict=True))}
    return az.from_dict(groups | ({"sample_stats": stats} if stats else {}))


def _finish(collection: az.PlotCollection) -> Figure:
    figure = collection.viz["figure"].item()
    for ax in figure.axes:
        tidy(ax).title.set_fontsize(9)
        for label in (ax.xaxis.label, ax.yaxis.label):
            label.set_fontsize(9)
    return figure


def _layout(height: float) -> dict[str, object]:
    figure = {"figsize": (WIDTH, height), "layout": "constrained"}
    return {"backend": "matplotlib", "figure_kwargs": figure}


def plot_each(plot: Callable, chains: xr.DataTree) -> Figure:
    """ArviZ's ``plot``, with a panel for each variable."""
    n_panels = len(chains["posterior"].data_vars)
    layout = _layout(0.3 + 1.6 * -(-n_panels // 2))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Dataset.to_array is deprecated")  # within ArviZ
        warnings.filterwarnings("ignore", ".* has an ESS below")  # the verdict says so
        figure = _finish(plot(chains, col_wrap=2, color=_CHAIN_SHADES, **layout))
    for ax in figure.axes:
        ax.yaxis.set_major_locator(MaxNLocator(4))
    return figure


def plot_energy(chains: xr.DataTree) -> Figure:
    figure = _finish(az.plot_energy(chains, color=_CHAIN_SHADES[::2], **_layout(2.6)))
    figure.axes[0].yaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def plot_pareto_k(loo: az.ELPDDataLOO) -> Figure:
    visuals = {"hlines": True, "khat": {"color": GREY, "rasterized": True}}
    levels = [0, loo.good_k]
    figure = _finish(az.plot_khat(loo, visuals=visuals, hline_values=levels, **_layout(2.6)))
    for line in figure.axes[0].lines:
        line.set_color(INK)
    return figure
