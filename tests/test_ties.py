"""The equations and the graph are two faces of one model."""

import ctypes
from dataclasses import replace
from functools import cache

import numba
import numpy as np
import pymc as pm
import pytest
from cases import (
    case,
    estimates,
    every_case,
    fitted,
    rows_of,
)
from numpy.testing import assert_allclose
from scipy import stats

from bayes_models.em.climb import Climber, evaluate
from bayes_models.inputs.data import Given
from bayes_models.numerics.tuples import add, fieldwise, stack
from bayes_models.posterior import native_density, nuts
from bayes_models.posterior.graph_view import GraphView


class Tie:
    """A fit beside its graph. Rows carry weights."""

    def __init__(self, name, **options):
        model, data = case(name, **options)
        weights = np.random.default_rng(0).integers(1, 4, len(data["X"]))
        self.fit = model.fit(**data, sample_weight=weights)._fit
        self.model, self.blocks = self.fit.model, self.fit.training()
        self.point = self.fit.point_on(self.blocks)
        self.graph = graph = model.to_pymc(**data, sample_weight=weights)
        self.is_ard = getattr(self.model, "ard", False) and self.model.shrinks
        stated = {key.partition("[")[0] for key, _ in getattr(self.model, "stated", ())}
        # PCA's estimate uses only the priors that are stated, and no prior on alpha.
        used = [rv for rv in graph.free_RVs if self.model.permutes or rv.name in stated - {"alpha"}]
        maximised = graph.logp(graph.observed_RVs + used, jacobian=False)
        terms = [graph.observedlogp, maximised, graph.logp()]
        self._terms = pm.compile(
            graph.value_vars, terms, on_unused_input="ignore", mode="FAST_COMPILE"
        )
        self.view = GraphView(graph)

    def unconstrained(self, params):
        values = self.model.named(stack([params]), self.blocks)
        if "alpha" in values:  # a pruned column's is infinite
            values["alpha"] = np.minimum(values["alpha"], 1e30)
        return self.view.unconstrained({name: each[0] for name, each in values.items()}).values()

    def terms(self, params):
        """The graph's log-likelihood, what a mode maximises, and logp."""
        return [float(term) for term in self._terms(*self.unconstrained(params))]

    def maximised(self, params):
        """The graph's terms that EM maximises. ARD's are those of 12.60, with alpha fixed."""
        if self.is_ard:
            live = params.loadings.any(axis=1)
            sds = np.sqrt(params.column_variances)[live, None]
            return self.terms(params)[0] + stats.norm.logpdf(params.loadings[live], 0, sds).sum()
        return self.terms(params)[0 if self.model.target == "ml" else 1]

    def random_points(self, target, n=3):
        density = self.model.density(self.point, target)
        spread = 3 * density.units / np.sqrt(self.point.stats.n_obs)
        rng = np.random.default_rng(1)
        return density, [rng.normal(density.origin, spread) for _ in range(n)]


tie = cache(Tie)


def slope(function, theta, direction, step=1e-5):
    return (function(theta + step * direction) - function(theta - step * direction)) / (2 * step)


@every_case
def test_the_objective_is_the_graphs_logp(name):
    t = tie(name)
    density, thetas = t.random_points("posterior")
    for params in map(density.params_at, thetas):
        (totals,) = evaluate(t.model.e_step, [params], t.blocks)
        objective = totals.log_likelihood + t.model.log_prior(params)
        assert objective == pytest.approx(t.maximised(params), rel=1e-10)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", ["ard", "ard-holes"])
def test_the_books_ard_mode_is_a_mode_of_the_graph(name):
    t = Tie(name, tol=0, accelerate=False, max_iter=1)
    assert t.is_ard
    (run,) = Climber(5000, 1e-11, True).run(t.model, [t.point.params], t.blocks)
    density = t.model.density(run.point, "map")
    for direction in np.random.default_rng(2).normal(size=(3, len(density.origin))) * density.units:
        found = slope(lambda at: t.maximised(density.params_at(at)), density.origin, direction)
        assert abs(found) < 0.02


@every_case
def test_the_graph_is_flat_at_the_em_solution(name):
    t = tie(name)
    density = t.model.density(t.point, t.model.target)
    rng = np.random.default_rng(2)
    for _ in range(4):
        direction = rng.normal(size=len(density.origin)) * density.units
        found = slope(
            lambda theta: t.maximised(density.params_at(theta)), density.origin, direction
        )
        assert abs(found) < 0.02  # a prior count that is off by one half gives about 1


