"""Measurements, mixed tables and counts against each peer, on real tables."""

import sys

import numpy as np
import pandas as pd
from common import QUIET, header, seconds
from em import flexmix_fit, stepmix, stepmix_fit, whole_fit
from peers import run_r
from sklearn.mixture import GaussianMixture
from tables import r_table

import bayes_models as bm

ML = {"method": "ml", **QUIET}


def _scikit_learn(X, size):
    """Its default tolerance stops many nats short, so it gets StepMix's number of starts and a
    tolerance of a hundredth of a nat."""
    options = {"covariance_type": "diag", "n_init": 10, "tol": 0.01 / len(X), "max_iter": 1000}
    time, model = seconds(lambda: GaussianMixture(size, **options, random_state=0).fit(X))
    return time, model.score(X) * len(X)


def _mclust(X, size):
    code = f"""go <- function() Mclust(X, {size}, "VVI", verbose = FALSE); m <- go()
    emit(median(replicate(3, seconds(go()))), m$loglik)"""
    return run_r("mclust", code, X=X)[0]


def measurements():
    diamonds = np.log(r_table("ggplot2", "diamonds")[["carat", "depth", "table", "price"]])
    weather = r_table("nycflights13", "weather")[["temp", "dewp", "humid", "pressure"]].dropna()
    for name, X, size in [
        ("faithful", bm.datasets.load_faithful(), 2),
        ("iris", bm.datasets.load_iris().select_dtypes("number"), 3),
        ("weather, 23,386 x 4", weather, 4),
        ("diamonds, 53,940 x 4", diamonds, 3),
    ]:
        peers = {
            "StepMix": stepmix_fit(X, size, "gaussian_diag"),
            "scikit-learn": lambda X=X, size=size: _scikit_learn(X, size),
            "mclust": lambda X=X, size=size: _mclust(X, size),
        }
        model = bm.Mixture(size, family="gaussian", **ML)
        whole_fit(f"Gaussian, {name}, K={size}", model, {"X": X}, peers)


def _stepmix_mixed(table, measured, size):
    """Its kinds that allow for missing cells, with a block for each item."""
    items = [name for name in table if name not in measured]
    codes = table[items].apply(lambda column: pd.factorize(column)[0])
    values = np.c_[table[measured], codes.where(codes >= 0)].astype(float)
    blocks = {"measured": {"model": "gaussian_diag_nan", "n_columns": len(measured)}}
    blocks |= {name: {"model": "categorical_nan", "n_columns": 1} for name in items}
    repeats = 3 if len(table) < 5000 else 1
    time, model = seconds(lambda: stepmix(size, blocks, n_init=10).fit(values), repeats)
    return time, model.score(values) * len(table)


def mixed():
    birds = r_table("palmerpenguins", "penguins").drop(columns=["species", "year"])
    men = r_table("AER", "CPS1988").assign(wage=lambda table: np.log(table["wage"]))
    for name, X, sizes in [("penguins", birds, [3, 5]), ("wages, 28,155 x 7", men, [3])]:
        measured = list(X.select_dtypes("number"))
        for size in sizes:
            model = bm.Mixture(size, family=dict.fromkeys(measured, "gaussian"), **ML)
            peer = {"StepMix": lambda given=(X, measured, size): _stepmix_mixed(*given)}
            whole_fit(f"Mixed, {name}, K={size}", model, {"X": X}, peer)


def counts():
    poisson, binomial = (f', model = FLXMRglm(family = "{a}")' for a in ("poisson", "binomial"))
    for name, table, formula, size in [
        ("patent", bm.datasets.load_patent(), "Patents ~ lgRD", 3),
        (
            "visits, 19,609 x 4",
            r_table("COUNT", "rwm5yr"),
            "docvis ~ age + female + educ + kids",
            3,
        ),
    ]:
        model = bm.RegressionMixture(size, family="poisson", formula=formula, **ML)
        peers = flexmix_fit(table, formula, size, poisson)
        whole_fit(f"Poisson lines, {name}, K={size}", model, {"X": table}, peers)
    visits = r_table("COUNT", "rwm5yr").assign(seen=lambda table: 1 * (table["docvis"] > 0), one=1)
    for name, table, (y, trials, terms, groups), size in [
        (
            "betablocker",
            bm.datasets.load_betablocker(),
            ("Deaths", "Total", "Treatment", "Center"),
            3,
        ),
        ("visits, 19,609 x 3", visits, ("seen", "one", "age + female + educ", "id"), 2),
    ]:
        formula = f"{y} ~ {terms} + trials({trials})"
        model = bm.RegressionMixture(size, family="binomial", formula=formula, **ML)
        peers = flexmix_fit(
            table, f"cbind({y}, {trials} - {y}) ~ {terms} | {groups}", size, binomial
        )
        data = {"X": table, "groups": table[groups]}
        whole_fit(f"Grouped binomial lines, {name}, K={size}", model, data, peers)


def main(parts=()):
    header("Work", "Peer", "Ours", "Theirs", "Ratio", "Quality, ours first", "Our peak memory")
    for part in measurements, mixed, counts:
        if not parts or part.__name__ in parts:
            part()


if __name__ == "__main__":
    main(sys.argv[1:])
