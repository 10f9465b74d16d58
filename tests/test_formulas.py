"""A formula gives the fit of its terms written out by hand, and runs no code."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import sklearn
from cases import trial
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score

import bayes_models as bm

pytestmark = pytest.mark.filterwarnings("ignore::bayes_models.ModelWarning")
T = trial()
IS_B, IS_C = (1.0 * (T.arm == level) for level in "bc")


def one_line(formula, **options):
    return bm.RegressionMixture(1, formula=formula, method="ml", **options)


@pytest.mark.parametrize(
    ("terms", "by_hand"),
    [
        ("arm * day", [IS_B, IS_C, T.day, IS_B * T.day, IS_C * T.day]),
        ("log(day) + I(age^2)", [np.log(T.day), T.age**2]),
        ("C(arm, Treatment('b'))", [1 - IS_B - IS_C, IS_C]),
        ("C(arm, contr.sum)", [1 - IS_B - 2 * IS_C, IS_B - IS_C]),
        ("I(day > 5) + day:age", [T.day > 5, T.day * T.age]),
        ("1", []),
    ],
)
def test_terms_are_those_written_out(terms, by_hand):
    model = one_line(f"score ~ {terms}").fit(T)
    expected = np.linalg.lstsq(np.column_stack([np.ones(len(T)), *by_hand]), T.score)[0]
    assert_allclose([*model.intercept_, *model.coef_[0]], expected, atol=1e-8)


@pytest.mark.parametrize("term", ["bs(day, df=5)", "cr(day, df=4)", "poly(day, 3)", "scale(day)"])
def test_what_a_term_learns_is_frozen_and_saved(term, tmp_path):
    model = one_line(f"score ~ arm * {term}").fit(T)
    assert model.summary()["se"].notna().all()
    model.save(tmp_path / "fit.nc")
    rows = pd.concat([T[:3], T[:1].assign(day=9.5)]).drop(columns="score")
    found = np.asarray(bm.load(tmp_path / "fit.nc").predict(rows))
    assert_allclose(found[:3], np.asarray(model.predict(T))[:3])
    assert np.isfinite(found[3])


def test_a_formula_may_hold_the_offset_and_odd_names():
    table = T.rename(columns={"day": "day no", "hours": "hours.worked"})
    ours = one_line("visits ~ `day no` + offset(log(hours.worked))", family="poisson").fit(table)
    theirs = one_line(None, family="poisson").fit(T[["day"]], T.visits, offset=np.log(T.hours))
    assert ours.log_likelihood_ == pytest.approx(theirs.log_likelihood_)


def test_the_gate_uses_columns_that_the_lines_do_not():
    options = {"family": "poisson", "random_state": 0}
    ours = bm.MixtureOfExperts(formula="visits ~ day", gate="~ log(age)", **options).fit(T)
    theirs = bm.RegressionMixture(**options).fit(T[["day"]], T.visits, covariates=np.log(T.age))
    assert_allclose(ours.gate_coef_, theirs.gate_coef_, rtol=1e-4)


def test_dask_gives_the_fit_of_memory():
    model = one_line("log1p(visits) ~ arm * bs(day, df=4)")
    expected = model.fit(T).coef_
    assert_allclose(model.fit(dd.from_pandas(T, npartitions=3)).coef_, expected, atol=1e-8)


def test_cross_validation_routes_the_offset():
    model, offset = one_line(None, family="poisson"), np.log(T.hours)
    with sklearn.config_context(enable_metadata_routing=True):
        found = cross_val_score(model, T[["day"]], T.visits, cv=2, params={"offset": offset})
    model.fit(T[["day"]][80:], T.visits[80:], offset=offset[80:])
    assert found[0] == pytest.approx(
        model.score(T[["day"]][:80], T.visits[:80], offset=offset[:80])
    )


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("{open('made', 'w')}", "runs no code"),
        ("I(open('made', 'w'))", "runs no code"),
        ("np.save('made', day)", "runs no code"),
        ("C(arm, open('made', 'w'))", "runs no code"),
        ("bs(day, knots=[open('made', 'w')])", "runs no code"),
        ("I((lambda: day)())", "runs no code"),
        ("I(day[0])", "runs no code"),
        ("I(day.T)", "names 'day.T'"),
        ("I(day * 9**9**9)", "as one number"),
        ("(day + age + arm)**1000", "over 2,000 terms"),
        ("bs(day, df=99):bs(age, df=99):bs(hours, df=99)", "970,299 terms"),
        ("day^2", r"I\(day \*\* 2\)"),
        ("day - 1", "has an intercept"),
        ("Day", "names 'Day'"),
        ("log(day - 5)", "is nan in row"),
    ],
)
def test_refusals(terms, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=message):
        one_line(f"score ~ {terms}").fit(T)
    assert not list(tmp_path.iterdir())


def test_a_columns_name_stays_a_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = T[["score", "day"]].rename(columns={"day": (name := "open('made', 'w')")})
    assert one_line("score ~ .").fit(table).terms_ == [name]
    assert not list(tmp_path.iterdir())
