"""The time of every public call, over shapes and containers that nothing was tuned on."""

import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import QUIET, duration, header, latent_classes, low_rank, regressions, row, seconds
from scipy import sparse

import bayes_models as bm


def holed(X, share):
    return np.where(np.random.default_rng(1).random(X.shape) < share, np.nan, X)


def words(X):
    return pd.DataFrame(X).add_prefix("q").map(["no", "yes"].__getitem__)


CASES = {
    "Bernoulli, 300,000 x 14, yes/no DataFrame, K=4": (
        bm.BernoulliMixture(4),
        lambda: [words(latent_classes(300_000, 14, 4))],
        True,
    ),
    "Bernoulli, 50,000 x 500, sparse, K=30": (
        bm.BernoulliMixture(30),
        lambda: [
            sparse.csr_array(latent_classes(50_000, 500, 30) & latent_classes(50_000, 500, 30))
        ],
        False,
    ),
    "Bernoulli, 20,000 x 60, 80% missing, K=5": (
        bm.BernoulliMixture(5),
        lambda: [holed(latent_classes(20_000, 60, 5), 0.8)],
        False,
    ),
    "Bernoulli, 200 x 5,000, K=3": (
        bm.BernoulliMixture(3),
        lambda: [latent_classes(200, 5000, 3)],
        False,
    ),
    "Categorical, 5,000 x 12, 5 levels, K=3": (
        bm.CategoricalMixture(3),
        lambda: [latent_classes(5000, 12, 3, 5)],
        True,
    ),
    "Regression, 1,000,000 x 3, K=4": (
        bm.RegressionMixture(4),
        lambda: regressions(1_000_000, 3, 4),
        False,
    ),
    "Regression, 5,000 x 60, K=2": (
        bm.RegressionMixture(2),
        lambda: regressions(5000, 60, 2),
        True,
    ),
    "Experts, 8,000 x 2, K=4": (
        bm.MixtureOfExperts(4),
        lambda: regressions(8000, 2, 4, gated=True),
        True,
    ),
    "ARD, 150 x 8,000": (bm.BayesianPCA(), lambda: [low_rank(150, 8000, 6)], False),
    "ARD, 30,000 x 40, 70% missing": (
        bm.BayesianPCA(),
        lambda: [low_rank(30_000, 40, 5, 0.7)],
        False,
    ),
    "PCA, 100,000 x 25, DataFrame, M=4": (
        bm.ProbabilisticPCA(4),
        lambda: [pd.DataFrame(low_rank(100_000, 25, 4))],
        True,
    ),
}


def estimator_calls(model, data, folder):
    X = data[0]
    calls = {"fit": lambda: model.fit(*data), "score": lambda: model.score_samples(*data)}
    for name in "predict", "transform", "impute", "predict_interval":
        if hasattr(model, name):
            calls[name] = lambda name=name: getattr(model, name)(X)
    return calls | {
        "report": lambda: model.report(folder / "fit.html"),
        "save": lambda: model.save(folder / "fit.nc"),
        "load": lambda: bm.load(folder / "fit.nc"),
        "summary": model.summary,
    }


def posterior_calls(post, data, folder):
    return {
        "diagnose": post.diagnose,
        "compare": post.compare,
        "idata": lambda: post.idata,
        "score": lambda: post.score_samples(*data),
        "report": lambda: post.report(folder / "post.html"),
        "save": lambda: post.save(folder / "post.nc"),
        "loo": post.loo,
    }


def timed(calls):
    return ", ".join(f"{name} {duration(seconds(call, 1)[0])}" for name, call in calls.items())


def main(parts=()):
    header("Case", "Calls, each timed once")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for case, (model, make, samples) in CASES.items():
            if parts and not any(part in case for part in parts):
                continue
            data = make()
            row(case, timed(estimator_calls(model.set_params(**QUIET), data, folder)))
            if samples:
                time, post = seconds(model.sample_posterior, 1)
                row(
                    "its posterior",
                    f"sample {duration(time)}, {timed(posterior_calls(post, data, folder))}",
                )
            plt.close("all")
        X = latent_classes(100_000, 30, 4)
        row(
            "select, K=1 to 6, 100,000 x 30",
            duration(
                seconds(
                    lambda: bm.select(bm.BernoulliMixture(**QUIET), X, n_components=range(1, 7)), 1
                )[0]
            ),
        )
        pd.DataFrame(X).add_prefix("q").to_csv(folder / "items.csv", index=False)
        commands = {
            "import and fit": [
                "-c",
                "import bayes_models as bm;"
                "bm.BernoulliMixture(3).fit(bm.datasets.load_carcinoma())",
            ],
            "--help": ["-m", "bayes_models", "--help"],
            "fit, 100,000 x 30 CSV": [
                "-m",
                "bayes_models",
                "fit",
                "bernoulli",
                "items.csv",
                "-k4",
                "--save",
                "fit.nc",
            ],
            "predict, the same": ["-m", "bayes_models", "predict", "fit.nc", "items.csv"],
        }
        calls = {
            name: lambda words=words: subprocess.check_output([sys.executable, *words], cwd=folder)
            for name, words in commands.items()
        }
        row("A new process", timed(calls))


if __name__ == "__main__":
    main(sys.argv[1:])
