"""A checked formula's values on some rows. Importing this module imports formulaic."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from math import prod

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.parser.types import Term
from formulaic.transforms import TRANSFORMS
from formulaic.utils.stateful_transforms import stateful_eval, stateful_transform

from bayes_models.inputs.data import Given
from bayes_models.inputs.formula import OF_NUMBERS, Derived, read_formula
from bayes_models.inputs.table import Columns, TableLike, as_table, columns_of


def _with_defaults(name: str, **defaults: str) -> Callable:
    @stateful_transform
    def transform(x: object, *given: object, _state: dict, **options: object) -> object:
        return TRANSFORMS[name](x, *given, _state=_state, **defaults | options)

    return transform


# As in R, a spline goes on beyond the rows that it was fitted to, and leaves the intercept its own.
_FUNCTIONS = {name: getattr(np, name) for name in OF_NUMBERS}
_FUNCTIONS |= {name: _with_defaults(name, constraints="center") for name in ("cr", "cc")}
_FUNCTIONS |= {"bs": _with_defaults("bs", extrapolation="extend")}


@contextmanager
def _named_errors(text: str) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):  # the caller names a row that is not finite
            yield
    except (FormulaicError, ValueError, TypeError, ArithmeticError, LookupError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise ValueError(f"{text!r} cannot be worked out on these rows: {cause}.") from error


def _matrix(
    text: str,
    numbers: np.ndarray,
    levels: Mapping[str, Sequence],
    state: dict,
    terms: Sequence[Term] = (),
) -> formulaic.ModelMatrix:
    """``numbers`` has a column for each of ``levels``, with level numbers standing for text."""
    columns = {
        name: pd.Categorical.from_codes(column.astype(int), pd.Index(own)) if own else column
        for (name, own), column in zip(levels.items(), numbers.T, strict=True)
    }
    whole = formulaic.Formula(["1", *(terms or read_formula(text, list(levels)).terms)])
    spec = formulaic.ModelSpec(whole, na_action="ignore", output="numpy", transform_state=state)
    with _named_errors(text):
        return spec.get_model_matrix(pd.DataFrame(columns, range(len(numbers))), _FUNCTIONS)


def learn_terms(
    text: str, numbers: np.ndarray, levels: Mapping[str, Sequence], check: Callable[[int], None]
) -> tuple[tuple[str, ...], tuple[str, ...], str]:
    """The name of each coefficient, the term that it belongs to, and any knots as JSON. ``check``
    gets about the number of coefficients, before any product is formed."""
    terms = read_formula(text, list(levels)).terms
    alone = {factor: Term([factor]) for term in terms for factor in term.factors}
    spec = _matrix(text, numbers, levels, {}, list(alone.values())).model_spec
    check(sum(prod(len(spec.term_indices[alone[a]]) for a in term.factors) for term in terms))
    spec = _matrix(text, numbers[:1], levels, spec.transform_state).model_spec
    owners = tuple(
        ":".join(factor.expr for factor in term.factors)
        for term, own in spec.term_indices.items()
        for _ in own
    )
    state = json.dumps(spec.transform_state, default=lambda array: array.tolist())
    return tuple(spec.column_names[1:]), owners[1:], state


def term_values(
    text: str, numbers: np.ndarray, levels: Mapping[str, Sequence], state: str
) -> np.ndarray:
    """One term to a row."""

    def restored(plain: dict) -> dict:
        if plain.get("constraints") is not None:
            plain["constraints"] = np.array(plain["constraints"])
        return {int(key) if key.isdecimal() else key: value for key, value in plain.items()}

    matrix = _matrix(text, numbers, levels, json.loads(state, object_hook=restored))
    return np.array(np.asarray(matrix).T[1:], float, order="C")


def names_of(X: TableLike) -> tuple[str, ...]:
    if hasattr(X, "__dask_graph__"):
        return columns_of(X.columns).names if hasattr(X, "columns") else ()
    return as_table(X).columns.names


def with_derived(given: Given, text: str) -> Given:
    """With the y, offset and trials that the formula finds among the columns of X."""
    names, found = names_of(given.X), {}
    for role, own in read_formula(text, names).derived.items():
        if set(own.columns) <= set(names):
            if getattr(given, role) is not None:
                raise ValueError(f"The formula takes {role} from X, so do not pass it as well.")
            lazily = getattr(given.X, "map_partitions", None)
            if lazily and not own.code:
                found[role] = given.X[given.X.columns[names.index(own.name)]]  # type: ignore[index, union-attr]
            else:
                work = partial(_derived_column, own)
                found[role] = lazily(work, meta=(own.name, float)) if lazily else work(given.X)
    return given._replace(**found)


def _derived_column(own: Derived, X: TableLike) -> pd.Series:
    table = as_table(X).take_named(Columns(own.columns, True))
    if not own.code:
        return table.column(0).rename(own.name)
    numbers = table.numbers()
    known = {**TRANSFORMS, **_FUNCTIONS, **dict(zip(own.columns, numbers.T, strict=True))}
    with _named_errors(own.code):
        values = np.asarray(stateful_eval(own.code, known, None, None, None), float)
    is_missing = np.isnan(numbers).any(axis=1)
    table.refuse((~np.isfinite(values) & ~is_missing)[:, None], f"where {own.name} is not finite")
    return pd.Series(np.where(is_missing, np.nan, values), table.column(0).index, name=own.name)
