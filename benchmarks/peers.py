"""Run the peers. A peer that is not installed raises ``AbsentError``, and is shown as absent."""

import importlib
import io
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd


class AbsentError(Exception):
    pass


def python_package(name):
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise AbsentError(name) from error


def _rscript_with(package):
    """The Rscript on PATH, or one listed in RSCRIPT, that has the package."""
    candidates = [shutil.which("Rscript"), *os.environ.get("RSCRIPT", "").split(os.pathsep)]
    for rscript in filter(None, candidates):
        probe = subprocess.run([rscript, "-e", f"library({package})"], capture_output=True)
        if probe.returncode == 0:
            return rscript
    raise AbsentError(package)


def run_r(package, code, **tables):
    """Run R code with each table as a data frame; return the rows that it passes to ``emit``."""
    rscript = _rscript_with(package)
    with tempfile.TemporaryDirectory() as folder:
        lines = [
            f"suppressMessages(library({package})); set.seed(1)",
            'emit <- function(...) cat("ROW", format(c(...), digits = 15), "\\n")',
            "seconds <- function(x) { t <- Sys.time(); force(x);"
            "as.numeric(Sys.time() - t, 'secs') }",
        ]
        for name, table in tables.items():
            pd.DataFrame(table).to_csv(Path(folder, f"{name}.csv"), index=False)
            lines.append(f'{name} <- read.csv("{name}.csv")')
        Path(folder, "run.R").write_text("\n".join([*lines, code]))
        done = subprocess.run([rscript, "run.R"], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr[-1000:])
    rows = [line[3:] for line in done.stdout.splitlines() if line.startswith("ROW")]
    return np.genfromtxt(io.StringIO("\n".join(rows)), ndmin=2)
