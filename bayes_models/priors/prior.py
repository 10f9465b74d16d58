"""``Prior``, as users write it, and the entries of a variable that one is stated for."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayes_models.support.options import listing

type Pair = tuple[np.ndarray, np.ndarray]
type Stated = tuple[tuple[str, Prior], ...]  # by keys such as "sigma" or "coef[age]"


@dataclass(frozen=True, init=False, repr=False)
class Prior:
    """A PyMC distribution as a prior: in your own units, and alike for every component.

    Use it as a value in an estimator's ``prior``. The key is a variable, such as ``"sigma"``, or
    one of its terms, such as ``"coef[age]"``.

    Parameters
    ----------
    name : str
        The distribution's name in PyMC.
    **parameters : float, or one for each term
        Its arguments.

    Examples
    --------
    >>> import bayes_models as bm
    >>> tone = bm.datasets.load_tone()
    >>> prior = {"coef[stretchratio]": bm.Prior("Normal", mu=0.5, sigma=0.01)}
    >>> model = bm.RegressionMixture(1, prior=prior).fit(tone[["stretchratio"]], tone["tuned"])
    >>> model.coef_.round(2)
    array([[0.49]])
    """

    name: str
    parameters: dict[str, object]

    def __init__(self, name: str, /, **parameters: ArrayLike) -> None:
        vars(self).update(name=name, parameters=parameters)
        self.__post_init__()

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise ValueError(f'A Prior takes a name, such as "Normal", not {self.name!r}.')
        given = {key: value for key, value in self.parameters.items() if value is not None}
        for key, value in given.items():
            if isinstance(value, Mapping) or _has_labels(value):
                raise ValueError(
                    f"{key} of a {self.name} prior has labels, which a Prior does not read. Pass a "
                    "list in the order of summary(), or a key for each term, as in 'coef[age]'."
                )
            if (numbers := np.asarray(value)).dtype.kind not in "iuf" or np.isnan(numbers).any():
                raise ValueError(
                    f"{key} of a {self.name} prior must be numbers, not {value!r}. For a prior "
                    "with priors of its own, extend the graph of to_pymc."
                )
        plain = {key: np.asarray(value, float).tolist() for key, value in given.items()}
        vars(self)["parameters"] = plain

    def __hash__(self) -> int:
        return hash((self.name, *sorted(self.parameters)))

    def _arguments(self) -> list[str]:
        def number(value: object) -> str:
            is_list = isinstance(value, list)
            return f"[{', '.join(map(number, value))}]" if is_list else f"{value:.10g}"  # type: ignore[call-overload]

        return [f"{key}={number(value)}" for key, value in self.parameters.items()]

    def __repr__(self) -> str:
        return f"Prior({', '.join([repr(self.name), *self._arguments()])})"

    def __str__(self) -> str:
        return f"{self.name}({', '.join(self._arguments())})"


def _has_labels(value: object) -> bool:
    return isinstance(value, pd.Series | pd.DataFrame) and not isinstance(
        value.index, pd.RangeIndex
    )


class Statement(NamedTuple):
    """The prior of ``key`` on some ``entries`` of a parameter. They are the ``places`` among the
    ``size`` entries that the key names, since the key of a single term takes its own away."""

    key: str
    prior: Prior
    entries: np.ndarray
    places: np.ndarray
    size: int

    def refuse(self, reason: str) -> ValueError:
        return ValueError(f"prior[{self.key!r}] is {self.prior}, but {reason}.")

    def without(self, taken: Collection[int] | np.ndarray) -> Statement:
        kept = ~np.isin(self.entries, list(taken))
        return self._replace(entries=self.entries[kept], places=self.places[kept])

    def with_argument(self, name: str, value: ArrayLike) -> Statement:
        changed: dict = self.prior.parameters | {name: value}
        return self._replace(prior=Prior(self.prior.name, **changed))

    def arguments(self) -> dict[str, np.ndarray]:
        """With one value for each entry."""
        for name in self.prior.parameters:
            if self.argument(name).shape not in {(), (self.size,)}:
                several = f", or {self.size}, one for each term" * (self.size > 1)
                raise self.refuse(
                    f"{name} must be one number{several}. A prior is alike for every component; "
                    "to tell them apart, extend the graph of to_pymc"
                )
        given = self.prior.parameters.items()
        return {name: np.full(self.size, value)[self.places] for name, value in given}

    def _form(self) -> tuple[str, ...]:
        return (self.prior.name, *sorted(self.prior.parameters))

    def _positive(self, *values: np.ndarray) -> tuple[np.ndarray, ...]:
        if not all(((value > 0) & (value < np.inf)).all() for value in values):
            raise self.refuse("that is no proper distribution")
        return values

    def argument(self, name: str) -> np.ndarray:
        """As it was given; empty if it was not."""
        return np.array(self.prior.parameters.get(name, ()))

    def as_normal(self) -> Pair | None:
        """The mean, and an upper triangle whose square is the covariance; None if not normal."""
        name, *keys = self._form()
        if name == "MvNormal":
            return self._as_joint_normal()
        if name != "Normal" or set(keys) - {"mu"} not in [set(), {"sigma"}, {"tau"}]:
            return None
        given = {"mu": np.zeros(len(self.entries)), "sigma": np.ones(1)} | self.arguments()
        (spread,) = self._positive(np.full(len(self.entries), given.get("tau", given["sigma"])))
        self._positive(1 + np.abs(given["mu"]))
        return np.asarray(given["mu"]), np.diag(spread**-0.5 if "tau" in given else spread)

    def _as_joint_normal(self) -> Pair:
        given = {name: np.array(value) for name, value in self.prior.parameters.items()}
        mean, covariance = given.pop("mu", np.zeros(())), given.pop("cov", np.zeros(()))
        fits = mean.shape in {(), (self.size,)} and covariance.shape == (self.size, self.size)
        if given or not fits or not np.allclose(covariance, covariance.T):
            raise self.refuse(f"it needs mu, and a symmetric cov, for {self.size} terms")
        try:
            root = np.linalg.cholesky(covariance[np.ix_(self.places, self.places)], upper=True)
        except np.linalg.LinAlgError:
            raise self.refuse("its cov is not positive definite") from None
        self._positive(1 + np.abs(mean), np.diag(root))
        return np.full(self.size, mean)[self.places], root

    def as_beta(self) -> tuple[np.ndarray, ...] | None:
        """Its alpha and beta; None if it is no Beta."""
        if self.prior.name != "Beta":
            return None
        given = self.arguments()
        match sorted(given):
            case ["alpha", "beta"]:
                return self._positive(given["alpha"], given["beta"])
            case ["mu", "nu"]:
                count = given["nu"]
            case ["mu", "sigma"]:
                count = given["mu"] * (1 - given["mu"]) / self._positive(given["sigma"])[0] ** 2 - 1
            case _:
                return None
        return self._positive(given["mu"] * count, (1 - given["mu"]) * count, count)[:2]

    def as_gamma(self) -> tuple[np.ndarray, ...] | None:
        """Its shape and rate; None if it is no Gamma."""
        match self._form():
            case ("Gamma", "alpha", "beta"):
                return self._positive(self.arguments()["alpha"], self.arguments()["beta"])
            case ("Gamma", "mu", "sigma"):
                mean, sd = self._positive(self.arguments()["mu"], self.arguments()["sigma"])
                return (mean / sd) ** 2, mean / sd**2
            case ("Exponential", "lam"):
                return self._positive(np.ones(len(self.entries)), self.arguments()["lam"])
        return None

    def as_dirichlet(self) -> np.ndarray:
        if self._form() != ("Dirichlet", "a"):
            raise self.refuse('shares that sum to 1 take Prior("Dirichlet", a=...)')
        return self._positive(self.arguments()["a"])[0]


def statements(stated: Stated, name: str, terms: Mapping[str, np.ndarray]) -> list[Statement]:
    """Those on the variable ``name``, given the entries of each of its terms, or of "" alone."""

    def on(key: str, prior: Prior, entries: np.ndarray) -> Statement:
        return Statement(key, prior, entries, np.arange(len(entries)), len(entries))

    single, whole = [], []
    for key, prior in stated_on(stated, [name]):
        if key == name:
            whole.append(on(key, prior, np.concatenate([np.zeros(0, int), *terms.values()])))
        elif (term := key[len(name) + 1 : -1]) and term in terms and key.endswith("]"):
            single.append(on(key, prior, terms[term]))
        else:
            known = "it has none" if "" in terms else f"they are {listing(terms, 20)}"
            raise ValueError(f"prior[{key!r}] names no term of {name}: {known}.")
    taken = [entry for each in single for entry in each.entries]
    return [*(each.without(taken) for each in whole), *single]


def stated_on(stated: Iterable[tuple[str, Prior]], names: Collection[str]) -> Stated:
    return tuple((key, prior) for key, prior in stated if key.partition("[")[0] in names)


def split_stated(given: object) -> tuple[object, Stated]:
    """An estimator's ``prior`` as its numbers, and its ``Prior``s."""
    if not isinstance(given, Mapping):
        return given, ()
    numbers = {key: value for key, value in given.items() if not isinstance(value, Prior)}
    return numbers, tuple((str(key), value) for key, value in given.items() if key not in numbers)


def check_variables(stated: Stated, names: Sequence[str]) -> None:
    for key, _ in stated:
        if key.partition("[")[0] not in names:
            raise ValueError(
                f"prior[{key!r}] is a Prior, so its key must be a variable of this model "
                f"({listing(names, 20)}), or one of its terms, as in 'name[term]'."
            )
