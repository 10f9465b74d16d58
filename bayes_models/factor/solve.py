"""From a table to a PCA fit: where EM starts, and the canonical form of where it ends."""

import operator
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from bayes_models.em.climb import Climber, Point, Run, evaluate
from bayes_models.factor import equations, spectrum
from bayes_models.factor.equations import LEAST_NOISE, Params, with_fixed_signs, without_pruned
from bayes_models.factor.holes import Holes
from bayes_models.factor.model import LinearGaussian, PCAPrior
from bayes_models.factor.spectrum import Spectrum, Survey
from bayes_models.inference.fit import Solution
from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.data import Data
from bayes_models.inputs.moments import Moments, redundant_columns, refuse_empty
from bayes_models.inputs.source import CACHED_CELLS, Source, draw_rows
from bayes_models.priors.prior import Stated
from bayes_models.support.memory import require_memory
from bayes_models.support.options import POSITIVE, listing, read_start

_FIRST_WIDTH = 12  # with holes a pass costs the square of the rank, so ARD starts narrow
_SAMPLE_CELLS, _LEAST_SAMPLE_ROWS = 1_000_000, 200  # to show which cells are missing together
_LEAST_PAIRED = 30  # rows on which two columns must agree before one counts as a copy
_IDLE_LENGTH = 1e-6  # in sds of the noise: it changes no density


