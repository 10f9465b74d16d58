"""EM against each peer on the same cores, with the quality of both answers."""

import gzip
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import (
    QUIET,
    duration,
    header,
    latent_classes,
    low_rank,
    peak_megabytes,
    regressions,
    row,
    seconds,
    seconds_per_pass,
)
from peers import AbsentError, python_package, run_r
from sklearn.decomposition import PCA

import bayes_models as bm

FASHION = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")
PLAIN = {"init": {}, "accelerate": False, "tol": 0, **QUIET}


def compare(work, peer_name, ours, our_quality, peer, fit):
    """``peer`` returns its time and quality. Higher quality is better; None means not compared."""
    memory = f"{peak_megabytes(fit):.0f} MB"
    try:
        theirs, their_quality = peer()
    except AbsentError:
        return row(work, peer_name, duration(ours), "absent", "", "", memory)
    verdict = ""
    if our_quality is not None:
        ok = our_quality >= their_quality - 1e-6 * abs(their_quality)
        verdict = f"{our_quality:.7g} against {their_quality:.7g}" + ("" if ok else " (WORSE)")
    return row(
        work, peer_name, duration(ours), duration(theirs), f"{theirs / ours:.3g}x", verdict, memory
    )


def whole_fit(work, model, data, peers, quality=lambda model: model.log_likelihood_):
    def fit():
        return model.fit(**data)

    ours, _ = seconds(fit, 5)
    for name, peer in peers.items():
        compare(work, name, ours, quality(model), peer, fit)


def one_pass(work, model, data, peers):
    def fit_for(n_iter=2):
        return model.set_params(max_iter=n_iter).fit(**data)

    seconds(fit_for, 1)
    ours = seconds_per_pass(fit_for, 2, 42)
    for name, peer in peers.items():
        compare(work, name, ours, None, lambda peer=peer: (peer(), None), fit_for)


def stepmix(size, measurement="binary", **options):
    quiet = {"random_state": 0, "verbose": 0, "progress_bar": 0}
    return python_package("stepmix.stepmix").StepMix(
        size, measurement=measurement, **quiet, **options
    )


def stepmix_fit(X, size, measurement="binary"):
    def peer():
        values = np.asarray(X, float)
        time, model = seconds(
            lambda: stepmix(size, measurement, n_init=10).fit(values), 3 if values.size < 1e5 else 1
        )
        return time, model.score(values) * len(X)

    return peer


def polca_fit(X, size):
    code = f"""f <- as.formula(paste0("cbind(", paste(names(X), collapse = ","), ") ~ 1"))
    t <- seconds(m <- poLCA(f, X, {size}, nrep = 10, verbose = FALSE, calc.se = FALSE))
    emit(t, m$llik)"""
    return lambda: run_r("poLCA", code, X=pd.DataFrame(np.asarray(X) + 1).add_prefix("v"))[0]


def fashion():
    if not FASHION.exists():
        return latent_classes(60_000, 784, 10, concentration=0.5).astype(bool)
    return (
        np.frombuffer(gzip.decompress(FASHION.read_bytes()), np.uint8, offset=16).reshape(-1, 784)
        > 127
    )


def bernoulli():
    X = fashion()

    def stepmix_pass():
        values = X.astype(float)
        return seconds_per_pass(lambda n: stepmix(10, max_iter=n, abs_tol=0).fit(values), 2, 8)

    model = bm.BernoulliMixture(10, method="ml", **PLAIN)
    one_pass("Bernoulli pass, 60,000 x 784, K=10", model, {"X": X}, {"StepMix": stepmix_pass})
    for table, size in [(X[:3000, 300:480], 6), (X[:5000], 10)]:
        work = f"Bernoulli fit, {len(table):,} x {table.shape[1]}, K={size}"
        whole_fit(
            work,
            bm.BernoulliMixture(size, method="ml", **QUIET),
            {"X": table},
            {"StepMix": stepmix_fit(table, size)},
        )
    X = bm.datasets.load_carcinoma() - 1
    peers = {"StepMix": stepmix_fit(X, 3), "poLCA": polca_fit(X, 3)}
    whole_fit(
        "Bernoulli fit, carcinoma, K=3",
        bm.BernoulliMixture(3, method="ml", **QUIET),
        {"X": X},
        peers,
    )


