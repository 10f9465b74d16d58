"""Code that EM runs as NumPy, with no compile wait, and that numba compiles for NUTS.

It may use the primitives, and the calls that numba knows. Rows lie on the last axis throughout.
"""

from collections.abc import Callable

PORTABLE: list[Callable] = []
LEAST_EXPONENT = -700.0  # below it exp is subnormal, which is slow and nothing beside a term of 1
MOST_EXPONENT = 200.0  # sums of squares of such exponentials are still finite


def portable[F: Callable](code: F) -> F:
    """Mark a function, or a ``NamedTuple`` of arrays and numbers with all its methods."""
    PORTABLE.append(code)
    return code
