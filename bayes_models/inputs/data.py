"""Rows as the user passes them (``Given``), as tables (``Chunk``), and coded (``Data``)."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from bayes_models.inputs.table import Table, TableLike, as_column, as_table
from bayes_models.numerics.tuples import fieldwise
from bayes_models.support.aliases import Rng
from bayes_models.support.options import warn

type Terms = np.ndarray | None

MISSING_LEVEL = 255
SURVEY_ROLES = ("survey_weight", "clusters", "strata")
_MOST_TO_DEAL = 1e9  # NumPy's limit on drawing without replacement


class Given(NamedTuple):
    """The data arguments of one call."""

    X: TableLike | None = None
    y: TableLike | None = None
    sample_weight: TableLike | None = None
    covariates: TableLike | None = None
    groups: TableLike | None = None
    offset: TableLike | None = None
    trials: TableLike | None = None
    survey_weight: TableLike | None = None
    clusters: TableLike | None = None
    strata: TableLike | None = None

    @classmethod
    def among(cls, arguments: Mapping) -> Self:
        """From a function's ``locals()``."""
        return cls(*(arguments.get(role) for role in cls._fields))

    def companions(self) -> dict[str, TableLike]:
        """Those that are given beside X."""
        return {role: v for role, v in self._asdict().items() if v is not None and role != "X"}


class Chunk(NamedTuple):
    """Some rows of everything that the user passed to one call, and their ``keys`` in a design."""

    X: Table
    y: Table | None = None
    sample_weight: Table | None = None
    covariates: Table | None = None
    groups: Table | None = None
    offset: Table | None = None
    trials: Table | None = None
    survey_weight: Table | None = None
    clusters: Table | None = None
    strata: Table | None = None
    keys: Table | None = None

    @classmethod
    def read(cls, given: Given, vector_is_column: bool) -> Self:
        X, tables = as_table(given.X, vector_is_column=vector_is_column), {}
        for role, value in given.companions().items():
            value = np.full(len(X), value) if is_for_all_rows(role, value) else value
            tables[role] = table = (as_table if role == "covariates" else as_column)(value, role)
            if len(table) != len(X):
                raise ValueError(f"{role} has {len(table)} rows, but X has {len(X)}.")
            _warn_if_shuffled(X, table, role)
        return cls(X, **tables)

    def rows(self, index: slice | np.ndarray) -> Self:
        return fieldwise(lambda table: table.rows(index), self)

    def given_weights(self) -> np.ndarray:
        role = "sample_weight" if self.survey_weight is None else "survey_weight"
        if (table := getattr(self, role)) is None:
            return np.ones(len(self.X))
        weights = table.numbers()
        is_bad = ~(np.isfinite(weights) & (weights >= 0))
        table.refuse(is_bad, f"but a {role} must be finite and not negative")
        return weights[:, 0]

    def weights(self) -> np.ndarray:
        """Of the rows themselves."""
        return np.ones(len(self.X)) if self._weighs_groups else self.given_weights()

    def group_weights(self) -> np.ndarray | None:
        return self.given_weights() if self._weighs_groups else None

    @property
    def _weighs_groups(self) -> bool:
        return self.groups is not None and self.survey_weight is not None

    def weighted_rows(self) -> Self:
        """Without the rows of weight zero, which must not even influence the coding."""
        is_plain = self.sample_weight is None and self.survey_weight is None
        if is_plain or (counted := self.given_weights() > 0).all():
            return self
        return self.rows(counted)

    def group_codes(self) -> np.ndarray | None:
        """Each row's group, numbered in order of first appearance."""
        if self.groups is None:
            return None
        codes = pd.factorize(self.groups.column(0))[0]
        self.groups.refuse(codes[:, None] < 0, "but every row needs one of the groups")
        return codes


def is_for_all_rows(role: str, value: TableLike) -> bool:
    return role in ("offset", "trials") and np.isscalar(value)


