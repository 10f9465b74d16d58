"""NUTS, alignment, the verdict and what is read from the draws."""

import dataclasses

import arviz as az
import numpy as np
import pytest
import xarray as xr
from cases import CASES, binary, case, lines, low_rank, with_holes
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import bayes_models as bm
from bayes_models.mixture.components import categorical

tolerates_warnings = pytest.mark.filterwarnings("ignore::bayes_models.ModelWarning")


def assert_agree(ours, theirs):
    """Within five Monte Carlo errors in the mean, and a fifth in the sd."""
    ours, theirs = (post.compare().dropna(subset="z") for post in (ours, theirs))
    error = np.sqrt(ours["sd"] ** 2 / ours["ess_bulk"] + theirs["sd"] ** 2 / theirs["ess_bulk"])
    assert ((ours["mean"] - theirs["mean"]).abs() < 5 * error).all()
    assert_allclose(ours["sd"], theirs["sd"], rtol=0.2)


@pytest.mark.parametrize("fixture", ["carcinoma_posterior", "tone_posterior", "ard_posterior"])
def test_defaults_give_an_ordinary_healthy_arviz_object(fixture, request):
    post = request.getfixturevalue(fixture)
    table = az.summary(post.idata, round_to="none")
    assert table["r_hat"].max() <= 1.01
    assert table["ess_bulk"].min() >= 400
    assert not post.idata.sample_stats["diverging"].any()
    assert post.diagnose().ok
    assert set(post.compare().index) <= set(table.index)
    with pytest.raises(dataclasses.FrozenInstanceError):
        post.idata = None

    with np.testing.suppress_warnings() as quiet:
        quiet.filter(UserWarning, "Estimated shape parameter")
        theirs = az.loo(post.idata, pointwise=True)
    ours = post.loo()
    assert (ours.elpd, ours.se, ours.p) == pytest.approx(
        (theirs.elpd, theirs.se, theirs.p), rel=0.03
    )
    assert az.compare({"a": ours, "b": theirs})["elpd_diff"].abs().max() < 0.5
    assert post.sensitivity()["prior"].notna().all()
    assert post.posterior_predictive().table["p_value"].between(0, 1).all()


def test_one_class_has_the_exact_beta_posterior(carcinoma):
    post = bm.BernoulliMixture(1, prior={"means": (2, 3)}).sample_posterior(
        carcinoma, random_state=0, progressbar=False
    )
    ones = (carcinoma == 2).sum().to_numpy()
    exact, table = stats.beta(2 + ones, 3 + 118 - ones), post.compare().iloc[1:]
    assert (
        np.abs(table["mean"] - exact.mean()) < 4 * exact.std() / np.sqrt(table["ess_bulk"])
    ).all()
    assert_allclose(table["sd"], exact.std(), rtol=0.06)


@tolerates_warnings
@pytest.mark.slow
@pytest.mark.parametrize("name", ["bernoulli-holes", "regression", "ppca"])
def test_a_plain_pm_sample_agrees_with_the_default(name):
    model, data = case(name)
    assert_agree(
        model.sample_posterior(**data),
        model.sample_posterior(**data, sampler="pymc", draws=500, tune=500),
    )


@pytest.mark.slow
def test_data_of_many_blocks_take_the_interpreted_path_to_the_same_posterior(monkeypatch):
    model, data = case("bernoulli")
    compiled = model.sample_posterior(**data)
    monkeypatch.setattr(categorical, "_MOST_DENSE_ENTRIES", 0)
    assert_agree(compiled, model.sample_posterior(**data, draws=400))


def shuffled(post, transform):
    """A copy of the raw draws with ``transform(dataset, chain)`` applied to each chain."""
    posterior = post.raw["posterior"].to_dataset()
    chains = [transform(posterior.sel(chain=[chain]).copy(deep=True), chain) for chain in range(4)]
    return xr.DataTree.from_dict(
        {
            "posterior": xr.concat(chains, "chain"),
            "sample_stats": post.raw["sample_stats"].to_dataset(),
        }
    )


