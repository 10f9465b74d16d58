"""The base of all predictions. A point estimate is a posterior of one draw."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import batched
from typing import ClassVar, cast

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bayes_models.em.climb import Params, Rows
from bayes_models.inference.fit import Fit
from bayes_models.inference.model import Model, Section
from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.data import SURVEY_ROLES, Chunk, Data, Given
from bayes_models.inputs.gaps import Gaps, Tally
from bayes_models.inputs.source import LocalSource, PerRow, Source, in_memory
from bayes_models.inputs.survey import with_design
from bayes_models.inputs.table import TableLike, as_column, fill_cells
from bayes_models.numerics.tuples import add
from bayes_models.support.options import Seed, own_stream, resolve_seed, warn

_BATCH = 32  # draws at a time, which bounds the memory of their densities


class Predictions[M: Model, P: Params]:
    """Arrays that are returned are lazy if X is a Dask collection."""

    _roles: ClassVar[tuple[str, ...]] = ()  # the data arguments beside X and sample_weight

    @property
    def _fit(self) -> Fit:
        raise NotImplementedError

    @property
    def _model(self) -> M:
        return cast(M, self._fit.model)

    def _prediction_draws(self) -> list[P]:
        raise NotImplementedError

    @property
    def _has_rows(self) -> bool:
        """Whether the training data are at hand, for the two methods below."""
        raise NotImplementedError

    def _training_blocks(self) -> Blocks[Rows]:
        raise NotImplementedError

    def _training_rows(self) -> Data | None:
        """None if they are on Dask."""
        raise NotImplementedError

    def _sections(self) -> list[Section]:
        """What the model adds to a report."""
        return []

    def _tables(self) -> dict[str, pd.DataFrame]:
        """What the command line writes beside the estimates."""
        return {}

    def _prediction_table(self, given: Given) -> pd.DataFrame:
        """What the command line writes."""
        raise NotImplementedError

    def _check(self, given: Given) -> None:
        """Refuse a data argument that would have no effect."""
        if (roles := given.companions().keys()) and given.X is None:
            raise ValueError(
                f"{min(roles)} was given without X. Pass X with it, or neither for the training "
                "data as they were fitted."
            )
        if foreign := roles - {"y", "sample_weight", *SURVEY_ROLES, *self._roles}:
            others = "regressions" if min(foreign) in ("offset", "trials") else "mixtures"
            raise ValueError(f"{type(self).__name__} takes no {min(foreign)}. Only {others} do.")

    def _completed(self, given: Given) -> Given:
        """With any data arguments that the fit finds within X."""
        return given

    def _inputs_to_fit(self, header: Chunk) -> dict[str, tuple[str, ...]]:
        """The columns of those data arguments that a fit would not use whole."""
        return {}

    def _open(self, given: Given, is_complete: bool = False) -> Source:
        self._check(given)
        given = given if is_complete else self._completed(given)
        source: Source
        needs_y = "y" in self._roles
        used = given if needs_y else given._replace(y=None)
        if hasattr(given.X, "__dask_graph__"):
            from bayes_models.inputs.dask_source import LazySource

            source = LazySource.open(used, needs_y)
        else:
            source = LocalSource.open(used, needs_y, getattr(self, "n_jobs", -1))
        if given.y is not None and not needs_y:
            _check_unused_y(given.y, source, "covariates" in self._roles)
        return source

    @property
    def _may_drop(self) -> bool:
        return self._fit.outcome.options.get("missing") == "drop"

    def _gaps(self, names: dict[str, tuple[str, ...]]) -> Gaps:
        roles = ["X", "covariates", "offset", "trials"] if "y" in self._roles else ["covariates"]
        return Gaps({role: names.get(role) for role in roles})

    def _open_counted(self, given: Given, model: Model | None) -> tuple[Source, Tally]:
        """The rows that count in a likelihood; without a ``model``, in that of a new fit."""
        source = self._open(given, is_complete=model is None)
        names = model.data_columns() if model else self._inputs_to_fit(source.header)
        counted, tally = self._gaps(names).left_out(source, self._may_drop)
        return with_design(source, counted), tally._replace(n_given=source.n_rows)

    def _new_rows(self, model: Model, given: Given, no_y: float) -> Data:
        """All of them, coded and labelled. ``no_y`` stands for a y that is not given."""
        if hasattr(given.X, "__dask_graph__"):
            in_memory(None, "This")
        chunk = self._open(given).header
        lacks_y = "y" in self._roles and (chunk.y is None or not np.isnan(no_y))
        data = model.code(any_y(chunk) if lacks_y else chunk).labelled(chunk)
        if lacks_y:
            return data._replace(
                parts=tuple(a._replace(values=np.full(a.values.shape, no_y)) for a in data.parts)
            )
        return data

    def _generator(self, random_state: Seed) -> np.random.Generator:
        seed = getattr(self, "random_state", None) if random_state is None else random_state
        return own_stream(resolve_seed(seed))

    def _bound[T](self, function: Callable[..., T]) -> Callable[[Chunk], T]:
        return partial(function, self._model, self._prediction_draws())

    def _per_row(self, given: Given, function: Callable, *shape: int) -> np.ndarray:
        """Apply ``function(model, draws, chunk)`` to every chunk."""
        work = self._bound(function)
        if self._may_drop:
            by_group = function is _log_predictive
            work = partial(
                _on_complete_rows, work, self._gaps(self._model.data_columns()), shape, by_group
            )
        return self._open(given).per_row(work, self._model.block_rows, shape)

    def _per_cell(
        self,
        source: Source,
        function: Callable[..., np.ndarray],
        widths: np.ndarray | int,
        *shape: int,
    ) -> np.ndarray:
        """For ``widths`` outputs to a column, laid out in the order of X's columns."""
        positions = np.repeat(source.header.X.columns.locate(self._model.columns), widths)
        shape = (len(positions), *shape)
        found = source.per_row(self._bound(function), self._model.block_rows, shape)
        return found[:, np.argsort(positions, kind="stable")]

    def score_samples(
        self,
        X: TableLike,
        y: TableLike | None = None,
        *,
        sample_weight: TableLike | None = None,
        covariates: TableLike | None = None,
        groups: TableLike | None = None,
        offset: TableLike | None = None,
        trials: TableLike | None = None,
    ) -> np.ndarray:
        """The log density of each row, or of each group in order of first appearance.

        Parameters
        ----------
        X, y, sample_weight, covariates, groups, offset, trials
            N rows, as for ``fit``. Weights apply only within groups.

        Returns
        -------
        ndarray of shape (N,) or (n_groups,)
        """
        if sample_weight is not None and groups is None:
            raise ValueError("A row's log density does not depend on sample_weight. Use score.")
        return self._per_row(Given.among(locals()), _log_predictive)

    def score(
        self,
        X: TableLike,
        y: TableLike | None = None,
        sample_weight: TableLike | None = None,
        *,
        covariates: TableLike | None = None,
        groups: TableLike | None = None,
        offset: TableLike | None = None,
        trials: TableLike | None = None,
        survey_weight: TableLike | None = None,
    ) -> float:
        """The mean log density per row or group. Rows with no observed cell do not count.

        Parameters
        ----------
        X, y, sample_weight, covariates, groups, offset, trials, survey_weight
            N rows, as for ``fit``.
        """
        total, count = self._total_log_density(Given.among(locals()))
        return total / count

    def _total_log_density(self, given: Given) -> tuple[float, float]:
        chunks = self._open_counted(given, self._model)[0].chunks(self._model.block_rows)
        total, count = chunks.reduce(self._bound(_totals), add)
        if count == 0:
            raise ValueError("No row is left: all are missing or have sample_weight zero.")
        return float(total), float(count)


