import json
import pickle
from dataclasses import fields
from pathlib import Path

import arviz as az
import h5py
import joblib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cases import CONJUGATE_LINES, ONE_PER_FAMILY, case, every_case, fitted
from numpy.testing import assert_allclose, assert_array_equal

import bayes_models as bm
from bayes_models.storage import file as saved_file
from bayes_models.storage import schema

FIXTURES = Path(__file__).parent / "saved"


def public_state(model):
    return {name: value for name, value in vars(model).items() if not name.startswith("_")}


@every_case
def test_an_estimator_comes_back_whole(name, tmp_path):
    model, data = fitted(name)
    model.save(tmp_path / "fit.nc")
    joblib.dump(model, tmp_path / "fit.joblib")
    for copy in (
        bm.load(tmp_path / "fit.nc"),
        joblib.load(tmp_path / "fit.joblib"),
        pickle.loads(pickle.dumps(model)),
    ):
        assert type(copy) is type(model)
        assert public_state(copy).keys() == public_state(model).keys()
        assert copy._options() == model._options()
        assert copy._fit.model == model._fit.model
        assert copy._fit.outcome == model._fit.outcome
        assert_array_equal(copy.score_samples(**data), model.score_samples(**data))
        pd.testing.assert_frame_equal(copy.summary(), model.summary())


def test_a_saved_estimator_holds_no_rows():
    sizes = []
    for repeats in (1, 200):
        model, data = case("regression")
        sizes.append(
            len(
                pickle.dumps(
                    model.fit(np.tile(data["X"], (repeats, 1)), np.tile(data["y"], repeats))
                )
            )
        )
    assert sizes[1] < 1.5 * sizes[0]


@pytest.mark.filterwarnings("ignore::bayes_models.ModelWarning")
@pytest.mark.parametrize("name", ONE_PER_FAMILY)
def test_a_posterior_comes_back_whole(name, tmp_path):
    model, data = case(name)
    post = model.sample_posterior(**data, draws=30, tune=100, chains=2)
    post.save(tmp_path / "post.nc")
    copy = bm.load(tmp_path / "post.nc")
    xr.testing.assert_identical(copy.idata, post.idata)
    xr.testing.assert_identical(copy.raw, post.raw)
    pd.testing.assert_frame_equal(copy.compare(), post.compare())
    assert copy.diagnose() == post.diagnose()
    assert_array_equal(copy.score_samples(**data), post.score_samples(**data))
    assert len(az.summary(az.from_netcdf(tmp_path / "post.nc"))) == len(az.summary(post.idata))
    assert pickle.loads(pickle.dumps(post)).diagnose() == post.diagnose()


@pytest.mark.parametrize("name", ONE_PER_FAMILY)
@pytest.mark.parametrize("kind", ["fit", "posterior"])
@pytest.mark.parametrize("version", ["v1", "v1.1", "v2"])
@pytest.mark.slow
def test_files_of_each_version_still_open(name, kind, version):
    saved = bm.load(FIXTURES / version / f"{name}.{kind}.nc")
    expected = pd.read_csv(FIXTURES / version / "scores.csv", index_col=0).loc[name, kind]
    assert_allclose(saved.score(**case(name)[1]), expected, rtol=1e-9)
    assert len(saved.summary() if kind == "fit" else saved.compare())


def as_released(name):
    """What release 0.1.0 itself read from a file of format 1."""
    return json.loads((FIXTURES / "v1-workflow" / "expected.json").read_text("utf-8"))[name]


def priors_in_released_words(model):
    """Those that a report now gives term by term, in the user's units."""
    if not model.permutes:
        center, loadings, _ = model.scale * np.array(model.priors.sds)
        yield f"center ~ Normal(column means, {center:.4g})"
        column = f"1 / √alpha[j] ~ HalfNormal({loadings:.4g})"
        yield f"loadings[:, j] ~ Normal(0, 1 / √alpha[j]), {column}"
        return
    (gate, first, *noise), (part,) = (each.prior for each in model.parameters), model.components
    if model.gate.n_inputs > 1 and not model.gate.terms.basis:
        yield f"gate logits per standardised covariate ~ ZeroSumNormal({gate.sd[0]:g})"
    if noise and not part.predictors.basis:
        sds, shape, rate = part.scale * first.sd, noise[0].shape[0], noise[0].rate[0]
        yield f"line at the mean predictors ~ Normal({part.location:.4g}, {sds[0]:.4g})"
        yield f"coef per standardised term ~ Normal(0, {sds[1]:.4g})"
        yield f"1 / sigma² ~ Gamma({shape:g}, rate {rate * part.scale**2:.3g})"
    elif np.allclose(first.concentration, 1 + 1 / part.sizes.repeat(part.sizes)):
        yield "probabilities ~ Dirichlet(1 + 1/levels)"


