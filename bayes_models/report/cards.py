"""Fragments of HTML, for notebooks and for the page. All text passes through escaping."""

from collections.abc import Sequence
from html import escape

import pandas as pd

from bayes_models.em.search import recurrence
from bayes_models.inference.fit import Fit
from bayes_models.inference.standard_errors import estimate_table

MOST_ROWS = 30  # of a table that is read at a glance
_TONES = {True: ("#e7f5ef", "#00795a"), False: ("#fdf0e6", "#b34d00")}


def bullet_list(lines: Sequence[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(line)}</li>' for line in lines)}</ul>" if lines else ""


def verdict_card(ok: bool, headline: str, problems: Sequence[str], notes: Sequence[str]) -> str:
    background, edge = _TONES[ok]
    return (
        f'<div style="background:{background};color:#222;border-left:5px solid {edge};'
        f'padding:.7em 1em;margin:.6em 0"><strong>{escape(headline)}</strong>'
        f"{bullet_list([*problems, *(f'Note: {note}' for note in notes)])}</div>"
    )


def table_html(table: pd.DataFrame, most_rows: int = MOST_ROWS) -> str:
    def number(value: float) -> str:
        if value % 1 == 0 and abs(value) < 1e9:
            return f"{value + 0:,.0f}"
        return f"{value:,.1f}" if 1000 <= abs(value) < 1e9 else f"{value:.4g}"

    shown = table.head(most_rows).to_html(float_format=number, na_rep="–", border=0, escape=True)  # noqa: RUF001
    rest = f"<p>{most_rows} of {len(table):,} rows are shown.</p>" if len(table) > most_rows else ""
    return f'<div class="scrolls" style="overflow:auto">{shown}</div>{rest}'


def table_card(title: str, table: pd.DataFrame, verdict: str = "", most_rows: int = 15) -> str:
    heading = f"<p><strong>{escape(title)}</strong></p>"
    return f"<div>{heading}{verdict}{table_html(table, most_rows)}</div>"


def fit_verdict(fit: Fit) -> str:
    outcome, problems = fit.outcome, list(fit.outcome.problems)
    n_iter = len(outcome.history)
    headline = f"EM converged, with log-likelihood {outcome.log_likelihood:,.2f}."
    if not outcome.converged:
        headline = f"EM had not converged after {n_iter} iterations."
        problems.append(outcome.why_not_converged())
    notes, (n_best, n_starts) = list(outcome.notes), recurrence(outcome.restarts)
    if n_starts > 1:
        headline += f" {n_best} of {n_starts} independent starts reached this optimum."
        if n_best <= 1:
            found = "only once" if n_best else "only by moves from other optima"
            notes.append(f"It was found {found}, so a better one may exist. Try other seeds.")
    if fit.rivals:
        notes.append(f"Another optimum lies only {fit.rivals[0][0]:.2g} nats below this one.")
    return verdict_card(not problems, headline, problems, notes)


def fit_card(fit: Fit, title: str) -> str:
    estimates = estimate_table(fit.model, fit.estimates)[["estimate"]]
    words = fit.model.describe()
    priors = (
        f"<details><summary>{fit.priors_heading()}</summary>{bullet_list(words.priors)}</details>"
    )
    return table_card(title, estimates, bullet_list(words.model) + priors + fit_verdict(fit))
