"""Simulation-based calibration of the default pipeline, on label- and rotation-free quantities.

    python benchmarks/calibration.py [N_DATA_SETS] [FAMILY ...]

Parameters are drawn here with NumPy from fixed priors, so that nothing is shared with the package.
Every data set counts, whatever ``diagnose`` says of it.
"""

import sys
import warnings
from functools import partial

import numpy as np
from arviz_stats.base import array_stats
from common import header, row
from scipy import special

import bayes_models as bm

PROB, Z = 0.89, 1.598
N_RANKED_DRAWS = 199
LINES_PRIOR = {
    "location": 0,
    "scale": 1,
    "noise": 0.5,
    "noise_count": 6,
    "intercept": 2.5,
    "coef": 2.5,
    "gate": 2,
}
PCA_PRIOR = {"location": 0, "scale": 1, "center": 1, "loadings": 1, "noise": 1}


def pick(probabilities, rng):
    return (rng.random((*probabilities.shape[:-1], 1)) > probabilities.cumsum(axis=-1)).sum(axis=-1)


def bernoulli(rng):
    truth = {"weights": rng.dirichlet([2, 2]), "means": rng.beta(1.5, 1.5, (2, 10))}
    X = rng.random((300, 10)) < truth["means"][rng.choice(2, 300, p=truth["weights"])]
    model = bm.BernoulliMixture(2, prior={"means": 1.5})
    return model, [np.where(rng.random(X.shape) < 0.1, np.nan, X)], truth


def categorical(rng):
    weights, tables = rng.dirichlet([2, 2]), rng.dirichlet([3, 3, 3], (2, 10))
    X = pick(tables[rng.choice(2, 400, p=weights)], rng)
    model = bm.CategoricalMixture(2, prior={"probabilities": 3})
    return model, [X], {"weights": weights, "probabilities": tables.reshape(2, -1)}


def of_classes(v):
    weights, p = v["weights"], v.get("means", v.get("probabilities"))
    return {
        "weights[0]": weights.max(axis=-1),
        "P(first response)": (weights * p[..., 0]).sum(axis=-1),
        "P(first and last)": (weights * p[..., 0] * p[..., -1]).sum(axis=-1),
        "class gap": np.abs(p[..., 0, 1] - p[..., 1, 1]),
    }


def lines(rng, gated):
    x = rng.normal(size=200)
    x = (x - x.mean()) / x.std()
    shape, rate = 1 + 6 / 2, 6 * 0.5**2 / 2
    truth = {"intercept": rng.normal(0, 2.5, 2), "coef": rng.normal(0, 2.5, (2, 1))}
    truth["sigma"] = np.resize(rng.gamma(shape, 1 / rate, 1 + gated) ** -0.5, 2)
    if gated:
        logits = rng.normal(0, 2, (2, 2))
        shares = special.softmax(logits[0] + x[:, None] * logits[1], axis=1)
        model = bm.MixtureOfExperts(2, noise="component", prior=LINES_PRIOR)
    else:
        shares, model = (
            np.tile(rng.dirichlet([2, 2]), (200, 1)),
            bm.RegressionMixture(2, prior=LINES_PRIOR),
        )
    k = pick(shares, rng)
    y = rng.normal(truth["intercept"][k] + truth["coef"][k, 0] * x, truth["sigma"][k])
    return model, [x, y], truth | {"weights": shares.mean(axis=0)}


def of_lines(v):
    gap = np.ptp(v["intercept"], axis=-1)
    return of_largest("sigma[0]", "coef[0, x0]")(v) | {"intercept gap": gap}


def _normal(sd):
    return bm.Prior("Normal", mu=0, sigma=sd)


def _gamma(shape, rate):
    return bm.Prior("Gamma", alpha=shape, beta=rate)


def _two_classes(rng, n_rows):
    weights = rng.dirichlet([2, 2])
    return {"weights": weights}, rng.choice(2, n_rows, p=weights)


def _with_holes(rng, *parts):
    X = np.hstack(parts).astype(float)
    return [np.where(rng.random(X.shape) < 0.1, np.nan, X)]


