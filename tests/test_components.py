"""What a component gets from its declared parameters, shown on the documented one."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from cases import exponential, fitted
from numpy.testing import assert_allclose
from scipy import special, stats

import bayes_models as bm
from bayes_models.inputs.data import Cells
from bayes_models.priors.positive import Gamma


def test_its_density_and_counts_follow_from_the_declaration():
    model, data = fitted("documented-holes")
    log_cells = stats.expon.logpdf(data["X"][:, None], scale=1 / model.rates_)
    expected = special.logsumexp(np.nansum(log_cells, axis=2), axis=1, b=model.weights_)
    assert_allclose(model.score_samples(data["X"]), expected, atol=1e-12)
    assert model.n_parameters_ == 5
    assert model.to_pymc().named_vars_to_dims["rates"] == ("latent", "item")


def test_one_class_has_the_closed_form_and_its_errors():
    X = np.random.default_rng(0).exponential([1, 50], (200, 2))
    table = exponential.ExponentialMixture(1, method="ml").fit(X).summary().iloc[1:]
    assert_allclose(table["estimate"], 1 / X.mean(axis=0))
    assert_allclose(table["se"], 1 / X.mean(axis=0) / np.sqrt(200), rtol=1e-6)


def test_init_takes_its_names_and_its_range():
    model, data = fitted("documented-holes")
    start = {"weights": model.weights_, "rates": model.rates_}
    again = exponential.ExponentialMixture(init=start, max_iter=2).fit(**data)
    assert_allclose(again.rates_, model.rates_, rtol=1e-4)
    with pytest.raises(ValueError, match=r"init\['rates'\].* must be positive"):
        exponential.ExponentialMixture(init={"rates": 0}).fit(**data)


def test_a_product_simulates_each_column_in_its_own_place():
    model, data = fitted("product-holes-grouped")
    rows, _ = model.sample(covariates=data["covariates"], random_state=0)
    assert set(rows[:, :4].ravel()) == {0, 1}
    assert (rows[:, 4:] % 1).all()


@dataclass(frozen=True)
class Censored(exponential.Exponential):
    """A time of 1 is one without an event, so a column of them has its maximum at a rate of 0."""

    def code(self, chunk):
        return Cells(chunk.X.numbers())

    def prepare(self, cells):
        return exponential.Waits(cells.values.T.copy(), (cells.values.T != 1).astype(float))


class CensoredMixture(exponential.ExponentialMixture):
    def _components(self, source, prior):
        return (Censored(source.header.X.columns, (1.0, 1.0), 1.0),)


@pytest.mark.parametrize("method", ["map", "ml"])
def test_a_parameter_at_the_edge_of_its_range_is_marked(method):
    X = np.column_stack([np.random.default_rng(0).exponential(size=50), np.ones(50)])
    notes = CensoredMixture(1, method=method).fit(X).summary()["note"]
    assert list(notes) == ["", "", "on a boundary"]


def test_an_empty_column_and_an_improper_prior_are_refused():
    with pytest.raises(ValueError, match="'b' is all missing"):
        exponential.ExponentialMixture().fit(pd.DataFrame({"a": [1, 2, 3], "b": np.nan}))
    with pytest.raises(ValueError, match="positive and finite"):
        Gamma(np.ones(2), np.array([1.0, 0.0]))


def test_two_components_cannot_share_a_name():
    class Twice(exponential.ExponentialMixture):
        def _components(self, source, prior):
            return super()._components(source, prior) * 2

    with pytest.raises(ValueError, match="name or the dim of 'rates'"):
        Twice().fit([[1.0], [2.0], [3.0]])


def test_its_file_needs_its_class(tmp_path, monkeypatch):
    fitted("documented-holes")[0].save(tmp_path / "fit.nc")
    monkeypatch.delitem(Censored.kinds, "Exponential")
    with pytest.raises(ValueError, match=r"'Exponential' component\. Import the code"):
        bm.load(tmp_path / "fit.nc")
