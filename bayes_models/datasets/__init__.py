"""Small real tables, and the simulated cases of PRML. Credits are in ``data/CREDITS.md``."""

from importlib.resources import files

import numpy as np
import pandas as pd

from bayes_models.support.options import Seed, resolve_seed

_DATA = files(__name__) / "data"


def _table(name: str) -> pd.DataFrame:
    with (_DATA / f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)


def load_carcinoma() -> pd.DataFrame:
    """118 slides rated by 7 pathologists; 1 is no carcinoma, 2 is carcinoma (Agresti 2002)."""
    return _table("carcinoma")


def load_values() -> pd.DataFrame:
    """216 answers to 4 dilemmas of role conflict (Stouffer and Toby 1951)."""
    return _table("values")


def load_whiskey() -> pd.DataFrame:
    """Purchase patterns over 21 brands, with a ``count`` of each (Edwards and Allenby 2003)."""
    return _table("whiskey")


def load_cheating() -> pd.DataFrame:
    """319 students' answers on 4 kinds of cheating, and ``GPA`` with 4 missing (Dayton 1998)."""
    return _table("cheating")


def load_gss82() -> pd.DataFrame:
    """1,202 attitudes to surveys, in 4 items of 2 or 3 levels (McCutcheon 1987)."""
    return _table("gss82")


def load_soybean() -> pd.DataFrame:
    """35 symptoms of 683 diseased plants, with missing cells (Michalski and Chilausky 1980)."""
    return _table("soybean")


def load_tone() -> pd.DataFrame:
    """150 trials in which a musician ``tuned`` a tone of a given ``stretchratio`` (Cohen 1980)."""
    return _table("tone")


def load_ethanol() -> pd.DataFrame:
    """88 engine runs: exhaust ``NO`` and the fuel's ``Equivalence`` ratio (Brinkman 1981)."""
    return _table("ethanol")


def load_penguins() -> pd.DataFrame:
    """344 birds of 3 species, with some cells missing (Gorman, Williams and Fraser 2014)."""
    return _table("penguins")


def load_faithful() -> pd.DataFrame:
    """272 ``eruptions`` of Old Faithful and the ``waiting`` for each (Azzalini and Bowman 1990)."""
    return _table("faithful")


def load_iris() -> pd.DataFrame:
    """4 measurements of 150 flowers, and their ``Species`` (Anderson 1935)."""
    return _table("iris")


def load_patent() -> pd.DataFrame:
    """70 firms' ``Patents``, log research spending ``lgRD`` and its share of sales ``RDS``."""
    return _table("patent")


def load_betablocker() -> pd.DataFrame:
    """``Deaths`` among the ``Total`` in each arm at 22 trial centres (Yusuf and others 1985)."""
    return _table("betablocker")


def load_digits() -> tuple[np.ndarray, np.ndarray]:
    """Binary pixels (1000, 784) and labels of MNIST digits 0 to 4 (LeCun, Cortes and Burges)."""
    with (_DATA / "digits.npz").open("rb") as file, np.load(file) as arrays:
        return arrays["pixels"], arrays["labels"]


def load_wine() -> pd.DataFrame:
    """13 chemical measurements of 178 wines, each standardised because their units differ."""
    from sklearn.datasets import load_wine

    table = load_wine(as_frame=True).data
    return (table - table.mean()) / table.std(ddof=0)


def make_absolute_value(
    n_samples: int = 200, noise: float = 0.1, random_state: Seed = None
) -> tuple[np.ndarray, np.ndarray]:
    """x uniform on [-1, 1], as one column, and y = |x| plus noise (PRML 14.5)."""
    rng = np.random.default_rng(resolve_seed(random_state))
    x = rng.uniform(-1, 1, n_samples)
    return x[:, None], rng.normal(np.abs(x), noise)


def make_survey(random_state: Seed = None) -> pd.DataFrame:
    """A simulated health survey of about 2,000 people in three classes.

    ``q1`` to ``q6`` are symptoms, ``age`` and ``sex`` predict the class, and ``sick_days`` and
    ``smokes`` depend on it. 100 ``town``s were drawn within 5 ``region``s, and those who have the
    first symptom were twice as likely to be asked, which ``weight`` undoes.
    """
    rng, town = np.random.default_rng(resolve_seed(random_state)), np.arange(100).repeat(30)
    age, is_female = rng.integers(18, 80, len(town)), rng.random(len(town)) < 0.5
    logits = (
        np.outer(age - 50, [0, 0.03, -0.02]) + np.outer(is_female, [0, 0, 0.7]) + [1, 0.3, -0.5]
    )
    k = (logits + rng.normal(0, 0.4, (100, 3))[town] + rng.gumbel(size=logits.shape)).argmax(axis=1)
    severity = 4 * np.array([[0] * 6, [1] * 3 + [0] * 3, [0.3] * 3 + [1] * 3])[k]
    levels = np.digitize(rng.logistic(severity), [1, 3])
    table = pd.DataFrame(levels + 1, columns=[f"q{d}" for d in range(1, 7)]).assign(
        age=age,
        sex=np.where(is_female, "female", "male"),
        sick_days=rng.poisson(np.array([3, 9, 6])[k]),
        smokes=np.where(rng.random(len(town)) < np.array([0.15, 0.2, 0.35])[k], "yes", "no"),
        town=town,
        region=town % 5,
        weight=np.where(levels[:, 0] > 0, 400.0, 800.0),
    )
    return table[rng.random(len(table)) < 400 / table["weight"]].reset_index(drop=True)


def make_low_rank(
    n_samples: int = 300,
    n_features: int = 10,
    sds: tuple[float, ...] = (1.0, 1.0, 1.0),
    noise: float = 0.5,
    random_state: Seed = None,
) -> np.ndarray:
    """Normal rows with ``sds`` in random orthogonal directions and ``noise`` in all others.

    The defaults are those of PRML figure 12.14.
    """
    rng = np.random.default_rng(resolve_seed(random_state))
    directions = np.linalg.qr(rng.normal(size=(n_features, len(sds))))[0].T
    rows = rng.normal(size=(n_samples, n_features))
    return noise * rows + (rows @ directions.T * (np.array(sds) - noise)) @ directions