def mixed(rng):
    """Three columns each: Gaussian, Poisson and ordinal."""
    (truth, k), size = _two_classes(rng, 200), (2, 3)
    truth |= {"mean": rng.normal(0, 2, size), "sigma": rng.gamma(8, 1 / 8, size)}
    truth |= {"rate": rng.gamma(3, 2, size), "shift": rng.normal(size=3) * [[1], [-1]] / 2**0.5}
    cuts = special.logit(rng.dirichlet([8] * 4, 3).cumsum(axis=1)[:, :-1])
    ranks = (rng.logistic(truth["shift"][k])[..., None] > cuts).sum(axis=-1)
    cells = rng.normal(truth["mean"][k], truth["sigma"][k]), rng.poisson(truth["rate"][k]), ranks
    prior = {"mean": _normal(2), "sigma": _gamma(8, 8), "rate": _gamma(3, 0.5), "shift": _normal(1)}
    prior |= {"cutpoints": bm.Prior("Dirichlet", a=8)}
    family = dict(enumerate(np.repeat(["gaussian", "poisson", "ordinal"], 3).tolist()))
    return bm.Mixture(2, family=family, prior=prior), _with_holes(rng, *cells), truth


def heavy(rng):
    """Three columns each: Student-t and negative binomial."""
    (truth, k), size = _two_classes(rng, 200), (2, 3)
    truth |= {"location": rng.normal(0, 3, size), "scale": rng.gamma(8, 1 / 8, size)}
    truth |= {"nu": rng.gamma(4, 2, size), "mu": rng.gamma(3, 3, size)}
    truth |= {"shape": rng.gamma(4, 1, size)}
    own = {name: value[k] for name, value in truth.items()}
    tails = own["location"] + own["scale"] * rng.standard_t(own["nu"])
    counts = rng.poisson(rng.gamma(own["shape"], own["mu"] / own["shape"]))
    prior = {"location": _normal(3), "scale": _gamma(8, 8), "nu": _gamma(4, 0.5)}
    prior |= {"mu": _gamma(3, 1 / 3), "shape": _gamma(4, 1)}
    family = dict(enumerate(np.repeat(["student_t", "negative_binomial"], 3).tolist()))
    return bm.Mixture(2, family=family, prior=prior), _with_holes(rng, tails, counts), truth


def distribution(rng):
    """Four Gamma columns."""
    truth, k = _two_classes(rng, 150)
    truth |= {"gamma_alpha": rng.gamma(3, 3, (2, 4)), "gamma_beta": rng.gamma(4, 0.5, (2, 4))}
    X = rng.gamma(truth["gamma_alpha"][k], 1 / truth["gamma_beta"][k])
    family = bm.Distribution("Gamma", alpha=_gamma(3, 1 / 3), beta=_gamma(4, 2))
    return bm.Mixture(2, family=family), [X], truth


def responses(rng, family):
    """Forty subjects of five rows, and one slope for both classes."""
    (truth, k), x = _two_classes(rng, 40), rng.uniform(-1, 1, 200)
    truth |= {"intercept": rng.normal(1, 1.5, 2), "coef": np.full((2, 1), rng.normal())}
    prior = {"intercept": bm.Prior("Normal", mu=1, sigma=1.5), "coef": _normal(1)}
    line, data = truth["intercept"][k].repeat(5) + truth["coef"][0] * x, {}
    if family == "binomial":
        y, data = rng.binomial(10, special.expit(line)), {"trials": 10}
    elif family == "poisson":
        y = rng.poisson(np.exp(line))
    elif family == "negative_binomial":
        truth["shape"], prior["shape"] = np.full(2, shape := rng.gamma(4)), _gamma(4, 1)
        y = rng.poisson(rng.gamma(shape, np.exp(line) / shape))
    else:
        truth["nu"], prior["nu"] = np.full(2, nu := rng.gamma(4, 2)), _gamma(4, 0.5)
        prior["sigma"] = _gamma(8, 8)
        y = line + rng.gamma(8, 1 / 8) * rng.standard_t(nu, 200)
    model = bm.RegressionMixture(2, family=family, shared="x0", prior=prior)
    return model, data | {"X": x, "y": y, "groups": np.arange(40).repeat(5)}, truth


def of_largest(*labels):
    """The first entry of some variables, in the largest class."""

    def quantities(v):
        found, largest = {"weights[0]": v["weights"].max(axis=-1)}, v["weights"].argmax(axis=-1)
        for label in labels:
            values = v[label.partition("[")[0]].reshape(*v["weights"].shape, -1)[..., 0]
            found[label] = np.take_along_axis(values, largest[..., None], -1)[..., 0]
        return found

    return quantities


