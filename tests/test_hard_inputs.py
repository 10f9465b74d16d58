"""Inputs on which software for these models has failed its users."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import binary, case, estimates, every_case, fitted, lines, low_rank, rows_of, with_holes
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import bayes_models as bm

B = pd.DataFrame(binary()[0].astype(int), columns=list("abcdef"))
X, Y = lines()
tolerates_warnings = pytest.mark.filterwarnings("ignore::bayes_models.ModelWarning")


def classes(table, **options):
    return bm.BernoulliMixture(**{"random_state": 0, **options}).fit(table)


def regression(x, y, **options):
    return bm.RegressionMixture(**{"random_state": 0, **options}).fit(x, y)


@pytest.mark.parametrize(
    ("table", "coding"),
    [
        (B + 1, [1, 2]),
        (2 * B - 1, [-1, 1]),
        ((255 * B).astype("uint8"), [0, 255]),
        (B.astype(bool), [False, True]),
        (B.astype("boolean"), [False, True]),
        (B.astype("Int8"), [0, 1]),
        (B.astype("category"), [0, 1]),
        (B.astype(str), ["0", "1"]),
        (B.map(["no", "yes"].__getitem__), ["no", "yes"]),
        (B.map(["disagree", "agree"].__getitem__), ["disagree", "agree"]),
        (
            pd.concat(
                [B[:70].map(["No ", "YES"].__getitem__), B[70:].map(["no", " yes"].__getitem__)]
            ),
            ["No", "YES"],
        ),
        (B.assign(b=B["b"] == 1, c=B["c"].map({0: "n", 1: "y"})), [0, 1]),
        (pl.from_pandas(B), [0, 1]),
        (sparse.coo_matrix(B.to_numpy()), [0, 1]),
        (B.to_numpy().tolist(), [0, 1]),
    ],
)
def test_every_coding_gives_the_same_fit(table, coding):
    model = classes(table)
    assert_allclose(model.means_, classes(B).means_)
    assert next(iter(model.categories_.values())) == coding
    assert_array_equal(model.predict(table), classes(B).predict(B))


def test_a_constant_column_and_a_single_row_are_read_by_the_tables_coding():
    table = (B + 1).assign(a=2, b=1)
    model = classes(table)
    assert (model.means_[:, 0] > 0.98).all()
    assert (model.means_[:, 1] < 0.02).all()
    assert_allclose(model.predict_proba(table.iloc[[3]]), model.predict_proba(table)[[3]])
    assert np.isfinite(classes(table, method="ml").score_samples(table.assign(a=1))).all()


@pytest.mark.parametrize(
    "table",
    [
        B.assign(c=B["c"].mask(B.index == 5, -99)),
        B.assign(c=B["c"].replace(0, -99)),
        B.map(["no", "yes"].__getitem__).assign(c=B["c"].map({0: "-99", 1: "yes"})),
    ],
)
def test_a_third_value_is_refused(table):
    with pytest.raises(ValueError, match=r"'c' holds '?-99.*missing.*binarize.*CategoricalMixture"):
        classes(table)


def test_binarize_thresholds_grey_levels():
    grey = (B * 128 + np.random.default_rng(0).integers(0, 128, B.shape)).to_numpy()
    assert_allclose(classes(grey, binarize=127.5).means_, classes(B).means_)
    with pytest.raises(ValueError, match="binarize"):
        classes(grey)


@pytest.mark.parametrize("kind", [bm.BernoulliMixture, bm.MixtureOfExperts, bm.BayesianPCA])
@tolerates_warnings
def test_columns_are_matched_by_name(kind):
    model = kind(random_state=0).fit(B, Y)
    assert_allclose(model.score_samples(B.assign(z=7).iloc[:, ::-1], Y), model.score_samples(B, Y))
    with pytest.raises(ValueError, match=r"lacks the column.*'c'"):
        model.score_samples(B.rename(columns={"c": "z"}), Y)


def read_only(array):
    array = np.array(array)
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        read_only,
        lambda a: np.repeat(a, 2, axis=0)[::2],
        lambda a: a.astype("float32"),
        lambda a: a.astype(int),
    ],
)
def test_array_forms_give_the_same_fit(convert):
    x, y, table = (10 * X).round(), (10 * Y).round(), low_rank().round()
    assert_allclose(regression(convert(x), convert(y[:, None])).coef_, regression(x, y).coef_)
    assert_allclose(regression(convert(x[:, 0]), convert(y)).coef_, regression(x[:, :1], y).coef_)
    assert_allclose(
        bm.BayesianPCA().fit(convert(table)).loadings_,
        bm.BayesianPCA().fit(table).loadings_,
        atol=1e-9,
    )


def test_text_predictors_are_dummy_coded_and_frozen():
    site = np.resize(["north", "south", "west"], 150)
    table, y = (
        pd.DataFrame({"x": X[:, 0], "site": site}),
        X[:, 0] + 3 * (site == "west") + 0.1 * X[:, 1],
    )
    model = regression(table, y, n_components=1)
    assert model.terms_ == ["x", "site=south", "site=west"]
    assert_allclose(model.coef_[0], [1, 0, 3], atol=0.05)
    assert_allclose(model.predict(table[2:3]), model.predict(table)[2:3])
    with pytest.raises(ValueError, match="'site' holds 'east'"):
        model.predict(table.assign(site="east"))


def spoiled(array, value):
    array = np.array(array, float)
    array.flat[3] = value
    return array


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: classes(spoiled(B, np.inf)), "'x3' holds inf"),
        (lambda: bm.BayesianPCA().fit(spoiled(B, np.inf)), "'x3' holds inf in row 0"),
        (lambda: regression(spoiled(X, np.nan), Y), "1 of 150 rows have a missing value.*'x1'"),
        (lambda: regression(X, spoiled(Y, np.inf)), "'y' holds inf in row 3"),
        (lambda: regression(X, Y[1:]), "y has 149 rows"),
        (lambda: regression(X, None), "requires y"),
        (
            lambda: regression(pd.DataFrame({"a": ["1,5", "2,5", "3"]}), [1, 2, 3]),
            "'a' holds '1,5'",
        ),
        (lambda: classes(B[:0]), "no rows"),
        (lambda: classes(B.iloc[[0, 0, 0, 1]], n_components=3), "distinct rows"),
        (lambda: classes(B.assign(d=np.nan)), "'d' is all missing"),
        (lambda: bm.BayesianPCA().fit(B.assign(d=np.nan)), "'d' is all missing"),
        (lambda: bm.BayesianPCA().fit(B.assign(d="text")), "'d' holds 'text'"),
        (lambda: bm.ProbabilisticPCA(6).fit(B), "at most 5"),
        (lambda: bm.BayesianPCA(20).fit(low_rank(20, 50)), "at most 19"),
        (lambda: classes(B, method="mle"), "method must be"),
        (lambda: classes(B, n_components=2.5), "n_components must be"),
        (lambda: classes(B, prior={"mean": 2}), "key of prior"),
        (lambda: classes(B, prior={"means": 0.5}), "no mode"),
        (lambda: classes(B, init={"means": np.ones((3, 6))}), r"shape \(2, 6\)"),
        (lambda: regression(X, Y, degree=10**7), "GB of memory.*Lower degree"),
        (lambda: regression(X, Y, degree=400), "800 terms"),
        (lambda: classes(B, n_components=10**7), "n_components"),
        (lambda: classes(B).sample_posterior(B, draws=10**9), "GB of memory.*Lower draws"),
        (lambda: classes(B).sample(10**12), "GB of memory"),
    ],
)
def test_bad_input_is_refused_by_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


@pytest.mark.parametrize("name", ["bernoulli", "regression", "ard"])
@pytest.mark.parametrize("value", [-1, np.nan, 0])
def test_bad_weights_are_refused(name, value):
    model, data = case(name)
    with pytest.raises(ValueError, match="sample_weight"):
        model.fit(**data, sample_weight=np.full(len(data["X"]), value))


@pytest.mark.parametrize("name", ["bernoulli", "categorical", "ppca", "ard"])
def test_empty_rows_change_nothing_and_no_complete_row_is_needed(name):
    model, data = fitted(name)
    table = data["X"]
    padded = np.vstack([table, np.full((5, table.shape[1]), np.nan)])
    other = case(name)[0].fit(padded)
    assert_allclose(estimates(other), estimates(model), atol=1e-7)
    assert other.bic(padded) == pytest.approx(model.bic(table))
    assert other.score_samples(padded)[-1] == pytest.approx(0, abs=1e-12)
    if hasattr(other, "weights_"):
        assert_allclose(other.predict_proba(padded)[-1], other.weights_)
    else:
        assert_allclose(other.impute(padded)[-1], other.mean_)
    holed = np.where(np.resize(np.eye(table.shape[1]), table.shape), np.nan, table)
    assert other.fit(holed).converged_


@pytest.mark.parametrize("method", ["map", "ml"])
def test_thousands_of_items_with_one_that_a_class_never_answers(method):
    table = binary(80, 3000)[0]
    table[table.mean(axis=1) > 0.5, 0] = np.nan
    model = classes(table, method=method)
    assert np.isfinite(model.means_).all()
    assert_allclose(model.predict_proba(1 - table).sum(axis=1), 1)


def test_a_point_far_from_every_line_has_responsibilities():
    assert_allclose(regression(X, Y).predict_proba(X[:2], [1e3, -1e6]).sum(axis=1), 1)


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 2000)])
@pytest.mark.parametrize("name", ["regression", "regression-grouped", "experts"])
def test_units_of_a_regression_do_not_matter(name, scale, shift):
    model, data = fitted(name)
    moved = data | {"X": scale * data["X"] + shift, "y": scale * data["y"] - shift}
    other = case(name)[0].fit(**moved)
    assert_allclose(other.predict_proba(**moved), model.predict_proba(**data), atol=1e-5)
    assert_allclose(
        (other.predict(moved["X"]) + shift) / scale, model.predict(data["X"]), atol=1e-5
    )
    assert_allclose(
        other.summary().loc["sigma[0]", "se"] / scale,
        model.summary().loc["sigma[0]", "se"],
        rtol=1e-4,
    )


@pytest.mark.parametrize(
    "move",
    [
        lambda a: a * 1e-9,
        lambda a: a * 1e9,
        lambda a: a + 1e9,
        lambda a: (a + 1e4).astype("float32"),
    ],
)
@pytest.mark.parametrize("table", [low_rank(), with_holes(low_rank())])
def test_units_of_pca_do_not_matter(table, move):
    model, other = bm.BayesianPCA().fit(table), bm.BayesianPCA().fit(move(table))
    assert_allclose(other.transform(move(table)), model.transform(table), atol=2e-3)


@every_case
def test_order_of_rows_and_columns_does_not_matter(name):
    model, data = fitted(name)
    rng = np.random.default_rng(0)
    shuffled = rows_of(data, rng.permutation(len(data["X"])))
    assert_allclose(
        estimates(case(name)[0].fit(**shuffled)), estimates(model), rtol=1e-4, atol=1e-5
    )
    table, gate = data["X"], {}
    if not isinstance(table, pd.DataFrame):
        table = pd.DataFrame(table).add_prefix("x")
        gate = {"gate": [f"x{i}" for i in model.gate]} if getattr(model, "gate", None) else {}
    other = case(name, **gate)[0].fit(**data | {"X": table.iloc[:, ::-1]})
    assert other.log_likelihood_ == pytest.approx(model.log_likelihood_, abs=1e-3)


@pytest.mark.parametrize("method", ["map", "ml"])
@pytest.mark.parametrize("extra", [X[:, 0], np.full(150, 0.1), 1 - X[:, 0] + 2 * X[:, 1]])
def test_redundant_predictors_are_named(extra, method):
    table = pd.DataFrame({"u": X[:, 0], "v": X[:, 1], "extra": extra})
    with pytest.warns(bm.ModelWarning, match="'extra'"):
        model = regression(table, Y, method=method)
    assert_allclose(model.predict(table), regression(X, Y, method=method).predict(X), atol=0.02)
    assert model.summary().loc["coef[0, extra]", "note"] == "not identified"


@tolerates_warnings
@pytest.mark.parametrize("method", ["map", "ml"])
@pytest.mark.parametrize("kind", [bm.RegressionMixture, bm.MixtureOfExperts])
@pytest.mark.parametrize(
    "data",
    [
        (low_rank(10, 30), Y[:10]),
        (lines(2000)[0], spoiled(np.sin(np.arange(2000)), 1000)),
        (X, np.full(150, 3.3)),
        (X, 2 * X[:, 0]),
    ],
    ids=["wide", "outlier", "constant", "noiseless"],
)
@pytest.mark.slow
def test_degenerate_regressions_stay_finite(data, kind, method):
    model = kind(method=method, noise="component", random_state=0).fit(*data)
    assert np.isfinite(
        [model.log_likelihood_, *model.sigma_, *model.predict_interval(data[0]).ravel()]
    ).all()
    assert len(model.summary())


@tolerates_warnings
def test_a_pair_of_points_does_not_collapse_its_variance():
    rng = np.random.default_rng(0)
    x = rng.normal(size=20)
    model = regression(x, x + 10 * (np.arange(20) < 2) + rng.normal(0, 0.5, 20), noise="component")
    assert model.sigma_.min() > 0.1


@pytest.mark.parametrize("noise", [[1e-4, 1e-4], [0.01, 1]])
def test_the_default_prior_does_not_inflate_small_noise(noise):
    rng = np.random.default_rng(0)
    x, first = rng.normal(size=300), np.arange(300) < 200
    y = np.where(first, 5 * x, -5 * x) + rng.normal(size=300) * np.where(first, *noise)
    assert_allclose(regression(x, y, noise="component").sigma_, noise, rtol=0.15)


@pytest.mark.parametrize("seed", range(5))
def test_a_surplus_line_is_reported(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=200)
    with pytest.warns(bm.ModelWarning, match="duplicate|empty"):
        assert regression(x, x + rng.normal(size=200)).coef_.shape == (2, 1)


def test_too_many_classes_are_not_identified():
    with pytest.warns(bm.ModelWarning, match="not identified.*15 parameters.* 7 degrees"):
        model = classes(B[["a", "b", "c"]], n_components=4)
    assert model.summary()["se"].isna().all()


@pytest.mark.parametrize("name", ["bernoulli", "experts", "ppca-holes", "ard-holes"])
def test_the_iteration_cap_is_reported(name):
    with pytest.warns(ConvergenceWarning):
        model, _ = fitted(name, max_iter=2)
    assert (model.converged_, model.n_iter_) == (False, 2)


@pytest.mark.parametrize("seed", [lambda: 3, lambda: np.random.default_rng(3)])
@pytest.mark.slow
def test_a_seed_gives_one_result_on_any_number_of_threads(seed):
    x, y = lines(70_000)
    one, two = (regression(x, y, random_state=seed(), n_jobs=n_jobs) for n_jobs in (1, 2))
    assert_allclose(one.coef_, two.coef_, rtol=1e-9)
    assert one.score(x, y) * 70_000 == pytest.approx(one.log_likelihood_)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda a: np.column_stack([a, np.full(100, 0.1)]),
        lambda a: np.column_stack([a, a[:, 2]]),
        lambda a: np.column_stack([a, 5 - a.sum(axis=1)]),
        lambda a: a - a.mean(axis=1, keepdims=True),
    ],
)
def test_ard_sees_through_a_redundant_column(spoil):
    ranks = []
    for seed in range(20):
        table = spoil(low_rank(seed=seed))
        with pytest.warns(bm.ModelWarning, match=f"'x{table.shape[1] - 1}'"):
            model = bm.BayesianPCA().fit(table)
        ranks.append(model.n_components_)
    assert ranks.count(3) >= 19
    assert np.isfinite(model.impute(with_holes(table))).all()
    assert model.explained_variance_ratio_.sum() <= 1


def test_every_method_works_at_rank_zero(tmp_path):
    table = np.linalg.qr(low_rank(rank=0))[0]  # noise with no chance direction
    model = bm.BayesianPCA().fit(table)
    assert model.transform(table).shape == (100, 0)
    assert_allclose(model.inverse_transform(model.transform(table))[0], table.mean(axis=0))
    assert_allclose(model.impute(np.full((1, 10), np.nan))[0], model.mean_)
    assert model.summary().loc["noise_variance", "se"] == pytest.approx(
        model.noise_variance_ * np.sqrt(2 / 1000)
    )
    assert pickle.loads(pickle.dumps(model)).sample(3).shape == (3, 10)
    model.report(tmp_path / "noise.html")


def test_changing_the_input_after_the_fit_cannot_change_the_summary():
    table = low_rank()
    model, expected = bm.ProbabilisticPCA().fit(table), bm.ProbabilisticPCA().fit(table).summary()
    table *= 2
    pd.testing.assert_frame_equal(model.summary(), expected)


def test_an_em_fit_imports_nothing_heavy():
    code = """
