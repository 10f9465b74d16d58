"""The self-contained HTML page, and the sections that describe an EM fit."""

import base64
import io
import platform
import reprlib
import warnings
from collections.abc import Sequence
from html import escape
from importlib.metadata import version
from importlib.resources import files
from string import Template

import matplotlib.pyplot as plt
import pandas as pd

from bayes_models.inference.fit import Fit
from bayes_models.inference.model import Section
from bayes_models.inputs.data import Data
from bayes_models.report.cards import bullet_list, fit_verdict, table_html
from bayes_models.report.figures import plot_convergence
from bayes_models.support.aliases import Figure, FilePath
from bayes_models.support.atomic_files import write_whole
from bayes_models.support.options import PROB, listing
from bayes_models.support.version import __version__

_LIBRARIES = ("numpy", "scipy", "numba", "nutpie", "pymc", "arviz")


class Page:
    """It opens with the data and their coding, and the model with its priors."""

    def __init__(self, fit: Fit, graph: Sequence[str] = ()) -> None:
        self.fit, self.words, self.parts = fit, fit.model.describe(), list[str]()
        coding = pd.DataFrame(self.words.coding, columns=["column", "coding"])
        size = f"{fit.outcome.count:,.10g} observations of {len(coding):,} columns"
        self.section("Data", f"{size}, coded as follows.")
        if coding["coding"].nunique() == 1 and len(coding) > 1:
            self.bullets([f"{listing(coding['column'], 12)}: {coding['coding'][0]}"])
        else:
            self.table(coding.set_index("column").rename_axis(None))
        self.text(fit.outcome.design.words() if fit.outcome.design else "")
        self.section("Model and priors")
        self.bullets(self.words.model)
        self.text(fit.priors_heading())
        self.bullets(self.words.priors)
        if graph:
            self.text("Those are the model of the EM fit. The draws are of this extended graph:")
            self.bullets(graph)
        self.section("The fit")

    def section(self, heading: str, text: str = "") -> None:
        self.parts.append(f"<h2>{escape(heading)}</h2>")
        self.text(text)

    def text(self, text: str) -> None:
        self.parts.append(f"<p>{escape(text)}</p>" if text else "")

    def bullets(self, lines: Sequence[str]) -> None:
        self.parts.append(bullet_list(lines))

    def table(self, table: pd.DataFrame) -> None:
        """Whole. A long one scrolls."""
        self.parts.append(table_html(table, len(table)))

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

    def add_sections(self, sections: Sequence[Section]) -> None:
        for heading, text, table, figure in sections:
            self.section(heading, text * (figure is None))
            if table is not None:
                self.table(table)
            if figure is not None:
                self.figure(figure, text)

    def add_em_search(self) -> None:
        outcome, size = self.fit.outcome, self.fit.model.n_parameters()
        end = "converged" if outcome.converged else "stopped"
        end += f" at iteration {len(outcome.history)}"
        self.section(
            "EM", f"Log-likelihood {outcome.log_likelihood:,.3f} with {size:,} parameters; {end}."
        )
        if (figure := plot_convergence(outcome)) is None:
            return self.text("The fit began at its answer, so there is no climb to show.")
        return self.figure(
            figure,
            "The objective left to gain should fall to nothing. Where there were several starts, "
            "the more polished ones end at zero, the surer it is that the best optimum was found.",
        )

    def write(self, verdict: str, path: FilePath, sampling: dict[str, object]) -> None:
        """With the ``verdict`` at the top, and at the end how to reproduce it all."""
        outcome, versions = self.fit.outcome, (f"{name} {version(name)}" for name in _LIBRARIES)
        options = outcome.given_options() | dict.fromkeys(["n_jobs", "progressbar"])
        options["random_state"] = outcome.seed
        calls = [_call(outcome.subclass or outcome.estimator, options)]
        calls += [_call("sample_posterior", sampling)] * bool(sampling)
        ours = f"bayes_models {__version__}, Python {platform.python_version()}"
        self.section("To reproduce")
        self.bullets([*calls, ", ".join([ours, *versions])])
        template = Template((files("bayes_models.report") / "page.html").read_text("utf-8"))
        body = "\n".join([verdict, *self.parts])
        html = template.substitute(title=escape(self.words.title), body=body)
        write_whole(path, html.encode())


def _call(name: str, arguments: dict[str, object]) -> str:
    short = reprlib.Repr(maxdict=12, maxlist=12, maxstring=80, maxother=120).repr
    shown = (
        f"{key}={'...' if value is ... else short(value)}"
        for key, value in arguments.items()
        if value is not None
    )
    return f"{name}({', '.join(shown)})"


def write_fit_page(
    fit: Fit, data: Data | None, sections: Sequence[Section], path: FilePath
) -> None:
    page = Page(fit)
    page.figure(fit.plot(data), page.words.figure_reading)
    page.add_sections(sections)
    page.section("Estimates", f"lower and upper bound {PROB:.0%} intervals.")
    table = fit.with_intervals(fit.best_summary(), PROB)
    page.table(table.dropna(axis=1, how="all").rename_axis(columns=None))
    if fit.errors is None:
        page.text("Standard errors take long at this size; call summary() first to include them.")
    page.add_em_search()
    page.text("sample_posterior shows whether this point estimate can be trusted.")
    page.write(fit_verdict(fit), path, {})
