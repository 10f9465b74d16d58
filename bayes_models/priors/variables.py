"""Each prior as the graph's free variables, which are those that users read. Standardisation is
left to their transforms. Importing this module imports PyMC."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from scipy import linalg

from bayes_models.priors.base import ParameterPrior
from bayes_models.priors.laws import distribution, law_of
from bayes_models.priors.normal import Block, Normal, ZeroSumNormal
from bayes_models.priors.pieces import Piece, Site, Standardised, add_variable
from bayes_models.priors.positive import Gamma, Precision
from bayes_models.priors.prior import Statement
from bayes_models.priors.separate import Normals
from bayes_models.priors.simplex import Beta, Cutpoints, Dirichlet, Shares
from bayes_models.support.aliases import Tensor

_CANDIDATES = 500  # for each draw that must meet a condition; its bias falls as one over this


def add_prior(prior: ParameterPrior, site: Site) -> Tensor:
    """To the current model."""
    match prior:
        case Shares() if site.lead == (1,):
            return add_variable(site, [], "", pt.ones_like)
        case Shares():
            return pm.Dirichlet(site.name, np.full(site.lead, prior.concentration), dims=site.dims)
        case Beta():
            entries = np.flatnonzero(prior.is_dirichlet)
            zeros, ones = prior.concentration.reshape(-1, 2)[entries].T
            own = [Piece(entries, pm.Beta.dist(ones, zeros, shape=site.shape(len(entries))))]
        case Cutpoints():
            runs = [_cutpoints(prior, each) for each in _runs(prior, site)]
            return add_variable(site, runs, "Cutpoints")
        case ZeroSumNormal() if site.lead == (1,):
            return add_variable(site, [], "")
        case ZeroSumNormal():
            entries = np.flatnonzero(prior.is_default)
            blocks = Block(entries, 0 * entries, np.diag(prior.sd[entries])), *prior.stated_blocks
            own = [_zero_sum(prior, site, each) for each in blocks if each.entries.size]
            own += [_zero_sum_stated(prior, site, each) for each in prior.others]
            return add_variable(site, own, _label(prior))
        case Dirichlet():
            alone = prior.bounds[:-1][np.diff(prior.bounds) == 1]
            complete = partial(pt.add, 1.0 * np.isin(range(prior.bounds[-1]), alone))
            return add_variable(site, _runs(prior, site), "Dirichlet", complete)
        case Precision():
            groups = (np.flatnonzero(prior.is_gamma & each) for each in _by_floor(prior))
            own = [_precision(prior, site, entries) for entries in groups if entries.size]
        case Gamma():
            own = [_gamma(prior, site, np.flatnonzero(prior.is_gamma))] * bool(prior.is_gamma.any())
        case Normals():
            entries = np.flatnonzero(prior.is_normal)
            mean, sd, unit = (
                a[entries].squeeze() for a in (prior.mean, prior.sd, prior.unit_sizes)
            )
            normal = pm.Normal.dist(mean, sd, shape=site.shape(len(entries)))
            own = [Piece(entries, normal, Standardised(unit=unit))]
        case Normal():
            entries, natural = np.flatnonzero(prior.is_default), np.diag(prior.affine.matrix)
            block = Block(
                entries, prior.affine.shift[entries], np.diag((prior.sd * natural)[entries])
            )
            own = [
                _normal(prior, site, each)
                for each in (block, *prior.stated_blocks)
                if each.entries.size
            ]
    parts = (each.without(np.flatnonzero(at)) for each in prior.others for at in _by_floor(prior))
    pieces = [*own, *(_stated(prior, site, each) for each in parts if each.entries.size)]
    return add_variable(site, pieces, _label(prior))


def _by_floor(prior: ParameterPrior) -> tuple[np.ndarray, np.ndarray]:
    return np.isfinite(prior.least), np.isinf(prior.least)


def add_lines(prior: Normal, site: Site, intercept: str) -> tuple[Tensor, Tensor]:
    """``site`` is that of the entries after the first. By default the first depends on them, since
    its prior is on the line's value at the mean predictors."""
    is_gate = isinstance(prior, ZeroSumNormal)
    first = Site(intercept, site.dims[:1], site.lead, None, site.is_shared)
    if is_gate and site.lead == (1,):
        return add_variable(first, [], ""), add_variable(site, [], "")

    def pieces(at: Site, blocks: list[Block]) -> list[Piece]:
        def is_here(entries: np.ndarray) -> bool:
            return len(entries) > 0 and (entries[0] == 0) == (at is first)

        def piece(make: Callable, source: Block | Statement) -> Piece:
            is_shared = source.entries[0] in prior.shared
            found = make(prior, at._replace(is_shared=at.is_shared or is_shared), source)
            return replace(found, entries=found.entries - (at is site), is_shared=is_shared)

        normal, other = (_zero_sum, _zero_sum_stated) if is_gate else (_normal, _stated)
        found = [piece(normal, each) for each in blocks if is_here(each.entries)]
        return found + [piece(other, each) for each in prior.others if is_here(each.entries)]

    live, default = np.flatnonzero(prior.affine.is_live[1:]), prior.default_block
    slopes = [default.part(np.isin(default.entries, prior.shared) == each) for each in (0, 1)]
    complete = None if len(live) == site.width else lambda a: a[..., live] @ prior.follows[:, 1:]
    coef = add_variable(site, pieces(site, slopes + prior.stated_blocks), _label(prior), complete)
    if not prior.is_default[0]:
        return add_variable(first, pieces(first, prior.stated_blocks), _label(prior)), coef
    mean = (
        prior.affine.shift[0] + (coef if complete is None else coef[:, live]) @ prior.follows[:, 0]
    )
    if is_gate or site.is_shared:
        about_mean = pieces(
            first, [Block(np.array([0]), np.zeros(1), np.array([[prior.first_sd]]))]
        )
        return add_variable(first, about_mean, _label(prior), offset=mean), coef
    unit = Standardised(unit=prior.affine.matrix[0, 0])
    normal = pm.Normal.dist(mean, prior.first_sd, shape=site.lead)
    return add_variable(first, [Piece(np.array([0]), normal, unit)], ""), coef


