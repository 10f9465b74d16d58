"""Standard errors from the observed information, by the delta method."""

from itertools import product

import numpy as np
import pandas as pd

from bayes_models.em.climb import Params, Point, Rows
from bayes_models.family import BOUNDARY, NOT_IDENTIFIED, PRUNED, Family, Named
from bayes_models.inputs.blocks import Blocks
from bayes_models.numerics.tuples import stack

MOST_COORDINATES = 4096
TOO_MANY = f"not computed: over {MOST_COORDINATES:,} parameters"
_FLAT_PER_ROW = 1e-8


def labels_of(family: Family, name: str) -> list[str]:
    """Labels for the entries of a variable, as ``az.summary`` writes them."""
    coords = family.coords()
    axes = [map(str, coords[dim]) for dim in family.dims()[name]]
    return [f"{name}[{', '.join(entry)}]" for entry in product(*axes)] if axes else [name]


def flatten(values: Named) -> np.ndarray:
    """Named draws as one (draws, entries) array."""
    return np.hstack([value.reshape(len(value), -1) for value in values.values()])


def all_labels(family: Family, values: Named) -> list[str]:
    """One for each column of ``flatten(values)``."""
    return [label for name in values for label in labels_of(family, name)]


def largest_difference(family: Family, pair: list[Params], blocks: Blocks[Rows]) -> str:
    """Words on where the second of two aligned fits differs most from the first."""
    values = family.named(stack(pair), blocks)
    ours, theirs = flatten(values)
    labels = all_labels(family, values)
    # Shares and probabilities are on one scale already; other entries go by their own size.
    sizes = np.maximum(np.abs(ours) + np.abs(theirs), 1)
    farthest = np.sort(np.argsort(-np.abs(ours - theirs) / sizes, kind="stable")[:3])
    return ", ".join(f"{labels[i]} is {theirs[i]:.3g} instead of {ours[i]:.3g}" for i in farthest)


def estimate_table(family: Family, estimates: Named) -> pd.DataFrame:
    """The estimates, one to a row, with standard errors yet to be filled in."""
    values = np.concatenate([value.ravel() for value in estimates.values()])
    labels = all_labels(family, estimates)
    return pd.DataFrame({"estimate": values, "se": np.nan, "note": ""}, index=labels)


def summary_table(
    family: Family, point: Point, estimates: Named, blocks: Blocks[Rows]
) -> pd.DataFrame:
    caveats = family.caveats(point, blocks)
    note = np.concatenate(
        [
            np.broadcast_to(np.asarray(caveats.get(name, ""), object), value.shape).ravel()
            for name, value in estimates.items()
        ]
    )
    se, why_none = _standard_errors(family, point, blocks, note != PRUNED)
    note[np.isnan(se) & (note == "")] = why_none
    # At a boundary only a prior gives the curvature any meaning.
    se[(note != "") & ((note != BOUNDARY) | (family.target == "ml"))] = np.nan
    return estimate_table(family, estimates).assign(se=se, note=note.astype(str))[note != PRUNED]


def _standard_errors(
    family: Family, point: Point, blocks: Blocks[Rows], wanted: np.ndarray
) -> tuple[np.ndarray, str]:
    se = np.full(len(wanted), np.nan)
    if family.n_parameters(point.params) > MOST_COORDINATES:
        return se, TOO_MANY
    density = family.density(point, family.target)

    def reported(thetas: list[np.ndarray]) -> np.ndarray:
        draws = family.align(stack([density.params_at(theta) for theta in thetas]), point)
        return flatten(family.named(draws, blocks))[:, wanted]

    if len(density.origin) == 0:
        return np.zeros_like(se), ""
    information = density.information(density.origin, blocks)
    if density.symmetries is not None:
        pinned = np.linalg.qr(density.symmetries / density.units[:, None])[0]
        information += 1e4 * point.stats.n_obs * pinned @ pinned.T
    curvatures, directions = np.linalg.eigh(information)
    flat = curvatures < _FLAT_PER_ROW * point.stats.n_obs
    with np.errstate(invalid="ignore"):  # a variable that is held fixed may be infinite
        slopes = (directions.T @ density.differentiate(reported, density.origin)) ** 2
    variance = (1 / curvatures[~flat]) @ slopes[~flat]
    undetermined = slopes[flat].sum(axis=0) > 1e-4 * slopes.sum(axis=0)
    se[wanted] = np.where(undetermined, np.nan, np.sqrt(variance))
    return se, NOT_IDENTIFIED
