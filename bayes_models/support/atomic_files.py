"""Write a file whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bayes_models.support.aliases import FilePath


@contextmanager
def atomic_path(path: FilePath) -> Iterator[Path]:
    """Yield a temporary path that replaces ``path`` only if the block finishes."""
    target = check_writable(path)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as folder:
        temporary = Path(folder, target.name)
        yield temporary
        if target.exists():
            temporary.chmod(target.stat().st_mode)
        temporary.replace(target)


def check_writable(path: FilePath) -> Path:
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist.")
    if target.exists() and not target.is_file():
        raise IsADirectoryError(f"Cannot write {path}: it is not an ordinary file.")
    return target
