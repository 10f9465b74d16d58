"""What each process-wide setting is worth: the same work with it, and with it left alone."""

import contextlib
import tempfile

import dask.array as da
from cluster import PLAIN, cluster, pass_cost
from common import QUIET, duration, header, low_rank, regressions, row, seconds
from distributed import get_client

import bayes_models as bm
from bayes_models.inputs import blocks, dask_source


class Unlimited:
    def limit(self, **options):
        return contextlib.nullcontext()


def blas_threads():
    holed, lines = low_rank(50_000, 100, 10, 0.2), regressions(200_000, 40, 3)
    work = {
        "PCA fit, 50,000 x 100, 20% missing": lambda: bm.ProbabilisticPCA(10, **QUIET).fit(holed),
        "Regression fit, 200,000 x 40": lambda: bm.RegressionMixture(3, **QUIET).fit(*lines),
    }
    for name, call in work.items():
        limited, pools = seconds(call)[0], blocks._thread_pools
        blocks._thread_pools = Unlimited
        report("One BLAS thread", name, limited, seconds(call)[0])
        blocks._thread_pools = pools


def leave_the_allocator_alone():
    dask_source._reusing_memory = contextlib.nullcontext


def allocator():
    X = low_rank(200_000, 100, 10, 0.2)
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as running:
        da.to_npy_stack(folder, da.from_array(X, (len(X) // 4, -1), name=False))
        running.enter_context(cluster())
        arguments = bm.ProbabilisticPCA(10, **PLAIN), da.from_npy_stack(folder)
        reusing = pass_cost(*arguments)[0]
        get_client().run(leave_the_allocator_alone)
        name = "PCA pass on two workers, 200,000 x 100, 20% missing"
        report("glibc keeps freed memory", name, reusing, pass_cost(*arguments)[0])


def report(setting, work, ours, plain):
    row(setting, work, duration(ours), duration(plain), f"{plain / ours:.1f}x")


if __name__ == "__main__":
    header("Setting", "Work", "With", "Without", "Ratio")
    blas_threads()
    allocator()
