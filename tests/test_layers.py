import ast
from graphlib import TopologicalSorter
from pathlib import Path

import numba
import numpy as np
from numpy.testing import assert_allclose
from scipy import special

import bayes_models
from bayes_models.numerics import loops

PACKAGE = Path(bayes_models.__file__).parent
LAYERS = [
    *("__main__", "__init__", "cli", "files", "estimators", "posterior", "predictions", "storage"),
    *("mixture", "factor", "report", "inference", "priors", "em", "inputs", "datasets", "numerics"),
    "support",
]


def imports():
    """Each module's imports from the package, also inside functions and under TYPE_CHECKING."""
    paths = {p.relative_to(PACKAGE).with_suffix("").parts: p for p in PACKAGE.rglob("*.py")}
    found = {module: set() for module in paths}
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("bayes_models"):
                base = tuple(node.module.split(".")[1:])
                for name in (alias.name for alias in node.names):
                    places = [(*base, name), (*base, name, "__init__"), base, (*base, "__init__")]
                    found[module].add(next(place for place in places if place in paths))
    return found


def test_imports_point_down_the_layers():
    for module, used in imports().items():
        for other in used:
            assert LAYERS.index(other[0]) >= LAYERS.index(module[0]), (module, other)


def test_there_is_no_import_circle():
    found = imports()
    assert len(list(TopologicalSorter(found).static_order())) == len(found)


def test_the_compiled_softmax_is_exact_to_rounding():
    logits = np.random.default_rng(0).normal(size=(7, 5000)) * np.geomspace(1e-3, 100, 5000)
    shares, log_total = numba.njit(**loops.JIT_OPTIONS)(loops.softmax)(logits.copy())
    assert_allclose(shares, special.softmax(logits, axis=0), rtol=1e-13, atol=1e-300)
    assert_allclose(log_total, special.logsumexp(logits, axis=0), rtol=1e-14)


def test_the_compiled_inverse_is_lapacks():
    roots = np.random.default_rng(0).normal(size=(600, 9, 4))
    stack = roots @ roots.mT
    inverses, log_determinants = loops.invert_large_stack(stack.reshape(600, 81).T.copy(), 9)
    assert_allclose(inverses.T.reshape(stack.shape), np.linalg.inv(stack + np.eye(9)), atol=1e-13)
    assert_allclose(log_determinants, np.linalg.slogdet(stack + np.eye(9))[1])
