"""Each family against published values, SciPy's densities and other programs' estimates."""

import numpy as np
import pandas as pd
import pytest
from cases import GAMMA, INFLATED, VON_MISES, WIDE, case, mixed, trial
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.linear_model import PoissonRegressor
from sklearn.mixture import GaussianMixture

import bayes_models as bm
from bayes_models import datasets

pytestmark = pytest.mark.filterwarnings("ignore::bayes_models.ModelWarning")
M, T = mixed(), trial()


def ml(kind, size, seed=0, **options):
    return kind(size, method="ml", random_state=seed, progressbar=False, **options)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("load", "size", "noise", "best"),
    [
        (datasets.load_faithful, 2, "shared", -1157.6800),
        (datasets.load_faithful, 2, "component", -1147.8064),
        (datasets.load_iris, 3, "shared", -361.4255),
        (datasets.load_iris, 3, "component", -306.8605),
    ],
)
def test_profiles_reach_mclusts_optima(load, size, noise, best, seed):
    model = ml(bm.Mixture, size, seed, family="gaussian", noise=noise)
    assert model.fit(load().select_dtypes("number")).log_likelihood_ == pytest.approx(
        best, abs=1e-4
    )


def test_patent():
    table, formula = datasets.load_patent(), "Patents ~ lgRD"
    model = ml(bm.RegressionMixture, 3, family="poisson", formula=formula).fit(table)
    assert (model.log_likelihood_, model.n_parameters_) == (pytest.approx(-203.5332, abs=1e-4), 8)
    model = ml(bm.MixtureOfExperts, 3, family="poisson", formula=formula, gate="RDS").fit(table)
    assert model.log_likelihood_ > -197.6751
    model = ml(bm.RegressionMixture, 1, family="negative_binomial", formula=formula).fit(table)
    found = model.log_likelihood_, model.shape_[0], model.coef_[0, 0]
    assert_allclose(found, [-207.7916, 2.6704, 0.88395], atol=1e-4)


@pytest.mark.parametrize(("shared", "best"), [(None, -158.3095), ("Treatment", -159.3605)])
def test_betablocker(shared, best):
    table = datasets.load_betablocker()
    model = ml(bm.RegressionMixture, 3, family="binomial", shared=shared)
    model.fit(table[["Treatment"]], table["Deaths"], trials=table["Total"], groups=table["Center"])
    assert model.log_likelihood_ == pytest.approx(best, abs=1e-4)
    if shared:
        assert_allclose(model.coef_, -0.2582, atol=1e-4)
        assert model.n_parameters_ == 6


def test_profiles_equal_scikit_learns():
    X = datasets.load_faithful()
    ours = ml(bm.Mixture, 2, family="gaussian").fit(X)
    theirs = GaussianMixture(2, covariance_type="diag", reg_covar=0, tol=1e-12, random_state=0)
    order = np.argsort(-theirs.fit(X).weights_)
    assert_allclose(ours.means_, theirs.means_[order], rtol=1e-6)
    assert_allclose(ours.sigma_**2, theirs.covariances_[order], rtol=1e-5)


def test_one_line_equals_scikit_learns():
    X, exact = T[["day", "age"]], {"tol": 1e-10, "solver": "newton-cholesky"}
    ours = ml(bm.RegressionMixture, 1, family="poisson").fit(X, T.visits, offset=np.log(T.hours))
    theirs = PoissonRegressor(alpha=0, **exact).fit(X, T.visits / T.hours, T.hours)
    assert_allclose(ours.coef_[0], theirs.coef_, rtol=1e-6)
    assert_allclose(ours.predict(X, offset=0), theirs.predict(X), rtol=1e-6)


def test_a_logistic_line_solves_its_score_equations():
    X, is_yes = T[["day", "age"]], T.hits > T.tries / 2
    model = ml(bm.RegressionMixture, 1, family="binomial").fit(X, np.where(is_yes, "yes", "no"))
    chances, design = np.asarray(model.predict(X)), np.c_[np.ones(len(X)), X]
    assert_allclose((is_yes - chances) @ design, 0, atol=1e-5)
    covariance = np.linalg.inv(design.T * chances * (1 - chances) @ design)
    assert_allclose(model.summary()["se"][1:], np.sqrt(np.diag(covariance)), rtol=1e-4)


