"""The model families, and ``load``, which needs their table. A new family adds one line here."""

from os import PathLike
from typing import Any

from bayes_models.estimator import LatentModel
from bayes_models.families.latent_class.estimator import BernoulliMixture, CategoricalMixture
from bayes_models.families.pca.estimator import BayesianPCA, ProbabilisticPCA
from bayes_models.families.regression.estimator import MixtureOfExperts, RegressionMixture

FAMILIES: dict[str, type[LatentModel]] = {
    "bernoulli": BernoulliMixture,
    "categorical": CategoricalMixture,
    "regression": RegressionMixture,
    "experts": MixtureOfExperts,
    "ppca": ProbabilisticPCA,
    "bpca": BayesianPCA,
}


def load(path: str | PathLike[str]) -> Any:
    """Read an estimator or a ``Posterior`` that ``save`` wrote."""
    from bayes_models.storage import SavedFile

    saved = SavedFile.open(path)
    kinds = {kind.__name__: kind for kind in FAMILIES.values()}
    with saved.reading():
        kind = kinds[saved.outcome.estimator]
        fit = saved.fit(kind._family_type, kind._params_type)
        if saved.has_draws:
            return kind._posterior_type.restored(fit, saved)
        estimator = kind(**fit.outcome.options)
        estimator._adopt(fit)
        return estimator
