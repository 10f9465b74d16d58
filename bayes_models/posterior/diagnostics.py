"""One verdict on a posterior, in plain words, from ArviZ's diagnostics of the aligned draws."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayes_models.em.climb import Point
from bayes_models.inference.fit import Draws, Extension, Fit
from bayes_models.inference.model import Named
from bayes_models.inference.standard_errors import flatten, largest_difference
from bayes_models.inputs.blocks import Blocks
from bayes_models.numerics.tuples import pick, stack
from bayes_models.support.options import listing

MOST_R_HAT, LEAST_ESS = 1.01, 400  # Vehtari and others (2021)
LEAST_BFMI = 0.3  # Betancourt (2016)
MOST_UNSURE = 0.01  # more mislabelled draws would move the tails of an interval
_SEPARATE_MODES_R_HAT = 1.2  # slow mixing within one mode seldom gives as much


@dataclass(frozen=True)
class Diagnosis:
    """``problems`` say what is wrong and what to do; ``notes`` need no action."""

    problems: list[str]
    notes: list[str]
    max_r_hat: float
    min_ess_bulk: float
    divergences: int

    @property
    def ok(self) -> bool:
        return not self.problems

    def headline(self) -> str:
        verdict = "The draws can be trusted" if self.ok else "Do not rely on these draws yet"
        return (
            f"{verdict}: largest R-hat {self.max_r_hat:.3f}, smallest bulk ESS "
            f"{self.min_ess_bulk:,.0f}, {self.divergences} divergences."
        )

    def __repr__(self) -> str:
        lines = [f"- {line}" for line in self.problems] + [f"Note: {line}" for line in self.notes]
        return "\n".join([self.headline(), *lines])

    def _repr_html_(self) -> str:
        from bayes_models.report.cards import verdict_card

        return verdict_card(self.ok, self.headline(), self.problems, self.notes)


def convergence_table(draws: pd.DataFrame, n_chains: int) -> pd.DataFrame:
    """R-hat and bulk ESS of every entry; NaN for one that never varies."""
    from arviz_stats.base import array_stats

    flat = draws.to_numpy()
    varies = np.ptp(flat, axis=0) > 1e-13 * np.abs(flat).max(axis=0)
    by_chain = flat[:, varies].T.reshape(varies.sum(), n_chains, len(flat) // n_chains)
    table = pd.DataFrame(np.nan, draws.columns, ["r_hat", "ess_bulk"])
    if varies.any():
        table.loc[varies, "ess_bulk"] = array_stats.ess(by_chain)
        if n_chains > 1:
            table.loc[varies, "r_hat"] = array_stats.rhat(by_chain)
    return table


def diagnose(fit: Fit, draws: Draws, table: pd.DataFrame) -> Diagnosis:
    stats, unsure = draws.sampled.stats, fit.model.unsure_share(draws.params)
    divergences = int(np.sum(stats.get("diverging", 0)))
    problems = _mixing_problems(table, draws.sampled.n_chains)
    problems += _geometry_problems(stats, divergences)
    of_fit, extension = list(fit.outcome.problems), draws.sampled.extension or Extension({})
    if draws.rival_gaps:
        of_fit.append(
            f"EM found a rival mode only {min(draws.rival_gaps):.2g} nats below the best"
            + f" (there, {draws.rival_difference})" * bool(draws.rival_difference)
            + ", and no chain visited it, so these draws describe one of several explanations. "
            "Try fewer components or a stronger prior."
        )
    problems += [] if extension.asymmetry else of_fit
    if unsure > MOST_UNSURE:
        problems.append(
            f"Labels are unsure: in {unsure:.0%} of draws two components could as well be swapped, "
            "so summaries of single components mislead. Predictions are unaffected. Try fewer "
            "components."
        )
    notes = list(fit.outcome.notes)
    if extension.asymmetry:  # such a constraint is the usual cure for what troubles the fit
        action = "permuted" if fit.model.permutes else "rotated"
        why = f"your extension breaks the symmetry: {extension.asymmetry}"
        notes.append(f"No draw was {action}, because {why}.")
        notes += [f"Without your extension: {problem}" for problem in of_fit]
    if not fit.outcome.converged:
        notes.append("EM had not converged, so its estimates are no fair comparison.")
    if (design := fit.outcome.design) and draws.sampled.extension:
        problems.append(
            "These draws of your own graph have the survey's weights, but are not adjusted to its "
            "design, so their intervals are too narrow as a rule. Use summary() for the errors."
        )
    elif design:
        notes.append(
            f"This is a pseudo-posterior, adjusted to the survey design ({design.label}) after "
            "Williams and Savitsky (2021). Its predictive checks ignore any clusters."
        )
    elif moved := (flatten(draws.values) != flatten(draws.raw_values)).any(axis=1).mean():
        notes.append(
            f"{moved:.0%} of the raw draws were relabelled or rotated on to the EM fit. That is a "
            "symmetry of the model and harmless."
        )
    notes += extension.notes
    return Diagnosis(problems, notes, table["r_hat"].max(), table["ess_bulk"].min(), divergences)


def _mixing_problems(table: pd.DataFrame, n_chains: int) -> list[str]:
    problems = []
    high = table["r_hat"][table["r_hat"] > MOST_R_HAT].sort_values(ascending=False)
    if n_chains < 2:
        problems.append("One chain cannot show disagreement (R-hat). Run at least 2, better 4.")
    elif len(high) and high.iloc[0] > _SEPARATE_MODES_R_HAT:
        problems.append(
            f"The chains disagree even after alignment (R-hat {high.iloc[0]:.2f} for "
            f"{listing(high.index, 3)}), so this is not label switching or rotation. Either the "
            "run is far too short or they sit in different modes: raise tune and draws, and if "
            "it stays, try fewer components."
        )
    elif len(high):
        problems.append(
            f"The chains have not quite mixed: R-hat is up to {high.iloc[0]:.3f}, above "
            f"{MOST_R_HAT}, for {listing(high.index, 3)}. Raise draws."
        )
    low = table["ess_bulk"][table["ess_bulk"] < LEAST_ESS].sort_values()
    if len(low):
        problems.append(
            f"Too few effective draws: bulk ESS is {low.iloc[0]:.0f}, under {LEAST_ESS}, for "
            f"{listing(low.index, 3)}. Raise draws."
        )
    return problems


def _geometry_problems(stats: dict[str, np.ndarray], divergences: int) -> list[str]:
    from arviz_stats.base import array_stats

    problems = []
    if divergences:
        problems.append(
            f"{divergences} transitions were divergent, so part of the posterior may be missed. "
            "Raise target_accept to 0.95 or more; if divergences stay, try fewer components."
        )
    if "energy" in stats and (bfmi := np.min(array_stats.bfmi(stats["energy"]))) < LEAST_BFMI:
        problems.append(
            f"The energy mixes slowly (BFMI {bfmi:.2f}, under {LEAST_BFMI}), so the tails are "
            "poorly explored. Raise draws, or tighten the priors."
        )
    return problems


def unvisited_rivals(fit: Fit, point: Point, blocks: Blocks, values: Named) -> tuple[list, str]:
    """The gaps of the rival optima outside the range of the draws, and how the nearest differs."""
    if not fit.rivals:
        return [], ""
    gaps, rivals = zip(*fit.rivals, strict=True)
    aligned = fit.model.align(stack(rivals), point)
    theirs, ours = flatten(fit.model.named(aligned, blocks)), flatten(values)
    margin = ours.std(axis=0)  # an optimum on a boundary lies just beyond every draw
    low, high = ours.min(axis=0) - margin, ours.max(axis=0) + margin
    outside = ((theirs < low) | (theirs > high)).any(axis=1)
    if not outside.any():
        return [], ""
    nearest = pick(aligned, int(np.where(outside, gaps, np.inf).argmin()))
    difference = largest_difference(fit.model, [point.params, nearest], blocks)
    return np.array(gaps)[outside].tolist(), difference
