"""``--family``: a name, a PyMC distribution as in Gamma(alpha=HalfNormal(sigma=5), beta=1), or
either of those after a column's name and an equals sign."""

import ast
import re

import pandas as pd

from bayes_models.cli.columns import find_columns
from bayes_models.priors.distribution import Distribution
from bayes_models.priors.prior import Prior

_COMMA = re.compile(r",(?![^()]*(?:\([^()]*\)[^()]*)*\))")


def split_outside_brackets(text: str) -> list[str]:
    return [part.strip() for part in _COMMA.split(text)]


def read_family(texts: list[str], frame: pd.DataFrame) -> object:
    """Commas part the entries, and also columns that have one family: ``a,b=poisson,c=ordinal``."""
    by_column, waiting = dict[str, object](), list[str]()
    for text in texts:
        for part in split_outside_brackets(text):
            column, equals, family = part.partition("=")
            if not equals or (column.count("(") > column.count(")")):
                waiting.append(part)
                continue
            names, waiting = find_columns(frame, [*waiting, column.strip()], "--family"), []
            by_column |= dict.fromkeys(names, _family(family.strip()))
    if waiting and (by_column or waiting[1:]):
        raise ValueError("--family takes one name, or columns as in a,b=poisson,c=ordinal.")
    return _family(waiting[0]) if waiting else by_column


def _family(text: str) -> object:
    if "(" not in text:
        return re.sub("[ -]", "_", text.lower())
    try:
        return _call(ast.parse(text, mode="eval").body, Distribution)
    except SyntaxError, RecursionError:
        raise ValueError(f"--family cannot read {text!r}.") from None


def _call(node: ast.expr, kind: type[Distribution | Prior]) -> object:
    """Nothing is run: a call is a name with numbers or calls as its keywords."""
    match node:
        case ast.Call(ast.Name(name), [], keywords):
            given: dict = {str(each.arg): _call(each.value, Prior) for each in keywords}
            return kind(name, **given)
        case ast.Constant(int() | float()) | ast.UnaryOp(ast.USub(), ast.Constant(int() | float())):
            return ast.literal_eval(node)
    raise ValueError(f"--family cannot read {ast.unparse(node)!r}. Write it as Name(argument=...).")
