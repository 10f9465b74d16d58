"""From a given start, the iterates are those of PRML's equations, transcribed literally."""

import numpy as np
import pytest
from cases import binary, lines, low_rank
from numpy.linalg import inv
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

import bayes_models as bm

pytestmark = pytest.mark.parametrize("n_iter", [1, 2, 12])


def plain_iterations(kind, n_iter, *data, **options):
    model = kind(**options, accelerate=False, tol=0, max_iter=n_iter)
    with pytest.warns(ConvergenceWarning):
        model.fit(*data)
    assert model.n_iter_ == n_iter
    return model


def assert_same(ours, book):
    assert_allclose(ours, book, rtol=1e-9, atol=1e-9)


def test_bernoulli_mixture(n_iter):
    X = binary(60)[0]
    pi, mu = np.array([0.5, 0.3, 0.2]), np.random.default_rng(0).uniform(0.25, 0.75, (3, 6))
    model = plain_iterations(
        bm.BernoulliMixture,
        n_iter,
        X,
        n_components=3,
        method="ml",
        init={"weights": pi, "means": mu},
    )

    def joint():
        return np.array(
            [[pi[k] * np.prod(mu[k] ** x * (1 - mu[k]) ** (1 - x)) for k in range(3)] for x in X]
        )

    for _ in range(n_iter):
        gamma = joint() / joint().sum(axis=1, keepdims=True)  # 9.56
        N_k = gamma.sum(axis=0)  # 9.57
        mu = np.array(
            [sum(gamma[n, k] * X[n] for n in range(60)) / N_k[k] for k in range(3)]
        )  # 9.58-59
        pi = N_k / 60  # 9.60
    order = np.argsort(-pi)
    assert_same(model.weights_, pi[order])
    assert_same(model.means_, mu[order])
    assert_same(model.log_likelihood_, np.log(joint().sum(axis=1)).sum())  # 9.51


@pytest.mark.parametrize("degree", [1, 2])
def test_regression_mixture(n_iter, degree):
    X, t = lines(60)
    Phi = X[:, :1] ** np.arange(degree + 1)
    pi, w, beta = np.array([0.6, 0.4]), np.random.default_rng(0).normal(size=(2, degree + 1)), 0.04
    init = {"weights": pi, "intercept": w[:, 0], "coef": w[:, 1:], "sigma": beta**-0.5}
    model = plain_iterations(
        bm.RegressionMixture, n_iter, X[:, 0], t, degree=degree, method="ml", init=init
    )

    def joint():
        return np.array([pi[k] * stats.norm.pdf(t, Phi @ w[k], beta**-0.5) for k in range(2)]).T

    for _ in range(n_iter):
        gamma = joint() / joint().sum(axis=1, keepdims=True)  # 14.37
        pi = gamma.mean(axis=0)  # 14.38
        R = [np.diag(gamma[:, k]) for k in range(2)]
        w = np.array([inv(Phi.T @ R[k] @ Phi) @ Phi.T @ R[k] @ t for k in range(2)])  # 14.42
        beta = 60 / sum(gamma[:, k] @ (t - Phi @ w[k]) ** 2 for k in range(2))  # 14.44
    order = np.argsort(-pi)
    assert_same(model.weights_, pi[order])
    assert_same(np.column_stack([model.intercept_, model.coef_]), w[order])
    assert_same(model.sigma_, beta**-0.5)
    assert_same(model.log_likelihood_, np.log(joint().sum(axis=1)).sum())  # 14.35


@pytest.mark.parametrize("kind", [bm.ProbabilisticPCA, bm.BayesianPCA])
def test_pca(n_iter, kind):
    X = low_rank(50, 6) + 3
    (N, D), ard = X.shape, kind is bm.BayesianPCA
    W, sigma2, alpha = np.random.default_rng(0).normal(size=(D, 4)), 2.0, np.full(4, 0.5 * ard)
    init = {"loadings": W, "noise_variance": sigma2, **({"alpha": alpha} if ard else {})}
    model = plain_iterations(kind, n_iter, X, n_components=4, init=init)

    x = X - X.mean(axis=0)
    for _ in range(n_iter):
        M = W.T @ W + sigma2 * np.eye(4)  # 12.41
        Ez = [inv(M) @ W.T @ x[n] for n in range(N)]  # 12.54
        Ezz = [sigma2 * inv(M) + np.outer(Ez[n], Ez[n]) for n in range(N)]  # 12.55
        W = sum(np.outer(x[n], Ez[n]) for n in range(N)) @ inv(
            sum(Ezz) + sigma2 * np.diag(alpha)
        )  # 12.56, 12.63
        sigma2 = sum(
            x[n] @ x[n] - 2 * Ez[n] @ W.T @ x[n] + np.trace(Ezz[n] @ W.T @ W) for n in range(N)
        ) / (N * D)  # 12.57
        alpha = ard * D / (W**2).sum(axis=0)  # 12.62
    W = W[:, np.argsort(-(W**2).sum(axis=0))]
    assert_same(model.loadings_, W * np.sign(W[np.abs(W).argmax(axis=0), range(4)]))
    assert_same(model.noise_variance_, sigma2)
    assert_same(
        model.log_likelihood_,
        stats.multivariate_normal(cov=W @ W.T + sigma2 * np.eye(D)).logpdf(x).sum(),
    )
