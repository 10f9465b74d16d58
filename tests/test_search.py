"""The search reaches the best optimum, and says honestly how often it did."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

import bayes_models as bm
from bayes_models.em.climb import Climber
from bayes_models.em.search import recurrence
from bayes_models.inputs.blocks import LocalBlocks
from bayes_models.mixture.components import line_equations

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::bayes_models.ModelWarning")]


@pytest.mark.parametrize("seed", range(100, 103))
def test_the_best_of_thousands_of_plain_starts_is_reached(seed, tone):
    """The values are from benchmarks/references.json."""
    options = {"method": "ml", "random_state": seed}
    soybean = bm.CategoricalMixture(4, **options).fit(bm.datasets.load_soybean())
    assert soybean.log_likelihood_ > -11389.56
    assert bm.RegressionMixture(4, **options).fit(*tone).log_likelihood_ > 191.56


@pytest.mark.parametrize("seed", range(20, 28))
def test_clusters_with_lines_of_their_own_are_found(seed):
    """Simpson's paradox: across species deeper bills go with lighter birds, and within them not."""
    birds = bm.datasets.load_penguins().dropna()
    X, y = birds[["bill_depth_mm"]], birds["body_mass_g"]
    labels = bm.RegressionMixture(2, random_state=seed).fit(X, y).predict_proba(X, y).argmax(axis=1)
    assert (labels == (birds["species"] == "Gentoo")).mean() > 0.99


def test_rows_that_prop_up_their_own_class_are_moved():
    """The value is the best log posterior of 2,000 plain starts, without its constant."""
    pixels = bm.datasets.load_digits()[0]
    pixels = pixels[:, pixels.any(axis=0)]
    model = bm.BernoulliMixture(6, random_state=200).fit(pixels)
    rates, means = (pixels.sum(axis=0) + 0.5) / (len(pixels) + 1), model.means_
    prior = (
        np.log(model.weights_).sum()
        + (np.log(means) @ rates + np.log1p(-means) @ (1 - rates)).sum()
    )
    assert model.log_likelihood_ + prior > -166362.8158


def test_recurrence_is_the_share_of_independent_starts_that_agree():
    model = bm.CategoricalMixture(6, method="ml", random_state=0).fit(bm.datasets.load_soybean())
    reached, polished = recurrence(model._fit.outcome.restarts)
    assert polished >= 6
    assert reached < polished / 2  # about one plain start in a hundred gets there


def test_many_classes_are_as_good_as_from_the_truth():
    rng = np.random.default_rng(0)
    tables, weights = rng.dirichlet(np.full(3, 0.7), (25, 40)), rng.dirichlet(np.full(25, 2))
    labels = rng.choice(25, 4000, p=weights)
    X = (rng.random((4000, 40, 1)) > tables.cumsum(axis=2)[labels][..., :2]).sum(axis=2)
    each = tables[:, np.arange(40), X].prod(axis=2)
    model = bm.CategoricalMixture(25, random_state=0).fit(X)
    assert model.log_likelihood_ > np.log(weights @ each).sum()
    assert pd.crosstab(labels, model.predict(X)).idxmax(axis=1).nunique() == 25


def test_many_lines_are_as_good_as_from_the_truth():
    rng = np.random.default_rng(1)
    coef, X, labels = (
        rng.normal(0, 3, (10, 2)),
        rng.normal(size=(2000, 2)),
        rng.integers(10, size=2000),
    )
    y = 2 * labels + (X * coef[labels]).sum(axis=1) + rng.normal(0, 0.3, 2000)
    init = {"intercept": 2.0 * np.arange(10), "coef": coef, "sigma": 0.3}
    truth, found = (
        bm.RegressionMixture(10, init=s, random_state=0).fit(X, y) for s in (init, None)
    )
    assert found.log_likelihood_ > truth.log_likelihood_ - 0.1


@pytest.mark.parametrize("kind", [bm.RegressionMixture, bm.MixtureOfExperts])
def test_a_level_too_rare_for_a_sample_of_rows_gets_its_effects(kind):
    rng = np.random.default_rng(2)
    x, rare, first = (
        rng.normal(size=45_000),
        np.arange(45_000) % 1800 == 7,
        rng.random(45_000) < 0.65,
    )
    y = np.where(first, x - 40 * rare, 4 - 2 * x - 15 * rare) + rng.normal(0, 0.5, 45_000)
    X = pd.DataFrame({"x": x, "ward": np.where(rare, "isolation", "general")})
    assert_allclose(kind(2, random_state=0).fit(X, y).coef_[:, -1], [-40, -15], atol=1)


def test_each_of_many_levels_is_paired_with_the_right_line():
    rng = np.random.default_rng(3)
    site, first, x = rng.integers(12, size=3000), rng.random(3000) < 0.7, rng.normal(size=3000)
    effects = rng.normal(0, 5, (2, 12))
    y = np.where(first, effects[0, site] + 0.5 * x, effects[1, site]) + rng.normal(0, 0.5, 3000)
    X = pd.DataFrame({"x": x, "site": pd.Categorical(site)})
    model = bm.RegressionMixture(2, random_state=0).fit(X, y)
    assert_allclose(model.coef_[:, 1:], effects[:, 1:] - effects[:, :1], atol=0.4)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("n_forms", "width", "step", "rank"), [(9, 6, 4, 2), (5, 11, 7, 3)])
def test_forms_that_share_a_few_questions_are_joined_the_right_way(
    n_forms, width, step, rank, seed
):
    rng, d = np.random.default_rng(seed), step * (n_forms - 1) + width
    W, first = rng.normal(0, 2, (d, rank)), step * rng.integers(n_forms, size=(700, 1))
    X = rng.normal(size=(700, rank)) @ W.T + rng.normal(size=(700, d))
    X[(np.arange(d) < first) | (np.arange(d) >= first + width)] = np.nan
    X = X[:, order := rng.permutation(d)]
    truth = bm.ProbabilisticPCA(rank, init={"loadings": W[order], "noise_variance": 1}).fit(X)
    for model in bm.ProbabilisticPCA(rank), bm.BayesianPCA():
        assert model.fit(X).log_likelihood_ > truth.log_likelihood_ - 1


class Position(NamedTuple):
    x: np.ndarray


class Height(NamedTuple):
    log_likelihood: float
    n_obs: float = 1.0


class Downhill:
    def e_step(self, params, rows):
        return Height(-(params.x**2).sum())

    def m_step(self, params, stats, accelerate):
        return Position(params.x + 1)

    def log_prior(self, params):
        return 0.0

    def constrain(self, proposal, anchor):
        return proposal


@pytest.mark.parametrize("accelerate", [True, False])
def test_a_climb_whose_step_leads_down_has_not_converged(accelerate):
    climber = Climber(100, 1e-8, accelerate)
    (run,) = climber.run(Downhill(), [Position(np.ones(1))], LocalBlocks.of(None))
    assert not run.converged
    assert run.point.objective == -1


def test_a_stalled_fit_warns(tone, monkeypatch):
    monkeypatch.setattr(line_equations, "m_step", lambda p, *rest: (p[0] + 5, p[1]))
    init = {"intercept": [2, 0], "coef": [[0], [1]], "sigma": 0.1}
    with pytest.warns(ConvergenceWarning, match="stalled"):
        assert not bm.RegressionMixture(2, method="ml", init=init).fit(*tone).converged_
