"""Smallest bulk ESS per second of the whole call, against hand-written PyMC with the same priors.

Each side runs in a new process with its imports done, first to fill the disk caches and then to be
timed. The baseline's draws are aligned for free.
"""

import json
import subprocess
import sys
import time
import warnings

import numpy as np
import nutpie  # noqa: F401  (imports are not timed)
import pymc as pm
from common import QUIET, duration, header, latent_classes, low_rank, regressions, row
from tables import r_table

import bayes_models as bm


def bernoulli_by_hand(family, X):
    X, k = np.asarray(X) - np.asarray(X).min(), family.n_components
    weights = pm.Dirichlet("weights", np.full(k, 2.0), dims="latent")
    means = pm.Beta("means", 1.5, 1.5, dims=("latent", "item"))
    by_class = pm.logp(pm.Bernoulli.dist(means), X[:, None, :]).sum(axis=-1)
    pm.Potential("likelihood", pm.math.logsumexp(pm.math.log(weights) + by_class, axis=1).sum())


def regression_by_hand(family, X, y):
    X, y, k = np.asarray(X), np.asarray(y), family.n_components
    weights = pm.Dirichlet("weights", np.full(k, 2.0), dims="latent")
    level, slopes = (
        pm.Normal("level", 0, 2.5, shape=k),
        pm.Normal("slopes", 0, 2.5, shape=(k, X.shape[1])),
    )
    precision = pm.Gamma("precision", *family.components[0].precision_prior)
    mean = level + ((X - X.mean(axis=0)) / X.std(axis=0)) @ slopes.T
    pm.NormalMixture("y", weights, mean, precision**-0.5, observed=(y - y.mean()) / y.std())
    coef = pm.Deterministic("coef", slopes * y.std() / X.std(axis=0), dims=("latent", "term"))
    pm.Deterministic("intercept", y.mean() + y.std() * level - coef @ X.mean(axis=0), dims="latent")
    pm.Deterministic("sigma", np.full(k, y.std()) * precision**-0.5, dims="latent")


def ard_by_hand(family, X):
    scale = family.scale
    shift, noise_sd = pm.Normal("shift", 0, 2.5, dims="feature"), pm.HalfNormal("noise_sd")
    column_sd = pm.HalfNormal("column_sd", dims="latent")
    W = pm.Normal("unit", dims=("feature", "latent")) * column_sd
    covariance = W @ W.T + noise_sd**2 * np.eye(X.shape[1])
    pm.MvNormal("X", shift, covariance, observed=(X - X.mean(axis=0)) / scale)
    pm.Deterministic("center", X.mean(axis=0) + scale * shift, dims="feature")
    pm.Deterministic("loadings", scale * W, dims=("feature", "latent"))
    pm.Deterministic("noise_variance", (scale * noise_sd) ** 2)
    pm.Deterministic("alpha", (scale * column_sd) ** -2, dims="latent")


def _mixed(family, by_class):
    weights = pm.Dirichlet("weights", np.full(family.n_components, 2.0), dims="latent")
    pm.Potential("likelihood", pm.math.logsumexp(pm.math.log(weights) + by_class, axis=1).sum())


def _profiles(component, X):
    means, noise = (each.prior for each in component.parameters)
    dims, X = ("latent", "measurement"), X[list(component.columns.names)].to_numpy()
    shift = pm.Normal("shift", 0, means.sd / means.scale, dims=dims)
    precision = pm.Gamma("precision", noise.shape, noise.rate, dims=dims)
    mean = pm.Deterministic("mean", means.center + means.scale * shift, dims=dims)
    sigma = pm.Deterministic("sigma", means.scale * precision**-0.5, dims=dims)
    return pm.logp(pm.Normal.dist(mean, sigma), X[:, None, :]).sum(axis=-1)


def gaussian_by_hand(family, X):
    _mixed(family, _profiles(family.components[0], X))


def penguins_by_hand(family, X):
    items, measurements = family.components
    p = pm.Beta("p", 1.5, 1.5, dims=items.parameters[0].dims["p"])
    answers = X[list(items.columns.names)].to_numpy(int)[:, None, :]
    _mixed(family, _profiles(measurements, X) + pm.logp(pm.Bernoulli.dist(p), answers).sum(axis=-1))


def poisson_by_hand(family, X, y):
    X, y, k = np.asarray(X, float), np.asarray(y), family.n_components
    level = pm.Normal("level", family.components[0].location, 2.5, shape=k)
    slopes = pm.Normal("slopes", 0, 2.5, shape=(k, X.shape[1]))
    rates = pm.math.exp(level + ((X - X.mean(axis=0)) / X.std(axis=0)) @ slopes.T)
    _mixed(family, pm.logp(pm.Poisson.dist(rates), y[:, None]))
    coef = pm.Deterministic("coef", slopes / X.std(axis=0), dims=("latent", "term"))
    pm.Deterministic("intercept", level - coef @ X.mean(axis=0), dims="latent")


def gamma_by_hand(family, X):
    mu, sigma = (
        pm.HalfNormal(f"gamma_{a}", 100, dims=("latent", "gamma")) for a in ("mu", "sigma")
    )
    cells = pm.logp(pm.Gamma.dist(mu=mu, sigma=sigma), X.to_numpy()[:, None, :])
    _mixed(family, cells.sum(axis=-1))


def _penguins():
    birds = r_table("palmerpenguins", "penguins").dropna()
    return [birds.iloc[:, 2:6].assign(male=birds.sex == "male", biscoe=birds.island == "Biscoe")]


def _columns(table, y, *predictors):
    return table[list(predictors)], table[y]


