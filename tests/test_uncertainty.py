"""Standard errors and sensitivity against values that share no code with the package."""

import numpy as np
import pytest
from cases import low_rank, panel
from numpy.testing import assert_allclose
from scipy import special, stats

import bayes_models as bm


def errors_from_curvature(log_likelihood, at):
    steps = 1e-5 * np.eye(len(at))

    def second(a, b):
        corners = [log_likelihood(at + s * a + t * b) * s * t for s in (1, -1) for t in (1, -1)]
        return sum(corners) / 4e-10

    return np.sqrt(np.diag(np.linalg.inv([[-second(a, b) for a in steps] for b in steps])))


@pytest.mark.parametrize("method", ["ml", "map"])
def test_errors_of_lines_on_the_tone_data(tone, method):
    x, y = tone[0].to_numpy(), tone[1].to_numpy()[:, None]
    prior = {"weights": 3, "intercept": 1e3, "coef": 1e3, "noise": 0.2, "noise_count": 4}

    def objective(theta):
        shares, sigma = np.array([theta[0], 1 - theta[0]]), theta[5:]
        total = np.log(stats.norm.pdf(y, theta[1:3] + x * theta[3:5], sigma) @ shares).sum()
        log_prior = 2 * np.log(shares) + stats.gamma.logpdf(sigma**-2, 3, scale=1 / 0.08)
        return total + (method == "map") * log_prior.sum()

    model = bm.RegressionMixture(noise="component", method=method, prior=prior, random_state=0)
    table = model.fit(*tone).summary().drop("weights[1]")
    assert_allclose(table["se"], errors_from_curvature(objective, table["estimate"].values), 2e-3)


def test_errors_of_grouped_classes_on_a_covariate():
    G = panel(200)
    X, (groups, z) = G["items"], G["unit"].values()
    first = np.unique(groups, return_index=True)[1]

    def log_likelihood(theta):
        joint = special.log_expit((theta[0] + theta[1] * z[first])[:, None] * [2, -2])
        np.add.at(joint, groups, stats.bernoulli.logpmf(X[:, None], theta[2:].reshape(2, 4)).sum(2))
        return special.logsumexp(joint, axis=1).sum()

    table = bm.BernoulliMixture(method="ml", random_state=0).fit(X, **G["unit"]).summary()
    free = table.filter(regex=r"^(gate_\w+\[0|means)", axis=0)
    expected = errors_from_curvature(log_likelihood, free["estimate"].values)
    assert_allclose(free["se"], expected, rtol=1e-4)
    assert table.loc["log_odds_ratio[1 vs 0, x0]", "se"] == pytest.approx(2 * expected[1], rel=1e-4)


def test_errors_of_pca_are_andersons():
    """Each eigenvalue has variance 2 λ² / N, and the noise pools D - M of them (Anderson 1963)."""
    model = bm.ProbabilisticPCA(3).fit(low_rank(400, 8))
    se, noise = model.summary()["se"], model.noise_variance_
    assert_allclose(se.filter(like="explained"), model.explained_variance_ * (2 / 400) ** 0.5, 1e-4)
    assert se["noise_variance"] == pytest.approx(noise * (2 / 400 / 5) ** 0.5, rel=1e-4)
    variances = (model.loadings_**2).sum(axis=1) + noise
    assert_allclose(se.filter(like="center"), np.sqrt(variances / 400), rtol=1e-4)


def distance(base, other):
    """The cumulative Jensen-Shannon distance, the larger of both ways (Kallioinen and others)."""
    grid = np.linspace(*base.ppf([5e-5, 1 - 5e-5]), 4000)

    def one_way(p, q):
        gaps = special.rel_entr(p, (p + q) / 2) + special.rel_entr(q, (p + q) / 2)
        return np.sqrt(gaps.sum() / np.log(2) / (p + q).sum())

    return max(one_way(base.cdf(grid), other.cdf(grid)), one_way(base.sf(grid), other.sf(grid)))


def test_sensitivity_is_that_of_the_exact_beta_posterior():
    yes, no, a, b = 30, 10, 4.0, 12.0

    def posterior(prior=1, likelihood=1):
        return stats.beta(
            1 + prior * (a - 1) + likelihood * yes, 1 + prior * (b - 1) + likelihood * no
        )

    model = bm.BernoulliMixture(1, prior={"means": (a, b)}, random_state=0, progressbar=False)
    table = model.sample_posterior(
        np.repeat([[1], [0]], [yes, no], axis=0), draws=5000
    ).sensitivity()
    for part in "prior", "likelihood":
        moved = sum(distance(posterior(), posterior(**{part: power})) for power in (0.99, 1.01))
        assert table[part].item() == pytest.approx(moved / (2 * np.log2(1.01)), rel=0.1)
    assert table["diagnosis"].item() == "potential prior-data conflict"