def categorical():
    gss82 = bm.datasets.load_gss82().apply(lambda column: pd.factorize(column)[0])
    for name, X, size in [
        ("gss82", gss82, 3),
        ("20,000 x 20", latent_classes(20_000, 20, 5, 4, concentration=4), 5),
    ]:
        peers = {"StepMix": stepmix_fit(X, size, "categorical"), "poLCA": polca_fit(X, size)}
        whole_fit(
            f"Categorical fit, {name}, K={size}",
            bm.CategoricalMixture(size, method="ml", **QUIET),
            {"X": X},
            peers,
        )
    X = bm.datasets.load_cheating().dropna()
    code = """t <- seconds(m <- poLCA(cbind(LIEEXAM, LIEPAPER, FRAUD, COPYEXAM) ~ GPA, X, 2,
    nrep = 10, verbose = FALSE, calc.se = FALSE)); emit(t, m$llik)"""
    data = {"X": X.iloc[:, :4], "covariates": X["GPA"]}
    peers = {"poLCA": lambda: run_r("poLCA", code, X=X)[0]}
    whole_fit(
        "Classes on a covariate, cheating, K=2",
        bm.BernoulliMixture(method="ml", **QUIET),
        data,
        peers,
    )


def flexmix_fit(table, formula, size, more=""):
    code = f"""t <- seconds(m <- stepFlexmix({formula}, data = d, k = {size},
    nrep = 5, verbose = FALSE{more}))
    emit(t, logLik(m))"""
    return {"flexmix": lambda: run_r("flexmix", code, d=table)[0]}


def regression():
    X, y = regressions(200_000, 5, 3)
    code = """go <- function(n) median(replicate(3, seconds(flexmix(y ~ ., data = d, k = 3,
    control = list(iter.max = n, tolerance = 0, minprior = 0))))); emit((go(12) - go(2)) / 10)"""
    table, options = (
        pd.DataFrame(X).add_prefix("x").assign(y=y),
        {"noise": "component", "method": "ml"},
    )
    peers = {"flexmix": lambda: run_r("flexmix", code, d=table)[0, 0]}
    one_pass(
        "Regression pass, 200,000 x 5, K=3",
        bm.RegressionMixture(3, **options, **PLAIN),
        {"X": X, "y": y},
        peers,
    )

    X, y = regressions(20_000, 3, 3, gated=True)
    table = pd.DataFrame(X).add_prefix("x").assign(y=y)
    peers = flexmix_fit(
        table, "y ~ x0 + x1 + x2", 3, ", concomitant = FLXPmultinom(~ x0 + x1 + x2)"
    )
    whole_fit(
        "Experts fit, 20,000 x 3, K=3",
        bm.MixtureOfExperts(3, **options, **QUIET),
        {"X": X, "y": y},
        peers,
    )

    runs = bm.datasets.load_ethanol()
    peers = flexmix_fit(runs, "NO ~ Equivalence", 2, ", concomitant = FLXPmultinom(~ Equivalence)")
    whole_fit(
        "Experts fit, ethanol, K=2",
        bm.MixtureOfExperts(**options, **QUIET),
        {"X": runs["Equivalence"], "y": runs["NO"]},
        peers,
    )
    tone = bm.datasets.load_tone()
    peers = flexmix_fit(tone, "tuned ~ stretchratio", 2)
    whole_fit(
        "Regression fit, tone, K=2",
        bm.RegressionMixture(**options, **QUIET),
        {"X": tone["stretchratio"], "y": tone["tuned"]},
        peers,
    )

    rng = np.random.default_rng(0)
    subject, age = np.repeat(np.arange(1000), 6), rng.uniform(0, 4, 6000)
    curves = rng.normal(size=(3, 3))[rng.integers(3, size=1000)][subject]
    table = pd.DataFrame(
        {
            "s": subject,
            "x": age,
            "y": rng.normal((curves * age[:, None] ** [0, 1, 2]).sum(axis=1), 2),
        }
    )
    model, peers = (
        bm.RegressionMixture(3, degree=2, **options, **QUIET),
        flexmix_fit(table, "y ~ x + I(x^2) | s", 3),
    )
    whole_fit(
        "Grouped fit, 1,000 curves of 6, K=3",
        model,
        {"X": table["x"], "y": table["y"], "groups": table["s"]},
        peers,
    )


