"""Read a survey's design from its weights, clusters and strata."""

import operator
from functools import partial

import numpy as np
import pandas as pd

from bayes_models.inputs.data import SURVEY_ROLES, Chunk, units_of
from bayes_models.inputs.design import Design
from bayes_models.inputs.source import CACHED_CELLS, Keep, Source, rows_per_block
from bayes_models.inputs.spellings import key_of
from bayes_models.inputs.table import Table, as_column
from bayes_models.support.options import listing

READ_AS_SURVEY = (
    "sample_weight is not whole numbers, so it cannot count rows, and is read as survey_weight. "
    "Pass it under that name."
)


def with_design(whole: Source, counted: Source) -> Source:
    """``counted``, with any design, and its weights scaled to a mean of 1. The rows of ``whole``
    that it leaves out still count in the design, as those outside a subpopulation do."""
    header = whole.header
    roles = [role for role in SURVEY_ROLES if getattr(header, role) is not None]
    if header.sample_weight is not None:
        if header.survey_weight is not None:
            raise ValueError("Give sample_weight (counts) or survey_weight, not both.")
        if whole.chunks(CACHED_CELLS).reduce(_has_fractions, operator.or_):
            roles.insert(0, "sample_weight")
        elif roles:
            raise ValueError(
                f"sample_weight counts rows, which does not go with {roles[0]}. Pass a survey's "
                "weights as survey_weight."
            )
    if not roles:
        return counted
    everything = whole.keeping(_as_survey, whole.n_rows).chunks(CACHED_CELLS)
    pairs = everything.reduce(_count_units, _add_counts)
    strata, names = pd.factorize(pairs.index.get_level_values(0))
    pairs = pairs.iloc[np.argsort(strata, kind="stable")]
    sizes = np.bincount(strata) if "clusters" in roles else pairs.to_numpy()
    _check_sizes(sizes, names, roles, header)
    size = rows_per_block(len(header.X.columns.names))
    n, total, squares = counted.chunks(size).reduce(_weight_sums, operator.add)
    if not total:
        raise ValueError("No row is left: all are missing or have a weight of zero.")
    design = Design(tuple(roles), tuple(sizes.tolist()), float(n * squares / total**2))
    keep = partial(_coded, counted.keep, n / total, pairs.index)
    return counted.keeping(keep, counted.n_rows, design)


def _has_fractions(chunk: Chunk) -> bool:
    return bool((chunk.weights() % 1).any())


def _as_survey(chunk: Chunk) -> Chunk:
    if chunk.sample_weight is None:
        return chunk
    return chunk._replace(sample_weight=None, survey_weight=chunk.sample_weight)


def _first_rows(chunk: Chunk, table: Table | None, values: np.ndarray) -> slice | np.ndarray:
    """One row of each unit, within which the ``values`` of ``table`` must not vary."""
    if (groups := chunk.group_codes()) is None:
        return slice(None)
    first, place = units_of(groups)
    if table is not None:
        why = "unlike the first row of its group. A group is sampled whole, so its survey weight, "
        table.refuse((values != values[first[place]])[:, None], why + "cluster and stratum are one")
    return first


def _labels(chunk: Chunk) -> pd.MultiIndex:
    """Each row's stratum and cluster. Clusters are labelled within their stratum."""
    levels, codes = [], []
    for role, table in ("strata", chunk.strata), ("clusters", chunk.clusters):
        own, names = np.zeros(len(chunk.X), int), pd.Index([0], object)
        if table is not None:
            table.refuse(table.missing(), f"but every row needs one of the {role}")
            own, names = pd.factorize(table.column(0).to_numpy(object))
            if role == "strata":  # they may be spelt in several ways
                places, names = pd.factorize(np.array(list(map(key_of, names)), object))
                own = places[own]
            _first_rows(chunk, table, own)
        levels.append(pd.Index(names, object))
        codes.append(own)
    return pd.MultiIndex(levels, codes)


def _count_units(chunk: Chunk) -> pd.Series:
    labels = _labels(chunk)[_first_rows(chunk, None, np.zeros(0))]
    return _add_counts(pd.Series(1, labels, int))


def _add_counts(*counts: pd.Series) -> pd.Series:
    return pd.concat(counts).groupby(level=[0, 1], sort=False).sum()


def _check_sizes(sizes: np.ndarray, names: pd.Index, roles: list[str], header: Chunk) -> None:
    unit = "cluster" if "clusters" in roles else "row" if header.groups is None else "group"
    if "strata" not in roles and sizes[0] < 2:
        raise ValueError(f"The survey has one {unit}, from which no variance can be estimated.")
    if lonely := [f"{a:g}" if isinstance(a, float) else a for a in names[sizes < 2]]:
        raise ValueError(
            f"Stratum {listing(lonely)} has only one {unit}, from which no variance can be "
            "estimated. Merge it with a similar stratum. For a subpopulation, keep all rows and "
            "give the others a survey_weight of 0."
        )


def _weight_sums(chunk: Chunk) -> np.ndarray:
    chunk = _as_survey(chunk)
    if chunk.y is None:
        chunk = chunk.rows(~chunk.X.missing().all(axis=1))
    weights = chunk.given_weights()
    weights = weights[_first_rows(chunk, chunk.survey_weight, weights)]
    return np.array([len(weights), weights.sum(), weights @ weights])


def _coded(keep: Keep, factor: float, index: pd.Index, chunk: Chunk) -> Chunk:
    chunk = _as_survey(keep(chunk))
    weights, keys = factor * chunk.given_weights(), index.get_indexer(_labels(chunk))
    return chunk._replace(
        survey_weight=as_column(weights, "survey_weight"), keys=as_column(keys, "keys")
    )
