"""The estimator that every mixture shares: from a table to a model, and on to the search."""

import copy
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Literal, Self

import numpy as np
import pandas as pd
from sklearn.utils import ClassifierTags, Tags

from bayes_models.em.climb import Climber
from bayes_models.em.search import ROUND, Restart
from bayes_models.estimators.sampling import LatentModel
from bayes_models.inference.fit import Fit, Solution
from bayes_models.inference.model import CLASS
from bayes_models.inputs.blocks import LocalBlocks
from bayes_models.inputs.data import Chunk, Data, Given
from bayes_models.inputs.predictors import Predictors
from bayes_models.inputs.source import Source, draw_rows
from bayes_models.inputs.table import Columns
from bayes_models.inputs.term_learning import learn_predictors
from bayes_models.mixture.component import Component
from bayes_models.mixture.gate import CONCENTRATION, Gate, Label, Role, SoftmaxGate
from bayes_models.mixture.labels import Relabelling
from bayes_models.mixture.model import Mixture
from bayes_models.mixture.search import search_mixture
from bayes_models.numerics.tuples import size_of
from bayes_models.posterior.posterior import Posterior
from bayes_models.predictions.class_tables import ClassTables
from bayes_models.priors.prior import split_stated
from bayes_models.support.aliases import Figure, Rng
from bayes_models.support.memory import require_memory
from bayes_models.support.options import check_choice, check_count, read_prior

# The search uses this many rows, or this many for each class, unless all rows are hardly more.
_SEARCH_ROWS, _SEARCH_ROWS_PER_CLASS, _HARDLY_MORE = 10_000, 300, 1.5
_CONCENTRATIONS = ("weights", "means", "probabilities")


class MixturePosterior(ClassTables, Posterior):
    def _shares(self) -> np.ndarray:
        return self._draws.values["weights"].mean(axis=0)

    def relabel(
        self,
        order: Sequence[Label] | None = None,
        names: Sequence[str] | None = None,
        reference: Label | None = None,
    ) -> Self:
        """A copy whose classes are ordered and named, in every table, figure, draw and file.

        Parameters
        ----------
        order : list, optional
            The classes by their present numbers or names, in the order that they are to have.
        names : list of str, optional
            In that new order.
        reference : int or str, optional
            The class that odds ratios compare with, by its new number or name. At first, class 0.
        """
        change = Relabelling.of(self._model, order, names, reference)
        return type(self)(change.fit(self._fit), change.draws(self._draws), self._blocks)


