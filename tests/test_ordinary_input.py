"""Dates, gaps, spellings, names and seeds, as they come."""

import unicodedata

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score

import bayes_models as bm

TONE = bm.datasets.load_tone()
X, Y = TONE[["stretchratio"]], TONE["tuned"]
CHEATING = bm.datasets.load_cheating()
ITEMS, GPA = CHEATING.drop(columns="GPA"), CHEATING[["GPA"]]
DAYS = np.round(100 * (X["stretchratio"] - X["stretchratio"].min()))
DATES = pd.Timestamp("2021-03-04") + pd.to_timedelta(DAYS, "D")


def lines(**options):
    return bm.RegressionMixture(2, random_state=0, **options)


def classes(**options):
    return bm.BernoulliMixture(2, random_state=0, **options)


@pytest.mark.parametrize(
    "column",
    [
        DATES,
        DATES.dt.date,
        DATES.dt.to_period("D"),
        DATES.dt.tz_localize("UTC").dt.tz_convert("America/New_York"),
        DATES.astype("timestamp[s][pyarrow]"),
        DATES.dt.strftime("%Y-%m-%d"),
        DATES.dt.strftime("%Y-%m-%dT%H:%M:%SZ"),
        DATES.dt.strftime("%d/%m/%Y"),
    ],
    ids=range(8),
)
def test_a_date_is_days_since_the_first(column, tmp_path):
    model = bm.RegressionMixture(1, method="ml").fit(column.to_frame("seen"), Y)
    assert model.terms_ == ["seen (days since 2021-03-04)"]
    assert_allclose([model.coef_[0, 0], model.intercept_[0]], np.polyfit(DAYS, Y, 1))
    model.save(tmp_path / "fit.nc")
    later = bm.load(tmp_path / "fit.nc").predict(pd.DataFrame({"seen": ["2021-03-14 12:00"]}))
    assert_allclose(later, np.polyval(np.polyfit(DAYS, Y, 1), 10.5))


def test_dates_and_durations_serve_as_covariates_and_take_priors():
    prior = {"gate_coef[seen]": bm.Prior("Normal", mu=0, sigma=0.01)}
    expected = lines(prior=prior).fit(X, Y, covariates=DAYS.to_frame("seen")).gate_coef_
    for column in DATES, DATES - DATES.min():
        model = lines(prior=prior).fit(X, Y, covariates=column.to_frame("seen"))
        assert_allclose(model.gate_coef_, expected)


def test_the_order_of_a_date_is_settled_by_the_whole_column():
    table = pd.DataFrame({"seen": DATES.dt.strftime("%d/%m/%Y"), "y": Y})
    lazy = dd.from_pandas(table, npartitions=30)
    model = bm.RegressionMixture(1, method="ml").fit(lazy[["seen"]], lazy["y"])
    assert_allclose(model.coef_[0, 0], np.polyfit(DAYS, Y, 1)[0])
    written, typed = pd.Series(["03/04/2021"]), pd.Series([pd.Timestamp("2021-04-03")])
    assert_allclose(model.predict(written.to_frame("seen")), model.predict(typed.to_frame("seen")))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["03/04/2021", "05/06/2021", "07/08/2021"], "'03/04/2021'.*order of day, month"),
        (["2021-04-03", "2021-02-30", "2021-05-06"], "'2021-02-30' in row 1 .*not a date"),
        (["2021-04-03", "2021-05-06", "soon"], "'soon' in row 2"),
        (["1/31/28", "5/30/31", "7/29/95"], "century"),
    ],
)
def test_an_unclear_date_is_refused(cells, message):
    with pytest.raises(ValueError, match=message):
        lines().fit(pd.DataFrame({"seen": np.resize(cells, 150)}), Y)


def test_dates_that_were_fitted_as_levels_are_still_those_levels():
    waves = pd.Series(np.resize(["31/01/2021", "28/02/2021"], 150), name="wave")
    model = lines().fit(X.assign(wave=waves.astype("category")), Y)
    typed = X.assign(wave=pd.to_datetime(waves, dayfirst=True))
    assert_array_equal(model.predict(typed), model.predict(X.assign(wave=waves)))


HOLES = np.arange(150) % 7 == 0