import sys, bayes_models as bm
X = bm.datasets.load_carcinoma()
for model in bm.BernoulliMixture(), bm.MixtureOfExperts(), bm.BayesianPCA():
    model.fit(X, X.sum(axis=1)).summary()
print({"pymc", "pytensor", "arviz", "matplotlib", "dask", "numba"} & set(sys.modules))
"""
    assert (
        subprocess.check_output([sys.executable, "-W", "ignore", "-c", code], text=True)
        == "set()\n"
    )


def test_reordered_default_labels_and_per_cell_outputs_follow_the_table():
    frame = pd.DataFrame(with_holes(low_rank()))
    model, turned = bm.BayesianPCA().fit(frame), frame.iloc[:, ::-1]
    assert_allclose(model.transform(turned), model.transform(frame))
    assert_array_equal(model.impute(turned, return_std=True)[1] > 0, turned.isna())


def test_likely_mistakes_are_pointed_out(tone):
    with pytest.warns(bm.ModelWarning, match="paired by position"):
        regression(tone[0], tone[1][::-1], n_components=1)
    with pytest.warns(bm.ModelWarning, match="read as survey_weight"):
        bm.RegressionMixture(1).fit(*tone, sample_weight=np.full(150, 1 / 150))
    with pytest.warns(bm.ModelWarning, match="no noise left"):
        regression(X, X @ [1, 2], n_components=1)