def test_a_mixed_table_has_scipys_density():
    family = {"pain": "ordinal", "visits": "poisson", "income": "student_t"}
    family |= {"days": "negative_binomial"}
    X = M[["height", "smokes", *family]].mask(np.eye(len(M), 6, dtype=bool))
    m = bm.Mixture(2, family=family, random_state=0).fit(X)
    below = special.expit(np.c_[[-np.inf] * 2, m.cutpoints_, [np.inf] * 2] - m.shift_)
    cells = [
        stats.norm.logpdf(M.height, m.mean_, m.sigma_),
        stats.bernoulli.logpmf(M.smokes, m.p_),
        np.log(np.diff(below))[:, M.pain.astype(int)],
        stats.poisson.logpmf(M.visits, m.rate_),
        stats.t.logpdf(M.income, m.nu_, m.location_, m.scale_),
        stats.nbinom.logpmf(M.days, m.shape_, m.shape_ / (m.shape_ + m.mu_)),
    ]
    by_class = np.einsum("dkn,nd->nk", cells, X.notna()) + np.log(m.weights_)
    assert_allclose(m.score_samples(X), special.logsumexp(by_class, axis=1))
    shares, filled = special.softmax(by_class, axis=1), m.impute(X)
    assert filled.height[0] == pytest.approx(shares[0] @ m.mean_[:, 0])
    assert filled.visits[3] == round(shares[3] @ m.rate_[:, 0])


def test_undeclared_columns_go_by_their_type():
    scale = pd.Categorical.from_codes(M.mood.astype(int), ["low", "fair", "high"], ordered=True)
    X = M[["height", "smokes"]].assign(mood=scale, arm=T.arm, tall=M.height > 160)
    kinds = ["gaussian", "bernoulli", "ordinal", "categorical", "bernoulli"]
    assert bm.Mixture(random_state=0).fit(X).families_ == dict(zip(X, kinds, strict=True))
    with pytest.raises(ValueError, match="'pain', 'visits' hold whole numbers"):
        bm.Mixture().fit(M[["height", "pain", "visits"]])


@pytest.mark.parametrize("name", ["poisson-offset-shared", "negative-binomial", "student-shared"])
def test_intervals_are_quantiles_of_simulated_responses(name):
    model, data = case(name)
    model.fit(**data)
    rows = {role: value.iloc[[3] * 40_000] for role, value in data.items() if role != "y"}
    y = np.asarray(model.sample(**rows, random_state=0)[0], float)
    one = {role: value.iloc[:1] for role, value in rows.items()}
    ((low, high),) = np.asarray(model.predict_interval(**one, prob=0.8))
    assert (y < low).mean() < 0.107 > (y > high).mean()
    assert (y <= low).mean() > 0.093 < (y >= high).mean()
    assert np.asarray(model.predict(**one))[0] == pytest.approx(y.mean(), abs=y.std() / 50)


@pytest.mark.parametrize("method", ["map", "ml"])
@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_a_class_of_zeros_is_finite_and_marked(family, method):
    rng = np.random.default_rng(0)
    X = rng.poisson(6, (300, 3)) * (np.arange(300) >= 180)[:, None]
    model = bm.Mixture(2, family=family, method=method, random_state=0).fit(X)
    table = model.summary().filter(regex=r"(rate|mu)\[", axis=0)
    assert_allclose(table["estimate"], [0, 0, 0, *X[180:].mean(axis=0)], atol=0.01)
    assert list(table["note"]) == ["on a boundary"] * 3 + [""] * 3


def test_separation_is_finite_and_marked():
    model = bm.RegressionMixture(1, family="binomial").fit(T.day, T.day > 5)
    assert 1 < model.coef_[0, 0] < 20
    assert model.summary().loc["coef[0, day]", "note"] == "on a boundary"


@pytest.mark.parametrize("family", ["gaussian", "student_t"])
def test_no_spread_collapses_on_to_ratings(family):
    X = np.round(M[["rating"]] / 3)
    with pytest.warns(bm.ModelWarning, match="has ties"):
        model = ml(bm.Mixture, 3, family=family, n_init=8).fit(X)
    assert getattr(model, "sigma_" if family == "gaussian" else "scale_").min() > 0.5


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
@pytest.mark.parametrize("column", ["day", "visits"])
@pytest.mark.slow
def test_a_wild_value_is_named_and_leaves_the_other_lines(family, column):
    model = bm.RegressionMixture(2, family=family, formula="visits ~ day", random_state=0)
    clean = model.fit(T).coef_.ravel()
    with pytest.warns(bm.ModelWarning, match="99999 in row 5"):
        model.set_params(n_components=3).fit(
            T.assign(**{column: T[column].mask(T.index == 5, 99999)})
        )
    assert model.converged_
    assert np.abs(model.coef_ - clean).min(axis=0).max() < 0.06


