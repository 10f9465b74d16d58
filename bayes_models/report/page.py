"""The self-contained HTML page, and the sections that describe an EM fit."""

import base64
import io
import platform
import reprlib
import warnings
from dataclasses import dataclass, field
from html import escape
from importlib.metadata import version
from importlib.resources import files
from os import PathLike
from string import Template
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from bayes_models import __version__
from bayes_models.fit import Fit
from bayes_models.inputs.data import Data
from bayes_models.numerics.tuples import stack
from bayes_models.options import listing
from bayes_models.output import atomic_path
from bayes_models.report.cards import bullet_list, fit_verdict, table_html
from bayes_models.report.figures import plot_convergence

_LIBRARIES = ("numpy", "scipy", "numba", "nutpie", "pymc", "arviz")


@dataclass
class Page:
    title: str
    parts: list[str] = field(default_factory=list)

    def section(self, heading: str, text: str = "") -> None:
        self.parts.append(f"<h2>{escape(heading)}</h2>")
        self.text(text)

    def text(self, text: str) -> None:
        self.parts.append(f"<p>{escape(text)}</p>" if text else "")

    def bullets(self, lines: list[str]) -> None:
        self.parts.append(bullet_list(lines))

    def table(self, table: pd.DataFrame, most_rows: int = 30) -> None:
        self.parts.append(table_html(table, most_rows))

    def figure(self, figure: Figure, reading: str) -> None:
        image = io.BytesIO()
        with warnings.catch_warnings():
            # A name in a script that the font lacks is still whole in the page's tables.
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            figure.savefig(image, format="png", dpi=140)
        plt.close(figure)
        source = f"data:image/png;base64,{base64.b64encode(image.getvalue()).decode()}"
        self.parts.append(
            f'<figure><img src="{source}" alt="{escape(reading)}">'
            f"<figcaption>{escape(reading)}</figcaption></figure>"
        )

    def write(self, path: str | PathLike[str]) -> None:
        template = Template((files("bayes_models.report") / "page.html").read_text("utf-8"))
        html = template.substitute(title=escape(self.title), body="\n".join(self.parts))
        with atomic_path(path) as temporary:
            temporary.write_text(html, "utf-8")


def opening(fit: Fit, verdict: str) -> Page:
    """The verdict, the data and their coding, and the model with its priors."""
    words = fit.family.describe()
    page = Page(words.title, [verdict])
    size = f"{fit.outcome.count:,.10g} observations of {len(words.coding):,} columns"
    page.section("Data", f"{size}, coded as follows.")
    coding = pd.DataFrame(words.coding, columns=["column", "coding"])
    if coding["coding"].nunique() == 1 and len(coding) > 1:
        page.bullets([f"{listing(coding['column'], 12)}: {coding['coding'][0]}"])
    else:
        page.table(coding.set_index("column").rename_axis(None), 15)
    page.section("Model and priors")
    page.bullets(words.model)
    maximised = "EM maximised the likelihood. The priors, for sampling only:"
    page.text(maximised if fit.outcome.options.get("method") == "ml" else "The priors:")
    page.bullets(words.priors)
    return page


def add_em_search(page: Page, fit: Fit) -> None:
    outcome = fit.outcome
    size, end = fit.family.n_parameters(fit.params), "converged" if outcome.converged else "stopped"
    page.section(
        "EM",
        f"Log-likelihood {outcome.log_likelihood:,.3f} with {size:,} parameters; {end} at "
        f"iteration {len(outcome.history)}.",
    )
    if (figure := plot_convergence(outcome)) is None:
        page.text("The fit began at its answer, so there is no climb to show.")
    else:
        page.figure(
            figure,
            "The objective left to gain should fall to nothing. Where there were several starts, "
            "the more polished ones end at zero, the surer it is that the best optimum was found.",
        )


def add_reproduction(page: Page, fit: Fit, sampling: dict[str, Any] | None = None) -> None:
    def call(name: str, arguments: dict[str, Any]) -> str:
        shown = (
            f"{key}={reprlib.Repr(maxdict=12, maxlist=12, maxstring=80).repr(value)}"
            for key, value in arguments.items()
            if value is not None
        )
        return f"{name}({', '.join(shown)})"

    options = fit.outcome.options | {
        "random_state": fit.outcome.seed,
        "n_jobs": None,
        "progressbar": None,
    }
    versions = ", ".join(f"{name} {version(name)}" for name in _LIBRARIES)
    page.section("To reproduce")
    page.bullets(
        [
            call(fit.outcome.estimator, options),
            *([call("sample_posterior", sampling)] if sampling else []),
            f"bayes_models {__version__}, Python {platform.python_version()}, {versions}",
        ]
    )


def fit_page(fit: Fit, data: Data | None) -> Page:
    page = opening(fit, fit_verdict(fit))
    page.section("The fit")
    figure = fit.family.plot(fit.estimates, stack([fit.params]), data)
    page.figure(figure, fit.family.describe().figure_reading)
    page.table(fit.best_summary().dropna(axis=1, how="all"), 12 if fit.errors is None else 40)
    if fit.errors is None:
        page.text("Standard errors take long at this size; call summary() first to include them.")
    add_em_search(page, fit)
    page.text("sample_posterior shows whether this point estimate can be trusted.")
    add_reproduction(page, fit)
    return page
