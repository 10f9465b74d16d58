"""The ``bayes-models`` command. Parsing imports nothing heavy, so ``--help`` answers at once."""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from bayes_models.support.version import __version__

_FILE: dict = {"type": Path, "metavar": "FILE", "help": "a CSV, Excel, SPSS, Stata or Parquet file"}
_FIT: dict = {"type": Path, "metavar": "FIT", "help": "a file written by fit --save"}
_GROUPS: dict = {"metavar": "COLUMN", "help": "rows with the same value share one component"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"bayes-models: error: {message} (see {self.prog} --help)\n")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _sizes(text: str) -> range | list[int]:
    first, dash, last = text.replace("..", "-").replace(":", "-").partition("-")
    try:
        return range(int(first), int(last) + 1) if dash else [int(size) for size in text.split(",")]
    except ValueError:
        message = f"{text!r} is not a number such as 3 or a range such as 1-5"
        raise argparse.ArgumentTypeError(message) from None


def _add_file_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading the file").add_argument
    codes = "more codes for missing, as in --na=-99,refused"
    add("--na", type=_names, action="extend", default=[], metavar="CODES", help=codes)
    add("--only-na", dest="usual_na", action="store_false", help="read NA, ? and so on as text")
    add("--sep", help="the separator, if not found from the header: a character, or tab")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, . or ,")
    add("--dates", choices=["dmy", "mdy", "ymd"], help="the order of day, month and year")
    add("--encoding", help="the text encoding (default utf-8)")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--codes", action="store_true", help="read SPSS and Stata codes, not their labels")
    add("--header", choices=["yes", "no"], help="whether the first row holds the column names")
    count: dict = {"type": int, "metavar": "N"}
    add("--skip-rows", **count, default=0, help="lines above the header")
    add("--skip-under-header", **count, help="rows of units or labels")
    add("--skip-footer", **count, help="rows of totals at the end")


def _add_fit_options(parser: argparse.ArgumentParser) -> None:
    models = "bernoulli, categorical, mixture, regression, experts, ppca or bpca"
    parser.add_argument("model", metavar="MODEL", help=models)
    parser.add_argument("file", **_FILE)
    add = parser.add_argument_group("columns").add_argument
    names: dict = {"type": _names, "action": "extend", "metavar": "A,B"}
    add("--target", metavar="COLUMN", help="y, for regression and experts")
    add("--columns", **names, help="fit these columns (default: all that have no other role)")
    add("--exclude", **names, help="leave these columns out, such as an ID")
    add("--weight", metavar="COLUMN", help="how many times each row occurs")
    add("--covariates", **names, help="predict class membership from these")
    add("--groups", **_GROUPS)
    add("--offset", metavar="COLUMN", help="the log of each row's exposure, for counts")
    add("--trials", metavar="COLUMN", help="the number of trials, for a binomial y")
    add = parser.add_argument_group("survey design").add_argument
    add("--survey-weight", metavar="COLUMN", help="sampling weights, at any scale")
    add("--clusters", metavar="COLUMN", help="the primary sampling units")
    add("--strata", metavar="COLUMN", help="the strata that they were drawn within")
    add = parser.add_argument_group("model").add_argument
    sizes = "a number, or a range such as 1-5 to choose from by BIC"
    add("-k", "--components", type=_sizes, metavar="K", help=sizes)
    add("--method", choices=["map", "ml"], help="posterior mode (default) or maximum likelihood")
    families = "of y or of all columns, such as poisson; or by column, as in a,b=ordinal,c=poisson"
    add("--family", action="append", metavar="NAME", help=families)
    add("--formula", help='in the place of --target and --columns, as in "y ~ arm * log(day)"')
    add("--shared", action="append", metavar="TERMS", help="terms with one coefficient for all")
    add("--noise", choices=["shared", "component"], help="one noise level, or one for each")
    add("--degree", type=int, help="powers of each numeric predictor")
    add("--gate", action="append", metavar="A,B", help='the gate\'s columns, or a formula: "~ a"')
    add("--binarize", type=float, metavar="T", help="values above T count as 1")
    add("--missing", choices=["raise", "drop"], help="for rows that lack a predictor or covariate")
    add("--seed", type=int, help="make the run repeatable")
    add = parser.add_argument_group("the classes, once they are found").add_argument
    add("--order", type=_names, metavar="2,0,1", help="their new order")
    add("--names", **names, help="their names, in that order")
    add("--reference", metavar="CLASS", help="the one that odds ratios compare with")
    add("--outcomes", **names, help="compare them on these columns, which do not shape them")
    add("--predictors", **names, help="regress them on these columns, which do not shape them")
    add = parser.add_argument_group("output").add_argument
    add("--prob", type=float, default=0.89, metavar="P", help="of intervals (default 0.89)")
    add("--tables", type=Path, metavar="DIR", help="write every table there as CSV")
    add("--posterior", action="store_true", help="also run NUTS and compare it with EM")
    add("--draws", type=int, help="--posterior with this many draws a chain (default 1000)")
    add("--report", type=Path, metavar="HTML", help="write a report")
    add("--save", type=Path, metavar="FIT", help="save the fit as netCDF")
    _add_file_options(parser)


def _parser() -> argparse.ArgumentParser:
    about = "Mixtures and PCA from PRML, by EM and by NUTS."
    parser = _Parser(prog="bayes-models", description=about)
    parser.add_argument("--version", action="version", version=f"bayes-models {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    add = commands.add_parser("demo", help="fit the bundled data and write reports").add_argument
    folder = "bayes-models-demo"
    add("--out", type=Path, default=folder, metavar="DIR", help="the folder for the reports")
    _add_fit_options(commands.add_parser("fit", help="fit a model to a file"))

    predict = commands.add_parser("predict", help="apply a saved fit to a file, and write CSV")
    add = predict.add_argument
    add("fit", **_FIT)
    add("file", **_FILE)
    add("-o", "--out", type=Path, metavar="CSV", help="default: standard output")
    add("--groups", **_GROUPS)
    add("--impute", action="store_true", help="write the table with its missing cells filled")
    _add_file_options(predict)

    add = commands.add_parser("report", help="write the report of a saved fit").add_argument
    add("fit", **_FIT)
    add("-o", "--out", type=Path, metavar="HTML", help="default: FIT with the ending .html")
    return parser


def _say(kind: str, message: object) -> None:
    print(f"bayes-models: {kind}: {' '.join(str(message).split())}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that it cannot encode is no error
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = _parser().parse_args(argv)
    try:
        from bayes_models.cli import commands

        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *where, **more: _say("warning", message)
            getattr(commands, arguments.command)(arguments)
    except BrokenPipeError:  # the reader, such as head, has all that it wants
        return 0
    except (ValueError, TypeError, OSError, MemoryError) as error:
        _say("error", str(error) or "out of memory")
        return 2
    except KeyboardInterrupt:
        _say("error", "interrupted")
        return 130
    return 0
