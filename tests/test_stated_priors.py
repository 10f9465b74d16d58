"""Priors in the user's own units, against closed forms and SciPy."""

import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from cases import CASES, binary, estimates, fitted, lines, low_rank
from numpy.testing import assert_allclose
from scipy import integrate, optimize, special, stats
from sklearn.base import clone

import bayes_models as bm
from bayes_models import Prior

STATED = [name for name in CASES if name.endswith(("stated", "conjugate"))]
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"age": RNG.uniform(20, 70, 30), "income": RNG.normal(5e4, 1e4, 30)})
Y = 3 + 0.02 * TABLE["age"] - 1e-5 * TABLE["income"] + RNG.normal(0, 0.5, 30)
DESIGN = np.column_stack([np.ones(30), TABLE])
KNOWN_NOISE = {"noise": 0.5, "noise_count": 1e9}
WIDE = {"intercept": Prior("Normal", mu=0, sigma=100), "coef": Prior("Normal", mu=0, sigma=1)}


def line(**prior):
    return bm.RegressionMixture(1, prior=prior, random_state=0, progressbar=False).fit(TABLE, Y)


@pytest.mark.parametrize("correlation", [0, 0.6])
def test_normal_priors_give_bayesian_linear_regression(correlation):
    """PRML 3.50 and 3.51."""
    mean, sds = np.array([1, 0.05, 0]), np.array([0.5, 0.01, 1e-5])
    covariance = np.outer(sds, sds) * [[1, 0, 0], [0, 1, correlation], [0, correlation, 1]]
    slopes = {"coef": Prior("Normal", sigma=1e-5), "coef[age]": Prior("Normal", mu=0.05, tau=1e4)}
    if correlation:
        slopes = {"coef": Prior("MvNormal", mu=mean[1:], cov=covariance[1:, 1:])}
    model = line(intercept=Prior("Normal", mu=1, sigma=0.5), **slopes, **KNOWN_NOISE)
    posterior = np.linalg.inv(np.linalg.inv(covariance) + DESIGN.T @ DESIGN / 0.25)
    expected = posterior @ (np.linalg.solve(covariance, mean) + DESIGN.T @ Y / 0.25)
    found = model.summary().loc[["intercept[0]", "coef[0, age]", "coef[0, income]"]]
    assert_allclose(found["estimate"], expected, rtol=1e-6)
    assert_allclose(found["se"], np.sqrt(np.diag(posterior)), rtol=1e-5)


@pytest.mark.parametrize(
    ("prior", "density", "note"),
    [
        (Prior("StudentT", nu=3, mu=0, sigma=0.005), stats.t(3, 0, 0.005), ""),
        (Prior("Laplace", mu=0, b=0.01), stats.laplace(0, 0.01), ""),
        (Prior("Laplace", mu=0, b=0.001), stats.laplace(0, 0.001), "held fixed"),
        (Prior("Uniform", lower=-1, upper=0.004), stats.uniform(-1, 1.004), "held fixed"),
        (Prior("HalfNormal", sigma=0.01), stats.halfnorm(0, 0.01), ""),
    ],
)
@pytest.mark.slow
def test_any_prior_on_a_slope_gives_the_mode(prior, density, note):
    def profile(slope):
        rest, left = DESIGN[:, [0, 2]], Y - slope * TABLE["age"]
        others = np.linalg.solve(rest.T @ rest / 0.25 + np.diag([1e-4, 1]), rest.T @ left / 0.25)
        squares = ((left - rest @ others) ** 2).sum() / 0.25 + others**2 @ [1e-4, 1]
        return squares / 2 - density.logpdf(slope)

    grid = np.linspace(0, 0.04, 2001)
    model = line(**WIDE, **{"coef[age]": prior}, **KNOWN_NOISE)
    assert model.coef_[0, 0] == pytest.approx(grid[np.argmin([*map(profile, grid)])], abs=2e-5)
    assert model.summary().loc["coef[0, age]", "note"] == note


