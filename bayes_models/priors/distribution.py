"""``Distribution``, as users write it."""

from dataclasses import dataclass
from numbers import Real

from bayes_models.priors.prior import Prior


@dataclass(frozen=True, init=False, repr=False)
class Distribution:
    """Any univariate PyMC distribution, as the family of a column in a ``Mixture``.

    Parameters
    ----------
    name : str
        The distribution's name in PyMC.
    **arguments : Prior or float
        Each class has its own value of an argument with a ``Prior``, whose support sets its range:
        between 0 and 1, positive, or real. A number holds an argument fixed.

    Examples
    --------
    >>> import bayes_models as bm
    >>> wide = bm.Prior("HalfNormal", sigma=100)
    >>> family = bm.Distribution("Gamma", mu=wide, sigma=wide)
    >>> model = bm.Mixture(2, family=family, random_state=0)
    >>> model.fit(bm.datasets.load_faithful()[["waiting"]]).gamma_mu_.round()
    array([[80.],
           [55.]])
    """

    name: str
    priors: dict[str, Prior]
    fixed: dict[str, float]

    def __init__(self, name: str, /, **arguments: Prior | float) -> None:
        if not isinstance(name, str):
            raise ValueError(f'A Distribution takes a name, such as "Gamma", not {name!r}.')
        priors = {key: value for key, value in arguments.items() if isinstance(value, Prior)}
        for key in arguments.keys() - priors:
            if not isinstance(arguments[key], Real):
                raise ValueError(
                    f"{key} of {name} must be a bm.Prior or a number, not {arguments[key]!r}."
                )
        if not priors:
            raise ValueError(
                f"{name} has nothing to fit. Give each of its unknown arguments a prior, as in "
                'sigma=bm.Prior("HalfNormal", sigma=10).'
            )
        fixed = {
            key: float(value) for key, value in arguments.items() if not isinstance(value, Prior)
        }
        vars(self).update(name=name, priors=dict(sorted(priors.items())), fixed=fixed)

    def __hash__(self) -> int:
        return hash((self.name, *self.priors))

    def __repr__(self) -> str:
        arguments = (f"{key}={value!r}" for key, value in (self.priors | self.fixed).items())
        return f"Distribution({', '.join([repr(self.name), *arguments])})"

    def refuse(self, reason: str) -> ValueError:
        return ValueError(f"The family {self!r} cannot be used: {reason}.")
