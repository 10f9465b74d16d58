"""Make portable code known to numba. Importing this module imports numba."""

import hashlib
from collections.abc import Callable
from functools import cache, wraps
from inspect import isfunction
from pathlib import Path

from llvmlite.ir import IRBuilder, Value
from numba import extending, njit, types
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature

from bayes_models.numerics import loops, primitives
from bayes_models.numerics.disk_cache import CAN_CACHE
from bayes_models.numerics.loops import JIT_OPTIONS
from bayes_models.numerics.portable import PORTABLE
from bayes_models.numerics.primitives import each

_METHODS: dict[str, Callable] = {}
_LOOSE: dict = {"jit_options": JIT_OPTIONS, "strict": False}


def register_portable() -> None:
    """Let compiled code call every primitive, and all portable code imported so far."""
    for code in *loops.LOOP_FORMS, *PORTABLE:
        _register(code)


@cache
def _register(code: Callable) -> None:
    if code in loops.LOOP_FORMS:
        extending.overload(getattr(primitives, code.__name__), **_LOOSE)(lambda *kinds: code)
    elif isfunction(code):
        extending.register_jitable(**JIT_OPTIONS)(code)
    else:
        for name, member in vars(code).items():
            if isfunction(member) and not name.startswith("_") and name not in _METHODS:
                _register_method(_METHODS.setdefault(name, member))


def _register_method(first: Callable) -> None:
    """Methods of one name take the same number of arguments, and each class runs its own."""

    @wraps(first)
    def find(owner: types.BaseTuple, *kinds: types.Type) -> Callable | None:
        return getattr(getattr(owner, "instance_class", None), first.__name__, None)

    # On the base of all tuples, so that numba looks for a field of this name first.
    extending.overload_method(types.BaseTuple, first.__name__, **_LOOSE)(find)


@extending.type_callable(each)
def _type_each(typing: Context) -> Callable:
    def result(function: types.Function, items: types.Tuple, shared: types.Type) -> types.Type:
        calls = [function.get_call_type(typing, (item, shared), {}) for item in items]
        return types.BaseTuple.from_types([call.return_type for call in calls if call])

    return result


@extending.lower_builtin(each, types.Any, types.Any, types.Any)
def _unroll_each(context: BaseContext, builder: IRBuilder, kinds: Signature, args: list) -> Value:
    """In place, since numba optimises all that a function calls again at every level."""
    (function, items, shared), results = kinds.args, []
    for place, item in enumerate(items):
        call = function.get_call_type(context.typing_context, (item, shared), {})
        values = builder.extract_value(args[1], place), args[2]
        results.append(context.get_function(function, call)(builder, values))
    return context.make_tuple(builder, kinds.return_type, results)


def named_for_cache[F: Callable](function: F, label: str) -> F:
    """numba's disk cache watches only the file that defines a function. Put the state of the
    portable code that it calls into its name, so that no stale machine code is ever loaded."""
    digest = hashlib.sha256(label.encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        text = path.read_bytes()
        if b"@portable" in text or b"njit" in text or path.parent.name == "numerics":
            digest.update(text)
    function.__qualname__ = f"{function.__name__}_{digest.hexdigest()[:16]}"
    return function


def is_built_in(kind: types.Type) -> bool:
    """Only then may its machine code be cached: nothing watches the source of a user's class."""
    module = getattr(kind, "instance_class", is_built_in).__module__
    return module.startswith("bayes_models.") and all(map(is_built_in, getattr(kind, "types", ())))


@cache
def compiled_step[F: Callable](step: F, may_cache: bool) -> F:
    """A portable function of parameters and rows, as machine code that frees the GIL."""
    register_portable()

    def run(params: tuple, rows: tuple) -> tuple:
        return step(params, rows)

    named_for_cache(run, step.__module__)
    return njit(cache=CAN_CACHE and may_cache, nogil=True, **JIT_OPTIONS)(run)
