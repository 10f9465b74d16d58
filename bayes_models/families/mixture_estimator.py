"""The estimator that every mixture shares: the search for the best optimum, and its reading."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.utils import ClassifierTags, Tags

from bayes_models.em.climb import Params, Rows
from bayes_models.em.search import ROUND, Climber, Restart, recurrence
from bayes_models.estimator import LatentModel, Solution
from bayes_models.families.mixture import MixtureFamily
from bayes_models.families.mixture_search import search_mixture
from bayes_models.fit import Fit
from bayes_models.inputs.blocks import Blocks, LocalBlocks, size_of
from bayes_models.inputs.data import Chunk, Data
from bayes_models.inputs.source import Source, draw_rows
from bayes_models.limits import require_memory
from bayes_models.numerics.tuples import add
from bayes_models.options import check_choice, check_count, check_probability

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SEARCH_ROWS = 10_000


class Mixture(LatentModel):
    n_components: int
    method: Any
    n_init: int | None

    def _learn_family(self, source: Source) -> Any:
        raise NotImplementedError

    def _check_options(self) -> None:
        super()._check_options()
        check_count("n_components", self.n_components)
        check_choice("method", self.method, ["map", "ml"])
        if self.n_init is not None:
            check_count("n_init", self.n_init)

    def _solve(self, source: Source, climber: Climber, rng: np.random.Generator) -> Solution:
        family = self._learn_family(source)
        _check_size(family)
        about = max(_SEARCH_ROWS, 300 * self.n_components)
        about = source.n_rows if source.n_rows <= 1.5 * about else about
        drawn = draw_rows(source, family.code, about, family.block_rows, family.influence)
        if drawn.n_rows == 0:
            raise ValueError("No row is left to fit: all are missing or have sample_weight zero.")
        if self.init is None:
            _check_distinct_rows(family, source, drawn)
        blocks = sample = family.blocks(source)
        if not _is_one_block(blocks, np.inf if drawn.groups is not None else 1.5 * about):
            sample = family.one_block(drawn, source.n_threads)
        family = family.informed(drawn, blocks)
        return search_mixture(family, blocks, sample, climber, rng, self.n_init, self.init)

    def _solve_coded(self, data: Data, rng: np.random.Generator) -> Solution:
        block = self._family.one_block(data)
        family = self._family.informed(data, block)
        return search_mixture(family, block, block, self._climber(), rng, self.n_init or ROUND)

    def _attributes(self, fit: Fit) -> dict[str, Any]:
        restarts = pd.DataFrame(list(fit.outcome.restarts), columns=list(Restart._fields))
        return {**fit.estimates, "restarts": restarts}

    def summary(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        prob: float = 0.89,
        **data: Any,
    ) -> pd.DataFrame:
        """Estimates and standard errors from the observed information, in the user's units.

        ``note`` says why an ``se`` is NaN or needs care. A softmax gate adds the columns
        ``lower`` and ``upper``, a Wald interval of probability ``prob`` for each odds ratio
        against component 0. The data are needed only if a large fit was saved before its first
        summary.
        """
        check_probability("prob", prob)
        table = super().summary(X, y, sample_weight, **data)
        ratios = table[table.index.str.startswith("log_odds_ratio[")]
        if ratios.empty:
            return table
        reach = special.ndtri(0.5 + prob / 2) * ratios["se"]
        with np.errstate(over="ignore"):  # a ratio per tiny unit of a covariate can be inf
            odds = ratios.assign(
                estimate=np.exp(ratios["estimate"]),
                se=np.exp(ratios["estimate"]) * ratios["se"],
                lower=np.exp(ratios["estimate"] - reach),
                upper=np.exp(ratios["estimate"] + reach),
            )
        odds = odds.rename(index=lambda label: label.removeprefix("log_"))
        return pd.concat([table, odds])[["estimate", "se", "lower", "upper", "note"]]

    def plot_gate(self, covariate: str | None = None) -> "Figure":
        """Each component's probability against one covariate, the others at their means."""
        from bayes_models.families.gate_plot import plot_gate

        fit: Any = self._fit
        return plot_gate(fit.family.gate, fit.params.gate, self._figure_rows(None), covariate)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # scikit-learn reads the width of ``predict_proba`` from here.
        tags.classifier_tags = ClassifierTags(multi_class=self.n_components != 2)
        return tags

    def _classification(self) -> dict[str, float]:
        """The figures that ``select`` adds for a mixture."""
        fit = self._fit
        assert fit.training is not None
        entropy = fit.training().reduce(partial(_entropy, fit.family, fit.params), add)
        most = fit.outcome.count * np.log(self.n_components)
        n_best, n_starts = recurrence(fit.outcome.restarts)
        return {
            "icl": self.bic() + 2 * entropy,
            "relative_entropy": 1 - entropy / most if most else np.nan,
            "smallest_share": fit.estimates["weights"].min(),
            "recurrence": n_best / n_starts,
        }


def _entropy(family: Any, params: Params, rows: Rows) -> float:
    return float(rows.weights @ special.entr(family.responsibilities(params, rows)).sum(axis=1))


def _is_one_block(blocks: Blocks[Rows], most_rows: float) -> bool:
    is_local = isinstance(blocks, LocalBlocks) and len(blocks.makers) == 1
    return is_local and blocks.reduce(lambda rows: len(rows.weights), add) <= most_rows


def _check_distinct_rows(family: MixtureFamily, source: Source, drawn: Data) -> None:
    wanted = family.n_components

    def first_distinct(*parts: Data) -> Data:
        return Data.join(parts).distinct()[0].rows(slice(wanted))

    def in_chunk(chunk: Chunk) -> Data:
        return first_distinct(family.code(chunk).informative())

    if drawn.groups is not None:
        found, units = len(drawn.unit_weights()), "groups"
    elif first_distinct(drawn.rows(slice(4 * wanted))).n_rows >= wanted:
        return
    else:
        found = source.chunks(family.block_rows).reduce(in_chunk, first_distinct).n_rows
        units = "distinct rows"
    if found < wanted:
        raise ValueError(
            f"n_components={wanted} is above the number of {units}, {found} "
            f"(n_samples={source.n_rows}). Lower n_components."
        )


def _check_size(family: Any) -> None:
    single = size_of(replace(family, n_components=1).flat_start()) / 8
    n = family.n_components
    require_memory(
        8 * ROUND * n * (single + n * family.gate.n_inputs**2),
        f"A mixture of {n:,} components with {single:,.0f} parameters each",
        "Lower n_components, or use fewer columns.",
    )
