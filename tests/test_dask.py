"""The same EM on Dask collections and memory maps."""

import os
import signal
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from cases import CASES, case, estimates, lines, low_rank, with_holes
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import bayes_models as bm
from bayes_models.inputs.dask_source import LazyBlocks

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]
ON_DASK = [
    "bernoulli-holes",
    "categorical-holes-covariates",
    "regression-prior",
    "experts",
    "ppca",
    "ppca-holes",
    "ard",
    "ard-holes",
    "mixed-holes-covariates",
    "heavy-holes",
    "distributions-holes",
    "poisson-offset-shared",
    "binomial-formulas",
    "negative-binomial",
]


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


def lazy(data, chunks):
    def split(value):
        if isinstance(value, np.ndarray):
            return da.from_array(value, (chunks, *[2] * (value.ndim - 1)))
        parts = [value.iloc[a:b] for a, b in pairwise(np.cumsum([0, *chunks]))]
        return dd.from_delayed(list(map(dask.delayed, parts)), meta=value.iloc[:0])

    return {role: split(value) for role, value in data.items()}


def from_one_start(name):
    model, data = case(name, tol=0, max_iter=4)
    return model.set_params(init={}), data


@pytest.mark.parametrize("name", ON_DASK)
@pytest.mark.slow
def test_a_cluster_gives_the_estimates_of_memory(client, name):
    model, data = from_one_start(name)
    expected, n_rows = estimates(model.fit(**data)), len(data["X"])
    with dask.config.set(scheduler=client):
        model.fit(**lazy(data, (1, 0, 30, n_rows - 31)))
    assert_allclose(estimates(model), expected, rtol=1e-8, atol=1e-8)


@pytest.mark.slow
def test_killing_a_worker_changes_nothing(client, monkeypatch):
    model, data = from_one_start("experts")
    expected, reduce, passes = estimates(model.fit(**data)), LazyBlocks.reduce, []
    workers = client.run(os.getpid)

    def reduce_and_kill(blocks, function, merge):
        passes.append(function)
        if len(passes) == 10:
            os.kill(min(workers.values()), signal.SIGKILL)
        return reduce(blocks, function, merge)

    monkeypatch.setattr(LazyBlocks, "reduce", reduce_and_kill)
    with dask.config.set(scheduler=client):
        model.fit(**lazy(data, 30))
    assert len(passes) > 10
    assert_allclose(estimates(model), expected, rtol=1e-8, atol=1e-8)


def test_coding_is_global_when_partitions_are_empty_constant_or_missing(carcinoma):
    table = pd.concat([carcinoma, carcinoma[:6] * np.nan], ignore_index=True).assign(w=2.0)
    parts = [table[:20], table[:0], table[20:118], table[118:]]
    frame = dd.from_delayed([dask.delayed(part) for part in parts], meta=table[:0])
    model = bm.BernoulliMixture(3, random_state=0).fit(
        frame.drop(columns="w"), sample_weight=frame["w"]
    )
    expected = bm.BernoulliMixture(3, random_state=0).fit(carcinoma, sample_weight=np.full(118, 2))
    assert_allclose(model.means_, expected.means_, atol=1e-5)
    assert_allclose(model.summary()["se"], expected.summary()["se"], rtol=1e-3)
    pd.testing.assert_frame_equal(model.impute(frame).compute(), model.impute(table))
    assert bm.select(model, frame.drop(columns="w"), n_components=[2, 3]).best_n_components == 3
    assert model.sample_posterior(progressbar=False).diagnose().ok


def test_predictions_stay_lazy():
    (X, y), P = lines(), with_holes(low_rank())
    experts, pca = bm.MixtureOfExperts(random_state=0).fit(X, y), bm.BayesianPCA().fit(P)
    classes = case("bernoulli")[0].fit(**CASES["bernoulli"][1])
    calls = [
        (experts.predict, [X]),
        (experts.predict_proba, [X, y]),
        (experts.score_samples, [X, y]),
        (pca.transform, [P]),
        (pca.impute, [P]),
        (classes.predict, [CASES["bernoulli-holes"][1]["X"]]),
    ]
    for method, arrays in calls:
        with dask.config.set(scheduler=lambda *graph, **options: pytest.fail("computed")):
            result = method(*(da.from_array(array, 40) for array in arrays))
        assert_allclose(result.compute(), method(*arrays), atol=1e-10)


def test_complete_pca_reads_each_chunk_once_and_samples_from_its_scatter():
    reads, X = [], low_rank(d=5)
    counted = da.from_array(X, (25, 5)).map_blocks(
        lambda block: reads.append(1) or block, meta=X[:0]
    )
    model = bm.ProbabilisticPCA(3, random_state=0).fit(counted)
    assert len(reads) == 4
    assert model.sample_posterior(progressbar=False).compare()["z"].abs().max() < 1.5


def test_sampling_never_subsamples():
    model, data = case("regression")
    with pytest.raises(ValueError, match="no small sufficient statistics"):
        model.fit(**lazy(data, 75)).sample_posterior()


def test_a_memory_map_is_an_array(tmp_path):
    np.save(tmp_path / "X.npy", X := with_holes(low_rank(3000)))
    mapped = bm.BayesianPCA().fit(np.load(tmp_path / "X.npy", mmap_mode="r"))
    assert_allclose(mapped.loadings_, bm.BayesianPCA().fit(X).loadings_)
