"""Rows before coding (``Chunk``) and after (``Data``)."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayes_models.inputs.table import Table, as_column, as_table
from bayes_models.numerics.tuples import fieldwise
from bayes_models.options import ModelWarning

MISSING_LEVEL = 255


class Chunk(NamedTuple):
    """Some rows of everything that the user passed to one call."""

    X: Table
    y: Table | None = None
    sample_weight: Table | None = None
    covariates: Table | None = None
    groups: Table | None = None

    @classmethod
    def read(cls, X: Any, vector_is_column: bool, **companions: Any) -> Self:
        tables = {"X": as_table(X, vector_is_column=vector_is_column)}
        for role, given in companions.items():
            if given is not None:
                tables[role] = (as_table if role == "covariates" else as_column)(given, role)
                if len(tables[role]) != len(tables["X"]):
                    raise ValueError(
                        f"{role} has {len(tables[role])} rows, but X has {len(tables['X'])}."
                    )
                _warn_if_shuffled(tables["X"], tables[role], role)
        return cls(**tables)

    def rows(self, index: slice | np.ndarray) -> Self:
        return fieldwise(lambda table: None if table is None else table.rows(index), self)

    def weights(self) -> np.ndarray:
        if self.sample_weight is None:
            return np.ones(len(self.X))
        weights = self.sample_weight.numbers()
        self.sample_weight.refuse(
            ~(np.isfinite(weights) & (weights >= 0)),
            "but a sample_weight must be finite and not negative",
        )
        return weights[:, 0]

    def weighted_rows(self) -> Self:
        """Without the rows of weight zero, which must not even influence the coding."""
        if self.sample_weight is None or (counted := self.weights() > 0).all():
            return self
        return self.rows(counted)

    def group_codes(self) -> np.ndarray | None:
        """Each row's group, numbered in order of first appearance."""
        if self.groups is None:
            return None
        codes = pd.factorize(self.groups.column(0))[0]
        self.groups.refuse(codes[:, None] < 0, "but every row needs one of the groups")
        return codes


def _warn_if_shuffled(X: Table, other: Table, role: str) -> None:
    if X.is_frame and other.is_frame:
        ours, theirs = X.cells.index, other.cells.index
        if not ours.equals(theirs) and ours.isin(theirs).all():
            warnings.warn(
                f"{role} has the index of X in another order, but rows are paired by position. "
                f"Pass {role}.loc[X.index] to pair them by label.",
                ModelWarning,
                stacklevel=2,
            )


class Data(NamedTuple):
    """Checked and coded rows.

    ``values`` holds level numbers (uint8) for items, standardised terms for a regression and the
    user's own numbers for PCA. ``covariates`` holds the standardised inputs of a softmax gate.
    """

    values: np.ndarray
    weights: np.ndarray
    y: np.ndarray | None = None
    covariates: np.ndarray | None = None
    groups: np.ndarray | None = None

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls._make(
            None if arrays[0] is None else np.concatenate(arrays)
            for arrays in zip(*parts, strict=True)
        )

    @property
    def n_rows(self) -> int:
        return len(self.weights)

    def rows(self, index: slice | np.ndarray) -> Self:
        return fieldwise(lambda array: None if array is None else array[index], self)

    def missing(self) -> np.ndarray:
        if self.values.dtype == np.uint8:
            return self.values == MISSING_LEVEL
        return np.isnan(self.values)

    def informative(self) -> Self:
        """Without the rows that hold no observation."""
        empty = self.missing().all(axis=1)
        return self.rows(~empty) if self.y is None and empty.any() else self

    def unit_weights(self) -> np.ndarray:
        """The weight of each independent unit: a row, or a whole group."""
        return self.weights if self.groups is None else np.ones(len(np.unique(self.groups)))

    def distinct(self) -> tuple[Self, np.ndarray]:
        """The distinct rows with their total weights, and each row's place among them."""
        if self.groups is not None:
            return self, np.arange(len(self.unit_weights()))
        cells = np.column_stack(
            [a for a in (self.values, self.y, self.covariates) if a is not None]
        )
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

    def subsample(self, most: int, rng: np.random.Generator) -> Self:
        """At most about ``most`` unweighted rows that stand for these. Groups stay whole."""
        if self.groups is not None:
            groups = rng.permutation(np.unique(self.groups))
            kept = groups[: max(1, len(groups) * most // self.n_rows)]
            return self.rows(np.isin(self.groups, kept))
        total = self.weights.sum()
        if (self.weights % 1).any() or total > 1e9:
            size = min(most, self.n_rows if total < self.n_rows else round(total))
            counts = rng.multinomial(size, self.weights / total)
        else:
            counts = rng.multivariate_hypergeometric(
                self.weights.astype(int), min(most, round(total))
            )
        picked = self.rows(np.repeat(np.arange(self.n_rows), counts))
        return picked._replace(weights=np.ones(picked.n_rows))
