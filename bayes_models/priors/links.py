"""Compiled passes over the entries of a parameter that have any PyMC densities as their priors.

Each such entry has a place s among the conjugate constraint's coordinates, and users see it through
a link. For NUTS, a smooth clip keeps s within the density's support: it leaves the middle as it is,
and nears a bound as an exponential does.
"""

from typing import NamedTuple

import numba
import numpy as np
from scipy import special

from bayes_models.em.density import Score
from bayes_models.numerics.disk_cache import CAN_CACHE
from bayes_models.priors.laws import Laws, densities

type Arrays = tuple[np.ndarray, ...]

LINEAR, POWER, LOGISTIC = range(3)
SHORT = 1e-9  # in s: how far short of a bound or of a kink a mode stops
_HALVINGS = 60  # of the interval in which a mode is sought


class Link(NamedTuple):
    """s is ``coordinates @ basis`` if linear, and else the coordinates' ``entries``. Users see
    ``offset + factor * s``, ``factor * exp(exponent * s)`` or ``expit(s)``. Each class counts
    an entry's density with its ``share``."""

    kind: int
    entries: np.ndarray
    basis: np.ndarray  # (coordinates of a class, entries or 0)
    offset: np.ndarray
    factor: np.ndarray
    exponent: float
    share: np.ndarray

    @classmethod
    def linear(cls, matrix: np.ndarray, offset: np.ndarray) -> Link:
        lengths = np.linalg.norm(matrix, axis=0)
        basis = np.ascontiguousarray(matrix / lengths)
        ones = np.ones(len(offset))
        return cls(LINEAR, np.arange(len(offset)), basis, offset * ones, lengths, 1.0, ones)

    @classmethod
    def power(
        cls, entries: np.ndarray, width: int, factor: np.ndarray | float, exponent: float
    ) -> Link:
        ones = np.ones(len(entries))
        return cls(POWER, entries, np.zeros((width, 0)), 0 * ones, factor * ones, exponent, ones)

    @classmethod
    def logistic(cls, entries: np.ndarray, width: int) -> Link:
        return cls.power(entries, width, 1.0, 1.0)._replace(kind=LOGISTIC)

    def place_of(self, shown: np.ndarray) -> np.ndarray:
        if self.kind == LINEAR:
            return (shown - self.offset) / self.factor
        with np.errstate(divide="ignore"):
            is_power = self.kind == POWER
            return np.log(shown / self.factor) / self.exponent if is_power else special.logit(shown)


@numba.njit(cache=CAN_CACHE)
def places_of(link: Link, coordinates: np.ndarray, rows_of: np.ndarray) -> np.ndarray:
    """``rows_of`` is the basis, or any matrix that stands in its place."""
    by_class = coordinates.reshape(-1, len(link.basis))
    return by_class @ rows_of if link.kind == LINEAR else by_class[:, link.entries].copy()


@numba.njit(cache=CAN_CACHE)
def spread_back(link: Link, changes: np.ndarray, rows_of: np.ndarray) -> np.ndarray:
    """The transpose of ``places_of``."""
    if link.kind == LINEAR:
        return (changes @ rows_of.T).ravel()
    whole = np.zeros((len(changes), len(link.basis)))
    whole[:, link.entries] = changes
    return whole.ravel()


@numba.njit(cache=CAN_CACHE)
def log_density(link: Link, laws: Laws, places: np.ndarray, jacobian: float) -> Arrays:
    """Of each class and entry: its value, its slope in s, and what users see."""
    shown, speed, bend = np.empty_like(places), np.empty_like(places), np.zeros_like(places)
    for k, entry in np.ndindex(places.shape):
        s, factor = places[k, entry], link.factor[entry]
        if link.kind == LINEAR:
            shown[k, entry], speed[k, entry] = link.offset[entry] + factor * s, factor
        elif link.kind == POWER:
            shown[k, entry] = value = factor * np.exp(link.exponent * s)
            speed[k, entry], bend[k, entry] = link.exponent * value, link.exponent
        else:
            shown[k, entry] = value = 1 / (1 + np.exp(-s))
            speed[k, entry], bend[k, entry] = value * (1 - value), 1 - 2 * value
    logs, slope = densities(laws, shown)
    for k, entry in np.ndindex(places.shape):
        logs[k, entry] += np.log(abs(speed[k, entry])) if jacobian else 0.0
        slope[k, entry] = slope[k, entry] * speed[k, entry] + jacobian * bend[k, entry]
        logs[k, entry] *= link.share[entry]
        slope[k, entry] *= link.share[entry]
    return logs, slope, shown


class Extra(NamedTuple):
    """``bounds`` (2, entries) are on s. Moving along ``dual`` changes one bounded s alone."""

    link: Link
    laws: Laws
    bounds: np.ndarray
    dual: np.ndarray
    modes: np.ndarray
    spreads: np.ndarray
    jacobian: float


@numba.njit(cache=CAN_CACHE)
def inside(extra: Extra, places: np.ndarray, margin: float) -> np.ndarray:
    lower, upper = extra.bounds
    room = margin * np.minimum(upper - lower, 1)
    return np.minimum(np.maximum(places, lower + room), upper - room)


@numba.njit(cache=CAN_CACHE)
def clipped(extra: Extra, theta: np.ndarray) -> np.ndarray:
    if not extra.jacobian or np.isinf(extra.bounds).all():
        return theta.copy()
    t, (lower, upper) = places_of(extra.link, theta, extra.link.basis), extra.bounds
    change = np.logaddexp(0.0, lower - t) - np.logaddexp(0.0, t - upper)
    return theta + spread_back(extra.link, change, extra.dual)


@numba.njit(cache=CAN_CACHE)
def score(extra: Extra, coordinates: np.ndarray, slope: np.ndarray) -> Score:
    link = extra.link
    s = places_of(link, coordinates, link.basis)
    found = log_density(
        link, extra.laws, s if extra.jacobian else inside(extra, s, SHORT), extra.jacobian
    )
    log_prior, total = found[0].sum(), slope + spread_back(link, found[1], link.basis)
    if not extra.jacobian or np.isinf(extra.bounds).all():
        return log_prior, total
    below, above = 1 / np.expm1(s - extra.bounds[0]), 1 / np.expm1(extra.bounds[1] - s)
    stretch = 1 + below + above  # of the clip's inverse
    along = places_of(link, total, extra.dual)
    pulled = (along + (below * (1 + below) - above * (1 + above)) / stretch) / stretch
    return log_prior - np.log(stretch).sum(), total + spread_back(link, pulled - along, link.basis)


@numba.njit(cache=CAN_CACHE)
def summit(extra: Extra, a: np.ndarray, b: np.ndarray, power: float, reach: float) -> np.ndarray:
    """The s that maximises the prior and a Q whose slope in s is a - b * shown ** power."""
    low, high = inside(extra, 0 * a - reach, SHORT), inside(extra, 0 * a + reach, SHORT)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        _, slope, shown = log_density(extra.link, extra.laws, middle, extra.jacobian)
        for at in np.ndindex(a.shape):
            is_below = a[at] - b[at] * shown[at] ** power + slope[at] > 0
            (low if is_below else high)[at] = middle[at]
    return low
