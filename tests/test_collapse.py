"""Noise does not collapse: not on tied y, nor where PCA's parameters rival the observed cells."""

import numpy as np
import pytest
from cases import with_holes
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning

import bayes_models as bm
from bayes_models.em.climb import evaluate
from bayes_models.factor.variational import Belief, Variational

pytestmark = pytest.mark.filterwarnings("ignore::bayes_models.ModelWarning")
both_pcas = pytest.mark.parametrize("kind", [bm.ProbabilisticPCA, bm.BayesianPCA])

TIED = {
    "a 0-10 scale": (1, lambda rng, x: np.clip(np.round(6 + x + rng.normal(0, 2, len(x))), 0, 10)),
    "counts": (1, lambda rng, x: rng.poisson(np.exp(0.3 * x))),
    "half stars": (0.5, lambda rng, x: np.round(6 + x + rng.normal(size=len(x))) / 2),
    "spending": (5, lambda rng, x: 5 * np.round(np.maximum(4 * x + rng.normal(0, 6, len(x)), 0))),
}


@pytest.mark.parametrize("kind", [bm.RegressionMixture, bm.MixtureOfExperts])
@pytest.mark.parametrize("method", ["map", "ml"])
@pytest.mark.parametrize("name", TIED)
@pytest.mark.slow
def test_no_sigma_is_below_what_the_step_of_y_can_show(kind, method, name):
    rng, (step, draw) = np.random.default_rng(0), TIED[name]
    x = rng.normal(size=300)
    with pytest.warns(bm.ModelWarning, match="has ties"):
        model = kind(3, noise="component", method=method, random_state=0).fit(x, draw(rng, x))
    assert model.sigma_.min() > step / np.sqrt(12)  # the sd of the rounding alone
    assert model.log_likelihood_ + 300 * np.log(step) < 0  # no probability exceeds 1


def test_the_posterior_stays_off_the_ties():
    rng = np.random.default_rng(1)
    x = rng.normal(size=200)
    model = bm.RegressionMixture(2, noise="component", random_state=0, progressbar=False)
    post = model.sample_posterior(x, rng.poisson(np.exp(x - 0.5)), draws=200, chains=2)
    assert post.idata.posterior["sigma"].min() > 1 / np.sqrt(12)


def test_whole_numbers_that_lie_close_to_their_line_keep_their_own_sigma():
    rng = np.random.default_rng(2)
    x = rng.uniform(0, 30, 400)
    y = np.round(2 * x + rng.normal(0, 0.2, 400))
    residuals = y - np.polynomial.Polynomial.fit(x, y, 1)(x)
    assert bm.RegressionMixture(1).fit(x, y).sigma_[0] == pytest.approx(residuals.std(), rel=0.01)


def test_the_books_iterations_still_reach_the_ties():
    rng = np.random.default_rng(3)
    x = rng.normal(size=200)
    init = {"intercept": [2, 0], "coef": [[0], [0]], "sigma": [1, 0.1]}
    model = bm.RegressionMixture(2, noise="component", method="ml", init=init)
    assert model.fit(x, rng.poisson(np.exp(0.3 * x))).sigma_.min() < 1e-4


def factors(n, d, rank, seed, scale=1.0):
    rng = np.random.default_rng(seed)
    return scale * rng.normal(size=(n, rank)) @ rng.normal(size=(rank, d)) + rng.normal(size=(n, d))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("n", "d", "rank", "share"), [(200, 150, 2, 0.92), (500, 40, 4, 0.75), (15, 300, 2, 0.4)]
)
def test_ard_finds_the_rank_and_the_noise_of_a_mostly_missing_table(n, d, rank, share, seed):
    model = bm.BayesianPCA().fit(with_holes(factors(n, d, rank, seed), share, seed + 10))
    assert (model.n_components_, model.converged_) == (rank, True)
    assert model.noise_variance_ == pytest.approx(1, abs=0.2)


@both_pcas
@pytest.mark.parametrize("seed", range(12))
def test_imputations_are_no_worse_than_column_means(kind, seed):
    rng = np.random.default_rng(seed)
    n, d, rank = rng.integers(7, 30), rng.integers(30, 300), rng.integers(3)
    full = 50 + factors(n, d, rank, seed + 100)
    X = np.vstack([full[:1], with_holes(full[1:], rng.uniform(0.1, 0.5), seed + 200)])
    model = kind(int(min(rank + rng.integers(1, 6), n - 2))).fit(X)
    ours, means = (
        np.square(f - full)[np.isnan(X)].mean() for f in (model.impute(X), np.nanmean(X, 0))
    )
    assert ours <= 1.02 * means
    assert model.noise_variance_ > 0.7


