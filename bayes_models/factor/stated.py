"""The priors that a user states for PCA, in its M step and in its densities."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from bayes_models.em.density import Density, Score, Target
from bayes_models.factor import equations
from bayes_models.factor.coordinates import Setup
from bayes_models.factor.equations import LEAST_NOISE, Params, Rows, Stats
from bayes_models.numerics.portable import portable
from bayes_models.priors.base import ParameterPrior
from bayes_models.priors.constraints import Constraint, Positive, Real
from bayes_models.priors.normal import Affine, Normal
from bayes_models.priors.positive import Gamma, Precision
from bayes_models.priors.prior import Stated, check_variables, stated_on, statements

_WHOLE = {"": np.array([0])}


@dataclass(frozen=True)
class StatedPriors:
    """``sds`` are those of the default priors, for the table less ``origin`` over ``scale``."""

    stated: Stated
    features: tuple[str, ...]
    origin: np.ndarray
    scale: float
    sds: tuple[float, float, float]

    def _variance(self, name: str, exponent: float) -> Precision | None:
        own, one = statements(self.stated, name, _WHOLE), np.ones(1)
        unit = self.scale ** (2 * exponent)
        return Precision(one, one, 0.0, unit, exponent).given(own) if own else None

    @cached_property
    def center(self) -> Normal | None:
        if not stated_on(self.stated, ["center"]):
            return None
        same = np.eye(size := len(self.origin))
        units = Affine(self.scale * same, same / self.scale, self.origin, np.ones(size, bool))
        prior = Normal(np.full(size, self.sds[0]), units)
        return prior.given(statements(self.stated, "center", prior.terms(self.features)))

    @cached_property
    def noise(self) -> Precision | None:
        return self._variance("noise_variance", 1.0)

    @cached_property
    def alpha(self) -> Precision | None:
        return self._variance("alpha", -1.0)

    @cached_property
    def loadings_sd(self) -> float | None:
        """In standardised units."""
        for each in statements(self.stated, "loadings", _WHOLE):
            if (normal := each.as_normal()) is None or normal[0].any():
                raise each.refuse(
                    "only Normal(mu=0, sigma=...) treats every rotation alike. For another, extend "
                    "the graph of to_pymc"
                )
            return float(normal[1][0, 0]) / self.scale
        return None

    @property
    def move_the_estimate(self) -> bool:
        return bool(stated_on(self.stated, ["center", "noise_variance", "loadings"]))

    def check(self, ard: bool) -> None:
        check_variables(self.stated, ["center", "alpha" if ard else "loadings", "noise_variance"])
        _ = self.loadings_sd
        for each in filter(None, [self.center, self.noise, self.alpha]):
            each.check(needs_mode=True)
        for own in self.alpha.others if self.alpha else ():
            from bayes_models.priors.laws import law_of

            if (law := law_of(own)).lower.any() or np.isfinite(law.upper).any():
                raise own.refuse("ARD needs a prior that allows every positive alpha")

    @cached_property
    def for_estimate(self) -> tuple[Real, Positive]:
        """The constraints on the center and on the noise, flat unless they are stated."""
        center: Constraint = Real(np.zeros((len(self.origin), 1)), np.zeros(1), np.zeros((0, 0)))
        center = self.center.under("map", 1) if self.center else center
        flat = Precision(np.ones(1), np.ones(1))
        noise = self.noise.under("map", 1) if self.noise else flat.under("ml", 1)
        return cast(Real, center), cast(Positive, noise)

    def ridged(self, params: Params) -> Params:
        """With the variance of each column of W, as under ARD."""
        if self.loadings_sd is None:
            return params
        return params._replace(column_variances=np.full(len(params.loadings), self.loadings_sd**2))

    def log_prior(self, params: Params) -> float:
        (center, noise), total = self.for_estimate, 0.0
        if self.center:
            total += center.penalty(params.mean[None]) + self.center.log_constant(1)
        if self.loadings_sd:
            in_units = params.loadings.size * np.log(self.scale)
            total += equations.ard_log_prior(self.ridged(params)) - in_units
        return total + noise.penalty(np.full((1, 1), params.noise))

    def m_step(self, params: Params, stats: Stats) -> Params:
        """The center, then W, then the noise, each given the others."""
        (center, noise), start = self.for_estimate, self.ridged(params)
        if self.center:
            shape = len(params.mean), len(start.loadings) + 1
            with_one = np.broadcast_to(stats.moments[:, -1], shape)
            curvature = np.diag(with_one[:, -1]) / params.noise
            slope = stats.mean_slope / params.noise
            (step,) = center.step(params.mean[None], slope[None], curvature[None])
            squares = stats.squares + step @ (with_one[:, -1] * step - 2 * stats.mean_slope)
            slopes = stats.loadings_slope - with_one[:, :-1].T * step
            start = start._replace(mean=params.mean + step)
            stats = stats._replace(squares=squares, loadings_slope=slopes)
        mean, loadings, variance, _ = equations.m_step(start, stats, holds_mean=bool(self.center))
        half = np.full((1, 1), stats.n_cells / 2)
        variance = max(noise.mode(half, half * variance).item(), LEAST_NOISE)
        return Params(mean, loadings, variance, params.column_variances)

    def clip(self, proposal: Params) -> Params:
        (center, noise), mean = self.for_estimate, proposal.mean[None]
        variance = np.full((1, 1), proposal.noise)
        mean = center.clip(mean, mean) if self.center else mean
        return proposal._replace(mean=mean[0], noise=noise.clip(variance, variance).item())

    def holds(self, params: Params) -> dict[str, np.ndarray]:
        """A word on each entry of a variable that its prior holds in place."""
        (center, noise), found = self.for_estimate, {}
        if self.center and self.center.others:
            found["center"] = self.center.holds(center, params.mean[None])[0]
        variance = np.full((1, 1), params.noise)
        if self.noise and (word := self.noise.holds(noise, variance).item()):
            found["noise_variance"] = np.array(word)
        return found

    def graph_log_prior(self, params: Params) -> list[float | None]:
        """Of the center, of the loadings or alpha, and of the noise; None if it is the default."""
        values = params.mean[None], params.column_variances[:, None], np.full((1, 1), params.noise)
        pairs = zip((self.center, self.alpha, self.noise), values, strict=True)
        return [one.under("map", len(a)).penalty(a) if one else None for one, a in pairs]

    def around(self, density: Density, params: Params, target: Target) -> Density:
        """``density`` with these priors in the place of its own."""
        setup, size = density.kernel, len(params.mean)
        assert isinstance(setup, Setup)
        center: Constraint
        noise: Constraint
        (center, noise), n_scales = self.for_estimate, setup.n_columns - len(setup.scales)
        scales = _half_normal(self.sds[1]).under(target, n_scales)
        if target == "posterior":
            center = (self.center or Normal(np.full(size, self.sds[0]))).under(target, 1)
            noise = (self.noise or _half_normal(self.sds[2])).under(target, 1)
            scales = self.alpha.under(target, n_scales) if self.alpha else scales
        flat = setup._replace(mean_precision=0.0, noise_precision=0.0, scale_precision=0.0)
        kernel = WithPriors(flat._replace(jacobian=0.0), center, noise, scales)
        origin = density.origin.copy()
        origin[:size] = setup.basis @ center.pack(params.mean[None])
        origin[size * (setup.n_columns + 1)] = noise.pack(np.full((1, 1), params.noise))[0]
        return replace(density, kernel=kernel, origin=origin)


def _half_normal(sd: float) -> ParameterPrior:
    """On the root of a variance."""
    return Gamma(np.array([0.5]), np.array([0.5 / sd**2]))


@portable
class WithPriors(NamedTuple):
    """A ``setup`` without priors of its own on the center, the noise and the columns' scales."""

    setup: Setup
    center: Constraint
    noise: Constraint
    scales: Constraint

    def unpack(self, theta: np.ndarray) -> Params:
        mean, loadings, _, variances = self.setup.unpack(theta)
        at = len(mean) + loadings.size
        noise = self.noise.unpack(theta[at : at + 1])[0, 0]
        return Params(self.center.unpack(mean).ravel(), loadings, noise, variances)

    def expect(self, params: Params, rows: Rows) -> Stats:
        return self.setup.expect(params, rows)

    def score(self, theta: np.ndarray, params: Params, stats: Stats) -> Score:
        value, slope = self.setup.score(theta, params, stats)
        basis, size = self.setup.basis, len(params.mean)
        at = size + params.loadings.size
        of_mean = (slope[:size] @ basis).reshape(1, size)
        of_center, pulled = self.center.pull_back(params.mean.reshape(1, size), of_mean)
        slope[:size] = basis @ pulled
        noise = np.full((1, 1), params.noise)
        of_noise, pulled = self.noise.pull_back(noise, slope[at] / noise)
        slope[at], value = pulled[0], value + of_center + of_noise
        if len(theta) > at + 1:  # from the log of each variance to its scale, and on to t
            variances = params.column_variances.reshape(-1, 1)
            of_scales, pulled = self.scales.pull_back(variances, 0 * variances)
            slope[at + 1 :] += (2 * pulled - 1) / np.tanh(theta[at + 1 :])
            value += of_scales - 0.5 * np.log(variances).sum()
        return value, slope
