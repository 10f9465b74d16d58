"""What each command does: a thin layer over the library."""

import sys
from argparse import Namespace
from dataclasses import fields
from pathlib import Path

import pandas as pd

from bayes_models import datasets
from bayes_models.estimators.latent_classes import BernoulliMixture, CategoricalMixture
from bayes_models.estimators.loading import load
from bayes_models.estimators.pca import BayesianPCA, ProbabilisticPCA
from bayes_models.estimators.regressions import MixtureOfExperts, RegressionMixture
from bayes_models.estimators.sampling import LatentModel
from bayes_models.estimators.selection import select
from bayes_models.inputs import files
from bayes_models.inputs.data import Given
from bayes_models.inputs.files import Contents, FileFormat, find_columns
from bayes_models.posterior.nuts import N_DRAWS
from bayes_models.posterior.posterior import Posterior
from bayes_models.support.atomic_files import atomic_path, check_writable
from bayes_models.support.options import check_choice, listing

FAMILIES: dict[str, type[LatentModel]] = {
    "bernoulli": BernoulliMixture,
    "categorical": CategoricalMixture,
    "regression": RegressionMixture,
    "experts": MixtureOfExperts,
    "ppca": ProbabilisticPCA,
    "bpca": BayesianPCA,
}
_MODEL_OPTIONS = ("method", "noise", "degree", "gate", "binarize")
_ROLES = {"target": "y", "weight": "sample_weight", "groups": "groups", "covariates": "covariates"}
_MOST_ROWS_SHOWN = 80  # about two screens


def _read(arguments: Namespace) -> Contents:
    options = {field.name: getattr(arguments, field.name) for field in fields(FileFormat)}
    return files.read_table(arguments.file, FileFormat(**options))


def _group_labels(file: Contents, name: str) -> pd.DataFrame:
    """As written, since 1.1 and 1.10 are different subjects."""
    found = find_columns(file.values, [name], "--groups")
    return file.text[found].where(file.values[found].notna())


def _check_outputs(outputs: list[Path | None], *inputs: Path) -> None:
    taken = [path.resolve() for path in inputs]
    for path in filter(None, outputs):
        if (target := check_writable(path)) in taken:
            raise ValueError(
                f"{path} is given twice, and would be overwritten. Choose another name."
            )
        taken.append(target)


def _show(table: pd.DataFrame) -> None:
    print(table.to_string(float_format="{:.4g}".format, max_rows=_MOST_ROWS_SHOWN, min_rows=30))


def _data_arguments(arguments: Namespace, file: Contents, roles: tuple[str, ...]) -> dict:
    frame, data = file.values, {}
    if "y" in roles and arguments.target is None:
        raise ValueError(f"{arguments.family} needs --target, one of {listing(frame.columns, 12)}.")
    for option, role in _ROLES.items():
        if (given := getattr(arguments, option)) is not None:
            if role not in (*roles, "sample_weight"):
                raise ValueError(f"--{option} does not apply to {arguments.family}.")
            names = [given] if isinstance(given, str) else given
            data[role] = frame[find_columns(frame, names, f"--{option}")]
    if arguments.groups is not None:
        data["groups"] = _group_labels(file, arguments.groups)
    taken = [name for table in data.values() for name in table]
    if len(set(taken)) < len(taken):
        raise ValueError(f"Column {max(taken, key=taken.count)!r} is given two roles.")
    taken += find_columns(frame, arguments.exclude or [], "--exclude")
    if arguments.columns:
        names = find_columns(frame, arguments.columns, "--columns")
        if twice := [name for name in names if name in taken]:
            raise ValueError(f"--columns names {listing(twice)}, which another option has taken.")
    else:
        names = [name for name in frame if name not in taken]
        if ids := [name for name in names if files.looks_like_an_id(frame[name])]:
            raise ValueError(
                f"Column {listing(ids)} looks like an ID. Leave it out with --exclude "
                f"{','.join(ids)!r}, or name it in --columns to fit it."
            )
    return {"X": frame[names], **data}


