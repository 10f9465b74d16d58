"""A constraint with any PyMC densities on some of its entries, around the conjugate one."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
from scipy import optimize, special

from bayes_models.em.density import Score
from bayes_models.numerics.portable import portable
from bayes_models.priors import links
from bayes_models.priors.constraints import Constraint, Positive, Real, Separate, Simplex
from bayes_models.priors.laws import joined, law_of
from bayes_models.priors.links import LINEAR, LOGISTIC, POWER, SHORT, Extra, Link
from bayes_models.priors.prior import Statement

# Distances in s from a bound or a kink: within which a mode is on it, and at which a chain starts.
_THERE, _START = 1e-6, 1e-3
_REACH = {LINEAR: 1e6, POWER: 100.0, LOGISTIC: 30.0}  # of s, beyond which no mode is sought
_NUDGE = 1e-3  # of the room that s has, to measure a curvature
_LEAST_CURVATURE = 1e-9  # per squared spread: gives a flat prior a step in an empty class


@portable
class Nonconjugate(NamedTuple):
    inner: Constraint
    extra: Extra

    def pack(self, value: np.ndarray) -> np.ndarray:
        extra, coordinates = self.extra, self.inner.pack(value)
        if not extra.jacobian:
            return coordinates
        s = links.places_of(extra.link, coordinates, extra.link.basis)
        start, (lower, upper) = links.inside(extra, s, _START), extra.bounds
        t = start + np.log(-np.expm1(lower - start)) - np.log(-np.expm1(start - upper))
        return coordinates + links.spread_back(extra.link, t - s, extra.dual)

    def unpack(self, theta: np.ndarray) -> np.ndarray:
        return self.inner.unpack(links.clipped(self.extra, theta))

    def pull_back(self, value: np.ndarray, slope: np.ndarray) -> Score:
        conjugate, total = self.inner.pull_back(value, slope)
        log_prior, total = links.score(self.extra, self.inner.pack(value), total)
        return conjugate + log_prior, total

    def places(self, value: np.ndarray) -> np.ndarray:
        return links.places_of(self.extra.link, self.inner.pack(value), self.extra.link.basis)

    def penalty(self, value: np.ndarray) -> float:
        found = links.log_density(self.extra.link, self.extra.laws, self.places(value), 0.0)
        return self.inner.penalty(value) + found[0].sum()

    def clip(self, proposal: np.ndarray, anchor: np.ndarray) -> np.ndarray:
        s = self.places(valid := self.inner.clip(proposal, anchor))
        change = links.inside(self.extra, s, SHORT) - s
        if not change.any():
            return valid
        if self.extra.link.kind == LINEAR:
            return valid + change @ self.extra.dual.T
        return self._placed(valid.copy(), s + change)

    def _placed(self, value: np.ndarray, s: np.ndarray) -> np.ndarray:
        entries = self.extra.link.entries
        if isinstance(self.inner, Positive):
            value[:, entries] = np.maximum(np.exp(s), self.inner.least[entries])
        elif isinstance(self.inner, Separate):
            value[:, self.extra.link.basis.argmax(axis=0)] = s
        else:
            value[:, 2 * entries], value[:, 2 * entries + 1] = special.expit([-s, s])
        return value

    def mode(self, counts: np.ndarray, *exposure: np.ndarray) -> np.ndarray:
        """As that of ``inner``. Each entry has a Q of its own, so bisection finds its maximum."""
        link, inner = self.extra.link, cast(Positive | Separate | Simplex, self.inner)
        closed, power = inner.mode(counts, *exposure), 1.0
        if isinstance(inner, Positive):
            power = inner.power / link.exponent
            pooled = (
                a.reshape(len(inner.counts), -1, a.shape[1]).sum(1) for a in (counts, *exposure)
            )
            a, b = (inner.power * each[:, link.entries] for each in pooled)
            b = b / link.factor**power
        elif isinstance(inner, Separate):
            b = exposure[0] @ link.basis / link.factor
            a = counts @ link.basis + b * link.offset
        else:
            a = counts[:, 1::2][:, link.entries]
            b = a + counts[:, ::2][:, link.entries]
        return self._placed(
            closed, links.summit(self.extra, a.copy(), b.copy(), power, _REACH[link.kind])
        )

    def _parabolas(self, value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slope and curvature in s of a parabola that touches each density. It is at least as
        tight as the one that peaks at the mode, which lies below a heavy tail or a kink."""
        (link, laws, bounds, _, modes, spreads, _), at = self.extra, self.places(value)
        offset = (s := links.inside(self.extra, at, SHORT)) - modes
        distance = np.fmax(np.abs(offset), SHORT)
        s = np.where(np.isnan(modes), s, modes + np.copysign(distance, offset))
        room = np.minimum(np.minimum(s - bounds[0], bounds[1] - s), np.minimum(spreads, 1))
        nudge = np.copysign(_NUDGE * room, np.nan_to_num(offset))  # away from any kink
        slope, beside = (links.log_density(link, laws, each, 0.0)[1] for each in (s, s + nudge))
        secant = np.where(np.isnan(modes), 0, np.abs(slope) / distance)
        least = _LEAST_CURVATURE / np.minimum(spreads, 1) ** 2
        curvature = np.fmax(np.fmax(secant, (slope - beside) / nudge), least)
        return slope - curvature * (at - s), curvature

    def near(self, value: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (pull, precision), basis = cast(Real, self.inner).near(value), self.extra.link.basis
        slope, curvature = self._parabolas(value)
        return pull + slope @ basis.T, precision + (basis * curvature[:, None]) @ basis.T

    def step(self, value: np.ndarray, slope: np.ndarray, curvature: np.ndarray) -> np.ndarray:
        """The best within the bounds, under those parabolas."""
        (pull, precision), basis = self.near(value), self.extra.link.basis
        steps = np.linalg.solve(total := curvature + precision, (slope + pull)[..., None])[..., 0]
        s, is_bounded = (value + steps) @ basis, np.isfinite(self.extra.bounds).any(axis=0)
        ends = links.inside(self.extra, self.extra.bounds, SHORT)
        room = (ends - s[:, None])[..., is_bounded]
        for k in np.flatnonzero(((room[:, 0] > 0) | (room[:, 1] < 0)).any(axis=1)):
            moves = np.linalg.solve(total[k], basis[:, is_bounded])
            variances, axes = np.linalg.eigh(basis[:, is_bounded].T @ moves)
            whiten = axes.T / np.sqrt(np.maximum(variances, 1e-14 * variances[-1]))[:, None]
            change = optimize.lsq_linear(whiten, 0 * variances, room[k], "bvls", tol=1e-14).x
            steps[k] += moves @ (whiten.T @ (whiten @ change))
        return self.clip(value + steps, value) - value

    def held(self, value: np.ndarray) -> np.ndarray:
        """Which entries rest on a bound of their prior, or on a kink at its mode."""
        (link, laws, bounds, _, modes, _, _), s = self.extra, self.places(value)
        jumps = [
            links.log_density(link, laws, s + side * _THERE, 0.0)[1] for side in (-1, 1, -9, 9)
        ]
        with np.errstate(invalid="ignore"):
            is_kinked = np.abs(jumps[0] - jumps[1]) > np.abs(jumps[2] - jumps[3]) / 2
        at_bound = np.minimum(s - bounds[0], bounds[1] - s) < _THERE
        return at_bound | (is_kinked & (np.abs(s - modes) < _THERE))


def nonconjugate(
    inner: Constraint,
    stated: Sequence[Statement],
    link: Link,
    least: np.ndarray,
    with_jacobian: bool,
) -> Nonconjugate:
    laws = [law_of(each) for each in stated]
    shown = np.hstack([[law.lower, law.upper, law.mode] for law in laws])
    for place in np.flatnonzero(shown[1] <= least):
        raise [each for each in stated for _ in each.entries][place].refuse(
            f"ties in the data allow no value under {least[place]:.3g}. Widen it, or give it a "
            "lower bound above zero"
        )
    shown[0] = np.maximum(shown[0], least)
    bounds, modes = np.sort(link.place_of(shown[:2]), axis=0), link.place_of(shown[2])
    dual, is_bounded = np.zeros_like(link.basis), np.isfinite(bounds).any(axis=0)
    if link.kind == LINEAR:
        dual[:, is_bounded] = np.linalg.pinv(link.basis[:, is_bounded]).T
    code, spreads = joined([law.code for law in laws]), np.hstack([law.spread for law in laws])
    extra = Extra(link, code, bounds, dual, modes, spreads / link.factor, float(with_jacobian))
    return Nonconjugate(inner, extra)
