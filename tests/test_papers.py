"""Three-step analysis, named classes, and the tables of a paper."""

import pickle

import numpy as np
import pandas as pd
import pytest
from cases import binary, case, every_case_but_quick_for, members, mixed, panel
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import bayes_models as bm
from bayes_models.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::bayes_models.ModelWarning")
NAMES = ["low $x$", "=high"]


def study(n=4000, seed=0, n_items=3):
    """Classes that overlap, a predictor of log odds -1, and an outcome that differs by 2."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=n)
    first = rng.random(n) < special.expit(0.6 + z)
    X = rng.random((n, n_items)) < np.where(first[:, None], 0.78, 0.22)
    return X, z, rng.normal(2.0 * first), first


def fit(X, **given):
    return bm.BernoulliMixture(method="ml", n_init=2, random_state=0).fit(X, **given)


def test_the_corrections_remove_the_bias_of_assignment():
    X, z, y, _ = study(40_000)
    model = fit(X)
    assert np.ptp(pd.Series(y).groupby(model.predict(X)).mean()) < 1.6
    assert_allclose(model.outcome_by_class(y).table["estimate"], [2, 0], atol=0.06)
    assert np.log(model.regress_classes(z).table["estimate"].iloc[0]) == pytest.approx(-1, abs=0.06)


def test_sure_classes_give_the_plain_analyses():
    _, z, y, first = study(500)
    model = fit(members(np.random.default_rng(0), first, 60))
    found = model.outcome_by_class(y, prob=0.95)
    assert_allclose(found.table["estimate"], [y[first].mean(), y[~first].mean()], atol=1e-6)
    assert_allclose(found.table["se"], [stats.sem(y[a], ddof=0) for a in (first, ~first)], 1e-3)
    assert found.statistic == pytest.approx(found.contrasts["z"].iloc[0] ** 2)
    logistic = bm.RegressionMixture(1, family="binomial", method="ml").fit(z, ~first)
    odds = model.regress_classes(z).table["estimate"].iloc[0]
    assert np.log(odds) == pytest.approx(logistic.coef_[0, 0], abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("is_survey", [False, True])
def test_errors_are_the_jackknifes_of_all_three_steps(is_survey):
    X, z, y, _ = study(6000)
    blocks, w = np.arange(6000) // 100, np.random.default_rng(0).uniform(1, 4, 6000) ** is_survey

    def results(rows, **given):
        model = fit(X[rows], **given, **{"survey_weight": w[rows]} if is_survey else {})
        means, odds = model.outcome_by_class(y[rows]).table, model.regress_classes(z[rows]).table
        return np.r_[means[["estimate", "se"]], odds[["estimate", "se"]]].T

    left = [results(blocks != block)[0] for block in range(60)]
    assert_allclose(results(blocks >= 0, clusters=blocks)[1], np.std(left, axis=0) * 59**0.5, 0.05)


def test_counts_equal_repeated_rows():
    X, _, y, _ = study(600)
    counts = np.random.default_rng(0).integers(0, 4, 600)
    ours, rows = fit(X, sample_weight=counts), np.arange(600).repeat(counts)
    found, expected = ours.outcome_by_class(y), fit(X[rows]).outcome_by_class(y[rows])
    assert_allclose(found.table.iloc[:, :4], expected.table.iloc[:, :4], rtol=1e-3)
    assert found.n_rows == len(rows)


def test_kinds_of_outcome_and_missing_ones():
    X, z, y, _ = study()
    model = fit(np.where(np.arange(4000)[:, None] == 3, np.nan, X))
    words = pd.Series(np.where(y > 1, "Yes", "no")).mask(z > 2)
    found, numbers = model.outcome_by_class(words), (1.0 * (y > 1)) * np.where(z > 2, np.nan, 1)
    assert (found.n_missing, found.n_rows) == ((z > 2).sum(), 3999 - (z > 2).sum())
    assert_allclose(found.table["estimate"], model.outcome_by_class(numbers).table["estimate"])
    thirds = model.outcome_by_class(pd.cut(y, [-9, 0.5, 1.5, 9], labels=["a", "b", "c"]))
    assert_allclose(thirds.table["estimate"].groupby("class").sum(), 1)
    assert thirds.df == 2
    assert thirds.plot().axes
    with pytest.warns(bm.ModelWarning, match="read as an amount"):
        model.outcome_by_class(np.digitize(y, [0, 1]))
    with pytest.raises(ValueError, match="has 10 rows, but the model was fitted to 4,000"):
        model.outcome_by_class(y[:10])


def test_a_level_in_one_class_alone_is_marked():
    _, z, _, first = study(500)
    model = fit(members(np.random.default_rng(0), first, 30))
    found = model.regress_classes(pd.DataFrame({"z": z, "rare": first & (np.arange(500) < 40)}))
    assert list(found.table["note"]) == ["", "on a boundary"]
    assert list(found.tests["p_value"].notna()) == [True, False]


def test_a_group_has_one_outcome():
    data = panel()
    groups, z = data["unit"].values()
    model = fit(data["items"], groups=groups)
    assert model.outcome_by_class(z).n_rows == 70
    with pytest.raises(ValueError, match="unlike an earlier row of its group"):
        model.outcome_by_class(data["y"])


@pytest.mark.slow
def test_a_posterior_agrees_and_keeps_its_classes(tmp_path):
    X, z, y, _ = study(n_items=5)
    model = bm.BernoulliMixture(random_state=0, progressbar=False).fit(X)
    model.sample_posterior().relabel([1, 0], NAMES).save(tmp_path / "post.nc")
    post, model = bm.load(tmp_path / "post.nc"), model.relabel([1, 0], NAMES)
    assert list(post.idata.posterior["latent"]) == NAMES
    assert post.compare()["z"].abs().max() < 0.3
    for method, values in ("outcome_by_class", y), ("regress_classes", z):
        ours, theirs = (getattr(each, method)(values) for each in (post, model))
        assert (
            abs(ours.table["estimate"] - theirs.table["estimate"]) < theirs.table["se"] / 4
        ).all()
        assert_allclose(ours.table["se"], theirs.table["se"], rtol=0.15)
        assert ours.draws.shape == (4000, len(ours.table))


@every_case_but_quick_for("categorical-holes-covariates", "experts", "mixed-holes-covariates")
def test_relabelling_moves_everything_and_changes_nothing(name, tmp_path):
    model, data = case(name)
    if not hasattr(model, "relabel") or model.n_components != 2:
        pytest.skip("it has no two classes")
    before = model.fit(**data).summary()
    model.save(tmp_path / "fit.nc")
    model.relabel([1, 0], NAMES).save(tmp_path / "named.nc")
    named = bm.load(tmp_path / "named.nc")
    assert (named.class_names_, model.class_names_) == (NAMES, [0, 1])
    assert_allclose(named.score_samples(**data), model.score_samples(**data))
    assert_allclose(named.profiles()[NAMES[::-1]], model.profiles())
    afresh = named.with_data(**data).summary()
    for table in named.summary(), afresh:
        assert_allclose(table["se"][1::-1], before["se"][:2], rtol=1e-3)
    moved = bm.load(tmp_path / "fit.nc").relabel([1, 0], NAMES, reference=1).summary()
    expected = model.relabel([1, 0], NAMES, reference=1).with_data(**data).summary()
    pd.testing.assert_frame_equal(moved, expected, rtol=2e-3, atol=1e-6)
    texts = [text.get_text() for legend in named.plot().legends for text in legend.texts]
    assert any("=high" in text for text in texts)
    assert pickle.loads(pickle.dumps(named)).class_names_ == NAMES


def test_the_reference_of_odds_ratios():
    X, z = binary(400)
    model = bm.BernoulliMixture(random_state=0).fit(X, covariates=pd.Series(z, name="z"))
    before = model.summary().loc["odds_ratio[1 vs 0, z]"]
    after = model.relabel(names=["a", "b"], reference="b").summary().loc["odds_ratio[a vs b, z]"]
    assert_allclose(
        [after["estimate"], after["lower"]], [1 / before["estimate"], 1 / before["upper"]], 1e-4
    )
    for options in {"order": [0, 0]}, {"names": ["a", "a"]}, {"names": "ab"}, {"reference": 2}:
        with pytest.raises(ValueError, match=next(iter(options))):
            model.relabel(**options)


def test_named_classes_are_sampled_under_their_names():
    model = fit(binary()[0]).relabel([1, 0], NAMES)
    post = model.sample_posterior(progressbar=False)
    assert post.compare().loc[f"weights[{NAMES[0]}]", "mean"] < 0.5
    assert list(model.to_pymc().coords["latent"]) == NAMES


def test_profiles_and_classification():
    table = mixed()[["height", "pain", "smokes"]]
    model = bm.Mixture(family={"pain": "ordinal"}, random_state=0).fit(table)
    profiles, shares = model.profiles(), model.predict_proba(table)
    assert list(profiles.index.get_level_values(0)) == ["height", *["pain"] * 4, "smokes"]
    assert_allclose(profiles.loc["pain"].T @ np.arange(4), model.means_[:, 1])
    found, assigned = model.classification(), shares.argmax(axis=1)
    assert_array_equal(found["n_assigned"], np.bincount(assigned))
    assert_allclose(
        found.filter(like="probability_"), pd.DataFrame(shares).groupby(assigned).mean()
    )
    assert_allclose(found["relative_entropy"], 1 - stats.entropy(shares, base=2, axis=1).mean())
    bars = model.plot_likert(["pain"]).axes[1].patches
    assert_allclose([bar.get_width() for bar in bars], profiles[1]["pain"])


def test_intervals_keep_to_the_range_and_tests_to_effects(carcinoma, tone):
    table = bm.BernoulliMixture(3, random_state=0).fit(carcinoma).summary(prob=0.99)
    assert ((table["lower"] >= 0) & (table["upper"] <= 1)).all()
    assert table["estimate"].between(table["lower"], table["upper"]).all()
    assert table["z"].isna().all()
    table = bm.RegressionMixture(1, method="ml").fit(*tone).summary(prob=0.95)
    line = stats.linregress(tone[0].iloc[:, 0], tone[1])
    assert table["z"].iloc[2] == pytest.approx(line.slope / line.stderr * (150 / 148) ** 0.5)
    sigma = table.loc["sigma[0]"]
    assert sigma["upper"] / sigma["estimate"] == pytest.approx(np.exp(1.95996 / 300**0.5), 1e-4)


def test_a_report_has_every_estimate(tmp_path):
    model = bm.CategoricalMixture(3, random_state=0).fit(bm.datasets.load_soybean().iloc[:, :12])
    model.relabel(names=["<b>", "two", "three"]).report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert page.count("<th>probabilities[") == len(model.summary()) - 3
    assert "<b>" not in page
    assert "Classification" in page


def test_the_command_line_writes_the_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, z, y, _ = study(900, n_items=5)
    given = {"survey_weight": 1.0 + X[:, 0], "clusters": np.arange(900) // 9}
    pd.DataFrame(1 * X).add_prefix("q").assign(z=z, y=y, **given).to_csv("d.csv", index=False)
    command = "fit bernoulli d.csv --survey-weight survey_weight --clusters clusters --seed 0 "
    command += "--order 1,0 --names =a,b --outcomes y --predictors z --prob 0.95 --tables out"
    assert main([*command.split(), "--save", "fit.nc"]) == 0
    model = bm.BernoulliMixture(random_state=0).fit(X, **given).relabel([1, 0])
    written = {path.stem: pd.read_csv(path) for path in (tmp_path / "out").iterdir()}
    assert len(written) == 7
    assert (
        list(written["outcomes"]["class"])
        == list(written["classification"]["class"])
        == ["'=a", "b"]
    )
    for name, table in [
        ("estimates", model.summary(prob=0.95)),
        ("outcomes", model.outcome_by_class(y, prob=0.95).table),
        ("odds_ratios", model.regress_classes(z, prob=0.95).table),
    ]:
        assert_allclose(written[name]["lower_95"], table["lower"], rtol=1e-4)
    main(["predict", "fit.nc", "d.csv", "--out", "classes.csv"])
    assert set(pd.read_csv("classes.csv")["class"]) == {"'=a", "b"}
