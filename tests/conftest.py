import os

import matplotlib
import matplotlib.pyplot as plt
import pytest

import bayes_models as bm

matplotlib.use("Agg")
os.environ["MPLBACKEND"] = "Agg"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def carcinoma():
    return bm.datasets.load_carcinoma()


@pytest.fixture(scope="session")
def tone():
    table = bm.datasets.load_tone()
    return table[["stretchratio"]], table["tuned"]


@pytest.fixture(scope="session")
def carcinoma_posterior(carcinoma):
    return bm.BernoulliMixture(3, random_state=0).sample_posterior(carcinoma, progressbar=False)


@pytest.fixture(scope="session")
def tone_posterior(tone):
    return bm.RegressionMixture(2, random_state=0).sample_posterior(*tone, progressbar=False)


@pytest.fixture(scope="session")
def ard_posterior():
    X = bm.datasets.make_low_rank(random_state=0)
    return bm.BayesianPCA(random_state=0).sample_posterior(X, progressbar=False)
