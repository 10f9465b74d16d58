"""Groups and covariates, together and in every mixture, against formulas written out here."""

import numpy as np
import pandas as pd
import pytest
from cases import fitted, panel
from numpy.testing import assert_allclose
from scipy import special, stats

import bayes_models as bm
from bayes_models.cli import main

G = panel()


def log_joint(model, log_rows, groups, covariates):
    """(groups, K), in order of first appearance."""
    z = pd.Series(covariates).groupby(groups, sort=False).first().to_numpy()
    gate = special.log_softmax(model.gate_intercept_ + z[:, None] * model.gate_coef_.T, axis=1)
    assert_allclose(model.weights_, np.exp(gate).mean(axis=0))
    return pd.DataFrame(log_rows).groupby(groups, sort=False).sum() + gate


def test_a_group_of_items_shares_one_class():
    model, data = fitted("bernoulli-holes-grouped")
    X, groups = data["X"], data["groups"]
    log_rows = np.nansum(stats.bernoulli.logpmf(X[:, None], model.means_), axis=2)
    joint = log_joint(model, log_rows, groups, data["covariates"])
    shares = special.softmax(joint.loc[groups], axis=1)
    assert_allclose(model.score_samples(**data), special.logsumexp(joint, axis=1))
    assert_allclose(model.predict_proba(**data), shares)
    filled, probabilities = model.impute(**data, return_proba=True)
    assert_allclose(probabilities, np.where(np.isnan(X), shares @ model.means_, X))
    assert_allclose(filled, probabilities > 0.5)
    assert model.bic() == pytest.approx(-2 * model.log_likelihood_ + 10 * np.log(70))
    _, classes = model.sample(random_state=0, **G["unit"])
    assert set(pd.Series(classes).groupby(groups).nunique()) == {1} < set(classes)


@pytest.mark.parametrize("kind", [bm.RegressionMixture, bm.MixtureOfExperts])
def test_a_group_of_responses_shares_one_line(kind):
    model = kind(random_state=0).fit(G["age"], G["y"], **G["unit"])
    means = model.predict_components(G["age"])
    joint = log_joint(model, stats.norm.logpdf(G["y"][:, None], means, model.sigma_), **G["unit"])
    found = model.score_samples(G["age"], G["y"], **G["unit"])
    assert_allclose(found, special.logsumexp(joint, axis=1))
    z = G["unit"]["covariates"]
    gate = special.softmax(model.gate_intercept_ + z[:, None] * model.gate_coef_.T, axis=1)
    assert_allclose(model.predict(G["age"], covariates=z), (gate * means).sum(axis=1))
    with pytest.raises(ValueError, match="needs its covariates"):
        model.predict(G["age"])


def test_groups_of_one_row_change_nothing():
    X, z = G["items"], G["unit"]["covariates"]
    plain, grouped = (
        bm.CategoricalMixture(method="ml", random_state=0).fit(X, covariates=z, groups=groups)
        for groups in (None, np.arange(len(X)))
    )
    pd.testing.assert_frame_equal(grouped.summary(), plain.summary(), atol=1e-4, rtol=1e-3)


def test_what_predicts_a_groups_class_must_be_constant_in_it():
    table, groups = pd.DataFrame({"age": G["age"][:, 0]}), G["unit"]["groups"]
    with pytest.raises(ValueError, match=r"'age' holds .* constant within the group.* covariates"):
        bm.BernoulliMixture().fit(G["items"], covariates=table, groups=groups)
    with pytest.raises(ValueError, match=r"'age' holds .* out of gate="):
        bm.MixtureOfExperts().fit(table, G["y"], groups=groups)
    with pytest.raises(ValueError, match="not both"):
        bm.MixtureOfExperts(gate="age").fit(table, G["y"], covariates=table)


@pytest.mark.parametrize(("visits", "is_identified"), [(2, False), (3, True)])
def test_one_item_identifies_two_classes_from_three_visits(visits, is_identified, recwarn):
    """A binomial mixture needs 2K - 1 trials (Teicher 1963)."""
    rng, groups = np.random.default_rng(0), np.arange(900).repeat(visits)
    X = rng.random(len(groups)) < np.where(groups < 600, 0.1, 0.8)
    bm.BernoulliMixture(random_state=0).fit(X[:, None], groups=groups)
    assert any("not identified" in str(each.message) for each in recwarn) != is_identified


def test_the_command_line_takes_both(tmp_path):
    table = pd.DataFrame(G["items"]).add_prefix("q").assign(**G["unit"])
    table.to_csv(file := tmp_path / "visits.csv", index=False)
    fit, out, by = str(tmp_path / "fit.nc"), tmp_path / "out.csv", ["--groups", "groups"]
    assert not main(["fit", "bernoulli", str(file), "--covariates=covariates", *by, "--save", fit])
    assert not main(["predict", fit, str(file), *by, "-o", str(out)])
    expected = bm.load(fit).predict_proba(table, table[["covariates"]], table["groups"])
    assert_allclose(pd.read_csv(out)["probability_0"], expected[:, 0])