def factors(rng, ard):
    size = 3 if ard else 2
    W = rng.normal(size=(6, size)) * (np.abs(rng.normal(size=size)) if ard else 1)
    truth = {
        "center": rng.normal(size=6),
        "loadings": W,
        "noise_variance": np.array(rng.normal() ** 2),
    }
    X = rng.normal(
        truth["center"] + rng.normal(size=(80, size)) @ W.T, np.sqrt(truth["noise_variance"])
    )
    if ard:
        return bm.BayesianPCA(size, prior=PCA_PRIOR), [X], truth
    return (
        bm.ProbabilisticPCA(size, prior=PCA_PRIOR),
        [np.where(rng.random(X.shape) < 0.1, np.nan, X)],
        truth,
    )


def of_factors(v):
    covariance = v["loadings"] @ v["loadings"].mT
    return {
        "noise_variance": v["noise_variance"],
        "explained_variance[0]": np.linalg.eigvalsh(covariance)[..., -1] + v["noise_variance"],
        "center[x0]": v["center"][..., 0],
        "covariance": covariance[..., 0, 1],
    }


FAMILIES = {
    "bernoulli": (bernoulli, of_classes),
    "categorical": (categorical, of_classes),
    "regression": (lambda rng: lines(rng, gated=False), of_lines),
    "experts": (lambda rng: lines(rng, gated=True), of_lines),
    "mixed": (mixed, of_largest("mean[0, x0]", "sigma[0, x0]", "rate[0, x3]", "shift[0, x6]")),
    "heavy": (heavy, of_largest("location[0, x0]", "nu[0, x0]", "mu[0, x3]", "shape[0, x3]")),
    "distribution": (distribution, of_largest("gamma_alpha[0, x0]", "gamma_beta[0, x0]")),
    **{
        name: (partial(responses, family=name), of_largest("intercept[0]", "coef[0, x0]", *more))
        for name, *more in [
            ["poisson"],
            ["binomial"],
            ["negative_binomial", "shape[0]"],
            ["student_t", "nu[0]"],
        ]
    },
    "ppca": (lambda rng: factors(rng, ard=False), of_factors),
    "bpca": (lambda rng: factors(rng, ard=True), of_factors),
}


def one_data_set(simulate, quantities, seed):
    """For each quantity: the truth's rank, and whether the posterior and EM's interval cover it."""
    rng = np.random.default_rng(seed)
    model, data, truth = simulate(rng)
    data = data if isinstance(data, dict) else dict(zip("Xy", data, strict=False))
    post = model.set_params(random_state=seed, progressbar=False).fit(**data).sample_posterior()
    posterior, summary = post.to_idata([]).posterior, model.summary()
    draws = quantities({name: np.concatenate(posterior[name].to_numpy()) for name in truth})
    results = {}
    for name, value in quantities(truth).items():
        thinned = draws[name][np.linspace(0, len(draws[name]) - 1, N_RANKED_DRAWS).astype(int)]
        low, high = np.quantile(draws[name], [0.5 - PROB / 2, 0.5 + PROB / 2])
        by_em = np.nan
        if name in summary.index:
            by_em = abs(summary.loc[name, "estimate"] - value) < Z * summary.loc[name, "se"]
        results[name] = (
            ((thinned < value).sum() + rng.random()) / (N_RANKED_DRAWS + 1),
            low < value < high,
            by_em,
        )
    return results, post.diagnose().ok


def main(n_data_sets=250, *names):
    header(
        "Family",
        "Quantity",
        "Uniform ranks",
        "Posterior covers",
        "EM covers",
        "diagnose() ok",
    )
    for name in names or FAMILIES:
        runs, oks = zip(
            *(one_data_set(*FAMILIES[name], seed) for seed in range(int(n_data_sets))), strict=True
        )
        for quantity in runs[0]:
            ranks, covered, by_em = np.array([run[quantity] for run in runs], float).T
            # The level of 5% is shared among a family's quantities.
            inside = array_stats.uniformity_test(ranks)[0] > 0.05 / len(runs[0])
            em = "" if np.isnan(by_em).all() else f"{np.nanmean(by_em):.1%}"
            row(
                name,
                quantity,
                "yes" if inside else "NO",
                f"{covered.mean():.1%}",
                em,
                f"{np.mean(oks):.0%}",
            )


if __name__ == "__main__":
    warnings.simplefilter("ignore", bm.ModelWarning)
    main(*sys.argv[1:])
