"""Write a file whole or not at all."""

import os
import tempfile
from collections.abc import Buffer
from pathlib import Path

from bayes_models.support.aliases import FilePath


def write_whole(path: FilePath, *pieces: Buffer) -> None:
    target = check_writable(path)
    try:
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as folder:
            with (temporary := Path(folder, target.name)).open("wb") as file:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())  # some disks say only now that they are full
            if target.exists():
                temporary.chmod(target.stat().st_mode)
            temporary.replace(target)
    except OSError as error:  # under the user's name for the file, not the temporary one
        raise OSError(error.errno, error.strerror, str(path)) from error


def check_writable(path: FilePath) -> Path:
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist.")
    if target.exists() and not target.is_file():
        raise IsADirectoryError(f"Cannot write {path}: it is not an ordinary file.")
    if not os.access(target.parent, os.W_OK):
        raise PermissionError(f"Cannot write {path}: its folder is read-only.")
    return target