@pytest.mark.parametrize("groups", [None, np.arange(150) // 5])
def test_a_missing_y_adds_nothing(groups):
    wild = X.mask(np.c_[HOLES], 1e6).mask(np.c_[np.arange(150) == 0])
    model = lines().fit(wild, Y.mask(HOLES), groups=groups)
    rest = None if groups is None else groups[~HOLES]
    expected = lines().fit(X[~HOLES], Y[~HOLES], groups=rest)
    pd.testing.assert_frame_equal(model.summary(), expected.summary())
    assert model.bic() == pytest.approx(expected.bic())
    assert model.bic(X, Y.mask(HOLES), groups=groups) == pytest.approx(expected.bic())


def test_a_row_without_y_is_predicted_by_its_gate_or_its_group():
    model, y, groups = lines().fit(X, Y), Y.mask(HOLES), np.arange(150) // 5
    each = stats.norm.logpdf(np.c_[Y], model.predict_components(X), model.sigma_) * ~np.c_[HOLES]
    joint = np.log(model.weights_) + each
    assert_allclose(model.predict_proba(X, y), special.softmax(joint, axis=1))
    assert_allclose(model.score_samples(X, y), special.logsumexp(joint, axis=1), atol=1e-12)
    by_group = special.softmax(np.log(model.weights_) + each.reshape(30, 5, 2).sum(axis=1), axis=1)
    assert_allclose(model.predict_proba(X, y, groups), by_group[groups])


def test_a_missing_covariate_is_refused_with_the_count_or_dropped():
    known = GPA["GPA"].notna().to_numpy()
    with pytest.raises(ValueError, match=r"4 of 319 rows .*'GPA' in 4.*missing=.drop"):
        classes().fit(ITEMS, covariates=GPA)
    with pytest.warns(bm.ModelWarning, match="4 of 319 rows"):
        model = classes(missing="drop").fit(ITEMS, covariates=GPA)
    expected = classes().fit(ITEMS[known], covariates=GPA[known])
    assert (model.n_dropped_, expected.n_dropped_) == (4, 0)
    assert_allclose(model.gate_coef_, expected.gate_coef_)
    assert model.score(ITEMS, covariates=GPA) == pytest.approx(expected.log_likelihood_ / 315)
    labels = model.predict(ITEMS, GPA)
    assert_array_equal(labels[known], expected.predict(ITEMS[known], GPA[known]))
    assert_array_equal(labels[~known], -1)


@pytest.mark.filterwarnings("ignore::bayes_models.ModelWarning")
def test_dropped_rows_stay_out_on_dask_in_draws_and_after_saving(tmp_path):
    table = TONE.assign(kind=np.where(HOLES, " ", np.resize(["a", "b"], 150)))
    table["tuned"] = Y.mask(np.arange(150) < 2)
    inputs, kept = ["stretchratio", "kind"], table[~HOLES].dropna()
    expected, lazy = lines().fit(kept[inputs], kept["tuned"]), dd.from_pandas(table, npartitions=4)
    model = lines(missing="drop").fit(lazy[inputs], lazy["tuned"])
    assert_allclose(model.coef_, expected.coef_, atol=1e-5)
    assert_array_equal(np.isnan(model.predict(lazy[inputs]).compute()), HOLES)
    post = model.sample_posterior(table[inputs], table["tuned"], draws=100, progressbar=False)
    assert list(post.idata["observed_data"]["row"]) == list(kept.index)
    post.save(tmp_path / "post.nc")
    bounds = bm.load(tmp_path / "post.nc").predict_interval(table[inputs].assign(note=None))
    assert_array_equal(np.isnan(bounds[:, 0]), HOLES)
    by_group = model.score_samples(table[inputs], Y, groups=np.arange(150).clip(0, 3))
    assert_array_equal(np.isnan(by_group), [True, False, False, False])


def test_one_level_in_every_form_of_unicode(carcinoma):
    forms = ["sí", unicodedata.normalize("NFD", "sí"), "\uff53í"]
    plain = carcinoma.replace({1: "no", 2: "sí"})
    mixed = plain.mask(plain == "sí", np.resize(forms, plain.shape))
    model = bm.CategoricalMixture(2, random_state=0).fit(mixed)
    assert model.categories_["A"] == ["no", "sí"]
    assert model.score(plain) == model.score(mixed) == pytest.approx(model.log_likelihood_ / 118)


@pytest.mark.parametrize("names", [range(1, 8), range(6, -1, -1)])
def test_numbered_columns_and_a_long_seed_survive_saving(carcinoma, names, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    table, seed = carcinoma.set_axis(names, axis=1), 2**127 + 5
    model = bm.BernoulliMixture(2, random_state=seed).fit(table)
    model.save("~/fit.nc")
    loaded = bm.load("~/fit.nc")
    assert loaded.random_state == seed
    assert_array_equal(loaded.predict_proba(table.iloc[:, ::-1]), model.predict_proba(table))
    first, second = (each.sample_posterior(table, progressbar=False) for each in (model, loaded))
    assert_array_equal(first.idata["posterior"]["means"], second.idata["posterior"]["means"])


def test_a_folder_of_parquet_files_with_columns_selected(tmp_path):
    """Dask's optimiser joins small files, and by another rule for each choice of columns."""
    table = TONE.assign(**{f"other_{n}": Y * n for n in range(20)})
    dd.from_pandas(table, npartitions=8).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    for rows, own in (lazy, table), (lazy[lazy["tuned"] > 1.5], table[Y > 1.5]):
        model = lines().fit(rows[["stretchratio"]], rows["tuned"])
        expected = lines().fit(own[["stretchratio"]], own["tuned"]).predict(own)
        assert_allclose(model.predict(rows[["stretchratio"]]).compute(), expected, atol=1e-4)


def test_searches_route_covariates_and_groups_to_fit_and_score():
    items, gpa, groups = ITEMS[4:], GPA[4:].fillna(3), np.arange(150) // 5
    by_hand = [
        classes()
        .fit(items.iloc[a], covariates=gpa.iloc[a])
        .score(items.iloc[b], covariates=gpa.iloc[b])
        for a, b in KFold(3, shuffle=True, random_state=0).split(items)
    ]
    by_group = [
        lines().fit(X.iloc[a], Y[a], groups=groups[a]).score(X.iloc[b], Y[b], groups=groups[b])
        for a, b in GroupKFold(3).split(X, groups=groups)
    ]
    with sklearn.config_context(enable_metadata_routing=True):
        folds = KFold(3, shuffle=True, random_state=0)
        search = GridSearchCV(classes(), {"n_components": [2]}, cv=folds).fit(items, covariates=gpa)
        given = {"params": {"groups": groups}, "cv": GroupKFold(3), "error_score": "raise"}
        assert_allclose(cross_val_score(lines(), X, Y, **given), by_group)
        assert np.isfinite(cross_val_score(bm.ProbabilisticPCA(1), TONE, **given)).all()
    assert search.best_score_ == pytest.approx(np.mean(by_hand))


def test_a_spreadsheets_error_is_no_level():
    X = pd.DataFrame({"a": ["1", "2", "3", "#DIV/0!"] * 5})
    with pytest.raises(ValueError, match="'a' holds '#DIV/0!', a spreadsheet's error"):
        bm.CategoricalMixture(1).fit(X)