@pytest.mark.parametrize(
    "prior", [Prior("Laplace", mu=0, b=0.001), Prior("Uniform", lower=-1, upper=0.004)]
)
def test_errors_are_given_a_slope_that_its_prior_holds(prior):
    found = line(**WIDE, **KNOWN_NOISE, **{"coef[age]": prior}).summary()["se"]
    rest = DESIGN[:, [0, 2]]
    covariance = np.linalg.inv(np.diag([1e-4, 1]) + rest.T @ rest / 0.25)
    assert_allclose(found[["intercept[0]", "coef[0, income]"]], np.diag(covariance) ** 0.5, 1e-3)
    assert np.isnan(found["coef[0, age]"])


def test_a_mixtures_mode_and_errors_are_those_of_its_density():
    X, y = lines()
    sigma, slopes = Prior("HalfNormal", sigma=0.2), Prior("StudentT", nu=4, mu=0, sigma=0.3)
    prior = WIDE | {"sigma": sigma, "coef": slopes, "weights": Prior("Dirichlet", a=[9, 9])}
    model = bm.RegressionMixture(2, noise="component", prior=prior, random_state=0).fit(X, y)

    def loss(theta):
        shares, (intercept, sd), coef = (
            [theta[0], 1 - theta[0]],
            theta[1:5].reshape(2, 2),
            theta[5:],
        )
        each = stats.norm.logpdf(y[:, None], intercept + X @ coef.reshape(2, 2).T, sd)
        priors = stats.halfnorm(0, 0.2).logpdf(sd).sum() + stats.t(4, 0, 0.3).logpdf(coef).sum()
        priors += stats.norm(0, 100).logpdf(intercept).sum() + stats.beta(9, 9).logpdf(theta[0])
        return -special.logsumexp(each, 1, shares).sum() - priors

    table = model.summary()
    table = table.loc[
        [
            "weights[0]",
            *table.filter(regex="intercept|sigma", axis=0).index,
            *table.filter(like="coef", axis=0).index,
        ]
    ]
    theta, se = table["estimate"].to_numpy(), table["se"].to_numpy()
    assert model.history_[-1] == pytest.approx(-loss(theta), rel=1e-9)
    slope = partial(optimize.approx_fprime, f=loss, epsilon=1e-7)
    assert np.abs(slope(theta) * se).max() < 1e-3
    assert_allclose(np.diag(np.linalg.inv(optimize.approx_fprime(theta, slope, 1e-4))), se**2, 0.02)


@pytest.mark.slow
def test_nuts_follows_bounded_priors():
    """The posterior piles up against both bounds. Quadrature gives its moments."""
    prior = {
        "coef[age]": Prior("Uniform", lower=-1, upper=0.015),
        "sigma": Prior("Uniform", lower=0.55, upper=9),
    }
    draws = line(**WIDE, **prior).sample_posterior().idata["posterior"]
    slopes, sigmas, rest = (
        np.linspace(-0.04, 0.015, 111),
        np.linspace(0.55, 1.3, 76),
        DESIGN[:, [0, 2]],
    )
    left = Y.to_numpy() - slopes[:, None] * DESIGN[:, 1]
    logs = []
    for sigma in sigmas:
        precision = rest.T @ rest / sigma**2 + np.diag([1e-4, 1])
        pulled = left @ rest / sigma**2
        squares = (left**2).sum(1) / sigma**2 - (pulled @ np.linalg.inv(precision) * pulled).sum(1)
        logs.append(-30 * np.log(sigma) - (np.linalg.slogdet(precision)[1] + squares) / 2)
    density = np.exp(logs - np.max(logs))
    for axis, grid, found in [
        (0, slopes, draws["coef"].sel(term="age")),
        (1, sigmas, draws["sigma"]),
    ]:
        marginal = integrate.simpson(density, axis=axis)
        mean, square = (
            integrate.simpson(marginal * grid**n) / integrate.simpson(marginal) for n in (1, 2)
        )
        assert found.mean() == pytest.approx(mean, abs=0.1 * found.std().item())
        assert found.std() == pytest.approx(np.sqrt(square - mean**2), rel=0.1)


