"""Graphs that users extend keep the workflow, and recover simulated truth."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from cases import with_holes
from numpy.testing import assert_allclose
from scipy import special, stats

import bayes_models as bm

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Numba will use object mode")]
QUIET = {"random_state": 0, "progressbar": False}


def covers(draws, truth, prob=0.999):
    lower, upper = draws.quantile([0.5 - prob / 2, 0.5 + prob / 2], ["chain", "draw"]).to_numpy()
    return ((lower < truth) & (truth < upper)).all()


def survey(n=600, seed=0):
    """Two classes, with an outcome of -1 in the larger and 2 in the smaller."""
    rng = np.random.default_rng(seed)
    second = rng.random(n) < 0.35
    items = rng.random((n, 6)) < np.where(second[:, None], 0.75, 0.25)
    table = pd.DataFrame(with_holes(items, 0.1), [f"p{i}" for i in range(n)]).add_prefix("q")
    return table, rng.normal(np.where(second, 2, -1), 1.5)


@pytest.fixture(scope="module")
def distal():
    X, outcome = survey()
    model = bm.BernoulliMixture(2, **QUIET).fit(X)
    with pm.Model("survey") as graph:
        model.to_pymc()
        level = pm.Normal("level", 0, 5, dims="latent")
        spread = pm.HalfNormal("spread", 5, shape=2)
        pm.Deterministic("gap", level[1] - level[0])
        shares = graph["responsibilities"]
        pm.NormalMixture("outcome", shares, level, spread, observed=outcome, dims="row")
    return model, graph, model.sample_posterior(graph=graph), outcome


def test_a_distal_outcome(distal):
    model, _, post, outcome = distal
    draws = post.idata["posterior"]
    assert post.diagnose().ok
    assert covers(draws["survey::level"], [-1, 2])
    assert covers(draws["survey::spread"], 1.5)
    assert covers(draws["survey::gap"], 3)
    assert post.compare().loc["survey::gap", "sd"] < 0.25
    assert post.compare().loc["weights[0]", "em"] == model.weights_[0]

    one = draws.to_dataset().isel(chain=1, draw=7)
    X, means = survey()[0].to_numpy()[:, None], one["survey::means"].to_numpy()
    of_items = np.nansum(X * np.log(means) + (1 - X) * np.log1p(-means), axis=2)
    of_outcome = stats.norm.logpdf(outcome[:, None], one["survey::level"], one["survey::spread"])
    joint = special.logsumexp(of_items + of_outcome, 1, one["survey::weights"].to_numpy())
    terms = post.idata["log_likelihood"].to_dataset()
    total = terms["survey::X"] + terms["survey::outcome"]
    assert_allclose(total.isel(chain=1, draw=7), joint)
    whole = post.idata.copy()
    whole["log_likelihood"] = total.to_dataset(name="total")
    assert post.loo().elpd == pytest.approx(az.loo(whole).elpd, abs=0.05)
    own = az.loo(post.idata, var_name="survey::outcome")
    assert post.loo("survey::outcome").elpd == pytest.approx(own.elpd, abs=0.05)
    assert list(post.loo().elpd_i["row"]) == list(survey()[0].index)


def test_its_idata_serves_the_named_graph(distal):
    _, graph, post, _ = distal
    options = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}
    few = post.idata.isel(draw=slice(5), missing_dims="ignore")
    again = pm.compute_log_likelihood(few, model=graph, extend_inferencedata=False, **options)
    xr.testing.assert_allclose(again, few["log_likelihood"].to_dataset()[list(again)])
    replicates = pm.sample_posterior_predictive(few, graph, random_seed=0, **options)
    assert replicates["posterior_predictive"]["survey::outcome"].std() == pytest.approx(2.07, 0.1)


def test_it_is_saved_and_reported_whole(distal, tmp_path):
    post = distal[2]
    post.save(tmp_path / "post.nc")
    copy = bm.load(tmp_path / "post.nc")
    xr.testing.assert_equal(copy.to_idata(), post.to_idata())
    xr.testing.assert_equal(copy.raw, post.raw)
    assert copy.loo().elpd == post.loo().elpd
    pd.testing.assert_frame_equal(copy.sensitivity(), post.sensitivity())
    assert covers(copy.to_idata()["prior"]["survey::gap"], [[-15, 15]])
    copy.report(tmp_path / "post.html")
    page = (tmp_path / "post.html").read_text("utf-8")
    assert "survey::level ~ Normal(0, 5)" in page
    assert f"{post.loo().elpd:,.1f}" in page


def switched(post):
    """Its raw draws, with the labels swapped in two chains."""
    draws = post.raw["posterior"].to_dataset()
    swapped = draws.isel({dim: [1, 0] for dim in ("latent", "survey::spread_dim_0")})
    swapped = swapped.assign_coords(draws.coords).assign({"survey::gap": -draws["survey::gap"]})
    return xr.DataTree.from_dict({"posterior": draws.where(draws["chain"] < 2, swapped)})


def test_their_variables_are_aligned_with_the_graph(distal):
    model, graph, post, _ = distal
    aligned = model.align(switched(post), graph=graph)
    xr.testing.assert_allclose(aligned.idata["posterior"].dataset, post.idata["posterior"].dataset)
    assert "50% of the raw draws were relabelled" in repr(aligned.diagnose())


def test_without_the_graph_their_likelihood_is_kept_or_asked_for(distal):
    model, _, post, _ = distal
    idata = switched(post)
    idata["observed_data"] = post.idata["observed_data"]
    with pytest.warns(bm.ModelWarning, match="survey::gap"):
        aligned = model.align(idata)
    assert_allclose(
        aligned.idata["posterior"]["survey::level"], post.idata["posterior"]["survey::level"]
    )
    assert "Pass graph=" in repr(aligned.diagnose())
    with pytest.raises(ValueError, match="also observes 'survey::outcome'"):
        aligned.loo()
    idata["log_likelihood"] = post.idata["log_likelihood"]
    with pytest.warns(bm.ModelWarning, match="survey::gap"):
        assert model.align(idata).loo().elpd == pytest.approx(post.loo().elpd, abs=0.1)


def test_a_hierarchical_prior_across_classes():
    rng = np.random.default_rng(0)
    slopes, labels, x = rng.normal(2, 0.5, 5), rng.choice(5, 400), rng.uniform(-1, 1, 400)
    y = rng.normal(8 * labels + slopes[labels] * x, 0.5)
    model = bm.RegressionMixture(5, **QUIET).fit(x, y)
    with model.to_pymc() as graph:
        typical, spread = pm.Normal("typical", 0, 5), pm.LogNormal("spread", -1, 0.5)
        slope = pm.Normal("slope", typical, spread, dims=("latent", "term"))
    post = model.sample_posterior(graph=pm.do(graph, {"coef": slope}))
    draws = post.idata["posterior"]
    assert post.diagnose().ok
    assert "No draw was permuted" not in repr(post.diagnose())
    assert covers(draws["typical"], 2)
    assert covers(draws["spread"], 0.5)
    assert covers(draws["coef"], slopes[np.round(model.intercept_ / 8).astype(int), None])
    assert_allclose(draws["coef"], draws["slope"])


def test_an_outcome_of_pcas_scores_turns_with_the_loadings():
    """Supervised PCA. An outcome's covariance with the columns does not depend on the rotation."""
    rng = np.random.default_rng(0)
    scores, loadings, effect = rng.normal(size=(300, 2)), rng.normal(0, 2, (5, 2)), [1, -2]
    X, y = rng.normal(scores @ loadings.T, 0.5), rng.normal(scores @ effect, 0.5)
    model = bm.ProbabilisticPCA(2, **QUIET).fit(X)
    with model.to_pymc() as graph:
        W, noise = graph["loadings"], graph["noise_variance"]
        inverse = pm.math.matrix_inverse(W.T @ W + noise * np.eye(2))
        slope, spread = pm.Normal("slope", 0, 3, dims="latent"), pm.HalfNormal("spread", 2)
        mean = (X - graph["center"]) @ W @ inverse @ slope
        sd = (spread**2 + noise * slope @ inverse @ slope) ** 0.5
        pm.Normal("y", mean, sd, observed=y, dims="row")
    post = model.sample_posterior(graph=graph)
    draws = post.idata["posterior"]
    assert post.diagnose().ok
    assert (post.raw["posterior"]["slope"].std(["chain", "draw"]) > 1).all()
    assert (draws["slope"].std(["chain", "draw"]) < 0.15).all()
    assert covers(xr.dot(draws["loadings"], draws["slope"], dim="latent"), loadings @ effect)


def test_a_class_with_a_fixed_probability():
    """The small class says yes to all but by slips. It is the graph's first, and EM's last."""
    rng = np.random.default_rng(0)
    means = np.array([[0.95] * 6, np.linspace(0.1, 0.6, 6)])
    X = (rng.random((500, 6)) < means[1 * (rng.random(500) < 0.75)]).astype(int)
    model = bm.BernoulliMixture(2, **QUIET).fit(X)
    with model.to_pymc() as graph:
        others = pm.Beta("others", 1, 1, dims="item")
    fixed = pm.do(graph, {"means": pm.math.stack([np.full(6, 0.95), others])})
    post = model.sample_posterior(graph=fixed)
    draws = post.idata["posterior"]
    assert post.diagnose().ok
    assert "No draw was permuted" in (verdict := repr(post.diagnose()))
    assert "'means' would differ" in verdict
    assert (draws["means"].sel(latent=0) == 0.95).all()
    assert covers(draws["weights"], [0.25, 0.75])
    assert covers(draws["others"], means[1])
    assert post.compare().loc["weights[0]", "em"] == pytest.approx(model.weights_[1])
    assert post.predict_proba(np.ones((1, 6)))[0, 0] > 0.9
