"""Tests of a mixture of categorical items against the contingency table."""

from functools import partial
from typing import cast

import numpy as np
import pandas as pd
from scipy import special

from bayes_models.inputs.data import Chunk
from bayes_models.inputs.source import WORKING_CELLS, Source, cut_data, rows_per_block
from bayes_models.mixture.components.categorical import Categorical
from bayes_models.mixture.equations import Arrays
from bayes_models.mixture.model import Mixture
from bayes_models.numerics.tuples import add
from bayes_models.support.memory import require_memory

_MOST_CELLS = 2**22  # no sample fills a larger table
_LEAST_PER_CELL = 5  # the usual rule for the chi-square approximation


def items_of(model: Mixture) -> Categorical:
    return cast(Categorical, model.components[0])


def goodness_of_fit(model: Mixture, params: Arrays, source: Source) -> pd.DataFrame:
    items = items_of(model)
    n_cells = np.prod(items.sizes, dtype=float)
    if model.gate.n_inputs > 1 or model.is_grouped:
        raise ValueError(
            "With covariates or groups the rows are not draws from one table, so G2 and chi-square "
            "have no reference distribution. Use bivariate_residuals()."
        )
    patterns = model.patterns(source) if n_cells <= _MOST_CELLS else None
    if patterns is None:
        raise ValueError(
            f"The table has {n_cells:.3g} cells, nearly all of them empty, so G2 and chi-square "
            "mean nothing. Use bivariate_residuals()."
        )
    if patterns.missing().any():
        raise ValueError(
            "G2 and chi-square need complete rows. Use bivariate_residuals(), which takes each "
            "pair where it is observed."
        )
    counts = patterns.weights
    blocks = cut_data(patterns, model.block_rows).map(model.prepare)
    log_density = np.concatenate([model.pointwise(params, rows) for rows in blocks])
    expected = counts.sum() * np.exp(log_density)
    unseen = counts.sum() - expected.sum()  # an empty cell adds its expected count to chi-square
    g2 = 2 * counts @ np.log(counts / expected)
    values = [g2, ((counts - expected) ** 2 / expected).sum() + unseen]
    df = int(n_cells) - 1 - model.n_parameters()
    sparse = counts.sum() < _LEAST_PER_CELL * n_cells
    p_values = special.chdtrc(df, values) if df > 0 else np.nan
    note = f"under {_LEAST_PER_CELL} rows a cell: p_value is unreliable" if sparse else ""
    if source.design:
        p_values, note = np.nan, "a survey's rows are no multinomial sample: no p_value"
    table = {"statistic": values, "df": df, "p_value": p_values, "note": note}
    return pd.DataFrame(table, index=["g2", "chi_square"])


def bivariate_residuals(model: Mixture, params: Arrays, source: Source) -> pd.DataFrame:
    """Pearson's chi-square of each pair's two-way table, divided by its degrees of freedom."""
    items = items_of(model)
    n_levels = int(items.bounds[-1])
    require_memory(12 * n_levels**2, "The table of all pairs of items", "Fit fewer items.")
    chunks = source.chunks(rows_per_block(n_levels, WORKING_CELLS))
    excess, expected = chunks.reduce(partial(_two_way_tables, model, items, params), add)
    terms = excess**2 / np.maximum(expected, 1e-12)
    starts = items.bounds[:-1]
    chi_square = np.add.reduceat(np.add.reduceat(terms, starts, axis=0), starts, axis=1)
    first, second = np.triu_indices(len(starts), 1)
    df = (items.sizes[first] - 1) * (items.sizes[second] - 1)
    names = np.array(items.columns.names)
    pairs = pd.MultiIndex.from_arrays([names[first], names[second]], names=["item", "other"])
    table = pd.DataFrame({"chi_square": chi_square[first, second], "df": df}, index=pairs)
    table["residual"] = table["chi_square"] / np.maximum(df, 1)
    table["residual"] /= source.design.weight_effect if source.design else 1
    return table.sort_values("residual", ascending=False)


def _two_way_tables(model: Mixture, items: Categorical, params: Arrays, chunk: Chunk) -> np.ndarray:
    """For every pair of levels, where both items are seen: the excess count, and the expected one.

    The excess is the sum over rows and classes of r (x - p)(x' - p'), the score for a direct
    association. On complete rows at the maximum that is observed less expected. Unlike that
    difference, it keeps a mean of zero when an answer decides which other items are asked.
    """
    data = model.code(chunk)
    chosen, seen = items.indicators(data.parts[0]), (~data.missing()).astype(float)
    item = np.repeat(np.arange(len(items.sizes)), items.sizes)
    shares = model.row_responsibilities(params, data).T * chunk.given_weights()
    is_complete = seen.all()
    crossed, expected = np.zeros((2, len(chosen), len(chosen)))
    for share, probabilities in zip(shares, params[1], strict=True):
        if is_complete:
            both_seen, with_seen = share.sum(), (chosen @ share)[:, None]
        else:
            weighted = seen * share[:, None]
            both_seen = (seen.T @ weighted)[np.ix_(item, item)]
            with_seen = (chosen @ weighted)[:, item]
        crossed += with_seen * probabilities
        expected += both_seen * np.outer(probabilities, probabilities)
    observed = (chosen * chunk.given_weights()) @ chosen.T
    return np.stack([observed - crossed - crossed.T + expected, expected])