@dataclass(eq=False, repr=False)
class MixtureEstimator[P: Posterior](LatentModel[P]):
    n_components: int = 2
    _: KW_ONLY
    method: Literal["map", "ml"] = "map"
    n_init: int | None = None
    missing: Literal["raise", "drop"] = "raise"

    # scikit-learn's searches and pipelines then pass these on unasked.
    __metadata_request__fit: ClassVar = {"covariates": True, "groups": True}
    __metadata_request__score: ClassVar = __metadata_request__fit
    __metadata_request__predict_proba: ClassVar = __metadata_request__fit
    __metadata_request__predict: ClassVar = {"covariates": True}
    _prior_keys: ClassVar[tuple[str, ...]] = ()
    _gate_sd: ClassVar[float] = 2.5  # weak on standardised logits (Gelman and others 2008)

    def _components(self, source: Source, prior: dict[str, float]) -> tuple[Component, ...]:
        """``prior`` holds those of ``_prior_keys`` that the user has set."""
        raise NotImplementedError

    def _gate_terms(self, source: Source, first: Component) -> Predictors | None:
        return None if source.header.covariates is None else learn_predictors(source, "covariates")

    def _learn(self, source: Source) -> Mixture:
        check_count("n_components", self.n_components)
        check_choice("method", self.method, ["map", "ml"])
        if self.n_init is not None:
            check_count("n_init", self.n_init)
        (numbers, stated), header = split_stated(self.prior), source.header
        prior = read_prior(numbers, "weights", "gate", *self._prior_keys)
        for name in prior.keys() & _CONCENTRATIONS:
            if self.method == "map" and np.min(prior[name]) < 1:
                raise ValueError(
                    f"prior[{name!r}] is below 1, so the posterior has no mode. Raise it, or fit "
                    'with method="ml", which leaves the prior to sample_posterior.'
                )
        concentration, sd = prior.pop("weights", CONCENTRATION), prior.pop("gate", None)
        components = self._components(source, prior)
        terms = self._gate_terms(source, components[0])
        role: Role = "X" if terms and header.covariates is None else "covariates"
        kind = SoftmaxGate if terms and terms.names else Gate
        terms = terms and terms.whitened_unless(sd)
        gate = kind(int(self.n_components), concentration, terms, role, sd, self._gate_sd)
        columns = header.X.columns
        if columns.named and (used := self._inputs_to_fit(header).get("X")) is not None:
            columns = Columns(used, named=True)
        plain = Mixture(columns, gate, components, self.method, header.groups is not None)
        return plain.given(stated)

    def _solve(self, source: Source, climber: Climber, rng: Rng) -> Solution:
        _check_size(model := self._learn(source))
        _check_names(model)
        about = max(_SEARCH_ROWS, _SEARCH_ROWS_PER_CLASS * self.n_components)
        about = source.n_rows if source.n_rows <= _HARDLY_MORE * about else about
        drawn = draw_rows(source, model.code, about, model.block_rows, model.influence)
        if drawn.n_rows == 0:
            raise ValueError("No row is left to fit: all are missing or have sample_weight zero.")
        if self.init is None:
            _check_distinct_rows(model, source, drawn)
        blocks, most = model.blocks(source), np.inf if model.is_grouped else _HARDLY_MORE * about
        sample = blocks if isinstance(blocks, LocalBlocks) and len(blocks.makers) == 1 else None
        if sample is None or len(sample.makers[0]().weights) > most:
            sample = model.one_block(drawn, source.n_threads)
        model = model.informed(drawn, blocks)
        return search_mixture(model, blocks, sample, climber, rng, self.n_init, self.init)

    def _solve_coded(self, data: Data, rng: Rng) -> Solution:
        model = self._model.informed(data, block := self._model.one_block(data))
        return search_mixture(model, block, block, self._climber(), rng, self.n_init or ROUND)

    def _attributes(self, fit: Fit) -> dict[str, object]:
        restarts = pd.DataFrame(list(fit.outcome.restarts), columns=list(Restart._fields))
        own = {"restarts": restarts, "n_dropped": fit.outcome.n_dropped}
        return {**fit.estimates, **own, "class_names": fit.model.coords()[CLASS]}

    def relabel(
        self,
        order: Sequence[Label] | None = None,
        names: Sequence[str] | None = None,
        reference: Label | None = None,
    ) -> Self:
        """A fitted copy whose classes are ordered and named, in every table, figure, draw and file.

        Parameters
        ----------
        order : list, optional
            The classes by their present numbers or names, in the order that they are to have.
        names : list of str, optional
            In that new order.
        reference : int or str, optional
            The class that odds ratios compare with, by its new number or name. At first, class 0.
        """
        change, other = Relabelling.of(self._model, order, names, reference), copy.copy(self)
        other._adopt(change.fit(self._fit), self._source)
        return other

    def plot_gate(self, covariate: str | None = None) -> Figure:
        """Each component's probability against one covariate, the others at their means.

        Parameters
        ----------
        covariate : str, optional
            By default the first numeric one.
        """
        from bayes_models.mixture.plots import plot_gate

        if not isinstance(gate := self._model.gate, SoftmaxGate):
            raise ValueError(
                "The weights are constant: this model has no covariates to plot against."
            )
        check_choice("covariate", covariate, [None, *gate.terms.columns.names])
        rows = self._figure_rows(Given())
        names, logits = self._model.class_names, self._fit.params[0]
        return plot_gate(gate.terms, names, logits, rows and rows.covariates, covariate)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # scikit-learn reads the width of ``predict_proba`` from here.
        tags.classifier_tags = ClassifierTags(multi_class=self.n_components != 2)
        return tags


def _check_distinct_rows(model: Mixture, source: Source, drawn: Data) -> None:
    wanted = model.n_components

    def first_distinct(*parts: Data) -> Data:
        return Data.join(parts).distinct()[0].rows(slice(wanted))

    def in_chunk(chunk: Chunk) -> Data:
        return first_distinct(model.code(chunk).informative())

    if model.is_grouped:
        found = len(drawn.unit_weights())
    elif (found := first_distinct(drawn.rows(slice(4 * wanted))).n_rows) < wanted:
        found = source.chunks(model.block_rows).reduce(in_chunk, first_distinct).n_rows
    if found < wanted:
        units = "groups" if model.is_grouped else "distinct rows"
        raise ValueError(
            f"n_components={wanted} is above the number of {units}, {found} "
            f"(n_samples={source.n_rows}). Lower n_components."
        )


def _check_names(model: Mixture) -> None:
    names, coords = model.stored_names, model.coords()
    for each in model.parameters:
        if names.count(each.name) > 1 or (each.dim and coords[each.dim] != list(each.labels)):
            raise ValueError(f"Another component has the name or the dim of {each.name!r}.")


def _check_size(model: Mixture) -> None:
    single, n = size_of(model.sized(1).flat_start()) / 8, model.n_components
    what = f"A mixture of {n:,} components with {single:,.0f} parameters each"
    n_numbers = 8 * ROUND * n * (single + n * model.gate.n_inputs**2)
    require_memory(n_numbers, what, "Lower n_components, or use fewer columns.")
