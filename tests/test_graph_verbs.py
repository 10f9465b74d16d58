"""PyMC's and ArviZ's ordinary verbs on every model, against the library's own predictions."""

from functools import cache, cached_property

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from cases import case, every_case, rows_of, with_holes
from numpy.testing import assert_allclose
from scipy import special

import bayes_models as bm
from bayes_models.inference.fit import Sampled
from bayes_models.inputs.data import Given
from bayes_models.numerics.tuples import stack
from bayes_models.posterior.graph_sampling import starting_values
from bayes_models.posterior.graph_view import GraphView

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings(
        "ignore::bayes_models.ModelWarning", "ignore:Numba will use object mode"
    ),
]
N_DRAWS, INTERPRETED = 40, {"mode": "FAST_COMPILE"}
# Compiling takes many seconds, so one of each shape of graph stands for the rest.
SHAPES = [
    "bernoulli-holes-grouped",
    "categorical",
    "regression-tied",
    "experts-grouped",
    "ard-holes",
]


class Trial:
    """A fit to weighted rows with missing cells, its graph, and a posterior of draws around it."""

    def __init__(self, name, back_end=INTERPRETED):
        model, data = case(name)
        rng, X = np.random.default_rng(0), data["X"]
        if "y" not in data and not np.isnan(cells := np.asarray(X)).any():
            holed = np.column_stack([cells[:, :1], with_holes(cells[:, 1:], 0.1)])
            X = X.mask(np.isnan(holed)) if isinstance(X, pd.DataFrame) else holed
        seen = ~np.asarray(pd.isna(X)).all(axis=1)
        self.rows = rows_of(data | {"X": X}, seen)
        self.weights = rng.integers(1, 4, seen.sum())
        self.model = model.fit(**self.rows, sample_weight=self.weights)
        self.options = {"compile_kwargs": back_end}
        self.name, self.is_grouped = "y" if "y" in data else "X", "groups" in data
        fit, blocks, coded = model._for_sampling(Given(), 0)
        density = fit.model.density(point := fit.point_on(blocks), "posterior")
        spread = density.units / np.sqrt(point.stats.n_obs) / 4
        thetas = rng.normal(density.origin, spread, (N_DRAWS, len(spread)))
        sampled = Sampled(stack([*map(density.params_at, thetas)]), {}, 2, {"draws": N_DRAWS // 2})
        self.post = model._posterior_type._aligned(fit, blocks, coded, sampled)

    @cached_property
    def graph(self):
        return self.model.to_pymc()

    def scores(self, graph):
        """Of each row, without its weight, or of each group: averaged over the draws."""
        found = pm.compute_log_likelihood(
            self.post.idata,
            model=graph,
            var_names=[self.name],
            extend_inferencedata=False,
            progressbar=False,
            **self.options,
        )
        values = found[self.name].to_numpy().reshape(N_DRAWS, -1)
        values = values if self.is_grouped else values / graph["sample_weight"].get_value()
        return special.logsumexp(values, axis=0) - np.log(N_DRAWS)

    def expected_scores(self, rows, weights=None, post=None):
        own = {"sample_weight": weights} if self.is_grouped else {}
        return (post or self.post).score_samples(**rows, **own)

    def replicates(self, graph):
        found = pm.sample_posterior_predictive(
            self.post.idata, graph, random_seed=0, progressbar=False, **self.options
        )
        return found["posterior_predictive"][self.name]

    def assert_like_the_librarys(self, replicates, rows):
        """In each column's mean and sd, and in how the rows' means follow what predicts them."""
        ours = self.post.replicates(**without_y(rows), draws=400, random_state=0)
        theirs = replicates.to_numpy().reshape(N_DRAWS, -1, *ours.shape[2:])
        if self.is_grouped:
            theirs = theirs[:, ~np.isnan(theirs[0].reshape(theirs.shape[1], -1)).all(axis=1)]
            ours = ours[:, np.argsort(pd.factorize(rows["groups"])[0], kind="stable")]
        sd = ours.std(axis=(0, 1))
        assert_allclose((theirs.mean(axis=(0, 1)) - ours.mean(axis=(0, 1))) / sd, 0, atol=0.15)
        assert_allclose(theirs.std(axis=(0, 1)), sd, rtol=0.15)
        misses = (theirs.mean(axis=0) - ours.mean(axis=0)) ** 2
        assert misses.mean() < 1.8 * ours.var(axis=0).mean() * (1 / N_DRAWS + 1 / 400)


trial = cache(Trial)


def without_y(rows):
    return {role: value for role, value in rows.items() if role != "y"}


@every_case
def test_posterior_draws_score_and_predict(name):
    t = trial(name)
    assert_allclose(t.scores(t.graph), t.expected_scores(t.rows, t.weights), rtol=1e-8)
    t.assert_like_the_librarys(t.replicates(t.graph), t.rows)


@every_case
def test_new_rows(name):
    check_new_rows(trial(name))


def check_new_rows(t):
    graph, rows = t.model.to_pymc(), rows_of(t.rows, np.arange(70, 10, -1))
    t.model.set_data(graph, **rows)
    assert_allclose(t.scores(graph), t.expected_scores(rows), rtol=1e-8)
    t.model.set_data(graph, **without_y(rows))
    if "y" in rows:
        assert_allclose(t.scores(graph), 0, atol=1e-12)
    t.assert_like_the_librarys(t.replicates(graph), rows)


@every_case
def test_do_and_observe_reach_the_likelihood(name):
    """With every variable fixed at the EM fit, no draw matters, and the scores are EM's."""
    t = trial(name)
    fitted = {rv.name: np.minimum(t.model._fit.estimates[rv.name], 1e30) for rv in t.graph.free_RVs}
    *done, observed = fitted
    graph = pm.do(t.graph, {each: fitted[each] for each in done})
    graph = pm.observe(graph, {observed: fitted[observed]})
    (logp,) = graph.logp(graph[t.name], sum=False)
    found = logp.eval(**t.options["compile_kwargs"]) / (1 if t.is_grouped else t.weights)
    assert_allclose(found, t.expected_scores(t.rows, t.weights, t.model), rtol=1e-8)


@every_case
def test_an_intervention_leaves_the_other_draws_as_they_are(name):
    """Against the library's predictions from draws in which that variable is fixed."""
    t = trial(name)
    if len(t.graph.free_RVs) == 1:
        pytest.skip("there are no other draws")
    fixed = next(rv.name for rv in t.graph.free_RVs if rv.name not in {"weights", "alpha"})
    idata = t.post.idata.copy(deep=True)
    idata["posterior"][fixed].data[:] = value = t.model._fit.estimates[fixed]
    expected = t.model.align(idata)
    for verb in pm.do, pm.observe:
        found = t.scores(verb(t.graph, {fixed: value}))
        assert_allclose(found, t.expected_scores(t.rows, t.weights, expected), rtol=1e-8)


@every_case
def test_prior_predictive_draws_fill_every_observed_cell(name):
    t = trial(name)
    prior = pm.sample_prior_predictive(3, t.graph, random_seed=0, compile_kwargs=INTERPRETED)
    observed = prior["observed_data"][t.name].to_numpy()
    assert np.isnan(observed).any() == (t.name == "X" or t.is_grouped)
    assert np.isfinite(prior["prior_predictive"][t.name].to_numpy()[..., ~np.isnan(observed)]).all()


@every_case
def test_pymcs_own_sampler_scores_its_draws_as_the_library_does(name):
    check_sampling(trial(name))


@pytest.mark.parametrize("name", SHAPES)
def test_the_default_back_end_agrees(name):
    t = Trial(name, back_end={})
    check_sampling(t)
    check_new_rows(t)


def check_sampling(t):
    short = {"tune": 1, "chains": 1, "nuts": {"max_treedepth": 1}, "quiet": True}
    options = {"model": t.graph, "progressbar": False, **t.options}
    idata = pm.sample(4, nuts_sampler="pymc", random_seed=0, **short, **options)
    ours = t.model.align(idata).idata["log_likelihood"][t.name].sum().item()
    theirs = pm.compute_log_likelihood(idata, **options)["log_likelihood"][t.name].sum().item()
    assert theirs == pytest.approx(ours, rel=1e-8)


@pytest.mark.parametrize("name", ["categorical-conjugate", "experts-stated", "regression", "ard"])
def test_prior_draws_follow_the_density(name):
    """The density's slope has mean zero under its own draws, in every unconstrained direction."""
    t = trial(name)
    names = [rv.name for rv in t.graph.free_RVs]
    prior = pm.sample_prior_predictive(150, t.graph, names, 0, compile_kwargs=INTERPRETED)
    view = GraphView(t.graph)
    slopes = view.evaluated(
        [pm.pytensorf.gradient(t.graph.varlogp, t.graph.value_vars)], "FAST_COMPILE"
    )
    draws = prior["prior"].to_dataset().isel(chain=0)
    found = np.array([slopes(draws.isel(draw=i))[0] for i in range(150)])
    assert np.abs(found.mean(axis=0) / found.std(axis=0)).max() < 4.5 / np.sqrt(150)


@every_case
def test_a_picture_shows_the_variables_that_users_read(name):
    t = trial(name)
    source = pm.model_to_graphviz(t.graph).source
    for variable in t.graph.free_RVs:
        assert variable.name in t.model._fit.estimates
        assert f"{variable.name} -> {'loadings' if variable.name == 'alpha' else t.name}" in source


@every_case
def test_arviz_reads_the_whole_object(name):
    t = trial(name)
    whole = t.post.to_idata()
    assert {"prior", "prior_predictive", "constant_data", "log_prior"} <= set(whole.children)
    assert set(whole["prior"].data_vars) == set(whole["posterior"].data_vars)
    first = next(name for name in whole["posterior"].data_vars if name != "weights")
    table, ours = az.psense_summary(whole, var_names=first, round_to=9), t.post.sensitivity()
    shared = table.index.intersection(ours.index)
    assert_allclose(
        table.loc[shared, ["prior", "likelihood"]], ours.loc[shared].iloc[:, :2], atol=1e-6
    )
    assert len(shared) > 0 or name == "bernoulli-one"


def test_arviz_compares_and_plots_the_prior():
    posts = {name: trial(name).post for name in ("regression", "experts")}
    table = az.compare({name: post.to_idata() for name, post in posts.items()}, round_to="none")
    for name, post in posts.items():
        assert table.loc[name, "elpd"] == pytest.approx(post.loo().elpd, abs=0.1)
    figure = az.plot_prior_posterior(posts["experts"].to_idata(), var_names="sigma").viz["figure"]
    assert [len(axes.lines) for axes in figure.item().axes] == [2, 2]


def test_a_graph_of_other_rows_or_columns_is_refused():
    t = trial("regression-grouped")
    graph, rows = t.model.to_pymc(), rows_of(t.rows, np.arange(20))
    with pytest.raises(ValueError, match="groups"):
        t.model.set_data(graph, rows["X"], rows["y"])
    with pytest.raises(ValueError, match="has fixed the values"):
        t.model.set_data(pm.observe(graph, {"y": graph["y_observed"].get_value()}), **rows)
    t.model.set_data(graph, **rows)
    with pytest.raises(ValueError, match="not those of these rows"):
        t.model.sample_posterior(graph=graph)
    with pytest.raises(ValueError, match="another model, or from other columns"):
        t.model.sample_posterior(graph=trial("experts").graph)
    with pytest.raises(ValueError, match="no observed variable from to_pymc"):
        t.model.sample_posterior(graph=pm.Model())


def test_an_outcome_that_ignores_the_weights_is_refused():
    t = trial("bernoulli")
    with t.model.to_pymc() as graph:
        pm.Normal("z", graph["responsibilities"][:, 0], observed=np.zeros(len(t.weights)))
    with pytest.raises(ValueError, match="'z' would count each of them once"):
        t.model.sample_posterior(graph=graph)


def test_a_replaced_variable_starts_at_the_fit():
    t = trial("regression")
    with t.model.to_pymc() as graph:
        slope = pm.Normal("slope", pm.Normal("typical", 0, 5), 3, dims=("latent", "term"))
    fit, blocks, _ = t.model._for_sampling(Given(), 0)
    view = GraphView(pm.do(graph, {"coef": slope}))
    start = starting_values(view, fit.model, fit.point_on(blocks), blocks, 0, is_extended=True)
    assert_allclose(start["slope"], t.model.coef_, atol=0.3)
    assert not any("Data" in line for line in view.words())


def test_a_users_data_are_kept_whatever_their_names():
    t = trial("regression")
    idata = t.post.idata.copy(deep=True)
    idata["constant_data"]["terms_of_trade"] = xr.DataArray([1.0, 2.0], dims="year")
    assert list(t.model.align(idata).idata["constant_data"]["terms_of_trade"]) == [1, 2]


def test_a_graph_keeps_the_digits_of_its_lines_or_is_refused():
    rng = np.random.default_rng(0)
    years, y = rng.uniform(1990, 2020, 80), rng.normal(size=80)
    model = bm.RegressionMixture(1, degree=3).fit(years, y)
    graph = model.to_pymc()
    graph = pm.do(graph, {rv.name: model._fit.estimates[rv.name] for rv in graph.free_RVs})
    assert graph.observedlogp.eval(**INTERPRETED) == pytest.approx(model.log_likelihood_, abs=1e-5)
    with pytest.raises(ValueError, match="Centre the columns"):
        model.set_params(degree=7).fit(years, y).to_pymc()
