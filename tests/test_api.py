"""The public surface: explicit, typed, documented, and open to subclasses."""

import doctest
import inspect
import pickle
import re
from pathlib import Path
from typing import get_type_hints

import numpy as np
import pytest
from cases import binary, lines, low_rank
from numpy.testing import assert_array_equal
from sklearn.base import clone

import bayes_models as bm

PACKAGE = Path(bm.__file__).parent
ESTIMATORS = [kind for name in bm.__all__ if hasattr(kind := getattr(bm, name), "fit")]


def public_functions():
    found = {bm.select, bm.load}
    for kind in *ESTIMATORS, *(each._posterior_type for each in ESTIMATORS), bm.Selection:
        methods = inspect.getmembers(kind, inspect.isfunction)
        found |= {inspect.unwrap(method) for name, method in methods if not name.startswith("_")}
    ours = [each for each in found if each.__module__.startswith("bayes_models")]
    return sorted(ours, key=lambda each: each.__qualname__)


@pytest.mark.parametrize("function", public_functions(), ids=lambda each: each.__qualname__)
def test_every_argument_is_listed_typed_and_documented(function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    assert not any(each.kind in (each.VAR_KEYWORD, each.VAR_POSITIONAL) for each in parameters)
    assert get_type_hints(function).keys() == {"return", *(each.name for each in parameters)}
    section = inspect.getdoc(function).partition("Parameters\n----------\n")[2]
    headings = " ".join(line.split(":")[0] for line in section.splitlines() if line[:1] != " ")
    assert {each.name for each in parameters} <= set(re.findall(r"\w+", headings))


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_each_estimator_documents_its_options_and_its_example_runs(kind):
    assert set(kind().get_params()) <= set(re.findall(r"\w+", kind.__doc__))
    example = doctest.DocTestParser().get_doctest(kind.__doc__, {}, kind.__name__, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed


def test_the_source_is_typed():
    assert (PACKAGE / "py.typed").exists()
    for path in PACKAGE.rglob("*.py"):
        assert not re.search(r"from typing import .*\bAny\b", path.read_text("utf-8")), path


class Tagged(bm.BernoulliMixture):
    """It fixes some options and adds one."""

    def __init__(self, n_components=2, *, tag="a"):
        super().__init__(n_components, method="ml", random_state=0, progressbar=False)
        self.tag = tag

    def fit(self, X, y=None):
        self.n_rows_ = len(X)
        return super().fit(X)


class Experts(bm.MixtureOfExperts):
    pass


class Ranked(bm.BayesianPCA):
    pass


@pytest.mark.filterwarnings("ignore::bayes_models.ModelWarning")
@pytest.mark.parametrize(
    ("model", "data"),
    [
        (Tagged(tag="b"), [binary()[0]]),
        (Experts(gate=[0], random_state=0), lines()),
        (Ranked(), [low_rank()]),
    ],
)
@pytest.mark.slow
def test_a_subclass_works_everywhere(model, data, tmp_path):
    best = bm.select(model, *data, n_components=[1, 2], cv=2).best_estimator
    post = clone(model).sample_posterior(*data, draws=20, chains=2, progressbar=False)
    best.save(tmp_path / "fit.nc")
    post.save(tmp_path / "post.nc")
    for copy in bm.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(best)):
        assert type(copy) is type(model)
        assert copy.get_params() == best.get_params()
        assert_array_equal(copy.score_samples(*data), best.score_samples(*data))
    assert bm.load(tmp_path / "post.nc").score(*data) == post.score(*data)
    best.report(tmp_path / "fit.html")
    assert f"{type(model).__name__}(" in (tmp_path / "fit.html").read_text("utf-8")


def test_a_subclass_keeps_its_own_attributes_and_opens_as_its_base_elsewhere(tmp_path, monkeypatch):
    model = Tagged().fit(binary()[0]).fit(binary(90)[0])
    assert model.n_rows_ == 90
    model.save(tmp_path / "fit.nc")
    monkeypatch.delitem(Tagged._kinds, f"{__name__}.Tagged")
    with pytest.warns(bm.ModelWarning, match="Tagged saved .* opens as BernoulliMixture"):
        copy = bm.load(tmp_path / "fit.nc")
    assert (type(copy), copy.method) == (bm.BernoulliMixture, "ml")


def test_an_option_that_no_file_can_hold_stops_only_saving(tmp_path):
    model = Tagged(tag=np.log).fit(binary()[0])
    with pytest.raises(ValueError, match="'tag' is not plain data"):
        model.save(tmp_path / "fit.nc")
    assert pickle.loads(pickle.dumps(model)).tag is np.log
