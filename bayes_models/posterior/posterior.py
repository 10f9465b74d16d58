"""The ``Posterior``: aligned draws, and everything that is read from them."""

import copy
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayes_models.em.climb import Params, Rows, evaluate
from bayes_models.errors import flatten
from bayes_models.family import Named
from bayes_models.fit import Fit
from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.data import Chunk, Data
from bayes_models.inputs.source import cut_data
from bayes_models.limits import require_memory
from bayes_models.numerics.tuples import unstack
from bayes_models.options import (
    ModelWarning,
    Seed,
    check_choice,
    check_count,
    check_probability,
    own_stream,
)
from bayes_models.posterior import checks, diagnostics, groups
from bayes_models.posterior.comparison import comparison_table
from bayes_models.posterior.nuts import Sampled
from bayes_models.posterior.pointwise import psis_loo
from bayes_models.predictions import Predictions

if TYPE_CHECKING:
    import xarray as xr
    from arviz import ELPDDataLOO
    from matplotlib.figure import Figure

    from bayes_models.storage import SavedFile

_PREDICTION_DRAWS = 500
_MOST_CELLS_UNASKED = 20_000_000
_MOST_CELLS_SAVED = 4_000_000
_BIG_GROUPS = ("log_likelihood", "posterior_predictive")


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(Predictions):
    """Draws from a model's posterior, aligned with its EM fit. It never changes.

    It has its estimator's prediction methods, which here average over 500 of the draws.

    Attributes
    ----------
    idata : xarray.DataTree
        An ordinary ArviZ object, with the aligned draws.
    raw : xarray.DataTree
        The draws as sampled.
    """

    _record: Fit
    _blocks: Blocks[Rows] | None
    _data: Data | None
    _sampled: Sampled
    _draws: Params
    _values: Named
    _raw_values: Named
    _rivals: diagnostics.Rivals

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False, repr=False)(cls)  # freezing is not inherited

    @classmethod
    def aligned(cls, fit: Fit, blocks: Blocks[Rows], data: Data | None, sampled: Sampled) -> Self:
        family, point = fit.family, fit.point_on(blocks)
        assert point is not None
        draws = family.align(sampled.draws, point)
        values = raw = family.named(draws, blocks)
        if not all(map(np.array_equal, draws, sampled.draws)):
            raw = family.named(sampled.draws, blocks)
        rivals = diagnostics.unvisited_rivals(fit, point, blocks, values)
        return cls(fit, blocks, data, sampled, draws, values, raw, rivals)

    def with_warning(self) -> Self:
        if not (diagnosis := self.diagnose()).ok:
            warnings.warn(
                " ".join([diagnosis.headline(), *diagnosis.problems]), ModelWarning, stacklevel=3
            )
        return self

    @property
    def _fit(self) -> Fit:
        return self._record

    @cached_property
    def _each_draw(self) -> list[Params]:
        return unstack(self._draws)

    def _prediction_draws(self) -> list[Params]:
        return unstack(self._draws, _PREDICTION_DRAWS)

    def _tree(self, values: Named, **more: "xr.Dataset") -> "xr.DataTree":
        import xarray as xr

        label = partial(groups.dataset, self._fit.family, n_chains=self._sampled.n_chains)
        posterior = label(values)
        for name, added in (self._sampled.extra or {}).items():
            posterior[name] = ("chain", "draw"), added
        stats = {name: array.ravel() for name, array in self._sampled.stats.items()}
        optional = {"sample_stats": label(stats)} if stats else {}
        return xr.DataTree.from_dict({"posterior": posterior, **optional, **more})

    @cached_property
    def raw(self) -> "xr.DataTree":
        return self._tree(self._raw_values)

    @cached_property
    def idata(self) -> "xr.DataTree":
        """With ``log_likelihood`` and ``posterior_predictive`` while each holds under 20 million
        numbers. ``to_idata`` adds them at any size."""
        return self.to_idata(self._groups_within(_MOST_CELLS_UNASKED))

    def _group_sizes(self) -> dict[str, float]:
        data = self._data
        if data is None or (data.weights % 1).any():
            return {}
        n_draws, width = len(self._draws[0]), self._fit.family.observed(data.rows(slice(1)))[1].size
        sizes = data.unit_weights().sum(), data.weights.sum() * width
        return {name: n_draws * size for name, size in zip(_BIG_GROUPS, sizes, strict=True)}

    def _groups_within(self, most: int) -> list[str]:
        return [name for name, size in self._group_sizes().items() if size <= most]

    def to_idata(self, include: Sequence[str] = _BIG_GROUPS) -> "xr.DataTree":
        """A new ArviZ object with the big groups in ``include``. Weighted rows are repeated."""
        family, n_chains, sizes = self._fit.family, self._sampled.n_chains, self._group_sizes()
        for name in include:
            check_choice("An entry of include", name, _BIG_GROUPS)
            if name not in sizes:
                raise ValueError(
                    f"{name} needs rows in memory with whole-number weights. Use loo()."
                )
            require_memory(
                3 * sizes[name],
                f"The {name} group",
                "Use loo() and posterior_predictive(), which work in blocks.",
            )
        more = {}
        if (data := self._data) is not None:
            if sizes and (
                include or data.weights.sum() * data.values.shape[1] <= _MOST_CELLS_UNASKED
            ):
                data = data.expanded() or data
            more["observed_data"] = groups.observed_data(family, data)
            if "log_likelihood" in include:
                more["log_likelihood"] = groups.log_likelihood(
                    family, self._each_draw, n_chains, data
                )
            if "posterior_predictive" in include:
                rng = own_stream(self._fit.outcome.seed)
                more["posterior_predictive"] = groups.posterior_predictive(
                    family, self._each_draw, n_chains, data, rng
                )
        if self._sampled.settings:  # only then are the priors known to be the family's own
            more["log_prior"] = groups.dataset(family, {"prior": self._log_prior}, n_chains)
        return self._tree(self._values, **more)

    @cached_property
    def _log_prior(self) -> np.ndarray:
        return np.array(
            [self._fit.family.graph_log_prior(params) for params in unstack(self._sampled.draws)]
        )

    @cached_property
    def _convergence(self) -> pd.DataFrame:
        return diagnostics.convergence_table(self._fit.family, self._values, self._sampled.n_chains)

    def diagnose(self) -> diagnostics.Diagnosis:
        """Whether the draws can be trusted (``ok``); if not, ``problems`` say what to do."""
        moved = (flatten(self._values) != flatten(self._raw_values)).any(axis=1).mean()
        unsure = self._fit.family.unsure_share(self._draws)
        stats, n_chains = self._sampled.stats, self._sampled.n_chains
        return diagnostics.diagnose(
            self._fit, self._convergence, stats, n_chains, unsure, self._rivals, moved
        )

    def compare(self, prob: float = 0.89) -> pd.DataFrame:
        """EM's estimate and standard error beside the posterior of each parameter.

        ``z`` is their difference in posterior standard deviations, and ``note`` says how the two
        part, if they do.
        """
        check_probability("prob", prob)
        return comparison_table(
            self._fit.best_summary(),
            self._table_of_draws(),
            self._convergence,
            self._fit.outcome.count,
            prob,
        )

    def _table_of_draws(self) -> pd.DataFrame:
        return pd.DataFrame(flatten(self._values), columns=self._convergence.index, copy=False)

    def loo(self) -> "ELPDDataLOO":
        """PSIS leave-one-out by row (by group for a grouped fit), for ``az.compare``."""
        return copy.copy(self._loo)

    @cached_property
    def _loo(self) -> "ELPDDataLOO":
        return self._loo_of(checks.require_rows(self._data))

    def _loo_of(self, data: Data) -> "ELPDDataLOO":
        relative_ess = self._convergence["ess_bulk"].mean() / len(self._each_draw)
        return psis_loo(self._fit.family, self._each_draw, data, relative_ess)

    def _loo_on_at_most(self, n_rows: int) -> tuple["ELPDDataLOO", bool]:
        """LOO on at most this many distinct rows, and whether that is all of them."""
        data = checks.require_rows(self._data)
        if "_loo" in vars(self) or len(data.distinct()[0].unit_weights()) <= n_rows:
            return self._loo, True
        return self._loo_of(data.subsample(n_rows, own_stream(0))), False

    def posterior_predictive(
        self, draws: int = 200, random_state: Seed = 0
    ) -> checks.PredictiveCheck:
        """The family's test quantities on the data and on replicates from ``draws`` draws."""
        check_count("draws", draws, least=2)
        data, rng = checks.require_rows(self._data), self._generator(random_state)
        return checks.predictive_check(
            "posterior", self._fit.family, unstack(self._draws, draws), data, rng
        )

    def sensitivity(self) -> pd.DataFrame:
        """ArviZ's power-scaling sensitivity of the aligned parameters to prior and likelihood."""
        import arviz as az
        import xarray as xr

        if not self._sampled.settings:
            raise ValueError(
                "These draws come from your own graph: use pm.compute_log_prior on it."
            )
        family, n_chains = self._fit.family, self._sampled.n_chains
        blocks = self._blocks or cut_data(checks.require_rows(self._data), family.block_rows).map(
            family.prepare
        )
        totals = evaluate(partial(_total_log_likelihood, family), self._each_draw, blocks)
        likelihood = groups.dataset(family, {"total": np.array(totals)}, n_chains)
        prior = groups.dataset(family, {"prior": self._log_prior}, n_chains)
        labels = self.compare().dropna(subset="z").index.drop("rank", errors="ignore")
        flat = {"value": self._table_of_draws()[labels].to_numpy()}
        posterior = groups.dataset(family, flat, n_chains, {"value": ("entry",)})
        tree = xr.DataTree.from_dict(
            {"posterior": posterior, "log_likelihood": likelihood, "log_prior": prior}
        )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "DataTree.ds is deprecated")  # within ArviZ
            by_group = {
                name: az.psense(tree, group=name)["value"] for name in ("prior", "likelihood")
            }
        table = pd.DataFrame(by_group, labels)
        # ArviZ's threshold and wording.
        sensitive, informed = table["prior"] >= 0.05, table["likelihood"] >= 0.05
        words = ["potential prior-data conflict", "potential strong prior / weak likelihood"]
        return table.assign(diagnosis=np.select([sensitive & informed, sensitive], words, ""))

    def plot(self) -> "Figure":
        """The family's figure, with the posterior's means and intervals."""
        fit, rows = self._fit, self._data
        if rows is not None:
            rows = rows.subsample(3000, own_stream(0))
        means = {name: draws.mean(axis=0) for name, draws in self._values.items()}
        return fit.family.plot(means, self._draws, rows)

    def plot_compare(
        self, var_names: Sequence[str] | str | None = None, most: int = 12
    ) -> "Figure":
        """EM's estimate and standard error on each posterior, for the ``most`` that differ most."""
        from bayes_models.report.figures import plot_comparison

        table = self.compare().dropna(subset="z").drop_duplicates(["em", "mean"])
        if var_names is not None:
            names = [var_names] if isinstance(var_names, str) else var_names
            for name in names:
                check_choice("An entry of var_names", name, self._values)
            table = table[table.index.str.split("[").str[0].isin(names)]
        worst = (table["z"].abs() + (table["note"] != "")).nlargest(most).index
        return plot_comparison(table[table.index.isin(worst)], self._table_of_draws())

    def report(self, path: str | PathLike[str]) -> None:
        """Write the whole workflow as one self-contained HTML page."""
        from bayes_models.posterior.page import posterior_page

        posterior_page(self).write(path)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one netCDF file for ``bm.load`` or ArviZ. It includes the coded training rows."""
        from bayes_models.storage import save

        sampled = self._sampled
        tree = self.to_idata(
            [name for name in self._groups_within(_MOST_CELLS_SAVED) if name == "log_likelihood"]
        )
        arrays = {
            "draws": self._draws._asdict(),
            "raw_draws": sampled.draws._asdict(),
            "raw_values": self._raw_values,
            "data": {} if self._data is None else self._data._asdict(),
        }
        facts = {
            "settings": sampled.settings,
            "rival_gaps": self._rivals.gaps,
            "rival_difference": self._rivals.difference,
        }
        save(path, self._fit, tree, arrays, facts)

    @classmethod
    def restored(cls, fit: Fit, saved: "SavedFile") -> Self:
        kind, facts, stored = type(fit.params), saved.facts, saved.tree["posterior"]
        by_chain = {str(name): value.to_numpy() for name, value in stored.data_vars.items()}
        values = {name: np.concatenate(by_chain.pop(name)) for name in fit.estimates}
        stats = saved.tree["sample_stats"].data_vars if "sample_stats" in saved.tree else {}
        sampled = Sampled(
            kind(**saved.arrays("raw_draws")),
            {str(name): value.to_numpy() for name, value in stats.items()},
            stored.sizes["chain"],
            facts["settings"],
            by_chain,
        )
        data = Data(**rows) if (rows := saved.arrays("data")) else None
        draws, raw = kind(**saved.arrays("draws")), saved.arrays("raw_values")
        rivals = diagnostics.Rivals(facts["rival_gaps"], facts.get("rival_difference", ""))
        return cls(fit, None, data, sampled, draws, values, raw, rivals)

    def __repr__(self) -> str:
        n_chains = self._sampled.n_chains
        size = f"{n_chains} chains of {len(self._draws[0]) // n_chains:,} draws"
        return f"Posterior({self._fit.family.describe().title}; {size})"

    def _repr_html_(self) -> str:
        from bayes_models.report.cards import table_card

        return table_card(repr(self), self.compare(), self.diagnose()._repr_html_())


class ImputingPosterior(Posterior):
    def _with_cells(self, chunk: Chunk, data: Data, values: np.ndarray) -> Any:
        """The chunk's X with coded ``values`` written where ``data`` is missing."""
        raise NotImplementedError

    def _impute_once(self, params: Params, rng: np.random.Generator, chunk: Chunk) -> Any:
        family = self._fit.family
        data = family.code(chunk)
        return self._with_cells(chunk, data, family.complete(params, data, rng).values)

    def imputations(
        self, X: Any, n_imputations: int = 5, random_state: Seed = None, **data: Any
    ) -> list[Any]:
        """Multiple imputation: completed copies of X, each from another draw of the parameters."""
        check_count("n_imputations", n_imputations)
        if hasattr(X, "__dask_graph__"):
            raise ValueError("Multiple imputation needs its rows in memory. Pass X.compute().")
        source, rng = self._open(X, **data), self._generator(random_state)
        picked = rng.choice(
            len(self._each_draw), n_imputations, n_imputations > len(self._each_draw)
        )
        return [
            source.per_table(partial(self._impute_once, self._each_draw[i], rng)) for i in picked
        ]


def _total_log_likelihood(family: Any, params: Params, rows: Rows) -> float:
    return rows.weights @ family.pointwise(params, rows)
