"""Open what ``save`` wrote."""

from typing import cast

from bayes_models.estimators import latent_classes, pca, regressions, tables  # noqa: F401  (lists them)
from bayes_models.estimators.sampling import LatentModel
from bayes_models.posterior.posterior import Posterior
from bayes_models.support.aliases import FilePath
from bayes_models.support.options import warn


def load(path: FilePath) -> LatentModel | Posterior:
    """Read a saved estimator or ``Posterior``. No code is imported or read from the file.

    Parameters
    ----------
    path : str or Path
        The fit of a subclass of yours opens as that class, if it is defined by now.
    """
    from bayes_models.storage import file

    (fit, draws), kinds = file.load(path), cast(dict[str, type[LatentModel]], LatentModel._kinds)
    subclass, saved = fit.outcome.subclass, cast(dict, fit.outcome.given_options())
    if (kind := kinds.get(subclass) or kinds.get(fit.outcome.estimator)) is None:
        raise ValueError(f"{path} holds a {fit.outcome.estimator}, so it needs a later release.")
    if draws is not None:
        return kind._posterior_type(fit, draws, None)
    if subclass and subclass not in kinds:
        warn(f"{subclass} saved {path}, but is not defined here. It opens as {kind.__name__}.")
    estimator = kind(**{name: saved[name] for name in saved.keys() & kind._get_param_names()})
    for name in saved.keys() & kind._built_in()._get_param_names():  # a subclass may fix some
        setattr(estimator, name, saved[name])
    estimator._adopt(fit)
    return estimator
