"""The part of ``fit`` that leads to a paper: names, three-step results and tables as CSV."""

from argparse import Namespace
from pathlib import Path

import pandas as pd

from bayes_models.cli.columns import find_columns
from bayes_models.cli.output import write_csv
from bayes_models.estimators.mixture import MixtureEstimator
from bayes_models.estimators.sampling import LatentModel
from bayes_models.files.contents import Contents
from bayes_models.mixture.findings import ClassRegression, Finding, OutcomeByClass
from bayes_models.mixture.gate import Label
from bayes_models.posterior.posterior import Posterior
from bayes_models.predictions.class_tables import ClassTables

_OF_CLASSES = ("names", "order", "reference", "outcomes", "predictors")
TABLES = ["estimates", "selection", "profiles", "classification"]
TABLES += ["outcomes", "contrasts", "odds_ratios", "tests"]


def check_options(arguments: Namespace, model: LatentModel) -> None:
    given = [name for name in _OF_CLASSES if getattr(arguments, name) is not None]
    if given and not isinstance(model, MixtureEstimator):
        raise ValueError(f"--{given[0]} does not apply to {arguments.model}.")


def relabelled(model: LatentModel, arguments: Namespace) -> LatentModel:
    names, order, given = arguments.names, arguments.order, arguments.reference
    if not isinstance(model, MixtureEstimator) or (names, order, given) == (None, None, None):
        return model
    reference = None if given is None else given if given in (names or ()) else _label(given)
    return model.relabel(order and list(map(_label, order)), names, reference)


def _label(text: str) -> Label:
    return int(text) if text.isdecimal() else text


def findings(
    result: LatentModel | Posterior, file: Contents, arguments: Namespace
) -> dict[str, Finding]:
    found, frame = dict[str, Finding](), file.values
    if isinstance(result, ClassTables):
        for name in find_columns(frame, arguments.outcomes or [], "--outcomes"):
            found[name] = result.outcome_by_class(frame[name], prob=arguments.prob)
        if names := find_columns(frame, arguments.predictors or [], "--predictors"):
            found[" + ".join(["class", *names])] = result.regress_classes(
                frame[names], prob=arguments.prob
            )
    return found


def tables_of(found: dict[str, Finding]) -> dict[str, pd.DataFrame]:
    parts = dict[str, dict[str, pd.DataFrame]]()
    for name, each in found.items():
        if isinstance(each, OutcomeByClass):
            for file, table in ("outcomes", each.table), ("contrasts", each.contrasts):
                parts.setdefault(file, {})[name] = _with_level(table)
    tables = {file: pd.concat(own, names=["outcome"]) for file, own in parts.items()}
    facts = ["statistic", "df", "p_value", "n_rows", "n_missing"]
    tests = {name: [getattr(each, fact) for fact in facts] for name, each in found.items()}
    for each in found.values():
        if isinstance(each, ClassRegression):
            tables["odds_ratios"] = each.table
            for name, *test in each.tests.itertuples():
                tests[f"class + {name}, given the others"] = [*test, each.n_rows, each.n_missing]
    if tests:
        tables["tests"] = pd.DataFrame(tests.values(), pd.Index(tests, name="test"), facts)
    return tables


def _with_level(table: pd.DataFrame) -> pd.DataFrame:
    if table.index.nlevels == 1:
        table = table.set_index(pd.Index([""] * len(table)), append=True)
    return table.rename_axis([table.index.names[0], "level"])


def write_tables(tables: dict[str, pd.DataFrame], folder: Path) -> None:
    """Bounds carry their level in their names, as ``lower_95``."""
    for name, table in tables.items():
        if (prob := table.attrs.get("prob")) is not None:
            table = table.rename(columns={a: f"{a}_{100 * prob:g}" for a in ("lower", "upper")})
        keys = [key or "parameter" for key in table.index.names]
        labels = table.index.to_frame(index=False).set_axis(keys, axis=1)
        flat = pd.concat([labels, table.reset_index(drop=True)], axis=1)
        write_csv(flat, folder / f"{name}.csv")
