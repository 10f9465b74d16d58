"""Simulation-based calibration of the default pipeline, on label- and rotation-free quantities.

    python benchmarks/calibration.py [N_DATA_SETS] [FAMILY ...]

Parameters are drawn here with NumPy from fixed priors, so that nothing is shared with the package.
Every data set counts, whatever ``diagnose`` says of it.
"""

import sys
import warnings

import numpy as np
from arviz_stats.ecdf_utils import ecdf_pit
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
    def of_largest(values):
        return np.take_along_axis(values, v["weights"].argmax(axis=-1)[..., None], -1)[..., 0]

    return {
        "weights[0]": v["weights"].max(axis=-1),
        "sigma[0]": of_largest(v["sigma"]),
        "coef[0, x0]": of_largest(v["coef"][..., 0]),
        "intercept gap": np.ptp(v["intercept"], axis=-1),
    }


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
    "ppca": (lambda rng: factors(rng, ard=False), of_factors),
    "bpca": (lambda rng: factors(rng, ard=True), of_factors),
}


def one_data_set(simulate, quantities, seed):
    """For each quantity: the truth's rank, and whether the posterior and EM's interval cover it."""
    rng = np.random.default_rng(seed)
    model, data, truth = simulate(rng)
    post = model.set_params(random_state=seed, progressbar=False).fit(*data).sample_posterior()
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
        "Ranks within the band",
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
            # Each band is simultaneous over ranks; 95% is shared among a family's quantities.
            _, ecdf, lower, upper = ecdf_pit(ranks, 1 - 0.05 / len(runs[0]), 2000)
            inside = ((lower <= ecdf) & (ecdf <= upper)).all()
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