@pytest.mark.parametrize(
    ("family", "data", "message"),
    [
        ("poisson", {"y": T.visits - 1}, "'visits' holds -1 in row .* cannot be negative"),
        ("negative_binomial", {"y": T.score.abs()}, "'score' .* whole number"),
        ("binomial", {"y": T.tries, "trials": T.hits}, "more successes than its 'hits'"),
        ("binomial", {"y": T.hits}, "without trials="),
        ("poisson", {"y": T.visits, "offset": T.hours * 1000}, "the log of a positive exposure"),
        ("gaussian", {"y": T.score, "offset": 0}, "offset applies to"),
        ("poisson", {"y": T.visits, "trials": 9}, "trials applies to"),
    ],
)
def test_impossible_responses_are_refused_by_name(family, data, message):
    with pytest.raises(ValueError, match=message):
        bm.RegressionMixture(family=family).fit(T[["day"]], **data)


@pytest.mark.slow
class TestDistributions:
    def test_one_class_has_scipys_estimates(self):
        model = ml(bm.Mixture, 1, family={"wait": GAMMA, "angle": VON_MISES})
        model.fit(M[["wait", "angle"]])
        alpha, _, scale = stats.gamma.fit(M.wait, floc=0)
        kappa, mu, _ = stats.vonmises.fit(M.angle, fscale=1)
        found = model.gamma_alpha_, model.gamma_beta_, model.vonmises_kappa_, model.vonmises_mu_
        assert_allclose(np.ravel(found), [alpha, 1 / scale, kappa, mu], rtol=1e-4)

    def test_an_inflated_poisson_is_a_mixture_with_a_class_of_zeros(self):
        rng = np.random.default_rng(0)
        X = rng.poisson(5, (400, 1)) * (rng.random((400, 1)) < 0.7)
        one, two = ml(bm.Mixture, 1, family=INFLATED).fit(X), ml(bm.Mixture, 2, family="poisson")
        assert one.log_likelihood_ == pytest.approx(two.fit(X).log_likelihood_, abs=1e-4)
        assert one.summary()["se"].notna().all()

    @pytest.mark.parametrize("turn", [0, 2.1, -2.15])
    def test_turning_the_circle_turns_the_directions(self, turn):
        flat = bm.Prior("Uniform", lower=-np.pi, upper=np.pi)
        family = bm.Distribution("VonMises", mu=flat, kappa=WIDE)
        model = bm.Mixture(2, family=family, random_state=0)
        expected = np.exp(1j * (model.fit(M[["angle"]]).vonmises_mu_ + turn))
        model.fit(np.angle(np.exp(1j * (M[["angle"]].to_numpy() + turn))))
        assert_allclose(np.exp(1j * model.vonmises_mu_), expected, atol=1e-4)

    @pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
    def test_a_collapse_on_to_ties_is_named(self):
        X = np.repeat([1.0, 2, 3, 4, 5], [200, 20, 30, 30, 20])[:, None]
        with pytest.warns(bm.ModelWarning, match="shrunk on to one value"):
            ml(bm.Mixture, 2, family=GAMMA, n_init=4, max_iter=50).fit(X)

    def test_a_value_outside_the_support_is_refused(self):
        with pytest.raises(ValueError, match=r"'angle' holds -.* Gamma has no density"):
            bm.Mixture(family=GAMMA).fit(M[["angle"]])

    def test_the_posterior_is_aligned_reported_and_saved(self, tmp_path):
        model, data = case("distributions-holes")
        post = model.sample_posterior(**data)
        assert post.diagnose().ok
        assert post.compare()["z"].abs().max() < 1
        post.report(tmp_path / "page.html")
        assert "vonmises_kappa" in (tmp_path / "page.html").read_text("utf-8")
        assert post.posterior_predictive().table.loc["Rootogram of fish", "p_value"].max() < 1
        post.save(tmp_path / "post.nc")
        assert_allclose(bm.load(tmp_path / "post.nc").score(**data), post.score(**data))
