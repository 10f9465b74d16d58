import numpy as np
import pandas as pd
import pytest
from cases import lines, low_rank
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import bayes_models as bm

QUICK = {"n_init": 2, "random_state": 0}


_CONSTANT_ONCE_BINARIZED = (
    "check_sample_weights_pandas_series",
    "check_sample_weights_not_an_array",
    "check_sample_weights_shape",
    "check_sample_weights_not_overwritten",
    "check_fit_idempotent",
    "check_fit_check_is_fitted",
    "check_n_features_in",
)
_WEIGHTS = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
_REGRESSIONS = {
    **dict.fromkeys(["check_fit1d", "check_fit2d_predict1d"], "a 1-D x is read as one predictor"),
    **dict.fromkeys(
        ["check_methods_sample_order_invariance", "check_methods_subset_invariance"],
        "the check calls score_samples without y",
    ),
}


def expected_failures(estimator):
    return {
        bm.BernoulliMixture: dict.fromkeys(
            _CONSTANT_ONCE_BINARIZED, "its rows are all alike once binarized, so K=2 is refused"
        ),
        bm.CategoricalMixture: dict.fromkeys(_WEIGHTS, "it predicts on levels unseen at fit"),
        bm.RegressionMixture: _REGRESSIONS,
        bm.MixtureOfExperts: _REGRESSIONS
        | dict.fromkeys(
            _WEIGHTS, "with 30 predictors on 15 rows the gate agrees to 1e-5, not 1e-7"
        ),
    }.get(type(estimator), {})


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayes_models.ModelWarning")
@parametrize_with_checks(
    [
        bm.BernoulliMixture(binarize=0.5, **QUICK),
        bm.CategoricalMixture(**QUICK),
        bm.Mixture(family="gaussian", **QUICK),
        bm.RegressionMixture(**QUICK),
        bm.MixtureOfExperts(**QUICK),
        bm.ProbabilisticPCA(),
        bm.BayesianPCA(),
    ],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_grid_search_and_pipelines():
    pipeline = make_pipeline(StandardScaler(), bm.MixtureOfExperts(random_state=0))
    search = GridSearchCV(pipeline, {"mixtureofexperts__n_components": [1, 2]}, cv=3).fit(*lines())
    assert search.best_params_ == {"mixtureofexperts__n_components": 2}

    frame = pd.DataFrame(low_rank(), columns=list("abcdefghij"))
    model = bm.BayesianPCA().set_output(transform="pandas")
    assert list(model.fit_transform(frame)) == ["bayesianpca0", "bayesianpca1", "bayesianpca2"]
    assert np.array_equal(model.feature_names_in_, frame.columns)