def _warn_if_shuffled(X: Table, other: Table, role: str) -> None:
    if X.is_frame and other.is_frame:
        ours, theirs = X.cells.index, other.cells.index
        if not ours.equals(theirs) and ours.isin(theirs).all():
            warn(
                f"{role} has the index of X in another order, but rows are paired by position. "
                f"Pass {role}.loc[X.index] to pair them by label."
            )


def plain_labels(index: pd.Index) -> np.ndarray:
    """As numbers, dates or text, which a netCDF file can hold."""
    if index.nlevels > 1:
        return np.array([", ".join(map(str, label)) for label in index], str)
    labels = pd.Index(np.asarray(index)).infer_objects().to_numpy()
    if labels.dtype.kind == "M":
        return labels.astype("datetime64[ns]")
    return labels if labels.dtype.kind in "iuf" else np.array(list(map(str, index)), str)


class Cells(NamedTuple):
    """What one component reads: the ``values`` (n, outcomes) that it models, as numbers or as uint8
    levels, and any ``terms`` (n, P or more) that predict them, in the component's own coding."""

    values: np.ndarray
    terms: Terms = None

    def missing(self) -> np.ndarray:
        is_level = self.values.dtype == np.uint8
        return self.values == MISSING_LEVEL if is_level else np.isnan(self.values)

    def numbers(self) -> np.ndarray:
        """The values, NaN where missing."""
        if self.values.dtype != np.uint8:
            return self.values
        missing = self.missing()
        return np.where(missing, np.nan, self.values) if missing.any() else self.values.astype("i2")


def _thinned(weights: np.ndarray, most: int, rng: Rng) -> np.ndarray:
    """Keeping each unit in proportion to its survey weight leaves a simple random sample. A few
    very large weights are cut, so that it is not tiny."""
    size = min(max(weights.sum() / weights.max(), len(weights) / 4), most)
    chances = weights * (size / weights.sum())
    luck = rng.random(len(weights)) / chances
    return luck <= max(luck.min(), 1)


