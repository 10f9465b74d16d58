"""Densities, imputations and intervals against brute force."""

from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import binary, categorical, fitted, lines, low_rank, with_holes
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import bayes_models as bm
from bayes_models.mixture.components.item_packing import PackedIndicators


def covariance_of(model):
    return model.loadings_ @ model.loadings_.T + model.noise_variance_ * np.eye(len(model.mean_))


@pytest.mark.parametrize("name", ["ppca-holes", "ard-holes"])
def test_pca_with_holes_is_the_conditional_normal(name):
    model, data = fitted(name)
    X, C = data["X"], covariance_of(model)
    filled, sds = model.impute(X, return_std=True)
    scores, score_sds = model.transform(X, return_std=True)
    W, densities = model.loadings_[:, : model.n_components_], []
    for n, x in enumerate(X):
        o, m = ~np.isnan(x), np.isnan(x)
        precision = np.linalg.inv(C[np.ix_(o, o)])
        densities.append(stats.multivariate_normal(model.mean_[o], C[np.ix_(o, o)]).logpdf(x[o]))
        gain = C[np.ix_(m, o)] @ precision
        assert_allclose(filled[n, m], model.mean_[m] + gain @ (x - model.mean_)[o])
        assert_allclose(sds[n, m] ** 2, np.diag(C[np.ix_(m, m)] - gain @ C[np.ix_(o, m)]))
        assert_allclose(scores[n], W[o].T @ precision @ (x - model.mean_)[o])
        assert_allclose(score_sds[n] ** 2, 1 - np.diag(W[o].T @ precision @ W[o]))
    assert_allclose(model.score_samples(X), densities)
    assert model.log_likelihood_ == pytest.approx(sum(densities))
    assert_array_equal(filled[~np.isnan(X)], X[~np.isnan(X)])
    assert not sds[~np.isnan(X)].any()


def test_binary_holes_equal_enumeration():
    model, data = fitted("bernoulli-holes")
    patterns = np.array(list(product([0, 1], repeat=6)))
    mass = stats.bernoulli.pmf(patterns[:, None], model.means_).prod(axis=2) @ model.weights_
    consistent = (np.isnan(data["X"][:, None]) | (data["X"][:, None] == patterns)).all(
        axis=2
    ) * mass
    assert_allclose(model.score_samples(data["X"]), np.log(consistent.sum(axis=1)), atol=1e-12)
    filled, probabilities = model.impute(data["X"], return_proba=True)
    assert_allclose(probabilities, consistent @ patterns / consistent.sum(axis=1, keepdims=True))
    assert_array_equal(filled, probabilities > 0.5)


