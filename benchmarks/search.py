"""How often default settings reach the best optimum or the true rank, and the bootstrap's level.

python benchmarks/search.py [real_ml] [real_map] [optima] [ranks] [bootstrap]
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
import references
from common import duration, header, latent_classes, low_rank, row
from tables import HELD_OUT

import bayes_models as bm
from bayes_models import datasets

# Two climbs that stop on one flat peak differ by up to this many nats.
SAME_HEIGHT = 0.02


def objective(model, X, sample_weight=1.0, y=None):
    """What ``plain_em`` maximises, from the fitted attributes."""
    if model.method == "ml":
        return model.log_likelihood_
    total, weights = (
        model.log_likelihood_ + np.log(model.weights_).sum(),
        pd.Series(sample_weight, X.index),
    )
    for name in X:
        counts = weights.groupby(X[name]).sum().to_numpy()
        counts = counts + 1 / len(counts)
        total += (np.log(np.asarray(model.probabilities_[str(name)])) @ counts).sum() / counts.sum()
    return total


def real_tables(method, n_seeds=20):
    """Against the best of the plain starts, which ``references.py`` records."""
    known, results = references.recorded(), {}
    for name, data, size, own_method in references.cases():
        if own_method != method:
            continue
        kind = bm.RegressionMixture if "y" in data else bm.CategoricalMixture
        start = time.process_time()
        fits = [
            kind(size, method=method, random_state=seed, n_jobs=1, progressbar=False).fit(**data)
            for seed in range(n_seeds)
        ]
        seconds = (time.process_time() - start) / n_seeds
        best = known[f"{name}, K={size}, {method}"]["best"]
        gaps = np.array([objective(fit, **data) - best for fit in fits])
        results.setdefault(name, []).append((gaps, seconds))
    header("Table", "Held out", f"Reached at K = 3 to 6, of {n_seeds}", "Worst miss", "Mean fit")
    for name, by_size in results.items():
        gaps, seconds = map(np.array, zip(*by_size, strict=True))
        hits = ", ".join(map(str, (gaps > -SAME_HEIGHT).sum(axis=1)))
        worst = f"{-gaps.min():.2f}" * bool(gaps.min() <= -SAME_HEIGHT)
        row(name, "yes" * (name in HELD_OUT), hits, worst, duration(seconds.mean()))
    gaps = np.array([gaps for by_size in results.values() for gaps, _ in by_size])
    reached, beaten = (gaps > -SAME_HEIGHT).mean(), (gaps > SAME_HEIGHT).mean()
    print(f"\nReached in {reached:.1%} of the runs, and beaten in {beaten:.1%}.")


def real_ml():
    real_tables("ml")


def real_map():
    real_tables("map")


def _of_families():
    faithful, iris = datasets.load_faithful(), datasets.load_iris().select_dtypes("number")
    for name, X, size, optima in [
        ("faithful", faithful, 2, (-1157.6800, -1147.8064)),
        ("iris", iris, 3, (-361.4255, -306.8605)),
    ]:
        for noise, best in zip(("shared", "component"), optima, strict=True):
            model = bm.Mixture(size, family="gaussian", noise=noise)
            yield f"{name}, K={size}, {noise} noise", model, {"X": X}, best
    firms, counts = {"X": datasets.load_patent()}, {"formula": "Patents ~ lgRD"}
    for name, model, best in [
        ("Poisson, K=3", bm.RegressionMixture(3, family="poisson"), -203.5332),
        ("with a gate", bm.MixtureOfExperts(3, family="poisson", gate="RDS"), -197.6750),
        ("negative binomial, K=1", bm.RegressionMixture(1, family="negative_binomial"), -207.7916),
    ]:
        yield f"patent, {name}", model.set_params(**counts), firms, best
    arms = datasets.load_betablocker()
    data = {"X": arms, "trials": arms["Total"], "groups": arms["Center"]}
    for shared, best in [(None, -158.3095), ("Treatment", -159.3605)]:
        model = bm.RegressionMixture(3, family="binomial", formula="Deaths ~ Treatment")
        name = "betablocker, K=3" + ", one effect" * bool(shared)
        yield name, model.set_params(shared=shared), data, best


def known_answers():
    whiskey, cheating = datasets.load_whiskey(), datasets.load_cheating().dropna()
    tone, ethanol = datasets.load_tone(), datasets.load_ethanol()
    classes, lines = bm.BernoulliMixture, bm.RegressionMixture
    for size, best in [(2, -317.2568), (3, -293.7050), (4, -289.2858)]:
        yield f"carcinoma, K={size}", classes(size), {"X": datasets.load_carcinoma()}, best
    yield "values, K=2", classes(2), {"X": datasets.load_values()}, -504.4677
    for size, best in enumerate([-13371.218, -13170.713, -12984.953, -12863.460], start=2):
        yield (
            f"whiskey, K={size}",
            classes(size),
            {"X": whiskey.iloc[:, :-1], "sample_weight": whiskey["count"]},
            best,
        )
    yield (
        "cheating with GPA, K=2",
        classes(2),
        {"X": cheating.iloc[:, :4], "covariates": cheating["GPA"]},
        -429.6384,
    )
    for size, best in [(2, -2783.2680), (3, -2754.5454)]:
        yield f"gss82, K={size}", bm.CategoricalMixture(size), {"X": datasets.load_gss82()}, best
    yield from _of_families()
    for noise, on_tone, on_ethanol in [
        ("shared", 107.2567, 116.0835),
        ("component", 141.1984, 122.0384),
    ]:
        yield (
            f"tone, {noise} noise",
            lines(noise=noise),
            {"X": tone["stretchratio"], "y": tone["tuned"]},
            on_tone,
        )
        yield (
            f"ethanol, {noise} noise",
            lines(noise=noise),
            {"X": ethanol["NO"], "y": ethanol["Equivalence"]},
            on_ethanol,
        )
    yield (
        "ethanol, experts",
        bm.MixtureOfExperts(noise="component"),
        {"X": ethanol["Equivalence"], "y": ethanol["NO"]},
        -33.75,
    )
    yield "digits, K=5", classes(5), {"X": datasets.load_digits()[0]}, -169757.6


def optima(n_seeds=60):
    header("Case", "Published log-likelihood", f"Reached, of {n_seeds} seeds")
    for name, model, data, best in known_answers():
        model.set_params(method="ml", progressbar=False)
        found = [
            model.set_params(random_state=seed).fit(**data).log_likelihood_
            for seed in range(n_seeds)
        ]
        row(name, best, (np.array(found) > best - 1e-3).sum())


def ranks():
    header("ARD", "Right rank, of 100 draws")
    cases = {
        "Figure 12.14, 300 x 10": (lambda seed: datasets.make_low_rank(random_state=seed), 3),
        "100 x 10": (lambda seed: low_rank(100, 10, 3, seed=seed), 3),
        "100 x 10, 20% missing": (lambda seed: low_rank(100, 10, 3, 0.2, seed), 3),
        "300 x 100, 90% missing": (lambda seed: low_rank(300, 100, 3, 0.9, seed), 3),
        "20 x 50": (lambda seed: low_rank(20, 50, 3, seed=seed), 3),
        "Pure noise, 100 x 10": (lambda seed: low_rank(100, 10, 0, seed=seed), 0),
    }
    for name, (make, rank) in cases.items():
        row(
            name, sum(bm.BayesianPCA().fit(make(seed)).n_components_ == rank for seed in range(100))
        )


def bootstrap(n_data_sets=200, true_sizes=(1, 2)):
    """With 19 replicates the test rejects at 5% only if the data beat them all."""
    header("True K", "Tested K", f"Rejected at 5%, of {n_data_sets}")
    for true_size in true_sizes:
        p_values = [
            bm.select(
                bm.BernoulliMixture(method="ml", random_state=seed, progressbar=False),
                latent_classes(300, 6, true_size, seed=seed),
                n_components=[true_size + 1],
                bootstrap=19,
            )
            .table["bootstrap_p"]
            .item()
            for seed in range(n_data_sets)
        ]
        row(true_size, true_size + 1, (np.array(p_values) <= 0.05).sum())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for study in real_ml, real_map, optima, ranks, bootstrap:
        if study.__name__ in sys.argv[1:] or not sys.argv[1:]:
            study()
