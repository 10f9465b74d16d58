"""``Mixture``: classes behind a table whose columns have any distributions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.utils import Tags

from bayes_models.estimators.latent_classes import ClassPosterior, LatentClasses, item_attributes
from bayes_models.inference.fit import Fit
from bayes_models.inputs.families import ITEMS, declared_families, learn_families
from bayes_models.inputs.items import ItemCoding
from bayes_models.inputs.levels import Found
from bayes_models.inputs.source import Source
from bayes_models.inputs.spellings import key_of
from bayes_models.inputs.table import Columns
from bayes_models.mixture.component import Component
from bayes_models.mixture.components.categorical import Binary, Categorical
from bayes_models.mixture.components.counts import NegativeBinomial, Poisson
from bayes_models.mixture.components.custom import Custom
from bayes_models.mixture.components.measurements import Gaussian, Student
from bayes_models.mixture.components.ordinal import Ordinal
from bayes_models.mixture.components.regression import Sharing
from bayes_models.priors.distribution import Distribution
from bayes_models.support.options import check_choice, listing

type Family = str | Distribution

_MEASUREMENTS = {"gaussian": Gaussian, "student_t": Student}
_COUNTS: dict[str, type[Poisson | NegativeBinomial]] = {
    "poisson": Poisson,
    "negative_binomial": NegativeBinomial,
}
FAMILIES = (*ITEMS, *_MEASUREMENTS, *_COUNTS)


@dataclass(eq=False, repr=False, kw_only=True)
class Mixture(LatentClasses[ClassPosterior]):
    """K classes behind items, scales, counts and measurements, independent within a class.

    p(x) = sum_k weights_k prod_d family_d(x_d | the parameters of class k)

    Parameters
    ----------
    family : str, Distribution, or a dict of them by column, optional
        "bernoulli", "categorical", "ordinal", "gaussian", "student_t", "poisson" or
        "negative_binomial". Other columns go by their type: two values are Bernoulli, an ordered
        categorical is ordinal, text is categorical, and numbers with fractions are Gaussian. Whole
        numbers with more than two values must be declared.
    noise : {"component", "shared"}
        Whether each class has its own spread of a Gaussian or Student-t column.
    prior, init : dict, optional
        By the names of the variables below. ``weights`` and ``gate`` are as for
        ``BernoulliMixture``.
    n_components, method, n_init, missing
    max_iter, tol, accelerate, random_state, n_jobs, progressbar
        As for ``BernoulliMixture``, whose other attributes it also has.

    Attributes
    ----------
    families_ : dict
        The family of each column.
    means_ : ndarray of shape (K, D)
        Each column's mean in each class. For a Bernoulli column that is the probability of its
        second value, for an ordinal one of words the mean level number, and for a categorical NaN.
    p_, probabilities_, cutpoints_, shift_
        The variables of Bernoulli, categorical and ordinal columns,
    mean_, sigma_, location_, scale_, nu_
        of Gaussian and Student-t columns,
    rate_, mu_, shape_
        and of Poisson and negative binomial ones. A ``Distribution`` gives names like
        ``gamma_alpha_``. ``summary()`` labels them all.

    Examples
    --------
    >>> import bayes_models as bm
    >>> model = bm.Mixture(2, family="gaussian", random_state=0)
    >>> model.fit(bm.datasets.load_faithful()).means_.round(1)
    array([[ 4.3, 80. ],
           [ 2. , 54.5]])
    """

    family: Family | Mapping[str | int, Family] | None = None
    noise: Sharing = "component"

    def _components(self, source: Source, prior: dict[str, float]) -> tuple[Component, ...]:
        check_choice("noise", self.noise, ["shared", "component"])
        declared = declared_families(self.family, X := source.header.X)
        for each in declared.values():
            if not isinstance(each, Distribution):
                check_choice("family, unless it is a bm.Distribution,", each, FAMILIES)
        families, found = learn_families(source, declared)
        if "ordinal" in families.values():  # one level has no order
            alone = (name for name in found if len(found[name].cells) < 2)
            families |= {name: "categorical" for name in alone if families[name] == "ordinal"}
        components, uses = list[Component](), Counter[str]()
        # In a fixed order, so that tables of the same families share one compiled sampler.
        for family in dict.fromkeys([*FAMILIES, *families.values()]):
            names = tuple(name for name, own in families.items() if own == family)
            columns = Columns(names, X.columns.named)
            if isinstance(family, Distribution):
                uses[label := family.name.lower()] += 1
                label += str(uses[label]) * (uses[label] > 1)
                components.append(Custom.learn(source, columns, family, label))
            elif names and family in _MEASUREMENTS:
                components.append(_MEASUREMENTS[family].learn(source, columns, self.noise))
            elif names and family in _COUNTS:
                components.append(_COUNTS[family].learn(source, columns))
            elif names:
                components.append(_items(source, str(family), columns, [found[a] for a in names]))
        return tuple(components)

    def _attributes(self, fit: Fit) -> dict[str, object]:
        model, families, means = self._model, dict[str, Family](), []
        for each, span, _ in model.each_component(model.components):
            family = each.distribution if isinstance(each, Custom) else each.kind
            families |= dict.fromkeys(each.outcomes, "bernoulli" if family == "binary" else family)
            means.append(each.averages(fit.params[span]))
        own: dict[str, object] = {
            "families": {name: families[name] for name in model.columns.names},
            "means": np.hstack(means)[:, model.outcome_order],
        }
        return super()._attributes(fit) | item_attributes(fit) | own

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = self.family is None
        return tags


def _items(source: Source, family: str, columns: Columns, found: Sequence[Found]) -> Categorical:
    names, found = columns.names, list(found)
    if family == "bernoulli":
        return Binary(columns, ItemCoding.of_own_pairs(names, found))
    coding = ItemCoding.of(names, found, binary=False)
    coding.check_are_items(source, names, found, as_declared=family == "ordinal")
    if family == "categorical":
        return Categorical(columns, coding)
    for name, own, levels in zip(names, found, coding.levels, strict=True):
        has_words = any(isinstance(key_of(level), str) for level in levels)
        if has_words and len(levels) > 2 and not own.is_chosen:
            raise ValueError(
                f"Column {name!r} is to be ordinal, but the order of {listing(levels)} is not "
                "known. Make it an ordered pandas categorical, or write the levels as numbers."
            )
    return Ordinal(columns, coding)