def _label(prior: ParameterPrior) -> str:
    """What a picture of the graph calls a variable of several pieces."""
    names = {each.prior.name for each in prior.stated}
    if isinstance(prior, Precision) and not names:
        return "GammaPrecision"
    is_whole = any(not each.key.endswith("]") for each in prior.stated)
    return "_".join(sorted(names if is_whole else names | {type(prior).__name__}))


def _runs(prior: Dirichlet, site: Site) -> list[Piece]:
    """All runs of one size make one piece."""
    sizes = np.diff(prior.bounds)
    runs = [prior.bounds[:-1][sizes == n, None] + np.arange(n) for n in np.unique(sizes[sizes > 1])]
    lead = site.shape(0)[:-1]
    return [
        Piece(at, pm.Dirichlet.dist(prior.concentration[at], shape=(*lead, *at.shape)))
        for at in runs
    ]


def _cutpoints(prior: Cutpoints, runs: Piece) -> Piece:
    """The density is that of the shares between them, as for a sigma."""

    def show(shares: Tensor) -> Tensor:
        return pm.math.logit(pt.cumsum(shares, axis=-1)[..., :-1])

    def read(cutpoints: Tensor) -> Tensor:
        below, ends = pt.sigmoid(cutpoints), pt.zeros_like(cutpoints[..., :1])
        return pt.diff(pt.concatenate([ends, below, ends + 1], axis=-1), axis=-1)

    entries = np.searchsorted(prior.below_top, runs.entries[:, :-1])
    return replace(runs, entries=entries, show=show, read=read)


def _gamma(prior: Gamma, site: Site, entries: np.ndarray) -> Piece:
    shape, rate = prior.shape[entries].squeeze(), prior.user_rate[entries].squeeze()
    return Piece(entries, pm.Gamma.dist(shape, rate, shape=site.shape(len(entries))))


def _precision(prior: Precision, site: Site, entries: np.ndarray) -> Piece:
    """Its density is that of 1 / sigma², so that the graph's mode is the book's (14.44). The
    transform then has the rest of the Jacobian."""
    piece, least = _gamma(prior, site, entries), prior.least[entries].squeeze()
    if np.isfinite(least).all():
        truncated = pm.Truncated.dist(piece.dist, upper=least**-2, shape=site.shape(len(entries)))
        piece = replace(piece, dist=truncated)
    return replace(piece, show=lambda precision: precision**-0.5, read=lambda sigma: sigma**-2)


