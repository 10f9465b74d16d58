"""Bias and coverage of design-based errors and of three-step analysis, and its speed.

python benchmarks/surveys.py [three_step] [designs] [posteriors] [stepmix] [N_DATA_SETS]

The data are drawn here with NumPy, from a population whose values are known.
"""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from common import QUIET, duration, header, row, seconds
from em import stepmix as stepmix_model
from scipy import optimize, special
from tables import r_table

import bayes_models as bm

PROB = 0.95
PATTERNS = np.array([[1] * 6, [1] * 3 + [0] * 3, [0] * 6], bool)  # as in Vermunt (2010)
INTERCEPTS, SLOPES = np.array([0, -0.1, -0.3]), np.array([0, 0.5, -0.5])
MEANS, CHANCES = np.array([1.0, 0, -0.5]), np.array([0.6, 0.4, 0.25])
_NODES, _MASSES = np.polynomial.hermite_e.hermegauss(40)
SHARES = _MASSES @ special.softmax(INTERCEPTS + _NODES[:, None] * SLOPES, axis=1) / _MASSES.sum()


def population(rng, n, sureness, clusters=None):
    """Clusters share a fifth of the variance of the predictor, the outcome and the class."""

    def normal():
        if clusters is None:
            return rng.normal(size=n)
        return 0.2**0.5 * rng.normal(size=n)[clusters] + 0.8**0.5 * rng.normal(size=n)

    z = normal()
    edges = special.softmax(INTERCEPTS + z[:, None] * SLOPES, axis=1).cumsum(axis=1)
    k = (special.ndtr(normal())[:, None] > edges[:, :-1]).sum(axis=1)
    table = pd.DataFrame(rng.random((n, 6)) < np.where(PATTERNS[k], sureness, 1 - sureness))
    return table.add_prefix("x").assign(z=z, y=MEANS[k] + normal(), b=rng.random(n) < CHANCES[k])


def sample(rng, sureness, n, design):
    """A row is five times as likely to be taken if its outcome is low and an answer is no."""
    if not design:
        return population(rng, n, sureness), {}
    clusters = np.arange(n := 2 * n) // 40 if "clusters" in design else None
    table = population(rng, n, sureness, clusters)
    chances = np.full(n, 0.5)
    if "weights" in design:
        chances = 0.18 + 0.36 * ~table["x0"].to_numpy() + 0.36 * (table["y"].to_numpy() < 0)
    kept, given = rng.random(n) < chances, {"survey_weight": 1000 / chances}
    if clusters is not None:
        given |= {"clusters": clusters, "strata": clusters % 5}
    return table[kept], {role: values[kept] for role, values in given.items()}


def one_data_set(seed, sureness, n, design, is_sampled):
    """For each quantity: its estimate, whether its interval covers, and the truth."""
    table, given = sample(np.random.default_rng(seed), sureness, n, design)
    model = bm.BernoulliMixture(3, n_init=6, random_state=seed, progressbar=False)
    model.fit(table.filter(like="x"), **given)
    order = optimize.linear_sum_assignment(PATTERNS @ (model.means_.T - 0.5), maximize=True)[1]
    result = model.relabel(order)
    result = result.sample_posterior(draws=500, chains=2) if is_sampled else result
    first = (
        result.compare(PROB).assign(estimate=lambda a: a["mean"])
        if is_sampled
        else result.summary(prob=PROB)
    )
    outcome = result.outcome_by_class(table["y"], prob=PROB)
    odds = result.regress_classes(table[["z"]], prob=PROB).table[["estimate", "lower", "upper"]]
    found = {
        "class share": (first.loc["weights[1]"], SHARES[1]),
        "item probability": (first.loc["means[0, x0]"], sureness),
        "outcome's mean": (outcome.table.iloc[1], MEANS[1]),
        "difference of means": (outcome.contrasts.iloc[0], MEANS[1] - MEANS[0]),
        "outcome's share": (
            result.outcome_by_class(table["b"], prob=PROB).table.iloc[1],
            CHANCES[1],
        ),
        "log odds ratio": (np.log(odds).iloc[0], SLOPES[1]),
    }
    rows = {
        name: (a["estimate"], a["lower"] <= b <= a["upper"], b) for name, (a, b) in found.items()
    }
    return rows, result.classification()["relative_entropy"].iloc[0]


def study(settings, n_data_sets, is_sampled=False):
    for place, (sureness, n, design) in enumerate(settings):
        one = partial(one_data_set, sureness=sureness, n=n, design=design, is_sampled=is_sampled)
        runs, entropies = zip(*map(one, range(n_data_sets)), strict=True)
        if not place:
            header("Design", "Rows", "Entropy", *(name.capitalize() for name in runs[0]))
        cells = []
        for name in runs[0]:
            estimates, covered, truth = np.array([run[name] for run in runs], float).T
            bias = (estimates - truth).mean() / estimates.std()
            cells.append(f"{bias:+.2f}, {covered.mean():.1%}")
        row(design or "simple", f"{n:,}", f"{np.mean(entropies):.2f}", *cells)


def three_step(n_data_sets):
    study([(0.9, 1000, ""), (0.8, 2000, ""), (0.75, 2000, ""), (0.75, 5000, "")], n_data_sets)


def designs(n_data_sets):
    kinds = "weights", "clusters", "weights and clusters"
    study([(0.85, 2000, kind) for kind in kinds], n_data_sets)


def posteriors(n_data_sets):
    study([(0.8, 2000, ""), (0.85, 2000, "weights and clusters")], n_data_sets // 2, True)


def stepmix(n_data_sets):
    """Real answers, with StepMix's own three steps and its bootstrap of 200 single starts."""
    table = r_table("psych", "bfi").dropna()
    X, age = (table.iloc[:, 15:25] > 3).astype(int), table[["age"]]

    def ours():
        model = bm.BernoulliMixture(3, method="ml", **QUIET).fit(X)
        return model.outcome_by_class(age).table, model.regress_classes(age).table

    def theirs(structural, correction, **own):
        options = {"n_steps": 3, "correction": correction, "n_init": 10, "structural_params": own}
        return stepmix_model(3, structural=structural, **options).fit(X, age)

    (time, (means, odds)), bch = seconds(ours), theirs("gaussian_unit", "BCH")
    order = np.argsort(-bch.weights_)
    slopes = theirs("covariate", "ML", method="newton-raphson").get_parameters()
    slopes = slopes["structural"]["beta"][order, 1]
    header("Estimate", "Ours", "StepMix")
    row(
        "Mean age",
        *(
            a.round(4)
            for a in (means["estimate"].to_numpy(), bch._sm.parameters["means"][order, 0])
        ),
    )
    row(
        "Odds ratio",
        *(a.round(5) for a in (odds["estimate"].to_numpy(), np.exp(slopes[1:] - slopes[0]))),
    )
    slow, _ = seconds(
        lambda: bch.set_params(n_init=1).bootstrap_stats(X, age, 200, progress_bar=False), 1
    )
    row("Time", duration(time), f"{duration(slow)} ({slow / time:.0f}x)")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    size = int(next(filter(str.isdecimal, sys.argv), 1000))
    named = [
        part for part in (three_step, designs, posteriors, stepmix) if part.__name__ in sys.argv
    ]
    for part in named or (three_step, designs, posteriors, stepmix):
        part(size)
