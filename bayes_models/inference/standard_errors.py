"""Standard errors from the observed information, by the delta method."""

from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np
import pandas as pd
from scipy import linalg

from bayes_models.em.climb import Params, Point, Rows
from bayes_models.em.density import Density
from bayes_models.inference.model import BOUNDARY, FIXED, NOT_IDENTIFIED, PRUNED, Model, Named
from bayes_models.inference.sandwich import SurveyRows
from bayes_models.inputs.blocks import Blocks
from bayes_models.numerics.tuples import stack

_MOST_COORDINATES = 4096  # the information then takes 130 MB, and its eigenvectors ten seconds
_FLAT_PER_ROW = 1e-8  # a smaller curvature is the error of its own differences
_STIFF_PER_ROW = 1e4  # along what cannot move, so that it adds nothing to any variance
_UNDETERMINED_SHARE = 1e-4  # of an entry's squared slope; less in flat directions is rounding


def entry_labels(name: str, axes: Sequence[Iterable]) -> list[str]:
    """For the entries of a variable, as ``az.summary`` writes them."""
    return [f"{name}[{', '.join(map(str, entry))}]" for entry in product(*axes)] if axes else [name]


def flatten(values: Named) -> np.ndarray:
    """Named draws as one (draws, entries) array."""
    return np.hstack([value.reshape(len(value), -1) for value in values.values()])


def all_labels(model: Model, values: Named) -> list[str]:
    """One for each column of ``flatten(values)``."""
    coords, dims = model.coords(), model.dims()
    return [each for name in values for each in entry_labels(name, [coords[d] for d in dims[name]])]


def largest_difference(model: Model, pair: Sequence[Params], blocks: Blocks[Rows]) -> str:
    """Words on where the second of two aligned fits differs most from the first."""
    values = model.named(stack(pair), blocks)
    ours, theirs = flatten(values)
    labels = all_labels(model, values)
    # Shares and probabilities are on one scale already; other entries go by their own size.
    sizes = np.maximum(np.abs(ours) + np.abs(theirs), 1)
    farthest = np.sort(np.argsort(-np.abs(ours - theirs) / sizes, kind="stable")[:3])
    return ", ".join(f"{labels[i]} is {theirs[i]:.3g} instead of {ours[i]:.3g}" for i in farthest)


def estimate_table(model: Model, estimates: Named) -> pd.DataFrame:
    """The estimates, one to a row, with standard errors yet to be filled in."""
    values = np.concatenate([value.ravel() for value in estimates.values()])
    labels = all_labels(model, estimates)
    return pd.DataFrame({"estimate": values, "se": np.nan, "note": ""}, index=labels)


def summary_table(
    model: Model, point: Point, estimates: Named, blocks: Blocks, survey: SurveyRows | None
) -> pd.DataFrame:
    caveats = model.caveats(point, blocks)
    words = (np.full(each.shape, caveats.get(name, ""), object) for name, each in estimates.items())
    note = np.concatenate([each.ravel() for each in words])
    se, why_none = _standard_errors(model, point, blocks, note, survey)
    note[np.isnan(se) & (note == "")] = why_none
    # At a boundary only a prior gives the curvature any meaning.
    se[(note != "") & ((note != BOUNDARY) | (model.target == "ml"))] = np.nan
    return estimate_table(model, estimates).assign(se=se, note=note.astype(str))[note != PRUNED]


def check_size(model: Model, what: str) -> None:
    if (size := model.n_parameters()) > _MOST_COORDINATES:
        raise ValueError(
            f"{what}: {size:,} parameters are over the limit of {_MOST_COORDINATES:,}."
        )


def inverse_information(density: Density, point: Point, blocks: Blocks[Rows]) -> np.ndarray:
    """Without its flat directions."""
    curvatures, directions = np.linalg.eigh(density.information(density.origin, blocks))
    kept = curvatures >= _FLAT_PER_ROW * point.stats.n_obs
    return directions[:, kept] / curvatures[kept] @ directions[:, kept].T


def _standard_errors(
    model: Model, point: Point, blocks: Blocks[Rows], note: np.ndarray, survey: SurveyRows | None
) -> tuple[np.ndarray, str]:
    """Given the entries that are held fixed."""
    se, wanted = np.full(len(note), np.nan), note != PRUNED
    if model.n_parameters() > _MOST_COORDINATES:
        return se, f"not computed: over {_MOST_COORDINATES:,} parameters"
    density = model.density(point, model.target)

    def reported(thetas: list[np.ndarray]) -> np.ndarray:
        draws = model.align(stack([density.params_at(theta) for theta in thetas]), point)
        return flatten(model.named(draws, blocks))[:, wanted]

    if len(density.origin) == 0:
        return np.zeros_like(se), ""
    information = density.information(density.origin, blocks)
    with np.errstate(invalid="ignore"):  # a variable that is held fixed may be infinite
        gradients = density.differentiate(reported, density.origin)
    still = np.nan_to_num(gradients[:, note[wanted] == FIXED])
    if density.symmetries is not None:
        still = np.hstack([still, density.symmetries / density.units[:, None]])
    information = _pinned(information, still, _STIFF_PER_ROW * point.stats.n_obs)
    curvatures, directions = np.linalg.eigh(information)
    flat = curvatures < _FLAT_PER_ROW * point.stats.n_obs
    slopes = (directions.T @ gradients) ** 2
    variance = (1 / curvatures[~flat]) @ slopes[~flat]
    if survey is not None:  # the sandwich (Binder 1983)
        pulls = directions[:, ~flat] / curvatures[~flat] @ (directions[:, ~flat].T @ gradients)
        scores = survey.scores(model, density, density.origin)[0]
        variance = (scores @ pulls * pulls).sum(axis=0).clip(0)
    undetermined = slopes[flat].sum(axis=0) > _UNDETERMINED_SHARE * slopes.sum(axis=0)
    se[wanted] = np.where(undetermined, np.nan, np.sqrt(variance))
    return se, NOT_IDENTIFIED


def _pinned(information: np.ndarray, columns: np.ndarray, stiffness: float) -> np.ndarray:
    """Along the ``columns`` the curvature is replaced, as a kink there leaves only noise."""
    lengths = np.linalg.norm(columns, axis=0)
    if not lengths.any():
        return information
    axes = linalg.orth(columns[:, lengths > 0] / lengths[lengths > 0], rcond=1e-6)
    for _ in range(2):
        information = (information - information @ axes @ axes.T).T
    return information + stiffness * axes @ axes.T