@every_case
def test_the_density_handed_to_nuts_is_the_graphs(name):
    t = tie(name)
    density, thetas = t.random_points("posterior")

    assert density.units.all()

    def graph_point(theta):
        return np.concatenate(
            [np.ravel(part) for part in t.unconstrained(density.params_at(theta))]
        )

    def graph_logp(theta):
        jacobian = [slope(graph_point, theta, axis, 1e-4) for axis in np.eye(len(theta))]
        return t.terms(density.params_at(theta))[2] + np.linalg.slogdet(jacobian)[1]

    scores = density.scores(thetas, t.blocks)
    assert (
        np.ptp(
            [value - graph_logp(theta) for theta, (value, _) in zip(thetas, scores, strict=True)]
        )
        < 1e-5
    )
    direction = np.random.default_rng(3).normal(size=len(thetas[0]))
    expected = slope(graph_logp, thetas[0], direction, 1e-4)
    assert scores[0][1] @ direction == pytest.approx(expected, rel=1e-4, abs=1e-2)


@every_case
def test_the_compiled_density_is_the_interpreted_one(name):
    t = tie(name)
    density = t.model.density(t.point, "posterior")
    problem = nuts.precondition(density, t.point, t.blocks)
    address = native_density.compile_density(numba.typeof(problem)).address
    function = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_uint64, *[ctypes.c_void_p] * 4)(address)
    x = np.random.default_rng(4).normal(size=len(problem.center))
    gradient, value, struct = np.empty_like(x), np.empty(1), native_density.as_struct(problem)
    assert function(len(x), *(a.ctypes.data for a in (x, gradient, value, struct))) == 0
    expected_value, expected_gradient = nuts._score(density, problem, t.blocks, x)
    assert value[0] == pytest.approx(expected_value, rel=1e-11)
    assert_allclose(gradient, expected_gradient, rtol=1e-7, atol=1e-8)


@every_case
def test_standard_errors_match_a_numerical_hessian_of_the_graph(name):
    t = tie(name)
    density = t.model.density(t.point, t.model.target)
    information = density.information(density.origin, t.blocks)
    for direction in np.random.default_rng(5).normal(size=(3, len(information))):
        step = 3e-4 * direction * density.units
        values = [t.maximised(density.params_at(density.origin + s * step)) for s in (-1, 0, 1)]
        assert direction @ information @ direction == pytest.approx(
            -np.diff(values, 2)[0] / 9e-8, rel=1e-3
        )


@every_case
def test_a_plain_step_never_falls(name):
    """Outside a climb, which would discard it. Only a softmax's Newton step may overshoot."""
    t = tie(name)
    density, thetas = t.random_points("posterior")
    for params in map(density.params_at, thetas):
        heights = []
        for _ in range(12):
            (totals,) = evaluate(t.model.e_step, [params], t.blocks)
            heights.append(totals.log_likelihood + t.model.log_prior(params))
            moved = t.model.m_step(params, totals, False)
            params = (params[0], *moved[1:]) if "gate_coef" in t.fit.estimates else moved
        assert np.diff(heights).min() > -1e-9
        assert heights[-1] > heights[0] + 0.5


@every_case
def test_blocks_add_up_to_the_whole(name):
    model, data = fitted(name)
    family, params = model._fit.model, model._fit.params
    rows = model._open(Given(**data)).gather(family.code)
    first = np.arange(rows.n_rows) < 31 if rows.groups is None else rows.groups < 11
    parts = [family.e_step(params, family.prepare(rows.rows(part))) for part in (first, ~first)]
    whole = family.e_step(params, family.prepare(rows))
    fieldwise(lambda a, b: assert_allclose(a, b, rtol=1e-10, atol=1e-9), add(*parts), whole)


@every_case
def test_integer_weights_equal_repeated_rows(name):
    model, data = case(name)
    weights = np.random.default_rng(6).integers(0, 4, len(data["X"]))
    weighted = model.fit(**data, sample_weight=weights)
    repeated = case(name)[0].fit(**rows_of(data, np.repeat(np.arange(len(weights)), weights)))
    assert_allclose(estimates(weighted), estimates(repeated), rtol=1e-4, atol=1e-5)
    assert weighted.bic() == pytest.approx(repeated.bic(), abs=1e-3)
    assert_allclose(weighted.summary()["se"], repeated.summary()["se"], rtol=1e-3, atol=1e-8)


@pytest.mark.parametrize("name", ["regression-grouped", "experts"])
def test_the_e_step_of_long_tables_is_the_interpreted_one(name):
    t = tie(name)
    arguments = t.point.params, t.blocks.makers[0]()
    (lines,) = t.model.components
    long = replace(t.model, components=(replace(lines, n_rows=10**6),))
    assert long._expect is not t.model._expect
    both = t.model.e_step(*arguments), long.e_step(*arguments)
    fieldwise(lambda a, b: assert_allclose(a, b, rtol=1e-10, atol=1e-9), *both)
