"""Whether numba can keep machine code. Importing this module imports numba."""

from numba import njit


def _can_cache() -> bool:
    """numba refuses ``cache=True`` if neither the package's folder nor the home is writable."""
    try:
        njit(cache=True)(_can_cache)
    except RuntimeError:
        return False
    return True


CAN_CACHE = _can_cache()
