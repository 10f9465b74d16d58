"""Textbook EM from thousands of random starts: the yardstick for the search.

It shares no code with the package. Starts are climbed side by side on a leading axis.
"""

import numpy as np
import pandas as pd

_TOGETHER = 50


def _responsibilities(log_joint, weights):
    peak = log_joint.max(axis=1, keepdims=True)
    joint = np.exp(np.maximum(log_joint - peak, -200))
    total = joint.sum(axis=1, keepdims=True)
    return joint * (weights / total), (peak + np.log(total))[:, 0] @ weights


def _climb(step, state, earlier, most_iterations=3000):
    """The objective at which each start stops. ``step`` maps states to states and objectives.

    A start is dropped once 200 more steps at its present pace would not reach the ``earlier`` best.
    """
    reached, running = np.full(len(state), -np.inf), np.arange(len(state))
    best = np.max(earlier, initial=-np.inf)
    for iteration in range(most_iterations):
        state, objective = step(state)
        gain = objective - reached[running]
        moving = (gain > 1e-6) & ((iteration < 50) | (objective + 200 * gain > best - 1))
        reached[running] = objective
        state, running = state[moving], running[moving]
        if not len(running):
            break
    return reached


def classes(X, size, n_starts, with_prior, sample_weight=None):
    """Log-likelihoods, or with the default priors log posteriors less their constant."""
    weights = pd.Series(1.0 if sample_weight is None else sample_weight, X.index)
    weights = weights.groupby([X[name] for name in X], dropna=False).sum()
    distinct, weights = weights.index.to_frame(index=False), weights.to_numpy(float)
    dummies = [pd.get_dummies(distinct[name]).to_numpy(float) for name in distinct]
    chosen, sizes = np.hstack(dummies), np.array([each.shape[1] for each in dummies])

    def by_item(counts):
        totals = np.add.reduceat(counts, sizes.cumsum() - sizes, axis=-1)
        return counts / np.repeat(totals, sizes, axis=-1)

    extra = with_prior * by_item(weights @ chosen + np.repeat(1 / sizes, sizes))

    def expect(shares, probabilities):
        logs = np.log(probabilities)
        joint = (logs.reshape(-1, len(extra)) @ chosen.T).reshape(len(logs), size, -1)
        state, objective = _responsibilities(joint + np.log(shares)[..., None], weights)
        return state, objective + (logs @ extra + with_prior * np.log(shares)).sum(axis=1)

    def step(state):
        counts = (state.reshape(-1, len(weights)) @ chosen).reshape(len(state), size, -1)
        sizes = state.sum(axis=2) + with_prior + 1e-50
        return expect(sizes / sizes.sum(axis=1, keepdims=True), by_item(counts + extra + 1e-50))

    rng, found = np.random.default_rng(size), []
    for batch in range(n_starts // _TOGETHER):
        if batch % 2:  # uniform probabilities, as in poLCA
            tables = by_item(rng.random((_TOGETHER, size, len(extra))))
            state = expect(np.full((_TOGETHER, size), 1 / size), tables)[0]
        else:  # random responsibilities, as in StepMix
            state = rng.dirichlet(np.ones(size), (_TOGETHER, len(weights))).mT * weights
        found.append(_climb(step, state, found))
    return np.concatenate(found)


def lines(X, y, size, n_starts):
    """Log-likelihoods of lines with one shared noise level."""
    design, y = np.column_stack([np.ones(len(X)), (X - X.mean()) / X.std()]), y.to_numpy()
    width, weights = design.shape[1], np.ones(len(y))
    products = (design[:, :, None] * design[:, None, :]).reshape(len(y), -1)

    def expect(shares, squares, variance):
        log_lines = -0.5 * (squares / variance + np.log(2 * np.pi * variance))
        return _responsibilities(np.log(shares + 1e-50) + log_lines, weights)

    def step(state):
        gram = (state @ products).reshape(*state.shape[:2], width, width) + 1e-10 * np.eye(width)
        coef = np.linalg.solve(gram, ((state * y) @ design)[..., None])[..., 0]
        squares = (coef @ design.T - y) ** 2
        variance = (state * squares).sum(axis=(1, 2), keepdims=True) / len(y)
        return expect(state.mean(axis=2, keepdims=True), squares, variance)

    rng, found = np.random.default_rng(size), []
    for batch in range(n_starts // _TOGETHER):
        if batch % 2:  # each line through a few rows
            rows = rng.integers(len(y), size=(_TOGETHER, size, width))
            coef = (np.linalg.pinv(design[rows]) @ y[rows][..., None])[..., 0]
            state = expect(1 / size, (coef @ design.T - y) ** 2, y.var() / size**2)[0]
        else:  # a random partition, as in flexmix
            state = np.eye(size)[rng.integers(size, size=(_TOGETHER, len(y)))].mT
        found.append(_climb(step, state, found))
    return np.concatenate(found)
