"""Seeded properties of coding, alignment and saving, over random tables and options."""

import numpy as np
import pandas as pd
import pytest
from cases import every_case, fitted
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import bayes_models as bm
from bayes_models.inputs.data import Given
from bayes_models.numerics.tuples import pick, stack, unstack

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
every_seed = pytest.mark.parametrize("seed", range(12))
VALUES = [[0, 1, 2, 3], [-1.5, 0.0, 2.25, 7.0], ["low", "=1+1", "héh/ü", 'a "b"'], [False, True]]
NAMES = ["a", "b c", "x/y", "ö", "1", "<i>", "row", "a=b"]


def random_items(rng, n=80):
    columns = {}
    for name in rng.permutation(NAMES)[: rng.integers(3, 7)].tolist():
        values = VALUES[rng.integers(len(VALUES))][: rng.integers(2, 5)]
        column = pd.Series(rng.choice(values, n), dtype=rng.choice(["object", "category"]))
        columns[name] = column.mask(rng.random(n) < rng.choice([0, 0.2]))
    return pd.DataFrame(columns)


@every_seed
def test_coding_is_undone_whatever_the_order_of_the_columns(seed):
    table = random_items(rng := np.random.default_rng(seed))
    fit = bm.CategoricalMixture(1).fit(table)
    data = (
        fit._open(Given(table[rng.permutation(table.columns)]))
        .chunks(99)
        .reduce(fit._model.code, None)
    )
    assert_array_equal(data.missing(), table.isna())
    _, cells = fit._model.decode(data.filled_from(data.of(np.uint8(0), data.weights)))
    assert ((cells == table.to_numpy()) | table.isna().to_numpy()).all()


@every_seed
def test_the_terms_of_any_design_mean_what_the_coefficients_say(seed):
    rng = np.random.default_rng(seed)
    x, level = (
        rng.normal(rng.normal(0, 5), 10 ** rng.uniform(-1, 3), 60),
        rng.choice(list("abc"), 60),
    )
    degree, table = int(rng.integers(1, 4)), pd.DataFrame({"x": x, "level": level})
    y = rng.normal(x, x.std())
    model = bm.RegressionMixture(1, degree=degree, method="ml").fit(table, y)
    design = np.column_stack([x[:, None] ** np.arange(degree + 1), level == "b", level == "c"])
    coefficients = np.append(model.intercept_, model.coef_)
    assert_allclose(design @ coefficients, model.predict(table), atol=1e-7 * x.std())
    assert_allclose(
        (y - model.predict(table)) @ stats.zscore(design[:, 1:]), 0, atol=1e-6 * x.std()
    )


@every_case
def test_alignment_undoes_any_symmetry_and_changes_no_density(name):
    fit, rng = fitted(name)[0]._fit, np.random.default_rng(0)
    model, blocks = fit.model, fit.training()
    point, rows = fit.point_on(blocks), blocks.makers[0]()
    density = model.density(point, "posterior")
    thetas = rng.normal(density.origin, density.units / 10, (8, len(density.origin)))
    draws, moved = [density.params_at(theta) for theta in thetas], []
    for each in draws:
        if model.kind == "mixture":
            moved.append(pick(each, rng.permutation(model.n_components)))
        else:
            turn = stats.ortho_group.rvs(model.size, random_state=rng)
            moved.append(each._replace(loadings=turn @ each.loadings))
    aligned = model.align(stack(moved), point)
    for ours, theirs in zip(aligned, model.align(stack(draws), point), strict=True):
        assert_allclose(ours, theirs, atol=1e-9)
    for before, after in zip(draws, unstack(aligned), strict=True):
        assert_allclose(model.pointwise(after, rows), model.pointwise(before, rows), atol=1e-9)


@every_seed
def test_any_fit_comes_back_from_its_file(seed, tmp_path):
    rng = np.random.default_rng(seed)
    items, groups = random_items(rng), rng.integers(30, size=80)
    numbers = pd.DataFrame(rng.normal(size=(80, 4)), columns=rng.permutation(NAMES)[:4])
    options = {"n_components": np.int64(rng.integers(1, 4)), "max_iter": 30, "random_state": rng}
    mixing = {"method": rng.choice(["map", "ml"]), "n_init": 2, **options}
    unit = {"groups": groups, "covariates": groups % 3}
    unit = {role: value for role, value in unit.items() if rng.random() < 0.6}
    model, data = [
        (bm.CategoricalMixture(**mixing), {"X": items, **unit}),
        (
            bm.BernoulliMixture(binarize=0, prior={"means": np.array([2, 3])}, **mixing),
            {"X": numbers, **unit},
        ),
        (bm.RegressionMixture(degree=2, **mixing), {"X": numbers, "y": groups % 4, **unit}),
        (bm.BayesianPCA(**options), {"X": numbers.mask(numbers > 1.5)}),
    ][seed % 4]
    model.fit(**data).save(tmp_path / "fit.nc")
    copy = bm.load(tmp_path / "fit.nc")
    assert (copy._model, copy._fit.outcome) == (model._model, model._fit.outcome)
    assert repr(getattr(copy, "categories_", None)) == repr(getattr(model, "categories_", None))
    assert_array_equal(copy.score_samples(**data), model.score_samples(**data))
    pd.testing.assert_frame_equal(copy.summary(), model.summary())
