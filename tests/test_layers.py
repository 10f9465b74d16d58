import re
from pathlib import Path

import numba
import numpy as np
from numpy.testing import assert_allclose
from scipy import special

import bayes_models
from bayes_models.numerics import compiled

LAYERS = [
    *("__main__", "__init__", "cli", "selection", "families", "estimator", "posterior", "report"),
    *("storage", "predictions", "fit", "errors", "family", "em", "inputs", "datasets"),
    *("numerics", "options", "limits", "output"),
]


def test_imports_point_one_way():
    package = Path(bayes_models.__file__).parent
    for path in package.rglob("*.py"):
        own = LAYERS.index(path.relative_to(package).parts[0].removesuffix(".py"))
        for name in re.findall(r"from bayes_models\.(\w+)", path.read_text("utf-8")):
            assert LAYERS.index(name) >= own, f"{path.name} imports {name}"


def test_the_compiled_softmax_is_exact_to_rounding():
    logits = np.random.default_rng(0).normal(size=(7, 5000)) * np.geomspace(1e-3, 100, 5000)
    shares, log_total = numba.njit(**compiled.JIT_OPTIONS)(compiled.softmax)(logits.copy())
    assert_allclose(shares, special.softmax(logits, axis=0), rtol=1e-13, atol=1e-300)
    assert_allclose(log_total, special.logsumexp(logits, axis=0), rtol=1e-14)


def test_the_compiled_inverse_is_lapacks():
    roots = np.random.default_rng(0).normal(size=(600, 9, 4))
    stack = roots @ roots.mT
    inverses, log_determinants = compiled.invert_large_stack(stack.reshape(600, 81).T.copy(), 9)
    assert_allclose(inverses.T.reshape(stack.shape), np.linalg.inv(stack + np.eye(9)), atol=1e-13)
    assert_allclose(log_determinants, np.linalg.slogdet(stack + np.eye(9))[1])
