"""Jumps from one optimum of a mixture towards another, made the same way for every mixture.

Most follow the split-and-merge idea of Ueda and others (2000): gain components, let them settle,
and lose those that the rest replace best.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from bayes_models.mixture import starts
from bayes_models.mixture.component import Among
from bayes_models.mixture.equations import Arrays, Membership, Rows
from bayes_models.mixture.model import Mixture
from bayes_models.numerics.tuples import pick
from bayes_models.priors.normal import centred
from bayes_models.support.aliases import Rng

_SETTLING_STEPS = 4  # enough for new classes to take their rows before any is judged
_N_REGIONS = 16  # as many as a round has starts
_CANDIDATE_ROWS = 40_000  # candidates for a seed cost a pass over this many rows in all,
_N_CANDIDATES = 8, 256  # within these limits
# Ranges to draw from, as no one value suits all tables: the share of the rows that a shake keeps,
# and log10 of the weight that a seed is judged at.
_SHAKEN_SHARE, _LOG_SEED_SHARE = (0.15, 0.9), (-2, -0.5)


@dataclass
class Moves:
    """``model`` has its priors on, so that no step locks a row out of a component."""

    model: Mixture
    rows: Rows
    rng: Rng
    n_passes: int = 0
    _by_size: dict[int, Mixture] = field(default_factory=dict, init=False)

    def around(self, params: Arrays, others: Sequence[Arrays]) -> list[Arrays]:
        """One proposal of each kind."""
        mate = others[int(self.rng.integers(len(others)))]
        return [self.split(params), self.seed(params), self.cross(params, mate), self.shake(params)]

    def regions(self, like: Arrays) -> list[Arrays]:
        """The best two of some ways to share out the rows by where they lie."""
        level = 0 * like[0], *like[1:]
        drawn = (
            starts.by_region(self.model, level, self.rows, self.rng) for _ in range(_N_REGIONS)
        )
        found = [each for each in drawn if each is not None]
        found.sort(key=lambda each: -self._membership(each)[1] @ self.rows.weights)
        return found[:2]

    def split(self, params: Arrays) -> Arrays:
        """Cut some components in two."""
        order, n_cut = self.rng.permutation(len(params[0])), self._n_changed()
        halves = []
        for k in order[:n_cut]:
            (pair,) = starts.random_starts(self._sized(2), pick(params, [k, k]), 1, self.rng)
            halves.append((params[0][k] + pair[0], *pair[1:]))
        return self._reduced(_joined([pick(params, order[n_cut:]), *halves]))

    def seed(self, params: Arrays) -> Arrays:
        """Grow new components from rows that fit badly."""
        size, n_new = len(params[0]), self._n_changed()
        if self.rng.random() < 0.5:  # make room first, and the seeds are sure to stay
            params = self._pruned(params, max(size - n_new, 1))
            return self._step(_joined([params, self._seeds(params, size - len(params[0]))]))
        return self._reduced(_joined([params, self._seeds(params, n_new)]))

    def cross(self, params: Arrays, other: Arrays) -> Arrays:
        """Borrow components from another optimum."""
        chosen = self.rng.permutation(len(other[0]))[: 2 * self._n_changed()]
        return self._reduced(_joined([params, pick(other, chosen)]))

    def shake(self, params: Arrays) -> Arrays:
        """Fit a random part of the rows, which frees the rest from components that they prop up
        themselves (Wood 2001)."""
        weights, share = self.rows.weights, self.rng.uniform(*_SHAKEN_SHARE)
        counts = np.ceil(np.minimum(weights, 1e9)).astype(int)
        kept = self.rng.binomial(counts, share) / counts
        return self._step(params, int(self.rng.integers(1, 5)), weights * (kept + 1e-9))

    def from_rows(self, start: Arrays) -> Arrays:
        """A start whose components each pass through a few random rows."""
        shape = len(start[0]), self._rows_per_seed
        chosen = self.rng.integers(len(self.rows.weights), size=shape)
        return starts.through_rows(self.model, start, self.rows, chosen, self.rng)

    def of_components(self, params: Arrays) -> list[Arrays]:
        """The jumps that only one component can propose."""
        model, rows, proposals = self.model, self.rows, []
        for each, span, own in [] if len(rows.bounds) else model.each_component(rows.parts):
            log_rest = special.log_softmax(params[0] @ rows.gate_inputs, axis=0)
            for other in (part for part in rows.parts if part is not own):
                log_rest = log_rest + other.rows.log_density(params[other.start : other.stop])[0]
            log_rest = np.broadcast_to(log_rest, (len(log_rest), len(rows.weights)))
            among = Among(own.rows, rows.weights, log_rest)
            for moved in each.own_moves(params[span], among, self.rng):
                proposals.append((*params[: span.start], *moved, *params[span.stop :]))
        return proposals

    @property
    def _rows_per_seed(self) -> int:
        return max(each.rows_per_seed for each in self.model.components)

    def _sized(self, size: int) -> Mixture:
        if size not in self._by_size:
            self._by_size[size] = self.model.sized(size)
        return self._by_size[size]

    def _n_changed(self) -> int:
        return int(self.rng.integers(1, max(self.model.n_components // 3, 2) + 1))

    def _step(self, params: Arrays, n_steps: int = 1, weights: np.ndarray | None = None) -> Arrays:
        model = self._sized(len(params[0]))
        rows = self.rows if weights is None else self.rows._replace(weights=weights)
        for _ in range(n_steps):
            moved = model.m_step(params, model.e_step(params, rows), False)
            params = (_restrained(params[0], moved[0]), *moved[1:])
        self.n_passes += n_steps
        return params

    def _membership(self, params: Arrays) -> Membership:
        self.n_passes += -(-len(params[0]) // self.model.n_components)
        return self._sized(len(params[0])).membership(params, self.rows)

    def _seeds(self, params: Arrays, n_seeds: int) -> Arrays:
        """Of many components that each pass through a few rows, those that would add most."""
        responsibilities, log_density, _ = self._membership(params)
        worst_first, weights = np.argsort(log_density), self.rows.weights
        most = np.clip(_CANDIDATE_ROWS // len(weights), *_N_CANDIDATES)
        n_candidates = n_seeds * int(np.ceil((most / n_seeds) ** self.rng.uniform(0.5, 1)))
        # Every order of magnitude of the rank is as likely: the worst row, or a typical one.
        ranks = len(weights) ** self.rng.random((n_candidates, self._rows_per_seed))
        chosen = worst_first[ranks.astype(int) - 1]
        like = pick(params, responsibilities[:, chosen[:, 0]].argmax(axis=0))
        candidates = starts.through_rows(self.model, like, self.rows, chosen, self.rng)
        shares, log_mean, _ = self._membership((0 * like[0], *candidates[1:]))
        log_own, best = np.log(n_candidates * shares) + log_mean, []
        for _ in range(n_seeds):
            share = 10 ** self.rng.uniform(*_LOG_SEED_SHARE)
            mixed = np.logaddexp(np.log(share) + log_own, np.log1p(-share) + log_density)
            best.append(np.argmax(mixed @ weights))
            log_density = mixed[best[-1]]
        return pick(candidates, best)

    def _reduced(self, grown: Arrays) -> Arrays:
        settled = self._step(grown, _SETTLING_STEPS)
        return self._step(self._pruned(settled, self.model.n_components))

    def _pruned(self, params: Arrays, size: int) -> Arrays:
        """Drop components one by one: mostly the one whose rows would miss it least."""
        responsibilities, _, shares = self._membership(params)
        kept, greed = np.arange(len(params[0])), 1 - 2 / max(self.model.n_components, 4)
        while len(kept) > size:
            losses = np.log1p(1e-15 - shares) - np.log1p(1e-15 - responsibilities)
            ranked = np.argsort(losses @ self.rows.weights)
            drop = ranked[min(self.rng.geometric(greed), len(kept)) - 1]
            kept, responsibilities = np.delete(kept, drop), np.delete(responsibilities, drop, 0)
            shares = np.delete(shares, drop, 0)
            responsibilities, shares = (a / a.sum(axis=0) for a in (responsibilities, shares))
        return _joined([pick(params, kept)])


def _joined(parts: Sequence[Arrays]) -> Arrays:
    logits, *rest = map(np.concatenate, zip(*parts, strict=True))
    return (centred(logits), *rest)


def _restrained(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Outside a climb nothing checks a softmax gate's Newton step, so it is kept short."""
    if new.shape[1] == 1:
        return new
    return old + (new - old) / max(np.abs(new - old).max() / 2, 1)