def test_permuted_chains_pass(carcinoma, carcinoma_posterior):
    def permute(draws, chain):
        return draws.isel(latent=np.roll([0, 1, 2], chain)).assign_coords(latent=[0, 1, 2])

    switched = shuffled(carcinoma_posterior, permute)
    assert az.rhat(switched)["means"].max() > 1.5
    post = bm.BernoulliMixture(3, random_state=0).align(switched, carcinoma)
    assert post.diagnose().ok
    assert "harmless" in post.diagnose().notes[0]
    assert_allclose(post.idata.posterior["means"], carcinoma_posterior.idata.posterior["means"])
    assert_allclose(post.raw.posterior["means"], switched.posterior["means"])


def test_rotated_chains_pass(ard_posterior):
    def rotate(draws, chain):
        draws["loadings"].values = draws["loadings"].values @ stats.ortho_group.rvs(
            9, random_state=chain
        )
        return draws

    X = bm.datasets.make_low_rank(random_state=0)
    post = bm.BayesianPCA().align(shuffled(ard_posterior, rotate), X)
    assert post.diagnose().ok
    aligned, raw = (tree.posterior["loadings"].to_numpy() for tree in (post.idata, post.raw))
    assert_allclose(aligned, ard_posterior.idata.posterior["loadings"], atol=1e-7)
    assert_allclose(aligned @ aligned.mT, raw @ raw.mT, atol=1e-10)
    assert (post.idata.posterior["rank"] == 3).mean() > 0.8


def test_chains_in_different_modes_fail():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = np.repeat([-4.0, 0, 4], 100) + rng.normal(0, 0.3, 300)  # three lines for two components
    halves = []
    for intercepts in ([-2, 4], [2, -4]):
        init = {"intercept": intercepts, "coef": 0, "sigma": [2, 0.3]}
        model = bm.RegressionMixture(
            noise="component", init=init, random_state=0, progressbar=False
        )
        halves.append(model.sample_posterior(x, y, chains=2).raw["posterior"].to_dataset())
    both = xr.DataTree.from_dict(
        {"posterior": xr.concat(halves, "chain").assign_coords(chain=range(4))}
    )
    with pytest.warns(bm.ModelWarning, match="different modes"):
        assert not model.align(both, x, y).diagnose().ok


def test_a_rival_mode_that_no_chain_visits_is_reported():
    rng = np.random.default_rng(0)
    x, noise = np.tile(rng.normal(size=100), 3), np.tile(rng.normal(0, 0.3, 100), 3)
    y = np.repeat([-4.0, 0, 4.02], 100) + noise
    with pytest.warns(bm.ModelWarning, match="rival mode"):
        bm.RegressionMixture(noise="component", random_state=0, progressbar=False).sample_posterior(
            x, y
        )


def test_a_short_run_and_overlapping_components_fail(tone):
    with pytest.warns(bm.ModelWarning, match="Too few effective draws"):
        bm.RegressionMixture(random_state=0).sample_posterior(*tone, draws=20, progressbar=False)
    rng = np.random.default_rng(0)
    with pytest.warns(bm.ModelWarning) as caught:
        bm.RegressionMixture(random_state=0).sample_posterior(
            *rng.normal(size=(2, 100)), progressbar=False
        )
    assert "Labels are unsure" in str(caught[-1].message)


