"""Columns that had no part in a fit, matched with its rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_models.inputs import dates
from bayes_models.inputs.data import Chunk, Data, plain_labels, units_of
from bayes_models.inputs.items import ItemCoding
from bayes_models.inputs.kinds import MOST_DUMMY_LEVELS, is_numeric
from bayes_models.inputs.levels import find_levels
from bayes_models.inputs.predictors import Predictors
from bayes_models.inputs.response import read_measurements
from bayes_models.inputs.source import LocalSource
from bayes_models.inputs.spellings import merge_notes
from bayes_models.inputs.table import Table, as_column
from bayes_models.inputs.term_learning import learn_predictors
from bayes_models.support.options import check_choice, warn

_MOST_CODES = 10  # whole numbers with so few values are as often codes as amounts


class Outcome(NamedTuple):
    """``values`` (units, any) of the ``kept`` units: numbers, or indicators of the ``levels``."""

    name: str
    values: np.ndarray
    levels: Sequence
    kept: np.ndarray


class Regressors(NamedTuple):
    terms: Predictors
    inputs: np.ndarray  # (units, Q), of those that are ``kept``
    kept: np.ndarray


def _by_unit(table: Table, data: Data, n_given: int) -> tuple[Table, np.ndarray]:
    """The complete rows of ``table``, one for each unit of ``data`` that has any."""
    if len(table) != (n_given := n_given or data.n_rows):
        raise ValueError(
            f"{table.columns.names[0]!r} has {len(table):,} rows, but the model was fitted to "
            f"{n_given:,}. Give a value for each, with NaN where it is missing."
        )
    table = table if data.positions is None else table.rows(data.positions)
    if table.is_frame and data.row_labels is not None:
        ours, theirs = pd.Index(data.row_labels), pd.Index(plain_labels(table.cells.index))
        if not ours.equals(theirs) and ours.isin(theirs).mean() > 0.5:
            warn(
                f"{table.columns.names[0]!r} has the index of X in another order, but rows are "
                "paired by position. Take .loc[X.index] of it to pair them by label."
            )
    units = np.arange(data.n_rows) if data.groups is None else units_of(data.groups)[1]
    is_whole = ~table.missing().any(axis=1)
    table, (kept, first, place) = table.rows(is_whole), np.unique(units[is_whole], True, True)
    if not len(kept):
        raise ValueError(
            f"No fitted row has a value of {', '.join(map(repr, table.columns.names))}."
        )
    if data.groups is not None:
        codes = np.transpose(
            [pd.factorize(table.column(d))[0] for d in range(table.cells.shape[1])]
        )
        why = "unlike an earlier row of its group. A group has one class, and needs one value"
        table.refuse(codes != codes[first[place]], why)
    return table.rows(first), np.isin(np.arange(units.max() + 1), kept)


def read_outcome(table: Table, kind: str | None, data: Data, n_given: int) -> Outcome:
    check_choice("kind", kind, [None, "continuous", "binary", "categorical"])
    table, kept = _by_unit(table, data, n_given)
    (name,), (found,) = table.columns.names, find_levels(table)
    if dates.is_typed(table.column(0)) or dates.are_dates(found.cells):
        raise ValueError(f"{name!r} holds dates. Make it a number of days.")
    if len(found.cells) < 2:
        raise ValueError(f"{name!r} has one value, so the classes cannot differ in it.")
    if kind == "continuous" or (kind is None and len(found.cells) > 2 and is_numeric(found)):
        values = read_measurements(table)
        if kind is None and len(found.cells) <= _MOST_CODES and not (values % 1).any():
            warn(
                f"{name!r} holds {len(found.cells)} whole numbers, and is read as an amount. Pass "
                'kind="categorical" if they are codes, or kind="continuous".',
                stacklevel=4,
            )
        return Outcome(name, values, (), kept)
    if len(found.cells) > MOST_DUMMY_LEVELS:
        raise ValueError(f"{name!r} has over {MOST_DUMMY_LEVELS} levels. Merge some of them.")
    is_pair = len(found.levels(name)[0]) == 2
    if kind == "binary" and not is_pair:
        raise ValueError(f'{name!r} does not have two values. Pass kind="categorical".')
    coding = (
        ItemCoding.of_own_pairs([name], [found])
        if is_pair
        else ItemCoding.of([name], [found], False)
    )
    for note in merge_notes(coding.merges):
        warn(note, stacklevel=4)
    (levels,), first = coding.levels, int(is_pair and kind != "categorical")
    return Outcome(
        name, np.eye(len(levels))[coding.apply(table)[:, 0], first:], levels[first:], kept
    )


def read_regressors(table: Table, formula: str | None, data: Data, n_given: int) -> Regressors:
    if formula is not None:
        from bayes_models.inputs.formula import read_formula

        if (read := read_formula(formula, table.columns.names)).derived:
            raise ValueError(f"This formula has terms alone, as in '~ a + b', not {formula!r}.")
        used = [at for at, name in enumerate(table.columns.names) if name in read.columns]
        table = table.take(used) if len(used) == len(read.columns) > 0 else table
    table, kept = _by_unit(table, data, n_given)
    source = LocalSource(Chunk(table, None, as_column(data.unit_weights()[kept], "weights")))
    terms = learn_predictors(source, "X", formula=formula)
    if not terms.names:
        raise ValueError("There is no predictor with more than one value.")
    for note in replace(terms, wild_cells=()).notes("predictors"):
        warn(note, stacklevel=4)
    return Regressors(terms, terms.design(terms.code(table.take_named(terms.columns))).T, kept)
