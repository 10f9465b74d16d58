"""Refuse a request that cannot fit in memory before any of it is allocated."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def memory_limit() -> float:
    """In bytes: the machine's, or a container's or batch job's cap, or what ``ulimit`` leaves."""
    return min(psutil.virtual_memory().total, *_group_caps(), *_left_by_ulimit(), float("inf"))


@cache
def _group_caps() -> list[int]:
    """A control group is bound by those above it. Version 1 names a controller; version 2 none."""
    caps = []
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controllers, group = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for folder in (own := Path(group.lstrip("/")), *own.parents):
                with suppress(OSError, ValueError):  # no such file here, or the word "max"
                    caps.append(int((_GROUPS / controllers / folder / name).read_text()))
    return caps


def _left_by_ulimit() -> Iterator[int]:
    if psutil.LINUX:  # other systems do not enforce these
        import resource

        for kind, use in {resource.RLIMIT_AS: "vms", resource.RLIMIT_DATA: "data"}.items():
            if (cap := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                yield cap - getattr(psutil.Process().memory_info(), use)


def require_memory(n_numbers: float, what: str, way_out: str) -> None:
    """Raise ``ValueError`` if ``n_numbers`` float64 values need over half of the limit."""
    needed, allowed = 8 * n_numbers / 1e9, memory_limit() / 2e9
    if needed > allowed:
        raise ValueError(
            f"{what} would need about {needed:,.1f} GB of memory, above the limit of "
            f"{allowed:,.1f} GB (half of what this process may use). {way_out}"
        )
