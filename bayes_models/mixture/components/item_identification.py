"""Whether the items can identify the classes: the rank of the information (Goodman 1974)."""

import numpy as np
from scipy import special

from bayes_models.inputs.data import Data, units_of
from bayes_models.support.options import own_stream

_MOST_PARAMETERS = 1000  # above this the rank takes seconds, so only the cells are counted
_RANK_TOLERANCE = 1e-11  # of the largest singular value: rounding stays under it
_RESPONSES_PER_PARAMETER = 6  # random ones, so that a full rank is not missed by chance


def repeats_of(data: Data) -> np.ndarray:
    """How often each item is observed under one label, for each row or group."""
    if data.groups is None:
        return ~data.missing()
    counts = np.zeros((len(data.unit_weights()), data.missing().shape[1]), int)
    copies = np.ceil(data.weights).astype(int)[:, None]
    np.add.at(counts, units_of(data.groups)[1], ~data.missing() * copies)
    return counts


def count_parameters(
    n_classes: int, sizes: np.ndarray, seen: np.ndarray, design: np.ndarray
) -> tuple[int, int] | None:
    """The free parameters and how many of them the data determine; None if they determine all.

    ``sizes`` are the levels in use, ``seen`` (units, items) counts the observations of each item,
    and ``design`` (inputs, units) feeds the gate.
    """
    telling = (sizes > 1) & seen.any(axis=0)
    sizes, seen = sizes[telling], seen[:, telling]
    # This many items are always enough (Allman, Matias and Rhodes 2009, corollary 5).
    enough = seen.sum(axis=1) >= 2 * np.ceil(np.log2(n_classes)) + 1
    if n_classes == 1 or (enough.any() and seen[enough].any(axis=0).all()):
        return None
    _, lengths, basis = np.linalg.svd(design, full_matrices=False)
    inputs = np.sqrt(len(seen)) * basis[lengths > 1e-7 * lengths[0]].T
    n_free = (n_classes - 1) * inputs.shape[1] + n_classes * int((sizes - 1).sum())
    if not len(sizes):
        return n_free, 0
    if n_free <= _MOST_PARAMETERS:
        rank = np.linalg.matrix_rank(_scores(n_classes, sizes, seen, inputs), rtol=_RANK_TOLERANCE)
    else:
        n_cells = np.prod(sizes.astype(float) ** np.minimum(seen.max(axis=0), 20))
        rank = n_free if inputs.shape[1] > 1 else int(min(n_cells - 1, n_free))
    return (n_free, int(rank)) if rank < n_free else None


def _scores(n_classes: int, sizes: np.ndarray, seen: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """The gradient of the log density for many random responses. It is taken at random parameters,
    where the rank is the model's own and not that of a boundary."""
    rng = own_stream(0)
    _, kind, n_alike = np.unique(seen, axis=0, return_inverse=True, return_counts=True)
    many = _RESPONSES_PER_PARAMETER * n_classes
    picks = [rng.choice(len(seen), many * inputs.shape[1])]
    for column, size in zip(seen.T, sizes, strict=True):
        chances = column / n_alike[kind]
        picks.append(rng.choice(len(seen), many * size + 50, p=chances / chances.sum()))
    # Rare values of a covariate may alone determine its effect.
    rows = np.concatenate([*picks, np.abs(inputs).argmax(axis=0).repeat(many)])
    seen, inputs = seen[rows], inputs[rows]
    logits = inputs @ rng.normal(size=(inputs.shape[1], n_classes)) / np.sqrt(inputs.shape[1])
    shares = special.softmax(logits, axis=1)
    joint, deviations = np.log(shares + 1e-12), []
    for column, size in zip(seen.T, sizes, strict=True):
        table = rng.dirichlet(np.ones(size), n_classes)
        chosen = rng.multinomial(column.astype(int), np.full(size, 1 / size))
        joint += chosen @ np.log(table).T
        deviations.append((chosen[:, None] - column[:, None, None] * table)[..., 1:])
    responsibilities = special.softmax(joint, axis=1)
    of_items = responsibilities[..., None] * np.concatenate(deviations, axis=2)
    of_gate = (responsibilities - shares)[:, 1:, None] * inputs[:, None]
    return np.hstack([part.reshape(len(rows), -1) for part in (of_gate, of_items)])
