import pickle
from pathlib import Path

import arviz as az
import h5py
import joblib
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from cases import ONE_PER_FAMILY, case, every_case, fitted
from numpy.testing import assert_allclose, assert_array_equal

import bayes_models as bm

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
@pytest.mark.parametrize("version", ["v1", "v1.1"])
def test_files_of_each_version_still_open(name, kind, version):
    saved = bm.load(FIXTURES / version / f"{name}.{kind}.nc")
    expected = pd.read_csv(FIXTURES / version / "scores.csv", index_col=0).loc[name, kind]
    assert_allclose(saved.score(**case(name)[1]), expected, rtol=1e-9)
    assert len(saved.summary() if kind == "fit" else saved.compare())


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
    def interrupted(tree, path, **options):
        path.write_bytes(b"half")
        raise KeyboardInterrupt

    (tmp_path / "fit.nc").write_bytes(b"old")
    monkeypatch.setattr(xr.DataTree, "to_netcdf", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fitted("ppca")[0].save(tmp_path / "fit.nc")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