def units_of(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's first row, and each row's place among the groups."""
    return np.unique(groups, return_index=True, return_inverse=True)[1:]


class Data(NamedTuple):
    """Checked and coded rows. ``covariates`` are the standardised inputs of a softmax gate.

    The independent units are the rows, or else the ``groups``. The user's own names for them are
    in ``row_labels`` and ``group_labels``, where results will show them. ``positions`` are the
    rows' places in the user's table, and ``keys`` theirs in a survey's design.
    """

    parts: tuple[Cells, ...]
    weights: np.ndarray
    covariates: np.ndarray | None = None
    groups: np.ndarray | None = None
    row_labels: np.ndarray | None = None
    group_labels: np.ndarray | None = None
    group_weights: np.ndarray | None = None
    positions: np.ndarray | None = None
    keys: np.ndarray | None = None

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray) -> Self:
        return cls((Cells(values),), weights)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return fieldwise(lambda *arrays: np.concatenate(arrays), *parts)

    @property
    def n_rows(self) -> int:
        return len(self.weights)

    @property
    def width(self) -> int:
        return sum((own.values if own.terms is None else own.terms).shape[1] for own in self.parts)

    @property
    def values(self) -> np.ndarray:
        """Of the only part."""
        (only,) = self.parts
        return only.values

    def rows(self, index: slice | np.ndarray) -> Self:
        return fieldwise(lambda array: array[index], self)

    def missing(self) -> np.ndarray:
        each = [cells.missing() for cells in self.parts]
        return np.hstack(each) if each[1:] else each[0]

    def weighted(self, weights: np.ndarray) -> Self:
        return self._replace(weights=weights).rows(weights > 0)

    def filled_from(self, other: Self, holes: Self | None = None) -> Self:
        """These rows, with ``other``'s values where they (or ``holes``) have missing cells."""
        triples = zip(self.parts, other.parts, (holes or self).parts, strict=True)
        parts = (Cells(np.where(c.missing(), b.values, a.values), a.terms) for a, b, c in triples)
        return self._replace(parts=tuple(parts))

    def informative(self) -> Self:
        """Without the rows that hold no observation."""
        empty = self.missing().all(axis=1)
        return self.rows(~empty) if empty.any() else self

    def first_rows(self) -> slice | np.ndarray:
        """An index to one row of each unit."""
        return slice(None) if self.groups is None else units_of(self.groups)[0]

    def labelled(self, chunk: Chunk) -> Self:
        """By the rows of the ``chunk`` that these were coded from."""
        X = chunk.X
        groups = None if chunk.groups is None else plain_labels(pd.Index(chunk.groups.column(0)))
        rows = plain_labels(X.cells.index) if X.is_frame else np.asarray(X.row_numbers)
        own = self._replace(row_labels=rows, group_labels=groups)
        return own._replace(positions=np.asarray(X.row_numbers)).keyed(chunk)

    def keyed(self, chunk: Chunk) -> Self:
        return self if chunk.keys is None else self._replace(keys=chunk.keys.dense()[:, 0])

    def labels_of_rows(self) -> np.ndarray:
        return np.arange(self.n_rows) if self.row_labels is None else self.row_labels

    def labels_of_units(self) -> np.ndarray:
        if self.groups is None:
            return self.labels_of_rows()
        return (self.groups if self.group_labels is None else self.group_labels)[self.first_rows()]

    @property
    def unit(self) -> str:
        return "row" if self.groups is None else "group"

    def by_row(self, by_unit: np.ndarray) -> np.ndarray:
        return by_unit if self.groups is None else by_unit[units_of(self.groups)[1]]

    def unit_weights(self) -> np.ndarray:
        if self.group_weights is not None:
            return self.group_weights[self.first_rows()]
        return self.weights if self.groups is None else np.ones(len(np.unique(self.groups)))

    def distinct(self) -> tuple[Self, np.ndarray]:
        """The distinct rows with their total weights, and each row's place among them."""
        if self.groups is not None:
            return self, np.arange(len(self.unit_weights()))
        cells = np.column_stack([a for a in chain(*self.parts, [self.covariates]) if a is not None])
        row_bytes = cells.itemsize * cells.shape[1]
        words = np.zeros((self.n_rows, -(-row_bytes // 8)), np.int64)
        words.view(cells.dtype)[:, : cells.shape[1]] = cells
        place = pd.factorize(words[:, 0])[0]
        for word in words.T[1:]:
            if place.max(initial=-1) + 1 == self.n_rows:
                break
            place = pd.factorize(place * self.n_rows + pd.factorize(word)[0])[0]
        example = np.zeros(place.max(initial=-1) + 1, int)
        example[place] = np.arange(self.n_rows)
        return self.rows(example)._replace(weights=np.bincount(place, self.weights)), place

    def expanded(self) -> Self | None:
        """Each row repeated by its weight, or None if the weights are not whole numbers."""
        if (self.weights % 1).any():
            return None
        repeated = self.rows(np.repeat(np.arange(self.n_rows), self.weights.astype(int)))
        return repeated._replace(weights=np.ones(repeated.n_rows))

    def subsample(self, most: int, rng: Rng) -> Self:
        """At most about ``most`` unweighted rows that stand for these. Groups stay whole."""
        if self.groups is not None:
            groups = np.unique(self.groups)
            share = max(1, len(groups) * most // self.n_rows)
            if self.group_weights is None:
                kept = rng.permutation(groups)[:share]
            else:
                kept = groups[_thinned(self.unit_weights(), share, rng)]
            return self._replace(group_weights=None).rows(np.isin(self.groups, kept))
        total = self.weights.sum()
        if (self.weights % 1).any():
            counts = 1 * _thinned(self.weights, most, rng)
        elif total > _MOST_TO_DEAL:
            counts = rng.multinomial(most, self.weights / total)
        else:
            size = min(most, round(total))
            counts = rng.multivariate_hypergeometric(self.weights.astype(int), size)
        picked = self.rows(np.repeat(np.arange(self.n_rows), counts))
        return picked._replace(weights=np.ones(picked.n_rows))