@pytest.mark.parametrize("seed", range(5))
def test_packed_indicators_multiply_like_the_dense_matrix(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([1, 2, 2, 2, 3, 7, 200], 30)
    levels = rng.integers(0, sizes, (50, 30)).astype(np.uint8)
    levels[:, ::3][rng.random((50, 10)) < 0.2] = 255
    dense = np.vstack([levels[:, d] == np.arange(size)[:, None] for d, size in enumerate(sizes)])
    packed = PackedIndicators.of(levels, np.append(0, sizes.cumsum()))
    by_level, by_row = rng.normal(size=(11, len(dense))), rng.normal(size=(11, 50))
    assert_allclose(by_level @ packed, by_level @ dense, atol=1e-12)
    assert_allclose(by_row @ packed.T, by_row @ dense.T, atol=1e-12)


@pytest.mark.parametrize("method", ["map", "ml"])
def test_categorical_equals_bernoulli_on_binary_items(method):
    X = with_holes(binary()[0])
    ours, theirs = (
        kind(method=method, random_state=0).fit(X)
        for kind in (bm.CategoricalMixture, bm.BernoulliMixture)
    )
    assert_allclose(
        np.transpose([table[1] for table in ours.probabilities_.values()]), theirs.means_
    )
    assert ours.bic(X) == pytest.approx(theirs.bic(X))


def test_unused_levels_count_for_nothing_and_unseen_ones_are_refused():
    X = pd.DataFrame(categorical()[0], columns=list("abcde"))
    declared = X.assign(a=pd.Categorical(X["a"], [2.0, 1.0, 0.0, 9.0]))
    model = bm.CategoricalMixture(random_state=0).fit(declared)
    assert model.categories_["a"] == [2, 1, 0]
    assert model.bic() == pytest.approx(bm.CategoricalMixture(random_state=0).fit(X).bic())
    with pytest.raises(ValueError, match=r"'a' holds 9"):
        model.predict(X.assign(a=9))


def test_experts_density_and_interval_are_the_mixtures_own():
    model, data = fitted("experts")
    X, y = data["X"], data["y"]
    gate = special.softmax(model.gate_intercept_ + X @ model.gate_coef_.T, axis=1)
    components = stats.norm(model.intercept_ + X @ model.coef_.T, model.sigma_)
    assert_allclose(model.predict_proba(X), gate)
    assert_allclose(model.weights_, gate.mean(axis=0))
    assert_allclose(model.predict(X), (gate * components.mean()).sum(axis=1))
    assert_allclose(
        model.score_samples(X, y), np.log((gate * components.pdf(y[:, None])).sum(axis=1))
    )
    for bound, level in zip(model.predict_interval(X, 0.8).T, [0.1, 0.9], strict=True):
        assert_allclose((gate * components.cdf(bound[:, None])).sum(axis=1), level, atol=1e-8)
    many = np.repeat(X, 40, axis=0)
    low, high = model.predict_interval(many, 0.8).T
    drawn, _ = model.sample(many, random_state=0)
    assert np.mean((low < drawn) & (drawn < high)) == pytest.approx(0.8, abs=0.02)


def test_a_group_shares_one_component():
    model, data = fitted("regression-grouped")
    X, y, groups = data.values()
    log_lines = stats.norm.logpdf(y[:, None], model.predict_components(X), model.sigma_)
    joint = pd.DataFrame(log_lines).groupby(groups, sort=False).sum() + np.log(model.weights_)
    assert_allclose(model.score_samples(X, y, groups=groups), special.logsumexp(joint, axis=1))
    assert_allclose(model.predict_proba(X, y, groups), special.softmax(joint.loc[groups], axis=1))
    assert model.bic() == pytest.approx(-2 * model.log_likelihood_ + 8 * np.log(40))


def test_one_line_has_the_standard_errors_of_least_squares():
    X, y = lines()
    design = np.column_stack([np.ones(150), X])
    variance = np.linalg.lstsq(design, y)[1][0] / 150
    expected = [
        0,
        *np.sqrt(variance * np.diag(np.linalg.inv(design.T @ design))),
        np.sqrt(variance / 300),
    ]
    assert_allclose(
        bm.RegressionMixture(1, method="ml").fit(X, y).summary()["se"], expected, rtol=1e-6
    )


def test_odds_ratios_of_cheating_are_polcas():
    X = bm.datasets.load_cheating().dropna()
    model = bm.BernoulliMixture(method="ml", random_state=0).fit(X.iloc[:, :4], covariates=X["GPA"])
    row = model.summary(prob=0.95).loc["odds_ratio[1 vs 0, GPA]"]
    assert np.log(row["estimate"]) == pytest.approx(-0.8425, abs=1e-3)
    assert row["lower"] < row["estimate"] < row["upper"] < 1


def test_boundary_estimates_get_no_standard_error(carcinoma):
    table = bm.BernoulliMixture(3, method="ml", random_state=0).fit(carcinoma).summary()
    at_edge = (table["estimate"] - 0.5).abs() > 0.4999
    assert at_edge.sum() == 10
    assert (table["se"].isna() == at_edge).all()
    assert (table.loc[at_edge, "note"] == "on a boundary").all()


def test_bivariate_residuals_of_one_class_are_pearsons_test():
    X = with_holes(categorical()[0])
    table = bm.CategoricalMixture(1, method="ml").fit(categorical()[0]).bivariate_residuals()
    expected = stats.chi2_contingency(pd.crosstab(*categorical()[0][:, [0, 2]].T))
    assert tuple(table.loc[("x0", "x2"), ["chi_square", "df"]]) == pytest.approx(
        (expected.statistic, expected.dof)
    )
    assert (
        bm.CategoricalMixture(2, random_state=0).fit(X).bivariate_residuals()["residual"].max() < 4
    )


def test_simulated_rows_give_back_the_model(carcinoma):
    model = bm.BernoulliMixture(3, random_state=0).fit(carcinoma)
    rows, labels = model.sample(20_000, random_state=0)
    assert_allclose((rows - 1).groupby(labels).mean(), model.means_, atol=0.03)
    pca = bm.BayesianPCA().fit(low_rank())
    assert_allclose(np.cov(pca.sample(100_000, random_state=0).T), covariance_of(pca), atol=0.7)


@pytest.mark.parametrize(
    "convert",
    [lambda f: f, lambda f: f.astype("category"), lambda f: f.astype("string"), pl.from_pandas],
)
def test_impute_returns_the_form_it_was_given(convert):
    frame = pd.DataFrame(with_holes(binary()[0]), columns=list("abcdef")).map(
        {0: "no", 1: " Yes"}.get
    )
    given = convert(frame.assign(other="kept"))
    filled = bm.BernoulliMixture(random_state=0).fit(frame).impute(given)
    assert type(filled) is type(given)
    assert list(map(str, filled.dtypes)) == list(map(str, given.dtypes))
    cells, seen = filled.to_numpy()[:, :6], frame.notna().to_numpy()
    assert_array_equal(cells[seen], frame.to_numpy()[seen])
    assert set(cells[~seen]) == {"no", "Yes"}


@pytest.mark.parametrize("dtype", ["float32", "Float64", "Int64"])
def test_pca_imputes_any_numeric_frame(dtype):
    frame = pd.DataFrame(with_holes(low_rank().round()), index=np.arange(100)[::-1]).astype(dtype)
    model = bm.BayesianPCA().fit(frame)
    filled = model.impute(frame)
    assert filled.index.equals(frame.index)
    assert_allclose(
        filled.to_numpy(float), model.impute(frame.to_numpy(float, na_value=np.nan)), rtol=1e-6
    )


def test_simulation_is_independent_of_data_made_with_the_same_seed():
    x, y = bm.datasets.make_absolute_value(2000, random_state=0)
    _, labels = bm.RegressionMixture(random_state=0).fit(x, y).sample(x)
    assert abs(np.corrcoef(labels, x[:, 0])[0, 1]) < 0.1