def _units(prior: Normal | Normals, entries: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """The data's own, unless the prior is narrower."""
    if isinstance(prior, Normals):
        return np.minimum(prior.unit_sizes[entries], spreads).squeeze()
    return np.minimum(np.linalg.norm(prior.affine.matrix[:, entries], axis=0), spreads).squeeze()


def _normal(prior: Normal, site: Site, block: Block) -> Piece:
    (entries, mean, root), shape = block, site.shape(len(block.entries))
    sds = np.diag(root)
    if np.allclose(root / sds, np.eye(len(sds)), rtol=0, atol=1e-12):
        unit = Standardised(unit=_units(prior, entries, sds))
        return Piece(entries, pm.Normal.dist(mean.squeeze(), sds.squeeze(), shape=shape), unit)
    # Not an MvNormal: the covariance of powers of one column is too near singular to factor again.
    spread = prior.sd.max()
    inverse = spread * linalg.solve_triangular(root, np.eye(len(root)))
    return Piece(
        entries,
        pm.Normal.dist(0, spread, shape=shape),
        show=lambda z: mean + z @ (root / spread),
        read=lambda value: (value - mean) @ inverse,
        log_volume=np.prod(shape[:-1]) * np.log(sds / spread).sum(),
    )


def _stated(prior: ParameterPrior, site: Site, statement: Statement) -> Piece:
    entries, law = statement.entries, law_of(statement)
    piece = Piece(entries, distribution(statement, site.shape(len(entries))))
    if np.isfinite(least := prior.least[entries].squeeze()).all():
        return _cut_off(piece, least, law.upper.squeeze())
    if (law.lower == 0).all() and (law.upper == 1).all():  # PyMC gives LogitNormal no transform
        return replace(piece, transform=pm.distributions.transforms.logodds)
    if not isinstance(prior, Normal | Normals) or np.isfinite([law.lower, law.upper]).any():
        return piece
    center, unit = np.nan_to_num(law.mode).squeeze(), _units(prior, entries, law.spread)
    return replace(piece, transform=Standardised(center, unit))


def _cut_off(piece: Piece, least: np.ndarray, most: np.ndarray) -> Piece:
    """Its density above ``least``, up to a constant, since not all have the cdf that
    ``pm.Truncated`` needs. A draw is the first of some candidates that is large enough."""
    shape = piece.dist.type.shape
    candidates = change_dist_size(piece.dist, _CANDIDATES, expand=True)
    first = pt.take_along_axis(candidates, (candidates > least).argmax(0, keepdims=True), 0)[0]
    support = pm.Uniform.dist(least, most) if (most < np.inf).all() else pm.Pareto.dist(2, least)

    def density(value: Tensor) -> Tensor:
        return pt.switch(value >= (1 - 1e-12) * least, pm.logp(piece.dist, value), -np.inf)

    law = density, pt.maximum(first, least)
    return Piece(piece.entries, change_dist_size(support, shape), law=law)


def _zero_sum(prior: Normal, site: Site, block: Block) -> Piece:
    (entries, _, root), (n_classes,), spread = block, site.lead, prior.sd.max()
    inverse = spread * linalg.solve_triangular(root, np.eye(len(root)))
    return Piece(
        entries,
        pm.ZeroSumNormal.dist(spread, shape=(len(entries), n_classes)),
        show=lambda z: (z.T @ (root / spread)).reshape(site.shape(len(entries))),
        read=lambda value: (value.reshape((n_classes, len(entries))) @ inverse).T,
        log_volume=(n_classes - 1) * np.log(np.diag(root) / spread).sum(),
    )


def _zero_sum_stated(prior: Normal, site: Site, statement: Statement) -> Piece:
    """The product of the densities, up to a constant. A draw has all classes but the last from the
    distribution, and is picked among such candidates by the density of the last."""
    entries, (n_classes,), size = statement.entries, site.lead, len(statement.entries)
    units = np.full(size, _units(prior, entries, law_of(statement).spread))
    piece = _zero_sum(prior, site, Block(entries, 0 * units, np.diag(units * prior.sd.max())))
    density = partial(pm.logp, distribution(statement, (size,)))
    free = distribution(statement, (_CANDIDATES, n_classes - 1, size))
    candidates = pt.concatenate([free, -free.sum(axis=1, keepdims=True)], axis=1)
    luck = pm.Gumbel.dist(0, 1, shape=(_CANDIDATES, size))
    picked = (density(candidates[:, -1]) + luck).argmax(axis=0)
    draw = candidates[picked, :, np.arange(size)] / units[:, None]
    return replace(piece, law=(lambda z: density(z.T * units) + piece.log_volume / z.size, draw))
