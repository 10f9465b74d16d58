"""The scikit-learn shell that both models share: its options, and fitting."""

import copy
import json
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from bayes_models.em.climb import Climber, Rows
from bayes_models.inference.fit import Fit, Outcome, Solution
from bayes_models.inference.model import ROWS_IN_A_FIGURE
from bayes_models.inputs.blocks import Blocks, single_threaded_blas
from bayes_models.inputs.data import SURVEY_ROLES, Data, Given
from bayes_models.inputs.source import Source, draw_rows
from bayes_models.inputs.survey import READ_AS_SURVEY
from bayes_models.numerics.tuples import stack
from bayes_models.predictions.base import Predictions
from bayes_models.priors.distribution import Distribution
from bayes_models.priors.prior import Prior
from bayes_models.support import options
from bayes_models.support.aliases import Rng
from bayes_models.support.options import Seed

NOT_PLAIN = "not plain data"


@dataclass(eq=False, repr=False, kw_only=True)
class Estimator(Predictions, BaseEstimator):
    """Each dataclass field is an option. ``_kinds`` lists every subclass, for ``load``."""

    prior: Mapping[str, ArrayLike | Prior] | None = None
    init: Mapping[str, ArrayLike] | None = None
    max_iter: int = 5000
    tol: float = 1e-11
    accelerate: bool = True
    random_state: Seed = None
    n_jobs: int | None = -1
    progressbar: bool = True

    _kinds: ClassVar[dict[str, type[Estimator]]] = {}
    _least_components: ClassVar[int] = 1
    __metadata_request__score: ClassVar = dict.fromkeys(Given._fields[3:7], False) | {
        "survey_weight": True
    }
    __metadata_request__fit: ClassVar = dict.fromkeys(SURVEY_ROLES, True)

    def __init_subclass__(cls, **given: object) -> None:
        super().__init_subclass__(**given)
        Estimator._kinds[_key(cls)] = cls

    def _solve(self, source: Source, climber: Climber, rng: Rng) -> Solution:
        raise NotImplementedError

    def _solve_coded(self, data: Data, rng: Rng) -> Solution:
        """Fit again to rows in this fit's own coding, such as a fold or a simulated data set."""
        raise NotImplementedError

    def _attributes(self, fit: Fit) -> dict[str, object]:
        """The fitted attributes particular to the model, without their underscore."""
        raise NotImplementedError

    def _climber(self) -> Climber:
        return Climber(self.max_iter, self.tol, self.accelerate)

    @property
    def _fit(self) -> Fit:
        check_is_fitted(self)
        return self._record

    @property
    def _may_drop(self) -> bool:
        return getattr(self, "missing", None) == "drop"

    def _prediction_draws(self) -> list:
        return [self._fit.params]

    @classmethod
    def _built_in(cls) -> type[Estimator]:
        return next(kind for kind in cls.__mro__ if _key(kind) == kind.__name__)

    def _options(self) -> dict[str, object]:
        """The options as plain JSON values, with those that a user's subclass fixes."""
        names = sorted({*self._built_in()._get_param_names(), *self._get_param_names()})
        values = {name: getattr(self, name) for name in names}
        if not isinstance(self.random_state, Integral):
            values["random_state"] = None
        return json.loads(json.dumps(values, default=_plain, skipkeys=True))

    def _copy_with(self, **given: object) -> Self:
        """Unfitted. Unlike ``set_params``, this works where a subclass does not list an option."""
        fresh = clone(self)
        vars(fresh).update(given)
        return fresh

    def _fit_to(self, given: Given) -> Self:
        options.check_count("max_iter", self.max_iter)
        if not isinstance(self.tol, Real) or not self.tol >= 0:
            raise ValueError(f"tol must be a number of at least 0, not {self.tol!r}.")
        if not isinstance(self.init, Mapping | None):
            raise ValueError(f"init must be None or a dict of starting values, not {self.init!r}.")
        options.check_choice("missing", getattr(self, "missing", "raise"), ["raise", "drop"])
        seed = options.resolve_seed(self.random_state)
        source, tally = self._open_counted(given, None)
        bar = options.progress(type(self).__name__, " passes", self.progressbar)
        with bar, single_threaded_blas():
            climber = replace(self._climber(), on_pass=bar.update)
            found = self._solve(source, climber, np.random.default_rng(seed))
        model, params = found.model, found.run.point.params
        if source.design and "sample_weight" in source.design.roles:
            found = found._replace(notes=(*found.notes, READ_AS_SURVEY))
        if tally.without_input:
            found = found._replace(notes=(*found.notes, f"{tally.words()}. They are left out."))
        outcome = Outcome.of(found, self._built_in().__name__, self._options(), seed)
        outcome = replace(
            outcome, n_dropped=tally.without_input, n_given=tally.n_given, design=source.design
        )
        if type(self) is not self._built_in():
            outcome = replace(outcome, subclass=_key(type(self)))
        estimates = {key: a[0] for key, a in model.named(stack([params]), found.blocks).items()}
        fit, source = Fit(model, params, estimates, outcome, found.rivals), source.detached()
        self._adopt(fit.with_source(source), source)
        if not outcome.converged:
            warnings.warn(outcome.why_not_converged(), ConvergenceWarning, stacklevel=3)
        for message in (*outcome.problems, *outcome.notes):
            options.warn(message, stacklevel=3)
        return self

    def _adopt(self, fit: Fit, source: Source | None = None) -> None:
        for stale in *self.__dict__.pop("_fitted_names", ()), "_second_step":
            self.__dict__.pop(stale, None)
        self._record, self._source, columns = fit, source, fit.model.columns
        self.log_likelihood_, self.converged_ = fit.outcome.log_likelihood, fit.outcome.converged
        self.history_, self.n_iter_ = np.array(fit.outcome.history), len(fit.outcome.history)
        self.n_parameters_, self.n_features_in_ = fit.model.n_parameters(), len(columns.names)
        names = {"feature_names_in": np.array(columns.names, object)} if columns.named else {}
        own = {f"{name}_": value for name, value in (self._attributes(fit) | names).items()}
        self.__dict__.update(copy.deepcopy(own), _fitted_names=list(own))

    def __getstate__(self) -> dict[str, object]:
        state = super().__getstate__()
        return state | {"_source": None, "_second_step": None} if "_source" in state else state

    def _source_or_training(self, given: Given) -> Source | None:
        check_is_fitted(self)
        self._check(given)
        return self._source if given.X is None else self._open_counted(given, self._model)[0]

    def _required_source(self, given: Given) -> Source:
        if (source := self._source_or_training(given)) is None:
            raise ValueError(
                "A loaded fit holds no training data. Pass them as to fit, or call with_data."
            )
        return source

    @property
    def _has_rows(self) -> bool:
        return self._source_or_training(Given()) is not None

    def _training_blocks(self) -> Blocks[Rows]:
        return self._model.blocks(self._required_source(Given()))

    def _training_rows(self) -> Data | None:
        return self._required_source(Given()).gather(self._model.code)

    def _check_design(self, source: Source) -> None:
        """Rows that come again without their design would silently lose it."""
        ours, theirs = self._fit.outcome.design, source.design
        if ours and (lost := ours.parts - (theirs.parts if theirs else set())):
            raise ValueError(
                f"The model was fitted with {options.listing(sorted(lost))}. Pass that too, or no "
                "data at all for the training rows."
            )

    def _figure_rows(self, given: Given) -> Data | None:
        source, model = self._source_or_training(given), self._model
        return draw_rows(source, model.code, ROWS_IN_A_FIGURE, model.block_rows) if source else None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.input_tags.sparse = "density_estimator", True
        tags.target_tags.required = "y" in self._roles
        tags.input_tags.allow_nan = "y" not in self._roles
        return tags

    def __str__(self) -> str:
        if not hasattr(self, "_record"):
            return repr(self)
        words = self._model.describe()
        lines = [f"  {line}" for line in words.model], [f"  {line}" for line in words.priors]
        return "\n".join(
            [repr(self), f"{words.title}:", *lines[0], self._fit.priors_heading(), *lines[1]]
        )

    def _repr_mimebundle_(self, **given: object) -> dict[str, str]:
        if not hasattr(self, "_record"):
            return super()._repr_mimebundle_(**given)
        from bayes_models.report.cards import fit_card

        return {"text/plain": repr(self), "text/html": fit_card(self._fit, repr(self))}

    @property
    def _repr_html_(self) -> Callable[[], str]:
        return lambda: self._repr_mimebundle_()["text/html"]


def _key(kind: type) -> str:
    is_ours = kind.__module__.startswith("bayes_models.")
    return kind.__name__ if is_ours else f"{kind.__module__}.{kind.__qualname__}"


def _plain(value: object) -> object:
    if isinstance(value, Mapping | Prior | Distribution):
        return dict(value) if isinstance(value, Mapping) else vars(value)
    is_array = hasattr(value, "__array__") or isinstance(value, range)
    return np.asarray(value).tolist() if is_array else f"{NOT_PLAIN}: {type(value).__name__}"