def solve(
    source: Source,
    climber: Climber,
    ard: bool,
    n_components: int | None,
    prior: PCAPrior,
    stated: Stated,
    init: Mapping | None,
) -> Solution:
    found = spectrum.survey(source, source.header.X.columns)
    if n_components is None and init is not None and np.ndim(init.get("loadings", 0)) == 2:
        n_components = np.shape(init["loadings"])[1]
    model = _learn_model(source, found, ard, n_components, prior)
    replace(model, stated=stated).priors.check(ard)
    about = max(_SAMPLE_CELLS // max(model.n_features, spectrum.WIDE), _LEAST_SAMPLE_ROWS)
    sample = None if found.spectrum else draw_rows(source, model.code, about, CACHED_CELLS // 8)
    redundant = _redundant(model, sample, found)
    filled = found if found.spectrum else spectrum.survey(source, model.columns, found.moments.mean)
    assert filled.spectrum is not None
    shape = filled.spectrum._replace(variances=filled.spectrum.variances / model.scale**2)
    mean = (found.moments.mean - model.origin) / model.scale

    if ard and found.spectrum is None and init is None:
        guess = len(spectrum.ard_fixed_point(shape.padded(), model.size, model.count)[0])
        model = replace(model, rank=min(model.size, guess + 2, _FIRST_WIDTH))
    if found.spectrum is None:
        what = f"PCA with missing cells, {model.n_features:,} columns and {model.rank} components"
        require_memory(16 * (model.n_features + 256) * model.rank**2, what, "Lower n_components.")
    blocks = model.blocks(source, found)

    given = None if init is None else _given_start(model, init, shape, mean)

    plain = replace(model, ard=False)
    if is_books := climber.tol == 0 and not climber.accelerate:  # the book's own iterations
        start = given or _first_guess(model, shape, mean, found.moments, redundant)
        (run,) = climber.run(replace(model, stated=stated), [start], blocks)
    elif sample is None and not (ard and given):
        start = given or _first_guess(model, shape, mean, found.moments, redundant)
        if ard:
            start = shape.fit(mean, len(without_pruned(start).loadings), model.size)
        (run,) = climber.run(plain, [start], blocks)
        model = replace(model, shrinks=False)
    else:
        least_seen = np.inf if sample is None else found.moments.weight.min()
        seen = np.zeros((0, 0), bool) if sample is None else ~sample.missing()
        holes = Holes(plain, blocks, climber, shape, mean, least_seen, seen)
        if given is None:
            start = holes.choose_rank(~redundant, model.rank) if ard else holes.start(model.size)
        else:
            start = given._replace(column_variances=np.zeros(0))
            start = without_pruned(holes.with_ard(start, blocks).point()) if ard else start
        run, is_variational = holes.fit(start, ard)
        model = replace(model, shrinks=False, is_variational=is_variational)
    if (model := replace(model, stated=stated)).is_stated_mode and not is_books:
        start = run.point.params._replace(column_variances=np.zeros(0))
        (run,) = climber.run(replace(model, ard=False), [start], blocks)
    return _solution(model, blocks, run, _notes(model, redundant))


def _solution(model: LinearGaussian, blocks: Blocks, run: Run, notes: tuple[str, ...]) -> Solution:
    params, stats = _canonical(model, run), run.point.stats
    if model.is_variational:
        rank = len(without_pruned(params).loadings)
        if not model.ard and rank < model.size:
            params = _with_idle_columns(params, rank)
            notes += (
                f"The observed cells support only {rank} of the {model.size} components, so the "
                "others have next to no length. Lower n_components.",
            )
        (stats,) = evaluate(model.e_step, [params], blocks)
    model = replace(model, rank=len(without_pruned(params).loadings))
    run = replace(run, point=Point(params, stats, run.point.objective))
    return Solution(model, blocks, run, problems=_problems(params), notes=notes)


def _learn_model(
    source: Source, found: Survey, ard: bool, n_components: int | None, prior: PCAPrior
) -> LinearGaussian:
    columns, moments = source.header.X.columns, found.moments
    refuse_empty(columns.names, moments.weight)
    spread = float(np.sqrt((moments.sd() ** 2).mean()))
    if spread == 0:
        raise ValueError(
            f"Every column is constant (n_samples={source.n_rows}), so there is nothing to fit."
        )
    n_features = len(columns.names)
    n_rows = found.n_obs if found.n_obs > n_features + 1 else max(found.n_obs, _n_weighted(source))
    most = int(min(n_rows, n_features)) - 1
    if n_components is None:
        n_components = max(min(int(n_rows) - 2, most if ard else min(most, 2)), 0)
    elif n_components > most:
        raise ValueError(
            f"n_components={n_components} leaves nothing for the noise: with n_samples={n_rows:g} "
            f"and n_features={n_features} it can be at most {most}."
        )
    location = moments.mean if prior.location is None else np.full(n_features, prior.location)
    size, scale, origin = int(n_components), prior.scale or spread, tuple(location.tolist())
    return LinearGaussian(columns, size, ard, origin, scale, found.n_obs, prior, size)


def _n_weighted(source: Source) -> int:
    if source.header.sample_weight is None:
        return 0
    return source.chunks(CACHED_CELLS).reduce(lambda chunk: len(chunk.X), operator.add)


def _redundant(model: LinearGaussian, data: Data | None, found: Survey) -> np.ndarray:
    """Constant columns, and a few that follow exactly from others. Many mean noiseless data."""
    constant, moments = found.moments.sd() == 0, found.moments
    if data is not None and model.n_features <= spectrum.WIDE:
        complete = data.rows(~data.missing().any(axis=1))
        if complete.n_rows < 2 * model.n_features:  # then only copies of one column can be seen
            head = pd.DataFrame(data.values[:_LEAST_SAMPLE_ROWS])
            pairs = head.corr(min_periods=_LEAST_PAIRED).to_numpy()
            return constant | np.tril(np.abs(pairs) > 1 - 1e-12, -1).any(axis=1)
        data = complete
        moments = Moments.of(data.values, data.weights, cross=True)
    if moments.scatter.ndim == 1 or found.n_obs <= model.n_features + 1:
        return constant
    redundant = redundant_columns(moments) & ((moments.sd() > 0) | constant)
    return redundant if 3 * (redundant & ~constant).sum() <= (~constant).sum() else constant


def _first_guess(
    model: LinearGaussian,
    shape: Spectrum,
    mean: np.ndarray,
    moments: Moments,
    redundant: np.ndarray,
) -> Params:
    """The closed form, or ARD's fixed point. Its rank is chosen without the redundant columns:
    their zero eigenvalues would pass for a noise level of zero, and keep every column alive."""
    if not model.ard:
        return shape.fit(mean, model.size, model.size)
    variances, size = shape.padded(), model.size
    if redundant.any():
        # A copied column doubles some noise unless it is dropped, whereas rows that sum to a
        # constant are isotropic only in their own plane. Either view can only overstate the rank.
        kept = ~redundant
        views = [variances[: kept.sum()]]
        if moments.scatter.ndim == 2:
            covariance = moments.scatter[np.ix_(kept, kept)] / (model.count * model.scale**2)
            views.append(Spectrum.of(covariance).variances)
        most = min(size, int(kept.sum()) - 1)
        size = min(len(spectrum.ard_fixed_point(view, most, model.count)[0]) for view in views)
    lengths, noise = spectrum.ard_fixed_point(variances, size, model.count)
    return model.with_alpha(Params(mean, shape.loadings(lengths, model.size), noise, np.zeros(0)))


def _given_start(model: LinearGaussian, init: Mapping, shape: Spectrum, mean: np.ndarray) -> Params:
    start = shape.fit(mean, model.size, model.size)
    defaults = {
        "mean": model.origin + model.scale * start.mean,
        "loadings": model.scale * start.loadings.T,
        "noise_variance": np.array(model.scale**2 * start.noise),
        **({"alpha": np.ones(model.size)} if model.ard else {}),
    }
    values = read_start(init, defaults, {"noise_variance": POSITIVE, "alpha": POSITIVE})
    params = model.from_named({"center": values.pop("mean"), **values})
    params = params._replace(noise=float(params.noise))
    return params if "alpha" in init else model.with_alpha(params)


def _canonical(model: LinearGaussian, run: Run) -> Params:
    """Longest column first, with fixed signs. Only a converged W is rotated to be orthogonal, so
    that n plain iterations give the book's own W."""
    params, loadings = run.point.params, np.zeros_like(run.point.params.loadings)
    live = params.loadings[params.loadings.any(axis=1)]
    if run.converged:
        live = equations.principal_columns(live)
    longest_first = np.argsort(-(live**2).sum(axis=1), kind="stable")
    loadings[: len(live)] = with_fixed_signs(live[longest_first])
    return model.with_alpha(params._replace(loadings=loadings))


def _with_idle_columns(params: Params, rank: int) -> Params:
    """The columns that were asked for but not supported."""
    directions = np.linalg.qr(params.loadings.T)[0].T[rank:]
    idle = with_fixed_signs(_IDLE_LENGTH * np.sqrt(params.noise) * directions)
    return params._replace(loadings=np.vstack([params.loadings[:rank], idle]))


def _problems(params: Params) -> tuple[str, ...]:
    if params.noise > 10 * LEAST_NOISE:
        return ()
    return (
        "The components explain the data exactly, so the noise variance is at its floor and "
        "densities mean little. Lower n_components, or drop redundant columns.",
    )


def _notes(model: LinearGaussian, redundant: np.ndarray) -> tuple[str, ...]:
    if not redundant.any():
        return ()
    names = listing(np.array(model.columns.names, object)[redundant])
    unused = "They play no part in choosing the rank, but they" if model.ard else "They"
    return (
        f"The column(s) {names} are constant or follow exactly from others. {unused} pull the "
        "noise variance down; drop them for an unbiased value.",
    )
