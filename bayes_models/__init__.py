"""Latent-variable models from Bishop's PRML: PyMC graphs, fast EM and aligned NUTS draws."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from bayes_models import datasets
    from bayes_models.families import (
        BayesianPCA,
        BernoulliMixture,
        CategoricalMixture,
        MixtureOfExperts,
        ProbabilisticPCA,
        RegressionMixture,
        load,
    )
    from bayes_models.options import ModelWarning
    from bayes_models.posterior.posterior import Posterior
    from bayes_models.selection import Selection, select

__version__ = "0.1.0"
__all__ = [
    "BayesianPCA",
    "BernoulliMixture",
    "CategoricalMixture",
    "MixtureOfExperts",
    "ModelWarning",
    "Posterior",
    "ProbabilisticPCA",
    "RegressionMixture",
    "Selection",
    "datasets",
    "load",
    "select",
]

# Names load on first use, so that ``bayes-models --help`` waits for no scientific library.
_OUTSIDE_FAMILIES = {
    "ModelWarning": "options",
    "Posterior": "posterior.posterior",
    "Selection": "selection",
    "select": "selection",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name == "datasets":
        return import_module(f"{__name__}.datasets")
    return getattr(import_module(f"{__name__}.{_OUTSIDE_FAMILIES.get(name, 'families')}"), name)


def __dir__() -> list[str]:
    return __all__