def _estimator(arguments: Namespace, kind: type[LatentModel], frame: pd.DataFrame) -> LatentModel:
    given = {name: getattr(arguments, name) for name in _MODEL_OPTIONS}
    options = {name: value for name, value in given.items() if value is not None}
    if foreign := options.keys() - kind().get_params().keys():
        raise ValueError(f"--{min(foreign)} does not apply to {arguments.family}.")
    if "gate" in options:
        options["gate"] = find_columns(frame, options["gate"], "--gate")
    return kind(**options, random_state=arguments.seed, progressbar=sys.stderr.isatty())


def fit(arguments: Namespace) -> None:
    check_choice("FAMILY", arguments.family.lower(), FAMILIES)
    _check_outputs([arguments.report, arguments.save], arguments.file)
    kind, file, sizes = FAMILIES[arguments.family.lower()], _read(arguments), arguments.components
    model = _estimator(arguments, kind, file.values)
    data = _data_arguments(arguments, file, kind._roles)
    if sizes is not None and len(sizes) != 1:
        search = select(model, n_components=sizes, **data)
        print(search, end="\n\n")
        model = search.best_estimator
    else:
        model.set_params(**{"n_components": sizes[0]} if sizes else {}).fit(**data)
    samples = arguments.posterior or arguments.draws is not None
    draws = N_DRAWS if arguments.draws is None else arguments.draws
    result = _describe(model, draws if samples else None)
    if arguments.save:
        result.save(arguments.save)
    if arguments.report:
        result.report(arguments.report)


def _describe(model: LatentModel, draws: int | None) -> LatentModel | Posterior:
    """Print a fit, with its posterior if ``draws`` is given; return whichever is the fuller."""
    record = model._fit
    print(
        f"{record.model.describe().title}\n{record.outcome.count:,.10g} observations, "
        f"log-likelihood {model.log_likelihood_:.4f}, BIC {model.bic():.3f}"
    )
    if draws is None:
        _show(record.best_summary().dropna(axis=1, how="all"))
        return model
    post = model.sample_posterior(draws=draws)
    _show(post.compare().round({"z": 2, "r_hat": 3, "ess_bulk": 0}))
    print(post.diagnose())
    return post


def predict(arguments: Namespace) -> None:
    _check_outputs([arguments.out], arguments.fit, arguments.file)
    model, file = load(arguments.fit), _read(arguments)
    frame, data = file.values, {}
    own_names: dict[str, str] = {}
    for role, names in model._fit.model.data_columns().items():
        if role != "y" or names[0].casefold() in frame.columns.astype(str).str.casefold():
            found = find_columns(frame, names, "The fit")
            data[role] = frame[found].set_axis(list(names), axis=1)
            own_names |= dict(zip(names, found, strict=True))
    if arguments.groups:
        data["groups"] = _group_labels(file, arguments.groups)
        model._check(Given(**data))
    if not arguments.impute:
        predictions = model._prediction_table(Given(**data)).set_axis(frame.index)
        others = file.text.drop(columns=list(own_names.values()))
        clashes = {name: f"{name}_in_file" for name in predictions}
        table = others.rename(columns=clashes).join(predictions)
    elif hasattr(model, "impute"):
        table = file.text.assign(**model.impute(**data).rename(columns=own_names))
    else:
        raise ValueError("--impute applies to latent classes and PCA.")
    if arguments.out is None:
        sys.stdout.write(files.csv_text(table))
    else:
        with atomic_path(arguments.out) as temporary:
            temporary.write_text(files.csv_text(table), "utf-8", newline="")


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
        model = FAMILIES[family](random_state=0, progressbar=False).set_params(n_components=size)
        model.fit(*data)
        _describe(model, draws).report(path := arguments.out / f"{name}.html")
        print(f"Wrote {path}")
