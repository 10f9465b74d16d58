"""EM on a two-worker Dask cluster: the cost of a pass, and data larger than the workers' memory."""

import logging
import pickle
import tempfile
import threading
import time
from contextlib import contextmanager

import dask
import dask.array as da
import numpy as np
import psutil
from common import QUIET, duration, header, latent_classes, low_rank, regressions, row, seconds
from distributed import Client, LocalCluster

import bayes_models as bm
from bayes_models.em.climb import evaluate

PLAIN = {"init": {}, "accelerate": False, "tol": 0, "max_iter": 1, **QUIET}
WORKER_LIMIT = 1e9


@contextmanager
def cluster(**options):
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        LocalCluster(**settings, silence_logs=logging.ERROR, **options) as workers,
        Client(workers),
    ):
        yield


def pass_cost(model, *data):
    fit = seconds(lambda: model.fit(*data), 1)[1]._fit
    blocks = fit.training()
    cost, (stats,) = seconds(lambda: evaluate(fit.model.e_step, [fit.params], blocks), 9)
    return cost, len(pickle.dumps(fit.params)), len(pickle.dumps(stats))


def passes():
    header(
        "Data",
        "In memory",
        "Two workers",
        "Ratio",
        "Out, per partition",
        "Back, per partition",
        "A billion rows (estimate)",
    )
    cases = {
        "Bernoulli, 1,000,000 x 400, K=16": (
            bm.BernoulliMixture(16, **PLAIN),
            lambda: [np.tile(latent_classes(50_000, 400, 16), (20, 1))],
        ),
        "Regression, 20,000,000 x 5, K=3": (
            bm.RegressionMixture(3, **PLAIN),
            lambda: regressions(20_000_000, 5, 3),
        ),
        "PCA, 500,000 x 100, 20% missing, M=10": (
            bm.ProbabilisticPCA(10, **PLAIN),
            lambda: [low_rank(500_000, 100, 10, 0.2)],
        ),
    }
    for name, (model, make) in cases.items():
        data = make()
        local, out, back = pass_cost(model, *data)
        with tempfile.TemporaryDirectory() as folder:
            for index, array in enumerate(data):
                da.to_npy_stack(
                    f"{folder}/{index}",
                    da.from_array(array, (len(array) // 4, *array.shape[1:]), name=False),
                )
            with cluster():
                remote, _, _ = pass_cost(
                    model, *(da.from_npy_stack(f"{folder}/{index}") for index in range(len(data)))
                )
        billion = f"{duration(remote * 1e9 / len(data[0]))} a pass"
        row(
            name,
            duration(local),
            duration(remote),
            f"{remote / local:.2f}x",
            f"{out / 1e3:.1f} kB",
            f"{back / 1e3:.1f} kB",
            billion,
        )


@contextmanager
def watching_memory():
    samples, done = [psutil.Process().memory_info().rss], threading.Event()

    def watch():
        while not done.wait(0.05):
            samples.append(psutil.Process().memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    yield samples
    done.set()


def _partition(index, n_rows):
    """Rows of two known planes, made on the worker."""
    rng = np.random.default_rng(index)
    X = rng.normal(size=(n_rows, 9))
    return np.column_stack(
        [X, np.where(rng.random(n_rows) < 0.7, 2 * X[:, 0], -X[:, 1]) + rng.normal(0, 0.5, n_rows)]
    )


def beyond_memory():
    header(
        "Rows",
        "Data",
        "Against the workers' limit",
        "Default fit",
        "Client's peak memory",
        "weights_ (true 0.7)",
        "sigma_ (true 0.5)",
    )
    n_rows = 500_000
    with cluster(memory_limit=WORKER_LIMIT):
        for n_partitions in 21, 210:
            pieces = [dask.delayed(_partition)(index, n_rows) for index in range(n_partitions)]
            table = da.concatenate(
                [da.from_delayed(piece, (n_rows, 10), float) for piece in pieces]
            )
            start = time.perf_counter()
            with watching_memory() as samples:
                model = bm.RegressionMixture(2, **QUIET).fit(table[:, :9], table[:, 9])
            size = f"{table.nbytes / 1e9:.1f} GB", f"{table.nbytes / (2 * WORKER_LIMIT):.1f}x"
            estimates = f"{model.weights_[0]:.4f}", f"{model.sigma_[0]:.4f}"
            row(
                f"{len(table):,}",
                *size,
                duration(time.perf_counter() - start),
                f"{max(samples) / 1e6:.0f} MB",
                *estimates,
            )


if __name__ == "__main__":
    passes()
    beyond_memory()
