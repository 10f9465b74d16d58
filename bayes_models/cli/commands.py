"""What each command does: a thin layer over the library."""

import sys
from argparse import Namespace
from dataclasses import fields
from itertools import chain
from pathlib import Path

import pandas as pd

from bayes_models import datasets
from bayes_models.cli import columns, papers
from bayes_models.cli.families import read_family, split_outside_brackets
from bayes_models.cli.output import show, write_csv
from bayes_models.estimators.latent_classes import BernoulliMixture, CategoricalMixture
from bayes_models.estimators.loading import load
from bayes_models.estimators.pca import BayesianPCA, ProbabilisticPCA
from bayes_models.estimators.regressions import MixtureOfExperts, RegressionMixture
from bayes_models.estimators.sampling import LatentModel
from bayes_models.estimators.selection import Selection, select
from bayes_models.estimators.tables import Mixture
from bayes_models.files.contents import Contents
from bayes_models.files.form import FileFormat
from bayes_models.files.table import read_contents
from bayes_models.inputs.data import Given
from bayes_models.inputs.families import ITEMS
from bayes_models.posterior.nuts import N_DRAWS
from bayes_models.posterior.posterior import Posterior
from bayes_models.support.atomic_files import check_writable
from bayes_models.support.options import PROB, check_choice, check_probability

MODELS: dict[str, type[LatentModel]] = {
    "bernoulli": BernoulliMixture,
    "categorical": CategoricalMixture,
    "mixture": Mixture,
    "regression": RegressionMixture,
    "experts": MixtureOfExperts,
    "ppca": ProbabilisticPCA,
    "bpca": BayesianPCA,
}
_MODEL_OPTIONS = (
    "method",
    "noise",
    "degree",
    "gate",
    "binarize",
    "missing",
    "family",
    "formula",
    "shared",
)


def _read(arguments: Namespace) -> Contents:
    given = vars(arguments) | {"header": {"yes": True, "no": False}.get(arguments.header)}
    options: dict = {each.name: given[each.name] for each in fields(FileFormat)[:-1]}
    contents = read_contents(arguments.file, FileFormat(**options, are_flags=True))
    if not arguments.codes:
        return contents
    return Contents.typed(contents.numbers(list(contents.values))) if contents.codes else contents


def _is_measured(options: dict[str, object], roles: tuple[str, ...]) -> bool:
    """Whether X must be numbers: for PCA, or to be cut at a threshold."""
    return not roles or options.get("binarize") is not None


def _derived(options: dict, file: Contents) -> dict[str, tuple[str, ...]]:
    """The columns behind each data argument that a formula supplies."""
    if options.get("formula") is None:
        return {}
    from bayes_models.inputs.formula import read_formula

    derived = read_formula(options["formula"], list(file.values)).derived
    return {role: own.columns for role, own in derived.items()}


def _with_codes(X: pd.DataFrame, file: Contents, options: dict) -> pd.DataFrame:
    """Labelled columns give their codes where a family or a formula needs numbers."""
    family, names = options.get("family"), [*chain(*_derived(options, file).values())]
    if "formula" not in options:
        by_column = family if isinstance(family, dict) else dict.fromkeys(X, family)
        names += [name for name, own in by_column.items() if own not in (None, *ITEMS)]
    coded = [name for name in names if name in X and name in file.codes]
    return X.assign(**file.numbers(coded)) if coded else X


def _check_outputs(outputs: list[Path | None], *inputs: Path) -> None:
    taken = [path.expanduser().resolve() for path in inputs]
    for path in filter(None, outputs):
        if (target := check_writable(path)) in taken:
            raise ValueError(
                f"{path} is given twice, and would be overwritten. Choose another name."
            )
        taken.append(target)


def _estimator(arguments: Namespace, kind: type[LatentModel], frame: pd.DataFrame) -> LatentModel:
    given = {name: getattr(arguments, name) for name in _MODEL_OPTIONS}
    options = {name: value for name, value in given.items() if value is not None}
    if foreign := options.keys() - kind().get_params().keys():
        raise ValueError(f"--{min(foreign)} does not apply to {arguments.model}.")
    if "~" in (gate := ",".join(options.get("gate", ()))):
        options["gate"] = gate
    elif gate:
        options["gate"] = columns.find_columns(frame, map(str.strip, gate.split(",")), "--gate")
    if "shared" in options:
        options["shared"] = split_outside_brackets(",".join(options["shared"]))
        if "formula" not in options:
            options["shared"] = columns.find_columns(frame, options["shared"], "--shared")
    if "family" in options:
        options["family"] = read_family(options["family"], frame)
    return kind(**options, random_state=arguments.seed, progressbar=sys.stderr.isatty())


