"""Marks, verdicts and checks speak when something is wrong, and only then."""

import warnings

import arviz as az
import numpy as np
import pandas as pd
import pytest
from cases import case, members, two_lines
from numpy.testing import assert_allclose
from scipy.special import expit

import bayes_models as bm

pytestmark = pytest.mark.filterwarnings("ignore::bayes_models.ModelWarning")
QUIET = {"random_state": 0, "progressbar": False}
both_methods = pytest.mark.parametrize("method", ["map", "ml"])
both_classes = pytest.mark.parametrize("kind", [bm.BernoulliMixture, bm.CategoricalMixture])


def two_pairings(seed=0):
    """At each sex, two groups of one size: which goes with which is not in the data."""
    rng = np.random.default_rng(seed)
    male, upper = np.arange(360) % 2, np.arange(360) // 2 % 2
    y = np.where(upper, 30 + 8 * male, 10 - 3 * male) + rng.normal(size=360)
    return pd.DataFrame({"sex": np.where(male, "male", "female")}), y


@both_methods
@pytest.mark.parametrize("kind", [bm.RegressionMixture, bm.MixtureOfExperts])
def test_the_fit_names_a_rival_of_equal_height(kind, method):
    with pytest.warns(bm.ModelWarning, match=r"rival optimum.*coef\[\d, sex=male\] is"):
        kind(2, method=method, **QUIET).fit(*two_pairings())


def test_the_verdict_names_the_rival_also_after_saving(tmp_path):
    post = bm.RegressionMixture(2, **QUIET).sample_posterior(*two_pairings(), draws=300)
    post.save(tmp_path / "post.nc")
    for each in post, bm.load(tmp_path / "post.nc"):
        assert any("rival mode" in p and "sex=male" in p for p in each.diagnose().problems)


@pytest.mark.parametrize("seed", range(4))
def test_a_clear_mixture_gets_no_warning(seed):
    rng = np.random.default_rng(seed)
    with warnings.catch_warnings(action="error"):
        fits = [
            bm.MixtureOfExperts(2, **QUIET).fit(*two_lines(rng, 200)),
            bm.BernoulliMixture(2, **QUIET).fit(members(rng, rng.random(300) < 0.3)),
        ]
    assert all((fit.summary()["note"] == "").all() for fit in fits)


def filtered_survey(kind, rng, copied=0.0):
    """c and d are asked only after a no to b. A share of the answers to d copy those to c."""
    member = rng.random(2500) < 0.45
    X = pd.DataFrame(members(rng, member, 7), columns=list("abcdefg"), dtype=float)
    if kind is bm.CategoricalMixture:
        X += members(rng, member, 7)
    X["d"] = X["d"].where(rng.random(2500) >= copied, X["c"])
    X.loc[X["b"] > 0, ["c", "d"]] = np.nan
    return X


@both_classes
def test_residuals_allow_for_skipped_questions_and_still_find_dependence(kind):
    rng = np.random.default_rng(0)
    true, false = (
        kind(2, **QUIET).fit(filtered_survey(kind, rng, share)).bivariate_residuals()
        for share in (0, 0.3)
    )
    assert true["residual"].max() < 9.2  # chi-square's 5% point over 21 pairs
    assert false.index[0] == ("c", "d")
    assert false["residual"].iloc[0] > 9.2


def share_extreme(model, X):
    p = model.sample_posterior(X, draws=200, chains=2).posterior_predictive().table["p_value"]
    return ((p < 0.01) | (p > 0.99)).mean()


@both_classes
def test_predictive_checks_allow_for_skipped_questions(kind):
    rng = np.random.default_rng(1)
    assert share_extreme(kind(2, **QUIET), filtered_survey(kind, rng)) < 0.05
    assert share_extreme(kind(2, **QUIET), filtered_survey(kind, rng, 0.5)) > 0


def test_predictive_checks_allow_for_tests_taken_only_after_a_high_score():
    rng = np.random.default_rng(2)
    X = rng.normal(size=(600, 1)) * [2, 2, 1.5, 1, 1] + rng.normal(size=(600, 5))
    X[X[:, 0] < 0, 1:3] = np.nan
    assert share_extreme(bm.ProbabilisticPCA(1, **QUIET), X) < 0.05


