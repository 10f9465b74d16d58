"""A default prior is worth about one row, whatever the columns look like."""

import numpy as np
import pandas as pd
import pytest
from cases import members, two_lines
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import bayes_models as bm

pytestmark = pytest.mark.filterwarnings("ignore::bayes_models.ModelWarning")
seeds = pytest.mark.parametrize("seed", range(10))


def awkward_columns(rng, n):
    """Columns of random units, skew, sparsity and correlation, and effects that the rows show."""
    kinds = [
        lambda: rng.normal(size=n),
        lambda: rng.lognormal(0, rng.uniform(0.5, 2.5), n),
        lambda: rng.exponential(size=n) * (rng.random(n) < rng.uniform(0.1, 0.3)),
        lambda: rng.standard_t(2, n),
    ]
    causes = np.column_stack([kinds[i]() for i in rng.integers(len(kinds), size=2)])
    X = causes.copy()
    X[:, 1] = X[:, 0] + 10 ** rng.uniform(-3, 1) * X[:, 1]
    return (X + rng.normal(0, 1000, 2)) * 10 ** rng.uniform(-6, 6, 2), causes


def assert_near_maximum_likelihood(model, **data):
    default = model.fit(**data).summary()
    regular = model.set_params(method="ml").fit(**data).summary()
    regular = regular[(regular["note"] == "") & (regular["se"] > 0)]
    regular = regular[~regular.index.str.startswith("odds_ratio")]  # exp of a checked entry
    assert len(regular) > len(default) / 2
    shifts = ((default["estimate"] - regular["estimate"]) / regular["se"]).dropna().abs()
    assert shifts.max() < 0.5, shifts.idxmax()


@seeds
@pytest.mark.parametrize("kind", [bm.RegressionMixture, bm.MixtureOfExperts])
@pytest.mark.slow
def test_lines_are_within_half_a_standard_error_of_maximum_likelihood(kind, seed):
    rng = np.random.default_rng(seed)
    X, causes = awkward_columns(rng, 600)
    odds = 1.2 + (kind is bm.MixtureOfExperts) * causes @ rng.uniform(0, 0.6, 2)
    lines = causes @ rng.normal(size=(2, 2)) + [0, 6]
    y = np.where(rng.random(600) < expit(odds), *lines.T) + rng.normal(0, 0.5, 600)
    model = kind(2, noise=["shared", "component"][seed % 2], random_state=0)
    assert_near_maximum_likelihood(model, X=X, y=y * 10 ** rng.uniform(-6, 6))


@seeds
@pytest.mark.parametrize("kind", [bm.BernoulliMixture, bm.CategoricalMixture])
@pytest.mark.slow
def test_classes_are_within_half_a_standard_error_of_maximum_likelihood(kind, seed):
    rng = np.random.default_rng(seed)
    Z, causes = awkward_columns(rng, 1000)
    member = rng.random(1000) < expit(0.8 + causes @ rng.uniform(0, 0.6, 2))
    rare = rng.random((1000, 20)) < np.outer(1 + member, 10 ** rng.uniform(-1.7, -1, 20))
    X = np.column_stack([members(rng, member), rare])
    if kind is bm.CategoricalMixture:
        X = X[:, ::2] + X[:, 1::2]
    model = kind(2, random_state=0)
    default = model.fit(X, covariates=Z).summary()
    regular = model.set_params(method="ml").fit(X, covariates=Z).summary()
    # An estimate within two standard errors of 0 rests on under four rows, and is not regular.
    is_sparse = regular.index.str.contains("means|probab") & (regular.estimate < 2 * regular.se)
    regular = regular[(regular["note"] == "") & ~is_sparse & ~regular.index.str.contains("odds")]
    assert len(regular) > len(default) / 2
    assert ((default["estimate"] - regular["estimate"]) / regular["se"]).abs().max() < 0.5


@pytest.mark.parametrize("kind", [bm.RegressionMixture, bm.MixtureOfExperts])
def test_a_polynomial_in_years_is_least_squares(kind):
    rng = np.random.default_rng(1)
    year = rng.uniform(1900, 2020, 400)
    y = np.cos(year / 9) + rng.normal(0, 0.05, 400)
    expected = np.polynomial.Polynomial.fit(year, y, 9)(year)
    assert_allclose(kind(1, degree=9).fit(year, y).predict(year), expected, atol=2e-3)


