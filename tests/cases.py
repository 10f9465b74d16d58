"""Simulated data, and the one table of configurations that drives the shared tests."""

import re
import sys
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import bayes_models as bm
from bayes_models.estimators.latent_classes import LatentClasses
from bayes_models.inputs.items import ItemCoding
from bayes_models.inputs.table import Columns
from bayes_models.mixture.components.categorical import Bernoulli


def documented_component():
    """The example of docs/architecture.md, as a module."""
    page = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text("utf-8")
    module = sys.modules["exponential"] = ModuleType("exponential")
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], vars(module))
    return module


exponential = documented_component()


class ItemsAndWaits(LatentClasses):
    """A product of two components. The last two columns by name are waiting times."""

    def _components(self, source, prior):
        names, named = tuple(sorted(source.header.X.columns.names)), source.header.X.columns.named
        items = Bernoulli(Columns(names[:-2], named), ItemCoding(((0, 1),) * (len(names) - 2)))
        return NamedWaits(Columns(names[-2:], named), (2.0, 3.0), 1.0), items


class NamedWaits(exponential.Exponential):
    def declare(self):
        return (replace(super().declare()[0], dim="wait"),)


def with_holes(X, share=0.2, seed=1):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def members(rng, member, n_items=8):
    """Items that rows mostly have if they are a ``member``, and mostly lack if not."""
    return (rng.random((len(member), n_items)) < np.where(member[:, None], 0.85, 0.15)).astype(int)


def binary(n=150, d=6, seed=0):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=n)
    first = rng.random(n) < 1 / (1 + np.exp(-0.7 - z))
    means = np.where(first[:, None], np.linspace(0.7, 0.85, d), np.linspace(0.15, 0.3, d))
    return (rng.random((n, d)) < means).astype(float), z


def categorical(n=200, seed=0):
    X, z = binary(n, 8, seed)
    return np.column_stack([X[:, 0] + X[:, 1], X[:, 2], X[:, 3] + X[:, 4] + X[:, 5], X[:, 6:]]), z


def lines(n=150, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal([3, -1], [2, 0.5], (n, 2))
    first = rng.random(n) < 1 / (1 + np.exp(2 - X[:, 0]))
    mean = np.where(first, 1 + X @ [2, 1], -3 + X @ [-1, 0.5])
    return X, mean + rng.normal(size=n) * np.where(first, 0.5, 0.8)


def curves(n_groups=40, seed=0):
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(n_groups), rng.integers(2, 7, n_groups)))
    age, first = rng.uniform(0, 4, len(groups)), (rng.random(n_groups) < 0.65)[groups]
    mean = np.where(first, 1 + 0.4 * age**2, 2 + 0.3 * age)
    return age[:, None], rng.normal(mean, 0.6), groups


def panel(n_groups=70, seed=0):
    """Subjects in shuffled rows, each with one class that its own covariate predicts."""
    rng = np.random.default_rng(seed)
    groups = rng.permutation(np.repeat(np.arange(n_groups), rng.integers(1, 5, n_groups)))
    z = rng.normal(size=n_groups)
    first = (rng.random(n_groups) < 1 / (1 + np.exp(-0.5 - z)))[groups]
    age = rng.uniform(0, 4, len(groups))
    return {
        "items": members(rng, first, 4).astype(float),
        "waits": rng.exponential(np.where(first[:, None], [1, 6], [5, 1])),
        "age": age[:, None],
        "y": rng.normal(np.where(first, 1 + age, 3 - 0.5 * age), 0.7),
        "unit": {"groups": groups, "covariates": z[groups]},
    }


def low_rank(n=100, d=10, seed=0, rank=3):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, rank)) @ rng.uniform(-5, 5, (rank, d)) + rng.normal(size=(n, d))


