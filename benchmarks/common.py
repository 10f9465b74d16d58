"""Timing, and the simulated data that the studies share."""

import time
import tracemalloc
import warnings

import numpy as np

QUIET = {"random_state": 0, "progressbar": False}


def seconds(call, repeats=3):
    """The median time of a call, and its last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            result = call()
        times.append(time.perf_counter() - start)
    return float(np.median(times)), result


def seconds_per_pass(fit_for, few, many):
    """The slope of time against iterations, which leaves out each side's set-up."""
    return (seconds(lambda: fit_for(many))[0] - seconds(lambda: fit_for(few))[0]) / (many - few)


def peak_megabytes(call):
    """The most that a call allocates through Python and NumPy."""
    tracemalloc.start()
    seconds(call, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def duration(value):
    return f"{1000 * value:.3g} ms" if value < 1 else f"{value:.3g} s"


def latent_classes(n, d, k, levels=2, seed=0, concentration=1.0):
    rng = np.random.default_rng(seed)
    cumulative = rng.dirichlet(np.full(levels, concentration), (k, d)).cumsum(axis=2)[..., :-1]
    labels = rng.choice(k, n, p=rng.dirichlet(np.full(k, 8.0)))
    return (rng.random((n, d, 1)) > cumulative[labels]).sum(axis=2, dtype=np.uint8)


def regressions(n, d, k, gated=False, seed=0):
    rng = np.random.default_rng(seed)
    lines, gate, X = rng.normal(0, 2, (k, d + 1)), rng.normal(0, 2, (k, d)), rng.normal(size=(n, d))
    labels = (gated * X @ gate.T + 0.3 * np.arange(k) + rng.gumbel(size=(n, k))).argmax(axis=1)
    return X, lines[labels, 0] + (X * lines[labels, 1:]).sum(axis=1) + rng.normal(0, 0.5, n)


def low_rank(n, d, rank, missing=0.0, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, rank)) @ rng.normal(size=(rank, d)) + rng.normal(size=(n, d))
    return np.where(rng.random(X.shape) < missing, np.nan, X) if missing else X
