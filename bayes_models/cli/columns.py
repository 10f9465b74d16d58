"""Which of a file's columns plays which part."""

import re
from argparse import Namespace
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from bayes_models.files.contents import Contents
from bayes_models.inputs.data import SURVEY_ROLES
from bayes_models.inputs.dates import are_dates
from bayes_models.inputs.spellings import plain_form
from bayes_models.support.options import listing

_ROLES = {"target": "y", "weight": "sample_weight", "groups": "groups", "covariates": "covariates"}
_ROLES |= {role: role for role in ("offset", "trials", *SURVEY_ROLES)}
_ID_NAME = re.compile(
    r"(?i:(.*[\W_])?(id|index|key)|id[\W_].*|row|case|subject|respondent|participant|#|)|.*[a-z]I[dD]"
)
# So many whole numbers that never repeat are no chance, and are an ID if they skip few values.
_LEAST_IDS, _ID_SPAN = 8, 1.2


def _key(name: str) -> str:
    return " ".join(plain_form(name).casefold().replace("_", " ").split())


def match_columns(frame: pd.DataFrame, wanted: Iterable[str]) -> dict[str, str]:
    """The frame's own spelling of those names that it has. Case and spacing only break a tie."""
    alike: dict[str, list[str]] = {}
    for column in (own := set(frame.columns)):
        alike.setdefault(_key(column), []).append(column)
    found = {name: [name] if name in own else alike.get(_key(name), []) for name in wanted}
    return {name: columns[0] for name, columns in found.items() if len(columns) == 1}


def find_columns(frame: pd.DataFrame, wanted: Iterable[str], option: str) -> list[str]:
    found = match_columns(frame, wanted := list(wanted))
    if absent := [name for name in wanted if name not in found]:
        raise ValueError(
            f"{option} names {listing(absent, 3)}, but the file's columns are "
            f"{listing(frame.columns, 12)}."
        )
    return [found[name] for name in wanted]


def as_in_file(frame: pd.DataFrame, names: Sequence[str]) -> Sequence[str]:
    """A fit calls pandas' default columns x0, x1 and so on, which pandas writes as 0, 1."""
    bare = [name.removeprefix("x") for name in names]
    is_default = bare == list(map(str, range(len(names)))) and names[0] not in frame
    return bare if is_default and bare[0] in frame else names


def take(file: Contents, names: list[str], role: str, is_measured: bool) -> pd.DataFrame:
    """Groups are as written, since 1.1 and 1.10 are different subjects. Where a model needs
    numbers, a labelled column gives its codes."""
    if role in ("groups", "clusters"):
        return file.written(names).where(file.values[names].notna())
    needs_numbers = role in ("y", "sample_weight", "survey_weight", "offset", "trials") or (
        role == "X" and is_measured
    )
    return file.numbers(names) if needs_numbers else file.values[names]


def for_fit(arguments: Namespace, file: Contents, roles: tuple[str, ...]) -> dict[str, list[str]]:
    """The columns of each data argument."""
    frame, chosen = file.values, {}
    if "y" in roles and arguments.target is None and not arguments.formula:
        raise ValueError(f"{arguments.model} needs --target, one of {listing(frame.columns, 12)}.")
    for option, role in _ROLES.items():
        if (given := getattr(arguments, option)) is not None:
            if role not in (*roles, "sample_weight", *SURVEY_ROLES):
                raise ValueError(f"--{option} does not apply to {arguments.model}.")
            names = [given] if isinstance(given, str) else given
            chosen[role] = find_columns(frame, names, f"--{option.replace('_', '-')}")
    # A stratum may also predict, and a cluster may also be a group.
    used = [name for role in chosen.keys() - {"clusters", "strata"} for name in chosen[role]]
    if len(set(used)) < len(used):
        raise ValueError(f"Column {max(used, key=used.count)!r} is given two roles.")
    taken = {name for names in chosen.values() for name in names}
    for option in "exclude", "outcomes", "predictors":
        taken |= {*find_columns(frame, getattr(arguments, option) or [], f"--{option}")}
    if arguments.columns:
        names = find_columns(frame, arguments.columns, "--columns")
        if twice := [name for name in names if name in taken]:
            raise ValueError(f"--columns names {listing(twice)}, which another option has taken.")
    elif arguments.formula:  # which picks its own, and may use a column that has another role
        excluded = find_columns(frame, arguments.exclude or [], "--exclude")
        left_out = taken if "." in arguments.formula.split("~")[-1].split() else {*excluded}
        names = [name for name in frame if name not in left_out | {*chosen.get("y", ())}]
    else:
        names = [name for name in frame if name not in taken]
        if ids := [name for name in _may_be_ids(frame[names]) if _looks_like_an_id(frame[name])]:
            raise ValueError(
                f"Column {listing(ids)} looks like an ID. Leave it out with --exclude "
                f"{','.join(ids)!r}, or name it in --columns to fit it."
            )
    if not names:
        raise ValueError(f"No column is left to fit. The file has {listing(frame.columns, 12)}.")
    return {"X": names, **chosen}


def _may_be_ids(frame: pd.DataFrame) -> list[str]:
    """A first look at all numbers together, which spares a wide table a look at each column."""
    first = frame.select_dtypes("number", "timedelta")[: 4 * _LEAST_IDS]
    cells = np.sort(first.to_numpy(float, na_value=np.nan), axis=0)
    is_plain = ((cells > np.floor(cells)).any(axis=0)) | (cells[1:] == cells[:-1]).any(axis=0)
    plain = set(first.columns[is_plain])
    return [name for name in frame if name not in plain or _ID_NAME.fullmatch(name)]


def _looks_like_an_id(column: pd.Series) -> bool:
    """Named like an ID, or a running number, or text that never repeats."""
    values = column.dropna()
    numeric = values.dtype.kind in "iuf"
    if len(values) < 3 or values.dtype.kind in "mM" or (numeric and (values % 1).any()):
        return False
    if _ID_NAME.fullmatch(str(column.name)) and values.nunique() > 2:
        return True
    if len(values) < _LEAST_IDS or not values.is_unique:
        return False
    if numeric:
        return bool(np.ptp(values) < _ID_SPAN * len(values) or values.is_monotonic_increasing)
    if are_dates(values[:_LEAST_IDS]):
        return False
    is_worded = not values.astype(str).str.contains(r"^\W*\d[\d\W]*$").all()
    return is_worded or values.is_monotonic_increasing
