"""A formula as checked data. formulaic runs a formula's terms as Python, so nothing reaches it but
columns, numbers and a fixed list of functions. Importing this module imports formulaic."""

import ast
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import formulaic
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode, Factor, Term, Token
from formulaic.utils.code import sanitize_variable_names

from bayes_models.support.options import listing

OF_NUMBERS = ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos")
_LEARNING = ("center", "scale", "standardize", "poly", "bs", "cr", "cc")
_CODINGS = ("Treatment", "Sum", "Helmert", "Diff", "Poly")
_CONTRASTS = (*_CODINGS, *(f"contr.{name.lower()}" for name in _CODINGS))
_FUNCTIONS = {"I", *OF_NUMBERS, *(f"np.{name}" for name in OF_NUMBERS)}
_KEYWORDS = {"df", "degree", "knots", "lower_bound", "upper_bound", "extrapolation", "constraints"}
_KEYWORDS |= {"raw", "include_intercept", "ddof", "base", "reference", "contrasts"}
_ARITHMETIC = ast.Add | ast.Sub | ast.Mult | ast.Div | ast.Pow
_BESIDE_Y = ("offset", "trials")
_MOST_CHARACTERS, _MOST_TERMS, _MOST_DEGREES_OF_FREEDOM = 5000, 2000, 100
# Text in quotes; or else, as R has them, a name with full stops in it or the sign of a power.
_DOTTED = re.compile(
    r"""(`[^`]*`|"[^"]*"|'[^']*')|(?<![\w.])([^\W\d]\w*(?:\.\w+)+)(?![\w.]|\s*\()|\^"""
)


class Derived(NamedTuple):
    """A data argument that is worked out from ``columns`` of X, by ``code`` unless it is one."""

    name: str
    code: str | None
    columns: tuple[str, ...]


class Formula(NamedTuple):
    """``terms`` read the ``columns``, of which ``C`` makes ``factors``. ``derived`` is by role."""

    terms: tuple[Term, ...]
    columns: tuple[str, ...]
    factors: tuple[str, ...]
    derived: dict[str, Derived]