DISAGREEING = 1.05  # an R-hat above which the baseline's ESS means nothing
WIDE, ON_LINES = bm.Prior("HalfNormal", sigma=100), {"intercept": 2.5, "coef": 2.5}
MEASURED = dict.fromkeys(["flipper_length_mm", "body_mass_g"], "gaussian")
CASES = {
    "Bernoulli, carcinoma, K=3": (
        bm.BernoulliMixture(3, prior={"means": 1.5}),
        bernoulli_by_hand,
        lambda: [bm.datasets.load_carcinoma()],
    ),
    "Bernoulli, 10,000 x 12, K=3": (
        bm.BernoulliMixture(3, prior={"means": 1.5}),
        bernoulli_by_hand,
        lambda: [latent_classes(10_000, 12, 3)],
    ),
    "Regression, 500 x 2, K=3": (
        bm.RegressionMixture(3, prior={"intercept": 2.5, "coef": 2.5}),
        regression_by_hand,
        lambda: regressions(500, 2, 3),
    ),
    "Regression, 30,000 x 2, K=3": (
        bm.RegressionMixture(3, prior={"intercept": 2.5, "coef": 2.5}),
        regression_by_hand,
        lambda: regressions(30_000, 2, 3),
    ),
    "ARD PCA, 300 x 10": (
        bm.BayesianPCA(),
        ard_by_hand,
        lambda: [bm.datasets.make_low_rank(random_state=0)],
    ),
    "ARD PCA, 3,000 x 10": (bm.BayesianPCA(), ard_by_hand, lambda: [low_rank(3000, 10, 3)]),
    "Gaussian, faithful, K=2": (
        bm.Mixture(2, family="gaussian"),
        gaussian_by_hand,
        lambda: [bm.datasets.load_faithful()],
    ),
    "Gaussian, diamonds, 10,788 x 4, K=2": (
        bm.Mixture(2, family="gaussian"),
        gaussian_by_hand,
        lambda: [np.log(r_table("ggplot2", "diamonds")[["carat", "depth", "table", "price"]][::5])],
    ),
    "Mixed, penguins, K=2": (
        bm.Mixture(2, family=MEASURED, prior={"p": bm.Prior("Beta", alpha=1.5, beta=1.5)}),
        penguins_by_hand,
        _penguins,
    ),
    "Poisson lines, articles, 915 x 2, K=2": (
        bm.RegressionMixture(2, family="poisson", prior=ON_LINES),
        poisson_by_hand,
        lambda: _columns(r_table("pscl", "bioChemists"), "art", "ment", "kid5"),
    ),
    "Poisson lines, visits, 19,609 x 2, K=2": (
        bm.RegressionMixture(2, family="poisson", prior=ON_LINES),
        poisson_by_hand,
        lambda: _columns(r_table("COUNT", "rwm5yr"), "docvis", "age", "female"),
    ),
    "Gamma, faithful, K=2": (
        bm.Mixture(2, family=bm.Distribution("Gamma", mu=WIDE, sigma=WIDE)),
        gamma_by_hand,
        lambda: [bm.datasets.load_faithful()],
    ),
}


def measure(name, side, draws):
    model, by_hand, make = CASES[name]
    data, model = make(), model.set_params(**QUIET)
    short = {"draws": 10, "tune": 10} if draws == "few" else {}
    if side == "ours":
        start = time.perf_counter()
        post = model.fit(*data).sample_posterior(**short)
        elapsed = time.perf_counter() - start
    else:
        family = model.fit(*data)._fit.model
        start = time.perf_counter()
        with pm.Model(coords=family.coords()):
            by_hand(family, *data)
            idata = pm.sample(chains=4, random_seed=0, quiet=True, **short)
        elapsed = time.perf_counter() - start
        post = model.align(idata)
    table, verdict = post.compare().dropna(subset="z"), post.diagnose()
    facts = {
        "seconds": elapsed,
        "ess": verdict.min_ess_bulk,
        "r_hat": verdict.max_r_hat,
        "divergences": verdict.divergences,
    }
    return facts | {"mean": table["mean"].to_dict(), "sd": table["sd"].to_dict()}


def in_new_process(name, side):
    for draws in "few", "all":
        output = subprocess.check_output([sys.executable, __file__, "--measure", name, side, draws])
    return json.loads(output.splitlines()[-1])


def main(parts=()):
    header(
        "Case",
        "Ours",
        "ESS",
        "By hand",
        "ESS",
        "Ratio of ESS/s",
        "R-hat",
        "Divergences",
        "Largest gap in means",
    )
    ratios = []
    for name in CASES:
        if parts and not any(part in name for part in parts):
            continue
        ours, theirs = in_new_process(name, "ours"), in_new_process(name, "by hand")
        ratio = ours["ess"] / ours["seconds"] / (theirs["ess"] / theirs["seconds"])
        ratios += [ratio] * (has_mixed := theirs["r_hat"] < DISAGREEING)
        gap = max(
            abs(ours["mean"][key] - theirs["mean"][key]) / ours["sd"][key]
            for key in ours["mean"].keys() & theirs["mean"].keys()
        )
        row(
            name,
            *(
                cell
                for side in (ours, theirs)
                for cell in (duration(side["seconds"]), f"{side['ess']:,.0f}")
            ),
            f"{ratio:.3g}x" if has_mixed else "their chains disagree",
            f"{ours['r_hat']:.3f}, {theirs['r_hat']:.3f}",
            f"{ours['divergences']}, {theirs['divergences']}",
            f"{gap:.2f} sd",
        )
    print(f"\nGeometric mean: {np.exp(np.mean(np.log(ratios))):.3g}x")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        warnings.simplefilter("ignore")
        print(json.dumps(measure(*sys.argv[2:])))
    else:
        main(sys.argv[1:])
