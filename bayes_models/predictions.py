"""The base of all predictions. A point estimate is a posterior of one draw, so an estimator and
its ``Posterior`` share each method."""

import warnings
from collections.abc import Callable
from functools import partial, reduce
from itertools import batched
from typing import Any, ClassVar, cast

import numpy as np
from scipy.special import logsumexp

from bayes_models.em.climb import Params, Rows
from bayes_models.family import Family
from bayes_models.fit import Fit
from bayes_models.inputs.data import Chunk
from bayes_models.inputs.source import Source, open_source
from bayes_models.numerics.tuples import add
from bayes_models.options import ModelWarning, Seed, own_stream, resolve_seed

type PerDraw = Callable[[Params, Rows], np.ndarray]

_WHO_TAKES = {
    "groups": "groups. They apply to RegressionMixture only.",
    "covariates": "covariates. Latent classes do, and MixtureOfExperts has gate= for them.",
}


class Predictions[F: Family]:
    _vector_is_column: ClassVar[bool] = False

    @property
    def _fit(self) -> Fit:
        raise NotImplementedError

    @property
    def _family(self) -> F:
        return cast(F, self._fit.family)

    def _prediction_draws(self) -> list[Params]:
        raise NotImplementedError

    def _given(self, X: Any, **companions: Any) -> dict[str, Any]:
        """The data arguments that are given. One that would have no effect is refused."""
        given = {role: value for role, value in companions.items() if value is not None}
        if unknown := companions.keys() - Chunk._fields:
            raise TypeError(
                f"{type(self).__name__} got an unexpected keyword argument {min(unknown)!r}."
                + " The seed is called random_state." * ("seed" in min(unknown))
            )
        if X is None and given:
            raise ValueError(
                f"{min(given)} was given without X. Pass X with it, or neither for the training "
                "data as they were fitted."
            )
        if foreign := given.keys() - {"y", "sample_weight", *self._roles()}:
            raise ValueError(f"{type(self).__name__} takes no {_WHO_TAKES[min(foreign)]}")
        return given

    def _roles(self) -> tuple[str, ...]:
        """The data arguments that the model reads, beside X and ``sample_weight``."""
        return ()

    def _open(self, X: Any, **companions: Any) -> Source:
        given, n_jobs = self._given(X, **companions), getattr(self, "n_jobs", -1)
        unused = None if "y" in self._roles() else given.pop("y", None)
        source = open_source(X, n_jobs=n_jobs, vector_is_column=self._vector_is_column, **given)
        if unused is not None:
            _check_unused_y(unused, source, "covariates" in self._roles())
        return source

    def _generator(self, random_state: Seed) -> np.random.Generator:
        seed = getattr(self, "random_state", None) if random_state is None else random_state
        return own_stream(resolve_seed(seed))

    def _per_row(
        self, source: Source, function: Callable[..., np.ndarray], *shape: int, dtype: type = float
    ) -> Any:
        """Apply ``function(family, draws, chunk)`` to every chunk; lazily on Dask."""
        family = self._fit.family
        bound = partial(function, family, self._prediction_draws())
        return source.per_row(bound, family.block_rows, shape, dtype)

    def _per_cell(
        self, source: Source, function: Callable[..., np.ndarray], widths: Any, *shape: int
    ) -> Any:
        """``_per_row`` for ``widths`` outputs to a column, laid out in the order of X's columns."""
        positions = np.repeat(source.header.X.columns.locate(self._family.columns), widths)
        outputs = self._per_row(source, function, len(positions), *shape)
        return outputs[:, np.argsort(positions, kind="stable")]

    def score_samples(self, X: Any, y: Any = None, **data: Any) -> Any:
        """The log density of each row (of each group, given ``groups``), averaged over draws."""
        source = self._open(X, y=y, **data)
        if source.header.sample_weight is not None and source.header.groups is None:
            raise ValueError("A row's log density does not depend on sample_weight. Use score.")
        return self._per_row(source, log_predictive)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, **data: Any) -> float:
        """The mean log density per row. Rows with no observed cell do not count."""
        total, count = self._total_log_density(X, y=y, sample_weight=sample_weight, **data)
        return total / count

    def _total_log_density(self, X: Any, **data: Any) -> tuple[float, float]:
        family = self._fit.family
        chunks = self._open(X, **data).chunks(family.block_rows)
        total, count = chunks.reduce(partial(_totals, family, self._prediction_draws()), add)
        if count == 0:
            raise ValueError("No row is left: all are missing or have sample_weight zero.")
        return float(total), float(count)


def _check_unused_y(y: Any, source: Source, takes_covariates: bool) -> None:
    """Pipelines hand their labels to every step. Anything else in y's place was meant to count."""
    is_lazy = hasattr(y, "__dask_graph__")
    cells = y if is_lazy or hasattr(y, "shape") else np.asarray(y)
    n_axes = len(cells.shape)
    if not is_lazy and (n_axes == 0 or cells.shape[0] != source.n_rows):
        raise ValueError(
            f"The second argument is y, which this model does not use, and it does not have X's "
            f"{source.n_rows} rows. Pass options by name, as in n_components=[2, 3]."
        )
    is_measured = not is_lazy and np.asarray(cells).dtype.kind == "f" and (np.asarray(y) % 1).any()
    if n_axes > 1 or (takes_covariates and is_measured):
        advice = "To predict the classes from it, pass it as covariates=."
        warnings.warn(
            "The second argument is y, which this model ignores. "
            + (advice if takes_covariates else "Only latent classes take covariates."),
            ModelWarning,
            stacklevel=4,
        )


def average(function: PerDraw, draws: list[Params], rows: Rows) -> np.ndarray:
    return reduce(np.add, (function(params, rows) for params in draws)) / len(draws)


def log_predictive(family: Family, draws: list[Params], chunk: Chunk) -> np.ndarray:
    return _log_mean(family, draws, family.prepare(family.code(chunk)))


def _log_mean(family: Family, draws: list[Params], rows: Rows) -> np.ndarray:
    if len(draws) == 1:
        return family.pointwise(draws[0], rows)
    batches = ([family.pointwise(params, rows) for params in some] for some in batched(draws, 32))
    return logsumexp([logsumexp(batch, axis=0) for batch in batches], axis=0) - np.log(len(draws))


def _totals(family: Family, draws: list[Params], chunk: Chunk) -> np.ndarray:
    data = family.code(chunk).informative()
    weights = data.unit_weights()
    return np.array([weights @ _log_mean(family, draws, family.prepare(data)), weights.sum()])
