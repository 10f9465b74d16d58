"""Variational PCA (Bishop 1999): EM that also carries the uncertainty of W and of the mean.

A point estimate of W can pass through every observed cell once its entries rival them in number,
and the noise then collapses. Here each row of W pays for what it does not know.
"""

from typing import NamedTuple

import numpy as np

from bayes_models.factor import equations
from bayes_models.factor.equations import LEAST_NOISE, Params, Rows, Stats

# A column whose mean holds less than this share of its second moment is switched off.
_LEAST_SIGNAL = 0.01


class Belief(NamedTuple):
    """``Params``, with the posterior covariance of each row of W. A pruned column is zero."""

    mean: np.ndarray
    loadings: np.ndarray
    noise: float
    covariances: np.ndarray  # (D, M, M)

    @classmethod
    def around(cls, params: Params, count: float) -> Belief:
        live = params.loadings.any(axis=1)
        each = np.diag(live * params.noise / count)
        return cls(*params[:3], np.tile(each, (len(params.mean), 1, 1)))

    def point(self) -> Params:
        return Params(self.mean, self.loadings, self.noise, np.zeros(0))

    def live(self) -> Belief:
        live = self.loadings.any(axis=1)
        if live.all():
            return self
        covariances = self.covariances[:, live][:, :, live]
        return self._replace(loadings=self.loadings[live], covariances=covariances)

    def widened(self, size: int) -> Belief:
        spare = (0, size - len(self.loadings))
        loadings = np.pad(self.loadings, [spare, (0, 0)])
        covariances = np.pad(self.covariances, [(0, 0), spare, spare])
        return self._replace(loadings=loadings, covariances=covariances)

    def second_moments(self) -> np.ndarray:
        """E[W'W] / D, whose diagonal is 1 / alpha (12.62)."""
        return (self.loadings @ self.loadings.T + self.covariances.sum(axis=0)) / len(self.mean)


class Variational:
    """The steps that raise the lower bound on the evidence, with alpha at its best throughout."""

    def e_step(self, belief: Belief, rows: Rows) -> Stats:
        live = belief.live()
        flat = live.covariances.reshape(len(live.mean), -1).T / live.noise
        doubt = flat @ rows.seen if len(rows.seen) else flat.sum(axis=1, keepdims=True)
        return equations.e_step(live.point(), rows, doubt)

    def m_step(self, belief: Belief, stats: Stats, accelerate: bool) -> Belief:
        live = belief.live()
        size, n_features = live.loadings.shape
        variances = np.diag(live.second_moments())
        seconds = np.broadcast_to(stats.moments[:, :size, :size], live.covariances.shape)
        covariances = np.linalg.inv(seconds / live.noise + np.diag(1 / variances))
        # Integrating out the mean costs the noise one cell of each column.
        squares = stats.squares + np.vdot(covariances - live.covariances, seconds)
        stats = stats._replace(squares=squares, n_cells=max(stats.n_cells - n_features, 1e-9))
        moved = equations.m_step(live.point()._replace(column_variances=variances), stats)
        expanded = _expanded(Belief(*moved[:3], covariances), stats)
        return _pruned(expanded).widened(len(belief.loadings))

    def log_prior(self, belief: Belief) -> float:
        """Minus the divergence of W's posterior from its prior, and the same for the mean."""
        live = belief.live()
        spread = np.linalg.slogdet(live.covariances)[1].sum()
        prior = np.log(np.diag(live.second_moments())).sum() - np.log(live.noise)
        return 0.5 * (spread - len(live.mean) * prior)

    def constrain(self, proposal: Belief, anchor: Belief) -> Belief:
        loadings = proposal.loadings * anchor.loadings.any(axis=1)[:, None]
        noise = equations.valid_noise(proposal.noise, anchor.noise)
        return Belief(proposal.mean, loadings, noise, anchor.covariances)


def _expanded(belief: Belief, stats: Stats) -> Belief:
    """Parameter expansion (Luttinen and Ilin 2010): the shift and the linear map of z that raise
    the bound most. They whiten z and make W's columns orthogonal."""
    size, moments = len(belief.loadings), stats.latent_moments
    counts = np.broadcast_to(stats.moments[:, size], (len(belief.mean), size + 1))
    doubts = belief.covariances / belief.noise
    shift = np.linalg.solve(
        stats.n_obs * np.eye(size) + np.tensordot(counts[:, size], doubts, 1),
        moments[size, :size] + np.einsum("dij,dj->i", doubts, counts[:, :size]),
    )
    centring = np.column_stack([np.eye(size), -shift])
    root = np.linalg.cholesky(centring @ moments @ centring.T / stats.n_obs)
    stretched = root.T @ belief.second_moments() @ root
    turn = np.linalg.eigh(stretched)[1][:, ::-1].T @ root.T
    loadings = turn @ belief.loadings
    turn *= np.where((loadings * belief.loadings).sum(axis=1) < 0, -1, 1)[:, None]
    mean = belief.mean + shift @ belief.loadings
    return Belief(mean, turn @ belief.loadings, belief.noise, turn @ belief.covariances @ turn.T)


def _pruned(belief: Belief) -> Belief:
    signal = (belief.loadings**2).mean(axis=1)
    is_live = signal > np.maximum(_LEAST_SIGNAL * np.diag(belief.second_moments()), LEAST_NOISE)
    return belief._replace(loadings=belief.loadings * is_live[:, None]).live()