def mixed(n=160, seed=0):
    """A column of every kind, in two classes."""
    rng = np.random.default_rng(seed)
    first = rng.random(n) < 0.62

    def either(a, b):
        return np.where(first, a, b)

    return pd.DataFrame(
        {
            "height": rng.normal(either(170, 150), either(4, 7)),
            "smokes": 1.0 * (rng.random(n) < either(0.8, 0.25)),
            "pain": np.digitize(rng.logistic(either(1, -1)), [-1.5, 0, 1.5]),
            "visits": rng.poisson(either(1.5, 6)),
            "mood": np.digitize(rng.logistic(either(-0.7, 0.7)), [-1, 1]),
            "region": np.digitize(rng.normal(either(0.5, -0.5)), [-0.5, 0.5]),
            "income": either(30, 50) + 3 * rng.standard_t(3, n),
            "days": rng.negative_binomial(2, either(0.5, 0.08)),
            "rating": np.round(rng.normal(either(2, 8), 1.1)),
            "wait": rng.gamma(either(3, 12), 1),
            "angle": rng.vonmises(either(-1, 1.5), 5),
            "fish": rng.poisson(either(3, 14)) * (rng.random(n) < 0.7),
        }
    ).astype(float)


def trial(n=160, seed=0):
    """A response of every kind, on two lines with one effect of the arm."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"day": rng.uniform(1, 9, n), "arm": rng.choice(["a", "b", "c"], n)})
    table = table.assign(age=rng.normal(50, 9, n), hours=rng.uniform(1, 3, n))
    first = rng.random(n) < 1 / (1 + np.exp((46 - table["age"]) / 9))
    line = np.where(first, 0.3 * table["day"] - 1.6, 2.4 - 0.1 * table["day"])
    line = line + 0.4 * (table["arm"] == "b")
    rate, tries = np.exp(line) * table["hours"], rng.integers(5, 25, n)
    return table.assign(
        visits=rng.poisson(rate),
        days=rng.poisson(4 * rate * rng.gamma(6, 1 / 6, n)),
        tries=tries,
        hits=rng.binomial(tries, 1 / (1 + np.exp(-line))),
        score=line + 0.15 * rng.standard_t(3, n),
    )


WIDE = bm.Prior("HalfNormal", sigma=20)
GAMMA = bm.Distribution("Gamma", alpha=WIDE, beta=bm.Prior("Gamma", alpha=2, beta=1))
VON_MISES = bm.Distribution("VonMises", mu=bm.Prior("Normal", mu=0, sigma=3), kappa=WIDE)
INFLATED = bm.Distribution("ZeroInflatedPoisson", psi=bm.Prior("Beta", alpha=2, beta=2), mu=WIDE)
MIXED = {"pain": "ordinal", "visits": "poisson", "mood": "ordinal", "region": "categorical"}
HEAVY = {"income": "student_t", "days": "negative_binomial"}
STATED_COLUMNS = {
    "mean[height]": bm.Prior("StudentT", nu=4, mu=160, sigma=5),
    "mean[rating]": bm.Prior("Normal", mu=5, sigma=1),
    "sigma": bm.Prior("HalfNormal", sigma=4),
    "shift": bm.Prior("Normal", mu=0, sigma=0.4),
}
STATED_SHARED = {
    "coef": bm.Prior("StudentT", nu=4, mu=0, sigma=0.2),
    "coef[arm=b]": bm.Prior("Normal", mu=0.1, sigma=0.1),
    "intercept": bm.Prior("Normal", mu=0, sigma=2),
}
CONJUGATE_LINES = {
    "coef[x0]": bm.Prior("Normal", mu=1, sigma=0.5),
    "intercept": bm.Prior("Normal", mu=-1, sigma=2),
    "weights": bm.Prior("Dirichlet", a=5),
}
STATED_EXPERTS = {
    "coef": bm.Prior("StudentT", nu=4, mu=0, sigma=0.5),
    "coef[x1]": bm.Prior("Uniform", lower=-2, upper=4),
    "sigma": bm.Prior("HalfNormal", sigma=0.4),
    "gate_coef[x0]": bm.Prior("StudentT", nu=3, mu=0, sigma=0.3),
}
STATED_ITEMS = {
    "means": bm.Prior("Beta", mu=0.4, sigma=0.2),
    "means[x1]": bm.Prior("Uniform", lower=0.02, upper=0.99),
    "means[x3]": bm.Prior("LogitNormal", mu=1, sigma=0.5),
}
CONJUGATE_ITEMS = {
    "probabilities[x0]": bm.Prior("Dirichlet", a=[6, 2, 1.5]),
    "gate_coef": bm.Prior("Normal", mu=0, sigma=0.2),
}
STATED_PCA = {
    "center[x1]": bm.Prior("StudentT", nu=4, mu=8, sigma=0.5),
    "center[x2]": bm.Prior("Normal", mu=11, sigma=0.3),
    "loadings": bm.Prior("Normal", mu=0, sigma=2),
    "noise_variance": bm.Prior("Uniform", lower=0.3, upper=3),
}
STATED_ARD = {
    "alpha": bm.Prior("Gamma", alpha=1.5, beta=2),
    "noise_variance": bm.Prior("HalfNormal", sigma=0.4),
}


def _table():
    (B, z), (C, w), (X, y), (age, height, groups) = binary(), categorical(), lines(), curves()
    P = 10 + low_rank(80, 5, rank=2)
    rating = np.round(np.random.default_rng(1).normal(6 * B[:, 0] + 0.5 * z))
    covariates = pd.DataFrame({"z": z, "site": np.resize(["a", "b", "c"], len(z))})
    regression, experts = bm.RegressionMixture, bm.MixtureOfExperts
    own_prior = {"weights": 3, "means": (2, 1.2)}
    fixed_prior = {"noise": 0.4, "noise_count": 3, "coef": 1, "location": 2, "scale": 7}
    G = panel()
    unit, gated = G["unit"], np.column_stack([G["age"], G["unit"]["covariates"]])
    M, T = mixed(), trial()
    holed, arms = M.mask(np.isnan(with_holes(M, 0.1))), T[["day", "arm"]]
    return {
        "bernoulli": (bm.BernoulliMixture(2), {"X": B}),
        "bernoulli-one": (bm.BernoulliMixture(1), {"X": B}),
        "bernoulli-ml": (bm.BernoulliMixture(2, method="ml"), {"X": B}),
        "bernoulli-holes": (bm.BernoulliMixture(2, prior=own_prior), {"X": with_holes(B)}),
        "bernoulli-covariates": (bm.BernoulliMixture(2), {"X": B, "covariates": covariates}),
        "bernoulli-holes-grouped": (bm.BernoulliMixture(2), {"X": with_holes(G["items"]), **unit}),
        "categorical": (bm.CategoricalMixture(2), {"X": C}),
        "categorical-holes-covariates": (
            bm.CategoricalMixture(2),
            {"X": with_holes(C), "covariates": w},
        ),
        "regression": (regression(2), {"X": X, "y": y}),
        "regression-ml": (regression(2, method="ml", noise="component"), {"X": X, "y": y}),
        "regression-prior": (
            regression(2, noise="component", degree=2, prior=fixed_prior),
            {"X": X, "y": y},
        ),
        "regression-tied": (regression(2, noise="component"), {"X": z[:, None], "y": rating}),
        "regression-grouped": (regression(2, degree=2), {"X": age, "y": height, "groups": groups}),
        "regression-grouped-covariates": (regression(2), {"X": G["age"], "y": G["y"], **unit}),
        "experts-grouped": (
            experts(2, gate=[1]),
            {"X": gated, "y": G["y"], "groups": unit["groups"]},
        ),
        "experts": (experts(2, noise="component"), {"X": X, "y": y}),
        "experts-ml-gate": (experts(2, method="ml", gate=[0]), {"X": X, "y": y}),
        "documented-holes": (exponential.ExponentialMixture(2), {"X": with_holes(G["waits"])}),
        "product-holes-grouped": (
            ItemsAndWaits(2),
            {"X": with_holes(np.hstack([G["items"], G["waits"]])), **unit},
        ),
        "gaussian": (bm.Mixture(2, noise="shared"), {"X": M[["height", "income"]]}),
        "gaussian-holes-tied": (
            bm.Mixture(2, family="gaussian"),
            {"X": holed[["height", "rating"]]},
        ),
        "mixed-holes-covariates": (
            bm.Mixture(2, family=MIXED),
            {"X": holed.iloc[:, :6], "covariates": T[["age"]]},
        ),
        "mixed-stated": (
            bm.Mixture(2, family={"pain": "ordinal", "rating": "gaussian"}, prior=STATED_COLUMNS),
            {"X": M[["height", "pain", "rating"]]},
        ),
        "heavy-holes": (bm.Mixture(2, family=HEAVY), {"X": holed[[*HEAVY]]}),
        "counts-grouped": (
            bm.Mixture(2, family="poisson", method="ml"),
            {"X": np.ceil(G["waits"]), "groups": unit["groups"]},
        ),
        "distributions-holes": (
            bm.Mixture(2, family={"wait": GAMMA, "angle": VON_MISES, "fish": INFLATED}),
            {"X": holed[["wait", "angle", "fish"]]},
        ),
        "poisson-offset-shared": (
            regression(2, family="poisson", shared="arm"),
            {"X": arms, "y": T["visits"], "offset": np.log(T["hours"])},
        ),
        "poisson-shared-stated": (
            regression(2, family="poisson", shared="arm", prior=STATED_SHARED),
            {"X": arms, "y": T["visits"]},
        ),
        "binomial-formulas": (
            experts(2, family="binomial", formula="~ arm + log(day)", gate="~ I(age ** 2)"),
            {"X": T[["day", "arm", "age"]], "y": T["hits"], "trials": T["tries"]},
        ),
        "negative-binomial": (
            regression(2, family="negative_binomial", noise="component"),
            {"X": arms, "y": T["days"], "offset": np.log(T["hours"])},
        ),
        "student-shared": (
            regression(2, family="student_t", shared="arm"),
            {"X": arms, "y": T["score"]},
        ),
        "ppca": (bm.ProbabilisticPCA(2), {"X": P}),
        "ppca-holes": (bm.ProbabilisticPCA(2), {"X": with_holes(P)}),
        "ard": (bm.BayesianPCA(3), {"X": P}),
        "ard-holes": (bm.BayesianPCA(3, prior={"loadings": 0.7}), {"X": with_holes(P)}),
        "regression-conjugate": (regression(2, degree=2, prior=CONJUGATE_LINES), {"X": X, "y": y}),
        "experts-stated": (experts(2, noise="component", prior=STATED_EXPERTS), {"X": X, "y": y}),
        "regression-tied-stated": (
            regression(2, noise="component", prior={"sigma": bm.Prior("HalfNormal", sigma=2)}),
            {"X": z[:, None], "y": rating},
        ),
        "bernoulli-holes-stated": (
            bm.BernoulliMixture(2, prior=STATED_ITEMS),
            {"X": with_holes(B)},
        ),
        "categorical-conjugate": (
            bm.CategoricalMixture(2, prior=CONJUGATE_ITEMS),
            {"X": C, "covariates": w},
        ),
        "ppca-stated": (bm.ProbabilisticPCA(2, prior=STATED_PCA), {"X": P}),
        "ard-holes-stated": (bm.BayesianPCA(3, prior=STATED_ARD), {"X": with_holes(P)}),
    }


CASES = _table()
ONE_PER_FAMILY = [
    "bernoulli-holes",
    "categorical-holes-covariates",
    "regression-grouped",
    "experts",
    "ppca",
    "ard-holes",
]


def every_case_but_quick_for(*quick):
    """``pytest -m slow`` runs the rest."""
    cases = [pytest.param(name, marks=[] if name in quick else pytest.mark.slow) for name in CASES]
    return pytest.mark.parametrize("name", cases)


every_case = every_case_but_quick_for(
    "bernoulli-holes", "regression-grouped", "experts", "ard-holes"
)


def case(name, **options):
    model, data = CASES[name]
    return clone(model).set_params(**{"random_state": 0, "progressbar": False, **options}), data


def fitted(name, **options):
    model, data = case(name, **options)
    return model.fit(**data), data


def rows_of(data, index):
    return {
        role: value.iloc[index] if hasattr(value, "iloc") else value[index]
        for role, value in data.items()
    }


def estimates(model):
    values = np.concatenate([np.ravel(value) for value in model._fit.estimates.values()])
    return values[np.isfinite(values)]


def two_lines(rng, n):
    """Slopes of 3 and -0.5, in that order of size."""
    x = rng.uniform(0, 5, n)
    return x, np.where(rng.random(n) < 0.65, 3 * x, 20 - 0.5 * x) + rng.normal(0, 0.4, n)
