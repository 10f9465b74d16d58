"""The report of a posterior: the EM fit's page, with the workflow's sections added."""

import arviz as az
import pandas as pd

from bayes_models.inference.fit import Fit, Sampled
from bayes_models.inference.model import Statistic
from bayes_models.report import sampler_figures
from bayes_models.report.cards import bullet_list
from bayes_models.report.page import Page
from bayes_models.support.aliases import Figure, FilePath

_LEAST_DRAWS_TO_RANK = 100  # in a chain; the test of fewer says nothing
_FAR, _FAR_BY_CHANCE = 0.01, 0.04  # a tail of the replicates; twice the share that falls in both


class PosteriorPage(Page):
    """Each section leaves a finding, for the top of the page."""

    def __init__(self, fit: Fit, sampled: Sampled, figure: Figure) -> None:
        super().__init__(fit, sampled.extension.lines if sampled.extension else ())
        self.sampled, self.findings = sampled, list[str]()
        reading = "Points and lines are posterior means; bars and bands are 89% intervals."
        self.figure(figure, f"{self.words.figure_reading} {reading}")
        self.add_em_search()

    def add_comparison(self, table: pd.DataFrame, figure: Figure) -> None:
        notes = table["note"][table["em"].notna()]  # an extension's variables have no estimate
        n_apart = (notes != "").sum()
        share = f"{n_apart:,} of {len(notes):,} quantities"
        self.section(
            "EM against the posterior",
            f"EM and the posterior part on {share}. z is the EM estimate minus the posterior mean, "
            "in posterior standard deviations; lower and upper bound 89% of the posterior.",
        )
        self.figure(
            figure,
            "The quantities on which the two differ most. Where the dashed curve follows the "
            "histogram, EM's estimate and standard error say all that the posterior does.",
        )
        table = table.round({"z": 2, "r_hat": 3, "ess_bulk": -1})
        self.table(table)
        self.findings.append(
            f"EM alone would mislead on {share}; quote the posterior for those."
            if n_apart
            else "EM's estimates and standard errors agree with the posterior throughout."
        )

    def add_sampler(self, draws: pd.DataFrame, ess: pd.Series) -> None:
        slowest = ess.dropna().drop_duplicates().nsmallest(4)
        stats, n_chains = self.sampled.stats, self.sampled.n_chains
        chains = sampler_figures.chains_of(draws[slowest.index], n_chains, stats)
        which = "After alignment, for the quantities with the fewest effective draws."
        self.section("The sampler", which)
        if n_chains > 1 and len(draws) >= _LEAST_DRAWS_TO_RANK * n_chains:
            self.figure(
                sampler_figures.plot_each(az.plot_rank, chains),
                "Each line is one chain's ranks, as a departure from uniform. Chains that agree "
                "wander close to zero; a p-value under 0.01 with marked points shows one that does "
                "not. That test is stricter than R-hat: if it flags a quantity that you need, "
                "raise draws.",
            )
        reading = (
            "The chains should overlap as one steady band, with no drift and no stuck stretch."
        )
        self.figure(sampler_figures.plot_each(az.plot_trace, chains), reading)
        if "energy" in stats:
            self.figure(
                sampler_figures.plot_energy(chains),
                "Each chain's BFMI should lie above 0.3, and the two energy distributions should "
                "be of similar width; if not, the sampler reaches the tails slowly.",
            )

    def add_checks(self, p: pd.Series, seen: list[Statistic], n_rows: int, figure: Figure) -> None:
        n_far = ((p < _FAR) | (p > 1 - _FAR)).sum()
        self.section(
            "Predictive checks",
            f"On {n_rows:,} rows, {n_far} of {len(p)} test quantities lie outside the central 98% "
            "of their replicates. Chance explains about one in fifty; many more point to a misfit "
            "of the model, however well it was sampled.",
        )
        self.figure(figure, " ".join(statistic.reading for statistic in seen))
        misfit = f"The model misses something: {n_far} of {len(p)} predictive checks fail."
        is_clear = n_far > 1 + _FAR_BY_CHANCE * len(p)
        self.findings.append(misfit if is_clear else "The predictive checks show no clear misfit.")

    def add_loo(self, loo: az.ELPDDataLOO, is_whole: bool) -> None:
        n_high, size = int((loo.pareto_k > loo.good_k).sum()), f"{loo.n_data_points:,}"
        scope = f" This is for a random {size} observations; loo() takes them all." * (not is_whole)
        advice = " The fit leans heavily on those observations, and the estimate is optimistic."
        self.section(
            "Leave-one-out",
            f"Expected log predictive density {loo.elpd:,.1f} (standard error {loo.se:,.1f}), with "
            f"{loo.p:,.1f} effective parameters.{scope} Pareto k is above {loo.good_k:.2f} for "
            f"{n_high} of {size} observations.{advice * bool(n_high)}",
        )
        self.figure(
            sampler_figures.plot_pareto_k(loo),
            "One point for each observation. One above the upper line changes the posterior so "
            "much that leaving it out cannot be estimated from these draws.",
        )
        finding = f"Observations with an outsized influence on the fit: {n_high} of {size}."
        self.findings.append(finding)

    def finish(self, verdict: str, path: FilePath) -> None:
        settings = self.sampled.settings
        own = {"graph": ...} if settings and self.sampled.extension else {}
        self.write(verdict + bullet_list(self.findings), path, own | settings)