def fit(arguments: Namespace) -> None:
    check_choice("MODEL", arguments.model.lower(), MODELS)
    check_probability("--prob", arguments.prob)
    outputs, folder = [arguments.report, arguments.save], arguments.tables
    if folder is not None:
        (folder := folder.expanduser()).mkdir(parents=True, exist_ok=True)
        outputs += [folder / f"{name}.csv" for name in papers.TABLES]
    _check_outputs(outputs, arguments.file)
    kind, file, sizes = MODELS[arguments.model.lower()], _read(arguments), arguments.components
    model = _estimator(arguments, kind, file.values)
    papers.check_options(arguments, model)
    is_measured, search = _is_measured(vars(arguments), kind._roles), None
    chosen = columns.for_fit(arguments, file, kind._roles).items()
    data: dict = {role: columns.take(file, names, role, is_measured) for role, names in chosen}
    data["X"] = _with_codes(data["X"], file, model.get_params())
    if sizes is not None and (not sizes or sizes[1:]):
        search = select(model, n_components=sizes, **data)
        model = search.best_estimator
    else:
        model.set_params(**{"n_components": sizes[0]} if sizes else {}).fit(**data)
    model, prob = papers.relabelled(model, arguments), arguments.prob
    samples = arguments.posterior or arguments.draws is not None
    draws = N_DRAWS if arguments.draws is None else arguments.draws
    result = model.sample_posterior(draws=draws) if samples else model
    try:
        if folder is not None:
            model.summary()  # however long it takes
        if arguments.save:
            result.save(arguments.save)
        if arguments.report:
            result.report(arguments.report)
    except OSError:
        _describe(model, result, search, prob)  # so that a full disk does not cost the answer
        raise
    _describe(model, result, search, prob)
    for each in (found := papers.findings(result, file, arguments)).values():
        print(f"\n{each}")
    if folder is not None:
        tables = {"estimates": _estimates(model, result, prob), **result._tables()}
        tables |= papers.tables_of(found) | ({"selection": search.table} if search else {})
        papers.write_tables(tables, folder)


def _estimates(model: LatentModel, result: LatentModel | Posterior, prob: float) -> pd.DataFrame:
    if isinstance(result, Posterior):
        return result.compare(prob)
    return model._fit.with_intervals(model._fit.best_summary(), prob)


def _describe(
    model: LatentModel,
    result: LatentModel | Posterior,
    search: Selection | None = None,
    prob: float = PROB,
) -> None:
    record, table = model._fit, _estimates(model, result, prob)
    if search is not None:
        print(search, end="\n\n")
    print(
        f"{record.model.describe().title}\n{record.outcome.count:,.10g} observations, "
        f"log-likelihood {model.log_likelihood_:.4f}, BIC {model.bic():.3f}"
    )
    if record.outcome.design:
        print(record.outcome.design.words())
    if isinstance(result, Posterior):
        show(table.round({"z": 2, "r_hat": 3, "ess_bulk": 0}))
        print(result.diagnose())
    else:
        show(table.dropna(axis=1, how="all").rename_axis(columns=f"{100 * prob:g}% intervals"))


def predict(arguments: Namespace) -> None:
    _check_outputs([arguments.out], arguments.fit, arguments.file)
    model, file = load(arguments.fit), _read(arguments)
    frame, data, own_names = file.values, {}, dict[str, str]()
    is_measured = _is_measured(model._fit.outcome.options, model._roles)
    derived = _derived(options := model._fit.outcome.given_options(), file)
    for role, names in model._fit.model.data_columns().items():
        if role in derived:
            continue
        if role not in ("y", "offset", "trials") or columns.match_columns(frame, names):
            names_here = columns.as_in_file(frame, names)
            found = columns.find_columns(frame, names_here, "The fit")
            data[role] = columns.take(file, found, role, is_measured).set_axis(names, axis=1)
            own_names |= dict(zip(names, found, strict=True))
    present = columns.match_columns(frame, chain(*derived.values()))
    data["X"] = data["X"].assign(**{name: frame[own] for name, own in present.items()})
    data["X"], own_names = _with_codes(data["X"], file, options), own_names | present
    if arguments.groups:
        found = columns.find_columns(frame, [arguments.groups], "--groups")
        data["groups"] = columns.take(file, found, "groups", is_measured)
        model._check(Given(**data))
    used = set(own_names.values())
    others = file.written([name for name in frame if name not in used])
    if not arguments.impute:
        predictions = model._prediction_table(Given(**data)).set_axis(frame.index)
        clashes = {name: f"{name}_in_file" for name in predictions}
        table = others.rename(columns=clashes).join(predictions)
    elif hasattr(model, "impute"):
        filled = model.impute(**data).rename(columns=own_names)
        rest = file.written(list(used - {*filled}))
        table = pd.concat([others, rest, filled], axis=1)[frame.columns]
    else:
        raise ValueError("--impute applies to latent classes and PCA.")
    write_csv(table, arguments.out)


def report(arguments: Namespace) -> None:
    out = arguments.out or arguments.fit.with_suffix(".html")
    _check_outputs([out], arguments.fit)
    load(arguments.fit).report(out)
    print(f"Wrote {out}")


def demo(arguments: Namespace) -> None:
    tone = datasets.load_tone()
    cases = {
        "carcinoma": ("bernoulli", 3, [datasets.load_carcinoma()], N_DRAWS),
        "digits": ("bernoulli", 5, [datasets.load_digits()[0]], None),
        "tone": ("regression", 2, [tone[["stretchratio"]], tone["tuned"]], N_DRAWS),
        "wine": ("bpca", None, [datasets.load_wine()], N_DRAWS),
    }
    arguments.out.mkdir(parents=True, exist_ok=True)
    print("The first run compiles each sampler once, in about fifteen seconds.")
    for name, (family, size, data, draws) in cases.items():
        print(f"\n== {name} ==", flush=True)
        model = MODELS[family](random_state=0, progressbar=False).set_params(n_components=size)
        result = model.fit(*data).sample_posterior(draws=draws) if draws else model.fit(*data)
        _describe(model, result)
        result.report(path := arguments.out / f"{name}.html")
        print(f"Wrote {path}")
