"""Published optima and the cases of PRML. ``benchmarks/search.py`` runs them over many seeds."""

import numpy as np
import pytest
from cases import low_rank, with_holes
from numpy.testing import assert_allclose
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning

import bayes_models as bm
from bayes_models import datasets

SEEDS = range(3)


def ml(kind, size, seed=0, **options):
    return kind(size, method="ml", random_state=seed, progressbar=False, **options)


@pytest.mark.filterwarnings("ignore::bayes_models.ModelWarning")
@pytest.mark.parametrize("seed", SEEDS)
def test_carcinoma(carcinoma, seed):
    search = bm.select(ml(bm.BernoulliMixture, 1, seed), carcinoma, n_components=range(2, 5))
    assert_allclose(search.table["log_likelihood"], [-317.2568, -293.7050, -289.2858], atol=1e-4)
    assert_allclose(search.table["bic"], [706.074, 697.136, 726.463], atol=1e-3)
    assert_allclose(search.best_estimator.weights_, [0.4447, 0.3736, 0.1817], atol=1e-4)


def test_values():
    X = datasets.load_values()
    assert ml(bm.BernoulliMixture, 1).fit(X).log_likelihood_ == pytest.approx(-543.6498, abs=1e-4)
    model = ml(bm.BernoulliMixture, 2).fit(X)
    assert model.log_likelihood_ == pytest.approx(-504.4677, abs=1e-4)
    assert_allclose(model.weights_, [0.7208, 0.2792], atol=1e-4)
    assert_allclose(model.goodness_of_fit()[["statistic", "df"]], [[2.720, 6]] * 2, atol=1e-3)


@pytest.mark.parametrize(
    ("size", "best"), [(2, -13371.218), (3, -13170.713), (4, -12984.953), (5, -12863.460)]
)
@pytest.mark.slow
def test_whiskey(size, best):
    X = datasets.load_whiskey()
    model = ml(bm.BernoulliMixture, size).fit(X.drop(columns="count"), sample_weight=X["count"])
    assert model.log_likelihood_ > best - 1e-3


@pytest.mark.parametrize("seed", SEEDS)
def test_cheating_and_gss82(seed):
    X = datasets.load_cheating()
    assert ml(bm.BernoulliMixture, 2, seed).fit(X.iloc[:, :4]).log_likelihood_ == pytest.approx(
        -440.0271, abs=1e-4
    )
    X = X.dropna()
    model = ml(bm.BernoulliMixture, 2, seed).fit(X.iloc[:, :4], covariates=X["GPA"])
    assert (model.log_likelihood_, model.n_parameters_) == (pytest.approx(-429.6384, abs=1e-4), 10)
    for size, best, n_parameters in [(2, -2783.2680, 13), (3, -2754.5454, 20)]:
        model = ml(bm.CategoricalMixture, size, seed).fit(datasets.load_gss82())
        assert (model.log_likelihood_, model.n_parameters_) == (
            pytest.approx(best, abs=1e-4),
            n_parameters,
        )


@pytest.mark.parametrize("seed", SEEDS)
def test_tone_and_ethanol(tone, seed):
    model = ml(bm.RegressionMixture, 2, seed).fit(*tone)
    assert model.log_likelihood_ == pytest.approx(107.2567, abs=1e-4)
    found = np.column_stack([model.weights_, model.intercept_, model.coef_, model.sigma_])
    assert_allclose(
        found, [[0.6746, 1.8923, 0.0559, 0.08357], [0.3254, -0.0390, 1.0084, 0.08357]], atol=1e-4
    )
    assert (
        ml(bm.RegressionMixture, 2, seed, noise="component").fit(*tone).log_likelihood_ > 141.1983
    )

    runs = datasets.load_ethanol()
    for noise, best in [("shared", 116.0835), ("component", 122.0384)]:
        model = ml(bm.RegressionMixture, 2, seed, noise=noise).fit(runs["NO"], runs["Equivalence"])
        assert model.log_likelihood_ == pytest.approx(best, abs=1e-4)
    experts = ml(bm.MixtureOfExperts, 2, seed, noise="component").fit(
        runs["Equivalence"], runs["NO"]
    )
    assert experts.log_likelihood_ > -33.75
    experts.set_params(method="map").fit(runs["Equivalence"], runs["NO"])
    assert experts.converged_
    assert np.abs(experts.gate_coef_).max() < 100


def test_digits_beat_stepmix():
    assert ml(bm.BernoulliMixture, 5).fit(datasets.load_digits()[0]).log_likelihood_ > -169757.6


def test_figure_9_10():
    pixels, labels = datasets.load_digits()
    X, labels = pixels[labels >= 2], labels[labels >= 2]
    means = np.random.default_rng(0).uniform(0.25, 0.75, (3, 784))
    init = {"means": means / means.sum(axis=1, keepdims=True)}
    with pytest.warns(ConvergenceWarning):
        model = ml(bm.BernoulliMixture, 3, init=init, accelerate=False, tol=0, max_iter=10).fit(X)
    likeness = np.corrcoef(model.means_, [X[labels == digit].mean(axis=0) for digit in (2, 3, 4)])[
        :3, 3:
    ]
    assert sorted(likeness.argmax(axis=1)) == [0, 1, 2]
    assert likeness.max(axis=1).min() > 0.9


@pytest.mark.parametrize(
    ("make", "rank", "least"),
    [
        (lambda seed: datasets.make_low_rank(random_state=seed), 3, 95),
        (lambda seed: low_rank(seed=seed), 3, 95),
        (lambda seed: low_rank(20, 50, seed), 3, 95),
        (lambda seed: with_holes(low_rank(seed=seed), seed=1000 + seed), 3, 90),
        (lambda seed: low_rank(seed=seed, rank=0), 0, 95),
    ],
)
@pytest.mark.slow
def test_ard_finds_the_rank(make, rank, least):
    assert (
        sum(bm.BayesianPCA().fit(make(seed)).n_components_ == rank for seed in range(100)) >= least
    )


def test_maximum_likelihood_fills_nine_columns_and_matches_scikit_learn():
    X = datasets.make_low_rank(random_state=0)
    assert bm.ProbabilisticPCA(9).fit(X).loadings_.any(axis=0).all()
    ours, theirs = bm.ProbabilisticPCA(3).fit(X), PCA(3).fit(X)
    assert_allclose(ours.components_, theirs.components_, atol=1e-9)
    assert_allclose(ours.explained_variance_, theirs.explained_variance_ * 299 / 300)
    assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_)
    assert ours.noise_variance_ == pytest.approx(theirs.noise_variance_ * 299 / 300)


def test_experts_beat_constant_weights_on_the_absolute_value():
    train, test = (datasets.make_absolute_value(n, random_state=n) for n in (200, 2000))
    constant, experts = (
        kind(random_state=0).fit(*train) for kind in (bm.RegressionMixture, bm.MixtureOfExperts)
    )
    assert_allclose(np.sort(constant.coef_[:, 0]), [-1, 1], atol=0.08)
    assert experts.score(*test) - constant.score(*test) > 0.4
