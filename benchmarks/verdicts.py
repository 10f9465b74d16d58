"""How often each mark, warning and check fires: on true models, and on those that it is for.

python benchmarks/verdicts.py [N_DATA_SETS]
"""

import sys
import warnings

import numpy as np
from common import QUIET, header, row
from scipy import special, stats

import bayes_models as bm


def items(rng, member, n_items=6):
    high, low = rng.uniform(0.7, 0.9, n_items), rng.uniform(0.1, 0.3, n_items)
    return (rng.random((len(member), n_items)) < np.where(member[:, None], high, low)) * 1.0


def says(words, model, *data):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(*data)
    return any(words in str(each.message) for each in caught)


def survey(rng, is_wrong, skips):
    """In the wrong model, a third of the answers to item 2 copy those to item 1."""
    X = items(rng, rng.random(1000) < 0.4)
    X[:, 2] = np.where(is_wrong & (rng.random(1000) < 1 / 3), X[:, 1], X[:, 2])
    X[(X[:, 0] == 0) & skips, 1:3] = np.nan
    return X


def residuals(skips):
    def fires(rng, is_wrong):
        table = (
            bm.BernoulliMixture(2, **QUIET).fit(survey(rng, is_wrong, skips)).bivariate_residuals()
        )
        return table["residual"].max() > stats.chi2.isf(0.05 / len(table), 1)

    return fires


def is_extreme(model, *data):
    post = model.sample_posterior(*data, draws=200, chains=2)
    p_values = post.posterior_predictive(400).table["p_value"]
    return (np.minimum(p_values, 1 - p_values) < 0.005).any()


def check_of_classes(skips):
    def fires(rng, is_wrong):
        return is_extreme(bm.BernoulliMixture(2, **QUIET), survey(rng, is_wrong, skips))

    return fires


def check_of_pca(rng, is_wrong):
    X = rng.normal(size=(300, 1 + is_wrong)) @ rng.normal(size=(1 + is_wrong, 6))
    X += rng.normal(size=X.shape)
    X[X[:, 0] < 0, 1:3] = np.nan
    return is_extreme(bm.ProbabilisticPCA(1, **QUIET), X)


def separation(method):
    def fires(rng, is_wrong):
        z = rng.normal(size=(500, 1))
        member = z[:, 0] > 0.3 if is_wrong else rng.random(500) < special.expit(5 * z[:, 0] - 1.5)
        model = bm.BernoulliMixture(2, method=method, **QUIET).fit(
            items(rng, member, 10), covariates=z
        )
        return model.summary().filter(like="odds_ratio", axis=0)["note"].any()

    return fires


def surplus_class(rng, is_wrong):
    X = items(rng, rng.random(500) < 0.15, 8)
    return says("Fit fewer", bm.BernoulliMixture(2 + is_wrong, **QUIET), X)


def surplus_line(rng, is_wrong):
    x, first = rng.normal(size=200), rng.random(200) < 0.8
    y = np.where(first, x, 2 - x) + rng.normal(0, 0.7, 200)
    return says("Fit fewer", bm.RegressionMixture(2 + is_wrong, **QUIET), x, y)


def pairings(rng, is_wrong):
    """Equal shares leave open which group of one arm goes with which of the other."""
    arm, upper = rng.integers(2, size=400), rng.random(400) < (0.5 if is_wrong else 0.3)
    return arm, np.where(upper, 5 + 4 * arm, 2 * arm) + rng.normal(0, 0.5, 400)


def rival(rng, is_wrong):
    return says("rival", bm.RegressionMixture(2, **QUIET), *pairings(rng, is_wrong))


def verdict(rng, is_wrong):
    post = bm.RegressionMixture(2, **QUIET).sample_posterior(*pairings(rng, is_wrong))
    return not post.diagnose().ok


STUDIES = {
    "Largest bivariate residual, at 5% over all pairs": residuals(skips=False),
    "The same, with two items asked only after a yes": residuals(skips=True),
    "Any predictive p-value within 0.005 of an end, complete survey": check_of_classes(False),
    "The same, with the skipped items": check_of_classes(True),
    "The same for PCA that lacks a component, with skips": check_of_pca,
    "Separation against a slope of 5 per sd, map": separation("map"),
    "Separation against a slope of 5 per sd, ml": separation("ml"),
    "A class too many": surplus_class,
    "A line too many": surplus_line,
    "A rival pairing of lines, at fit": rival,
    "A rival pairing of lines, in diagnose()": verdict,
}


def main(n_data_sets=100):
    header("Check", f"False alarms, of {n_data_sets}", f"Found, of {n_data_sets}")
    for name, fires in STUDIES.items():
        counts = [
            sum(
                bool(fires(np.random.default_rng(seed), is_wrong))
                for seed in range(int(n_data_sets))
            )
            for is_wrong in (False, True)
        ]
        row(name, *counts)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*sys.argv[1:])
