"""What the user declared or passed is used, or refused by name. It is never ignored."""

import re

import dask.dataframe as dd
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import ONE_PER_FAMILY, case, estimates, fitted, members, rows_of, two_lines
from numpy.testing import assert_allclose

import bayes_models as bm
from bayes_models.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::bayes_models.ModelWarning")
RNG = np.random.default_rng(0)
MEMBER = RNG.random(240) < 0.35
ITEMS = pd.DataFrame(members(RNG, MEMBER, 5), columns=list("abcde"))
DOSES = ["none", "low", "high"]
DOSE = RNG.choice(DOSES, 240)
Y = 5 * MEMBER + RNG.normal(size=240)


def in_polars(table):
    orders = {name: pl.Enum(list(table[name].cat.categories)) for name in table}
    return pl.from_pandas(table.astype(str)).cast(orders)


forms = pytest.mark.parametrize(
    "form", [lambda t: t, in_polars, lambda t: dd.from_pandas(t, npartitions=3)]
)


def like(X, values):
    return dd.from_pandas(pd.Series(values), npartitions=3) if hasattr(X, "dask") else values


@forms
def test_a_declared_order_sets_the_coding_and_the_order_of_levels(form):
    words = ITEMS.map(["yes", "no"].__getitem__).astype(pd.CategoricalDtype(["yes", "no"]))
    model = bm.BernoulliMixture(1).fit(form(words))
    assert list(model.categories_["a"]) == ["yes", "no"]
    assert_allclose(model.means_[0], ITEMS.mean(), atol=1e-4)
    table = words.assign(dose=pd.Categorical(DOSE, DOSES))
    assert list(bm.CategoricalMixture(1).fit(form(table)).categories_["dose"]) == DOSES


@forms
def test_a_declared_order_sets_the_reference(form):
    Z = form(pd.DataFrame({"dose": pd.Categorical(DOSE, DOSES)}))
    X = dd.from_pandas(ITEMS, npartitions=3) if hasattr(Z, "dask") else ITEMS
    fits = [
        bm.RegressionMixture(1).fit(Z, like(Z, Y)),
        bm.MixtureOfExperts(2, n_init=2, random_state=0).fit(Z, like(Z, Y)),
        bm.BernoulliMixture(2, n_init=2, random_state=0).fit(X, covariates=Z),
    ]
    for fit in fits:
        labels = "".join(fit.summary().index)
        assert "dose=none" not in labels
        assert 0 < labels.index("dose=low") < labels.index("dose=high")


@pytest.mark.parametrize("codes", [["BB", "Bb", "bb"], ["R/R", "R/r", "r/r"], ["Tt", "tt"]])
def test_genotypes_stay_distinct(codes):
    gene = pd.DataFrame({"gene": np.resize(codes, 240)})
    assert list(bm.CategoricalMixture(1).fit(ITEMS.join(gene)).categories_["gene"]) == codes
    assert len(bm.RegressionMixture(1).fit(gene, Y).terms_) == len(codes) - 1


def test_declared_levels_are_never_merged_and_others_are_reported():
    town = pd.DataFrame({"town": np.resize(["Paris", "paris", "Lyon"], 240)})
    fits = [
        lambda T: len(bm.CategoricalMixture(1).fit(ITEMS.join(T)).categories_["town"]),
        lambda T: len(bm.RegressionMixture(1).fit(T, Y).terms_) + 1,
        lambda T: bm.BernoulliMixture(2, n_init=1).fit(ITEMS, covariates=T).gate_coef_.shape[1] + 1,
    ]
    for n_levels in fits:
        assert n_levels(town.astype("category")) == 3
        with pytest.warns(bm.ModelWarning, match="'Paris' = 'paris' in 'town'"):
            assert n_levels(town) == 2


def test_case_that_may_or_may_not_count_is_refused():
    unit = pd.DataFrame({"unit": np.resize(["mW", "MW", "kW"], 240)})
    with pytest.raises(ValueError, match=r"'unit' holds.*one level or several"):
        bm.CategoricalMixture(1).fit(ITEMS.join(unit))
    with pytest.raises(ValueError, match=r"'unit' holds.*one level or several"):
        bm.RegressionMixture(1).fit(unit, Y)


@pytest.mark.parametrize(
    "column",
    [
        RNG.integers(18, 90, 240),
        RNG.normal(37, 0.6, 240).round(1),
        np.arange(240),
        Y.round(1).astype(str),
    ],
)
def test_a_measurement_is_refused_as_an_item(column):
    with pytest.raises(ValueError, match=r"'extra'.*(measurement|an ID)"):
        bm.CategoricalMixture(2).fit(ITEMS.assign(extra=column))


@pytest.mark.parametrize(
    "column", [np.arange(240) % 11, np.arange(240) % 9 / 2, pd.Categorical(np.arange(240) % 40 * 7)]
)
def test_a_long_scale_or_declared_codes_are_items(column):
    model = bm.CategoricalMixture(1).fit(ITEMS.assign(extra=column))
    assert len(model.categories_["extra"]) == len(set(column))