def _check_unused_y(y: TableLike, source: Source, takes_covariates: bool) -> None:
    """Pipelines hand their labels to every step. Anything else in y's place was meant to count."""
    is_lazy = hasattr(y, "__dask_graph__")
    shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    if not is_lazy and shape[:1] != (source.n_rows,):
        raise ValueError(
            f"The second argument is y, which this model does not use, and it does not have X's "
            f"{source.n_rows} rows. Pass options by name, as in n_components=[2, 3]."
        )
    is_measured = not is_lazy and (cells := np.asarray(y)).dtype.kind == "f" and (cells % 1).any()
    if len(shape) > 1 or (takes_covariates and is_measured):
        advice = "To predict the classes from it, pass it as covariates=."
        advice = advice if takes_covariates else "Only mixtures take covariates."
        warn(f"The second argument is y, which this model ignores. {advice}", stacklevel=4)


def _on_complete_rows(
    work: PerRow, gaps: Gaps, shape: tuple[int, ...], by_group: bool, chunk: Chunk
) -> np.ndarray:
    """NaN for a row that lacks an input, and for a group whose rows all do."""
    if not (lacks := gaps.lacks_input(chunk)).any():
        return work(chunk)
    groups = chunk.group_codes() if by_group else None
    units = np.arange(len(lacks)) if groups is None else groups
    found = np.full((units.max() + 1, *shape), np.nan)
    if not lacks.all():
        found[pd.unique(units[~lacks])] = work(chunk.rows(~lacks))
    return found


def any_y(chunk: Chunk) -> Chunk:
    """For what does not depend on y."""
    return chunk._replace(y=as_column(np.full(len(chunk.X), np.nan), "y"))


def average[P](function: Callable[[P], np.ndarray], draws: list[P]) -> np.ndarray:
    return reduce(np.add, map(function, draws)) / len(draws)


def filled(model: Model, chunk: Chunk, data: Data, whole: Data) -> TableLike:
    """The chunk's X, with the values of ``whole`` written where its ``data`` are missing."""
    names, values = model.decode(whole)
    place = dict(zip(model.columns.names, chunk.X.columns.locate(model.columns), strict=True))
    return fill_cells(chunk.X, [place[name] for name in names], data.missing(), values)


def _log_predictive(model: Model, draws: list[Params], chunk: Chunk) -> np.ndarray:
    return _log_mean(model, draws, model.prepare(model.code(chunk)))


def _log_mean(model: Model, draws: list[Params], rows: Rows) -> np.ndarray:
    if len(draws) == 1:
        return model.pointwise(draws[0], rows)
    batches = (
        [model.pointwise(p, rows) for p in some] for some in batched(draws, _BATCH, strict=False)
    )
    return logsumexp([logsumexp(batch, axis=0) for batch in batches], axis=0) - np.log(len(draws))


def _totals(model: Model, draws: list[Params], chunk: Chunk) -> np.ndarray:
    data = model.code(chunk).informative()
    weights = data.unit_weights()
    return np.array([weights @ _log_mean(model, draws, model.prepare(data)), weights.sum()])
