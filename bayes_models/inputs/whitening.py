"""Coordinates in which the terms of a design are uncorrelated, with mean 0 and sd 1."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

# A combination of standardised terms with a smaller sd is the rounding of float32 data.
_LEAST_SD = 3e-7


class Whitening(NamedTuple):
    """``basis`` maps (1, terms) to the design. ``involved`` marks the terms that are collinear."""

    basis: np.ndarray
    involved: np.ndarray
    n_redundant: int


class Triangle(NamedTuple):
    """R of the QR of some rows. Unlike X'X it keeps the digits of nearly equal columns."""

    root: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> Triangle:
        root = np.zeros((rows.shape[1],) * 2)
        if len(rows):
            top = linalg.lapack.dgeqrf(rows, overwrite_a=True)[0][: len(root)]
            root[: len(top)] = np.triu(top)
        return cls(root)

    def merge(self, other: Triangle) -> Triangle:
        return Triangle.of(np.vstack([self.root, other.root]))


def whiten_apart(triangle: np.ndarray, is_shared: np.ndarray) -> tuple[np.ndarray, int]:
    """A basis that never mixes the shared terms with the others; and how many redundant terms they
    add to those of the others."""
    basis, n_redundant = np.eye(len(triangle)), whiten(triangle).n_redundant
    for kept in is_shared, ~is_shared:
        places = np.flatnonzero([True, *kept])
        own = whiten(np.linalg.qr(triangle[:, places], mode="r"))
        basis[np.ix_(places, places)] = own.basis
    return basis, n_redundant - own.n_redundant


def whiten(triangle: np.ndarray) -> Whitening:
    """From the triangle of weighted (1, terms). The symmetric root is used, so that the order of
    the columns plays no part; directions without spread are left as they are."""
    mean, spread = triangle[0, 1:] / triangle[0, 0], triangle[1:, 1:] / triangle[0, 0]
    basis = np.eye(len(triangle))
    if not len(mean):
        return Whitening(basis, np.zeros(0, bool), 0)
    sd = np.linalg.norm(spread, axis=0)
    varies = sd > 1e-14 * np.abs(mean)
    sd = np.where(varies, sd, 1)
    _, sds, axes = np.linalg.svd(spread * varies / sd)
    flat = sds < _LEAST_SD
    basis[1:, 1:] = (axes.T / np.where(flat, 1, sds)) @ axes / sd
    basis[1:, 0] = -basis[1:, 1:] @ mean
    return Whitening(basis, (axes[flat] ** 2).sum(axis=0) > 1e-6, int(flat.sum()))
