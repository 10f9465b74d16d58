"""A posterior as an ArviZ object."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayes_models.em.climb import Params, Rows
from bayes_models.inference.fit import Draws, Extension, Fit, Sampled
from bayes_models.inference.model import Model, Named
from bayes_models.inputs.blocks import Blocks
from bayes_models.inputs.data import Data
from bayes_models.numerics.tuples import unstack
from bayes_models.posterior import own_draws
from bayes_models.posterior.checks import N_PRIOR_DRAWS, prior_draws
from bayes_models.posterior.loo import log_likelihood_blocks
from bayes_models.support.aliases import Dataset, DataTree
from bayes_models.support.memory import require_memory
from bayes_models.support.options import check_choice, own_stream

type Dims = Mapping[str, tuple[str, ...]]

BIG_GROUPS, PRIOR_GROUPS = ("log_likelihood", "posterior_predictive"), ("prior", "prior_predictive")
MOST_CELLS_UNASKED, MOST_CELLS_SAVED = 20_000_000, 4_000_000  # 160 MB in memory; 32 MB in a file
_SENSITIVE = 0.05  # ArviZ's threshold


def labelled(values: Named, dims: Dims, coords: Mapping, n_chains: int | None) -> Dataset:
    """Arrays whose first axis runs through the chains, or that have none for ``None``."""
    import xarray as xr

    variables, lead = {}, () if n_chains is None else ("chain", "draw")
    for name, array in values.items():
        if n_chains is not None:
            array = array.reshape(n_chains, len(array) // n_chains, *array.shape[1:])
        variables[name] = ((*lead, *dims.get(name, ())), array.copy())
    sizes = (unlabelled := xr.Dataset(variables)).sizes.items()
    found = unlabelled.assign_coords({dim: coords.get(str(dim), range(n)) for dim, n in sizes})
    return found if n_chains is None else found.assign_attrs(sample_dims=["chain", "draw"])


@dataclass(frozen=True)
class Groups:
    """Makes each of ArviZ's groups, under the names that the graph gives its variables."""

    fit: Fit
    draws: Draws
    blocks: Blocks[Rows] | None

    @property
    def model(self) -> Model:
        return self.fit.model

    @cached_property
    def extension(self) -> Extension:
        return self.draws.sampled.extension or Extension({})

    @cached_property
    def _keeps_rows(self) -> bool:
        """Weighted rows are repeated, unless the user has variables on the graph's own rows."""
        own = self.extension.groups
        return "log_likelihood" in own or any("row" in each.dims for each in own.values())

    def sizes(self, most: float = np.inf) -> dict[str, float]:
        """Of the optional groups that can be made, and hold at ``most`` so many numbers."""
        own, data, n_draws = self.extension.groups, self.draws.data, self.draws.n_draws
        sizes = {}
        if not self.draws.sampled.extension and self.blocks is not None:
            sizes["prior"] = 0.0
        if data is not None:
            counted = not (data.weights % 1).any() and not self._keeps_rows
            n_rows = data.weights.sum() if counted else data.n_rows
            cells = n_rows * data.rows(slice(1)).missing().size
            sizes["posterior_predictive"] = n_draws * cells
            if "prior" in sizes or "prior" in own:
                sizes["prior_predictive"] = N_PRIOR_DRAWS * cells
            if (counted or self._keeps_rows) and not self.extension.unscored:
                sizes["log_likelihood"] = n_draws * min(data.unit_weights().sum(), n_rows)
        sizes |= {name: own[name].nbytes / 8 for name in BIG_GROUPS + PRIOR_GROUPS if name in own}
        return {name: size for name, size in sizes.items() if size <= most}

    def _ours(
        self, values: Named, n_chains: int | None, rows: Data | None, dims: Dims | None = None
    ) -> Dataset:
        coords: dict = self.model.coords()
        if rows is not None:
            coords |= {"row": rows.labels_of_rows(), rows.unit: rows.labels_of_units()}
        found = labelled(values, {**self.model.dims(), **(dims or {})}, coords, n_chains)
        return found.rename({name: self.extension.prefix + name for name in values})

    def _with_theirs(self, ours: Dataset, group: str) -> Dataset:
        if (theirs := self.extension.groups.get(group)) is None:
            return ours
        theirs = theirs.assign_coords(
            {dim: ours[dim] for dim in ("chain", "draw") if dim in ours.dims}
        )
        return ours.drop_vars(theirs.data_vars, errors="ignore").assign(theirs.copy(deep=True))

    def tree(self, values: Named, theirs: str, **more: Dataset) -> DataTree:
        import xarray as xr

        sampled = self.draws.sampled
        groups = {
            "posterior": self._with_theirs(self._ours(values, sampled.n_chains, None), theirs)
        }
        if stats := {name: array.ravel() for name, array in sampled.stats.items()}:
            groups["sample_stats"] = labelled(stats, {}, {}, sampled.n_chains)
        return xr.DataTree.from_dict(groups | more)

    def log_prior(self) -> Dataset | None:
        if (sampled := self.draws.sampled).extension:  # the priors may not be the model's own
            return self.extension.groups.get("log_prior")
        values = np.array([self.model.graph_log_prior(params) for params in unstack(sampled.draws)])
        return labelled({"prior": values}, {}, {}, sampled.n_chains)

    def whole(self, include: Collection[str]) -> DataTree:
        sizes, own = self.sizes(), self.extension.groups
        for name in include:
            check_choice("An entry of include", name, BIG_GROUPS + PRIOR_GROUPS)
            if name not in sizes:
                raise ValueError(self._why_not(name))
            way_out = "Use loo() and posterior_predictive(), which work in blocks."
            require_memory(3 * sizes[name], f"The {name} group", way_out)
        more = {name: own[name].copy(deep=True) for name in include if name in own}
        wanted = [name for name in include if name not in own]
        if (log_prior := self.log_prior()) is not None:
            more["log_prior"] = log_prior.copy(deep=True)
        if "prior" in wanted and self.blocks is not None:
            more["prior"] = self._ours(self.model.named(self._prior, self.blocks), 1, None)
        if (data := self.draws.data) is not None:
            is_small = data.weights.sum() * data.width <= MOST_CELLS_UNASKED
            if not self._keeps_rows and (is_small or {*wanted} - {"prior"}):
                data = data.expanded() or data
            more |= self._of_rows(data, wanted)
        return self.tree(self.draws.values, "posterior", **more)

    def _why_not(self, name: str) -> str:
        if name == "log_likelihood" and self.extension.unscored:
            return self.extension.unscored
        if name in PRIOR_GROUPS and self.draws.sampled.extension:
            return f"{name} needs the graph, and one without a potential or a flat prior."
        weights = " with whole-number weights. Use loo()" * (name == "log_likelihood")
        return f"{name} needs rows in memory{weights}."

    @cached_property
    def _prior(self) -> Params:
        if (own := self.extension.groups.get("prior")) is not None:
            return own_draws.read(self.fit, own, self.extension.prefix)
        return prior_draws(self.model, N_PRIOR_DRAWS, self.fit.outcome.seed)

    def _of_rows(self, data: Data, wanted: Collection[str]) -> dict[str, Dataset]:
        model, n_chains = self.model, self.draws.sampled.n_chains
        rng = own_stream(self.fit.outcome.seed)
        (name, observed), inputs = model.observed(data), model.inputs(data).arrays
        del inputs[f"{name}_observed"]
        dims, constants = {n: a[0] for n, a in inputs.items()}, {n: a[1] for n, a in inputs.items()}
        groups = {
            "observed_data": self._with_theirs(
                self._ours({name: observed}, None, data), "observed_data"
            ),
            "constant_data": self._with_theirs(
                self._ours(constants, None, data, dims), "constant_data"
            ),
        }

        def replicates(draws: Params, n_chains: int) -> Dataset:
            each = [
                model.observed(model.simulate(params, data, rng))[1] for params in unstack(draws)
            ]
            return self._ours({name: np.array(each)}, n_chains, data)

        if "log_likelihood" in wanted:
            distinct, place = data.distinct()
            blocks = log_likelihood_blocks(model, unstack(self.draws.params), distinct)
            values = np.concatenate(list(blocks))[place].T * data.unit_weights()
            groups["log_likelihood"] = self._ours(
                {name: values}, n_chains, data, {name: (data.unit,)}
            )
        if "posterior_predictive" in wanted:
            groups["posterior_predictive"] = replicates(self.draws.params, n_chains)
        if "prior_predictive" in wanted:
            groups["prior_predictive"] = replicates(self._prior, 1)
        return groups


def sensitivity(
    sampled: Sampled, values: pd.DataFrame, log_prior: Dataset, totals: np.ndarray
) -> pd.DataFrame:
    """ArviZ's power scaling of some columns of draws, given each draw's total log-likelihood."""
    import arviz as az
    import xarray as xr

    posterior = labelled({"value": values.to_numpy()}, {"value": ("entry",)}, {}, sampled.n_chains)
    log_likelihood = labelled({"total": totals}, {}, {}, sampled.n_chains)
    log_prior = log_prior.assign_coords(chain=posterior["chain"], draw=posterior["draw"])
    groups = {"posterior": posterior, "log_prior": log_prior, "log_likelihood": log_likelihood}
    whole = xr.DataTree.from_dict(groups)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "DataTree.ds is deprecated")  # within ArviZ
        found = {name: az.psense(whole, group=name)["value"] for name in ("prior", "likelihood")}
    table = pd.DataFrame(found, values.columns)
    sensitive, informed = table["prior"] >= _SENSITIVE, table["likelihood"] >= _SENSITIVE
    words = ["potential prior-data conflict", "potential strong prior / weak likelihood"]
    return table.assign(diagnosis=np.select([sensitive & informed, sensitive], words, ""))