def test_a_gate_on_a_heavy_tail_is_the_logistic_regression_of_the_labels():
    rng = np.random.default_rng(2)
    claims = rng.pareto(0.6, (1500, 1))
    member = rng.random(1500) < expit(0.8 * claims[:, 0] - 1.5)
    y = 20 * member + rng.normal(size=1500)
    expected = LogisticRegression(C=np.inf, solver="newton-cholesky").fit(claims, member).coef_
    experts = bm.MixtureOfExperts(2, random_state=0).fit(claims, y)
    classes = bm.CategoricalMixture(2, random_state=0)
    classes.fit(members(rng, member, 30), covariates=claims)
    for model in experts, classes:
        assert np.ptp(model.gate_coef_) == pytest.approx(expected.item(), abs=0.02)


@pytest.mark.parametrize("kind", [bm.BernoulliMixture, bm.CategoricalMixture])
@pytest.mark.slow
def test_a_small_class_of_a_wide_sparse_table_is_found(kind):
    rng = np.random.default_rng(3)
    labels, rates = rng.choice(2, 700, p=[0.92, 0.08]), np.full((2, 1200), 0.004)
    rates[0, :50] = rates[1, 50:100] = 0.15
    X = (rng.random((700, 1200)) < rates[labels]).astype(int)
    model = kind(2, random_state=0).fit(X)
    assert (model.predict(X) != labels).sum() < 0.2 * labels.sum()
    assert not model._fit.outcome.problems


@pytest.mark.parametrize("kind", [bm.RegressionMixture, bm.MixtureOfExperts])
@pytest.mark.parametrize("method", ["map", "ml"])
@pytest.mark.parametrize(("column", "value"), [("y", -99999999), ("y", 3e4), ("dose", 999999)])
@pytest.mark.slow
def test_a_wild_value_harms_no_other_line_and_is_named(kind, method, column, value):
    x, y = two_lines(np.random.default_rng(4), 300)
    table = pd.DataFrame({"dose": x, "y": y})
    clean = kind(2, method=method, random_state=0).fit(table[["dose"]].drop(41), table.y.drop(41))
    table.loc[41, column] = value
    with pytest.warns(bm.ModelWarning, match=f"'{column}'.*row 41|[Rr]ow 41.*'{column}'"):
        model = kind(3, method=method, random_state=0).fit(table[["dose"]], table["y"])
    assert_allclose(model.coef_[:2], clean.coef_, atol=0.02)
    assert_allclose(model.sigma_[:2], clean.sigma_, rtol=0.05)


def test_a_prior_that_is_set_is_in_standardised_units():
    """With one line of known noise, that is ridge regression on the standardised columns."""
    rng = np.random.default_rng(5)
    X = rng.normal(size=(80, 1)) + rng.normal(0, 0.1, (80, 2))
    y = X @ [3, -2] + rng.normal(size=80)
    prior = {"coef": 0.2, "intercept": 2.5, "noise": 1.0, "noise_count": 1e9}
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    ridge = np.linalg.solve(Z.T @ Z + np.eye(2) / (0.2 * y.std()) ** 2, Z.T @ y) / X.std(axis=0)
    for seed in range(60):  # from any start, though so strong a prior has terms of 1e10
        model = bm.RegressionMixture(1, prior=prior, random_state=seed).fit(X, y)
        assert_allclose(model.coef_[0], ridge, rtol=1e-5)


def test_the_item_prior_adds_one_row_like_the_data_unless_it_is_set():
    X = (np.arange(200)[:, None] < [2, 50, 190]).astype(int)
    ones = X.sum(axis=0)
    assert_allclose(bm.BernoulliMixture(1).fit(X).means_[0], ones / 200, atol=2e-5)
    even = bm.BernoulliMixture(1, prior={"means": 1.5}).fit(X)
    assert_allclose(even.means_[0], (ones + 0.5) / 201)


def test_the_changelogs_priors_give_the_first_releases_estimates(carcinoma):
    classes = bm.BernoulliMixture(3, prior={"means": 1.5}, random_state=0).fit(carcinoma)
    assert classes.log_likelihood_ == pytest.approx(-298.8204, abs=1e-4)
    runs, prior = bm.datasets.load_ethanol(), {"intercept": 2.5, "coef": 2.5, "gate": 5}
    experts = bm.MixtureOfExperts(2, degree=2, prior=prior, random_state=0)
    experts.fit(runs[["Equivalence"]], runs["NO"])
    assert experts.log_likelihood_ == pytest.approx(-30.784, abs=1e-4)