def read_formula(text: object, available: Sequence[str]) -> Formula:
    """A full stop stands for those of the ``available`` columns that have no other role."""
    if not isinstance(text, str) or len(text) > _MOST_CHARACTERS:
        raise ValueError(
            f'A formula must be text such as "y ~ a * b", of at most {_MOST_CHARACTERS:,} '
            f"characters, not {text!r:.60}."
        )
    try:
        return _read(_DOTTED.sub(_respelt, text), tuple(available))
    except (FormulaicError, SyntaxError, ValueError, RecursionError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise ValueError(f"The formula {text!r} cannot be used: {cause}.") from None


def _respelt(found: re.Match[str]) -> str:
    if found[0] == "^":
        return "**"
    return found[0] if found[1] or found[2].startswith("contr.") else f"`{found[2]}`"


@lru_cache(maxsize=64)
def _read(text: str, available: tuple[str, ...]) -> Formula:
    if _most_terms(DefaultFormulaParser().get_ast(text), len(available)) > _MOST_TERMS:
        raise ValueError(f"it expands to over {_MOST_TERMS:,} terms")
    derived = _terms_and_derived(text, ())[1]
    taken = {name for each in derived.values() for name in each.columns}
    terms = _terms_and_derived(text, [name for name in available if name not in taken])[0]
    uses = [use for term in terms for factor in term.factors for use in _uses(factor)]
    factors = {name for name, how in uses if how == "factor"}
    if twice := factors & {name for name, how in uses if how != "factor"}:
        raise ValueError(f"it has {listing(sorted(twice))} both within C() and outside it")
    called = {name for term in terms for name in re.findall(r"(\w+)\(", str(term))}
    if clashes := called & {name for name, _ in uses}:
        raise ValueError(f"{listing(sorted(clashes))} is both a function and a column. Rename it")
    place = {name: at for at, name in enumerate(available)}
    columns = sorted({name for name, _ in uses}, key=lambda name: (place.get(name, -1), name))
    if len({re.sub(r"\W", "_", name) for name in columns}) < len(columns):
        raise ValueError("two of its columns differ in punctuation alone. Rename one")
    if "y" in derived and (both := set(derived["y"].columns) & set(columns)):
        raise ValueError(f"it has {listing(sorted(both))} on both sides")
    return Formula(terms, tuple(columns), tuple(sorted(factors)), derived)


def _most_terms(node: ASTNode | Token | None, n_columns: int) -> float:
    """A bound, before anything is expanded."""
    if not isinstance(node, ASTNode):
        return 1
    sizes, symbol = [_most_terms(each, n_columns) for each in node.args], node.operator.symbol
    if symbol == "**":
        if not isinstance(node.args[0], ASTNode):
            raise ValueError(f"write a power as I({node.args[0]} ** {node.args[1]}), or with poly")
        return min(max(sizes[0], 2), 1e9) ** min(float(str(node.args[1])), 30)
    if symbol in ("*", ":", "/", "in"):
        return sizes[0] * sizes[1] + sum(sizes)
    return n_columns if symbol == "." else sum(sizes)


def _terms_and_derived(
    text: str, free: Sequence[str]
) -> tuple[tuple[Term, ...], dict[str, Derived]]:
    whole = formulaic.Formula.from_spec(text, context={"__formulaic_variables_available__": free})
    left, right = getattr(whole, "lhs", None), getattr(whole, "rhs", whole)
    if not all(isinstance(side, formulaic.SimpleFormula | None) for side in (left, right)):
        raise ValueError("it may have one ~, and no |")
    if left is not None and [len(term.factors) for term in left] != [1]:
        raise ValueError("its left side must be one column, or one function such as log(y)")
    if "1" not in list(map(str, right)):
        raise ValueError("every line and gate has an intercept, so leave out 0 or -1")
    terms, derived = [], {"y": _derived(left[0].factors[0])} if left is not None else {}
    for term in (each for each in right if str(each) != "1"):
        role, _, rest = (first := term.factors[0]).expr.partition("(")
        if role in _BESIDE_Y and _is_code(first) and len(term.factors) == 1:
            if role in derived:
                raise ValueError(f"it has {role}() twice")
            derived[role] = _derived(Factor(f"({rest}", eval_method="python"))._replace(
                name=rest[:-1]
            )
        else:
            terms.append(term)
    return tuple(terms), derived


def _is_code(factor: Factor) -> bool:
    return factor.eval_method is Factor.EvalMethod.PYTHON


def _derived(factor: Factor) -> Derived:
    if not (uses := _uses(factor)) or any(how != "number" for _, how in uses):
        raise ValueError(
            f"{factor.expr} may use only columns, arithmetic and {listing(OF_NUMBERS)}"
        )
    columns = tuple(dict.fromkeys(name for name, _ in uses))
    return Derived(factor.expr, factor.expr if _is_code(factor) else None, columns)


def _uses(factor: Factor) -> list[tuple[str, str]]:
    """Its columns, each as a "number", a "factor", or "learnt" from."""
    if factor.eval_method is Factor.EvalMethod.LOOKUP:
        return [(factor.expr, "number")]
    aliases = dict[str, str]()
    node = ast.parse(sanitize_variable_names(factor.expr, {}, aliases), mode="eval").body
    match node:
        case ast.Call(ast.Name("C"), [ast.Name(name), *rest]):
            _check_options(node, rest)
            uses = [(name, "factor")]
        case _:
            uses = list(_numbers(node, "number"))
    if not uses:
        raise ValueError(f"{factor.expr} has no column in it")
    return [(aliases.get(name, name), how) for name, how in uses]


def _numbers(node: ast.expr, how: str) -> Iterator[tuple[str, str]]:
    match node:
        case ast.Name(name) if name not in ("np", "contr"):
            yield name, how
        case ast.Constant(int() | float()):
            pass
        case ast.UnaryOp(ast.USub(), inner):
            yield from _numbers(inner, how)
        case ast.BinOp(left, operator, right) if isinstance(operator, _ARITHMETIC):
            yield from (uses := [*_numbers(left, how), *_numbers(right, how)])
            if not uses and isinstance(operator, ast.Pow):  # whole numbers grow without end
                raise ValueError(f"write {ast.unparse(node):.40} as one number")
        case ast.Compare(left, [_], [right]):
            yield from _numbers(left, how)
            yield from () if _is_plain(right) else _numbers(right, how)
        case ast.Call(function, [inner], []) if ast.unparse(function) in _FUNCTIONS:
            yield from _numbers(inner, how)
        case ast.Call(ast.Name(name), [inner, *rest]) if name in _LEARNING:
            _check_options(node, rest)
            yield from _numbers(inner, "learnt")
        case _:
            raise _not_allowed(node)


def _check_options(call: ast.Call, positional: Sequence[ast.expr]) -> None:
    for each in call.keywords:
        if each.arg not in _KEYWORDS:
            raise ValueError(f"the option {each.arg} is not among {listing(sorted(_KEYWORDS), 20)}")
    sizes = [*positional, *(each.value for each in call.keywords if each.arg in ("df", "degree"))]
    for node in sizes if ast.unparse(call.func) in _LEARNING else ():
        if _is_plain(node) and isinstance(size := ast.literal_eval(node), int | float):  # noqa: SIM102
            if size > _MOST_DEGREES_OF_FREEDOM:
                raise ValueError(f"a df or a degree may be {_MOST_DEGREES_OF_FREEDOM} at most")
    for node in *positional, *(each.value for each in call.keywords):
        if isinstance(node, ast.Call) and ast.unparse(node.func) in _CONTRASTS:
            _check_options(node, node.args)
        elif not _is_plain(node) and ast.unparse(node) not in _CONTRASTS:
            raise _not_allowed(node)


def _is_plain(node: ast.expr) -> bool:
    """formulaic pastes a call's text into code, where a quote or a backslash would break out."""
    match node:
        case ast.Constant(str(text)):
            return not re.search(r"""["'\\]""", repr(text)[1:-1])
        case ast.Constant(int() | float()) | ast.UnaryOp(ast.USub(), ast.Constant(int() | float())):
            return True
        case ast.List(items) | ast.Tuple(items):
            return all(map(_is_plain, items))
    return False


def _not_allowed(node: ast.expr) -> ValueError:
    known = ", ".join([*OF_NUMBERS, "I", *_LEARNING])
    return ValueError(
        f"{ast.unparse(node):.60} is not allowed. A formula runs no code: it has columns, numbers, "
        f"arithmetic, C(column) and the functions {known}"
    )
