"""Refuse a request that cannot fit in memory before any of it is allocated."""

import psutil


def require_memory(n_numbers: float, what: str, way_out: str) -> None:
    """Raise ``ValueError`` if ``n_numbers`` float64 values need over half of this machine's RAM."""
    needed, allowed = 8 * n_numbers / 1e9, psutil.virtual_memory().total / 2e9
    if needed > allowed:
        raise ValueError(
            f"{what} would need about {needed:,.0f} GB of memory, above the limit of "
            f"{allowed:,.0f} GB (half of this machine's). {way_out}"
        )
