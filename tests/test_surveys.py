"""Survey designs, against closed forms and the jackknife."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from cases import binary, case, estimates, every_case_but_quick_for, lines, low_rank, panel
from numpy.testing import assert_allclose

import bayes_models as bm

pytestmark = pytest.mark.filterwarnings("ignore::bayes_models.ModelWarning")


def design(n, size=5, seed=0):
    clusters = np.arange(n) // size
    weights = np.random.default_rng(seed).uniform(200, 900, n)
    return {"survey_weight": weights, "clusters": clusters // 3, "strata": clusters % 3}


def covariance_by_hand(terms, clusters, strata):
    totals = pd.DataFrame(terms).groupby([strata, clusters]).sum()
    return sum(len(own) * np.cov(own.T) for _, own in totals.groupby(level=0))


@pytest.mark.parametrize("roles", [[], ["strata"], ["clusters"], ["clusters", "strata"]])
def test_one_line_has_binders_errors(roles):
    (X, y), whole = lines(), design(150)
    given = {role: whole[role] for role in ["survey_weight", *roles]}
    table = bm.RegressionMixture(1, method="ml").fit(X, y, **given).summary()[1:4]
    inputs, w = np.c_[np.ones(150), X], whole["survey_weight"]
    bread = np.linalg.inv(inputs.T * w @ inputs)
    terms = inputs * (w * (y - inputs @ (coef := bread @ inputs.T @ (w * y))))[:, None]
    meat = covariance_by_hand(
        terms, given.get("clusters", np.arange(150)), given.get("strata", 0 * w)
    )
    assert_allclose(table["estimate"], coef, rtol=1e-7)
    assert_allclose(table["se"], np.sqrt(np.diag(bread @ meat @ bread)), rtol=1e-5)


def test_pcas_centre_has_the_error_of_a_weighted_mean():
    X, given = low_rank(150, 5), design(150)
    w = given["survey_weight"][:, None] / given["survey_weight"].sum()
    terms = w * (X - (w * X).sum(axis=0))
    expected = np.diag(covariance_by_hand(terms, given["clusters"], given["strata"])) ** 0.5
    assert_allclose(bm.ProbabilisticPCA(2).fit(X, **given).summary()["se"][:5], expected, rtol=1e-4)


def test_a_mixtures_errors_are_the_jackknifes():
    X, given = binary(1500)[0], design(1500, 10)
    given["clusters"] = np.arange(1500) // 30
    model, w = bm.BernoulliMixture(method="ml", n_init=2, random_state=0), given["survey_weight"]
    se = model.fit(X, survey_weight=w, clusters=given["clusters"]).summary()["se"]
    left = [estimates(model.fit(X, survey_weight=w * (given["clusters"] != c))) for c in range(50)]
    assert_allclose(se, np.std(left, axis=0) * 7, rtol=0.05)


@every_case_but_quick_for("categorical-holes-covariates", "regression-grouped", "ppca-holes")
def test_the_scale_of_the_weights_changes_nothing(name):
    model, data = case(name)
    n = len(data["X"])
    expected, bic = estimates(model.fit(**data)), model.bic()
    model.fit(**data, survey_weight=np.full(n, 1234.5))
    assert_allclose(estimates(model), expected, rtol=1e-4, atol=1e-5)
    assert model.bic() == pytest.approx(bic, abs=1e-3)
    assert model.summary()["se"].notna().any()


def test_large_weights_do_not_add_classes():
    X, given = binary(1000)[0], design(1000)
    model = bm.BernoulliMixture(random_state=0, n_init=4)
    search = bm.select(model, X, n_components=[1, 2, 3], cv=3, **given)
    assert search.best_n_components == 2
    with pytest.raises(ValueError, match="For a survey use bic"):
        bm.select(model, X, n_components=[2], bootstrap=19, **given)


def test_fractions_are_survey_weights_and_it_is_said(tmp_path):
    X, w, model = binary()[0], design(150)["survey_weight"], bm.BernoulliMixture(random_state=0)
    expected = model.fit(X, survey_weight=w).summary()
    with pytest.warns(bm.ModelWarning, match="read as survey_weight"):
        table = model.fit(X, sample_weight=w).summary()
    assert_allclose(table["se"], expected["se"])
    model.report(tmp_path / "page.html")
    for text in str(table), (tmp_path / "page.html").read_text("utf-8"):
        assert "sample_weight as survey_weight" in text


@pytest.mark.slow
def test_a_groups_weight_repeats_the_group():
    data = panel()
    X, groups = data["items"], data["unit"]["groups"]
    twice, model = groups % 2 == 0, bm.BernoulliMixture(method="ml", random_state=0)
    doubled = model.fit(np.r_[X, X[twice]], groups=np.r_[groups, groups[twice] + 1000]).means_
    assert_allclose(model.fit(X, groups=groups, survey_weight=1 + twice).means_, doubled, atol=1e-5)
    graph = model.to_pymc()
    fixed = pm.do(graph, {"weights": model.weights_, "means": model.means_})
    assert fixed.observedlogp.eval(mode="FAST_COMPILE") == pytest.approx(model.log_likelihood_)
    with pytest.raises(ValueError, match="A group is sampled whole"):
        model.fit(X, groups=groups, survey_weight=np.arange(1.0, len(X) + 1))


def test_a_subpopulation_keeps_its_clusters():
    (X, y), given = lines(), design(150)
    inside = np.arange(150) >= 30
    model, w = bm.RegressionMixture(1, method="ml"), given.pop("survey_weight")
    zeroed = model.fit(X, y, survey_weight=w * inside, **given).summary()
    missing = model.fit(X, np.where(inside, y, np.nan), survey_weight=w, **given).summary()
    assert_allclose(zeroed["se"], missing["se"])
    assert "30 clusters" in zeroed.attrs["design"]


def test_dask_gives_the_errors_of_memory():
    table = pd.DataFrame(binary()[0]).add_prefix("x").assign(**design(150))

    def summary(rows):
        given = {role: rows[role] for role in design(1)}
        model = bm.BernoulliMixture(random_state=0)
        return model.fit(rows.drop(columns=[*given]), **given).summary()

    assert_allclose(summary(dd.from_pandas(table, npartitions=4))["se"], summary(table)["se"], 1e-4)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"strata": [7] + [1] * 149}, "Stratum '7' has only one row"),
        (
            {"strata": ["a"] * 10 + ["b"] * 140, "clusters": np.arange(150) // 10},
            "'a' .* one cluster",
        ),
        ({"clusters": [1] * 150}, "one cluster"),
        ({"clusters": [np.nan] + [1] * 149}, "row 0 .* needs one of the clusters"),
        ({"survey_weight": [-1] + [1] * 149}, "survey_weight must be finite"),
        ({"survey_weight": [1] * 150, "sample_weight": [1] * 150}, "not both"),
        ({"strata": [1] * 150, "sample_weight": [2] * 150}, "as survey_weight"),
    ],
)
def test_refusals(given, message):
    with pytest.raises(ValueError, match=message):
        bm.BernoulliMixture().fit(binary()[0], **given)


def test_a_simple_random_sample_keeps_its_posterior(carcinoma, carcinoma_posterior):
    """Most of its probabilities are near 0 or 1, where the curvature misleads."""
    model = bm.BernoulliMixture(3, random_state=0, progressbar=False)
    post = model.sample_posterior(carcinoma, survey_weight=np.full(118, 50))
    assert_allclose(post.compare()["sd"], carcinoma_posterior.compare()["sd"], rtol=0.1)


def test_the_design_is_saved_and_never_lost(tmp_path):
    X, given = binary()[0], design(150)
    model = bm.BernoulliMixture(random_state=0).fit(X, **given)
    model.save(tmp_path / "fit.nc")
    copy = bm.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(copy.summary(), model.summary())
    pd.testing.assert_frame_equal(copy.with_data(X, **given).summary(), model.summary())
    with pytest.raises(ValueError, match="fitted with 'clusters', 'strata', 'survey_weight'"):
        model.sample_posterior(X)


@pytest.mark.parametrize(
    ("model", "X"),
    [(bm.BernoulliMixture(), binary(400)[0]), (bm.ProbabilisticPCA(2), low_rank(400, 5, rank=2))],
)
@pytest.mark.slow
def test_copies_within_a_cluster_add_nothing_to_the_posterior(model, X, tmp_path):
    clusters, model = np.arange(400).repeat(4), model.set_params(random_state=0, progressbar=False)
    post = model.sample_posterior(X[clusters], clusters=clusters)
    ours, theirs = post.compare(), (plain := model.sample_posterior(X)).compare()
    assert_allclose(ours["sd"], ours["se"], rtol=0.08)
    assert (ours["sd"] / theirs["sd"]).median() == pytest.approx(1, abs=0.08)
    assert post.diagnose().ok
    assert post.loo().se == pytest.approx(4 * plain.loo().se, rel=0.05)
    post.save(tmp_path / "post.nc")
    assert "adjusted to the survey design" in repr(bm.load(tmp_path / "post.nc").diagnose())