def ppca_rs_pass(X):
    """ppca-rs has no wheels for our Python, so it runs in the one named by PPCA_RS_PYTHON."""
    code = """import sys, time, numpy, ppca_rs
data = ppca_rs.Dataset(numpy.load(sys.argv[1]))
model = ppca_rs.PPCAModel.init(10, data).iterate(data)
start = time.perf_counter()
for _ in range(10): model = model.iterate(data)
print((time.perf_counter() - start) / 10)"""
    if "PPCA_RS_PYTHON" not in os.environ:
        raise AbsentError("ppca-rs")
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "X.npy"), X)
        return float(subprocess.check_output([os.environ["PPCA_RS_PYTHON"], "-c", code, path]))


def pca():
    truth, X = low_rank(10_000, 100, 10), low_rank(10_000, 100, 10, missing=0.2)

    def bpca_pass():
        kind = python_package("bpca").BPCA
        return seconds_per_pass(lambda n: kind(10, max_iter=n, tolerance=0).fit(X), 2, 6)

    peers = {"bpca": bpca_pass, "ppca-rs": lambda: ppca_rs_pass(X)}
    one_pass(
        "PCA pass, 10,000 x 100, 20% missing, M=10",
        bm.ProbabilisticPCA(10, **PLAIN),
        {"X": X},
        peers,
    )

    code = """X <- as.matrix(X); t <- seconds(m <- pca(X, method = "ppca", nPcs = 10))
    emit(t, -sqrt(mean((completeObs(m) - as.matrix(truth))[is.na(X)]^2)))"""
    peers = {"pcaMethods": lambda: run_r("pcaMethods", code, X=X, truth=truth)[0]}
    for name, model in [("PCA", bm.ProbabilisticPCA(10)), ("ARD", bm.BayesianPCA())]:
        whole_fit(
            f"{name} fit of the same (quality: -RMSE)",
            model,
            {"X": X},
            peers,
            lambda model: -np.sqrt(np.mean((model.impute(X) - truth)[np.isnan(X)] ** 2)),
        )

    full = low_rank(100_000, 200, 10)

    def minka():
        time, model = seconds(lambda: PCA("mle").fit(full))
        return time, -abs(model.n_components_ - 10)

    peers = {
        "scikit-learn": minka,
        "X'X and eigh": lambda: (seconds(lambda: np.linalg.eigh(full.T @ full), 5)[0], 0),
    }
    whole_fit(
        "ARD fit, 100,000 x 200 (quality: -rank error)",
        bm.BayesianPCA(),
        {"X": full},
        peers,
        lambda model: -abs(model.n_components_ - 10),
    )


def scaling():
    header("Default fit", "Rows", "Time", "At ten times the rows", "Input there", "Peak beyond it")
    makers = {
        "Bernoulli, 100 items, K=5": (
            bm.BernoulliMixture(5, **QUIET),
            lambda n: [latent_classes(n, 100, 5)],
        ),
        "Regression, 5 predictors, K=3": (
            bm.RegressionMixture(3, **QUIET),
            lambda n: regressions(n, 5, 3),
        ),
        "PCA, 30 columns, 20% missing, M=5": (
            bm.ProbabilisticPCA(5, **QUIET),
            lambda n: [low_rank(n, 30, 5, 0.2)],
        ),
    }
    for name, (model, make) in makers.items():
        small, large = make(200_000), make(2_000_000)
        times = [
            seconds(lambda data=data, model=model: model.fit(*data))[0] for data in (small, large)
        ]
        peak = peak_megabytes(lambda large=large, model=model: model.fit(*large))
        row(
            name,
            "200,000",
            duration(times[0]),
            f"{times[1] / times[0]:.1f}x",
            f"{sum(a.nbytes for a in large) / 1e6:.0f} MB",
            f"{peak:.0f} MB",
        )


def main(parts=()):
    header("Work", "Peer", "Ours", "Theirs", "Ratio", "Quality, ours first", "Our peak memory")
    for part in bernoulli, categorical, regression, pca, scaling:
        if not parts or part.__name__ in parts:
            part()


if __name__ == "__main__":
    main(sys.argv[1:])