@pytest.mark.parametrize(("n", "d"), [(25, 120), (60, 20)])
def test_a_table_of_mere_noise_is_imputed_by_its_means(n, d):
    X = with_holes(factors(n, d, 0, 9))
    filled = bm.ProbabilisticPCA(2).fit(X).impute(X)
    assert_allclose(filled, np.where(np.isnan(X), np.nanmean(X, axis=0), X), atol=1e-4)


def test_components_that_the_cells_cannot_support_are_named():
    X = with_holes(factors(8, 200, 1, 0))
    with pytest.warns(bm.ModelWarning, match="support only 1 of the 4 components"):
        model = bm.ProbabilisticPCA(4).fit(X)
    assert model.transform(X).shape == (8, 4)
    assert_allclose(model.components_ @ model.components_.T, np.eye(4), atol=1e-8)


@pytest.mark.parametrize("share", [0, 0.5])
def test_each_plain_variational_step_raises_the_bound(share):
    X = with_holes(factors(25, 12, 2, 4, scale=2), share)
    fit, steps = bm.ProbabilisticPCA(2).fit(X)._fit, Variational()
    rng = np.random.default_rng(0)
    start = fit.params._replace(mean=rng.normal(0, 0.3, 12), loadings=rng.normal(size=(2, 12)))
    belief, bounds = Belief.around(start, 25), []
    for _ in range(30):
        (totals,) = evaluate(steps.e_step, [belief], fit.training())
        bounds.append(totals.log_likelihood + steps.log_prior(belief))
        belief = steps.m_step(belief, totals, False)
    assert np.diff(bounds).min() > -1e-9
    assert bounds[-1] > bounds[0] + 10


@pytest.mark.parametrize(
    ("n", "d", "rank", "share"),
    [(25, 400, 2, 0), (30, 30, 4, 0), (30, 15, 3, 0.15), (12, 60, 1, 0.1)],
)
def test_bic_finds_the_rank_of_wide_and_holed_tables(n, d, rank, share):
    X = with_holes(factors(n, d, rank, 5, scale=2), share)
    found = bm.select(bm.ProbabilisticPCA(), X, n_components=range(1, min(n, d) - 1))
    assert found.best_estimator.n_components == rank


@pytest.mark.parametrize(("n", "d", "share"), [(30, 1500, 0), (60, 120, 0), (30, 600, 0.1)])
def test_ard_on_a_wide_table_keeps_its_variance(n, d, share):
    rng = np.random.default_rng(6)
    signal = rng.normal(size=(n, 2)) @ rng.normal(size=(2, d))
    full = signal + rng.normal(size=(n, d))
    model = bm.BayesianPCA().fit(with_holes(full, share))
    # Scant cells are integrated over, which takes the noise out of the leading eigenvalues.
    leading = PCA(2).fit(signal if share else full).explained_variance_
    shares = leading / full.var(axis=0, ddof=1).sum()
    assert model.n_components_ == 2
    assert_allclose(model.explained_variance_ratio_, shares, rtol=0.1 if share else 1e-6)
    assert_allclose(model.transform(full).std(axis=0), 1, atol=0.1)
    assert model.sample(2000, 0).var(axis=0).sum() == pytest.approx(full.var(0).sum(), rel=0.1)
    if not share:
        assert model.score(full) == pytest.approx(bm.ProbabilisticPCA(2).fit(full).score(full))


def test_the_books_ard_mode_is_reachable():
    """It is where 12.62 and 12.63 rest: N v (lambda - v - noise) = D (v + noise)^2."""
    X = factors(30, 200, 2, 7)
    with pytest.warns(ConvergenceWarning):
        model = bm.BayesianPCA(accelerate=False, tol=0, max_iter=5).fit(X)
    lengths, noise = (model.loadings_[:, :2] ** 2).sum(axis=0), model.noise_variance_
    eigenvalues = np.linalg.eigvalsh(np.cov(X.T, ddof=0))[::-1][:2]
    assert_allclose(30 * lengths * (eigenvalues - lengths - noise), 200 * (lengths + noise) ** 2)


def test_columns_in_very_different_units_converge_to_the_exact_likelihood():
    X = with_holes(factors(400, 12, 5, 8) * np.logspace(-3, 3, 12))
    model = bm.ProbabilisticPCA(10).fit(X)
    assert model.converged_
    covariance = model.loadings_ @ model.loadings_.T + model.noise_variance_ * np.eye(12)
    sds, seen = np.sqrt(np.diag(covariance)), ~np.isnan(X[0])
    normal = stats.multivariate_normal(cov=(covariance / np.outer(sds, sds))[np.ix_(seen, seen)])
    expected = normal.logpdf(((X[0] - model.mean_) / sds)[seen]) - np.log(sds[seen]).sum()
    assert model.score_samples(X[:1])[0] == pytest.approx(expected, abs=1e-3)
