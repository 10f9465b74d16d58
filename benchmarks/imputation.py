"""Default BayesianPCA against pcaMethods at its best number of components, chosen with hindsight.

python benchmarks/imputation.py [more.csv ...]
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from peers import AbsentError, run_r
from sklearn import datasets

import bayes_models as bm

SHARE_REMOVED = 0.2
_PCA_METHODS = """
holed <- as.matrix(holed); gaps <- is.na(holed)
for (q in sizes[[1]]) emit(sapply(c("ppca", "bpca"), function(method) tryCatch({
  filled <- completeObs(pca(holed, method = method, nPcs = q, verbose = FALSE))
  sqrt(mean((filled[gaps] - as.matrix(truth)[gaps])^2))
}, error = function(e) Inf)))
"""


def tables(paths):
    for name in ["iris", "wine", "diabetes", "breast_cancer"]:
        values = getattr(datasets, f"load_{name}")().data
        yield f"{name}, standardised", (values - values.mean(axis=0)) / values.std(axis=0)
        if name != "diabetes":  # it comes scaled
            yield f"{name}, raw", values
    for path in paths:
        yield Path(path).stem, pd.read_csv(path).select_dtypes(float).to_numpy()
    yield "digits, raw", datasets.load_digits().data


def with_holes(values):
    return np.where(np.random.default_rng(0).random(values.shape) < SHARE_REMOVED, np.nan, values)


def our_error(values):
    holed = with_holes(values)
    with warnings.catch_warnings(action="ignore", category=bm.ModelWarning):
        model = bm.BayesianPCA(progressbar=False).fit(holed)
    return np.sqrt(
        np.mean((model.impute(holed) - values)[np.isnan(holed)] ** 2)
    ), model.n_components_


def peer_errors(values):
    width = values.shape[1]
    sizes = np.unique(np.linspace(1, width - 1, min(width - 1, 12)).round())
    try:
        errors = run_r(
            "pcaMethods", _PCA_METHODS, holed=with_holes(values), truth=values, sizes=sizes
        )
    except AbsentError:
        return np.nan, np.nan
    return np.nanmin(errors, axis=0)


if __name__ == "__main__":
    print("| Table | RMSE | Rank | ppca | bpca | Against the better |\n|---|---|---|---|---|---|")
    for name, values in tables(sys.argv[1:]):
        (ours, rank), (ppca, bpca) = our_error(values), peer_errors(values)
        excess = ours / min(ppca, bpca) - 1
        print(
            f"| {name} | {ours:.4g} | {rank} | {ppca:.4g} | {bpca:.4g} | {excess:+.1%} |",
            flush=True,
        )