@pytest.mark.slow
def test_counts_give_the_posterior_and_loo_of_the_expanded_table(carcinoma):
    """The elpd of 8,000 draws a chain varies by 0.06 from seed to seed, and of 1,000 by 0.2."""
    counted = carcinoma.value_counts().reset_index()
    model = bm.BernoulliMixture(3, random_state=1, progressbar=False)
    expanded = model.sample_posterior(carcinoma, draws=8000, random_state=0)
    post = model.sample_posterior(counted.iloc[:, :-1], sample_weight=counted["count"], draws=8000)
    assert_agree(post, expanded)
    ours, theirs = post.loo(), expanded.loo()
    assert (ours.elpd, ours.se, ours.n_data_points) == pytest.approx(
        (theirs.elpd, theirs.se, 118), abs=0.6
    )
    assert az.loo(post.idata).elpd == pytest.approx(ours.elpd, abs=0.05)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (bm.BernoulliMixture(), {"X": binary(20_000)[0]}),
        (bm.MixtureOfExperts(), dict(zip("Xy", lines(3000), strict=True))),
        (bm.ProbabilisticPCA(3), {"X": low_rank(5000, 6)}),
    ],
)
@pytest.mark.slow
def test_standard_errors_are_posterior_sds_at_large_n(model, data):
    table = model.sample_posterior(**data, random_state=0, progressbar=False).compare()
    assert_allclose(table["se"], table["sd"], rtol=0.12)
    assert table["z"].abs().max() < 0.5


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 2000)])
def test_units_do_not_change_the_posterior(tone, tone_posterior, scale, shift):
    model = bm.RegressionMixture(random_state=0, progressbar=False)
    post = model.sample_posterior(tone[0] * scale + shift, tone[1] * scale)
    assert post.diagnose().ok
    assert_allclose(
        post.compare().loc["sigma[0]", "mean"] / scale,
        tone_posterior.compare().loc["sigma[0]", "mean"],
        rtol=0.01,
    )


def test_the_same_seed_gives_the_same_draws_and_the_posterior_owns_its_fit(tone, tone_posterior):
    model = bm.RegressionMixture(random_state=0, n_jobs=1, progressbar=False).fit(*tone)
    post = model.sample_posterior()
    model.set_params(n_components=1).fit(tone[0], -tone[1])
    assert_array_equal(post.idata.posterior["coef"], tone_posterior.idata.posterior["coef"])
    assert_allclose(post.compare()["em"], tone_posterior.compare()["em"])


def test_prediction_intervals_cover():
    post = bm.MixtureOfExperts(noise="component").sample_posterior(
        *lines(1000), random_state=0, progressbar=False
    )
    X, y = lines(3000, seed=1)
    low, high = post.predict_interval(X).T
    assert 0.86 < np.mean((low < y) & (y < high)) < 0.92


@tolerates_warnings
def test_imputation_intervals_and_multiple_imputations_cover():
    truth = low_rank(300, 8)
    X = with_holes(truth, 0.3)
    holes = np.isnan(X)
    post = bm.ProbabilisticPCA(3).sample_posterior(X, draws=200, random_state=0, progressbar=False)
    low, high = post.impute_interval(X)
    assert 0.86 < np.mean(((low < truth) & (truth < high))[holes]) < 0.92
    completed = np.array(post.imputations(X, 200, random_state=0))
    assert (completed[:, ~holes] == X[~holes]).all()
    mean, sd = post.impute(X, return_std=True)
    assert np.std((completed - mean)[:, holes] / sd[holes]) == pytest.approx(1, abs=0.02)


def test_multiple_imputations_of_items_follow_the_probabilities():
    model, data = case("bernoulli-holes")
    post, X = model.sample_posterior(**data), data["X"]
    _, probabilities = post.impute(X, return_proba=True)
    low, high = post.impute_interval(X)
    assert ((low <= probabilities) & (probabilities <= high)).all()
    assert (
        np.abs(np.mean(post.imputations(X, 400, random_state=0), axis=0) - probabilities).max()
        < 0.1
    )


def test_checks_expose_a_model_that_is_too_small(carcinoma, tone):
    for model, data in [
        (bm.BernoulliMixture(1), [carcinoma]),
        (bm.RegressionMixture(1), tone),
        (bm.ProbabilisticPCA(1), [low_rank()]),
    ]:
        table = (
            model.sample_posterior(*data, random_state=0, progressbar=False)
            .posterior_predictive()
            .table
        )
        assert (~table["p_value"].between(0.01, 0.99)).mean() > 0.25


def test_big_groups_wait_to_be_asked_for():
    X = CASES["bernoulli"][1]["X"].repeat(700, axis=0)
    post = bm.BernoulliMixture().sample_posterior(X, random_state=0, progressbar=False)
    assert post.idata.nbytes < 20e6
    assert post.loo().n_data_points == 105_000