@pytest.mark.parametrize("name", ONE_PER_FAMILY)
def test_no_argument_is_swallowed(name):
    model, data = fitted(name)
    weights = np.full(len(data["X"]), 2)
    for call in model.sample_posterior, model.prior_predictive:
        with pytest.raises(TypeError, match=r"'random_seed'.*random_state"):
            call(random_seed=1)
    for call in model.bic, model.aic, model.summary, model.plot, model.to_pymc:
        with pytest.raises(ValueError, match="sample_weight was given without X"):
            call(sample_weight=weights)
    with pytest.raises(TypeError, match="'weights'"):
        model.score(**data, weights=weights)
    twice = rows_of(data, np.repeat(np.arange(len(weights)), 2))
    assert model.bic(**data, sample_weight=weights) == pytest.approx(model.bic(**twice))


@pytest.mark.parametrize("kind", [bm.BernoulliMixture, bm.CategoricalMixture, bm.ProbabilisticPCA])
def test_something_else_in_the_place_of_y_is_pointed_out(kind):
    with pytest.raises(ValueError, match="n_components="):
        bm.select(kind(), ITEMS, [1, 2])
    with pytest.warns(bm.ModelWarning, match="covariates"):
        kind(1).fit(ITEMS, pd.DataFrame({"age": Y}))


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("line", [2, 120, 241])
def test_an_unclosed_quote_is_refused_by_its_line(separator, line, tmp_path, capsys):
    rows = ITEMS.assign(remark="fine").to_csv(index=False, sep=separator).splitlines()
    rows[line - 1] = rows[line - 1].replace("fine", '"6 ft')
    (path := tmp_path / "answers.csv").write_text("\n".join([*rows, rows[-1][:10] + "end"]))
    assert main(["fit", "bernoulli", str(path), "--exclude", "remark", "-k", "1"]) == 2
    assert f"line {line}" in capsys.readouterr().err


def shuffled_table():
    rng = np.random.default_rng(1)
    x, y = two_lines(rng, 1500)
    table = pd.DataFrame(members(rng, rng.random(1500) < x / 6, 5), columns=list("abcde"))
    return table.assign(x=x, y=y, w=rng.integers(1, 4, 1500), key=rng.integers(40, size=1500))


REORDERINGS = {
    "shuffle": lambda t: t.shuffle("key"),
    "set_index": lambda t: t.set_index("key"),
    "sort_values": lambda t: t.sort_values("key"),
    "merge": lambda t: t.merge(
        dd.from_pandas(pd.DataFrame({"key": range(40), "n": 1}), npartitions=3), broadcast=False
    ),
}


@pytest.mark.parametrize("how", REORDERINGS)
@pytest.mark.slow
def test_rows_keep_their_companions_after_dask_reorders_them(how):
    table = shuffled_table()
    lazy = REORDERINGS[how](dd.from_pandas(table, npartitions=4))
    options = {"n_init": 2, "random_state": 0, "tol": 1e-7}
    for fit in [
        lambda t: bm.MixtureOfExperts(2, **options).fit(t[["x"]], t["y"], t["w"]),
        lambda t: bm.BernoulliMixture(2, **options).fit(t[list("abcde")], covariates=t[["x"]]),
        lambda t: bm.ProbabilisticPCA(1).fit(t[["x", "y", "a"]], sample_weight=t["a"] + t["w"]),
    ]:
        assert_allclose(estimates(fit(lazy)), estimates(fit(table)), rtol=1e-2, atol=1e-2)


def test_columns_from_two_different_shuffles_are_refused():
    lazy = dd.from_pandas(shuffled_table(), npartitions=4)
    with pytest.raises(ValueError, match="one Dask DataFrame"):
        bm.RegressionMixture(2).fit(lazy.shuffle("key")[["x"]], lazy.shuffle("w")["y"])


@pytest.mark.parametrize("name", ["bernoulli-holes", "experts", "ard"])
@pytest.mark.slow
def test_a_flipped_bit_never_loads_as_another_model(name, tmp_path):
    """HDF5 leaves unused copies of text in a file, and damage to those is harmless."""
    fitted(name)[0].save(path := tmp_path / "fit.nc")
    whole, rng, outcomes = path.read_bytes(), np.random.default_rng(2), []
    starts = [found.start() for found in re.finditer(b'"log_likelihood"', whole)]
    saved = bm.load(path)._fit.outcome
    for place in rng.choice(starts, 12) + rng.integers(200, size=12):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.integers(4)
        path.write_bytes(damaged)
        try:
            outcomes.append("same" if bm.load(path)._fit.outcome == saved else "another model")
        except ValueError as error:
            outcomes.append("damaged" if "damaged" in str(error) else error)
    assert {"damaged"} <= set(outcomes) <= {"damaged", "same"}


def test_a_changed_draw_is_refused(tmp_path):
    model, data = case("ppca")
    model.sample_posterior(**data, draws=20, chains=1).save(tmp_path / "post.nc")
    with h5py.File(tmp_path / "post.nc", "a") as file:
        file["posterior/noise_variance"][0, 3] *= 2
    with pytest.raises(ValueError, match="damaged"):
        bm.load(tmp_path / "post.nc")