@pytest.mark.parametrize(
    ("levels", "size", "is_identified"),
    [
        ([2, 2, 2, 2], 3, False),  # Goodman (1974): 14 parameters for 15 cells, of rank 13
        ([3, 3, 3], 4, False),  # Strassen (1983)
        ([6, 7], 3, False),
        ([2, 2, 2], 2, True),
        ([3, 3, 3], 3, True),
        ([2] * 5, 5, True),
    ],
)
def test_identification_follows_the_rank_of_the_information(levels, size, is_identified):
    X = np.random.default_rng(3).integers(levels, size=(500, len(levels)))
    notes = bm.CategoricalMixture(size, n_init=1, **QUIET).fit(X)._fit.outcome.problems
    assert any("not identified" in note for note in notes) != is_identified


def gated(kind, method, rng, z, member):
    Z, model = pd.DataFrame({"z": z}), kind(2, method=method, **QUIET)
    if kind is bm.MixtureOfExperts:
        model.fit(Z, 12 * member + rng.normal(size=len(z)))
    else:
        model.fit(members(rng, member, 16), covariates=Z)
    return model.summary().loc["odds_ratio[1 vs 0, z]"]


every_gate = pytest.mark.parametrize(
    "kind", [bm.BernoulliMixture, bm.CategoricalMixture, bm.MixtureOfExperts]
)


@both_methods
@every_gate
def test_a_separated_gate_is_marked(kind, method):
    rng = np.random.default_rng(4)
    age, member = rng.uniform(20, 80, 300), rng.random(300) < 0.35
    assert gated(kind, method, rng, age, age > 60)["note"] == "on a boundary"
    if kind is bm.MixtureOfExperts:  # both lines could pass through the rows of one level
        return
    only_members = member & (rng.random(300) < 0.4)
    assert gated(kind, method, rng, only_members * 1.0, member)["note"] == "on a boundary"


@both_methods
@every_gate
def test_a_steep_but_finite_gate_is_not_marked(kind, method):
    rng = np.random.default_rng(5)
    z = rng.normal(0, 20, 2000)
    found = gated(kind, method, rng, z, rng.random(2000) < expit(z - 8))
    assert found["note"] == ""
    assert np.log(found["estimate"]) == pytest.approx(1, abs=0.25)


def drawn_values(figure):
    lines = [np.ravel(line.get_xydata()) for axes in figure.axes for line in axes.lines]
    dots = [np.ravel(each.get_offsets()) for axes in figure.axes for each in axes.collections]
    return np.concatenate([*lines, *dots])


@pytest.mark.parametrize(
    ("name", "variable"), [("bernoulli-ml", "means"), ("ard", "explained_variance")]
)
def test_a_posteriors_figure_shows_the_posteriors_means(name, variable):
    model, data = case(name)
    post = model.sample_posterior(**data, draws=100, chains=2)
    means = post.idata.posterior[variable].mean(("chain", "draw")).to_numpy().ravel()[:2]
    drawn = drawn_values(post.plot())
    assert np.abs(drawn[:, None] / means - 1).min(axis=0).max() < 1e-3


def test_a_posteriors_lines_are_the_posteriors(tone):
    prior = {"coef": 0.02}
    model = bm.RegressionMixture(1, method="ml", prior=prior, **QUIET).fit(*tone)
    post = model.sample_posterior(draws=200, chains=2)
    line = max(post.plot().axes[0].lines, key=lambda each: len(each.get_xdata()))
    slope = np.polyfit(*line.get_data(), 1)[0]
    assert slope == pytest.approx(float(post.idata.posterior["coef"].mean()), abs=0.005)
    assert slope < model.coef_.item() / 2


def test_loo_under_weights_compares_rightly_or_not_at_all(carcinoma):
    def loos(weights):
        models = {size: bm.BernoulliMixture(size, **QUIET) for size in (1, 2)}
        return {
            str(size): model.sample_posterior(carcinoma, sample_weight=weights, draws=200).loo()
            for size, model in models.items()
        }

    whole = loos(np.resize([1, 3], 118))
    difference = az.compare(whole, round_to="none")["elpd_diff"].abs().max()
    assert_allclose(difference, whole["2"].elpd - whole["1"].elpd)
    with pytest.raises(ValueError, match="survey weights"):
        az.compare(loos(np.resize([0.5, 2.5], 118)))
