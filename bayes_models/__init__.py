"""Latent-variable models from Bishop's PRML: PyMC graphs, fast EM and aligned NUTS draws."""

from importlib import import_module
from typing import TYPE_CHECKING

from bayes_models.support.compile_folder import lend_folder_if_home_is_read_only
from bayes_models.support.version import __version__ as __version__

if TYPE_CHECKING:
    from bayes_models import datasets
    from bayes_models.estimators.latent_classes import BernoulliMixture, CategoricalMixture
    from bayes_models.estimators.loading import load
    from bayes_models.estimators.pca import BayesianPCA, ProbabilisticPCA
    from bayes_models.estimators.regressions import MixtureOfExperts, RegressionMixture
    from bayes_models.estimators.selection import Selection, select
    from bayes_models.estimators.tables import Mixture
    from bayes_models.files.table import read_table
    from bayes_models.posterior.posterior import Posterior
    from bayes_models.priors.distribution import Distribution
    from bayes_models.priors.prior import Prior
    from bayes_models.support.options import ModelWarning

lend_folder_if_home_is_read_only()

__all__ = [
    "BayesianPCA",
    "BernoulliMixture",
    "CategoricalMixture",
    "Distribution",
    "Mixture",
    "MixtureOfExperts",
    "ModelWarning",
    "Posterior",
    "Prior",
    "ProbabilisticPCA",
    "RegressionMixture",
    "Selection",
    "datasets",
    "load",
    "read_table",
    "select",
]

# Names load on first use, so that ``bayes-models --help`` waits for no scientific library.
_MODULES = {
    "estimators.latent_classes": ("BernoulliMixture", "CategoricalMixture"),
    "estimators.regressions": ("RegressionMixture", "MixtureOfExperts"),
    "estimators.pca": ("ProbabilisticPCA", "BayesianPCA"),
    "estimators.loading": ("load",),
    "estimators.selection": ("select", "Selection"),
    "estimators.tables": ("Mixture",),
    "files.table": ("read_table",),
    "posterior.posterior": ("Posterior",),
    "priors.distribution": ("Distribution",),
    "priors.prior": ("Prior",),
    "support.options": ("ModelWarning",),
}


def __getattr__(name: str) -> object:
    if name == "datasets":
        return import_module(f"{__name__}.datasets")
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
