import numpy as np
import pytest
from cases import binary, case, low_rank
from numpy.testing import assert_allclose
from scipy import special

import bayes_models as bm


def test_the_table_follows_its_definitions(carcinoma):
    search = bm.select(bm.BernoulliMixture(random_state=0), carcinoma, n_components=range(1, 5))
    model, row = search.best_estimator, search.table.loc[3]
    entropy, deviance = (
        special.entr(model.predict_proba(carcinoma)).sum(),
        -2 * model.log_likelihood_,
    )
    expected = {
        "n_parameters": 23,
        "aic": deviance + 46,
        "bic": deviance + 23 * np.log(118),
        "sabic": deviance + 23 * np.log(5),
        "icl": deviance + 23 * np.log(118) + 2 * entropy,
        "relative_entropy": 1 - entropy / (118 * np.log(3)),
        "smallest_share": model.weights_[-1],
        "recurrence": 1,
    }
    assert_allclose(row[list(expected)].astype(float), list(expected.values()))
    assert "Best by bic: n_components=3" in search._repr_html_()
    assert len(search.plot().axes) == 1


@pytest.mark.parametrize("name", ["bernoulli-covariates", "regression-grouped", "ppca-holes"])
def test_cross_validation_finds_the_size(name):
    model, data = case(name)
    search = bm.select(model, n_components=[1, 2], criterion="cv", **data)
    assert search.best_n_components == 2
    assert (search.table["cv_log_likelihood"] < search.table["log_likelihood"]).all()


def test_leave_one_out_by_refitting_matches_psis(tone):
    X = binary(60)[0]
    table = bm.select(
        bm.BernoulliMixture(), X, n_components=[1], cv=60, loo=True, random_state=0
    ).table
    assert table.loc[1, "cv_log_likelihood"] == pytest.approx(table.loc[1, "elpd_loo"], abs=0.5)
    search = bm.select(
        bm.RegressionMixture(), *tone, n_components=[1, 2], criterion="loo", random_state=0
    )
    assert search.best_n_components == 2
    assert len(search.plot().axes) == 2


def test_the_bootstrap_rejects_only_a_model_that_is_too_small():
    model = bm.BernoulliMixture(method="ml", n_init=2, random_state=0)
    search = bm.select(model, binary()[0], n_components=[1, 2], criterion="bootstrap", bootstrap=19)
    assert (search.table.loc[2, "bootstrap_p"], search.best_n_components) == (0.05, 2)
    table = bm.select(
        bm.ProbabilisticPCA(), low_rank(), n_components=[3, 4], bootstrap=99, random_state=0
    ).table
    assert table.loc[3, "bootstrap_p"] == 0.01 < table.loc[4, "bootstrap_p"]


def test_the_bootstrap_tests_one_component_against_none():
    search = bm.select(
        bm.ProbabilisticPCA(),
        low_rank(),
        n_components=[0, 1],
        criterion="bootstrap",
        bootstrap=19,
        random_state=0,
    )
    assert search.best_n_components == 1


def test_bad_requests_are_refused(carcinoma):
    with pytest.raises(ValueError, match="n_components must list"):
        bm.select(bm.BernoulliMixture(), carcinoma, n_components=3)
    with pytest.raises(ValueError, match="mixtures only"):
        bm.select(bm.ProbabilisticPCA(), carcinoma, criterion="icl")
