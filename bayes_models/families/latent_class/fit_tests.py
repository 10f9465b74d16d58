"""Tests of a latent class model against the contingency table."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import special

from bayes_models.families.latent_class.equations import Params
from bayes_models.families.latent_class.family import CategoricalFamily
from bayes_models.inputs.data import Chunk
from bayes_models.inputs.source import Source, cut_data
from bayes_models.limits import require_memory
from bayes_models.numerics.tuples import add

MOST_CELLS = 2**22


def goodness_of_fit(family: CategoricalFamily, params: Params, source: Source) -> pd.DataFrame:
    n_cells = np.prod(family.sizes, dtype=float)
    if family.gate.terms:
        raise ValueError(
            "With covariates each row has its own cell probabilities, so G2 and chi-square have no "
            "reference distribution. Use bivariate_residuals()."
        )
    patterns = family.patterns(source) if n_cells <= MOST_CELLS else None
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
    blocks = cut_data(patterns, family.block_rows).map(family.prepare)
    log_density = np.concatenate([family.pointwise(params, rows) for rows in blocks])
    expected = counts.sum() * np.exp(log_density)
    unseen = counts.sum() - expected.sum()  # an empty cell adds its expected count to chi-square
    values = [
        2 * counts @ np.log(counts / expected),
        ((counts - expected) ** 2 / expected).sum() + unseen,
    ]
    df = int(n_cells) - 1 - family.n_parameters()
    sparse = counts.sum() < 5 * n_cells
    return pd.DataFrame(
        {
            "statistic": values,
            "df": df,
            "p_value": special.chdtrc(df, values) if df > 0 else np.nan,
            "note": "under 5 rows a cell: p_value is unreliable" if sparse else "",
        },
        index=["g2", "chi_square"],
    )


def bivariate_residuals(family: CategoricalFamily, params: Params, source: Source) -> pd.DataFrame:
    """Pearson's chi-square of each pair's two-way table, divided by its degrees of freedom."""
    require_memory(
        12 * int(family.bounds[-1]) ** 2, "The table of all pairs of items", "Fit fewer items."
    )
    chunks = source.chunks(max(2**21 // int(family.bounds[-1]), 64))
    excess, expected = chunks.reduce(partial(_two_way_tables, family, params), add)
    terms = excess**2 / np.maximum(expected, 1e-12)
    starts = family.bounds[:-1]
    chi_square = np.add.reduceat(np.add.reduceat(terms, starts, axis=0), starts, axis=1)
    first, second = np.triu_indices(len(starts), 1)
    df = (family.sizes[first] - 1) * (family.sizes[second] - 1)
    names = np.array(family.columns.names)
    pairs = pd.MultiIndex.from_arrays([names[first], names[second]], names=["item", "other"])
    table = pd.DataFrame({"chi_square": chi_square[first, second], "df": df}, index=pairs)
    table["residual"] = table["chi_square"] / np.maximum(df, 1)
    return table.sort_values("residual", ascending=False)


def _two_way_tables(family: CategoricalFamily, params: Params, chunk: Chunk) -> np.ndarray:
    """For every pair of levels, where both items are seen: the excess count, and the expected one.

    The excess is the sum over rows and classes of r (x - p)(x' - p'), the score for a direct
    association. On complete rows at the maximum that is observed less expected. Unlike that
    difference, it keeps a mean of zero when an answer decides which other items are asked.
    """
    data = family.code(chunk)
    chosen, seen = family.indicators(data), (~data.missing()).astype(float)
    item = np.repeat(np.arange(len(family.sizes)), family.sizes)
    shares = family.responsibilities(params, family.prepare(data)).T * data.weights
    is_complete = seen.all()
    crossed, expected = np.zeros((2, len(chosen), len(chosen)))
    for share, probabilities in zip(shares, params.probabilities, strict=True):
        if is_complete:
            both_seen, with_seen = share.sum(), (chosen @ share)[:, None]
        else:
            weighted = seen * share[:, None]
            both_seen = (seen.T @ weighted)[np.ix_(item, item)]
            with_seen = (chosen @ weighted)[:, item]
        crossed += with_seen * probabilities
        expected += both_seen * np.outer(probabilities, probabilities)
    observed = (chosen * data.weights) @ chosen.T
    return np.stack([observed - crossed - crossed.T + expected, expected])