@pytest.mark.filterwarnings("ignore::bayes_models.ModelWarning")
def test_a_prior_on_sigma_keeps_the_floor_against_ties_unless_it_has_its_own():
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    rating = np.clip(np.round(rng.normal(5 + x, 1.5)), 1, 6)
    floor = np.sqrt(np.log(2 * 400) / (2 * np.pi**2))

    def fit(prior):
        options = {"noise": "component", "random_state": 0, "progressbar": False}
        return bm.RegressionMixture(2, prior={"sigma": prior}, **options).fit(x, rating)

    model = fit(Prior("HalfNormal", sigma=2))
    assert model.sigma_.min() == pytest.approx(floor, rel=1e-6)
    assert f"HalfNormal(sigma=2)\n  sigma is at least {floor:.3g}" in str(model)
    draws = pm.draw(model.to_pymc()["sigma"], 300, random_seed=0, mode="FAST_COMPILE")
    assert stats.kstest(draws.ravel(), stats.truncnorm(floor / 2, np.inf, 0, 2).cdf).pvalue > 0.001
    assert fit(Prior("Uniform", lower=0.1, upper=5)).sigma_.min() == pytest.approx(0.1)
    with pytest.raises(ValueError, match="ties in the data allow no value under"):
        fit(Prior("Uniform", lower=0, upper=0.3))


def test_priors_on_items():
    X = pd.DataFrame(binary(40)[0]).add_prefix("q")
    prior = {
        "means": Prior("Beta", alpha=9, beta=3),
        "means[q1]": Prior("Uniform", lower=0, upper=0.2),
    }
    prior["means[q2]"] = Prior("LogitNormal", mu=-2, sigma=0.3)
    (means,) = bm.BernoulliMixture(1, prior=prior).fit(X).means_
    p, yes = np.linspace(1e-4, 0.9999, 9999), X.sum().to_numpy()
    logit_normal = stats.norm(-2, 0.3).logpdf(special.logit(p)) - np.log(p * (1 - p))
    expected = (yes + 8) / 50
    expected[1:3] = 0.2, p[np.argmax(stats.binom.logpmf(yes[2], 40, p) + logit_normal)]
    assert_allclose(means, expected, atol=1e-4)
    levels = {"probabilities[q0]": Prior("Dirichlet", a=[21, 1])}
    found = bm.CategoricalMixture(1, prior=levels).fit(X).probabilities_["q0"].to_numpy()
    assert_allclose(found, [[(60 - yes[0]) / 60, yes[0] / 60]])


def test_a_prior_on_pcas_noise_gives_its_mode():
    X = low_rank(30, 6, rank=2)
    spare = np.linalg.eigvalsh(np.cov(X.T, bias=True))[:4].sum()
    prior = {"noise_variance": Prior("InverseGamma", alpha=50, beta=100)}
    model = bm.ProbabilisticPCA(2, prior=prior).fit(X)
    assert model.noise_variance_ == pytest.approx((30 * spare + 200) / (30 * 4 + 102), rel=1e-6)


def test_the_graph_has_the_stated_marginal_and_leaves_the_others_theirs():
    def draws(model):
        return pm.draw(model.to_pymc()["coef"], 3000, 0, mode="FAST_COMPILE")[:, 0]

    default, stated = draws(line()), draws(line(**{"coef[age]": Prior("Laplace", mu=2, b=3)}))
    assert stats.kstest(stated[:, 0], stats.laplace(2, 3).cdf).pvalue > 1e-3
    assert stated[:, 1].std() == pytest.approx(default[:, 1].std(), rel=0.08)
    sd = float(str(line()).split("coef[income] ~ Normal(0, ")[1].split(")")[0])
    assert default[:, 1].std() == pytest.approx(sd, rel=0.06)


