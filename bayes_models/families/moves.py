"""Jumps from one optimum of a mixture towards another, made the same way for every family.

Most follow the split-and-merge idea of Ueda and others (2000): gain components, let them settle,
and lose those that the rest replace best.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayes_models.em.climb import Params, Rows
from bayes_models.families.gates import Membership
from bayes_models.numerics.tuples import fieldwise, pick

_SETTLING_STEPS = 4
# Candidates for a seed cost a pass over this many rows in all.
_CANDIDATE_ROWS = 40_000


@dataclass
class Moves:
    """``family`` has its priors on, so that no step locks a row out of a component."""

    family: Any
    rows: Rows
    rng: np.random.Generator
    n_passes: int = 0
    _by_size: dict[int, Any] = field(default_factory=dict, init=False)

    def around(self, params: Params, others: Sequence[Params]) -> list[Params]:
        """One proposal of each kind."""
        other = others[int(self.rng.integers(len(others)))]
        return [
            self.split(params),
            self.seed(params),
            self.cross(params, other),
            self.shake(params),
        ]

    def split(self, params: Params) -> Params:
        """Cut some components in two."""
        order, n_cut = self.rng.permutation(len(params.gate)), self._n_changed()
        halves = []
        for k in order[:n_cut]:
            (pair,) = self._sized(2).draw_starts(pick(params, [k, k]), 1, self.rng)
            halves.append(pair._replace(gate=params.gate[k] + pair.gate))
        return self._reduced(_joined([pick(params, order[n_cut:]), *halves]))

    def seed(self, params: Params) -> Params:
        """Grow new components from rows that fit badly."""
        size, n_new = len(params.gate), self._n_changed()
        if self.rng.random() < 0.5:  # make room first, and the seeds are sure to stay
            params = self._pruned(params, max(size - n_new, 1))
            return self._step(_joined([params, self._seeds(params, size - len(params.gate))]))
        return self._reduced(_joined([params, self._seeds(params, n_new)]))

    def cross(self, params: Params, other: Params) -> Params:
        """Borrow components from another optimum."""
        chosen = self.rng.permutation(len(other.gate))[: 2 * self._n_changed()]
        return self._reduced(_joined([params, pick(other, chosen)]))

    def shake(self, params: Params) -> Params:
        """Fit a random part of the rows, which frees the rest from components that they prop up
        themselves (Wood 2001)."""
        weights, share = self.rows.weights, self.rng.uniform(0.15, 0.9)
        counts = np.ceil(np.minimum(weights, 1e9)).astype(int)
        kept = self.rng.binomial(counts, share) / counts
        return self._step(params, int(self.rng.integers(1, 5)), weights * (kept + 1e-9))

    def from_rows(self, start: Params) -> Params:
        """A start whose components each pass through a few random rows."""
        shape = len(start.gate), self.family.rows_per_seed
        chosen = self.rng.integers(len(self.rows.weights), size=shape)
        return self.family.through_rows(start, self.rows, chosen, self.rng)

    def _sized(self, size: int) -> Any:
        if size not in self._by_size:
            self._by_size[size] = replace(self.family, n_components=size)
        return self._by_size[size]

    def _n_changed(self) -> int:
        return int(self.rng.integers(1, max(self.family.n_components // 3, 2) + 1))

    def _step(self, params: Params, n_steps: int = 1, weights: np.ndarray | None = None) -> Params:
        family = self._sized(len(params.gate))
        rows = self.rows if weights is None else self.rows._replace(weights=weights)
        for _ in range(n_steps):
            moved = family.m_step(params, family.e_step(params, rows), False)
            params = moved._replace(gate=_restrained(params.gate, moved.gate))
        self.n_passes += n_steps
        return params

    def _membership(self, params: Params) -> Membership:
        self.n_passes += -(-len(params.gate) // self.family.n_components)
        return self._sized(len(params.gate)).membership(params, self.rows)

    def _seeds(self, params: Params, n_seeds: int) -> Params:
        """Of many components that each pass through a few rows, those that would add most."""
        responsibilities, log_density, _ = self._membership(params)
        worst_first, weights = np.argsort(log_density), self.rows.weights
        most = np.clip(_CANDIDATE_ROWS // len(weights), 8, 256)
        n_candidates = n_seeds * int(np.ceil((most / n_seeds) ** self.rng.uniform(0.5, 1)))
        # Every order of magnitude of the rank is as likely: the worst row, or a typical one.
        ranks = len(weights) ** self.rng.random((n_candidates, self.family.rows_per_seed))
        chosen = worst_first[ranks.astype(int) - 1]
        like = pick(params, responsibilities[:, chosen[:, 0]].argmax(axis=0))
        candidates = self.family.through_rows(like, self.rows, chosen, self.rng)
        shares, log_mean, _ = self._membership(candidates._replace(gate=0 * like.gate))
        log_own, best = np.log(n_candidates * shares) + log_mean, []
        for _ in range(n_seeds):
            share = 10 ** self.rng.uniform(-2, -0.5)
            mixed = np.logaddexp(np.log(share) + log_own, np.log1p(-share) + log_density)
            best.append(np.argmax(mixed @ weights))
            log_density = mixed[best[-1]]
        return pick(candidates, best)

    def _reduced(self, grown: Params) -> Params:
        settled = self._step(grown, _SETTLING_STEPS)
        return self._step(self._pruned(settled, self.family.n_components))

    def _pruned(self, params: Params, size: int) -> Params:
        """Drop components one by one: mostly the one whose rows would miss it least."""
        responsibilities, _, shares = self._membership(params)
        kept, greed = np.arange(len(params.gate)), 1 - 2 / max(self.family.n_components, 4)
        while len(kept) > size:
            losses = np.log1p(1e-15 - shares) - np.log1p(1e-15 - responsibilities)
            ranked = np.argsort(losses @ self.rows.weights)
            drop = ranked[min(self.rng.geometric(greed), len(kept)) - 1]
            kept, responsibilities, shares = (
                np.delete(each, drop, axis=0) for each in (kept, responsibilities, shares)
            )
            responsibilities, shares = (a / a.sum(axis=0) for a in (responsibilities, shares))
        return _joined([pick(params, kept)])


def _joined(parts: Sequence[Params]) -> Params:
    params = fieldwise(lambda *arrays: np.concatenate(arrays), *parts)
    return params._replace(gate=params.gate - params.gate.mean(axis=0))


def _restrained(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Outside a climb nothing checks a softmax gate's Newton step, so it is kept short."""
    if new.shape[1] == 1:
        return new
    return old + (new - old) / max(np.abs(new - old).max() / 2, 1)
