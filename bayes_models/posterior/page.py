"""The report of a posterior: the EM fit's page, with the workflow's sections added."""

from typing import TYPE_CHECKING

from bayes_models.report import sampler_figures
from bayes_models.report.cards import bullet_list
from bayes_models.report.page import Page, add_em_search, add_reproduction, opening

if TYPE_CHECKING:
    from bayes_models.posterior.posterior import Posterior

_MOST_LOO_ROWS = 2500


def posterior_page(post: "Posterior") -> Page:
    fit = post._fit
    page = opening(fit, verdict="")
    page.section("The fit")
    page.figure(
        post.plot(),
        f"{fit.family.describe().figure_reading} Points and lines are posterior means; bars and "
        "bands are 89% intervals.",
    )
    add_em_search(page, fit)
    findings = [_add_comparison(page, post)]
    _add_sampler(page, post)
    if post._data is None:
        page.section("Checks", "Predictive checks and LOO need the rows, which stay on Dask.")
    else:
        findings += [_add_checks(page, post), _add_loo(page, post)]
    add_reproduction(page, fit, post._sampled.settings)
    page.parts[0] = post.diagnose()._repr_html_() + bullet_list(findings)
    return page


def _add_comparison(page: Page, post: "Posterior") -> str:
    table = post.compare()
    n_apart = (table["note"] != "").sum()
    page.section(
        "EM against the posterior",
        f"EM and the posterior part on {n_apart:,} of {len(table):,} quantities. z is the EM "
        "estimate minus the posterior mean, in posterior standard deviations; lower and upper "
        "bound 89% of the posterior.",
    )
    page.figure(
        post.plot_compare(most=9),
        "The quantities on which the two differ most. Where the dashed curve follows the "
        "histogram, EM's estimate and standard error say all that the posterior does.",
    )
    rounded = table.round({"z": 2, "r_hat": 3}).assign(ess_bulk=table["ess_bulk"].round(-1))
    page.table(rounded if len(table) <= 30 else rounded.sort_values("z", key=abs, ascending=False))
    if n_apart:
        share = f"{n_apart:,} of {len(table):,}"
        return f"EM alone would mislead on {share} quantities; quote the posterior for those."
    return "EM's estimates and standard errors agree with the posterior throughout."


def _add_sampler(page: Page, post: "Posterior") -> None:
    slowest = post._convergence["ess_bulk"].dropna().drop_duplicates().nsmallest(4).index
    stats = post._sampled.stats
    chains = sampler_figures.chains_of(
        post._table_of_draws()[slowest], post._sampled.n_chains, stats
    )
    page.section(
        "The sampler", "After alignment, for the quantities with the fewest effective draws."
    )
    if post._sampled.n_chains > 1 and len(post._each_draw) >= 100 * post._sampled.n_chains:
        page.figure(
            sampler_figures.plot_ranks(chains),
            "Each line is one chain's ranks, as a departure from uniform. Chains that agree wander "
            "close to zero; a p-value under 0.01 with marked points shows one that does not. "
            "That test is stricter than R-hat: if it flags a quantity that you need, raise draws.",
        )
    page.figure(
        sampler_figures.plot_traces(chains),
        "The chains should overlap as one steady band, with no drift and no stuck stretch.",
    )
    if "energy" in stats:
        page.figure(
            sampler_figures.plot_energy(chains),
            "Each chain's BFMI should lie above 0.3, and the two energy distributions should be "
            "of similar width; if not, the sampler reaches the tails slowly.",
        )


def _add_checks(page: Page, post: "Posterior") -> str:
    check = post.posterior_predictive()
    p_values = check.table["p_value"]
    n_far = ((p_values < 0.01) | (p_values > 0.99)).sum()
    page.section(
        "Predictive checks",
        f"On {check.n_rows:,} rows, {n_far} of {len(p_values)} test quantities lie outside the "
        "central 98% of their replicates. Chance explains about one in fifty; many more point to "
        "a misfit of the model, however well it was sampled.",
    )
    page.figure(check.plot(), " ".join(statistic.reading for statistic in check.observed))
    if n_far > 1 + 0.04 * len(p_values):
        return f"The model misses something: {n_far} of {len(p_values)} predictive checks fail."
    return "The predictive checks show no clear misfit."


def _add_loo(page: Page, post: "Posterior") -> str:
    loo, is_whole = post._loo_on_at_most(_MOST_LOO_ROWS)
    n_high = int((loo.pareto_k > loo.good_k).sum())
    scope = (
        ""
        if is_whole
        else f" This is for a random {loo.n_data_points:,} observations; loo() takes them all."
    )
    advice = " The fit leans heavily on those observations, and the estimate is optimistic." * bool(
        n_high
    )
    page.section(
        "Leave-one-out",
        f"Expected log predictive density {loo.elpd:,.1f} (standard error {loo.se:,.1f}), with "
        f"{loo.p:,.1f} effective parameters.{scope} Pareto k is above {loo.good_k:.2f} for "
        f"{n_high} of {loo.n_data_points:,} observations.{advice}",
    )
    page.figure(
        sampler_figures.plot_pareto_k(loo),
        "One point for each observation. One above the upper line changes the posterior so much "
        "that leaving it out cannot be estimated from these draws.",
    )
    return f"Observations with an outsized influence on the fit: {n_high} of {loo.n_data_points:,}."