@pytest.mark.slow
def test_maximum_likelihood_leaves_them_to_the_posterior():
    prior = {
        "coef[age]": Prior("Uniform", lower=-1, upper=0.004),
        "sigma": Prior("Uniform", lower=0.55, upper=9),
    }
    model = line(**prior).set_params(method="ml").fit(TABLE, Y)
    assert_allclose(model.coef_[0], np.linalg.lstsq(DESIGN, Y)[0][1:])
    assert "for sampling only" in str(model)
    assert model.sample_posterior().idata["posterior"]["coef"].sel(term="age").max() < 0.004


@pytest.mark.parametrize("name", STATED)
def test_they_are_printed_reported_and_saved(name, tmp_path):
    model, data = fitted(name)
    model.save(tmp_path / "fit.nc")
    copy = bm.load(tmp_path / "fit.nc")
    assert copy.prior == model.prior
    assert copy._fit.model == model._fit.model
    assert_allclose(estimates(clone(copy).fit(**data)), estimates(model), rtol=1e-9)
    assert str(copy) == str(model)
    for key, prior in model.prior.items():
        assert f"{key} ~ {prior}" in str(model)
        assert f"{key} ~ {prior}" in model._repr_html_()


def test_conjugate_priors_load_no_pytensor():
    code = """if True:
        import sys, bayes_models as bm
        tone, normal = bm.datasets.load_tone(), bm.Prior("Normal", mu=0, sigma=2)
        prior = {"coef": normal, "intercept": normal, "gate_coef": normal}
        print(bm.MixtureOfExperts(prior=prior).fit(tone[["stretchratio"]], tone["tuned"]).summary())
        prior = {"means[A]": bm.Prior("Beta", alpha=2, beta=5)}
        prior["weights"] = bm.Prior("Dirichlet", a=3)
        print(bm.BernoulliMixture(prior=prior).fit(bm.datasets.load_carcinoma()))
        assert not {"pymc", "pytensor"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ({"slope": Prior("Normal")}, "must be a variable of this model.*'coef'"),
        ({"coef[Age]": Prior("Normal")}, "names no term of coef: they are 'age', 'income'"),
        ({"sigma[0]": Prior("HalfNormal")}, "it has none"),
        ({"sigma": 2.0}, "unless its value is a bm.Prior"),
        ({"sigma": Prior("Normal")}, "the variable is positive"),
        ({"sigma": Prior("halfnormal")}, "Did you mean HalfNormal"),
        ({"sigma": Prior("HalfNormal", sd=1)}, "takes 'sigma', 'tau', and not 'sd'"),
        ({"sigma": Prior("HalfNormal", sigma=-1)}, "proper"),
        ({"sigma": Prior("HalfFlat")}, "proper"),
        ({"sigma": Prior("HalfNormal"), "noise": 1}, "takes the place of 'noise'"),
        ({"sigma": Prior("Poisson", mu=1)}, "continuous"),
        ({"sigma": Prior("sample")}, "no distribution of that name"),
        ({"coef": Prior("Normal", sigma=0)}, "proper"),
        ({"coef": Prior("Normal", mu=[1, 2, 3])}, "one number, or 2"),
        ({"intercept": Prior("Normal", mu=[1, 2])}, "alike for every component"),
        ({"coef": Prior("Gamma", alpha=0.5, beta=1)}, "no mode"),
        ({"gate_coef": Prior("Normal", mu=1)}, "sum to zero"),
        ({"gate_coef": Prior("HalfNormal")}, "sum to zero"),
        ({"weights": Prior("Dirichlet", a=2)}, "must be a variable of this model"),
    ],
)
def test_an_unsuitable_prior_is_refused(prior, message):
    with pytest.raises(ValueError, match=message):
        bm.MixtureOfExperts(prior=prior).fit(TABLE, Y)


def test_a_prior_holds_numbers_alone():
    with pytest.raises(ValueError, match="has labels"):
        Prior("Normal", mu=pd.Series({"income": 0, "age": 1}))
    with pytest.raises(ValueError, match="extend the graph"):
        Prior("Normal", sigma=Prior("HalfNormal"))
    assert eval(repr(prior := Prior("Normal", mu=np.arange(2), sigma=0.5))) == prior
