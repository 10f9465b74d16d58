"""The estimator that every mixture shares: the search for the best optimum, and its reading."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from bayes_models.em.climb import Params, Point, Rows, Run, evaluate
from bayes_models.em.search import ROUND, Climber, Restart, Search
from bayes_models.estimator import LatentModel, Solution
from bayes_models.families.mixture import MixtureFamily
from bayes_models.fit import Fit
from bayes_models.inputs.blocks import Blocks, LocalBlocks, size_of
from bayes_models.inputs.data import Chunk, Data
from bayes_models.inputs.source import Source, cut_data, draw_rows
from bayes_models.limits import require_memory
from bayes_models.numerics.tuples import pick
from bayes_models.options import check_choice, check_count, check_probability

_SEARCH_ROWS = 10_000
_RIVAL_GAP = 5.0
# Restarts go on while rounds x bytes of rows x components stays under this.
_SEARCH_WORK = 2e7
_MOST_ROUNDS = 16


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
        n_rows = max(_SEARCH_ROWS, 300 * self.n_components)
        drawn = None
        if self.init is None:
            drawn = draw_rows(source, family.code, n_rows, family.block_rows)
            _check_distinct_rows(family, source, drawn)
        _check_size(family)
        blocks = sample = family.blocks(source)
        if drawn is not None and _count_rows(blocks) > 1.5 * n_rows and drawn.groups is None:
            cut = cut_data(family.condense(drawn), family.block_rows, source.n_threads)
            sample = cut.map(family.prepare).keep()

        pooled = _pooled_fit(family, sample)
        family = family.retuned(pooled.stats)
        search = Search(family, family.smoothed(), climber, sample, family.is_degenerate)
        draw_starts = partial(family.draw_starts, pooled.params, rng=rng)
        if self.init is not None:
            start = family.given_start(self.init, draw_starts(1)[0])
            search.polished = climber.run(family, [start], blocks)
        elif self.n_init is not None or self.n_components == 1:
            search.explore(draw_starts(self.n_init or 1))
        else:
            work = self.n_components * sample.reduce(size_of, int.__add__)
            rounds = int(np.clip(_SEARCH_WORK // work, 2, _MOST_ROUNDS))
            search.explore_until_sure(draw_starts, rounds * ROUND)
        family = _retune(family, search, climber if self.init is not None else climber.loosened())

        optima: list[Any] = search.optima()[:4]
        if sample is not blocks:
            optima = climber.loosened(2).run(family, [run.point.params for run in optima], blocks)
            optima.sort(key=search.rank)
        (best,) = optima[:1] if self.init is not None else climber.run(family, optima[:1], blocks)
        gaps = [best.point.objective - run.point.objective for run in optima[1:]]
        rivals = tuple(
            (gap, run.point.params)
            for gap, run in zip(gaps, optima[1:], strict=True)
            if search.tolerance(run) < gap < _RIVAL_GAP and not family.is_degenerate(run)
        )
        best = _largest_first(family, best, blocks)
        problem = family.identification_problem() or _surplus_component(family, best, sample)
        problems = (problem,) if problem else ()
        restarts = search.restarts()
        if sample is blocks:
            finish = {"objective": best.point.objective, "n_iter": len(best.history)}
            final = float(best.point.stats.log_likelihood)
            restarts = (restarts[0]._replace(**finish, log_likelihood=final), *restarts[1:])
        return Solution(family, blocks, best, restarts, rivals, problems, tuple(family.notes()))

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
        reach = stats.norm.ppf(0.5 + prob / 2) * ratios["se"]
        with np.errstate(over="ignore"):  # a ratio per tiny unit of a covariate can be inf
            odds = ratios.assign(
                estimate=np.exp(ratios["estimate"]),
                se=np.exp(ratios["estimate"]) * ratios["se"],
                lower=np.exp(ratios["estimate"] - reach),
                upper=np.exp(ratios["estimate"] + reach),
            )
        odds = odds.rename(index=lambda label: label.removeprefix("log_"))
        return pd.concat([table, odds])[["estimate", "se", "lower", "upper", "note"]]

    def _classification(self) -> dict[str, float]:
        """The figures that ``select`` adds for a mixture."""
        fit = self._fit
        assert fit.training is not None
        entropy = fit.training().reduce(partial(_entropy, fit.family, fit.params), np.add)
        most = fit.outcome.count * np.log(self.n_components)
        polished = [restart.reached_best for restart in fit.outcome.restarts if restart.polished]
        return {
            "icl": self.bic() + 2 * entropy,
            "relative_entropy": 1 - entropy / most if most else np.nan,
            "smallest_share": fit.estimates["weights"].min(),
            "recurrence": sum(polished) / len(polished),
        }


def _entropy(family: Any, params: Params, rows: Rows) -> float:
    return float(rows.weights @ special.entr(family.responsibilities(params, rows)).sum(axis=1))


def _count_rows(blocks: Blocks[Rows]) -> float:
    """Lazy blocks count as many: short runs are always better off on a local sample."""
    if not isinstance(blocks, LocalBlocks):
        return np.inf
    return len(blocks.makers) * len(blocks.makers[0]().weights)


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


def _pooled_fit(family: Any, blocks: Blocks[Rows]) -> Point:
    """One M step from identical components is the one-component fit."""
    smoothed, flat = family.smoothed(), family.flat_start()
    (flat_stats,) = evaluate(smoothed.e_step, [flat], blocks)
    if flat_stats.count == 0:
        raise ValueError("No row is left to fit: all are missing or have sample_weight zero.")
    params = smoothed.m_step(flat, flat_stats, False)
    return Point(params, evaluate(smoothed.e_step, [params], blocks)[0], np.nan)


def _retune(family: Any, search: Search, climber: Climber) -> Any:
    """Let a prior that is scaled to the fit settle, polishing again under each new value."""
    for _ in range(4):
        tuned = family.retuned(search.polished[0].point.stats)
        if tuned is family or family.method == "ml":
            return tuned
        family = search.steps = tuned
        starts = [run.point.params for run in search.polished]
        search.polished = sorted(climber.run(family, starts, search.sample), key=search.rank)
    return family


def _largest_first(family: Any, run: Run, blocks: Blocks[Rows]) -> Run:
    order = np.argsort(-run.point.stats.gate.expected[:, 0], kind="stable")
    params = pick(run.point.params, order)
    (totals,) = evaluate(family.e_step, [params], blocks)
    return replace(run, point=Point(params, totals, run.point.objective))


def _surplus_component(family: Any, run: Run, sample: Blocks[Rows]) -> str | None:
    """Name a component that is empty, or that adds no more than chance would."""
    n, (params, totals, _) = family.n_components, run.point
    if n == 1 or not run.converged:
        return None
    advice = "Fit fewer components, or compare sizes with bm.select."
    if (size := totals.gate.assigned[-1, 0]) < min(1, totals.count / n / 10):
        return f"Component {n - 1} is empty: it holds {size:.2g} rows. {advice}"
    fewer = replace(family, n_components=n - 1)
    without = [pick(params, np.delete(np.arange(n), k)) for k in range(n)]
    without = [each._replace(gate=each.gate - each.gate.mean(axis=0)) for each in without]
    whole, *rest = evaluate(family.e_step, [params], sample) + evaluate(
        fewer.e_step, without, sample
    )
    spare = int(np.argmax([each.log_likelihood for each in rest]))
    (refit,) = Climber(6, 1e-6, True).run(fewer, [without[spare]], sample)
    gain = whole.log_likelihood - refit.point.stats.log_likelihood
    extra = family.n_parameters(params) - fewer.n_parameters(without[spare])
    if gain > extra * min(np.log(totals.count) / 2, 2 if extra < 10 else 1):
        return None
    return (
        f"Component {spare} is close to a duplicate of another, or to empty: its {extra} "
        f"parameters raise the log-likelihood by only {max(gain, 0):.1f}. {advice}"
    )