def assert_as_released(saved, table, expected, path):
    for column, values in expected.get("summary", expected.get("compare")).items():
        assert_allclose(table[column], np.array(values, float), rtol=1e-9)
    saved.report(path / "report.html")
    page = (path / "report.html").read_text("utf-8")
    absent = [line for line in expected["report"] if line not in page]
    assert set(absent) <= set(priors_in_released_words(saved._fit.model))


@pytest.mark.parametrize("name", ONE_PER_FAMILY)
def test_an_estimator_of_format_1_is_whole_also_once_saved_again(name, tmp_path):
    bm.load(FIXTURES / "v1" / f"{name}.fit.nc").save(tmp_path / "again.nc")
    saved, expected = bm.load(tmp_path / "again.nc"), as_released(f"{name}.fit")
    predict = saved.transform if hasattr(saved, "transform") else saved.predict_proba
    assert_allclose(predict(**case(name)[1])[:5], expected["predicted"], rtol=1e-9)
    assert saved.bic() == pytest.approx(expected["bic"], rel=1e-12)
    assert_as_released(saved, saved.summary(), expected, tmp_path)


@pytest.mark.parametrize("name", ["bernoulli-covariates", "regression-grouped", "ard-holes"])
@pytest.mark.slow
def test_a_posterior_of_format_1_is_whole(name, tmp_path):
    saved, expected = bm.load(FIXTURES / "v1-workflow" / f"{name}.posterior.nc"), as_released(name)
    loo = saved.loo()
    assert_allclose([loo.elpd, loo.se, loo.p], expected["loo"], rtol=1e-9)
    assert_allclose(saved.score_samples(**case(name)[1])[:10], expected["score_samples"], 1e-9)
    assert_as_released(saved, saved.compare(), expected, tmp_path)


def test_stated_priors_and_an_extension_of_format_2_are_whole():
    folder = FIXTURES / "v2-workflow"
    of_fit, of_post = json.loads((folder / "expected.json").read_text("utf-8")).values()
    model = bm.load(folder / "regression-conjugate.fit.nc")
    assert model.prior == CONJUGATE_LINES
    assert model.score(**case("regression-conjugate")[1]) == pytest.approx(of_fit["score"], 1e-9)
    assert model.summary()["se"].dropna().to_dict() == pytest.approx(of_fit["table"], 1e-9)
    post = bm.load(folder / "bernoulli.posterior.nc")
    assert post.score(**case("bernoulli")[1]) == pytest.approx(of_post["score"], 1e-9)
    assert post.compare()["mean"].to_dict() == pytest.approx(of_post["table"], 1e-9)
    assert post.loo().elpd == pytest.approx(of_post["elpd"], 1e-9)


@every_case
def test_the_schema_leaves_out_no_field(name):
    def check(value):
        if hasattr(value, "__dataclass_fields__") and value.__module__.startswith("bayes_models"):
            record = schema.KINDS.get(getattr(value, "kind", None))
            keys = (record or getattr(schema, type(value).__name__)).__struct_fields__
            assert {each.name for each in fields(value) if each.compare} == set(keys)
            value = tuple(getattr(value, key) for key in keys)
        for each in value if isinstance(value, tuple) else ():
            check(each)

    fit = fitted(name)[0]._fit
    check((fit.model, fit.outcome))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"kind": "linear"', '"kind": "survival"', "'survival' component"),
        ('"y_name"', '"offset": true, "y_name"', "unknown field `offset`"),
    ],
)
def test_what_a_later_release_adds_is_refused_by_name(old, new, cause, tmp_path):
    fitted("regression")[0].save(path := tmp_path / "fit.nc")
    tree = xr.load_datatree(path)
    tree.attrs["bayes_models_contents"] = tree.attrs["bayes_models_contents"].replace(old, new)
    tree.attrs["bayes_models_version"] = "9.0"
    tree.attrs["bayes_models_sha256"] = saved_file._digest(tree)
    tree.to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match=rf"{cause}.*Upgrade to version 9\.0"):
        bm.load(path)


def test_unreadable_files_get_a_clear_error(tmp_path):
    path = tmp_path / "fit.nc"
    fitted("ppca")[0].save(path)
    whole = path.read_bytes()
    with h5py.File(path, "a") as file:
        file.attrs["bayes_models_format"] = 3
    with pytest.raises(ValueError, match=r"format version 3.*Upgrade"):
        bm.load(path)
    for content in whole[: len(whole) // 2], b"", b"a,b\n1,2\n":
        path.write_bytes(content)
        with pytest.raises(ValueError, match="truncated, damaged or not a netCDF"):
            bm.load(path)
    xr.Dataset({"a": ("x", [1.0])}).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match="not a fit saved by bayes_models"):
        bm.load(path)


def test_an_interrupted_save_leaves_the_old_file(tmp_path, monkeypatch):
    def interrupted(descriptor):
        raise KeyboardInterrupt

    (tmp_path / "fit.nc").write_bytes(b"old")
    monkeypatch.setattr("os.fsync", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fitted("ppca")[0].save(tmp_path / "fit.nc")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
